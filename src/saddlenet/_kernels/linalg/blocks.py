"""Stacked vectors in compiled code, with the functions of `_base/vectors.py`.

How many rows there are follows from the vectors' types, so every loop has a known length.
"""

from collections.abc import Callable

from saddlenet._base import vectors
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Context,
    Kind,
    Signature,
    Value,
    Values,
    add,
    counting,
    declare,
    lower_builtin,
    multiply,
)
from saddlenet._kernels.compiler.vectors import Formula, Vector, same


def by_rows(
    builder: Builder, rows: int, size: int, work: Callable[..., object], *at: Value
) -> None:
    """Call `work` with each row's number, and its place in each of the stacked vectors `at`."""
    if rows == 1:
        work(INT64(0), *at)
        return
    with counting(builder, INT64(0), INT64(rows)) as row:
        work(row, *(builder.gep(data, [builder.mul(row, INT64(size))]) for data in at))


def _rows(stacked: Kind, row: Kind) -> int:
    both = isinstance(stacked, Vector) and isinstance(row, Vector)
    return stacked.size // row.size if both and stacked.size % row.size == 0 else 0


def _stack_type(weights: Kind, h: Kind) -> Kind:
    both = isinstance(weights, Vector) and isinstance(h, Vector)
    return Vector(weights.size * h.size) if both else None


declare(vectors.indices, 1, lambda like: like if isinstance(like, Vector) else None)
declare(vectors.row_products, 2, lambda x, h: Vector(_rows(x, h)) if _rows(x, h) else None)
declare(vectors.row_mean, 2, lambda x, like: like if _rows(x, like) else None)
declare(vectors.stack, 2, _stack_type)


@lower_builtin(vectors.indices, Vector)
def _indices(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    vector = signature.return_type

    def write(out: Value) -> None:
        with counting(builder, INT64(0), INT64(vector.size)) as k:
            builder.store(builder.sitofp(k, DOUBLE), builder.gep(out, [k]))

    return vector.written(builder, write)


@lower_builtin(vectors.row_products, Vector, Vector)
def _products(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    (stacked, h), result = signature.args, signature.return_type

    def write(out: Value) -> None:
        def product(k: Value, row: Value) -> None:
            pair = [h.load(context, builder, row, copy=False), values[1]]
            builder.store(h.fold(builder, add, multiply, pair), builder.gep(out, [k]))

        by_rows(builder, result.size, h.size, product, stacked.data(builder, values[0]))

    return result.written(builder, write)


@lower_builtin(vectors.row_mean, Vector, Vector)
def _mean(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    stacked, like = signature.args
    rows = _rows(stacked, like)

    def write(out: Value) -> None:
        def gather(_: Value, row: Value) -> None:
            share = Formula(multiply, [DOUBLE(1 / rows), row])
            Formula(add, [out, share]).store(builder, like.size, out)

        Formula(same, [DOUBLE(0)]).store(builder, like.size, out)
        by_rows(builder, rows, like.size, gather, stacked.data(builder, values[0]))

    return like.written(builder, write)


@lower_builtin(vectors.stack, Vector, Vector)
def _stack(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    weights, h = signature.args
    factors, entries = weights.data(builder, values[0]), h.data(builder, values[1])

    def scale(k: Value, row: Value) -> None:
        factor = builder.load(builder.gep(factors, [k]))
        Formula(multiply, [factor, entries]).store(builder, h.size, row)

    return signature.return_type.written(
        builder, lambda out: by_rows(builder, weights.size, h.size, scale, out)
    )
