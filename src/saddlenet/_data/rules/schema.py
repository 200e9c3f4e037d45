"""What the warm-up freezes: how a row becomes features, and a model becomes the file's units.

A `Schema` is a target and features, each a `Column`, with the `Classes` where it classifies.
"""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.formats import Format, typed
from saddlenet._base.storage import Header
from saddlenet._base.types import Array, Floats
from saddlenet._data.rules.cells import CellRules, ValidRange, as_label, to_text
from saddlenet._data.rules.lengths import Length

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# 2 added lags by time, fill, valid ranges and wide tables; 3, words that are not missing,
# and more than two classes.
FORMAT = Format("columns", {2: [], 3: []})
Features: TypeAlias = "Floats | csr_array"  # a row for each sample
WIDE_TARGET = "value"
DENSE_UP_TO = 32  # LIBSVM features; wider rows are sparse
OTHER_CLASS = "another class"


@dataclass(frozen=True)
class Column:
    """A column of the table, or its value `lag` rows or a `span` of time earlier."""

    name: str
    lag: int = 0
    mean: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] | None = None  # None for numbers
    span: str = ""
    fill: str = ""  # for how many rows, or how long, a value is carried over missing ones

    @property
    def lagged(self) -> bool:
        return bool(self.lag or self.span)

    @property
    def looks_back(self) -> bool:
        return self.lagged or bool(self.fill)

    @cached_property
    def span_length(self) -> Length | None:
        return Length.parse(self.span, "--lags") if self.span else None

    @cached_property
    def fill_length(self) -> Length | None:
        return Length.parse(self.fill, "--fill") if self.fill else None

    @property
    def needs_dates(self) -> bool:
        return any(length and length.unit for length in (self.span_length, self.fill_length))

    @property
    def title(self) -> str:
        return f"{self.name}[-{self.span or self.lag}]" if self.lagged else self.name

    @property
    def encoded(self) -> list[str]:
        if self.categories is None:
            return [self.title]
        return [*(f"{self.name}={value}" for value in self.categories), f"{self.name} (other)"]

    @property
    def absence(self) -> str:
        """Why a row without this value is skipped."""
        return f"missing {self.title}"

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.categories or ())}


@dataclass(frozen=True)
class Classes:
    """Two sides, whose targets are −1 and +1, or `names`, whose targets are their places.

    A side that is None takes every label but the other side's. Sides with names are 0 and 1.
    """

    negative: str | None = None
    positive: str | None = None
    rest: str | None = None  # what to call that side, where the table had one such label
    names: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        rest = self.rest or f"not {self.positive or self.negative}"
        return self.names or (self.negative or rest, self.positive or rest)

    def target(self, cell: str | float) -> float:
        """NaN for a label that is in no class."""
        label, sides = as_label(to_text(cell)), (self.negative, self.positive)
        if sides == (None, None):
            return float(self.names.index(label)) if label in self.names else math.nan
        if label not in sides and None not in sides:
            return math.nan
        side = float(sides.index(label if label in sides else None))
        return side if self.names else 2 * side - 1

    def label(self, targets: Array) -> Array:
        """The label of each target. For two sides, any score will do. NaN has none."""
        places = targets if self.names else np.greater(targets, 0)
        places = np.where(np.isnan(targets), -1, places).astype(int)
        return np.array([*self.labels, None], dtype=object)[places[()]]


