"""A site's recent past, kept so that a late or corrected row can change it.

`SiteReadings` holds the rows as they came, and says what each step's value is and when it is whole.
A `StepReplay` gives those values to the task. When one changes, it takes the task back to a state
from before that step, and runs it forward again on the shared models as they were in each round.
"""

import bisect
import dataclasses
import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import combine
from saddlenet._data.rules.lengths import DAY
from saddlenet._data.screen import Screen, without_codes
from saddlenet._engine.memory import restore_arrays
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Record
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played, Task

MOST_ROWS = 20_000  # that are kept for corrections, besides those of the latest steps
_LEAST_SPACING = 16  # steps between two kept states
_TELLING = 21  # the latest rows and steps, which show when the next are due


class Change(enum.Enum):
    NOTHING = enum.auto()
    ADDED = enum.auto()
    CORRECTED = enum.auto()
    WILD = enum.auto()  # its reading was set aside


class _Rows:
    """By step and instant. A later row replaces an earlier one's cells, unless it `adds`."""

    def __init__(self, columns: int, how: str) -> None:
        self._how, self._blank = how, np.full(columns, np.nan)
        self.steps: dict[int, dict[float, list[Floats]]] = {}
        self._values: dict[int, Floats] = {}

    def add(self, step: int, instant: float, cells: Floats, adds: bool) -> Change:
        self._values.pop(step, None)
        rows = self.steps.setdefault(step, {}).setdefault(instant, [])
        if adds or not rows:
            rows.append(cells)
            return Change.ADDED
        before = rows[-1]
        rows[-1] = after = np.where(np.isnan(cells), before, cells)
        if np.array_equal(before, after, equal_nan=True):
            return Change.NOTHING
        return Change.ADDED if math.isnan(before[0]) else Change.CORRECTED

    def value(self, step: int) -> Floats:
        """NaN where no row had one."""
        if step in self.steps and step not in self._values:
            rows = np.array([row for _, rows in sorted(self.steps[step].items()) for row in rows])
            slots = np.zeros(len(rows), np.int64)
            self._values[step] = (combine(slots, rows, self._how, 1) if len(rows) > 1 else rows)[0]
        return self._values.get(step, self._blank)

    def forget(self, up_to: int) -> None:
        self.steps = {step: rows for step, rows in self.steps.items() if step > up_to}
        self._values = {step: row for step, row in self._values.items() if step > up_to}

    def snapshot(self) -> Floats:
        """A line for each row: its step, its instant and its cells."""
        timed = ((step, *at) for step, rows in self.steps.items() for at in rows.items())
        return np.array([[step, at, *row] for step, at, rows in timed for row in rows])

    def restore(self, lines: Floats) -> None:
        for step, instant, *cells in lines.tolist():
            self.add(int(step), instant, np.array(cells), adds=True)


@dataclass
class Rhythm:
    """What a site's rows have shown of their times."""

    first: int | None = None  # the step of its first reading
    newest: int = 0  # and of its latest
    whole: bool = True  # whether that step has all its rows
    forgotten: int = 0  # the last step whose rows are gone
    instants: list[float] = field(default_factory=list)  # of the latest rows
    margins: list[float] = field(default_factory=list)  # from steps' last rows to their ends
    repeats: bool = False  # whether two rows running have had one time, as in a log of sales


