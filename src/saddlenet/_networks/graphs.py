"""Users' graphs as networks: NetworkX graphs, adjacency matrices and lists of pairs.

A network is then put in the order of the data's sites, and kept in one part.
"""

import dataclasses
import numbers
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, nearest_spelling, warn
from saddlenet._networks.links import Numbered, from_pairs, part_labels, require_size
from saddlenet._networks.network import Network
from saddlenet._networks.timetables import Arrows, in_turn
from saddlenet._networks.weights import square_matrix

NAMELESS = "adjacency matrix"


def linked(
    names: Sequence[str], senders: Any, receivers: Any, description: str, directed: bool
) -> Network:
    if not directed:
        return Network(from_pairs(len(names), senders, receivers), names, description)
    links, timetable = in_turn(len(names), [Arrows(senders, receivers)])
    return Network(links, names, description, timetable=timetable)


def require_distinct(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        repeated = (name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"Several {what} have the name {listed(repeated)}. Give each its own.")


def in_order(nodes: Iterable[Any]) -> list[Any]:
    """Sorted, and as text where they cannot be compared."""
    nodes = list(nodes)
    try:
        return sorted(nodes)
    except TypeError:
        return sorted(nodes, key=str)


def from_nodes(
    nodes: Sequence[Any], pairs: Collection[Any], description: str, directed: bool = False
) -> Network:
    """Node `nodes[i]` is agent i."""
    if not nodes:
        raise InputError(f"The network ({description}) has no nodes. It needs at least one.")
    place = {node: i for i, node in enumerate(nodes)}
    ends = np.fromiter((place[end] for pair in pairs for end in pair), np.int64).reshape(-1, 2)
    numbered = all(isinstance(node, numbers.Integral) and node == i for node, i in place.items())
    names = Numbered(len(nodes)) if numbered else tuple(map(str, nodes))
    require_distinct(names, "nodes")
    return linked(names, ends[:, 0], ends[:, 1], description, directed)


def from_networkx(graph: Any) -> Network:
    return from_nodes(in_order(graph), graph.edges(), "NetworkX graph", graph.is_directed())


def from_matrix(matrix: Any) -> Network:
    """Any entry above 0 off the diagonal is a link, from its row's agent to its column's."""
    entries = square_matrix(matrix, NAMELESS)
    agents = entries.shape[0]
    if not agents:
        raise InputError("The adjacency matrix is empty. It needs a row for each agent.")
    require_size(agents)
    return linked(Numbered(agents), entries.row, entries.col, NAMELESS, directed=True)


def from_collection(graph: Any, directed: bool = False) -> Network:
    """A square array or list of lists is a matrix. Otherwise it holds pairs of nodes."""
    rows = graph if isinstance(graph, np.ndarray) else list(graph)
    nested = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    if nested and len(rows) and all(len(row) == len(rows) for row in rows):
        # Two pairs of nodes are square too, and so only 0s and 1s in lists make a matrix.
        two_pairs = len(rows) == 2 and not all(
            not isinstance(row, tuple) and all(end in (0, 1) or type(end) is float for end in row)
            for row in (rows.tolist() if isinstance(rows, np.ndarray) else rows)
        )
        if not two_pairs:
            return from_matrix(rows)
    for row in rows:
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != 2:
            raise InputError(
                f"The network holds {row!r:.60}, which is no pair of nodes. Give pairs, as in "
                "[(0, 1), (1, 2)], or a square adjacency matrix."
            )
    nodes = in_order({end for pair in rows for end in pair})
    return from_nodes(nodes, rows, "list of pairs", directed)


def with_spellings(names: Sequence[str], known: Iterable[str]) -> str:
    """The names, each with the nearest of `known` if one is near."""
    options = list(known)[:5_000]
    nearest = ((name, nearest_spelling(name, options)) for name in names)
    return listed(f"{name!r}" + (f" (nearest: {near!r})" if near else "") for name, near in nearest)


def in_site_order(network: Network, sites: Sequence[str]) -> Network:
    """The sites' nodes first, then any nodes that have no data."""
    place = {name: i for i, name in enumerate(network.names)}
    missing = [site for site in sites if site not in place]
    order = [place.pop(site) for site in sites if site in place]
    if missing:
        spare = f" Nodes with no data: {listed(map(repr, place))}." if place else ""
        raise InputError(
            f"These sites are not in the network ({network.description}): "
            f"{with_spellings(missing, place)}.{spare} Spell each site as its node is spelled, "
            "or add it to the network."
        )
    order += place.values()
    return network if order == list(range(network.agents)) else network.taking(order)


def with_newcomers(network: Network, sites: Sequence[str], newcomers: Sequence[str]) -> Network:
    """Those of the new sites that it has no node for join it with no link."""
    nodes, weights = set(network.names), network.given_weights
    if alone := [site for site in newcomers if site not in nodes]:
        warn(
            f"These sites have no link in the network ({network.description}), so each forecasts "
            f"alone: {listed(alone)}."
        )
        network = Network(
            network.csr._replace(indptr=np.pad(network.indptr, (0, len(alone)), "edge")),
            (*network.names, *alone),
            network.description,
            given_weights=weights and (weights[0], np.append(weights[1], np.ones(len(alone)))),
            timetable=network.timetable,
        )
        nodes.update(alone)
    return in_site_order(network, [site for site in sites if site in nodes])


def renamed(network: Network, names: Sequence[str]) -> Network:
    return dataclasses.replace(network, names=names)


def in_one_part(network: Network, largest_part: bool, remedy: str) -> Network:
    """The network if it is connected. Otherwise its largest part on request, or a refusal."""
    labels = part_labels(network.csr)
    fault = "is disconnected"
    if network.one_way and (largest_part or not labels.any()):
        from scipy.sparse.csgraph import connected_components

        labels = connected_components(network.adjacency(), connection="strong")[1]
        fault = "is directed, and its one-way links do not lead from every agent to every other"
        remedy = (
            "Add links that lead back or, if links work both ways, make it undirected "
            "(graph.to_undirected(), or A + A.T for a matrix)"
        )
    if not labels.any():
        return network
    roots, sizes = np.unique(labels, return_counts=True)
    by_size = np.argsort(-sizes, kind="stable")

    def members(chosen: np.ndarray, most: int) -> str:
        return listed((network.names[int(i)] for i in np.flatnonzero(chosen)), most)

    if largest_part:
        kept = labels == roots[by_size[0]]
        warn(
            f"The network has {len(roots):,} parts. Using the largest, with {kept.sum():,} of "
            f"{network.agents:,} nodes, and leaving out: {members(~kept, 20)}."
        )
        return network.taking(np.flatnonzero(kept))
    parts = [f"{sizes[k]:,} ({members(labels == roots[k], 5)})" for k in by_size[:8]]
    more = f"; and {len(roots) - 8:,} more" if len(roots) > 8 else ""
    raise InputError(
        f"The network ({network.description}) {fault}, so its agents could never agree. "
        f"It has {len(roots):,} parts, of sizes {'; '.join(parts)}{more}. {remedy}, or run on the "
        "largest part with --largest-part (largest_part=True in Python)."
    )
