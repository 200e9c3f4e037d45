"""Machine code for a packed upper triangle, in tiles of 8 × 8 that stay in registers.

Tiles are counted back from the last row and column, so only the first band of rows can be short,
and only tiles on the diagonal need masks. For a small triangle the masks would cost too much, so
its products are written out, and stored in the pieces in which they will be loaded.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations_with_replacement

from llvmlite import ir
from numba.core import cgutils

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    Value,
    add,
    counting,
    lanes_at,
    multiply,
    shuffle,
    splat,
    subtract,
)
from saddlenet._kernels.compiler.vectors import InRegisters

TILE = 8
SMALL = 12  # the largest side of a small triangle
_LANES, _MASK = ir.VectorType(DOUBLE, TILE), ir.VectorType(ir.IntType(1), TILE)
_ZEROS = ir.Constant(_LANES, None)


class Band:
    """The rows `top + lane`, for each of `lanes`. A short band's `top` is negative."""

    def __init__(self, builder: Builder, matrix: Value, side: int, top: Value, first: int) -> None:
        self.builder, self.matrix, self.side, self.top = builder, matrix, side, top
        self.first, self.lanes = first, range(first, TILE)
        self.rows = {lane: self.row(builder.add(top, INT64(lane))) for lane in self.lanes}

    def row(self, k: Value) -> Value:
        """Where row k would begin, if it had its entries left of the diagonal."""
        builder = self.builder
        doubled = builder.mul(k, builder.sub(INT64(2 * self.side - 1), k))
        return builder.gep(self.matrix, [builder.ashr(doubled, INT64(1))])

    @contextmanager
    def tiles_to_the_right(self) -> Iterator[Value]:
        start = self.builder.add(self.top, INT64(TILE))
        with counting(self.builder, start, INT64(self.side), TILE) as column:
            yield column

    def place(self, pointer: Value, lane: int) -> Value:
        """The entry of a row or a vector that lies in the diagonal tile's column `lane`."""
        return self.builder.gep(pointer, [self.builder.add(self.top, INT64(lane))])

    def number(self, pointer: Value, lane: int) -> Value:
        return self.builder.load(self.place(pointer, lane))

    def load(self, pointer: Value, column: Value, first: int = 0) -> Value:
        """Eight entries, with zeros before the lane `first`."""
        place = lanes_at(self.builder, pointer, column, TILE)
        if not first:
            return self.builder.load(place, align=8)
        return self._masked("load", _LANES, place, INT32(8), _mask(first), _ZEROS)

    def store(self, value: Value, pointer: Value, column: Value, first: int = 0) -> None:
        place = lanes_at(self.builder, pointer, column, TILE)
        if first:
            self._masked("store", ir.VoidType(), value, place, INT32(8), _mask(first))
        else:
            self.builder.store(value, place, align=8)

    def _masked(self, name: str, result: ir.Type, *values: Value) -> Value:
        kind = ir.FunctionType(result, [value.type for value in values])
        name = f"llvm.masked.{name}.v{TILE}f64.p0"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), values
        )

    def scaled(self, number: Value, lanes: Value) -> Value:
        return multiply(self.builder, splat(self.builder, number, TILE), lanes)

    def sums(self, by_lane: dict[int, Value]) -> Value:
        """In each lane, the sum of that lane's eight numbers."""
        builder, level = self.builder, [by_lane.get(lane, _ZEROS) for lane in range(TILE)]
        while len(level) > 1:
            level = [
                add(builder, *(shuffle(builder, a, b, range(k, 2 * TILE, 2)) for k in (0, 1)))
                for a, b in zip(level[::2], level[1::2], strict=True)
            ]
        return level[0]


def _mask(first: int) -> Value:
    return ir.Constant(_MASK, [lane >= first for lane in range(TILE)])


def _by_bands(
    builder: Builder, matrix: Value, side: int, work: Callable[[Band], None], upward: bool = False
) -> None:
    short = side % TILE
    if short and not upward:
        work(Band(builder, matrix, side, INT64(short - TILE), TILE - short))
    if side >= 2 * TILE:
        with counting(builder, INT64(short), INT64(side), TILE) as top:
            top = builder.sub(INT64(side - TILE + short), top) if upward else top
            work(Band(builder, matrix, side, top, 0))
    elif side >= TILE:
        work(Band(builder, matrix, side, INT64(short), 0))
    if short and upward:
        work(Band(builder, matrix, side, INT64(short - TILE), TILE - short))


