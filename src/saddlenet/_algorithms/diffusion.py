"""Methods that take a step and then average: diffusion, and gradient tracking."""

from dataclasses import field

import numpy as np

from saddlenet._algorithms.base import SILENCE, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing


class Diffusion(Stepped):
    """Diffusion: each agent takes a gradient step, and then averages with its neighbours.

        x ← P_X[W(x − η g)]

    With a `trigger` c it is event-triggered. An agent sends ψ = x − η g in round t only if that is
    more than c/√t from ψ̂, the last that it sent. Neighbours go on with the ψ̂ that they have:

        x_i ← P_X[ψ_i + Σ_j W_ij (ψ̂_j − ψ̂_i)]

    Args:
        step: η, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.
        trigger: c, in the units of the model. By default an agent sends in every round.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Diffusion(step=0.03)).regret.networked)
        977

    Source:
        Cattivelli and Sayed, "Diffusion LMS Strategies for Distributed Estimation", 2010.
    """

    name = "diffusion"
    state = {"told": VECTOR.when("triggered"), "psi": VECTOR.when("triggered")}
    message = {"psi": VECTOR, "quiet": SILENCE.when("triggered")}
    implied = Stepped.implied | {"triggered": False, "trigger": 0.0}

    trigger: float | None = field(default=None, kw_only=True)

    def validate(self) -> None:
        super().validate()
        self.require_positive("trigger", or_zero=True)

    def constants(self, setting: Setting) -> Constants:
        if self.trigger is None:
            return super().constants(setting)
        return super().constants(setting) | {"triggered": True}

    @staticmethod
    def send(me: Seat) -> None:
        step = me.step / slowing(me)
        psi = me.x - step * guarded_gradient(me, step)
        if not me.triggered:
            me.sent.psi = psi
            return
        news = psi - me.told
        quiet = me.round > 1 and me.round * (news @ news) <= me.trigger * me.trigger
        if not quiet:
            me.told = psi
        me.psi, me.sent.psi, me.sent.quiet = psi, me.told, quiet

    @staticmethod
    def combine(me: Seat) -> None:
        if not me.triggered:
            me.x = me.prox(me.mixed.psi, me.step / slowing(me))
            return
        total = np.zeros_like(me.x)
        for link in me.links:
            if link.age < me.round:  # it has heard from that neighbour
                total = total + link.weight * (link.heard.psi - me.told)
        me.x = me.prox(me.psi + total, me.step / slowing(me))


class GradientTracking(Stepped):
    """Gradient tracking: each agent descends along d, which follows the network's mean gradient.

        d ← Wd + g_new − g_old,   x ← P_X[W(x − η d)],   from d = g

    Args:
        step: η, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.GradientTracking(step=0.03)).regret.networked)
        963

    Source:
        Pu and Nedić, "Distributed Stochastic Gradient Tracking Methods", 2021, with a projection
        added.
    """

    name = "gradient-tracking"
    state = {"correction": VECTOR}  # Wd − g_old
    message = {"psi": VECTOR, "d": VECTOR}

    @staticmethod
    def send(me: Seat) -> None:
        step = me.step / slowing(me)
        me.sent.d = me.correction + guarded_gradient(me, step)
        me.sent.psi = me.x - step * me.sent.d

    @staticmethod
    def combine(me: Seat) -> None:
        me.correction = me.correction + me.mixed.d - me.sent.d
        me.x = me.prox(me.mixed.psi, me.step / slowing(me))
