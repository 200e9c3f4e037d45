"""The comparator and the regrets of objectives that are no function of h·x, against CVXPY."""

import json
import math

import cvxpy as cp
import numpy as np
import pytest
from comparator_problems import RowStream, least_by_cvxpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import saddlenet as sn
from saddlenet._measures import regret
from saddlenet._measures.comparator import solve_comparator

DOMAINS = [sn.Reals(), sn.Ball(0.5), sn.Box(-0.2, 0.3), sn.Simplex(), sn.L1Ball(0.7)]
each_domain = pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: domain.spec)


class Distance(sn.Objective):
    def value(self, x, features, target):
        return (x - features) @ (x - features)

    def gradient(self, x, features, target):
        return 2.0 * (x - features)


class Farthest(sn.Objective):
    """It has kinks, and they do not lie along the axes."""

    def value(self, x, features, target):
        return np.max(np.abs(x - features))

    def gradient(self, x, features, target):
        apart = x - features
        farthest = np.abs(apart) == np.max(np.abs(apart))
        return farthest * np.sign(apart) / np.sum(farthest)


class Entry(sn.Objective):
    """Matrix completion. A sample is a place in the matrix, and the number there."""

    compiled = False

    def dimension(self, columns):
        return 20

    def value(self, x, features, target):
        return (x[int(features[0])] - target) ** 2

    def gradient(self, x, features, target):
        return 2.0 * (x[int(features[0])] - target) * (np.arange(20) == features[0])


class LogWealth(sn.Loss):
    def value(self, z, y):
        return -math.log(z)

    def slope(self, z, y):
        return -1.0 / z


class Linear(sn.Objective):
    compiled = False

    def value(self, x, features, target):
        return x @ features

    def gradient(self, x, features, target):
        return features


class Plain(sn.Algorithm):
    compiled = False
    step: float = 0.05
    message = {"x": sn.VECTOR}

    @staticmethod
    def send(me):
        me.sent.x = me.x - me.step * me.gradient(me.x)

    @staticmethod
    def combine(me):
        me.x = me.project(me.mixed.x)


def solve(features, targets, loss, domain=DOMAINS[0], **options):
    stream = RowStream(features, np.zeros(len(features)) if targets is None else targets, **options)
    return solve_comparator(stream, loss, domain, stream.rounds)


def assert_proved(found, least, accuracy=1e-7):
    assert found.total == pytest.approx(least, rel=accuracy)
    assert found.total - least - 1e-9 * abs(least) <= found.gap <= 1e-4 * abs(least)


def classes(samples=90):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(samples, 3)) * [1, 10, 0.1], np.ones(samples)])
    scores = features @ (rng.normal(size=(3, 4)) / [1, 10, 0.1, 1]).T
    return features, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1).astype(float)


@pytest.mark.parametrize("domain", [*DOMAINS, sn.NuclearBall(1.5, 3)], ids=lambda each: each.spec)
@pytest.mark.parametrize(("l2", "l1"), [(0, 0), (0.05, 0), (0, 0.03)])
def test_softmax(l2, l1, domain):
    (features, labels), x = classes(), cp.Variable(12)
    weights = cp.reshape(x, (3, 4), "C")
    scores = features @ weights.T
    total = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(scores[range(90), labels.astype(int)])
    total += 90 * (l2 / 2 * cp.sum_squares(weights[:, :3]) + l1 * cp.sum(cp.abs(weights[:, :3])))
    found = solve(features, labels, sn.Softmax(classes=3, l2=l2, l1=l1), domain, intercept=True)
    assert_proved(found, least_by_cvxpy(x, total, domain))
    assert found.notes == ()
    assert (found.x == 0).any() or not l1 or domain.name == "nuclear-ball"


def test_softmax_on_sparse_rows_and_on_separable_classes():
    (features, labels), loss = classes(), sn.Softmax(classes=3)
    sparse = solve(csr_array(features), labels, loss)
    assert sparse.total == pytest.approx(solve(features, labels, loss).total, rel=1e-9)
    separable = solve(features, np.digitize(features[:, 0], [-0.5, 0.5]).astype(float), loss)
    assert (separable.found, separable.exists, separable.total < 1e-6) == (True, False, True)


def test_matrix_completion_in_the_nuclear_ball():
    rng, x, domain = np.random.default_rng(0), cp.Variable(20), sn.NuclearBall(3.0, 4)
    places = rng.integers(0, 20, 30)
    seen = np.outer(rng.normal(size=4), rng.normal(size=5)).ravel()[places] + rng.normal(size=30)
    least = least_by_cvxpy(x, cp.sum_squares(x[places] - seen), domain)
    for found in (
        solve(places[:, None].astype(float), seen, Entry(), domain),
        solve(np.eye(20)[places], seen, sn.Squared(), domain),
    ):
        assert_proved(found, least)
        assert found.certified


