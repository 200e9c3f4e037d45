"""Where things lie: the address arithmetic that finds an agent's links, samples and messages.

`fields_of` makes a view's members from a layout at such a place, and `component_view` the `self`
of a loss or a domain. `me.mixed` is the weighted sum in which most algorithms spend their time.
Where agents may stay silent, a link keeps the last message that it heard, which `deliver` gives it.
"""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType

from llvmlite import ir
from numba.core import cgutils, types

from saddlenet._base.specs import Component
from saddlenet._kernels.compiler.arrays import Constant
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    Value,
    add,
    counting,
    multiply,
    require,
)
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.layout import Blueprint, Layout, Part, Slot
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.compiler.vectors import InRegisters, Vector
from saddlenet._kernels.compiler.views import Frame, Member, Members, View, view
from saddlenet._kernels.linalg.triangles import Symmetric

BYTE = ir.IntType(8)


def offset_of(frame: Frame, layout: Layout, part: Part) -> Value:
    if part in layout.absent:  # folded away with the branch that guards it, if one does
        complaint = f"{part.name} is used, but the flag that it was declared with is False."
        require(frame.context, frame.builder, cgutils.false_bit, complaint)
        return INT64(0)
    return INT64(layout.spans[part.name].start)


def agent_number(frame: Frame) -> Value:
    """In the whole network."""
    return frame.builder.add(frame.slot(Slot.FIRST_AGENT), frame.agent)


def links(frame: Frame) -> tuple[Value, Value]:
    return frame.span(Slot.FIRST_LINK, frame.agent)


def in_chunk(frame: Frame) -> Value:
    builder = frame.builder
    rounds_in = builder.sub(frame.round, frame.slot(Slot.FIRST_ROUND))
    return builder.add(builder.mul(rounds_in, frame.slot(Slot.AGENTS)), frame.agent)


def samples(frame: Frame) -> tuple[Value, Value]:
    return frame.span(Slot.STARTS, in_chunk(frame))


def _this_rounds(frame: Frame, rows: Slot, row: Value) -> Value:
    builder = frame.builder
    return builder.add(builder.mul(builder.and_(frame.round, INT64(1)), frame.slot(rows)), row)


def _in_half(frame: Frame, slot: Slot, rows: Slot, row: Value, width: int) -> Value:
    """The half's address comes first, so that it can be worked out once a round."""
    half = frame.row(slot, _this_rounds(frame, rows, INT64(0)), width)
    return frame.builder.gep(half, [frame.builder.mul(row, INT64(width))])


def outbox(frame: Frame, plan: Blueprint, row: Value) -> Value:
    return _in_half(frame, Slot.OUTBOX, Slot.OUTBOX_ROWS, row, plan.outbox_stride)


def link_outbox(frame: Frame, plan: Blueprint, row: Value) -> Value:
    return _in_half(frame, Slot.LINK_OUTBOX, Slot.LINK_OUTBOX_ROWS, row, plan.link_message.width)


def posted(frame: Frame, plan: Blueprint) -> Value:
    """What a link's far end has put in its outbox."""
    return outbox(frame, plan, frame.read(Slot.SOURCE, frame.item, INT32))


def link_posted(frame: Frame, plan: Blueprint) -> Value:
    return link_outbox(frame, plan, frame.read(Slot.LINK_SOURCE, frame.item, INT32))


def heard(frame: Frame, plan: Blueprint) -> Value:
    if plan.inboxes:
        return frame.row(Slot.INBOX, frame.item, plan.message.width)
    return posted(frame, plan)


def link_heard(frame: Frame, plan: Blueprint) -> Value:
    if plan.inboxes:
        return frame.row(Slot.LINK_INBOX, frame.item, plan.link_message.width)
    return link_posted(frame, plan)


def arrived(frame: Frame) -> Value:
    flag = frame.builder.load(frame.pointer(Slot.ARRIVED, frame.item, BYTE))
    return cgutils.is_not_null(frame.builder, flag)


def awake(frame: Frame) -> Value:
    # Like the outboxes, it alternates between rounds: one call can span two.
    row = _this_rounds(frame, Slot.AGENTS, frame.agent)
    return cgutils.is_not_null(frame.builder, frame.read(Slot.AWAKE, row, BYTE))


Locate = Callable[[Frame], Value]


def fields_of(
    layout: Layout, locate: Locate, writable: bool = False, as_arrays: bool = False
) -> Members:
    def member(part: Part) -> Member:
        def place(frame: Frame) -> Value:
            return frame.builder.gep(locate(frame), [offset_of(frame, layout, part)])

        store = place if writable else None
        if part.constant and len(part.shape) > (0 if as_arrays else 1):
            array = Constant(part.shape)
            return Member(array, lambda f: array.at(f.context, f.builder, place(f)))
        if len(part.shape) == 2:
            packed = part.side, part.shape[1], part.repeats
            kind = Symmetric(*packed) if part.side else Matrix(*part.shape)
            copies = store if part.side else None
            return Member(kind, lambda f: kind.borrowed(f.builder, place(f)), copies)
        if part.shape:
            vector = Vector(part.shape[0])
            return Member(
                vector, lambda f: vector.load(f.context, f.builder, place(f), writable), store
            )
        if part.whole:
            return Member(types.int64, lambda f: f.builder.fptosi(f.builder.load(place(f)), INT64))
        return Member(types.float64, lambda f: f.builder.load(place(f)), store)

    members: Members = {part.name: member(part) for part in layout.parts + layout.absent}
    return members | {name: flag(value) for name, value in layout.flags}


def flag(value: bool) -> Member:
    return Member(types.boolean, lambda frame: ir.IntType(1)(value), flag=value)


