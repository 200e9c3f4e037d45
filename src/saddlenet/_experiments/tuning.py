"""The same search for every algorithm, on data that is not reported."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.base import POWERS
from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats
from saddlenet._experiments.criteria import Criterion
from saddlenet._experiments.sweeps import MAX_SETTINGS, typed_parameter, values_of
from saddlenet._experiments.trials import Trial
from saddlenet._losses import Objective
from saddlenet._session.problem import matched
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import Stream, StreamView
from saddlenet._streams.chunk import Chunk

TUNING_TRIALS = 3
TUNING_SHARE = 5  # of a single data set, the first fifth is for tuning
_DECADES = range(-5, 1)

Tune = bool | Sequence[float] | Mapping[str, Sequence[Any]]
Grid = dict[str, list[Any]]  # the values to try, by parameter
Choice = dict[str, Any]  # one value for some of them; empty for the algorithm as it was given


@dataclass(frozen=True)
class Search:
    """Each choice with its mean measure on the tuning trials: infinite if any diverged."""

    tried: tuple[tuple[Choice, float], ...]
    schedule: str | None = None  # that of every step, where the user has fixed one that decays

    @property
    def chosen(self) -> Choice:
        return min(self.tried, key=lambda each: each[1])[0]

    def along(self, name: str, **others: object) -> dict[Any, float]:
        """By one parameter's value, with the rest as chosen. None is the algorithm's own."""
        rest = {k: v for k, v in (self.chosen | others).items() if k != name and v is not None}
        return {
            choice.get(name): value
            for choice, value in self.tried
            if not choice or {k: v for k, v in choice.items() if k != name} == rest
        }

    def is_edge(self, name: str) -> bool:
        """Whether a wider search might do better. Nothing lies beyond a 0."""
        values, value = [v for v in self.along(name) if is_number(v)], self.chosen.get(name)
        return len(values) > 1 and bool(value) and value in (min(values), max(values))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def as_grid(tune: Tune | None) -> Grid | None:
    """None for no tuning. An empty grid asks for the default search."""
    if tune is None or isinstance(tune, bool):
        return {} if tune else None
    named = tune if isinstance(tune, Mapping) else {"step": tune}
    return {
        str(name).replace("-", "_"): (
            _checked_steps(values) if name == "step" else values_of(f"search over {name}", values)
        )
        for name, values in named.items()
    }


def _checked_steps(given: Any) -> list[float]:
    try:
        steps = sorted(set(map(float, () if isinstance(given, str) else given)))
    except (TypeError, ValueError):
        steps = []
    if not steps or not all(0 < step < math.inf for step in steps):
        raise InputError(f"The steps to try are {given!r}, but they must be numbers above 0.")
    return steps


def require_known(grid: Grid, algorithms: Collection[Algorithm]) -> None:
    known, schedules = dict.fromkeys(["step", "schedule"]), dict.fromkeys(POWERS)
    for algorithm in algorithms:
        known |= algorithm.parameters
        schedules |= dict.fromkeys(algorithm.schedules)
    if stray := [name for name in grid if name not in known]:
        raise unknown("parameter to tune named", stray[0], known)
    free = any("schedule" in each.parameters and not each.schedules for each in algorithms)
    if stray := [name for name in grid.get("schedule", ()) if name not in schedules and not free]:
        raise unknown("schedule named", str(stray[0]), schedules)


def default_steps(stream: Stream) -> list[float]:
    """1, 2 and 5 times each power of ten from 1e-5 to 1, moved to suit the features' size."""
    shift = 0
    if not isinstance(stream, AdversaryStream):
        chunk = stream.read(0, max(1, stream.warmup))
        if len(chunk.targets) and (energy := float((chunk.features * chunk.features).sum())):
            entries = chunk.features.nnz if chunk.sparse else chunk.features.size
            shift = round(math.log10(entries / energy))
    return [float(f"{digit}e{decade + shift}") for decade in _DECADES for digit in (1, 2, 5)]


def candidates(
    algorithm: Algorithm, grid: Grid, steps: Sequence[float]
) -> list[tuple[Choice, Algorithm]]:
    """The algorithm as given, then every combination. What the user has set is left alone."""
    unset = algorithm.parameters.keys() - algorithm._fixed.keys()
    if "first_step" in algorithm._fixed:  # a step would replace it
        unset.discard("step")
    timed = {"step", "schedule"} if algorithm.schedules else {"step"}
    named = {
        name: [typed_parameter(algorithm, name, value) for value in values]
        for name, values in grid.items()
        if name in unset - timed
    }
    timings = [{}, *_timings(algorithm, unset, grid, steps)]
    if (count := len(timings) * math.prod(map(len, named.values()))) > 10 * MAX_SETTINGS:
        raise InputError(
            f"The search for {algorithm.name} has {count:,} combinations, past the limit of "
            f"{10 * MAX_SETTINGS:,}. Give fewer values."
        )
    choices = [
        timing | dict(zip(named, values, strict=True))
        for values in itertools.product(*named.values())
        for timing in timings
    ]
    found = [(choice, algorithm._fixing(choice)) for choice in choices if choice]
    return [({}, algorithm), *found] if found else []


def _timings(
    algorithm: Algorithm, unset: set[str], grid: Grid, steps: Sequence[float]
) -> list[Choice]:
    """Steps under each schedule. Steps that the user names are constant, unless told otherwise."""
    schedules: list[Choice] = [{}]
    if algorithm.schedules and "schedule" in unset:
        wanted = grid.get("schedule", ["constant"] if "step" in grid else algorithm.schedules)
        own = [name for name in wanted if name in algorithm.schedules]
        schedules = [{} if name == "constant" else {"schedule": name} for name in own]
    if "step" not in unset:
        return [each for each in schedules if each and "schedule" in grid]
    try:
        algorithm._fixing({"step": steps[0]})
    except InputError:  # another parameter stands in for the step
        return []
    return [{"step": step} | schedule for schedule in schedules for step in steps]


def score(trials: Sequence[Trial], criterion: Criterion) -> float:
    mean = float(np.mean([criterion.of(trial) for trial in trials]))
    return math.inf if math.isnan(mean) else mean


def tuning_rounds(stream: Stream) -> int:
    """Where a single data set is cut: tuning gets the rounds before, and the report those after."""
    cut = stream.warmup + (stream.rounds - stream.warmup) // TUNING_SHARE
    if cut == stream.warmup:
        raise InputError(
            f"The stream has {stream.rounds} rounds, too few to keep a fifth of them for tuning. "
            "Give each algorithm its step, as in daol:step=0.01."
        )
    return cut


class Window(StreamView):
    """Some rounds of a stream, as a stream with the given loss."""

    def __init__(self, whole: Stream, start: int, stop: int, loss: Objective) -> None:
        super().__init__(whole)
        self._whole, self._start = matched(whole, loss)[0], start
        self.rounds, self.warmup = stop - start, max(0, whole.warmup - start)
        self.lipschitz, self.loss = whole.lipschitz if loss == whole.loss else None, loss

    def numbered(self) -> tuple[Stream, int]:
        """The whole's classes, since these rounds may lack some."""
        return self, self._whole.numbered()[1]

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        chunk = self._whole.read(self._start + start, self._start + stop, agents)
        return dataclasses.replace(chunk, first=start)

    def optimum(self, start: int, stop: int) -> Floats | None:
        return self._whole.optimum(self._start + start, self._start + stop)

    def chunk_stop(self, start: int) -> int:
        return self._whole.chunk_stop(self._start + start) - self._start