def _change(builder: Builder, op: Callable[..., Value], total: Value, term: Value) -> None:
    builder.store(op(builder, builder.load(total), term), total)


def add_outer(side: int, builder: Builder, matrix: Value, weight: Value, h: Value) -> None:
    if side <= SMALL:
        return _small_add_outer(side, builder, matrix, weight, h)

    def work(band: Band) -> None:
        factors = {i: multiply(builder, weight, band.number(h, i)) for i in band.lanes}

        def tile(column: Value, masked: bool) -> None:
            entries = band.load(h, column, band.first * masked)
            before = {i: band.load(band.rows[i], column, i * masked) for i in band.lanes}
            for i in band.lanes:
                after = add(builder, before[i], band.scaled(factors[i], entries))
                band.store(after, band.rows[i], column, i * masked)

        tile(band.top, True)
        with band.tiles_to_the_right() as column:
            tile(column, False)

    _by_bands(builder, matrix, side, work)


def diagonal(side: int, builder: Builder, matrix: Value, out: Value) -> None:
    def work(band: Band) -> None:
        for i in band.lanes:
            builder.store(band.number(band.rows[i], i), band.place(out, i))

    _by_bands(builder, matrix, side, work)


def times(side: int, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
    """Bands go upward, so that each one's own part of `out` is the first to be written."""
    if side <= SMALL:
        return _small_times(side, builder, matrix, v, out)

    def work(band: Band) -> None:
        own, along, down = band.load(v, band.top, band.first), {}, _ZEROS
        factors = {i: band.number(v, i) for i in band.lanes}
        for i in band.lanes:
            row = band.load(band.rows[i], band.top, i)
            along[i] = cgutils.alloca_once_value(builder, multiply(builder, row, own))
            past_diagonal = builder.select(_mask(i + 1), band.scaled(factors[i], row), _ZEROS)
            down = add(builder, down, past_diagonal)
        with band.tiles_to_the_right() as column:
            entries, total = band.load(v, column), band.load(out, column)
            for i in band.lanes:
                row = band.load(band.rows[i], column)
                _change(builder, add, along[i], multiply(builder, row, entries))
                total = add(builder, total, band.scaled(factors[i], row))
            band.store(total, out, column)
        sums = band.sums({i: builder.load(total) for i, total in along.items()})
        band.store(add(builder, down, sums), out, band.top, band.first)

    _by_bands(builder, matrix, side, work, upward=True)


def factor(side: int, builder: Builder, matrix: Value, extra: Value) -> None:
    def work(band: Band) -> None:
        def reduced(column: Value, masked: bool) -> dict[int, Value]:
            """A tile, less what the rows above the band take from it."""
            loaded = {i: band.load(band.rows[i], column, i * masked) for i in band.lanes}
            if band.first:
                return loaded
            rows = {i: cgutils.alloca_once_value(builder, row) for i, row in loaded.items()}
            with counting(builder, INT64(0), band.top) as j:
                above = band.row(j)
                unit = band.scaled(builder.load(builder.gep(above, [j])), band.load(above, column))
                for i, row in rows.items():
                    _change(builder, subtract, row, band.scaled(band.number(above, i), unit))
            return {i: builder.load(row) for i, row in rows.items()}

        rows, inverses = reduced(band.top, True), {}
        for i in band.lanes:
            entries = {k: builder.extract_element(rows[i], INT32(k)) for k in range(i, TILE)}
            floor = band.number(extra, i)
            pivot = add(builder, entries[i], floor)
            pivot = builder.select(builder.fcmp_ordered(">", floor, pivot), floor, pivot)
            inverses[i] = builder.fdiv(DOUBLE(1), pivot)
            unit = band.scaled(inverses[i], rows[i])
            for k in range(i + 1, TILE):
                rows[k] = subtract(builder, rows[k], band.scaled(entries[k], unit))
            band.store(
                builder.insert_element(rows[i], inverses[i], INT32(i)), band.rows[i], band.top, i
            )
        with band.tiles_to_the_right() as column:
            rows = reduced(column, False)
            for i in band.lanes:
                unit = band.scaled(inverses[i], rows[i])
                for k in range(i + 1, TILE):
                    taken = band.scaled(band.number(band.rows[i], k), unit)
                    rows[k] = subtract(builder, rows[k], taken)
                band.store(rows[i], band.rows[i], column)

    _by_bands(builder, matrix, side, work)


def solve(side: int, builder: Builder, matrix: Value, b: Value, x: Value) -> None:
    def copy(band: Band) -> None:
        band.store(band.load(b, band.top, band.first), x, band.top, band.first)

    def down(band: Band) -> None:
        entries, steps = {i: band.number(x, i) for i in band.lanes}, {}
        for i, row in band.rows.items():
            inverse = band.number(row, i)
            for k in range(i + 1, TILE):
                unit = multiply(builder, inverse, band.number(row, k))
                entries[k] = subtract(builder, entries[k], multiply(builder, unit, entries[i]))
            steps[i] = multiply(builder, inverse, entries[i])
            builder.store(entries[i], band.place(x, i))
        with band.tiles_to_the_right() as column:
            rest = band.load(x, column)
            for i, row in band.rows.items():
                rest = subtract(builder, rest, band.scaled(steps[i], band.load(row, column)))
            band.store(rest, x, column)

    def up(band: Band) -> None:
        along = {i: cgutils.alloca_once_value(builder, _ZEROS) for i in band.lanes}
        with band.tiles_to_the_right() as column:
            known = band.load(x, column)
            for i, row in band.rows.items():
                _change(builder, add, along[i], multiply(builder, band.load(row, column), known))
        sums = band.sums({i: builder.load(total) for i, total in along.items()})
        solved: dict[int, Value] = {}
        lanes = _ZEROS
        for i, row in reversed(band.rows.items()):
            rest = subtract(builder, band.number(x, i), builder.extract_element(sums, INT32(i)))
            for k, entry in solved.items():
                rest = subtract(builder, rest, multiply(builder, band.number(row, k), entry))
            solved[i] = multiply(builder, band.number(row, i), rest)
            lanes = builder.insert_element(lanes, solved[i], INT32(i))
        band.store(lanes, x, band.top, band.first)

    _by_bands(builder, matrix, side, copy)
    _by_bands(builder, matrix, side, down)
    _by_bands(builder, matrix, side, up, upward=True)


def _small_add_outer(side: int, builder: Builder, matrix: Value, weight: Value, h: Value) -> None:
    entries = _joined(builder, _numbers(builder, h, side))
    scaled, places = multiply(builder, splat(builder, weight, side), entries), _places(side)
    for start, lanes in InRegisters(len(places)).pieces:
        rows, columns = zip(*places[start : start + lanes], strict=True)
        factors = (
            shuffle(builder, scaled, scaled, rows),
            shuffle(builder, entries, entries, columns),
        )
        place = lanes_at(builder, matrix, INT64(start), lanes)
        total = add(builder, builder.load(place, align=8), multiply(builder, *factors))
        builder.store(total, place, align=8)


def _small_times(side: int, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
    given, sums, places = _numbers(builder, v, side), [DOUBLE(-0.0)] * side, _places(side)
    for (i, j), number in zip(places, _numbers(builder, matrix, len(places)), strict=True):
        for row, column in dict.fromkeys([(i, j), (j, i)]):
            sums[row] = add(builder, sums[row], multiply(builder, number, given[column]))
    for start, lanes in InRegisters(side).pieces:
        piece = _joined(builder, sums[start : start + lanes])
        builder.store(piece, lanes_at(builder, out, INT64(start), lanes), align=8)


def _places(side: int) -> list[tuple[int, int]]:
    """The row and the column of each packed number."""
    return list(combinations_with_replacement(range(side), 2))


def _numbers(builder: Builder, pointer: Value, count: int) -> list[Value]:
    return [builder.load(builder.gep(pointer, [INT64(k)])) for k in range(count)]


def _joined(builder: Builder, numbers: Sequence[Value]) -> Value:
    lanes = splat(builder, numbers[0], len(numbers))
    for lane, number in enumerate(numbers[1:], 1):
        lanes = builder.insert_element(lanes, number, INT32(lane))
    return lanes
