"""Each trial's seed, stream and network."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.specs import parse
from saddlenet._data.files.network_files import as_network
from saddlenet._networks import GENERATORS, Network, Topology
from saddlenet._session.problem import on_network
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import Stream
from saddlenet._streams.generators import DEFAULT_ROUNDS, generate, needs
from saddlenet._streams.scenarios import as_scenario

Streams = str | Stream | Sequence[Stream] | Callable[..., Stream]
REPORTED, TUNING = 0, 1


class Draw(NamedTuple):
    number: int  # from 1
    seed: int
    purpose: int = REPORTED


def draws(seed: int, count: int, purpose: int = REPORTED) -> list[Draw]:
    """The first reported trial has `seed` itself. No two seeds or purposes share the others."""
    words = np.random.SeedSequence([seed, purpose]).generate_state(count, np.uint64)
    seeds = (words >> np.uint64(16)).tolist()  # short enough for a spreadsheet to keep every digit
    if purpose == REPORTED:
        seeds[0] = seed
    return [Draw(number, each, purpose) for number, each in enumerate(seeds, 1)]


def as_topology(graph: Any) -> Topology | None:
    named = isinstance(graph, str) and graph.partition(":")[0].strip().lower() in GENERATORS
    return parse(graph, Topology, GENERATORS) if named or isinstance(graph, Topology) else None


class Supply:
    """`same_rows` says that a function's streams only deal one set of rows in different ways."""

    def __init__(
        self,
        streams: Streams,
        graph: Any,
        seed: int,
        *,
        agents: int | None = None,
        rounds: int | None = None,
        weights: Any = None,
        same_rows: bool = False,
        name: str = "",
    ) -> None:
        self._topology = as_topology(graph)
        if isinstance(streams, str):
            name, streams = streams, self._scenario(streams, graph, agents, rounds)
        elif callable(streams):
            streams = self._generator(streams, graph, agents, rounds)
        elif agents is not None or rounds is not None:
            raise InputError(
                "agents and rounds are for a scenario's name, or for a function that takes them. "
                "A stream has its own."
            )
        self.name, self._streams = name, streams  # the name is a scenario's
        self.held_back = 0  # the first streams of a list, kept for tuning
        self.listed = len(streams) if isinstance(streams, Sequence) else None
        if self.listed == 0:
            raise InputError("The list of streams is empty. Give one for each trial.")
        self.first = self._stream(Draw(1, seed))
        self.adversarial = isinstance(self.first, AdversaryStream)
        self._one_stream = isinstance(streams, Stream)
        self.fresh_data = not (self._one_stream or same_rows or (self.adversarial and self.name))
        self._dealt, self._graph, self._weights, self._seed = same_rows, graph, weights, seed
        self._fixed = self._network(self.first, seed)
        if weights is not None:
            self._topology = None  # they belong to one network

    def _scenario(
        self, name: str, graph: Any, agents: int | None, rounds: int | None
    ) -> Callable[[int], Stream]:
        scenario, length = as_scenario(name), DEFAULT_ROUNDS if rounds is None else rounds
        size = as_network(graph).agents if agents is None and not self._topology else agents
        return lambda seed: scenario.open(size, length, seed)

    def _generator(
        self, function: Callable[..., Stream], graph: Any, agents: int | None, rounds: int | None
    ) -> Callable[[int], Stream]:
        if agents is None and not self._topology and needs(function, "agents"):
            agents = as_network(graph).agents
        return lambda seed: generate(function, seed, agents=agents, rounds=rounds)

    @property
    def differences(self) -> list[str]:
        """What differs from trial to trial, besides faults."""
        random = bool(self._topology and self._topology.random)
        kinds = {
            "the data": self.fresh_data,
            "how the rows are dealt": self._dealt,
            "the random network": random,
            "the sites' places on the network": self._shuffles and not random,
        }
        return [name for name, differs in kinds.items() if differs]

    @property
    def _shuffles(self) -> bool:
        return self._one_stream and bool(self._topology) and self._fixed.agents > 2

    def open(self, draw: Draw) -> tuple[Stream, Network]:
        stream, network = self._stream(draw), self._fixed
        resized = (stream.agents, stream.sites) != (self.first.agents, self.first.sites)
        if resized or (self._topology and self._topology.random):
            network = self._network(stream, draw.seed if self._topology else self._seed)
        elif self._shuffles and draw.seed != self._seed:
            places = np.random.default_rng(draw.seed).permutation(network.agents)
            network = dataclasses.replace(
                network.taking(places), names=network.names, positions=network.layout()[places]
            )
        return on_network(stream, network), network

    def _stream(self, draw: Draw) -> Stream:
        stream: Any = self._streams
        if isinstance(stream, Sequence):
            stream = stream[draw.number - 1 + (self.held_back if draw.purpose == REPORTED else 0)]
        elif callable(stream):
            stream = stream(draw.seed)
        if not isinstance(stream, Stream):
            raise InputError(
                f"A {type(stream).__name__} is no stream. Give a scenario's name, a Stream, a list "
                "of them, or a function that makes one from a seed."
            )
        return stream

    def _network(self, stream: Stream, seed: int) -> Network:
        size: Any = {name: getattr(stream, name) for name in ("agents", "sites", "rounds")}
        network = as_network(self._graph, seed=seed, **size)
        return network if self._weights is None else network.with_weights(self._weights)
