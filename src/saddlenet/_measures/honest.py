"""Measures over the honest agents and their rows alone, in a run where some agents lie."""

import dataclasses
from typing import TypeVar

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.team import Team
from saddlenet._measures.regret import Measures, SiteLosses
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

ByAgent = TypeVar("ByAgent", Floats, Ints)
_AS_THE_WHOLE = ("rounds", "dimension", "warmup", "intercept", "sparse", "target_scale", "scale")


class MeasuredAgents:
    """Whom the measures cover: here everyone. `block` is this member's share of `stream`."""

    def __init__(self, stream: Stream, block: range) -> None:
        self.stream, self.block = stream, block

    def numbers(self) -> Ints:
        """The network's numbers for them."""
        return np.arange(self.stream.agents)

    def samples_in(self, chunk: Chunk) -> Chunk:
        """Their part of a chunk of this member's agents."""
        return chunk

    def rows_in(self, chunk: Chunk) -> Ints | slice:
        """Where those samples are in it."""
        return slice(None)

    def of(self, models: Floats) -> Floats:
        """Their part of all agents' models (..., N, p)."""
        return models

    def for_all_agents(self, measures: Measures) -> Measures:
        """The measures numbered as in the network, with NaN for an agent that is left out."""
        return measures


class HonestAgents(MeasuredAgents):
    def __init__(self, stream: Stream, block: range, honest: Ints, team: Team) -> None:
        among = range(*np.searchsorted(honest, [block.start, block.stop]))
        if team.earliest(None if among else 1):
            raise InputError("All of one rank's agents are liars. Use fewer ranks, or other liars.")
        self.honest, self._agents = honest, stream.agents
        self._own = honest[among.start : among.stop] - block.start
        super().__init__(_HonestStream(stream, honest, block), among)

    def numbers(self) -> Ints:
        return self.honest

    def samples_in(self, chunk: Chunk) -> Chunk:
        return chunk.taking(self._own)

    def rows_in(self, chunk: Chunk) -> Ints:
        return np.flatnonzero(np.isin(chunk.owners() % chunk.agents, self._own))

    def of(self, models: Floats) -> Floats:
        return models.take(self.honest, axis=-2)

    def for_all_agents(self, measures: Measures) -> Measures:
        def spread(values: ByAgent) -> ByAgent:
            blank = 0 if values.dtype.kind == "i" else np.nan
            wide = np.full((self._agents, *values.shape[1:]), blank, values.dtype)
            wide[self.honest] = values
            return wide

        curves, losses = measures.curves, vars(measures.site_losses)
        if broken := measures.violation:
            sums = {name: spread(getattr(broken, name)) for name in ("sums", "clipped_sums")}
            broken = dataclasses.replace(broken, **sums)
        return dataclasses.replace(
            measures,
            violation=broken,
            regret=dataclasses.replace(measures.regret, local=spread(measures.regret.local)),
            site_losses=SiteLosses(**{k: spread(v) for k, v in losses.items() if v is not None}),
            curves=dataclasses.replace(
                curves,
                local_agents=self.honest[curves.local_agents],
                variation_agents=self.honest[curves.variation_agents],
            ),
            last_plays=spread(measures.last_plays),
            averaged_plays=spread(measures.averaged_plays),
            honest=self.honest,
        )


class _HonestStream(Stream):
    """The honest agents' samples, with those agents numbered from 0."""

    def __init__(self, whole: Stream, honest: Ints, block: range) -> None:
        self._block = block  # a rank can read its own agents' samples, and no others
        self._whole, self._honest, self.agents = whole, honest, len(honest)
        vars(self).update({name: getattr(whole, name) for name in _AS_THE_WHOLE})

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        chosen = self._honest if agents is None else self._honest[agents.start : agents.stop]
        return self._whole.read(start, stop, self._block).taking(chosen - self._block.start)

    def chunk_stop(self, start: int) -> int:
        return self._whole.chunk_stop(start)

    def optimum(self, start: int, stop: int) -> Floats | None:
        return self._whole.optimum(start, stop)
