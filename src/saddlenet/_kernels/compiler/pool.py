"""Memory for values too large for registers, with no allocation in a loop.

Each call of a kernel has a pool of buffers. A buffer counts its users, and goes back on a shelf
when the last has gone, so a loop reuses a few buffers that stay in the cache. They are cut from
the stack, and from the heap where that is too small. No two threads share a pool, so counting
needs none of the atomic instructions that make Numba's own arrays slow.

The pool also notes the next wide sample. Asked of main memory all at once, it would stall the core
just as reading it does, so each loop over a wide vector asks for a part.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import default_manager
from numba.core.runtime.context import NRTContext
from numba.extending import models, register_model

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Builder,
    Context,
    Kind,
    Op,
    Value,
    prefetch,
    shared,
)

CELL = INT64.as_pointer()
HANDLE = ir.ArrayType(CELL, 1)  # a pointer to the pool, told from other arguments by its type
LINE = 8  # cells in a cache line; a buffer's header takes one
ON_STACK = 2**14  # cells


class Header(enum.IntEnum):
    USERS, NEXT, SIZE = range(3)


class Shelf(enum.IntEnum):
    """A pool begins with the header of an empty buffer, at which both shelves end."""

    VECTORS, OTHERS = 3, 4


_UNUSED, _END, _FROM_HEAP, WANTED, WANTED_END = range(5, 10)  # the pool's other cells


class Handle(types.Type):  # type: ignore[misc]
    pass


handle = Handle("pool")


@register_model(Handle)
class _HandleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Handle) -> None:
        super().__init__(manager, kind, HANDLE)


class Pooled(types.Type):  # type: ignore[misc]
    """Numbers in memory: in a buffer, or borrowed from an array, when there is no owner."""

    shelf = Shelf.OTHERS

    def borrowed(self, builder: Builder, data: Value) -> Value:
        return cgutils.make_anonymous_struct(builder, [data, CELL(None), pool_of(builder)])

    def taken(self, builder: Builder, size: Value) -> Value:
        """A buffer of at least `size` numbers, whose content is unknown."""
        pool = pool_of(builder)
        shelf, cells = INT64(int(self.shelf)), builder.extract_value(pool, 0)
        owner = shared(builder, "take", _take, cells, shelf, size, returns=CELL, inline=True)
        data = builder.bitcast(_at(builder, owner, LINE), DOUBLE.as_pointer())
        return cgutils.make_anonymous_struct(builder, [data, owner, pool])

    @staticmethod
    def data(builder: Builder, value: Value) -> Value:
        note_pool(builder, value)
        return builder.extract_value(value, 0)

    @staticmethod
    def owner(builder: Builder, value: Value) -> Value:
        return builder.extract_value(value, 1)


class PooledModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Pooled) -> None:
        data, owner = types.CPointer(types.float64), types.CPointer(types.int64)
        super().__init__(manager, kind, [("data", data), ("owner", owner), ("pool", handle)])

    def has_nrt_meminfo(self) -> bool:
        """So that a list or a dictionary tells of its use, though Numba has nothing to count."""
        return True

    def get_nrt_meminfo(self, builder: Builder, value: Value) -> Value:
        return cgutils.voidptr_t(None)


def pool_of(builder: Builder) -> Value:
    """The pool that came inside a helper's arguments, or else the last one noted."""
    return _given_pool(builder) or builder.load(builder.function.pool)


def note_pool(builder: Builder, carrier: Value) -> None:
    """A generator, or a function that is given a list, learns of the pool from what it handles."""
    if not _given_pool(builder):
        if not hasattr(builder.function, "pool"):
            builder.function.pool = cgutils.alloca_once(builder, HANDLE)
        builder.store(builder.extract_value(carrier, len(carrier.type) - 1), builder.function.pool)


def _given_pool(builder: Builder) -> Value:
    function = builder.function
    given = (each for each in function.args if each.type == HANDLE)
    return next(given, getattr(function, "own_pool", None))


def pool_cell(builder: Builder, cell: int) -> Value:
    return _at(builder, builder.extract_value(pool_of(builder), 0), cell)


def open_pool(builder: Builder) -> None:
    pool = cgutils.alloca_once(builder, INT64, ON_STACK)
    pool.align = 8 * LINE
    start = builder.ptrtoint(pool, INT64)
    cells = {Header.NEXT: start, Header.SIZE: INT64(0), _FROM_HEAP: INT64(0)}
    cells |= dict.fromkeys((*Shelf, WANTED, WANTED_END), start)
    cells[_UNUSED] = builder.add(start, INT64(16 * LINE))
    cells[_END] = builder.add(start, INT64(8 * ON_STACK))
    for cell, value in cells.items():
        builder.store(value, _at(builder, pool, cell))
    builder.function.own_pool = builder.insert_value(HANDLE(ir.Undefined), pool, 0)


