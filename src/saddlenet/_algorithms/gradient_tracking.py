"""Gradient tracking."""

from saddlenet._algorithms.base import VECTOR, Seat
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing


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
