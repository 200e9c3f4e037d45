"""Lags by time, filled cells, valid ranges and wild values, in tables and row by row."""

import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, summary

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import paging
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.encoder import RowEncoder
from saddlenet._data.rules.schema import Column, Schema

START = datetime(2025, 2, 1)
HOURLY = Clock(("t",), START.isoformat(), "1h")
BLANKS = "\n1,2,3\n,4,5"
QUIET = pytest.mark.filterwarnings("error::saddlenet._base.errors.SaddlenetWarning")


def at(hour):
    return (START + timedelta(hours=hour)).isoformat()


def instant(hour):
    return HOURLY.rules.read([at(hour)])[0]


def looked_up(rows, k, column, feature):
    """A feature of one site's k-th row of (hour, x, y), by the definitions."""
    if feature.span:
        hour = rows[k][0] - int(feature.span[:-1])
        earlier = [row for row in rows if row[0] <= hour]
    else:
        earlier = rows[: max(0, k + 1 - feature.lag)]
        hour = earlier[-1][0] if earlier else 0
    for back, row in enumerate(reversed(earlier)):
        if row[column] is not None:
            if feature.fill.endswith("h"):
                return row[column] if hour - row[0] <= int(feature.fill[:-1]) else None
            near = earlier[-1][0] == hour and back <= int(feature.fill or 0)
            return row[column] if near else None
    return None


@pytest.mark.filterwarnings("ignore::saddlenet._base.errors.SaddlenetWarning")
@pytest.mark.parametrize("fill", ["", "2", "3h", "x:1,y:4h"])
def test_lags_and_fill_are_as_defined_in_any_pages_and_row_by_row(
    load, contents, monkeypatch, fill
):
    monkeypatch.setattr(paging, "PAGE_NUMBERS", 100)
    rng = np.random.default_rng(len(fill))

    def cell():
        return None if rng.random() < 0.15 else int(rng.integers(100))

    sites = {s: [(h, cell(), cell()) for h in range(50) if rng.random() < 0.85] for s in "ab"}
    lines = [f"{s},{at(h)},{x},{y}\n" for s, rows in sites.items() for h, x, y in rows]
    text = "s,t,x,y\n" + "".join(rng.permutation(lines)).replace("None", "")
    stream = load(text, site="s", time="t", lags="2,5h,x:1h", fill=fill)
    found = contents(stream)
    for site, rows in sites.items():
        expected, one_by_one, state = [], [], None
        for k, (hour, x, y) in enumerate(rows):
            cells = [looked_up(rows, k, 1 + (f.name == "y"), f) for f in stream.schema.features]
            expected += [cells] * (y is not None and None not in cells)
            encoder = RowEncoder(stream.schema, state, HOURLY)
            features, _, reason = encoder.encode(encoder.read({"x": x, "y": y}), instant(hour))
            state = json.loads(json.dumps(encoder.state, allow_nan=False))
            one_by_one += [] if reason else [features[:-1].tolist()]
        own = [row for row, s in zip(found.features, found.sites, strict=True) if s == site]
        assert own == one_by_one == expected


@QUIET
def test_hours_pass_and_days_follow_the_clock(load, contents):
    times = pd.date_range("2025-03-28", "2025-04-02", freq="h", tz="Europe/Rome")
    frame = pd.DataFrame({"t": times.tz_localize(None), "y": range(len(times))})
    found = contents(load(frame, time="t", timezone="Europe/Rome", lags="24h,1d"))
    back = {
        times[int(y)]: [y - f for f in fs]
        for y, fs in zip(found.targets, found.features, strict=True)
    }
    assert {hours for hours, _ in back.values()} == {24}
    assert back[pd.Timestamp("2025-03-30 12:00", tz="Europe/Rome")] == [24, 23]
    assert back[pd.Timestamp("2025-03-31 12:00", tz="Europe/Rome")] == [24, 24]


def test_lags_in_bins_and_in_months(load, contents):
    text = "t,y\n" + "".join(f"{at(k / 2 + 0.1)},{k}\n" for k in range(6))
    found = contents(load(text, time="t", every="1h", lags="1h"))
    assert (found.features, found.targets) == ([[1], [1], [3], [3]], [2, 3, 4, 5])
    ends = "t,y\n2024-01-31,1\n2024-02-29,2\n2024-03-31,3\n2024-05-31,5\n"
    assert contents(load(ends, time="t", lags="1month")).features == [[1], [2]]


@QUIET
def test_plain_lags_over_absent_rows_name_the_lag_by_time(load):
    text = "t,x,y\n" + "".join(f"{at(h)},1,2\n" for h in range(60) if h != 9)
    with pytest.warns(SaddlenetWarning, match="not evenly spaced.*--lags 24h,x:2h"):
        load(text, time="t", lags="24,x:2")
    load("t,y\n2024-01,1\n2024-02,2\n2024-03,3\n2024-04,3\n", time="t", lags=1)


def test_filled_cells_are_counted_and_targets_are_not_filled(load, contents):
    stream = load("x,c,y\n1,N,1\n,,2\n,N,\n,N,4\n5,N,5\n", fill=2, warmup=1)
    assert contents(stream).rounds == [0, 1, 4]
    assert stream.census.filled == {"c": 1, "x": 1}
    assert stream.census.skipped == {"missing y": 1, "missing x": 1}


