"""Steps a task with one site's rows, which come one at a time and want their answers at once.

The rounds know only a `Stepper`, and call it in this order:

    take(row) for each row ──► begin() ──► the engines' round ──► finish()

A plain one takes encoded samples, as in a rehearsal. `TableStepper` reads them from a table's
cells, and `series.SeriesStepper` puts readings in their places in time.
"""

import copy
import dataclasses
import enum
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.rules.layout import UNREADABLE
from saddlenet._data.rules.schema import Schema
from saddlenet._data.screen import Screen, bounds_of, without_codes
from saddlenet._engine.memory import restore_arrays
from saddlenet._engine.predictor import OwnPredictions, Predictor
from saddlenet._live.config import Config
from saddlenet._live.input.rows import Interpreter, Prediction, Record, Row, is_missing
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.linked import LinkedEngines
from saddlenet._live.site.outputs import OutputFile, RowLog, RowTally
from saddlenet._losses import Loss
from saddlenet._session.models import Models
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played, Task
from saddlenet._tasks.learning import Learning

T = TypeVar("T", bound=Task[Any])
Predict = Callable[[Mapping[str, object]], Prediction]
ALL_INDICES = "feature"  # LIBSVM's columns may be millions, so they share a range
_OWN = np.zeros(1, np.int64)


class Call(enum.Enum):
    """What a row asks of the rounds."""

    NONE = enum.auto()
    WAIT = enum.auto()  # it is in a round, but need not begin one: it is late, or lacks its target
    ROUND = enum.auto()


class Taken(NamedTuple):
    prediction: Prediction
    call: Call
    learned: bool = False


class Pile:
    """Rows that wait for the coming round."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._parts: list[tuple[Floats, Floats]] = []

    def put(self, features: Floats, targets: Floats) -> None:
        self._parts.append((features, targets))

    def clear(self) -> None:
        self._parts = []

    def chunk(self, round_: int) -> Chunk:
        parts = self._parts or [(np.zeros((0, self._width)), np.zeros(0))]
        features, targets = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
        return Chunk(round_ - 1, 1, np.array([0, len(targets)]), features, targets)


class Stepper(Generic[T]):
    knows_corrections = False  # whether a row may restate an earlier one, and then calls no round
    foresight = 0  # how many rounds past its next row it likes to be shown rows, by `foresee`

    def __init__(self, config: Config, task: T, widths: Sequence[int], stored: Header) -> None:
        """`widths` are those of the piles, and `stored` is the header of a `snapshot`, or empty."""
        self.config, self.task = config, task
        self.engines, self.piles = LinkedEngines(config, task.channels), list(map(Pile, widths))
        self.intakes = [channel.intake for channel in task.channels]
        self.blind = any(intake.blind for intake in self.intakes)
        self.tally = RowTally(**stored.get("tally", {}))
        self.outputs: list[OutputFile] = []

    def take(self, record: Record, round_: int) -> Taken:
        """`round_` is the coming one."""
        assert record.sample
        self.piles[0].put(record.sample.features, record.sample.target)
        return Taken(None, Call.ROUND)

    def foresee(self, record: Record) -> None:
        """A row that will be taken in its turn."""

    def restates(self, record: Record) -> bool:
        """Whether it would replace an earlier row of its time."""
        return False

    def glance(self, record: Record) -> Prediction:
        """The prediction for a row that is held back."""
        return None

    def end(self) -> int | None:
        """The rows have ended. Returns the round that its last ones now call for, if any."""

    def close_round(self, round_: int, later: bool) -> None:
        """The round can take no more rows. `later` says that a row of a later one has come."""

    def begin(self, round_: int) -> None:
        """Load the engines. After a restart amid a round, it is called for that round again."""
        self._batch = self.task.observe(self.piles[0].chunk(round_))
        self._before = self.engines.plays
        self.engines.load(self._batch.samples)

    def finish(self) -> None:
        played = zip(self._before, self.engines.plays, strict=True)
        self.task.issue(self._batch, [Played(before[None], last) for before, last in played])
        self.piles[0].clear()

    def join(self, rounds: int, models: Floats) -> None:
        """Go on from a neighbour's round and models: the site is new, or its clock was wrong."""
        self.engines.begin_at(rounds, models)

    def flush(self) -> None:
        """Write the lines of the rows that were taken."""
        for output in self.outputs:
            output.flush()

    def publish(self, now: float) -> float:
        """Write what is out of date. Returns the seconds until it has to be called again."""
        return math.inf

    def facts(self) -> Header:
        """For the status."""
        return self.tally.errors(False) | {"model": None}

    def forecasts(self) -> list[Header] | None:
        return None

    def is_stale(self, latest_row: int) -> bool:
        """Whether its forecasts' times have passed. The network's latest row is of that round."""
        return False

    def predicting(self) -> Predict:
        """A function of a row's cells, which later rows do not change."""
        raise NotImplementedError

    def snapshot(self) -> tuple[Header, Arrays]:
        arrays = self.engines.snapshot()
        for k, pile in enumerate(self.piles):
            rows = pile.chunk(0)
            arrays |= {f"pile{k}.features": rows.features, f"pile{k}.targets": rows.targets}
        return {"tally": dataclasses.asdict(self.tally)}, arrays

    def restore(self, arrays: Arrays, neighbours: Sequence[str]) -> None:
        """`neighbours` are those that it had then."""
        self.engines.resume(arrays, neighbours)
        for k, pile in enumerate(self.piles):
            pile.put(arrays[f"pile{k}.features"], arrays[f"pile{k}.targets"])


