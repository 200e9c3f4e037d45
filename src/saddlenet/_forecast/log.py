"""The backtest on disk: each step's forecasts as they fell due, so that memory does not grow."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.scores import Issued

COLUMNS = "forecast", "low", "high", "actual"
FORECAST, LOW, HIGH, ACTUAL = range(4)
PAGE_ROWS = 100_000


def logged(outline: Outline, issued: Floats) -> Floats:
    due = Issued.of(outline, issued).due
    return np.stack([due[name] for name in COLUMNS], axis=-1, dtype="<f8")


class BacktestLog:
    """Reads a file to which each step's `logged` values were appended."""

    def __init__(self, file: IO[bytes], problem: ForecastProblem, steps: int) -> None:
        self._file, self._steps, self._clock = file, steps, problem.settings.clock
        self._sites = np.array(problem.network.names, object)
        self._ahead = np.array(problem.settings.outline.ahead)
        self._shape = len(self._sites), len(self._ahead), len(COLUMNS)

    def read(self, start: int, stop: int) -> Floats:
        """(steps, sites, horizons, columns), with NaN where there is no value."""
        size = 8 * int(np.prod(self._shape))
        self._file.seek(start * size)
        raw = self._file.read((stop - start) * size)
        return np.frombuffer(raw, "<f8").reshape(stop - start, *self._shape)

    def spans(self, start: int = 0) -> Iterator[tuple[int, Floats]]:
        """From step `start` on, a page at a time: its first step, and its values."""
        length = 1 + PAGE_ROWS // (len(self._sites) * len(self._ahead))
        for first in range(start, self._steps, length):
            yield first, self.read(first, min(first + length, self._steps))

    def pages(self) -> Iterator[dict[str, Any]]:
        """The columns of the forecasts that met a reading."""
        for first, values in self.spans():
            scored = ~np.isnan(values[..., FORECAST] + values[..., ACTUAL])
            step, site, horizon = np.nonzero(scored)
            times = np.array(self._clock.labels(first, first + len(values)), object)
            page = {"site": self._sites[site], "time": times[step], "ahead": self._ahead[horizon]}
            yield page | dict(zip(COLUMNS, values[scored].T, strict=True))
