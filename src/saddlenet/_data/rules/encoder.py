"""Encoding one site's rows as they come, with the same result as loading them as a table."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Header
from saddlenet._base.types import Array, Floats
from saddlenet._data.rules.cells import blank_invalid, cell_of, to_text
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.history import History, LookBack, RowColumns
from saddlenet._data.rules.schema import OTHER_CLASS, Column, Schema

Value = float | str | None  # a missing number is NaN, and missing text None
_MARKS = ""  # the state's key for all but the held columns: their rows' times, and some counts
_SLACK = 200  # rows that may be late, or be asked about ahead of time
_LONG_AGO = -1e17  # the time of rows that release 1 held, which kept none


class RowEncoder:
    """`state` holds the recent rows as JSON values. It is replaced, and never changed in place."""

    def __init__(
        self, schema: Schema, state: Mapping[str, Any] | None = None, clock: Clock | None = None
    ) -> None:
        self.schema, self._clock = schema, clock if clock and clock.columns else None
        self.state: Header = dict(state or {})
        self._text = set(schema.needed) - schema.numeric
        self._own = {feature.name for feature in schema.features if not feature.lagged}
        looking = [feature for feature in schema.features if feature.looks_back]
        self._history = History(looking, slack=_SLACK)
        if clock := self._clock:
            bins = clock.length if clock.binned else None
            self._history = History(looking, clock.rules.zone, bins, clock.moment_of, _SLACK)

    @property
    def recent_times(self) -> list[float]:
        """The last two that were noted, by which a repeated hour is told from its first."""
        return list(self.state.get(_MARKS, {}).get("recent", []))

    @property
    def filled(self) -> dict[str, int]:
        """By feature, the cells that were carried forward into usable rows."""
        return dict(self.state.get(_MARKS, {}).get("filled", {}))

    def note_time(self, instant: float) -> None:
        self._mark(recent=[*self.recent_times[-1:], instant])

    def _mark(self, **marks: object) -> None:
        self.state = self.state | {_MARKS: self.state.get(_MARKS, {}) | marks}

    def read(self, row: Mapping[str, object], asking: bool = False) -> dict[str, Value]:
        """The values of the columns that are used. A missing one is NaN, or None for text.

        A question needs no column that is only lagged.
        """
        schema, rules = self.schema, self.schema.rules
        values: dict[str, Value] = {}
        for name in schema.needed:
            cell = cell_of(row, name, name in self._own if asking else name != schema.target.name)
            if name in self._text:
                values[name] = rules.text(cell)
            else:  # a private row keeps its place, whatever it holds
                values[name] = rules.number(rules.value(cell) if schema.public else cell, name)
        if schema.indices is not None:
            named = ((to_text(key), cell) for key, cell in row.items())
            values |= {n: rules.number(cell, n) for n, cell in named if n.isdecimal()}
        return values

    def only_valid(self, values: dict[str, Value]) -> tuple[dict[str, Value], str | None]:
        """Those values with the invalid ones missing, and the reason if there is one."""
        if not (schema := self.schema).valid:
            return values, None
        arrays = {name: self._array(name, [value]) for name, value in values.items()}
        outside = blank_invalid(schema.valid, arrays, schema.learned, lambda site: True)
        reasons = (valid.reason for valid, rows in zip(schema.valid, outside, strict=True) if rows)
        kept = {name: cells.item() for name, cells in arrays.items()}
        return {name: None if v == "" else v for name, v in kept.items()}, next(reasons, None)

    def encode(
        self, values: Mapping[str, Value], instant: float = math.nan, *, remember: bool = True
    ) -> tuple[Floats | None, float, str | None]:
        """The features, the scaled target, and why the row cannot be learned from, if so.

        A row that lacks only its target still has features, so that it can be predicted.
        With `remember=False` the row does not join the history, and must not be further ahead
        than its lags reach.
        """
        schema = self.schema
        target, reason = self._target(values[schema.target.name])
        if schema.indices is not None:
            return self._indexed(values, schema.indices), target, reason
        cells = {f: self._array(f.name, [values[f.name]]) for f in schema.features if not f.lagged}
        carried: list[str] = []
        if self._history.features and remember:
            found = self._remember(values, instant)
            cells |= found.cells
            carried = [feature.title for feature, filled in found.filled.items() if filled[0]]
        elif self._history.features:
            cells |= self._ask(values, instant)
        for feature in schema.features:
            if (cell := cells[feature][0]) == "" or cell != cell:
                return None, target, reason or feature.absence
        if carried and not reason:
            self._mark(filled=dict(Counter(self.filled) + Counter(carried)))
        return schema.encode([cells[feature] for feature in schema.features], 1)[0], target, reason

    def _target(self, value: Value) -> tuple[float, str | None]:
        schema = self.schema
        if value is None or value != value:
            return math.nan, schema.target.absence
        if schema.classes is None:
            return schema.scaled_target(value), None
        target = schema.classes.target(value)
        return target, OTHER_CLASS if math.isnan(target) else None

    def _array(self, name: str, values: list[Value]) -> Array:
        if name in self._text:
            return np.array([value if isinstance(value, str) else "" for value in values], object)
        return np.array(values, float)

    def _series(
        self, instants: ArrayLike, answered: ArrayLike, values: Mapping[str, list[Value]]
    ) -> RowColumns:
        instants = np.array(instants, float)
        moments = instants.copy()
        if (real := instants > _LONG_AGO).any():
            moments[real] = self._history.moment_of(instants[real])
        columns = {name: self._array(name, values[name]) for name in self._history.names}
        return RowColumns(
            np.zeros(len(instants), int), instants, moments, np.array(answered, bool), columns
        )

    def _held(self) -> RowColumns:
        state, names = self.state, self._history.names
        count = max(len(state.get(name, ())) for name in names)
        marks = state.get(_MARKS, {})
        instants = marks.get("instants", _LONG_AGO - 1024.0 * np.arange(count)[::-1])
        values = {n: [None] * (count - len(state.get(n, []))) + state.get(n, []) for n in names}
        return self._series(instants, marks.get("answered", [True] * count), values)

    def _remember(self, values: Mapping[str, Value], instant: float) -> LookBack:
        answered = (target := values[self.schema.target.name]) is not None and target == target
        row = self._series([instant], [answered], {name: [v] for name, v in values.items()})
        found = self._history.look_back(self._held(), row)
        self.state = self.state | {name: _plain(cells) for name, cells in found.held.values.items()}
        self._mark(instants=_plain(found.held.instant), answered=found.held.answered.tolist())
        return found

    def _ask(self, values: Mapping[str, Value], instant: float) -> dict[Column, Array]:
        """Without a time, the question is about the round after the last row."""
        held, clock, ahead = self._held(), self._clock, 1
        answers = held.instant[held.answered & (held.instant > _LONG_AGO)]
        instants = [instant]
        if clock and len(answers):
            last = clock.round_at(answers[-1])
            if math.isnan(instant):
                instants = [instant := max(clock.instant_at(last + 1), held.instant[-1])]
            ahead = int(clock.round_at(instant) - last)
            # Plain lags count rows, so the rounds in between get blank ones.
            between = min(ahead - 1, max(feature.lag for feature in self._history.features))
            rounds = clock.round_at(instant) - np.arange(max(between, 0), 0, -1)
            absent = rounds[
                ~np.isin(rounds, clock.round_at(held.instant[held.instant > _LONG_AGO]))
            ]
            instants = [*clock.instant_at(absent), instant]
        blanks = [None] * (len(instants) - 1)
        own = {name: [*blanks, value] for name, value in values.items()}
        found = self._history.look_back(held, self._series(instants, [False] * len(instants), own))
        cells = {feature: column[-1:] for feature, column in found.cells.items()}
        if ahead > 1 and (unknown := [f for f in cells if f.lagged and np.isnan(cells[f][0])]):
            raise InputError(
                f"That time is {ahead:,} rounds after the last reading, and {unknown[0].title} is "
                "not known for it. Ask about an earlier time, or deploy with --ahead."
            )
        return cells

    def _indexed(self, values: Mapping[str, Value], indices: range) -> Floats:
        features = np.zeros(self.schema.dimension)
        features[-1] = 1.0
        for name, value in values.items():
            if name.isdecimal() and len(name) < 20 and int(name) in indices:
                features[int(name) - indices.start] = value
        if np.isnan(features).any():
            raise InputError(
                "A LIBSVM row has no missing values. Leave out the features that are 0."
            )
        return features


def _plain(cells: Array) -> list[Value]:
    return [cell if cell == cell else None for cell in cells.tolist()]
