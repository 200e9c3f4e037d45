"""Users' graphs, and matching them to the data's sites."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, csr_matrix

from saddlenet._base.errors import InputError, SaddlenetWarning
from saddlenet._data.files.network_files import as_network
from saddlenet._networks.links import from_pairs, part_labels

PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
TOWNS = [("Brest", "Rennes"), ("Rennes", "Nantes"), ("Nantes", "Vannes")]


@pytest.mark.parametrize(
    "graph",
    [
        PATH,
        np.array(PATH) * 2.5 + np.eye(3),
        np.array(PATH, bool),
        csr_array(PATH),
        csr_matrix(PATH),
        [(2, 1), (0, 1)],
        [[2, 1], [0, 1]],
        np.array([[2, 1], [0, 1]]),
        {(1, 0), (0, 1), (1, 1), (1, 2)},
        nx.Graph([(2, 1), (1, 0)]),
        nx.MultiGraph([(1, 2), (1, 2), (0, 0), (0, 1)]),
        nx.Graph([(10, 9), (9, 2)]),
    ],
)
def test_every_form_of_one_graph(graph):
    assert as_network(graph).adjacency().toarray().tolist() == PATH


def test_a_network_comes_back_as_it_is():
    network = as_network("cycle", sites=["b", "a"])
    assert network.names == ("b", "a")
    assert as_network(network, agents=2) is as_network(network, sites=["b", "a"]) is network
    alone = network.without_links()
    assert as_network(alone) is alone


def test_named_nodes_take_the_sites_order():
    network = as_network(TOWNS, sites=["Vannes", "Brest", "Nantes", "Rennes"])
    assert network.neighbours.tolist() == [2, 3, 0, 3, 1, 2]


def test_numbered_nodes_match_by_name_or_else_by_position():
    assert as_network(nx.path_graph(3), sites=["1", "0", "2"]).degrees.tolist() == [2, 1, 1]
    assert as_network(nx.path_graph(3), sites=["1", "2", "3"]).degrees.tolist() == [1, 2, 1]
    assert as_network(PATH, sites=["1", "0", "2"]).degrees.tolist() == [1, 2, 1]


def test_nodes_with_no_data_relay():
    with pytest.warns(SaddlenetWarning, match="only relay: Nantes, Rennes"):
        network = as_network(TOWNS, sites=["Vannes", "Brest"])
    assert network.names == ("Vannes", "Brest", "Nantes", "Rennes")


def test_the_largest_part():
    sites = ["Belle-Île", "Brest", "Groix", "Nantes", "Rennes", "Vannes"]
    with pytest.warns(SaddlenetWarning, match="leaving out: Belle-Île, Groix"):
        network = as_network([*TOWNS, ("Groix", "Belle-Île")], sites=sites, largest_part=True)
    assert (network.names, network.diameter) == (("Brest", "Nantes", "Rennes", "Vannes"), 3)


@given(st.integers(1, 60), st.integers(0, 60), st.integers(0, 99))
def test_parts_match_networkx(agents, edges, seed):
    graph = nx.gnm_random_graph(agents, edges, seed)
    labels = part_labels(from_pairs(agents, *np.array(graph.edges).reshape(-1, 2).T))
    assert labels.tolist() == [min(nx.node_connected_component(graph, i)) for i in range(agents)]


@pytest.mark.parametrize(
    ("graph", "options", "words"),
    [
        (nx.DiGraph([(0, 1), (1, 0), (1, 2)]), {}, "directed.*to_undirected"),
        (np.triu(PATH), {}, r"directed.*3 parts.*A \+ A.T"),
        ([*TOWNS, ("a", "b")], {}, r"2 parts, of sizes 4 \(Brest, .*2 \(a, b\).*largest-part"),
        (TOWNS, {"sites": ["Brest", "Renes"]}, r"'Renes' \(nearest: 'Rennes'\).*no data: 'Nantes'"),
        (TOWNS, {"agents": 3}, "4 agents in the network.*but 3"),
        (PATH, {"sites": ["a", "b"]}, "3 agents in the network.*but 2"),
        (nx.Graph(), {}, "no nodes"),
        (nx.Graph([(1, "1")]), {}, "Several nodes have the name 1"),
        ([(0, 1, 2)], {}, "no pair"),
        (np.full((3, 3), np.nan), {}, "finite"),
        (3, {}, "no network"),
        ("cylce", {"agents": 3}, "Did you mean 'cycle'"),
        ("missing.gml", {}, "no network file"),
        ("cycle", {}, "needs a size"),
        ("cycle", {"agents": 0}, "1 or more"),
        ("cycle", {"sites": ["a", "a"]}, "Several sites"),
        ("random:p=2", {"agents": 3}, "at most 1"),
        ("random:p=0.001", {"agents": 50}, "disconnected.*random:p=0.14"),
        ("small-world:k=3", {"agents": 9}, "even"),
        ("nearest", {"agents": 3}, "--positions"),
        ("complete", {"agents": 10**6}, "links is past the limit"),
        ("random", {"agents": 10**6}, "links is past the limit"),
        ("cycle", {"agents": 10**9}, "agents is past the limit"),
    ],
)
def test_refusals(graph, options, words):
    with pytest.raises(InputError, match=words):
        as_network(graph, **options)
