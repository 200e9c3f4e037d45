"""What a site does with its rows, beyond putting them in rounds."""

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._data.rules.prediction_log import log_lines
from saddlenet._data.rules.schema import Column
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Interpreter, Record
from saddlenet._live.site.batch import ComingRound
from saddlenet._live.site.engines import Engines
from saddlenet._live.site.output_file import OutputFile
from saddlenet._live.site.screen import Screen
from saddlenet._live.site.view import Predict

RECENT_ROWS = 100
_COLUMNS = ("row", "line", "time", "round", "target", "skipped")


class Task:
    """This one is a rehearsal's. Its rows are whole rounds of samples, and it answers its plays."""

    def __init__(self, engines: Engines, stored: Mapping[str, Any]) -> None:
        self.engines = engines
        self.counts: Counter[str] = Counter(stored.get("counts", {}))
        self.skipped: Counter[str] = Counter(stored.get("skipped", {}))
        self.last_instant: float | None = stored.get("last_instant")  # of the last usable row
        self.last_usable: float = stored.get("last_usable", time.time())  # when it came
        self.outputs: list[OutputFile] = []

    @property
    def filled(self) -> dict[str, int]:
        return {}

    def take(self, record: Record, round_: int, batch: ComingRound) -> Any:
        """Put the row's samples in the batch, and return its prediction."""
        assert record.sample
        batch.put([(record.sample.features, record.sample.target)])
        return self.engines.models

    def is_question(self, record: Record) -> bool:
        """Whether the row lacks its target, which may yet come with the same time."""
        return False

    def glance(self, record: Record) -> Any:
        """The prediction for a row that is held back."""

    def complete(self, round_: int, batch: ComingRound, paused: bool) -> None:
        """The round begins. If the rows have `paused`, its own may still come."""

    def rewind(self, rounds: int) -> None:
        """The site's clock was wrong, and goes back to there."""

    def flush(self) -> None:
        pass

    def publish(self, now: float) -> float:
        """Write what is out of date. Returns the seconds until it has to be called again."""
        return math.inf

    def facts(self) -> dict[str, Any]:
        """For the status."""
        return {"mean_loss": {"all": None, "recent": None}, "recent_error": None, "model": None}

    def forecasts(self) -> list[dict[str, Any]] | None:
        return None

    def predicting(self) -> Predict:
        """A function of a row's cells, which later rows do not change."""
        raise NotImplementedError

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON values, and arrays."""
        names = ("counts", "skipped", "last_instant", "last_usable")
        return {name: getattr(self, name) for name in names}, {}


class TableTask(Task):
    """What predicting and forecasting share: they read cells, skip absurd values, and log rows."""

    def __init__(
        self, config: Config, folder: Path, engines: Engines, stored: Mapping[str, Any]
    ) -> None:
        super().__init__(engines, stored)
        self.config, self.folder = config, folder
        self.interpreter = Interpreter(config, stored.get("lags"))
        self.schema = self.interpreter.schema
        self._screen = Screen(self.schema, config.absurd_beyond, stored.get("screen", {}))
        self._recent: list[float] = stored.get("recent", [0, 0.0, 0.0])
        self._unwritten: list[tuple[Any, ...]] = []
        unscaled = dataclasses.replace(self.schema, target=Column(self.schema.target.name))
        self._units = unscaled if config.forecast else self.schema  # of its predictions
        header = log_lines(dict.fromkeys(_COLUMNS, ()), np.empty(0), self._units, True)
        self.outputs = [OutputFile(folder / "predictions.csv", header, stored)]

    @property
    def filled(self) -> dict[str, int]:
        return self.interpreter.encoder.filled

    def screened(self, record: Record) -> Record:
        """With absurd values missing. A row that lacked a value anyway is counted by that."""
        if not (absurd := self._screen.absurd(record)):
            return record
        values = {**record.values, **dict.fromkeys(absurd, math.nan)}
        named = "feature" if absurd[0].isdecimal() and self.schema.indices else absurd[0]
        lacking = (f"missing {name}" for name, v in record.values.items() if v is None or v != v)
        reason = record.reason or next(lacking, f"absurd {named}")
        return dataclasses.replace(record, values=values, reason=reason)

    def count(self, record: Record, reason: str | None) -> None:
        self.counts["read"] += 1
        if reason:
            self.skipped[reason] += 1
        else:
            self.last_usable = time.time()
            self.last_instant = None if math.isnan(record.instant) else record.instant

    def write_down(
        self, record: Record, round_: int, observed: str, reason: str | None, z: float | None
    ) -> None:
        time, observed = (" ".join(text.splitlines()) for text in (record.time, observed))
        place = self.counts["read"], record.line or None, time, round_ if record.placed else None
        self._unwritten.append((*place, observed, reason, z))

    def flush(self) -> None:
        if self._unwritten:
            *columns, z = zip(*self._unwritten, strict=True)
            named = dict(zip(_COLUMNS, columns, strict=True))
            self.outputs[0].add(log_lines(named, np.array(z, float), self._units, False))
            self._unwritten = []

    def is_question(self, record: Record) -> bool:
        target = record.values.get(self.schema.target.name, 0)
        if self.schema.public:  # its rounds must not wait on what a cell holds
            return False
        return not record.reason and (target is None or target != target)

    def score(self, loss: float, miss: float) -> None:
        """`miss` is the squared error, or 1 for a wrong class."""
        count, *means = self._recent
        count = min(count + 1, RECENT_ROWS)
        moved = (mean + (new - mean) / count for mean, new in zip(means, (loss, miss), strict=True))
        self._recent = [count, *moved]

    def recent(self) -> tuple[float | None, float | None]:
        """The loss, and the RMSE or the share of wrong classes, over about the last 100 rows."""
        count, loss, miss = self._recent
        return (loss, miss if self.schema.labels else math.sqrt(miss)) if count else (None, None)

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        self.flush()
        own = {"lags": self.interpreter.encoder.state, "screen": self._screen.position()}
        kept = self.outputs[0].position() | {"recent": self._recent}
        return super().snapshot()[0] | own | kept, {}
