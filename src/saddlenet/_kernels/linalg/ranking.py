"""`me.ranking()`: values kept in order, entry by entry.

`PlainRanking` serves the plain seat. `Ranking` is the same in compiled code, with no branch.
"""

import math
import operator
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, bound_function, signature
from numba.extending import infer_getattr, register_model

from saddlenet._base.errors import InputError
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Context,
    Kind,
    Signature,
    Value,
    Values,
    add,
    counting,
    declare,
    lower_builtin,
    require,
)
from saddlenet._kernels.compiler.operations import extreme, like
from saddlenet._kernels.compiler.pool import Pooled, PooledModel
from saddlenet._kernels.compiler.vectors import Formula, Vector, same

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


_COUNT, _CAPACITY, _ROWS = 0, 1, 8  # places in the buffer
_method: Any = bound_function


class Ranking(Pooled):
    """Its rows rise from row 0. Row −1 is −∞, which spares `add` a test."""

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

    def result(self, builder: Builder, write: Any) -> Value:
        vector = self.vector.written(builder, write)
        return vector if self.item is self.vector else self.vector.entry(builder, vector, INT64(0))


register_model(Ranking)(PooledModel)


@infer_getattr
class _RankingMethods(AttributeTemplate):  # type: ignore[misc]
    key = Ranking

    @_method("ranking.add")  # type: ignore[untyped-decorator]
    def resolve_add(self, kind: Ranking, args: Any, keywords: Any) -> Any:
        number = kind.item is types.float64 and len(args) == 1 and isinstance(args[0], types.Number)
        return signature(types.none, kind.item) if number or args == (kind.item,) else None

    @_method("ranking.trimmed_mean")  # type: ignore[untyped-decorator]
    def resolve_trimmed_mean(self, kind: Ranking, args: Any, keywords: Any) -> Any:
        whole = len(args) == 1 and isinstance(args[0], types.Integer)
        return signature(kind.item, types.int64) if whole else None

    @_method("ranking.median")  # type: ignore[untyped-decorator]
    def resolve_median(self, kind: Ranking, args: Any, keywords: Any) -> Any:
        return None if args else signature(kind.item)


def _place(kind: Kind, place: Any) -> Any:
    return kind.item if isinstance(kind, Ranking) and isinstance(place, types.Integer) else None


declare(len, 1, lambda kind: types.int64 if isinstance(kind, Ranking) else None)
declare(operator.getitem, 2, _place)


@lower_builtin(len, Ranking)
def _length(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
    return sig.args[0].count(builder, values[0])


@lower_builtin(operator.getitem, Ranking, types.Integer)
def _ranked(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
    kind, count = sig.args[0], sig.args[0].count(builder, values[0])
    place = context.cast(builder, values[1], sig.args[1], types.int64)
    place = builder.select(cgutils.is_neg_int(builder, place), builder.add(place, count), place)
    require(context, builder, builder.icmp_unsigned("<", place, count), OUT_OF_RANGE)
    row = Formula(same, [kind.row(builder, values[0], place)])
    return kind.result(builder, lambda out: row.store(builder, kind.vector.size, out))


@lower_builtin("ranking.add", Ranking, types.Any)
def _add(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
    def inserted(builder: Builder, entry: Value, below: Value, new: Value) -> Value:
        new = builder.select(builder.fcmp_unordered("!=", new, new), like(new, math.inf), new)
        return extreme("<")(builder, entry, extreme(">")(builder, below, new))

    kind, (ranking, new) = sig.args[0], values
    count, capacity = kind.count(builder, ranking), kind.cell(builder, ranking, _CAPACITY)
    require(context, builder, builder.icmp_signed("<", count, builder.load(capacity)), FULL)
    new = new if new.type == DOUBLE else kind.vector.data(builder, new)
    kind.fill(builder, kind.row(builder, ranking, count), math.inf)
    longer = builder.add(count, INT64(1))
    with counting(builder, INT64(0), longer) as step:
        row = kind.row(builder, ranking, builder.sub(count, step))
        below = builder.gep(row, [INT64(-kind.vector.size)])
        Formula(inserted, [row, below, new]).store(builder, kind.vector.size, row)
    builder.store(longer, kind.cell(builder, ranking, _COUNT))
    return context.get_dummy_value()


@lower_builtin("ranking.median", Ranking)
@lower_builtin("ranking.trimmed_mean", Ranking, types.Integer)
def _trimmed_mean(context: Context, builder: Builder, sig: Signature, values: Values) -> Value:
    kind, (ranking, *asked) = sig.args[0], values
    count, size = kind.count(builder, ranking), kind.vector.size
    low = builder.sdiv(builder.sub(count, INT64(1)), INT64(2))
    for dropped in asked:
        low = builder.select(builder.icmp_signed("<", dropped, low), dropped, low)
        low = builder.select(cgutils.is_neg_int(builder, low), INT64(0), low)
    high = builder.sub(count, low)

    def mean(out: Value) -> None:
        kind.fill(builder, out, 0.0)
        with counting(builder, low, high) as place:
            Formula(add, [out, kind.row(builder, ranking, place)]).store(builder, size, out)
        kept = builder.sitofp(builder.sub(high, low), DOUBLE)
        Formula(lambda builder, a, b: builder.fdiv(a, b), [out, kept]).store(builder, size, out)

    return kind.result(builder, mean)
