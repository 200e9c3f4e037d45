"""Decentralised coin betting."""

import math

from saddlenet._algorithms.base import SCALAR, VECTOR, Algorithm, Constants, Seat
from saddlenet._algorithms.setting import Setting


class CoinBetting(Algorithm):
    """Decentralised coin betting, with the Krichevsky-Trofimov bet. It has no step.

        G ← W(G − g),   wealth ← W(wealth − g·w),   w = wealth · G/t,   x = P_X(x_1 + w)

    Here ‖g‖ ≤ 1, and t is the round that w is played in. Where X binds, the part of g that pushes
    w further out of X is dropped.

    Args:
        endowment: the first wealth.
        bound: gradients are divided by it, and clipped to norm 1. By default an agent uses the
            largest gradient norm that it has met or heard of.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.CoinBetting()).regret.networked)
        2788

    Source:
        Ortega and Jafarkhani, "Decentralized Parameter-Free Online Learning", arXiv 2510.15644:
        their DECO-i. The domain, and the scaling of gradients, are our additions.
    """

    name = "coin-betting"
    state = {"sum": VECTOR, "wealth": SCALAR, "bet": VECTOR, "origin": VECTOR, "largest": SCALAR}
    message = {"sum": VECTOR, "wealth": SCALAR, "largest": SCALAR.when("learns_bound")}

    endowment: float = 1.0
    bound: float | None = None

    def validate(self) -> None:
        self.require_positive("endowment", "bound")

    def constants(self, setting: Setting) -> Constants:
        bound = self.bound or 0.0
        return {"endowment": self.endowment, "bound": bound, "learns_bound": self.bound is None}

    @staticmethod
    def start(me: Seat) -> None:
        me.wealth = me.endowment
        me.origin = me.x
        me.largest = me.bound

    @staticmethod
    def send(me: Seat) -> None:
        g = me.gradient(me.x)
        size = max(me.largest, math.sqrt(g @ g))
        outside = me.origin + me.bet - me.x
        if g @ outside < 0.0:
            g = g - (g @ outside) / (outside @ outside) * outside
        if size > 0.0:
            g = g / size
        me.sent.sum = me.sum - g
        me.sent.wealth = me.wealth - g @ me.bet
        if me.learns_bound:
            me.largest = me.sent.largest = size

    @staticmethod
    def combine(me: Seat) -> None:
        me.sum = me.mixed.sum
        me.wealth = me.mixed.wealth
        me.bet = me.wealth / (me.round + 1) * me.sum
        me.x = me.project(me.origin + me.bet)
        if me.learns_bound:
            for link in me.links:
                me.largest = max(me.largest, link.heard.largest)
