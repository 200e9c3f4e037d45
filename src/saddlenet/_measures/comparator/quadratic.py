"""Small least squares over a domain: the step d that minimises ½‖Ad − b‖² with x + d in X.

An L1 term adds Σ lasso_k |x_k + d_k|. The built-in domains have exact methods, and splitting serves
any other through its projection.
"""

import math
from collections.abc import Callable

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Ball, Box, Domain, L1Ball, Reals, Simplex

Averages = Callable[[Floats], tuple[Floats, Floats]]  # at x: values to keep ≤ 0, and gradients

_ACTIVE_SET_UP_TO = 300  # features
_RANK = 1e-14


class SelfSolving(Domain):
    """A domain that has its own way to find the best step."""

    def contains(self, x: Floats) -> bool:
        raise NotImplementedError

    def best_step(self, a: Floats, b: Floats, x: Floats, lasso: Floats) -> tuple[Floats, bool]:
        raise NotImplementedError


def contains(domain: Domain, x: Floats) -> bool:
    if isinstance(domain, SelfSolving):
        return domain.contains(x)
    return np.array_equal(project(domain, x), x)


def project(domain: Domain, v: Floats) -> Floats:
    return np.asarray(domain.project(v.copy()), float)  # a user's may work in place


def prox(domain: Domain, v: Floats, thresholds: Floats) -> Floats:
    if not thresholds.any():
        return project(domain, v)
    return np.asarray(domain.prox(v.copy(), thresholds), float)


def best_step(
    a: Floats, b: Floats, domain: Domain, x: Floats, lasso: Floats | None = None
) -> tuple[Floats, bool]:
    """The step from x, which is in X, and whether it is optimal up to rounding."""
    size, lasso = len(x), np.zeros(len(x)) if lasso is None else lasso
    if not a.size:
        return np.zeros(size), True
    if isinstance(domain, SelfSolving):
        return domain.best_step(a, b, x, lasso)
    if lasso.any():
        by_dual = type(domain) is Reals and size <= _ACTIVE_SET_UP_TO
        return _by_dual(a, b, x, lasso) if by_dual else _by_splitting(a, b, domain, x, lasso)
    if type(domain) is Ball:
        return _in_ball(a, b + a @ x, domain.radius) - x, True
    if size > _ACTIVE_SET_UP_TO:
        return _by_splitting(a, b, domain, x, lasso)
    if type(domain) is Box:
        return _by_active_set(a, b, domain.lower - x, domain.upper - x, keep_sum=False)
    if type(domain) is Simplex:
        return _by_active_set(a, b, -x, np.full(size, np.inf), keep_sum=True)
    if type(domain) is L1Ball:  # a simplex in x's positive parts, its negative parts and the slack
        parts = np.maximum(np.concatenate([x, -x, [domain.radius - np.abs(x).sum()]]), 0.0)
        wide = np.hstack([a, -a, np.zeros((len(a), 1))])
        step, exact = _by_active_set(wide, b, -parts, np.full(len(parts), np.inf), keep_sum=True)
        return step[:size] - step[size:-1], exact
    return _by_splitting(a, b, domain, x, lasso)


def _in_ball(a: Floats, b: Floats, radius: float) -> Floats:
    """The ridge solution whose length is the radius, by Newton's method on 1/length."""
    order = np.argsort(-np.linalg.norm(a, axis=0))  # large columns first keeps small ones accurate
    left, values, right = np.linalg.svd(a[:, order], full_matrices=False)
    pulls, ridge = values * (left.T @ b), 0.0
    squares = np.maximum(values**2, 1e-100 * values[0] ** 2 + 1e-300)
    for _ in range(200):
        z = pulls / (squares + ridge)
        length = float(np.linalg.norm(z))
        if length <= radius * (1.0 + 1e-15):
            break
        ridge += (length / radius - 1.0) / np.sum((z / length) ** 2 / (squares + ridge))
    return np.asarray(z @ right)[np.argsort(order)]


