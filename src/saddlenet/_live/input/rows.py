"""A site's rows, from lines or named cells to samples with their rounds.

A `RowSource` gives `Record`s, which the `Interpreter` reads from a row's cells alone. When a
record's turn comes, the interpreter encodes it as a `Row`, with the lags of those before it.
"""

import copy
import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Header
from saddlenet._base.types import Floats
from saddlenet._data.rules.cells import cell_of, to_text
from saddlenet._data.rules.encoder import RowEncoder
from saddlenet._data.rules.layout import (
    NO_TIME,
    TOTAL,
    UNREADABLE,
    LineError,
    LineReader,
    libsvm_cells,
)
from saddlenet._data.rules.schema import Schema
from saddlenet._live.config import Config
from saddlenet._live.input.lines import Lines
from saddlenet._live.input.posted import Inbox
from saddlenet._live.log import is_milestone, log

CLOSED = "closed time"
BEFORE_START = "is before round 1. If it is right, deploy with an earlier --first-time"
_IN_THE_CONFIG = "in `missing` under [input], where `decimal` sets the decimal mark"
Prediction = float | str | None  # a number, a class, or none where a feature is missing


def is_missing(value: object) -> bool:
    return value is None or value != value


@dataclass(frozen=True)
class Row:
    """A record as a sample."""

    observed: str = ""  # the target, in the file's units
    features: Any = None
    target: Any = math.nan
    reason: str | None = None  # why it cannot be learned from


@dataclass(frozen=True)
class Record:
    """What a row's cells say, whatever came before it."""

    line: int = 0  # in its file
    time: str = ""
    instant: float = math.nan
    round: int | None = None  # by its time
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # see RowEncoder.read
    reason: str | None = None  # why it is to be skipped
    sample: Row | None = None  # in place of values, where it comes encoded
    is_blank: bool = False  # at a site that forecasts: it has no reading, so it calls no round

    def is_after(self, round_: int) -> bool:
        """Whether that round must be over before it is taken."""
        return (self.round or 0) > round_ and not self.is_blank

    @property
    def placed(self) -> bool:
        """Whether it is in a round, as is a row with only a value missing."""
        return bool(self.values or self.sample)

    @property
    def place(self) -> str:
        """For the log."""
        at = f" at {self.time:.60}" if self.time else ""
        return f"line {self.line}" if self.line else f"the row{at}"

    def to_json(self) -> Header:
        row = self.sample
        features = None if row is None or row.features is None else row.features.tolist()
        return vars(self) | {"sample": row and vars(row) | {"features": features}}

    @classmethod
    def from_json(cls, values: Header) -> "Record":
        if row := values["sample"]:
            row = Row(**row | {"features": row["features"] and np.array(row["features"])})
        return cls(**{**values, "sample": row})


class RowSource:
    """Where an agent's rows come from. This one has none, as at a relay."""

    ended = True
    watch: tuple[int, ...] = ()
    settle = 0.0  # seconds to wait for more rows of a round that has some

    def next(self) -> Record | None:
        """None when no row is there yet."""
        return None

    def awaits(self, record: Record) -> bool:
        """Whether the row's giver is still waiting for its prediction.

        A checkpoint leaves such a row out, since the giver will take it for lost and give it again.
        """
        return False

    def answer(self, record: Record, prediction: Prediction) -> None:
        pass

    def position(self) -> Header:
        """For a checkpoint, after which `saved` is called."""
        return {}

    def saved(self) -> None:
        pass


