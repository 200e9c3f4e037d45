"""The comparator against CVXPY, and the inputs that break similar tools."""

import math

import numpy as np
import pytest
from comparator_problems import RowStream, by_cvxpy, problem
from hypothesis import given
from hypothesis import strategies as st

from saddlenet._domains import Ball, Box, Domain, L1Ball, Reals, Simplex
from saddlenet._losses import Hinge, Huber, Kinked, Logistic, Loss, Squared
from saddlenet._measures.comparator import solve_comparator

LOSSES = [Squared, Logistic, Hinge, Huber]
DOMAINS = [Reals(), Ball(0.5), Box(-0.2, 0.3), Box(0, math.inf), Simplex(), L1Ball(0.7)]


class Absolute(Loss):
    name = "absolute"

    def value(self, z, y):
        return abs(z - y)

    def slope(self, z, y):
        return 1.0 if z > y else -1.0


class SlopeOnlyLogistic(Loss):
    compiled = False
    classifies = True
    value, slope = Logistic.value, Logistic.slope


class Cube(Domain):
    def project(self, v):
        return np.clip(v, -0.2, 0.3, out=v)


class CubeWithReach(Cube):
    def reach(self, dimension):
        return 0.3 * math.sqrt(dimension)


def solve(features, targets, loss, domain=DOMAINS[0], **options):
    stream = RowStream(features, targets, **options)
    return solve_comparator(stream, loss, domain, stream.rounds)


def assert_matches(found, least, domain):
    assert found.total == pytest.approx(least, rel=1e-7, abs=1e-8)
    assert found.certified
    assert 0 <= found.gap <= 1e-7 * (1 + abs(least))
    assert found.total - found.gap <= least + 1e-12 * (1 + abs(least))
    np.testing.assert_allclose(domain.project(found.x.copy()), found.x, atol=1e-14)


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: domain.spec)
@pytest.mark.parametrize(("l2", "intercept"), [(0, False), (0.1, False), (0.1, True)])
@pytest.mark.parametrize("kind", LOSSES)
def test_matches_cvxpy(kind, l2, intercept, domain):
    loss, data = kind(l2=l2), problem(kind.classifies)
    found = solve(*data, loss, domain, intercept=intercept, agents=3, chunk=16)
    assert_matches(found, by_cvxpy(*data, loss, domain, intercept), domain)
    assert (found.samples, found.exists) == (120, True)
    assert found.unique or kind is Hinge
    assert found.totals(found.x[None])[0] == found.total


@pytest.mark.parametrize("kind", LOSSES)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 7), st.sampled_from(DOMAINS[1:]))
def test_matches_cvxpy_on_any_shape(kind, seed, samples, size, domain):
    loss = kind(l2=0.01 * (seed % 2))
    features, targets = problem(kind.classifies, seed, samples, size)
    features[:, 0] = features[:, seed % size]
    found = solve(features, targets, loss, domain)
    assert_matches(found, by_cvxpy(features, targets, loss, domain), domain)


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: domain.spec)
def test_a_users_loss_with_a_kink(domain):
    data = problem(False)
    assert_matches(solve(*data, Absolute(), domain), by_cvxpy(*data, Absolute(), domain), domain)


@pytest.mark.parametrize(("samples", "size"), [(120, 8), (10, 25)])
@pytest.mark.parametrize(
    ("kind", "domain"),
    [*((kind, Reals()) for kind in LOSSES[1:]), *((Squared, domain) for domain in DOMAINS)],
)
def test_the_lasso_matches_cvxpy_with_exact_zeros(kind, samples, size, domain):
    loss = kind(l1=0.1 if kind.classifies else 0.4)
    data = problem(kind.classifies, 1, samples, size)
    found, least = solve(*data, loss, domain, intercept=True), by_cvxpy(*data, loss, domain, True)
    assert found.total == pytest.approx(least, rel=1e-6)
    assert found.total - least - 1e-9 <= found.gap < 1e-4 * least
    assert (found.x == 0).any()
    assert not ((found.x != 0) & (np.abs(found.x) < 1e-9))[:-1].any()


def test_a_users_smooth_loss_with_no_curvature():
    data = problem(True)
    assert_matches(solve(*data, SlopeOnlyLogistic()), solve(*data, Logistic()).total, Reals())


@pytest.mark.parametrize("kind", LOSSES)
def test_a_users_domain(kind):
    data = problem(kind.classifies)
    least = by_cvxpy(*data, kind(), Box(-0.2, 0.3))
    assert_matches(solve(*data, kind(), CubeWithReach()), least, Cube())
    unbounded = solve(*data, kind(), Cube())
    assert unbounded.total == pytest.approx(least, rel=1e-7)
    assert unbounded.total - least - 1e-9 <= unbounded.gap < 1e-6 * least


