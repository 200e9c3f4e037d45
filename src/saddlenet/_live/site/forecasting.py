"""The task of a site that was deployed with --ahead: forecast, publish, and score when due."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed
from saddlenet._base.storage import write_atomically
from saddlenet._data.rules.cells import to_text
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Record
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.batch import ComingRound
from saddlenet._live.site.engines import Engines
from saddlenet._live.site.open_step import OpenStep
from saddlenet._live.site.output_file import OutputFile
from saddlenet._live.site.task import TableTask
from saddlenet._live.site.view import Predict
from saddlenet._tasks.forecasting.task import ForecastBatch

FORECASTS, BACKTEST = "forecast.csv", "backtest.csv"
OUT_OF_ORDER = "out of order"
_COLUMNS = "site", "time", "ahead", "forecast", "low", "high"
_PUBLISH_EVERY = 0.1  # seconds, while rows come faster than that


class Forecasting(TableTask):
    def __init__(
        self,
        config: Config,
        folder: Path,
        engines: Engines,
        stored: Mapping[str, Any],
        arrays: Mapping[str, Any],
    ) -> None:
        super().__init__(config, folder, engines, stored)
        assert config.forecast
        self._outline, self._clock = config.forecast, config.clock
        self._names = [self.schema.target.name, *self._outline.features]
        self._step = self._blank_step()
        self._taught: bool = stored.get("taught", True)  # whether the open step's samples went out
        self._published, self._publish_at = False, 0.0
        header = as_lines(dict.fromkeys([*_COLUMNS, "actual"], ()))
        self.outputs.append(OutputFile(folder / BACKTEST, header, stored.get("backtest", {})))
        self._blank_step().issue()  # so that it is compiled
        if stored:
            self._step.restore(arrays)

    def _blank_step(self) -> OpenStep:
        return OpenStep(self._outline, self._clock, self.config.privacy, self.engines.program)

    def take(self, record: Record, round_: int, batch: ComingRound) -> Any:
        record, z = self.screened(record), None
        target = record.values.get(self._names[0], math.nan)
        reason = None if target == target else record.reason or self.schema.target.absence
        if record.round is not None and record.placed:
            for releases in self.engines.releases:
                releases.note(record.round)
            if record.round < max(self._step.round, 1):
                reason = self._out_of_order(record)
            else:
                z = self._read(record, record.round, batch)
                batch.rows += not reason
                if record.round < round_ and not (reason or self._clock.binned):
                    self._teach(batch)
        self.count(record, reason)
        self.write_down(record, round_, to_text(target), reason, z)
        return z

    def _out_of_order(self, record: Record) -> str:
        if is_milestone(count := self.skipped[OUT_OF_ORDER] + 1):
            text = "Skipped %s: the forecasts are past its time %r already (%d so far)."
            log.warning(text, record.place, record.time, count)
        return OUT_OF_ORDER

    def _read(self, record: Record, round_: int, batch: ComingRound) -> float | None:
        """Returns the nearest forecast that was made for its time."""
        step = self._step
        if round_ > step.round:
            self._move_to(round_, batch)
        had_reading = step.has_reading
        step.add(np.array([record.values[name] for name in self._names], float))
        if step.has_reading and not had_reading and not self._is_first:
            self._taught = False  # a question came first, and had nothing to teach
        self._published = False
        assert step.issued
        due = step.issued.due["forecast"][0].tolist()
        return next((forecast for forecast in due if forecast == forecast), None)

    @property
    def _is_first(self) -> bool:
        """The first round's samples are the prior alone, whatever its rows."""
        return self._step.round == 1

    def _move_to(self, round_: int, batch: ComingRound) -> None:
        self._teach(batch)
        for gap in self._step.open(round_, self.engines.models):
            _hand_over(gap, batch)
        self._taught = self._published = False

    def complete(self, round_: int, batch: ComingRound, paused: bool) -> None:
        if not paused and round_ > self._step.round:
            self._move_to(round_, batch)
            self._step.issue()
        if not (paused and self._clock.binned):  # or the bin's mean is not known yet
            self._teach(batch)

    def _teach(self, batch: ComingRound) -> None:
        """Give the open step's samples to the shared models, and score what has fallen due."""
        step, taught, self._taught = self._step, self._taught, True
        if taught or not (step.batch and step.issued):
            return
        _hand_over(step.batch, batch)
        for releases, chunk in zip(self.engines.releases, step.batch.samples, strict=False):
            releases.hold(step.round, chunk.features, chunk.targets)
        due = np.array([step.issued.due[name][0] for name in (*_COLUMNS[3:], "actual")])
        errors = due[0] - due[-1]
        if len(scored := np.flatnonzero(~np.isnan(errors))):
            self.score(*[float(errors[scored[0]]) ** 2] * 2)
            (label,) = self._clock.labels(step.round - 1, step.round)
            ahead = [self._outline.ahead[k] for k in scored]
            places = [self.config.site] * len(ahead), [label] * len(ahead), ahead
            cells = *places, *due[:, scored]
            self.outputs[1].add(as_lines(dict(enumerate(cells)), False))  # type: ignore[arg-type]

    def rewind(self, rounds: int) -> None:
        if rounds < self._step.round:  # its history is in the wrong phase of every season
            self._step, self._taught = self._blank_step(), True

    def forecasts(self) -> list[dict[str, Any]]:
        step = self._step
        if not step.issued:
            return []
        made = np.array([step.issued.made[name][0] for name in _COLUMNS[3:]]).T
        if np.isnan(made).any():
            return []
        ahead = self._outline.ahead
        times = self._clock.rules.spell(self._clock.instant_at(np.add(ahead, float(step.round))))
        return [
            dict(zip(_COLUMNS, (self.config.site, label, h, *numbers), strict=True))
            for label, h, numbers in zip(times, ahead, made.tolist(), strict=True)
        ]

    def publish(self, now: float) -> float:
        if self._published:
            return math.inf
        if now < self._publish_at:
            return self._publish_at - now
        self._write_forecasts()
        self._publish_at = now + max(_PUBLISH_EVERY, 20 * (time.monotonic() - now))
        return math.inf

    def _write_forecasts(self) -> None:
        lines = self.forecasts()
        columns = {name: [line[name] for line in lines] for name in _COLUMNS}
        write_atomically(self.folder / FORECASTS, as_lines(columns).encode())
        self._published = True

    def predicting(self) -> Predict:
        lines, origin, interpreter = self.forecasts(), self._step.round, self.interpreter

        def predict(cells: Mapping[str, object]) -> Any:
            if not lines:
                return None
            asked = interpreter.round_of(cells)
            for line in lines:
                if asked in (None, origin + line["ahead"]):
                    return line["forecast"]
            raise InputError(
                f"This site has forecasts for {listed(line['time'] for line in lines)}, and for "
                "no other time. Ask about one of those, or deploy with more --ahead."
            )

        return predict

    def facts(self) -> dict[str, Any]:
        scores = self._step.scores.summary()
        ahead = {str(h): each | {"scored": each["forecasts"]} for h, each in scores.items()}
        (loss, error), nearest = self.recent(), next(iter(ahead.values()))
        losses = {"all": nearest["rmse"]["forecast"] ** 2, "recent": loss}
        return {"mean_loss": losses, "recent_error": error, "model": None, "ahead": ahead}

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if not self._published:
            self._write_forecasts()
        own = {"taught": self._taught, "backtest": self.outputs[1].position()}
        return super().snapshot()[0] | own, self._step.snapshot()


def _hand_over(made: ForecastBatch, batch: ComingRound) -> None:
    if any(len(chunk.targets) for chunk in made.samples):
        batch.put([(chunk.features, chunk.targets) for chunk in made.samples], rows=0)
