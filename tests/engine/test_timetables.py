"""One-way and changing links, and several exchanges a round, against their matrix forms."""

import io

import networkx as nx
import numpy as np
import pytest
import transcriptions as paper
from numpy.testing import assert_allclose, assert_array_equal

import saddlenet as sn
from saddlenet._algorithms.setting import Setting

BALL = "ball:radius=0.4"
PROJECT = paper.DOMAINS[BALL]
DATA = paper.Data(0, 6, rounds=40)
STREAM = sn.Stream.from_arrays(DATA.features, DATA.targets)
UNBALANCED = nx.DiGraph([*((i, (i + 1) % 6) for i in range(6)), (0, 2), (0, 3), (4, 2)])
HALVES = [nx.Graph([(0, 1), (2, 3), (4, 5)]), nx.Graph([(1, 2), (3, 4), (5, 0), (1, 4)])]


def adjacency(graph):
    """1 in row i and column j where i hears j."""
    matrix = np.zeros((6, 6))
    for sender, receiver in graph.to_directed().edges:
        matrix[receiver, sender] = 1
    return matrix


def metropolis(graph):
    linked = adjacency(graph)
    mixing = linked / (1 + np.maximum.outer(linked.sum(1), linked.sum(1)))
    return mixing + np.diag(1 - mixing.sum(axis=1))


def drawn(round_):
    return nx.gnp_random_graph(6, 0.25, seed=round_, directed=True)


def run(graph, algorithm, **options):
    return sn.run(STREAM, graph, algorithm, domain=BALL, keep_plays=True, **options)


@pytest.mark.parametrize(
    ("graph", "graph_in"),
    [
        (UNBALANCED, lambda t: UNBALANCED),
        (nx.to_numpy_array(UNBALANCED), lambda t: UNBALANCED),
        ("directed-cycle", lambda t: nx.cycle_graph(6, nx.DiGraph)),
        ("star", lambda t: nx.star_graph(5)),
        (HALVES, lambda t: HALVES[(t - 1) % 2]),
        (drawn, drawn),
    ],
)
def test_push_sum(graph, graph_in):
    value, mass, plays, messages = np.zeros(DATA.shape), np.ones((6, 1)), [], 0
    for t in range(DATA.rounds):
        plays.append(PROJECT(value / mass))
        linked = adjacency(graph_in(t + 1))
        shares = (linked + np.eye(6)) / (1 + linked.sum(axis=0))
        value, mass = shares @ (value - 0.05 * DATA.gradients(t, plays[-1])), shares @ mass
        messages += linked.sum()
    result = run(graph, "push-sum:step=0.05")
    assert_allclose(result.plays, plays, atol=1e-12)
    assert (result.messages_sent, result.messages_lost) == (messages, 0)
    assert result.bytes_sent == 8 * 4 * messages


@pytest.mark.parametrize("faults", [None, "drop=0.4,delay=2,away=3@500-1500"])
def test_push_sum_weighs_all_agents_alike_on_an_unbalanced_graph(faults):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(8000, 6, 3))
    targets = (features * rng.normal(1, 1, (6, 3))).sum(axis=2)
    stream = sn.Stream.from_arrays(features, targets)
    result = sn.run(
        stream, UNBALANCED, "push-sum:step=0.002", domain="ball:radius=9", faults=faults
    )
    assert result.site_losses.final.max() < 1.02 * result.mean_loss.comparator


@pytest.mark.parametrize("graph", [HALVES, lambda t: HALVES[(t - 1) % 2].edges])
def test_averaging_uses_each_rounds_own_weights(graph):
    x, plays = np.zeros(DATA.shape), []
    for t in range(DATA.rounds):
        plays.append(x)
        x = PROJECT(metropolis(HALVES[t % 2]) @ (x - 0.05 * DATA.gradients(t, x)))
    assert_allclose(run(graph, "diffusion:step=0.05").plays, plays, atol=1e-12)


def test_a_learner_asks_for_each_graph_when_its_round_comes():
    asked = []
    learner = sn.Learner(
        lambda t: asked.append(t) or drawn(t), 3, "push-sum:step=0.05", domain=BALL, agents=6
    )
    for t in range(DATA.rounds):
        learner.learn(DATA.features[t], DATA.targets[t])
        assert asked == list(range(1, t + 2))
    assert_allclose(learner.models, run(drawn, "push-sum:step=0.05").models, atol=1e-14)
    assert_array_equal(
        run(learner.network, "push-sum:step=0.05").plays, run(drawn, "push-sum:step=0.05").plays
    )


