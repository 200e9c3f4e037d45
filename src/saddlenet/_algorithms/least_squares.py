"""The two least-squares methods. Each keeps A = Σ hhᵀ and b = Σ yh, and solves for its play.

One gossips those sums, and the other is a central learner that sees them all.
"""

import math

import numpy as np

from saddlenet._algorithms.base import MATRIX, VECTOR, Algorithm, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._base.errors import InputError
from saddlenet._base.limits import require_within
from saddlenet._base.types import Floats
from saddlenet._losses import Squared

MAX_DIMENSION = 2000
REFINEMENTS = 100  # projected gradient steps a round, where X binds


class LeastSquares(Algorithm):
    """Plays the minimiser over X of all the losses so far, plus `ridge` · ‖x‖²."""

    state = {"gram": MATRIX, "moment": VECTOR, "penalty": VECTOR, "factor": MATRIX}

    ridge: float = 1.0

    def validate(self) -> None:
        self.require_positive("ridge")

    def constants(self, setting: Setting) -> Constants:
        if type(setting.loss) is not Squared or setting.loss.l1:
            wrong = "with no l1" if type(setting.loss) is Squared else f"not {setting.loss.name}"
            raise InputError(
                f"{self.name} needs the squared loss, {wrong}. "
                "adaptive-saddle-point and central serve every loss."
            )
        p, remedy = setting.dimension, f"{self.name} keeps p² numbers: choose another algorithm."
        require_within("features", p, MAX_DIMENSION, 16 * p * p, remedy)
        # A gossiping agent holds 1/N of the sums, so it takes 1/N of the ridge.
        return {"prior": self.ridge if self.pooled else self.ridge / setting.agents}


def add_samples(me: Seat) -> None:
    gram = me.gram
    me.penalty = me.penalty + 0.5 * me.count * me.ridge
    for sample in me.samples:
        h = sample.features
        me.moment = me.moment + sample.target * h
        for k in range(len(h)):
            gram[k] = gram[k] + h[k] * h


def minimiser(me: Seat) -> Floats:
    """argmin over X of xᵀ(A + ridge)x − 2b·x."""
    diagonal = me.penalty + me.prior
    free = _solve(me.gram, diagonal, me.moment, me.factor)
    if np.sum(me.project(free) != free) == 0.0:
        return free
    return _refine(me, diagonal)


def _solve(gram: Floats, diagonal: Floats, b: Floats, upper: Floats) -> Floats:
    """By Cholesky, A + diagonal = UᵀU. U's diagonal is kept inverted."""
    p = len(b)
    for k in range(p):
        row = gram[k]
        for j in range(k):
            row = row - upper[j, k] * upper[j]
        inverse = 1.0 / math.sqrt(max(row[k] + diagonal[k], diagonal[k]))
        upper[k] = row * inverse
        upper[k, k] = inverse
    # Below the diagonal is free: its last row holds the solution as it is worked out.
    last = upper[p - 1, p - 1]
    upper[p - 1] = b
    for k in range(p):
        entry = upper[p - 1, k]
        for j in range(k):
            entry -= upper[j, k] * upper[p - 1, j]
        upper[p - 1, k] = entry * (upper[k, k] if k < p - 1 else last * last)
    for k in range(p - 2, -1, -1):
        entry = upper[p - 1, k]
        for j in range(k + 1, p):
            entry -= upper[k, j] * upper[p - 1, j]
        upper[p - 1, k] = entry * upper[k, k]
    solution: Floats = upper[p - 1]
    return solution


def _refine(me: Seat, diagonal: Floats) -> Floats:
    """Accelerated projected gradient steps from the last play."""
    gram, largest = me.gram, np.max(diagonal)
    for k in range(len(diagonal)):
        largest += gram[k, k]
    x: Floats = me.x
    ahead = x
    for iteration in range(REFINEMENTS):
        slope = diagonal * ahead - me.moment
        for k in range(len(diagonal)):
            slope = slope + ahead[k] * gram[k]
        before, x = x, me.project(ahead - slope / largest)
        ahead = x + iteration / (iteration + 3.0) * (x - before)
    return x


class GossipedLeastSquares(LeastSquares):
    """Agents average their least-squares sums, and each solves. It sends O(p²) numbers a round.

        A ← W(A + hhᵀ),   b ← W(b + yh),   (A + ridge/N) x = b

    Args:
        ridge: added to the diagonal of the pooled A.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.GossipedLeastSquares()).regret.networked)
        370

    Source:
        After Xiao, Boyd and Lall, "A Space-Time Diffusion Scheme for Peer-to-Peer Least-Squares
        Estimation", 2006. Their scheme averages over time, where this one adds.
    """

    name = "gossiped-least-squares"
    message = {"gram": MATRIX, "moment": VECTOR, "penalty": VECTOR.when("regularised")}

    def constants(self, setting: Setting) -> Constants:
        if setting.lag:
            raise InputError(
                "gossiped-least-squares cannot solve with a matrix that arrives a few entries at a "
                "time. Use --compress quantise:bits=8, or adaptive-saddle-point."
            )
        return super().constants(setting)

    @staticmethod
    def send(me: Seat) -> None:
        add_samples(me)
        for k in range(len(me.gram)):
            me.sent.gram[k] = me.gram[k]
        me.sent.moment = me.moment
        if me.regularised:
            me.sent.penalty = me.penalty

    @staticmethod
    def combine(me: Seat) -> None:
        for link in me.links:
            if link.arrived:
                for k in range(len(me.gram)):
                    me.gram[k] = me.gram[k] + link.weight * (link.heard.gram[k] - me.sent.gram[k])
        me.moment = me.mixed.moment
        if me.regularised:
            me.penalty = me.mixed.penalty
        me.x = minimiser(me)


class CentralRls(LeastSquares):
    """Recursive least squares on all the data: the strongest reference for the squared loss.

        A ← A + Σ hhᵀ,   b ← b + Σ yh,   (A + ridge) x = b

    Every agent plays its model.

    Args:
        ridge: added to the diagonal of the pooled A.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.CentralRls()).regret.networked)
        367

    Source:
        Ridge regression, solved again after each round.
    """

    name = "central-rls"
    pooled = True

    @staticmethod
    def combine(me: Seat) -> None:
        add_samples(me)
        me.x = minimiser(me)
