"""Runs rounds: play, reveal, local step, send, combine. It knows nothing of regret."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats
from saddlenet._engine.block import Block
from saddlenet._engine.intake import Intake
from saddlenet._engine.links import Links, central_traffic
from saddlenet._engine.memory import Memory, restore_arrays
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._engine.wiring import Wiring
from saddlenet._kernels.seat.methods import escaped
from saddlenet._streams.chunk import Chunk

DIVERGENCE = 1e6  # times the data's scale


class Engine:
    """A block of agents: a whole network, an MPI rank's share, or one live site.

    `learn` runs whole rounds. A runtime that waits for its messages calls `load`, `send` and
    `combine` instead.
    """

    def __init__(
        self,
        program: Program,
        wiring: Wiring,
        links: Callable[[Memory], Links] = Links,
        *,
        agents: range | None = None,
        intake: Intake | None = None,
        start: Floats | None = None,
        threads: int | None = None,
        team: Team | None = None,
    ) -> None:
        """`agents` are the network's numbers for those whose samples and plays this block has."""
        self.program, self.team = program, team or Team()
        self.agents = agents or range(wiring.agents)
        self.pooled = program.algorithm.pooled
        self.intake = intake or Intake()
        self.block = Block(self.intake.learner(program), wiring, threads)
        self.links = links(self.block)
        self.rounds = self.last_sent = 0
        self.samples = np.zeros(1, np.int64)
        self.diverged_in: int | None = None
        self.block.start(start)
        self._start_size = 0.0 if start is None else float(np.abs(start).max())

    def stop_beyond(self, scale: float) -> None:
        """Call it divergence when a play's norm passes a million times the problem's scale."""
        self.block.limit = self._limit(scale)

    def are_beyond(self, models: Floats, scale: float) -> bool:
        """Whether any of these would have stopped it, for an engine that was left to go on."""
        with np.errstate(all="ignore"):
            return any(escaped(play, self._limit(scale)) for play in models)

    def _limit(self, scale: float) -> float:
        scale = self.intake.scale or scale
        return DIVERGENCE * max(scale, self._start_size, self.program.origin_size)

    @property
    def models(self) -> Floats:
        """A copy of these agents' next plays."""
        models = self.block.models
        return np.repeat(models, len(self.agents), axis=0) if self.pooled else models.copy()

    def learn(
        self, chunk: Chunk, record: bool = False, reveal: Callable[[Floats], None] | None = None
    ) -> Floats | None:
        """Run the chunk's rounds, or those up to a divergence. With `record`, return their plays.

        `reveal` is shown each round's plays, and fills in that round of the chunk.
        """
        self.load(chunk, record)
        if reveal or self.program.exchanges > 1 or self.links.changing:
            self._round_by_round(chunk, reveal)
        elif self.program.lossy or self.team.size > 1:
            self._with_messages_carried(chunk)
        else:
            self.block.advance(2 * chunk.first, 2 * chunk.stop)
        return self.account(chunk, self.block.plays)

    def load(self, chunk: Chunk, record: bool = False) -> None:
        """Set the samples of the coming rounds."""
        shape = chunk.rounds, self.block.wiring.agents, self.program.dimension
        plays = np.empty(shape) if record else None
        if plays is not None:  # for a round whose `send` came before a restart
            plays[0] = self.block.models
        self._chunk, given = chunk, self.intake.admit(chunk, self.block.models)
        self.block.load(given.pooled() if self.pooled else given, plays)

    def send(self) -> None:
        """The first half of the next round."""
        self.last_sent = round_ = self.rounds + 1
        self.links.open(round_)
        self.block.advance(2 * round_ - 2, 2 * round_ - 1)
        self.links.post(round_)

    def combine(self) -> Floats | None:
        """The second half, for a loaded chunk of one round. Returns what `learn` would."""
        round_, block = self.last_sent, self.block
        self.links.deliver(round_)
        block.advance(2 * round_ - 1, 2 * round_)
        return self.account(self._chunk, block.plays)

    def account(self, chunk: Chunk, plays: Floats | None) -> Floats | None:
        """Count the chunk's rounds as run, up to any divergence."""
        self.diverged_in = self.team.earliest(self.block.diverged_in)
        self.rounds = self.last_sent = self.diverged_in or chunk.stop
        done = self.rounds - chunk.first
        self.samples[0] += chunk.starts[done * chunk.agents] - chunk.starts[0]
        if plays is None:
            return None
        return np.repeat(plays[:done], len(self.agents), axis=1) if self.pooled else plays[:done]

    def _with_messages_carried(self, chunk: Chunk) -> None:
        """Stop the kernel once a round, after `send`, to carry the messages."""
        block, links, half = self.block, self.links, 2 * chunk.first
        for round_ in range(chunk.first + 1, chunk.stop + 1):
            links.open(round_)
            block.advance(half, 2 * round_ - 1)
            half = 2 * round_ - 1
            if self.team.size == 1 and block.diverged_in:
                return
            self._carry(round_)
        block.advance(half, half + 1)

    def _round_by_round(self, chunk: Chunk, reveal: Callable[[Floats], None] | None) -> None:
        """Stop the kernel after every `combine` too."""
        block, links, exchanges = self.block, self.links, self.program.exchanges
        for round_ in range(chunk.first + 1, chunk.stop + 1):
            if reveal:
                reveal(self.models)
                if self.pooled:
                    block.load(chunk.pooled(), block.plays)
            links.open(round_)
            for exchange in range(exchanges):
                if exchanges > 1:
                    block.begin_exchange(round_, exchange)
                block.advance(2 * round_ - 2, 2 * round_ - 1)
                self._carry(round_)
                block.advance(2 * round_ - 1, 2 * round_)
            if self.team.size == 1 and block.diverged_in:
                return

    def _carry(self, round_: int) -> None:
        self.team.exchange(self.block, round_)
        self.links.post(round_)
        self.links.deliver(round_)

    def traffic(self) -> tuple[int, int, int]:
        """Messages sent and lost, and bytes sent, over the whole team."""
        own = self.links.traffic(self.rounds)
        if self.pooled:
            samples = self.intake.admitted(self.rounds, int(self.samples[0]))
            shape = self.program.dimension, self.program.columns
            own = central_traffic(samples, self.rounds * len(self.agents), *shape)
        sent, lost, size = self.team.total(own)
        return sent, lost, size

    def arrays(self) -> Arrays:
        """This block's state between two rounds, as views."""
        carried = prefixed("faults", self.links.snapshot())
        carried |= prefixed("intake", self.intake.snapshot())
        return self.block.snapshot() | carried

    def snapshot(self) -> Arrays:
        """The whole team's state between two rounds."""
        arrays = {name: self.team.collect(rows) for name, rows in self.arrays().items()}
        samples = self.team.pool(self.samples.astype(float))
        return arrays | {"rounds": np.array(self.rounds), "samples": samples}

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Only the team's leader needs more of the snapshot than its `rounds`."""
        live = self.arrays()
        restore_arrays(live, self.team.own_part(stored, live))
        self.rounds = self.last_sent = int(stored["rounds"])
        self.samples[:] = stored["samples"] if self.team.leads else 0
