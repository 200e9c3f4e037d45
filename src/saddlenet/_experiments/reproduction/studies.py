"""The runs of the reproduction."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from saddlenet._base.errors import SaddlenetWarning
from saddlenet._bounds.bounds import Bounds, bounds
from saddlenet._data.files.network_files import as_network
from saddlenet._experiments.compare import Progress, compare
from saddlenet._experiments.reproduction import design
from saddlenet._experiments.reproduction.design import NETWORKS, READINGS, Size, Variant
from saddlenet._experiments.sources import draws
from saddlenet._experiments.standings import Entry
from saddlenet._session.result import Result
from saddlenet._session.run import run
from saddlenet._streams.base import Stream

Rows = dict[Variant, Entry]
ADVERSARY = "adversary"
TOPOLOGIES = ("complete", NETWORKS["random"], "grid", "cycle", "path")
DATA = {"one true model": "sensors-redrawn", "a true model per agent": "sensors-mixed"}


@dataclass
class Studies:
    size: Size
    talk: dict[tuple[str, str], Rows] = field(default_factory=dict)  # by network and reading
    rates: dict[tuple[str, int], Rows] = field(default_factory=dict)  # by network and T
    sizes: dict[int, Rows] = field(default_factory=dict)  # on a cycle, by N
    shapes: dict[tuple[str, str], Rows] = field(default_factory=dict)  # by data and topology
    spreads: dict[float, Rows] = field(default_factory=dict)
    grids: dict[float, Rows] = field(default_factory=dict)  # the same on a grid
    adversary: dict[tuple[Variant, int], Result] = field(default_factory=dict)  # by T
    adversary_bounds: dict[int, Bounds] = field(default_factory=dict)
    lazy_bounds: dict[tuple[str, int], Bounds] = field(default_factory=dict)  # by network and T
    sensor_bounds: dict[tuple[str, Variant], list[Bounds]] = field(default_factory=dict)

    def diameter(self, topology: str) -> float:
        """The mean over the seeds."""
        seeds = [draw.seed for draw in draws(self.size.seed, self.size.seeds)]
        networks = [as_network(topology, agents=self.size.small, seed=seed) for seed in seeds]
        return float(np.mean([network.diameter for network in networks]))


def run_studies(size: Size, threads: int | None, progress: Progress) -> Studies:
    studies = Studies(size)
    jobs = list(_jobs(studies, threads))
    with warnings.catch_warnings(), progress(len(jobs)) as advance:
        warnings.simplefilter("ignore", SaddlenetWarning)  # of the very growth that is studied
        for done, (results, key, job) in enumerate(jobs, 1):
            results[key] = job()
            if advance:
                advance(done)
    return studies


def _jobs(
    studies: Studies, threads: int | None
) -> Iterator[tuple[dict[Any, Any], Any, Callable[[], Any]]]:
    """Where each result goes, under which key, and what makes it."""
    size = studies.size

    def job(
        methods: Sequence[Variant],
        scenario: str,
        graph: str,
        agents: int,
        rounds: int = size.rounds,
    ) -> Callable[[], Rows]:
        return partial(_rows, size, threads, methods, scenario, graph, agents, rounds)

    for network, graph in NETWORKS.items():
        agents = size.agents(network)
        for reading, scenario in READINGS.items():
            yield studies.talk, (network, reading), job(design.EVERY, scenario, graph, agents)
        for rounds in size.horizons:
            yardsticks = job(design.YARDSTICKS, "sensors", graph, agents, rounds)
            yield studies.rates, (network, rounds), yardsticks
    for agents in size.sizes:
        yield studies.sizes, agents, job(design.YARDSTICKS, "sensors-redrawn", "cycle", agents)
    for data, graph in product(DATA, TOPOLOGIES):
        yield studies.shapes, (data, graph), job(design.YARDSTICKS, DATA[data], graph, size.small)
    for spread in size.spreads:
        mixed = f"sensors-mixed:spread={spread}"
        yield studies.spreads, spread, job(design.EVERY + design.RIVALS, mixed, "cycle", size.small)
    rivals = [design.DAMPED, *design.DOGD, *design.RIVALS]
    yield studies.grids, 1.0, job(rivals, "sensors-mixed", "grid", size.small)
    for rounds in size.adversary_horizons:
        for method in (design.AS_PROVED, design.DAMPED, design.LAZY):
            yield studies.adversary, (method, rounds), partial(_against_adversary, method, rounds)
        bounded = partial(_adversary_bounds, studies, rounds)
        yield studies.adversary_bounds, rounds, partial(bounded, design.AS_PROVED)
        yield studies.lazy_bounds, (ADVERSARY, rounds), partial(bounded, design.LAZY)
    for network in NETWORKS:
        yield studies.lazy_bounds, (network, size.rounds), partial(_lazy_bounds, size, network)
    for network, method in product(("cycle", "grid"), design.PUBLISHED):
        if method.domain:
            yield studies.sensor_bounds, (network, method), partial(_bounds, size, network, method)


def _rows(
    size: Size,
    threads: int | None,
    methods: Sequence[Variant],
    scenario: str,
    graph: str,
    agents: int,
    rounds: int,
) -> Rows:
    rows: Rows = {}
    for domain, search in dict.fromkeys((method.domain, method.search) for method in methods):
        alike = [each for each in methods if (each.domain, each.search) == (domain, search)]
        comparison = compare(
            scenario,
            graph,
            {method.label: method.spec(rounds) for method in alike},
            domain=domain,
            agents=agents,
            rounds=rounds,
            trials=size.seeds,
            seed=size.seed,
            tune=design.SEARCHES[search] if search else False,
            stop_on_divergence=False,
            threads=threads,
        )
        rows |= dict(zip(alike, comparison.rows, strict=True))
    return {method: rows[method] for method in methods}


def _against_adversary(method: Variant, rounds: int) -> Result:
    """Nothing here is random. The scenario brings its own X and K, so C_λ is DNK + 1."""
    stream = Stream.scenario("oscillation", rounds=rounds)
    return run(stream, "path", method.spec(rounds), keep_plays=True)


def _adversary_bounds(studies: Studies, rounds: int, method: Variant) -> Bounds:
    return bounds(studies.adversary[method, rounds])


def _lazy_bounds(size: Size, network: str) -> Bounds:
    agents, lazy = size.agents(network), design.LAZY.spec(size.rounds)
    stream = Stream.scenario("sensors-mixed", agents=agents, rounds=size.rounds, seed=size.seed)
    spec = f"{lazy},step={size.rounds**-0.5}"
    return bounds(run(stream, NETWORKS[network], spec, domain=design.BALL, seed=size.seed))


def _bounds(size: Size, network: str, method: Variant) -> list[Bounds]:
    found = []
    for draw in draws(size.seed, size.seeds):
        stream = Stream.scenario("sensors", agents=size.small, rounds=size.rounds, seed=draw.seed)
        found.append(bounds(run(stream, network, method.spec(size.rounds), domain=method.domain)))
    return found
