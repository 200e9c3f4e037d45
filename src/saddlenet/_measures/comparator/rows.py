"""The scored samples, replayed in blocks as often as a solver needs them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._losses import Loss
from saddlenet._streams.base import Stream

Block = tuple[Any, Floats]  # features, dense or CSR, and targets
Pool = Callable[[Floats], Floats]

_KEPT_NUMBERS = 4_500_000  # a stream this short is read once, and a longer one at every pass
_BLOCK_NUMBERS = 250_000


@dataclass(frozen=True)
class Rows:
    """This rank's scored samples."""

    stream: Stream
    stop: int
    agents: range | None
    pool: Pool | None

    def __iter__(self) -> Iterator[Block]:
        for chunk in self.stream.chunks(self.stream.warmup, self.stop, self.agents):
            if len(chunk.targets):
                yield chunk.features, chunk.targets

    def dense(self) -> Iterator[Block]:
        for features, targets in self:
            for rows in pieces(len(targets), self.stream.dimension):
                block = features[rows]
                yield block if isinstance(block, np.ndarray) else block.toarray(), targets[rows]

    def pooled(self, *parts: Any) -> list[Any]:
        """Each number or array summed over the ranks, in one exchange."""
        if self.pool is None:
            return list(parts)
        flat = self.pool(np.concatenate([np.ravel(part) for part in parts], dtype=float))
        split = np.split(flat, np.cumsum([np.size(part) for part in parts])[:-1])
        return [sums.reshape(np.shape(part))[()] for sums, part in zip(split, parts, strict=True)]

    @property
    def penalised(self) -> Floats:
        """1 on each entry that the L2 term counts, and 0 on the intercept."""
        mask = np.ones(self.stream.dimension)
        mask[-1] = not self.stream.intercept
        return mask

    def totals(self, loss: Loss, models: Floats) -> Floats:
        models = np.atleast_2d(np.asarray(models, float))
        sums, count = np.zeros(len(models)), 0
        for features, targets in self:
            count += len(targets)
            for some in pieces(len(models), len(targets)):
                z = np.ascontiguousarray((features @ models[some].T).T)
                values = evaluate(loss, z.ravel(), np.tile(targets, len(z)))[0]
                sums[some] += values.reshape(z.shape).sum(axis=1)
        sums, count = self.pooled(sums, count)
        if loss.l2:
            sums = sums + 0.5 * loss.l2 * count * (models**2 @ self.penalised)
        return np.asarray(sums)


class Blocks:
    """Blocks to go over many times. They stay in memory if they are few."""

    def __init__(self, read: Callable[[], Iterator[Block]], numbers: float) -> None:
        self._read = read
        self._kept = list(read()) if numbers <= _KEPT_NUMBERS else None

    def __iter__(self) -> Iterator[Block]:
        return self._read() if self._kept is None else iter(self._kept)


def pieces(count: int, width: int) -> Iterator[slice]:
    """Slices of `count` items, each `width` numbers long, that fit in a block."""
    step = max(1, _BLOCK_NUMBERS // width)
    return (slice(start, start + step) for start in range(0, count, step))


def evaluate(loss: Loss, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    from saddlenet._kernels.seat import evaluate as compiled  # squared loss never needs Numba

    return compiled.evaluate(loss, z, y)
