"""The intake of a private site: samples go in, and only releases come out.

`Releases` sums each agent's open epoch, and closes it with noise. `StandIns` turns the result into
rows for the algorithm. A simulation and the field differ only in which epoch a sample is in, and in
where the noise comes from. `facts` is for the site's own summary, and is not private.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._losses import Huber, Objective, Squared
from saddlenet._privacy.mechanism import GRID, MAGNITUDES, Mechanism
from saddlenet._privacy.stand_ins import InOwnUnits, InPublicUnits, Release, StandIns
from saddlenet._streams.chunk import Chunk

MANY_SHRUNK = 0.1
FAR_SMALLER = 0.1  # of the mean squared norm that was expected, leaving the intercept out
ENOUGH_ROWS = 100  # to judge the fit by
SIMULATED = (
    "This is a simulation of a private network. Its noise follows from the seed, and its summary, "
    "report and files are made from the raw rows, so they are not private."
)


def facts(
    mechanism: Mechanism, tally: Floats, releases: int, epoch: int, origin: int = 0
) -> dict[str, Any]:
    """`tally` is `Releases`'s. `epoch` is the one that is open, and counts from `origin`."""
    budget, (rows, shrunk, _) = mechanism.budget, tally.sum(axis=0)
    share = None if mechanism.basis == "own length" else float(shrunk / max(rows, 1))
    unit = "reading" if mechanism.window or mechanism.used else "row"
    said = f"Privacy: ε = {budget.epsilon:g}, δ = {budget.delta:g} for each {unit}; "
    said += f"{releases} release{'s' * (releases != 1)} a site"
    said += "" if share is None else f"; {share:.1%} of rows shrunk"
    return {
        "said": said,
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "units": mechanism.basis,
        "noise_multiplier": budget.multiplier,
        "sensitivity": mechanism.sensitivity * mechanism.unit,
        "noise": mechanism.noise,
        "samples_per_row": sum(mechanism.feeds),
        "releases": releases,
        "next_release": origin + mechanism.end(epoch) + 1,
        "share_shrunk": share,
        "warnings": _misfit(mechanism, tally),
    }


def _misfit(mechanism: Mechanism, tally: Floats) -> list[str]:
    rows, shrunk, squares = tally.T
    judged = rows >= ENOUGH_ROWS
    if rows.sum() < ENOUGH_ROWS or mechanism.basis != "public sample":
        return []
    misfit = "The public sample fits badly"
    remedy = "Give a public sample that is like the sites' rows, over all seasons."
    share, worst = shrunk.sum() / rows.sum(), np.max(shrunk[judged] / rows[judged], initial=0.0)
    if share > MANY_SHRUNK or worst > 3 * MANY_SHRUNK:
        most = f" ({worst:.0%} at one site)" if worst > share + 0.01 else ""
        shrinking = f"{share:.0%} of the rows were shrunk{most}, which biases the model"
        return [f"{misfit}: {shrinking}. {remedy}"]
    mean = squares.sum() / rows.sum() * (mechanism.radius / GRID) ** 2
    if mean - 1 < FAR_SMALLER * (mechanism.usual - 1) and mean < mechanism.usual / 2:
        return [f"{misfit}: the rows vary far less, so the noise is needlessly large. {remedy}"]
    return []


_PURPOSE = 0x505249  # keeps these draws apart from a run's others
SUREST = 12.0  # log-odds. A model that is surer than this is expanded as if it were not
LONGEST_STEP = 8.0  # the log-odds by which one sample may ask its prediction to move
_UNRELEASED = (
    "The first release comes in round {:,}, so the shared models have learned nothing from the "
    "sites' rows. Add first=ROUNDS to --privacy."
)

Noise = Callable[[Floats, float], Floats]  # adds it to some sums, given its deviation


def seeded_noise(sums: Floats, deviation: float, *key: int) -> Floats:
    """Gaussian noise on a vector or a symmetric matrix. Whoever knows the key can take it off."""
    draws = np.random.default_rng([_PURPOSE + 2 - sums.ndim, *key]).normal(0, deviation, sums.shape)
    return sums + (draws + draws.T) / 2


