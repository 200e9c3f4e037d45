"""From the cells of the time columns to an instant: a date's microseconds, or a plain number.

Each column holds one part of the time. `parts_of` tells which from their names and cells, unless
`--time-parts` says. `TimeRules` then reads the cells, and spells instants again.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, cached_property, lru_cache
from itertools import combinations, permutations

import numpy as np

from saddlenet._base.errors import InputError, unknown, warn
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import is_number, to_text
from saddlenet._data.rules.dates import COMPACT, ORDERS, WEEKS, for_strptime, read_date, week_start
from saddlenet._data.rules.lengths import UNIT_OF, Length, as_dates, as_zone, offset_text, to_wall

DATE, NUMBER = "date", "number"
CALENDAR = ("y", "q", "mo", "w", "d")
_HOURS = {"h", "min", "s"}
_QUALIFIER = re.compile(r"^(#|(iso|epi|mmwr|calendar)[-_ ]?)|[-_ ]?(number|num|no)$")
_WORDS = {DATE: DATE, "time": DATE, "clock": DATE, NUMBER: NUMBER}

Cells = Sequence[Sequence[str]]  # some rows of the time columns


@cache
def part_length(part: str) -> Length:
    return Length.parse(part, "--time-parts")


def given_parts(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    parts = tuple(_WORDS.get(n.lower()) or UNIT_OF.get(n.lower()) or n for n in names)
    counts = [part for part in parts if part not in (DATE, NUMBER)]
    dates = [part for part in counts if part in CALENDAR]
    lengths = (part for part in counts if part not in UNIT_OF)
    if (
        len(parts) != len(columns)
        or not all(re.fullmatch(r"\d+ ?(ms|s|min|h)", part) for part in lengths)
        or len(set(counts)) < len(counts)
        or (DATE in parts and dates)
        or (NUMBER in parts and len(set(parts)) > 1)
    ):
        raise InputError(
            f"--time-parts is {','.join(names)}, but it must say what each of {','.join(columns)} "
            "holds: year, quarter, month, week, day, hour, minute, second, a length such as 30min, "
            "or else date and clock for text. An example is day,month,year."
        )
    return parts


def parts_of(
    columns: Sequence[str], sample: Cells, date_format: str = "", by_names_only: bool = False
) -> tuple[str, ...]:
    """A count that follows a date is its hour, if its name or its range says so."""
    cells = list(zip(*sample, strict=True))
    numeric = [2 * sum(map(is_number, column)) > len(column) for column in cells]
    names = [UNIT_OF.get(name.lower(), "") for name in columns]
    if len(names) > 1 and not by_names_only:
        names = _units_named(columns)
    units = [name if number else "" for name, number in zip(names, numeric, strict=True)]
    whole = {"y", "mo", "d"} <= set(units)
    for place in range(0 if whole else 1, 0 if by_names_only else len(units)):
        if not (names[place] or "h" in units) and _is_hour(columns[place], cells[place]):
            units[place] = "h"
    dated = {"y", "mo"} <= set(units) <= {"y", "mo", "d", *_HOURS}
    if not by_names_only:  # a pattern is for all the columns' text
        dated = (dated or set(units) in ({"y", "q"}, {"y", "w"})) and "%" not in date_format
    if dated and len(set(units)) == len(units):
        return tuple(units)
    apart = len(units) > 1 and units[0] not in _HOURS and set(units[1:]) <= _HOURS
    written = date_format not in ("", *ORDERS) or not all(numeric)
    if not (written or ((apart or len(units) == 1) and _is_compact(cells[0]))):
        return (NUMBER,) * len(units)
    return (DATE, *units[1:]) if apart else (DATE,) * len(units)


def _units_named(columns: Sequence[str]) -> list[str]:
    units: list[str] = []
    for name in (_QUALIFIER.sub("", name.lower()) for name in columns):
        short = {"yy": "y", "dy": "d", "mm": "min" if "h" in units else "mo"}
        units.append(short.get(name) or UNIT_OF.get(name, ""))
    return units


def require_largest_first(columns: Sequence[str], sample: Cells) -> None:
    """Plain numbers sort by the first column, then the next. `sample` is in the file's order."""
    rows = [tuple(map(float, row)) for row in sample if all(map(str.isdecimal, row))]
    remedy = "Say what each holds, as in --time-parts day,month,year, or list the largest first."
    years = [all(1800 <= row[k] <= 2200 for row in rows) for k in range(len(columns))]
    if rows and any(years) and not years[0]:
        raise InputError(
            f"--time {','.join(columns)} would sort the rows by {columns[0]!r}, but "
            f"{columns[years.index(True)]!r} looks like the year. {remedy}"
        )
    if len(columns) > 6 or rows in (sorted(rows), sorted(rows, reverse=True)):
        return
    tops = [max(column) * (min(column) > 0) for column in zip(*rows, strict=True)]
    for day, month in combinations(range(len(columns)), 2):
        if 28 <= tops[day] <= 31 and 2 <= tops[month] <= 12:
            raise InputError(
                f"--time {','.join(columns)} would sort the rows by {columns[day]!r} before "
                f"{columns[month]!r}, which look like the day and the month. {remedy} If that "
                f"order is right, give --time-parts {','.join([NUMBER] * len(columns))}."
            )
    for order in permutations(range(len(columns))):
        if rows == sorted(rows, key=lambda row: [row[k] for k in order]):
            warn(
                f"--time {','.join(columns)} sorts the rows by {columns[0]!r} first, but the file "
                f"is in the order of {','.join(columns[k] for k in order)}. {remedy}"
            )
            return


