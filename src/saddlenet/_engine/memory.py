"""The arrays of a block of agents: what they keep, and their outboxes and inboxes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Bools, Floats, Ints
from saddlenet._engine.program import Program
from saddlenet._engine.wiring import Wiring
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._streams.chunk import Chunk

_NOBODY = np.ones((2, 0), np.bool_)


class Inboxes(NamedTuple):
    """What each link last heard, as kernels take it."""

    inbox: Floats
    link_inbox: Floats
    arrived: Bools
    sent_in: Ints
    width: int  # of the part of a message that goes to `inbox`


class Memory:
    """Rounds count from 1. Round t's messages are in `outbox[t % 2]` and `link_outbox[t % 2]`.

    With `program.lossy`, the links fill `inbox`, `link_inbox`, `arrived` and `sent_in` between
    `send` and `combine`. On ideal links agents read the outboxes themselves, or, where they
    may stay silent, the kernel fills the inboxes and counts what was `received`.
    """

    def __init__(self, program: Program, wiring: Wiring) -> None:
        self.program, self.wiring = program, wiring
        plan, agents, links = program.blueprint, wiring.agents, wiring.links
        heard = links if plan.inboxes else 0
        shapes = (
            (agents, plan.state.stride),
            (links, plan.link_state.width),
            (2, agents + wiring.ghosts, plan.outbox_stride),
            (2, links + wiring.link_ghosts, plan.link_message.width),
            (heard, plan.message.width),
            (heard, plan.link_message.width),
        )
        what = f"{program.algorithm.name} on {agents:,} agents with {plan.dimension:,} features"
        arrays = _aligned_zeros(shapes, what)
        self.state, self.link_state, self.outbox, self.link_outbox, self.inbox, self.link_inbox = (
            arrays
        )
        self.arrived = np.zeros(heard, np.bool_)
        self.sent_in = np.zeros(heard, np.int64)
        self.received = np.zeros(links if plan.delivers else 0, np.int64)
        self.awake = np.ones((2, agents), np.bool_) if program.lossy else _NOBODY
        spoken = plan.message.width - plan.message.silent
        self.inboxes = Inboxes(self.inbox, self.link_inbox, self.arrived, self.sent_in, spoken)
        self.exchange = 0  # which of the round's exchanges this is
        self.chunk: Chunk | None = None
        self.plays: Floats | None = None

    @property
    def models(self) -> Floats:
        """The next plays, (agents, p): a view that later rounds change."""
        return self.state[:, : self.program.dimension]

    def tick(self, round_: int) -> int:
        """A number of its own for each exchange of each round."""
        return round_ * self.program.exchanges + self.exchange

    def outgoing(self, row: int, link_row: int, round_: int) -> Floats | None:
        """The numbers in these outbox rows, in one of the last two rounds. None for silence."""
        plan, half, spoken = self.program.blueprint, round_ % 2, []
        for layout, box, at in (
            (plan.message, self.outbox, row),
            (plan.link_message, self.link_outbox, link_row),
        ):
            numbers = box[half, at, : layout.width] if layout.width else np.zeros(0)
            if layout.silent and numbers[-1]:
                return None
            spoken.append(numbers[: layout.silence])
        return np.concatenate(spoken)

    def hear(self, link: int, sent: int, numbers: Floats) -> None:
        """Give a link the message of round `sent`. Clear `arrived` before a round's first."""
        compiled(hear)(self.inboxes, link, sent, np.require(numbers, np.float64, ["C", "W"]))

    def snapshot(self) -> Arrays:
        """The agents' memory between two rounds, by field name."""
        plan, stored_as = self.program.blueprint, self.program.algorithm._stored_as
        arrays: Arrays = {"sent_in": self.sent_in}
        for group, layout, rows in (
            ("state", plan.state, self.state),
            ("link_state", plan.link_state, self.link_state),
            ("inbox", plan.message, self.inbox),
            ("link_inbox", plan.link_message, self.link_inbox),
        ):
            for name, span in layout.spans.items():
                arrays[f"{group}.{stored_as.get(name, name)}"] = rows[:, span]
        return arrays

    def restore(self, stored: Mapping[str, Any]) -> None:
        restore_arrays(self.snapshot(), stored)


def is_silent(outbox: Floats, row: int, width: int) -> bool:
    """A mark of silence, if a message has one, follows its `width` numbers."""
    return bool(outbox.shape[1] > width and outbox[row, width] != 0.0)


def accept(inboxes: Inboxes, link: int, sent: int) -> bool:
    """The newest message wins: mark it as arrived, unless it is older than the last heard."""
    arrived, sent_in = inboxes.arrived, inboxes.sent_in
    if sent <= sent_in[link]:
        return False
    arrived[link], sent_in[link] = True, sent
    return True


def hear(inboxes: Inboxes, link: int, sent: int, numbers: Floats) -> None:
    inbox, link_inbox, width = inboxes.inbox, inboxes.link_inbox, inboxes.width
    if accept(inboxes, link, sent):
        for entry in range(width):
            inbox[link, entry] = numbers[entry]
        for entry in range(len(numbers) - width):
            link_inbox[link, entry] = numbers[width + entry]


def _aligned_zeros(shapes: Sequence[tuple[int, ...]], what: str) -> list[Floats]:
    """Each begins on a cache line. They share one allocation, which is quicker."""
    sizes = [math.prod(shape) for shape in shapes]
    require_memory(8 * sum(sizes), what)
    space, arrays = np.zeros(sum(sizes) + 8 * (len(sizes) + 1)), []
    start = -space.ctypes.data % 64 // 8
    for shape, size in zip(shapes, sizes, strict=True):
        arrays.append(space[start : start + size].reshape(shape))
        start += size + -size % 8
    return arrays


def restore_arrays(live: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    for name, array in live.items():
        if name not in stored or stored[name].shape != array.shape:
            raise InputError(
                f"The checkpoint does not fit this run: its {name} is missing or has another "
                "shape. If the algorithm is your own, restore the code that wrote the checkpoint."
            )
        array[...] = stored[name]
