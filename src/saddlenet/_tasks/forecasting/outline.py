"""What a forecast is made from. It follows from the data's step and the flags, not from values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import ValidRange
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Schema
from saddlenet._data.screen import Bounds, bounds_of
from saddlenet._engine.program import Program, build_program
from saddlenet._networks import Network
from saddlenet._tasks.forecasting.calendar import CYCLES, DAY, require_region, steps_in
from saddlenet._tasks.forecasting.features import Picks, features_for

DEFAULT_ALGORITHM = "adaptive-saddle-point"
# Silence costs under 1% in error. Months and years are too few to repay keeping each last message.
SILENCE, LONGEST_SILENT_STEP = ":news=0.02", 27 * DAY
FURTHEST = 100_000  # steps, for a horizon, a season or a lag
LONGEST_PICKED_SEASON = 10_080  # a week of minutes
MAX_HORIZONS = 200
MAX_DIMENSION = 240
MAX_QUANTILES = 99

Listed = str | float | Iterable[str | float]


@dataclass(frozen=True)
class Outline(Picks):
    """What the features follow from, and what is issued and scored."""

    interval: float = 0.9
    share_readings: bool = False
    quantiles: tuple[float, ...] = ()
    valid: tuple[ValidRange, ...] = ()  # the target's have no column's name
    score_from: int = 0  # the first step whose reading is scored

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
        if self.holidays:
            require_region(self.holidays, self.step_seconds)
        if self.width > MAX_DIMENSION:
            raise InputError(
                f"These lags, seasons and columns make {self.width:,} features, but a forecast "
                f"takes at most {MAX_DIMENSION}. Give fewer."
            )

    @classmethod
    def pick(
        cls,
        clock: Clock | float | None,
        ahead: Listed,
        seasons: Listed | None = None,
        lags: Listed | None = None,
        calendar: Listed | None = None,
        interval: float = 0.9,
        features: Iterable[str] = (),
        known: Iterable[str] = (),
        share_readings: bool = False,
        quantiles: Listed | None = None,
        holidays: str | None = None,
        schema: Schema | None = None,
        score_from: int = 0,
    ) -> "Outline":
        """What is None is picked, from the clock or a step's seconds.

        Lists may be text, such as "1,6,24", "1-24" or "none". Of the `schema`, only the stated
        ranges are used.
        """
        step_seconds = clock.step_seconds if isinstance(clock, Clock) else clock
        lengths = {name: steps_in(name, clock) for name in _cycles_for(step_seconds)}
        if seasons is None:
            seasons = [n for n in lengths.values() if 2 <= n <= LONGEST_PICKED_SEASON]
        seasons = as_steps("--seasons", seasons, 2)
        if calendar is None:  # a cycle that is no whole number of steps is no season
            calendar = [name for name, steps in lengths.items() if steps in (0, *seasons)]
        return cls(
            as_steps("--ahead", ahead, 1),
            seasons,
            tuple(sorted({1, *as_steps("--lags", cls.lags if lags is None else lags, 1)})),
            tuple(dict.fromkeys(name.lower() for name in _items(calendar))),
            tuple(features),
            tuple(known),
            (holidays or "").strip().upper(),
            step_seconds,
            interval,
            bool(share_readings),
            _as_levels(() if quantiles is None else quantiles),
            _ranges_of(schema) if schema else (),
            score_from,
        )

    @cached_property
    def width(self) -> int:
        """How many features a site's own regression has, without its neighbours' readings."""
        return sum(feature.width for feature in features_for(self))

    @cached_property
    def dimension(self) -> int:
        """How many of those, from the first, the shared model has."""
        return sum(feature.width for feature in features_for(self) if feature.shared)

    @cached_property
    def bounds(self) -> list[Bounds]:
        """For the screen: of the target, then of the features and the known columns."""
        return bounds_of(("", *self.features, *self.known), self.valid)

    def limits(self, sites: Sequence[str]) -> Floats:
        """(2, sites): the least that each may forecast, or NaN, and the most, or infinity."""
        limits, names = np.tile([[np.nan], [np.inf]], len(sites)), np.array(sites, object)
        for valid in (each for each in self.valid if not each.column):
            low, high = np.array([valid.low, valid.high], float)
            own = names == valid.site if valid.site else slice(None)
            limits[:, own] = np.fmax(limits[0, own], low), np.fmin(limits[1, own], high)
        return limits

    @property
    def columns(self) -> tuple[str, ...]:
        """What is issued for each site and horizon."""
        return "forecast", "low", "high", *(f"q{level}" for level in self.quantiles)

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantile that each of the `columns` is, after the first."""
        tail = (1 - self.interval) / 2
        return round(tail, 12), round(1 - tail, 12), *self.quantiles

    def program(
        self,
        network: Network,
        algorithm: str | Algorithm | None = None,
        **setting: Any,
    ) -> Program:
        """For the shared model of any one horizon. `setting` is as for `build_program`."""
        if algorithm is None:
            frequent = (self.step_seconds or 0.0) <= LONGEST_SILENT_STEP
            algorithm = DEFAULT_ALGORITHM + SILENCE * frequent
        return build_program(algorithm, "squared", None, self.dimension, network=network, **setting)

    def describe(self) -> str:
        """What was picked, as the flags that would give it."""
        lists = {"lags": self.lags, "seasons": self.seasons, "calendar": self.calendar}
        return " ".join(f"--{k} {','.join(map(str, v)) or 'none'}" for k, v in lists.items())


def as_steps(flag: str, given: Listed, least: int) -> tuple[int, ...]:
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


def _ranges_of(schema: Schema) -> tuple[ValidRange, ...]:
    target = schema.target.name
    return tuple(replace(v, column="") if v.column == target else v for v in schema.valid)


def _as_levels(given: Listed) -> tuple[float, ...]:
    levels = set()
    for item in _items(given):
        try:
            level = round(float(item), 12)
        except ValueError:
            level = 0.0
        if not 0.0005 <= level <= 0.9995:
            raise InputError(
                f"--quantiles has {item[:40]!r}, but it takes shares from 0.0005 to 0.9995, "
                "such as 0.1,0.5,0.9."
            )
        levels.add(level)
    if len(levels) > MAX_QUANTILES:
        raise InputError(f"--quantiles has {len(levels):,} levels. Give at most {MAX_QUANTILES}.")
    return tuple(sorted(levels))


def _items(given: Listed) -> list[str]:
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    items = [item.strip() for part in parts for item in str(part).split(",")]
    return [item for item in items if item and item.lower() != "none"]


def _cycles_for(step: float | None) -> list[str]:
    """The two shortest cycles of the calendar that the steps can show."""
    if not step:
        return []
    names = [name for name in CYCLES if name != "hour" or step < 60]
    return [name for name in names if CYCLES[name] >= 1.99 * step][:2]
