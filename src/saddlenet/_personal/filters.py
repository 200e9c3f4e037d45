"""A site's own Kalman filters, whose weights follow a random walk. Helpers for compiled code.

For each drift rate there are two fits: one of the target, and one of what the shared model leaves
of it. They have one covariance, since that depends on the features alone. With r the residual:

    P ← P + drift · diag(1/s²)/p ;   k = P h / (1 + c hᵀP h) ;   w ← w + k r ;   P ← P − c k hᵀP

s² are the columns' mean squares. For numbers c = 1. For classes the fits are log-odds, r is the
label less its probability, and c the probability's slope (an extended Kalman filter).
"""

import math
from typing import NamedTuple

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import any_order

OWN, CORRECTION = 0, 1
PRIOR = 1.0  # a weight's variance before any row, over the noise's
WIDEST_PRIOR = 1e8  # times a column's mean square; more would be lost to rounding
USUAL_SIZE = 10.0  # a row with more than this times the usual energy is an outlier
LEAST_SLOPE = 0.01


class Filters(NamedTuple):
    """With a row for each site."""

    fits: Floats  # by drift, and OWN or CORRECTION
    spreads: Floats  # each drift's covariance, or its diagonal
    squares: Floats  # each column's sum of squares
    rows: Floats  # how many were learned, and the largest of `squares`

    @classmethod
    def blank(cls, agents: int, p: int, drifts: int, diagonal: bool) -> "Filters":
        shapes = (drifts, 2, p), (drifts, 1 if diagonal else p, p), (p,), (2,)
        return cls(*(np.zeros((agents, *shape)) for shape in shapes))


@any_order
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


def residual(z: float, y: float, classifies: bool) -> float:
    return 0.5 * (y - math.tanh(0.5 * z)) if classifies else y - z


def slope(z: float, classifies: bool) -> float:
    return max(LEAST_SLOPE, 0.25 - 0.25 * math.tanh(0.5 * z) ** 2) if classifies else 1.0


def least_square(rows: Floats) -> float:
    """The floor under each column's sum of squares, so that a tiny column gets no huge weight."""
    return max(min(rows[0], rows[1]), 1e-200)


def unseen_square(rows: Floats) -> float:
    """What stands in a row's leverage for the sum of squares of a column that was always 0."""
    return 0.01 * least_square(rows) / rows[0] if rows[1] > 0.0 else math.inf


def spoiled(corrected: float, shared: float, own: float) -> bool:
    """Whether a correction only undoes a shared model that has gone, judging by the residuals."""
    return not abs(corrected) <= 100.0 * (abs(shared) + abs(own)) + 1e-9


@any_order
def strangeness(h: Floats, squares: Floats, rows: Floats) -> tuple[float, float]:
    """A row's leverage, taking columns as independent, and how far drifting fits apply to it."""
    floor, unseen, leverage, size = least_square(rows), unseen_square(rows), 0.0, 0.0
    for j in range(len(h)):
        leverage += h[j] * h[j] / (squares[j] + unseen)
        size += h[j] * h[j] / max(squares[j], floor)
    return leverage, usual_share(size, len(h), rows[0])


def usual_share(size: float, entries: int, rows: float) -> float:
    return min(1.0, USUAL_SIZE * entries / (size * max(rows, 1.0) + 1e-200))


@any_order
def learn_row(
    filters: Filters,
    agent: int,
    drifts: Floats,
    h: Floats,
    y: float,
    shared: float,
    classifies: bool,
    work: Floats,
) -> None:
    """`shared` is the shared model's h·x, and `work` has room for two rows."""
    fits, spreads, squares, rows = filters
    p = len(h)
    rows[agent, 0] += 1.0
    for j in range(p):
        squares[agent, j] += h[j] * h[j]
        rows[agent, 1] = max(rows[agent, 1], squares[agent, j])
    count, floor = rows[agent, 0], least_square(rows[agent])
    if rows[agent, 1] == 0.0:
        return
    for j in range(p):
        work[1, j] = count / max(squares[agent, j], floor)
    for f in range(len(drifts)):
        own, corrected, variance = 0.0, shared, 0.0
        if spreads[agent, f, 0, 0] == 0.0:
            for j in range(p):
                spreads[agent, f, j, j] = min(PRIOR * count / floor, WIDEST_PRIOR * work[1, j])
        for j in range(p):
            spreads[agent, f, j, j] += drifts[f] / p * work[1, j]
        for j in range(p):
            total = 0.0
            for k in range(p):
                total += spreads[agent, f, j, k] * h[k]
            work[0, j] = total
        for j in range(p):
            variance += work[0, j] * h[j]
            own += fits[agent, f, OWN, j] * h[j]
            corrected += fits[agent, f, CORRECTION, j] * h[j]
        if not 0.0 <= variance < math.inf:  # rounding has broken the covariance
            spreads[agent, f] = 0.0
            continue
        c = slope(own, classifies)
        gain = 1.0 / (1.0 + c * variance)
        left, still = residual(own, y, classifies), residual(corrected, y, classifies)
        for j in range(p):
            fits[agent, f, OWN, j] += gain * left * work[0, j]
            fits[agent, f, CORRECTION, j] += gain * still * work[0, j]
        if spoiled(still, residual(shared, y, classifies), left):
            fits[agent, f, CORRECTION] = 0.0
        root = math.sqrt(c * gain)
        for j in range(p):
            work[0, j] *= root
        for j in range(p):
            entry = work[0, j]
            for k in range(p):
                spreads[agent, f, j, k] -= entry * work[0, k]


def learn_sparse_row(
    filters: Filters,
    agent: int,
    drifts: Floats,
    columns: Ints,
    h: Floats,
    y: float,
    shared: float,
    classifies: bool,
) -> None:
    """The same with a diagonal covariance, for the entries `h` in these columns."""
    fits, spreads, squares, rows = filters
    rows[agent, 0] += 1.0
    for k, j in enumerate(columns):
        squares[agent, j] += h[k] * h[k]
        rows[agent, 1] = max(rows[agent, 1], squares[agent, j])
    count, floor = rows[agent, 0], least_square(rows[agent])
    if rows[agent, 1] == 0.0:
        return
    for f in range(len(drifts)):
        own, corrected, variance = 0.0, shared, 0.0
        for k, j in enumerate(columns):
            inverse = count / max(squares[agent, j], floor)
            if spreads[agent, f, 0, j] == 0.0:
                spreads[agent, f, 0, j] = min(PRIOR * count / floor, WIDEST_PRIOR * inverse)
            spreads[agent, f, 0, j] += drifts[f] / len(h) * inverse
            variance += spreads[agent, f, 0, j] * h[k] * h[k]
            own += fits[agent, f, OWN, j] * h[k]
            corrected += fits[agent, f, CORRECTION, j] * h[k]
        c = slope(own, classifies)
        gain = 1.0 / (1.0 + c * variance)
        left, still = residual(own, y, classifies), residual(corrected, y, classifies)
        keep = not spoiled(still, residual(shared, y, classifies), left)
        for k, j in enumerate(columns):
            step = spreads[agent, f, 0, j] * h[k]
            spreads[agent, f, 0, j] -= c * gain * step * step
            fits[agent, f, OWN, j] += gain * left * step
            correction = fits[agent, f, CORRECTION, j] + gain * still * step
            fits[agent, f, CORRECTION, j] = correction if keep else 0.0
