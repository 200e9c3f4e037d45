"""Simulated links that lose, delay, falsify or compress messages.

Each message's fate depends on the seed, the link and the round alone. `FaultyLinks` carries the
messages, `Lies` changes the liars' on their way, and `CompressedLinks` carries packets instead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Bools, Floats, Int32s, Ints
from saddlenet._engine.coding import Coder
from saddlenet._engine.compression import Compression
from saddlenet._engine.faults import LIE_SIZES, Faults
from saddlenet._engine.links import Links, Switchboard, Traffic
from saddlenet._engine.memory import Inboxes, Memory, hear, is_silent
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.linalg.random import Key, normal, seed_key, subkey, uniform

_LINKS, _SLEEP, _NOISE, _DIRECTION = 3, 4, 12, 13  # keep these draws apart under one seed
LOST = -1


class Chances(NamedTuple):
    """That a link fails: a two-state Markov chain (Gilbert's model), begun in its steady state."""

    at_first: float
    after_success: float
    after_failure: float
    both_ways: bool


class LinkEnds(NamedTuple):
    """Each link's two ends, and the rows of the outboxes that it carries."""

    senders: Int32s
    receivers: Ints
    source: Int32s
    link_source: Int32s


class Conditions(NamedTuple):
    awake: Bools  # by agent, as is the side of any partition
    side: Ints
    failing: Bools  # by link, as are the others
    is_open: Bools
    spoke: Bools


class InTransit(NamedTuple):
    travelling: Floats
    due: Ints
    counts: Ints


class FaultyLinks(Links):
    def __init__(
        self, faults: Faults, seed: int, names: Sequence[str], switches: Switchboard, block: Memory
    ) -> None:
        super().__init__(block)
        self.faults, self.switches, self.changing = faults, switches, switches.changing
        self._away, self._partitions = (faults.spells(key, names) for key in ("away", "partition"))
        self._keys = seed_key(seed, _LINKS), seed_key(seed, _SLEEP)
        wiring, depth = block.wiring, faults.delay + 1
        degrees = np.diff(wiring.first_link)
        self._receivers = wiring.first_agent + np.repeat(np.arange(wiring.agents), degrees)
        link_source = wiring.source if wiring.link_source is None else wiring.link_source
        self._awake = np.ones(len(names), np.bool_)
        self._side = np.zeros(len(names), np.int64)
        # What is on its way, by the round it was sent in modulo `depth`, and the round it is due.
        self.travelling = np.zeros((wiring.links, depth, block.program.message_numbers))
        self.due = np.full((wiring.links, depth), LOST)
        self.failing = np.zeros(wiring.links, np.bool_)
        self.counts = np.zeros((wiring.links, 2), np.int64)  # messages sent, and lost
        recover = 1 - faults.drop if faults.burst == 1 or faults.drop == 1 else 1 / faults.burst
        fail = faults.drop * recover / (1 - faults.drop) if faults.drop < 1 else 1.0
        self._chances = Chances(faults.drop, fail, 1 - recover, faults.both_ways)
        self.spoke = np.zeros(wiring.links, np.bool_)  # whether each link's far end just sent
        self._routes = LinkEnds(wiring.senders, self._receivers, wiring.source, link_source)
        self._now = Conditions(self._awake, self._side, self.failing, switches.hears, self.spoke)
        self._transit = InTransit(self.travelling, self.due, self.counts)
        self._lies = Lies(faults, seed, names, self._routes, block) if faults.liars else None

    def open(self, round_: int) -> None:
        self.switches.turn_to(round_)
        if not (self.faults.sleep or self._away):
            return
        compiled(_wake)(self._keys[1], round_, self.faults.sleep, self._awake)
        for spell in self._away:
            if spell.first <= round_ <= spell.last:
                self._awake[spell.agents] = False
        low = self.memory.wiring.first_agent
        self.memory.awake[round_ % 2] = self._awake[low : low + self.memory.wiring.agents]

    def post(self, round_: int) -> None:
        block, half = self.memory, round_ % 2
        if self._partitions:
            self._side[:] = 0
            for number, spell in enumerate(self._partitions):
                if spell.first <= round_ <= spell.last:
                    self._side[spell.agents] += 2 ** (number % 62)
        draws = self._keys[0], block.exchange, round_, self._chances, self.faults.quantise
        boxes = block.outbox[half], block.link_outbox[half], block.inboxes.width
        compiled(_post)(*draws, *boxes, self._routes, self._now, self._transit)
        if self._lies:
            self._lies.tell(block.tick(round_), self.travelling[:, round_ % self.due.shape[1]])

    def deliver(self, round_: int) -> None:
        compiled(_deliver)(round_, self._receivers, self._awake, self._transit, self.memory.inboxes)

    def traffic(self, rounds: int) -> Traffic:
        numbers, (sent, lost) = self.memory.program.message_numbers, self.counts.sum(axis=0)
        size = self.faults.bytes_per_number * numbers
        return Traffic(sent, lost, size * sent) if size else Traffic()

    def snapshot(self) -> Arrays:
        return {name: getattr(self, name) for name in ("travelling", "due", "failing", "counts")}


def _wake(key: Key, round_: int, sleep: float, awake: Bools) -> None:
    for agent in range(len(awake)):
        awake[agent] = uniform(subkey(key, agent), round_) >= sleep


def _post(
    key: Key,
    exchange: int,
    round_: int,
    chances: Chances,
    bits: int,
    outbox: Floats,
    link_outbox: Floats,
    width: int,
    routes: LinkEnds,
    now: Conditions,
    transit: InTransit,
) -> None:
    if exchange:
        key = subkey(key, -1 - exchange)
    travelling, due, counts = transit.travelling, transit.due, transit.counts
    depth, link_width = due.shape[1], travelling.shape[2] - width
    slot = round_ % depth
    for k in range(len(due)):
        sender, receiver = routes.senders[k], routes.receivers[k]
        row, link_row = routes.source[k], routes.link_source[k]
        own = subkey(subkey(subkey(key, sender), receiver), round_)
        fate = own
        if chances.both_ways:
            fate = subkey(subkey(subkey(key, min(sender, receiver)), max(sender, receiver)), round_)
        chance = chances.after_failure if now.failing[k] else chances.after_success
        opening = round_ == 1 and not exchange
        now.failing[k] = uniform(fate, 0) < (chances.at_first if opening else chance)
        due[k, slot] = LOST
        quiet = is_silent(outbox, row, width) or is_silent(link_outbox, link_row, link_width)
        now.spoke[k] = now.awake[sender] and now.is_open[k] and not quiet
        if not now.spoke[k]:
            continue
        counts[k, 0] += 1
        if now.failing[k] or now.side[sender] != now.side[receiver]:
            counts[k, 1] += 1
        else:
            due[k, slot] = round_ + int(uniform(own, 1) * depth)
        for entry in range(width):
            travelling[k, slot, entry] = outbox[row, entry]
        for entry in range(link_width):
            travelling[k, slot, width + entry] = link_outbox[link_row, entry]
        if bits:
            for entry in range(travelling.shape[2]):
                # Rounding up by chance keeps the mean.
                fraction, exponent = math.frexp(travelling[k, slot, entry])
                level = np.floor(fraction * 2.0**bits + uniform(own, 2 + entry))
                travelling[k, slot, entry] = math.ldexp(level, exponent - bits)


def _deliver(
    round_: int, receivers: Ints, awake: Bools, transit: InTransit, inboxes: Inboxes
) -> None:
    travelling, due, counts = transit.travelling, transit.due, transit.counts
    depth, arrived = due.shape[1], inboxes.arrived
    for k in range(len(receivers)):
        arrived[k] = False
        for sent in range(round_, max(0, round_ - depth), -1):
            if due[k, sent % depth] != round_:
                continue
            if awake[receivers[k]]:
                hear(inboxes, k, sent, travelling[k, sent % depth])
            else:
                counts[k, 1] += 1


class Lies:
    """What liars put in place of their messages. Among themselves they tell the truth."""

    def __init__(
        self, faults: Faults, seed: int, names: Sequence[str], routes: LinkEnds, block: Memory
    ) -> None:
        lies = np.isin(np.arange(len(names)), faults.honest(names), invert=True)
        senders, receivers, numbers = (
            routes.senders,
            routes.receivers,
            block.program.message_numbers,
        )
        self._kind, self._size = faults.lie, faults.lie_size or LIE_SIZES[faults.lie]
        self._links = np.flatnonzero(lies[senders] & ~lies[receivers])
        self._senders = senders[self._links].astype(np.int64)
        self._key, self._noise = seed_key(seed, _NOISE), np.zeros((len(self._links), numbers))
        # All liars drift the same way, so that their pulls add up.
        self._direction = np.random.default_rng([seed, _DIRECTION]).choice([-1.0, 1.0], numbers)

    def tell(self, tick: int, messages: Floats) -> None:
        """Change the messages, which have a row for each link."""
        if self._kind == "flip":
            messages[self._links] *= -self._size
        elif self._kind == "huge":
            messages[self._links] = self._size
        elif self._kind == "drift":
            messages[self._links] += self._size * self._direction
        else:
            compiled(_draw)(self._key, tick, self._senders, self._noise)
            messages[self._links] += self._size * self._noise


def _draw(key: Key, tick: int, senders: Ints, noise: Floats) -> None:
    for row in range(len(senders)):
        own = subkey(subkey(key, senders[row]), tick)
        for entry in range(noise.shape[1]):
            noise[row, entry] = normal(own, entry)


class CompressedLinks(FaultyLinks):
    """A link's row stands for its receiver, and works out the sender's packets as well.

    So ranks trade whole messages as usual, and both reach the same copies.
    """

    def __init__(
        self,
        compression: Compression,
        faults: Faults,
        seed: int,
        names: Sequence[str],
        switches: Switchboard,
        block: Memory,
    ) -> None:
        super().__init__(faults, seed, names, switches, block)
        self.coder = Coder(compression, seed, block, faults.loses_messages)
        links, depth, numbers = self.travelling.shape
        self.far_copy, self.far_count = np.zeros((links, numbers)), np.zeros((links, 2), np.int64)
        self.whole = np.zeros((links, depth), np.bool_)
        self.wholes = np.zeros(links, np.int64)

    def post(self, round_: int) -> None:
        super().post(round_)
        slot = round_ % self.due.shape[1]
        self.coder.speak(round_, self._awake[self._receivers] & self.switches.tells)
        packets, whole = self.travelling[:, slot].copy(), np.zeros_like(self.spoke)
        offered = self.spoke.copy()
        self.coder.encode(round_, self.spoke, packets, whole, self.far_copy, self.far_count)
        held_back = offered & ~self.spoke
        self.counts[:, 0] -= held_back
        self.counts[:, 1] -= held_back & (self.due[:, slot] == LOST)
        self.due[held_back, slot] = LOST
        self.travelling[:, slot], self.whole[:, slot] = packets, whole
        self.wholes += whole

    def deliver(self, round_: int) -> None:
        depth, awake = self.due.shape[1], self._awake[self._receivers]
        self.memory.arrived[:] = False
        for sent in range(max(1, round_ - depth + 1), round_ + 1):
            due = self.due[:, sent % depth] == round_
            self.counts[:, 1] += due & ~awake
            packets = np.ascontiguousarray(self.travelling[:, sent % depth])
            whole = np.ascontiguousarray(self.whole[:, sent % depth])
            self.coder.take(sent * (due & awake), packets, whole)
        self.coder.present()

    def traffic(self, rounds: int) -> Traffic:
        sent, lost, _ = super().traffic(rounds)
        coder, wholes = self.coder, self.wholes.sum()
        return Traffic(
            sent, lost, wholes * coder.whole_bytes + (sent - wholes) * coder.packet_bytes
        )

    def snapshot(self) -> Arrays:
        own = {name: getattr(self, name) for name in ("far_copy", "far_count", "whole", "wholes")}
        return super().snapshot() | own | prefixed("coder", self.coder.snapshot())
