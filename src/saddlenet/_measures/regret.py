"""The regrets and curves of a run: the scorer's sums, less the comparator's."""

import math
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._domains import Domain
from saddlenet._engine.team import Team
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._losses import Loss, Objective
from saddlenet._measures.comparator import Comparator, solve_comparator
from saddlenet._measures.scorer import Scorer, Violation, sample_losses

Path = Floats | Literal["minimisers"] | None  # a model for each round, or each round's own best

MINIMISERS: Final = "minimisers"
EXACT_PARTNERS = 2000  # above this many agents, relative variation is against a sample of them
SAMPLED_PARTNERS = 64


@dataclass(frozen=True)
class Regret:
    """NaN where the comparator was not found. The run's notes then say why."""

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
    honest: Ints | slice = field(
        default_factory=lambda: slice(None), repr=False
    )  # the agents measured

    @property
    def is_finite(self) -> bool:
        """Whether the plays' total loss is."""
        return math.isfinite(self.mean_loss.networked) or not self.site_losses.samples.any()

    @property
    def has_regret(self) -> bool:
        """Dynamic regret needs no fixed comparator."""
        dynamic = self.regret.dynamic
        return self.comparator.found or not (dynamic is None or math.isnan(dynamic))

    def relative_variation(self, averaged: bool) -> Floats:
        """Σ_k ‖x_j − x_k‖ / (N ‖x*‖) for each agent j."""
        everyone = self.averaged_plays if averaged else self.last_plays
        partners = plays = everyone[self.honest]
        if len(plays) > EXACT_PARTNERS:
            partners = np.random.default_rng(0).choice(plays, SAMPLED_PARTNERS, replace=False)
        with np.errstate(over="ignore", invalid="ignore"):
            apart = (plays - partner for partner in partners)
            distances = (np.sqrt(np.einsum("ij,ij->i", each, each)) for each in apart)
            variation = np.full(len(everyone), np.nan)
            variation[self.honest] = sum(distances) / len(partners)
        variation /= float(np.linalg.norm(self.comparator.model)) or math.nan
        return variation


def names_minimisers(path: object) -> bool:
    return isinstance(path, str) and path.lower().replace("z", "s") == MINIMISERS


class Replayed(NamedTuple):
    """Totals up to each point of the curves, over all ranks unless said."""

    fixed: Floats  # the comparator's loss
    moving: Floats | None  # the path's
    samples: Floats
    by_agent: Floats  # the comparator's whole loss on each of this rank's agents
    targets: Floats  # their count, sum and sum of squares


def measure(
    scorer: Scorer,
    domain: Domain,
    path: Path,
    models: Floats,
    team: Team,
    best: Comparator | None = None,
) -> Measures:
    """`models` are all agents' last models. `best` is an earlier run's, on the same rounds."""
    stream, loss, meter, pool = scorer.stream, scorer.loss, scorer.violations, team.pool
    best = best or solve_comparator(
        stream,
        loss,
        domain,
        scorer.rounds,
        agents=scorer.agents if team.size > 1 else None,
        pool=pool if team.size > 1 else None,
        averages=meter.averages if meter else None,
        by_round=isinstance(path, str),
    )
    unit = stream.target_scale**loss.power
    rounds, losses, spread = scorer.curves()
    violation, broken = meter.totals(len(rounds)) if meter else (None, None)
    losses, judged, watched = pool(losses), scorer.judged, len(scorer.watched)
    everyones = pool(scorer.everyones)[: len(judged)]
    with np.errstate(all="ignore"):  # a run that went on past divergence has infinite totals
        replayed = _replay(scorer, domain, path, best, rounds, team)
        own, counts, best_own = map(team.gather, (scorer.own, scorer.counts, replayed.by_agent))
        local, final = np.full((2, stream.agents), np.nan)
        local[judged], final[judged] = everyones, best.totals(models[judged])
        regrets, total = unit * (losses - replayed.fixed[:, None]), float(replayed.fixed[-1])
        dynamic = None if replayed.moving is None else unit * (losses[:, 0] - replayed.moving)
        size = float(np.linalg.norm(best.model)) or math.nan
        per_sample = unit / (float(counts.sum()) or math.nan)
        networked, uncoordinated, coordinated = map(float, regrets[-1, :3])
        regret = Regret(
            networked,
            uncoordinated,
            coordinated,
            local=unit * (local - total),
            standard_error=unit * _standard_error(everyones, stream.agents),
            dynamic=None if dynamic is None else float(dynamic[-1]),
        )
        site_losses = SiteLosses(
            samples=counts.astype(np.int64),
            networked=local * per_sample,
            own=unit * own / counts,
            comparator=unit * best_own / counts,
            final=final * per_sample,
        )
        curves = Curves(
            rounds,
            networked=regrets[:, 0],
            uncoordinated=regrets[:, 1],
            coordinated=regrets[:, 2],
            local=regrets[:, 3:],
            local_agents=scorer.tracked,
            disagreement=spread[:, 0],
            variation=spread[:, 1 : 1 + watched] / size,
            averaged_variation=spread[:, 1 + watched :] / size,
            variation_agents=scorer.watched,
            dynamic=dynamic,
            worst_local=regrets[:, 3:].max(axis=1),
            mean_loss=unit * losses[:, 0] / replayed.samples,
            own_loss=unit * losses[:, 1] / replayed.samples,
            violation=None if broken is None else broken[:, 0],
            clipped_violation=None if broken is None else broken[:, 1],
        )
        return Measures(
            best,
            unit * best.gap,
            regret,
            MeanLoss(*(float(value) * per_sample for value in (*losses[-1, :2], total))),
            site_losses,
            curves,
            last_plays=scorer.last_plays.copy(),
            averaged_plays=scorer.play_sums / scorer.rounds,
            violation=violation,
            constant_loss=unit * _constant_loss(loss, *replayed.targets),
        )