def expanded(
    loss: Objective, samples: Floats, z: Floats, target_scale: float | Floats = 1.0
) -> Floats:
    """Rows (h, y) whose squared error stands for the loss, near the predictions z.

    They are those of reweighted least squares: half their squared error has the loss's slope at z.
    Huber's δ counts in units of `target_scale`.
    """
    y = samples[:, -1]
    with np.errstate(all="ignore"):
        if isinstance(loss, Huber):
            weights, aims = np.minimum(1.0, loss.delta * target_scale / np.abs(z - y)), y
        else:
            z = np.clip(z, -SUREST, SUREST)
            miss = 1.0 / (1.0 + np.exp(y * z))  # the other class's probability
            weights = miss * np.maximum(1.0 - miss, 1.0 / LONGEST_STEP)
            aims = z + y * miss / weights
        return np.asarray(np.sqrt(weights)[:, None] * np.column_stack([samples[:, :-1], aims]))


class Releases(Intake):
    """For `agents` of a network of `network` agents. All that it sums is private."""

    blind = True

    def __init__(self, mechanism: Mechanism, program: Program, agents: int, network: int) -> None:
        self.mechanism, self.scale, size = mechanism, mechanism.scale, mechanism.size
        self.unscaled = mechanism.learns_units
        self._loss, self._intercept = program.loss, program.intercept
        require_memory(64 * agents * size**2, f"--privacy on {agents:,} agents")
        kind = InOwnUnits if mechanism.learns_units else InPublicUnits
        self.stand_ins: StandIns = kind(mechanism, program, agents, network)
        self.open = np.zeros((agents, size, size))  # Σ zzᵀ
        self.counts = np.zeros((agents, 1 + len(mechanism.surveyed) * len(MAGNITUDES)))
        self.tally = np.zeros((agents, 3))  # of all epochs: samples, those shrunk, squared norms
        self.models = np.zeros((agents, mechanism.width))  # shared, at which a loss is expanded

    def learner(self, program: Program) -> Program:
        """Stand-ins are learned by least squares, whatever loss they stand for."""
        if self.mechanism.loss == "squared":
            return program
        constants = {**program.constants, "expanded": False}
        return dataclasses.replace(program, loss=Squared(), constants=constants)

    def add(self, features: Floats, targets: Floats, owners: Ints) -> None:
        """Sum these samples into the open epoch."""
        order = np.argsort(owners, kind="stable")
        samples, owners = np.column_stack([features, targets])[order], owners[order]
        agents, starts, counts = np.unique(owners, return_index=True, return_counts=True)
        groups = dict(zip(agents, map(slice, starts, starts + counts), strict=True))
        rows = samples if self.mechanism.loss == "squared" else self._expanded(samples, owners)
        whitened, stand_ins = np.empty_like(rows), self.stand_ins
        with np.errstate(all="ignore"):
            for agent, own in groups.items():
                whitened[own] = rows[own] @ stand_ins.whitening[agent]
        points, squares = self.mechanism.bounded(whitened)
        for agent, own in groups.items():
            if stand_ins.surveying[agent]:
                self.counts[agent, 1:] += self.mechanism.votes(samples[own]).ravel()
            else:
                self.open[agent] += points[own].T @ points[own]
        self.counts[agents, 0] += counts * float(GRID**2)
        shrunk = (squares > self.mechanism.radius**2) & (stand_ins.surveying[owners] == 0)
        lengths = (points * points).sum(axis=1)
        for k, values in enumerate((None, shrunk, lengths)):
            self.tally[:, k] += np.bincount(owners, values, len(self.open))

    def _expanded(self, samples: Floats, owners: Ints) -> Floats:
        """The shared model follows from releases, so expanding at it spends nothing."""
        with np.errstate(all="ignore"):
            z = np.einsum("ij,ij->i", samples[:, :-1], self.models[owners])
        if not (isinstance(self._loss, Huber) and self.mechanism.learns_units and self._intercept):
            return expanded(self._loss, samples, z)
        # A table's δ counts in deviations of its target, which the whitening knows.
        roots = np.linalg.inv(self.stand_ins.whitening)[:, :, -2:]
        moments = roots.mT @ roots  # of the intercept and the target
        deviations = np.sqrt(np.abs(np.linalg.det(moments))) / moments[:, 0, 0]
        return expanded(self._loss, samples, z, deviations[owners])

    def release(self, agent: int, noisy: Noise) -> Release:
        """The agent's open epoch, with noise on everything that came from its samples."""
        mechanism, deviation = self.mechanism, self.mechanism.deviation
        sums, counts = self.open[agent], self.counts[agent]
        whitening = self.stand_ins.whitening[agent].copy()
        if self.stand_ins.surveying[agent]:
            return Release(np.zeros_like(sums), noisy(counts, deviation), whitening)
        counted = noisy(counts[:1], deviation) if mechanism.learns_units else np.zeros(0)
        return Release(noisy(sums, deviation), counted, whitening)

    def empty(self) -> None:
        self.open[:] = self.counts[:] = 0.0

    def snapshot(self) -> Arrays:
        arrays = {"open": self.open, "tally": self.tally} | self.stand_ins.snapshot()
        arrays |= {"counts": self.counts} if self.mechanism.learns_units else {}
        return arrays | ({} if self.mechanism.loss == "squared" else {"models": self.models})


