"""SYMMETRIC fields in compiled code, with the functions of `symmetric.py`."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import register_model

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    NUMBER,
    Builder,
    Context,
    Kind,
    Op,
    Signature,
    Value,
    Values,
    add,
    declare,
    lower_builtin,
    multiply,
    shared,
)
from saddlenet._kernels.compiler.operations import extreme, like
from saddlenet._kernels.compiler.pool import Pooled, PooledModel, release
from saddlenet._kernels.compiler.vectors import Formula, Vector, same
from saddlenet._kernels.compiler.views import give_members
from saddlenet._kernels.linalg import symmetric, tiles
from saddlenet._kernels.linalg.blocks import by_rows


class Symmetric(Pooled):
    role, members = "symmetric matrix", symmetric.METHODS

    def __init__(self, side: int, numbers: int, repeats: int) -> None:
        self.side, self.numbers, self.repeats = side, numbers, repeats
        self.row, self.vector = Vector(side), Vector(side * repeats)
        super().__init__(f"symmetric({side}, {numbers}, {repeats})")

    def by_rows(self, builder: Builder, work: Callable[..., object], *stacked: Value) -> None:
        by_rows(builder, self.repeats, self.side, lambda _, *rows: work(*rows), *stacked)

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
    """Letters stand for a matrix, a vector, one row and a number. Only a number is no pointer."""

    def typer(*kinds: Kind) -> Any:
        if not isinstance(matrix := kinds[0], Symmetric):
            return None
        wanted = {"m": matrix, "v": matrix.vector, "r": matrix.row, "": types.none}
        fits = (
            isinstance(kind, NUMBER) if letter == "n" else kind == wanted[letter]
            for letter, kind in zip(arguments, kinds, strict=True)
        )
        return wanted[result] if all(fits) else None

    def register(emit: Op) -> None:
        def lower(
            context: Context, builder: Builder, signature: Signature, values: Values
        ) -> Value:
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


def _add_to_type(matrix: Kind, weight: Kind, other: Kind) -> Any:
    fits = isinstance(matrix, Symmetric) and isinstance(weight, NUMBER)
    kinds = (matrix, Symmetric(matrix.side, matrix.side, matrix.repeats)) if fits else ()
    return types.none if other in kinds else None


declare(symmetric.add_to, 3, _add_to_type)


@lower_builtin(symmetric.add_to, Symmetric, types.Any, Symmetric)
def _add_to(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    kind, number, other = signature.args
    into, added = kind.data(builder, values[0]), other.data(builder, values[2])
    weight = context.cast(builder, values[1], number, types.float64)
    _add_entries(kind, builder, into, weight, added, other.numbers)
    return context.get_dummy_value()


def _add_entries(
    kind: Symmetric, builder: Builder, matrix: Value, weight: Value, added: Value, count: int
) -> None:
    """`added` has as many numbers as the matrix, or as its diagonal."""
    if count == kind.numbers:
        _blend(kind, builder, matrix, DOUBLE(1), matrix, weight, added)
        return
    for k in range(kind.side):
        place = builder.gep(matrix, [INT64(k * kind.side - k * (k - 1) // 2)])
        entry = multiply(builder, weight, builder.load(builder.gep(added, [INT64(k)])))
        builder.store(add(builder, builder.load(place), entry), place)


@_compiles(symmetric.add_diagonal, "mr")
def _add_diagonal(kind: Symmetric, builder: Builder, matrix: Value, entries: Value) -> None:
    _add_entries(kind, builder, matrix, DOUBLE(1), entries, kind.side)


@_compiles(symmetric.add_outer, "mnr")
def _add_outer(kind: Symmetric, builder: Builder, matrix: Value, weight: Value, h: Value) -> None:
    def op(builder: Builder, entry: Value, weight: Value, h: Value) -> Value:
        return add(builder, entry, multiply(builder, multiply(builder, weight, h), h))

    kind.apply(builder, tiles.add_outer, op, matrix, matrix, weight, h)


@_compiles(symmetric.diagonal, "m", "v")
def _diagonal(kind: Symmetric, builder: Builder, matrix: Value, out: Value) -> None:
    kind.by_rows(builder, lambda row: kind.apply(builder, tiles.diagonal, same, row, matrix), out)


@_compiles(symmetric.times, "mv", "v")
def _times(kind: Symmetric, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
    def multiply_row(row: Value, result: Value) -> None:
        kind.apply(builder, tiles.times, multiply, result, matrix, row)

    kind.by_rows(builder, multiply_row, v, out)


@_compiles(symmetric.solve, "mvv", "v")
def _solve(kind: Symmetric, builder: Builder, matrix: Value, *vectors: Value) -> None:
    def inverse(builder: Builder, entry: Value, extra: Value) -> Value:
        pivot = extreme(">")(builder, add(builder, entry, extra), extra)
        return builder.fdiv(like(entry, 1.0), pivot)

    def solve_row(extra: Value, b: Value, out: Value) -> None:
        if factors is not matrix:
            Formula(same, [matrix]).store(builder, kind.numbers, factors)
        kind.apply(builder, tiles.factor, inverse, factors, factors, extra)
        kind.apply(builder, tiles.solve, multiply, out, factors, b)

    # Each row has a diagonal of its own, and so factors of its own.
    spare = kind.taken(builder, INT64(kind.numbers)) if kind.repeats > 1 else None
    factors = matrix if spare is None else kind.data(builder, spare)
    kind.by_rows(builder, solve_row, *vectors)
    if spare is not None:
        release(builder, kind, spare)
