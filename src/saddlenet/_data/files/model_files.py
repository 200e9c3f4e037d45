"""Comparator paths and constraints, as users give them: objects, text, or small tables.

Both speak of a model's `Coefficients`, which are named as in a run's models.csv and are in the
file's own units. A `ModelFile` has a column for each.
"""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, nearest_spelling, unknown
from saddlenet._base.limits import require_memory
from saddlenet._base.specs import parse
from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.files.reading import read_small_table
from saddlenet._data.rules.cells import CellRules, find_column, grouped_pattern
from saddlenet._data.rules.schema import Schema
from saddlenet._domains.constraints import (
    MAX_CONSTRAINTS,
    Constraint,
    Constraints,
    Linear,
    LinearRows,
    as_rows,
)
from saddlenet._streams.arrays import checked_path
from saddlenet._streams.base import Stream


class Coefficients:
    """A stream's coefficients by name. In the file's units a model x is `matrix @ x + offset`."""

    def __init__(self, dimension: int, schema: Schema | None = None) -> None:
        require_memory(16 * dimension**2, f"Naming {dimension:,} coefficients", "Give an array.")
        self.names = [f"x{k + 1}" for k in range(dimension)]
        self.matrix, self.offset = np.eye(dimension), np.zeros(dimension)
        if schema and schema.dimension == dimension:  # one weight for each column
            self.names = [*schema.columns, "intercept"]
            self.offset = _in_file_units(schema, self.offset)
            moved = [_in_file_units(schema, unit) - self.offset for unit in self.matrix]
            self.matrix = np.array(moved).T

    def place(self, name: str) -> int:
        found = find_column(name, self.names, "The model")
        if found is None:
            raise unknown("coefficient named", name, self.names)
        return found


def _in_file_units(schema: Schema, x: Floats) -> Floats:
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
        commas = any(re.search(r"\d,\d", c) and not thousands.fullmatch(c) for c in cells)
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


def _read_path(path: str, stream: Stream, dimension: int) -> Floats:
    coefficients = Coefficients(dimension, stream.description.schema)
    file = ModelFile(path, coefficients, ["round"])
    if absent := [name for k, name in enumerate(coefficients.names) if k not in file.given]:
        raise InputError(
            f"{path} has no column for {listed(absent, 5)}. A path gives whole models."
        )
    given = file.models() - coefficients.offset
    models = np.linalg.solve(coefficients.matrix, given.T).T.astype(np.float64)
    if (firsts := file.first_rounds()) is None:
        return models
    if firsts.min() != 1 or len(set(firsts)) < len(firsts):
        raise InputError(f"{path} must have a row for round 1, and no round twice.")
    order, every = np.argsort(firsts), np.arange(1, stream.rounds + 1)
    return models[order[np.searchsorted(firsts[order], every, "right") - 1]]


_RELATION = re.compile(r"<=|>=|≤|≥")
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
_ARRAYS = ("weights", "limits")


def listed_constraints(given: Any) -> list[Any]:
    """The word none takes a stream's own away, as an empty list does."""
    listed = given if isinstance(given, list | tuple) else [given]
    return [one for one in listed if not (one is None or (isinstance(one, str) and one == "none"))]


def as_constraints(
    given: Any,
    dimension: int,
    sites: Sequence[str],
    rounds: int | None,
    schema: Schema | None = None,
) -> Constraints | None:
    """`rounds` is None where the run's length is not known."""
    if given is None or isinstance(given, Constraints):
        return given
    listed = listed_constraints(given)
    if len(listed) > MAX_CONSTRAINTS:
        raise InputError(
            f"There are {len(listed):,} constraints, past the limit of {MAX_CONSTRAINTS:,}."
        )
    each: list[Constraint] = []
    for one in listed:
        text = os.fspath(one).strip() if isinstance(one, str | os.PathLike) else ""
        if _RELATION.search(text):
            each.append(_inequality(text, Coefficients(dimension, schema)))
        elif text and (os.path.isfile(text) or not re.search(r":\s*[^\W\d]", text)):
            each.append(_read(text, Coefficients(dimension, schema), sites))
        elif isinstance(one, Linear):
            _require_size(one, len(sites), rounds)
            each.append(as_rows(one, "linear", dimension))
        else:
            each.append(parse(one, Constraint, {"sum <= 1": Linear}))
    constraints = Constraints(tuple(each), dimension)
    constraints.require_sound(len(sites), rounds or 1)
    return constraints if each else None


def _require_size(linear: Linear, agents: int, rounds: int | None) -> None:
    for name, array in (("weights", linear.weights), ("limit", linear.limit)):
        given_rounds, given_agents = array.shape[:2]
        if given_agents not in (1, agents) or 1 < given_rounds < (rounds or 0):
            length = f" and {rounds:,} rounds" if rounds else ""
            raise InputError(
                f"Linear: {name} has {given_rounds:,} round(s) of {given_agents:,} agent(s), but "
                f"the run has {agents:,} agents{length}. The round's axis comes before the "
                "agent's, and either may have length 1."
            )


def _in_scaled_units(
    weights: Floats, limit: float | Floats, label: str, coefficients: Coefficients
) -> LinearRows:
    """The values of the constraint stay in the file's units."""
    linear = Linear(weights @ coefficients.matrix, limit - weights @ coefficients.offset)
    return as_rows(linear, label, len(coefficients.names))


