"""What a private forecast's shared models learn from: differences of a few real readings.

A running mean, a running scale or a filled gap would carry one reading into every later sample.
So the columns that have those stay zero here, and a sample that lacks a reading is left out.
"""

from collections.abc import Sequence

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._engine.program import Program
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.outline import Outline

LARGEST = 1e100
Pair = tuple[int, int]  # one reading less another, each by its steps before the label


def plain_columns(outline: Outline, h: int) -> dict[int, Pair]:
    """By their places in the rows of `features.describe`, without zeros and repeats."""
    columns: list[Pair] = []
    backs = [-(-h // season) * season for season in outline.seasons]
    for season, back in zip(outline.seasons, backs, strict=True):
        columns += [(back + k * season, h) for k in range(2 + (season == outline.seasons[0]))]
        columns += [(back + h, h), (0, 0)]
    columns += [(back + h + 1, back + h) for back in backs[:1]]
    columns += [(lag - 1 + h, h) for lag in outline.lags]
    return {columns.index(pair): pair for pair in columns if pair[0] != pair[1]}


class PlainSamples:
    def __init__(self, outline: Outline, used: Sequence[Sequence[bool]], sites: int) -> None:
        """`used` says for each horizon which of its plain columns are."""
        self._used = np.array(used, np.bool_)
        self._pairs = [
            np.array([*(pair for j, pair in plain_columns(outline, h).items() if own[j]), (0, h)])
            for h, own in zip(outline.ahead, used, strict=True)
        ]
        self.recent = np.full((sites, max(pairs.max() for pairs in self._pairs)), np.nan)

    @property
    def feeds(self) -> tuple[int, ...]:
        """For each horizon: a reading is in as many samples as a sample has readings."""
        return tuple(len(np.unique(pairs)) for pairs in self._pairs)

    def take(self, first: int, readings: Floats) -> list[Chunk]:
        """For each horizon, the samples whose labels are among these readings (rounds, sites)."""
        (sites, depth), rounds = self.recent.shape, len(readings)
        line = np.concatenate([self.recent.T, np.where(abs(readings) < LARGEST, readings, np.nan)])
        self.recent[:] = line[-depth:].T
        chunks = []
        for used, pairs in zip(self._used, self._pairs, strict=True):
            ends = line[depth + np.arange(rounds)[:, None, None] - pairs]
            z = (ends[:, :, 0] - ends[:, :, 1]).swapaxes(1, 2).reshape(rounds * sites, -1)
            whole = ~np.isnan(z).any(axis=1)
            rows = np.zeros((whole.sum(), len(used)))
            rows[:, used] = z[whole, :-1]
            chunks.append(Chunk(first, sites, np.append(0, np.cumsum(whole)), rows, z[whole, -1]))
        return chunks


class PrivateSamples(PlainSamples):
    """The same, with the shared models' forecasts from the latest readings."""

    def __init__(self, outline: Outline, mechanisms: Sequence[Mechanism], sites: int) -> None:
        super().__init__(outline, [each.used for each in mechanisms], sites)
        self._ahead = outline.ahead

    def programs(self, program: Program) -> list[Program]:
        return [program] * len(self._ahead)

    def take(self, first: int, readings: Floats) -> list[Chunk]:
        self._line = np.concatenate([self.recent.T, readings])
        return super().take(first, readings)

    def predict(self, k: int, models: Floats) -> Floats:
        origins = np.arange(self.recent.shape[1], len(self._line))
        ends = self._line[origins[:, None, None] + self._ahead[k] - self._pairs[k][:-1]]
        rows = (ends[:, :, 0] - ends[:, :, 1]).swapaxes(1, 2)
        return np.asarray(self._line[origins] + (rows * models[..., self._used[k]]).sum(axis=2))

    def snapshot(self) -> Arrays:
        return {"recent": self.recent}
