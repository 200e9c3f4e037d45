"""The running sums of a run, in memory that does not grow with its length.

The `Scorer` is shown each chunk with its plays. It keeps their losses and spread, as totals and as
curves, and under constraints it passes them on to a `ViolationMeter`.
"""

from dataclasses import dataclass

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._domains import Domain
from saddlenet._domains.constraints import Constraints
from saddlenet._engine.team import Team
from saddlenet._kernels.seat.constraints import averages_at, values_at
from saddlenet._kernels.seat.evaluate import with_loss, with_rows
from saddlenet._losses import Loss, Objective, Squared
from saddlenet._measures.comparator.quadratic import Averages
from saddlenet._measures.comparator.rows import losses_at
from saddlenet._measures.kernels import SCORE_ARGUMENTS, add_spread, score_linear, score_squared
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


@dataclass(frozen=True)
class Violation:
    """Of each agent's constraints at its own plays, over the scored rounds."""

    long_term: float  # Σ_i Σ_k max(0, Σ_t c): slack in one round makes up for excess in another
    clipped: float  # Σ_i Σ_k Σ_t max(0, c): it does not
    sums: Floats  # (N, constraints): Σ_t c
    clipped_sums: Floats  # (N, constraints): Σ_t max(0, c)


class ViolationMeter:
    """`agents` are the network's numbers for those whose plays it is shown."""

    def __init__(self, constraints: Constraints, agents: Ints, warmup: int, points: int) -> None:
        self.constraints, self.agents, self.warmup = constraints, agents, warmup
        self.sums = np.zeros((2, len(agents), len(constraints.each)))  # plain, and clipped
        self.curves = np.zeros((points, 2))

    def add(self, first: int, plays: Floats, points: Ints) -> None:
        """Where `points[r]` is not negative, that row of `curves` gets the totals after round r."""
        values = values_at(self.constraints, self.agents, first, plays)
        values[: max(0, self.warmup - first)] = 0.0
        kept = points >= 0
        with np.errstate(all="ignore"):
            for kind, terms in enumerate((values, np.maximum(values, 0.0))):
                running = _running(self.sums[kind], terms)
                self.curves[points[kept], kind] = np.maximum(running[kept], 0.0).sum(axis=(1, 2))

    def totals(self, points: int) -> tuple[Violation, Floats]:
        """With the curves at so many points, of which the last is now."""
        last = np.maximum(self.sums, 0.0).sum(axis=(1, 2))
        found = Violation(float(last[0]), float(last[1]), *self.sums.copy())
        return found, np.vstack([self.curves[: points - 1], last])

    def averages(self, start: int, stop: int) -> Averages:
        """What a comparator of these rounds must keep at or below 0, with the gradients as rows."""
        first = min(max(start, self.warmup), stop - 1)

        def at(x: Floats) -> tuple[Floats, Floats]:
            values, gradients = averages_at(self.constraints, self.agents, first, stop, x)
            return values.ravel(), gradients.reshape(-1, len(x))

        return at

    def snapshot(self) -> Arrays:
        return {"violation_sums": self.sums, "violation_curves": self.curves}

    def restore(self, stored: Arrays, every: int) -> None:
        """`every` says which of the stored points are still kept."""
        self.sums[:] = stored["violation_sums"]
        kept = stored["violation_curves"][every - 1 :: every][: len(self.curves)]
        self.curves[: len(kept)] = kept


MAX_POINTS = 2000
EXACT_AGENTS = 1000  # above this, where a round would cost N², a sample of agents is judged
SAMPLED_AGENTS = 256
TRACKED_AGENTS = 256  # the most whose local regret is kept as a curve
WATCHED_AGENTS = 4  # the most whose relative variation is
STATISTICS_FEATURES = 128  # the most for which squared loss goes through p × p sums
_LANES = 8
_SUMMED = ("everyones", "losses")  # under MPI, each rank holds its samples' share of these
_BY_AGENT = ("own", "counts")
_SHARED = ("spread", "play_sums", "last_plays")


