"""Lets NumPy arrays meet vectors in compiled code.

An array of one axis may stand wherever a vector does, and its length is then checked. A matrix
multiplies a vector: a `Constant` one, whose shape is known when compiling, with no allocation.
`np.asarray` makes an array of a vector, for whatever else Numba can do with one.
"""

import operator
from collections.abc import Callable
from itertools import permutations

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.typeof import typeof_impl
from numba.extending import models, register_model

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    CallSite,
    Context,
    Kind,
    Value,
    add,
    compiles,
    lower_cast,
    multiply,
    require,
)
from saddlenet._kernels.compiler.vectors import Formula, InMemory, Vector, same

ARRAY = types.float64[::1]


class Constant(types.Array):  # type: ignore[misc]
    """A read-only array of floats, of a known shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        super().__init__(types.float64, len(shape), "C", True, f"constant array{shape}")

    @property
    def key(self) -> tuple[int, ...]:
        return self.shape

    def copy(self, **changes: object) -> Kind:
        return self if changes == {"readonly": True} else super().copy(**changes)

    def at(self, context: Context, builder: Builder, data: Value) -> Value:
        return _borrowed(context, builder, self, data, self.shape)


class GlobalMatrix(np.ndarray):
    """A matrix that a function names, which is then typed as a `Constant`."""


register_model(Constant)(models.ArrayModel)
typeof_impl.register(GlobalMatrix)(lambda matrix, _: Constant(matrix.shape))


def is_row(kind: Kind) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 1


def _borrowed(
    context: Context, builder: Builder, kind: Kind, data: Value, shape: tuple[int, ...]
) -> Value:
    array = context.make_array(kind)(context, builder)
    strides = [INT64(8 * int(np.prod(shape[axis + 1 :]))) for axis in range(len(shape))]
    sides = list(map(INT64, shape))
    context.populate_array(
        array, data=data, shape=sides, strides=strides, itemsize=INT64(8), meminfo=None
    )
    return array._getvalue()


def _lent(context: Context, builder: Builder, kind: Kind, value: Value) -> tuple[Kind, Value]:
    """A vector as an array on its own entries, for one call. An array stays as it is."""
    if not isinstance(kind, Vector):
        return kind, value
    return ARRAY, _borrowed(context, builder, ARRAY, kind.data(builder, value), (kind.size,))


def _call(
    context: Context,
    builder: Builder,
    function: Callable[..., object],
    result: Kind,
    *given: tuple[Kind, Value],
) -> Value:
    kinds, values = zip(*(_lent(context, builder, *each) for each in given), strict=True)
    return context.compile_internal(builder, function, result(*kinds), values)


def to_array(context: Context, builder: Builder, vector: Vector, value: Value) -> Value:
    """A new array with the vector's entries."""
    return _call(context, builder, _copy, ARRAY, (vector, value))


def to_operand(
    context: Context, builder: Builder, vector: Vector, kind: Kind, value: Value
) -> Value:
    """An array's entries as a vector, to be used before the array goes."""
    array = context.make_array(kind)(context, builder, value)
    fits = builder.icmp_signed("==", array.nitems, INT64(vector.size))
    complaint = f"An array of another length stands where a vector of {vector.size} belongs."
    require(context, builder, fits, complaint)
    data = array.data
    if (kind.dtype, kind.layout) != (types.float64, "C"):
        data = cgutils.alloca_once(builder, DOUBLE, vector.size)
        out = _borrowed(context, builder, ARRAY, data, (vector.size,))
        _call(context, builder, _fill, types.none, (ARRAY, out), (kind, value))
    if isinstance(vector, InMemory):
        return Formula(same, [data])
    return vector.load(context, builder, data)


@lower_cast(types.Array, Vector)
def _assigned(context: Context, builder: Builder, kind: Kind, vector: Kind, value: Value) -> Value:
    return to_operand(context, builder, vector, kind, value)


def _copy(entries: Floats) -> Floats:
    return entries.copy()


def _fill(out: Floats, entries: Floats) -> None:
    for k in range(len(out)):
        out[k] = entries[k]


def _on_entries(function: Callable[[Floats], object], result: Kind) -> None:
    """Numba's own version of `function` serves a vector too."""

    @compiles(function, Vector, result=result)
    def lower(call: CallSite) -> Value:
        given = call.kinds[0], call.values[0]
        return _call(call.context, call.builder, lambda entries: function(entries), result, given)


_on_entries(np.argmax, types.int64)
_on_entries(np.argmin, types.int64)
_on_entries(np.mean, types.float64)


@compiles(np.asarray, Vector, result=ARRAY)
def _asarray(call: CallSite) -> Value:
    return to_array(call.context, call.builder, call.kinds[0], call.values[0])


def _product_type(left: Kind, right: Kind) -> Kind:
    matrix, vector, axis = (left, right, 0) if isinstance(right, Vector) else (right, left, 1)
    if matrix.ndim != 2:
        return types.float64 if matrix.ndim == 1 else None
    if isinstance(matrix, Constant):
        result = Vector(matrix.shape[axis])
        if isinstance(vector, InMemory) or not isinstance(result, InMemory):  # a pool is in reach
            return result
    return ARRAY


def _product(call: CallSite) -> Value:
    context, builder, result = call.context, call.builder, call.result
    given = list(zip(call.kinds, call.values, strict=True))
    flipped = isinstance(call.kinds[0], Vector)  # v @ m is mᵀ @ v
    matrix, vector = reversed(given) if flipped else given
    if result == types.float64:
        row = to_operand(context, builder, vector[0], *matrix)
        return vector[0].fold(builder, add, multiply, [row, vector[1]])

    def into(out: Value) -> Value:
        turn = types.boolean, cgutils.true_bit if flipped else cgutils.false_bit
        _call(context, builder, _multiply, types.none, matrix, vector, turn, (ARRAY, out))
        return out

    if isinstance(result, Vector):
        shape = (result.size,)
        return result.written(
            builder, lambda at: into(_borrowed(context, builder, ARRAY, at, shape))
        )
    sides = context.make_array(matrix[0])(context, builder, matrix[1]).shape
    length = types.int64, builder.extract_value(sides, int(flipped))
    return into(_call(context, builder, lambda size: np.empty(size), ARRAY, length))


def _multiply(matrix: Floats, v: Floats, flipped: bool, out: Floats) -> None:
    if matrix.shape[0 if flipped else 1] != len(v):
        raise InputError("A matrix multiplies a vector whose length does not fit its shape.")
    for i in range(len(out)):
        total = 0.0
        for j in range(len(v)):
            total += (matrix[j, i] if flipped else matrix[i, j]) * v[j]
        out[i] = total


for _function in (operator.matmul, np.dot):
    for _pattern in permutations((Vector, types.Array)):
        compiles(_function, *_pattern, result=_product_type)(_product)
