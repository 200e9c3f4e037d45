"""Keeps the running losses and curves of a run, in memory that does not grow with its length."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._domains import Domain
from saddlenet._domains.constraints import Constraints
from saddlenet._kernels.seat.evaluate import with_loss, with_rows
from saddlenet._losses import Loss, Squared
from saddlenet._measures.scoring import SCORE_ARGUMENTS, score
from saddlenet._measures.spread import measure_spread
from saddlenet._measures.squared_scoring import score_squared
from saddlenet._measures.violation import ViolationMeter
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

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


class Scorer:
    def __init__(self, stream: Stream, loss: Loss, agents: range, seed: int) -> None:
        self.warmup, self.agents, self.rounds = stream.warmup, agents, 0
        count, p, self._length = stream.agents, stream.dimension, stream.rounds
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
        self.ridge = loss.ridge(p, stream.intercept)
        self._measure_spread = with_rows(measure_spread, p)
        self.violations: ViolationMeter | None = None
        self._scratch: Any
        if quadratic:
            self._score, self._scratch = with_rows(score_squared, p), np.zeros((p, p))
        else:
            self._score = with_loss(score, loss, SCORE_ARGUMENTS)
            self._scratch = (
                self.judged,
                np.zeros((0 if stream.sparse else p, lanes)),
                *map(np.zeros, (lanes, lanes, p)),
            )

    def watch(self, constraints: Constraints, domain: Domain, agents: Ints) -> None:
        """Measure violation too. `agents` are the network's numbers for the measured ones."""
        from saddlenet._measures.comparator.constrained import require_feasible

        self.violations = ViolationMeter(constraints, agents, self.warmup, len(self.losses))
        require_feasible(domain, partial(self.violations.averages, self._length), len(self.ridge))

    def add(self, chunk: Chunk, plays: Floats) -> None:
        """Score all agents' plays (rounds, N, p) on this block's samples."""
        after = np.arange(chunk.first + 1, chunk.stop + 1)
        points = np.where(after % self.stride, -1, after // self.stride - 1)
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
            self.ridge,
            (self.everyones, self.own, self.counts, predictions),
            points,
            self.losses,
            self._tracked,
            self._scratch,
        )
        self._measure_spread(plays, chunk.first, self.play_sums, points, self.watched, self.spread)
        if self.violations:
            self.violations.add(chunk.first, plays, points)
        self.last_plays[:] = plays[-1]
        self.rounds = chunk.stop

    def curves(self) -> tuple[Ints, Floats, Floats]:
        """The rounds of the points so far, and their losses and spreads. The last round is one."""
        kept = self.rounds // self.stride
        rounds = self.stride * np.arange(1, kept + 1)
        if self.rounds % self.stride == 0:
            return rounds, self.losses[:kept].copy(), self.spread[:kept].copy()
        judged = len(self.judged)
        totals = [self.everyones[:judged].mean(), self.own.sum(), self.everyones[judged]]
        spread = np.zeros((1, self.spread.shape[1]))
        self._measure_spread(
            self.last_plays[None],
            self.rounds - 1,
            self.play_sums - self.last_plays,
            np.zeros(1, np.int64),
            self.watched,
            spread,
        )
        losses = np.vstack([self.losses[:kept], [*totals, *self.everyones[self._tracked]]])
        return np.append(rounds, self.rounds), losses, np.vstack([self.spread[:kept], spread])

    def snapshot(self, pool: Callable[[Any], Any], gather: Callable[[Any], Any]) -> dict[str, Any]:
        return {
            **{name: pool(getattr(self, name)) for name in _SUMMED},
            **{name: gather(getattr(self, name)) for name in _BY_AGENT},
            **{name: getattr(self, name) for name in _SHARED},
            **(self.violations.snapshot() if self.violations else {}),
            "progress": np.array([self.rounds, self.stride]),
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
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
