"""Steps a task whose rows are readings in time, and publishes and scores its forecasts.

A site's steps follow its own rows, and not the network's rounds, so a row that misses its round is
still used in its place. A `StepReplay` runs the task again from any step that a later row changes.
The shared models cannot unlearn, so they get each step's samples once, in the next round to begin.
"""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed
from saddlenet._base.storage import Arrays, Header, prefixed, under, write_atomically
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import to_text
from saddlenet._data.rules.schema import Column
from saddlenet._live.config import Config
from saddlenet._live.input.rows import BEFORE_START, Interpreter, Prediction, Record, is_missing
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.outputs import OutputFile, RowLog
from saddlenet._live.site.past import Change, SiteReadings, StepReplay, Stretch
from saddlenet._live.site.stepper import Call, Predict, Stepper, Taken, log_absurd
from saddlenet._live.site.store import BACKTEST, FORECASTS, readings_held
from saddlenet._tasks.forecasting.scores import Issued, backtest_lines, issued_width
from saddlenet._tasks.forecasting.task import Forecasting

TOO_LATE = "too late"
_PUBLISH_EVERY = 0.1  # seconds, while rows come faster than that
_AT_A_TIME = 1000  # steps of a gap
_LEAST_LIFE = 60.0  # seconds before a forecast is stale by the machine's clock


