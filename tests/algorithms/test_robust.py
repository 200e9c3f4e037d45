"""Lying neighbours, and the methods that resist them."""

import networkx as nx
import numpy as np
import pytest
import transcriptions as paper
from numpy.testing import assert_allclose, assert_array_equal

import saddlenet as sn

BALL = "ball:radius=0.4"
PROJECT = paper.DOMAINS[BALL]
DATA = paper.Data(0, 6, rounds=40)
DATA.targets[0] = 1.0  # every agent has a sample from the start
STREAM = sn.Stream.from_arrays(DATA.features, DATA.targets)
GRAPH = nx.wheel_graph(6)
LINKED = nx.to_numpy_array(GRAPH)
W = LINKED / (1 + np.maximum.outer(LINKED.sum(1), LINKED.sum(1)))  # off the diagonal
FLIPS = np.array([1, 1, -1, 1, 1, 1])[:, None]
LIES = ["flip", "noise", "huge", "drift"]


def plays_of(algorithm, faults="liars=2"):
    return sn.run(STREAM, GRAPH, algorithm, domain=BALL, faults=faults, keep_plays=True).plays


def transcribed(combine):
    """`combine` gets the round, the gradients, ψ, and ψ as the others hear it."""
    x, plays = np.zeros(DATA.shape), []
    for t in range(DATA.rounds):
        plays.append(x)
        gradients = DATA.gradients(t, x)
        psi = x - 0.05 * gradients
        x = PROJECT(combine(t + 1, gradients, psi, FLIPS * psi))
    return plays


@pytest.mark.parametrize("cap", [None, 0.05])
def test_the_robust_saddle_point_method(cap):
    prices, sizes = np.zeros((6, 6, 3)), []
    curvature = 2 * (DATA.features[0] ** 2).sum() / 6

    def combine(t, gradients, psi, heard):
        sizes.append(np.linalg.norm(gradients, axis=1))
        caps = cap or (0.6 * W * np.mean(sizes, 0)[:, None] * (0.05 * curvature) ** 0.5)[..., None]
        apart = W[..., None] * (psi[:, None] - heard) / 0.05
        pulls = paper.ball(prices + 0.5 * apart, caps)
        prices[:] = 0.9798 * prices + 0.02 * pulls
        return psi - 0.05 * pulls.sum(axis=1)

    found = plays_of(sn.RobustSaddlePoint(step=0.05, cap=cap))
    assert_allclose(found, transcribed(combine), atol=1e-12)


@pytest.mark.parametrize(("radius", "weighted"), [(None, False), (None, True), (0.03, False)])
def test_clipped_gossip(radius, weighted):
    def combine(t, gradients, psi, heard):
        apart = heard - psi[:, None]
        squares = LINKED * (apart**2).sum(axis=2)
        nearer = squares < squares.max(axis=1, keepdims=True)
        trusted = (W * squares * nearer).sum(axis=1) if weighted else np.sort(squares)[:, -2]
        radii = radius or np.sqrt(trusted)[:, None, None]
        return psi + (W[..., None] * paper.ball(apart, radii)).sum(axis=1)

    found = plays_of(sn.ClippedGossip(step=0.05, radius=radius, weighted=weighted))
    assert_allclose(found, transcribed(combine), atol=1e-12)


def test_a_leaf_of_clipped_gossip_listens_to_its_only_neighbour():
    def plays(algorithm):
        pair = sn.Stream.from_arrays(DATA.features[:, :2], DATA.targets[:, :2])
        return sn.run(pair, "path", algorithm, domain=BALL, faults="drop=0", keep_plays=True).plays

    averaged = np.zeros((2, 3))
    for t, found in enumerate(plays("clipped-gossip:step=0.05")):
        assert_allclose(found, averaged, atol=1e-12)
        gradients = DATA.gradients(t, np.resize(averaged, DATA.shape))[:2]
        averaged = PROJECT(np.full((2, 2), 0.5) @ (averaged - 0.05 * gradients))


def test_the_trimmed_mean():
    def combine(t, gradients, psi, heard):
        ranked = (np.sort([psi[i], *heard[list(GRAPH[i])]], axis=0) for i in range(6))
        return np.array([each[1:-1].mean(axis=0) for each in ranked])

    assert_allclose(plays_of("trimmed-mean:step=0.05"), transcribed(combine), atol=1e-12)


