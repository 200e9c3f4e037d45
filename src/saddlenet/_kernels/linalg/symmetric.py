"""The algebra of SYMMETRIC fields. This is the plain seat's; `triangles.py` compiles the same.

A field holds the upper triangle row by row, or the diagonal alone, which then stands for a
diagonal matrix. Where vectors are stacked, one matrix of a row's size acts on each row. The
methods that algorithms call on a field come last, and both seats share them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._base.vectors import lowered


@dataclass(frozen=True)
class Packed:
    numbers: Floats
    side: int
    repeats: int = 1

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        whole = len(self.numbers) > self.side
        return np.triu_indices(self.side) if whole else np.diag_indices(self.side)


@lowered
def scratch(like: Packed) -> Packed:
    """A temporary matrix of the same kind, whose content is unknown."""
    return type(like)(np.full_like(like.numbers, np.nan), like.side, like.repeats)


@lowered
def blend(out: Packed, a: float, first: Packed, b: float, second: Packed) -> None:
    """out = a·first + b·second. It may be either of them."""
    out.numbers[:] = a * first.numbers + b * second.numbers


@lowered
def add_to(matrix: Packed, weight: float, other: Packed) -> None:
    """matrix += weight·other, which may be a diagonal where `matrix` is a triangle."""
    rows, columns = matrix.places
    reached = (rows == columns) | (len(other.numbers) > other.side)
    matrix.numbers[reached] += weight * other.numbers


@lowered
def add_diagonal(matrix: Packed, entries: Floats) -> None:
    matrix.numbers[np.equal(*matrix.places)] += entries


@lowered
def add_outer(matrix: Packed, weight: float, h: Floats) -> None:
    """matrix += weight·hhᵀ."""
    rows, columns = matrix.places
    matrix.numbers[:] += weight * h[rows] * h[columns]


@lowered
def diagonal(matrix: Packed) -> Floats:
    return np.tile(np.compress(np.equal(*matrix.places), matrix.numbers), matrix.repeats)


@lowered
def times(matrix: Packed, v: Floats) -> Floats:
    if len(matrix.numbers) == matrix.side:
        return diagonal(matrix) * v
    whole = np.zeros((matrix.side, matrix.side))
    whole[matrix.places] = whole.T[matrix.places] = matrix.numbers
    return (v.reshape(-1, matrix.side) @ whole).ravel()


@lowered
def solve(matrix: Packed, extra: Floats, b: Floats) -> Floats:
    """The x with (matrix + diag(extra)) x = b. It may leave anything in `matrix`.

    That sum is factored as UᵀDU, in which no pivot goes below `extra`.
    """
    solution = b.copy()
    for x, floors in zip(*(v.reshape(-1, matrix.side) for v in (solution, extra)), strict=True):
        rows = _rows(Packed(matrix.numbers.copy(), matrix.side))  # become 1/D, and then DU
        for k, row in enumerate(rows):
            row[0] = 1.0 / np.maximum(row[0] + floors[k], floors[k])
            for step in range(1, len(row)):
                rows[k + step] -= row[0] * row[step] * row[step:]
            x[k + 1 : k + len(row)] -= x[k] * row[0] * row[1:]
        for k, row in reversed(list(enumerate(rows))):
            x[k] = row[0] * (x[k] - row[1:] @ x[k + 1 : k + len(row)])
    return solution


def _rows(matrix: Packed) -> list[Floats]:
    """Views, each from the diagonal on."""
    return np.split(matrix.numbers, np.flatnonzero(np.equal(*matrix.places))[1:])


def _scale(matrix: Packed, factor: float) -> None:
    blend(matrix, factor, matrix, 0.0, matrix)


def _solve(matrix: Packed, b: Floats, ridge: float | Floats) -> Floats:
    system = scratch(matrix)
    blend(system, 1.0, matrix, 0.0, matrix)
    return solve(system, ridge * np.ones_like(b), b)


METHODS: dict[str, Callable[..., object]] = {
    "add_outer": lambda matrix, weight, h: add_outer(matrix, weight, h),
    "add": lambda matrix, weight, other: add_to(matrix, weight, other),
    "scale": _scale,
    "diagonal": lambda matrix: diagonal(matrix),
    "times": lambda matrix, v: times(matrix, v),
    "solve": _solve,
}
