"""What compiled code can do with vectors and with matrix fields.

An operation is declared to Numba with the types that it takes, and lowered through a vector's
`map`, entry by entry, or its `fold`, to one number. Indexing comes last.
"""

import operator
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import register_model

from saddlenet._kernels.compiler.arrays import is_row, to_operand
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
    require,
    subtract,
)
from saddlenet._kernels.compiler.fusion import ON_FORMULAS
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Vector, same


def like(value: Value, number: float) -> Value:
    lanes = getattr(value.type, "count", None)
    return ir.Constant(value.type, [number] * lanes if lanes else number)


def _llvm(name: str) -> Op:
    def op(builder: Builder, *values: Value) -> Value:
        kind = values[0].type
        suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
        signature = ir.FunctionType(kind, [kind] * len(values))
        declared = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.{name}.{suffix}"
        )
        return builder.call(declared, values)

    return op


def _compare(relation: str) -> Op:
    def op(builder: Builder, a: Value, b: Value) -> Value:
        compare = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        return builder.select(compare(relation, a, b), like(a, 1.0), like(a, 0.0))

    return op


def extreme(relation: str) -> Op:
    """As in NumPy, a NaN wins: a projection must not hide that a run has diverged."""

    def op(builder: Builder, a: Value, b: Value) -> Value:
        wins = builder.or_(builder.fcmp_ordered(relation, a, b), builder.fcmp_unordered("!=", a, a))
        return builder.select(wins, a, b)

    return op


