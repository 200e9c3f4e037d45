"""The backtest on disk: each step's forecasts as they fell due, so that memory does not grow.

The run appends `logged` values to a file. A `BacktestLog` reads them a page at a time, and writes
them as `backtest.csv`, in which a resumed forecast writes only the last pages again.
"""

import zlib
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import starmap
from pathlib import Path
from typing import IO, Any, NamedTuple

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
    places = Issued.of(outline, np.arange(issued.shape[-1], dtype=float)).due
    taken = issued.take([int(places[name]) for name in logged_names(outline)], axis=-1)
    return taken.astype("<f8", copy=False)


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
        self._length = 1 + PAGE_ROWS // (len(self._sites) * len(self._ahead))  # a page's steps

    def read(self, start: int, stop: int) -> Floats:
        """(steps, sites, horizons, columns), with NaN where there is no value."""
        size = 8 * int(np.prod(self._shape))
        self._file.seek(start * size)
        raw = self._file.read((stop - start) * size)
        values = np.frombuffer(raw, "<f8").reshape(stop - start, *self._shape)
        return self._past.over(values, start, self.columns) if self._past else values

    def spans(self, start: int = 0) -> Iterator[tuple[int, Floats]]:
        """From step `start` on, a page at a time: its first step, and its values."""
        for first in range(start, self._steps, self._length):
            yield first, self.read(first, min(first + self._length, self._steps))

    def pages(self) -> Iterator[dict[str, Any]]:
        """The columns of the forecasts that met a reading."""
        return (self._page(first, values) for first, values in self.spans())

    def _page(self, first: int, values: Floats) -> dict[str, Any]:
        named = dict(zip(self.columns, np.moveaxis(values, -1, 0), strict=True))
        return backtest_lines(self._outline, self._clock, self._sites.tolist(), first, named)

    def write(self, folder: Path) -> None:
        """The file's first pages stay as they are, if they are as written and still hold."""
        path, index = folder / BACKTEST, folder / EARLIER / PAGES
        labels = self._clock, self._sites.tolist(), self._ahead.tolist(), self.columns
        key, keys = zlib.crc32(repr(labels).encode()), list[int]()
        for _, values in self.spans():
            keys.append(key := zlib.crc32(values.data, key))
        written = zip([*_pages_in(path, index)], keys, strict=False)
        pages = [page for page, key in written if page.key == key]
        with (
            nullcontext(path) if pages else replacing(path) as target,
            open(target, "r+b" if pages else "wb") as file,
        ):
            file.truncate(file.seek(sum(page.size for page in pages)))
            for first, values in self.spans(len(pages) * self._length):
                text = as_lines(self._page(first, values), header=not first).encode()
                pages.append(LogPage(keys[len(pages)], file.write(text), zlib.crc32(text)))
        if len(pages) > 1 and index.parent.is_dir():
            _PAGES_FORMAT.save(index, {"pages": pages, "stamp": _stamp(path)}, {})


class LogPage(NamedTuple):
    key: int  # a checksum of its values and all earlier ones
    size: int  # of its text
    checksum: int


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _pages_in(path: Path, index: Path) -> Iterator[LogPage]:
    """Up to the first that is not as it was written. An untouched file need not be read."""
    with suppress(OSError, InputError), open(path, "rb") as file:
        stored = _PAGES_FORMAT.load(index)[0]
        untouched = stored["stamp"] == _stamp(path)
        for page in starmap(LogPage, stored["pages"]):
            if not (untouched or zlib.crc32(file.read(page.size)) == page.checksum):
                return
            yield page
