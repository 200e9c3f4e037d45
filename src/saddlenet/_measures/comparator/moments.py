"""Means and covariances in one pass, and what follows from them.

They give a `WhiteFrame`, the coordinates in which the features are white. For squared loss they
give the whole total, `SquaredTotal`, with no further pass.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains import Domain
from saddlenet._measures.comparator import proof
from saddlenet._measures.comparator.proof import Comparator, Tangent
from saddlenet._measures.comparator.quadratic import best_step, contains, project
from saddlenet._measures.comparator.rows import Rows

_DEPENDENT = 1e-13  # of the largest eigenvalue of the correlations: below it lies rounding
_CACHED_NUMBERS = 32_000


class Moments(NamedTuple):
    """Of the features, followed by the target."""

    samples: int
    mean: Floats
    covariance: Floats


@np.errstate(over="ignore", invalid="ignore")
def gather_moments(rows: Rows) -> Moments:
    """Sums are taken around a typical row, so that a column's offset costs no digits."""
    size = rows.columns + 1
    origin, sums = np.zeros(size), np.zeros((size + 1, size + 1))
    step = max(256, _CACHED_NUMBERS // size)
    buffer = np.ones((size + 1, step))  # its last row stays 1, which yields the plain sums
    for features, targets in rows.dense():
        if not sums[-1, -1]:
            some = slice(None, None, len(targets) // 32 + 1)
            spread = np.sort(np.column_stack([features[some], targets[some]]), axis=0)
            origin = spread[len(spread) // 2]  # a value that occurs: constants become exactly 0
        for start in range(0, len(targets), step):
            some = slice(start, start + step)
            block = buffer[:, : len(targets[some])]
            np.subtract(features[some].T, origin[:-1, None], out=block[:-2])
            np.subtract(targets[some], origin[-1], out=block[-2])
            sums += block @ block.T
    if rows.pool:
        origin, sums = _pooled(rows, origin, sums)
    if not np.isfinite(sums).all():
        raise InputError(
            "The samples hold numbers so large that their squares overflow. Rescale them to "
            "below 1e150."
        )
    means = sums / max(1.0, sums[-1, -1])
    shift = means[-1, :-1]
    return Moments(int(sums[-1, -1]), origin + shift, means[:-1, :-1] - np.outer(shift, shift))


def _pooled(rows: Rows, origin: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Move every rank's sums to one origin, and add them."""
    count, common = sums[-1, -1], np.zeros_like(origin)
    for _ in range(2):  # the second time makes it exact for a constant column
        offsets, total = rows.pooled(count * (origin - common), count)
        common = common + offsets / max(1.0, total)
    move = np.eye(len(sums))
    move[:-1, -1] = origin - common
    return common, rows.pooled(move @ sums @ move.T)[0]


class WhiteFrame(NamedTuple):
    """Coordinates u = `inward` x, in which mean (h·x)² + Σ ridge_k x_k² is ‖u‖²."""

    inward: Floats  # (r, p), where r is the rank
    outward: Floats  # (p, r): `outward` u is a model with coordinates u
    idle: Floats  # (p, p − r): directions that change nothing
    mean: Floats  # (p,), of the features
    white_mean: Floats  # (r,): `mean` `outward`, without its cancellation

    def whiten(self, features: Floats) -> Floats:
        return (features - self.mean) @ self.outward + self.white_mean


def white_frame(moments: Moments, ridge: Floats) -> WhiteFrame:
    """The rank is judged on centred, scaled columns. The mean is brought back in afterwards."""
    mean, covariance = moments.mean[:-1], moments.covariance[:-1, :-1] + np.diag(ridge)
    varies = np.diag(covariance) > 0
    spreads = np.sqrt(np.diag(covariance)[varies])
    values, vectors = np.linalg.eigh(covariance[varies][:, varies] / np.outer(spreads, spreads))
    kept = values > _DEPENDENT * values.max(initial=0.0)
    embed = np.eye(len(mean))[:, varies]
    inward = (embed @ (spreads[:, None] * vectors[:, kept] * np.sqrt(values[kept]))).T
    directions = embed @ (vectors / spreads[:, None])
    outward = directions[:, kept] / np.sqrt(values[kept])
    # Directions that move all predictions alike: constant columns, then dependent ones.
    level = np.hstack([np.eye(len(mean))[:, ~varies], directions[:, ~kept]])
    lifts = mean @ level
    noise = 1e-9 * np.abs(mean) @ np.abs(level)
    noise[np.count_nonzero(~varies) :] += 1e-13 * np.linalg.norm(mean[varies] / spreads)
    lifts[np.abs(lifts) <= noise] = 0.0
    if lifts.any():
        constants = np.flatnonzero(lifts[: np.count_nonzero(~varies)])
        best = constants[-1] if len(constants) else np.argmax(np.abs(lifts))
        intercept = level[:, best] / lifts[best]
        return WhiteFrame(
            np.vstack([inward, mean]),
            np.column_stack([outward - np.outer(intercept, mean @ outward), intercept]),
            np.delete(level - np.outer(intercept, lifts), best, axis=1),
            mean,
            np.append(np.zeros(len(inward)), 1.0),
        )
    # With no intercept, turn the mean onto the first axis and shrink that axis.
    white_mean = np.zeros(len(inward))
    if len(inward):
        turn, length = np.linalg.qr((mean @ outward)[:, None], mode="complete")
        inward, outward, stretch = turn.T @ inward, outward @ turn, np.hypot(1.0, length[0, 0])
        inward[0] *= stretch
        outward[:, 0] /= stretch
        white_mean[0] = length[0, 0] / stretch
    return WhiteFrame(inward, outward, level, mean, white_mean)


def shortest(frame: WhiteFrame, x: Floats) -> Floats:
    """The shortest model that predicts as x does, unless rounding would spoil its predictions."""
    if not frame.idle.size:
        return x
    basis = np.linalg.qr(frame.idle)[0]
    move = basis @ (basis.T @ x)
    harmless = np.linalg.norm(frame.inward @ move) <= 1e-11 * np.linalg.norm(frame.inward @ x)
    return x - move if harmless else x


class SquaredTotal:
    """F(x) = n (floor + ‖u − fit‖²), where u is x in white coordinates."""

    def __init__(self, moments: Moments, l2: Floats) -> None:
        self.samples, self.l2 = moments.samples, l2
        self.frame = frame = white_frame(moments, 0.5 * l2)
        level, variance = moments.mean[-1], moments.covariance[-1, -1]
        with_target = moments.covariance[-1, :-1]
        self.fit = with_target @ frame.outward + level * frame.white_mean
        self.unconstrained = x = shortest(frame, frame.outward @ self.fit)
        spread = x @ moments.covariance[:-1, :-1] @ x - 2.0 * x @ with_target + variance
        bias = frame.white_mean @ self.fit - level
        self.floor = max(0.0, spread) + bias**2 + 0.5 * l2 @ x**2
        sizes = np.sqrt(np.abs(np.diag(moments.covariance))) @ np.abs(np.append(x, 1.0))
        self.rounding = float(self.samples * 1e-15 * (sizes**2 + self.floor))

    def excess(self, models: Floats) -> Floats:
        """Each model's total loss above the unconstrained minimum."""
        apart = np.atleast_2d(models) @ self.frame.inward.T - self.fit
        return np.asarray(self.samples * np.einsum("kr,kr->k", apart, apart))

    def totals(self, models: Floats) -> Floats:
        return np.asarray(self.samples * self.floor + self.excess(models))

    def solve(self, domain: Domain, twins: bool) -> Comparator:
        x, inward = self.unconstrained, self.frame.inward
        if contains(domain, x):
            gap = float(self.excess(x)[0]) + self.rounding
            found = Comparator(x, float(self.totals(x)[0]), gap, True, self.totals)
        else:
            found = self._within(domain)
        twin = twins and proof.has_twin(domain, found.x, inward, self.frame.idle, self.totals)
        return replace(found, unique=False) if twin else found

    def _within(self, domain: Domain) -> Comparator:
        x, inward = project(domain, self.unconstrained), self.frame.inward
        for _ in range(2):  # the second solve mends the rounding of the first
            step, exact = best_step(inward, self.fit - inward @ x, domain, x)
            x = project(domain, x + step)
        total, first = (float(self.totals(point)[0]) for point in (x, np.zeros(len(x))))
        tangent = Tangent(x, total, 2.0 * self.samples * (inward @ x - self.fit) @ inward)
        flattest = 0.0 if self.frame.idle.size else 2.0 / np.sum(self.frame.outward**2)
        nearby = proof.descent_within(x, np.linalg.norm(inward, axis=0), math.sqrt(self.floor))
        bend, none = np.full(len(x), self.samples * flattest), np.zeros(len(x))
        floor = proof.floor_under(tangent, domain, bend, none, nearby)
        # An exact step has had its optimality conditions checked.
        floor = floor.raised(total - (1e-12 if exact else 1.0) * self.excess(x)[0])
        found = Comparator.above(
            floor, x, total, proof.size_of(total, first, self.samples), self.totals
        )
        return replace(found, gap=found.gap + self.rounding)
