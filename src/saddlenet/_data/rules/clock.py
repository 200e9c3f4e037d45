"""Which round a row belongs to. Sites share no rows, so they count from one start, in one step."""

import dataclasses
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._data.rules.lengths import Length, as_dates, to_wall
from saddlenet._data.rules.time_parts import DATE, NUMBER
from saddlenet._data.rules.times import TimeRules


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
        return self.rules.zone if wall else UTC

    @cached_property
    def _origin(self) -> Any:
        return self.length.count(self._start, self._zone)

    def round_at(self, instants: Any) -> Any:
        """From 1, as floats."""
        steps = self.length.count(instants, self._zone)
        if self.binned:
            return np.floor(steps) - np.floor(self._origin) + 1
        return np.floor(steps - self._origin + 0.5) + 1

    def instant_at(self, rounds: Any) -> Any:
        """When those rounds are. Months keep the day of the start."""
        start = self._start
        if self.binned and not self.length.months:
            start = self.length.bin_start(start, self.rules.zone)
        instants = self.length.after(start, rounds - 1, self._zone)
        return instants if self.rules.dated else np.round(instants, 9)

    def moment_of(self, instants: Any) -> Any:
        """When the rounds of those instants are."""
        return self.instant_at(self.round_at(instants))

    @property
    def step_seconds(self) -> float | None:
        """A round's usual length, or None where times are plain numbers."""
        return self.length.micros / 1e6 if self.rules.dated else None

    def labels(self, start: int, stop: int) -> list[str]:
        """The times of those rounds, counted from 0, in ISO 8601."""
        return self.rules.spell(self.instant_at(np.arange(start, stop) + 1.0))

    def local_seconds(self, start: int, stop: int) -> Floats:
        """What the zone's clocks show in those rounds, as seconds since 1970."""
        instants = self.instant_at(np.arange(start, stop) + 1.0)
        return np.asarray(to_wall(instants, self.rules.zone) / 1e6)
