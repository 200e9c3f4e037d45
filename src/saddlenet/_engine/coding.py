"""Compressed messages with error feedback, for simulated links and real ones alike.

Both ends of a link keep a copy of the sender's message, and a packet moves that copy toward the
message. What a packet leaves out stays in the difference, and goes into a later one.

A packet is the floats of each vector in turn, and then the bits of each. Single numbers go as they
are. A whole message is longer than a packet, so its length tells the two apart. Where a message has
a symmetric matrix M, the receiver weighs its vectors by M, so a copy must be near in M's norm.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Bools, Floats, Ints
from saddlenet._engine.compression import LARGEST, ROUNDED, Compression
from saddlenet._engine.memory import Inboxes, Memory, accept, is_silent
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.compiler.layout import Part
from saddlenet._kernels.linalg.random import Key, seed_key, subkey, uniform

_PLACES = 11  # keeps these draws apart from the others under one seed
# What whole messages add to the packets' bytes by default, on sound links and on faulty ones.
_REFRESH_SHARES = 0.1, 0.5
LENGTH, FLOATS, BITS = range(3)  # a vector's row: its length, and what it takes in a packet
GIVEN, HELD_BACK = range(2)  # a link's counts: messages, and packets since the last whole one
STALE = 1.25  # the factor by which an entry of M's diagonal may move before it is sent again


class Metric(NamedTuple):
    start: int  # M's place in a message
    side: int
    full: bool  # or only a diagonal


class Code(NamedTuple):
    """All that is fixed about a link's packets."""

    method: int
    vectors: Ints
    key: Key
    metric: Metric
    refresh: int
    faulty: bool
    cost: int  # of a whole message, in packets: so many held back pay for one


class Coder:
    """The copies at a block's end of each link: of what it was told, and of what it has said."""

    def __init__(
        self, compression: Compression, seed: int, memory: Memory, faulty: bool = False
    ) -> None:
        self.memory, program, links = memory, memory.program, memory.wiring.links
        plan, numbers = program.blueprint, program.message_numbers
        parts = [
            part
            for layout in (plan.message, plan.link_message)
            for part in layout.parts[: len(layout.parts) - layout.silent]
        ]
        self.vectors = _vectors(parts, compression)
        lengths = self.vectors[:, LENGTH]
        floats, bits = self.vectors[:, FLOATS:].sum(axis=0).tolist()
        self.whole_bytes, self.packet_bytes = 8 * numbers, 8 * floats + math.ceil(bits / 8)
        refresh = compression.refresh
        if self.packet_bytes >= self.whole_bytes:
            refresh = 1
        elif refresh is None:
            refresh = math.ceil(self.whole_bytes / self.packet_bytes / _REFRESH_SHARES[faulty])
        metric = metric_of(parts)
        # A vector that a matrix weighs is heard as the copy has it, like an old message.
        gain = compression.gain or (
            0.0 if metric.side else compression.safe_gain(program.dimension)
        )
        self._gains = np.repeat(
            np.where(self.vectors[:, BITS] * (refresh != 1), gain, 0.0), lengths
        )
        key, cost = seed_key(seed, _PLACES), math.ceil(self.whole_bytes / max(self.packet_bytes, 1))
        self.code = Code(compression.method, self.vectors, key, metric, refresh, faulty, cost)
        self.held, self.given = np.zeros((2, links, numbers))  # the far end's message, and ours
        self.said = np.zeros((links, memory.inboxes.width))  # our last message, in full
        self.given_count = np.zeros((links, 2), np.int64)
        self.whole_in = np.zeros(links, np.int64)  # the round of the last whole message held
        self.packets = np.zeros((links, numbers))
        self.whole = np.zeros(links, np.bool_)
        wiring = memory.wiring
        self.rows = np.repeat(np.arange(wiring.agents), np.diff(wiring.first_link))

    def speak(self, round_: int, speaks: Bools) -> None:
        """Fill `packets` and `whole` with this round's messages, on the links that `speaks`."""
        memory, half = self.memory, round_ % 2
        boxes = memory.outbox[half], memory.link_outbox[half], self.rows
        compiled(_gather)(*boxes, speaks, self.packets, self.said)
        self.encode(round_, speaks, self.packets, self.whole, self.given, self.given_count)

    def encode(
        self, round_: int, speaks: Bools, rows: Floats, whole: Bools, copies: Floats, counts: Ints
    ) -> None:
        """Turn each message in `rows` into its packet, and bring the sender's copy along.

        A link whose packet would mislead the receiver stays silent, and is cleared in `speaks`.
        """
        tick = self.memory.tick(round_)
        compiled(_encode_all)(self.code, tick, speaks, rows, whole, copies, counts)

    def take(self, sent: Ints, packets: Floats, whole: Bools) -> None:
        """Apply each link's packet, from the round `sent`. 0 means none."""
        state = self.held, self.whole_in, self.memory.inboxes
        compiled(_take)(self.code, sent, packets, whole, *state)

    def present(self) -> None:
        """Fill the inboxes from the copies.

        A neighbour is heard as one's own message, plus `gain` times the difference between the
        two copies. Both ends see that same difference, so averaging keeps the network's mean.
        """
        copies = self.held, self.given, self.said, self.given_count
        compiled(_present)(*copies, self._gains, self.memory.inboxes)

    def snapshot(self) -> Arrays:
        names = ("held", "given", "said", "given_count", "whole_in")
        return {name: getattr(self, name) for name in names}


