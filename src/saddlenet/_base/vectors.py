"""The operations on vectors that NumPy has no one call for.

These bodies serve plain Python. `_kernels/linalg/blocks.py` gives the compiler its own versions,
which allocate nothing. A stacked vector is K rows, one after another, each as long as a sample's
features.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from saddlenet._base.types import Floats

F = TypeVar("F", bound=Callable[..., object])


def lowered(function: F) -> F:
    """Mark a function whose body is for plain Python, since the compiler has its own version."""
    vars(function)["lowered"] = True
    return function


@lowered
def indices(like: Floats) -> Floats:
    """0, 1, 2 and so on, so that `indices(v) == k` picks out entry k."""
    return np.arange(len(like), dtype=np.float64)


@lowered
def row_products(stacked: Floats, h: Floats) -> Floats:
    """Each row's product with h."""
    return stacked.reshape(-1, len(h)) @ h


@lowered
def row_mean(stacked: Floats, like: Floats) -> Floats:
    """The mean of the rows, which are as long as `like`."""
    mean: Floats = stacked.reshape(-1, len(like)).mean(axis=0)
    return mean


@lowered
def stack(weights: Floats, h: Floats) -> Floats:
    """A row of weight · h for each weight."""
    return np.outer(weights, h).ravel()


def soft_threshold(v: Floats, thresholds: Floats) -> Floats:
    """Each entry moved toward 0 by its threshold, or to exactly 0 if it is nearer than that."""
    return v - np.clip(v, -thresholds, thresholds)
