"""Whatever a user calls a network, as a connected `Network` in the order of the sites.

It is drawn by a generator, or read from a file or a graph, and is then matched to the sites. Mixing
weights from a file are matched to its nodes in turn.
"""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.specs import parse
from saddlenet._base.types import Floats
from saddlenet._data.files.network_files.edge_lists import LinkReading, from_frame
from saddlenet._data.files.network_files.graph_files import read_network
from saddlenet._data.files.network_files.positions import on_a_map, places_of, read_positions
from saddlenet._data.files.reading import read_small_table
from saddlenet._data.rules.cells import to_text
from saddlenet._networks import changing, graphs
from saddlenet._networks.generators import GENERATORS, DirectedCycle, Nearest, Topology
from saddlenet._networks.graphs import in_one_part, in_site_order, renamed, with_newcomers
from saddlenet._networks.links import Numbered, TableSites, part_labels, require_size
from saddlenet._networks.network import Network

_STREAM_KEY = 0x6E6574  # keeps a network's draws apart from the samples' under one seed


def as_network(
    graph: Any,
    *,
    agents: int | None = None,
    sites: Sequence[str] | None = None,
    seed: int = 0,
    positions: Any = None,
    largest_part: bool = False,
    link_ends: str | Sequence[Any] | None = None,
    directed: bool = False,
    rounds: int | None = None,
    loners: bool = False,
) -> Network:
    """The network for whatever `Network.from_graph` takes.

    With `sites`, they come first and in that order, and nodes with no data follow as relays.
    Nodes with no names take the sites' in that order too, or in that of a wide table's columns.
    With `rounds`, a function of the round is asked for all its graphs now.
    With `loners`, a few sites of a given graph may have no link, and work alone.
    """
    if isinstance(sites, Numbered):
        agents, sites = len(sites), None
    columns = sites.columns if isinstance(sites, TableSites) else None
    if sites is not None:
        sites = tuple(map(str, sites))
        graphs.require_distinct(sites, "sites")
        agents = len(sites)
    if agents is not None and not (isinstance(agents, numbers.Integral) and agents >= 1):
        raise InputError(f"agents={agents!r}, but a network needs a whole number, 1 or more.")
    known = None if positions is None else read_positions(positions, sites)
    ends = link_ends.split(",") if isinstance(link_ends, str) else link_ends or ()
    reading = LinkReading(sites, tuple(map(to_text, ends)), directed)
    if topology := _topology(graph):
        reading.require_no_ends(f"the generator {topology.name}")
        if directed and not isinstance(topology, DirectedCycle):
            raise InputError(
                f"--directed is for a list of links, but the network is the generator "
                f"{topology.name}. Leave it out, or use directed-cycle."
            )
        if isinstance(topology, Nearest) and known and sites is None:
            sites = tuple(known)
            _require_agents(len(sites), agents, "the positions")
        network = _generate(topology, agents, sites, seed, known, largest_part)
    else:
        network = _changing(graph, reading, agents, seed, rounds, columns) or _read(graph, reading)
        if sites and columns == () and network.description == graphs.NAMELESS:
            warn(
                f"The matrix names no sites, so its rows are taken in this order: {listed(sites)}. "
                "For another, put the names above its columns."
            )
        network = _by_position(network, columns or sites)
        if loners and sites and not largest_part and (alone := _loners(network, sites)):
            linked = network.taking(np.flatnonzero(network.degrees))
            others = tuple(site for site in sites if site not in alone)
            linked = _matched(linked, None, len(others), others, largest_part)
            network = with_newcomers(linked, sites, sorted(alone))
        else:
            network = _matched(network, graph, agents, sites, largest_part)
    if (
        known is not None
        and (places := places_of(network.names, known, required=False)) is not None
    ):
        network = dataclasses.replace(network, positions=on_a_map(places))
    return network