@dataclass(frozen=True)
class Schema:
    target: Column
    features: tuple[Column, ...] = ()
    classes: Classes | None = None
    indices: range | None = None  # LIBSVM's feature numbers, which stand in for `features`
    rules: CellRules = dataclasses.field(default_factory=CellRules)
    warmup: int = 0
    public: bool = False  # fixed without the rows, and no row's values may decide another's fate
    valid: tuple[ValidRange, ...] = ()
    wide: bool = False  # each site's target is in a column named after it

    @cached_property
    def learned(self) -> list[str]:
        """The table's columns that a sample is made of."""
        return list(dict.fromkeys(column.name for column in (self.target, *self.features)))

    @cached_property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.learned, *(valid.column for valid in self.valid)]))

    @cached_property
    def numeric(self) -> frozenset[str]:
        """Those that hold numbers. Classes do if they are lagged."""
        features = (feature.name for feature in self.features if feature.categories is None)
        target = [] if self.classes else [self.target.name]
        return frozenset([*target, *features, *(valid.column for valid in self.valid)])

    @cached_property
    def columns(self) -> Sequence[str]:
        """The names of the encoded features, without the intercept."""
        if self.indices is not None:
            return list(map(str, self.indices))
        return [name for feature in self.features for name in feature.encoded]

    @property
    def dimension(self) -> int:
        return len(self.columns if self.indices is None else self.indices) + 1

    @property
    def sparse(self) -> bool:
        return len(self.indices or ()) > DENSE_UP_TO

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The classes' names in the order of their targets, or None for a regression."""
        return self.classes.labels if self.classes else None

    def encode(self, values: Sequence[Array], rows: int) -> Floats:
        """Feature rows, from one array of numbers or of text for each of `features`."""
        encoded = np.zeros((rows, self.dimension))
        encoded[:, -1] = 1.0
        place = 0
        for feature, cells in zip(self.features, values, strict=True):
            if feature.categories is None:
                encoded[:, place] = (cells - feature.mean) / feature.scale
                place += 1
            else:
                other = len(feature.categories)
                codes = np.array([feature.codes.get(cell, other) for cell in cells], dtype=np.intp)
                encoded[np.arange(rows), place + codes] = 1.0
                place += other + 1
        return encoded

    def scaled_target(self, value: Any) -> Any:
        return (value - self.target.mean) / self.target.scale

    def in_file_units(self, x: Floats) -> Header:
        """A model's coefficients and intercept, for the columns as they are in the file.

        Numbered classes each have their own, under "classes".
        """
        if not (self.classes and self.classes.names):
            return self._in_file_units(x)
        each = map(self._in_file_units, np.reshape(x, (-1, self.dimension)))
        return {"classes": dict(zip(self.classes.names, each, strict=False))}

    def _in_file_units(self, x: Floats) -> Header:
        weights = np.asarray(x[:-1], dtype=np.float64) * self.target.scale
        intercept = float(x[-1]) * self.target.scale + self.target.mean
        if self.indices is None:
            widths = [len(feature.encoded) for feature in self.features]
            weights /= np.repeat([feature.scale for feature in self.features], widths)
            intercept -= float(weights @ np.repeat([f.mean for f in self.features], widths))
        kept = np.flatnonzero(weights).tolist() if self.sparse else range(len(weights))
        coefficients = {self.columns[i]: float(weights[i]) for i in kept}
        return {"coefficients": coefficients, "intercept": intercept}

    def prediction(self, z: Any) -> Any:
        """z = h·x, or an array of them, in the target's units or as a label. NaN has no label.

        For numbered classes, the last axis of z has a score for each.
        """
        if self.classes is None:
            return z * self.target.scale + self.target.mean
        if self.classes.names:
            z = np.where(np.isnan(z).any(axis=-1), np.nan, np.argmax(z, axis=-1))
        return self.classes.label(z)

    def probabilities(self, z: Floats) -> Floats:
        """(rows, classes), as the logistic and softmax losses have them."""
        scores = z if z.ndim == 2 else np.column_stack([np.zeros(len(z)), z])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def outputs(self, z: Floats) -> dict[str, Array]:
        """The columns that a file of predictions has for those rows' scores."""
        if not (self.classes and self.classes.names):
            return {"prediction": self.prediction(z)} | ({"score": z} if self.classes else {})
        z = z.reshape(-1, len(self.classes.names))
        chances = zip(self.classes.names, self.probabilities(z).T, strict=True)
        return {"prediction": self.prediction(z)} | {f"p({name})": p for name, p in chances}

    def to_json(self) -> Header:
        """Plain values with no None among them, so that TOML can hold them too."""
        return FORMAT.stamped(plain(dataclasses.asdict(self, dict_factory=_given)))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        where = "The record of the table's columns"
        values = FORMAT.upgraded(stored, where)
        if "indices" in values:
            values["indices"] = range(*typed(values["indices"], tuple[int, int], where))
        return typed(values, cls, f"{where} is damaged")


def plain(value: Any) -> Any:
    """As it would come back from JSON."""
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=lambda r: [r.start, r.stop])))


def _given(items: list[tuple[str, object]]) -> Header:
    return {name: value for name, value in items if value is not None}


def log_lines(
    rows: Mapping[str, Sequence[object] | Array], z: Floats, schema: Schema | None, header: bool
) -> str:
    """`rows` are columns. After "target" come the predictions, from z = h·x or NaN."""
    columns = {}
    for name, column in rows.items():
        columns[name] = column
        if name == "target":
            columns |= schema.outputs(z) if schema else {"prediction": z}
    return as_lines(columns, header)