@pytest.mark.parametrize("volatility", [0.01, 0.5])
def test_the_log_wealth_portfolio(volatility):
    prices, x = np.random.default_rng(1).lognormal(0, volatility, (100, 3, 5)), cp.Variable(5)
    least = least_by_cvxpy(x, -cp.sum(cp.log(prices.reshape(-1, 5) @ x)), sn.Simplex())
    result = sn.run(sn.Stream.from_arrays(prices), "path", Plain, LogWealth, "simplex")
    assert 300 * result.mean_loss.comparator == pytest.approx(least, abs=1e-7)
    assert_allclose(result.comparator, x.value, atol=2e-3)
    assert result.to_dict()["comparator"]["gap_is_bound"]
    assert result.comparator_gap < 1e-5


@each_domain
@settings(max_examples=3)
@given(st.integers(0, 99), st.integers(2, 6), st.sampled_from([(0, 0), (0.1, 0), (0, 0.1)]))
def test_an_objective_with_kinks(domain, seed, size, weights):
    points, x = np.random.default_rng(seed).normal(0.5, 1, (25, size)), cp.Variable(size)
    total = sum(cp.norm_inf(x - point) for point in points)
    total += 25 * (weights[0] / 2 * cp.sum_squares(x) + weights[1] * cp.norm1(x))
    found = solve(points, None, Farthest(l2=weights[0], l1=weights[1]), domain)
    assert_proved(found, least_by_cvxpy(x, total, domain), 1e-5)


class Doubled(Distance):
    compiled = False

    def gradient(self, x, features, target):
        return 2.0 * (x - 2.0 * features)


@pytest.mark.parametrize(
    ("loss", "domain", "cause"),
    [
        (Linear(), sn.Reals(), "keeps falling"),
        (LogWealth(), sn.Reals(), "keeps falling"),
        (LogWealth(), sn.Box(-2, -1), "infinite or undefined"),
        (Doubled(), sn.Reals(), "gradient is wrong"),
    ],
)
def test_what_cannot_be_proved_is_not_found(loss, domain, cause):
    found = solve(np.random.default_rng(0).lognormal(size=(20, 3)), None, loss, domain)
    assert (found.found, found.gap) == (False, math.inf)
    assert cause in found.notes[0]


POINTS = (
    np.random.default_rng(3).normal(size=(30, 4, 2, 3)) + np.arange(30)[:, None, None, None] / 9
)
PRESENT = np.where(np.random.default_rng(4).random((30, 4, 2)) < 0.2, np.nan, 0.0)
PRESENT[7] = np.nan
MOVING = sn.Stream.from_arrays(POINTS, PRESENT)


def test_with_no_comparator_nothing_reports_a_regret(tmp_path):
    with pytest.warns(sn.SaddlenetWarning, match="not found: the loss keeps falling"):
        result = sn.run(MOVING, "cycle", Plain, Linear)
    assert np.isnan([result.regret.networked, *result.regret.local, *result.comparator]).all()
    sn.save(result, tmp_path / "run")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["regret"] is summary["comparator"] is None
    assert summary["mean_loss"]["networked"] == result.mean_loss.networked < 0
    page = (tmp_path / "run" / "report.html").read_text()
    assert "no regret is reported" in page and "<h2>Regret" not in page

    found = sn.compare(MOVING, "cycle", [Plain, Plain(0.001)], Linear, tune=[0.01, 0.1])
    assert [row.status for row in found.rows] == ["ok", "ok"]
    assert found.rows[0].search.chosen["step"] == 0.1
    assert "regret" not in str(found).splitlines()[0] and "no regret is reported" in str(found)
    assert "loss-by-round.png" in found.save(tmp_path / "comparison")


