"""Accelerated gossip in blocks."""

import math

import numpy as np

from saddlenet._algorithms.base import VECTOR, Algorithm, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import guarded_gradient, safe_step, stiffness, unit_step
from saddlenet._base.errors import InputError, require_count
from saddlenet._networks import Network, spectra

MOST_EXCHANGES = 10_000


class AdFtgl(Algorithm):
    """AD-FTGL: follow the leader on gradient sums that accelerated gossip has averaged.

    Plays stay fixed through a block of B rounds. Each agent sums its gradients over the block, as
    d = Σ (g − αx). Through the next block it averages all its earlier sums in L steps of gossip:

        z⁺ = (1 + θ) P z − θ z⁻,   θ = 1 / (1 + √(1 − σ²))

    P = (I + W)/2, and σ is its second largest eigenvalue. When block b ends, the play becomes
    P_X[(x₁/η − z) / (1/η + (b − 1) B α)], and then d is added to z and to z⁻.

    Args:
        step: η, which is 1/(2h) in the paper. By default 1/√(BT), or less for large columns.
        gossip: L. By default ⌈√2 ln √(14N) / ((√2 − 1) √(1 − σ))⌉.
        exchanges: The steps of gossip in each round, so that B = ⌈L / exchanges⌉. The paper has 1.
        convexity: α, where every agent's loss is α-strongly convex in every round.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> result = sn.run(stream, "cycle", sn.AdFtgl(exchanges=8))
        >>> result.messages_sent, round(result.regret.networked)
        (160000, 4422)

    Source:
        Wan, Wei, Song and Zhang, "Nearly Optimal Regret for Decentralized Online Convex
        Optimization", 2024. Checked against its abstract and a later paper's account of the
        gossip step and θ, and not against its own text.
    """

    name = "ad-ftgl"
    state = {"z": VECTOR, "before": VECTOR, "gathered": VECTOR, "origin": VECTOR}
    message = {"z": VECTOR}

    step: float | None = None
    gossip: int | None = None
    exchanges: int = 1
    convexity: float = 0.0

    def validate(self) -> None:
        self.require_positive("step")
        self.require_positive("convexity", or_zero=True)
        self.require("exchanges", self.exchanges in range(1, MOST_EXCHANGES + 1), "1 to 10,000")
        if self.gossip is not None:
            require_count("ad-ftgl: gossip", self.gossip)

    @property
    def exchanges_per_round(self) -> int:
        return self.exchanges

    def constants(self, setting: Setting) -> Constants:
        if setting.lag:
            raise InputError(
                "ad-ftgl's accelerated gossip diverges on the old entries that this compression "
                "leaves. Use --compress quantise:bits=4, or dual-averaging."
            )
        sigma = 1.0 - _lazy_gap(setting.network)
        speed = (1.0 - math.sqrt(0.5)) * math.sqrt(1.0 - sigma)
        gossip = self.gossip or math.ceil(0.5 * math.log(14 * setting.agents) / speed)
        block = math.ceil(gossip / self.exchanges)
        # A block's gradients are all taken at one point, and act two blocks later.
        step = self.step or min(
            unit_step(setting) / math.sqrt(block) / setting.root_horizon(self.name),
            safe_step(setting) / block,
        )
        return {
            "step": step,
            "guarded": self.step is None,
            "stiffness": stiffness(setting),
            "momentum": 1.0 / (1.0 + math.sqrt(1.0 - sigma * sigma)),  # θ
            "block": block,
            "last_exchange": self.exchanges - 1,
            "convexity": self.convexity,
        }

    @staticmethod
    def start(me: Seat) -> None:
        me.origin = me.x

    @staticmethod
    def send(me: Seat) -> None:
        me.sent.z = me.z
        if me.exchange == 0:
            gradient = guarded_gradient(me, 2.0 * me.block * me.step)
            me.gathered = me.gathered + gradient - me.convexity * me.x

    @staticmethod
    def combine(me: Seat) -> None:
        z, theta = me.z, me.momentum
        me.z, me.before = (1.0 + theta) * 0.5 * (z + me.mixed.z) - theta * me.before, z
        if me.exchange == me.last_exchange and me.round % me.block == 0:
            curvature = 1.0 / me.step + (me.round - me.block) * me.convexity
            me.x = me.project((me.origin / me.step - me.z) / curvature)
            me.z, me.before = me.z + me.gathered, me.before + me.gathered
            me.gathered = np.zeros_like(z)


def _lazy_gap(network: Network) -> float:
    """1 − σ for (I + W)/2. It is half of W's gap, unless W has a large negative eigenvalue."""
    half = 0.5 * network.spectral_gap
    if not network.links:
        return half
    symmetric = np.array_equal(network.weights, network.weights[network.reverse])
    lazy = 0.5 * network.weights, 0.5 * (1.0 + network.own_weights)
    gap, exact = spectra.mixing_gap(network.csr, *lazy, symmetric)
    # An estimate errs upward, where the gossip would be too short.
    return gap if gap > 1.000001 * half and (exact or gap > 2.0 * half) else half
