"""How the default keeps an agent's running mean loss: as a quadratic, ½ vᵀAv − b·v.

A sample (h, y), met at the prediction z with slope g, stands in the quadratic as

    g (h·v − z) + ½ w (h·v − z)²

which is the loss itself for squared loss, where w = 2. Softmax has a z and a g for each class, and
one w, so that one matrix serves all classes.

Any other objective is expanded at the play. Its Hessian comes from differences of gradients, unless
it states a curvature. A search down the gradient finds the sample's own minimum, and the distance
to that stands for the residual. Old expansions fade only as far as they have proved wrong.
"""

import math
from typing import Any

import numpy as np

from saddlenet._algorithms.base import Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._base.types import Floats
from saddlenet._base.vectors import row_mean, row_products, stack
from saddlenet._kernels.linalg.symmetric import (
    Packed,
    add_diagonal,
    add_outer,
    add_to,
    blend,
    diagonal,
    scratch,
    times,
)
from saddlenet._losses import Loss, Objective, Softmax
from saddlenet._losses.base import PlainLoss

TINY = 1e-100  # less curvature than this is none
NOISE_MEMORY = 3.0  # rounds over which an agent averages its own squared errors
DIAGONAL_CAUTION = 0.5  # smaller takes longer steps where only the diagonal is kept
NUDGE = 1e-6  # of the model's size: how far apart the gradients of a difference are taken
FLAT = 1e-8  # of a difference of gradients: a smaller remainder is rounding
FAR = 1e9  # times the model's size: a sample with no minimum before that is taken to have none
NEARLY_DIAGONAL = 0.5  # two guesses at a diagonal may differ by this share of their sum
HALVINGS = 40  # of a distance; a minimum that is nearer still is a kink at the play itself


def expansion_constants(setting: Setting, full: bool) -> Constants:
    """Which way a sample is expanded. There are none for a loss that has a residual."""
    loss, kind = setting.loss, type(setting.loss)
    averaged = not full and not loss.l1
    if isinstance(loss, Softmax):
        return {"stacked": True, "averaged": averaged}
    if isinstance(loss, Loss) and has_residual(loss):
        return {}
    reach = setting.domain.reach(setting.dimension)
    return {
        "general": True,
        "averaged": averaged,
        "stated": kind.curvature not in (Objective.curvature, Loss.curvature)
        and not setting.states_hessian,
        "stride": 1.0,
        "span": reach if reach < math.inf else 0.0,
    }


def has_residual(loss: Loss) -> bool:
    """Whether z − y says how far a prediction is from its best: the target is what z aims at."""
    if loss.classifies or type(loss).__module__.startswith("saddlenet."):
        return True
    slope, targets = PlainLoss(loss).slope, (-3.0, 0.4, 1.0, 50.0)
    with np.errstate(all="ignore"):
        sides = np.array([[slope(y + by, y) for by in (-0.01, 0.01)] for y in targets])
    return not (sides * [1.0, -1.0] > 0.0).any() and bool(np.isfinite(sides).any())


def fade(me: Seat, keep: float) -> None:
    me.rate *= keep
    if me.expanded:
        me.pull, me.error = keep * me.pull, keep * me.error
    if me.general:
        me.foreseen, me.missed = keep * me.foreseen, keep * me.missed
    if me._shrinks:
        me.mean_rate *= keep
    me.mass, me.peak, me.noise = keep * me.mass, keep * me.peak, keep * me.noise
    me.linear = keep * me.linear
    blend(me.hessian, keep, me.hessian, 0.0, me.hessian)
    blend(me.gram, keep, me.gram, 0.0, me.gram)
    if me.coupled:
        me.moment = keep * me.moment


def fading_power(me: Seat) -> float:
    """The samples up to round s keep (s/t) to this power: 1 where expansions are exact."""
    return float(1.0 + min(3.0, 10.0 * me.missed / (me.foreseen + TINY)))


def inexactness(me: Seat) -> float:
    return (fading_power(me) - 1.0) / 3.0  # from 0 to 1


