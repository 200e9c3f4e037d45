"""Objects with attributes and methods in compiled code, at no cost when it runs.

A view (`me`, a link, a sample, a loss) is five words: a pointer to the table, the agent, the round,
the link or sample, and the pool. Reading an attribute compiles to a load from its array.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, errors, types
from numba.core.imputils import RefType
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, signature
from numba.extending import infer_getattr, models, register_model

from saddlenet._base.errors import unknown
from saddlenet._kernels.compiler.arrays import ARRAY, is_row, to_array, to_operand
from saddlenet._kernels.compiler.cache import inner
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Context,
    Kind,
    Signature,
    Value,
    Values,
    following,
    iternext_impl,
    lower_builtin,
    lower_cast,
    lower_getattr,
    lower_setattr,
)
from saddlenet._kernels.compiler.layout import Slot
from saddlenet._kernels.compiler.operations import assign
from saddlenet._kernels.compiler.pool import handle, note_pool
from saddlenet._kernels.compiler.vectors import Vector, same

MISTAKE = "saddlenet: "  # marks our sentences among Numba's
# Some of Numba's own functions take a vector for an array, and then miss an attribute.
REFUSALS = (errors.NumbaError, errors.UnsupportedBytecodeError, AttributeError)
# The methods by which a loss or a domain is given x. Any vector that they return is like x.
ON_MODELS = ("value", "gradient", "curvature", "project", "linear_minimiser")


class Frame:
    """Emits the loads for one use of a view."""

    def __init__(self, context: Context, builder: Builder, value: Value) -> None:
        self.context, self.builder, self.value = context, builder, value
        self.table, self.agent, self.round, self.item = cgutils.unpack_tuple(builder, value, 4)
        note_pool(builder, value)

    def fixed(self, pointer: Value) -> Value:
        """Load what cannot change during a call, so that the load may leave any loop."""
        value = self.builder.load(pointer)
        value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return value

    def slot(self, slot: Slot) -> Value:
        return self.builder.load(self.builder.gep(self.table, [INT64(int(slot))]))

    def pointer(self, slot: Slot, index: Value, kind: Any = DOUBLE) -> Value:
        array = self.builder.inttoptr(self.slot(slot), kind.as_pointer())
        return self.builder.gep(array, [index])

    def row(self, slot: Slot, row: Value, width: int) -> Value:
        return self.pointer(slot, self.builder.mul(row, INT64(width)))

    def read(self, slot: Slot, index: Value, kind: Any = INT64) -> Value:
        value = self.fixed(self.pointer(slot, index, kind))
        return value if kind in (DOUBLE, INT64) else self.builder.zext(value, INT64)

    def span(self, slot: Slot, index: Value) -> tuple[Value, Value]:
        return self.read(slot, index), self.read(slot, self.builder.add(index, INT64(1)))

    def at(self, item: Value) -> "Frame":
        return Frame(self.context, self.builder, self.builder.insert_value(self.value, item, 3))


@dataclass(frozen=True)
class Member:
    kind: Kind  # its Numba type
    get: Callable[[Frame], Value]
    place: Callable[[Frame], Value] | None = None  # where to store, if it may be assigned
    flag: bool | None = None  # its value, if that is known when compiling


Members = dict[str, Member | Callable[..., Any]]  # a plain function is a method


class View(types.Type):  # type: ignore[misc]
    members: Members
    flags: dict[str, bool | None]
    stores_formulas = True
    # The same object for methods that need NumPy's arrays, since they slice, reshape or assign.
    on_arrays: "View | None" = None

    def __init__(self, role: str, digest: str) -> None:
        self.role = role
        super().__init__(f"{role}[{digest}]")


def view(role: str, digest: str, members: Members) -> View:
    made = View(role, digest)
    made.members = members
    made.flags = {name: each.flag for name, each in members.items() if isinstance(each, Member)}
    return made


def nested(kind: View) -> Member:
    return Member(kind, lambda frame: frame.value)


class Each(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, item: View) -> None:
        super().__init__(f"each {item}", item)


def each(item: View, span: Callable[[Frame], tuple[Value, Value]]) -> Member:
    """An attribute to loop over: one view for each index in `span`."""

    def get(frame: Frame) -> Value:
        start, stop = span(frame)
        iterator = cgutils.create_struct_proxy(Each(item))(frame.context, frame.builder)
        iterator.view, iterator.stop = frame.value, stop
        iterator.next = cgutils.alloca_once_value(frame.builder, start)
        return iterator._getvalue()

    return Member(Each(item), get)


@register_model(View)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    """Passed as five arguments: packed into one, LLVM can lose sight of which are constant."""

    def __init__(self, manager: Any, kind: View) -> None:
        numbers = [(name, types.int64) for name in ("agent", "round", "item")]
        table = "table", types.CPointer(types.int64)
        super().__init__(manager, kind, [table, *numbers, ("pool", handle)])


@register_model(Each)
class _EachModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Each) -> None:
        counter = types.EphemeralPointer(types.int64)
        members = [("view", kind.yield_type), ("next", counter), ("stop", types.int64)]
        super().__init__(manager, kind, members)


@lower_builtin("iternext", Each)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Context, builder: Builder, sig: Signature, values: Values, result: Any) -> None:
    iterator = cgutils.create_struct_proxy(sig.args[0])(context, builder, value=values[0])
    index = builder.load(iterator.next)
    result.set_valid(builder.icmp_signed("<", index, iterator.stop))
    result.yield_(builder.insert_value(iterator.view, index, 3))
    with builder.if_then(result.is_valid()):
        builder.store(following(builder, index), iterator.next)


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    def generic_resolve(self, kind: View, name: str) -> Any:
        if name not in kind.members:
            public = [known for known in kind.members if not known.startswith("_")]
            raise errors.TypingError(MISTAKE + str(unknown(f"{kind.role} attribute", name, public)))
        member = kind.members[name]
        return member.kind if isinstance(member, Member) else types.BoundFunction(_call(name), kind)


def give_members(kind: type) -> None:
    """Let compiled code see the `members` of a type of this class."""
    infer_getattr(type("Attributes", (_Attributes,), {"key": kind}))


give_members(View)


@functools.cache
def _call(name: str) -> Any:
    """The typing template of the method `name`, with its lowering."""

    def callee(kind: View) -> Any:
        method = kind.members[name]
        assert not isinstance(method, Member)
        return types.Dispatcher(inner(method))

    class MethodCall(AbstractTemplate):  # type: ignore[misc]
        key = (View, name)

        def generic(self, args: Sequence[Kind], keywords: dict[str, Kind]) -> Signature:
            this, given = self.this, [types.unliteral(kind) for kind in args]
            takes_x = name in ON_MODELS and bool(given) and isinstance(given[0], Vector)
            try:
                full = callee(this).get_call_type(self.context, (this, *given), keywords)
                given = full.args[1:]
            except REFUSALS:
                if not (takes_x and this.on_arrays):
                    raise
                full = callee(this).get_call_type(self.context, _as_arrays(this, *given), {})
            result = given[0] if takes_x and is_row(full.return_type) else full.return_type
            return signature(result, *given, recvr=this)

    @lower_builtin(MethodCall.key, types.Any, types.VarArg(types.Any))
    def lower(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
        versions, given, copies = callee(sig.args[0]).dispatcher.overloads, list(values), []
        compiled = versions.get(tuple(sig.args))
        if compiled is None:
            compiled = versions[_as_arrays(*sig.args)]
            for place, kind in enumerate(sig.args):
                if isinstance(kind, Vector):
                    given[place] = to_array(context, builder, kind, values[place])
                    copies.append((ARRAY, given[place]))
        context.add_linking_libs([compiled.library])
        result = context.call_internal(builder, compiled.fndesc, compiled.signature, given)
        if (returned := compiled.signature.return_type) != (vector := sig.return_type):
            copies.append((returned, result))
            entries = to_operand(context, builder, vector, returned, result)
            result = vector.map(context, builder, same, [entries])
        for kind, copy in copies:
            context.nrt.decref(builder, kind, copy)
        return result

    MethodCall.callee = staticmethod(callee)
    return MethodCall


def _as_arrays(owner: Kind, *given: Kind) -> tuple[Kind, ...]:
    return owner.on_arrays, *(ARRAY if isinstance(kind, Vector) else kind for kind in given)


@lower_getattr(View)
def _get(context: Context, builder: Builder, kind: View, value: Value, name: str) -> Value:
    member = kind.members[name]
    assert isinstance(member, Member)
    return member.get(Frame(context, builder, value))


@lower_setattr(View)
def _set(context: Context, builder: Builder, sig: Signature, values: Values, name: str) -> None:
    """Numba has already cast the value to the attribute's type."""
    kind = sig.args[0]
    member = kind.members[name]
    if not isinstance(member, Member) or member.place is None:
        raise errors.TypingError(f"{MISTAKE}{kind.role}.{name} can be read, but not assigned.")
    place = member.place(Frame(context, builder, values[0]))
    assign(builder, member.kind, values[1], place)


@lower_cast(Vector, types.Number)
def _refuse(context: Context, builder: Builder, given: Kind, wanted: Kind, value: Value) -> Value:
    raise errors.TypingError(f"{MISTAKE}A {given} is given where one number belongs.")