def _vectors(parts: Sequence[Part], compression: Compression) -> Ints:
    """A row for each vector: its length, and the floats and bits that it takes in a packet."""
    rows = []
    for part in parts:
        length = part.shape[-1] if part.shape else 1
        floats, bits = compression.floats_and_bits(length)
        if part.packing == "left out":
            floats, bits = 0, 0
        elif part.packing == "in full" or 64 * floats + bits >= 64 * length:
            floats, bits = length, 0
        rows += [(length, floats, bits)] * math.prod(part.shape[:-1])  # a matrix goes row by row
    return np.array(rows, np.int64).reshape(-1, 3)


def _gather(
    outbox: Floats, link_outbox: Floats, agents: Ints, speaks: Bools, rows: Floats, said: Floats
) -> None:
    """A link that was to speak does not where its message has a mark of silence."""
    width = said.shape[1]
    link_width = rows.shape[1] - width
    for k in range(len(rows)):
        if is_silent(outbox, agents[k], width) or is_silent(link_outbox, k, link_width):
            speaks[k] = False
        if speaks[k]:
            for entry in range(width):
                rows[k, entry] = said[k, entry] = outbox[agents[k], entry]
            for entry in range(link_width):
                rows[k, width + entry] = link_outbox[k, entry]


def _encode_all(
    code: Code,
    tick: int,
    speaks: Bools,
    rows: Floats,
    whole: Bools,
    copies: Floats,
    counts: Ints,
) -> None:
    method, vectors, key, metric = code.method, code.vectors, subkey(code.key, tick), code.metric
    packet, scratch = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for k in range(len(rows)):
        if not speaks[k]:
            continue
        whole[k] = _is_due_whole(code, counts[k]) or is_stale(metric, rows[k], copies[k])
        counts[k, GIVEN] += 1
        if whole[k]:
            counts[k, HELD_BACK] = 0
        else:
            _encode(method, vectors, key, rows[k], copies[k], scratch, packet)
            if metric.side:
                for entry in range(len(packet)):
                    scratch[entry] = copies[k, entry]
                _decode(method, vectors, packet, whole[k], scratch)
                if misleads(metric, vectors, rows[k], copies[k], scratch):
                    speaks[k] = False
                    counts[k, HELD_BACK] += 1
                    continue
            for entry in range(len(packet)):
                rows[k, entry] = packet[entry]
        _decode(method, vectors, rows[k], whole[k], copies[k])


def _is_due_whole(code: Code, counts: Ints) -> bool:
    given, refresh = counts[GIVEN], code.refresh
    # Models move most at the start, and so a loss costs most then.
    early = code.faulty and given < refresh and given & (given - 1) == 0
    regular = given == 0 or (refresh > 0 and given % refresh == 0)
    return bool(early or regular or counts[HELD_BACK] >= code.cost)