def close_pool(context: Context, builder: Builder) -> None:
    newest = pool_cell(builder, _FROM_HEAP)
    test, body, end = (builder.append_basic_block(name) for name in ("test", "free", "closed"))
    builder.branch(test)
    builder.position_at_end(test)
    block = builder.inttoptr(builder.load(newest), CELL)
    builder.cbranch(cgutils.is_null(builder, block), end, body)
    builder.position_at_end(body)
    builder.store(builder.load(block), newest)
    context.nrt.free(builder, builder.bitcast(block, cgutils.voidptr_t))
    builder.branch(test)
    builder.position_at_end(end)


def _at(builder: Builder, cells: Value, index: int) -> Value:
    return builder.gep(cells, [INT64(int(index))])


def _take(builder: Builder, pool: Value, shelf: Value, size: Value) -> Value:
    """The shelf's top buffer. One that is too small is dropped, for a new one."""
    top = builder.gep(pool, [shelf])
    found = builder.inttoptr(builder.load(top), CELL)
    builder.store(builder.load(_at(builder, found, Header.NEXT)), top)
    owner = cgutils.alloca_once_value(builder, found)
    small = builder.icmp_signed("<", builder.load(_at(builder, found, Header.SIZE)), size)
    with builder.if_then(small, likely=False):
        builder.store(shared(builder, "grow", _grow, pool, size, returns=CELL), owner)
    builder.store(INT64(1), _at(builder, builder.load(owner), Header.USERS))
    return builder.load(owner)


def _grow(builder: Builder, pool: Value, size: Value) -> Value:
    def whole_lines(amount: Value, more: int) -> Value:
        return builder.and_(builder.add(amount, INT64(more + 8 * LINE - 1)), INT64(-8 * LINE))

    needed = whole_lines(builder.mul(size, INT64(8)), 8 * LINE)
    unused, newest = _at(builder, pool, _UNUSED), _at(builder, pool, _FROM_HEAP)
    start = cgutils.alloca_once_value(builder, builder.load(unused))
    after = builder.add(builder.load(unused), needed)
    fits = builder.icmp_unsigned("<=", after, builder.load(_at(builder, pool, _END)))
    with builder.if_else(fits) as (from_stack, from_heap):
        with from_stack:
            builder.store(after, unused)
        with from_heap:
            kind = ir.FunctionType(cgutils.voidptr_t, [INT64])
            allocate = cgutils.get_or_insert_function(builder.module, kind, "NRT_Allocate")
            block = builder.call(allocate, [builder.add(needed, INT64(16 * LINE))])
            builder.store(builder.load(newest), builder.bitcast(block, CELL))
            builder.store(builder.ptrtoint(block, INT64), newest)
            builder.store(whole_lines(builder.load(newest), 8), start)
    owner = builder.inttoptr(builder.load(start), CELL)
    builder.store(size, _at(builder, owner, Header.SIZE))
    return owner


def _hold(builder: Builder, owner: Value, _: Value) -> None:
    with builder.if_then(cgutils.is_not_null(builder, owner)):
        users = _at(builder, owner, Header.USERS)
        before = builder.load(users)
        builder.assume(builder.icmp_signed(">", before, INT64(0)))  # so a release can cancel it
        builder.store(builder.add(before, INT64(1)), users)


def _release(builder: Builder, owner: Value, top: Value) -> None:
    with builder.if_then(cgutils.is_not_null(builder, owner)):
        users = _at(builder, owner, Header.USERS)
        left = builder.sub(builder.load(users), INT64(1))
        builder.store(left, users)
        with builder.if_then(cgutils.is_null(builder, left)):
            builder.store(builder.load(top), _at(builder, owner, Header.NEXT))
            builder.store(builder.ptrtoint(owner, INT64), top)


@functools.cache
def _holds_buffers(kind: Kind) -> bool:
    return any(isinstance(part, Pooled) for part in default_manager[kind].traverse_types())


def _count(builder: Builder, change: Op, kind: Kind, value: Value) -> None:
    kind = kind.this if isinstance(kind, types.BoundFunction) else kind  # a method holds its owner
    if isinstance(kind, Pooled):
        top = _at(builder, builder.extract_value(value, [2, 0]), kind.shelf)
        shared(builder, change.__name__, change, kind.owner(builder, value), top, inline=True)
    elif _holds_buffers(kind):
        for part, extract in default_manager[kind].traverse(builder):
            _count(builder, change, part, extract(value))


def release(builder: Builder, kind: Pooled, value: Value) -> None:
    """Give back a buffer that Numba never saw."""
    _count(builder, _release, kind, value)


def _count_too(method: str, change: Op) -> None:
    """Numba knows when a value gains or loses a user. Have it tell our buffers as well."""
    numbas_own = getattr(NRTContext, method)

    def both(self: Any, builder: Builder, kind: Kind, value: Value) -> None:
        if not isinstance(kind, Pooled):
            numbas_own(self, builder, kind, value)
        _count(builder, change, kind, value)

    setattr(NRTContext, method, both)


_count_too("incref", _hold)
_count_too("decref", _release)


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
