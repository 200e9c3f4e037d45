"""Network files and positions."""

import gzip
import json

import networkx as nx
import numpy as np
import pytest

from saddlenet._base.errors import InputError, SaddlenetWarning
from saddlenet._data.files.network_files import as_network
from saddlenet._data.files.network_files.positions import degrees, read_positions

NAMES = ["007", "7", "Zürich"]
GML = """graph [ node [ id 0 label "007" ] node [ id 1 label "7" ] node [ id 2 label "Zürich" ]
edge [ source 0 target 1 ] edge [ source 1 target 0 ] edge [ source 1 target 2 ] ]"""
NODE_LINK = nx.node_link_data(nx.path_graph(NAMES), edges="edges")
D3 = {
    "nodes": [{"name": name} for name in NAMES],
    "links": [{"source": 0, "target": 1}, {"source": 2, "target": 1}],
}


def saved(folder, name, text):
    content = text if isinstance(text, bytes) else text.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return str(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.edgelist", "007 7\n7 Zürich\n7 007\n7 7\n"),
        ("a.txt", "\ufeff# links, by hand\r\n\r\n007\t7\t0.5\r\n  7   Zürich 2 # note\r\n"),
        ("a.txt.gz", "007 7 {'weight': 1, 'kind': 2}\n7 Zürich {}\n"),
        ("a.txt", 'from to\n"007" "7"\n7 Zürich'),
        ("a.txt", "007 7\n7 Zu\u0308rich\n"),
        ("links", "007,7\n7,Zürich\n"),
        ("a.csv", "007,7\n7,Zürich\n"),
        ("a.csv", "Zürich 7\n7 007\n"),
        ("a.CSV", "Id; Target ;km;Source\n1;7;1,5;007\n\n2;7;2,5;Zürich\n"),
        ("a.csv", "site_a,site_b\n007,7\n7,Zürich\n"),
        ("a.csv", ",007,7,Zürich\n007,0,1,0\n7,1,0,1\nZürich,,1,\n"),
        ("a.csv", "0,1,0\n1,0,1\n0,1,0\n"),
        ("a.gml", GML),
        ("a.graphml", "\n".join(nx.generate_graphml(nx.path_graph(NAMES)))),
        ("a.json", json.dumps(NODE_LINK)),
        ("a.json", json.dumps(D3)),
    ],
)
@pytest.mark.filterwarnings("error::saddlenet._base.errors.SaddlenetWarning")
def test_every_format_of_one_network(tmp_path, name, text):
    network = as_network(saved(tmp_path, name, text), sites=NAMES)
    assert (list(network.names), network.neighbours.tolist()) == (NAMES, [1, 0, 2, 1])


def test_nodes_match_by_label_or_by_id(tmp_path):
    path = saved(tmp_path, "a.gml", GML)
    assert list(as_network(path).names) == NAMES
    assert as_network(path, sites=["1", "2", "0"]).degrees.tolist() == [2, 1, 1]


def test_names_that_differ_only_in_case_are_pointed_out(tmp_path):
    with pytest.warns(SaddlenetWarning, match="kept apart: 'A' and 'a'"):
        assert as_network(saved(tmp_path, "a.txt", "a b\nb A\n")).agents == 3


def test_an_unfamiliar_header_is_pointed_out(tmp_path):
    with pytest.warns(SaddlenetWarning, match="taken for a header"):
        network = as_network(saved(tmp_path, "a.csv", "de,vers\n10,9\n9,2\n"))
    assert network.names == ("2", "9", "10")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "", "no links"),
        ("a.txt", "a b\nNew York Boston\n", "line 2.*tab or a comma"),
        ("a.txt", "a Zürich".encode("latin-1"), "UTF-8"),
        ("a.csv", "source,target\n", "no links"),
        ("a.csv", "source,target\na,b\nb,\n", "lacks an end"),
        ("a.csv", "ligne,de,vers\nx,a,b\ny,b,c\n", "source and target"),
        ("a.gml", GML.replace("graph [", "graph [ directed 1"), "directed"),
        ("a.gml", GML[:-9], "could not be read as GML"),
        ("a.graphml", "\n".join(nx.generate_graphml(nx.DiGraph([(0, 1)]))), "directed"),
        ("a.graphml", "<graphml", "could not be read as GraphML"),
        ("a.json", json.dumps(NODE_LINK | {"directed": True}), "directed.*do not lead"),
        ("a.adjlist", "0 1 2\n1 2\n", "not read. Save it as GraphML"),
        ("a.txt", '"from" "to"\n"1" "a" "b"\n', "one cell short"),
        ("a.json", "{}", "lacks 'nodes'"),
        ("a.json", json.dumps(NODE_LINK | {"nodes": NAMES[:2]}), "'Zürich', which is not among"),
    ],
)
def test_bad_files(tmp_path, name, text, words):
    with pytest.raises(InputError, match=words):
        as_network(saved(tmp_path, name, text))


