"""The algebra of SYMMETRIC fields. This is the plain seat's; `triangles.py` compiles the same.

A field holds the upper triangle row by row, or the diagonal alone, which then stands for a
diagonal matrix.
"""

from dataclasses import dataclass

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.seat.methods import lowered


@dataclass(frozen=True)
class Packed:
    numbers: Floats
    side: int

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        whole = len(self.numbers) > self.side
        return np.triu_indices(self.side) if whole else np.diag_indices(self.side)


@lowered
def scratch(like: Packed) -> Packed:
    """A temporary matrix of the same kind, whose content is unknown."""
    return type(like)(np.full_like(like.numbers, np.nan), like.side)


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
def add_outer(matrix: Packed, weight: float, h: Floats) -> None:
    """matrix += weight·hhᵀ."""
    rows, columns = matrix.places
    matrix.numbers[:] += weight * h[rows] * h[columns]


@lowered
def diagonal(matrix: Packed) -> Floats:
    return np.compress(np.equal(*matrix.places), matrix.numbers)


@lowered
def times(matrix: Packed, v: Floats) -> Floats:
    rows, columns = matrix.places
    below = np.bincount(columns, np.where(rows < columns, matrix.numbers * v[rows], 0.0))
    return np.add(below, np.bincount(rows, matrix.numbers * v[columns]), dtype=np.float64)


@lowered
def factor(matrix: Packed, extra: Floats) -> None:
    """Factor matrix + diag(extra) as UᵀDU in place, for `solve`. No pivot goes below `extra`.

    DU is left above the diagonal, and 1/D on it.
    """
    rows = _rows(matrix)
    for k, row in enumerate(rows):
        row[0] = 1.0 / np.maximum(row[0] + extra[k], extra[k])
        for step in range(1, len(row)):
            rows[k + step] -= row[0] * row[step] * row[step:]


@lowered
def solve(factored: Packed, b: Floats) -> Floats:
    x, rows = b.copy(), list(enumerate(_rows(factored)))
    for k, row in rows:
        x[k + 1 : k + len(row)] -= x[k] * row[0] * row[1:]
    for k, row in reversed(rows):
        x[k] = row[0] * (x[k] - row[1:] @ x[k + 1 : k + len(row)])
    return x


def _rows(matrix: Packed) -> list[Floats]:
    """Views, each from the diagonal on."""
    return np.split(matrix.numbers, np.flatnonzero(np.equal(*matrix.places))[1:])