def _divide(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fdiv(a, b)


def _sign(builder: Builder, a: Value) -> Value:
    zero = like(a, 0.0)
    return builder.fsub(_compare(">")(builder, a, zero), _compare("<")(builder, a, zero))


def _where(builder: Builder, test: Value, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_unordered("!=", test, like(test, 0.0)), a, b)


def _clip(builder: Builder, a: Value, low: Value, high: Value) -> Value:
    return extreme("<")(builder, extreme(">")(builder, a, low), high)


def _entrywise(functions: list[Any], arity: int, op: Op) -> None:
    def result(*kinds: Kind) -> Any:
        vectors = {kind for kind in kinds if not (isinstance(kind, NUMBER) or is_row(kind))}
        vector = vectors.pop() if len(vectors) == 1 else None
        return vector if isinstance(vector, Vector) else None

    def lower(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        vector = signature.return_type

        def operand(kind: Kind, value: Value) -> Value:
            if is_row(kind):
                return to_operand(context, builder, vector, kind, value)
            return value if kind == vector else context.cast(builder, value, kind, types.float64)

        return vector.map(context, builder, op, list(map(operand, signature.args, values)))

    ON_FORMULAS.update(functions)
    for function in functions:
        declare(function, arity, result)
        for first in range(arity):  # by the place of the first vector, so that none overlap
            for before in product((types.Number, types.Boolean, types.Array), repeat=first):
                pattern = [*before, Vector] + [types.Any] * (arity - first - 1)
                lower_builtin(function, *pattern)(lower)


def _fold(functions: list[Any], arity: int, join: Op, op: Op, finish: Op = same) -> None:
    def result(*kinds: Kind) -> Any:
        return types.float64 if isinstance(kinds[0], Vector) and len(set(kinds)) == 1 else None

    def lower(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        return finish(builder, signature.args[0].fold(builder, join, op, values))

    ON_FORMULAS.update(functions)
    for function in functions:
        declare(function, arity, result)
        lower_builtin(function, *[Vector] * arity)(lower)


_entrywise([operator.add, operator.iadd], 2, add)
_entrywise([operator.sub, operator.isub], 2, subtract)
_entrywise([operator.mul, operator.imul], 2, multiply)
_entrywise([operator.truediv, operator.itruediv], 2, _divide)
_entrywise([operator.pow], 2, _llvm("pow"))
_entrywise([operator.neg], 1, lambda builder, a: builder.fneg(a))
for _function, _relation in [
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
    (operator.ne, "!="),
]:
    _entrywise([_function], 2, _compare(_relation))
_entrywise([np.maximum], 2, extreme(">"))
_entrywise([np.minimum], 2, extreme("<"))
_entrywise([np.clip], 3, _clip)
_entrywise([np.where], 3, _where)
_entrywise([np.abs, abs], 1, _llvm("fabs"))
_entrywise([np.sqrt], 1, _llvm("sqrt"))
_entrywise([np.exp], 1, _llvm("exp"))
_entrywise([np.log], 1, _llvm("log"))
_entrywise([np.sign], 1, _sign)
_entrywise([np.zeros_like], 1, lambda builder, a: like(a, 0.0))
_entrywise([np.ones_like], 1, lambda builder, a: like(a, 1.0))
_fold([np.sum], 1, add, same)
_fold([np.max], 1, extreme(">"), same)
_fold([np.min], 1, extreme("<"), same)
_fold([operator.matmul, np.dot], 2, add, multiply)
_fold([np.linalg.norm], 1, add, lambda builder, a: multiply(builder, a, a), _llvm("sqrt"))


class Matrix(Pooled):
    """A matrix field, changed in place: m[i, j] is a number and m[i] a vector."""

    stores_formulas = True

    def __init__(self, rows: int, columns: int) -> None:
        self.size, self.row = rows, Vector(columns)
        super().__init__(f"matrix({rows}, {columns})")

    def item(self, index: Kind) -> Any:
        if isinstance(index, types.Integer):
            return self.row
        pair = isinstance(index, types.BaseTuple) and len(index) == 2
        whole = pair and all(isinstance(kind, types.Integer) for kind in index)
        return types.float64 if whole else None

    def pointer(
        self, context: Context, builder: Builder, value: Value, kind: Kind, at: Value
    ) -> Value:
        if isinstance(kind, types.Integer):
            row, column = _index(context, builder, at, kind, self.size), INT64(0)
        else:
            first, second = cgutils.unpack_tuple(builder, at)
            row = _index(context, builder, first, kind[0], self.size)
            column = _index(context, builder, second, kind[1], self.row.size)
        offset = builder.add(builder.mul(row, INT64(self.row.size)), column)
        return builder.gep(self.data(builder, value), [offset])


register_model(Matrix)(PooledModel)


def _index(context: Context, builder: Builder, value: Value, kind: Kind, size: int) -> Value:
    index = context.cast(builder, value, kind, types.int64)
    negative = builder.icmp_signed("<", index, INT64(0))
    return builder.select(negative, builder.add(index, INT64(size)), index)


def _item(container: Kind, index: Kind) -> Any:
    if isinstance(container, Vector) and isinstance(index, types.Integer):
        return types.float64
    return container.item(index) if isinstance(container, Matrix) else None


def _assignable(container: Kind, index: Kind, value: Any) -> Any:
    item = _item(container, index) if isinstance(container, Matrix) else None
    fits = value == item or isinstance(value, NUMBER) or (is_row(value) and item != types.float64)
    return types.none if item and fits else None


def assign(
    context: Context, builder: Builder, to: Kind, pointer: Value, kind: Kind, value: Value
) -> None:
    """Store a value. A number given to a vector fills it."""
    if is_row(kind):
        kind, value = to, to_operand(context, builder, to, kind, value)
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
def _length(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    return INT64(signature.args[0].size)


@lower_builtin(operator.getitem, Vector, types.Integer)
def _entry(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    vector, kind = signature.args
    index = _index(context, builder, values[1], kind, vector.size)
    if context.enable_boundscheck:
        inside = builder.icmp_unsigned("<", index, INT64(vector.size))
        require(context, builder, inside, f"An index lies outside a vector of {vector.size}.")
    if spilled := getattr(builder, "spilled", None):  # once, and not in every turn of a loop
        return builder.load(builder.gep(spilled, [index]))
    return vector.entry(builder, values[0], index)


@lower_builtin(operator.getitem, Matrix, types.Any)
def _get(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    matrix, kind = signature.args
    pointer = matrix.pointer(context, builder, values[0], kind, values[1])
    whole_row = isinstance(signature.return_type, Vector)
    return matrix.row.load(context, builder, pointer) if whole_row else builder.load(pointer)


@lower_builtin(operator.setitem, Matrix, types.Any, types.Any)
def _set(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
    matrix, index, kind = signature.args
    pointer = matrix.pointer(context, builder, values[0], index, values[1])
    assign(context, builder, matrix.item(index), pointer, kind, values[2])
    return context.get_dummy_value()
