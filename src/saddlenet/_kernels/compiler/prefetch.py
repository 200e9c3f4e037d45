"""Asks for the next wide sample while the present one is worked on.

Samples come from main memory. Asked for all at once, a wide one would stall the core just as
reading it does, so each loop over a wide vector asks for a part.
"""

from collections.abc import Callable

from saddlenet._kernels.compiler.emit import DOUBLE, INT64, Builder, Value, prefetch
from saddlenet._kernels.compiler.pool import WANTED, WANTED_END, pool_cell

PACE = 2  # bytes for each entry of a loop, so four loops bring in a sample


def want(builder: Builder, start: Value, numbers: int) -> None:
    address = builder.ptrtoint(start, INT64)
    builder.store(address, pool_cell(builder, WANTED))
    builder.store(builder.add(address, INT64(8 * numbers)), pool_cell(builder, WANTED_END))


def share_of_loop(builder: Builder, entries: int) -> Callable[[Value], None]:
    """A function to call in each turn of the loop, with its entry's index."""
    start, end = (builder.load(pool_cell(builder, cell)) for cell in (WANTED, WANTED_END))
    pace = builder.select(builder.icmp_unsigned("<", start, end), INT64(PACE), INT64(0))

    def address(index: Value) -> Value:
        return builder.add(start, builder.mul(index, pace))

    builder.store(address(INT64(entries)), pool_cell(builder, WANTED))
    return lambda index: prefetch(builder, builder.inttoptr(address(index), DOUBLE.as_pointer()))
