"""`me.ranking()`: values kept in order, entry by entry.

`PlainRanking` serves the plain seat. `Ranking` is the same in compiled code, with no branch.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numba.core import cgutils, types
from numba.extending import register_model

from saddlenet._base.errors import InputError
from saddlenet._base.vectors import lowered
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    NUMBER,
    Builder,
    CallSite,
    Kind,
    Value,
    add,
    compiles,
    counting,
    require,
)
from saddlenet._kernels.compiler.operations import extreme, from_end, like
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Formula, Vector, same
from saddlenet._kernels.compiler.views import Members, give_members

FULL = "A ranking holds at most me.degree + 1 values: one for each link, and the agent's own."
OUT_OF_RANGE = "A ranking has no such place. Places run from 0 to its len() − 1."


class PlainRanking:
    def __init__(self, capacity: int, shape: tuple[int, ...]) -> None:
        self._rows, self._count = np.empty((capacity, *shape)), 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: int) -> Any:
        if not -self._count <= place < self._count:
            raise InputError(OUT_OF_RANGE)
        return self._rows[place % self._count].copy()

    def add(self, value: Any) -> None:
        if self._count == len(self._rows):
            raise InputError(FULL)
        self._rows[self._count] = np.where(np.isnan(value), np.inf, value)
        self._count += 1
        self._rows[: self._count].sort(axis=0)

    def trimmed_mean(self, dropped: int) -> Any:
        dropped = max(0, min(dropped, (self._count - 1) // 2))
        kept = self._rows[dropped : self._count - dropped]
        return kept.sum(axis=0) / len(kept)

    def median(self) -> Any:
        return self.trimmed_mean(self._count)


_add, _trimmed_mean = lowered(PlainRanking.add), lowered(PlainRanking.trimmed_mean)
_COUNT, _CAPACITY, _ROWS = 0, 1, 8  # places in the buffer


class Ranking(Pooled):
    """Its rows rise from row 0. Row −1 is −∞, which spares `add` a test."""

    role = "ranking"
    members: ClassVar[Members] = {
        "add": lambda ranking, value: _add(ranking, value),
        "trimmed_mean": lambda ranking, dropped: _trimmed_mean(ranking, dropped),
        "median": lambda ranking: _trimmed_mean(ranking, len(ranking)),
    }

    def __init__(self, dimension: int | None) -> None:
        self.vector = Vector(dimension or 1)
        self.item = self.vector if dimension else types.float64
        super().__init__(f"ranking of {self.item}")

    def empty(self, builder: Builder, capacity: Value) -> Value:
        size = builder.mul(builder.add(capacity, INT64(2)), INT64(self.vector.size))
        value = self.taken(builder, builder.add(size, INT64(_ROWS)))
        builder.store(INT64(0), self.cell(builder, value, _COUNT))
        builder.store(capacity, self.cell(builder, value, _CAPACITY))
        self.fill(builder, self.row(builder, value, INT64(-1)), -math.inf)
        return value

    def cell(self, builder: Builder, value: Value, place: int) -> Value:
        cells = builder.bitcast(self.data(builder, value), INT64.as_pointer())
        return builder.gep(cells, [INT64(place)])

    def count(self, builder: Builder, value: Value) -> Value:
        return builder.load(self.cell(builder, value, _COUNT))

    def row(self, builder: Builder, value: Value, place: Value) -> Value:
        start = builder.mul(builder.add(place, INT64(1)), INT64(self.vector.size))
        return builder.gep(self.data(builder, value), [builder.add(start, INT64(_ROWS))])

    def fill(self, builder: Builder, row: Value, number: float) -> None:
        Formula(same, [DOUBLE(number)]).store(builder, self.vector.size, row)

    def result(self, builder: Builder, write: Callable[[Value], object]) -> Value:
        vector = self.vector.written(builder, write)
        return vector if self.item is self.vector else self.vector.entry(builder, vector, INT64(0))


register_model(Ranking)(PooledModel)
give_members(Ranking)


def _item(kind: Ranking, _: Kind) -> Kind:
    return kind.item


@compiles(len, Ranking, result=types.int64)
def _length(call: CallSite) -> Value:
    return call.kinds[0].count(call.builder, call.values[0])


@compiles(operator.getitem, Ranking, types.Integer, result=_item)
def _ranked(call: CallSite) -> Value:
    builder, kind, count = call.builder, call.kinds[0], _length(call)
    place = from_end(builder, call.cast(1, types.int64), count)
    require(call.context, builder, builder.icmp_unsigned("<", place, count), OUT_OF_RANGE)
    row = Formula(same, [kind.row(builder, call.values[0], place)])
    return kind.result(builder, lambda out: row.store(builder, kind.vector.size, out))


def _takes(kind: Ranking, value: Kind) -> Kind:
    return (
        types.none if kind.item == (value if isinstance(value, Vector) else types.float64) else None
    )


@compiles(_add, Ranking, (Vector, *NUMBER), result=_takes)
def _insert(call: CallSite) -> None:
    def inserted(builder: Builder, entry: Value, below: Value, new: Value) -> Value:
        new = builder.select(builder.fcmp_unordered("!=", new, new), like(new, math.inf), new)
        return extreme("<")(builder, entry, extreme(">")(builder, below, new))

    builder, kind, ranking, count = call.builder, call.kinds[0], call.values[0], _length(call)
    capacity = builder.load(kind.cell(builder, ranking, _CAPACITY))
    require(call.context, builder, builder.icmp_signed("<", count, capacity), FULL)
    new = call.data(1) if isinstance(kind.item, Vector) else call.cast(1)
    kind.fill(builder, kind.row(builder, ranking, count), math.inf)
    longer = builder.add(count, INT64(1))
    with counting(builder, INT64(0), longer) as step:
        row = kind.row(builder, ranking, builder.sub(count, step))
        below = builder.gep(row, [INT64(-kind.vector.size)])
        Formula(inserted, [row, below, new]).store(builder, kind.vector.size, row)
    builder.store(longer, kind.cell(builder, ranking, _COUNT))


@compiles(_trimmed_mean, Ranking, types.Integer, result=_item)
def _mean_of_middle(call: CallSite) -> Value:
    builder, kind, count, dropped = (
        call.builder,
        call.kinds[0],
        _length(call),
        call.cast(1, types.int64),
    )
    low, size = builder.sdiv(builder.sub(count, INT64(1)), INT64(2)), kind.vector.size
    low = builder.select(builder.icmp_signed("<", dropped, low), dropped, low)
    low = builder.select(cgutils.is_neg_int(builder, low), INT64(0), low)
    high = builder.sub(count, low)

    def mean(out: Value) -> None:
        kind.fill(builder, out, 0.0)
        with counting(builder, low, high) as place:
            Formula(add, [out, kind.row(builder, call.values[0], place)]).store(builder, size, out)
        kept = builder.sitofp(builder.sub(high, low), DOUBLE)
        Formula(lambda builder, a, b: builder.fdiv(a, b), [out, kept]).store(builder, size, out)

    return kind.result(builder, mean)