def _constant_loss(loss: Objective, count: float, total: float, squares: float) -> float:
    """The mean loss of the best constant prediction, from the targets' sums.

    It is exact for squared loss and classes. Other losses are given two targets, with the true
    mean and variance.
    """
    if not isinstance(loss, Loss):
        return math.nan
    mean, square = total / (count or math.nan), squares / (count or math.nan)
    if loss.classifies:
        guesses, targets, share = np.linspace(-12, 12, 241), (-1.0, 1.0), (1 + mean) / 2
    else:
        deviation = math.sqrt(max(square - mean * mean, 0.0))
        guesses, targets, share = np.array([mean]), (mean - deviation, mean + deviation), 0.5
    low, high = (evaluate(loss, guesses, np.full_like(guesses, y))[0] for y in targets)
    least = float(np.min((1 - share) * low + share * high))
    return least if math.isfinite(least) else math.nan


def _standard_error(sample: Floats, population: int) -> float:
    """Of the mean of a sample drawn without replacement."""
    if len(sample) == population:
        return 0.0
    return math.sqrt(np.var(sample, ddof=1) / len(sample) * (1 - len(sample) / population))


def _replay(
    scorer: Scorer, domain: Domain, path: Path, best: Comparator, points: Ints, team: Team
) -> Replayed:
    """A comparator that was not found has NaN for its losses, and so has every regret."""
    stream, loss, (fixed, moving, seen) = scorer.stream, scorer.loss, np.zeros((3, len(points)))
    by_agent, moves, targets = np.zeros(len(scorer.agents)), False, np.zeros(3)
    for chunk in stream.chunks(min(stream.warmup, scorer.rounds), scorer.rounds, scorer.agents):
        round_, agent = np.divmod(chunk.owners(), chunk.agents)
        point = (chunk.first + round_) // scorer.stride
        values = sample_losses(stream, loss, best.x[None], 0 * round_, chunk)
        fixed += np.bincount(point, values, len(points))
        by_agent += np.bincount(agent, values, len(by_agent))
        seen += np.bincount(point, minlength=len(points))
        targets += np.array([len(values), chunk.targets.sum(), chunk.targets @ chunk.targets])
        span = chunk.first, chunk.stop
        truth = path[slice(*span)] if isinstance(path, np.ndarray) else stream.optimum(*span)
        if truth is not None and truth.shape[1] == len(best.x) and not isinstance(path, str):
            truth, moves = np.array([domain.project(row.copy()) for row in truth]), True
            values = sample_losses(stream, loss, truth, round_, chunk)
            moving += np.bincount(point, values, len(points))
    if not best.found:
        fixed[:], by_agent[:] = np.nan, np.nan
    fixed, moving, seen = np.cumsum(team.pool(np.array([fixed, moving, seen])), axis=1)
    if isinstance(path, str) and best.by_round is not None:
        moving, moves = np.cumsum(best.by_round)[points - 1], True
    return Replayed(fixed, moving if moves else None, seen, by_agent, team.pool(targets))
