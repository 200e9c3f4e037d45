"""What privacy costs: on Beijing's known problem, on forecasts, and on the intrusions.

    python benchmarks/privacy.py SHARED_FOLDER [--quick] [tables|samples|forecasts|classes ...]

The folder holds `hard_series.py` and `data/`. A table's figures are medians over three seeds of the
noise, with the worst in brackets. `--quick` takes one seed and fewer cases. The exit status is 1 if
a target is missed.
"""

import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import saddlenet as sn
from saddlenet._privacy.public import in_public_units

BEIJING = {"site": "station", "time": "year,month,day,hour", "target": "PM2.5"}
FEATURES = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
QUICK = "--quick" in sys.argv
SEEDS = range(1 if QUICK else 3)
LAST_MODEL, WITH_A_SAMPLE, PERSONAL, OVER_ALONE = 1.07, 1.03, 1.03, 1.02


def stations(folder):
    return sorted((folder / "data/beijing").glob("PRSA_*.csv"))


def known_problem(folder):
    """The stream, and its run with no privacy. Both leave the same first day unscored."""
    stream = sn.Stream.from_table(stations(folder), features=FEATURES, warmup=24, **BEIJING)
    titles = "".join(f"{title:>17}" for title in ("Last model", "While learning", "Personal"))
    print(f"{'Units from':<34}{'ε':>4}{titles}")
    return stream, sn.run(stream, personal=True)


def measure(label, stream, epsilon, plain):
    """Prints a row, and returns the worst last model and the worst site's personal loss."""
    figures = []
    for seed in SEEDS:
        result = sn.run(stream, privacy=f"epsilon={epsilon}", personal=True, seed=seed)
        best, losses = result.mean_loss.comparator, result.site_losses
        personal = (losses.personal / plain.site_losses.personal).max()
        figures.append((losses.final.max() / best, result.mean_loss.networked / best, personal))
    middle, worst = np.median(figures, axis=0), np.max(figures, axis=0)
    cells = "".join(f"{m:9.3f} ({w:.3f})" for m, w in zip(middle, worst, strict=True))
    print(f"{label:<34}{epsilon:>4}{cells}", flush=True)
    return worst[0], worst[2]


def tables(folder):
    """Beijing with no public sample"""
    stream, plain = known_problem(folder)
    raw = in_public_units(stream, None)
    worst = {e: measure("its own releases", raw, e, plain) for e in ((4,) if QUICK else (4, 1))}
    return worst[4][0] <= LAST_MODEL and worst[4][1] <= PERSONAL


def samples(folder):
    """Beijing with the first station's first rows as a public sample"""
    stream, plain = known_problem(folder)
    year = pd.read_csv(stations(folder)[0], nrows=8760)
    last, personal = measure("the first year", in_public_units(stream, year), 1, plain)
    if not QUICK:
        measure("the first month", in_public_units(stream, year[:720]), 1, plain)
    return last <= WITH_A_SAMPLE and personal <= PERSONAL


def over_alone(label, result):
    """Prints each horizon's RMSE over that of the same forecaster alone, and returns the worst."""
    ratios = {h: s["rmse"]["forecast"] / s["rmse"]["alone"] for h, s in result.ahead.items()}
    print(f"{label:<42}", *(f"{h} ahead {ratio:.3f} " for h, ratio in ratios.items()), flush=True)
    return max(ratios.values())


def forecasts(folder):
    """Private forecasts at the defaults: RMSE over going alone"""
    data, worst = folder / "data", []
    panels = {
        "flu": (data / "flu/admissions.csv", "time", (1, 4)),
        "load": (data / "load/DAY_AHEAD_regional_Load.csv", "Year,Month,Day,Period", (1, 24)),
    }
    for name, _, readings, step, _, h in runpy.run_path(str(folder / "hard_series.py"))["panels"](
        0
    ):
        times = pd.date_range("2015-01-01", periods=len(readings), freq=step, name="time")
        panels[name] = pd.DataFrame(readings, times).add_prefix("s").reset_index(), "time", h
    for name, (table, time, ahead) in list(panels.items())[: 2 if QUICK else None]:
        result = sn.forecast(table, wide=True, time=time, ahead=ahead, privacy="on")
        worst.append(over_alone(name, result))
    if not QUICK:
        frames, options = list(map(pd.read_csv, stations(folder))), BEIJING | {"ahead": (1, 24)}
        worst.append(over_alone("Beijing", sn.forecast(stations(folder), privacy="on", **options)))
        for privacy in ("on", "off"):
            joining(frames, privacy, options)
    return max(worst) <= OVER_ALONE


def joining(frames, privacy, options):
    """Every fourth station has no rows until halfway."""
    late = [frame["station"].iloc[0] for frame in frames[::4]]
    rows = pd.concat(f[len(f) // 2 :] if k % 4 == 0 else f for k, f in enumerate(frames))
    made = pd.DataFrame(sn.forecast(rows, privacy=privacy, **options).backtest)
    made = made[made["site"].isin(late)].assign(time=lambda made: pd.to_datetime(made["time"]))
    made = made[made["time"] < made["time"].min() + pd.Timedelta(days=14)]
    squares = made[["forecast", "alone"]].sub(made["actual"], axis=0) ** 2
    means = squares.groupby(made["ahead"]).mean()
    ratios = np.sqrt(means["forecast"] / means["alone"])
    label = f"joiners' first two weeks, privacy {privacy}"
    print(f"{label:<42}", *(f"{h} ahead {ratio:.3f} " for h, ratio in ratios.items()), flush=True)


def classes(folder):
    """The intrusions under logistic loss, on ten agents, with stated categories"""
    rows = pd.read_csv(folder / "data/intrusions/connections.csv")
    stated = [f"{c}={'|'.join(rows[c].unique())}" for c in ("protocol_type", "service", "flag")]
    columns = {"target": "class", "negative": "normal", "ignore": "difficulty"}
    stream = sn.Stream.from_table(rows[2000:], agents=10, categorical=stated, warmup=24, **columns)
    print(f"{'Accuracy':<38}{'Personal, as they went':>24}{'Worst last shared model':>26}")
    for label, seen, privacy in (
        ("no privacy", stream, None),
        ("ε = 4", in_public_units(stream, None), "on"),
        ("ε = 4, with 2,000 other rows public", in_public_units(stream, rows[:2000]), "on"),
    )[: 2 if QUICK else None]:
        result = sn.run(seen, privacy=privacy, personal=True, regret=False)
        chunk = seen.read(0, seen.rounds)
        right = (result.models @ chunk.features.T > 0) == (chunk.targets > 0)
        print(f"{label:<38}{result.accuracy:>24.1%}{right.mean(axis=1).min():>26.1%}", flush=True)
    return True


def main(folder, *chosen):
    warnings.simplefilter("ignore", sn.SaddlenetWarning)
    met = []
    for section in (tables, samples, forecasts, classes):
        if section.__name__ in chosen or not chosen:
            print(f"\n{section.__doc__}")
            met.append(section(Path(folder)))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*(word for word in sys.argv[1:] if word != "--quick")))
