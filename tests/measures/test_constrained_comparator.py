"""The best model that keeps the constraints, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import saddlenet as sn

T, N, P = 40, 3, 6
RNG = np.random.default_rng(7)
FEATURES = RNG.normal(size=(T, N, P)) * [1, 1, 5, 0.2, 1, 1] + 0.5
SCORES = FEATURES @ RNG.normal(1, 1, P) + 2 * RNG.normal(size=(T, N))
WEIGHTS, LIMITS = RNG.normal(0.6, 1, (T, N, P)), RNG.uniform(0.8, 1.2, (T, N))
TILT = np.array([1.0, 2, 0.5, 1, 1, 3])

LOSSES = {
    "squared": lambda z, y: cp.sum_squares(z - y),
    "huber": lambda z, y: cp.sum(cp.huber(z - y)) / 2,
    "logistic": lambda z, y: cp.sum(cp.logistic(-cp.multiply(y, z))),
    "hinge": lambda z, y: cp.sum(cp.pos(1 - cp.multiply(y, z))),
}
DOMAINS = {
    "reals": lambda x: [],
    "ball:radius=0.7": lambda x: [cp.norm(x) <= 0.7],
    "box:lower=-0.1,upper=0.5": lambda x: [x >= -0.1, x <= 0.5],
    "simplex": lambda x: [x >= 0, cp.sum(x) == 1],
    "l1-ball:radius=1.1": lambda x: [cp.norm1(x) <= 1.1],
}


class Still(sn.Algorithm):
    compiled = False


class Ellipsoid(sn.Constraint):
    compiled = False

    def value(self, x):
        return x @ (TILT * x) - 0.3

    def gradient(self, x):
        return 2 * TILT * x


def kept(kind, x):
    if kind == "curved":
        return [Ellipsoid(), "x3 <= 0.3"], [TILT @ cp.square(x) <= 0.3, x[2] <= 0.3]
    if kind == "on average":
        means = WEIGHTS.mean(axis=0) @ x <= 0.68 * LIMITS.mean(axis=0)
        return sn.Linear(WEIGHTS, 0.68 * LIMITS), [means]
    every = WEIGHTS.reshape(-1, P) @ x <= 1.7 * LIMITS.ravel()
    return sn.Linear(WEIGHTS, 1.7 * LIMITS, each_round=True), [every]


@pytest.mark.parametrize("kind", ["on average", "each round", "curved"])
@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("loss", LOSSES)
def test_it_is_cvxpys(loss, domain, kind):
    targets = np.sign(SCORES) if loss in ("logistic", "hinge") else SCORES
    x = cp.Variable(P)
    ours, theirs = kept(kind, x)
    total = LOSSES[loss](FEATURES.reshape(-1, P) @ x, targets.ravel())
    least = cp.Problem(cp.Minimize(total), theirs + DOMAINS[domain](x)).solve(cp.CLARABEL)
    stream = sn.Stream.from_arrays(FEATURES, targets)
    result = sn.run(stream, "path", Still, loss, domain, constraints=ours)
    x.value = result.comparator
    assert total.value == pytest.approx(least, rel=1e-6)
    assert result.mean_loss.comparator * T * N == pytest.approx(least, rel=1e-6)
    assert max(np.max(each.violation()) for each in theirs + DOMAINS[domain](x)) < 1e-7
    assert result.comparator_gap < 1e-4 * least
