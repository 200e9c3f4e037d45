"""Any loss of h·x: Newton steps within the domain, while the kinks are rounded less and less.

`WhiteTotal` makes the passes over the rows, in coordinates where the features are white. `Newton`
chooses the steps, and ends when a plane under the total proves that little is left to gain.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Domain, Reals
from saddlenet._losses import Loss
from saddlenet._measures.comparator import proof
from saddlenet._measures.comparator.moments import Moments, SquaredTotal, shortest, white_frame
from saddlenet._measures.comparator.proof import Comparator, Floor, Tangent, has_twin
from saddlenet._measures.comparator.quadratic import SelfSolving, best_step, contains, project
from saddlenet._measures.comparator.rows import Block, Blocks, Rows
from saddlenet._measures.comparator.smoothing import least_value, smoothing_for


class Local(NamedTuple):
    """The true total loss at a point, and the rounded total's derivatives there."""

    total: float
    gradient: Floats
    hessian: Floats
    drift: Floats  # of the gradient, as the width grows


class Plane(NamedTuple):
    """A plane under the samples' total loss, plus the L2 term, at the end of a Newton step."""

    height: float
    gradient: Floats
    rounding: float  # how much of the gradient could be rounding
    receding: bool  # the step is mostly spent on margins that still grow by whole units


class WhiteTotal:
    def __init__(self, rows: Rows, loss: Loss, moments: Moments) -> None:
        self.rows, self.samples, self.smoothing = rows, moments.samples, smoothing_for(loss)
        self.frame = frame = white_frame(moments, rows.ridge)
        self.ridge = self.samples * (frame.outward.T * rows.ridge) @ frame.outward
        self.blocks = Blocks(self._whitened, self.samples * (len(frame.inward) + 1))

    def _whitened(self) -> Iterator[Block]:
        for features, targets in self.rows.dense():
            yield np.asfortranarray(self.frame.whiten(features)), targets.copy()

    def at(self, u: Floats, width: float) -> Local:
        total, gradient, drift = 0.0, np.zeros(len(u)), np.zeros(len(u))
        hessian = np.zeros((len(u), len(u)))
        for h, y in self.blocks:
            values, slopes, curvatures, drifts = self.smoothing.derivatives(h @ u, y, width)
            total += values.sum()
            gradient += slopes @ h
            drift += drifts @ h
            curved = curvatures > 1e-200
            rows = slice(None) if 4 * np.count_nonzero(curved) > len(y) else curved
            weighted = h[rows] * np.sqrt(curvatures * curved)[rows, None]
            hessian += weighted.T @ weighted
        total, gradient, hessian, drift = self.rows.pooled(total, gradient, hessian, drift)
        pull = self.ridge @ u
        return Local(total + 0.5 * u @ pull, gradient + pull, hessian + self.ridge, drift)

    def rates(self, u: Floats, step: Floats, width: float, shares: Floats) -> Floats:
        """The rounded total's slope along the step, at each share of it."""
        rates = np.zeros(len(shares))
        for h, y in self.blocks:
            z, change = h @ u, h @ step
            rates += [self.smoothing.slopes(z + t * change, y, width) @ change for t in shares]
        pull = self.ridge @ step
        return np.asarray(self.rows.pooled(rates)[0] + pull @ u + shares * (pull @ step))

    def plane(self, u: Floats, step: Floats, width: float) -> Plane:
        """Each sample takes the slope that the step predicts for it.

        Those slopes balance exactly, where the true ones only nearly do: a feasible dual point.
        """
        sums, gradient = np.zeros(4), np.zeros(len(u))
        for h, y in self.blocks:
            z, change = h @ u, h @ step
            _, slopes, curvatures, _ = self.smoothing.derivatives(z, y, width)
            reach = 1.001 * width + 8.0 * np.abs(change) + 1e-15 * np.abs(z)
            heights, slopes = self.smoothing.lines_under(z, y, slopes + curvatures * change, reach)
            gains = curvatures * change**2
            far = gains[np.abs(change) > 0.5].sum()
            sums += heights.sum() + slopes @ change, slopes @ slopes, gains.sum(), far
            gradient += slopes @ h
        (height, squares, gain, far), gradient = self.rows.pooled(sums, gradient)
        pull = self.ridge @ (u + step)
        rounding = 1e-12 * math.sqrt(self.samples * squares)
        return Plane(height + 0.5 * pull @ (u + step), gradient + pull, rounding, far > 0.1 * gain)


_TOLERANCE = 1e-10  # of the total loss
_MOST_STEPS = 400
_NARROWING = 0.1
_TETHER = 1e-4


class Step(NamedTuple):
    x: Floats
    u: Floats  # the same, in white coordinates
    decrease: float  # of the total, to first order
    toll: float  # what it adds to the L1 term
    normal: Floats  # the push back of the domain and the L1 term at its end
    exact: bool  # whether `normal` is truly theirs


