"""A site's recent past, kept so that a late or corrected row can change it.

`RecentRows` holds the rows as they came, and says what each step's value is. A `Timeline` gives
those values to the task. When one changes, it takes the task back to a state from before that step
and runs it forward again, on the shared models as they were in each round.
"""

import bisect
import enum
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.rules.steps import combine
from saddlenet._engine.memory import restore_arrays
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played, Task

_LEAST_SPACING = 16  # steps between two kept states


class Change(enum.Enum):
    """What a row did to the first column of its time."""

    NOTHING = enum.auto()  # nor to any other
    ADDED = enum.auto()
    CORRECTED = enum.auto()


class RecentRows:
    """By step and instant. A later row replaces an earlier one's cells, unless it `adds`."""

    def __init__(self, columns: int, how: str) -> None:
        self._columns, self._how = columns, how
        self.steps: dict[int, dict[float, list[Floats]]] = {}

    def add(self, step: int, instant: float, cells: Floats, adds: bool = False) -> Change:
        rows = self.steps.setdefault(step, {}).setdefault(instant, [])
        if adds or not rows:
            rows.append(cells)
            return Change.ADDED
        before = rows[-1]
        rows[-1] = after = np.where(np.isnan(cells), before, cells)
        if np.array_equal(before, after, equal_nan=True):
            return Change.NOTHING
        return Change.CORRECTED if (abs(after - before) > 0).any() else Change.ADDED

    def values(self, steps: Sequence[int]) -> Floats:
        """(steps, columns), with NaN where no row had a value."""
        values = np.full((len(steps), self._columns), np.nan)
        for place, step in enumerate(steps):
            rows = [row for _, rows in sorted(self.steps.get(step, {}).items()) for row in rows]
            if rows[1:]:
                values[place] = combine(np.zeros(len(rows), int), np.array(rows), self._how, 1)[0]
            elif rows:
                values[place] = rows[0]
        return values

    def forget(self, up_to: int) -> None:
        self.steps = {step: rows for step, rows in self.steps.items() if step > up_to}

    def snapshot(self) -> Floats:
        """A line for each row: its step, its instant and its cells."""
        timed = ((step, *at) for step, rows in self.steps.items() for at in rows.items())
        return np.array([[step, at, *row] for step, at, rows in timed for row in rows])

    def restore(self, lines: Floats) -> None:
        for step, instant, *cells in lines.tolist():
            self.add(int(step), instant, np.array(cells), adds=True)


class Stepped(NamedTuple):
    """What the task made of some steps."""

    steps: range
    samples: Sequence[Chunk]  # for each channel
    issued: Floats


class Timeline:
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
        self._sound = self._reached = self.base = step  # the task has run to one, rightly to other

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

    def run(self) -> Iterator[Stepped]:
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

    def _run(self, steps: range) -> Stepped:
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
        return Stepped(steps, batch.samples, self._task.issue(batch, played))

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
