"""Learning from loss values alone."""

import math

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Scheduled, slowing
from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains import Ball, Box, Domain, L1Ball

TWO_POINT_PROBE = 1e-3


class Bandit(Scheduled):
    """Diffusion with bandit feedback: an agent sees loss values, and no gradient or sample.

    It keeps a centre y, draws a direction u on the unit sphere, and plays x = y + δu. Then

        g = (p/δ) f(y + δu) u                      with one point
        g = (p/2δ) [f(y + δu) − f(y − δu)] u       with two
        y ← P_Y[W(y − η g)]

    Where X is one of our sets and holds a ball of radius r > δ about 0, Y is (1 − δ/r) X, so every
    point tried lies in X. Otherwise Y is X, and the points tried are projected onto it.

    Args:
        step: η, used exactly as given. By default 1/√(Σ‖g‖²), with the sum over the rounds so far
            and averaged between neighbours, so that it too needs only loss values.
        points: How many values of each round's loss an agent may see, 1 or 2.
        probe: δ. By default 0.001 with two points. With one, it is √p / T^(1/6), or √p / T^(1/4)
            where the loss has kinks. Neither default passes r/2.
        schedule: "constant" (the default), "sqrt" for step/√t, or "inverse" for step/t.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", sn.Bandit(points=2)).regret.networked)
        4699

    Source:
        The one-point estimate is from Flaxman, Kalai and McMahan, "Online Convex Optimization in
        the Bandit Setting", 2005. The two-point one is from Agarwal, Dekel and Xiao, "Optimal
        Algorithms for Online Convex Optimization with Multi-Point Bandit Feedback", 2010.
    """

    name = "bandit"
    values_only = True
    state = {"centre": VECTOR, "direction": VECTOR, "energy": SCALAR.when("adapts")}
    message = {"psi": VECTOR, "energy": SCALAR.when("adapts")}

    points: int = 2
    probe: float | None = None

    def validate(self) -> None:
        super().validate()
        self.require("points", self.points in (1, 2), "1 or 2")
        self.require_positive("probe")

    def constants(self, setting: Setting) -> Constants:
        p, room = setting.dimension, _inner_radius(setting.domain, setting.dimension)
        probe = self.probe or TWO_POINT_PROBE
        if self.probe is None and self.points == 1:
            power = 1 / 6 if setting.loss.smoothness else 1 / 4
            probe = math.sqrt(p) / _horizon(setting) ** power
        if self.probe is None and room:
            probe = min(probe, room / 2)
        return {
            "step": self.step or 1.0,
            "adapts": self.step is None,
            "points": self.points,
            "probe": probe,
            "shrink": 1.0 - probe / room if probe < room else 1.0,
        } | self.timing()

    @staticmethod
    def start(me: Seat) -> None:
        _play_near(me, me.x)

    @staticmethod
    def send(me: Seat) -> None:
        rise = me.loss_at(me.x)
        if me.points == 2:
            rise = 0.5 * (rise - me.loss_at(me.project(me.centre - me.probe * me.direction)))
        slope, step = len(me.x) * rise / me.probe, me.step / slowing(me)
        if me.adapts:
            me.sent.energy = energy = me.energy + slope * slope
            step = step / math.sqrt(energy) if energy > 0.0 else 0.0
        me.sent.psi = me.centre - step * slope * me.direction

    @staticmethod
    def combine(me: Seat) -> None:
        if me.adapts:
            me.energy = me.mixed.energy
        _play_near(me, me.mixed.psi)


def _play_near(me: Seat, point: Floats) -> None:
    me.centre = me.shrink * me.project(point / me.shrink)
    me.direction = me.random.sphere()
    me.x = me.project(me.centre + me.probe * me.direction)


def _inner_radius(domain: Domain, dimension: int) -> float:
    """Of the largest ball about 0 within X, or 0 where none is known."""
    if isinstance(domain, Box):
        return max(0.0, min(-float(np.max(domain.lower)), float(np.min(domain.upper))))
    if isinstance(domain, L1Ball):
        return domain.radius / math.sqrt(dimension)
    return domain.radius if isinstance(domain, Ball) else 0.0


def _horizon(setting: Setting) -> int:
    if setting.horizon is None:
        raise InputError(
            "With one point, bandit sets its probe from the number of rounds, which is not known "
            "here. Give a horizon, or a probe: bandit:points=1,probe=0.5."
        )
    return setting.horizon
