"""Proximity without consensus."""

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Seat
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing


class Proximity(Stepped):
    """Proximity without consensus: neighbours need only stay within a distance γ of each other.

        x_i  ← P_X[x_i − ε (∇f_i(x_i) + 2 Σ_j λ_ij (x_i − x_j))]
        λ_ij ← max(0, (1 − ε²δ) λ_ij + ε (‖x_i − x_j‖² − γ²))

    Both lines read the old x and λ. Each pair has one price, and both ends keep a copy.

    Args:
        step: ε, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.
        distance: γ, in scaled units.
        decay: δ, which lets a price fade.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Proximity(distance=0.2)).regret.networked)
        1290

    Source:
        Koppel, Sadler and Ribeiro, "Proximity Without Consensus in Online Multi-Agent
        Optimization", arXiv 1606.05578. The equations are not checked against the paper.
    """

    name = "proximity"
    message = {"x": VECTOR}
    link_state = {"price": SCALAR}

    distance: float = 0.1
    decay: float = 0.01

    def validate(self) -> None:
        super().validate()
        self.require_positive("distance", "decay", or_zero=True)

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.x = me.x

    @staticmethod
    def combine(me: Seat) -> None:
        x, step = me.x, me.step / slowing(me)
        pull, prices = np.zeros_like(x), 0.0
        for link in me.links:
            if link.arrived:
                apart = x - link.heard.x
                pull = pull + 2.0 * link.price * apart
                prices += link.price
                excess = apart @ apart - me.distance * me.distance
                link.price = max(0.0, (1.0 - step * step * me.decay) * link.price + step * excess)
        if me.guarded:  # no further than half way to the neighbours
            pull = pull / max(1.0, 4.0 * step * prices)
        me.x = me.prox(x - step * (guarded_gradient(me, step) + pull), step)
