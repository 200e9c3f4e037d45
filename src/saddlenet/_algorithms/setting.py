"""What agents share before a run, from which an algorithm works out its constants."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains import Domain
from saddlenet._losses import Loss, Objective, Softmax
from saddlenet._losses.base import PlainLoss
from saddlenet._networks import Network
from saddlenet._streams.chunk import Chunk

MOST_SAMPLES = 200  # of the opening ones are tried in plain Python
NUDGE = 1e-6


@dataclass(frozen=True)
class Setting:
    network: Network
    dimension: int  # the length of x
    loss: Objective
    domain: Domain
    horizon: int | None  # T; None on a stream of unknown length
    intercept: bool = False  # whether the last feature is the constant 1
    lossy: bool = False  # whether messages may be lost or late
    lipschitz: float | None = None  # K, where it is known beforehand
    opening: Callable[[], Chunk | None] = lambda: None  # the warm-up's samples, or round 1's
    exact: bool = True  # False where the fault `quantise` rounds every number
    compressed: bool = False
    lag: float = 0.0  # how many rounds old compression leaves an entry of a message, on average
    features: int | None = None  # in a sample, where that is not the length of x

    @property
    def agents(self) -> int:
        return self.network.agents

    @property
    def columns(self) -> int:
        return self.features or self.dimension

    def root_horizon(self, algorithm: str) -> float:
        if self.horizon is None:
            raise InputError(
                f"{algorithm} sets its step from the number of rounds, which is not known here. "
                f"Give a horizon, or a step: {algorithm}:step=0.01."
            )
        return math.sqrt(self.horizon)

    @cached_property
    def feature_energy(self) -> float:
        """The mean of Σ‖h‖² over an agent's samples in an opening round. With none, it is p.

        For an objective that is not made of scores h·x, a sample's curvature stands for ‖h‖².
        """
        chunk = self.opening()
        if chunk is None or not len(chunk.targets):
            return float(self.columns)
        if isinstance(self.loss, Loss | Softmax):
            entries = chunk.features.data if chunk.sparse else chunk.features
            energy = np.sum(entries * entries)
        else:
            bends = [self._bend(h, y) for h, y in _some_samples(chunk)]
            energy = np.mean(bends) * len(chunk.targets) / (self.loss.smoothness or 1.0)
        return float(energy / np.count_nonzero(np.diff(chunk.starts))) or float(self.columns)

    @cached_property
    def gradient_size(self) -> float:
        """K where it is known. Otherwise the size of an opening round's gradient, at the start."""
        chunk = self.opening()
        if self.lipschitz or chunk is None or not len(chunk.targets):
            return self.lipschitz or math.sqrt(self.columns)
        sizes = [np.linalg.norm(self._gradient(self._origin, *s)) for s in _some_samples(chunk)]
        count = len(chunk.targets) / np.count_nonzero(np.diff(chunk.starts))
        return float(count * np.sqrt(np.mean(np.square(sizes)))) or math.sqrt(self.columns)

    @cached_property
    def _origin(self) -> Floats:
        return np.asarray(self.domain.project(np.zeros(self.dimension)), np.float64)

    def _gradient(self, x: Floats, h: Floats, y: float) -> Floats:
        with np.errstate(all="ignore"):
            g = np.asarray(PlainLoss(self.loss).gradient(x, h, y), np.float64)
        return np.nan_to_num(g, posinf=0.0, neginf=0.0)

    def _bend(self, h: Floats, y: float) -> float:
        """The curvature along the gradient at the start, or ‖g‖² where it is flat."""
        g = self._gradient(self._origin, h, y)
        size = math.sqrt(g @ g)
        if self.loss.smoothness or not size:
            return self.loss.smoothness or 0.0
        near, far = (self._gradient(self._origin - k * NUDGE / size * g, h, y) for k in (1, 2))
        bend = float((near - far) @ g) / (NUDGE * size)
        return bend if bend > NUDGE * size else size * size

    @cached_property
    def states_hessian(self) -> bool:
        """Whether an objective's `curvature` is a whole matrix, which its gradients give too."""
        if isinstance(self.loss, Loss | Softmax):
            return False
        chunk = self.opening()
        samples = chain(_some_samples(chunk) if chunk else (), [(np.ones(self.columns), 1.0)])
        return np.ndim(PlainLoss(self.loss).curvature(self._origin, *next(samples))) == 2

    def try_loss(self) -> None:
        """Run a user's objective once in plain Python, where a mistake has a clear message."""
        chunk = None if isinstance(self.loss, Loss | Softmax) else self.opening()
        for h, y in islice(_some_samples(chunk), 1) if chunk else ():
            try:
                with np.errstate(all="ignore"):
                    value = PlainLoss(self.loss).value(self._origin, h, y)
                shapes = np.shape(value), np.shape(self._gradient(self._origin, h, y))
            except Exception as error:  # it is the user's code
                raise InputError(
                    f"{self.loss.name} fails on the first sample, with an x of {self.dimension} "
                    f"numbers and {self.columns} features: {type(error).__name__}: {error}"
                ) from error
            if shapes != ((), (self.dimension,)):
                raise InputError(
                    f"{self.loss.name} gives a value of shape {shapes[0]} and a gradient of shape "
                    f"{shapes[1]}. They must be one number, and a vector like x, which has "
                    f"{self.dimension}. Its method dimension(self, columns) sets that length."
                )


def _some_samples(chunk: Chunk) -> Iterator[tuple[Floats, float]]:
    for row in range(0, len(chunk.targets), 1 + len(chunk.targets) // MOST_SAMPLES):
        h = chunk.features[[row]].toarray()[0] if chunk.sparse else chunk.features[row]
        yield h, float(chunk.targets[row])
