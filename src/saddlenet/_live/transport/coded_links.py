"""Socket links that carry compressed packets in place of messages."""

from typing import Any

import numpy as np

from saddlenet._base.storage import prefixed
from saddlenet._base.types import Floats
from saddlenet._engine.compression import Compression
from saddlenet._engine.links.coding import Coder
from saddlenet._engine.memory import Memory
from saddlenet._live.transport import wire
from saddlenet._live.transport.socket_links import SocketLinks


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

    def _unpacked(self, payload: memoryview) -> Any:
        coder = self.coder
        if len(payload) != coder.packet_bytes or len(payload) == coder.whole_bytes:
            return super()._unpacked(payload), True
        floats = int(coder.vectors[:, 1].sum())
        wire.as_numbers(payload[: 8 * floats], floats)
        return np.frombuffer(bytes(payload).ljust(coder.whole_bytes, b"\0")), False

    def _hear(self, k: int, sent: int, message: tuple[Floats, bool]) -> None:
        rounds, packets = np.zeros(len(self.held), np.int64), np.zeros_like(self.coder.packets)
        rounds[k], packets[k] = sent, message[0]
        self.coder.take(rounds, packets, np.full(len(rounds), message[1]))

    def deliver(self, round_: int) -> None:
        super().deliver(round_)
        self.coder.present()

    def forget(self, k: int) -> None:
        super().forget(k)
        if not self._lockstep:  # its copy may be an old one, so the next message goes whole
            self.coder.given_count[k] = 0

    def snapshot(self) -> dict[str, Any]:
        own = {"packets": self._packets, "sizes": self._sizes, "wholes": self._wholes}
        return super().snapshot() | own | prefixed("coder", self.coder.snapshot())