def _inequality(text: str, coefficients: Coefficients) -> LinearRows:
    sides = _RELATION.split(text.replace("−", "-"))
    if len(sides) > 2:
        raise InputError(f"The constraint {text!r} has several inequalities. Give each on its own.")
    left, right = (_linear_form(side, text, coefficients) for side in sides)
    form = left - right if re.search("<=|≤", text) else right - left
    if not form[:-1].any():
        raise InputError(f"The constraint {text!r} names no coefficient, as x1 <= 2 does.")
    return _in_scaled_units(form[:-1], -form[-1], text, coefficients)


def _linear_form(side: str, text: str, coefficients: Coefficients) -> Floats:
    """The weight on each coefficient, and then the constant. `sum` leaves out an intercept."""
    names = sorted([*coefficients.names, "sum"], key=len, reverse=True)
    name = f"(?P<name>{'|'.join(map(re.escape, names))})"
    times = rf"(?:(?P<times>{_NUMBER})\s*+\*?\s*+)?"
    term = rf"\s*+(?P<sign>[+-]?)\s*+(?:{times}{name}|(?P<plain>{_NUMBER}))"
    pattern, form = re.compile(term + r"\s*(?=[+-]|$)", re.I), np.zeros(len(names))
    at = 0
    while at < len(side) or not at:
        if not (found := pattern.match(side, at)):
            word = re.split(r"[\s*+-]+", side[at:].lstrip(" +-*0123456789."))[0]
            close = nearest_spelling(word, names)
            raise InputError(
                f"The constraint {text!r} cannot be read at {side[at:].strip()!r}. Write a sum of "
                f"terms such as 2*{coefficients.names[0]}, with points in decimals."
                + (
                    f" {unknown('coefficient named', word, names)}"
                    if word and close != word
                    else ""
                )
            )
        factor = float(found["sign"] + (found["times"] or found["plain"] or "1"))
        if found["plain"]:
            form[-1] += factor
        elif found["name"].lower() == "sum" and "sum" not in coefficients.names:
            form[:-1] += factor * np.not_equal(coefficients.names, "intercept")
        else:
            form[coefficients.place(found["name"])] += factor
        at = found.end()
    return form


def _read(path: str, coefficients: Coefficients, sites: Sequence[str]) -> LinearRows:
    """One constraint. A row holds for its site, or for all, from its round until a later row's."""
    if not os.path.isfile(path):
        raise InputError(
            f"The constraint {path!r} is no file and no inequality. Write one with <= or >=, as "
            "in 'x1 + 2*x2 <= 3', or name a file, or a class as module:Class."
        )
    file = ModelFile(path, coefficients, ["site", "round", "limit"])
    if (at := file.places["limit"]) is None or not file.given:
        raise InputError(
            f"{path} needs a column named limit, and one for each coefficient that counts, such "
            f"as {coefficients.names[0]}."
        )
    values = np.column_stack([file.models(blank=0.0), file.numbers(at)])
    firsts = file.first_rounds()
    firsts = np.ones(len(values)) if firsts is None else firsts
    at, numbers = file.places["site"], {name: agent for agent, name in enumerate(sites)}
    named = ["" if at is None else row[at] for row in file.rows]
    if stray := [name for name in named if name and name not in numbers]:
        raise InputError(f"{path}: {unknown('site', stray[0], sites)}")
    if len(set(zip(named, firsts, strict=True))) < len(named):
        raise InputError(
            f"{path} has two rows for one site and round. A file holds one constraint: give each "
            "a file of its own."
        )
    shape = int(firsts.max()), len(sites) if any(named) else 1
    require_memory(32 * shape[0] * shape[1] * values.shape[1], path, "Use fewer rounds in it.")
    # Where no row holds, the constraint is 0 ≤ 0. In one round, a site's row beats one for all.
    order = np.lexsort((np.not_equal(named, ""), firsts))
    ranks = np.zeros(shape, np.int64)
    for rank, row in enumerate(order, 1):
        ranks[int(firsts[row]) - 1, numbers[named[row]] if named[row] else slice(None)] = rank
    table = np.vstack([np.zeros(values.shape[1]), values[order]])[np.maximum.accumulate(ranks)]
    return _in_scaled_units(table[..., :-1], table[..., -1], os.path.basename(path), coefficients)


def stored_constraints(constraints: Constraints | None) -> tuple[list[Any], Arrays]:
    """Plain values and arrays, so that a checkpoint or a rank needs none of the files."""
    values: list[Any] = []
    arrays: Arrays = {}
    for place, one in enumerate(constraints.each if constraints else ()):
        if isinstance(one, LinearRows):
            plain = dataclasses.asdict(one)
            arrays |= prefixed(f"constraint{place}", {name: plain.pop(name) for name in _ARRAYS})
        values.append(plain if isinstance(one, LinearRows) else one.spec)
    return values, arrays


def restored_constraints(values: Sequence[Any], arrays: Arrays) -> list[Any]:
    return [
        one if isinstance(one, str) else LinearRows(**one, **under(f"constraint{place}", arrays))
        for place, one in enumerate(values)
    ]
