"""The engine's intake in a private run: rows go in, and only releases come out."""

from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._privacy import noise
from saddlenet._privacy.facts import facts
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.stand_ins import StandIns
from saddlenet._streams.chunk import Chunk

_FEW = 50  # samples, as in a live agent's round, for which a loop is faster


class Sums:
    """Each agent's Σ zzᵀ over the open epoch, and a tally of all its samples. Both are private."""

    def __init__(self, mechanism: Mechanism, agents: int) -> None:
        self._mechanism, size = mechanism, mechanism.size
        require_memory(64 * agents * size**2, f"--privacy on {agents:,} agents")
        self.open = np.zeros((agents, size, size))
        self.tally = np.zeros((agents, 3))  # samples, those shrunk, and squared norms on the grid

    def add(self, features: Floats, targets: Floats, owners: Ints) -> None:
        points, squares = self._mechanism.bounded(features, targets)
        if len(points) <= _FEW:
            for owner, point in zip(owners, points, strict=True):
                self.open[owner] += np.outer(point, point)
        else:
            from scipy.sparse import csc_array

            shape, places = (len(self.open), len(owners)), np.arange(len(owners) + 1)
            for k, column in enumerate(points.T):
                self.open[:, k] += csc_array((column, owners, places), shape) @ points
        shrunk, lengths = squares > self._mechanism.radius**2, (points * points).sum(axis=1)
        for k, values in enumerate((None, shrunk, lengths)):
            self.tally[:, k] += np.bincount(owners, values, len(self.open))

    def close(self) -> Floats:
        sums = self.open.copy()
        self.open[:] = 0.0
        return sums

    def snapshot(self) -> dict[str, Any]:
        return {"open": self.open, "tally": self.tally}


class SimulatedReleases(Intake):
    """In round 1 an agent is given the public moments, and after each epoch its release."""

    def __init__(
        self, mechanism: Mechanism, program: Program, agents: range, network: int, *key: int
    ) -> None:
        """`key` is the run's seed, with whatever tells this model from the run's others."""
        self.mechanism, self._agents, self._key = mechanism, agents, key
        self.scale = mechanism.scale
        self.sums = Sums(mechanism, len(agents))
        self._stand_ins = StandIns(mechanism, program, len(agents), network)

    def admit(self, chunk: Chunk) -> Chunk:
        budget, start = self.mechanism.budget, chunk.first
        given = {0: self._stand_ins.rows()} if chunk.first == 0 < chunk.stop else {}
        for epoch in range(budget.epoch(chunk.first), budget.epoch(chunk.stop)):
            self._add(chunk.between(start, start := budget.end(epoch)))
            self._stand_ins.add(self._release(epoch))
            given[start - chunk.first] = self._stand_ins.rows()
        self._add(chunk.between(start, chunk.stop))
        return in_place_of(chunk, given, self.mechanism)

    def _add(self, chunk: Chunk) -> None:
        self.sums.add(chunk.features, chunk.targets, chunk.owners() % chunk.agents)

    def _release(self, epoch: int) -> Floats:
        deviation, sums = (
            self.mechanism.deviation,
            zip(self._agents, self.sums.close(), strict=True),
        )
        return np.array([noise.simulated(s, deviation, *self._key, i, epoch) for i, s in sums])

    def facts(self, rounds: int, team: Team) -> dict[str, Any]:  # type: ignore[override]
        made = self.mechanism.budget.epoch(rounds)
        return facts(self.mechanism, team.gather(self.sums.tally), made, made) | {"simulated": True}

    def admitted(self, rounds: int, samples: int) -> int:
        times = self.mechanism.budget.epoch(rounds) + (rounds > 0)
        return times * len(self._agents) * (self.mechanism.size - 1)

    def snapshot(self) -> dict[str, Any]:
        return self.sums.snapshot() | self._stand_ins.snapshot()


def in_place_of(chunk: Chunk, given: dict[int, Floats], mechanism: Mechanism) -> Chunk:
    """The same rounds with only the rows from `StandIns.rows`, by a round's place in them."""
    counts = np.zeros((chunk.rounds, chunk.agents), np.int64)
    counts[list(given)] = mechanism.size - 1
    rows = np.array(list(given.values())).reshape(-1, mechanism.width + 1)
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Chunk(chunk.first, chunk.agents, starts, rows[:, :-1].copy(), rows[:, -1].copy())
