"""The readings as the stream that a forecast steps through: a row for each step and site."""

from collections.abc import Sequence

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._data.files import Readings
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.outline import Outline

BATCH_NUMBERS = 2**21  # in the features that are made at a time


class ReadingGrid(Stream):
    """For the network's sites, in its order.

    The next rows are likely to change the last steps: a site lags, a bin is half full, or a plan
    is still to come. `settled` is the steps before those, and so the place for a checkpoint.
    """

    def __init__(self, readings: Readings, sites: Sequence[str], outline: Outline) -> None:
        self.readings, self.agents, self._outline = readings, len(sites), outline
        self.dimension = len(outline.features) + len(outline.known) * (1 + len(outline.ahead))
        self.census = readings.census.with_sites(sites)
        place = {name: i for i, name in enumerate(readings.sites)}
        self._theirs = np.array([place.get(name, -1) for name in sites])
        self.last_read = np.append(readings.last_read, -1)[self._theirs]
        self.rounds = int(self.last_read.max()) + 1  # later rows hold only features or known values
        if not self.rounds:
            raise InputError("None of the network's sites has a reading. Check their names.")
        furthest = max(outline.ahead)
        patience = max(furthest, *outline.seasons, 10)
        awaited = self.last_read[self.last_read >= max(self.rounds - 1 - patience, 0)]
        self.settled = max(int(awaited.min()) - furthest * bool(outline.known), 0)
        self.pauses: set[int] = set()  # steps at which a chunk must end

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        """As `Forecasting` takes them."""
        agents, outline, steps = agents or range(self.agents), self._outline, stop - start
        beyond, first_known = max(outline.ahead) * bool(outline.known), 1 + len(outline.features)
        values = self.values(start, stop + beyond)[:, agents.start : agents.stop]
        coming = [values[h : h + steps, :, first_known:] for h in outline.ahead if outline.known]
        rows = np.concatenate([values[:steps], *coming], axis=2).reshape(steps * len(agents), -1)
        starts = np.arange(len(rows) + 1)
        return Chunk(start, len(agents), starts, rows[:, 1:].copy(), rows[:, 0].copy())

    def chunk_stop(self, start: int) -> int:
        numbers = self.agents * len(self._outline.ahead) * self._outline.dimension
        return min([start + 1 + BATCH_NUMBERS // numbers, *(p for p in self.pauses if p > start)])

    def values(self, start: int, stop: int) -> Floats:
        """(steps, sites, columns), with NaN where nothing was read."""
        values = self.readings.read(start, stop)[:, self._theirs]
        values[:, self._theirs < 0] = np.nan
        return values

    def unknown_after(self, done: int) -> int:
        """How many of the forecasts made at the last of `done` steps lack a known value."""
        first, begun = 1 + len(self._outline.features), self.last_read >= 0
        coming = (self.values(done + h - 1, done + h)[0] for h in self._outline.ahead)
        return sum(int(np.isnan(values[begun, first:]).any(axis=1).sum()) for values in coming)
