"""What a forecast is made from. It follows from the data's step and the flags, not from values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats
from saddlenet._engine.program import Program, build_program
from saddlenet._networks import Network

DEFAULT_ALGORITHM = "adaptive-saddle-point:news=0.02"  # the silence costs under 1% in error
DAY = 86_400.0
CYCLES = {"hour": 3600.0, "day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}  # seconds
FURTHEST = 100_000  # steps, for a horizon, a season or a lag
LONGEST_PICKED_SEASON = 10_080  # a week of minutes
MAX_HORIZONS = 200
MAX_DIMENSION = 200
NEIGHBOUR_COLUMNS = 4
PHASES = 3, 2  # readings in the target's phase: for the first season, and for each other


class Wave(NamedTuple):
    """A sine and a cosine of the time that is forecast."""

    period: float  # in seconds of the wall clock, or else in steps
    by_clock: bool


@dataclass(frozen=True)
class Outline:
    """Horizons, seasons and lags count steps. Lag 1 is the reading at the forecast's origin."""

    ahead: tuple[int, ...]
    seasons: tuple[int, ...] = ()
    lags: tuple[int, ...] = (1, 2, 3)
    calendar: tuple[str, ...] = ()
    interval: float = 0.9
    features: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    share_readings: bool = False
    step_seconds: float | None = None  # None where times are plain numbers

    def __post_init__(self) -> None:
        if not 0 < len(self.ahead) <= MAX_HORIZONS:
            raise InputError(
                f"--ahead has {len(self.ahead)} horizons, but it needs 1 to {MAX_HORIZONS}, "
                "as in --ahead 1,24."
            )
        if not (isinstance(self.interval, float) and 0.01 <= self.interval <= 0.999):
            raise InputError(
                f"--interval is {self.interval!r}, but it must be a share from 0.01 to 0.999, "
                "such as 0.9."
            )
        for name in self.calendar:
            if name not in CYCLES:
                raise unknown("calendar cycle", name, [*CYCLES, "none"])
            if not self.step_seconds or CYCLES[name] < 2 * self.step_seconds:
                raise InputError(
                    f"--calendar {name} needs times that are dates, with at least two steps in "
                    f"each {name}. Leave it out."
                )
        if self.dimension > MAX_DIMENSION:
            raise InputError(
                f"These lags, seasons and columns make {self.dimension:,} features, but a forecast "
                f"takes at most {MAX_DIMENSION}. Give fewer."
            )

    @classmethod
    def pick(
        cls,
        step_seconds: float | None,
        ahead: Any,
        seasons: Any = None,
        lags: Any = None,
        calendar: Any = None,
        interval: float = 0.9,
        features: Iterable[str] = (),
        known: Iterable[str] = (),
        share_readings: bool = False,
    ) -> "Outline":
        """What is None is picked. Lists may be text, such as "1,6,24", "1-24" or "none"."""
        cycles = _cycles_for(step_seconds)
        if seasons is None:
            lengths = (_steps_in(name, step_seconds) for name in cycles)
            seasons = [steps for steps in lengths if 2 <= steps <= LONGEST_PICKED_SEASON]
        seasons = as_steps("--seasons", seasons, 2)
        if calendar is None:
            kept = (0, *seasons)  # a cycle that is no whole number of steps is no season
            calendar = [name for name in cycles if _steps_in(name, step_seconds) in kept]
        return cls(
            as_steps("--ahead", ahead, 1),
            seasons,
            tuple(sorted({1, *as_steps("--lags", cls.lags if lags is None else lags, 1)})),
            tuple(dict.fromkeys(name.lower() for name in _items(calendar))),
            interval,
            tuple(features),
            tuple(known),
            bool(share_readings),
            step_seconds,
        )

    @cached_property
    def waves(self) -> list[Wave]:
        """Harmonics of each calendar cycle, and of each season that is none."""
        cycles = [(CYCLES[name], True) for name in self.calendar]
        named = {_steps_in(name, self.step_seconds) for name in CYCLES}
        cycles += [(float(season), False) for season in self.seasons if season not in named]
        waves = []
        for period, by_clock in cycles:
            steps = period / (self.step_seconds or 1) if by_clock else period
            harmonics = min(3, round(steps) // 2)
            waves += [Wave(period / k, by_clock) for k in range(1, harmonics + 1)]
        return waves

    def phases(self, season: int) -> int:
        return PHASES[season != self.seasons[0]]

    @cached_property
    def own_dimension(self) -> int:
        """The features that a site has without its neighbours' readings."""
        seasonal = sum(self.phases(season) + 2 for season in self.seasons)
        columns = 2 * (len(self.waves) + len(self.features) + len(self.known))
        return len(self.lags) + seasonal + columns + 1 + bool(self.seasons)

    @property
    def dimension(self) -> int:
        return self.own_dimension + NEIGHBOUR_COLUMNS * self.share_readings

    @property
    def memory(self) -> int:
        """How many of its latest readings a site keeps."""
        far = max(self.ahead)
        return 2 + max(far, *self.lags, *(far + self.phases(s) * s for s in self.seasons))

    def wave_values(self, start: int, stop: int, local_seconds: Any) -> Floats:
        """(steps, 2 × waves). `local_seconds(start, stop)` gives the steps' wall-clock times."""
        values = np.empty((stop - start, len(self.waves), 2))
        seconds = local_seconds(start, stop) if self.calendar else None
        for place, wave in enumerate(self.waves):
            moments = np.asarray(seconds if wave.by_clock else np.arange(start, stop), float)
            angles = 2 * math.pi * (moments / wave.period % 1)
            values[:, place, 0], values[:, place, 1] = np.sin(angles), np.cos(angles)
        return values.reshape(stop - start, -1)

    def program(
        self,
        network: Network,
        algorithm: str | Algorithm | None = None,
        **setting: Any,
    ) -> Program:
        """For the shared model of any one horizon. `setting` is as for `build_program`."""
        algorithm = DEFAULT_ALGORITHM if algorithm is None else algorithm
        return build_program(algorithm, "squared", None, self.dimension, network=network, **setting)

    def describe(self) -> str:
        """What was picked, as the flags that would give it."""
        lists = {"lags": self.lags, "seasons": self.seasons, "calendar": self.calendar}
        return " ".join(f"--{k} {','.join(map(str, v)) or 'none'}" for k, v in lists.items())


def as_steps(flag: str, given: Any, least: int) -> tuple[int, ...]:
    steps: set[int] = set()
    for item in _items(given):
        first, dash, last = item.removesuffix(".0").partition("-")
        ends = [
            int(end) if end.strip().isdecimal() and len(end) < 9 else 0 for end in (first, last)
        ]
        low, high = ends if dash else ends[:1] * 2
        if not least <= low <= high <= FURTHEST:
            raise InputError(
                f"{flag} has {item[:40]!r}, but it takes whole numbers of steps from {least} to "
                f"{FURTHEST:,}, such as {least},24 or {least}-6."
            )
        steps.update(range(low, high + 1))
    return tuple(sorted(steps))


def _items(given: Any) -> list[str]:
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    items = [item.strip() for part in parts for item in str(part).split(",")]
    return [item for item in items if item and item.lower() != "none"]


def _cycles_for(step: float | None) -> list[str]:
    """The two shortest cycles of the calendar that the steps can show."""
    if not step:
        return []
    names = [name for name in CYCLES if name != "hour" or step < 60]
    return [name for name in names if CYCLES[name] >= 1.99 * step][:2]


def _steps_in(cycle: str, step: float | None) -> int:
    """The cycle as a season, or 0 where it is no whole number of steps."""
    if not step or (cycle == "year" and step < 7 * DAY):
        return 0
    steps = CYCLES[cycle] / step
    return (
        round(steps)
        if abs(steps - round(steps)) < (0.01 * steps if cycle == "year" else 1e-6)
        else 0
    )
