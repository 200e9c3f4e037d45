"""SYMMETRIC fields in compiled code, with the functions of `symmetric.py`."""

import functools
from collections.abc import Callable

from numba.core import types
from numba.extending import register_model

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    NUMBER,
    Builder,
    CallSite,
    Kind,
    Op,
    Value,
    add,
    compiles,
    multiply,
    shared,
)
from saddlenet._kernels.compiler.operations import extreme, like
from saddlenet._kernels.compiler.pool import Pooled, PooledModel, release
from saddlenet._kernels.compiler.vectors import Formula, Vector, same
from saddlenet._kernels.compiler.views import give_members
from saddlenet._kernels.linalg import symmetric, tiles
from saddlenet._kernels.linalg.blocks import each_row


class Symmetric(Pooled):
    role, members = "symmetric matrix", symmetric.METHODS

    def __init__(self, side: int, numbers: int, repeats: int) -> None:
        self.side, self.numbers, self.repeats = side, numbers, repeats
        self.row, self.vector = Vector(side), Vector(side * repeats)
        super().__init__(f"symmetric({side}, {numbers}, {repeats})")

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


def _compiles(function: object, arguments: str, result: str = "") -> Callable[[Op], None]:
    """Letters stand for a matrix, a vector, one row and a number. Only a number is no pointer."""

    classes: dict[str, type | tuple[type, ...]]
    classes = {"m": Symmetric, "v": Vector, "r": Vector, "n": NUMBER}

    def typer(matrix: Symmetric, *others: Kind) -> Kind:
        wanted = {"m": matrix, "v": matrix.vector, "r": matrix.row, "": types.none}
        pairs = zip(arguments[1:], others, strict=True)
        return wanted[result] if all(kind == wanted.get(k, kind) for k, kind in pairs) else None

    def register(emit: Op) -> None:
        @compiles(function, *(classes[letter] for letter in arguments), result=typer)
        def lower(call: CallSite) -> Value:
            given = [call.cast(k) if c == "n" else call.data(k) for k, c in enumerate(arguments)]
            filled = functools.partial(emit, call.kinds[0], call.builder, *given)
            return call.result.written(call.builder, filled) if result == "v" else filled()

    return register


@_compiles(symmetric.scratch, "m", "m")
def _scratch(kind: Symmetric, builder: Builder, _: Value) -> Value:
    return kind.taken(builder, INT64(kind.numbers))


def _blend(kind: Symmetric, builder: Builder, out: Value, *terms: Value) -> None:
    def op(builder: Builder, a: Value, first: Value, b: Value, second: Value) -> Value:
        return add(builder, multiply(builder, a, first), multiply(builder, b, second))

    Formula(op, terms).store(builder, kind.numbers, out)


_compiles(symmetric.blend, "mnmnm")(_blend)


def _add_to_type(matrix: Symmetric, weight: Kind, other: Symmetric) -> Kind:
    diagonal = Symmetric(matrix.side, matrix.side, matrix.repeats)
    return types.none if other in (matrix, diagonal) else None


@compiles(symmetric.add_to, Symmetric, NUMBER, Symmetric, result=_add_to_type)
def _add_to(call: CallSite) -> None:
    given = call.data(0), call.cast(1), call.data(2)
    _add_entries(call.kinds[0], call.builder, *given, call.kinds[2].numbers)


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
    with each_row(builder, kind.repeats, kind.side, out) as (_, row):
        kind.apply(builder, tiles.diagonal, same, row, matrix)


@_compiles(symmetric.times, "mv", "v")
def _times(kind: Symmetric, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
    with each_row(builder, kind.repeats, kind.side, v, out) as (_, row, result):
        kind.apply(builder, tiles.times, multiply, result, matrix, row)


@_compiles(symmetric.solve, "mvv", "v")
def _solve(kind: Symmetric, builder: Builder, matrix: Value, *vectors: Value) -> None:
    def inverse(builder: Builder, entry: Value, extra: Value) -> Value:
        pivot = extreme(">")(builder, add(builder, entry, extra), extra)
        return builder.fdiv(like(entry, 1.0), pivot)

    # Each row has a diagonal of its own, and so factors of its own.
    spare = kind.taken(builder, INT64(kind.numbers)) if kind.repeats > 1 else None
    factors = matrix if spare is None else kind.data(builder, spare)
    with each_row(builder, kind.repeats, kind.side, *vectors) as (_, extra, b, out):
        if spare is not None:
            Formula(same, [matrix]).store(builder, kind.numbers, factors)
        kind.apply(builder, tiles.factor, inverse, factors, factors, extra)
        kind.apply(builder, tiles.solve, multiply, out, factors, b)
    if spare is not None:
        release(builder, kind, spare)
