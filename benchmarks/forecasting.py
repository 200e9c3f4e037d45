"""How well and how fast `forecast` does on long real series, beside release 0.2 and two peers.

Usage: python benchmarks/forecasting.py [accuracy] [neighbours] [newcomer] [peers] [speed] [scale]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from against_release import sources
from forecast_cases import backtest, beijing_files, last_four_fifths, naive_rmse, readings, rmse
from forecast_peers import mstl_backtest, remembered, trees_backtest
from whole_commands import MPIEXEC
from work import report

HOURLY = {"Beijing": (1, 6, 24), "Molène": (1, 6, 24), "Load": (1, 6, 24)}
AHEAD = HOURLY | {"Flu": (1, 2, 3, 4)}
WEEKS = 336  # two, in hours
SCORING = """
import json, sys
from forecast_cases import backtest, readings
result, _ = backtest(readings(sys.argv[1]), json.loads(sys.argv[2]))
print(json.dumps([score["rmse"]["forecast"] for score in result.ahead.values()]))
"""


def errors_of_the_release(name):
    with sources("0.2") as ((_, tree), _):
        paths = {"PYTHONPATH": f"{tree}{os.pathsep}{Path(__file__).parent}"}
        line = [sys.executable, "-c", SCORING, name, json.dumps(AHEAD[name])]
        return json.loads(subprocess.check_output(line, env=os.environ | paths))


def accuracy():
    for name, ahead in AHEAD.items():
        frame, (result, made) = readings(name), backtest(readings(name), ahead)
        before = remembered(f"release-0.2-{name}", lambda name=name: errors_of_the_release(name))
        for (h, score), old in zip(result.ahead.items(), before, strict=True):
            case, errors = f"{name}, {h} ahead", score["rmse"]
            ours, naive = errors["forecast"], min(errors["persistence"], errors["seasonal"])
            detail = f"RMSE {ours:.4g}, {ours / naive:.3f} of naive; over 0.2's"
            report(case, detail, ours / old, most=1.01)
            report(
                case, "coverage", 100 * score["coverage"], "%", 88, 93 if name in HOURLY else None
            )
        if name == "Flu":
            held = ((made[4][1] <= frame) & (frame <= made[4][2]))[~np.isnan(made[4][0])]
            months = held.astype(float).stack().groupby(lambda at: at[0].month).mean()
            report(case, "coverage in the worst month", 100 * months.min(), "%", least=70)


def neighbours():
    result, _ = backtest(readings("Beijing"), (1, 6), share_readings=True)
    for h, score in result.ahead.items():
        ratio, most = score["rmse"]["forecast"] / score["rmse"]["alone"], 0.94 if h == 1 else None
        report(f"Beijing, shared readings, {h} h", "RMSE over alone", ratio, most=most)


def newcomer():
    """Three sites take turns to join halfway. The score is for their first two weeks."""
    for name, ahead in HOURLY.items():
        half = len(readings(name)) // 2
        frame, ratios = readings(name).iloc[max(half - 2000, 0) : half + WEEKS], []
        for site in frame.columns[:: -(-frame.shape[1] // 3)]:
            joined = frame.copy()
            joined.loc[frame.index[:-WEEKS], site] = np.nan
            scores = backtest(joined, ahead)[0].at(site)
            ratios.append([scores[h]["relative_rmse"]["alone"] for h in ahead])
        for h, ratio in zip(ahead, np.exp(np.log(ratios).mean(axis=0)), strict=True):
            report(f"{name}, {h} h", "a newcomer's RMSE over alone", ratio)


def peers():
    """RMSE over the better naive forecast's, on the last four fifths."""
    for name, ahead in HOURLY.items():
        frame, late = readings(name), last_four_fifths(readings(name))
        ours = {h: made[0] for h, made in backtest(frame, ahead)[1].items()}
        for peer, work in ("LightGBM", trees_backtest), ("MSTL", mstl_backtest):

            def forecasts(work=work, frame=frame, ahead=ahead):
                return [made.tolist() for made in work(frame, ahead).values()]

            for h, made in zip(
                ahead, np.array(remembered(f"{peer}-{name}", forecasts)), strict=True
            ):
                naive = naive_rmse(frame, h, late, tried := ~np.isnan(made))
                detail = f"{peer} {rmse(frame, made, late) / naive:.3f}; ours at its origins"
                report(
                    f"{name}, {h} h",
                    detail,
                    rmse(frame, np.where(tried, ours[h], np.nan), late) / naive,
                )


def speed():
    """saddlenet forecast --out, against LightGBM's backtest less starting, reading and writing"""
    flags = "--site station --time year,month,day,hour --target PM2.5 --ahead 1,6,24 --force"
    frame, ours, theirs = readings("Beijing"), [], []
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "saddlenet", "forecast", *beijing_files(), *flags.split()]
        for _ in range(2):  # the first may compile
            began = time.perf_counter()
            subprocess.run([*line, "--out", out], check=True, capture_output=True)
            ours.append((middle := time.perf_counter()) - began)
            trees_backtest(frame, HOURLY["Beijing"])
            theirs.append(time.perf_counter() - middle)
    detail = f"forecast --out {min(ours):.1f} s, LightGBM {min(theirs):.1f} s"
    report("Beijing, three horizons", detail, min(theirs) / min(ours), least=3)


def scale(sites=10_000, hours=500):
    """saddlenet forecast --wide --ahead 1 on a grid, single-threaded: one rank, then two"""
    rng, taken, found = np.random.default_rng(0), [], []
    values = 5 * np.sin(np.arange(hours)[:, None] * np.pi / 12) + rng.normal(size=(hours, sites))
    with tempfile.TemporaryDirectory() as folder:
        times = pd.date_range("2027-01-01", periods=hours, freq="h", name="time")
        pd.DataFrame(values.round(2), times).to_csv(path := f"{folder}/wide.csv")
        flags = f"{path} --wide --time time --network grid --runtime mpi --json".split()
        for ranks in 1, 2:
            line = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", "saddlenet", "forecast"]
            began = time.perf_counter()
            found.append(json.loads(subprocess.check_output([*line, *flags]))["ahead"])
            taken.append(time.perf_counter() - began)
            each = f"{1e6 * taken[-1] / values.size:.1f} µs a forecast, with reading"
            report(f"{sites:,} sites by {hours:,} rounds, {ranks} rank(s)", each, taken[-1], "s")
    assert found[0] == found[1]
    report("one rank's time over two ranks'", "", taken[0] / taken[1])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, neighbours, newcomer, peers, speed, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()
