"""`saddlenet.forecast`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, require_count
from saddlenet._engine.faults import Faults
from saddlenet._forecast.backtest import KeptForecastJob
from saddlenet._forecast.result import Forecast
from saddlenet._runs.driver import Driver

Steps = int | str | Sequence[int]
Names = str | Sequence[str]


def forecast(
    source: Any = (),
    *,
    ahead: Steps | None = None,
    known: Names | None = None,
    seasons: Steps | None = None,
    lags: Steps | None = None,
    calendar: Names | None = None,
    interval: float | None = None,
    quantiles: str | Sequence[float] | None = None,
    holidays: str | None = None,
    score_from: object = None,
    share_readings: bool | None = None,
    network: Any = None,
    positions: Any = None,
    largest_part: bool | None = None,
    algorithm: str | Algorithm | None = None,
    faults: str | Faults | None = None,
    compress: str | None = None,
    privacy: str | None = None,
    public_sample: Any = None,
    seed: int | None = None,
    threads: int | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    resume: bool = False,
    **table: Any,
) -> Forecast:
    """Forecast each site's series some steps ahead, with intervals and a backtest.

    Each site smooths its own series. For each horizon the sites learn one shared correction of such
    forecasts, and each mixes it with predictors of its own. A forecast made at t uses readings up
    to t, and models that have learned only those.

    Args:
        source: a path, a list of paths, or a pandas or Polars frame.
        ahead: the horizons, in steps of the data or of `every`. By default 1.
        known: columns whose value for the time that is forecast is known beforehand.
        seasons: their lengths in steps, or () for none. By default they follow from the step.
        lags: which latest readings to use, where 1 is the last. By default 1, 2 and 3.
        calendar: cycles among "hour", "day", "week" and "year". By default they follow from the
            step.
        interval: the share of readings that the intervals should hold. By default 0.9.
        quantiles: levels such as (0.1, 0.5, 0.9), each of which adds a column.
        holidays: a country such as "US", or one with a subdivision such as "DE-BY".
        score_from: the first time whose reading counts in the scores. By default all do.
        share_readings: also use the neighbours' latest readings, which then leave their sites.
        network, positions, largest_part: as for `Network.from_graph`. By default "expander".
        algorithm: for the shared models. By default "adaptive-saddle-point", with news=0.02
            where steps are shorter than a month.
        faults, compress, seed, threads: as for `run`.
        privacy, public_sample: as for `run`. The budget is for each reading, over all horizons.
        out: a folder for the backtest, the forecasts, the report, and what `resume` needs.
        force: replace earlier results in `out`.
        resume: add the rows of `source` to the readings in `out`. The result is that of one run
            on all the rows. Other keywords replace the folder's, or are refused if they say what
            the stored readings mean, as `target` and `valid` do.
        table: `time`, with `target` and `site` or else `wide=True` or `across=True`, and the other
            options of `Stream.from_table`. `features` are known only up to a forecast's origin.

    Example:
        >>> import pandas as pd
        >>> hours = np.arange("2027-01-01", "2027-03-01", dtype="datetime64[h]")
        >>> day = np.sin(2 * np.pi * np.arange(len(hours)) / 24)
        >>> noise = np.random.default_rng(0).normal(0, 1, (2, len(hours)))
        >>> frame = pd.DataFrame({"time": hours, "a": 9 * day + noise[0], "b": 5 * day + noise[1]})
        >>> result = sn.forecast(frame, wide=True, time="time", ahead=(1, 24))
        >>> rmse = result.ahead[24]["rmse"]
        >>> round(rmse["forecast"], 1), round(rmse["seasonal"], 1)
        (1.1, 1.4)
    """
    keywords = dict(locals())
    for name in ("source", "threads", "out", "force", "resume"):
        del keywords[name]
    keywords |= keywords.pop("table")
    if threads is not None:
        require_count("threads", threads)
    if resume and out is None:
        raise InputError("resume=True needs out, the folder of the forecast to go on with.")
    if resume and force:
        raise InputError("force=True replaces the folder, and resume=True keeps it. Give only one.")
    folder = None if out is None else Path(out)
    driver = Driver(folder, threads=threads)
    if resume:
        result = driver.resume(KeptForecastJob, source, **keywords)
    else:
        result = driver.begin(
            KeptForecastJob, lambda: KeptForecastJob.begin(source, keywords), force
        )
    assert result
    return result
