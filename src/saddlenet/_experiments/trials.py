"""A comparison's trials.

A `Draw` is a trial's seed, and a `Supply` turns it into a stream and a network. The `Runner` runs
algorithms on those, on threads, and keeps a little of each run as a `Trial`.
"""

import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError
from saddlenet._base.specs import parse
from saddlenet._base.types import Floats
from saddlenet._data.files.network_files import as_network
from saddlenet._engine.threads import cores
from saddlenet._measures.comparator import Comparator
from saddlenet._measures.held_out import HeldOut
from saddlenet._measures.regret import Curves, MeanLoss, Regret
from saddlenet._measures.scorer import Violation
from saddlenet._networks import GENERATORS, Network, Topology
from saddlenet._session.problem import Problem, on_network, pose
from saddlenet._session.rescaled import as_baseline
from saddlenet._session.result import Result
from saddlenet._session.session import Session
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import Stream
from saddlenet._streams.scenarios import DEFAULT_ROUNDS, as_scenario, generate, needs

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


def as_topology(graph: object) -> Topology | None:
    if isinstance(graph, str) and graph.partition(":")[0].strip().lower() in GENERATORS:
        return parse(graph, Topology, GENERATORS)
    return graph if isinstance(graph, Topology) else None


class Supply:
    """`same_rows` says that a function's streams only deal one set of rows in different ways."""

    def __init__(
        self,
        streams: Streams,
        graph: object,
        seed: int,
        *,
        agents: int | None = None,
        rounds: int | None = None,
        weights: object = None,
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
        self, name: str, graph: object, agents: int | None, rounds: int | None
    ) -> Callable[[int], Stream]:
        scenario, length = as_scenario(name), DEFAULT_ROUNDS if rounds is None else rounds
        size = as_network(graph).agents if agents is None and not self._topology else agents
        return lambda seed: scenario.open(size, length, seed)

    def _generator(
        self, function: Callable[..., Stream], graph: object, agents: int | None, rounds: int | None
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
        stream: object = self._streams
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


Job = tuple[Draw, list[Algorithm]]
LARGE_MODELS = 1_000_000  # N × p from which one run takes all the threads, to save memory


@dataclass(frozen=True, eq=False)
class Trial:
    """One algorithm's run on one trial. The measures are None with regret=False."""

    number: int  # from 1
    seed: int
    status: str  # "ok" or "diverged"
    rounds: int
    warmup: int
    messages_sent: int
    bytes_sent: int
    accuracy: float | None
    regret: Regret | None = field(repr=False)
    mean_loss: MeanLoss | None = field(repr=False)
    curves: Curves | None = field(repr=False)  # `local` keeps the first agent alone
    models: Floats = field(repr=False)
    comparator: Floats | None = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    violation: Violation | None = field(default=None, repr=False, kw_only=True)
    test: HeldOut | None = field(default=None, repr=False, kw_only=True)


class Solved:
    """One trial's comparators, by the rounds that they are for. Threads share them."""

    def __init__(self) -> None:
        self._found: dict[int, Comparator] = {}
        self._solving = threading.Lock()

    def result(self, session: Session) -> Result:
        if isinstance(session.problem.stream, AdversaryStream):  # each run meets other losses
            return session.result()
        with self._solving:
            if session.rounds not in self._found:
                result = session.result()
                if result._measures:
                    self._found[session.rounds] = result._measures.comparator
                return result
        return session.result(self._found[session.rounds])


class Runner:
    """`on_run` is called after each run, from any thread, with the number finished so far."""

    def __init__(self, threads: int | None, on_run: Callable[[int], None] | None = None) -> None:
        self._asked, self.threads = threads, threads or cores()
        self._on_run, self._finished, self._lock = on_run, 0, threading.Lock()
        self._stopped = False

    def run(
        self,
        open_trial: Callable[[Draw], tuple[Stream, Network]],
        draws: Sequence[Draw],
        algorithms: Sequence[Algorithm],
        keywords: Mapping[str, Any],
        large: bool,
        solved: Mapping[Draw, Solved],
    ) -> list[list[Trial]]:
        """For each algorithm, its trials. `keywords` are those of `pose`.

        `solved` is for the draws whose comparators serve more than one call.
        """
        # A job opens its trial once. With few trials, the algorithms are shared among jobs.
        few = len(draws) < 2 * self.threads and not large
        size = max(1, len(algorithms) // (2 * self.threads)) if few else len(algorithms)
        groups = [list(algorithms[at : at + size]) for at in range(0, len(algorithms), size)]
        jobs = [(draw, group) for draw in draws for group in groups]
        kept = {draw: Solved() for draw in draws if len(groups) > 1} | dict(solved)
        alone = large or len(jobs) == 1

        def work(job: Job) -> list[Trial]:
            draw, group = job
            stream, network = open_trial(draw)
            comparators = kept.get(draw) or Solved()
            threads, shared, trials = self._asked if alone else 1, dict(keywords), []
            for algorithm in group:
                problem = pose(stream, network, algorithm, seed=draw.seed, **shared)
                shared["test"] = problem.test  # read once, in this trial's units
                fair = as_baseline(problem)  # in other units, it needs its own comparator
                own = comparators if fair is problem else Solved()
                trials.append(self._trial(draw, fair, threads, own))
            return trials

        done = [trial for trials in self._map(work, jobs, alone) for trial in trials]
        return [done[place :: len(algorithms)] for place in range(len(algorithms))]

    def _map(
        self, work: Callable[[Job], list[Trial]], jobs: list[Job], alone: bool
    ) -> list[list[Trial]]:
        if alone or self.threads == 1:
            return [work(job) for job in jobs]
        # Threads help themselves, since handing out futures costs as much as a short trial.
        waiting = iter(list(enumerate(jobs)))  # a list's iterator is safe to share
        done: dict[int, list[Trial]] = {}

        def serve() -> None:
            try:
                for place, job in waiting:
                    done[place] = work(job)
            except InterruptedError:
                return  # another thread has the cause
            except BaseException:
                self._stopped = True  # so that Ctrl-C does not wait for long runs
                raise

        with ThreadPoolExecutor(self.threads - 1) as pool:
            others = [pool.submit(serve) for _ in range(self.threads - 1)]
            serve()
            try:
                for other in others:
                    other.result()
            finally:
                self._stopped = len(done) < len(jobs)
        return [done[place] for place in range(len(jobs))]

    def _trial(self, draw: Draw, problem: Problem, threads: int | None, solved: Solved) -> Trial:
        session = Session(problem, threads=threads)
        for _ in session.steps():
            if self._stopped:
                raise InterruptedError
        result = solved.result(session)
        measures = result._measures
        overflowed = measures is not None and not measures.is_finite
        with self._lock:
            self._finished += 1
            if self._on_run:
                self._on_run(self._finished)
        return Trial(
            draw.number,
            draw.seed,
            "diverged" if overflowed else result.status,
            result.rounds,
            problem.stream.warmup,
            result.messages_sent,
            result.bytes_sent,
            result.accuracy,
            measures.regret if measures else None,
            measures.mean_loss if measures else None,
            _lighter(measures.curves, result.models) if measures else None,
            result.models,
            measures.comparator.model if measures else None,
            result._remarks,
            violation=measures.violation if measures else None,
            test=result.test,
        )


def _lighter(curves: Curves, models: Floats) -> Curves:
    """Copies, since the curves are views of an array with a column for each agent."""
    totals = {
        name: getattr(curves, name).copy() for name in ("networked", "uncoordinated", "coordinated")
    }
    rounding = 1e-13 * np.nan_to_num(np.abs(models).min(axis=0).max())  # where all play one model
    totals["disagreement"] = np.where(curves.disagreement < rounding, 0.0, curves.disagreement)
    return dataclasses.replace(
        curves, local=curves.local[:, :1].copy(), local_agents=curves.local_agents[:1], **totals
    )
