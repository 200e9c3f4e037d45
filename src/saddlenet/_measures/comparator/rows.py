"""The total loss F of the scored samples, which are replayed as often as a solver needs them."""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._losses import Loss, Objective, Softmax
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

Block = tuple[Any, Floats]  # features, dense or CSR, and targets
Pool = Callable[[Floats], Floats]

_KEPT_NUMBERS = 4_500_000  # a stream this short is read once, and a longer one at every pass
_BLOCK_NUMBERS = 250_000


class Rows:
    """This rank's samples in `chunks`. Each also pays the regulariser, by `ridge` and `lasso`."""

    def __init__(
        self,
        stream: Stream,
        loss: Objective,
        chunks: Callable[[], Iterable[Chunk]],
        pool: Pool | None,
    ) -> None:
        self.loss, self._chunks, self.pool = loss, chunks, pool
        self.columns, self.intercept = stream.dimension, stream.intercept
        self.sparse = stream.sparse
        self.ridge = loss.ridge(self.columns, self.intercept)
        self.lasso = loss.lasso(self.columns, self.intercept)
        self.dimension = len(self.ridge)

    def __iter__(self) -> Iterator[Block]:
        return ((chunk.features, chunk.targets) for chunk in self._chunks() if len(chunk.targets))

    def dense(self) -> Iterator[Block]:
        for features, targets in self:
            for rows in pieces(len(targets), self.columns):
                block = features[rows]
                yield block if isinstance(block, np.ndarray) else block.toarray(), targets[rows]

    def pooled(self, *parts: float | Floats) -> list[Any]:
        """Each number or array summed over the ranks, in one exchange."""
        if self.pool is None:
            return list(parts)
        flat = self.pool(np.concatenate([np.ravel(part) for part in parts], dtype=float))
        split = np.split(flat, np.cumsum([np.size(part) for part in parts])[:-1])
        return [sums.reshape(np.shape(part))[()] for sums, part in zip(split, parts, strict=True)]

    def totals(self, models: Floats) -> Floats:
        """F at each of the models, (K, p)."""
        models = np.atleast_2d(np.asarray(models, float))
        sums, count = np.zeros(len(models)), 0
        for features, targets in self:
            count += len(targets)
            sums += summed_losses(self.loss, models, features, targets)
        sums, count = self.pooled(sums, count)
        if self.loss.l2 or self.loss.l1:
            sums = sums + count * self.loss.penalty(models, self.columns, self.intercept)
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


def losses_at(
    loss: Objective, models: Floats, which: Ints, features: Any, targets: Floats
) -> Floats:
    """Each sample's loss at the model that `which` gives it, without the regulariser."""
    if not isinstance(loss, Loss):
        return np.asarray(kernels().sample_values(loss, models, which, features, targets))
    z = features @ models[0] if len(models) == 1 else (features * models[which]).sum(axis=1)
    return np.asarray(kernels().evaluate(loss, np.ravel(z), targets)[0])


def summed_losses(loss: Objective, models: Floats, features: Any, targets: Floats) -> Floats:
    """Each model's loss on all these samples, without the regulariser."""
    sums, first = np.zeros(len(models)), np.zeros(len(targets), np.int64)
    if not isinstance(loss, Loss):
        return np.array([losses_at(loss, x[None], first, features, targets).sum() for x in models])
    for some in pieces(len(models), len(targets)):
        z = np.ascontiguousarray((features @ models[some].T).T)
        values = kernels().evaluate(loss, z.ravel(), np.tile(targets, len(z)))[0]
        sums[some] = values.reshape(z.shape).sum(axis=1)
    return sums


def gradients_at(loss: Objective, x: Floats, features: Any, targets: Floats) -> Iterator[Floats]:
    """Each sample's gradient, a few at a time."""
    for some in pieces(len(targets), len(x)):
        first = np.zeros(len(targets[some]), np.int64)
        yield kernels().sample_gradients(loss, x[None], first, features[some], targets[some])


def total_at(loss: Objective, x: Floats, features: Any, targets: Floats) -> tuple[float, Floats]:
    """The samples' total loss, and its gradient."""
    if not isinstance(loss, Softmax):
        each = gradients_at(loss, x, features, targets)
        gradient = sum((some.sum(axis=0) for some in each), np.zeros(len(x)))
        return summed_losses(loss, x[None], features, targets)[0], gradient
    from scipy.special import log_softmax

    logs = log_softmax(loss.scores(x, features), axis=1)
    labels, residuals = (np.arange(len(targets)), targets.astype(np.int64)), np.exp(logs)
    residuals[labels] -= 1.0
    return -logs[labels].sum(), np.ravel(residuals.T @ features)


def kernels() -> ModuleType:
    """Imported late, since squared loss never needs Numba."""
    from saddlenet._kernels.seat import evaluate

    return evaluate
