"""What the reproduction runs.

The talk leaves much open, so a `Variant` makes each open choice in one plausible way. `run_studies`
runs them all at a `Size`, and gathers the results in `Studies`.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from saddlenet._base.errors import SaddlenetWarning
from saddlenet._bounds import Bounds, bounds
from saddlenet._data.files.network_files import as_network
from saddlenet._experiments.compare import Progress, compare
from saddlenet._experiments.standings import Entry
from saddlenet._experiments.trials import draws
from saddlenet._session.result import Result
from saddlenet._session.run import run
from saddlenet._streams.base import Stream

BALL = "ball:radius=10"  # x* has length √10
READINGS = {"H is fixed": "sensors", "H is redrawn": "sensors-redrawn"}
NETWORKS = {"random": "random:p=0.2", "cycle": "cycle", "grid": "grid"}

# In the ball a price stays below 20εT, far under DNK + 1. So the Λ that the theorems ask for
# never binds, and no limit gives the same run.
FREE, LOOSE, TIGHT = "nothing is projected", "X is a ball and C_λ ≥ DNK + 1", "C_λ = 0.1"
TWO, ONE = "a pair has two prices", "a pair has one price"
OWN, OWN_IN_BALL, CONSTANT = (
    "it has its own steps and no X",
    "it has its own steps in a ball",
    "its step is 1/√T",
)
TUNED, TUNED_CONSTANT = "its step and schedule are tuned", "its constant step is tuned"
TUNED_EPOCHS = "its first step is tuned"
STEPS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0)
SEARCHES: dict[str, dict[str, Any]] = {
    TUNED: {"step": STEPS, "schedule": ("constant", "sqrt", "inverse")},
    TUNED_EPOCHS: {"step": STEPS, "schedule": ("epochs",)},
    TUNED_CONSTANT: {"step": STEPS},
}


@dataclass(frozen=True)
class Variant:
    """`choices` are conditions, worded to follow "holds only when"."""

    family: str
    choices: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return ", ".join([self.family, *(_BRIEF[choice] for choice in self.choices)])

    @property
    def domain(self) -> str | None:
        return BALL if {LOOSE, TIGHT, OWN_IN_BALL}.intersection(self.choices) else None

    @property
    def search(self) -> str | None:
        return next((choice for choice in self.choices if choice in SEARCHES), None)

    def spec(self, rounds: int) -> str:
        step = f"step={1 / math.sqrt(rounds)}"
        options = {TIGHT: "dual_radius=0.1", ONE: "single_price=true", CONSTANT: step}
        given = ",".join(options[choice] for choice in self.choices if choice in options)
        return f"{_NAMES[self.family]}:{given}".removesuffix(":")


_NAMES = {
    "default": "adaptive-saddle-point",
    "published": "saddle-point",
    "damped": "damped-saddle-point",
    "lazy": "damped-saddle-point:lazy=true",
    "DAOL": "daol",
    "DOGD": "dogd",
    "central descent": "central",
    "central least squares": "central-rls",
}
_BRIEF = {
    FREE: "no projection",
    LOOSE: "ball",
    TIGHT: "ball, C_λ = 0.1",
    TWO: "two prices",
    ONE: "one price",
    OWN: "own steps",
    OWN_IN_BALL: "own steps, ball",
    CONSTANT: "step 1/√T",
    TUNED: "tuned",
    TUNED_EPOCHS: "tuned",
    TUNED_CONSTANT: "tuned constant step",
}

PUBLISHED = [Variant("published", (s, p)) for s in (FREE, LOOSE, TIGHT) for p in (TWO, ONE)]
AS_PROVED = Variant("published", (LOOSE, TWO))  # the reading that meets the theorems' conditions
DEFAULT, DAMPED, LAZY = Variant("default"), Variant("damped"), Variant("lazy")
DAOL, DOGD = (
    [Variant(name, (s,)) for s in (OWN, OWN_IN_BALL, CONSTANT)] for name in ("DAOL", "DOGD")
)
CENTRAL, CENTRAL_RLS = Variant("central descent", (CONSTANT,)), Variant("central least squares")
EVERY = [*PUBLISHED, DAMPED, *DAOL, *DOGD, CENTRAL, CENTRAL_RLS]
TUNED_DAMPED, STEADY_DAMPED = Variant("damped", (TUNED,)), Variant("damped", (TUNED_CONSTANT,))
# Under any schedule but its own, and with no X, DOGD is DAOL.
TUNED_AVERAGING = [Variant("DAOL", (TUNED,)), Variant("DOGD", (TUNED_EPOCHS,))]
RIVALS = [TUNED_DAMPED, STEADY_DAMPED, *TUNED_AVERAGING, DEFAULT]  # where minimisers differ
YARDSTICKS = [AS_PROVED, DAMPED, CENTRAL]


@dataclass(frozen=True)
class Size:
    """The defaults are the talk's, where it gives any."""

    seeds: int = 10
    seed: int = 0
    rounds: int = 1000
    large: int = 200  # agents on the random network
    small: int = 50  # on the cycle and the grid
    horizons: tuple[int, ...] = (250, 800, 2500, 8000)
    adversary_horizons: tuple[int, ...] = (100, 1000, 10_000, 100_000)
    sizes: tuple[int, ...] = (10, 25, 50, 100, 200)
    spreads: tuple[float, ...] = (0.0, 0.5, 1.0, 2.0)

    def agents(self, network: str) -> int:
        return self.large if network == "random" else self.small


