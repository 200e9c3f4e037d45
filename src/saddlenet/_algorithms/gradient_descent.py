"""Online gradient descent with no network: the two yardsticks."""

from saddlenet._algorithms.base import Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing


class Alone(Stepped):
    """Each agent descends its own loss, and sends nothing: what a site gets with no network.

        x_i ← P_X[x_i − η ∇f_i(x_i)]

    Args:
        step: η, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Alone(step=0.03)).regret.networked)
        15627

    Source:
        Zinkevich, "Online Convex Programming and Generalized Infinitesimal Gradient Ascent", 2003.
    """

    name = "alone"

    @staticmethod
    def combine(me: Seat) -> None:
        step = me.step / slowing(me)
        me.x = me.prox(me.x - step * guarded_gradient(me, step), step)


class Central(Stepped):
    """One learner sees all the data and descends the agents' mean loss. All play its model.

        x ← P_X[x − (η/N) Σ_i ∇f_i(x)]

    Args:
        step: η, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Central(step=0.03)).regret.networked)
        927

    Source:
        Zinkevich, "Online Convex Programming and Generalized Infinitesimal Gradient Ascent", 2003.
    """

    name = "central"
    pooled = True

    def constants(self, setting: Setting) -> Constants:
        return super().constants(setting) | {"agents": float(setting.agents)}

    @staticmethod
    def combine(me: Seat) -> None:
        step = me.step / slowing(me) / me.agents
        me.x = me.prox(me.x - step * guarded_gradient(me, step), step)