@pytest.mark.parametrize("lie", ["noise,lie_size=1e308", "huge,lie_size=1e160", "huge", "flip"])
def test_no_message_pulls_harder_than_the_cap(lie):
    plays = plays_of("robust-saddle-point:step=0.05,cap=0.05", f"liars=0/2,lie={lie}")
    for t in range(DATA.rounds - 1):
        alone = PROJECT(plays[t] - 0.05 * DATA.gradients(t, plays[t]))
        assert (np.linalg.norm(plays[t + 1] - alone, axis=1) <= 0.0025001 * LINKED.sum(1)).all()


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("scenario", ["sensors", "sensors-redrawn"])
def test_honest_agents_do_better_than_alone(scenario, lie):
    stream, honest = sn.Stream.scenario(scenario, agents=49, seed=5), np.r_[:8, 9:25, 26:40, 41:49]
    robust, alone = (
        sn.run(stream, "grid", name, faults=f"liars=8/25/40,lie={lie}", regret=False).models[honest]
        for name in ("robust-saddle-point", "alone")
    )
    assert ((robust - 1) ** 2).sum() < 0.6 * ((alone - 1) ** 2).sum()


def test_a_site_with_no_data_relays_and_resists():
    chunk = sn.Stream.scenario("sensors", agents=7, rounds=2000).read(0, 2000)
    targets = chunk.targets.reshape(2000, 7).copy()
    targets[:, 0] = np.nan
    stream = sn.Stream.from_arrays(chunk.features.reshape(2000, 7, 10), targets)
    linked, alone = (
        sn.run(stream, "star", name, faults="liars=6,lie=huge").site_losses.final[:6]
        for name in ("robust-saddle-point", "alone")
    )
    assert linked.max() < 0.5 * alone[1:].mean()


class Echo(sn.Algorithm):
    """Sends twos, and plays what its first link brought."""

    compiled = False
    message = {"twos": sn.VECTOR}

    @staticmethod
    def send(me):
        me.sent.twos = 2.0

    @staticmethod
    def combine(me):
        me.x = me.links[0].heard.twos


def test_what_each_lie_says():
    def heard(lie):
        options = {"faults": f"liars=0/1,lie={lie}", "stop_on_divergence": False, "regret": False}
        plays = sn.run(STREAM, "star", Echo, keep_plays=True, **options).plays[1:]
        assert (plays[:, :2] == 2).all() and (plays[:, 2:] == plays[:, 2:3]).all()
        return plays[:, 2]

    assert (heard("flip") == -2).all() and (heard("huge") == 1e9).all()
    assert_allclose(abs(heard("drift") - 2), 0.02)
    assert not np.ptp(heard("drift,lie_size=3"), axis=0).any()
    assert heard("noise").std() == pytest.approx(10, rel=0.2)
    assert_array_equal(heard("noise"), heard("noise"))


def test_measures_cover_the_honest_agents_and_their_rows():
    result = sn.run(
        STREAM, GRAPH, "trimmed-mean:step=0.05", domain=BALL, faults="liars=0/3", keep_plays=True
    )
    honest, data = [1, 2, 4, 5], paper.Data(0, 4, rounds=40)
    data.features, data.targets = DATA.features[:, honest], DATA.targets[:, honest]
    among = sn.Stream.from_arrays(data.features, data.targets)
    assert_allclose(result.comparator, sn.run(among, "cycle", "alone", domain=BALL).comparator)
    expected = data.regrets(result.plays[:, honest], result.comparator)
    assert_allclose(result.regret.local[honest], expected["local"][-1])
    for name in ("networked", "uncoordinated", "coordinated"):
        assert_allclose(getattr(result.curves, name), expected[name], atol=1e-9)
    assert result.curves.local_agents.tolist() == honest
    summary = result.to_dict()
    assert summary["regret"]["local"]["3"] is summary["sites"]["0"]["relative_variation"] is None
    assert summary["relative_variation"]["largest"] > 0


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ("liars=9", "no site '9'"),
        ("liars=0/1/2/3/4/5", "fewer than all"),
        ("lie=huge", "liars=A/B"),
        ("liars=1,lie=big", "one of flip, noise, huge, drift"),
    ],
)
def test_refusals(faults, words):
    with pytest.raises(sn.InputError, match=words):
        plays_of("trimmed-mean:step=0.05", faults)