def _by_active_set(
    a: Floats, b: Floats, lower: Floats, upper: Floats, keep_sum: bool
) -> tuple[Floats, bool]:
    """Solve on the free entries, fix the first to meet its bound, and free one when none does."""
    step = np.zeros(len(lower))
    free = (lower < 0) & (upper > 0)
    lengths = np.linalg.norm(a, axis=0)
    tried = np.zeros(len(lower), bool)  # freed since the last real move
    for _ in range(50 + 20 * len(lower)):
        moving, columns = np.flatnonzero(free), a
        if keep_sum:  # the free entry that matters least takes up what the others change
            pivot = moving[np.argmin(lengths[moving])]
            moving, columns = moving[moving != pivot], a - a[:, [pivot]]
        scales = np.where(lengths > 0, lengths, 1.0)[moving]
        left, values, right = np.linalg.svd(columns[:, moving] / scales, full_matrices=False)
        kept = values > _RANK * max(1.0, values.max(initial=0.0))
        left, residual = left[:, kept], b - a @ step
        move = np.zeros(len(step))
        move[moving] = (residual @ left / values[kept]) @ right[kept] / scales
        if keep_sum:
            move[pivot] = -move.sum()
        walls = np.where(move > 0, upper, lower)
        room = np.divide(walls - step, move, out=np.full(len(step), np.inf), where=move != 0)
        first = int(np.argmin(room))
        change = min(1.0, max(0.0, room[first])) * move
        step += change
        if np.linalg.norm(a @ change) > 1e-13 * (np.linalg.norm(b) + lengths @ np.abs(step)):
            tried[:] = False
        if room[first] < 1.0:
            step[first], free[first] = walls[first], False
            continue
        # What each fixed entry could gain, once the free ones have made up for it.
        beyond = columns - left @ (left.T @ columns)
        pulls = (residual - left @ (residual @ left)) @ beyond
        sizes = np.linalg.norm(beyond, axis=0)
        eligible = ~free & ~tried & np.where(pulls > 0, step < upper, step > lower)
        eligible &= sizes > 10 * _RANK * lengths
        gains = np.divide(np.abs(pulls), sizes, out=np.zeros(len(step)), where=eligible)
        best = int(np.argmax(gains))
        if gains[best] <= 1e-15 * np.linalg.norm(residual):
            return step, True
        free[best] = tried[best] = True
    return step, False


def _by_dual(a: Floats, b: Floats, x: Floats, lasso: Floats) -> tuple[Floats, bool]:
    """The lasso. Its dual is least squares in a box, and x is 0 where that is not at a wall."""
    full, lengths = len(a) == len(x), np.linalg.norm(a, axis=0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    a, x, lasso = a / lengths, x * lengths, lasso / lengths
    if not full:  # a slight pull toward x picks one of the many solutions
        a, b = np.vstack([a, 1e-6 * np.eye(len(x))]), np.append(b, np.zeros(len(x)))
    q, r = np.linalg.qr(a)
    prices, exact = _by_active_set(np.linalg.inv(r).T, b @ q + r @ x, -lasso, lasso, False)
    kept = np.abs(prices) >= lasso
    q, r = np.linalg.qr(a[:, kept])
    wanted = (b + a[:, ~kept] @ x[~kept]) @ q - np.linalg.solve(r.T, prices[kept])
    step = -x
    step[kept] = np.linalg.solve(r, wanted)
    return step / lengths, exact and full


def _by_splitting(
    a: Floats, b: Floats, domain: Domain, x: Floats, lasso: Floats
) -> tuple[Floats, bool]:
    """ADMM, which needs only the proximal map. One SVD serves every penalty."""
    left, values, right = np.linalg.svd(a, full_matrices=False)
    target, squares = values * (b @ left), values**2
    penalty = values[0] * max(values[-1], 1e-4 * values[0])
    step, price = np.zeros(len(x)), np.zeros(len(x))
    for count in range(1, 5_001):
        wanted = step - price
        free = wanted + ((target - squares * (right @ wanted)) / (squares + penalty)) @ right
        before, step = step, prox(domain, x + free + price, lasso / penalty) - x
        price += free - step
        if count % 10 == 0:
            apart, moved = np.linalg.norm(free - step), np.linalg.norm(step - before)
            size = np.linalg.norm(x + step)
            if apart + moved <= 1e-15 * size + 1e-11 * np.linalg.norm(step):
                break
            if count % 50 == 0:  # balance the two residuals, each against its own scale
                primal, dual = apart * np.linalg.norm(price), moved * size
                factor = math.sqrt(
                    (25.0 * primal + dual + 1e-300) / (primal + 25.0 * dual + 1e-300)
                )
                factor = max(factor, 1e-18 * squares[0] / penalty)
                penalty, price = penalty * factor, price / factor
    return step, False
