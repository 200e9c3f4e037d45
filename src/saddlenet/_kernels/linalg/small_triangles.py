"""Machine code for a packed triangle so small that the masks of `tiles.py` would cost too much.

Results are stored in the pieces in which they will be loaded, since any other load would stall.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT32,
    INT64,
    Builder,
    Value,
    add,
    lanes_at,
    multiply,
    shuffle,
    splat,
)
from saddlenet._kernels.compiler.vectors import InRegisters

LARGEST_SIDE = 12


def add_outer(side: int, builder: Builder, matrix: Value, weight: Value, h: Value) -> None:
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


def times(side: int, builder: Builder, matrix: Value, v: Value, out: Value) -> None:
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
