"""Diffusion with an average that resists liars: the two usual baselines."""

import math
from typing import Any

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing
from saddlenet._base.errors import require_count
from saddlenet._domains.standard import into_ball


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
        0.2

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

    def constants(self, setting: Setting) -> dict[str, Any]:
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
