"""Steps a task whose rows are readings in time, and publishes and scores its forecasts.

A site's steps follow its own rows, and not the network's rounds, so a row that misses its round is
still used in its place. Its `Timeline` runs the task again from any step that a later row changes.
The shared models cannot unlearn, so they get each step's samples once, in the next round to begin.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed
from saddlenet._base.storage import Arrays, Header, prefixed, under, write_atomically
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import to_text
from saddlenet._data.rules.schema import Column
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Interpreter, Record
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.outputs import OutputFile, RowLog
from saddlenet._live.site.stepper import Call, Predict, Stepper, Taken, log_absurd
from saddlenet._live.site.store import BACKTEST, FORECASTS, readings_held
from saddlenet._live.site.timeline import Change, RecentRows, Stepped, Timeline
from saddlenet._tasks.forecasting.scores import Issued
from saddlenet._tasks.forecasting.task import Forecasting

TOO_LATE = "too late"
_PUBLISH_EVERY = 0.1  # seconds, while rows come faster than that
_AT_A_TIME = 1000  # steps of a gap
_SPACINGS = 15  # between the latest rows, whose median is the usual one


@dataclass
class Progress:
    """How far a site's rows have come, and what has been done for each recent step."""

    first: int | None = None  # the step of its first reading
    newest: int = 0  # the latest step with a row. It may not be whole yet
    instants: list[float] = field(default_factory=list)  # of the latest rows
    times_repeat: bool = False  # whether two rows running have had one time, as in a log of sales
    given: dict[int, list[int]] = field(default_factory=dict)  # samples, to each channel
    scored: dict[int, float] = field(default_factory=dict)  # the reading in backtest.csv


