"""Objects with attributes and methods in compiled code, at no cost when it runs.

A view (`me`, a link, a sample, a loss) is five words: a pointer to the table, the agent, the round,
the link or sample, and the pool. Reading an attribute compiles to a load from its array.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, errors, types
from numba.core.imputils import RefType
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, signature
from numba.extending import infer_getattr, models, register_model

from saddlenet._base.errors import unknown
from saddlenet._kernels.compiler.cache import inner
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Value,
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
from saddlenet._kernels.compiler.vectors import Formula, InMemory, Vector, same

MISTAKE = "saddlenet: "  # marks our sentences among Numba's


class Frame:
    """Emits the loads for one use of a view."""

    def __init__(self, context: Any, builder: Builder, value: Value) -> None:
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
    kind: Any  # its Numba type
    get: Callable[[Frame], Value]
    place: Callable[[Frame], Value] | None = None  # where to store, if it may be assigned
    flag: bool | None = None  # its value, if that is known when compiling


Members = dict[str, Member | Callable[..., Any]]  # a plain function is a method


class View(types.Type):  # type: ignore[misc]
    members: Members
    flags: dict[str, bool | None]
    stores_formulas = True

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
def _next(context: Any, builder: Builder, sig: Any, values: Any, result: Any) -> None:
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

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = (View, name)

        def generic(self, args: Any, keywords: Any) -> Any:
            plain = [types.unliteral(kind) for kind in args]
            full = callee(self.this).get_call_type(self.context, (self.this, *plain), keywords)
            return signature(full.return_type, *full.args[1:], recvr=self.this)

    @lower_builtin(Call.key, types.Any, types.VarArg(types.Any))
    def lower(context: Any, builder: Builder, sig: Any, values: Any) -> Value:
        compiled = callee(sig.args[0]).dispatcher.overloads[tuple(sig.args)]
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, sig, values)

    Call.callee = staticmethod(callee)
    return Call


@lower_getattr(View)
def _get(context: Any, builder: Builder, kind: View, value: Value, name: str) -> Value:
    member = kind.members[name]
    assert isinstance(member, Member)
    return member.get(Frame(context, builder, value))


@lower_setattr(View)
def _set(context: Any, builder: Builder, sig: Any, values: Any, name: str) -> None:
    """Numba has already cast the value to the attribute's type."""
    kind, given = sig.args
    member = kind.members[name]
    if not isinstance(member, Member) or member.place is None:
        raise errors.TypingError(f"{MISTAKE}{kind.role}.{name} can be read, but not assigned.")
    place = member.place(Frame(context, builder, values[0]))
    assign(context, builder, member.kind, place, given, values[1])


@lower_cast(types.Number, Vector)
def _fill(context: Any, builder: Builder, given: Any, vector: Any, value: Value) -> Value:
    number = context.cast(builder, value, given, types.float64)
    if isinstance(vector, InMemory):  # only ever to be stored
        return Formula(same, [number])
    return vector.map(context, builder, same, [number])


@lower_cast(Vector, types.Number)
def _refuse(context: Any, builder: Builder, given: Any, wanted: Any, value: Value) -> Value:
    raise errors.TypingError(f"{MISTAKE}A {given} is given where one number belongs.")