class Interpreter:
    def __init__(self, config: Config, lags: Header | None = None) -> None:
        schema, given = Schema.from_json(config.columns), config.input
        if given.decimal not in ("", ".", ","):
            raise InputError(f"input.decimal is {given.decimal!r}, but it must be '.' or ','.")
        rules = dataclasses.replace(schema.rules, missing=given.missing)
        if given.decimal:
            rules = dataclasses.replace(rules, decimal=given.decimal, grouped=True)
        valid = tuple(valid for valid in schema.valid if valid.site in ("", config.site))
        self.schema = dataclasses.replace(schema, rules=rules, valid=valid)
        self._site, self._site_column = config.site, given.site_column
        self._outline = config.forecast
        self._own_column = config.site if schema.wide else schema.target.name
        if not config.forecast and (dimension := schema.dimension) != config.method.dimension:
            raise InputError(
                f"The config's columns make {dimension} weights, but its method has "
                f"{config.method.dimension}. To change them, run `saddlenet deploy` again."
            )
        self.clock, self.encoder = config.clock, RowEncoder(self.schema, lags, config.clock)
        self._times = dataclasses.replace(self.clock.rules, decimal=rules.decimal)

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([self._own_column, *self.schema.needed[1:], *self.clock.columns]))

    def read(self, cells: Mapping[str, object], line: int = 0) -> Record:
        """Raises InputError, with nothing changed, where a cell cannot be read."""
        times = [to_text(cell_of(cells, name)) for name in self.clock.columns]
        absent = any(text.lower() in self.schema.rules.missing_words for text in times)
        if absent or (times and re.fullmatch(TOTAL, times[0])):
            return Record(line, reason=NO_TIME)
        instant, round_ = self._time(times) if times else (math.nan, None)
        if round_ is not None and self.clock.is_closed(instant):
            return Record(line, " ".join(times), instant, reason=CLOSED)
        values, reason = self._values(cells)
        missing, blind = is_missing(values[self.schema.target.name]), self.schema.public
        # At a blind site only a plan may go without a round.
        blank = self.is_plan(cells) if blind else missing and bool(self._outline)
        if self._times.timezone and not (blank if blind else missing):
            self.encoder.note_time(instant)
        return Record(line, " ".join(times), instant, round_, values, reason, is_blank=blank)

    def is_plan(self, cells: Mapping[str, object]) -> bool:
        """Whether it has a known column's value, and no target."""
        known, text = self._outline.known if self._outline else (), self.schema.rules.text
        planned = any(text(cell_of(cells, name, needed=False)) for name in known)
        return planned and text(self._target_cell(cells)) is None

    def _target_cell(self, cells: Mapping[str, object]) -> object:
        own = cell_of(cells, self._own_column, needed=False)
        return cell_of(cells, self.schema.target.name, needed=False) if own is None else own

    def check(self, cells: Mapping[str, object], last_round: int) -> None:
        """Raises InputError for a posted row that a file's reader would skip. Changes nothing."""
        site = LineReader("", (), site=self._site_column).site_of(cells)
        if site and site != self._site:
            raise InputError(
                f"Column {self._site_column!r} has {site[:80]!r}, but this agent is "
                f"{self._site!r}. Send the row to its own site."
            )
        aside = copy.copy(self)
        aside.encoder = copy.copy(self.encoder)
        record, times = aside.read(cells), ",".join(self.clock.columns)
        if record.reason == NO_TIME:
            raise InputError(f"Column {times!r} has no time. Each row needs its own.")
        if record.reason == CLOSED:
            raise InputError(
                f"Column {times!r} has {record.time!r}, but the rounds skip {self.clock.closed}."
            )
        if (record.round or 0) > last_round:
            raise InputError(
                f"Column {times!r} has {record.time!r}, which is too far ahead. If it is right, "
                "deploy with a later --first-time."
            )
        if self._outline and (record.round or 0) < 1:
            raise InputError(f"Column {times!r} has {record.time!r}, which {BEFORE_START}.")
        # A plan or a question may leave its target out, but not beside a column that may be it.
        used = [*self.needed, self.schema.target.name, *self._site_column.split(",")]
        names = {to_text(name).casefold() for name in cells}
        targets = {self._own_column.casefold(), self.schema.target.name.casefold()}
        if names.isdisjoint(targets) and names - {name.casefold() for name in used}:
            raise InputError(f"There is no column {self._own_column!r}. For no value, send null.")
        self.require_numbers(cells)

    def require_numbers(self, cells: Mapping[str, object]) -> None:
        """A private site's `read` takes text among numbers as missing, and does not complain."""
        for name in filter(self.schema.numeric.__contains__, self.schema.needed):
            own = self._own_column if name == self.schema.target.name else name
            self.schema.rules.number(cell_of(cells, own, needed=False), own)

    def _time(self, cells: list[str]) -> tuple[float, int]:
        try:
            instant, aware = self._times.read(cells)
            instant = instant if aware else self._times.unfolded(instant, self.encoder.recent_times)
            return instant, int(self.clock.round_at(instant))
        except (ValueError, OverflowError) as error:
            remedy = (
                "Write ISO 8601, or set date_format under [clock] to day-first, month-first, unix "
                "or a pattern such as '%d/%m/%Y %H:%M'."
            )
            raise InputError(
                f"Column {','.join(self.clock.columns)!r} has {' '.join(cells)[:80]!r}, which is "
                "not a time that this agent reads. "
                + (str(error) if isinstance(error, InputError) else remedy)
            ) from None

    def _values(
        self, cells: Mapping[str, object], asking: bool = False
    ) -> tuple[dict[str, Any], str | None]:
        if self.schema.wide:
            cells = {**cells, self.schema.target.name: self._target_cell(cells)}
        return self.encoder.only_valid(self.encoder.read(cells, asking))

    def row(self, record: Record) -> Row:
        """The record as a sample. It joins the history that lags are taken from."""
        if not record.values:
            return Row(reason=record.reason)
        features, target, reason = self.encoder.encode(record.values, record.instant)
        observed = to_text(record.values[self.schema.target.name]) * math.isfinite(target)
        return Row(observed, features, target, record.reason or reason)

    def time_of(self, cells: Mapping[str, object]) -> tuple[float, int | None]:
        """A question's instant and round. It need have no time."""
        times = [to_text(cell_of(cells, name, needed=False)) for name in self.clock.columns]
        return self._time(times) if any(times) else (math.nan, None)

    def ask(self, cells: Mapping[str, object]) -> Floats | None:
        """The features for the row's own time, or with none for the next round. Changes nothing."""
        timed = any(feature.looks_back for feature in self.schema.features)
        values, invalid = self._values(cells, asking=True)
        instant = self.time_of(cells)[0] if timed else math.nan
        return None if invalid else self.encoder.encode(values, instant, remember=False)[0]