def absorb(me: Seat, h: Floats, y: float, share: float) -> None:
    """Add `share` of a sample to the agent's own quadratic, and to what it gossips."""
    me.rate += share
    if me._shrinks:
        me.mean_rate += share
    if me.general:
        _expand(me, h, y, share)
    elif me.stacked:
        scores = row_products(me.x if me.full else me.model, h)
        slopes = me.loss.slopes(scores, y)
        # A diagonal hears a sample less the larger its w, so there all have that of x = 0.
        w = _softmax_curvature(slopes) if me.full else 1.0 / len(scores)
        _add_sample(me, h, scores, slopes, w, share)
    else:
        z = h @ (me.x if me.full else me.model)
        g, w = me.loss.slope(z, y), me.loss.curvature(z, y)
        if me.expanded:
            w = max(w, _assumed_curvature(me, abs(g), abs(z - y), share))
        _add_sample(me, h, z, g, w, share)


def _softmax_curvature(slopes: Floats) -> float:
    """About the mean of the Hessian's eigenvalues, or more where one class could overshoot.

    Böhning's bound of ½ holds everywhere, but is so far above that mean that learning is slow.
    """
    elsewhere = -np.min(slopes)  # the probability of the wrong classes
    return float(elsewhere * max(1.7 / (len(slopes) - 1), 0.3))


def _add_sample(me: Seat, h: Floats, z: Any, g: Any, w: float, share: float) -> None:
    """z and g are numbers, or for softmax vectors with an entry for each class."""
    peak = np.max(h * h)
    if not w * peak > TINY:
        return
    if not me.full:
        h, w, aim = _as_diagonal(me, h, share * g, share * w, peak)
        w /= share
    elif me.stacked:
        aim = stack(share * (w * z - g), h)
    else:
        aim = share * (w * z - g) * h
    add_outer(me.hessian, share * w, h)
    add_outer(me.gram, share * w, h)
    _account(me, aim, np.mean(g * g) if me.stacked else g * g, w, peak, share)


def _account(me: Seat, aim: Floats, squared: float, w: float, peak: float, share: float) -> None:
    """Add a sample's part of b, and its curvature and squared slope to the running means."""
    me.linear = me.linear + aim
    if me.coupled:
        me.moment = me.moment + aim
    noise = me.noise / (me.mass + TINY)
    noise += (squared - w * noise) / (w + NOISE_MEMORY * me.mass)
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
    me: Seat, h: Floats, g: Any, w: float, peak: float
) -> tuple[Floats, float, Floats]:
    """A Kalman step that keeps only variances. Returns the h, w and b that stand for the sample.

    Each column hears the sample through its doubt about the others, so the step never overshoots.
    The model takes it at once, so that neither does a batch.
    """
    first = w * min(peak, 1.0)
    known = diagonal(me.gram) + (me.prior if me.since else first * np.ones_like(me.prior))
    doubts = w * h * h * row_mean(1.0 / known, h) if me.stacked else w * h * h / known
    doubt = np.sum(doubts)
    heard = 1.0 / (1.0 + (doubt - doubts))
    # A diagonal knows too little for steps of 1/t. This makes its curvature grow as √t.
    w *= min(1.0, DIAGONAL_CAUTION * doubt)
    if me.stacked:
        added, slope = stack(np.ones_like(g), w * heard * h * h), stack(g, heard * h)
    else:
        added, slope = w * heard * h * h, g * heard * h
    aim = added * me.model - slope
    me.model = me.model - slope / (known + added)
    return np.sqrt(heard) * h, w, aim


def _expand(me: Seat, h: Floats, y: float, share: float) -> None:
    """Add a sample of any objective."""
    x = me.x if me.full else me.project(me.model)
    g = me.loss.gradient(x, h, y)
    size = math.sqrt(g @ g)
    down = g / (size + TINY)
    distance = _distance_to_minimum(me, x, down, size, h, y)
    hessian = scratch(me.hessian)
    blend(hessian, 0.0, me.hessian, 0.0, me.hessian)
    whole = True
    if not me.stated:
        whole = _probe_hessian(me, hessian, x, g, h, y, NUDGE * (np.abs(x) + distance))
    elif me._linear:
        add_outer(hessian, me.loss.curvature(h @ x, y), h)
        whole = me.full
    else:
        add_diagonal(hessian, me.loss.curvature(x, h, y) * np.ones_like(x))
    bend, assumed = down @ times(hessian, down), _assumed_curvature(me, size, distance, share)
    # Where the Hessian holds all the way to the sample's minimum, it needs no help.
    lacking = max(assumed - bend, 0.0) if size > 1.01 * bend * distance else 0.0
    if not me.full and (lacking > bend or not whole):
        me.missed += share
        _add_sample(me, down, down @ x, size, max(assumed, bend), share)
        return
    add_outer(hessian, lacking, down)
    _judge_expansion(me, hessian, x, g, h, y, share)
    w = np.max(diagonal(hessian))
    if w > TINY:
        add_to(me.hessian, share, hessian)
        if me.coupled:
            add_to(me.gram, share, hessian)
        else:
            add_diagonal(me.gram, share * diagonal(hessian))
        _account(me, share * (times(hessian, x) - g), np.max(g * g), w, 1.0, share)


