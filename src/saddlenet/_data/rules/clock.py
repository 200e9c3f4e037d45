"""Which round a row belongs to. Sites share no rows, so they count from one start, in one step.

A `Clock` counts lengths from its start. Where some times of the week are closed, its `OpenWeek`
numbers the open ones, and only those are rounds. `StepValues` says what several rows of one round
become, in a forecast's folder and at a live agent alike.
"""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._data.rules.lengths import DAY, HOUR, Length, as_dates, to_wall
from saddlenet._data.rules.times import DATE, NUMBER, TimeRules

CYCLES = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
ALWAYS = ("Mon-Sun",)  # nothing is closed, but rounds follow the zone's wall clock
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SHORT = [day[:3] for day in _DAYS]
_HOURS = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


@dataclass(frozen=True, eq=False)
class OpenWeek:
    """A week of slots, each one step long. Slots are numbered on from a Monday's first."""

    is_open: NDArray[np.bool_]  # (7, slots in a day)
    times: Floats  # each slot's time of day, in microseconds

    @classmethod
    def parse(cls, spans: Sequence[str], times: Floats) -> "OpenWeek":
        """From texts such as "Mon-Fri" or "Sat 09:00-12:00 13:00-17:00"."""
        is_open = np.zeros((7, len(times)), np.bool_)
        try:
            for span in spans:
                days, *hours = span.split()
                first, last = (_SHORT.index(days.title().split("-")[end]) for end in (0, -1))
                for each in hours or ["00:00-24:00"]:
                    opens, closes = map(_time_of_day, each.split("-"))
                    chosen = (first + np.arange((last - first) % 7 + 1)) % 7
                    is_open[chosen] |= (opens <= times) & (times < closes)
        except ValueError:
            is_open[:] = False
        if not is_open.any():
            raise InputError(
                f"The clock's open times are {list(spans)}, which name no round. Write them as in "
                '["Mon-Fri 09:00-17:00", "Sat"].'
            )
        return cls(is_open, times)

    def spans(self) -> tuple[str, ...]:
        """What `parse` reads."""
        edges = [*map(_spelled, self.times), "24:00"]

        def hours(day: int) -> str | None:
            slots = self.is_open[day]
            changes = np.flatnonzero(np.diff(slots, prepend=False, append=False)).reshape(-1, 2)
            spelled = "".join(f" {edges[first]}-{edges[stop]}" for first, stop in changes)
            return "" if slots.all() else spelled or None

        # A week that runs from Sunday to Thursday is one span.
        monday_on = [hours(day) for day in range(7)]
        first = next((day for day in range(7) if monday_on[day] != monday_on[day - 1]), 0)
        spans = []
        for text, days in groupby(np.roll(np.arange(7), -first), monday_on.__getitem__):
            names = [_SHORT[day] for day in days]
            if text is not None:
                spans.append("-".join(dict.fromkeys((names[0], names[-1]))) + text)
        return tuple(spans)

    @cached_property
    def _open_slots(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.is_open)

    def count(self, slots: Any) -> Any:
        """How many slots are open, up to and with those."""
        weeks, slot = np.divmod(slots, self.is_open.size)
        return weeks * len(self._open_slots) + np.searchsorted(self._open_slots, slot, "right")

    def slot(self, counts: Any) -> Any:
        """The open slots that have those counts."""
        weeks, place = np.divmod(np.asarray(counts - 1).astype(np.int64), len(self._open_slots))
        return weeks * self.is_open.size + self._open_slots[place]


def _time_of_day(text: str) -> float:
    if not (match := _HOURS.fullmatch(text)):
        raise ValueError(text)
    return 1e6 * (3600 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0))


