"""Delivers ideal links' messages inside the kernel, for algorithms that may stay silent.

A link keeps the last message that it heard, so it needs an inbox. Silence costs no copy.
"""

from numba.core import cgutils

from saddlenet._kernels.compiler.emit import DOUBLE, INT64, Value
from saddlenet._kernels.compiler.layout import Blueprint, Slot
from saddlenet._kernels.compiler.views import Frame
from saddlenet._kernels.seat import places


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
