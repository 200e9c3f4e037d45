"""A task's engines at a live site, where the links are sockets and a neighbour may send anything.

A `SiteEngine` is the engine of `saddlenet run` for one agent and one channel. `LinkedEngines` takes
them through a round's two halves together, and packs their messages into one for each link.
"""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from saddlenet._base.storage import Arrays, under
from saddlenet._base.types import Floats
from saddlenet._engine.compression import as_compression
from saddlenet._engine.engine import DIVERGENCE, Engine
from saddlenet._engine.wiring import Wiring
from saddlenet._live.config import Config
from saddlenet._live.log import is_milestone, log
from saddlenet._live.transport import wire
from saddlenet._live.transport.links import CodedLinks, SocketLinks
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Channel
from saddlenet._tasks.engines import Engines

_NOT_BY_LINK = ("state.", "intake.", "outbox")


class SiteEngine(Engine):
    """It does not let a neighbour's message wreck its model."""

    links: SocketLinks

    def __init__(self, config: Config, channel: Channel) -> None:
        ends, program = config.neighbours, channel.program
        wiring = Wiring(
            np.array([0, len(ends)]),
            np.array([link.number for link in ends], np.int32),
            np.array([link.weight for link in ends], np.float64),
            np.array([config.own_weight]),
            source=np.zeros(len(ends), np.int32),  # unused: each link has its own inbox
            first_agent=config.number,
            seed=config.seed,
        )
        links: Any = SocketLinks
        compression = as_compression(config.method.compress)
        if compression and channel.compressible and program.message_numbers:
            links = functools.partial(CodedLinks, compression, config.lockstep)
        super().__init__(program, wiring, links, intake=channel.intake, threads=1)
        self.stop_beyond(config.method.scale)
        self.set_aside: set[int] = set()  # the links whose last messages were
        self._largest_model = config.largest_model
        message = program.blueprint.message
        vectors = (message.spans[part.name] for part in message.parts if len(part.shape) == 1)
        self._compared = next(vectors, None)

    @property
    def sound_size(self) -> float:
        return self._largest_model * self.block.limit / DIVERGENCE

    @property
    def size(self) -> float:
        """The norm of the next play."""
        with np.errstate(all="ignore"):
            size = math.sqrt(np.vdot(self.block.models, self.block.models))
        return size if size == size else math.inf

    def combine(self) -> Floats | None:
        """As a plain engine's, less the links whose messages would leave the model unsound."""
        block, round_ = self.block, self.last_sent
        self.links.deliver(round_)
        changed = block.state, block.link_state, *block.inboxes[:4]
        before = [array.copy() for array in changed]

        def size_without(links: Collection[int], limit: float = 0.0) -> float:
            for array, kept in zip(changed, before, strict=True):
                array[...] = kept
            for array in changed[1:] if links else ():
                array[list(links)] = 0  # as a link that was never heard: its prices go too
            block.limit = limit
            block.advance(2 * round_ - 1, 2 * round_)
            return self.size

        limit, sound = block.limit, self.sound_size
        heard = set(np.flatnonzero(block.arrived).tolist())
        # A sound site's largest numbers are squares of values within the limit.
        wild = {k for k in heard if self._largest_number(k) > limit * limit and sound < math.inf}
        if not size_without(wild) < min(sound, limit):
            allowed = max(sound, 10 * size_without(heard))  # the fault may be its own
            wild |= {k for k in heard - wild if size_without(heard - {k}) > allowed}
            wild = heard if size_without(wild) > allowed else wild
            size_without(wild, limit)
        block.limit, self.set_aside = limit, self.set_aside - heard | wild
        return self.account(self._chunk, block.plays)

    def _largest_number(self, k: int) -> float:
        boxes = self.block.inbox, self.block.link_inbox
        return max(float(np.abs(box[k]).max(initial=0.0)) for box in boxes)

    def begin_at(self, rounds: int, model: Floats | None) -> None:
        """Start afresh after that many rounds, from a model that the network has."""
        for array in (self.block.state, self.block.link_state, *self.block.inboxes[:4]):
            array[...] = 0
        self.block.start(model)
        self.rounds = self.last_sent = rounds
        self.intake.begin_again()

    def disagreement(self, k: int) -> float | None:
        """‖ours − theirs‖ over the larger norm, for the first vector of the last messages."""
        if self._compared is None or not self.block.sent_in[k]:
            return None
        ours = self.block.outbox[self.rounds % 2, 0, self._compared]
        theirs = self.block.inbox[k, self._compared]
        size = max(np.linalg.norm(ours), np.linalg.norm(theirs))
        return float(np.linalg.norm(ours - theirs) / size) if size else 0.0

    def at_cap(self, k: int) -> bool:
        """Whether the algorithm bounds a link's pull, and this one has mostly been at the bound."""
        span = self.program.blueprint.link_state.spans.get("at_cap")
        return span is not None and bool(self.block.link_state[k, span.start] > 0.5)

    def arrays(self) -> Arrays:
        """With the outboxes, so that a snapshot may be taken between `send` and `combine` too."""
        boxes = {"outbox": self.block.outbox, "link_outbox": self.block.link_outbox}
        return super().arrays() | boxes

    def snapshot(self) -> Arrays:
        return super().snapshot() | {"last_sent": np.array(self.last_sent)}

    def resume(self, stored: Arrays, places: Sequence[int]) -> None:
        """Link k was link `places[k]` of the snapshot. At −1 it is new, and starts at zero."""
        for name in self.arrays():
            if name in stored and not name.startswith(_NOT_BY_LINK):
                axis = int(name == "link_outbox")
                padding = [(0, int(k == axis)) for k in range(stored[name].ndim)]
                stored[name] = np.pad(stored[name], padding).take(np.array(places, int), axis)
        self.restore(stored)
        self.last_sent = int(stored["last_sent"])


