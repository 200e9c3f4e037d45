"""Small pieces of LLVM code, and the hooks by which the other files give them to Numba."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending
from numba.core import cgutils, imputils, types
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature

from saddlenet._base.errors import InputError

# Numba's decorators come without type annotations.
Decorator = Callable[[Any], Any]

intrinsic: Decorator = extending.intrinsic
iternext_impl: Callable[..., Decorator] = imputils.iternext_impl
lower_builtin: Callable[..., Decorator] = imputils.lower_builtin
lower_cast: Callable[..., Decorator] = imputils.lower_cast
lower_getattr: Callable[..., Decorator] = extending.lower_getattr_generic
lower_setattr: Callable[..., Decorator] = extending.lower_setattr_generic


DOUBLE = ir.DoubleType()
INT32, INT64 = ir.IntType(32), ir.IntType(64)
FUSE = ("contract",)  # allow fused multiply-add, and nothing else of fast-math

# The compiler's edge: neither llvmlite nor Numba has type annotations.
Value = Any  # an LLVM value
Builder = Any  # emits LLVM instructions
Kind = Any  # a Numba type
Context = Any  # Numba's, for typing or for lowering
Signature = Any  # a call's `args` and `return_type`, as kinds
Values = Sequence[Value]
NUMBER = (types.Number, types.Boolean)
Op = Callable[..., Value]


class CallSite(NamedTuple):
    """A call that is being lowered."""

    context: Context
    builder: Builder
    kinds: Sequence[Kind]
    values: Sequence[Value]
    result: Kind

    def cast(self, place: int, kind: Kind = types.float64) -> Value:
        return self.context.cast(self.builder, self.values[place], self.kinds[place], kind)

    def data(self, place: int) -> Value:
        """A pointer to the entries of a vector or a matrix."""
        return self.kinds[place].data(self.builder, self.values[place])


Lower = Callable[[CallSite], Value]


def compiles(
    function: object, *pattern: type | tuple[type, ...], result: Kind | Callable[..., Kind]
) -> Callable[[Lower], Lower]:
    """Teach Numba `function`, for arguments whose kinds are of the classes in `pattern`.

    `result` is its kind, or finds that from the arguments' kinds and gives None to refuse them.
    Calls with none of our own kinds are left to Numba.
    """
    choices = product(*(each if isinstance(each, tuple) else (each,) for each in pattern))
    ours = [each for each in choices if any(c.__module__.startswith("saddlenet") for c in each)]

    def generic(_: object, kinds: Sequence[Kind], keywords: object) -> Signature:
        fits = (all(map(isinstance, kinds, each)) for each in ours if len(each) == len(kinds))
        if keywords or not any(fits):
            return None
        found = result if isinstance(result, types.Type) else result(*kinds)
        return None if found is None else signature(found, *kinds)

    def register(lower: Lower) -> Lower:
        def lowering(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
            value = lower(CallSite(context, builder, sig.args, values, sig.return_type))
            return context.get_dummy_value() if value is None else value

        for classes in ours:
            lower_builtin(function, *classes)(lowering)
        return lower

    # Naming the CPU puts it before Numba's own templates, some of which would accept a vector.
    members = {"key": function, "generic": generic, "metadata": {"target": "cpu"}}
    infer_global(function, types.Function(infer(type("OnOurs", (AbstractTemplate,), members))))
    return register


def require(context: Context, builder: Builder, holds: Value, complaint: str) -> None:
    with builder.if_then(builder.not_(holds), likely=False):
        context.call_conv.return_user_exc(builder, InputError, (complaint,))


def add(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fadd(a, b, flags=FUSE)


def subtract(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fsub(a, b, flags=FUSE)


def multiply(builder: Builder, a: Value, b: Value) -> Value:
    return builder.fmul(a, b, flags=FUSE)


def lanes_at(builder: Builder, pointer: Value, start: Value, lanes: int) -> Value:
    return builder.bitcast(builder.gep(pointer, [start]), ir.VectorType(DOUBLE, lanes).as_pointer())


def shuffle(builder: Builder, a: Value, b: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def splat(builder: Builder, number: Value, lanes: int) -> Value:
    empty = ir.Constant(ir.VectorType(DOUBLE, lanes), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, number, INT32(0)), empty, [0] * lanes)


def prefetch(builder: Builder, pointer: Value) -> None:
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT32, INT32, INT32])
    declared = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(declared, [pointer, *map(INT32, (0, 3, 1))])


def following(builder: Builder, index: Value, step: int = 1) -> Value:
    """index + step, hidden from LLVM, which would unroll loops that mostly run once or twice."""
    kind = ir.FunctionType(INT64, [INT64])
    hidden = builder.asm(kind, "", "=r,0", [builder.add(index, INT64(step))], side_effect=False)
    hidden.attributes.add("readnone")
    hidden.attributes.add("nounwind")
    return hidden


@contextmanager
def counting(builder: Builder, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
    """A loop that LLVM leaves as it is, which also keeps compiling short."""
    counter = cgutils.alloca_once_value(builder, start)
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.load(counter)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, end)
    builder.position_at_end(body)
    yield index
    builder.store(following(builder, index, step), counter)
    builder.branch(test)
    builder.position_at_end(end)


def shared(
    builder: Builder, name: str, body: Op, *values: Value, returns: Any = None, inline: bool = False
) -> Value:
    """Call the function that `body` emits. It is emitted once, so `name` must say all about it."""
    function = builder.module.globals.get(name := f"saddlenet.{name}")
    if function is None:
        kind = ir.FunctionType(returns or ir.VoidType(), [value.type for value in values])
        function = ir.Function(builder.module, kind, name)
        function.linkage = "internal" if inline else "linkonce_odr"
        function.attributes.add("alwaysinline" if inline else "noinline")
        inside = ir.IRBuilder(function.append_basic_block())
        result = body(inside, *function.args)
        inside.ret(result) if returns else inside.ret_void()
    return builder.call(function, values)
