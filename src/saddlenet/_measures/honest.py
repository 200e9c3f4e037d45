"""Whom the measures cover: everyone, or where some agents lie, the honest ones and their rows."""

import dataclasses

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.team import Team
from saddlenet._measures.regret import Measures, SiteLosses
from saddlenet._streams.base import Stream, StreamView
from saddlenet._streams.chunk import Chunk


class MeasuredAgents:
    """`stream` has their samples alone, and `block` is this rank's share of it."""

    def __init__(self, stream: Stream, block: range, honest: Ints | None, team: Team) -> None:
        self.stream, self.block, self._agents = stream, block, stream.agents
        self.numbers = np.arange(stream.agents) if honest is None else honest  # in the network
        self._own: Ints | None = None  # in this rank's block, where some are left out
        if honest is not None:
            self.block = range(*np.searchsorted(honest, [block.start, block.stop]))
            if team.earliest(None if self.block else 1):
                raise InputError("All of one rank's agents lie. Use fewer ranks, or other liars.")
            self._own = honest[self.block.start : self.block.stop] - block.start
            self.stream = _HonestStream(stream, honest, block)

    def samples_in(self, chunk: Chunk) -> Chunk:
        """Their part of a chunk of this rank's agents."""
        return chunk if self._own is None else chunk.taking(self._own)

    def rows_in(self, chunk: Chunk) -> Ints | slice:
        """Where those samples are in it."""
        if self._own is None:
            return slice(None)
        return np.flatnonzero(np.isin(chunk.owners() % chunk.agents, self._own))

    def of(self, models: Floats) -> Floats:
        """Their part of all agents' models (..., N, p)."""
        return models if self._own is None else models.take(self.numbers, axis=-2)

    def for_all_agents(self, measures: Measures) -> Measures:
        """The measures numbered as in the network, with NaN for an agent that is left out."""
        if self._own is None:
            return measures

        def spread(values: Floats) -> Floats:
            wide = np.full((self._agents, *values.shape[1:]), np.nan)
            wide[self.numbers] = values
            return wide

        curves, broken = measures.curves, measures.violation
        losses = {k: spread(v) for k, v in vars(measures.site_losses).items() if v is not None}
        return dataclasses.replace(
            measures,
            violation=broken
            and dataclasses.replace(
                broken, sums=spread(broken.sums), clipped_sums=spread(broken.clipped_sums)
            ),
            regret=dataclasses.replace(measures.regret, local=spread(measures.regret.local)),
            site_losses=SiteLosses(np.nan_to_num(losses.pop("samples")).astype(int), **losses),
            curves=dataclasses.replace(
                curves,
                local_agents=self.numbers[curves.local_agents],
                variation_agents=self.numbers[curves.variation_agents],
            ),
            last_plays=spread(measures.last_plays),
            averaged_plays=spread(measures.averaged_plays),
            honest=self.numbers,
        )


class _HonestStream(StreamView):
    """The honest agents' samples, with those agents numbered from 0."""

    def __init__(self, whole: Stream, honest: Ints, block: range) -> None:
        super().__init__(whole)
        self._block = block  # a rank can read its own agents' samples, and no others
        self._honest, self.agents = honest, len(honest)

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        chosen = self._honest if agents is None else self._honest[agents.start : agents.stop]
        return self._whole.read(start, stop, self._block).taking(chosen - self._block.start)

    def chunk_stop(self, start: int) -> int:
        return self._whole.chunk_stop(start)

    def optimum(self, start: int, stop: int) -> Floats | None:
        return self._whole.optimum(start, stop)
