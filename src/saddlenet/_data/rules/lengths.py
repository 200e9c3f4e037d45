"""Lengths of time and time zones. An instant is a float: microseconds since 1970, in UTC."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats

HOUR, DAY = 3600e6, 86_400e6
MICROS = {"ms": 1e3, "s": 1e6, "min": 60e6, "h": HOUR, "d": DAY, "w": 7 * DAY}
MONTHS = {"mo": 1, "q": 3, "y": 12}
_NAMES = {
    "ms": "millisecond",
    "s": "second sec ss",
    "min": "minute m t",
    "h": "hour hr hh",
    "d": "day dd",
    "w": "week",
    "mo": "month mon",
    "q": "quarter qtr",
    "y": "year yr yyyy",
}
UNIT_OF = {n: u for u, names in _NAMES.items() for n in (u, names.split()[0] + "s", *names.split())}
_MONDAY = 10_959 * DAY  # 3 January 2000, from which bins count
_SHORT_ZONES = {"pst": "America/Los_Angeles", "jst": "Asia/Tokyo", "aet": "Australia/Sydney"}
_SHORT_ZONES |= {"cat": "Africa/Maputo", "eat": "Africa/Nairobi"}
AMBIGUOUS_ZONES = {
    "AST": "America/Halifax or Asia/Riyadh",
    "BST": "Europe/London or Asia/Dhaka",
    "CDT": "America/Chicago or America/Havana",
    "CST": "America/Chicago or Asia/Shanghai",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "SST": "Asia/Singapore or Pacific/Pago_Pago",
}
# Of the zones that fit some offsets, one of these is named if it can be.
_POPULOUS_ZONES: tuple[str, ...] = (
    "Europe/London",
    "Europe/Paris",
    "Europe/Athens",
    "America/New_York",
)
_POPULOUS_ZONES += ("America/Chicago", "America/Denver", "America/Los_Angeles", "Australia/Sydney")


@cache
def zone_names() -> dict[str, str]:
    """By their spelling in lower case."""
    return {zone.casefold(): zone for zone in available_timezones()} | _SHORT_ZONES


def fixed_zone(name: str) -> tzinfo | None:
    """For an offset such as +02:00 or UTC-5."""
    if not (offset := re.fullmatch(r"(?:UTC|GMT)?([-+])([01]?\d|2[0-3]):?([0-5]\d)?", name)):
        return None
    shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
    return timezone(-shift if offset[1] == "-" else shift)


@cache
def as_zone(name: str | None) -> tzinfo:
    if not name or name.upper() == "UTC":
        return UTC
    if choices := AMBIGUOUS_ZONES.get(name.upper()):
        raise InputError(f"{name} names several time zones. Give --timezone {choices}.")
    if offset := fixed_zone(name):
        return offset
    known = zone_names()
    if name.casefold() not in known:
        close = sorted(zone for key, zone in known.items() if name.casefold() in key)
        raise unknown("time zone", name, close or ["UTC", "Europe/Paris", "America/New_York"])
    return ZoneInfo(known[name.casefold()])


def to_wall(instants: Any, zone: tzinfo) -> Any:
    """What the zone's clocks show, counted as if it were UTC."""
    return _moved(instants, zone, lambda t: zone.fromutc(t.replace(tzinfo=zone)).utcoffset())


def from_wall(walls: Any, zone: tzinfo) -> Any:
    """A time that autumn shows twice is taken as its first."""
    return _moved(walls, zone, lambda t: -(zone.utcoffset(t) or timedelta()))


