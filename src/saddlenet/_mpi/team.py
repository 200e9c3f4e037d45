"""A team of MPI ranks. Each has a block of agents, and trades only what crosses the cut."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.memory import Memory
from saddlenet._engine.team import Team
from saddlenet._engine.wiring import Wiring
from saddlenet._mpi.ranks import Ranks
from saddlenet._networks import Network

_NONE = 2**62


class Trade(NamedTuple):
    """With one other rank: the outbox rows that it hears, and the ghost rows that it fills."""

    rank: int
    heard: Ints
    ghosts: slice


class MpiTeam(Team):
    def __init__(self, ranks: Ranks) -> None:
        self.ranks, self.size, self.leads = ranks, ranks.size, ranks.rank == 0
        self._trades: dict[int, list[Trade]] = {}  # by tag: for the agents' outbox, then the links'

    def blocks(self, total: int) -> list[range]:
        if total < self.size:
            raise InputError(
                f"There are {self.size} ranks for {total} agents, but each rank needs an agent. "
                f"Use mpiexec -n {total} or fewer."
            )
        cuts = [total * rank // self.size for rank in range(self.size + 1)]
        return [range(*cut) for cut in pairwise(cuts)]

    def agents(self, total: int) -> range:
        return self.blocks(total)[self.ranks.rank]

    def wiring(self, network: Network, link_messages: bool, seed: int) -> Wiring:
        own = self.agents(network.agents)
        cuts = np.array([block.start for block in self.blocks(network.agents)] + [network.agents])
        links = slice(*network.indptr[[own.start, own.stop]])
        senders = network.neighbours[links]
        far_rank = np.searchsorted(cuts, senders, "right") - 1
        receivers = np.repeat(np.arange(len(own)), network.degrees[own.start : own.stop])
        source, ghosts = self._route(0, senders, cuts, far_rank, receivers)
        link_source, link_ghosts = None, 0
        if link_messages:
            link_source, link_ghosts = self._route(
                1, network.reverse[links], network.indptr[cuts], far_rank, np.arange(len(senders))
            )
        return Wiring(
            network.indptr[own.start : own.stop + 1] - links.start,
            senders.copy(),
            network.weights[links].copy(),
            network.own_weights[own.start : own.stop].copy(),
            source,
            link_source,
            ghosts,
            link_ghosts,
            own.start,
            seed,
        )

    def _route(
        self, tag: int, hears: Any, cuts: Ints, far_rank: Ints, tells: Ints
    ) -> tuple[Any, int]:
        """Each link's row in this rank's outbox, and the number of ghost rows.

        A link `hears` a row of the whole network's outbox, which the ranks share out at `cuts`,
        and `tells` its far end a row of this rank's. Both ends of a trade keep rows in order.
        """
        low, high = cuts[self.ranks.rank : self.ranks.rank + 2]
        crosses = far_rank != self.ranks.rank
        ghosts = np.unique(hears[crosses])
        rows = hears - low
        rows[crosses] = high - low + np.searchsorted(ghosts, hears[crosses])
        starts = high - low + np.searchsorted(ghosts, cuts)
        self._trades[tag] = [
            Trade(rank, np.unique(tells[far_rank == rank]), slice(*starts[rank : rank + 2]))
            for rank in np.unique(far_rank[crosses]).tolist()
        ]
        return rows.astype(np.int32), len(ghosts)

    def exchange(self, block: Memory, round_: int) -> None:
        world, requests = self.ranks.world, []
        outboxes = block.outbox[round_ % 2], block.link_outbox[round_ % 2]
        for tag, outbox in enumerate(outboxes):
            for rank, heard, ghosts in self._trades[tag] if outbox.size else ():
                requests.append(world.Irecv(outbox[ghosts], rank, tag))
                requests.append(world.Isend(outbox[heard], rank, tag))
        self.ranks.wait(requests)

    def pool(self, values: Floats) -> Floats:
        return self.ranks.total(values)

    def gather(self, values: Any, axis: int = 0) -> Any:
        joined = self.ranks.joined(np.moveaxis(values, axis, 0), everywhere=True)
        return np.ascontiguousarray(np.moveaxis(joined, 0, axis))

    def collect(self, values: Any) -> Any:
        return self.ranks.joined(values, everywhere=False)

    def earliest(self, round_: int | None) -> int | None:
        least = min(self.ranks.each(_NONE if round_ is None else round_))
        return None if least == _NONE else least

    def own_part(self, stored: Mapping[str, Any], live: Mapping[str, Any]) -> Mapping[str, Any]:
        counts = {name: self.ranks.each(len(rows)) for name, rows in live.items()}
        if not self.leads:
            return self.ranks.receive(0)[1]
        cuts = {name: np.cumsum([0, *counts[name]]) for name in live if name in stored}

        def part(rank: int) -> dict[str, Any]:
            return {name: stored[name][at[rank] : at[rank + 1]] for name, at in cuts.items()}

        for rank in range(1, self.size):
            self.ranks.send([rank], {}, part(rank))
        return part(0)
