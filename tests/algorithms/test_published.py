"""The talk's method and its baselines, against matrix-form transcriptions."""

import warnings

import networkx as nx
import numpy as np
import pytest
import transcriptions as paper
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import saddlenet as sn

seeds, sizes = st.integers(0, 10_000), st.integers(2, 9)
BALL = "ball:radius=0.4"
pytestmark = pytest.mark.filterwarnings("ignore:saddle-point is undamped")


def run(data, graph, algorithm, **options):
    stream = sn.Stream.from_arrays(data.features, data.targets)
    return sn.run(stream, graph, algorithm, keep_plays=True, **options)


def assert_same_plays(result, plays):
    assert_allclose(result.plays, plays[:-1], rtol=1e-9, atol=1e-9)
    assert_allclose(result.models, plays[-1], rtol=1e-9, atol=1e-9)


# Every loss and every domain, with and without a binding Λ and an L2 term.
@pytest.mark.parametrize(
    ("loss", "l2", "domain", "dual_radius"),
    [
        ("squared", 0.0, "reals", np.inf),
        ("squared", 0.1, "simplex", 0.02),
        ("squared", 0.0, BALL, 0.02),
        ("logistic", 0.0, "l1-ball:radius=0.5", np.inf),
        ("logistic", 0.05, "reals", 0.02),
        ("hinge", 0.0, "box:lower=-0.1,upper=0.3", 0.02),
        ("hinge", 0.1, BALL, np.inf),
        ("huber", 0.0, "simplex", np.inf),
    ],
)
@settings(max_examples=6)
@given(seed=seeds, agents=sizes, single_price=st.booleans())
def test_saddle_point_in_models_and_regrets(
    loss, l2, domain, dual_radius, seed, agents, single_price
):
    data, graph = paper.Data(seed, agents, loss, l2), paper.connected_graph(seed, agents)
    algorithm = sn.SaddlePoint(dual_radius=dual_radius, single_price=single_price)
    result = run(data, graph, algorithm, loss=f"{loss}:l2={l2}", domain=domain)
    step = data.rounds**-0.5
    plays = paper.saddle_point(data, graph, paper.DOMAINS[domain], step, dual_radius, single_price)
    assert_same_plays(result, plays)
    for name, curve in data.regrets(plays, result.comparator).items():
        assert_allclose(getattr(result.regret, name), curve[-1], rtol=1e-9, atol=1e-9)
        assert_allclose(getattr(result.curves, name), curve, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("dimension", [1, 13, 37])  # odd registers, and the heap
def test_saddle_point_at_other_widths(dimension):
    data, graph = paper.Data(0, 5, dimension=dimension), nx.cycle_graph(5)
    result = run(data, graph, "saddle-point:step=0.1,dual_radius=0.02", domain=BALL, regret=False)
    assert_same_plays(result, paper.saddle_point(data, graph, paper.DOMAINS[BALL], 0.1, 0.02))


def test_the_dual_radius_is_dnk_plus_one_where_k_is_known():
    stream = sn.Stream.scenario("oscillation", rounds=10)
    assert sn.run(stream, "path", "saddle-point").to_dict()["constants"]["dual_radius"] == 5
    known = run(paper.Data(0, 6), "cycle", "saddle-point:lipschitz=7", domain=BALL)
    assert known.to_dict()["constants"]["dual_radius"] == 3 * 6 * 7 + 1


def test_large_undamped_growth_is_warned_of():
    data = paper.Data(0, 6)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(data, "cycle", "saddle-point")  # σ = 4
        with pytest.raises(sn.SaddlenetWarning, match=r"= 6 .*damped-saddle-point"):
            run(data, "complete", "saddle-point")


@given(seed=seeds, agents=st.integers(2, 24))
def test_damped_saddle_point(seed, agents):
    data, graph = paper.Data(seed, agents), paper.connected_graph(seed, agents)
    result = run(data, graph, "damped-saddle-point:step=0.1", domain=BALL, regret=False)
    plays = paper.exact_diffusion(data, paper.metropolis(graph), paper.DOMAINS[BALL], 0.1)
    assert_same_plays(result, plays)


@pytest.mark.parametrize("step", [None, 0.05])
@given(seed=seeds, agents=st.integers(2, 24))
def test_daol(step, seed, agents):
    data, graph = paper.Data(seed, agents), paper.connected_graph(seed, agents)
    result = run(data, graph, sn.Daol(step), domain=BALL, regret=False)
    assert_same_plays(result, paper.daol(data, paper.metropolis(graph), paper.DOMAINS[BALL], step))


@pytest.mark.parametrize(
    ("spec", "a", "length"),
    [("dogd", 1, 2), ("dogd:first_step=0.3,first_epoch=3", 0.3, 3), ("dogd:step=0.1", 0.1, 99)],
)
@given(seed=seeds, agents=sizes)
def test_dogd(spec, a, length, seed, agents):
    data, graph = paper.Data(seed, agents), paper.connected_graph(seed, agents)
    result = run(data, graph, spec, domain=BALL, regret=False)
    plays = paper.dogd(data, paper.metropolis(graph), paper.DOMAINS[BALL], a, length)
    assert_same_plays(result, plays)


def test_own_weights_and_starting_points():
    data, start = paper.Data(0, 4), np.random.default_rng(0).normal(size=(4, 3))
    weights = 0.5 * np.eye(4) + 0.4 * np.roll(np.eye(4), 1, 0) + 0.1 * np.roll(np.eye(4), -1, 0)
    result = run(data, "cycle", "daol", domain=BALL, weights=weights, start=start)
    assert_same_plays(result, paper.daol(data, weights, paper.DOMAINS[BALL], start=start))


@pytest.mark.parametrize("name", ["saddle-point", "damped-saddle-point", "daol", "alone"])
def test_one_agent_is_online_gradient_descent(name):
    data = paper.Data(0, 1)
    result = run(data, nx.empty_graph(1), f"{name}:step=0.1", domain=BALL)
    assert_same_plays(result, paper.daol(data, np.eye(1), paper.DOMAINS[BALL], 0.1))


def test_central_descends_the_mean_of_the_losses():
    data, plays = paper.Data(0, 5), [np.zeros((5, 3))]
    for t in range(data.rounds):
        plays.append(plays[-1] - 0.1 * data.gradients(t, plays[-1]).mean(axis=0))
    assert_same_plays(
        run(data, "cycle", "central:step=0.1", domain="ball:radius=1e9"), np.array(plays)
    )