@pytest.mark.parametrize("faults", [None, "drop=0.3,liars=3"])
def test_every_regret_is_its_definition(faults, monkeypatch):
    monkeypatch.setattr(type(MOVING), "chunk_stop", lambda _, start: start + 7)
    options = {"faults": faults, "path": "minimisers", "keep_plays": True}
    result = sn.run(MOVING, "cycle", Plain, Distance(l1=0.4), "box:lower=-9,upper=2", **options)
    honest = slice(3 if faults else 4)
    points, present, plays = POINTS[:, honest], PRESENT[:, honest] == 0, result.plays[:, honest]

    def losses(x):  # by round and agent
        each = ((x - points) ** 2).sum(axis=-1) + 0.4 * np.abs(x).sum(axis=-1)
        return (each * present).sum(axis=-1)

    def best(chosen):
        mean = chosen.mean(axis=0) if len(chosen) else np.zeros(3)
        return np.minimum(np.sign(mean) * np.maximum(np.abs(mean) - 0.2, 0), 2)

    assert_allclose(result.comparator, best(points[present]), atol=1e-7)
    fixed = losses(result.comparator).sum(axis=1)
    local = np.array([losses(x[:, None, None]).sum(axis=1) for x in plays.swapaxes(0, 1)])
    path = np.array([best(rows[kept]) for rows, kept in zip(points, present, strict=True)])
    expected = {
        "networked": local.mean(axis=0) - fixed,
        "uncoordinated": losses(plays[:, :, None]).sum(axis=1) - fixed,
        "coordinated": losses(plays.mean(axis=1)[:, None, None]).sum(axis=1) - fixed,
        "dynamic": local.mean(axis=0) - losses(path[:, None, None]).sum(axis=1),
    }
    for name, by_round in expected.items():
        assert_allclose(getattr(result.curves, name), np.cumsum(by_round), rtol=1e-8)
    assert_allclose(result.regret.local[honest], (local - fixed).sum(axis=1))


@pytest.mark.parametrize("loss", [sn.Squared(l1=0.3), sn.Huber(l1=0.1, l2=0.2)], ids=str)
def test_the_fast_cases_charge_the_l1_term(loss):
    targets = POINTS[:, :, 0] @ [1.0, 0.0, -1.0]
    stream = sn.Stream.from_arrays(POINTS[:, :, 0], targets)
    result = sn.run(stream, "cycle", Plain(0.01), loss, keep_plays=True)

    def total(models):
        z = np.einsum("tip,tp->ti", POINTS[:, :, 0], models)
        return np.vectorize(loss.value)(z, targets).sum() + 4 * loss.penalty(models, 3, False).sum()

    least = total(np.tile(result.comparator, (30, 1)))
    assert_allclose(result.regret.local, [total(x) - least for x in result.plays.swapaxes(0, 1)])
    assert result.regret.coordinated == pytest.approx(total(result.plays.mean(axis=1)) - least)


def test_minimisers_of_least_squares_and_in_a_comparison():
    features, targets = POINTS.reshape(30, 8, 3), np.random.default_rng(0).normal(size=(30, 8))
    stream = sn.Stream.from_arrays(features, targets, path="minimisers")
    path = [np.linalg.lstsq(h, y)[0] for h, y in zip(features, targets, strict=True)]
    rows = sn.compare(stream, "cycle", [Plain(0.01), Plain(0.02)]).rows
    for row, step in zip(rows, (0.01, 0.02), strict=True):
        expected = sn.run(stream, "cycle", Plain(step), path=path).regret.dynamic
        assert row.measure("dynamic").mean == pytest.approx(expected, rel=1e-10)


def test_a_tuned_comparison_solves_each_stream_once(monkeypatch):
    solved, solve_once = [], regret.solve_comparator

    def counted(stream, *problem, **options):
        solved.append(stream.rounds)
        return solve_once(stream, *problem, **options)

    monkeypatch.setattr(regret, "solve_comparator", counted)
    options = {"path": "minimisers", "measure": "dynamic", "tune": [0.01, 0.02, 0.05], "threads": 2}
    sn.compare(MOVING, "cycle", {"one": Plain, "other": Plain}, Distance, **options)
    assert solved == [6, 24]


def test_a_round_with_no_minimiser_is_named():
    features = np.tile([[[1.0]], [[-1.0]]], (3, 2, 1))
    with pytest.warns(sn.SaddlenetWarning, match="minimiser of round 1 was not found"):
        result = sn.run(sn.Stream.from_arrays(features), "path", Plain, Linear, path="minimisers")
    assert math.isnan(result.regret.dynamic) and math.isfinite(result.regret.networked)


@pytest.mark.parametrize("l1", [0, 0.5])
def test_under_a_long_term_constraint(l1):
    x, points = cp.Variable(3), POINTS[PRESENT == 0]
    total = cp.sum_squares(x[None] - points) + len(points) * l1 * cp.norm1(x)
    cp.Problem(cp.Minimize(total), [x[0] + 2 * x[1] <= 1]).solve(cp.CLARABEL)
    result = sn.run(MOVING, "cycle", Plain, Distance(l1=l1), constraints="x1 + 2*x2 <= 1")
    assert_allclose(result.comparator, x.value, atol=1e-4)


def test_the_bounds_refuse_what_they_do_not_cover():
    result = sn.run(MOVING, "cycle", "saddle-point", Linear, "ball")
    with pytest.raises(sn.InputError, match="Linear is none"):
        sn.bounds(result)
