"""What forecasts may know, and how good they are, on series of many kinds."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import saddlenet as sn
from saddlenet._tasks.forecasting.outline import Outline

LONG = {"site": "site", "time": "time", "target": "y"}
MADE = ["forecast", "low", "high"]


def backtest(frame, **options):
    rows = pd.DataFrame(sn.forecast(frame, **LONG | options).backtest)
    return rows.assign(time=pd.to_datetime(rows["time"]))


def rmse(rows):
    return np.sqrt(((rows["forecast"] - rows["actual"]) ** 2).mean())


def with_columns(frame):
    rng = np.random.default_rng(1)
    return frame.assign(x=rng.normal(size=len(frame)), price=rng.normal(size=len(frame)))


@pytest.mark.parametrize("options", [{}, {"features": "x", "share_readings": True}])
def test_later_readings_move_no_earlier_forecast(hourly, options):
    frame, cut = with_columns(hourly()).sample(frac=0.9, random_state=0), pd.Timestamp("2027-01-11")
    changed = frame.copy()
    changed.loc[frame["time"] >= cut, ["y", "x"]] *= -3
    first, second = (
        backtest(each, ahead=(1, 30), quantiles=0.3, **options) for each in (frame, changed)
    )
    early = first["time"] - pd.to_timedelta(first["ahead"], "h") < cut
    assert_array_equal(first[early][[*MADE, "q0.3"]], second[early][[*MADE, "q0.3"]])
    assert (first[~early]["forecast"] != second[~early]["forecast"]).mean() > 0.99


def test_the_scores_are_those_of_the_backtest_and_of_naive_forecasts_made_here(hourly):
    frame = hourly()
    result = sn.forecast(frame, **LONG, ahead=(3, 30))
    rows, wide = pd.DataFrame(result.backtest), frame.pivot(index="time", columns="site")["y"]
    for h, back in (3, 24), (30, 48):
        score, own = result.ahead[h], rows[rows["ahead"] == h]
        assert_array_equal(own["actual"], wide[h:].to_numpy().ravel())
        assert score["rmse"]["forecast"] == pytest.approx(rmse(own))
        assert score["coverage"] == own["actual"].between(own["low"], own["high"]).mean()
        naive = {"persistence": wide.shift(h), "seasonal": wide.shift(back).fillna(wide.shift(h))}
        for name, made in naive.items():
            assert score["rmse"][name] == pytest.approx(np.sqrt(np.nanmean((made - wide) ** 2)))
        assert result.at("b")[h]["rmse"]["forecast"] == pytest.approx(rmse(own[own["site"] == "b"]))


def test_the_next_forecasts_are_those_that_a_longer_backtest_makes(hourly):
    frame = hourly()
    coming = sn.forecast(frame[frame["time"] < "2027-01-12"], **LONG, ahead=(1, 24)).forecast
    assert list(coming["time"][:2]) == ["2027-01-12T00:00:00", "2027-01-12T23:00:00"]
    later = pd.DataFrame(sn.forecast(frame, **LONG, ahead=(1, 24)).backtest)
    both = pd.DataFrame(coming).merge(later, on=["site", "time", "ahead", *MADE])
    assert len(both) == 8


@pytest.mark.parametrize("interval", [0.5, 0.9])
def test_it_nears_the_best_possible_error_and_covers_heavy_tails(interval):
    shocks = np.random.default_rng(0).standard_t(4, (4000, 3))
    wide = pd.DataFrame(shocks).ewm(alpha=0.3, adjust=False).mean() / 0.3  # an AR(1) of 0.7
    wide["time"] = pd.date_range("2027-01-01", periods=4000, freq="h")
    result = sn.forecast(wide, wide=True, time="time", ahead=(1, 3), interval=interval)
    for h, score in result.ahead.items():
        best = shocks.std() * np.sqrt((0.49 ** np.arange(h)).sum())
        assert score["rmse"]["forecast"] < 1.03 * best
        assert score["coverage"] == pytest.approx(interval, abs=0.02)


def test_a_sites_units_change_nothing_but_its_own_forecasts_units(hourly):
    frame, sizes = hourly(), {"a": 2.0**-20, "b": 1, "c": 2.0**30, "d": 1}
    plain, sized = backtest(frame), backtest(frame.assign(y=frame["y"] * frame["site"].map(sizes)))
    assert_allclose(sized[MADE].div(sized["site"].map(sizes), axis=0), plain[MADE], rtol=1e-6)


def test_constant_and_mostly_zero_series_beside_ordinary_ones(hourly):
    frame, rng = hourly(1500), np.random.default_rng(0)
    ordinary = backtest(frame)
    frame.loc[frame["site"] == "a", "y"] = 7.5
    frame.loc[frame["site"] == "b", "y"] = 0.0
    frame.loc[frame["site"] == "c", "y"] = rng.exponential(5, 1500) * (rng.random(1500) < 0.05)
    rows = dict(list(backtest(frame).groupby("site")))
    assert rows["a"]["high"].iloc[0] > 10  # one reading says nothing of the errors
    assert (rows["a"][MADE][1:] == 7.5).all().all() and (rows["b"][MADE] == 0).all().all()
    assert rows["c"]["low"].min() == 0 and rmse(rows["c"]) < 1.08 * rows["c"]["actual"].std()
    assert rmse(rows["d"]) < 1.03 * rmse(ordinary[ordinary["site"] == "d"])


def test_a_loggers_code_is_a_gap(hourly):
    frame = hourly()
    frame.loc[800, "y"] = np.nan
    gapped = backtest(frame)
    frame.loc[800, "y"] = 999_999
    with warnings.catch_warnings(action="ignore", category=sn.SaddlenetWarning):
        pd.testing.assert_frame_equal(backtest(frame), gapped, rtol=0)


@pytest.mark.parametrize("seed", range(20))
def test_a_jump_that_lasts_is_followed(hourly, seed):
    frame = hourly(sites="a", seed=seed)
    frame.loc[200:, "y"] += 1000
    rows = backtest(frame)
    assert (rows["forecast"] - rows["actual"])[210:].abs().median() < 2.5


def test_valid_bounds_all_that_is_issued_and_one_site_forecasts_as_alone(hourly):
    frame = hourly(sites="a")
    frame["y"] = ((frame["y"] - 16) / 7).clip(0, 1)
    rows = backtest(frame, ahead=6, valid="y=0..1", quantiles=(0.01, 0.99))
    assert rows[[*MADE, "q0.01", "q0.99"]].stack().between(0, 1).all()
    assert (rows["high"] == 1).any() and (rows["forecast"] == rows["alone"]).all()


def test_a_range_for_one_column_of_a_wide_table_bounds_that_site_alone(hourly):
    frame = hourly(sites="ab").pivot(index="time", columns="site", values="y")
    frame["a"] = frame["a"].clip(17, 23)
    made = sn.forecast(frame, wide=True, time="time", ahead=6, valid="a=17..23").backtest
    ends = pd.DataFrame(made).groupby("site").agg({"low": "min", "high": "max"})
    assert list(ends.loc["a"]) == [17, 23] and ends.loc["b", "high"] > 50


def test_a_late_site_gains_from_the_links_and_alone_is_a_run_without_them(hourly):
    frame = hourly(900)
    frame = frame[(frame["site"] != "a") | (frame["time"] >= "2027-02-01")]
    linked = sn.forecast(frame, **LONG, ahead=3).at("a")[3]["rmse"]
    lone = sn.forecast(frame, **LONG, ahead=3, faults="drop=1").at("a")[3]["rmse"]
    assert linked["forecast"] < 0.95 * linked["alone"]
    assert linked["alone"] == lone["alone"]


def test_shared_readings_pay_where_a_neighbour_leads_and_are_lost_with_the_messages(hourly):
    frame = hourly(1200, "ab")
    frame.loc[frame["site"] == "b", "y"] = frame["y"].shift(3)  # a's reading an hour before
    own, shared, lost = (
        sn.forecast(frame.dropna(), **LONG, **options).at("b")[1]["rmse"]
        for options in ({}, {"share_readings": True}, {"share_readings": True, "faults": "drop=1"})
    )
    assert shared["forecast"] < 0.6 * own["forecast"] < 0.65 * lost["forecast"]
    assert shared["alone"] == pytest.approx(own["alone"])


def test_a_site_finds_the_one_neighbour_that_leads_it_among_six():
    walks = np.random.default_rng(0).normal(size=(1501, 7))
    wide = pd.DataFrame(walks[1:], columns=list("abcdefg")).assign(
        a=walks[:-1, 4] + walks[1:, 0] / 4
    )
    wide = wide.ewm(alpha=0.05).mean().assign(time=pd.date_range("2027", periods=1500, freq="h"))
    result = sn.forecast(wide, wide=True, time="time", share_readings=True)
    assert result.at("a")[1]["relative_rmse"]["alone"] < 0.6
    assert max(result.at(site)[1]["relative_rmse"]["alone"] for site in "bcdefg") < 1.01


def test_a_known_column_counts_for_the_time_that_is_forecast_and_a_feature_does_not(hourly):
    frame = with_columns(hourly(1000, "ab"))
    frame["y"] += 10 * frame["price"]
    frame.loc[frame.index[-4:], "y"] = np.nan  # the price is known two hours further
    known, feature = (
        sn.forecast(frame, **LONG, ahead=2, **{flag: "price"}) for flag in ("known", "features")
    )
    assert known.ahead[2]["rmse"]["forecast"] < 4 and feature.ahead[2]["rmse"]["forecast"] > 9
    assert list(known.forecast["time"]) == [frame["time"].iloc[-1].isoformat()] * 2


@pytest.mark.parametrize("rows", [2, 5, 30])
def test_a_short_series_gets_forecasts(hourly, rows):
    coming = pd.DataFrame(sn.forecast(hourly(rows, "a"), **LONG, ahead=(1, 24)).forecast)
    assert len(coming) == 2 and coming["forecast"].between(5, 40).all()
    assert (coming["low"] < coming["forecast"]).all() and (
        coming["forecast"] < coming["high"]
    ).all()


def test_hours_run_on_through_a_clock_change():
    times = pd.date_range("2027-10-01", "2027-11-05", freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"time": times.tz_localize(None), "y": times.hour % 12})
    result = sn.forecast(frame, time="time", target="y", timezone="Europe/Paris")
    assert (pd.to_datetime(result.backtest["time"], utc=True) == times[1:]).all()


def test_months_keep_their_ends_and_their_season():
    times, noise = pd.date_range("2010-01-31", periods=150, freq="ME"), np.random.default_rng(0)
    y = 100 + np.arange(150) + 30 * (times.month == 12) + noise.normal(size=150)
    result = sn.forecast(pd.DataFrame({"t": times, "y": y}), time="t", target="y", ahead=(3, 6))
    assert [time[:10] for time in result.forecast["time"]] == ["2022-09-30", "2022-12-31"]
    assert_allclose(result.forecast["forecast"], [252, 285], atol=8)


@pytest.mark.parametrize(
    ("seconds", "picked"),
    [
        (60, "--seasons 1440,10080 --calendar day,week"),
        (900, "--seasons 96,672 --calendar day,week"),
        (86_400, "--seasons 7 --calendar week,year"),
        (7 * 86_400, "--seasons 52 --calendar year"),
        (2_629_746, "--seasons 12 --calendar year"),
        (None, "--seasons none --calendar none"),
    ],
)
def test_what_is_picked_for_each_step(seconds, picked):
    assert Outline.pick(seconds, 1).describe() == f"--lags 1,2,3 {picked}"


def test_threads_and_batches_change_nothing(hourly, monkeypatch):
    whole = backtest(hourly(), ahead=(1, 5, 24), threads=3)
    monkeypatch.setattr("saddlenet._forecast.problem.BATCH_NUMBERS", 2000)
    pd.testing.assert_frame_equal(whole, backtest(hourly(), ahead=(1, 5, 24), threads=1), rtol=0)


def test_the_load_of_three_regions(real_data):
    path, time = real_data / "load" / "DAY_AHEAD_regional_Load.csv", "Year,Month,Day,Period"
    for h, score in sn.forecast(path, wide=True, time=time, ahead=(1, 24)).ahead.items():
        assert score["rmse"]["forecast"] < {1: 0.3, 24: 0.82}[h] * score["rmse"]["persistence"]
        assert 0.88 <= score["coverage"] <= 0.92