QUICK = Size(2, 0, 200, 30, 12, (100, 400), (100, 1000), (6, 12), (0.0, 1.0))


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
            yield studies.talk, (network, reading), job(EVERY, scenario, graph, agents)
        for rounds in size.horizons:
            yardsticks = job(YARDSTICKS, "sensors", graph, agents, rounds)
            yield studies.rates, (network, rounds), yardsticks
    for agents in size.sizes:
        yield studies.sizes, agents, job(YARDSTICKS, "sensors-redrawn", "cycle", agents)
    for data, graph in product(DATA, TOPOLOGIES):
        yield studies.shapes, (data, graph), job(YARDSTICKS, DATA[data], graph, size.small)
    for spread in size.spreads:
        mixed = f"sensors-mixed:spread={spread}"
        yield studies.spreads, spread, job(EVERY + RIVALS, mixed, "cycle", size.small)
    rivals = [DAMPED, *DOGD, *RIVALS]
    yield studies.grids, 1.0, job(rivals, "sensors-mixed", "grid", size.small)
    for rounds in size.adversary_horizons:
        for method in (AS_PROVED, DAMPED, LAZY):
            yield studies.adversary, (method, rounds), partial(_against_adversary, method, rounds)
        bounded = partial(_adversary_bounds, studies, rounds)
        yield studies.adversary_bounds, rounds, partial(bounded, AS_PROVED)
        yield studies.lazy_bounds, (ADVERSARY, rounds), partial(bounded, LAZY)
    for network in NETWORKS:
        yield studies.lazy_bounds, (network, size.rounds), partial(_lazy_bounds, size, network)
    for network, method in product(("cycle", "grid"), PUBLISHED):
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
            tune=SEARCHES[search] if search else False,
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
    agents, lazy = size.agents(network), LAZY.spec(size.rounds)
    stream = Stream.scenario("sensors-mixed", agents=agents, rounds=size.rounds, seed=size.seed)
    spec = f"{lazy},step={size.rounds**-0.5}"
    return bounds(run(stream, NETWORKS[network], spec, domain=BALL, seed=size.seed))


def _bounds(size: Size, network: str, method: Variant) -> list[Bounds]:
    found = []
    for draw in draws(size.seed, size.seeds):
        stream = Stream.scenario("sensors", agents=size.small, rounds=size.rounds, seed=draw.seed)
        found.append(bounds(run(stream, network, method.spec(size.rounds), domain=method.domain)))
    return found
