"""The built-in domains."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from saddlenet._base.errors import InputError, require_count
from saddlenet._base.types import Floats
from saddlenet._base.vectors import indices, soft_threshold
from saddlenet._domains.base import Domain


def _shrink_then_project(domain: Domain, v: Floats, thresholds: Floats) -> Floats:
    """The prox of a box, or of a ball whose projection changes no entry's sign."""
    return domain.project(soft_threshold(v, thresholds))


class Reals(Domain):
    """All of R^p: the default domain, which leaves a model free.

    Example:
        >>> sn.Reals().project(np.array([3.0, -4.0]))
        array([ 3., -4.])
    """

    name = "reals"

    def project(self, v: Floats) -> Floats:
        return v

    def linear_minimiser(self, g: Floats) -> Floats:
        raise InputError("g·x has no least value on reals. Choose a bounded domain, such as ball.")

    @property
    def minimises_linear(self) -> bool:
        return False

    prox = _shrink_then_project


class NormBall(Domain):
    """The ball about 0 in a norm that is at least the Euclidean one."""

    radius: float = 1.0

    def validate(self) -> None:
        self.require_positive("radius")

    def reach(self, dimension: int) -> float:
        return self.radius


class Ball(NormBall):
    """The Euclidean ball about 0.

        ‖x‖ ≤ radius

    Args:
        radius: A number above 0.

    Example:
        >>> sn.Ball(radius=1.0).project(np.array([3.0, -4.0]))
        array([ 0.6, -0.8])
    """

    name = "ball"

    def project(self, v: Floats) -> Floats:
        return into_ball(v, self.radius)

    def linear_minimiser(self, g: Floats) -> Floats:
        size = math.sqrt(g @ g)
        return g * (-self.radius / size if size > 0.0 else 0.0)

    prox = _shrink_then_project