class SeriesStepper(Stepper[Forecasting]):
    knows_corrections = True

    def __init__(
        self, config: Config, task: Forecasting, reader: Interpreter, folder: Path, stored: Header
    ) -> None:
        super().__init__(config, task, [each.program.dimension for each in task.channels], stored)
        assert config.forecast
        self._outline = outline = config.forecast
        self._clock, self._reader, self._folder = config.clock, reader, folder
        self._measured = [reader.schema.target.name, *outline.features]
        self._readings = RecentRows(len(self._measured), config.aggregate)
        self._known = RecentRows(len(outline.known), config.aggregate.replace("sum", "mean"))
        self._progress = msgspec.convert(stored.get("progress", {}), Progress, str_keys=True)
        self.foresight = max(outline.ahead) if outline.known else 0

        units = dataclasses.replace(reader.schema, target=Column(self._measured[0]))
        self._log = RowLog(folder, units, stored.get("log", {}))
        self._columns = ["site", "time", "ahead", *outline.columns]
        header = as_lines(dict.fromkeys([*self._columns, "actual"], ()))
        key = "time", "ahead", "actual"
        self._backtest = OutputFile(folder / BACKTEST, header, key, stored.get("backtest", {}))
        self.outputs += [self._log, self._backtest]
        self._published: Stepped | None = None
        self._publish_at = 0.0

        width = len(self._measured) + len(outline.known) * (1 + len(outline.ahead))
        self._timeline = Timeline(task, width, config.late_within, self.engines.plays)
        self._timeline.extend(np.full((1, width), np.nan))
        list(self._timeline.run())  # so that it is compiled
        self._timeline.clear(self.engines.plays)
        self._latest: Stepped | None = None  # the last step, which is open until its round begins

    def foresee(self, record: Record) -> None:
        if self._outline.known and record.round and self._timeline.can_revise(record.round):
            cells = np.array([record.values[name] for name in self._outline.known], float)
            self._known.add(record.round, record.instant, cells, self._adds(record))

    def take(self, record: Record, round_: int) -> Taken:
        step, said, call, learned = record.round, None, Call.NONE, False
        if step is not None and not self._timeline.can_revise(step):
            record = dataclasses.replace(record, reason=TOO_LATE)
            if is_milestone(count := self.tally.skipped.get(TOO_LATE, 0) + 1):
                text = "Skipped %s: its time %r is further back than late_within (%d so far)."
                log.warning(text, record.place, record.time, count)
        elif step is not None:
            goes_back = step <= self._timeline.last and step < round_
            wild, change = self.task.wild[0, 0], self._read(record, step, round_)
            said = self._nearest_forecast(step)
            if not (goes_back or record.is_plan):
                waits = step > self._timeline.last or not (self.blind or self._has_reading(step))
                call = Call.WAIT if waits else Call.ROUND
            if change is Change.NOTHING and not (record.is_plan or record.reason):
                self.tally.repeated += 1
                return Taken(said, call)
            record = self._judged(record, self.task.wild[0, 0] > wild)
            usable = not (record.reason or record.is_plan)
            self.tally.corrections += usable and change is Change.CORRECTED
            learned = usable and change is Change.ADDED
            self.tally.learned += learned and goes_back
            self.tally.waiting += learned and not goes_back
        self.tally.count(record)
        target = to_text(record.values.get(self._measured[0]))
        self._log.write_down(self.tally.read, record, round_, target, said)
        return Taken(said, call, learned)

    def _judged(self, record: Record, wild: bool) -> Record:
        """With the reason why its reading is not used, if it is not."""
        name = self._measured[0]
        if math.isnan(record.values[name]):
            absence = None if record.is_plan else self._reader.schema.target.absence
            return dataclasses.replace(record, reason=record.reason or absence)
        if wild:
            log_absurd(self.tally, record, name, f"absurd {name}")
        return dataclasses.replace(record, reason=f"absurd {name}" if wild else None)

    def _adds(self, record: Record) -> bool:
        """With --aggregate, whether it is one more row of its time, and no correction."""
        progress = self._progress
        repeats = progress.times_repeat or record.instant in progress.instants[-1:]
        return bool(self.config.aggregate) and repeats

    def _read(self, record: Record, step: int, round_: int) -> Change:
        timeline, progress = self._timeline, self._progress
        cells = np.array([record.values[name] for name in self._measured], float)
        adds = self._adds(record)
        change = self._readings.add(step, record.instant, cells, adds)
        if not (record.is_plan if self.blind else math.isnan(cells[0])):
            progress.first = min(step, progress.first or step)
        if not record.is_plan and step >= max(progress.newest, timeline.last):
            self._reach(step - 1)
            if step > timeline.last:
                self._close_last()
            for intake in self.intakes:
                intake.note(step)
            progress.newest, progress.times_repeat = step, adds
            if record.instant > max(progress.instants, default=-math.inf):
                progress.instants = [*progress.instants[-_SPACINGS:], record.instant]
            if self._is_whole(step):
                self._reach(step)
        if step < timeline.last:  # what it had known of later steps then stays as it was
            own = len(self._measured) + len(self._outline.known)
            timeline.revise(step, self._rows(range(step, step + 1))[0, :own])
        self._run()
        if timeline.last < round_:
            self._close_last()
        return change

    def _is_whole(self, step: int) -> bool:
        """Whether the next row, at the usual spacing, will be in a later step."""
        if not self._clock.binned:
            return True
        instants = self._progress.instants
        spacing = statistics.median(np.diff(instants)) if instants[1:] else 0.0
        return bool(self._clock.round_at(instants[-1] + 1.25 * spacing) > step)

    def _has_reading(self, step: int) -> bool:
        return not math.isnan(self._readings.values([step])[0, 0])

    def _rows(self, steps: range) -> Floats:
        """As the task takes them."""
        measured, first = self._readings.values(steps), self._progress.first
        if self.config.absent and first:
            measured[[step > first and step not in self._readings.steps for step in steps], 0] = 0.0
        later = [0, *self._outline.ahead] if self._outline.known else []
        known = (self._known.values(range(steps.start + h, steps.stop + h)) for h in later)
        return np.hstack([measured, *known])

    def _reach(self, step: int) -> None:
        while (last := self._timeline.last) < step:
            self._close_last()
            self._timeline.extend(self._rows(range(last + 1, min(step, last + _AT_A_TIME) + 1)))

    def _run(self) -> None:
        """Bring the forecasts up to date with the rows, and with the rounds."""
        timeline = self._timeline
        base, last = timeline.base, timeline.last
        if last > base:
            timeline.revise(last, self._rows(range(last, last + 1))[0])
        for stepped in timeline.run():
            if stepped.steps[-1] < last:
                self._close(stepped)
            else:
                self._latest = stepped
        if timeline.base > base:
            self._forget(timeline.base)

    def _forget(self, up_to: int) -> None:
        progress = self._progress
        self._readings.forget(up_to)
        self._known.forget(up_to)
        progress.given = {step: each for step, each in progress.given.items() if step > up_to}
        progress.scored = {step: each for step, each in progress.scored.items() if step > up_to}

    def _close_last(self) -> None:
        self._run()
        if self._latest:
            self._close(self._latest)

    def _close(self, stepped: Stepped) -> None:
        self._teach(stepped, holds=True)
        self._score(stepped)

    def _teach(self, stepped: Stepped, holds: bool) -> None:
        """Give the shared models the samples that they have not had."""
        for k, chunk in enumerate(stepped.samples):
            for place in np.flatnonzero(np.diff(chunk.starts)).tolist():
                step, (start, stop) = stepped.steps[place], chunk.starts[place : place + 2].tolist()
                given = self._progress.given.setdefault(step, [0] * len(self.piles))
                if (new := slice(start + given[k], stop)).start < stop:
                    given[k] = stop - start
                    self.piles[k].put(chunk.features[new], chunk.targets[new])
                    if holds:
                        self.intakes[k].hold(step, chunk.features[new], chunk.targets[new])

    def _score(self, stepped: Stepped) -> None:
        """Write the forecasts that have met a reading, and again if the reading has changed."""
        due, scored = Issued.of(self._outline, stepped.issued).due, self._progress.scored
        errors = due["forecast"] - due["actual"]
        for place in np.flatnonzero(~np.isnan(errors).all(axis=1)).tolist():
            step, met = stepped.steps[place], np.flatnonzero(~np.isnan(errors[place]))
            if scored.get(step) == (actual := float(due["actual"][place, met[0]])):
                continue
            if step not in scored:
                self.tally.score(*[float(errors[place, met[0]]) ** 2] * 2)
            scored[step], ahead = actual, np.array(self._outline.ahead)[met]
            columns = {"site": [self.config.site] * len(met)}
            columns |= {"time": self._times(np.full(len(met), step)), "ahead": ahead}
            columns |= {name: due[name][place, met] for name in (*self._outline.columns, "actual")}
            self._backtest.add(as_lines(columns, header=False))

    def _times(self, steps: np.ndarray) -> list[str]:
        return self._clock.rules.spell(self._clock.instant_at(steps.astype(float)))

    def _nearest_forecast(self, step: int) -> float | None:
        """Of those that were made for that step, if it is the last or is still to come."""
        if not self._latest or (ahead := step - self._timeline.last) < 0:
            return None
        issued = Issued.of(self._outline, self._latest.issued[0])
        made = issued.made["forecast"][np.equal(self._outline.ahead, ahead)]
        forecasts = made if ahead else issued.due["forecast"]
        return next((each for each in forecasts.tolist() if not math.isnan(each)), None)

    def close_round(self, round_: int, later: bool) -> None:
        """A round with no row here is a gap, unless its row may still come."""
        if later or (self.config.lockstep and self._progress.newest != round_):
            self._reach(round_)
        elif self.config.absent:
            self._reach(round_ - 1)
        self._close_last()

    def begin(self, round_: int) -> None:
        self.engines.load([pile.chunk(round_) for pile in self.piles])

    def finish(self) -> None:
        self._timeline.played(self.engines.rounds, self.engines.plays)
        for pile in self.piles:
            pile.clear()

    def join(self, rounds: int, models: Floats) -> None:
        super().join(rounds, models)
        self._timeline.start_playing(self.engines.plays)
        if rounds < self._timeline.last:  # its history is in the wrong phase of every season
            self._timeline.clear(self.engines.plays)
            self._readings.steps.clear()
            self._progress, self._latest = Progress(), None

    def forecasts(self) -> list[Header]:
        self._run()
        if np.isnan(made := self.task.latest()[0]).any():
            return []
        ahead = self._outline.ahead
        places = [self.config.site] * len(ahead), self._times(np.add(ahead, self._timeline.last))
        lines = zip(*places, ahead, *made.T.tolist(), strict=True)
        return [dict(zip(self._columns, line, strict=True)) for line in lines]

    def is_stale(self, network_round: float) -> bool:
        nearest = self._outline.ahead[0]
        waited = time.time() - self.tally.last_usable
        expired = waited > max((nearest + 1) * (self._clock.step_seconds or math.inf), 60.0)
        return bool(self._latest) and (expired or self._timeline.last + nearest < network_round)

    def publish(self, now: float) -> float:
        if now < self._publish_at:
            return self._publish_at - now
        self._write_forecasts()
        return math.inf

    def _write_forecasts(self) -> None:
        began = time.monotonic()
        self._run()
        if self._published is self._latest and self._publish_at:
            return
        lines = self.forecasts()
        columns = {name: [line[name] for line in lines] for name in self._columns}
        write_atomically(self._folder / FORECASTS, as_lines(columns).encode())
        self._published = self._latest
        self._publish_at = began + max(_PUBLISH_EVERY, 20 * (time.monotonic() - began))

    def predicting(self) -> Predict:
        lines, origin = self.forecasts(), self._timeline.last

        def predict(cells: Mapping[str, object]) -> object:
            if not lines:
                return None
            asked = self._reader.round_of(cells)
            for line in lines:
                if asked in (None, origin + line["ahead"]):
                    return line["forecast"]
            raise InputError(
                f"This site has forecasts for {listed(line['time'] for line in lines)}, and for "
                "no other time. Ask about one of those, or deploy with more --ahead."
            )

        return predict

    def facts(self) -> Header:
        self._run()
        summary = self.task.scores.summary(0)
        return super().facts() | {"ahead": {str(h): scores for h, scores in summary.items()}}

    def snapshot(self) -> tuple[Header, Arrays]:
        self._write_forecasts()
        header, arrays = super().snapshot()
        header |= {"log": self._log.position(), "backtest": self._backtest.position()}
        arrays = {name: array for name, array in arrays.items() if not name.startswith("task.")}
        arrays |= {"readings": self._readings.snapshot(), "known": self._known.snapshot()}
        arrays |= prefixed("timeline", self._timeline.snapshot())
        return header | {"progress": dataclasses.asdict(self._progress)}, arrays

    def restore(self, arrays: Arrays, neighbours: Sequence[str]) -> None:
        if former := under("former", arrays):
            self._rebuild(former)
            return
        super().restore(arrays, neighbours)
        self._readings.restore(arrays["readings"])
        self._known.restore(arrays["known"])
        self._timeline.restore(under("timeline", arrays))
        self._run()

    def _rebuild(self, former: Arrays) -> None:
        """From what the forecaster of 0.2 left. Its scores stay, and the shared models relearn."""
        timeline, last = self._timeline, int(former["step"])
        self.engines.begin_at(int(former["rounds"]), self.engines.models)
        readings = readings_held(self._folder, self._clock, former)
        for start in range(0, len(readings), _AT_A_TIME):
            rows = self._rows(range(len(piece := readings[start : start + _AT_A_TIME])))
            rows[:, 0] = piece
            timeline.extend(rows)
            for stepped in timeline.run():
                self._teach(stepped, holds=False)  # some may be filled gaps, which remember all
        self.task.scores.carry_over(former["totals"])
        timeline.start_from(len(readings))
        self._forget(len(readings))
        if last:
            self._readings.add(last, float(self._clock.instant_at(last)), former["open"])
            self._reach(last)
            self._run()
