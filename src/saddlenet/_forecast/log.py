"""The backtest on disk: each step's forecasts as they fell due, so that memory does not grow.

The run appends `logged` values to a file. A `BacktestLog` reads them a page at a time, and writes
them as `backtest.csv`, in which a resumed forecast spells only the pages that have changed.
"""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format
from saddlenet._base.storage import replacing
from saddlenet._base.types import Floats
from saddlenet._forecast.migration import Past
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._runs.folder import BACKTEST, EARLIER, PAGES
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.scores import Issued, backtest_lines, logged_names

PAGE_ROWS = 100_000
_PAGES_FORMAT = Format("backtest pages")


def logged(outline: Outline, issued: Floats) -> Floats:
    due = Issued.of(outline, issued).due
    return np.stack([due[name] for name in logged_names(outline)], axis=-1, dtype="<f8")


class BacktestLog:
    def __init__(
        self, file: IO[bytes], problem: ForecastProblem, steps: int, past: Past | None
    ) -> None:
        self._file, self._steps, self._past = file, steps, past
        self._outline = problem.settings.outline
        self._clock, self.columns = problem.settings.clock, logged_names(self._outline)
        self._sites = np.array(problem.network.names, object)
        self._ahead = np.array(problem.settings.outline.ahead)
        self._shape = len(self._sites), len(self._ahead), len(self.columns)

    def read(self, start: int, stop: int) -> Floats:
        """(steps, sites, horizons, columns), with NaN where there is no value."""
        size = 8 * int(np.prod(self._shape))
        self._file.seek(start * size)
        raw = self._file.read((stop - start) * size)
        values = np.frombuffer(raw, "<f8").reshape(stop - start, *self._shape)
        return self._past.over(values, start, self.columns) if self._past else values

    def spans(self, start: int = 0) -> Iterator[tuple[int, Floats]]:
        """From step `start` on, a page at a time: its first step, and its values."""
        length = 1 + PAGE_ROWS // (len(self._sites) * len(self._ahead))
        for first in range(start, self._steps, length):
            yield first, self.read(first, min(first + length, self._steps))

    def pages(self) -> Iterator[dict[str, Any]]:
        """The columns of the forecasts that met a reading."""
        return (self._page(first, values) for first, values in self.spans())

    def _page(self, first: int, values: Floats) -> dict[str, Any]:
        named = dict(zip(self.columns, np.moveaxis(values, -1, 0), strict=True))
        return backtest_lines(self._outline, self._clock, self._sites.tolist(), first, named)

    def write(self, folder: Path) -> None:
        """A page is copied from the last file if its values and its text have their checksums."""
        path, index, before = folder / BACKTEST, folder / EARLIER / PAGES, {}
        with suppress(OSError, InputError):
            before = {key: rest for key, *rest in _PAGES_FORMAT.load(index)[0]["pages"]}
        labels = self._clock, self._sites.tolist(), self._ahead.tolist(), self.columns
        key, pages = zlib.crc32(repr(labels).encode()), []
        with (
            replacing(path) as partial,
            open(partial, "wb") as file,
            open(path, "rb") if path.is_file() else io.BytesIO() as last,
        ):
            for first, values in self.spans():
                offset, size, checksum = before.get(key := zlib.crc32(values.data, key), (0, 0, -1))
                last.seek(offset)
                if zlib.crc32(text := last.read(size)) != checksum:
                    text = as_lines(self._page(first, values), header=not first).encode()
                    checksum = zlib.crc32(text)
                pages.append([key, file.tell(), file.write(text), checksum])
        if len(pages) > 1 and index.parent.is_dir():
            _PAGES_FORMAT.save(index, {"pages": pages}, {})
