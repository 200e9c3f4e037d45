"""A network of agents, with its constants worked out when they are first needed."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.specs import parse
from saddlenet._base.types import Floats, Ints
from saddlenet._networks import distances, spectra
from saddlenet._networks.generators import GENERATORS, Topology
from saddlenet._networks.links import Adjacency, Agents, Numbered, from_pairs
from saddlenet._networks.timetables import (
    Arrows,
    Mask,
    OnDemand,
    Timetable,
    in_turn,
    places_of_arrows,
)
from saddlenet._networks.weights import checked_weights, metropolis, weights_among

_FORMAT = 1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Agents, and the links over which they exchange messages. Make one with `from_graph`.

    Agent i's links are `indptr[i]` up to `indptr[i + 1]`. Link k leads to `neighbours[k]`, and
    the agent gives what comes over it the weight `weights[k]`. Where links are one-way or change
    by round, these arrays hold every pair that is ever linked, and the constants are those of all
    the rounds' links together.

    Example:
        >>> network = sn.Network.from_graph("grid", agents=6)
        >>> network, network.diameter, network.degrees.tolist()
        (<Network grid: 6 agents, 7 edges>, 3, [2, 3, 2, 2, 3, 2])
    """

    csr: Adjacency
    names: Sequence[str]
    description: str
    topology: Topology | None = None  # the generator, which may know closed forms
    positions: Floats | None = None  # (N, 2), for drawing
    given_weights: tuple[Floats, Floats] | None = None  # on the links, and each agent's own
    timetable: Timetable | OnDemand | None = None  # None: all links are always open

    @staticmethod
    def from_graph(graph: Any, **options: Any) -> "Network":
        """The network for a generator's name, a file or a graph.

        Args:
            graph: A spec such as "cycle", a file, a NetworkX graph, an adjacency matrix, a frame
                or a list of pairs. A list of these takes turns, one for each round. A function
                is given the round, from 1, and returns that round's graph.
            agents: N, for a generator.
            sites: Names, which become the first agents in this order.
            seed: For a random generator.
            positions: A file, or a mapping of site to (latitude, longitude).
            largest_part: Keep the largest part of a disconnected network, and not refuse it.
            link_ends: The two columns of a table that hold each link's ends.
            directed: Read each pair or row as a one-way link, from its first end to its second.

        Example:
            >>> ring = [("a", "b"), ("b", "c"), ("c", "a")]
            >>> sn.Network.from_graph(ring, directed=True).diameter
            2
        """
        from saddlenet._data.files.network_files import as_network

        return as_network(graph, **options)

    def __repr__(self) -> str:
        return f"<Network {self.description}: {self.agents} agents, {self.links // 2} edges>"

    @property
    def agents(self) -> int:
        return self.csr.agents

    @property
    def indptr(self) -> Ints:
        return self.csr.indptr

    @property
    def neighbours(self) -> Agents:
        return self.csr.neighbours

    @property
    def links(self) -> int:
        """M, with both directions counted."""
        return len(self.neighbours)

    @cached_property
    def degrees(self) -> Ints:
        return np.diff(self.indptr)

    @cached_property
    def one_way(self) -> bool:
        """Whether, in some round, an agent is known to hear another that does not hear it."""
        if not isinstance(self.timetable, Timetable):
            return False
        opened = map(self.timetable.of_graph, range(self.timetable.graphs))
        return any(not np.array_equal(np.sort(self.reverse[each]), each) for each in opened)

    @property
    def changing(self) -> bool:
        """Whether the links differ from round to round."""
        timetable = self.timetable
        return timetable is not None and (isinstance(timetable, OnDemand) or timetable.graphs > 1)

    def open_in(self, round_: int) -> Mask:
        """For each link, whether its agent hears the far end in this round, counted from 1."""
        timetable = self.timetable
        heard = np.full(self.links, timetable is None)
        if isinstance(timetable, OnDemand):
            heard[places_of_arrows(self.csr, timetable.arrows_in(round_))] = True
        elif timetable:
            heard[timetable.of_graph(timetable.graph_in(round_))] = True
        return heard

    @cached_property
    def _ever_open(self) -> Mask:
        if not isinstance(self.timetable, Timetable):
            return np.ones(self.links, np.bool_)
        return np.bincount(self.timetable.opened, minlength=self.links).astype(np.bool_)

    @cached_property
    def _unusual_weights(self) -> tuple[Floats, Floats] | None:
        if self.one_way:
            return weights_among(self.csr, self._ever_open, pushes=True)
        return self.given_weights

    @cached_property
    def weights(self) -> Floats:
        return self._unusual_weights[0] if self._unusual_weights else metropolis(self.csr)

    @cached_property
    def own_weights(self) -> Floats:
        if self._unusual_weights:
            return self._unusual_weights[1]
        if not self.links:
            return np.ones(self.agents)
        own, linked = np.ones(self.agents), self.degrees > 0
        own[linked] -= np.add.reduceat(self.weights, self.indptr[:-1][linked])
        return own

    @cached_property
    def _linked(self) -> "Network":
        """Without the agents that have no link. The constants are this part's."""
        return self.taking(np.flatnonzero(self.degrees))

    @cached_property
    def reverse(self) -> Ints:
        """For each link, the index of the one that runs the other way."""
        return np.argsort(self.neighbours, kind="stable")

    @property
    def diameter(self) -> int:
        """The most hops between two agents, or an upper bound unless `diameter_is_exact`."""
        return self._diameter[0]

    @property
    def diameter_is_exact(self) -> bool:
        return self._diameter[1]

    @cached_property
    def laplacian_range(self) -> tuple[float, float]:
        """The Laplacian's second smallest and largest eigenvalues. Large graphs get estimates."""
        if not self.links:
            return 0.0, 0.0
        if not self.degrees.all():
            return self._linked.laplacian_range
        known = self.topology and self.topology.laplacian_range(self.agents)
        return known or spectra.laplacian_extremes(self.csr, np.ones(self.links))[:2]

    @cached_property
    def largest_laplacian(self) -> float:
        """σmax, or on a large graph Merris's bound: the most of degree + mean neighbour degree."""
        known = self.topology and self.topology.laplacian_range(self.agents)
        if known or not self.links or self.agents <= spectra.DENSE_UP_TO:
            return self.laplacian_range[1]
        if not self.degrees.all():
            return self._linked.largest_laplacian
        around = np.add.reduceat(self.degrees[self.neighbours], self.indptr[:-1])
        return float(min(self.agents, np.max(self.degrees + around / self.degrees)))

    @property
    def spectral_gap(self) -> float:
        """1 − the second largest |eigenvalue| of the mixing matrix."""
        return self._gap[0]

    @cached_property
    def _diameter(self) -> tuple[int, bool]:
        if not self.links:
            return 0, True
        if not self.degrees.all():
            return self._linked._diameter
        known = self.topology and self.topology.diameter(self.agents)
        if known:
            return known, True
        links = self.csr.among(self._ever_open) if self.one_way else self.csr
        return distances.diameter(links, self.one_way)

    @cached_property
    def _gap(self) -> tuple[float, bool]:
        if not self.links:
            return 1.0, True
        if not self.degrees.all():
            return self._linked._gap
        if self.given_weights:
            symmetric = np.array_equal(self.weights, self.weights[self.reverse])
            return spectra.mixing_gap(self.csr, *self.given_weights, symmetric)
        known = self.topology and self.topology.spectral_gap(self.csr)
        symmetric = not self.one_way
        return known or spectra.mixing_gap(self.csr, self.weights, self.own_weights, symmetric)

    def adjacency(self) -> Any:
        """A SciPy CSR array with 1 in row i and column j where i sends to j."""
        if self.one_way:
            return self.csr.among(self._ever_open).matrix().T.tocsr()
        return self.csr.matrix().copy()

    def mixing(self) -> Any:
        """W, as a SciPy CSR array."""
        from scipy.sparse import diags_array

        return (self.csr.matrix(self.weights) + diags_array(self.own_weights)).tocsr()

    def layout(self) -> Floats:
        """Where to draw each agent, (N, 2)."""
        if self.positions is not None:
            return self.positions
        natural = self.topology.layout(self.agents) if self.topology else None
        return distances.layout_by_hops(self.csr) if natural is None else natural

    def facts(self) -> dict[str, Any]:
        """The constants, for JSON. `estimated` names those that are not exact."""
        exact = {"diameter": self.diameter_is_exact, "spectral_gap": self._gap[1]}
        kinds = {"one_way": self.one_way, "changing": self.changing}
        return {
            "description": self.description,
            "agents": self.agents,
            "links": int(self._ever_open.sum()) if self.one_way else self.links,
            "edges": self.links // 2,
            "diameter": self.diameter,
            "spectral_gap": self.spectral_gap,
            "estimated": [key for key, known in exact.items() if not known],
        } | {kind: True for kind, holds in kinds.items() if holds}

    def with_weights(self, matrix: Any) -> "Network":
        """The same network, mixing by a doubly stochastic matrix that is 0 off the links."""
        if self.timetable:
            raise InputError(
                f"The network ({self.description}) has one-way or changing links, whose weights "
                "follow from each round's links. Leave the weights out."
            )
        given = checked_weights(self.csr, self.names, matrix)
        return dataclasses.replace(self, given_weights=given)

    def without_links(self) -> "Network":
        """The same agents, each alone. Its constants are those of one agent."""
        return Network(from_pairs(self.agents, [], []), self.names, "no links")

    def taking(self, chosen: Any) -> "Network":
        """The network among these agents, in this order."""
        place = np.full(self.agents, -1)
        place[chosen] = np.arange(len(chosen))
        first, second = place[self.csr.owners()], place[self.neighbours]
        kept = np.flatnonzero((first >= 0) & (second >= 0))
        links, timetable = from_pairs(len(chosen), first[kept], second[kept]), self.timetable
        if isinstance(timetable, Timetable):
            opened = (np.intersect1d(timetable.of_graph(g), kept) for g in range(timetable.graphs))
            graphs = [Arrows(second[each], first[each]) for each in opened]
            links, timetable = in_turn(len(chosen), graphs, timetable.turns)
        elif timetable:
            asked = timetable.arrows_in
            timetable = OnDemand(lambda round_: Arrows(*place[np.array(asked(round_))]))
        given = self.given_weights
        if given:
            given = given[0][kept[np.lexsort((second[kept], first[kept]))]], given[1][chosen]
        return Network(
            links,
            tuple(self.names[i] for i in chosen),
            self.description,
            positions=None if self.positions is None else self.positions[chosen],
            given_weights=given,
            timetable=timetable,
        )

    def to_arrays(self) -> dict[str, Any]:
        """Plain arrays for `numpy.savez`, from which `from_arrays` makes the same network."""
        arrays = {
            "format": np.array(_FORMAT),
            "indptr": self.indptr,
            "neighbours": self.neighbours,
            "description": np.array(self.description),
        }
        if not isinstance(self.names, Numbered):
            arrays["names"] = np.array(list(self.names))
        if self.topology and self.topology.name in GENERATORS:
            arrays["topology"] = np.array(self.topology.spec)
        if self.positions is not None:
            arrays["positions"] = self.positions
        if self.given_weights:
            arrays["weights"], arrays["own_weights"] = self.given_weights
        if isinstance(self.timetable, OnDemand):
            raise InputError("A function of the round cannot be stored. Give a list of graphs.")
        return arrays | (self.timetable.to_arrays() if self.timetable else {})

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any]) -> "Network":
        if int(arrays.get("format", 0)) != _FORMAT:
            raise InputError(
                f"The stored network has format {arrays.get('format')}, but this version reads "
                f"format {_FORMAT}. Use the version of saddlenet that wrote it."
            )
        csr = Adjacency(arrays["indptr"].astype(np.int64), arrays["neighbours"].astype(np.int32))
        spec = str(arrays.get("topology", ""))
        built_in = spec.partition(":")[0] in GENERATORS  # a stored name must never import code
        return Network(
            csr,
            tuple(arrays["names"].tolist()) if "names" in arrays else Numbered(csr.agents),
            str(arrays["description"]),
            parse(spec, Topology, GENERATORS) if built_in else None,
            arrays.get("positions"),
            (arrays["weights"], arrays["own_weights"]) if "weights" in arrays else None,
            Timetable.from_arrays(arrays),
        )