def methods_of(kind: type[Component]) -> Members:
    return {
        name: value
        for name, value in inspect.getmembers(kind)
        if isinstance(value, FunctionType)
        if not (hasattr(Component, name) or name in kind._uncompiled)
    }


@functools.cache
def component_view(role: str, slot: Slot, kind: type[Component], layout: Layout) -> View:
    """The `self` of a loss or a domain: its methods, and its parameters at `slot`."""
    functions = methods_of(kind)
    key = digest(list(functions.items()), repr(layout))

    def seen(as_arrays: bool) -> View:
        parameters = fields_of(layout, lambda f: f.pointer(slot, INT64(0)), as_arrays=as_arrays)
        return view(role, key + " on arrays" * as_arrays, functions | parameters)

    made = seen(as_arrays=False)
    made.on_arrays = seen(as_arrays=True)
    return made


STRIP = 32  # a wide vector is summed in strips of this many entries, which stay in registers


def mixed_member(plan: Blueprint, part: Part) -> Member:
    """Σ_j W_ij m_j over a message field. One that did not arrive counts as the agent's own."""
    vector = Vector(part.shape[0] if part.shape else 1)

    def get(frame: Frame) -> Value:
        builder, offset = frame.builder, offset_of(frame, plan.message, part)

        def strip(out: Value, start: Value, size: int) -> None:
            piece = InRegisters(size)
            total = _weighted_sum(frame, plan, piece, builder.add(offset, start), 1)
            piece.store(builder, total, builder.gep(out, [start]))

        def by_strips(out: Value) -> None:
            last = (vector.size // STRIP - 1) * STRIP  # it takes the remainder too
            with counting(builder, INT64(0), INT64(last), STRIP) as start:
                strip(out, start, STRIP)
            strip(out, INT64(last), vector.size - last)

        if not isinstance(vector, InRegisters):
            return vector.written(builder, by_strips)
        wide = vector.size > STRIP
        total = _weighted_sum(frame, plan, vector, offset, 1 if plan.inboxes or wide else 4)
        return total if part.shape else vector.entry(builder, total, INT64(0))

    return Member(vector if part.shape else types.float64, get)


def _weighted_sum(
    frame: Frame, plan: Blueprint, vector: InRegisters, offset: Value, ways: int
) -> Value:
    """`ways` sums are kept apart, so that each addition need not wait for the last."""
    context, builder = frame.context, frame.builder
    own = builder.gep(outbox(frame, plan, frame.agent), [offset])

    def weighted(weight: Value, pointer: Value, *onto: Value) -> Value:
        def op(builder: Builder, w: Value, entry: Value, *total: Value) -> Value:
            product = multiply(builder, w, entry)
            return add(builder, total[0], product) if total else product

        message = vector.load(context, builder, pointer)
        return vector.map(context, builder, op, [weight, message, *onto])

    def hear(link: Value, total: Value) -> None:
        at = frame.at(link)
        pointer = builder.gep(heard(at, plan), [offset])
        if plan.inboxes:
            pointer = builder.select(arrived(at), pointer, own)
        weight = frame.read(Slot.WEIGHT, link, DOUBLE)
        builder.store(weighted(weight, pointer, builder.load(total)), total)

    own_part = weighted(frame.read(Slot.OWN_WEIGHT, frame.agent, DOUBLE), own)
    total = cgutils.alloca_once_value(builder, own_part)
    start, stop = links(frame)
    if ways > 1:
        grouped = builder.and_(builder.sub(stop, start), INT64(-2 * ways))
        middle = builder.add(start, grouped)
        with builder.if_then(cgutils.is_not_null(builder, grouped)):
            zero = ir.Constant(own_part.type, None)
            others = [cgutils.alloca_once_value(builder, zero) for _ in range(ways - 1)]
            with cgutils.for_range_slice(builder, start, middle, INT64(ways)) as (link, _):
                for way, partial in enumerate([total, *others]):
                    hear(builder.add(link, INT64(way)), partial)
            for partial in others:
                sums = [builder.load(total), builder.load(partial)]
                builder.store(vector.map(context, builder, add, sums), total)
        start = middle
    with counting(builder, start, stop) as link:
        hear(link, total)
    return builder.load(total)


def deliver(frame: Frame, plan: Blueprint) -> Value:
    """Fill the agent's inboxes. It is true, since the loop asks whether the agent listens."""
    builder = frame.builder
    start, stop = links(frame)
    with cgutils.for_range(builder, stop, start=start) as loop:
        link, speaks = frame.at(loop.index), cgutils.true_bit
        boxes = [(plan.message, posted(link, plan), Slot.INBOX)]
        if plan.link_message.width:
            boxes.append((plan.link_message, link_posted(link, plan), Slot.LINK_INBOX))
        for layout, box, _ in boxes:
            if layout.silence is not None:
                mark = builder.load(builder.gep(box, [INT64(layout.silence)]))
                speaks = builder.and_(speaks, builder.fcmp_ordered("==", mark, DOUBLE(0)))
        mark = link.pointer(Slot.ARRIVED, link.item, BYTE)
        builder.store(builder.zext(speaks, BYTE), mark)
        with builder.if_then(speaks):
            for layout, box, slot in boxes:
                inbox = link.row(slot, link.item, layout.width)
                cgutils.raw_memcpy(builder, inbox, box, INT64(layout.width), 8)
            builder.store(frame.round, link.pointer(Slot.SENT_IN, link.item, INT64))
            count = link.pointer(Slot.RECEIVED, link.item, INT64)
            builder.store(builder.add(builder.load(count), INT64(1)), count)
    return cgutils.true_bit
