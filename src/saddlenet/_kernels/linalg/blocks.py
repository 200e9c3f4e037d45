"""Stacked vectors in compiled code, with the functions of `_base/vectors.py`.

How many rows there are follows from the vectors' types, so every loop has a known length.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from saddlenet._base import vectors
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    CallSite,
    Kind,
    Value,
    add,
    compiles,
    counting,
    multiply,
)
from saddlenet._kernels.compiler.vectors import Formula, Vector, same


@contextmanager
def each_row(builder: Builder, rows: int, size: int, *stacked: Value) -> Iterator[list[Value]]:
    """A loop that gives each row's number, and then its place in each of the stacked vectors."""
    if rows == 1:
        yield [INT64(0), *stacked]
        return
    with counting(builder, INT64(0), INT64(rows)) as row:
        yield [row, *(builder.gep(data, [builder.mul(row, INT64(size))]) for data in stacked)]


def _by_row(stacked: Vector, row: Vector) -> Kind:
    """A vector with an entry for each row."""
    return None if stacked.size % row.size else Vector(stacked.size // row.size)


@compiles(vectors.indices, Vector, result=lambda like: like)
def _indices(call: CallSite) -> Value:
    builder = call.builder

    def write(out: Value) -> None:
        with counting(builder, INT64(0), INT64(call.result.size)) as k:
            builder.store(builder.sitofp(k, DOUBLE), builder.gep(out, [k]))

    return call.result.written(builder, write)


@compiles(vectors.row_products, Vector, Vector, result=_by_row)
def _products(call: CallSite) -> Value:
    builder, h = call.builder, call.kinds[1]

    def write(out: Value) -> None:
        with each_row(builder, call.result.size, h.size, call.data(0)) as (k, row):
            pair = [h.load(call.context, builder, row, copy=False), call.values[1]]
            builder.store(h.fold(builder, add, multiply, pair), builder.gep(out, [k]))

    return call.result.written(builder, write)


@compiles(vectors.row_mean, Vector, Vector, result=lambda stacked, like: like)
def _mean(call: CallSite) -> Value:
    builder, size = call.builder, call.result.size
    rows = call.kinds[0].size // size

    def write(out: Value) -> None:
        Formula(same, [DOUBLE(0)]).store(builder, size, out)
        with each_row(builder, rows, size, call.data(0)) as (_, row):
            share = Formula(multiply, [DOUBLE(1 / rows), row])
            Formula(add, [out, share]).store(builder, size, out)

    return call.result.written(builder, write)


@compiles(vectors.stack, Vector, Vector, result=lambda weights, h: Vector(weights.size * h.size))
def _stack(call: CallSite) -> Value:
    builder, (weights, h), factors, entries = call.builder, call.kinds, call.data(0), call.data(1)

    def write(out: Value) -> None:
        with each_row(builder, weights.size, h.size, out) as (k, row):
            factor = builder.load(builder.gep(factors, [k]))
            Formula(multiply, [factor, entries]).store(builder, h.size, row)

    return call.result.written(builder, write)
