"""Learning with no projection."""

import math
from typing import Any

from saddlenet._algorithms.base import VECTOR, Algorithm, Seat
from saddlenet._algorithms.setting import Setting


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

    def constants(self, setting: Setting) -> dict[str, Any]:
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
