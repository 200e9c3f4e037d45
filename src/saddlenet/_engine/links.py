"""The links seam: whatever carries a block's messages, and counts those really sent.

`Links` is the seam and the ideal case. A `Switchboard` says which links are open in a round.
"""

from typing import NamedTuple

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.storage import Arrays
from saddlenet._engine.memory import Memory
from saddlenet._engine.wiring import Wiring, require_one_way
from saddlenet._networks import Network
from saddlenet._networks.timetables import OnDemand
from saddlenet._networks.weights import weights_among


class Traffic(NamedTuple):
    sent: float = 0  # messages
    lost: float = 0
    bytes: float = 0


def central_traffic(samples: int, models: int, dimension: int, columns: int) -> Traffic:
    """What a central learner needs: each sample sent in, and each model sent out."""
    numbers = samples * (columns + 1) + models * dimension
    return Traffic(samples + models, 0, 8 * numbers)


class Links:
    """Ideal links: the kernel reads each neighbour's outbox itself, and nothing is lost.

    Other kinds need a `lossy` program, and fill the block's inboxes. In each round the engine
    calls `open`, the agents' `send`, `post`, `deliver` and the agents' `combine`, in that order.
    Where a round has several exchanges, all but `open` come once for each.
    """

    changing = False  # whether `open` changes what the agents see, and so must follow `combine`

    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def open(self, round_: int) -> None:
        """Decide who takes part in this round."""

    def post(self, round_: int) -> None:
        """Take this round's messages from the outboxes."""

    def deliver(self, round_: int) -> None:
        """Fill the inboxes with what has come by now."""

    def traffic(self, rounds: int) -> Traffic:
        """On this block's links, in that many rounds."""
        memory, size = self.memory, 8 * self.memory.program.message_numbers
        offered = rounds * memory.program.exchanges * memory.wiring.links
        sent = int(memory.received.sum()) if memory.received.size else offered
        return Traffic(sent, 0, size * sent) if size else Traffic()

    def snapshot(self) -> Arrays:
        """Arrays with a row for each link or each agent. They are restored in place."""
        return {"received": self.memory.received} if self.memory.program.blueprint.delivers else {}


class Switchboard:
    """Opens and shuts a block's links by the network's timetable, and weighs the open ones.

    `hears[k]` is whether link k's agent hears the far end, and `tells[k]` the other way.
    """

    def __init__(self, network: Network, wiring: Wiring, algorithm: Algorithm) -> None:
        self._network, self._wiring, self._algorithm = network, wiring, algorithm
        self._agents = slice(wiring.first_agent, wiring.first_agent + wiring.agents)
        first = network.indptr[wiring.first_agent]
        self._links = slice(first, first + wiring.links)
        self.hears, self.tells = np.ones((2, wiring.links), np.bool_)
        self.changing = network.changing and wiring.links > 0
        if not network.changing:
            self._set(1)

    def turn_to(self, round_: int) -> None:
        if self.changing:
            self._set(round_)

    def _set(self, round_: int) -> None:
        network, wiring, algorithm = self._network, self._wiring, self._algorithm
        if not wiring.links or not (network.timetable or algorithm.one_way):
            return
        heard = network.open_in(round_)
        told = heard[network.reverse]
        if isinstance(network.timetable, OnDemand) and (heard != told).any():
            require_one_way(algorithm, f"The graph of round {round_}")
        self.hears[:], self.tells[:] = heard[self._links], told[self._links]
        if not network.given_weights:
            weights, own = weights_among(network.csr, heard, pushes=algorithm.one_way)
            wiring.weights[:], wiring.own_weights[:] = weights[self._links], own[self._agents]
