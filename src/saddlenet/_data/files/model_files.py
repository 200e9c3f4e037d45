"""Small tables with a column for each coefficient of a model: comparator paths, and constraints.

The columns are named as in a run's models.csv, and are in the file's own units.
"""

import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._base.limits import require_memory
from saddlenet._base.types import Floats
from saddlenet._data.files.reading import read_small_table
from saddlenet._data.rules.cells import CellRules, find_column, grouped_pattern
from saddlenet._streams.arrays import checked_path
from saddlenet._streams.base import Stream


class Coefficients:
    """A stream's coefficients by name. In the file's units a model x is `matrix @ x + offset`."""

    def __init__(self, dimension: int, schema: Any = None) -> None:
        require_memory(16 * dimension**2, f"Naming {dimension:,} coefficients", "Give an array.")
        self.names = [f"x{k + 1}" for k in range(dimension)]
        self.matrix, self.offset = np.eye(dimension), np.zeros(dimension)
        if schema:
            self.names = [*schema.columns, "intercept"]
            self.offset = _in_file_units(schema, self.offset)
            moved = [_in_file_units(schema, unit) - self.offset for unit in self.matrix]
            self.matrix = np.array(moved).T

    def place(self, name: str) -> int:
        found = find_column(name, self.names, "The model")
        if found is None:
            raise unknown("coefficient named", name, self.names)
        return found


def _in_file_units(schema: Any, x: Floats) -> Floats:
    model = schema.in_file_units(x)
    named = model["coefficients"]
    return np.array([*(named.get(name, 0.0) for name in schema.columns), model["intercept"]])


class ModelFile:
    """`own` are the columns that are no coefficients."""

    def __init__(self, path: str, coefficients: Coefficients, own: Sequence[str]) -> None:
        self.path, (self.header, self.rows) = path, read_small_table(path)
        if not self.rows:
            raise InputError(f"{path} has a header but no rows. Give at least one.")
        self.places = {name: find_column(name, self.header, path) for name in own}
        given = [at for at in range(len(self.header)) if at not in self.places.values()]
        try:
            self.given = {coefficients.place(self.header[at]): at for at in given}
        except InputError as error:
            raise InputError(f"{path}: {error} It may also have: {listed(own)}.") from None
        if len(self.given) < len(given):
            raise InputError(f"{path} has two columns for one coefficient. Keep one.")
        thousands = re.compile(grouped_pattern("."))
        cells = (row[at] for row in self.rows for at in range(len(self.header)))
        commas = any(re.fullmatch(r"\S*\d,\d\S*", c) and not thousands.fullmatch(c) for c in cells)
        self._rules, self._size = CellRules(decimal="," if commas else "."), len(coefficients.names)

    def numbers(self, at: int, blank: float | None = None) -> Floats:
        values = []
        for line, row in enumerate(self.rows, 1):
            value = self._rules.parse(row[at]) if row[at] else blank
            if value is None or not math.isfinite(value):
                raise InputError(
                    f"{self.path}: row {line} has {row[at]!r} under {self.header[at]}, but it must "
                    "be a finite number, with no marks for thousands."
                )
            values.append(value)
        return np.array(values)

    def models(self, blank: float | None = None) -> Floats:
        """A row of p numbers for each row. A coefficient with no column is 0."""
        values = np.zeros((len(self.rows), self._size))
        for place, at in self.given.items():
            values[:, place] = self.numbers(at, blank)
        return values

    def first_rounds(self) -> Floats | None:
        """The round, from 1, from which each row holds."""
        if (at := self.places["round"]) is None:
            return None
        rounds = self.numbers(at, blank=1.0)
        if (wrong := rounds[(rounds < 1) | (rounds % 1 != 0)]).size:
            raise InputError(f"{self.path} has round {wrong[0]:g}. Rounds are 1, 2, 3 and so on.")
        return rounds


def as_path(path: Any, stream: Stream, dimension: int) -> Floats | None:
    """A comparator for each round, (T, p), from an array, a function of the round or a file."""
    if path is None:
        return None
    if isinstance(path, str | os.PathLike):
        path = _read_path(os.fspath(path), stream, dimension)
    elif callable(path):
        path = [path(round_) for round_ in range(1, stream.rounds + 1)]
    return checked_path(path, stream.rounds, dimension)


def _read_path(path: str, stream: Stream, dimension: int) -> Any:
    schema = stream.description.schema if dimension == stream.dimension else None
    coefficients = Coefficients(dimension, schema)
    file = ModelFile(path, coefficients, ["round"])
    if absent := [name for k, name in enumerate(coefficients.names) if k not in file.given]:
        raise InputError(
            f"{path} has no column for {listed(absent, 5)}. A path gives whole models."
        )
    given = file.models() - coefficients.offset
    models: Any = np.linalg.solve(coefficients.matrix, given.T).T
    if (firsts := file.first_rounds()) is None:
        return models
    if firsts.min() != 1 or len(set(firsts)) < len(firsts):
        raise InputError(f"{path} must have a row for round 1, and no round twice.")
    order, every = np.argsort(firsts), np.arange(1, stream.rounds + 1)
    return models[order[np.searchsorted(firsts[order], every, "right") - 1]]
