"""A site's rows in the order in which it takes them.

`Overlap` knows the rows that a new input shares with the old, as after a file is cut to its last
lines. `Arrivals` leaves those out, and holds back a row whose time may be mistyped.
"""

import dataclasses
import math
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import islice

from saddlenet._base.storage import Header
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Record, RowSource
from saddlenet._live.log import is_milestone, log
from saddlenet._live.transport.pace import Pace

LONGEST_GAP = 1_000_000  # rounds. A time further ahead is always taken for a mistake
CONFIRMED_BY = 2  # later times
TOO_FAR = "time too far ahead"
REMEMBERED = 1000  # rows
_MOST_HELD = 10_000
_MOST_PASSED = 500  # repeats in a turn


class Overlap:
    """Only rows with times can be known. Two equal rows of one input are both learned."""

    def __init__(self, stored: Header, by_values: bool) -> None:
        """Without `by_values` it goes by times alone, so no row's values decide another's fate."""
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

    def holds(self, record: Record, reached: int, restates: bool) -> bool:
        """Whether it was read before. `reached` is the round of this site's latest row.

        One that `restates` its time is news if another row of that time has come since.
        """
        if record.round is None or not record.values:
            return False
        values = record.values.values() if self._by_values else ()
        checksum = zlib.crc32(repr((record.instant, *values)).encode())
        if self._expected is not None and (self._expected[checksum] or self._old(record, reached)):
            self._expected -= Counter([checksum])
            since = (each for instant, each in reversed(self._latest) if instant == record.instant)
            if not restates or next(since, checksum) == checksum:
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

    def position(self) -> Header:
        expected = None if self._expected is None else list(self._expected.elements())
        known = {"latest": list(self._latest), "has_all": self._has_all}
        return known | {"count": self.count, "expected": expected}


