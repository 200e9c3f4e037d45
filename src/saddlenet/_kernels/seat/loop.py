"""The learning loop, for a block of agents.

Time is counted in half-steps: 2t − 2 is round t's `send`, 2t − 1 its `combine`, and −1 is `start`.
An agent's `combine` runs straight into its next `send`, while its state is in cache. Outboxes
alternate between rounds, so threads need to meet only once a round.
"""

import functools
from typing import Any

import numpy as np

from saddlenet._kernels.compiler.entry import (
    atomic_add,
    atomic_load,
    atomic_lower,
    entry_point,
    on_stack,
    open_view,
    yield_core,
)
from saddlenet._kernels.compiler.layout import Blueprint
from saddlenet._kernels.seat.methods import IN_COMBINE, IN_SEND, escaped
from saddlenet._kernels.seat.seat import seat_view

SPINS = 2000  # about a microsecond; after that a waiting thread gives its core away
BRIEF = 100  # numbers: an agent with no more is so quickly done that the loop's own tests count
IS_BRIEF = False  # `compiled_loop` binds it for each kernel


def advance(
    address: int,
    first: int,
    last: int,
    low: int,
    high: int,
    record: bool,
    limit: float,
    diverged: int,
    barrier: int,
    threads: int,
) -> None:
    """Run half-steps `first` up to `last` for agents `low` up to `high`.

    `diverged` is the address of the first round that left a play whose norm is past `limit`, and
    `barrier` that of a counter which starts at zero.
    """
    table, arrivals = on_stack(address), 0
    turn = (first + 1) // 2
    while 2 * turn - 1 < last:
        combines, sends = first <= 2 * turn - 1, 2 * turn < last
        squares = 0.0
        agent = low
        if IS_BRIEF and combines and sends and turn > 0 and not record:  # a turn with no tests
            by_entry = np.zeros_like(open_view(table, agent, turn).x)
            while agent < high:
                me = open_view(table, agent, turn)
                me._drawn = IN_COMBINE
                if me._listens:
                    me._combine()
                play = me.x
                by_entry = by_entry + play * play
                me = open_view(table, agent, turn + 1)
                me._drawn = IN_SEND
                if me._awake:
                    me._send()
                agent += 1
            squares = np.sum(by_entry)
        while agent < high:
            if combines:
                me = open_view(table, agent, turn)
                me._drawn = IN_COMBINE
                if turn == 0:
                    me._start()
                elif me._listens:
                    me._combine()
                play = me.x
                squares += play @ play
            if sends:
                me = open_view(table, agent, turn + 1)
                me._drawn = IN_SEND
                if record:
                    me._record = me.x
                if me._awake:
                    me._send()
            agent += 1
        if limit > 0.0 and not squares <= limit * limit:
            for agent in range(low, high):
                if escaped(open_view(table, agent, turn).x, limit):
                    atomic_lower(diverged, turn)
        if threads > 1:
            arrivals += threads
            atomic_add(barrier, 1)
            spins = 0
            while atomic_load(barrier) < arrivals:
                spins += 1
                if spins > SPINS:
                    yield_core()
        if atomic_load(diverged) <= turn:
            return
        turn += 1


@functools.cache
def compiled_loop(plan: Blueprint) -> Any:
    kinds = (plan.algorithm_class, plan.loss_class, plan.domain_class)
    arguments = "(i8, i8, i8, i8, i8, b1, f8, i8, i8, i8)"
    what = f"{kinds[0].name} for p = {plan.dimension:,}"
    brief = plan.state.width + plan.message.width <= BRIEF
    return entry_point(advance, seat_view(plan), arguments, *kinds, what=what, IS_BRIEF=brief)