class PostedRows(RowSource):
    """They were checked as they came, but the config may have changed since."""

    def __init__(self, inbox: Inbox, interpreter: Interpreter) -> None:
        self._inbox, self._interpreter = inbox, interpreter

    def next(self) -> Record | None:
        if (posted := self._inbox.next()) is None:
            return None
        try:
            return self._interpreter.read(posted.cells)
        except InputError as error:
            log.warning("Skipped posted row %d. %s", posted.number, error)
            return Record(reason=UNREADABLE)


class TextRows(RowSource):
    """From lines of CSV or LIBSVM. Once one has been read, a bad line is only skipped."""

    settle = 0.25

    def __init__(
        self, lines: Lines, config: Config, interpreter: Interpreter, stored: Header
    ) -> None:
        self._lines, self._interpreter, self._given = lines, interpreter, config.input
        self._site, self.watch = config.site, lines.watch
        self._blind = interpreter.schema.public
        site, time = config.input.site_column, config.clock.columns
        self._reader = LineReader(
            lines.name, interpreter.needed, site=site, time=time, blind=self._blind
        )
        self._unreadable = self._strangers = self._worded = 0
        self._any_read: bool = stored.get("any_read", False)
        if stored.get("header"):
            self._reader.use(stored["header"], stored["delimiter"])
        try:
            plain = "a\n".encode(self._given.encoding).endswith(b"a\n")
        except LookupError:
            plain = False
        if not plain or len(self._given.delimiter) > 1:
            raise InputError(
                "Under [input], the delimiter must be one character, and the encoding one that "
                "extends ASCII, such as utf-8 or cp1252."
            )

    @property
    def ended(self) -> bool:  # type: ignore[override]
        return self._lines.ended

    def next(self) -> Record | None:
        lines, interpreter = self._lines, self._interpreter
        while (line := lines.next()) is not None:
            try:
                text = line.decode(self._given.encoding, "replace" if self._blind else "strict")
            except UnicodeError:
                return self._skip(f"It is not {self._given.encoding}. Set encoding under [input].")
            text = text.removeprefix("\ufeff").rstrip("\r\n")
            if not ((self._blind or text.strip()) and self._is_below_header(text)):
                continue
            try:
                if cells := self._cells(text):
                    record = interpreter.read(cells, lines.number)
                    self._any_read = True
                    if self._blind and any(map(is_missing, record.values.values())):
                        self._log_any_text(cells)
                    return record
            except LineError as error:
                lines.head_is_whole = True
                return self._skip(str(error), error.reason)
            except InputError as error:
                return self._skip(str(error).replace("with --missing", _IN_THE_CONFIG))
        if lines.ended:
            self._reader.require_header()
        return None

    def _log_any_text(self, cells: Mapping[str, object]) -> None:
        """Or a wrong decimal mark would lose every row, with no word of why."""
        try:
            self._interpreter.require_numbers(cells)
        except InputError as error:
            self._worded += 1
            if is_milestone(self._worded):
                why = str(error).replace("with --missing", _IN_THE_CONFIG)
                text = "Took text in line %d as missing (%d so far). %s"
                log.warning(text, self._lines.number, self._worded, why)

    def _is_below_header(self, text: str) -> bool:
        if self._lines.head_is_whole or self._interpreter.schema.indices is not None:
            return True
        return not self._reader.takes_as_head(text, self._given.delimiter, self._given.columns)

    def _cells(self, text: str) -> dict[str, str] | None:
        schema = self._interpreter.schema
        cells = self._reader.cells(text) if schema.indices is None else libsvm_cells(text)
        self._lines.head_is_whole |= bool(cells)
        if cells and (site := self._reader.site_of(cells)) not in (None, self._site):
            self._strangers += 1
            if self._strangers == 1:
                log.warning("Passing over the rows of other sites, such as %.80r.", site)
            return None
        return cells

    def _skip(self, why: str, reason: str = UNREADABLE) -> Record:
        where = f"{self._lines.name}, line {self._lines.number}"
        if not self._any_read:  # the config is the likelier fault, and skipping would lose all rows
            raise InputError(f"{where}: {why}")
        self._unreadable += 1
        if self._unreadable <= 5 or is_milestone(self._unreadable):
            log.warning("Skipped %s (%d so far). %s", where, self._unreadable, why)
        return Record(self._lines.number, reason=reason)

    def position(self) -> Header:
        layout = {"delimiter": self._reader.delimiter, "header": self._reader.header}
        return self._lines.position() | layout | {"any_read": self._any_read}

    def saved(self) -> None:
        self._lines.saved()