def _distance_to_minimum(
    me: Seat, x: Floats, direction: Floats, slope: float, h: Floats, y: float
) -> float:
    """How far against `direction` the sample's loss is least, judged by where its slope halves.

    With no minimum, as for a linear loss, it is half the size of X or of the model.
    """
    size = me.span if me.span > 0.0 else 1.0 + math.sqrt(x @ x)
    usual = me.error / me.pull if me.pull > 0.0 else size
    if not slope > 0.0:
        return float(usual)
    length = FAR * size
    short, long, lost_there = 0.0, math.inf, 1.0
    for _ in range(2 * HALVINGS):
        lost = 1.0 - me.loss.gradient(x - length * direction, h, y) @ direction / slope
        if lost < 0.5:
            if long == math.inf:
                return float(0.5 * size)
            short, length = length, 2.0 * length
        else:  # a NaN too lies past the minimum
            first, long, lost_there = long == math.inf, length, lost if lost < 2.0 else 2.0
            length = min(usual, 0.5 * length) if first else 0.5 * length
        if long <= 2.0 * short:
            return float(long / lost_there)
        if length < usual * 0.5**HALVINGS:
            break
    return float(usual)


def _probe_hessian(
    me: Seat, hessian: Packed, x: Floats, g: Floats, h: Floats, y: float, nudges: Floats
) -> bool:
    """Fill in the Hessian from random nudges, and say whether all of it fitted.

    Two nudges tell a diagonal one. Otherwise each adds the rank that the others left unexplained.
    """
    last_nudge, last_change = nudges, nudges
    for probe in range(len(x) + 1):
        draws = me.random.uniform_vector() - 0.5
        nudge = nudges * (draws + 0.5 * np.sign(draws))
        near = me.loss.gradient(x + nudge, h, y)
        change, beyond = near - g, me.loss.gradient(x + 2.0 * nudge, h, y) - near
        if beyond @ nudge < change @ nudge:  # a kink is in at most one of the two
            change = beyond
        if probe == 1:
            ours, theirs = change / nudge, last_change / last_nudge
            gap, both = np.abs(ours - theirs), np.abs(ours + theirs)
            exact = np.max(gap - 1e-3 * both - 1e-14 * np.abs(g / nudges)) <= 0.0
            if exact or (not me.full and gap @ gap <= NEARLY_DIAGONAL**2 * (both @ both)):
                blend(hessian, 0.0, me.hessian, 0.0, me.hessian)
                add_diagonal(hessian, np.maximum(0.5 * (ours + theirs), 0.0))
                return True
            if not me.full:
                return False
        rest, last_nudge, last_change = change - times(hessian, nudge), nudge, change
        bend = rest @ nudge
        if bend > FLAT * (np.abs(change) @ nudges) + 1e-14 * (np.abs(g) @ nudges):
            add_outer(hessian, 1.0 / bend, rest)
        elif probe:
            break
    return True


def _judge_expansion(
    me: Seat, hessian: Packed, x: Floats, g: Floats, h: Floats, y: float, share: float
) -> None:
    """Try this sample's expansion where the older ones were made."""
    me.past = me.past + share / me.rate * (x - me.past)
    apart = me.past - x
    foreseen = apart @ times(hessian, apart)
    missed = abs(apart @ (me.loss.gradient(me.past, h, y) - g) - foreseen)
    if missed < math.inf:
        me.foreseen, me.missed = me.foreseen + share * foreseen, me.missed + share * missed
