"""Losses that are no function of h·x, against closed forms, transcriptions and SciPy."""

import math

import networkx as nx
import numpy as np
import pytest
import transcriptions as paper
from numpy.testing import assert_allclose, assert_array_equal
from own_losses import Bent, Cost, Distance, LogWealth, Quadratic, plain
from scipy import optimize, special
from sklearn.datasets import load_digits

import saddlenet as sn
from saddlenet._algorithms import ALGORITHMS, adaptive_saddle_point

LEAST_SQUARES = ("gossiped-least-squares", "central-rls")
ENTRY = plain(  # with rows of the identity, a sample is one entry of x
    sn.Objective,
    value=lambda self, x, h, y: (h @ x - y) ** 2,
    gradient=lambda self, x, h, y: 2.0 * (h @ x - y) * h,
)


class Points:
    """Each agent's cloud of points, with `Distance`'s gradients in the transcriptions' terms."""

    def __init__(self, seed, rounds=30, agents=5):
        rng = np.random.default_rng(seed)
        self.points = rng.normal(size=(rounds, agents, 3)) + 2.0 * rng.normal(size=(agents, 3))
        self.rounds, self.shape = rounds, (agents, 3)
        self.stream = sn.Stream.from_arrays(self.points)

    def gradients(self, t, x):
        apart = x - self.points[t]
        return apart / np.sqrt(1.0 + np.sum(apart * apart, axis=1, keepdims=True))

    def total(self, x):
        return np.sqrt(1.0 + np.sum((x - self.points) ** 2, axis=-1)).sum()


def last_models(stream, *parts, **options):
    return sn.run(stream, "cycle", *parts, regret=False, **options).models


def excess(total, models, **rules):
    best = optimize.minimize(total, models[0], tol=1e-10, **rules).fun
    return (max(map(total, models)) - best) / abs(best)


@pytest.mark.parametrize("kind", [Distance, plain(Distance)])
def test_the_published_update_equals_its_matrix_form(kind):
    data, graph = Points(0), paper.connected_graph(0, 5)
    options = {"keep_plays": True, "regret": False}
    result = sn.run(data.stream, graph, "saddle-point:step=0.1", kind, "ball", **options)
    expected = paper.saddle_point(data, graph, lambda v: paper.ball(v, 1.0), 0.1)
    assert_allclose(result.plays, expected[:-1], atol=1e-13)


def test_d_ocg_equals_its_matrix_form():
    data, graph = Points(1), nx.cycle_graph(5)
    x, z = np.zeros((2, 5, 3))
    for t in range(data.rounds):
        slopes = 0.2 * z + 2.0 * x
        vertices = -1.5 * slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
        z = paper.metropolis(graph) @ z + data.gradients(t, x)
        x = x + (vertices - x) / math.sqrt(t + 1)
    found = last_models(data.stream, "d-ocg:step=0.2", plain(Distance), "ball:radius=1.5")
    assert_allclose(found, x, atol=1e-12)


@pytest.mark.parametrize(
    "domain", [None, sn.Box(0.0, math.inf), plain(sn.Domain, project=lambda s, v: v)]
)
def test_d_ocg_names_the_domain_that_it_cannot_take(domain):
    with pytest.raises(sn.InputError, match="d-ocg needs a bounded domain with a linear_minimiser"):
        last_models(Points(0).stream, "d-ocg", Distance, domain)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name not in LEAST_SQUARES])
def test_every_method_that_needs_only_gradients_learns_an_objective(name):
    points = np.random.default_rng(0).normal([2.0, -1.0, 0.0], 0.3, (120, 3, 3))
    stream, loss = sn.Stream.from_arrays(points), plain(Quadratic)(l1=0.1)
    models = last_models(stream, name, loss, "ball:radius=3")
    assert np.linalg.norm(models - [1.9, -0.9, 0.0], axis=1).max() < 0.8  # they start 2.1 away


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        *(
            ({"algorithm": name}, f"{name} needs the squared loss, not Distance")
            for name in LEAST_SQUARES
        ),
        ({"personal": True}, "personal model needs a loss of one prediction.*Distance"),
        ({"privacy": "epsilon=1"}, "Distance"),
        ({"loss": None}, "squared loss needs targets"),
        ({"loss": "kinkd"}, r"^(?!.*kinked)"),
        ({"loss": plain(sn.Objective, value=Distance.value)}, "has no gradient"),
        ({"loss": plain(Distance, dimension=lambda self, columns: 4)}, "first sample.*x of 4"),
        ({"loss": plain(Distance, dimension=lambda self, columns: 0)}, r"dimension\(3\)"),
        ({"loss": plain(Distance, gradient=lambda self, x, h, y: 1.0)}, r"gradient of shape \(\)"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, complaint):
    with pytest.raises(sn.InputError, match=complaint):
        sn.run(Points(0).stream, **{"loss": Distance} | options)