def _topology(graph: Any) -> Topology | None:
    """The generator that `graph` names, unless it is a file or a graph."""
    if isinstance(graph, str):
        name, colon, rest = graph.partition(":")
        if name.strip().lower() not in GENERATORS:
            own_class = colon and rest.partition(":")[0].isidentifier()
            if os.path.exists(graph) or (not own_class and set(name) & set("./\\")):
                return None
            if not own_class:
                raise unknown("network file or generator", name, GENERATORS)
    elif not isinstance(graph, Topology):
        return None
    return parse(graph, Topology, GENERATORS)


def _generate(
    topology: Topology,
    agents: int | None,
    sites: Sequence[str] | None,
    seed: int,
    known: Mapping[str, tuple[float, float]] | None,
    largest_part: bool,
) -> Network:
    names = _names(topology, agents, sites)
    places = None
    if known and isinstance(topology, Nearest):
        placed = tuple(name for name in names if name in known)
        if largest_part and 0 < len(placed) < len(names):
            warn(
                "Leaving out the sites with no position: "
                + listed(x for x in names if x not in known)
            )
            names = placed
        places = places_of(names, known)
    rng = np.random.default_rng([_STREAM_KEY, seed % 2**64])
    work = 0
    while True:
        network = _drawn(topology, names, rng, places)
        if topology.always_connected or not part_labels(network.csr).any():
            return network
        work += 20_000 + network.agents + network.links  # up to 1,000 draws, and fewer if large
        if not topology.random or work > (20_000_000 if network.agents < 10_000 else 5e7):
            return in_one_part(network, largest_part, topology.remedy(len(names)))


def _names(topology: Topology, agents: int | None, sites: Sequence[str] | None) -> Sequence[str]:
    if sites is None and agents is None:
        raise InputError(f"The network {topology.spec!r} needs a size. Give the number of agents.")
    names = sites or Numbered(int(agents or 0))
    require_size(len(names))
    return names


def _drawn(
    topology: Topology, names: Sequence[str], rng: np.random.Generator, places: Floats | None
) -> Network:
    links, points = topology.connect(names, rng, places)
    timetable = topology.timetable(links)
    return Network(links, names, topology.description, topology, points, timetable=timetable)


def _changing(
    graph: Any,
    reading: LinkReading,
    agents: int | None,
    seed: int,
    rounds: int | None,
    columns: Sequence[str] | None,
) -> Network | None:
    """The network for a list of graphs or a function of the round, and None for anything else."""
    sites = reading.sites
    names = sites or (Numbered(agents) if agents else None)

    def read(each: Any, turn: int) -> Network:
        topology = _topology(each)
        if topology:
            rng = np.random.default_rng([_STREAM_KEY, seed % 2**64, turn])
            return _drawn(topology, _names(topology, agents, sites), rng, None)
        if (isinstance(each, list | tuple | Set) or hasattr(each, "is_directed")) and not each:
            return graphs.linked((), [], [], "no links", directed=False)
        network = _read(each, reading)
        nameless = network.description == graphs.NAMELESS
        return _by_position(network, columns or sites) if nameless else network

    if isinstance(graph, Network):
        return changing.settled(graph, rounds)
    if callable(graph) and not isinstance(graph, Iterable):
        return changing.from_function(lambda round_: read(graph(round_), round_), names, rounds)
    if changing.is_list_of_graphs(graph):
        return changing.from_graphs(map(read, graph, count(1)), f"{len(graph):,} graphs in turn")
    return None


def _by_position(network: Network, sites: Sequence[str] | None) -> Network:
    """Numbered nodes take the sites' names in order, unless the sites are named as they are."""
    if sites is not None and isinstance(network.names, Numbered):
        nameless = network.description == graphs.NAMELESS
        if nameless or (network.agents == len(sites) and not set(sites) <= set(network.names)):
            _require_agents(network.agents, len(sites), f"the network ({network.description})")
            return renamed(network, sites)
    return network


def _loners(network: Network, sites: Sequence[str]) -> set[str]:
    """The sites with no link, if they are few and none may be a node that is spelled otherwise."""
    linked = {name for name, degree in zip(network.names, network.degrees, strict=True) if degree}
    alone, nodes = set(sites) - linked, set(network.names)
    return alone if 2 * len(alone) < len(sites) and (alone <= nodes or nodes <= {*sites}) else set()