def curve_stride(rounds: int) -> int:
    """A power of two, so that a run which grows keeps every second point."""
    stride = 1
    while -(-rounds // stride) > MAX_POINTS:
        stride *= 2
    return stride


def _evenly(count: int, most: int) -> Ints:
    return np.arange(min(count, most)) * count // min(count, most)


def _running(total: Floats, terms: Floats) -> Floats:
    """The total after each round's terms, which are used up. `total` moves on to the last."""
    terms[0] += total  # first, so that where a chunk ends changes nothing
    total[:] = np.cumsum(terms, axis=0, out=terms)[-1]
    return terms


def sample_losses(
    stream: Stream, loss: Objective, models: Floats, which: Ints, chunk: Chunk
) -> Floats:
    """Each sample's loss, regulariser included, at the model that `which` gives it."""
    values = losses_at(loss, models, which, chunk.features, chunk.targets)
    if loss.l2 or loss.l1:
        values += loss.penalty(models, stream.dimension, stream.intercept)[which]
    return values


class Scorer:
    def __init__(self, stream: Stream, loss: Objective, agents: range, seed: int) -> None:
        self.warmup, self.agents, self.rounds = stream.warmup, agents, 0
        self.stream, self.loss = stream, loss
        size = stream.dimension, stream.intercept
        self._ridge, self._lasso = loss.ridge(*size), loss.lasso(*size)
        count, p = stream.agents, len(self._ridge)
        quadratic = type(loss) is Squared and not stream.sparse and p <= STATISTICS_FEATURES
        self.judged = np.arange(count)
        if count > EXACT_AGENTS and not quadratic:
            self.judged = np.sort(np.random.default_rng(seed).choice(count, SAMPLED_AGENTS, False))
        self._tracked = _evenly(len(self.judged), TRACKED_AGENTS)
        self.tracked, self.watched = self.judged[self._tracked], _evenly(count, WATCHED_AGENTS)
        self.stride = curve_stride(stream.rounds)
        lanes = (len(self.judged) // _LANES + 1) * _LANES
        points = stream.rounds // self.stride
        self.everyones = np.zeros(lanes)
        self.own, self.counts = np.zeros(len(agents)), np.zeros(len(agents))
        self.losses = np.zeros((points, 3 + len(self.tracked)))
        self.spread = np.zeros((points, 1 + 2 * len(self.watched)))
        self.play_sums, self.last_plays = np.zeros((2, count, p))
        self._add_spread = with_rows(add_spread, p)
        self.violations: ViolationMeter | None = None
        self._scratch: object
        if quadratic:
            self._score, self._scratch = with_rows(score_squared, p), np.zeros((p, p))
        elif isinstance(loss, Loss):
            self._score = with_loss(score_linear, loss, SCORE_ARGUMENTS)
            self._scratch = (
                self.judged,
                np.zeros((0 if stream.sparse else p, lanes)),
                *map(np.zeros, (lanes, lanes, p)),
            )

    def watch(self, constraints: Constraints, domain: Domain, agents: Ints) -> None:
        """Measure violation too. `agents` are the network's numbers for the measured ones."""
        from saddlenet._measures.comparator.feasible import require_feasible

        self.violations = ViolationMeter(constraints, agents, self.warmup, len(self.losses))
        require_feasible(domain, self.violations.averages(0, self.stream.rounds), len(self._ridge))

    def add(self, chunk: Chunk, plays: Floats) -> None:
        """Score all agents' plays (rounds, N, p) on this block's samples."""
        after = np.arange(chunk.first + 1, chunk.stop + 1)
        points = np.where(after % self.stride, -1, after // self.stride - 1)
        (self._score_compiled if isinstance(self.loss, Loss) else self._score_any)(
            chunk, plays, points
        )
        self._add_spread(plays, chunk.first, self.play_sums, points, self.watched, self.spread)
        if self.violations:
            self.violations.add(chunk.first, plays, points)
        self.last_plays[:] = plays[-1]
        self.rounds = chunk.stop

    def _score_compiled(self, chunk: Chunk, plays: Floats, points: Ints) -> None:
        rows = columns = np.zeros(0, np.int64)
        entries = chunk.features
        if chunk.sparse:
            rows, columns = entries.indptr.astype(np.int64), entries.indices.astype(np.int64)
            entries = entries.data
        entries, targets = (np.require(a, np.float64, ["C", "W"]) for a in (entries, chunk.targets))
        predictions = np.empty(len(targets))
        self._score(
            plays,
            self.agents.start,
            self.warmup - chunk.first,
            (
                np.require(chunk.starts, np.int64, ["C", "W"]),
                rows,
                columns,
                entries.ravel(),
                targets,
            ),
            (self._ridge, self._lasso),
            (self.everyones, self.own, self.counts, predictions),
            points,
            self.losses,
            self._tracked,
            self._scratch,
        )

    @np.errstate(all="ignore")
    def _score_any(self, chunk: Chunk, plays: Floats, points: Ints) -> None:
        """The kernels' sums, for an objective that is no function of h·x."""
        slots, judged = chunk.owners(), len(self.judged)
        scored = (np.arange(chunk.first, chunk.stop) >= self.warmup)[:, None]

        def sums(models: Floats, which: Ints) -> Floats:
            """Each model's loss on the samples that `which` gives it, by round."""
            flat = np.ascontiguousarray(models.reshape(-1, models.shape[-1]))
            values = sample_losses(self.stream, self.loss, flat, which, chunk)
            return np.where(
                scored, np.bincount(which, values, len(flat)).reshape(len(plays), -1), 0.0
            )

        each = [*(plays[:, agent] for agent in self.judged), plays.mean(axis=1)]
        by_round = np.hstack([sums(models, slots // chunk.agents) for models in each])
        everyones = _running(self.everyones[: judged + 1], by_round)
        own = _running(self.own, sums(plays[:, self.agents.start : self.agents.stop], slots))
        self.counts += (scored * np.diff(chunk.starts).reshape(own.shape)).sum(axis=0)
        totals = everyones[:, :judged].mean(axis=1), own.sum(axis=1), everyones[:, judged]
        kept = points >= 0
        self.losses[points[kept]] = np.column_stack([*totals, everyones[:, self._tracked]])[kept]

    def curves(self) -> tuple[Ints, Floats, Floats]:
        """The rounds of the points so far, and their losses and spreads. The last round is one."""
        kept = self.rounds // self.stride
        rounds = self.stride * np.arange(1, kept + 1)
        if self.rounds % self.stride == 0:
            return rounds, self.losses[:kept].copy(), self.spread[:kept].copy()
        judged = len(self.judged)
        totals = [self.everyones[:judged].mean(), self.own.sum(), self.everyones[judged]]
        spread = np.zeros((1, self.spread.shape[1]))
        self._add_spread(
            self.last_plays[None],
            self.rounds - 1,
            self.play_sums - self.last_plays,
            np.zeros(1, np.int64),
            self.watched,
            spread,
        )
        losses = np.vstack([self.losses[:kept], [*totals, *self.everyones[self._tracked]]])
        return np.append(rounds, self.rounds), losses, np.vstack([self.spread[:kept], spread])

    def snapshot(self, team: Team) -> Arrays:
        return {
            **{name: team.pool(getattr(self, name)) for name in _SUMMED},
            **{name: team.collect(getattr(self, name)) for name in _BY_AGENT},
            **{name: getattr(self, name) for name in _SHARED},
            **(self.violations.snapshot() if self.violations else {}),
            "progress": np.array([self.rounds, self.stride]),
        }

    def restore(self, stored: Arrays) -> None:
        """Go on from a snapshot, perhaps of a stream that was shorter then."""
        self.rounds, stride = map(int, stored["progress"])
        if self.violations:
            self.violations.restore(stored, self.stride // stride)
        for name in _BY_AGENT:
            getattr(self, name)[:] = stored[name][self.agents.start : self.agents.stop]
        for name in _SHARED + (_SUMMED if self.agents.start == 0 else ()):
            values = stored[name]
            if name in ("losses", "spread"):
                every = self.stride // stride
                values = values[every - 1 :: every][: self.rounds // self.stride]
            getattr(self, name)[: len(values)] = values
