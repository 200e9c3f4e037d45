"""What a forecaster's state is made of: records with named numbers, and rings of recent steps.

Each has a row for each site, so a snapshot is a set of views that any runtime can split or restore.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints

Record = np.void
Records = NDArray[np.void]


def record(*numbers: str, **vectors: int) -> np.dtype[np.void]:
    """A type with these named numbers, and vectors of these lengths. Compiled code can read it."""
    fields: list[Any] = [(name, np.float64) for name in numbers]
    return np.dtype(fields + [(name, np.float64, (n,)) for name, n in vectors.items()], align=True)


def numbers_of(records: Records) -> Floats:
    """A view as plain numbers, along one more axis."""
    return records[..., None].view(np.float64)


def arrays_of(state: Mapping[str, NDArray[Any]]) -> Arrays:
    """For a snapshot: the same arrays, with records viewed as plain numbers."""
    return {name: numbers_of(each) if each.dtype.names else each for name, each in state.items()}


class Ring:
    """Each site's values in its latest steps. Steps that it was never given are NaN."""

    def __init__(self, sites: int, steps: int, *shape: int) -> None:
        self.kept = np.full((sites, steps, *shape), np.nan)

    def back(self, first: int, new: Floats, lag: int) -> Floats:
        """`new` as it was `lag` steps before. It is (rounds, sites, ...), from the step `first`."""
        old = min(lag, len(new))
        places = np.arange(first - lag, first - lag + old) % self.kept.shape[1]
        return np.concatenate([self.kept[:, places].swapaxes(0, 1), new[: len(new) - old]])

    def at(self, first: int, new: Floats, steps: Ints) -> Floats:
        """The values of these steps, among those that are kept and those of `new`."""
        values = self.kept[:, steps % self.kept.shape[1]].swapaxes(0, 1)
        values[steps >= first] = new[steps[steps >= first] - first]
        values[steps < 0] = np.nan
        return values

    def keep(self, first: int, new: Floats) -> None:
        stop, steps = first + len(new), min(len(new), self.kept.shape[1])
        self.kept[:, np.arange(stop - steps, stop) % self.kept.shape[1]] = new[-steps:].swapaxes(
            0, 1
        )

    def delay(self, first: int, new: Floats) -> Floats:
        """Keep `new`, and return what it pushes out."""
        old = self.back(first, new, self.kept.shape[1])
        self.keep(first, new)
        return old


def ramp(value: float, start: float, end: float) -> float:
    """From 0 at `start` to 1 at `end`. A threshold would let rounding change a forecast."""
    return min(max((value - start) / (end - start), 0.0), 1.0)