def test_a_timetable_survives_storing_and_reordering():
    graphs = [nx.relabel_nodes(drawn(t), dict(enumerate("abcdef"))) for t in range(9)]
    network = sn.Network.from_graph(graphs, sites=list("fbdace"))
    np.savez(file := io.BytesIO(), **network.to_arrays())
    network = sn.Network.from_arrays(np.load(io.BytesIO(file.getvalue())))
    for t in range(1, 20):
        heard, names = network.open_in(t), np.array(network.names)
        arrows = zip(
            names[network.neighbours[heard]], names[network.csr.owners()[heard]], strict=True
        )
        assert set(arrows) == set(graphs[(t - 1) % 9].edges)


@pytest.mark.parametrize("graph", [UNBALANCED, nx.cycle_graph(6, nx.DiGraph), "directed-cycle"])
def test_a_directed_networks_constants(graph):
    network = sn.Network.from_graph(graph, agents=6)
    graph = nx.cycle_graph(6, nx.DiGraph) if isinstance(graph, str) else graph
    shares = (adjacency(graph) + np.eye(6)) / (1 + adjacency(graph).sum(axis=0))
    assert_array_equal(network.adjacency().toarray().T, adjacency(graph))
    assert_allclose(network.mixing().toarray(), shares)
    assert network.spectral_gap == pytest.approx(1 - np.sort(abs(np.linalg.eigvals(shares)))[-2])
    facts = network.facts()
    assert (facts["diameter"], facts["links"], facts["one_way"]) == (
        nx.diameter(graph),
        graph.size(),
        True,
    )


def test_what_only_looks_directed_or_changing_is_a_plain_network():
    grid = nx.grid_2d_graph(2, 3)
    for graph in (grid.to_directed(), [grid, grid], list(grid.edges), list(map(list, grid.edges))):
        network = sn.Network.from_graph(graph)
        assert (network.agents, network.links, network.timetable) == (6, 14, None)
    for graphs in ([[(0, 1), (2, 3)], [(1, 2), (3, 0)]], [[(0, 1)], [], [(1, 2), (2, 3)]]):
        assert sn.Network.from_graph(graphs).changing
    assert sn.Network.from_graph(["star", "cycle"], agents=5).changing


@pytest.mark.parametrize(
    ("graph", "algorithm", "options", "words"),
    [
        (UNBALANCED, None, {}, "directed, but adaptive-saddle-point needs two-way.*push-sum"),
        ("directed-cycle", "diffusion", {}, "diffusion needs two-way"),
        (drawn, "saddle-point", {}, "saddle-point needs two-way"),
        (nx.path_graph(6, nx.DiGraph), "push-sum", {}, "do not lead from every agent"),
        (HALVES[:1] * 2, "diffusion", {}, "disconnected"),
        (HALVES, "diffusion", {"weights": np.eye(6)}, "Leave the weights out"),
        (HALVES, "push-sum", {"faults": "drop=0.1"}, "links that change by round"),
        (UNBALANCED, "push-sum", {"compress": "top-k"}, "cannot run with --compress"),
        ("cycle", "ad-ftgl:exchanges=2", {"faults": "delay=1"}, "delay counts rounds"),
    ],
)
def test_refusals(graph, algorithm, options, words):
    with pytest.raises(sn.InputError, match=words):
        run(graph, algorithm, **options)


def test_a_learner_refuses_a_directed_round_and_can_go_on():
    graphs = iter([nx.cycle_graph(6), UNBALANCED, nx.cycle_graph(6)])
    learner = sn.Learner(lambda t: next(graphs), 3, "diffusion:step=0.05", domain=BALL, agents=6)
    learner.learn(DATA.features[0], DATA.targets[0])
    with pytest.raises(sn.InputError, match="round 2 is directed"):
        learner.learn(DATA.features[1], DATA.targets[1])
    learner.learn(DATA.features[1], DATA.targets[1])
    assert_allclose(learner.models, run("cycle", "diffusion:step=0.05").plays[2], atol=1e-14)


