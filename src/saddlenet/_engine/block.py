"""A block of agents in one process: the kernel that advances their memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlenet._algorithms.base import Algorithm
from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._engine.memory import Memory
from saddlenet._engine.plain import PlainLoop
from saddlenet._engine.program import Program
from saddlenet._engine.threads import crowded, in_step, split
from saddlenet._engine.wiring import Wiring
from saddlenet._kernels.compiler.layout import Slot
from saddlenet._streams.chunk import Chunk

NEVER = 2**62
_DIVERGED = len(Slot)  # two more cells follow the kernel's table
_BARRIER = _DIVERGED + 16  # on a cache line of its own


class Block(Memory):
    def __init__(self, program: Program, wiring: Wiring, threads: int | None = None) -> None:
        super().__init__(program, wiring)
        self._threads = threads
        self.limit = 0.0  # a play whose norm passes this stops the run; 0 for no check
        self._table = np.zeros(_BARRIER + 8, np.int64)
        self._table[_DIVERGED] = NEVER
        self._address = self._table.ctypes.data
        self._arrays: dict[Slot, Any] = {}
        self._spans = split(wiring, program.dimension, threads if program.compiled else 1)
        self._constants = program.packed[Slot.CONSTANTS].copy()  # `me.exchange` is among them
        self._kernel = self._bind()

    def _bind(self) -> Callable[..., None]:
        program, wiring = self.program, self.wiring
        if not program.compiled:
            return PlainLoop(self, self.mark_diverged)
        arrays = {
            **program.packed,
            Slot.CONSTANTS: self._constants,
            Slot.STATE: self.state,
            Slot.LINK_STATE: self.link_state,
            Slot.OUTBOX: self.outbox,
            Slot.LINK_OUTBOX: self.link_outbox,
            Slot.INBOX: self.inbox,
            Slot.LINK_INBOX: self.link_inbox,
            Slot.ARRIVED: self.arrived,
            Slot.SENT_IN: self.sent_in,
            Slot.RECEIVED: self.received,
            Slot.AWAKE: self.awake,
            Slot.FIRST_LINK: wiring.first_link,
            Slot.SENDER: wiring.senders,
            Slot.SOURCE: wiring.source,
            Slot.LINK_SOURCE: wiring.link_source,
            Slot.WEIGHT: wiring.weights,
            Slot.OWN_WEIGHT: wiring.own_weights,
        }
        self._point(arrays)
        self._table[Slot.OUTBOX_ROWS] = self.outbox.shape[1]
        self._table[Slot.LINK_OUTBOX_ROWS] = self.link_outbox.shape[1]
        self._table[Slot.AGENTS] = wiring.agents
        self._table[Slot.FIRST_AGENT], self._table[Slot.SEED] = wiring.first_agent, wiring.seed
        return program.kernel

    def _point(self, arrays: Mapping[Slot, Any]) -> None:
        self._arrays.update(arrays)  # the table holds bare addresses, so keep their arrays alive
        cells = self._table.data
        for slot, array in arrays.items():
            if array is not None and array.size:
                cells[slot] = array.ctypes.data

    @property
    def diverged_in(self) -> int | None:
        """The round whose update first left a play past the limit."""
        round_ = int(self._table[_DIVERGED])
        return None if round_ == NEVER else round_

    def mark_diverged(self, round_: int) -> None:
        self._table[_DIVERGED] = min(round_, self._table[_DIVERGED])

    def start(self, point: Floats | None = None) -> None:
        """Begin at P_X(point), for one point (p,) or one for each agent. The default is P_X(0)."""
        program = self.program
        self.models[:] = program.origin if point is None else program.projected(point)
        if type(program.algorithm).start is not Algorithm.start:
            self.advance(-1, 0)

    def load(self, chunk: Chunk, plays: Floats | None = None) -> None:
        """Set the coming rounds' samples, and where to record their plays (rounds, agents, p)."""
        self.chunk, self.plays = chunk, plays
        arrays = {Slot.STARTS: chunk.starts, Slot.TARGETS: chunk.targets, Slot.PLAYS: plays}
        if self.program.sparse:
            arrays[Slot.FEATURES] = np.ascontiguousarray(chunk.features.data, np.float64)
            arrays[Slot.SPARSE_ROWS] = chunk.features.indptr.astype(np.int64)
            arrays[Slot.SPARSE_COLUMNS] = chunk.features.indices.astype(np.int64)
        else:
            dense = chunk.features.toarray() if chunk.sparse else chunk.features
            arrays[Slot.FEATURES] = np.ascontiguousarray(dense, np.float64)
        self._point(arrays)
        self._table[Slot.FIRST_ROUND] = chunk.first + 1

    def begin_exchange(self, round_: int, exchange: int) -> None:
        self.exchange = exchange
        self._constants[self.program.blueprint.constants.spans["exchange"]] = exchange
        np.minimum(self.sent_in, round_ - 1, out=self.sent_in)  # this one's messages are newer

    def advance(self, first: int, last: int) -> None:
        """Run the half-steps from `first` up to `last`, as the kernel's loop counts them."""
        try:
            self._advance(first, last)
        except IndexError as error:
            names = f"{self.program.algorithm.name} or {self.program.loss.name}"
            raise InputError(f"{names} reads past the end of an array: {error}.") from error

    def _advance(self, first: int, last: int) -> None:
        table, spans = self._address, self._spans
        shared = (
            self.plays is not None and not self.exchange,
            self.limit,
            table + 8 * _DIVERGED,
            table + 8 * _BARRIER,
        )
        numbers = (self.wiring.links + self.wiring.agents) * self.program.dimension
        brief = (last - first) * numbers < 1_000_000
        if len(spans) == 1 or brief or (self._threads is None and crowded()):
            self._kernel(table, first, last, 0, self.wiring.agents, *shared, 1)
            return
        self._table[_BARRIER] = 0

        def work(span: tuple[int, int]) -> None:
            try:
                self._kernel(table, first, last, *span, *shared, len(spans))
            except BaseException:
                self._table[_BARRIER] = NEVER  # or the other threads would wait for ever
                raise

        in_step(work, spans)
