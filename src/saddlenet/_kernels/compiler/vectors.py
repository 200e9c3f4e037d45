"""Vectors of length p as immutable values in compiled code.

Numba's arrays allocate for every expression. These live in SIMD registers up to REGISTER_LIMIT
entries and in a pool above, so that one NumPy-style source serves both, and plain Python too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    Context,
    Op,
    Value,
    counting,
    lanes_at,
    shuffle,
    splat,
)
from saddlenet._kernels.compiler.pool import Pooled, PooledModel, Shelf, share_of_loop

REGISTER_LIMIT = 128  # what the registers cannot hold, LLVM keeps on the stack


class Vector(types.Type):  # type: ignore[misc]
    def __new__(cls, size: int) -> Any:
        fitting = InRegisters if size <= REGISTER_LIMIT else InMemory
        return object.__new__(fitting if cls is Vector else cls)

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"vector({size})")

    def __reduce__(self) -> Any:
        return Vector, (self.size,)


class InRegisters(Vector):
    """Held as pieces of 8, 4, 2 and 1 lanes. LLVM would break any other width into scalars."""

    @property
    def pieces(self) -> list[tuple[int, int]]:
        return _pieces(self.size)

    def load(self, context: Context, builder: Builder, pointer: Value, copy: bool = True) -> Value:
        places = (lanes_at(builder, pointer, INT64(start), lanes) for start, lanes in self.pieces)
        return cgutils.make_anonymous_struct(
            builder, [builder.load(place, align=8) for place in places]
        )

    def store(self, builder: Builder, value: Value, pointer: Value) -> None:
        for piece, (start, lanes) in enumerate(self.pieces):
            place = lanes_at(builder, pointer, INT64(start), lanes)
            builder.store(builder.extract_value(value, piece), place, align=8)

    def data(self, builder: Builder, value: Value) -> Value:
        """A pointer from which to read the entries."""
        spilled = cgutils.alloca_once(builder, DOUBLE, self.size)
        self.store(builder, value, spilled)
        return spilled

    def written(self, builder: Builder, write: Callable[[Value], object]) -> Value:
        """The vector that `write` stores at the pointer that it is given."""
        place = cgutils.alloca_once(builder, DOUBLE, self.size)
        write(place)
        return self.load(None, builder, place)

    def entry(self, builder: Builder, value: Value, index: Value) -> Value:
        return builder.load(builder.gep(self.data(builder, value), [index]))

    def map(self, context: Context, builder: Builder, op: Op, operands: Sequence[Value]) -> Value:
        """`op` applied entry by entry, to vectors and scalars."""
        return cgutils.make_anonymous_struct(builder, self._by_piece(builder, op, operands))

    def fold(self, builder: Builder, join: Op, op: Op, operands: Sequence[Value]) -> Value:
        """`op` applied entry by entry, and the results joined into one number."""
        return _fold_lanes(builder, join, self._by_piece(builder, op, operands))

    def _by_piece(self, builder: Builder, op: Op, operands: Sequence[Value]) -> list[Value]:
        def part(operand: Value, piece: int, lanes: int) -> Value:
            if operand.type == DOUBLE:
                return splat(builder, operand, lanes)
            return builder.extract_value(operand, piece)

        return [
            op(builder, *(part(operand, piece, lanes) for operand in operands))
            for piece, (_, lanes) in enumerate(self.pieces)
        ]


@dataclass(eq=False)
class Formula:
    """An entrywise result that is not yet worked out, so that its user's loop can take it in.

    Its operands are numbers, pointers to entries, and other formulas. `pipeline.py` decides where
    one may stand for a vector.
    """

    op: Op
    operands: Sequence[Any]

    @property
    def only_reads(self) -> bool:
        """Whether it is a field, or a row of one, as it stands."""
        return self.op is same and self.operands[0].type != DOUBLE

    def lanes(self, builder: Builder, start: Value, lanes: int) -> Value:
        def part(operand: Any) -> Value:
            if isinstance(operand, Formula):
                return operand.lanes(builder, start, lanes)
            if operand.type == DOUBLE:
                return splat(builder, operand, lanes)
            return builder.load(lanes_at(builder, operand, start, lanes), align=8)

        return self.op(builder, *map(part, self.operands))

    def store(self, builder: Builder, size: int, pointer: Value, streams: bool = False) -> None:
        def piece(start: Value, lanes: int) -> None:
            place = lanes_at(builder, pointer, start, lanes)
            builder.store(self.lanes(builder, start, lanes), place, align=8)

        blocks = size - size % InMemory.LANES
        read_ahead = share_of_loop(builder, size) if streams else lambda index: None
        with counting(builder, INT64(0), INT64(blocks), InMemory.LANES) as index:
            read_ahead(index)
            piece(index, InMemory.LANES)
        for start, lanes in _pieces(size - blocks):
            piece(INT64(blocks + start), lanes)


def same(builder: Builder, value: Value) -> Value:
    return value


class InMemory(Vector, Pooled):
    """Its methods are those of `InRegisters`, and take formulas as well as vectors."""

    LANES = 16  # entries in a loop's turn, and partial results of a fold, so that sums overlap
    shelf = Shelf.VECTORS

    def load(self, context: Context, builder: Builder, pointer: Value, copy: bool = True) -> Value:
        value = self.borrowed(builder, pointer)
        return self.map(context, builder, same, [value]) if copy else value

    def store(self, builder: Builder, value: Value, pointer: Value) -> None:
        self._formula(builder, same, [value]).store(builder, self.size, pointer, True)

    def written(self, builder: Builder, write: Callable[[Value], object]) -> Value:
        value = self.taken(builder, INT64(self.size))
        write(self.data(builder, value))
        return value

    def entry(self, builder: Builder, value: Value, index: Value) -> Value:
        lane = self._formula(builder, same, [value]).lanes(builder, index, 1)
        return builder.extract_element(lane, INT32(0))

    def map(self, context: Context, builder: Builder, op: Op, operands: Sequence[Value]) -> Value:
        formula = self._formula(builder, op, operands)
        return formula if getattr(builder, "defers", False) else self.worked_out(builder, formula)

    def worked_out(self, builder: Builder, formula: Formula) -> Value:
        return self.written(builder, lambda place: formula.store(builder, self.size, place, True))

    def owned(self, builder: Builder, value: Value) -> Value:
        """The value, copied if it is borrowed."""
        result = cgutils.alloca_once_value(builder, value)
        with builder.if_then(cgutils.is_null(builder, self.owner(builder, value)), likely=False):
            builder.store(self.worked_out(builder, self._formula(builder, same, [value])), result)
        return builder.load(result)

    def fold(self, builder: Builder, join: Op, op: Op, operands: Sequence[Value]) -> Value:
        formula, blocks = self._formula(builder, op, operands), self.size - self.size % self.LANES
        partial = cgutils.alloca_once_value(builder, formula.lanes(builder, INT64(0), self.LANES))
        with counting(builder, INT64(self.LANES), INT64(blocks), self.LANES) as index:
            entries = formula.lanes(builder, index, self.LANES)
            builder.store(join(builder, builder.load(partial), entries), partial)
        rest = _pieces(self.size - blocks)
        tail = [formula.lanes(builder, INT64(blocks + start), lanes) for start, lanes in rest]
        return _fold_lanes(builder, join, [builder.load(partial), *tail])

    def _formula(self, builder: Builder, op: Op, operands: Sequence[Value]) -> Formula:
        def part(operand: Value) -> Any:
            ready = isinstance(operand, Formula) or operand.type == DOUBLE
            return operand if ready else self.data(builder, operand)

        return Formula(op, [part(operand) for operand in operands])


@register_model(InRegisters)
class _RegisterModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: InRegisters) -> None:
        pieces = [ir.VectorType(DOUBLE, lanes) for _, lanes in vector.pieces]
        super().__init__(manager, vector, ir.LiteralStructType(pieces))

    def get_data_type(self) -> Any:
        """Packed, since a list's memory is not aligned as SIMD registers would have it."""
        return ir.LiteralStructType(self.be_type.elements, packed=True)

    def get_return_type(self) -> Any:
        return self.be_type

    def as_data(self, builder: Builder, value: Value) -> Value:
        pieces = cgutils.unpack_tuple(builder, value)
        return cgutils.make_anonymous_struct(builder, pieces, self.get_data_type())

    def from_data(self, builder: Builder, value: Value) -> Value:
        return cgutils.make_anonymous_struct(builder, cgutils.unpack_tuple(builder, value))


register_model(InMemory)(PooledModel)


def _pieces(size: int) -> list[tuple[int, int]]:
    """Where each starts, and its lanes."""
    widths = [8] * (size // 8) + [width for width in (4, 2, 1) if size & width]
    return list(zip(accumulate(widths, initial=0), widths, strict=False))


def _fold_lanes(builder: Builder, join: Op, pieces: list[Value]) -> Value:
    """Join the lanes of pieces, widest first, as a fixed tree, so that rounding never varies."""
    total, *rest = pieces
    while rest or total.type.count > 1:
        if rest and rest[0].type == total.type:
            total = join(builder, total, rest.pop(0))
        else:
            half = total.type.count // 2
            low, high = (shuffle(builder, total, total, range(k, k + half)) for k in (0, half))
            total = join(builder, low, high)
    return builder.extract_element(total, INT32(0))
