"""The regrets and curves of a run: the scorer's sums, less the comparator's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._domains import Domain
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._losses import Loss
from saddlenet._measures.comparator import Comparator, solve_comparator
from saddlenet._measures.scorer import Scorer, Violation
from saddlenet._streams.base import Stream

EXACT_PARTNERS = 2000  # above this many agents, relative variation is against a sample of them
SAMPLED_PARTNERS = 64


@dataclass(frozen=True)
class Regret:
    networked: float  # the mean of `local`
    uncoordinated: float  # each agent on its own losses
    coordinated: float  # the mean of the plays, on everyone's losses
    local: Floats  # (N,): each agent on everyone's losses; NaN where it was not sampled
    standard_error: float = 0.0  # of `networked`, where agents were sampled
    dynamic: float | None = None  # networked, against a path of models, or a truth that moves


@dataclass(frozen=True)
class MeanLoss:
    """Per scored sample. NaN where there was none."""

    networked: float  # every agent's plays on every sample
    own: float  # each agent's plays on its own samples
    comparator: float
    personal: float | None = None  # each agent's own mix on its own samples, if the run had one


@dataclass(frozen=True)
class SiteLosses:
    """One entry for each agent. The losses are per scored sample, and NaN where there is none."""

    samples: Ints
    networked: Floats  # its plays, on everyone's samples
    own: Floats  # its plays, on its own samples
    comparator: Floats  # the comparator, on its own samples
    final: Floats  # its last model, on everyone's samples
    personal: Floats | None = None  # its own mix, on its own samples


@dataclass(frozen=True)
class Curves:
    """Totals up to each of at most 2,000 rounds, against the comparator of the whole run."""

    rounds: Ints
    networked: Floats
    uncoordinated: Floats
    coordinated: Floats
    local: Floats  # (points, len(local_agents))
    local_agents: Ints
    disagreement: Floats  # the root mean square distance of the plays from their mean
    variation: Floats  # relative variation, (points, len(variation_agents)); NaN where x* = 0
    averaged_variation: Floats  # the same for time-averaged plays
    variation_agents: Ints
    dynamic: Floats | None = None
    worst_local: Floats | None = None  # the largest of `local`
    mean_loss: Floats | None = None  # per sample so far, as in MeanLoss.networked
    own_loss: Floats | None = None
    violation: Floats | None = None  # long-term, under constraints
    clipped_violation: Floats | None = None


@dataclass(frozen=True)
class Measures:
    """Losses are in the target's own units, and models in the units that the agents learn in."""

    comparator: Comparator
    comparator_gap: float
    regret: Regret
    mean_loss: MeanLoss
    site_losses: SiteLosses
    curves: Curves
    last_plays: Floats = field(repr=False)
    averaged_plays: Floats = field(repr=False)
    violation: Violation | None = field(default=None, kw_only=True)
    constant_loss: float = field(default=math.nan, kw_only=True)  # of predicting the mean
    honest: Any = field(default_factory=lambda: slice(None), repr=False)  # the agents measured

    @cached_property
    def variation(self) -> Floats:
        return self._variation(self.last_plays)

    @cached_property
    def averaged_variation(self) -> Floats:
        return self._variation(self.averaged_plays)

    def _variation(self, plays: Floats) -> Floats:
        variation = np.full(len(plays), np.nan)
        variation[self.honest] = relative_variation(plays[self.honest], self.comparator.x)
        return variation


def relative_variation(plays: Floats, optimum: Floats) -> Floats:
    """Σ_k ‖x_j − x_k‖ / (N ‖x*‖) for each agent j."""
    partners = plays
    if len(plays) > EXACT_PARTNERS:
        partners = np.random.default_rng(0).choice(plays, SAMPLED_PARTNERS, replace=False)
    total = np.zeros(len(plays))
    with np.errstate(over="ignore", invalid="ignore"):
        for partner in partners:
            apart = plays - partner
            total += np.sqrt(np.einsum("ij,ij->i", apart, apart))
    return total / len(partners) / (float(np.linalg.norm(optimum)) or math.nan)


