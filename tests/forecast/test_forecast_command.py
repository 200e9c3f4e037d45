"""The command: its files, its report, its checkpoints and its refusals."""

import html
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, start, summary

import saddlenet as sn

FLAGS = "--site site --time time --target y --ahead 1,24"
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")


def assert_same_files(first, second):
    for name in "backtest.csv", "forecast.csv":
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes()


def test_its_files_its_json_and_its_page(hourly):
    frame = hourly().replace({"site": {"a": "=1+1", "b": '<b>"x", y</b>'}}).drop(index=[300, 301])
    frame.to_csv("rows.csv", index=False)
    done = saddlenet(f"forecast rows.csv {FLAGS} --out out")
    assert "--lags 1,2,3 --seasons 24,168 --calendar day,week" in done.out
    result = sn.forecast(frame, site="site", time="time", target="y", ahead=(1, 24))
    for name, columns in ("backtest", result.backtest), ("forecast", result.forecast):
        numbers = set(columns) - {"site", "time", "ahead", "origin"}
        written = pd.read_csv(f"out/{name}.csv", converters=dict.fromkeys(numbers, float))
        expected = pd.DataFrame(columns).replace({"site": {"=1+1": "'=1+1"}})
        pd.testing.assert_frame_equal(written, expected, check_exact=True, check_dtype=False)
    assert ",".join(result.backtest) == "site,time,ahead,forecast,low,high,actual,origin,alone"
    lead = pd.to_datetime(result.backtest["time"]) - pd.to_datetime(result.backtest["origin"])
    assert (lead == pd.to_timedelta(result.backtest["ahead"], "h")).all()
    found = summary(f"forecast rows.csv {FLAGS}")
    assert found == json.loads(Path("out/summary.json").read_text()) == result.to_dict()
    methods = ["forecast", "alone", "shared", "persistence", "seasonal"]
    assert list(found["ahead"]["24"]["rmse"]) == methods
    page = Path("out/report.html").read_text()
    assert "<b>" not in page and '<b>"x", y</b>' in html.unescape(page)
    assert page.index("<img") < page.index("The links") < page.index("A central learner would")
    assert "holds a forecast" in saddlenet("predict out rows.csv").err


def test_it_says_when_a_naive_forecast_wins_and_when_readings_leave(hourly):
    frame = hourly()
    frame["y"] = np.random.default_rng(0).normal(size=(400, 4)).cumsum(axis=0).ravel()
    frame.to_csv("walks.csv", index=False)
    said = " ".join(saddlenet(f"forecast walks.csv {FLAGS}").out.split())
    assert "persistence is" in said and "leave their site" not in said
    hourly().assign(x=1).to_csv("rows.csv", index=False)
    said = saddlenet(f"forecast rows.csv {FLAGS} --share-readings --features x").out
    assert "readings leave their site" in said


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("way", ["appended", "new file", "old file gone"])
def test_resuming_with_new_rows_is_one_whole_run(hourly, way):
    frame = hourly().assign(x=np.random.default_rng(0).normal(size=1600))
    flags = f"{FLAGS} --known x --share-readings --faults drop=0.2,delay=2"
    frame.to_csv("all.csv", index=False)
    whole = summary(f"forecast all.csv {flags} --out whole")
    early = frame["time"] < frame["site"].map({"c": "2027-01-10 17:00"}).fillna("2027-01-11")
    frame[early].to_csv("rows.csv", index=False)  # site c lags
    summary(f"forecast rows.csv {flags} --out parts --stop-after 90 --checkpoint-every 40")
    summary("resume parts")
    if way == "appended":
        frame[~early].to_csv("rows.csv", index=False, header=False, mode="a")
    else:
        frame[~early].to_csv("new.csv", index=False)
    if way == "old file gone":
        os.remove("rows.csv")
    assert summary(f"resume parts {'new.csv' * (way != 'appended')}") == whole
    assert_same_files("whole", "parts")


@pytest.mark.usefixtures("no_report")
def test_python_resumes_one_series_from_a_frame_of_new_rows(hourly):
    frame, columns = hourly(sites="a").drop(columns="site"), {"time": "time", "target": "y"}
    sn.forecast(frame[:250], **columns, ahead=6, out="parts")
    resumed = sn.forecast(frame[250:], out="parts", resume=True)
    whole = sn.forecast(frame, **columns, ahead=6, out="whole")
    assert resumed.ahead == whole.ahead
    assert len(resumed.backtest["site"]) == 394
    assert_same_files("whole", "parts")


@pytest.mark.usefixtures("no_report")
@pytest.mark.skipif(not MPIEXEC, reason="no mpiexec")
def test_ranks_go_on_from_one_process_and_change_nothing(hourly, no_report):
    hourly(150, "abcde").assign(x=np.arange(750) % 7).to_csv("rows.csv", index=False)
    line = f"forecast rows.csv {FLAGS} --known x --share-readings --faults drop=0.2,delay=2"
    whole = summary(f"{line} --out whole")
    summary(f"{line} --out parts --stop-after 40")
    process = start("resume parts --runtime mpi --json", before=[MPIEXEC, "-n", "2"])
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    assert json.loads(out) == whole == summary("resume parts")
    assert_same_files("whole", "parts")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ahead 0", "--ahead has '0'"),
        ("--ahead 1-999", "999 horizons"),
        ("--interval 90", "--interval is 90.0"),
        ("--seasons 1", "--seasons has '1'"),
        ("--calendar month", "no calendar cycle 'month'"),
        ("--features x --known x", "in both --features and --known"),
        ("--known y", "'y'"),
        ("--known z", "named 'z'"),
        ("--runtime live", "deploy --ahead"),
    ],
)
def test_refusals(hourly, flags, message):
    hourly(30).assign(x=1).to_csv("rows.csv", index=False)
    done = saddlenet(f"forecast rows.csv --site site --time time --target y {flags} --out out")
    assert done.status == 2 and message in done.err
    assert not Path("out").exists()


@pytest.mark.parametrize(("lags", "steps"), [("24,48", 24), ("1d", 24), ("1h,24h", 0), ("1,24", 0)])
def test_run_warns_where_its_scores_would_flatter_a_forecast(hourly, lags, steps):
    hourly(120).to_csv("rows.csv", index=False)
    stream = sn.Stream.from_table("rows.csv", site="site", time="time", target="y", lags=lags)
    assert stream.description.flattery.endswith(f"forecast --ahead {steps}.") == bool(steps)


def test_such_a_runs_report_recommends_no_method(hourly):
    hourly().to_csv("rows.csv", index=False)
    done = saddlenet("run rows.csv --site site --time time --target y --lags 24,25 --out out")
    page = Path("out/report.html").read_text()
    assert "saddlenet forecast --ahead 24" in done.err and "saddlenet forecast" in page
    assert not any(
        advice in page for advice in ("Forgetting would", "algorithm alone", "--personal")
    )
