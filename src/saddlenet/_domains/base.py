"""A domain is the closed convex set X that every play lies in."""

import math
from typing import ClassVar, Self

import numpy as np

from saddlenet._base.specs import Component
from saddlenet._base.types import Floats
from saddlenet._base.vectors import soft_threshold

PROX_ITERATIONS, PROX_TOLERANCE = 500, 1e-12


class Domain(Component):
    """The base of every domain: the closed convex set X that holds all plays and the comparator.

        P_X(v) = argmin over x in X of ‖x − v‖

    Subclass it with `project`, and with `linear_minimiser` for methods that do not project. They
    are compiled, and `self` then holds the parameters alone.

    Example:
        >>> class NonNegative(sn.Domain):
        ...     def project(self, v):
        ...         return np.maximum(v, 0.0)
        >>> NonNegative().project(np.array([2.0, -1.0]))
        array([2., 0.])
    """

    compiled: ClassVar[bool] = True  # False: run as plain Python
    _uncompiled = ("reach", "sized")

    def project(self, v: Floats) -> Floats:
        """The point of X nearest to v."""
        raise NotImplementedError

    def linear_minimiser(self, g: Floats) -> Floats:
        """A point of X at which g·x is least. Optional, and for a bounded X only."""
        raise NotImplementedError

    @property
    def minimises_linear(self) -> bool:
        return type(self).linear_minimiser is not Domain.linear_minimiser

    def prox(self, v: Floats, thresholds: Floats) -> Floats:
        """The x in X that minimises ½‖x − v‖² + Σ thresholds_k |x_k|, by Dykstra's method."""
        x, shrunk_by, projected_by = v, np.zeros_like(v), np.zeros_like(v)
        for _ in range(PROX_ITERATIONS):
            before, shrunk = x, soft_threshold(x + shrunk_by, thresholds)
            x = self.project(shrunk + projected_by)
            shrunk_by, projected_by = shrunk_by + before - shrunk, projected_by + shrunk - x
            moved = np.max(np.abs(before - shrunk) + np.abs(shrunk - x))
            if not moved > PROX_TOLERANCE * np.max(np.abs(v)):
                break
        return x

    def sized(self, dimension: int, rows: int | None) -> Self:
        """This domain for models of that length, which the loss may see as a matrix of `rows`."""
        return self

    def reach(self, dimension: int) -> float:
        """The largest ‖x‖ in X. Optional: infinity says that no bound is known."""
        return math.inf