class SiteReadings:
    """Known columns are kept apart, since they are read ahead of their rows' turn."""

    def __init__(self, config: Config, target: str, blind: bool, stored: Header) -> None:
        assert config.forecast
        self._config, self._outline, self._clock = config, config.forecast, config.clock
        self._names = [target, *self._outline.features, *self._outline.known]
        self._blind, self._split = blind, 1 + len(self._outline.features)
        self._measured = _Rows(self._split, config.aggregate)
        self._known = _Rows(len(self._outline.known), config.aggregate.replace("sum", "mean"))
        self._screen = Screen(1, len(self._names), self._outline.bounds, config.absurd_beyond)
        self._foreseen: float | None = None  # the time of the last reading that was read ahead
        self.rhythm = Rhythm(**stored)

    def foresee(self, record: Record, step: int) -> None:
        if self._outline.known:
            adds = bool(self._config.aggregate) and record.instant == self._foreseen
            self._foreseen = None if record.is_blank else record.instant
            self._known.add(step, record.instant, self._cells(record, self._outline.known), adds)

    def add(self, record: Record, step: int) -> Change:
        rhythm, adds = self.rhythm, False
        if not record.is_blank:
            adds = rhythm.repeats or record.instant in rhythm.instants[-1:]
            adds = rhythm.repeats = adds and bool(self._config.aggregate)
            rhythm.first = min(step, rhythm.first or step)
            if record.instant > max(rhythm.instants, default=-math.inf):
                self._move_on(step, record.instant)
        cells = self._cells(record, self._names[: self._split])
        change = self._measured.add(step, record.instant, cells, adds)
        lost = math.isnan(cells[0]) > math.isnan(record.values[self._names[0]])
        return Change.WILD if lost else change

    def _cells(self, record: Record, names: Sequence[str]) -> Floats:
        """Where rows are combined they are screened first, since a mean would disguise a code."""
        places = [self._names.index(name) for name in names]
        cells, clock = np.full((1, len(self._names)), np.nan), self._clock
        cells[0, places] = [record.values[name] for name in names]
        monthly = clock.length.months and np.diff(self.rhythm.instants).min(initial=1e99) > 20 * DAY
        if self._config.aggregate or (clock.binned and not monthly):
            if self._blind:
                return without_codes(cells, self._outline.bounds)[0, places]
            cells = self._screen.clean(cells, np.zeros(1, np.int64))
        return cells[0, places]

    def _move_on(self, step: int, instant: float) -> None:
        rhythm = self.rhythm
        if self._clock.binned and step > rhythm.newest > 0:
            rhythm.margins = [*rhythm.margins[-_TELLING:], self._margin()]
        rhythm.newest, rhythm.instants = step, [*rhythm.instants[-_TELLING:], instant]
        rhythm.whole = not self._clock.binned or self._is_whole(ended=False)

    def _margin(self) -> float:
        start, zone = self._clock.instant_at(float(self.rhythm.newest)), self._clock.rules.zone
        return float(self._clock.length.after(start, 1, zone) - self.rhythm.instants[-1])

    def _is_whole(self, ended: bool) -> bool:
        """Whether no more rows are due in the newest step, or its rows go as far as steps' do."""
        gaps, margin, margins = np.diff(self.rhythm.instants), self._margin(), self.rhythm.margins
        usual, slack = (np.median(gaps), gaps.min() / 2) if len(gaps) else (0.0, 0.0)
        regular = len(gaps) >= 4 and np.mean(abs(gaps - usual) <= 0.15 * usual) >= 0.8
        if regular and margin < 1.25 * usual:
            return True
        if not margins:
            return ended and not regular
        least, low, middle, high, most = np.quantile(margins, [0, 0.25, 0.5, 0.75, 0.9])
        if ended:
            return bool(margin <= slack + (middle if regular else most + 2 * (high - low)))
        if len(margins) < 4:  # too few to go by, unless each step has had one row, at one time
            return len(gaps) == len(margins) and math.isclose(margin, middle, rel_tol=0.11)
        return bool(max(margin, most) <= least + slack)

    def end(self) -> bool:
        """No more rows are coming. Returns whether that makes the newest step whole."""
        completed = not self.rhythm.whole and self._is_whole(ended=True)
        self.rhythm.whole |= completed
        return completed

    def now(self, step: int) -> Floats:
        """The step's own values."""
        rhythm, measured = self.rhythm, self._measured.value(step).copy()
        if step == rhythm.newest and not rhythm.whole:
            measured[:] = np.nan
        elif self._config.absent and step > (rhythm.first or step):
            measured[0] = measured[0] if step in self._measured.steps else 0.0
        return np.concatenate([measured, self._known.value(step)])

    def row(self, step: int) -> Floats:
        """The same and then the known columns at each horizon, as the task takes them."""
        ahead = self._outline.ahead if self._outline.known else ()
        return np.concatenate([self.now(step), *(self._known.value(step + h) for h in ahead)])

    def forget(self, up_to: int, last: int) -> None:
        """The rows up to that step, and more before step `last` if there are too many."""
        count, steps = 0, self._measured.steps
        for step in sorted((step for step in steps if step < last), reverse=True):
            if (count := count + sum(map(len, steps[step].values()))) > MOST_ROWS:
                up_to = max(up_to, step)
                break
        self.rhythm.forgotten = max(up_to, self.rhythm.forgotten)
        self._measured.forget(up_to)
        self._known.forget(up_to)

    def snapshot(self) -> tuple[Header, Arrays]:
        rows = {"measured": self._measured.snapshot(), "known": self._known.snapshot()}
        return dataclasses.asdict(self.rhythm), rows | self._screen.snapshot()

    def restore(self, arrays: Arrays) -> None:
        self._measured.restore(arrays["measured"])
        self._known.restore(arrays["known"])
        restore_arrays(self._screen.snapshot(), arrays)


class Stretch(NamedTuple):
    """What the task made of some steps."""

    steps: range
    samples: Sequence[Chunk]  # for each channel
    issued: Floats