@pytest.mark.parametrize(("exchanges", "alpha"), [(1, 0.0), (3, 0.0), (6, 0.2)])
@pytest.mark.parametrize("faults", [None, "sleep=1e-15"])
def test_accelerated_gossip_in_blocks(exchanges, alpha, faults):
    lazy, block, h = (np.eye(6) + metropolis(nx.cycle_graph(6))) / 2, 6 // exchanges, 20.0
    theta = 1 / (1 + np.sqrt(1 - np.linalg.eigvalsh(lazy)[-2] ** 2))
    x = z = before = gathered = np.zeros(DATA.shape)
    plays = []
    for number in range(DATA.rounds // block):
        z, before = z + gathered, before + gathered
        for _ in range(6):
            z, before = (1 + theta) * lazy @ z - theta * before, z
        rounds = range(number * block, (number + 1) * block)
        gathered = sum(DATA.gradients(t, x) - alpha * x for t in rounds)
        plays += [x] * block
        x = PROJECT(-z / (number * block * alpha + 2 * h))
    algorithm = sn.AdFtgl(step=1 / (2 * h), gossip=6, exchanges=exchanges, convexity=alpha)
    result = run("cycle", algorithm, faults=faults)
    assert_allclose(result.plays[: len(plays)], plays, atol=1e-12)
    assert result.messages_sent == DATA.rounds * 12 * exchanges


@pytest.mark.parametrize("weights", [None, 0.5])
def test_accelerated_gossip_takes_sigma_from_the_lazy_matrix(weights):
    graph = nx.cycle_graph(8) if weights else nx.complete_bipartite_graph(20, 20)
    network = sn.Network.from_graph(graph)
    if weights:
        network = network.with_weights(weights * nx.to_numpy_array(graph))
    sigma = np.linalg.eigvalsh((np.eye(len(graph)) + network.mixing().toarray()) / 2)[-2]
    found = sn.AdFtgl().constants(Setting(network, 3, sn.Squared(), sn.Reals(), 100))
    assert found["momentum"] == pytest.approx(1 / (1 + np.sqrt(1 - sigma**2)))


class Counting(sn.Algorithm):
    """Plays the exchanges that it has had, and the messages that came in them."""

    compiled = False
    exchanges_per_round = 4
    message = {"number": sn.SCALAR, "quiet": sn.SILENCE}

    @staticmethod
    def send(me):
        me.sent.number, me.sent.quiet = me.exchange, me.exchange == 1

    @staticmethod
    def combine(me):
        heard = [link.heard.number == me.exchange for link in me.links if link.arrived]
        me.x = me.x + np.array([1, len(heard), sum(heard)])


def test_each_exchange_has_its_own_messages_and_its_own_losses():
    result = sn.run(STREAM, "cycle", Counting, keep_plays=True)
    assert result.plays[:3, 0].tolist() == [[0, 0, 0], [4, 6, 6], [8, 12, 12]]
    assert result.messages_sent == DATA.rounds * 12 * 3
    result = sn.run(STREAM, "cycle", Counting, faults="drop=0.5", keep_plays=True)
    assert set(np.diff(result.plays[..., 2], axis=0).ravel()) == set(range(7))
    assert result.models[:, 1].sum() == result.messages_sent - result.messages_lost


@pytest.mark.parametrize("algorithm", [None, "damped-saddle-point"])
def test_prices_settle_where_one_link_is_open_at_a_time(algorithm):
    stream = sn.Stream.scenario("sensors-mixed", agents=12, rounds=2000, seed=2)
    graphs = [nx.Graph([(i, (i + 1) % 12)]) for i in range(12)]
    priced, averaged = (sn.run(stream, graphs, name) for name in (algorithm, "diffusion"))
    assert priced.status == "ok" and priced.regret.networked < 0.6 * averaged.regret.networked


def test_push_sum_warns_of_an_agent_that_gathers_little_mass():
    graph = nx.DiGraph([*nx.cycle_graph(12, nx.DiGraph).edges, *((k, 0) for k in range(1, 11))])
    with pytest.warns(sn.SaddlenetWarning, match="agent 11 a mass of 0.0047"):
        sn.Learner(graph, 3, "push-sum:step=0.002", domain=BALL)