class SimulatedReleases(Releases):
    """A sample's epoch is that of its round, and the noise follows from the seed."""

    def __init__(
        self, mechanism: Mechanism, program: Program, agents: range, network: int, *key: int
    ) -> None:
        """`key` is the run's seed, with whatever tells this model from the run's others."""
        super().__init__(mechanism, program, len(agents), network)
        self._agents, self._key = agents, key

    def pause(self, rounds: int) -> int | None:
        """The shared models are looked at 16 times an epoch."""
        step = 1 << max(rounds.bit_length() - 5, 2)
        return None if self.mechanism.loss == "squared" else (rounds // step + 1) * step

    def admit(self, chunk: Chunk, models: Floats) -> Chunk:
        mechanism, start, given = self.mechanism, chunk.first, {}
        if self.pause(start - 1) == start:
            self.models[:] = models
        if start == 0 < chunk.stop and not mechanism.learns_units:
            given[0] = self.stand_ins.rows()
        for epoch in range(mechanism.epoch(chunk.first), mechanism.epoch(chunk.stop)):
            self._add(chunk.between(start, start := mechanism.end(epoch)))
            for agent in range(len(self._agents)):
                self.stand_ins.add(agent, epoch, self.release(agent, self._noise(agent, epoch)))
            self.empty()
            given[start - chunk.first] = self.stand_ins.rows()
        self._add(chunk.between(start, chunk.stop))
        return in_place_of(chunk, given, mechanism.width)

    def _add(self, chunk: Chunk) -> None:
        self.add(chunk.features, chunk.targets, chunk.owners() % chunk.agents)

    def _noise(self, agent: int, epoch: int) -> Noise:
        key = *self._key, self._agents[agent], epoch
        return lambda sums, deviation: seeded_noise(sums, deviation, *key)

    def facts(self, team: Team, rounds: int) -> dict[str, Any]:
        made, tally = self.mechanism.epoch(rounds), team.gather(self.tally)
        found = facts(self.mechanism, tally, made, made)
        first = self.mechanism.outlook(1).first_release + 1
        notes = [_UNRELEASED.format(first)] if rounds < first else []
        return found | {"simulated": True, "notes": [*found["warnings"], *notes, SIMULATED]}

    def admitted(self, rounds: int, samples: int) -> int:
        times = self.mechanism.epoch(rounds) + (rounds > 0 and not self.mechanism.learns_units)
        return times * len(self._agents) * self.mechanism.width


def in_place_of(chunk: Chunk, given: Mapping[int, Floats], width: int) -> Chunk:
    """The same rounds with only the rows from `StandIns.rows`, by a round's place in them."""
    counts = np.zeros((chunk.rounds, chunk.agents), np.int64)
    counts[list(given)] = width
    rows = np.array(list(given.values())).reshape(-1, width + 1)
    starts = np.concatenate([[0], np.cumsum(counts)])
    return Chunk(chunk.first, chunk.agents, starts, rows[:, :-1].copy(), rows[:, -1].copy())
