"""How a kernel hears its neighbours.

`me.mixed` is the weighted sum in which most algorithms spend their time. Where agents may stay
silent, a link keeps the last message that it heard, and on ideal links `deliver` fills that inbox.
"""

from llvmlite import ir
from numba.core import cgutils, types

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Value,
    add,
    counting,
    multiply,
)
from saddlenet._kernels.compiler.layout import Blueprint, Part, Slot
from saddlenet._kernels.compiler.vectors import InRegisters, Vector
from saddlenet._kernels.compiler.views import Frame, Member
from saddlenet._kernels.seat import places

STRIP = 32  # a wide vector is summed in strips of this many entries, which stay in registers


def mixed_member(plan: Blueprint, part: Part) -> Member:
    """Σ_j W_ij m_j over a message field. One that did not arrive counts as the agent's own."""
    vector = Vector(part.shape[0] if part.shape else 1)

    def get(frame: Frame) -> Value:
        builder, offset = frame.builder, places.offset(frame, plan.message, part)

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
    own = builder.gep(places.outbox(frame, plan, frame.agent), [offset])

    def weighted(weight: Value, pointer: Value, *onto: Value) -> Value:
        def op(builder: Builder, w: Value, entry: Value, *total: Value) -> Value:
            product = multiply(builder, w, entry)
            return add(builder, total[0], product) if total else product

        message = vector.load(context, builder, pointer)
        return vector.map(context, builder, op, [weight, message, *onto])

    def hear(link: Value, total: Value) -> None:
        at = frame.at(link)
        pointer = builder.gep(places.heard(at, plan), [offset])
        if plan.inboxes:
            pointer = builder.select(places.arrived(at), pointer, own)
        weight = frame.read(Slot.WEIGHT, link, DOUBLE)
        builder.store(weighted(weight, pointer, builder.load(total)), total)

    own_part = weighted(frame.read(Slot.OWN_WEIGHT, frame.agent, DOUBLE), own)
    total = cgutils.alloca_once_value(builder, own_part)
    start, stop = places.links(frame)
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
    start, stop = places.links(frame)
    with cgutils.for_range(builder, stop, start=start) as loop:
        link, speaks = frame.at(loop.index), cgutils.true_bit
        boxes = [(plan.message, places.posted(link, plan), Slot.INBOX)]
        if plan.link_message.width:
            boxes.append((plan.link_message, places.link_posted(link, plan), Slot.LINK_INBOX))
        for layout, posted, _ in boxes:
            if layout.silence is not None:
                mark = builder.load(builder.gep(posted, [INT64(layout.silence)]))
                speaks = builder.and_(speaks, builder.fcmp_ordered("==", mark, DOUBLE(0)))
        arrived = link.pointer(Slot.ARRIVED, link.item, places.BYTE)
        builder.store(builder.zext(speaks, places.BYTE), arrived)
        with builder.if_then(speaks):
            for layout, posted, slot in boxes:
                inbox = link.row(slot, link.item, layout.width)
                cgutils.raw_memcpy(builder, inbox, posted, INT64(layout.width), 8)
            builder.store(frame.round, link.pointer(Slot.SENT_IN, link.item, INT64))
            count = link.pointer(Slot.RECEIVED, link.item, INT64)
            builder.store(builder.add(builder.load(count), INT64(1)), count)
    return cgutils.true_bit