class Arrivals:
    """A time far ahead is held until later rows, other sites or the machine's clock bear it out."""

    def __init__(self, config: Config, pace: Pace, stored: Header, by_values: bool) -> None:
        self.source = self.posted = RowSource()
        self.on_hold: Callable[[Record], None] = lambda _: None
        self.on_ready: Callable[[Record], None] = lambda _: None
        self.on_turn: Callable[[], None] = lambda: None
        self.restates: Callable[[Record], bool] = lambda _: False
        self.repeats = Overlap(stored.get("repeats", {}), by_values)
        self.ready = deque(map(Record.from_json, stored.get("ready", ())))
        self.held = list(map(Record.from_json, stored.get("held", ())))
        self.early = list(map(Record.from_json, stored.get("early", ())))  # in time order
        self.dry = False  # whether the source had no more when it was last asked
        self._config, self._pace, self._set_aside = config, pace, 0
        self._posts_turn: bool = stored.get("posts_turn", False)
        self._gaps: list[int] = stored.get("gaps", [])  # the last that proved true
        pace.reach(*stored.get("reach", (0, None)))

    def peek(self, round_: int, foresight: int) -> Record | None:
        """The next row, which stays in `ready`. `round_` is the coming one.

        The rows of `foresight` more rounds are made ready first, as far as they have come.
        """
        self.dry = False
        for _ in range(_MOST_PASSED):
            while self.held and self._is_plausible(self.held[0], round_):
                self._accept(self.held.pop(0), round_, confirmed=False)
            if self.ready and not (foresight and self._lacks(foresight)):
                return self.ready[0]
            if not self._read(round_):
                self.dry = True
                while self.held and self._is_in_sample(self.held[0]):
                    self._accept(self.held.pop(0), round_, confirmed=False)
                due = max(round_, self._pace.own.round + 1)
                self._release_early(math.inf if self.source.ended else due)
                return self.ready[0] if self.ready else None
        return None

    def _read(self, round_: int) -> bool:
        """Whether a row had come. The source and the posts take turns, each until it runs dry.

        A checkpoint follows each change of turn, so a restart finds the rows in the same order.
        Or else a row with no time could get another place, and so enter a second release.
        """
        for posted in (self._posts_turn, not self._posts_turn):
            if (record := (self.posted if posted else self.source).next()) is None:
                continue
            # A posted row was acknowledged as news, so it is never passed over.
            reached = self._pace.own.round
            if posted or not self.repeats.holds(record, reached, self.restates(record)):
                self._judge(record, round_)
            elif is_milestone(count := self.repeats.count):
                log.warning("Passed over %s, read before (%d so far).", record.place, count)
            if posted != self._posts_turn:
                self._posts_turn = posted
                self.on_turn()
            return True
        return False

    def _lacks(self, foresight: int) -> bool:
        wanted = (self.ready[0].round or 0) + foresight
        return self._pace.own.round <= wanted and len(self.ready) < _MOST_HELD

    def _judge(self, record: Record, round_: int) -> None:
        if record.round is None or record.sample:
            self.ready.append(record)
            return
        if record.round - round_ > LONGEST_GAP:
            self._skip(record, round_, "If it is right, deploy with a later --first-time.")
            return
        if record.is_blank or (self.held and record.round <= self._pace.own.round):
            self._make_ready(record)
            return
        self._went_back(record.round, round_)
        if not self.held and self._is_plausible(record, round_):
            self._accept(record, round_, confirmed=False)
            return
        self.held.append(record)
        first = self.held[0].instant
        later = {each.instant for each in self.held[-50:] if each.instant > first}
        if len(later) >= CONFIRMED_BY or len(self.held) >= _MOST_HELD:
            oldest = self.held.pop(0)
            self._accept(oldest, round_, confirmed=not self._is_in_sample(oldest))
        if not self._is_in_sample(record):
            if len(self.held) == 1 and is_milestone(self._set_aside + 1):
                log.info("Holding %s: its time %r is far ahead.", record.place, record.time)
            self.on_hold(record)

    def _went_back(self, to: int, round_: int) -> None:
        """The rows held far past that round are mistyped, or came before their gap was filled.

        A forecast loses nothing by the second view, since a later row corrects a wrong one. And
        rows with no line, as posted ones, may have overtaken others on their way.
        """
        place = len(self.early)
        while self.held and (lead := (self.held[-1].round or 0) - to) > self._pace.leap:
            record = self.held.pop()
            if lead <= self._config.late_within and (self._config.forecast or not record.line):
                self.early.insert(place, record)
            else:
                self._skip(record, round_, "The rows after it went back.")
        self.early.sort(key=lambda record: record.round or 0)

    def _release_early(self, up_to: float) -> None:
        while self.early and (at := self.early[0].round or 0) <= up_to:
            self._pace.reach(at, None)
            self._make_ready(self.early.pop(0))

    def _is_in_sample(self, record: Record) -> bool:
        """Such a time is no surprise, so it is held only while there are rows to contradict it."""
        return (record.round or 0) <= self._config.sample_rounds + self._pace.leap

    def _is_plausible(self, record: Record, round_: int) -> bool:
        pace, clock, at = self._pace, self._config.clock, record.round or 0
        usual = 3 * sorted([0, 0, *self._gaps])[-2]  # one long outage sets no habit
        if at <= max(round_, pace.own.round) + max(pace.leap, usual):
            return True
        is_now = abs(record.instant - 1e6 * time.time()) <= pace.leap * clock.length.micros
        return is_now or pace.bears_out(at)

    def _accept(self, record: Record, round_: int, confirmed: bool) -> None:
        at, before = record.round or 0, max(self._pace.own.round, round_ - 1)
        if at > self._pace.own.round:
            self.repeats.expect_no_more()
        if confirmed:
            self._gaps = [*self._gaps[-7:], at - before]
            text = "The time %r comes after %d rounds with no row here. Later rows confirm it."
            log.warning(text, record.time, at - before - 1)
        self._release_early(at)
        self._pace.reach(at, before if confirmed else None)
        self._make_ready(record)

    def _make_ready(self, record: Record) -> None:
        self.ready.append(record)
        self.on_ready(record)

    def _skip(self, record: Record, round_: int, why: str) -> None:
        self._set_aside += 1
        if self._set_aside <= 20 or is_milestone(self._set_aside):
            text = "Skipped %s: its time %r is %d rounds ahead. %s"
            log.warning(text, record.place, record.time, (record.round or 0) - round_, why)
        self.source.answer(record, None)
        self.ready.append(dataclasses.replace(record, round=None, values={}, reason=TOO_FAR))

    def position(self) -> Header:
        def kept(records: Iterable[Record]) -> list[Header]:
            return [each.to_json() for each in records if not self.source.awaits(each)]

        own = self._pace.own
        return {
            "ready": kept(self.ready),
            "held": kept(self.held),
            "early": kept(self.early),
            "repeats": self.repeats.position(),
            "gaps": self._gaps,
            "posts_turn": self._posts_turn,
            "reach": [own.round, own.leapt_from],
        }