def _moved(micros: Any, zone: tzinfo, offset: Callable[[datetime], timedelta | None]) -> Any:
    """The offset is looked up once a day, but for the days on which it changes."""
    if zone is UTC:
        return micros

    def offsets(times: Floats) -> Floats:
        return np.array(
            [(offset(t) or timedelta()).total_seconds() for t in as_dates(times).tolist()]
        )

    inside = np.clip(np.ravel(micros), -719_160 * DAY, 2_932_890 * DAY)  # the years 1 to 9999
    days, which = np.unique(inside // DAY, return_inverse=True)
    seconds = offsets(days * DAY)[which]
    changing = seconds != offsets((days + 1) * DAY)[which]
    seconds[changing] = offsets(inside[changing])
    return micros + 1e6 * seconds.reshape(np.shape(micros))


def offset_text(seconds: float) -> str:
    """As in +05:30."""
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def zone_of(marks: Iterable[tuple[float, float]]) -> str:
    """A zone that has those offsets, in seconds, at those instants. "" for UTC, or if none has."""
    wanted = [(datetime.fromtimestamp(at / 1e6, UTC), timedelta(0, offset)) for at, offset in marks]
    if len(offsets := {offset.total_seconds() for _, offset in wanted}) < 2:
        return "".join(offset_text(seconds) for seconds in offsets if seconds)
    for name in (*_POPULOUS_ZONES, *sorted(available_timezones())):
        zone = ZoneInfo(name)
        if all(moment.astimezone(zone).utcoffset() == offset for moment, offset in wanted):
            return name
    return ""


def zone_of_midnights(pages: Iterable[Floats]) -> str:
    """Days that are written in UTC show their zone, where midnight moves with summer time."""
    instants = offsets = np.zeros(0)
    for page in pages:
        instants = np.union1d(instants, page)
        offsets = (13 * HOUR - (instants + 13 * HOUR) % DAY) / 1e6
        if len(np.unique(offsets)) > 2:
            return ""
    moves = len(np.unique(offsets)) == 2 and len(instants) > 10
    return zone_of(zip(instants, offsets, strict=True)) if moves else ""


def as_dates(micros: Any) -> Any:
    return np.asarray(micros).astype(np.int64).astype("datetime64[us]")


@dataclass(frozen=True)
class Length:
    """With no unit, a distance between plain numbers."""

    size: float
    unit: str = ""

    @classmethod
    def parse(cls, text: str, flag: str) -> "Length":
        match = re.fullmatch(
            r"((?:\d++(?:\.\d++)?|\.\d++)(?:e[-+]?\d++)?)? *+([a-z]*+)", text.lower()
        )
        size, name = (float(match[1] or 1), match[2]) if match and text else (0.0, "")
        if name == "m" and text.endswith("M"):
            raise InputError(f"{flag} has {text!r}. Write min for minutes, or month for months.")
        length = cls(size, UNIT_OF.get(name, ""))
        whole = size.is_integer() or length.unit not in MONTHS
        if not (0 < size < math.inf and whole and (1 <= length.micros < 1e16 or not name)):
            raise InputError(f"{flag} has {text!r}. Give a length such as 30s, 10min, 1h or 7d.")
        return length

    @classmethod
    def near(cls, micros: float) -> "Length":
        """A gap between two dates, as people would say it."""
        if (months := round(micros / DAY / 30.44)) and abs(micros / DAY - 30.44 * months) < 2:
            return cls(months, "mo")
        unit = next((unit for unit in ("d", "h", "min") if micros % MICROS[unit] == 0), "s")
        return cls(micros / MICROS[unit], unit)

    def __str__(self) -> str:
        return f"{self.size:.9g}{self.unit}"

    @property
    def months(self) -> int:
        return int(self.size * MONTHS.get(self.unit, 0))

    @cached_property
    def micros(self) -> float:
        """On average, for months."""
        return round(self.size * MICROS.get(self.unit, 0) + self.months * 30.436875 * DAY)

    @property
    def in_days(self) -> bool:
        """Whether it is counted on the calendar, and so follows summer time."""
        return bool(self.months) or self.unit in ("d", "w")

    @property
    def bins_by_wall(self) -> bool:
        """Short bins cannot follow the wall clock, which shows one hour twice each autumn."""
        return self.in_days or self.micros > HOUR

    def count(self, instants: Any, zone: tzinfo) -> Any:
        """How many such lengths have passed on that zone's clocks."""
        if not self.unit:  # rounded, so that 0.3 falls in the bin that starts at 3 × 0.1
            return np.round(instants / self.size, 9)
        walls = to_wall(instants, zone)
        if self.months:
            return (as_dates(walls).astype("datetime64[M]").astype(np.int64) - 360) / self.months
        return (walls - _MONDAY) / self.micros

    def bin_start(self, instants: Any, zone: tzinfo) -> Any:
        zone = zone if self.bins_by_wall else UTC
        origin = (_MONDAY - 2 * DAY * bool(self.months)) * bool(self.unit)
        return from_wall(self.after(origin, np.floor(self.count(instants, zone)), UTC), zone)

    def after(self, instants: Any, times: Any, zone: tzinfo) -> Any:
        """So many lengths later on that zone's clocks. A month's last day stays its last."""
        if not self.months:
            return from_wall(to_wall(instants, zone) + times * (self.micros or self.size), zone)
        days, hours = np.divmod(to_wall(instants, zone), DAY)
        month = as_dates(days * DAY).astype("datetime64[M]")
        one = np.timedelta64(1, "M")
        later = month + one * np.asarray(times * self.months).astype(np.int64)
        months = month, month + one, later, later + one
        first, stop, later_first, later_stop = (m.astype("M8[D]").astype(np.int64) for m in months)
        day = np.minimum(later_first + days - first + 3 * (days == stop - 1), later_stop - 1)
        return from_wall(day * DAY + hours, zone)
