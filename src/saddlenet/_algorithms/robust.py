"""Methods that bound what a lying neighbour can do: by capped prices, clipping or trimming."""

import math

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing, stiffness
from saddlenet._base.errors import require_count
from saddlenet._domains.standard import into_ball

PENALTY = 0.5  # ρ
PRICE_STEP = 0.02  # γ
LEAK = 0.0002  # δ: a lost message would otherwise leave two prices that are not opposite, for good
REACH = 0.6  # the default caps' sum, in units of the gradient times √(ε · curvature)
GRADIENT_MEMORY = 200.0  # rounds
# Noise alone takes many an honest pull to its cap. A link sits at the cap when its price, the
# mean of its pulls, is this near to it, or when it asks for this many times more than noise does.
STEADY, WILD = 0.9, 10.0
CAP_MEMORY = 20.0  # rounds


class RobustSaddlePoint(Stepped):
    """A saddle point method in which no neighbour can pull harder than a cap, whatever it sends.

        ψ_i = x_i − ε ∇f_i(x_i)
        u_ij = clip(λ_ij + ρ W_ij (ψ_i − ψ_j) / ε, C_ij)
        x_i ← P_X[ψ_i − ε Σ_j u_ij]
        λ_ij ← (1 − γ − δ) λ_ij + γ u_ij

    clip(v, C) shortens v to the length C, and ρ, γ and δ are 0.5, 0.02 and 0.0002. The receiver
    works out the price λ, the pull u and the cap, and only ψ travels.

    The default cap is C_ij = 0.6 W_ij G_i √min(1, εL). G_i is the recent mean length of the
    agent's own gradient, and L the curvature of a typical round's loss. That is about the pull
    that moves a model as far as the noise of learning alone does. An agent that has had no sample
    yet has no G_i, and takes the median of its own ψ and its neighbours'.

    Args:
        step: ε, as for `Diffusion`.
        schedule: As for `Diffusion`.
        cap: One C for every link, in the units of the gradient. A larger one brings sites whose
            data differ nearer to the common model, and gives a liar more pull.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=16)
        >>> for name in ("diffusion", "robust-saddle-point"):
        ...     print(name, sn.run(stream, "grid", name, faults="liars=5,lie=huge").status)
        diffusion diverged
        robust-saddle-point ok

    Source:
        The bounded prices are those of `SaddlePoint`. Compare Peng, Li and Ling, "Byzantine-Robust
        Decentralized Stochastic Optimization over Static and Time-Varying Networks", 2021.
    """

    name = "robust-saddle-point"
    state = {"gradient_size": SCALAR, "rounds_with_data": SCALAR}
    message = {"psi": VECTOR}
    # `at_cap` is the share of recent rounds in which the link sat at its cap.
    link_state = {"price": VECTOR, "at_cap": SCALAR}

    cap: float | None = None

    def validate(self) -> None:
        super().validate()
        self.require_positive("cap")

    def constants(self, setting: Setting) -> Constants:
        curvature = stiffness(setting) * setting.feature_energy
        return super().constants(setting) | {"cap": self.cap or 0.0, "curvature": curvature}

    @staticmethod
    def send(me: Seat) -> None:
        step = me.step / slowing(me)
        gradient = guarded_gradient(me, step)
        me.sent.psi = me.x - step * gradient
        if me.count or me.rounds_with_data:
            me.rounds_with_data += 1.0
            news = math.sqrt(gradient @ gradient) - me.gradient_size
            me.gradient_size += news / min(me.rounds_with_data, GRADIENT_MEMORY)

    @staticmethod
    def combine(me: Seat) -> None:
        psi, step = me.sent.psi, me.step / slowing(me)
        if not (me.cap or me.rounds_with_data):
            ranking = me.ranking()
            ranking.add(psi)
            for link in me.links:
                if link.arrived:
                    ranking.add(link.heard.psi)
            me.x = me.project(ranking.median())
            return
        pace = min(1.0, step * me.curvature)
        reach = REACH * me.gradient_size * math.sqrt(pace)
        total = np.zeros_like(psi)
        for link in me.links:
            cap = me.cap if me.cap else reach * link.weight
            price = link.price
            asked = price + PENALTY * link.weight / step * (psi - link.heard.psi)
            square = asked @ asked
            pull = into_ball(asked if link.arrived and square < math.inf else price, cap)
            total = total + pull
            link.price = (1.0 - PRICE_STEP - LEAK) * price + PRICE_STEP * pull
            if link.arrived:
                within = price @ price <= (STEADY * cap) ** 2 and square <= (WILD * cap / pace) ** 2
                link.at_cap += ((0.0 if within else 1.0) - link.at_cap) / CAP_MEMORY
        me.x = me.project(psi - step * total)


