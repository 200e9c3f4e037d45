"""Central forecasters, which see every site's rows. None sees the future.

They are slow, so `remembered` keeps their results in the user's cache. Delete it to run them again.
"""

import json
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

REFITS = 8
MSTL_FITS, MSTL_WINDOW = 1200, 8 * 168
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "saddlenet-benchmarks")


def remembered(name, work):
    if not (path := CACHE / f"{name}.json").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


def trees_median(case, rows=150_000):
    """(horizon, series): one LightGBM model for a panel, fitted to the absolute error.

    It has the latest readings and their means, less the last season's mean and over the series'
    seasonal change, the horizon, and the readings in the target's phase.
    """
    import lightgbm

    y, season, horizon = case.history, case.season, len(case.test)
    level = y.rolling(max(season, 2), 1).mean()
    scale = y.diff(season).abs().expanding().mean().fillna(y.diff().abs().expanding().mean())
    scale = scale.where(scale > 0, 1.0)
    seen = [y.shift(lag) for lag in range(max(season + 1, 6))]
    seen += [y.rolling(n * max(season, 2), 1).mean() for n in (2, 3)] + [y.expanding().mean()]
    common = [(each - level) / scale for each in seen] + [level / scale, y.notna().cumsum()]
    rng, lessons, asked = np.random.default_rng(0), [], []
    for h in range(1, horizon + 1):
        in_phase = [(y.shift(-h % season + k * season) - level) / scale for k in range(3)]
        table = np.stack([*common, *in_phase, 0 * y + h, (y.shift(-h) - level) / scale], axis=2)
        labelled = table[np.isfinite(table[..., -1])]
        lessons.append(rng.permutation(labelled)[: rows // horizon])
        asked.append(table[-1, :, :-1])
    lessons, settings = np.concatenate(lessons), {"objective": "l1", "verbose": -1, "max_bin": 63}
    model = lightgbm.train(settings, lightgbm.Dataset(lessons[:, :-1], lessons[:, -1]), 200)
    made = np.array([model.predict(each) for each in asked])
    return np.maximum(level.to_numpy()[-1] + scale.to_numpy()[-1] * made, 0.0)


def auto_ets(case):
    """statsforecast's, on all cores."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    rows = case.history.rename_axis("ds").reset_index()
    rows = rows.melt("ds", var_name="unique_id", value_name="y").dropna()
    models = StatsForecast([AutoETS(case.season)], case.history.index.freqstr, n_jobs=-1)
    return models.forecast(df=rows, h=len(case.test), level=[20, 40, 60, 80])


def trees_backtest(frame, ahead):
    """LightGBM with its defaults on the pooled rows, fitted eight times over the last four fifths.

    Like saddlenet, it forecasts the change from the last reading, in each site's own scale.
    """
    import lightgbm

    filled, made = frame.ffill(), {}
    scale = filled.expanding(24).std().replace(0, np.nan)  # persistence serves until there is one
    for h in ahead:
        features = _features(filled, scale, h)
        change = ((frame.shift(-h) - filled) / scale).to_numpy()
        predicted = np.full(frame.shape, np.nan)
        cuts = np.linspace(len(frame) // 5 - h, len(frame) - h, REFITS + 1).astype(int)
        for start, stop in pairwise(cuts):
            known = np.isfinite(change[: start - h + 1])  # targets up to the first origin
            rows, targets = features[: len(known)][known], change[: len(known)][known]
            model = lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, targets))
            asked = features[start:stop].reshape(-1, features.shape[2])
            predicted[start:stop] = model.predict(asked).reshape(stop - start, -1)
        made[h] = (filled + (scale * predicted).fillna(0)).shift(h).to_numpy()
    return made


def _features(filled, scale, h):
    """(hours, sites, features): the readings and means that saddlenet has, and the calendar."""
    earlier = [filled.shift(1), filled.shift(2), filled.shift(25), filled.expanding().mean()]
    for season, phases in (24, 3), (168, 2):
        earlier += [filled.shift(k * season - h) for k in range(1, phases + 1)]
        earlier += [filled.shift(season), filled.rolling(season, 1).mean()]
    columns = [((values - filled) / scale).to_numpy() for values in earlier]
    times = filled.index + pd.Timedelta(hours=h)
    cycles = [(24, times.hour), (168, 24 * times.dayofweek + times.hour)]
    for period, place in cycles[: 1 + (len(filled) > 8 * 168)]:  # trees would memorise few weeks
        angles = 2 * np.pi * place.to_numpy()[:, None] / period
        columns += [wave(k * angles) for k in (1, 2, 3) for wave in (np.sin, np.cos)]
    columns.append(np.arange(filled.shape[1]))
    return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float32)


def mstl_backtest(frame, ahead):
    """statsforecast's MSTL, fitted afresh to a site's last eight weeks at drawn origins."""
    from statsforecast.models import MSTL

    rng, filled, far = np.random.default_rng(0), frame.ffill().to_numpy(), max(ahead)
    made = {h: np.full(frame.shape, np.nan) for h in ahead}
    for _ in range(min(MSTL_FITS, 100 * frame.shape[1])):
        origin, site = rng.integers((len(frame) // 5, 0), (len(frame) - far, frame.shape[1]))
        past = filled[max(origin + 1 - MSTL_WINDOW, 0) : origin + 1, site]
        past = past[~np.isnan(past)]
        if seasons := [season for season in (24, 168) if len(past) > 3 * season]:
            coming = MSTL(seasons).forecast(past, far)["mean"]
            for h in ahead:
                made[h][origin + h, site] = coming[h - 1]
    return made
