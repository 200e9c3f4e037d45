"""Methods that average their sums of gradients. One projects, and the other never does."""

import math

from saddlenet._algorithms.base import SCALAR, VECTOR, Algorithm, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import (
    Stepped,
    guarded_gradient,
    safe_step,
    slowing,
    stiffness,
    unit_step,
)
from saddlenet._kernels.seat.methods import prox_for


class DualAveraging(Stepped):
    """Distributed dual averaging: agents average their sums of gradients, and play from the sum.

        z ← Wz + g,   x = P_X(x_1 − a_t z)

    The proximal function is ½‖x − x_1‖². By default a_t falls as 1/√t from a scale that follows
    the columns' size, and is capped while it would overshoot. An L1 term stays out of z, and
    enters each play whole, as in Xiao's regularised dual averaging (2010).

    Args:
        step: a constant a.
        scale: makes a_t = scale/√t. Give this or `step`.
        schedule: "constant", "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.DualAveraging(step=0.03)).regret.networked)
        1050

    Source:
        Duchi, Agarwal and Wainwright, "Dual Averaging for Distributed Optimization", 2012.
    """

    name = "dual-averaging"
    state = {"z": VECTOR, "origin": VECTOR, "seen": SCALAR.when("_shrinks")}
    message = {"z": VECTOR, "seen": SCALAR.when("_shrinks")}  # the samples that z sums

    scale: float | None = None

    def validate(self) -> None:
        super().validate()
        self.require_positive("scale")
        self.require("scale", None in (self.step, self.scale), "left out when step is given")

    def constants(self, setting: Setting) -> Constants:
        guarded = self.step is None and self.scale is None
        timing = self.timing("constant" if self.step else "sqrt")
        length = setting.root_horizon(self.name) if guarded and not timing else 1.0
        return timing | {
            "scale": self.step or self.scale or unit_step(setting) / length,
            "cap": safe_step(setting) if guarded else math.inf,
            "guarded": guarded,
            "stiffness": stiffness(setting),
        }

    @staticmethod
    def start(me: Seat) -> None:
        me.origin = me.x

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.z = me.z
        if me._shrinks:
            me.sent.seen = me.seen

    @staticmethod
    def combine(me: Seat) -> None:
        a = min(me.cap, me.scale / slowing(me))
        # The gradient was taken before mixing, which keeps only own_weight of this agent's z.
        me.z = me.mixed.z + guarded_gradient(me, a / max(me.own_weight, 0.01))
        if me._shrinks:
            me.seen = me.mixed.seen + me.count
        me.x = prox_for(me, me.origin - a * me.z, a * me.seen if me._shrinks else 0.0)


class DOcg(Algorithm):
    """D-OCG, distributed online conditional gradient: one Frank-Wolfe step a round.

        v = argmin over X of v · (η z + 2 (x − x_1))
        x ← x + (v − x)/√t
        z ← Wz + g

    It never projects, so it suits a domain such as `nuclear-ball`. X must be bounded.

    Args:
        step: η. By default D/(L T^¾), where D is the diameter of X and L the gradients' size in
            the opening rounds. The paper's bound is for a much smaller η: that one times
            (1 − σ₂) / (2 (√N + 1 + (√N − 1) σ₂)).

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> result = sn.run(stream, "cycle", sn.DOcg(), domain="ball:radius=4")
        >>> print(result.models.mean().round(1))
        1.0

    Source:
        Zhang, Zhao, Zhu, Hoi and Zhang, "Projection-free Distributed Online Learning in Networks",
        2017.
    """

    name = "d-ocg"
    state = {"z": VECTOR, "origin": VECTOR}
    message = {"z": VECTOR}

    step: float | None = None

    def validate(self) -> None:
        self.require_positive("step")

    def constants(self, setting: Setting) -> Constants:
        if self.step is not None:
            return {"step": self.step}
        reach = setting.domain.reach(setting.dimension)
        diameter = 2.0 * reach if reach < math.inf else 2.0
        return {"step": diameter / (setting.gradient_size * setting.root_horizon(self.name) ** 1.5)}

    @staticmethod
    def start(me: Seat) -> None:
        me.origin = me.x

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.z = me.z

    @staticmethod
    def combine(me: Seat) -> None:
        x = me.x
        vertex = me.linear_minimiser(me.step * me.z + 2.0 * (x - me.origin))
        me.z = me.mixed.z + me.gradient(x)
        me.x = x + (vertex - x) / math.sqrt(me.round)
