"""The usual task: predict each row, write that down, and then learn from it."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._data.rules.line_reader import UNREADABLE
from saddlenet._engine.predictor import Predictor
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Record, Row
from saddlenet._live.site.batch import ComingRound
from saddlenet._live.site.engines import Engines
from saddlenet._live.site.task import TableTask
from saddlenet._live.site.view import Predict
from saddlenet._personal.predictor import Mixes, Personal

_OWN = np.zeros(1, np.int64)


def frozen(predictor: Predictor, classifies: bool) -> Predictor:
    return Mixes(predictor.frozen(), classifies) if isinstance(predictor, Personal) else predictor


def _z(predictor: Predictor, features: Floats, models: Floats) -> float:
    return float(predictor.predict(features[None], _OWN, models)[0])


class Ledger(TableTask):
    def __init__(
        self, config: Config, folder: Path, engines: Engines, stored: Mapping[str, Any]
    ) -> None:
        super().__init__(config, folder, engines, stored)
        self._engine, self._loss = engines.first, engines.program.loss
        self._total: float = stored.get("loss", 0.0)
        self._latest: int = stored.get("latest", -(2**62))  # the last round that had a row
        self._asked: float | None = stored.get("asked")  # its time, if it had no target
        self._has_lags = any(feature.lagged for feature in self.schema.features)
        _z(self._engine.predictor, engines.models[0], engines.models)  # so that it is compiled

    def take(self, record: Record, round_: int, batch: ComingRound) -> Any:
        row, z = record.sample or self._encoded(self.screened(self._in_turn(record))), None
        self.count(record, row.reason)
        if record.placed:
            self._keep_for_release(record, row)
        if row.features is not None:
            z = _z(self._engine.predictor, row.features, self._engine.block.models)
            if not row.reason:
                batch.put([(row.features[None], np.array([row.target]))])
                if round_ > self.schema.warmup:
                    self._score(z, row.target)
        self.write_down(record, round_, row.observed, row.reason, z)
        return None if z is None else self.schema.prediction(z)

    def _in_turn(self, record: Record) -> Record:
        """A private site with lags takes one row a round, so that a reading feeds few samples."""
        if record.round is None or not (self.schema.public and self._has_lags):
            return record
        if record.round <= self._latest and record.instant != self._asked:
            return dataclasses.replace(record, values={}, reason="round had a row already")
        # A row with no target leaves its turn to the next of the same time, and lags skip it.
        target = record.values.get(self.schema.target.name)
        self._asked = record.instant if target is None or target != target else None
        self._latest = record.round
        return record

    def _keep_for_release(self, record: Record, row: Row) -> None:
        for releases in self.engines.releases:
            releases.note(place := self.counts["read"] if record.round is None else record.round)
            if row.features is not None and not row.reason:
                releases.hold(place, row.features[None], np.array([row.target]))

    def rewind(self, rounds: int) -> None:
        if self.schema.public and rounds < self._latest:  # no reading is used as a lag twice
            self._latest, self.interpreter.encoder.state = rounds, {}

    def _encoded(self, record: Record) -> Row:
        try:
            row = self.interpreter.row(record)
        except InputError:  # a LIBSVM row with a missing value
            row = Row(reason=record.reason or UNREADABLE)
        return row

    def _score(self, z: float, y: float) -> None:
        scale = self.schema.target.scale
        loss = self._loss.value(z, y) * scale**self._loss.power
        self._total += loss
        self.counts["scored"] += 1
        error = (z - y) * scale
        self.score(loss, float((z > 0) != (y > 0)) if self.schema.labels else error * error)

    def glance(self, record: Record) -> Any:
        if any(each.looks_back for each in self.schema.features):  # from a time not yet believed
            return None
        features = self._encoded(record).features
        z = None if features is None else _z(self._engine.predictor, features, self.engines.models)
        return None if z is None else self.schema.prediction(z)

    def predicting(self) -> Predict:
        interpreter, models = copy.copy(self.interpreter), self.engines.models
        interpreter.encoder = copy.copy(interpreter.encoder)
        predictor = frozen(self._engine.predictor, self._loss.classifies)

        def predict(cells: Mapping[str, object]) -> Any:
            with np.errstate(all="ignore"):
                features = interpreter.ask(cells)
                z = None if features is None else _z(predictor, features, models)
            return None if z is None else self.schema.prediction(z)

        return predict

    def facts(self) -> dict[str, Any]:
        scored, (loss, error) = self.counts["scored"], self.recent()
        return {
            "mean_loss": {"all": self._total / scored if scored else None, "recent": loss},
            "recent_error": error,
            "model": self.schema.in_file_units(self._engine.block.models[0]),
        }

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        own = {"loss": self._total, "latest": self._latest, "asked": self._asked}
        return super().snapshot()[0] | own, {}
