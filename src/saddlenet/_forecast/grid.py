"""The readings of a network's sites, step by step, and how many of the steps are final."""

from collections.abc import Sequence

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._data.files import Readings
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.outline import Outline

TAIL_NUMBERS = 2**22  # a checkpoint holds about this many readings at most, for sites that lag
BATCH_NUMBERS = 2**21  # in the features that are made at a time


class ReadingGrid(Stream):
    """Rows that arrive later may still change the last steps: a site lags, a bin is half full, or
    a known value is missing. So a checkpoint is taken at `settled` and holds the readings since,
    and a resumed forecast runs those steps again.
    """

    def __init__(
        self,
        readings: Readings | None,
        sites: Sequence[str],
        outline: Outline,
        earlier: Arrays | None = None,
    ) -> None:
        """`earlier` is a checkpoint's `tail`. It serves where `readings` have no value."""
        self._readings, self.agents, self._outline = readings, len(sites), outline
        self._columns = 1 + len(outline.features) + len(outline.known)
        self.dimension = len(outline.features) + len(outline.known) * (1 + len(outline.ahead))
        self._earlier = earlier or {
            "first": np.array(0),
            "values": np.zeros((0, len(sites), self._columns)),
            "last_read": np.full(len(sites), -1),
        }
        self.last_read = self._earlier["last_read"].copy()  # each site's last step with a target
        self._length = int(self._earlier["first"]) + len(self._earlier["values"])
        self.census = readings.census.with_sites(sites) if readings else None
        if readings:
            place = {name: i for i, name in enumerate(readings.sites)}
            theirs = np.array([place.get(name, -1) for name in sites])
            self._ours, self._theirs = np.flatnonzero(theirs >= 0), theirs[theirs >= 0]
            latest = np.maximum(self.last_read[self._ours], readings.last_read[self._theirs])
            self.last_read[self._ours], self._length = latest, max(self._length, readings.steps)
        self.rounds = int(self.last_read.max()) + 1  # later rows hold only features or known values
        if not self.rounds:
            raise InputError("None of the network's sites has a reading. Check their names.")
        furthest = max(outline.ahead)
        patience = min(max(furthest, *outline.seasons, 10), TAIL_NUMBERS // len(sites))
        awaited = self.last_read[self.last_read >= max(self.rounds - 1 - patience, 0)]
        self.settled = max(int(awaited.min()) - furthest * bool(outline.known), 0)
        self._length = min(self._length, self.rounds + furthest)

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        """A row for each step and site, as `Forecasting` takes them."""
        agents, outline = agents or range(self.agents), self._outline
        beyond, first_known = max(outline.ahead) * bool(outline.known), 1 + len(outline.features)
        values, steps = (
            self.values(start, stop + beyond)[:, agents.start : agents.stop],
            stop - start,
        )
        coming = [values[h : h + steps, :, first_known:] for h in outline.ahead if outline.known]
        rows = np.concatenate([values[:steps], *coming], axis=2).reshape(steps * len(agents), -1)
        starts = np.arange(len(rows) + 1)
        return Chunk(start, len(agents), starts, rows[:, 1:].copy(), rows[:, 0].copy())

    def chunk_stop(self, start: int) -> int:
        numbers = self.agents * len(self._outline.ahead) * self._outline.dimension
        return start + 1 + BATCH_NUMBERS // numbers

    def values(self, start: int, stop: int) -> Floats:
        """(steps, sites, columns), with NaN where nothing was read."""
        values = np.full((stop - start, self.agents, self._columns), np.nan)
        if self._readings:
            values[:, self._ours] = self._readings.read(start, stop)[:, self._theirs]
        first, kept = int(self._earlier["first"]), self._earlier["values"]
        if (low := max(start, first)) < (high := min(stop, first + len(kept))):
            span = values[low - start : high - start]
            np.copyto(span, kept[low - first : high - first], where=np.isnan(span))
        return values

    def unknown_after(self, done: int) -> int:
        """How many of the forecasts made at the last of `done` steps lack a known value."""
        first, begun = 1 + len(self._outline.features), self.last_read >= 0
        coming = (
            self.values(done + h - 1, done + h)[0, begun, first:] for h in self._outline.ahead
        )
        return sum(int(np.isnan(values).any(axis=1).sum()) for values in coming)

    def tail(self, done: int) -> Arrays:
        """What a checkpoint after `done` steps needs, if the files are gone by then."""
        first = max(done, self.settled)
        values = self.values(first, self._length)
        return {"first": np.array(first), "values": values, "last_read": self.last_read}
