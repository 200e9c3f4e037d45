"""The links seam over sockets: messages as bytes, held until their round comes."""

from typing import Any

import numpy as np

from saddlenet._engine.links.base import Links
from saddlenet._engine.memory import Memory
from saddlenet._live.transport import wire

_HELD = 8  # rounds of messages kept from a neighbour that is ahead


class SocketLinks(Links):
    """A silent round's payload is empty. It still goes out, so that the neighbour need not wait."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self.held: list[dict[int, Any]] = [{} for _ in range(memory.wiring.links)]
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

    def _unpacked(self, payload: memoryview) -> Any:
        return wire.as_numbers(payload, self.memory.program.message_numbers)

    def _hear(self, k: int, sent: int, message: Any) -> None:
        self.memory.hear(k, sent, message)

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

    def snapshot(self) -> dict[str, Any]:
        return {"counts": self.counts}
