"""What compiled code can do with vectors and with matrix fields.

An operation goes through a vector's `map`, entry by entry, or its `fold`, to one number. Indexing
comes last.
"""

import operator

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
    CallSite,
    Context,
    Kind,
    Op,
    Value,
    add,
    compiles,
    lower_cast,
    multiply,
    require,
    subtract,
)
from saddlenet._kernels.compiler.pipeline import ON_FORMULAS
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Formula, InMemory, Vector, same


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


def _entrywise(functions: list[object], arity: int, op: Op) -> None:
    def result(*kinds: Kind) -> Kind:
        vector, *others = {kind for kind in kinds if not (isinstance(kind, NUMBER) or is_row(kind))}
        return None if others else vector

    def lower(call: CallSite) -> Value:
        def operand(place: int) -> Value:
            kind, value = call.kinds[place], call.values[place]
            if is_row(kind):
                return to_operand(call.context, call.builder, call.result, kind, value)
            return value if kind == call.result else call.cast(place)

        return call.result.map(call.context, call.builder, op, list(map(operand, range(arity))))

    ON_FORMULAS.update(functions)
    for function in functions:
        compiles(function, *[(Vector, types.Array, *NUMBER)] * arity, result=result)(lower)


def _fold(functions: list[object], arity: int, join: Op, op: Op, finish: Op = same) -> None:
    def result(*kinds: Kind) -> Kind:
        return types.float64 if len(set(kinds)) == 1 else None

    def lower(call: CallSite) -> Value:
        return finish(call.builder, call.kinds[0].fold(call.builder, join, op, call.values))

    ON_FORMULAS.update(functions)
    for function in functions:
        compiles(function, *[Vector] * arity, result=result)(lower)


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

    def item(self, index: Kind) -> Kind:
        if isinstance(index, types.Integer):
            return self.row
        whole = len(index) == 2 and all(isinstance(kind, types.Integer) for kind in index)
        return types.float64 if whole else None

    def pointer(self, call: CallSite) -> Value:
        """To the row or the entry that the call's second argument names."""
        builder, column = call.builder, INT64(0)
        if isinstance(call.kinds[1], types.Integer):
            row = call.cast(1, types.int64)
        else:
            row, column = cgutils.unpack_tuple(builder, call.cast(1, _PAIR))
        row, column = from_end(builder, row, self.size), from_end(builder, column, self.row.size)
        offset = builder.add(builder.mul(row, INT64(self.row.size)), column)
        return builder.gep(call.data(0), [offset])


register_model(Matrix)(PooledModel)
_PAIR, _INDEX = types.UniTuple(types.int64, 2), (types.Integer, types.BaseTuple)


def from_end(builder: Builder, index: Value, size: int | Value) -> Value:
    """A negative index counts back from `size`."""
    wrapped = builder.add(index, INT64(size) if isinstance(size, int) else size)
    return builder.select(cgutils.is_neg_int(builder, index), wrapped, index)


@compiles(len, (Vector, Matrix), result=types.int64)
def _length(call: CallSite) -> Value:
    return INT64(call.kinds[0].size)


@compiles(operator.getitem, Vector, types.Integer, result=types.float64)
def _entry(call: CallSite) -> Value:
    vector, builder = call.kinds[0], call.builder
    index = from_end(builder, call.cast(1, types.int64), vector.size)
    if call.context.enable_boundscheck:
        inside = builder.icmp_unsigned("<", index, INT64(vector.size))
        require(call.context, builder, inside, f"An index lies outside a vector of {vector.size}.")
    if spilled := getattr(builder, "spilled", None):  # once, and not in every turn of a loop
        return builder.load(builder.gep(spilled, [index]))
    return vector.entry(builder, call.values[0], index)


@compiles(operator.getitem, Matrix, _INDEX, result=Matrix.item)
def _get(call: CallSite) -> Value:
    pointer = call.kinds[0].pointer(call)
    if isinstance(call.result, Vector):
        return call.result.load(call.context, call.builder, pointer)
    return call.builder.load(pointer)


def _assignable(matrix: Matrix, index: Kind, value: Kind) -> Kind:
    item = matrix.item(index)
    fits = value == item or isinstance(value, NUMBER) or (is_row(value) and item == matrix.row)
    return types.none if item and fits else None


@compiles(operator.setitem, Matrix, _INDEX, (Vector, types.Array, *NUMBER), result=_assignable)
def _set(call: CallSite) -> None:
    item = call.kinds[0].item(call.kinds[1])
    assign(call.builder, item, call.cast(2, item), call.kinds[0].pointer(call))


def assign(builder: Builder, kind: Kind, value: Value, pointer: Value) -> None:
    if isinstance(kind, Vector | Pooled):
        kind.store(builder, value, pointer)
    else:
        builder.store(value, pointer)


@lower_cast(types.Boolean, Vector)
@lower_cast(types.Number, Vector)
def _fill(context: Context, builder: Builder, given: Kind, vector: Kind, value: Value) -> Value:
    """A number that is assigned to a vector fills it."""
    number = context.cast(builder, value, given, types.float64)
    if isinstance(vector, InMemory):  # only ever to be stored
        return Formula(same, [number])
    return vector.map(context, builder, same, [number])
