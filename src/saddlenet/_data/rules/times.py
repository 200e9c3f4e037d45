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
from saddlenet._data.rules.dates import ORDERS, read_date
from saddlenet._data.rules.lengths import as_dates, as_zone
from saddlenet._data.rules.time_parts import CALENDAR, DATE, NUMBER, part_length, parts_of

_EPOCH, _MICRO = datetime(1970, 1, 1), timedelta(microseconds=1)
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

    def __post_init__(self) -> None:
        if (form := self.date_format) not in ("", "unix", *ORDERS) and "%" not in form:
            raise unknown("date format", form, [*ORDERS, "unix", "a pattern such as %d/%m/%Y"])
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
        try:
            if not self.dated:
                return self._packed(cells), False
            moment = self._moment(cells)
            if moment.tzinfo:
                return (moment - _UTC_EPOCH) / _MICRO, True
            return (moment - _EPOCH - (self.zone.utcoffset(moment) or timedelta())) / _MICRO, False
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
        for part, cell in zip(self.parts or parts_of(self.columns, [cells]), cells, strict=True):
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
        day = self._written(" ".join(texts)) if texts else _calendar_day(**counts)
        return day + timedelta(0, 0, micros)

    def _written(self, text: str) -> datetime:
        if self.date_format != "unix":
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
        if self.dated:
            unit = "us" if (instants % 1e6).any() else "s"
            zone = "UTC" if self.zoned else "naive"
            return np.datetime_as_string(as_dates(instants), unit, zone).tolist()  # type: ignore[call-overload,no-any-return]
        digits = []
        for _ in self.columns[1:]:
            instants, digit = np.divmod(instants, self._base)
            digits.append(digit.tolist())
        rows = zip(instants.tolist(), *digits[::-1], strict=True)
        return [" ".join(map(to_text, row)) for row in rows]


@lru_cache(4096)
def _calendar_day(
    y: float = 1900, q: float = 0, mo: float | None = None, w: float = 0, d: float = 1
) -> datetime:
    if mo is not None:
        return datetime(round(y), round(mo), round(d))
    if w:
        return datetime.fromisocalendar(round(y), round(w), round(d))
    return datetime(round(y), round(3 * q - 2) if q else 1, 1) + timedelta(d - 1)