class ClippedGossip(Stepped):
    """Clipped gossip: diffusion in which each neighbour's difference is cut to a radius.

        m ← β m + (1 − β) g,   ψ = x − η m
        x_i ← P_X[ψ_i + Σ_j W_ij clip(ψ_j − ψ_i, τ_i)]

    By default τ_i is the largest ‖ψ_j − ψ_i‖ among all neighbours but the `faulty` farthest. An
    agent with too few links for that takes its nearest neighbour's, and so must trust that one.

    Args:
        step: η, as for `Diffusion`.
        schedule: As for `Diffusion`.
        radius: A fixed τ.
        faulty: How many of an agent's neighbours may lie.
        momentum: β.
        weighted: True takes τ_i² = Σ_j W_ij ‖ψ_j − ψ_i‖² over the same neighbours instead.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=16)
        >>> result = sn.run(stream, "grid", sn.ClippedGossip(), faults="liars=5,lie=huge")
        >>> round(result.mean_loss.networked, 2)
        0.19

    Source:
        He, Karimireddy and Jaggi, "Byzantine-Robust Decentralized Learning via ClippedGossip",
        2022. Not checked against the paper.
    """

    name = "clipped-gossip"
    state = {"mean_gradient": VECTOR}
    link_state = {"square": SCALAR}  # of this round's distance
    message = {"psi": VECTOR}
    implied = Stepped.implied | {"weighted": True}  # the only rule of runs that do not name one

    radius: float | None = None
    faulty: int = 1
    momentum: float = 0.0
    weighted: bool = False

    def validate(self) -> None:
        super().validate()
        self.require_positive("radius")
        require_count("clipped-gossip: faulty", self.faulty, 0)
        self.require("momentum", 0 <= self.momentum < 1, "at least 0 and below 1")

    def constants(self, setting: Setting) -> Constants:
        return super().constants(setting) | {"radius": self.radius or 0.0}

    @staticmethod
    def send(me: Seat) -> None:
        step, kept = me.step / slowing(me), me.momentum
        me.mean_gradient = kept * me.mean_gradient + (1.0 - kept) * guarded_gradient(me, step)
        me.sent.psi = me.x - step * me.mean_gradient

    @staticmethod
    def combine(me: Seat) -> None:
        psi = me.sent.psi
        radius = me.radius if me.radius else _adaptive_radius(me)
        total = np.zeros_like(psi)
        for link in me.links:
            apart = link.heard.psi - psi
            if link.arrived and apart @ apart < math.inf:
                total = total + link.weight * into_ball(apart, radius)
        me.x = me.project(psi + total)


class TrimmedMean(Stepped):
    """Diffusion with a trimmed mean, entry by entry, in place of the weighted one.

        ψ = x − η g,   x_i ← P_X[the mean of ψ_i and the ψ_j, less the b lowest and b highest]

    An agent that has too few neighbours for that takes the median. Weights play no part.

    Args:
        step: η, as for `Diffusion`.
        schedule: As for `Diffusion`.
        faulty: b, how many of an agent's neighbours may lie.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=16)
        >>> result = sn.run(stream, "grid", sn.TrimmedMean(), faults="liars=5,lie=huge")
        >>> round(result.mean_loss.networked, 2)
        0.19

    Source:
        The rule is from Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed
        Learning", 2018. Not checked against the paper.
    """

    name = "trimmed-mean"
    message = {"psi": VECTOR}

    faulty: int = 1

    def validate(self) -> None:
        super().validate()
        require_count("trimmed-mean: faulty", self.faulty, 0)

    @staticmethod
    def send(me: Seat) -> None:
        step = me.step / slowing(me)
        me.sent.psi = me.x - step * guarded_gradient(me, step)

    @staticmethod
    def combine(me: Seat) -> None:
        ranking = me.ranking()
        ranking.add(me.sent.psi)
        for link in me.links:
            if link.arrived:
                ranking.add(link.heard.psi)
        me.x = me.project(ranking.trimmed_mean(me.faulty))


def _adaptive_radius(me: Seat) -> float:
    squares = me.number_ranking()
    for link in me.links:
        if link.arrived:
            apart = link.heard.psi - me.sent.psi
            link.square = apart @ apart
            squares.add(link.square)
    trusted = len(squares) - min(me.faulty, me.degree - 1)
    if trusted <= 0 or not me.degree:  # whatever came may be a lie
        return 0.0
    farthest, total = squares[trusted - 1], 0.0
    if not me.weighted:
        return math.sqrt(farthest)
    for link in me.links:
        if link.arrived and link.square <= farthest:
            total += link.weight * link.square
    return math.sqrt(total)