@pytest.mark.parametrize(
    ("name", "agents", "edges"),
    [
        ("Abilene.gml", 11, 14),
        ("Geant2012.graphml", 40, 61),
        ("Cogentco.gml", 197, 243),
        ("ieee118.edgelist", 118, 179),
    ],
)
def test_real_topologies(real_data, name, agents, edges):
    network = as_network(real_data / "topologies" / name)
    assert (len(set(network.names)), network.links) == (agents, 2 * edges)
    assert np.isfinite(network.layout()).all()


def test_the_real_disconnected_topology(real_data):
    path = real_data / "topologies" / "DialtelecomCz.graphml"
    with pytest.raises(InputError, match=r"56 parts, of sizes 138 \(Ostrava"):
        as_network(path)
    with pytest.warns(SaddlenetWarning, match="138 of 193"):
        assert as_network(path, largest_part=True).agents == 138


@pytest.mark.parametrize(
    "text", ["-3.505", "−3,505", "3°30'18W", "3° 30′ 18″ O", "W 3 30.3", "-3:30:18", "3.505°w"]
)
def test_ways_to_write_an_angle(text):
    assert degrees(text, "longitude", "") == pytest.approx(-3.505)


@pytest.mark.parametrize("text", ["116.4", "48°51'E", "-48S", "48°75'", "nan", "", "north"])
def test_what_is_no_latitude(text):
    with pytest.raises(InputError, match="no latitude"):
        degrees(text, "latitude", "")


@pytest.mark.parametrize("count", [40, 1100])
def test_nearest_against_the_haversine_formula(count):
    places = np.random.default_rng(0).uniform([60, -180], [90, 180], (count, 2))
    north, east = np.radians(places).T[:, :, None]
    apart = np.sin((north - north.T) / 2) ** 2
    apart += np.cos(north) * np.cos(north.T) * np.sin((east - east.T) / 2) ** 2
    chosen = np.isin(apart.argsort(axis=1).argsort(axis=1), range(1, 7))
    network = as_network("nearest:k=6", positions=dict(enumerate(places)))
    assert np.array_equal(network.adjacency().toarray(), chosen | chosen.T)


def test_positions_files_and_their_refusals(tmp_path):
    text = "Nº;Nom;Longitude (°);LAT\n1;a;0,0;0\n2;b;0,1;0\n3;c;5;0\n4;d;5,1;0\n5;e;;\n6;f;1;NA\n"
    path = saved(tmp_path, "places.csv", text)
    assert read_positions(path, None)["2"] == read_positions(path, ["b"])["b"] == (0, 0.1)
    assert as_network("cycle", sites=list("dcba"), positions=path).layout()[0, 0] == 5.1
    with pytest.raises(InputError, match=r"disconnected.*nearest:k=2"):
        as_network("nearest:k=1", sites=list("abcd"), positions=path)
    with pytest.raises(InputError, match="no position: 'e'"):
        as_network("nearest", sites=list("abcde"), positions=path)
    with pytest.raises(InputError, match="one column named latitude"):
        read_positions(saved(tmp_path, "xy.csv", "site,x,y\na,1,2\n"), None)
    with pytest.raises(InputError, match="two different positions"):
        read_positions(saved(tmp_path, "twice.csv", "site,lat,lon\na,1,2\na,2,1\n"), None)


def test_molene_positions(real_data):
    path = real_data / "molene" / "weather_stations.csv"
    sites = sorted(file.stem[-8:] for file in real_data.glob("molene/stations/*"))
    assert read_positions(path, sites)["22016001"] == pytest.approx((48.855, -3.00333), abs=1e-5)
    with pytest.raises(InputError, match="9 of the sites have no position: '29058003'"):
        as_network("nearest", sites=sites, positions=path)
    with pytest.warns(SaddlenetWarning, match="no position: 29058003"):
        assert as_network("nearest", sites=sites, positions=path, largest_part=True).agents == 46
