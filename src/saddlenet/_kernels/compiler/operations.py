"""The NumPy operations that compiled code can apply to vectors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import CallableTemplate, infer, infer_global

from saddlenet._kernels.compiler.emit import DOUBLE, Builder, Op, Value, add, multiply, subtract
from saddlenet._kernels.compiler.fusion import ON_FORMULAS
from saddlenet._kernels.compiler.hooks import lower_builtin
from saddlenet._kernels.compiler.vectors import Vector, same

NUMBER = (types.Float, types.Integer, types.Boolean)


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


def declare(function: Any, arity: int, result: Callable[..., Any]) -> None:
    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
        5: lambda a, b, c, d, e: result(a, b, c, d, e),
    }
    # Naming the CPU puts it before Numba's own templates, some of which would accept a vector.
    members = {"key": function, "generic": lambda _: typers[arity], "metadata": {"target": "cpu"}}
    infer_global(function, types.Function(infer(type("OnVectors", (CallableTemplate,), members))))


def _entrywise(functions: list[Any], arity: int, op: Op) -> None:
    def result(*kinds: Any) -> Any:
        vectors = {kind for kind in kinds if not isinstance(kind, NUMBER)}
        vector = vectors.pop() if len(vectors) == 1 else None
        return vector if isinstance(vector, Vector) else None

    def lower(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
        operands = [
            value if isinstance(kind, Vector) else context.cast(builder, value, kind, types.float64)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return signature.return_type.map(context, builder, op, operands)

    ON_FORMULAS.update(functions)
    for function in functions:
        declare(function, arity, result)
        for first in range(arity):  # by the place of the first vector, so that none overlap
            for number in (types.Number, types.Boolean) if first else (None,):
                pattern = [number] * first + [Vector] + [types.Any] * (arity - first - 1)
                lower_builtin(function, *pattern)(lower)


def _fold(functions: list[Any], arity: int, join: Op, op: Op, finish: Op = same) -> None:
    def result(*kinds: Any) -> Any:
        return types.float64 if isinstance(kinds[0], Vector) and len(set(kinds)) == 1 else None

    def lower(context: Any, builder: Builder, signature: Any, values: Any) -> Value:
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