def test_the_adversarys_losses():
    signs = np.repeat(np.sign(np.sin(0.01 * np.arange(5000) + 0.1)), 2)
    found = solve(np.tile([1.0, -1.0], 5000)[:, None], signs, Kinked(), Box(-5, 5), agents=2)
    assert (found.x[0], found.total, found.notes) == (0.0, 0.0, ())
    assert found.gap < 1e-9


def test_kinked_loss_away_from_zero():
    features, targets = problem(False)
    data = features, np.tanh(targets)
    assert_matches(solve(*data, Kinked(), Ball(2)), by_cvxpy(*data, Kinked(), Ball(2)), Ball(2))


def test_a_loss_with_no_floor():
    found = solve(np.ones((10, 1)), np.zeros(10), Kinked())
    assert (found.exists, found.gap) == (False, math.inf)
    assert "keeps falling" in found.notes[0]


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("domain", [Reals(), Box(-50, 50)], ids=["reals", "box"])
@pytest.mark.parametrize("extra", ["copy", "constant", "zero"])
def test_idle_columns_keep_the_minimum_and_get_a_note(kind, domain, extra):
    features, targets = problem(kind.classifies)
    column = {"copy": features[:, 0], "constant": 0.1, "zero": 0.0}[extra] * np.ones(120)
    found = solve(np.column_stack([column, features]), targets, kind(), domain)
    assert found.total == pytest.approx(solve(features, targets, kind()).total, rel=1e-9)
    assert (found.unique, found.exists) == (False, True)
    assert "not unique" in found.notes[0]


@pytest.mark.parametrize("domain", [Ball(0.1), Box(-0.01, 0.01)], ids=["ball", "box"])
def test_a_domain_that_binds_can_settle_identical_columns(domain):
    features = np.repeat(np.linspace(1, 2, 20)[:, None], 2, axis=1)
    assert solve(features, features[:, 0].copy(), Squared(), domain).unique


def test_separable_classes():
    features, _ = problem(True)
    targets = np.sign(features @ np.arange(5))
    found = solve(features, targets, Logistic())
    assert (found.exists, found.unique) == (False, False)
    assert found.total < 1e-9
    assert all(word in found.notes[0] for word in ("No minimiser", "separable", "l2=", "ball:"))
    assert solve(features, targets, Logistic(l2=1e-6)).notes == ()
    assert solve(features, targets, Logistic(), Ball(10)).notes == ()
    hinge = solve(features, targets, Hinge())
    assert (hinge.total, hinge.exists, hinge.unique) == (0.0, True, False)


def test_classes_that_one_rare_feature_separates_in_part():
    features, targets = problem(True)
    rare = (np.arange(120) == 7) * 1e4
    found = solve(np.column_stack([rare, features]), targets, Logistic())
    rest = solve(features[rare == 0], targets[rare == 0], Logistic())
    assert (found.exists, rest.exists) == (False, True)
    assert found.total == pytest.approx(rest.total, rel=1e-9)


def test_one_class_and_a_free_intercept():
    features, _ = problem(True)
    assert not solve(features, np.ones(120), Logistic(l2=0.1), intercept=True).exists
    assert solve(features, np.ones(120), Logistic(l2=0.1)).exists


@pytest.mark.parametrize("kind", LOSSES)
def test_no_scored_samples(kind):
    found = solve(*problem(kind.classifies), kind(), Simplex(), warmup=120)
    np.testing.assert_allclose(found.x, 0.2)
    assert (found.total, found.gap, found.samples) == (0, 0, 0)
    assert "No sample" in found.notes[0]
    assert found.totals(np.ones((2, 5))).tolist() == [0, 0]


@pytest.mark.parametrize("kind", LOSSES)
def test_features_that_are_all_zero(kind):
    found = solve(np.zeros((6, 2)), np.ones(6), kind())
    assert found.total == pytest.approx(6 * kind().value(0.0, 1.0))
    assert not found.unique


@pytest.mark.parametrize("kind", LOSSES)
def test_totals_cover_the_scored_rounds_with_l2_off_the_intercept(kind):
    loss, (features, targets) = kind(l2=0.3), problem(kind.classifies)
    stream = RowStream(features, targets, agents=4, chunk=7, warmup=5, intercept=True)
    models = np.random.default_rng(1).normal(size=(3, 5))
    expected = [
        sum(map(loss.value, features[20:100] @ x, targets[20:100])) + 80 * 0.15 * x[:-1] @ x[:-1]
        for x in models
    ]
    found = solve_comparator(stream, loss, Reals(), 25)
    np.testing.assert_allclose(found.totals(models), expected, rtol=1e-12)