def test_a_run_reports_its_filled_cells(save):
    command = f"run {save('a,b,y' + 3 * BLANKS)} --target y --fill 1 --no-regret"
    assert "6 rows used; 3 cells filled (a: 3)" in saddlenet(command).out
    assert summary(command)["filled"] == {"a": 3}


@pytest.mark.filterwarnings("ignore:Only 2 of 8")
def test_rows_outside_a_range_are_skipped_and_feed_no_lag(load, contents):
    text = "x,qc,y\n1,0,1\n1,0,-9\n1,0,3\n7,0,4\n1,0,5\n1,2,6\n1,0,7\n5,1,8\n"
    ranges = {"y": (0, None), "X": (-5, 5), "qc": "..1"}
    stream = load(text, features="x", lags=1, valid=ranges)
    assert (contents(stream).features, contents(stream).targets) == ([[1, 4], [5, 7]], [5, 8])
    assert stream.census.skipped == {"missing y[-1]": 3} | {
        f"{name} outside its valid range": 1 for name in ("y", "x", "qc")
    }
    encoder = RowEncoder(stream.schema)
    values, reason = encoder.only_valid(encoder.read({"x": "1", "qc": "2", "y": "6"}))
    assert np.isnan(values["y"]) and reason == "qc outside its valid range"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lags": "3h-1h"}, "--lags has '3h-1h'"),
        ({"lags": "2fortnights"}, "such as 30s"),
        ({"lags": "1h", "every": "1d"}, "shorter than a round"),
        ({"lags": "1h", "time": None}, "need dates"),
        ({"lags": "7min"}, r"missing y\[-7min\].*exactly that time"),
        ({"fill": "y:2"}, "never targets"),
        ({"fill": "always"}, "how far"),
        ({"valid": "x=5..1"}, "lower end first"),
        ({"valid": "x=1-5"}, "LOW..HIGH"),
        ({"valid": "xx=1..5"}, "Did you mean 'x'"),
    ],
)
def test_bad_options(load, options, words):
    with pytest.raises(InputError, match=words):
        load(f"t,x,y\n{at(0)},1,2\n{at(1)},1,2\n", **{"time": "t", "features": "x"} | options)


def readings(strays=()):
    """A small site beside one a thousand times as large, with a long tail in x."""
    rng = np.random.default_rng(5)
    sizes = np.tile([1, 1000, 1], 400)
    frame = pd.DataFrame({"s": list("abc") * 400, "x": rng.lognormal(0, 2, 1200)})
    frame["y"], frame["on"] = sizes * rng.normal(20, 3, 1200), rng.random(1200) < 0.01
    for row, value in strays:
        frame.loc[row, "y"] = value
    return frame.astype({"on": int}).to_csv(index=False)


@QUIET
def test_a_wild_value_is_named_with_its_line(load):
    load(readings(), site="s")
    with pytest.warns(SaddlenetWarning, match=r"9999 at .*line 602, column 'y'.*--valid 'y="):
        load(readings([(600, 9999)]), site="s")
    with pytest.warns(SaddlenetWarning, match=r"80 in y.*-9999 at .*line 2,"):
        load(readings([(15 * k, -9999) for k in range(80)]), site="s")
    assert load(readings([(600, 999999)]), site="s", valid="y=0..5e4").census.rows_skipped == 1


def test_a_wild_value_among_noughts_and_ones(load):
    with pytest.warns(SaddlenetWarning, match=r"9999 at .*line 102, column 'on'"):
        load("on,y\n" + "0,1\n1,1\n" * 50 + "9999,1\n")


@QUIET
def test_late_categories_are_pointed_out_from_a_twentieth_of_the_rows(load):
    load("c,y\n" + "N,1\n" * 96 + "S,1\n" * 4, warmup=5)
    with pytest.warns(SaddlenetWarning, match="In 6% of the rows"):
        load("c,y\n" + "N,1\n" * 94 + "S,1\nW,1\n" * 3, warmup=5)


def lagged(*features):
    return RowEncoder(Schema(Column("y"), features), None, HOURLY)


def test_a_row_with_no_target_is_a_question_if_its_time_comes_again(load, contents):
    rows = [(hour, y) for hour in range(4) for y in ("", "", 10 * hour)]
    encoder = lagged(Column("y", 1))
    encoded = [encoder.encode(encoder.read({"y": y}), instant(hour)) for hour, y in rows]
    assert [features[0] for features, *_ in encoded[3:]] == [0] * 3 + [10] * 3 + [20] * 3
    assert [target for _, target, reason in encoded if not reason] == [10, 20, 30]
    with warnings.catch_warnings(action="ignore"):
        stream = load("t,y\n" + "".join(f"{at(h)},{y}\n" for h, y in rows), time="t", lags=1)
    assert contents(stream).features == [[0], [10], [20]]


@pytest.mark.parametrize("feature", [Column("y", 24), Column("y", span="24h")])
def test_a_question_gets_the_lags_of_its_own_time_or_a_refusal(feature):
    encoder = lagged(feature)
    for hour in range(300):
        encoder.encode({"y": hour}, instant(hour))
    state = encoder.state

    def ask(*hour):
        return encoder.encode({"y": np.nan}, *map(instant, hour), remember=False)[0][0]

    assert [ask(), ask(300), ask(305), ask(323), ask(290)] == [276, 276, 281, 299, 266]
    for hour in 324, 10**5:
        with pytest.raises(InputError, match=r"rounds after the last reading, and y\[-24"):
            ask(hour)
    assert encoder.state is state and len(state["y"]) < 250