@pytest.mark.parametrize("faults", [None, pytest.param("drop=0.3,delay=2", marks=pytest.mark.long)])
def test_the_default_ends_within_a_hundredth_of_the_best_total(faults):
    for seed in range(20):
        data = Points(seed, 300)
        assert excess(data.total, last_models(data.stream, None, Distance, faults=faults)) < 0.01


@pytest.mark.parametrize("unit", [1e-5, 1.0, 1e7])
def test_the_default_forgets_nothing_of_a_quadratic_whose_centre_moves(unit):
    centres = unit * (Points(0, 400).points + np.linspace(0, 10, 400)[:, None, None])
    models = last_models(sn.Stream.from_arrays(centres), None, Quadratic)
    assert_allclose(models - centres.mean(axis=(0, 1)), 0.0, atol=0.05 * unit)


@pytest.mark.parametrize("widest", [256, 2])
@pytest.mark.parametrize(
    "parts", [{}, {"curvature": lambda *_: 1.0}, {"curvature": lambda *_: np.eye(3)}]
)
def test_the_default_in_plain_python_with_a_stated_or_a_diagonal_curvature(
    parts, widest, monkeypatch
):
    monkeypatch.setattr(adaptive_saddle_point, "MAX_FULL_DIMENSION", widest)
    data = Points(0, 120, 3)
    models = last_models(data.stream, None, plain(Distance, **parts), faults="drop=0.2")
    assert excess(data.total, models) < 0.01


@pytest.mark.parametrize("loss", [ENTRY, "squared"])
@pytest.mark.parametrize("domain", [sn.NuclearBall(4.0), sn.Simplex(4.0)], ids=str)
def test_the_default_completes_a_matrix_whose_entries_come_one_at_a_time(domain, loss, monkeypatch):
    monkeypatch.setattr(sn.Squared, "compiled", False)
    entries = np.random.default_rng(0).integers(16, size=(40, 3))
    rows, values = np.eye(16)[entries], np.outer([1, 2, -1, 1], [1, -1, 2, 1]).ravel()[entries]
    models = last_models(sn.Stream.from_arrays(rows, values), None, loss, domain)
    best = np.zeros(16)
    for _ in range(100):
        best = domain.project(best - 0.05 * np.tensordot(rows @ best - values, rows))
    least, *totals = (np.sum((rows @ x - values) ** 2) for x in (best, *models))
    assert max(totals) < 1.03 * least  # after only 40 rounds


def test_a_wide_objective_fits_entries_that_it_has_met_only_a_few_times(monkeypatch):
    monkeypatch.setattr(adaptive_saddle_point, "MAX_FULL_DIMENSION", 2)
    rng = np.random.default_rng(0)
    rows = np.eye(16)[rng.integers(16, size=(40, 3))]
    values = rows @ rng.normal(size=16) + 0.3 * rng.normal(size=(40, 3))
    models = last_models(sn.Stream.from_arrays(rows, values), None, ENTRY)
    assert excess(lambda x: np.sum((rows @ x - values) ** 2), models) < 0.01


def test_a_model_longer_than_a_row_in_a_run_and_in_a_learner():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 4, 3))
    targets = np.abs(features).sum(axis=-1) + 0.01 * rng.normal(size=(200, 4))
    result = sn.run(sn.Stream.from_arrays(features, targets), loss=Bent, regret=False)
    assert_allclose(result.models - np.repeat([1.0, -1.0], 3), 0.0, atol=0.01)
    assert result.predict([1.0, -2.0, 0.5], site=0) == pytest.approx(3.5, abs=0.02)
    learner = sn.Learner("cycle", 3, loss=Bent(), agents=4)
    for round_ in zip(features, targets, strict=True):
        learner.learn(*round_)
    assert_array_equal(learner.models, result.models)


def test_with_no_targets_a_row_of_nan_is_no_sample():
    points = Points(0).points
    points[::2, 1] = np.nan
    result = sn.run(sn.Stream.from_arrays(points), loss=Distance, regret=False)
    learner = sn.Learner("cycle", 3, loss=Distance(), agents=5)
    for round_ in points:
        learner.learn(round_)
    marked = sn.Stream.from_arrays(points, points[..., 0])
    assert_array_equal(learner.models, result.models)
    assert_array_equal(last_models(marked, None, Distance), result.models)
    with pytest.raises(sn.InputError, match="Distance makes no predictions"):
        result.predict(points[1])