def _is_hour(name: str, cells: Sequence[str]) -> bool:
    if not all(re.fullmatch(r"[0-9]+(\.0*)?", cell) for cell in cells):
        return False
    top = max(map(float, cells))
    return top <= 25 if re.search(r"(?i)^(hour|hr|he$)|hour$", name) else 23 <= top <= 24


def _is_compact(cells: Sequence[str]) -> bool:
    """Whether all are dates such as 20140131."""
    cells = [cell.removesuffix(".0") for cell in cells]
    if len(set(map(len, cells))) != 1 or len(cells[0]) not in COMPACT:
        return False
    try:
        return all(1800 <= read_date(cell, "", UTC).year <= 2200 for cell in cells)
    except ValueError:
        return False


_EPOCH, _MICRO = datetime(1970, 1, 1), timedelta(microseconds=1)
_SERIAL_EPOCH = datetime(1899, 12, 30)  # day 0 of a spreadsheet
UNIX, SERIAL, TWO_YEARS, FRACTION = "unix", "excel", "two-years", "year-fraction"
_FORMS = (*ORDERS, *WEEKS, UNIX, SERIAL, TWO_YEARS, FRACTION)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)


@dataclass(frozen=True)
class TimeRules:
    """`parts` says what each column holds: a count of some length, DATE for text, or NUMBER.

    Several NUMBERs are packed into one, as its digits.
    """

    columns: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    date_format: str = ""
    timezone: str = ""
    decimal: str = "."
    zoned: bool = False  # whether times are spelled with their zone
    marks: tuple[tuple[float, float], ...] = ()  # (instant, offset) where the times show a zone

    def __post_init__(self) -> None:
        if "%" in (form := self.date_format):
            for_strptime(form)
        elif form and form not in _FORMS:
            raise unknown("date format", form, [*_FORMS, "a pattern such as %d/%m/%Y"])
        as_zone(self.timezone)

    @cached_property
    def zone(self) -> tzinfo:
        return as_zone(self.timezone)

    @cached_property
    def dated(self) -> bool:
        return bool(self.columns) and NUMBER not in self.parts

    @property
    def _base(self) -> int:
        return 100_000 if len(self.columns) <= 3 else 1000

    def read(self, cells: Sequence[str]) -> tuple[float, bool]:
        """The instant, and whether the cells name their zone. ValueError if they are no time."""
        instant, offset = self.read_with_offset(cells)
        return instant, offset is not None

    def read_with_offset(self, cells: Sequence[str]) -> tuple[float, float | None]:
        """The instant, and the seconds by which it is written ahead of UTC, if the cells say."""
        try:
            if not self.dated:
                return self._packed(cells), None
            moment = self._moment(cells)
            if (offset := moment.utcoffset()) is not None:
                return (moment - _UTC_EPOCH) / _MICRO, offset.total_seconds()
            return (moment - _EPOCH - (self.zone.utcoffset(moment) or timedelta())) / _MICRO, None
        except OverflowError as error:
            raise ValueError(cells) from error

    def _number(self, cell: str) -> float:
        if not math.isfinite(number := float(cell.replace(self.decimal, "."))):
            raise ValueError(cell)
        return number

    def _packed(self, cells: Sequence[str]) -> float:
        packed, *digits = map(self._number, cells)
        for digit in digits:
            if not (0 <= digit < self._base and abs(packed) < 2**53 // self._base):
                raise ValueError(cells)
            packed = packed * self._base + digit
        return packed

    def _moment(self, cells: Sequence[str]) -> datetime:
        if len(cells) == 1 and self.parts != ("y",):
            return self._written(cells[0])
        texts, counts, micros = list[str](), dict[str, float](), 0.0
        parts = self.parts or parts_of(self.columns, [cells], self.date_format)
        for part, cell in zip(parts, cells, strict=True):
            if part in (DATE, NUMBER):
                texts.append(cell)
            elif part == "mo" and cell.isalpha():
                counts[part] = read_date(f"{cell} 2000", "", UTC).month
            elif part in CALENDAR:
                counts[part] = self._number(cell)
            else:
                micros += self._number(cell) * part_length(part).micros
        if len(texts) > 1:
            if "%" not in self.date_format and re.match(r"\d\d?:", texts[0]):
                texts.append(texts.pop(0))  # the clock was named first
            texts[0] = re.sub(r"[ T]00:00:00(\.0+)?$", "", texts[0])  # as spreadsheets have dates
        day = self._written(" ".join(texts)) if texts else _calendar_day(self.date_format, **counts)
        return day + timedelta(0, 0, micros)

    def _written(self, text: str) -> datetime:
        if self.date_format == TWO_YEARS:  # 2019/20
            return read_date(text[:4], "", UTC)
        if self.date_format == FRACTION:  # 2019.083 is February, and so is its middle
            year, month = divmod(math.floor(12 * self._number(text) + 0.1), 12)
            return datetime(year, month + 1, 1)
        if self.date_format == SERIAL:
            return _SERIAL_EPOCH + timedelta(0, round(86_400 * self._number(text)))
        if self.date_format != UNIX:
            return read_date(text, self.date_format, self.zone)
        # 1e11 seconds are 3,000 years, so larger numbers count milli-, micro- or nanoseconds.
        number = self._number(text)
        thousands = min(3, int(math.log10(max(abs(number), 1e8)) - 8) // 3)
        return _UTC_EPOCH + timedelta(microseconds=number * 1e6 / 1000**thousands)

    def repeat(self, instant: float) -> float:
        """Where the zone's clocks go back and show this instant's time again: how much later."""
        if self.zone is UTC or not self.dated:
            return 0.0
        local = (_UTC_EPOCH + timedelta(0, 0, instant)).astimezone(self.zone)
        return (local.replace(fold=1).timestamp() - local.timestamp()) * 1e6

    def unfolded(self, instant: float, recent: Sequence[float]) -> float:
        """A time with no zone, given its site's last two: their order tells a repeated hour."""
        if not (recent and (later := self.repeat(instant))):
            return instant
        last, before = recent[-1], recent[-2] if len(recent) > 1 else -math.inf
        again = instant < last <= instant + later or (instant == last and last - before >= later)
        return instant + later * again

    def spell(self, instants: Floats) -> list[str]:
        """Dates in ISO 8601. Those with a zone are its local times, with their offsets."""
        if self.dated:
            walls = to_wall(instants, self.zone)
            texts = np.datetime_as_string(as_dates(walls), "us" if (walls % 1e6).any() else "s")
            offsets, which = np.unique((walls - instants) / 1e6, return_inverse=True)
            ends = ["Z" * self.zoned if self.zone is UTC else offset_text(s) for s in offsets]
            return [text + ends[k] for text, k in zip(texts.tolist(), which.tolist(), strict=True)]
        digits = []
        for _ in self.columns[1:]:
            instants, digit = np.divmod(instants, self._base)
            digits.append(digit.tolist())
        rows = zip(instants.tolist(), *digits[::-1], strict=True)
        return [" ".join(map(to_text, row)) for row in rows]


@lru_cache(4096)
def _calendar_day(
    form: str,
    y: float = 1900,
    q: float = 0,
    mo: float | None = None,
    w: float | None = None,
    d: float = 1,
) -> datetime:
    if mo is not None:
        return datetime(round(y), round(mo), round(d))
    if w is not None:
        return week_start(round(y), round(w), form) + timedelta(d - 1)
    return datetime(round(y), round(3 * q - 2) if q else 1, 1) + timedelta(d - 1)