AnyStepper = Stepper[Any]


def screened_columns(schema: Schema) -> list[str]:
    numbers = [name for name in schema.needed if name in schema.numeric]
    return numbers + [ALL_INDICES] * (schema.indices is not None)


class TableStepper(Stepper[Learning]):
    """Each row is predicted and written down as it comes, and is learned in the coming round."""

    def __init__(
        self, config: Config, task: Learning, reader: Interpreter, folder: Path, stored: Header
    ) -> None:
        super().__init__(config, task, [reader.schema.dimension], stored)
        self._reader, self._schema = reader, reader.schema
        self._loss = task.channels[0].program.loss
        self._log = RowLog(folder, self._schema, stored.get("log", {}))
        self.outputs.append(self._log)
        self._screened = screened_columns(self._schema)
        self._bounds = bounds_of(self._screened, self._schema.valid)
        self._screen = Screen(1, len(self._screened), self._bounds, config.absurd_beyond)
        self._one_a_round = self.blind and any(each.lagged for each in self._schema.features)
        self._latest: int | None = stored.get("latest")  # the last round that had a row
        self._asked: float | None = stored.get("asked")  # that row's time, if it had no target
        self._said(np.zeros(self._schema.dimension))  # so that it is compiled, as is the next
        self._screen.clean(np.zeros((0, len(self._screened))), _OWN)

    def take(self, record: Record, round_: int) -> Taken:
        asks = is_missing(record.values.get(self._schema.target.name, 0)) and not record.reason
        call = Call.WAIT if asks and not self.blind else Call.ROUND
        row = record.sample or self._sample(self._in_turn(record))
        said = None if row.features is None else self._said(row.features)
        if row.features is not None and not row.reason:
            self.piles[0].put(row.features[None], np.array([row.target]))
            self.tally.waiting += 1
            if round_ > self._schema.warmup:
                self._score(row, said)
        self.tally.count(judged := dataclasses.replace(record, reason=row.reason))
        self._log.write_down(self.tally.read, judged, round_, row.observed, said)
        return Taken(self._prediction(said), call if record.placed else Call.NONE, not row.reason)

    def _in_turn(self, record: Record) -> Record:
        """A blind site with lags takes one row a round, so that a reading feeds few samples."""
        place = self.tally.read + 1 if record.round is None else record.round
        if record.placed:
            self.intakes[0].note(place)
        if record.round is None or not self._one_a_round:
            return record
        if self._latest is not None and place <= self._latest and record.instant != self._asked:
            return dataclasses.replace(record, values={}, reason="round had a row already")
        # A row with no target leaves its turn to the next of the same time, and lags skip it.
        asks = is_missing(record.values[self._schema.target.name])
        self._asked = record.instant if asks else None
        self._latest = place
        return record

    def _sample(self, record: Record) -> Row:
        """The screen goes by earlier rows, so it does not judge what a blind intake holds."""
        if not record.values:
            return Row(reason=record.reason)
        names, cells = self._cells(record)
        wild = _lost(names, cells, self._screen.clean(cells, _OWN.repeat(len(cells))))
        blanked = _lost(names, cells, without_codes(cells, self._bounds)) if self.blind else wild
        values = {**record.values, **dict.fromkeys(blanked, math.nan)}
        row = self._encoded(dataclasses.replace(record, values=values))
        if row.features is not None and not row.reason:
            place = self.tally.read + 1 if record.round is None else record.round
            self.intakes[0].hold(place, row.features[None], np.array([row.target]))
        if record.reason or not (wild or blanked) or any(map(is_missing, record.values.values())):
            return row
        name = (wild or blanked)[0]
        reason = f"absurd {name if name in self._screened else ALL_INDICES}"
        log_absurd(self.tally, record, name, reason)
        return dataclasses.replace(row, reason=reason)

    def _cells(self, record: Record) -> tuple[list[list[str]], Floats]:
        """The row as the screen takes it, and the names. LIBSVM's values each get a row."""
        names = [self._screened]
        if self._schema.indices is not None:
            others = [""] * (len(self._screened) - 1)
            names += [[*others, name] for name in record.values if name.isdecimal()]
        return names, np.array([[record.values.get(n, math.nan) for n in row] for row in names])

    def _encoded(self, record: Record) -> Row:
        try:
            return self._reader.row(record)
        except InputError:  # a LIBSVM row with a missing value
            return Row(reason=record.reason or UNREADABLE)

    def _said(self, features: Floats) -> Floats | None:
        """h·x, a score for each class, or an objective's own prediction."""
        with suppress(InputError):  # an objective need not make any
            return _predicted(self.task.predictor, features, self.engines.first.block.models)
        return None

    def _prediction(self, said: Floats | None) -> Prediction:
        return None if said is None else np.asarray(self._schema.prediction(said)).item()

    def _score(self, row: Row, said: Floats | None) -> None:
        loss, scale, y = self._loss, self._schema.target.scale, row.target
        if isinstance(loss, Loss) and said is not None:  # which may be the site's own mix
            paid = loss.value(float(said), y)
        else:
            paid = loss.value_at(self.engines.first.models[0], row.features, y)
        if classes := self._schema.classes:
            miss = float(self._prediction(said) != classes.label(np.array(y)))
        else:
            miss = math.nan if said is None else ((float(said) - y) * scale) ** 2
        self.tally.score(float(paid) * scale**loss.power, miss)

    def glance(self, record: Record) -> Prediction:
        if any(each.looks_back for each in self._schema.features):  # from a time not yet believed
            return None
        features = self._encoded(record).features
        return None if features is None else self._prediction(self._said(features))

    def join(self, rounds: int, models: Floats) -> None:
        super().join(rounds, models)
        if self._latest is not None and rounds < self._latest:  # no reading is a lag twice
            self._latest, self._reader.encoder.state = rounds, {}

    def predicting(self) -> Predict:
        reader, models = copy.copy(self._reader), self.engines.first.models
        reader.encoder = copy.copy(reader.encoder)
        predictor = self.task.frozen()

        def predict(cells: Mapping[str, object]) -> Prediction:
            with np.errstate(all="ignore"):
                features = reader.ask(cells)
                said = None if features is None else _predicted(predictor, features, models)
            return self._prediction(said)

        return predict

    def facts(self) -> Header:
        own, predictor = self.engines.first.models, self.task.predictor
        models = Models([self.config.site], own, self._schema, _predictor=predictor)
        return self.tally.errors(bool(self._schema.labels)) | {"model": models.coefficients(0)}

    def snapshot(self) -> tuple[Header, Arrays]:
        header, arrays = super().snapshot()
        header |= {"log": self._log.position(), "latest": self._latest, "asked": self._asked}
        header["own"] = isinstance(self.task.predictor, OwnPredictions) and self._loss.name
        arrays |= prefixed("screen", self._screen.snapshot())
        return header, arrays | prefixed("task", self.task.snapshot())

    def restore(self, arrays: Arrays, neighbours: Sequence[str]) -> None:
        super().restore(arrays, neighbours)
        ranges, own = self._screen.snapshot(), self.task.snapshot()
        restore_arrays(ranges, ranges | under("screen", arrays))
        restore_arrays(own, under("task", arrays) or own)  # --personal may be new


def log_absurd(tally: RowTally, record: Record, column: str, reason: str) -> None:
    if (count := tally.skipped.get(reason, 0) + 1) <= 20 or is_milestone(count):
        text = "Skipped %s: %s is %.8g, far outside all its earlier values (%d so far)."
        log.warning(text, record.place, column, record.values[column], count)


def _lost(names: list[list[str]], cells: Floats, kept: Floats) -> list[str]:
    return [names[row][column] for row, column in np.argwhere(np.isnan(kept) > np.isnan(cells))]


def _predicted(predictor: Predictor, features: Floats, models: Floats) -> Floats:
    return np.asarray(predictor.predict(features[None], _OWN, models)[0])