class Newton:
    def __init__(self, rows: Rows, loss: Loss, domain: Domain, moments: Moments) -> None:
        self.rows, self.loss, self.domain, self.samples = rows, loss, domain, moments.samples
        self.lasso = self.samples * rows.lasso
        self.white = WhiteTotal(rows, loss, moments)
        self.frame, smoothing = self.white.frame, self.white.smoothing
        self.bounded = math.isfinite(domain.reach(rows.columns))
        start, self.unit = np.zeros(rows.columns), 1.0  # unit: a typical residual
        if not loss.classifies and loss.name != "kinked":
            squares = SquaredTotal(moments, rows.ridge)
            start = squares.unconstrained
            self.unit = math.sqrt(squares.floor + 1e-6 * moments.covariance[-1, -1]) or 1.0
        self.noise = 1e-26 * self.samples * (moments.covariance[-1, -1] + moments.mean[-1] ** 2)
        self.x = project(domain, start)
        self.u = self.frame.inward @ self.x
        self.width = self.unit if smoothing.narrowest else 0.0
        # An interior-point solver keeps fewer digits than the domains' own.
        self.accuracy = 1e-8 if isinstance(domain, SelfSolving) else _TOLERANCE
        finest = self.accuracy if isinstance(domain, SelfSolving) else 0.0
        self.narrowest = max(smoothing.narrowest, finest) * self.unit
        self.damping = 0.0
        self.floor = Floor().raised(least_value(loss))
        self.likely_lower = self.floor.nearby  # an estimate, which only guides the rounding
        self.receding = False
        one_class = rows.intercept and abs(moments.mean[-1]) == 1.0
        self.may_recede = (
            loss.classifies and not self.bounded and (one_class or not (loss.l2 or loss.l1))
        )

    @np.errstate(all="ignore")  # a loss may be infinite on a part of X
    def solve(self, twins: bool) -> Comparator:
        best, least, patience = self.x, math.inf, 6
        far = 1e12 * (self.unit + np.linalg.norm(self.u))
        share = 1.0
        for count in range(_MOST_STEPS if len(self.u) else 0):
            local = self._local()
            if not all(np.isfinite(part).all() for part in local):
                break
            if count == 0:
                first, noise = local.total, 1e-14 * (abs(local.total) or self.samples) + self.noise
            if local.total < least:
                best, least, hessian = self.x, local.total, local.hessian
            if np.linalg.norm(self.u) > far and not self.bounded:
                return Comparator.lost(best, self.rows.totals, proof.UNBOUNDED)
            tolerance = self.accuracy * abs(least) + noise
            settled = max(tolerance, self._rounding_cost(local))
            step = self._step(local.gradient, local.hessian)
            if self.damping and (step.decrease <= settled or not share):
                self.damping = 0.0
                step = self._step(local.gradient, local.hessian)
            if step.decrease <= settled or not share or count == _MOST_STEPS - 1:
                self._bound(step, step.decrease <= tolerance)
                if least - self.floor.everywhere <= tolerance or not patience:
                    break
                if least - self.likely_lower > tolerance and self.width > self.narrowest:
                    # Follow the path of minimisers, rather than start afresh with sharper kinks.
                    ahead = local.gradient - (1.0 - _NARROWING) * self.width * local.drift
                    step = self._step(ahead, local.hessian)
                    self.width *= _NARROWING
                    self._move(step, predicted=True)
                    share = 1.0
                    continue
                patience -= 1
            share = self._move(step)
        if least == math.inf:  # no feature varies, or the loss is not finite at the start
            if len(self.u) or self.loss.l1 or not math.isfinite(total := self._total(best)):
                return Comparator.lost(best, self.rows.totals)
            return Comparator(best, total, 0.0, True, self.rows.totals, unique=False)
        short = shortest(self.frame, best)
        x = short if contains(self.domain, short) and not self.loss.l1 else best
        total = self._total(x)
        size = proof.size_of(total, first, self.samples) + 1e17 * self.noise
        found = Comparator.above(self.floor, x, total, size, self.rows.totals)
        if self.receding or found.failure or not twins:
            return replace(found, unique=False, exists=not self.receding)
        return replace(found, unique=self._is_alone(x, hessian if total else 0 * hessian))

    def _total(self, x: Floats) -> float:
        return float(self.rows.totals(x)[0])

    def _rounding_cost(self, local: Local) -> float:
        """Roughly what the rounding of the kinks adds. Solving more closely would be wasted."""
        typical = np.trace(local.hessian - self.white.ridge) / len(self.u)
        return float(0.01 * self.width**2 * typical)

    @property
    def _tether(self) -> float:
        """A ridge that fades with the width. Rounded kinks alone may push x off without end."""
        piecewise = self.loss.name in ("hinge", "kinked")
        return _TETHER * self.samples * self.width**2 * piecewise

    def _local(self) -> Local:
        total, gradient, hessian, drift = self.white.at(self.u, self.width)
        total += float(self.lasso @ np.abs(self.x))
        return Local(total, gradient + self._tether * self.u, hessian, drift)

    def _step(self, gradient: Floats, hessian: Floats) -> Step:
        values, vectors = np.linalg.eigh(hessian)
        flat = 1e-14 * (values[-1] or np.linalg.norm(gradient) / self.unit or 1.0)
        roots = np.sqrt(np.maximum(values, flat) + self.damping + self._tether)
        wanted = -(gradient @ vectors) / roots
        du = vectors @ (wanted / roots)
        dx, normal, exact = self.frame.outward @ du, np.zeros(len(du)), True
        if self.loss.l1 or not (type(self.domain) is Reals or contains(self.domain, self.x + dx)):
            factor = (vectors * roots).T
            dx, exact = best_step(
                factor @ self.frame.inward, wanted, self.domain, self.x, self.lasso
            )
            du = self.frame.inward @ dx
            normal = (wanted - factor @ du) @ factor
        toll = float(self.lasso @ (np.abs(self.x + dx) - np.abs(self.x)))
        return Step(dx, du, float(-gradient @ du) - toll, toll, normal, exact)

    def _move(self, step: Step, predicted: bool = False) -> float:
        share = self._search(step.u, step.toll) if predicted or step.decrease > 0 else 0.0
        self.x = project(self.domain, self.x + share * step.x)
        self.u = self.u + share * step.u
        if predicted or share >= 0.5:
            self.damping *= 0.1
        elif 0.0 < share < 0.05:  # the curvature hid something: trust it over a shorter way
            self.damping = max(
                4.0 * self.damping, 0.05 * step.decrease / share / float(step.u @ step.u)
            )
        return share

    def _search(self, du: Floats, toll: float) -> float:
        """A share of the step that goes most of the way downhill, from slopes alone."""

        def rates(shares: Floats) -> Floats:
            held = self._tether * (self.u @ du + shares * (du @ du))
            return self.white.rates(self.u, du, self.width, shares) + held + toll

        first, half, whole = rates(np.array([0.0, 0.5, 1.0]))
        if not first < 0:
            return 0.0
        if whole <= 0 or whole <= -0.5 * half:
            return 1.0
        low, high, rate = (0.5, 1.0, half) if half <= 0 else (0.0, 0.5, first)
        for _ in range(12):
            if low and (rate >= 0.2 * first or high - low < 1e-3 * low):
                break
            shares = np.geomspace(low or high / 4.0**5, high, 6)[1:-1]
            for share, found in zip(shares, rates(shares), strict=True):
                if not found <= 0:
                    high = share
                    break
                low, rate = share, found
        return low

    def _bound(self, step: Step, converged: bool) -> None:
        """Raise the lower bounds on the least total, by the plane at the step's end."""
        plane = self.white.plane(self.u, step.u, self.width)
        self.receding |= self.may_recede and converged and plane.receding
        end, unbalanced = self.x + step.x, float(np.linalg.norm(plane.gradient + step.normal))
        radius = self.unit + float(np.linalg.norm(self.u))
        level = plane.height + float(self.lasso @ np.abs(end)) - unbalanced * radius
        if step.exact:
            balanced = unbalanced <= plane.rounding
            nearby = level - proof.NEARBY * unbalanced * radius
            self.floor = self.floor.raised(level if balanced else -math.inf, nearby)
        tangent = Tangent(end, plane.height, plane.gradient @ self.frame.inward)
        descent = proof.descent_within(end, np.linalg.norm(self.frame.inward, axis=0), self.unit)
        ridge = self.samples * self.rows.ridge
        found = proof.floor_under(tangent, self.domain, ridge, self.lasso, descent)
        self.floor = self.floor.raised(*found)
        self.likely_lower = max(self.floor.everywhere, level)

    def _is_alone(self, x: Floats, hessian: Floats) -> bool:
        """Look for another minimiser with the same predictions, then where the loss is flat."""
        inward = self.frame.inward

        def changes(models: Floats) -> Floats:
            return np.asarray(np.square((models - x) @ inward.T).sum(axis=1))

        cost = self.rows.totals if self.loss.l1 else changes
        if has_twin(self.domain, x, inward, self.frame.idle, cost):
            return False
        values, vectors = np.linalg.eigh(hessian)
        flat = values <= 1e-9 * values[-1]
        fixed, idle = vectors[:, ~flat].T @ inward, self.frame.outward @ vectors[:, flat]
        return not has_twin(self.domain, x, fixed, idle, self.rows.totals)