class StepReplay:
    """Steps count from 1, as rounds do. A step's row is its target and then its features."""

    def __init__(self, task: Task[Any], width: int, within: int, plays: list[Floats]) -> None:
        """A step can be revised until it is `within` steps before the last."""
        self._task, self._width, self._within = task, width, within
        self._blank = self._state()
        self.clear(plays)

    def clear(self, plays: list[Floats]) -> None:
        """Go back to before the first step."""
        restore_arrays(self._task.snapshot(), self._blank)
        self.start_from(0)
        self.start_playing(plays)

    def start_from(self, step: int) -> None:
        """Take the task's state as that after this step, and the first that it can go back to."""
        self._states = {step: self._state()}
        self._rows = np.zeros((0, self._width))  # of the steps after `base`
        self.base = self._reached = step  # the last step that the task has run
        self._sound = step  # and the last that it has run on today's rows and plays

    def start_playing(self, plays: list[Floats]) -> None:
        self._plays = {0: plays}  # by the round after which they were played, where they changed

    @property
    def last(self) -> int:
        return self.base + len(self._rows)

    def _state(self) -> Arrays:
        return {name: array.copy() for name, array in self._task.snapshot().items()}

    def can_revise(self, step: int) -> bool:
        return step > self.base and step >= self.last - self._within

    def extend(self, rows: Floats) -> None:
        self._rows = np.concatenate([self._rows, rows])

    def revise(self, step: int, cells: Floats) -> None:
        """The first cells of that step's row."""
        row = self._rows[step - self.base - 1, : len(cells)]
        if not np.array_equal(row, cells, equal_nan=True):
            row[:], self._sound = cells, min(self._sound, step - 1)

    def played(self, round_: int, plays: list[Floats]) -> None:
        """Each channel's play after that round."""
        if all(map(np.array_equal, plays, self._plays[max(self._plays)])):
            return
        self._plays[round_], self._sound = plays, max(min(self._sound, round_ - 1), self.base)
        unused = [each for each in self._plays if each > self.last]
        if len(unused) > self._within + _LEAST_SPACING:  # the site's rows have long paused
            del self._plays[unused[1]]

    def run(self) -> Iterator[Stretch]:
        """Bring the task up to date. The last step, if it is run, comes alone."""
        if self._sound == self.last:
            return
        if self._sound < self._reached:
            self._states = {step: s for step, s in self._states.items() if step <= self._sound}
            self._reached = max(self._states)
            restore_arrays(self._task.snapshot(), self._states[self._reached])
        spacing = max(self._within, _LEAST_SPACING)
        base = max((self.last - self._within - 1) // spacing * spacing, self.base)
        kept = {base, *range((base // spacing + 1) * spacing, self.last, spacing), self.last - 1}
        for stop in sorted({*kept, self.last}):
            if stop > self._reached:
                yield self._run(range(self._reached + 1, stop + 1))
            if stop == self._reached and stop in kept and stop not in self._states:
                self._states[stop] = self._state()
        self._states = {step: state for step, state in self._states.items() if step in kept}
        if base > self.base:
            self._rows, self.base = self._rows[base - self.base :], base
            oldest = max(round_ for round_ in self._plays if round_ <= base)
            self._plays = {round_: each for round_, each in self._plays.items() if round_ >= oldest}

    def _run(self, steps: range) -> Stretch:
        rows = self._rows[steps.start - self.base - 1 : steps.stop - self.base - 1]
        starts = np.arange(len(steps) + 1)
        batch = self._task.observe(
            Chunk(steps.start - 1, 1, starts, rows[:, 1:].copy(), rows[:, 0].copy())
        )
        rounds = list(self._plays)
        places = (bisect.bisect(rounds, round_) - 1 for round_ in [steps.start - 1, *steps])
        by_channel = zip(*(self._plays[rounds[place]] for place in places), strict=True)
        played = [Played(np.array(plays[:-1]), plays[-1]) for plays in by_channel]
        self._sound = self._reached = steps[-1]
        return Stretch(steps, batch.samples, self._task.issue(batch, played))

    def snapshot(self) -> Arrays:
        """The first state that it can go back to, and all that has come since."""
        arrays = {"base": np.array(self.base), "rows": self._rows, "rounds": list(self._plays)}
        for k, plays in enumerate(zip(*self._plays.values(), strict=True)):
            arrays[f"plays{k}"] = np.array(plays)
        return arrays | prefixed("state", self._states[self.base])

    def restore(self, arrays: Arrays) -> None:
        restore_arrays(self._task.snapshot(), under("state", arrays))
        self.start_from(int(arrays["base"]))
        self.extend(arrays["rows"])
        by_channel = [arrays[f"plays{k}"] for k in range(len(self._task.channels))]
        rounds = zip(arrays["rounds"].tolist(), *by_channel, strict=True)
        self._plays = {round_: plays for round_, *plays in rounds}