def _encode(
    method: int,
    vectors: Ints,
    key: Key,
    message: Floats,
    copy: Floats,
    scores: Floats,
    packet: Floats,
) -> None:
    packet[:] = 0.0
    octets, first, at, bit = packet.view(np.uint8), 0, 0, _first_bit(vectors)
    for vector in range(len(vectors)):
        length, floats, bits = _sizes(vectors, vector)
        if not bits:
            for entry in range(floats):
                packet[at + entry] = message[first + entry]
        elif method == ROUNDED:
            width, span = bits // length, 0.0
            for entry in range(first, first + length):
                span = max(span, abs(message[entry] - copy[entry]))
            packet[at] = span
            for entry in range(length):
                share = 0.5 + 0.5 * (message[first + entry] - copy[first + entry]) / span
                level = min(int(share * 2**width), 2**width - 1) if 0.0 < share <= 1.0 else 0
                _put(octets, bit + entry * width, width, level)
        else:
            for entry in range(length):
                gap = abs(message[first + entry] - copy[first + entry])
                scores[entry] = gap if method == LARGEST else uniform(key, first + entry)
            for turn in range(floats):
                place = 0
                for entry in range(1, length):
                    if scores[entry] > scores[place]:
                        place = entry
                scores[place], packet[at + turn] = -1.0, message[first + place]
                _put(octets, bit + turn * (bits // floats), bits // floats, place)
        first, at, bit = first + length, at + floats, bit + bits


def _decode(method: int, vectors: Ints, packet: Floats, whole: bool, copy: Floats) -> None:
    octets, first, at, bit = packet.view(np.uint8), 0, 0, _first_bit(vectors)
    for vector in range(len(vectors)):
        length, floats, bits = _sizes(vectors, vector)
        if whole or not bits:
            for entry in range(length if whole else floats):
                copy[first + entry] = packet[(first if whole else at) + entry]
        elif method == ROUNDED:
            width = bits // length
            for entry in range(length):
                level = _get(octets, bit + entry * width, width)
                copy[first + entry] += packet[at] * ((2 * level + 1) / 2**width - 1.0)
        else:
            for turn in range(floats):
                place = _get(octets, bit + turn * (bits // floats), bits // floats)
                copy[first + min(place, length - 1)] = packet[at + turn]
        first, at, bit = first + length, at + floats, bit + bits


def _sizes(vectors: Ints, vector: int) -> tuple[int, int, int]:
    return vectors[vector, LENGTH], vectors[vector, FLOATS], vectors[vector, BITS]


def _first_bit(vectors: Ints) -> int:
    floats = 0
    for vector in range(len(vectors)):
        floats += vectors[vector, FLOATS]
    return 64 * floats


def _put(octets: NDArray[np.uint8], first: int, width: int, value: int) -> None:
    for bit in range(width):
        octets[(first + bit) >> 3] |= ((value >> bit) & 1) << ((first + bit) & 7)


def _get(octets: NDArray[np.uint8], first: int, width: int) -> int:
    value = 0
    for bit in range(width):
        value |= ((int(octets[(first + bit) >> 3]) >> ((first + bit) & 7)) & 1) << bit
    return value


def _take(
    code: Code,
    sent: Ints,
    packets: Floats,
    whole: Bools,
    held: Floats,
    whole_in: Ints,
    inboxes: Inboxes,
) -> None:
    for k in range(len(sent)):
        if not (whole[k] or whole_in[k]):  # there is no copy to apply it to yet
            continue
        if accept(inboxes, k, sent[k]):
            _decode(code.method, code.vectors, packets[k], whole[k], held[k])
            if whole[k]:
                whole_in[k] = sent[k]


def _present(
    held: Floats, given: Floats, said: Floats, counts: Ints, gains: Floats, inboxes: Inboxes
) -> None:
    inbox, link_inbox, width = inboxes.inbox, inboxes.link_inbox, inboxes.width
    for k in range(len(held)):
        for entry in range(width):
            inbox[k, entry] = held[k, entry]
            if gains[entry] and counts[k, GIVEN]:
                inbox[k, entry] = said[k, entry] + gains[entry] * (held[k, entry] - given[k, entry])
        for entry in range(width, held.shape[1]):
            link_inbox[k, entry - width] = held[k, entry]


def metric_of(parts: Sequence[Part]) -> Metric:
    """The first symmetric matrix of a message. With none, its side is 0."""
    start = 0
    for part in parts:
        if part.side:
            return Metric(start, part.side, part.shape[-1] > part.side)
        start += math.prod(part.shape)
    return Metric(0, 0, False)


def is_stale(metric: Metric, message: Floats, copy: Floats) -> bool:
    place, side, full = metric.start, metric.side, metric.full
    for row in range(side):
        now, then = abs(message[place]), abs(copy[place])
        if max(now, then) > STALE * min(now, then):
            return True
        place += side - row if full else 1
    return False


def misleads(metric: Metric, vectors: Ints, message: Floats, before: Floats, after: Floats) -> bool:
    """Whether a packet would move the copy of a compressed vector away from the message."""
    first = 0
    for vector in range(len(vectors)):
        length = vectors[vector, LENGTH]
        if vectors[vector, BITS] and length % metric.side == 0:
            growth = 0.0
            for row in range(first, first + length, metric.side):  # a stacked vector has several
                growth += _square(metric, message, after, row) - _square(
                    metric, message, before, row
                )
            if growth > 0.0:
                return True
        first += length
    return False


def _square(metric: Metric, message: Floats, copy: Floats, first: int) -> float:
    """eᵀMe, where e is the error of the copy's vector that starts at `first`."""
    place, side, full = metric.start, metric.side, metric.full
    total = 0.0
    for row in range(first, first + side):
        along = -0.5 * message[place] * (message[row] - copy[row])
        for column in range(row, first + side if full else row + 1):
            along += message[place] * (message[column] - copy[column])
            place += 1
        total += 2.0 * along * (message[row] - copy[row])
    return total
