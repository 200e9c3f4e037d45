"""The methods of a SYMMETRIC field. Compiled and plain seats share them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.linalg import symmetric
from saddlenet._kernels.linalg.symmetric import Packed


def add_outer(matrix: Packed, weight: float, h: Floats) -> None:
    symmetric.add_outer(matrix, weight, h)


def add(matrix: Packed, weight: float, other: Packed) -> None:
    symmetric.add_to(matrix, weight, other)


def scale(matrix: Packed, factor: float) -> None:
    symmetric.blend(matrix, factor, matrix, 0.0, matrix)


def diagonal(matrix: Packed) -> Floats:
    return symmetric.diagonal(matrix)


def times(matrix: Packed, v: Floats) -> Floats:
    return symmetric.times(matrix, v)


def solve(matrix: Packed, b: Floats, ridge: float | Floats) -> Floats:
    system = symmetric.scratch(matrix)
    symmetric.blend(system, 1.0, matrix, 0.0, matrix)
    symmetric.factor(system, ridge * np.ones_like(b))
    return symmetric.solve(system, b)


METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (add_outer, add, scale, diagonal, times, solve)
}
