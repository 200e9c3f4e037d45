"""Generators and constants, against NetworkX and dense linear algebra."""

import io
import json
import subprocess
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saddlenet._base.errors import InputError
from saddlenet._data.files.network_files import as_network
from saddlenet._networks import GENERATORS, Network, distances

SPECS = [name for name in GENERATORS if name not in ("nearest", "directed-cycle")]


def dense_constants(network):
    adjacency = network.adjacency().toarray()
    degrees = adjacency.sum(axis=1)
    mixing = adjacency / (1 + np.maximum.outer(degrees, degrees))
    mixing += np.diag(1 - mixing.sum(axis=1))
    laplacian = np.linalg.eigvalsh(np.diag(degrees) - adjacency)
    return mixing, laplacian[[1, -1]], 1 - np.sort(np.abs(np.linalg.eigvalsh(mixing)))[-2]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("agents", [2, 3, 4, 6, 7, 9, 50, 130])
def test_constants(spec, agents):
    network = as_network(spec, agents=agents)
    mixing, extremes, gap = dense_constants(network)
    graph = nx.from_scipy_sparse_array(network.adjacency())
    assert (network.diameter, network.links) == (nx.diameter(graph), 2 * graph.size())
    np.testing.assert_allclose(network.mixing().toarray(), mixing, atol=1e-14)
    assert network.laplacian_range == pytest.approx(extremes, rel=1e-9)
    assert network.largest_laplacian == network.laplacian_range[1]
    assert network.spectral_gap == pytest.approx(gap, rel=1e-9)
    assert network.adjacency().has_canonical_format
    assert np.array_equal(network.neighbours[network.reverse], network.csr.owners())
    assert np.array_equal(network.reverse[network.reverse], np.arange(network.links))
    assert (network.indptr.dtype, network.neighbours.dtype) == (np.int64, np.int32)
    assert json.loads(json.dumps(network.facts()))["estimated"] == []
    assert len(np.unique(network.layout(), axis=0)) == agents


@pytest.mark.parametrize("spec", SPECS)
def test_an_agent_alone(spec):
    for network in as_network(spec, agents=1), as_network(spec, agents=5).without_links():
        assert (network.links, network.diameter, network.spectral_gap) == (0, 0, 1)
        assert (network.laplacian_range, network.largest_laplacian) == ((0, 0), 0)
        assert network.own_weights.tolist() == [1] * network.agents
        assert network.layout().shape == (network.agents, 2)


def test_shapes():
    shapes = {
        "cycle": nx.cycle_graph(50),
        "path": nx.path_graph(50),
        "grid": nx.grid_2d_graph(5, 10),
        "star": nx.star_graph(49),
        "complete": nx.complete_graph(50),
        "random:p=1": nx.complete_graph(50),
        "small-world:k=4,p=0": nx.circulant_graph(50, [1, 2]),
    }
    for spec, graph in shapes.items():
        assert not (as_network(spec, agents=50).adjacency() != as_network(graph).adjacency()).nnz


def test_random_links_every_pair_alike_and_follows_the_seed():
    draws = [as_network("random:p=0.6", agents=12, seed=s).adjacency() for s in (*range(400), 0)]
    shares = sum(draws).toarray()[np.triu_indices(12, 1)] / len(draws)
    assert np.abs(shares - 0.6).max() < 0.1
    assert (draws[0] != draws[1]).nnz and not (draws[0] != draws[-1]).nnz


@pytest.mark.parametrize("agents", [80, 1200])
def test_geometric_links_what_is_within_the_radius(agents):
    network = as_network("geometric:radius=0.25", agents=agents)
    apart = np.linalg.norm(network.layout()[:, None] - network.layout(), axis=2)
    assert np.array_equal(network.adjacency().toarray(), (apart > 0) & (apart <= 0.25))


