"""Keeps absurd values, such as a logger's 999999 or 3.4e38, out of what a site learns."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from saddlenet._data.rules.schema import Column, Schema
from saddlenet._live.input.rows import Record
from saddlenet._live.log import is_milestone, log

CONFIRMED_BY = 3  # different values in a row
CONFIRMED_IF_EQUAL = 30  # a stuck sensor repeats itself, but so does a setting
_YOUNG = 30  # values, before which a range says little
_LEAST_WIDTH = 6.0  # standard deviations of the sample
_NEVER = 1e6  # widths of the range
_LARGEST = 1e15  # in scaled units: squares of more would swamp all other rows
_CODE = re.compile(r"9{3,}|8{4,}|3276[78]|6553[56]|214748364[78]|429496729[56]")
_ALL_INDICES = "feature"  # LIBSVM's columns may be millions, so they share a range


@dataclass
class _Range:
    """Of a column's accepted values, in scaled units."""

    low: float = math.inf
    high: float = -math.inf
    count: int = 0
    run: list[float] = field(default_factory=list)  # the absurd values just before

    def widths_outside(self, value: float) -> float:
        low, high = (self.low, self.high) if self.count else (0.0, 0.0)
        return max(value - high, low - value, 0.0) / max(high - low, _LEAST_WIDTH)

    def accept(self, value: float) -> None:
        self.low, self.high = min(self.low, value), max(self.high, value)
        self.count, self.run = self.count + 1, []

    def confirms(self, value: float) -> bool:
        """Whether this absurd value, with those just before it, shows a new level."""
        alike = self.run and abs(value - self.run[-1]) <= 0.9 * max(abs(value), abs(self.run[-1]))
        self.run = [*self.run, value] if alike else [value]
        return len(set(self.run)) >= CONFIRMED_BY or len(self.run) >= CONFIRMED_IF_EQUAL


class Screen:
    """A value is absurd if it lies `factor` widths outside the range of all those before it."""

    def __init__(self, schema: Schema, factor: float, stored: Mapping[str, Any]) -> None:
        self._factor, self._count, self._fixed = factor, 0, schema.public
        columns = [*reversed(schema.features), *[schema.target] * (schema.classes is None)]
        self._columns = {each.name: each for each in columns if each.categories is None}
        for valid in schema.valid:  # the user has said what is possible there
            self._columns.pop(valid.column, None)
        self._indexed = Column(_ALL_INDICES) if schema.indices is not None else None
        self._ranges = {name: _Range(**values) for name, values in stored.items()}
        self._scaled = any((each.mean, each.scale) != (0, 1) for each in columns)

    def absurd(self, record: Record) -> list[str]:
        """The columns whose values are. The others join their ranges."""
        found = []
        for name, value in record.values.items():
            column = self._columns.get(name) or (self._indexed if name.isdecimal() else None)
            if column and value == value and not self._accepts(column, value, record):
                found.append(name)
        return found

    def _accepts(self, column: Column, value: float, record: Record) -> bool:
        if self._fixed:  # each private row is judged alone, against the public scale
            known = _Range(-_LEAST_WIDTH / 2, _LEAST_WIDTH / 2, _YOUNG)
        else:
            known = self._ranges.get(column.name) or self._ranges.setdefault(column.name, _Range())
        scaled = (value - column.mean) / column.scale
        outside, possible = known.widths_outside(scaled), abs(scaled) < _LARGEST
        if known.count < _YOUNG:  # its level need not be the sample's, nor its first value sound
            # With no sample, the only hint of a column's width is the size of its values.
            size = 0.0 if self._scaled or not known.count else max(-known.low, known.high)
            outside = min(outside, abs(scaled) / max(size, _LEAST_WIDTH)) / 10
        if not (known.count or _is_code(value)):
            outside = outside / 100 if self._scaled else 0.0
        plausible = possible and outside < _NEVER and not _is_code(value)
        usual = (possible and outside <= self._factor) or self._factor == math.inf
        if usual or (plausible and self._fixed):  # shrinking bounds what a private row can do
            known.accept(scaled)
            return True
        if plausible and known.confirms(scaled):
            text = "%s has moved to a new level, near %.6g. It is learned from again."
            log.warning(text, column.name, value)
            known.accept(scaled)
            return True
        self._count += 1
        if self._count <= 20 or is_milestone(self._count):
            text = "Skipped %s: %s is %.8g, far outside all its earlier values (%d so far)."
            log.warning(text, record.place, column.name, value, self._count)
        return False

    def position(self) -> dict[str, Any]:
        return {name: asdict(known) for name, known in self._ranges.items()}


def _is_code(value: float) -> bool:
    """Whether it is one of those by which loggers say that they have no reading."""
    return bool(_CODE.fullmatch(f"{abs(value):.12g}".replace(".", "").strip("0")))
