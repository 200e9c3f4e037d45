"""How the default keeps an agent's running mean loss: as a quadratic, ½ vᵀAv − b·v.

A sample (h, y), met at the prediction z with slope g, stands in the quadratic as

    g (h·v − z) + ½ w (h·v − z)²

which is the loss itself for squared loss, where w = 2.
"""

import numpy as np

from saddlenet._algorithms.base import Seat
from saddlenet._base.types import Floats
from saddlenet._kernels.linalg.symmetric import add_outer, blend, diagonal

TINY = 1e-100  # less curvature than this is none
NOISE_MEMORY = 3.0  # rounds over which an agent averages its own squared errors
DIAGONAL_CAUTION = 0.5  # smaller takes longer steps where only the diagonal is kept


def fade(me: Seat, keep: float) -> None:
    me.rate *= keep
    if me.expanded:
        me.pull, me.error = keep * me.pull, keep * me.error
    me.mass, me.peak, me.noise = keep * me.mass, keep * me.peak, keep * me.noise
    me.linear = keep * me.linear
    blend(me.hessian, keep, me.hessian, 0.0, me.hessian)
    blend(me.gram, keep, me.gram, 0.0, me.gram)
    if me.coupled:
        me.moment = keep * me.moment


def absorb(me: Seat, h: Floats, y: float, share: float) -> None:
    """Add `share` of a sample to the agent's own quadratic, and to what it gossips."""
    z = h @ (me.x if me.full else me.model)
    g, w = me.loss.slope(z, y), me.loss.curvature(z, y)
    me.rate += share
    if me.expanded:
        w = max(w, _assumed_curvature(me, abs(g), abs(z - y), share))
    peak = np.max(h * h)
    if not w * peak > TINY:
        return
    if me.full:
        aim = share * (w * z - g) * h
    else:
        h, w, aim = _as_diagonal(me, h, share * g, share * w, peak)
        w /= share
    add_outer(me.hessian, share * w, h)
    add_outer(me.gram, share * w, h)
    me.linear = me.linear + aim
    if me.coupled:
        me.moment = me.moment + aim
    noise = me.noise / (me.mass + TINY)
    noise += (g * g - w * noise) / (w + NOISE_MEMORY * me.mass)
    me.mass, me.peak = me.mass + share * w, me.peak + share * w * peak
    me.noise = noise * me.mass


def _assumed_curvature(me: Seat, slope: float, error: float, share: float) -> float:
    """Enough that no sample asks its prediction to move by more than its error, or a typical one.

    A sample near its target has about the usual curvature even with no slope, since a small step
    would take it past a kink.
    """
    secant = slope / (max(error, me.error / (me.pull + TINY)) + TINY)
    me.pull, me.error = me.pull + share * secant, me.error + share * secant * error
    typical = me.error / (me.pull + TINY) + TINY
    usual = me.pull / me.rate * typical * typical / (typical * typical + error * error)
    return float(max(slope / max(error, me.stride * typical), usual))


def _as_diagonal(
    me: Seat, h: Floats, g: float, w: float, peak: float
) -> tuple[Floats, float, Floats]:
    """A Kalman step that keeps only variances. Returns the h, w and b that stand for the sample.

    Each column hears the sample through its doubt about the others, so the step never overshoots.
    The model takes it at once, so that neither does a batch.
    """
    known = diagonal(me.gram) + (me.prior if me.since else w * min(peak, 1.0) * np.ones_like(h))
    doubts = w * h * h / known
    doubt = np.sum(doubts)
    heard = 1.0 / (1.0 + (doubt - doubts))
    # A diagonal knows too little for steps of 1/t. This makes its curvature grow as √t.
    w *= min(1.0, DIAGONAL_CAUTION * doubt)
    added, slope = w * heard * h * h, g * heard * h
    aim = added * me.model - slope
    me.model = me.model - slope / (known + added)
    return np.sqrt(heard) * h, w, aim
