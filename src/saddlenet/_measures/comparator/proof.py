"""What shows that a model is the best one, and whether it is the only one.

A convex total lies above each of its `Tangent`s, and a tangent's least value is a `Floor` under the
total's. On a bounded domain, or with an L2 term, that floor holds everywhere: a gap. Otherwise the
tangent must be nearly level, and the floor holds as far as its residual slope allows. A
`Comparator` whose total is not close above a floor has not been found.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Ball, Domain
from saddlenet._measures.comparator.quadratic import SelfSolving, best_step, project, prox

Totals = Callable[[Floats], Floats]

ACCEPTED = 1e-3  # the largest gap, as a share of the total, against which regret is reported
TIGHT = 1e-6
NEARBY = 10.0  # a residual's floor holds within so many of the model's own lengths

STALLED = "the solver could not show that its best point is near the least total loss"
UNBOUNDED = "the loss keeps falling as the model grows, so no minimiser exists"
NOT_FINITE = "the total loss is infinite or undefined at every starting point tried"
NOT_CONVEX = "the loss is not convex, or its gradient is wrong (saddlenet.check_loss tests both)"


class Tangent(NamedTuple):
    """A plane under the samples' total loss, plus the L2 term, at x. It has no L1 term."""

    x: Floats
    height: float
    slope: Floats


class Floor(NamedTuple):
    """Lower bounds on the total."""

    everywhere: float = -math.inf  # on all of X
    nearby: float = -math.inf  # around the solution

    def raised(self, everywhere: float, nearby: float = -math.inf) -> "Floor":
        everywhere = max(self.everywhere, everywhere)  # NaN raises nothing
        return Floor(everywhere, max(self.nearby, everywhere, nearby))


@dataclass(frozen=True)
class Comparator:
    """x*, which minimises the total loss F of the scored samples over the domain."""

    x: Floats  # the best point reached, where it was not found
    total: float  # F(x)
    gap: float  # F(x) − min F is at most this, up to rounding
    certified: bool  # False: `gap` rests on a residual, and holds around x only
    # Each model's total loss: (K, p) to (K,). Under MPI every rank must call it alike.
    totals: Totals = field(repr=False, compare=False)
    unique: bool = True  # False where another minimiser was found, or none exists
    exists: bool = True
    failure: str = ""  # why it was not found
    samples: int = 0
    notes: tuple[str, ...] = ()
    by_round: Floats | None = field(default=None, repr=False)  # each round's own least total

    @classmethod
    def above(cls, floor: Floor, x: Floats, total: float, size: float, totals: Totals) -> Self:
        """`size` is that of the total, against which a gap counts as small."""
        sure, near = (float(max(total - lower, 0.0) + 1e-14 * abs(total)) for lower in floor)
        if sure <= min(ACCEPTED * size, max(TIGHT * size, 10.0 * near)):
            return cls(x, total, sure, True, totals)
        return (
            cls(x, total, near, False, totals) if near <= ACCEPTED * size else cls.lost(x, totals)
        )

    @classmethod
    def lost(cls, x: Floats, totals: Totals, failure: str = STALLED) -> Self:
        return cls(x, math.nan, math.inf, False, totals, False, failure != UNBOUNDED, failure)

    @property
    def found(self) -> bool:
        return not self.failure

    @property
    def model(self) -> Floats:
        """What users are shown: x, or NaN where it was not found."""
        return self.x if self.found else np.full(len(self.x), np.nan)


def size_of(total: float, first: float, samples: int, share: float = 1e-3) -> float:
    """The least total can be 0, so a share of its fall from the first counts too."""
    return max(abs(total), share * abs(first - total)) or 1e-9 * samples


def floor_under(
    tangent: Tangent,
    domain: Domain,
    ridge: Floats,
    lasso: Floats,
    descent: Callable[[Floats], float],
) -> Floor:
    """The least on X of the tangent, bent by the L2 term, plus the L1 term.

    `descent` says how far a plane with a given slope falls within the distance that is nearby.
    """
    x, height, slope = tangent
    length, reach = float(np.linalg.norm(slope) + np.linalg.norm(lasso)), domain.reach(len(x))
    floor, bent = Floor(), ridge > 0
    if not math.isfinite(length + height):
        return floor
    if not length or not reach:
        return floor.raised(height + float(lasso @ np.abs(x)))
    if domain.minimises_linear:
        tilted = slope + lasso * np.sign(x)
        corner = domain.linear_minimiser(tilted)
        floor = floor.raised(height + float(tilted @ corner - slope @ x))
    span = reach if math.isfinite(reach) else float(np.linalg.norm(x)) or 1.0
    strides = [*(span / length * 100.0 ** np.arange(4)), *(1.0 / ridge[bent][:1])]
    for stride in strides[: 1 if isinstance(domain, SelfSolving) else None]:  # it fails from afar
        # What the proximal map removes is balanced by X and the L1 term. The residual is not.
        end = prox(domain, x - stride * slope, stride * lasso)
        residual = (x - end) / stride
        level = height + (slope - residual) @ (end - x) + lasso @ np.abs(end)
        bottom = level - 0.5 * np.sum(residual[bent] ** 2 / ridge[bent])
        straight = np.where(bent, 0.0, residual)
        floor = floor.raised(-math.inf if straight.any() else bottom, bottom - descent(straight))
        across = residual @ x + float(np.linalg.norm(residual)) * reach
        floor = floor.raised(level - across, level - descent(residual))
    return floor


def descent_within(x: Floats, scales: Floats, unit: float) -> Callable[[Floats], float]:
    """For `floor_under`, with each entry of x weighed by its scale. `unit` is a least length."""
    scales = np.where(scales > 0, scales, np.inf)  # such an entry changes nothing
    radius = NEARBY * (float(np.linalg.norm(np.where(scales < np.inf, scales, 0.0) * x)) + unit)
    return lambda slope: radius * float(np.linalg.norm(slope / scales))


def has_twin(domain: Domain, x: Floats, fixed: Floats, idle: Floats, totals: Totals) -> bool:
    """Whether X holds another point as good as x. Moves along `idle` leave `fixed` x as it is."""
    if not idle.size:
        return False
    distance = 1e-3 * (float(np.linalg.norm(x)) or min(1.0, domain.reach(len(x))))
    if type(domain) is Ball:  # it has no flat side to slide along
        distance = min(distance, domain.radius - float(np.linalg.norm(x)))
        if distance < 1e-9 * domain.radius:
            return False
    blends = np.random.default_rng(0).standard_normal((2, idle.shape[1]))
    moves = blends @ (idle / np.linalg.norm(idle, axis=0)).T
    moves *= distance / np.linalg.norm(moves, axis=1, keepdims=True)
    points = [x]
    for wanted in np.vstack([x + moves, x - moves]):
        point = project(domain, wanted)
        if not np.array_equal(point, wanted):
            point = point + best_step(fixed, fixed @ (x - point), domain, point)[0]
        if np.linalg.norm(point - x) > 0.05 * distance:
            points.append(point)
    if len(points) == 1:
        return False
    own, *others, far = totals(np.array([*points, np.zeros(len(x))]))
    return bool(min(others) <= own + 1e-12 * abs(own) + 1e-15 * abs(far))