def _spelled(micros: float) -> str:
    minutes, seconds = divmod(int(micros // 1e6), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds:02}" * bool(seconds)


@dataclass(frozen=True)
class Clock:
    """With no columns, each row is a round."""

    columns: tuple[str, ...] = ()
    start: str = ""  # the time of round 1: ISO 8601, or a plain number
    every: str = ""  # a round's length: like 1h, or a plain number where times are
    binned: bool = False  # a row is in the bin that holds its time; else in the nearest round
    date_format: str = ""
    timezone: str = ""
    parts: tuple[str, ...] = ()  # by default, what the columns' names say
    zoned: bool = False  # whether times are written out with their zone
    open: tuple[str, ...] = ()  # the times of the week that are rounds, as in "Mon-Fri". () is all

    def __post_init__(self) -> None:
        if self.columns:
            self.round_at(self._start)

    @classmethod
    def through(cls, rules: TimeRules, first: float, step: float, every: str | None) -> "Clock":
        """Rounds from the instant `first`: bins of `every`, or else one `step` apart."""
        if NUMBER in rules.parts[1:]:
            raise InputError(
                f"The columns {','.join(rules.columns)} make no date, so rounds cannot be counted "
                "by them. Give one time column, or say what each holds with --time-parts."
            )
        if not (every or step):
            raise InputError("The rows have one time only. Give a round's length: --every 1h.")
        if every and (length := Length.parse(every, "--every")).months:
            first = float(length.bin_start(first, rules.zone))
        start = f"{as_dates(first).item().isoformat()}+00:00" if rules.dated else repr(first)
        length = Length.near(step) if rules.dated and not every else Length(step)
        written = rules.date_format, rules.timezone, rules.parts, rules.zoned
        return cls(
            rules.columns, start, every or str(length), bool(every or length.months), *written
        )

    @cached_property
    def length(self) -> Length:
        return Length.parse(self.every, "--every")

    @cached_property
    def rules(self) -> TimeRules:
        plain = self.columns and not self.length.unit
        parts = (NUMBER,) * len(self.columns) if plain else self.parts
        zoned = self.zoned or bool(self.timezone)
        return TimeRules(self.columns, parts, self.date_format, self.timezone, zoned=zoned)

    @cached_property
    def _start(self) -> float:
        parts = (DATE if self.rules.dated else NUMBER,)
        try:
            return dataclasses.replace(self.rules, parts=parts, date_format="").read([self.start])[
                0
            ]
        except ValueError:
            kind = "a time like 2027-01-31T06:00" if self.rules.dated else "a number, as --every is"
            raise InputError(
                f"The rounds' start is {self.start!r}, but it must be {kind}."
            ) from None

    @cached_property
    def _zone(self) -> tzinfo:
        """On whose clocks the rounds are of one length."""
        wall = self.length.bins_by_wall if self.binned else self.length.in_days
        return self.rules.zone if wall or self.open else UTC

    @cached_property
    def _origin(self) -> Any:
        return self.length.count(self._start, self._zone)

    @property
    def can_close(self) -> bool:
        """Whether each day has the same whole number of rounds, so that a week can repeat."""
        return self.rules.dated and self.length.micros >= 1e6 and DAY % self.length.micros == 0

    @cached_property
    def week(self) -> OpenWeek:
        if not self.can_close:
            raise InputError(
                f"The clock has open times, but a day is no whole number of rounds of {self.every}."
                " Leave them out."
            )
        step = self.length.micros
        phase = 0 if self.binned else to_wall(self._start, self._zone) % step
        return OpenWeek.parse(self.open or ALWAYS, phase + np.arange(0, DAY, step))

    def slot_at(self, instants: Any) -> Any:
        """The whole lengths since a Monday long ago, open or closed, to those instants' rounds."""
        steps = self.length.count(instants, self._zone)
        if self.binned:
            return np.floor(steps)
        return np.floor(steps - self._origin + 0.5) + np.floor(self._origin)

    def round_at(self, instants: Any) -> Any:
        """From 1, as floats. A closed time has the last round before it."""
        slots, before = self.slot_at(instants), np.floor(self._origin) - 1
        return self.week.count(slots) - self.week.count(before) if self.open else slots - before

    def is_closed(self, instants: Any) -> Any:
        if not self.open:
            return np.zeros(np.shape(instants), np.bool_)
        is_open = self.week.is_open.ravel()
        return ~is_open[np.asarray(self.slot_at(instants) % len(is_open)).astype(np.int64)]

    def instant_at(self, rounds: Any) -> Any:
        """When those rounds are. Months keep the day of the start."""
        start, lengths = self._start, rounds - 1
        if self.open:
            first = np.floor(self._origin)
            lengths = self.week.slot(self.week.count(first - 1) + rounds) - first
            start -= to_wall(start, self._zone) % self.length.micros * self.binned
        elif self.binned and not self.length.months:
            start = self.length.bin_start(start, self.rules.zone)
        instants = self.length.after(start, lengths, self._zone)
        return instants if self.rules.dated else np.round(instants, 9)

    def moment_of(self, instants: Any) -> Any:
        """When the rounds of those instants are."""
        return self.instant_at(self.round_at(instants))

    @property
    def step_seconds(self) -> float | None:
        """A round's usual length, or None where times are plain numbers."""
        return self.length.micros / 1e6 if self.rules.dated else None

    def steps_in(self, cycle: str) -> int:
        """The rounds in one of the `CYCLES`, or 0 where that is no whole number."""
        if not self.rules.dated or (cycle == "year" and self.length.micros < 7 * DAY):
            return 0
        if self.open and cycle in ("day", "week"):
            daily = self.week.is_open.sum(axis=1)
            alike = len(set(daily[daily > 0])) == 1
            return int(daily.sum() if cycle == "week" else daily.max() * alike)
        steps = CYCLES[cycle] / self.length.micros
        slack = 0.01 * steps if cycle == "year" else 1e-6
        return round(steps) if abs(steps - round(steps)) < slack else 0

    @property
    def closed(self) -> str:
        """The closed times in words, or "" if there are none."""
        if not self.open or (is_open := self.week.is_open).all():
            return ""
        if (is_open.any(axis=1) != is_open.all(axis=1)).any():
            return f"all times but {', '.join(self.open)}"
        *others, last = (_DAYS[day] for day in np.flatnonzero(~is_open[:, 0]))
        return f"{', '.join(others)} and {last}" if others else last

    def labels(self, start: int, stop: int) -> list[str]:
        """The times of those rounds, counted from 0, in ISO 8601."""
        return self.rules.spell(self.instant_at(np.arange(start, stop) + 1.0))

    def local_seconds(self, start: int, stop: int) -> Floats:
        """What the zone's clocks show in those rounds, as seconds since 1970."""
        instants = self.instant_at(np.arange(start, stop) + 1.0)
        return np.asarray(to_wall(instants, self.rules.zone) / 1e6)


class StepValues:
    """Takes rows in the order of their times, any number at a time, each into one of `size` slots.

    The first column is the target, which becomes the mean, sum or last of its values, as `how`
    says. Another column becomes its mean, or under "last" its last. Empty cells do not count.
    """

    def __init__(self, size: int, columns: int, how: str | None) -> None:
        self._how = how
        self._totals, self.counts = np.zeros((2, columns, size))

    def add(self, slots: Ints, values: Floats, weights: Floats | None = None) -> None:
        """`weights` say of how many rows each is the mean."""
        weights = np.ones(len(slots)) if weights is None or self._how == "sum" else weights
        for totals, counts, cells in zip(self._totals, self.counts, values.T, strict=True):
            known = ~np.isnan(cells)
            if self._how == "last":
                last = np.unique(slots[known][::-1], return_index=True)
                totals[last[0]], counts[last[0]] = cells[known][::-1][last[1]], 1.0
            else:
                np.add.at(totals, slots[known], (weights * cells)[known])
                np.add.at(counts, slots[known], weights[known])

    def values(self) -> Floats:
        """(size, columns), with NaN where no row had a value."""
        divisors = np.where(self.counts > 0, self.counts, np.nan)
        if self._how == "sum":
            divisors[0] = np.sign(divisors[0])
        return np.ascontiguousarray((self._totals / divisors).T)


def combine(slots: Ints, values: Floats, how: str | None, size: int) -> Floats:
    """`StepValues` for rows that are all at hand."""
    steps = StepValues(size, values.shape[1], how)
    steps.add(slots, values)
    return steps.values()
