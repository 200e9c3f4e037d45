"""From the cells of the time columns to an instant: a date's microseconds, or a plain number."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, lru_cache

import numpy as np

from saddlenet._base.errors import unknown
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import to_text
from saddlenet._data.rules.dates import ORDERS, WEEKS, for_strptime, read_date, week_start
from saddlenet._data.rules.lengths import as_dates, as_zone, offset_text, to_wall
from saddlenet._data.rules.time_parts import CALENDAR, DATE, NUMBER, part_length, parts_of

_EPOCH, _MICRO = datetime(1970, 1, 1), timedelta(microseconds=1)
_SERIAL_EPOCH = datetime(1899, 12, 30)  # day 0 of a spreadsheet
UNIX, SERIAL = "unix", "excel"
_FORMS = (*ORDERS, *WEEKS, UNIX, SERIAL)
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
