"""Agents in lockstep give the forecasts of `saddlenet forecast` on the same rows."""

import csv
import shutil

import numpy as np
import pytest
from commands import saddlenet
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import saddlenet as sn

HOURS = np.datetime64("2027-03-01T00:00") + np.arange(2000) * np.timedelta64(1, "h")
LONG = "--site site --time time --target y"
SMALL = "--ahead 1,3 --seasons 4 --calendar none"
pytestmark = pytest.mark.usefixtures("no_report")


def panel(names="AB", times=range(40), seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for t in times:
        for k, site in enumerate(names):
            promo, u = int(rng.random() < 0.3), round(rng.normal(), 3)
            y = round(20 * (k + 1) + 3 * np.sin(t * np.pi / 2) + 8 * promo + rng.normal(), 3)
            rows.append({"site": site, "time": HOURS[t], "y": y, "u": u, "promo": promo})
    return rows


def write(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader(), writer.writerows(rows)


def lines(path, site):
    read = [line for line in csv.DictReader(path.read_text().splitlines()) if line["site"] == site]
    return sorted(read, key=lambda line: (line["time"], int(line["ahead"])))


def assert_as_in_a_backtest(sites, rows, flags, fed=None, stop_after=None):
    """The agents read `fed`, by default the same rows. Returns their statuses."""
    whole, out, feed = (sites.folder / name for name in ("whole", "out", "fed.csv"))
    for folder in (whole, out):
        shutil.rmtree(folder, ignore_errors=True)
    write(sites.sample, rows), write(feed, fed or rows)
    done = saddlenet(f"forecast {sites.sample} {flags} --out {whole} --json")
    assert done.status == 0, done.err
    where = f"--out {out} --port {sites.spare_port + 1} --input {feed}"
    deployed = saddlenet(f"deploy {sites.sample} {flags} {where} --lockstep --privacy off")
    assert deployed.status == 0, deployed.err
    homes = [f"out/{path.parent.name}" for path in out.glob("*/agent.toml")]
    for home in homes:
        sites.edit(home, start_deadline=600)
    if stop_after:
        sites.run(homes, stop_after=stop_after)
    statuses = sites.run(homes)
    for home, status in statuses.items():
        for name in ("backtest.csv", "forecast.csv"):
            live = lines(sites.folder / home / "state" / name, status["site"])
            expected = lines(whole / name, status["site"])
            assert [list(line) for line in live] == [list(line) for line in expected] != []
            for ours, theirs in zip(live, expected, strict=True):
                for column in ("site", "time", "origin"):
                    assert ours.pop(column, None) == theirs.pop(column, None)
                numbers = ([float(cell) for cell in line.values()] for line in (ours, theirs))
                np.testing.assert_allclose(*numbers, rtol=1e-6, atol=1e-9)
    return {status["site"]: status for status in statuses.values()}


TROUBLES = {
    "gap": lambda row: None,
    "blank": lambda row: row | {"y": ""},
    "jump": lambda row: row | {"y": 700 + row["u"]},
    "spike": lambda row: row | {"y": 1e6 * row["u"]},
    "code": lambda row: row | {"y": 999999, "u": -999},
    "small code": lambda row: row | {"y": 999},
    "zeros": lambda row: row | {"y": 0},
}
SPELLS = st.tuples(
    st.sampled_from("ABC"), st.sampled_from(list(TROUBLES)), st.integers(0, 29), st.integers(1, 12)
)
EXTRAS = ["", "--features u --known promo --share-readings"]


def rough_panel(spells, late, seed):
    """C starts `late`. Each spell gives a site a trouble from a step on, for some steps."""
    rows = []
    for row in panel("ABC", range(30), seed):
        t = int((row["time"] - HOURS[0]) / np.timedelta64(1, "h"))
        kinds = [kind for site, kind, at, n in spells if site == row["site"] and at <= t < at + n]
        row = TROUBLES[kinds[0]](row) if kinds and t not in (20, 21) else row
        rows += [row] if row and (row["site"] != "C" or t >= late) else []
    return rows


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(SPELLS, min_size=3, max_size=8),
    st.integers(0, 20),
    st.sampled_from(EXTRAS),
    st.integers(1, 25),
)
def test_rough_panels(sites, spells, late, extras, stop):
    rows = rough_panel(spells, late, seed=stop)
    assert_as_in_a_backtest(sites, rows, f"{LONG} {SMALL} {extras}", stop_after=stop)


def test_quantiles_bounds_and_scores(sites):
    flags = f"{LONG} {SMALL} --quantiles 0.1,0.5,0.9 --valid y=0..45 --interval 0.8"
    statuses = assert_as_in_a_backtest(sites, panel(), flags)
    backtest = lines(sites.folder / "out/B/state/backtest.csv", "B")
    assert max(float(line["q0.9"]) for line in backtest) == 45
    errors = [float(x["forecast"]) - float(x["actual"]) for x in backtest if x["ahead"] == "3"]
    scores = statuses["B"]["ahead"]["3"]
    assert scores["rmse"]["forecast"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    given = {"site": "site", "time": "time", "target": "y", "seasons": 4, "calendar": "none"}
    summary = sn.forecast(sites.sample, ahead=(1, 3), **given).to_dict()
    assert scores.keys() <= summary["ahead"]["3"].keys() and "mase" in scores


def test_known_values_that_come_as_rows_with_no_target(sites):
    """Each reading is followed by the plan for three steps on. The last plans have no readings."""
    rows = panel(times=range(43))
    plans = [row | {"y": "", "u": ""} for row in rows]
    fed = [*plans[:6], *(row for pair in zip(rows[:80], plans[6:], strict=True) for row in pair)]
    flags = f"{LONG} {SMALL} {EXTRAS[1]}"
    statuses = assert_as_in_a_backtest(sites, rows[:80] + plans[80:], flags, fed, stop_after=17)
    counts = statuses["A"]["rows"]
    assert (statuses["A"]["rounds"], counts["learned"], counts["skipped"]) == (40, 40, {})


def test_a_wide_file(sites):
    pairs = zip(panel()[::2], panel()[1::2], strict=True)
    rows = [{"time": a["time"], "A": a["y"], "B": "" if b["u"] > 1 else b["y"]} for a, b in pairs]
    assert_as_in_a_backtest(sites, rows, f"--wide --time time {SMALL} --valid A=0..30")


def test_sites_named_by_two_columns_on_weekdays_with_holidays(sites):
    days = np.busday_offset("2026-11-02", np.arange(50))
    rows = [
        row | {"site": "north", "unit": row["site"], "time": days[k // 2]}
        for k, row in enumerate(panel(times=range(50)))
    ]
    flags = "--site site,unit --time time --target y --ahead 1 --holidays US"
    assert assert_as_in_a_backtest(sites, rows, flags).keys() == {"north/A", "north/B"}
    (last,) = lines(next(sites.folder.glob("out/*A/state/forecast.csv")), "north/A")
    assert last["time"].startswith("2027-01-11")  # the Monday after the last Friday


def test_bins_with_a_code_a_correction_and_a_last_one_that_is_not_whole(sites):
    rows = panel(times=range(3 * 30 + 1))
    rows[100]["y"] = 999999
    rows.insert(61, rows[60] | {"y": 74})
    statuses = assert_as_in_a_backtest(sites, rows, f"{LONG} {SMALL} --every 3h", stop_after=11)
    counts = statuses["A"]["rows"]
    assert (counts["corrections"], counts["skipped"]) == (1, {"absurd y": 1})
    assert lines(sites.folder / "out/A/state/forecast.csv", "A")[0]["time"] == f"{HOURS[90]}:00"


@pytest.mark.parametrize("timed", [False, True])
def test_a_log_of_sales(sites, timed):
    """Each row is a sale. Some days have several, and some have none."""
    rng, rows = np.random.default_rng(1), []
    for day in range(40):
        for hour in range(8, 20):
            time = HOURS[24 * day + hour] if timed else HOURS[24 * day].astype("M8[D]")
            sold = (site for site in "AB" if rng.random() < 0.15)
            rows += [{"site": site, "time": time, "y": rng.integers(1, 4)} for site in sold]
    flags = f"{LONG} {SMALL} --aggregate sum --absent zero" + " --every 1d" * timed
    statuses = assert_as_in_a_backtest(sites, rows, flags, stop_after=25)
    actuals = [line["actual"] for line in lines(sites.folder / "out/A/state/backtest.csv", "A")]
    assert min(map(float, actuals)) == 0 and max(map(float, actuals)) > 4
    assert statuses["A"]["rows"]["corrections"] == 0


def test_orders_after_months_of_zeros_are_learned(sites):
    orders = {61: 500, 66: 5000, 70: 1200, 77: 3100}
    rows = [row | {"y": orders.get(t, 0)} for t, row in enumerate(panel("A", range(80)))]
    counts = assert_as_in_a_backtest(sites, rows, f"{LONG} {SMALL}")["A"]["rows"]
    assert (counts["learned"], counts["skipped"]) == (80, {})
    assert float(lines(sites.folder / "out/A/state/forecast.csv", "A")[0]["high"]) > 100
