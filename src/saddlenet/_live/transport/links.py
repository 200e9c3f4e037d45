"""The links seam over sockets: messages as bytes, held until their round comes.

`SocketLinks` carries a message's numbers as they are. `CodedLinks` carries compressed packets.
"""

from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats
from saddlenet._engine.coding import Coder
from saddlenet._engine.compression import Compression
from saddlenet._engine.links import Links
from saddlenet._engine.memory import Memory
from saddlenet._live.transport import wire

_HELD = 8  # rounds of messages kept from a neighbour that is ahead


class Heard(NamedTuple):
    numbers: Floats
    whole: bool = True  # or a compressed packet


class SocketLinks(Links):
    """A silent round's payload is empty. It still goes out, so that the neighbour need not wait."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self.held: list[dict[int, Heard | None]] = [{} for _ in range(memory.wiring.links)]
        self.counts = np.zeros((len(self.held), 2), np.int64)  # messages sent, and rounds missed

    def payload(self, k: int, round_: int) -> bytes:
        """What link k carries in one of the last two rounds sent."""
        return wire.as_bytes(self.memory.outgoing(0, k, round_))

    def take(self, k: int, round_: int, payload: memoryview) -> None:
        """Raises `wire.Dropped` if the payload is unusable."""
        held, count = self.held[k], self.memory.program.message_numbers
        held[round_] = self._unpacked(payload) if len(payload) or not count else None
        if len(held) > _HELD:
            del held[min(held)]

    def _unpacked(self, payload: memoryview) -> Heard:
        return Heard(wire.as_numbers(payload, self.memory.program.message_numbers))

    def _hear(self, k: int, sent: int, message: Heard) -> None:
        self.memory.hear(k, sent, message.numbers)

    def forget(self, k: int) -> None:
        """Link k has a new process at its far end, which may be in an earlier round."""
        self.held[k].clear()

    def post(self, round_: int) -> None:
        for k in range(len(self.held)):
            self.counts[k, 0] += self.memory.outgoing(0, k, round_) is not None

    def deliver(self, round_: int) -> None:
        self.memory.arrived[:] = False
        for k, held in enumerate(self.held):
            due = {sent: held.pop(sent) for sent in sorted(held) if sent <= round_}
            for sent, message in due.items():
                if message is not None:
                    self._hear(k, sent, message)
            self.counts[k, 1] += not (self.memory.arrived[k] or round_ in due)

    def snapshot(self) -> Arrays:
        return {"counts": self.counts}


class CodedLinks(SocketLinks):
    """A packet changes the copy at its far end, so each is applied once, and in its turn."""

    def __init__(self, compression: Compression, lockstep: bool, memory: Memory) -> None:
        super().__init__(memory)
        self._lockstep, links = lockstep, len(self.held)
        self.coder = Coder(compression, memory.wiring.seed, memory, faulty=not lockstep)
        self._packets = np.zeros((links, 2, memory.program.message_numbers))  # the last two rounds'
        self._sizes = np.zeros((links, 2), np.int64)
        self._wholes = np.zeros(links, np.int64)

    def post(self, round_: int) -> None:
        coder, speaks = self.coder, np.ones(len(self.held), np.bool_)
        coder.speak(round_, speaks)
        self.counts[:, 0] += speaks
        self._wholes += speaks & coder.whole
        self._packets[:, round_ % 2] = coder.packets
        sizes = np.where(coder.whole, coder.whole_bytes, coder.packet_bytes)
        self._sizes[:, round_ % 2] = sizes * speaks

    def payload(self, k: int, round_: int) -> bytes:
        return bytes(self._packets[k, round_ % 2].data)[: int(self._sizes[k, round_ % 2])]

    def _unpacked(self, payload: memoryview) -> Heard:
        coder = self.coder
        if len(payload) != coder.packet_bytes or len(payload) == coder.whole_bytes:
            return super()._unpacked(payload)
        floats = int(coder.vectors[:, 1].sum())
        wire.as_numbers(payload[: 8 * floats], floats)
        return Heard(np.frombuffer(bytes(payload).ljust(coder.whole_bytes, b"\0")), whole=False)

    def _hear(self, k: int, sent: int, message: Heard) -> None:
        rounds, packets = np.zeros(len(self.held), np.int64), np.zeros_like(self.coder.packets)
        rounds[k], packets[k] = sent, message.numbers
        self.coder.take(rounds, packets, np.full(len(rounds), message.whole))

    def deliver(self, round_: int) -> None:
        super().deliver(round_)
        self.coder.present()

    def forget(self, k: int) -> None:
        super().forget(k)
        if not self._lockstep:  # its copy may be an old one, so the next message goes whole
            self.coder.given_count[k] = 0

    def snapshot(self) -> Arrays:
        own = {"packets": self._packets, "sizes": self._sizes, "wholes": self._wholes}
        return super().snapshot() | own | prefixed("coder", self.coder.snapshot())