@pytest.mark.parametrize("spec", ["small-world", "geometric", "random:p=0.02", "grid"])
def test_large_graph_methods_against_dense_ones(spec):
    network, again = (as_network(spec, agents=900) for _ in range(2))
    _, extremes, gap = dense_constants(network)
    assert network.laplacian_range == pytest.approx(extremes, rel=1e-6)
    assert network.spectral_gap == pytest.approx(gap, rel=1e-2 if spec == "grid" else 1e-6)
    assert extremes[1] * (1 - 1e-12) <= network.largest_laplacian < 2.1 * extremes[1]
    assert (network.laplacian_range, network.facts()) == (again.laplacian_range, again.facts())


@given(st.integers(2, 60), st.integers(0, 99), st.sampled_from([1, 1000, 10**6]))
def test_the_diameter_is_exact_or_an_upper_bound(agents, seed, work):
    graph = nx.compose(nx.random_labeled_tree(agents, seed=seed), nx.gnm_random_graph(agents, 3, 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distances, "_ALL_SOURCES_UP_TO", 0)
        patch.setattr(distances, "_SEARCH_WORK", work)
        network, true = as_network(graph), nx.diameter(graph)
        assert true <= network.diameter <= (true if network.diameter_is_exact else 2 * true)
        assert network.diameter_is_exact or work < 10**6


def test_a_million_agents_take_little_memory():
    tracemalloc.start()
    facts = as_network("grid", agents=1_000_000).facts()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (facts["edges"], facts["diameter"]) == (1_998_000, 1998)
    assert facts["estimated"] == ["spectral_gap"]
    assert peak < 100e6


@pytest.mark.parametrize("spec", ["random:p=0.0008", "small-world", "geometric"])
def test_drawn_networks_hold_nothing_of_size_n_squared(spec):
    tracemalloc.start()
    network = as_network(spec, agents=20_000)
    facts, layout = network.facts(), network.layout()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert facts["spectral_gap"] > 0 and np.isfinite(layout).all()
    assert peak < 20_000**2 / 8


def test_small_networks_need_numpy_alone():
    code = (
        "import sys; from saddlenet._data.files.network_files import as_network\n"
        f"for spec in {SPECS}: as_network(spec, agents=200).facts()\n"
        "assert not {'scipy', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def one_way_ring(agents):
    return 0.5 * (np.eye(agents) + np.roll(np.eye(agents), 1, axis=1))


@pytest.mark.parametrize("agents", [5, 700])
def test_own_weights_need_not_be_symmetric(agents):
    network = as_network("cycle", agents=agents).with_weights(one_way_ring(agents))
    assert np.array_equal(network.mixing().toarray(), one_way_ring(agents))
    assert network.spectral_gap == pytest.approx(1 - np.cos(np.pi / agents), rel=1e-4)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.eye(3), "4 agents"),
        (np.full((4, 4), 0.25), "0 and 2, which have no link"),
        (np.eye(4), "never carries"),
        (0.9 * one_way_ring(4), "row for agent 0 sums to 0.9"),
        (np.eye(4)[[0, 0, 2, 3]], "column for agent 0 sums to 2"),
        (2 * np.eye(4) - one_way_ring(4), "at least 0"),
        ("weights", "square matrix"),
    ],
)
def test_bad_weights(matrix, words):
    with pytest.raises(InputError, match=words):
        as_network("cycle", agents=4).with_weights(matrix)


def test_weights_follow_their_agents_into_the_sites_order():
    network = as_network("cycle", sites=list("abcd")).with_weights(one_way_ring(4))
    order = [2, 0, 1, 3]
    moved = as_network(network, sites=list("cabd")).mixing().toarray()
    assert np.array_equal(moved, one_way_ring(4)[order][:, order])


def test_storing():
    named = as_network("cycle", sites=["007", "7", "Zürich"]).with_weights(one_way_ring(3))
    for network in named, as_network("geometric", agents=30), as_network("grid", agents=900):
        file = io.BytesIO()
        np.savez(file, **network.to_arrays())
        back = Network.from_arrays(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
        assert (back.facts(), back.names) == (network.facts(), network.names)
        assert not (back.mixing() != network.mixing()).nnz
        assert np.array_equal(back.layout(), network.layout())
    with pytest.raises(InputError, match="format 2"):
        Network.from_arrays(named.to_arrays() | {"format": np.array(2)})
