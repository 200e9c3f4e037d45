"""The damped saddle point method, its lazy form, and its form for long-term constraints."""

import math

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing, unit_step
from saddlenet._base.types import Floats

SAME_START = 1e-12  # a start this near to P_X(0) is the default one, whose v is 0
CHANGING_RATE = 0.02  # a price acts while its link is shut, so on such links it must rise slowly


class DampedSaddlePoint(Stepped):
    """The saddle point method with disagreement penalised as well as priced (exact diffusion).

        ψ_i = x_i − ε ∇f_i(x_i) − s_i
        v_i = ½ (ψ_i + Σ_j W_ij ψ_j)
        s_i ← s_i + ψ_i − v_i
        x_i = P_X(v_i)

    s_i is the agent's net price times ε, so it shrinks with a decaying step. At a fixed point the
    ψ agree and the s sum to zero, so x = P_X(x − ε · mean gradient): the optimum in X. That needs
    one ε for all agents.

    Where messages can be lost, s_i is kept as a sum of prices on links. Each end sends its price,
    and the two are averaged back to opposite values, so that a loss leaves no lasting error.
    Prices rise more slowly where messages are compressed, or links change by round.

    Args:
        step: ε, used exactly as given. By default 1/√T, or less where the columns are large, and
            a sample that it would overshoot has its gradient cut.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.
        lazy: ψ_i starts from the unprojected v_i in place of x_i, with v = 0 at first. On R^p that
            changes nothing. This form has a proved O(√T) regret bound: see `bounds`.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.DampedSaddlePoint(step=0.03)).regret.networked)
        990

    Source:
        Yuan, Ying, Zhao and Sayed, "Exact Diffusion for Distributed Optimization and Learning",
        2019. The lazy form and its bound are in docs/proof.md.
    """

    name = "damped-saddle-point"
    state = {"net_price": VECTOR, "v": VECTOR.when("lazy")}  # the price is times the first step
    message = {"psi": VECTOR}
    link_state = {"price": VECTOR.when("repairs")}
    link_message = {"price": VECTOR.when("repairs")}
    implied = Stepped.implied | {"lazy": False, "price_rate": 1.0}

    lazy: bool = False

    def constants(self, setting: Setting) -> Constants:
        # Compressed messages hold old entries, and pricing those in full would overshoot.
        rate = 1.0 / (1.0 + setting.lag) ** 2
        if setting.network.changing:
            rate = min(rate, CHANGING_RATE)
        careful = {"price_rate": rate} if rate < 1.0 else {}
        if self.lazy and setting.loss.l1:  # v would not remember what a prox took from x
            careful["_proximal"] = False
        return super().constants(setting) | {"repairs": setting.lossy} | careful

    @staticmethod
    def start(me: Seat) -> None:
        if me.lazy:
            apart = me.x - me.project(np.zeros_like(me.x))
            if math.sqrt(apart @ apart) > SAME_START:
                me.v = me.x

    @staticmethod
    def send(me: Seat) -> None:
        descend(me, guarded_gradient(me, me.step / slowing(me)))

    @staticmethod
    def combine(me: Seat) -> None:
        psi, slow = me.sent.psi, me.price_rate * slowing(me)
        v = 0.5 * (psi + me.mixed.psi)
        me.x = me.prox(v, me.step / slowing(me))
        if me.lazy:
            me.v = v
        if me.repairs:
            total = np.zeros_like(v)
            for link in me.links:
                if link.arrived:
                    # A late message speaks of an older ψ, and pricing it in full would overshoot.
                    rise = slow * link.weight * (psi - link.heard.psi) / (1 + link.age) ** 2
                    link.price = 0.5 * (link.price - link.heard.price + rise)
                total = total + link.price
            me.net_price = total
        else:
            me.net_price = me.net_price + slow * psi - slow * v


def descend(me: Seat, gradient: Floats) -> None:
    """Take the local step along `gradient` and the prices, and fill in the message."""
    slow = slowing(me)
    origin = me.v if me.lazy else me.x
    me.sent.psi = origin - me.step / slow * gradient - (1.0 / slow) * me.net_price
    if me.repairs:
        for link in me.links:
            link.sent.price = link.price


class ConstrainedSaddlePoint(DampedSaddlePoint):
    """`DampedSaddlePoint` for long-term constraints, which need hold only on average.

    Each agent keeps a price ν for each of its constraints c, and never projects onto them:

        e = c(x_i) / G²
        its gradient gains  max(0, ν + ρ e) ∇c(x_i)
        ν ← max(0, (1 − ε²δ) ν + ε e)

    G is the longest ∇c that the agent has met, so a constraint's units do not matter. ρ damps the
    orbit of x and ν. Where the columns are large, ρ and the price's step grow to match the loss.
    The constraints themselves never travel. Its regret and violation are measured, and not proved.

    Args:
        step, schedule, lazy: as in `DampedSaddlePoint`.
        decay: δ, which lets a price fade. More gives less regret, and more violation.
        penalty: ρ. With 0, and ‖∇c‖ = 1, the price follows the source's rule.

    Example:
        >>> result = sn.run(sn.Stream.scenario("budget", agents=10), "cycle")
        >>> result.algorithm, round(result.regret.networked), round(result.violation.long_term)
        ('constrained-saddle-point', 1044, 477)

    Source:
        After Mahdavi, Jin and Yang, "Trading Regret for Efficiency: Online Convex Optimization
        with Long Term Constraints", 2012. Not checked against the paper.
    """

    name = "constrained-saddle-point"
    constraint_state = {"price": SCALAR, "steepest": SCALAR}  # ν and G²

    decay: float = 0.1
    penalty: float = 1.0

    def validate(self) -> None:
        super().validate()
        self.require_positive("decay", "penalty", or_zero=True)

    def constants(self, setting: Setting) -> Constants:
        return super().constants(setting) | {"loss_scale": 1.0 / unit_step(setting)}

    @staticmethod
    def send(me: Seat) -> None:
        x, step = me.x, me.step / slowing(me)
        gradient, rate = guarded_gradient(me, step), step * me.loss_scale
        for constraint in me.constraints:
            slope = constraint.gradient(x)
            constraint.steepest = max(constraint.steepest, slope @ slope)
            if constraint.steepest > 0.0:
                excess = me.loss_scale * constraint.value(x) / constraint.steepest
                gradient = gradient + max(0.0, constraint.price + me.penalty * excess) * slope
                kept = (1.0 - rate * rate * me.decay) * constraint.price
                constraint.price = max(0.0, kept + rate * excess)
        descend(me, gradient)
