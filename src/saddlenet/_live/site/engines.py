"""A site's engines, which go through the rounds together: one, or one for each horizon."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.storage import prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.intake import Intake
from saddlenet._live.config import Config
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.privacy import open_intakes
from saddlenet._live.site.site_engine import SiteEngine
from saddlenet._live.transport import wire
from saddlenet._streams.chunk import Chunk


class Engines:
    def __init__(self, config: Config, folder: Path, resources: ExitStack) -> None:
        count = len(config.forecast.ahead) if config.forecast else 1
        self.releases = open_intakes(config, folder, count, resources)
        intakes: Sequence[Intake] = self.releases or [Intake()] * count
        self.all = [SiteEngine(config, intake) for intake in intakes]
        self.first = self.all[0]
        self.program, self.scale = self.first.program, config.method.scale
        self.set_aside: set[int] = set()
        self._sites = [link.site for link in config.neighbours]
        self._times_aside = [0] * len(self._sites)

    @property
    def rounds(self) -> int:
        return self.first.rounds

    @property
    def last_sent(self) -> int:
        return self.first.last_sent

    @property
    def diverged(self) -> bool:
        return any(engine.diverged_in for engine in self.all)

    @property
    def models(self) -> Floats:
        """A copy, with a row for each engine."""
        return np.concatenate([engine.block.models for engine in self.all])

    def load(self, chunks: Sequence[Chunk]) -> None:
        for engine, chunk in zip(self.all, chunks, strict=True):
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

    def at_cap(self, k: int) -> bool:
        return any(engine.at_cap(k) for engine in self.all)

    def payload(self, k: int, round_: int) -> bytes:
        return wire.joined([engine.links.payload(k, round_) for engine in self.all])

    def take(self, k: int, round_: int, payload: memoryview) -> None:
        for engine, part in zip(self.all, wire.split(payload, len(self.all)), strict=True):
            engine.links.take(k, round_, part)

    def forget(self, k: int) -> None:
        for engine in self.all:
            engine.links.forget(k)

    def are_sound(self, models: Floats) -> bool:
        return bool(np.abs(models).max() < self.first.sound_size)

    def begin_at(self, rounds: int, models: Floats) -> None:
        for engine, model in zip(self.all, models.reshape(len(self.all), -1), strict=True):
            engine.begin_at(rounds, model)
        for releases in self.releases:
            releases.begin_again()

    def snapshot(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        for k, engine in enumerate(self.all):
            arrays |= prefixed(f"seat{k or ''}", engine.snapshot())
        return arrays

    def restore(self, arrays: Mapping[str, Any], neighbours: Sequence[str], scale: float) -> None:
        """`neighbours` are those of the snapshot. Sites may have joined or left since."""
        self.scale = scale
        places = [neighbours.index(site) if site in neighbours else -1 for site in self._sites]
        for k, engine in enumerate(self.all):
            engine.resume(under(f"seat{k or ''}", arrays), places)
            engine.stop_beyond(scale)
        for site in sorted(set(neighbours) ^ set(self._sites)):
            log.info("%s is %s neighbour.", site, "no longer a" if site in neighbours else "a new")
