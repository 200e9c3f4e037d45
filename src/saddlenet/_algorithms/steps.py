"""The steps of the gradient methods: their schedules, the shared default and its guard."""

import math
from dataclasses import field
from typing import ClassVar

from saddlenet._algorithms.base import POWERS, Algorithm, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._base.types import Floats
from saddlenet._kernels.seat.methods import plus_subgradient

MOST_CUT = 1e12  # so that a gradient which overflows beyond the step still leaves a step


class Scheduled(Algorithm):
    """An algorithm with one step for all agents: `me.step / slowing(me)` in each round."""

    step: float | None = None
    schedule: str | None = field(default=None, kw_only=True)

    schedules: ClassVar[tuple[str, ...]] = tuple(POWERS)
    implied = {"decays": False, "step_power": POWERS["sqrt"]}

    def validate(self) -> None:
        self.require_positive("step")

    def timing(self, usual: str = "constant") -> Constants:
        """The constants that `slowing` reads. `usual` is the schedule where none is given."""
        power = POWERS.get(self.schedule or usual)
        return {"decays": True, "step_power": power} if power else {}


class Stepped(Scheduled):
    """A step that the user gives is used as it is. The default one is guarded."""

    def constants(self, setting: Setting) -> Constants:
        """With no step given: 1/√T for columns of unit size, and less for larger ones."""
        known = super().constants(setting) | self.timing()
        known.pop("schedule", None)
        if self.step is not None:
            return known | {"guarded": False, "stiffness": 0.0}
        length = 1.0 if self.timing() else setting.root_horizon(self.name)
        step = min(unit_step(setting) / length, safe_step(setting))
        return known | {"step": step, "guarded": True, "stiffness": stiffness(setting)}


def slowing(me: Seat) -> float:
    """The first step over this round's: 1, √t or t."""
    if not me.decays:
        return 1.0
    return math.sqrt(me.round) if me.step_power < 1.0 else float(me.round)


def stiffness(setting: Setting) -> float:
    """A bound on the loss's curvature. A kink has none, and counts as 1."""
    return setting.loss.smoothness or 1.0


def unit_step(setting: Setting) -> float:
    return min(1.0, setting.columns / setting.feature_energy)


def safe_step(setting: Setting) -> float:
    """Half the step that would fit a typical opening sample exactly."""
    return 0.5 / (stiffness(setting) * setting.feature_energy + setting.loss.l2)


def guarded_gradient(me: Seat, step: float) -> Floats:
    """The gradient at the play, with a sample's share cut where `step` would overshoot it.

    The default step knows only the opening rounds, and later columns can be far larger.
    """
    x = me.x
    if not me.guarded:
        plain: Floats = me.gradient(x)
        return plain
    reach = step * me.count
    total: Floats = me.count * me.ridge * x
    if me.regularised:
        total = total / max(1.0, 2.0 * reach * me.loss.l2)
    total = plus_subgradient(me, total, x)
    for sample in me.samples:
        h = sample.features
        if me._linear:
            slope = me.loss.slope(h @ x, sample.target)
            overshoot = reach * me.stiffness * (h @ h)
            total = total + (slope / overshoot if overshoot > 1.0 else slope) * h
        else:
            g = me.loss.gradient(x, h, sample.target)
            overshoot = 1.0 - (me.loss.gradient(x - reach * g, h, sample.target) @ g) / (g @ g)
            total = total + (1.0 / min(overshoot, MOST_CUT) if overshoot > 1.0 else 1.0) * g
    return total