class Box(Domain):
    """Bounds on each entry of a model.

        lower ≤ x ≤ upper

    Args:
        lower, upper: One number, or one for each entry (`0/0/-1` in a spec). They may be infinite.

    Example:
        >>> sn.Box(lower=0.0, upper=(1.0, 5.0, 5.0)).project(np.array([3.0, 3.0, -4.0]))
        array([1., 3., 0.])
    """

    name = "box"

    lower: float | tuple[float, ...] = -1.0
    upper: float | tuple[float, ...] = 1.0

    def validate(self) -> None:
        for key, bound in self.parameters.items():
            if np.ndim(bound):
                object.__setattr__(self, key, tuple(np.ravel(bound).astype(float).tolist()))
        lower, upper = np.asarray(self.lower), np.asarray(self.upper)
        self.require(
            "lower", lower.size == upper.size or 0 in (lower.ndim, upper.ndim), "as long as upper"
        )
        holds = np.all((lower <= upper) & (lower < math.inf) & (upper > -math.inf))
        self.require("lower", bool(holds), f"at most upper={self.upper!r}")

    def project(self, v: Floats) -> Floats:
        return np.minimum(np.maximum(v, self.lower), self.upper)

    def linear_minimiser(self, g: Floats) -> Floats:
        level = self.project(np.zeros_like(g))
        return np.where(g > 0.0, self.lower, np.where(g < 0.0, self.upper, level))

    @property
    def minimises_linear(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    prox = _shrink_then_project

    def sized(self, dimension: int, rows: int | None) -> Self:
        for key, bound in self.parameters.items():
            if np.ndim(bound) and len(bound) != dimension:
                raise InputError(
                    f"{self.name}: {key} has {len(bound)} entries, but a model has {dimension} (a "
                    "table's intercept counts). Give that many, or one."
                )
        return self

    def reach(self, dimension: int) -> float:
        corner = np.maximum(np.abs(self.lower), np.abs(self.upper))
        return float(np.linalg.norm(np.broadcast_to(corner, dimension)))


class Simplex(Domain):
    """Models whose entries are shares of a whole, such as the weights of a portfolio.

        x ≥ 0,  Σ x_k = total

    Args:
        total: A number above 0.

    Example:
        >>> sn.Simplex().project(np.array([1.0, 0.5, -2.0]))
        array([0.75, 0.25, 0.  ])

    Source:
        The projection is Michelot's, 1986.
    """

    name = "simplex"

    total: float = 1.0

    def validate(self) -> None:
        self.require_positive("total")

    def project(self, v: Floats) -> Floats:
        return onto_simplex(v, self.total)

    def linear_minimiser(self, g: Floats) -> Floats:
        vertex: Floats = self.total * (indices(g) == np.argmin(g))
        return vertex

    def prox(self, v: Floats, thresholds: Floats) -> Floats:
        return self.project(v - thresholds)  # here |x_k| is x_k

    def reach(self, dimension: int) -> float:
        return self.total


class L1Ball(NormBall):
    """The lasso's constraint. Its projection sets small entries to exactly 0.

        Σ |x_k| ≤ radius

    Args:
        radius: A number above 0.

    Example:
        >>> sn.L1Ball(radius=2.0).project(np.array([3.0, -2.0, 0.5]))
        array([ 1.5, -0.5,  0. ])
    """

    name = "l1-ball"

    def project(self, v: Floats) -> Floats:
        sizes = np.abs(v)
        if np.sum(sizes) <= self.radius:
            return v
        shrunk: Floats = np.sign(v) * onto_simplex(sizes, self.radius)
        return shrunk

    def linear_minimiser(self, g: Floats) -> Floats:
        vertex: Floats = np.where(
            indices(g) == np.argmax(np.abs(g)), -self.radius * np.sign(g), 0.0
        )
        return vertex

    prox = _shrink_then_project


class NuclearBall(NormBall):
    """Matrices whose singular values sum to at most `radius`, which favours a low rank.

    A model is the matrix's rows, one after another. A projection needs every singular value, but
    the linear minimiser needs only the largest one's pair of vectors.

    Args:
        radius: A number above 0.
        rows: The matrix's. By default it has a row for each class of softmax, or is square.

    Example:
        >>> sn.NuclearBall(radius=2.0).project(np.array([3.0, 0.0, 0.0, 2.0]))
        array([1.5, 0. , 0. , 0.5])
    """

    name = "nuclear-ball"

    rows: int | None = None

    def validate(self) -> None:
        super().validate()
        if self.rows is not None:
            require_count("nuclear-ball: rows", self.rows)

    def project(self, v: Floats) -> Floats:
        matrix = np.asarray(v).reshape(self._rows(len(v)), -1)
        # The sum is at most √rank times the Euclidean norm. A NaN is passed on.
        if not self.radius < math.sqrt(min(matrix.shape) * (v @ v)) < math.inf:
            return matrix.ravel()
        left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
        if np.sum(sizes) > self.radius:
            matrix = np.ascontiguousarray(left * onto_simplex(sizes, self.radius)) @ right
        return matrix.ravel()

    def linear_minimiser(self, g: Floats) -> Floats:
        matrix = np.asarray(g).reshape(self._rows(len(g)), -1)
        if not 0.0 < g @ g < math.inf:
            return 0.0 * matrix.ravel()
        wide = matrix.shape[0] <= matrix.shape[1]
        top = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)[1][:, -1].copy()
        pair = np.outer(top, top @ matrix) if wide else np.outer(matrix @ top, top)
        vertex: Floats = pair.ravel() * (-self.radius / math.sqrt(np.sum(pair * pair)))
        return vertex

    def _rows(self, dimension: int) -> int:
        return self.rows or round(math.sqrt(dimension))

    def sized(self, dimension: int, rows: int | None) -> Self:
        rows = self.rows or rows
        if dimension % rows if rows else math.isqrt(dimension) ** 2 != dimension:
            raise InputError(
                f"nuclear-ball sees a model as a matrix, but {dimension} numbers make no "
                f"{f'matrix of {rows} rows' if rows else 'square one'} (a table's intercept "
                "counts). Give its rows, as in nuclear-ball:radius=50,rows=10."
            )
        return replace(self, rows=rows or math.isqrt(dimension))


def into_ball(v: Floats, radius: float) -> Floats:
    squared = v @ v
    if squared > radius * radius:
        return v * (radius / math.sqrt(squared))
    return v


def onto_simplex(v: Floats, total: float) -> Floats:
    """Michelot's method: raise the threshold until no more entries drop below it. No sort."""
    v = v - np.max(v)  # keeps `total` from being rounded away beside large entries
    threshold = -total
    kept = len(v) + 1.0
    while True:
        above = v > threshold
        count = float(np.sum(above))
        if not 0.0 < count < kept:
            return np.maximum(v - threshold, 0.0)
        kept = count
        threshold = (np.sum(above * v) - total) / count
