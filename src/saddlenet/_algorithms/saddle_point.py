"""The published saddle point method, and its authors' method for models that may differ."""

import math

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Scheduled, Stepped, guarded_gradient, slowing
from saddlenet._base.errors import warn
from saddlenet._domains.standard import into_ball

GROWTH_LIMIT = 5.0


class SaddlePoint(Scheduled):
    """The saddle point method, exactly as published: each link puts a price λ on disagreement.

        x_i  ← P_X[x_i − ε (∇f_i(x_i) + Σ_j (λ_ij − λ_ji))]
        λ_ij ← P_Λ[λ_ij + ε (x_i − x_j)]

    Both lines read the old x and λ. Since λ_ji = −λ_ij, each agent keeps its own prices, and only
    x travels. Nothing damps the update, so it can orbit outward: `DampedSaddlePoint` does not.

    Args:
        step: ε. By default 1/√T, or 1 under a decaying schedule.
        dual_radius: C_λ, the radius of Λ. By default DNK + 1 where K is known, or else infinite.
        lipschitz: K, the most that a gradient's norm can be.
        single_price: one price for each pair of neighbours, which halves the prices' pull. The
            talk's matrix form can be read that way.
        schedule: "constant" (as published), "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.SaddlePoint(step=0.03)).regret.networked)
        29890

    Source:
        Koppel, Jakubiec and Ribeiro, "Regret Bounds of a Distributed Saddle Point Algorithm",
        ICASSP 2015.
    """

    name = "saddle-point"
    state = {"net_price": VECTOR}  # Σ_j λ_ij, which is all that matters where Λ cannot bind
    link_state = {"price": VECTOR.when("bounded")}
    message = {"x": VECTOR}

    dual_radius: float | None = None
    lipschitz: float | None = None
    single_price: bool = False

    def validate(self) -> None:
        super().validate()
        self.require_positive("lipschitz")
        if self.dual_radius != math.inf:
            self.require_positive("dual_radius", or_zero=True)

    def constants(self, setting: Setting) -> Constants:
        timing = self.timing()
        step = self.step or (1.0 if timing else 1.0 / setting.root_horizon(self.name))
        radius, lipschitz = self.dual_radius, self.lipschitz or setting.lipschitz
        if radius is None:
            network = setting.network
            radius = network.diameter * network.agents * lipschitz + 1.0 if lipschitz else math.inf
        growth = (setting.horizon or 0) * step * step * setting.network.largest_laplacian
        if growth > GROWTH_LIMIT and not timing:
            warn(
                f"saddle-point is undamped, and here T·ε²·σ = {growth:.3g} is above "
                f"{GROWTH_LIMIT:g}: where the losses are flat, disagreement can grow "
                "exponentially. damped-saddle-point has no such growth."
            )
        gain = 1.0 if self.single_price else 2.0
        prices = {"dual_radius": radius, "bounded": radius < math.inf, "gain": gain}
        return {"step": step} | prices | timing

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.x = me.x

    @staticmethod
    def combine(me: Seat) -> None:
        x, step, radius = me.x, me.step / slowing(me), me.dual_radius
        me.x = me.project(x - step * (me.gradient(x) + me.gain * me.net_price))
        total = np.zeros_like(x)
        if me.bounded:
            for link in me.links:
                if link.arrived:
                    link.price = into_ball(link.price + step * (x - link.heard.x), radius)
                total = total + link.price
            me.net_price = total
        else:
            for link in me.links:
                if link.arrived:
                    total = total + (x - link.heard.x)
            me.net_price = me.net_price + step * total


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
