"""What the default adds to the data's quadratic: a ridge, the domain X, and any L1 term.

The ridge keeps early coefficients small, and fades where the data support a large one. X and the L1
term are split off as in ADMM. The agent keeps a feasible copy of its model, and a price and a
penalty draw the two together, as if over one more link.
"""

import math

import numpy as np

from saddlenet._algorithms.base import Constants, Seat
from saddlenet._algorithms.curvature import TINY, inexactness
from saddlenet._algorithms.setting import Setting
from saddlenet._base.types import Floats
from saddlenet._base.vectors import soft_threshold
from saddlenet._domains import Ball, Box, L1Ball, Reals, Simplex

EVIDENCE = 2.0  # standard errors: the hardest that the ridge pulls on a column
TAIL = 8.0  # the pull on a coefficient c is also at most this many times noise/c
LARGE_COLUMN = 0.03  # a column that has always been large has this share of its size as its unit
CAUTION_PEAK = 6.0  # the round in which a slow network's first fits are held back the most
LIGHTER = 9.0  # so the ridge of a wide objective with a diagonal Hessian weighs a tenth of a row
ROUNDING = 1e-12  # of a column's curvature: a smaller ridge would be lost in rounding


def ridge(me: Seat, sizes: Floats, reach: Floats, elapsed: float, window: float) -> Floats:
    """Each column's ridge, given its curvature and how far its coefficient is from the centre.

    It weighs as much as one row in the whole network, and is alike in every direction, so a column
    that has only been tiny gets no huge coefficient. It fades as the coefficient's evidence grows,
    so a column that is tiny and does matter gets one.
    """
    rows, noise = window * me.agents, me.noise / me.mass + TINY
    if me.general and not me.full:
        # Entries that are learned exactly, each by itself, cannot fit one another's noise.
        rows *= 1.0 + LIGHTER * (1.0 - inexactness(me))
    looks = elapsed
    if elapsed < 3.0:
        for link in me.links:
            looks += link.trust
    # One or two large values may be outliers, and a heavy ridge would leave their rows to others.
    large = LARGE_COLUMN * me.mass if looks > 2.5 else 0.0
    unit = np.maximum(min(me.mass, me.peak), large * me.least)
    seen = sizes
    if me.bounded:
        # X also moves entries that no sample has met. With no ridge, nothing would hold them.
        seen = np.where(sizes > 0.0, sizes, unit / rows)
    softness = rows / unit + reach / (EVIDENCE * np.sqrt(noise / rows * seen) + TINY)
    total: Floats = 1.0 / (softness + rows / (TAIL * noise) * reach * reach) + ROUNDING * sizes
    if elapsed < 40.0 * CAUTION_PEAK:
        # Until news has spread, an agent has about as many rows as columns, and fits their noise.
        caution = me.caution * elapsed * math.exp(-elapsed / CAUTION_PEAK)
        total = total + caution * np.minimum(sizes, unit)
    return total


def caution_for(slowness: float) -> float:
    """`slowness` is 1/√(σ₂σ_max): about 1 on a cycle of 12, and 4 on one of 50."""
    return 0.12 * math.pow(min(1.0, slowness / 4.0), 1.5)


MAX_ITERATIONS = 20
LETTING_GO = 0.5  # of the penalty is left after each round in which X does not bind


def split_constants(setting: Setting) -> Constants:
    shape, shrinks = type(setting.domain), setting.loss.l1 > 0
    weighted, by_entry = (
        shape in (Ball, Simplex, L1Ball),
        shape is Box or (shrinks and shape is Reals),
    )
    return {
        "bounded": shape is not Reals or shrinks,
        "euclidean": not weighted and not by_entry,
        "in_box": by_entry,
        "in_ball": shape is Ball,
        "in_simplex": shape is Simplex,
        "in_l1_ball": shape is L1Ball,
        "extent": float(setting.domain.reach(setting.dimension)) if weighted else 0.0,
    }


def step_split(me: Seat, stiffness: Floats) -> Floats:
    """One ADMM step toward the feasible copy, which it returns. It lets go where nothing binds."""
    model, price, penalty = me.model, me.split_price, stiffness
    if me.euclidean:
        # A Euclidean projection allows one penalty for all columns: the curvature across X's edge.
        normal = price if np.max(np.abs(price)) > 0.0 else model - me.project(model)
        softness = normal @ (normal / stiffness)
        penalty = (normal @ normal / softness if softness > 0.0 else 1.0) * np.ones_like(model)
    beyond = model + price / penalty
    if not me._shrinks:
        anchor = nearest(me, beyond, stiffness)
    elif me.euclidean:
        anchor = me.domain.prox(beyond, me.mean_rate * me._lasso / penalty)
    else:
        thresholds = me.mean_rate * me._lasso / penalty
        shrunk = beyond - thresholds if me.in_simplex else soft_threshold(beyond, thresholds)
        anchor = nearest(me, shrunk, stiffness)
    # How far a model strays while no penalty holds it says nothing of the price.
    me.feasible = anchor
    me.split_price = np.minimum(me.split_penalty, penalty) * (beyond - anchor)
    binds = beyond != anchor
    held = penalty * binds if me.in_box else penalty * np.max(binds)
    me.split_penalty = np.maximum(held, np.minimum(LETTING_GO * me.split_penalty, penalty))
    return anchor


def nearest(me: Seat, v: Floats, stiffness: Floats) -> Floats:
    """The point of X nearest to v, with distance weighted by the columns' curvature.

    A Euclidean projection would move a large column's coefficient as freely as a small one's. For
    a box the two agree, and a user's domain offers no other.
    """
    softness = np.min(stiffness) / stiffness
    if me.in_ball:
        v = _into_ball(v, softness, me.extent)
    if me.in_simplex:
        v = _onto_simplex(v, softness, me.extent)
    if me.in_l1_ball and np.sum(np.abs(v)) > me.extent:
        v = np.sign(v) * _onto_simplex(np.abs(v), softness, me.extent)
    inside: Floats = me.project(v)
    return inside


def _into_ball(v: Floats, softness: Floats, radius: float) -> Floats:
    """v / (1 + ν softness). Newton's method on 1/‖x‖ finds ν from below."""
    x, divisor = v, np.ones_like(v)
    for _ in range(MAX_ITERATIONS):
        squared = x @ x
        excess = math.sqrt(squared) / radius - 1.0
        if not excess > 1e-9:
            break
        divisor = divisor + excess * squared / ((x * x) @ (softness / divisor)) * softness
        x = v / divisor
    return x


def _onto_simplex(v: Floats, softness: Floats, total: float) -> Floats:
    """max(v − θ softness, 0). Raise θ until no more entries drop to zero."""
    kept: Floats = np.ones_like(v)
    while True:
        x: Floats = kept * (v - (kept @ v - total) / (kept @ softness) * softness)
        above: Floats = np.where(x > 0.0, 1.0, 0.0)
        if not 0.0 < np.sum(above) < np.sum(kept):
            return np.maximum(x, 0.0)
        kept = above
