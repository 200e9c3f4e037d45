"""The real series that forecasts are measured on, and how any forecaster is scored on them."""

import functools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import saddlenet as sn

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SEASON = 24


@functools.cache
def readings(name):
    """A column for each site, and a row for each step."""
    if name == "Load":
        rows = pd.read_csv(DATA / "load" / "DAY_AHEAD_regional_Load.csv")
        hours = pd.to_timedelta(rows["Period"], "h")
        return rows[["1", "2", "3"]].set_index(pd.to_datetime(rows.iloc[:, :3]) + hours)
    if name == "Flu":
        return pd.read_csv(DATA / "flu" / "admissions.csv", index_col="time", parse_dates=True)
    if name == "Beijing":
        rows = pd.concat(map(pd.read_csv, beijing_files()))
        rows["time"] = pd.to_datetime(rows[["year", "month", "day", "hour"]])
        return rows.pivot(index="time", columns="station", values="PM2.5").asfreq("h")
    files = sorted(DATA.glob("molene/stations/*"))
    rows = pd.concat(pd.read_csv(f, na_values="mq", dtype=str, index_col=False) for f in files)
    rows = rows.dropna(subset="t").astype({"t": float})
    rows["time"] = pd.to_datetime(rows["date"])
    return rows.pivot_table("t", "time", "numer_sta").asfreq("h")


def beijing_files():
    return sorted(DATA.glob("beijing/PRSA_*.csv"))


def backtest(frame, ahead, **options):
    """The result, and its forecasts, lows and highs for each horizon, shaped like `frame`."""
    with warnings.catch_warnings(action="ignore", category=sn.SaddlenetWarning):
        table = frame.rename_axis(index="time", columns=None).reset_index()
        result = sn.forecast(table, wide=True, time="time", ahead=ahead, **options)
    rows, made = result.backtest, {}
    step = pd.Index(frame.index.strftime("%Y-%m-%dT%H:%M:%S")).get_indexer(rows["time"])
    site = frame.columns.get_indexer(rows["site"])
    for h in ahead:
        made[h], chosen = np.full((3, *frame.shape), np.nan), rows["ahead"] == h
        for values, column in zip(made[h], ("forecast", "low", "high"), strict=True):
            values[step[chosen], site[chosen]] = rows[column][chosen]
    return result, made


def rmse(frame, made, span):
    return float(np.sqrt(np.nanmean((made - frame.to_numpy())[span] ** 2)))


def naive_rmse(frame, h, span, where=True):
    """Of the better of persistence and the seasonal naive forecast."""
    lags = h, -(-h // SEASON) * SEASON
    naive = (np.where(where, frame.ffill().shift(lag), np.nan) for lag in lags)
    return min(rmse(frame, made, span) for made in naive)


def last_four_fifths(frame):
    return slice(len(frame) // 5, None)
