"""Network files: edge lists, CSV, GraphML, GML and node-link JSON."""

import dataclasses
import gzip
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._data.files.network_files.edge_lists import (
    COMMENTS,
    LinkReading,
    from_lines,
    from_table,
)
from saddlenet._data.files.network_files.positions import on_a_map
from saddlenet._data.rules.cells import to_text
from saddlenet._networks.graphs import from_nodes, require_distinct
from saddlenet._networks.links import by_number_or_text
from saddlenet._networks.network import Network

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_UNREAD = (".adjlist", ".gexf", ".dot", ".gv", ".npy", ".npz", ".xls", ".ods")
_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"


class Described(NamedTuple):
    """A graph whose nodes have attributes."""

    nodes: dict[str, dict[str, Any]]  # by id
    pairs: list[tuple[str, str]]
    directed: bool


def read_network(path: Path, reading: LinkReading) -> Network:
    """The file's network, connected or not."""
    if not path.is_file():
        raise InputError(
            f"There is no network file {path}. Check the path, or name a generator such as 'cycle'."
        )
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise InputError(
            f"{path} is of a kind that is not read. Save it as GraphML, or as CSV with the columns "
            "source and target."
        )
    if suffix in _TABLES:
        return from_table(path, reading)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    kind, read = _FORMATS.get(suffix, ("an edge list", None))
    try:
        if read:
            with opener(path, "rb") as file:
                graph = read(file.read())
        else:
            with opener(path, "rt", encoding="utf-8-sig") as lines:
                first = next((x for x in lines if x.strip() and not x.startswith(COMMENTS)), "")
                if re.search("[,;]|^\t[^\t ]+\t", first.partition("{")[0]):
                    return from_table(path, reading)
                lines.seek(0)
                return from_lines(lines, path, reading)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except Exception as error:  # the parsers raise many kinds on a damaged file
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} could not be read as {kind}: {cause}.") from None
    reading.require_no_ends(f"{path}, which is {kind}")
    if reading.directed and not graph.directed:
        raise InputError(
            f"{path} is not marked as directed, so the order of its links' ends means nothing. "
            "Save it as a directed graph, or leave out --directed."
        )
    return _named(graph, path, reading.sites)


def _graphml(content: bytes) -> Described:
    import networkx

    root = ElementTree.fromstring(content)
    for element in root.iter():  # NetworkX sees only what is in the current namespace
        if "{" not in element.tag or "graphml.graphdrawing.org" in element.tag:
            element.tag = _GRAPHML + element.tag.rpartition("}")[2]
    return _described(networkx.parse_graphml(ElementTree.tostring(root), force_multigraph=True))


def _gml(content: bytes) -> Described:
    import networkx

    # Files hold parallel links without declaring them, and NetworkX then refuses.
    text = re.sub(r"(?m)^[^\S\n]*graph\s*\[", "graph [ multigraph 1 ", content.decode("utf-8-sig"))
    return _described(networkx.parse_gml(text, label=None))


def _described(graph: Any) -> Described:
    require_distinct(list(map(str, graph)), "nodes")
    nodes = {str(node): attributes for node, attributes in graph.nodes(data=True)}
    return Described(nodes, [(str(a), str(b)) for a, b in graph.edges()], graph.is_directed())


def _node_link(content: bytes) -> Described:
    data = json.loads(content)
    if not isinstance(data, dict):
        raise ValueError('it must be an object with "nodes" and "links"')
    entries = [node if isinstance(node, dict) else {"id": node} for node in data["nodes"]]
    ids = [str(node.get("id", node.get("name", place))) for place, node in enumerate(entries)]
    require_distinct(ids, "nodes")
    nodes = dict(zip(ids, entries, strict=True))
    links = data["edges"] if "edges" in data else data["links"]
    ends = [link[end] for link in links for end in ("source", "target")]
    if not any(str(end) in nodes for end in ends):  # D3 refers to nodes by their place
        ends = [ids[end] if end in range(len(ids)) else end for end in ends]
    for end in ends:
        if str(end) not in nodes:
            raise ValueError(f"a link ends at {end!r}, which is not among its nodes")
    pairs = list(zip(map(str, ends[::2]), map(str, ends[1::2]), strict=True))
    return Described(nodes, pairs, bool(data.get("directed")))


_FORMATS = {
    ".graphml": ("GraphML", _graphml),
    ".xml": ("GraphML", _graphml),
    ".gml": ("GML", _gml),
    ".json": ("node-link JSON", _node_link),
}


def _named(graph: Described, path: Path, sites: Sequence[str] | None) -> Network:
    """`sites` choose between the nodes' labels and their ids."""
    ids = sorted(graph.nodes, key=by_number_or_text)
    network = from_nodes(ids, graph.pairs, path.name, graph.directed)
    nodes = [{str(key).lower(): value for key, value in graph.nodes[i].items()} for i in ids]
    labels = [
        to_text(node.get("label", node.get("name"))) or to_text(i)
        for i, node in zip(ids, nodes, strict=True)
    ]
    counts = Counter(labels)
    labels = [x if counts[x] == 1 else f"{x} ({i})" for i, x in zip(ids, labels, strict=True)]
    wanted = set(sites or ())
    names = max(
        labels, list(map(to_text, ids)), key=lambda option: len(wanted.intersection(option))
    )
    require_distinct(names, "nodes")
    return dataclasses.replace(network, names=tuple(names), positions=_drawn_at(network, nodes))


def _drawn_at(network: Network, nodes: list[dict[str, Any]]) -> Floats | None:
    """The map, if most nodes give their place on it. The others sit among their neighbours."""
    try:
        places = np.array([(node.get("latitude"), node.get("longitude")) for node in nodes], float)
    except (TypeError, ValueError):
        return None
    given = np.isfinite(places).all(axis=1)
    if given.mean() <= 0.5:
        return None
    points = np.empty_like(places)
    points[given] = on_a_map(places[given])
    points[~given] = points[given].mean(axis=0)
    if not given.all():
        mixing = dataclasses.replace(network, timetable=None).mixing()
        for _ in range(100):
            points[~given] = (mixing @ points)[~given]
        nudge = np.random.default_rng(0).uniform(-0.015, 0.015, points.shape)
        points += nudge * np.ptp(points, axis=0).max() * ~given[:, None]  # off a lone neighbour
    return points