def measure(
    scorer: Scorer,
    stream: Stream,
    loss: Loss,
    domain: Domain,
    path: Floats | None,
    models: Floats,
    team: Any,
    best: Comparator | None = None,
) -> Measures:
    """`models` are all agents' last models. `team` pools and gathers over MPI ranks."""
    pool: Callable[[Floats], Floats] = team.pool
    shared: dict[str, Any] = {"agents": scorer.agents, "pool": pool} if team.size > 1 else {}

    def solve(within: Domain) -> Comparator:
        return solve_comparator(stream, loss, within, scorer.rounds, **shared)

    meter = scorer.violations
    if meter and not best:
        from saddlenet._measures.comparator.constrained import constrained

        best = constrained(solve, domain, partial(meter.averages, scorer.rounds))
    best = best or solve(domain)
    unit = stream.target_scale**loss.power
    rounds, losses, spread = scorer.curves()
    violation, broken = meter.totals(len(rounds)) if meter else (None, np.zeros((0, 0)))
    replayed = _replay(scorer, stream, loss, domain, path, best.x, rounds)
    fixed, moving, seen, best_own, targets = replayed
    constant = _constant_loss(loss, *pool(targets))
    losses, fixed, seen = pool(losses), pool(fixed), pool(seen)
    judged, total = scorer.judged, float(fixed[-1])
    everyones = pool(scorer.everyones)[: len(judged)]
    own, counts, best_own = (team.gather(sums) for sums in (scorer.own, scorer.counts, best_own))
    with np.errstate(all="ignore"):  # a run that went on past divergence has infinite totals
        local, final = np.full((2, stream.agents), np.nan)
        local[judged], final[judged] = everyones, best.totals(models[judged])
        regrets = unit * (losses - fixed[:, None])
        dynamic = None if moving is None else unit * (losses[:, 0] - pool(moving))
        size, watched = float(np.linalg.norm(best.x)) or math.nan, len(scorer.watched)
        per_sample = unit / (float(counts.sum()) or math.nan)
        networked, uncoordinated, coordinated = map(float, regrets[-1, :3])
        return Measures(
            best,
            unit * best.gap,
            Regret(
                networked,
                uncoordinated,
                coordinated,
                unit * (local - total),
                unit * _standard_error(everyones, stream.agents),
                None if dynamic is None else float(dynamic[-1]),
            ),
            MeanLoss(*(float(value) * per_sample for value in (*losses[-1, :2], total))),
            SiteLosses(
                counts.astype(np.int64),
                local * per_sample,
                unit * own / counts,
                unit * best_own / counts,
                final * per_sample,
            ),
            Curves(
                rounds,
                regrets[:, 0],
                regrets[:, 1],
                regrets[:, 2],
                regrets[:, 3:],
                scorer.tracked,
                spread[:, 0],
                spread[:, 1 : 1 + watched] / size,
                spread[:, 1 + watched :] / size,
                scorer.watched,
                dynamic,
                regrets[:, 3:].max(axis=1),
                unit * losses[:, 0] / seen,
                unit * losses[:, 1] / seen,
                *broken.T,
            ),
            scorer.last_plays.copy(),
            scorer.play_sums / scorer.rounds,
            violation=violation,
            constant_loss=unit * constant,
        )


def _constant_loss(loss: Loss, count: float, total: float, squares: float) -> float:
    """The mean loss of the best constant prediction, from the targets' sums.

    It is exact for squared loss and classes. Other losses are given two targets, with the true
    mean and variance.
    """
    mean, square = total / (count or math.nan), squares / (count or math.nan)
    if loss.classifies:
        guesses, targets, share = np.linspace(-12, 12, 241), (-1.0, 1.0), (1 + mean) / 2
    else:
        deviation = math.sqrt(max(square - mean * mean, 0.0))
        guesses, targets, share = np.array([mean]), (mean - deviation, mean + deviation), 0.5
    low, high = (evaluate(loss, guesses, np.full_like(guesses, y))[0] for y in targets)
    return float(np.min((1 - share) * low + share * high))


def _standard_error(sample: Floats, population: int) -> float:
    """Of the mean of a sample drawn without replacement."""
    if len(sample) == population:
        return 0.0
    return math.sqrt(np.var(sample, ddof=1) / len(sample) * (1 - len(sample) / population))


def _replay(
    scorer: Scorer,
    stream: Stream,
    loss: Loss,
    domain: Domain,
    path: Floats | None,
    best: Floats,
    points: Ints,
) -> tuple[Floats, Floats | None, Floats, Floats, Floats]:
    """The loss of x*, that of the path, and the samples up to each point; x*'s by agent; and the
    targets' count, sum and sum of squares."""
    fixed, moving, seen = np.zeros((3, len(points)))
    by_agent, moves, targets = np.zeros(len(scorer.agents)), False, np.zeros(3)
    for chunk in stream.chunks(min(stream.warmup, scorer.rounds), scorer.rounds, scorer.agents):
        agent = np.repeat(np.tile(np.arange(chunk.agents), chunk.rounds), np.diff(chunk.starts))
        by_round = np.diff(chunk.starts[:: chunk.agents])
        point = np.repeat(np.arange(chunk.first, chunk.stop) // scorer.stride, by_round)
        values = evaluate(loss, chunk.features @ best, chunk.targets)[0]
        values += 0.5 * scorer.ridge @ (best * best)
        fixed += np.bincount(point, values, len(points))
        by_agent += np.bincount(agent, values, len(by_agent))
        seen += np.bincount(point, minlength=len(points))
        targets += np.array([len(values), chunk.targets.sum(), chunk.targets @ chunk.targets])
        span = chunk.first, chunk.stop
        if (truth := stream.optimum(*span) if path is None else path[slice(*span)]) is not None:
            truth = np.array([domain.project(row.copy()) for row in truth]).repeat(by_round, axis=0)
            z = np.asarray((chunk.features * truth).sum(axis=1)).ravel()
            values = evaluate(loss, z, chunk.targets)[0]
            moving += np.bincount(point, values + 0.5 * (truth * truth) @ scorer.ridge, len(points))
            moves = True
    along_path = np.cumsum(moving) if moves else None
    return np.cumsum(fixed), along_path, np.cumsum(seen), by_agent, targets
