"""Draws the `sensors` scenarios. Each number depends on the seed, the agent and the round alone."""

import functools
import math
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import compiled, outer
from saddlenet._kernels.linalg.random import Key, normal, seed_key, subkey, uniform
from saddlenet._streams.base import CHUNK_NUMBERS, Stream
from saddlenet._streams.chunk import Chunk

KEEP_NUMBERS = 4_000_000  # a stream this small is drawn once, and not again for each replay
DIMENSION = 0  # stands for p, which is fixed when `_fill` compiles so that a row is drawn at once
_SAMPLES, _PHASES = 1, 2


class SensorStream(Stream):
    def __init__(
        self,
        agents: int,
        rounds: int,
        seed: int,
        dimension: int,
        noise: float,
        redrawn: bool,
        spread: float = 0.0,
        period: float | None = None,
    ) -> None:
        self.agents, self.rounds, self.dimension = agents, rounds, dimension
        self.scale = 2.0 + spread + math.sqrt(noise)
        self._seed, self._noise, self._redrawn = seed, noise, redrawn
        self._spread, self._period = spread, period
        self._key = seed_key(seed, _SAMPLES)
        self._offsets: dict[range, Floats] = {}
        self._whole: Chunk | None = None

    def optimum(self, start: int, stop: int) -> Floats | None:
        if self._period is None:
            return None
        phases = np.random.default_rng([self._seed, _PHASES]).random(self.dimension)
        turns = np.arange(start + 1, stop + 1)[:, None] / self._period + phases
        truth: Floats = 1.0 + np.sin(2 * np.pi * turns)
        return truth

    def lookalike(self) -> Chunk:
        kind = self.dimension, self._noise, self._redrawn, self._spread
        return SensorStream(1000, 1, self._seed + 1, *kind).read(0, 1)

    def longer_stop(self, start: int, agents: range) -> int:
        return start + max(1, CHUNK_NUMBERS // (len(agents) * self.dimension))

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        block = range(self.agents) if agents is None else agents
        if len(block) < self.agents or self.rounds * self.agents * self.dimension > KEEP_NUMBERS:
            return self._draw(start, stop, block)
        if self._whole is None:
            self._whole = self._draw(0, self.rounds, block)
        return self._whole.between(start, stop)

    def _offsets_of(self, block: range) -> Floats:
        """How far each agent's true model is from the common one, in units of the spread."""
        if block not in self._offsets:
            offsets = np.empty((len(block) if self._spread else 0, self.dimension))
            if self._spread:
                compiled(_fill_offsets)(self._key, block.start, offsets)
            self._offsets[block] = offsets
        return self._offsets[block]

    def _draw(self, start: int, stop: int, block: range) -> Chunk:
        truth = self.optimum(start, stop)
        if truth is None:
            truth = np.ones((stop - start, self.dimension))
        samples = (stop - start) * len(block)
        features, targets = np.empty((samples, self.dimension)), np.empty(samples)
        settings = (self._redrawn, self._spread, self._offsets_of(block), math.sqrt(self._noise))
        _filler(self.dimension)(self._key, start, block.start, truth, *settings, features, targets)
        return Chunk(start, len(block), np.arange(samples + 1), features, targets)


@functools.cache
def _filler(dimension: int) -> Any:
    return outer(_fill, dimension, DIMENSION=dimension)


def _fill(
    key: Key,
    first: int,
    low: int,
    truth: Floats,
    redrawn: bool,
    spread: float,
    offsets: Floats,
    deviation: float,
    features: Floats,
    targets: Floats,
) -> None:
    rounds, p = len(truth), DIMENSION
    agents = len(targets) // rounds
    for r in range(rounds):
        for agent in range(agents):  # apart, since the calls in it would break up the next loop
            now = subkey(subkey(key, low + agent), first + r + 1)
            targets[r * agents + agent] = deviation * normal(now, 0)
        for agent in range(agents):
            drawn = subkey(subkey(key, low + agent), first + r + 1 if redrawn else 0)
            row = r * agents + agent
            target = targets[row]
            for k in range(p):
                features[row, k] = np.floor(uniform(drawn, k + 2) * p + 1.0) / p
            for k in range(p):
                target += features[row, k] * truth[r, k]
            if spread > 0.0:
                for k in range(p):
                    target += features[row, k] * spread * offsets[agent, k]
            targets[row] = target


def _fill_offsets(key: Key, low: int, offsets: Floats) -> None:
    agents, p = offsets.shape
    for agent in range(agents):
        for k in range(p):
            offsets[agent, k] = normal(subkey(subkey(key, low + agent), 0), p + 1 + k)
