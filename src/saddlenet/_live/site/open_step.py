"""A site's forecaster, whose latest step stays open: more rows of that time may still come."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from saddlenet._base.storage import prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._engine.memory import restore_arrays
from saddlenet._engine.program import Program
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.private_samples import PrivateSamples
from saddlenet._tasks.forecasting.scores import Issued, Scores
from saddlenet._tasks.forecasting.task import ForecastBatch, Forecasting

_GAP_STEPS = 1000  # at a time


class OpenStep:
    """Steps follow the site's own rows, and not the network's rounds. So a late row is in time."""

    def __init__(
        self, outline: Outline, clock: Clock, privacy: Sequence[Mechanism], program: Program
    ) -> None:
        private = PrivateSamples(outline, privacy, 1) if privacy else None
        self._forecaster = Forecasting(outline, clock, program, 1, private=private)
        self._outline = outline
        self._now = self._forecaster.snapshot()
        self._before = {name: array.copy() for name, array in self._now.items()}
        self._sums = np.zeros((2, 1 + len(outline.features)))  # each column's, and their counts
        self._plays = np.zeros((len(outline.ahead), outline.dimension))
        self.round = 0
        self.batch: ForecastBatch | None = None  # the open step's
        self.issued: Issued | None = None

    @property
    def has_reading(self) -> bool:
        return bool(self._sums[1, 0])

    @property
    def scores(self) -> Scores:
        return self._forecaster.scores

    def open(self, round_: int, models: Floats) -> Iterator[ForecastBatch]:
        """Move on to that round. Yields what the gap before it has for the shared models."""
        self._plays[:], self._sums[:] = models, 0.0
        for first in range(self.round, round_ - 1, _GAP_STEPS):
            steps = min(_GAP_STEPS, round_ - 1 - first)
            yield self._run(first, np.full((steps, 1, self._sums.shape[1]), np.nan))[0]
        restore_arrays(self._before, self._now)
        self.round, self.batch, self.issued = round_, None, None

    def add(self, values: Floats) -> None:
        """A row's target and features, with NaN for none. Rows of one step are averaged."""
        known = ~np.isnan(values)
        self._sums += np.where(known, values, 0.0), known
        self.issue()

    def issue(self) -> None:
        if self.batch:
            restore_arrays(self._now, self._before)
        sums, counts = self._sums
        means = np.where(counts, sums / np.maximum(counts, 1), np.nan)
        self.batch, self.issued = self._run(self.round - 1, means[None, None])

    def _run(self, first: int, readings: Floats) -> tuple[ForecastBatch, Issued]:
        rows = Chunk(first, 1, np.arange(len(readings) + 1), readings[:, 0, 1:], readings[:, 0, 0])
        batch = self._forecaster.observe(rows)
        played = [Played(np.tile(x, (len(readings), 1, 1)), x[None]) for x in self._plays]
        return batch, Issued.of(self._outline, self._forecaster.issue(batch, played))

    def snapshot(self) -> dict[str, Any]:
        own = {"sums": self._sums, "plays": self._plays, "round": np.array(self.round)}
        return own | prefixed("before", self._before)

    def restore(self, arrays: Mapping[str, Any]) -> None:
        restore_arrays({"sums": self._sums, "plays": self._plays}, arrays)
        for own in (self._before, self._now):
            restore_arrays(own, under("before", arrays))
        self.round = int(arrays["round"])
        if self.round:
            self.issue()
