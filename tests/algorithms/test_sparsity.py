"""The L1 term, and what domains offer beside a projection, against scikit-learn and CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
import transcriptions as paper
from hypothesis import given
from hypothesis import strategies as st
from marks import long
from numpy.testing import assert_allclose, assert_array_equal
from own_losses import Quadratic, plain
from sklearn.linear_model import Lasso

import saddlenet as sn

DOMAINS = [
    (sn.Ball(1.5), lambda x: [cp.norm(x) <= 1.5]),
    (
        sn.Box(-0.5, (1.0, 2.0, 0.1, 1.0, 1.0, -0.2)),
        lambda x: [x >= -0.5, x <= [1, 2, 0.1, 1, 1, -0.2]],
    ),
    (sn.Simplex(2.0), lambda x: [x >= 0, cp.sum(x) == 2]),
    (sn.L1Ball(1.5), lambda x: [cp.norm1(x) <= 1.5]),
    (sn.NuclearBall(1.5, rows=2), lambda x: [cp.normNuc(cp.reshape(x, (2, 3), order="C")) <= 1.5]),
    (sn.NuclearBall(1.5, rows=3), lambda x: [cp.normNuc(cp.reshape(x, (3, 2), order="C")) <= 1.5]),
]


@pytest.mark.parametrize(("domain", "rules"), DOMAINS)
def test_projection_prox_and_linear_minimiser_agree_with_cvxpy(domain, rules):
    rng, x = np.random.default_rng(0), cp.Variable(6)
    v, thresholds = 2.0 * rng.normal(size=6), rng.uniform(size=6) * [1, 1, 1, 1, 1, 0]
    for found, cost in (
        (domain.project(v), cp.sum_squares(x - v)),
        (domain.prox(v, thresholds), 0.5 * cp.sum_squares(x - v) + thresholds @ cp.abs(x)),
        (domain.linear_minimiser(v), v @ x),
    ):
        cp.Problem(cp.Minimize(cost), rules(x)).solve(cp.CLARABEL)
        assert_allclose(found, x.value, atol=2e-4)


@given(st.sampled_from(DOMAINS), st.integers(0, 10**6), st.sampled_from([0.0, 1e-9, 1.0, 1e9]))
def test_a_linear_minimiser_is_in_its_domain_and_below_other_points(case, seed, size):
    domain, (g, other) = case[0], np.random.default_rng(seed).normal(size=(2, 6))
    vertex = domain.linear_minimiser(size * g)
    assert_allclose(domain.project(vertex), vertex, atol=1e-9)
    assert size * g @ vertex <= size * g @ domain.project(10 * other) + 1e-9 * size


@pytest.mark.parametrize("domain", [sn.NuclearBall(1.0), sn.NuclearBall(1.0, rows=2)])
def test_a_nuclear_ball_asks_for_a_shape_that_fits(domain):
    with pytest.raises(sn.InputError, match=r"3 numbers make no.*rows=10"):
        sn.run(sn.Stream.from_arrays(np.ones((2, 2, 3))), loss=Quadratic, domain=domain)


class Both(sn.Algorithm):
    @staticmethod
    def combine(me):
        for sample in me.samples:
            me.x = me.linear_minimiser(sample.features) + me.project(sample.features)


@pytest.mark.parametrize("domain", [*(domain for domain, _ in DOMAINS[1:4]), *long(DOMAINS[4][0])])
def test_compiled_domains_give_what_plain_ones_do(domain):
    rows = np.random.default_rng(0).normal(size=(1, 4, 6))
    models = sn.run(
        sn.Stream.from_arrays(rows), "path", Both, Quadratic, domain, regret=False
    ).models
    expected = [domain.linear_minimiser(row) + domain.project(row) for row in rows[0]]
    assert_allclose(models, expected, atol=1e-12)


def test_the_default_ends_at_the_lasso_with_its_zeros():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        h = rng.normal(size=(600, 5, 10)) + 0.3 * rng.normal(size=(5, 10))
        y = h[..., :3] @ [2.0, -1.0, 0.5] + 0.5 * rng.normal(size=(600, 5))
        y[:, 4] = np.nan  # a relay
        rows, targets = h[:, :4].reshape(-1, 10), y[:, :4].ravel()
        best = Lasso(0.15, fit_intercept=False, tol=1e-10).fit(rows, targets).coef_
        models = sn.run(sn.Stream.from_arrays(h, y), loss="squared:l1=0.3", regret=False).models
        assert_allclose(models - best, 0.0, atol=0.02)
        assert not models[:, 3:].any()


@pytest.mark.parametrize("domain", ["ball", "simplex", "box:upper=0.5", "l1-ball", "nuclear-ball"])
def test_the_default_meets_an_l1_term_within_a_domain(domain):
    points = np.random.default_rng(0).normal([2.0, -1.0, 0.1, 0.8], 0.5, (100, 3, 4))
    loss = plain(Quadratic)(l1=0.4)
    result = sn.run(sn.Stream.from_arrays(points), "cycle", None, loss, domain, regret=False)
    best = result._problem.program.domain.prox(points.mean(axis=(0, 1)), np.full(4, 0.4))
    assert_allclose(result.models - best, 0.0, atol=0.03)


class Proximal(sn.Algorithm):
    @staticmethod
    def combine(me):
        me.x = me.prox(me.x - 0.1 * me.gradient(me.x), 0.1)


class Projected(sn.Algorithm):
    @staticmethod
    def combine(me):
        me.x = me.project(me.x - 0.1 * me.gradient(me.x))


@pytest.mark.parametrize("kind", [Proximal, Projected, plain(Proximal), plain(Projected)])
def test_an_l1_term_is_counted_once_with_prox_or_without(kind):
    data, x = paper.Data(0, 4), np.zeros((4, 3))
    for t in range(data.rounds):
        weight = 0.1 * 0.8 * np.isfinite(data.targets[t]).sum(axis=1, keepdims=True)
        v = x - 0.1 * data.gradients(t, x)
        shrunk = np.sign(v) * np.maximum(np.abs(v) - weight, 0.0)
        x = shrunk if issubclass(kind, Proximal) else v - weight * np.sign(x)
    stream = sn.Stream.from_arrays(data.features, data.targets)
    models = sn.run(stream, "path", kind, "squared:l1=0.8", regret=False).models
    assert_allclose(models, x, atol=1e-12)
    assert_array_equal(models == 0, x == 0)


@pytest.mark.parametrize(
    "name",
    ["diffusion", "damped-saddle-point", "gradient-tracking", "dual-averaging", "alone", "central"],
)
def test_the_methods_that_use_prox_give_exact_zeros(name):
    points = np.random.default_rng(0).normal([2.0, 0.0], 0.1, (100, 3, 2))
    loss = plain(Quadratic)(l1=0.5)
    models = sn.run(sn.Stream.from_arrays(points), "cycle", name, loss, regret=False).models
    assert_allclose(models[:, 0], 1.5, atol=0.2)
    assert not models[:, 1].any()


def test_regularisers_spare_each_classes_intercept():
    weights = sn.Softmax(classes=2, l1=3.0).lasso(3, intercept=True)
    assert weights.tolist() == [3, 3, 0, 3, 3, 0]


def test_least_squares_refuses_an_l1_term():
    with pytest.raises(sn.InputError, match="central-rls needs the squared loss, with no l1"):
        sn.run(sn.Stream.scenario("sensors", agents=3), "cycle", "central-rls", "squared:l1=1")