class SeriesStepper(Stepper[Forecasting]):
    knows_corrections = True

    def __init__(
        self, config: Config, task: Forecasting, reader: Interpreter, folder: Path, stored: Header
    ) -> None:
        super().__init__(config, task, [each.program.dimension for each in task.channels], stored)
        assert config.forecast
        self._outline = outline = config.forecast
        self._clock, self._reader, self._folder = config.clock, reader, folder
        self._target = reader.schema.target.name
        self._readings = SiteReadings(config, self._target, self.blind, stored.get("rhythm", {}))
        self.foresight = max(outline.ahead) if outline.known else 0
        # By recent step: how many samples each channel has had, and the reading in backtest.csv.
        self._given: dict[int, list[int]] = dict(stored.get("given", ()))
        self._scored: dict[int, float] = dict(stored.get("scored", ()))

        units = dataclasses.replace(reader.schema, target=Column(self._target))
        self._log = RowLog(folder, units, stored.get("log", {}))
        header = as_lines(self._lines(1, np.zeros((0, len(outline.ahead), issued_width(outline)))))
        key = "time", "ahead", "actual"
        self._backtest = OutputFile(folder / BACKTEST, header, key, stored.get("backtest", {}))
        self.outputs += [self._log, self._backtest]
        self._columns = ["site", "time", "ahead", *outline.columns]
        self._published: Stretch | None = None
        self._closed: Stretch | None = None
        self._publish_at = 0.0

        blank = self._readings.row(0)[None]
        self._replay = StepReplay(task, blank.size, config.late_within, self.engines.plays)
        self._replay.extend(blank)
        list(self._replay.run())  # so that it is compiled
        self._replay.clear(self.engines.plays)
        self._latest: Stretch | None = None  # the last step, which is open until its round begins

    def _can_revise(self, step: int) -> bool:
        return self._replay.can_revise(step) and step > self._readings.rhythm.forgotten

    def restates(self, record: Record) -> bool:
        adds = self.config.aggregate and not record.is_blank
        return not adds and self._can_revise(record.round or 0)

    def foresee(self, record: Record) -> None:
        if record.round and self._can_revise(record.round):
            self._readings.foresee(record, record.round)

    def take(self, record: Record, round_: int) -> Taken:
        if (step := record.round) is None:
            return self._write_down(record, round_, Taken(None, Call.NONE))
        if not self._can_revise(step):
            if is_milestone(count := self.tally.skipped.get(TOO_LATE, 0) + 1):
                why = BEFORE_START if step < 1 else "is further back than late_within"
                text = "Skipped %s: its time %r %s (%d so far)."
                log.warning(text, record.place, record.time, why, count)
            record = dataclasses.replace(record, reason=TOO_LATE)
            return self._write_down(record, round_, Taken(None, Call.NONE))
        goes_back = step <= self._replay.last and step < round_
        known = (record.values[name] for name in self._outline.known)
        # A blind site's blank row is a plan even if its values are invalid, or they would show.
        is_plan = record.is_blank and (self.blind or not all(map(is_missing, known)))
        change = self._read(record, step, round_, is_plan)
        if record.is_blank:
            call = Call.WAIT if step == round_ and not is_plan else Call.NONE
        elif goes_back or step > self._replay.last:
            call = Call.NONE
        else:
            call = Call.ROUND if step == round_ else Call.WAIT
        taken, reason = Taken(self._nearest_forecast(step), call), record.reason
        if change is Change.WILD:
            log_absurd(self.tally, record, self._target, reason := f"absurd {self._target}")
        elif is_missing(record.values[self._target]):
            reason = reason or (None if is_plan else self._reader.schema.target.absence)
        elif change is Change.NOTHING:
            self.tally.repeated += 1
            return taken
        elif change is Change.CORRECTED:
            reason, self.tally.corrections = None, self.tally.corrections + 1
        else:
            reason, taken = None, taken._replace(learned=True)
            self.tally.learned += call is Call.NONE
            self.tally.waiting += call is not Call.NONE
        return self._write_down(dataclasses.replace(record, reason=reason), round_, taken)

    def _write_down(self, record: Record, round_: int, taken: Taken) -> Taken:
        self.tally.count(record, latest=(record.round or 0) >= self._readings.rhythm.newest)
        target, said = to_text(record.values.get(self._target)), taken.prediction
        self._log.write_down(self.tally.read, record, round_, target, said)
        return taken

    def _read(self, record: Record, step: int, round_: int, is_plan: bool) -> Change:
        rhythm, wild = self._readings.rhythm, self.task.wild[0, 0]
        before, change = rhythm.newest, self._readings.add(record, step)
        self._revise(before)  # which may have been left out, as not yet whole
        self._revise(step)
        if not is_plan and step <= round_:
            self._reach(step - 1)
        if not record.is_blank and step == rhythm.newest:
            if step > self._replay.last:
                self._close_last()
            for intake in self.intakes:
                intake.note(step)
            self._reach(step if rhythm.whole else 0)
        self._run()
        if self._replay.last < round_:
            self._close_last()
        is_wild = self.task.wild[0, 0] > wild and not is_missing(record.values[self._target])
        return Change.WILD if is_wild else change

    def _revise(self, step: int) -> None:
        """What it knew of later steps' known columns stays as it was."""
        if step <= self._replay.last and self._can_revise(step):
            self._replay.revise(step, self._readings.now(step))

    def _reach(self, step: int) -> None:
        while (last := self._replay.last) < step:
            self._close_last()
            steps = range(last + 1, min(step, last + _AT_A_TIME) + 1)
            self._replay.extend(np.array([self._readings.row(each) for each in steps]))
            self._readings.forget(self._replay.base, last)

    def _run(self) -> None:
        """Bring the forecasts up to date with the rows, and with the rounds."""
        replay = self._replay
        base, last = replay.base, replay.last
        if last > base:
            replay.revise(last, self._readings.row(last))
        for stepped in replay.run():
            if stepped.steps[-1] < last:
                self._close(stepped)
            else:
                self._latest = stepped
        if replay.base > base:
            self._given = {step: each for step, each in self._given.items() if step > replay.base}
            self._scored = {step: each for step, each in self._scored.items() if step > replay.base}

    def _close_last(self) -> None:
        self._run()
        if self._latest and self._latest is not self._closed:
            self._close(self._latest)
            self._closed = self._latest

    def _close(self, stepped: Stretch) -> None:
        self._teach(stepped, holds=True)
        self._score(stepped)

    def _teach(self, stepped: Stretch, holds: bool) -> None:
        """Give the shared models the samples that they have not had."""
        for k, chunk in enumerate(stepped.samples):
            for place in np.flatnonzero(np.diff(chunk.starts)).tolist():
                step, (start, stop) = stepped.steps[place], chunk.starts[place : place + 2].tolist()
                given = self._given.setdefault(step, [0] * len(self.piles))
                if (new := slice(start + given[k], stop)).start < stop:
                    given[k] = stop - start
                    self.piles[k].put(chunk.features[new], chunk.targets[new])
                    if holds:
                        self.intakes[k].hold(step, chunk.features[new], chunk.targets[new])

    def _score(self, stepped: Stretch) -> None:
        """Write the forecasts that have met a reading, and again if the reading has changed."""
        due = Issued.of(self._outline, stepped.issued).due
        errors = due["forecast"] - due["actual"]
        for place in np.flatnonzero(~np.isnan(errors).all(axis=1)).tolist():
            step, actual = stepped.steps[place], float(due["actual"][place, 0])
            if step not in self._scored:
                self.tally.score(*[float(errors[place][~np.isnan(errors[place])][0]) ** 2] * 2)
            if self._scored.get(step) != actual:
                self._scored[step] = actual
                lines = self._lines(step, stepped.issued[place : place + 1])
                self._backtest.add(as_lines(lines, header=False))

    def _lines(self, step: int, issued: Floats) -> Header:
        due = Issued.of(self._outline, issued[:, None]).due
        return backtest_lines(self._outline, self._clock, [self.config.site], step - 1, due)

    def _nearest_forecast(self, step: int) -> float | None:
        """Of those that were made for that step, if it is the last or is still to come."""
        if not self._latest or (ahead := step - self._replay.last) < 0:
            return None
        issued = Issued.of(self._outline, self._latest.issued[0])
        made = issued.made["forecast"][np.equal(self._outline.ahead, ahead)]
        forecasts = made if ahead else issued.due["forecast"]
        return next((each for each in forecasts.tolist() if not math.isnan(each)), None)

    def end(self) -> int | None:
        if not self._readings.end():
            return None
        self._reach(step := self._readings.rhythm.newest)
        return step

    def close_round(self, round_: int, later: bool) -> None:
        """A round with no row here is a gap, unless its row may still come."""
        self._readings.rhythm.whole |= later
        self._revise(self._readings.rhythm.newest)
        if later or self.config.lockstep:
            self._reach(round_)
        elif self.config.absent:
            self._reach(round_ - 1)
        self._close_last()

    def begin(self, round_: int) -> None:
        self.engines.load([pile.chunk(round_) for pile in self.piles])

    def finish(self) -> None:
        self._replay.played(self.engines.rounds, self.engines.plays)
        for pile in self.piles:
            pile.clear()

    def join(self, rounds: int, models: Floats) -> None:
        super().join(rounds, models)
        self._replay.start_playing(self.engines.plays)
        if rounds < self._replay.last:  # its history is in the wrong phase of every season
            self._replay.clear(self.engines.plays)
            self._readings = SiteReadings(self.config, self._target, self.blind, {})
            self._given, self._scored, self._latest = {}, {}, None

    def forecasts(self) -> list[Header]:
        self._run()
        if np.isnan(made := self.task.latest()[0]).any():
            return []
        ahead = self._outline.ahead
        instants = self._clock.instant_at(np.add(ahead, float(self._replay.last)))
        places = [self.config.site] * len(ahead), self._clock.rules.spell(instants)
        lines = zip(*places, ahead, *made.T.tolist(), strict=True)
        return [dict(zip(self._columns, line, strict=True)) for line in lines]

    def is_stale(self, latest_row: int) -> bool:
        nearest = self._outline.ahead[0]
        waited = time.time() - self.tally.last_usable
        expired = waited > max((nearest + 1) * (self._clock.step_seconds or math.inf), _LEAST_LIFE)
        return bool(self._latest) and (expired or self._replay.last + nearest < latest_row)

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
        lines, origin = self.forecasts(), self._replay.last

        def predict(cells: Mapping[str, object]) -> Prediction:
            if not lines:
                return None
            _, asked = self._reader.time_of(cells)
            for line in lines:
                if asked in (None, origin + line["ahead"]):
                    return float(line["forecast"])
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
        (header, arrays), (rhythm, rows) = super().snapshot(), self._readings.snapshot()
        header |= {"log": self._log.position(), "backtest": self._backtest.position()}
        header |= {"given": list(self._given.items()), "scored": list(self._scored.items())}
        arrays |= prefixed("readings", rows) | prefixed("replay", self._replay.snapshot())
        return header | {"rhythm": rhythm}, arrays

    def restore(self, arrays: Arrays, neighbours: Sequence[str]) -> None:
        if former := under("former", arrays):
            self._rebuild(former)
            return
        super().restore(arrays, neighbours)
        self._readings.restore(under("readings", arrays))
        self._replay.restore(under("replay", arrays))
        self._run()

    def _rebuild(self, former: Arrays) -> None:
        """From what the forecaster of 0.2 left. Its scores stay, and the shared models relearn."""
        self.engines.begin_at(int(former["rounds"]), self.engines.models)
        readings, blank = readings_held(self._folder, self._clock, former), self._readings.row(0)
        for start in range(0, len(readings), _AT_A_TIME):
            rows = np.tile(blank, (len(piece := readings[start : start + _AT_A_TIME]), 1))
            rows[:, 0] = piece
            self._replay.extend(rows)
            for stepped in self._replay.run():
                self._teach(stepped, holds=False)  # some may be filled gaps, which remember all
        self.task.scores.carry_over(former["totals"])
        self._replay.start_from(len(readings))
        if step := int(former["step"]):
            values = dict(zip([self._target, *self._outline.features], former["open"], strict=True))
            instant = self.tally.last_instant or math.nan
            if self._clock.round_at(instant) != step:
                instant = float(self._clock.instant_at(float(step)))
            self._readings.add(Record(instant=instant, values=values), step)
            self._readings.rhythm.whole |= step in self._scored
            self._reach(step if self._readings.rhythm.whole else 0)
            self._run()