class LinkedEngines(Engines[SiteEngine]):
    def __init__(self, config: Config, channels: Sequence[Channel]) -> None:
        super().__init__(channels, functools.partial(SiteEngine, config))
        self.scale = config.method.scale  # the largest target so far, by which divergence is judged
        self.set_aside: set[int] = set()
        self._with_models = [self.named[each.name] for each in channels if each.compressible]
        self._sites = [link.site for link in config.neighbours]
        self._times_aside = [0] * len(self._sites)

    @property
    def last_sent(self) -> int:
        return self.first.last_sent

    @property
    def plays(self) -> list[Floats]:
        """A copy of each channel's next play, (1, p)."""
        return [engine.models for engine in self.all]

    @property
    def models(self) -> Floats:
        """What a site that joins is handed: the shared models, end to end."""
        return np.concatenate([engine.block.models[0] for engine in self._with_models])

    def load(self, samples: Sequence[Chunk]) -> None:
        for engine, chunk in zip(self.all, samples, strict=True):
            self.scale = float(np.abs(chunk.targets).max(initial=self.scale))
            engine.stop_beyond(self.scale)
            engine.load(chunk)

    def send(self) -> None:
        for engine in self.all:
            engine.send()

    def combine(self) -> None:
        for engine in self.all:
            engine.combine()
        before, self.set_aside = self.set_aside, set().union(*(e.set_aside for e in self.all))
        for k in before ^ self.set_aside:
            self._times_aside[k] += k in self.set_aside
            if (times := self._times_aside[k]) <= 5 or is_milestone(times):
                text = "Set %s aside in round %d: its message would have wrecked this site's model."
                back = "Took %s back in round %d: its messages are sound again."
                log.warning(back if k in before else text, self._sites[k], self.rounds)

    def payload(self, k: int, round_: int) -> bytes:
        return wire.joined([engine.links.payload(k, round_) for engine in self.all])

    def take(self, k: int, round_: int, payload: memoryview) -> None:
        for engine, part in zip(self.all, wire.split(payload, len(self.all)), strict=True):
            engine.links.take(k, round_, part)

    def forget(self, k: int) -> None:
        for engine in self.all:
            engine.links.forget(k)

    def begin_at(self, rounds: int, models: Floats) -> None:
        """Start afresh after that many rounds, from a neighbour's `models`."""
        for engine in self.all:
            width = engine.program.dimension * (engine in self._with_models)
            engine.begin_at(rounds, models[:width] if width else None)
            models = models[width:]

    def resume(self, arrays: Arrays, neighbours: Sequence[str]) -> None:
        """`neighbours` are those of the snapshot. Sites may have joined or left since."""
        places = [neighbours.index(site) if site in neighbours else -1 for site in self._sites]
        for name, engine in self.named.items():
            engine.resume(under(name, arrays), places)
            engine.stop_beyond(self.scale)
        for site in sorted(set(neighbours) ^ set(self._sites)):
            log.info("%s is %s neighbour.", site, "no longer a" if site in neighbours else "a new")
