"""The wall clock's cycles, and a region's public holidays, from the package `holidays`.

Days are counted from 1970, on the clocks of the data's zone.
"""

import datetime
import functools
from typing import NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Ints
from saddlenet._data.rules.clock import Clock

DAY = 86_400.0
CYCLES = {"hour": 3600.0, "day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}  # seconds
AROUND = 3  # days on each side of a holiday that it may change
PRECEDENTS = 3  # earlier days from which a holiday's effect is taken
_EPOCH = datetime.date(1970, 1, 1)


def steps_in(cycle: str, clock: Clock | float | None) -> int:
    """The cycle as a season, or 0 where it is no whole number of steps (of so many seconds)."""
    if isinstance(clock, Clock):
        return clock.steps_in(cycle)
    if not (step := clock) or (cycle == "year" and step < 7 * DAY):
        return 0
    steps = CYCLES[cycle] / step
    whole = abs(steps - round(steps)) < (0.01 * steps if cycle == "year" else 1e-6)
    return round(steps) * whole


def require_region(region: str, step_seconds: float | None) -> None:
    if not step_seconds:
        raise InputError("--holidays needs times that are dates. Leave it out.")
    _named_days(region, 2000)


@functools.cache
def _named_days(region: str, year: int) -> dict[int, str]:
    """A year's holidays. A day off in place of one has the same name."""
    import holidays

    country, _, part = region.partition("-")
    try:
        parts = holidays.country_holidays(country).subdivisions
    except (NotImplementedError, TypeError, AttributeError):
        raise InputError(
            f"--holidays is {region[:40]!r}, but it takes a country's ISO code, such as US, or one "
            "with a subdivision, such as DE-BY."
        ) from None
    spelt = {name.upper(): name for name in parts}
    if part and part not in spelt:
        remedy = f"Give one of {', '.join(parts)}" if parts else f"Give {country} alone"
        raise InputError(f"--holidays {country} has no subdivision {part[:40]!r}. {remedy}.")
    found = holidays.country_holidays(country, spelt.get(part), year if 0 < year < 9999 else ())
    return {(date - _EPOCH).days: name.partition(" (")[0] for date, name in found.items()}


def _year_of(day: int) -> int:
    return int(np.datetime64(int(day), "D").astype("datetime64[Y]").astype(int)) + 1970


def holidays_between(region: str, first: int, last: int) -> dict[int, str]:
    years = range(_year_of(first), _year_of(last) + 1)
    days = (item for year in years for item in _named_days(region, year).items())
    return {day: name for day, name in sorted(days) if first <= day <= last}


def count_holidays(region: str, starts: Ints, stops: Ints) -> Ints:
    """How many there are in each span of days, which holds its start but not its stop."""
    days = list(holidays_between(region, int(starts.min()), int(stops.max())))
    return np.searchsorted(days, stops) - np.searchsorted(days, starts)


class Precedents(NamedTuple):
    """How many days before a day there were others like it. 0 fills the lists up."""

    alike: tuple[int, ...]  # as far from the same holiday, in earlier years
    others: tuple[int, ...]  # for a holiday: the latest other ones


@functools.lru_cache(4096)
def precedents(region: str, day: int) -> Precedents:
    named = holidays_between(region, day - 366 * PRECEDENTS - 60, day + AROUND)
    alike, others = [0] * PRECEDENTS, [0] * PRECEDENTS
    nearest = min(named, key=lambda each: abs(each - day), default=day - 2 * AROUND)
    if abs(nearest - day) <= AROUND:
        gaps = [nearest - each for each in named if named[each] == named[nearest]]
        for k in range(PRECEDENTS):
            years = 365 * (k + 1)
            alike[k] = min((abs(gap - years), gap * (abs(gap - years) < 50)) for gap in gaps)[1]
    if day in named:
        others = [*(day - each for each in reversed(named) if each < day), *others][:PRECEDENTS]
    return Precedents(tuple(alike), tuple(others))
