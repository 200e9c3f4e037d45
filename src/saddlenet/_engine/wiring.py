"""The links of a block of agents, and where each link's messages are found."""

from typing import NamedTuple

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Int32s, Ints
from saddlenet._networks import Network


class Wiring(NamedTuple):
    """The block's agent i has the links `first_link[i]` up to `first_link[i + 1]`.

    Link k hears row `source[k]` of the outbox, and row `link_source[k]` of the links' outbox. Rows
    past the block's own are ghosts: copies of what was sent from outside the block.
    """

    first_link: Ints
    senders: Int32s  # each link's far end, numbered as in the network
    weights: Floats
    own_weights: Floats
    source: Int32s
    link_source: Int32s | None = None  # needed only where an algorithm has a link_message
    ghosts: int = 0
    link_ghosts: int = 0
    first_agent: int = 0  # the network's number for the block's agent 0
    seed: int = 0  # with an agent's number, it keys `me.random`; below 2**63

    @property
    def agents(self) -> int:
        return len(self.own_weights)

    @property
    def links(self) -> int:
        return len(self.senders)

    @classmethod
    def whole(cls, network: Network, link_messages: bool, seed: int) -> "Wiring":
        reverse = network.reverse.astype(np.int32) if link_messages else None
        links = network.indptr, network.neighbours, network.weights, network.own_weights
        return cls(*links, source=network.neighbours, link_source=reverse, seed=seed)

    @classmethod
    def lone(cls, seed: int) -> "Wiring":
        none = np.zeros(0, np.int32)
        return cls(np.zeros(2, np.int64), none, np.zeros(0), np.ones(1), none, none, seed=seed)


def require_one_way(algorithm: Algorithm, directed: str) -> None:
    if not algorithm.one_way and (algorithm.message or algorithm.link_message):
        raise InputError(
            f"{directed} is directed, but {algorithm.name} needs two-way links: the two ends of "
            "each must hear each other. Use push-sum or, if the links do work both ways, make the "
            "network undirected (graph.to_undirected(), or A + A.T for a matrix)."
        )
