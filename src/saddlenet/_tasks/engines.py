"""A task's engines, one for each channel. They go through the rounds together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.engine import Engine
from saddlenet._engine.threads import side_by_side
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Channel, Played

E = TypeVar("E", bound=Engine)


class Engines(Generic[E]):
    """`engine_for` is the runtime's: it gives a channel simulated links, or sockets."""

    def __init__(
        self, channels: Sequence[Channel], engine_for: Callable[[Channel], E], workers: int = 1
    ) -> None:
        """`workers` is how many of the engines may learn at once."""
        self.named = {channel.name: engine_for(channel) for channel in channels}
        self.all, self._workers = list(self.named.values()), workers
        self.first = self.all[0]

    @property
    def rounds(self) -> int:
        return self.first.rounds

    @property
    def diverged(self) -> bool:
        return any(engine.diverged_in for engine in self.all)

    def learn(
        self,
        samples: Sequence[Chunk],
        record: bool = True,
        reveal: Callable[[Floats], None] | None = None,
    ) -> list[Played]:
        """As `Engine.learn`, for each channel. Without `record` the list is empty."""

        def learn(k: int) -> Floats | None:
            return self.all[k].learn(samples[k], record, reveal)

        plays = zip(side_by_side(learn, range(len(self.all)), self._workers), self.all, strict=True)
        return [Played(before, engine.models) for before, engine in plays if before is not None]

    def traffic(self) -> tuple[int, int, int]:
        """Messages sent and lost, and bytes sent, over all channels and the whole team."""
        sent, lost, size = map(sum, zip(*(engine.traffic() for engine in self.all), strict=True))
        return sent, lost, size

    def facts(self) -> dict[str, Any] | None:
        """What the intakes have to say: that of the one with the most warnings."""
        told = (engine.intake.facts(engine.team, engine.rounds) for engine in self.all)
        return max(filter(None, told), key=lambda facts: len(facts["warnings"]), default=None)

    def snapshot(self) -> Arrays:
        arrays: Arrays = {}
        for name, engine in self.named.items():
            arrays |= prefixed(name, engine.snapshot())
        return arrays

    def restore(self, stored: Mapping[str, Any]) -> None:
        for name, engine in self.named.items():
            engine.restore(under(name, stored))
