"""Matrix fields, and the indexing of them and of vectors, in compiled code."""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.extending import register_model

from saddlenet._kernels.compiler.emit import INT64, Builder, Value
from saddlenet._kernels.compiler.hooks import lower_builtin
from saddlenet._kernels.compiler.operations import NUMBER, declare
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Vector


class Matrix(Pooled):
    """A matrix field, changed in place: m[i, j] is a number and m[i] a vector."""

    stores_formulas = True

    def __init__(self, rows: int, columns: int) -> None:
        self.size, self.row = rows, Vector(columns)
        super().__init__(f"matrix({rows}, {columns})")

    def item(self, index: Any) -> Any:
        if isinstance(index, types.Integer):
            return self.row
        pair = isinstance(index, types.BaseTuple) and len(index) == 2
        whole = pair and all(isinstance(kind, types.Integer) for kind in index)
        return types.float64 if whole else None

    def pointer(self, context: Any, builder: Builder, value: Value, kind: Any, at: Value) -> Value:
        if isinstance(kind, types.Integer):
            row, column = _index(context, builder, at, kind, self.size), INT64(0)
        else:
            first, second = cgutils.unpack_tuple(builder, at)
            row = _index(context, builder, first, kind[0], self.size)
            column = _index(context, builder, second, kind[1], self.row.size)
        offset = builder.add(builder.mul(row, INT64(self.row.size)), column)
        return builder.gep(self.data(builder, value), [offset])


register_model(Matrix)(PooledModel)


def _index(context: Any, builder: Builder, value: Value, kind: Any, size: int) -> Value:
    index = context.cast(builder, value, kind, types.int64)
    negative = builder.icmp_signed("<", index, INT64(0))
    return builder.select(negative, builder.add(index, INT64(size)), index)


def _item(container: Any, index: Any) -> Any:
    if isinstance(container, Vector) and isinstance(index, types.Integer):
        return types.float64
    return container.item(index) if isinstance(container, Matrix) else None


def _assignable(container: Any, index: Any, value: Any) -> Any:
    item = _item(container, index) if isinstance(container, Matrix) else None
    return types.none if item and (value == item or isinstance(value, NUMBER)) else None


def assign(
    context: Any, builder: Builder, to: Any, pointer: Value, kind: Any, value: Value
) -> None:
    """Store a value. A number given to a vector fills it."""
    if isinstance(kind, Vector | Pooled):
        kind.store(builder, value, pointer)
        return
    number = context.cast(builder, value, kind, types.float64)
    with cgutils.for_range(builder, INT64(to.size if isinstance(to, Vector) else 1)) as loop:
        builder.store(number, builder.gep(pointer, [loop.index]))


declare(len, 1, lambda kind: types.int64 if isinstance(kind, Vector | Matrix) else None)
declare(operator.getitem, 2, _item)
declare(operator.setitem, 3, _assignable)


@lower_builtin(len, Vector)
@lower_builtin(len, Matrix)
def _length(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    return INT64(signature.args[0].size)


@lower_builtin(operator.getitem, Vector, types.Integer)
def _entry(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    vector, kind = signature.args
    index = _index(context, builder, values[1], kind, vector.size)
    if spilled := getattr(builder, "spilled", None):  # once, and not in every turn of a loop
        return builder.load(builder.gep(spilled, [index]))
    return vector.entry(builder, values[0], index)


@lower_builtin(operator.getitem, Matrix, types.Any)
def _get(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    matrix, kind = signature.args
    pointer = matrix.pointer(context, builder, values[0], kind, values[1])
    whole_row = isinstance(signature.return_type, Vector)
    return matrix.row.load(context, builder, pointer) if whole_row else builder.load(pointer)


@lower_builtin(operator.setitem, Matrix, types.Any, types.Any)
def _set(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
    matrix, index, kind = signature.args
    pointer = matrix.pointer(context, builder, values[0], index, values[1])
    assign(context, builder, matrix.item(index), pointer, kind, values[2])
    return context.get_dummy_value()
