"""Carries messages over faulty links. Each fate depends on the seed, the link and the round."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.types import Ints
from saddlenet._engine.faults import Faults
from saddlenet._engine.links.base import Links, Traffic
from saddlenet._engine.links.lying import Lies
from saddlenet._engine.links.timetabled import Switchboard
from saddlenet._engine.memory import Memory, hear
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.linalg.random import Key, seed_key, subkey, uniform

_LINKS, _SLEEP = 3, 4
LOST = -1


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
        self._link_source = wiring.source if wiring.link_source is None else wiring.link_source
        self._awake = np.ones(len(names), np.bool_)
        self._side = np.zeros(len(names), np.int64)
        # What is on its way, by the round it was sent in modulo `depth`, and the round it is due.
        self.travelling = np.zeros((wiring.links, depth, block.program.message_numbers))
        self.due = np.full((wiring.links, depth), LOST)
        self.failing = np.zeros(wiring.links, np.bool_)
        self.counts = np.zeros((wiring.links, 2), np.int64)  # messages sent, and lost
        recover = 1 - faults.drop if faults.burst == 1 or faults.drop == 1 else 1 / faults.burst
        fail = faults.drop * recover / (1 - faults.drop) if faults.drop < 1 else 1.0
        self._chances = faults.drop, fail, 1 - recover
        self.spoke = np.zeros(wiring.links, np.bool_)  # whether each link's far end just sent
        self._lies = None
        if faults.liars:
            lies = np.isin(np.arange(len(names)), faults.honest(names), invert=True)
            ends = wiring.senders, self._receivers
            self._lies = Lies(faults, seed, lies, ends, block.program.message_numbers)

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
        block, wiring, half = self.memory, self.memory.wiring, round_ % 2
        if self._partitions:
            self._side[:] = 0
            for number, spell in enumerate(self._partitions):
                if spell.first <= round_ <= spell.last:
                    self._side[spell.agents] += 2 ** (number % 62)
        compiled(_post)(
            (self._keys[0], block.exchange),
            round_,
            self._chances,
            self.faults.both_ways,
            self.faults.quantise,
            (wiring.senders, self._receivers, wiring.source, self._link_source),
            (self._awake, self._side, self.failing, self.switches.hears, self.spoke),
            (block.outbox[half], block.link_outbox[half], block.inboxes[-1]),
            (self.travelling, self.due, self.counts),
        )
        if self._lies:
            self._lies.tell(block.tick(round_), self.travelling[:, round_ % self.due.shape[1]])

    def deliver(self, round_: int) -> None:
        post = self.travelling, self.due, self.counts
        compiled(_deliver)(round_, self._receivers, self._awake, post, self.memory.inboxes)

    def traffic(self, rounds: int) -> Traffic:
        numbers, (sent, lost) = self.memory.program.message_numbers, self.counts.sum(axis=0)
        size = self.faults.bytes_per_number * numbers
        return Traffic(sent, lost, size * sent) if size else Traffic()

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("travelling", "due", "failing", "counts")}


def _wake(key: Key, round_: int, sleep: float, awake: Any) -> None:
    for agent in range(len(awake)):
        awake[agent] = uniform(subkey(key, agent), round_) >= sleep


def _post(
    draws: tuple[Key, int],
    round_: int,
    chances: tuple[float, float, float],
    both_ways: bool,
    bits: int,
    ends: Any,
    conditions: Any,
    outboxes: Any,
    post: Any,
) -> None:
    senders, receivers, source, link_source = ends
    awake, side, failing, is_open, spoke = conditions
    key, exchange = draws
    if exchange:
        key = subkey(key, -1 - exchange)
    outbox, link_outbox, width = outboxes
    travelling, due, counts = post
    depth, link_width = due.shape[1], travelling.shape[2] - width
    slot = round_ % depth
    for k in range(len(senders)):
        sender, receiver = senders[k], receivers[k]
        own = subkey(subkey(subkey(key, sender), receiver), round_)
        fate = own
        if both_ways:
            fate = subkey(subkey(subkey(key, min(sender, receiver)), max(sender, receiver)), round_)
        # A two-state Markov chain (Gilbert's model), which starts in its steady state.
        chance = (
            chances[0] if round_ == 1 and not exchange else chances[2] if failing[k] else chances[1]
        )
        failing[k] = uniform(fate, 0) < chance
        due[k, slot], spoke[k] = LOST, False
        if not (awake[sender] and is_open[k]):
            continue
        # A mark of silence, if the message has one, follows its numbers.
        if outbox.shape[1] > width and outbox[source[k], width]:
            continue
        if link_outbox.shape[1] > link_width and link_outbox[link_source[k], link_width]:
            continue
        spoke[k] = True
        counts[k, 0] += 1
        if failing[k] or side[sender] != side[receiver]:
            counts[k, 1] += 1
        else:
            due[k, slot] = round_ + int(uniform(own, 1) * depth)
        for entry in range(width):
            travelling[k, slot, entry] = outbox[source[k], entry]
        for entry in range(link_width):
            travelling[k, slot, width + entry] = link_outbox[link_source[k], entry]
        if bits:
            for entry in range(travelling.shape[2]):
                # Rounding up by chance keeps the mean.
                fraction, exponent = math.frexp(travelling[k, slot, entry])
                level = np.floor(fraction * 2.0**bits + uniform(own, 2 + entry))
                travelling[k, slot, entry] = math.ldexp(level, exponent - bits)


def _deliver(round_: int, receivers: Ints, awake: Any, post: Any, inboxes: Any) -> None:
    travelling, due, counts = post
    depth, arrived = due.shape[1], inboxes[2]
    for k in range(len(receivers)):
        arrived[k] = False
        for sent in range(round_, max(0, round_ - depth), -1):
            if due[k, sent % depth] != round_:
                continue
            if awake[receivers[k]]:
                hear(inboxes, k, sent, travelling[k, sent % depth])
            else:
                counts[k, 1] += 1
