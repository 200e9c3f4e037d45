"""The processes that share a run. This one is alone; under MPI each rank is a member."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._engine.memory import Memory
from saddlenet._engine.wiring import Wiring
from saddlenet._networks import Network


class Team:
    size = 1
    leads = True  # whether this member writes the files and prints

    def agents(self, total: int) -> range:
        """This member's block."""
        return range(total)

    def wiring(self, network: Network, link_messages: bool, seed: int) -> Wiring:
        return Wiring.whole(network, link_messages, seed)

    def exchange(self, block: Memory, round_: int) -> None:
        """Fill the outboxes' ghost rows with what the other members' agents sent."""

    def pool(self, values: Floats) -> Floats:
        """The sum over the members."""
        return values

    def total(self, counts: Sequence[float]) -> list[int]:
        """The same for a few counts."""
        pooled = self.pool(np.array(counts, float)) if self.size > 1 else counts
        return [round(count) for count in pooled]

    def gather(self, values: Any, axis: int = 0) -> Any:
        """The members' arrays, joined in the agents' order."""
        return values

    def collect(self, values: Any) -> Any:
        """Like `gather`, but only the leader gets the whole."""
        return values

    def earliest(self, round_: int | None) -> int | None:
        """The least of the members' rounds, where any has one."""
        return round_

    def own_part(self, stored: Mapping[str, Any], live: Mapping[str, Any]) -> Mapping[str, Any]:
        """This member's rows, like `live`, of the arrays that `collect` gave the leader."""
        return stored
