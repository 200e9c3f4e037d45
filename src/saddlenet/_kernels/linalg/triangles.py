"""SYMMETRIC fields in compiled code, with the functions of `symmetric.py`."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import register_model

from saddlenet._kernels.compiler.emit import (
    INT64,
    Builder,
    Op,
    Value,
    add,
    lower_builtin,
    multiply,
    shared,
)
from saddlenet._kernels.compiler.operations import NUMBER, declare, extreme, like
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Formula, Vector, same
from saddlenet._kernels.compiler.views import give_members
from saddlenet._kernels.linalg import symmetric, tiles
from saddlenet._kernels.linalg import tiles as small_triangles
from saddlenet._kernels.linalg.symmetric_methods import METHODS


class Symmetric(Pooled):
    role, members = "symmetric matrix", METHODS

    def __init__(self, side: int, numbers: int) -> None:
        self.side, self.numbers, self.vector = side, numbers, Vector(side)
        super().__init__(f"symmetric({side}, {numbers})")

    @property
    def products(self) -> Any:
        return small_triangles if self.side <= small_triangles.LARGEST_SIDE else tiles

    def store(self, builder: Builder, value: Value, pointer: Value) -> None:
        Formula(same, [self.data(builder, value)]).store(builder, self.numbers, pointer)

    def apply(self, builder: Builder, whole: Op, diagonal: Op, out: Value, *inputs: Value) -> None:
        """Call `whole` on a triangle. On a diagonal, store `diagonal` of the inputs at `out`."""
        if self.numbers == self.side:
            Formula(diagonal, inputs).store(builder, self.side, out)
        else:
            values = inputs if out is inputs[0] else (*inputs, out)
            name = f"{whole.__name__}.{self.side}"
            shared(builder, name, functools.partial(whole, self.side), *values)


register_model(Symmetric)(PooledModel)
give_members(Symmetric)


def _compiles(function: Any, arguments: str, result: str = "") -> Callable[[Op], None]:
    """Letters stand for a matrix, a vector and a number. The first two come as pointers."""

    def typer(*kinds: Any) -> Any:
        if not isinstance(matrix := kinds[0], Symmetric):
            return None
        wanted = {"m": matrix, "v": matrix.vector, "": types.none}
        fits = (
            isinstance(kind, NUMBER) if letter == "n" else kind == wanted[letter]
            for letter, kind in zip(arguments, kinds, strict=True)
        )
        return wanted[result] if all(fits) else None

    def register(emit: Op) -> None:
        def lower(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
            given = [
                context.cast(builder, value, kind, types.float64)
                if isinstance(kind, NUMBER)
                else kind.data(builder, value)
                for kind, value in zip(signature.args, values, strict=True)
            ]
            kind = signature.args[0]
            if result == "v":
                return kind.vector.written(builder, lambda out: emit(kind, builder, *given, out))
            return emit(kind, builder, *given) or context.get_dummy_value()

        declare(function, len(arguments), typer)
        lower_builtin(function, Symmetric, *[types.Any] * (len(arguments) - 1))(lower)

    return register


@_compiles(symmetric.scratch, "m", "m")
def _scratch(kind: Symmetric, builder: Builder, _: Value) -> Value:
    return kind.taken(builder, INT64(kind.numbers))


def _blend(kind: Symmetric, builder: Builder, out: Value, *terms: Value) -> None:
    def op(builder: Builder, a: Value, first: Value, b: Value, second: Value) -> Value:
        return add(builder, multiply(builder, a, first), multiply(builder, b, second))

    Formula(op, terms).store(builder, kind.numbers, out)


_compiles(symmetric.blend, "mnmnm")(_blend)


def _add_to_type(matrix: Any, weight: Any, other: Any) -> Any:
    fits = isinstance(matrix, Symmetric) and isinstance(weight, NUMBER)
    return types.none if fits and other in (matrix, Symmetric(matrix.side, matrix.side)) else None


declare(symmetric.add_to, 3, _add_to_type)


@lower_builtin(symmetric.add_to, Symmetric, types.Any, Symmetric)
def _add_to(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    kind, number, other = signature.args
    into, added = kind.data(builder, values[0]), other.data(builder, values[2])
    weight = context.cast(builder, values[1], number, types.float64)
    if other == kind:
        _blend(kind, builder, into, like(weight, 1.0), into, weight, added)
        return context.get_dummy_value()
    for k in range(kind.side):
        place = builder.gep(into, [INT64(k * kind.side - k * (k - 1) // 2)])
        entry = multiply(builder, weight, builder.load(builder.gep(added, [INT64(k)])))
        builder.store(add(builder, builder.load(place), entry), place)
    return context.get_dummy_value()


@_compiles(symmetric.add_outer, "mnv")
def _add_outer(kind: Symmetric, builder: Builder, matrix: Value, weight: Value, h: Value) -> None:
    def op(builder: Builder, entry: Value, weight: Value, h: Value) -> Value:
        return add(builder, entry, multiply(builder, multiply(builder, weight, h), h))

    kind.apply(builder, kind.products.add_outer, op, matrix, matrix, weight, h)


@_compiles(symmetric.diagonal, "m", "v")
def _diagonal(kind: Symmetric, builder: Builder, matrix: Value, out: Value) -> None:
    kind.apply(builder, tiles.diagonal, same, out, matrix)


@_compiles(symmetric.times, "mv", "v")
def _times(kind: Symmetric, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
    kind.apply(builder, kind.products.times, multiply, out, matrix, v)


@_compiles(symmetric.factor, "mv")
def _factor(kind: Symmetric, builder: Builder, matrix: Value, extra: Value) -> None:
    def op(builder: Builder, entry: Value, extra: Value) -> Value:
        return builder.fdiv(
            like(entry, 1.0), extreme(">")(builder, add(builder, entry, extra), extra)
        )

    kind.apply(builder, tiles.factor, op, matrix, matrix, extra)


@_compiles(symmetric.solve, "mv", "v")
def _solve(kind: Symmetric, builder: Builder, matrix: Value, b: Value, out: Value) -> None:
    kind.apply(builder, tiles.solve, multiply, out, matrix, b)
