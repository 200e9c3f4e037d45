"""Networks whose links change by round: a list of graphs, or a function of the round."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, unknown
from saddlenet._networks.generators import Complete
from saddlenet._networks.graphs import from_collection
from saddlenet._networks.links import Numbered, by_number_or_text, part_labels
from saddlenet._networks.network import Network
from saddlenet._networks.timetables import Arrows, OnDemand, in_turn

MOST_AGENTS_ON_DEMAND = 1_000  # every pair of them needs room for a message
_FUNCTION = "a function of the round"


def is_list_of_graphs(graph: Any) -> bool:
    """Whether it holds graphs, and not pairs of nodes or the rows of a matrix."""
    if isinstance(graph, np.ndarray):
        return graph.ndim == 3
    if not isinstance(graph, list | tuple) or not graph:
        return False
    nested = (list, tuple, np.ndarray)
    if not any(isinstance(each, nested) for each in graph):
        return not any(isinstance(each, int | float) for each in graph)
    if not any(isinstance(x, nested) for each in graph if isinstance(each, nested) for x in each):
        return False
    # Two pairs may be one link between nodes that are tuples, as in a NetworkX grid.
    if all(isinstance(each, list | tuple) and len(each) == 2 for each in graph):
        if all(isinstance(node, tuple) for each in graph for node in each):
            as_lists = all(isinstance(each, list) for each in graph)
            return as_lists and bool(part_labels(from_collection(graph).csr).any())
        return all(isinstance(node, nested) for each in graph for node in each)
    return True


def from_graphs(networks: Iterable[Network], description: str) -> Network:
    """They take turns, one for each round. A node that a graph lacks has no links in its round."""
    seen: dict[str, int] = {}
    distinct: dict[bytes, int] = {}
    turns = []
    for network in networks:
        place = np.array([seen.setdefault(name, len(seen)) for name in network.names], np.int64)
        key = place[np.array(_arrows(network))].tobytes()
        turns.append(distinct.setdefault(key, len(distinct)))
    if not seen:
        raise InputError(f"The network ({description}) has no nodes. It needs at least one.")
    names = tuple(sorted(seen, key=by_number_or_text))
    place = np.argsort([seen[name] for name in names])
    graphs = [Arrows(*place[np.frombuffer(key, np.int64)].reshape(2, -1)) for key in distinct]
    links, timetable = in_turn(len(names), graphs, turns)
    numbered = Numbered(len(names))
    return Network(
        links, numbered if numbered == names else names, description, timetable=timetable
    )


def from_function(
    network_in: Callable[[int], Network], names: Sequence[str] | None, rounds: int | None
) -> Network:
    """With no number of `rounds`, each graph is asked for when its round comes."""
    if rounds is not None:
        return from_graphs(map(network_in, range(1, rounds + 1)), _FUNCTION)
    names = names or network_in(1).names
    if len(names) > MOST_AGENTS_ON_DEMAND:
        raise InputError(
            f"{len(names):,} agents is past the limit of {MOST_AGENTS_ON_DEMAND:,} for a function "
            "of the round on a stream of unknown length. Give a list of graphs."
        )
    place = {str(number): number for number in range(len(names))}
    place |= {name: number for number, name in enumerate(names)}

    def arrows_in(round_: int) -> Arrows:
        network = network_in(round_)
        for name in network.names:
            if name not in place:
                raise InputError(f"The graph of round {round_}: {unknown('agent', name, names)}")
        agents = np.array([place[name] for name in network.names], np.int64)
        return Arrows(*agents[np.array(_arrows(network))])

    return Network(Complete().links(len(names)), names, _FUNCTION, timetable=OnDemand(arrows_in))


def settled(network: Network, rounds: int | None) -> Network:
    """The same network, with a function of the round asked for all its graphs now."""
    if rounds is None or not isinstance(network.timetable, OnDemand):
        return network
    asked, numbered = network.timetable.arrows_in, Numbered(network.agents)

    def network_in(round_: int) -> Network:
        links, timetable = in_turn(network.agents, [asked(round_)])
        return Network(links, numbered, _FUNCTION, timetable=timetable)

    whole = from_function(network_in, numbered, rounds)
    return dataclasses.replace(whole, names=network.names, positions=network.positions)


def _arrows(network: Network) -> Arrows:
    if network.changing:
        raise InputError("A round's graph changes by round itself. Give one fixed graph for each.")
    heard = network.open_in(1)
    return Arrows(network.neighbours[heard], network.csr.owners()[heard])
