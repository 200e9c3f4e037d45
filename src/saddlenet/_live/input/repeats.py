"""Knows the rows that a new input shares with the old, as after a file is cut to its last lines."""

import zlib
from collections import Counter, deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

from saddlenet._live.input.rows import Record

REMEMBERED = 1000  # rows


class Repeats:
    """Only rows with times can be known. Two equal rows of one input are both learned."""

    def __init__(self, stored: Mapping[str, Any], by_values: bool = True) -> None:
        """A private site goes by times alone, so that no row's values decide another's fate."""
        self._by_values = by_values
        self.count: int = stored.get("count", 0)
        self._latest = deque(map(tuple, stored.get("latest", ())), REMEMBERED)  # instant, checksum
        self._has_all: bool = stored.get("has_all", True)
        self._expected: Counter[int] | None = None
        if stored.get("expected") is not None:
            self._expected = Counter(stored["expected"])

    def expect(self) -> None:
        """A new input begins."""
        self._expected = Counter(checksum for _, checksum in self._latest)

    def expect_no_more(self) -> None:
        self._expected = None

    def holds(self, record: Record, reached: int) -> bool:
        """Whether it was read before. `reached` is the round of this site's latest row."""
        if record.round is None or not record.values:
            return False
        values = record.values.values() if self._by_values else ()
        checksum = zlib.crc32(repr((record.instant, *values)).encode())
        if self._expected is not None and (self._expected[checksum] or self._old(record, reached)):
            self._expected -= Counter([checksum])
            self.count += 1
            return True
        self._has_all &= len(self._latest) < REMEMBERED
        self._latest.append((record.instant, checksum))
        return False

    def _old(self, record: Record, reached: int) -> bool:
        """Whether it is from before the rows that are remembered."""
        if self._has_all or (record.round or 0) > reached:
            return False
        oldest = sorted(instant for instant, _ in islice(self._latest, 3))  # one may be mistyped
        return not oldest or bool(record.instant < oldest[len(oldest) // 2])

    def position(self) -> dict[str, Any]:
        expected = None if self._expected is None else list(self._expected.elements())
        known = {"latest": list(self._latest), "has_all": self._has_all}
        return known | {"count": self.count, "expected": expected}