def test_targets_that_a_loss_does_not_use_change_nothing():
    features = np.broadcast_to([1.0, 2.0, 0.0], (200, 4, 3))
    first, *others = (
        sn.run(sn.Stream.from_arrays(features, y), "cycle", None, Cost, "ball", keep_plays=True)
        for y in (None, np.zeros((200, 4)), np.ones((200, 4)))
    )
    assert all((other.plays == first.plays).all() for other in others)
    assert_allclose(first.models + np.array([1.0, 2.0, 0.0]) / math.sqrt(5), 0.0, atol=0.01)
    assert np.sum(first.plays @ [1.0, 2.0, 0.0] + math.sqrt(5)) < 30  # round 1 alone costs 9


def test_the_default_finds_the_log_optimal_portfolio():
    returns = np.random.default_rng(0).lognormal([0.0, 0.03, 0.05], 0.3, (200, 3, 3))
    models = last_models(sn.Stream.from_arrays(returns), None, plain(LogWealth), "simplex")
    shares = {"constraints": optimize.LinearConstraint(np.ones(3), 1, 1), "bounds": [(0, 1)] * 3}
    assert excess(lambda x: -np.log(returns @ x).sum(), models, **shares) < 0.01


def test_digits_dealt_by_label_are_learned_at_every_site(tmp_path):
    pixels, labels = load_digits(return_X_y=True)
    rows = np.column_stack([pixels / 16, np.ones(len(pixels))])
    for seed in range(20):
        train, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [1400])
        features, targets = np.zeros((320, 5, 65)), np.full((320, 5), np.nan)
        for site in range(5):
            own = train[labels[train] // 2 == site]
            features[: len(own), site], targets[: len(own), site] = rows[own], labels[own]
        result = sn.run(sn.Stream.from_arrays(features, targets), loss="softmax", regret=False)
        assert min(np.mean(result.predict(rows[test], k) == labels[test]) for k in range(5)) >= 0.92
    chances = result.predict(rows[test], 0, probabilities=True)
    assert_allclose(chances, special.softmax(rows[test] @ result.models[0].reshape(10, 65).T, 1))
    sn.save(result, tmp_path / "out")
    assert_array_equal(sn.load(tmp_path / "out").predict(rows[test], 0), chances.argmax(axis=1))


@pytest.mark.parametrize("widest", [256, 2])
def test_softmax_in_plain_python_nears_the_best_total(widest, monkeypatch):
    monkeypatch.setattr(adaptive_saddle_point, "MAX_FULL_DIMENSION", widest)
    rng = np.random.default_rng(0)
    h = rng.normal(size=(200, 3, 2, 3))
    y = np.argmax(h + rng.gumbel(size=h.shape), axis=-1)

    def total(x):
        z = h @ x.reshape(3, 3).T
        return np.sum(special.logsumexp(z, -1) - np.take_along_axis(z, y[..., None], -1)[..., 0])

    models = last_models(sn.Stream.from_arrays(h, y), None, plain(sn.Softmax))
    assert excess(total, models) < (0.01 if widest > 2 else 0.03)


@pytest.mark.parametrize(
    ("targets", "loss", "complaint"),
    [
        (-1.0, "softmax", "number the classes from 0.*one is -1"),
        (0.5, "softmax", "one is 0.5"),
        (3.0, "softmax:classes=3", "4 classes, but softmax was given classes=3"),
    ],
)
def test_softmax_refuses_what_is_no_class(targets, loss, complaint):
    with pytest.raises(sn.InputError, match=complaint):
        sn.run(sn.Stream.from_arrays(np.ones((5, 3, 2)), np.full((5, 3), targets)), loss=loss)


@pytest.mark.parametrize("kind", [Distance, Bent, LogWealth, plain(LogWealth)])
def test_check_loss_accepts_sound_losses(kind):
    assert sn.check_loss(kind) is None


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"gradient": lambda s, x, h, y: (x - h) * [1, 1, 1.01]}, "gradient along a random line"),
        (
            {
                "value": lambda s, x, h, y: x[0] * x[1],
                "gradient": lambda s, x, h, y: x[[1, 0, 2]] * [1, 1, 0],
            },
            "not convex",
        ),
        ({"curvature": lambda s, x, h, y: 0.5}, "curvature is 0.5"),
        ({"value": lambda s, x, h, y: math.nan}, "not finite at any point"),
    ],
)
def test_check_loss_catches_a_wrong_objective(parts, complaint):
    with pytest.raises(AssertionError, match=complaint):
        sn.check_loss(plain(Quadratic, **parts))


def test_check_algorithm_takes_objectives():
    assert sn.check_algorithm("adaptive-saddle-point", Distance()) is None
    assert sn.check_algorithm("d-ocg", plain(sn.Softmax)(), "nuclear-ball") is None