def _matched(
    network: Network,
    graph: Any,
    agents: int | None,
    sites: Sequence[str] | None,
    largest_part: bool,
) -> Network:
    if sites is not None and network.names != sites:
        network = in_site_order(network, sites)
    whole = network.agents
    if not isinstance(graph, Network):
        network = in_one_part(network, largest_part, "Add links between the parts")
    if sites is None:
        if agents != whole:
            _require_agents(network.agents, agents, f"the network ({network.description})")
    elif not isinstance(graph, Network) or network is not graph:
        _note_relays(network, set(sites))
    return network


def _read(graph: Any, reading: LinkReading) -> Network:
    if isinstance(graph, str | os.PathLike):
        return read_network(Path(graph), reading)
    if hasattr(graph, "columns"):
        return from_frame(graph, reading)
    reading.require_no_ends(f"a {type(graph).__name__}")
    if isinstance(graph, Network):
        return graph
    if hasattr(graph, "is_directed"):
        return graphs.from_networkx(graph)
    if hasattr(graph, "tocoo"):
        return graphs.from_matrix(graph)
    if hasattr(graph, "__array__") and np.ndim(graph) == 2:
        return graphs.from_collection(np.asarray(graph), reading.directed)
    if isinstance(graph, Set) or (isinstance(graph, Iterable) and not isinstance(graph, Mapping)):
        return graphs.from_collection(list(graph), reading.directed)
    raise InputError(
        f"{graph!r:.60} is no network. Give a name such as 'cycle', a file, a NetworkX graph, an "
        "adjacency matrix, a list of pairs, a list of graphs or a function of the round."
    )


def _require_agents(found: int, agents: int | None, where: str) -> None:
    if agents is not None and found != agents:
        raise InputError(
            f"There are {found:,} agents in {where}, but {agents:,} in the data. They must be "
            "the same: change one, or use a generator such as 'cycle', which fits any number."
        )


def _note_relays(network: Network, sites: set[str]) -> None:
    relays = [name for name in network.names if name not in sites]
    if len(relays) == network.agents:
        raise InputError("The network's largest part holds none of the sites. Link them to it.")
    if relays:
        warn(f"These nodes of the network have no data, and only relay: {listed(relays)}.")


COLUMNS = ("site", "neighbour", "weight")


def read_weights(path: str, names: Sequence[str]) -> Any:
    """W, as a sparse matrix. A site with no row for itself keeps what its neighbours leave of 1."""
    from scipy.sparse import diags_array, dok_array

    header, rows = read_small_table(path)
    found = [name.casefold().replace("neighbor", "neighbour") for name in header]
    if not set(COLUMNS) <= set(found):
        raise InputError(
            f"{path} has the columns {listed(header, 5)}, but weights need {listed(COLUMNS)}: "
            "one row for each direction of each link."
        )
    if not rows:
        raise InputError(f"{path} has a header but no weights. Give a row for each link.")
    numbers = {name: agent for agent, name in enumerate(names)}
    given: dict[tuple[int, int], float] = {}
    for row in rows:
        site, neighbour, weight = (row[found.index(name)] for name in COLUMNS)
        for name in (site, neighbour):
            if name not in numbers:
                raise InputError(f"{path}: {unknown('site', name, names)}")
        pair, where = (numbers[site], numbers[neighbour]), f"{path}: {site}'s weight on {neighbour}"
        if pair in given:
            raise InputError(f"{where} is given twice. Give it once.")
        try:
            given[pair] = float(weight.replace(",", "."))  # at most 1, so no comma groups thousands
        except ValueError:
            raise InputError(f"{where} is {weight!r}, but it must be a number.") from None
    matrix = dok_array((len(names), len(names)))
    for pair, value in given.items():
        matrix[pair] = value
    unset = [(agent, agent) not in given for agent in range(len(names))]
    return matrix.tocsr() + diags_array((1.0 - matrix.sum(axis=1)) * unset)
