"""`saddlenet.check_loss`."""

from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._losses import Loss, as_loss

NUDGE, TOLERANCE = 1e-6, 1e-5


def check_loss(loss: str | Loss | type[Loss], targets: Any = None) -> None:
    """Raise AssertionError, with the reason, unless the loss is convex and its derivatives right.

    It compares `slope` and `curvature` with finite differences, tests any `smoothness` and
    `steepness` that the class declares, and requires the same values compiled as in Python.

    Args:
        loss: A spec, a class or an instance.
        targets: The values of y to try. By default ±1, and other numbers unless it classifies.

    Example:
        >>> class Halved(sn.Squared):
        ...     def slope(self, z, y):
        ...         return z - y
        >>> sn.check_loss(Halved)
        Traceback (most recent call last):
        AssertionError: Halved: at z=-4, y=-1, slope is -3, but value changes at -6.
    """
    loss = as_loss(loss)
    if targets is None:
        targets = [-1.0, 1.0] if loss.classifies else [-1.0, 1.0, 0.0, 0.37, -0.81]
    grid = np.concatenate([np.arange(-4, 4.1, 0.25), np.random.default_rng(0).normal(0, 3, 100)])
    z, y = (axis.ravel() for axis in np.meshgrid(grid, np.asarray(targets, float)))

    def require(holds: Any, complaint: str, *found: Floats) -> None:
        if not holds.all():
            at = int(holds.argmin())
            shown = complaint.format(*(f"{values[at]:.6g}" for values in found))
            raise AssertionError(f"{loss.name}: at z={z[at]:.6g}, y={y[at]:.6g}, {shown}.")

    def between(middle: Floats, low: Floats, high: Floats) -> Any:
        slack = TOLERANCE * (1.0 + np.abs(middle))
        return (low - slack <= middle) & (middle <= high + slack)

    value, slope, curvature = found = evaluate(loss, z, y)
    require(np.isfinite(found).all(axis=0), "the value, slope or curvature is not finite")
    require(np.equal(found, evaluate(loss, z, y)).all(axis=0), "two calls give different results")
    plain = np.array([loss.value(a, b) for a, b in zip(z.tolist(), y.tolist(), strict=True)])
    require(np.isclose(value, plain), "value is {} compiled, but {} in Python", value, plain)

    below, above = evaluate(loss, z - NUDGE, y), evaluate(loss, z + NUDGE, y)
    left, right = (value - below[0]) / NUDGE, (above[0] - value) / NUDGE
    lower, upper = np.minimum(left, right), np.maximum(left, right)
    require(between(slope, lower, upper), "slope is {}, but value changes at {}", slope, right)
    chord = 0.5 * (evaluate(loss, z - 0.5, y)[0] + evaluate(loss, z + 0.5, y)[0])
    require(between(value, np.full_like(z, -np.inf), chord), "the loss is not convex")
    bends = (slope - below[1]) / NUDGE, (above[1] - slope) / NUDGE
    if curvature.any():
        holds = between(curvature, np.minimum(*bends), np.maximum(*bends))
        require(holds, "curvature is {}, but slope changes at {}", curvature, bends[1])
    if loss.smoothness is not None:
        holds = bends[1] <= loss.smoothness * 1.001
        require(holds, "slope changes at {}, which is above the declared smoothness", bends[1])
    if (steepness := loss.slope_bound()) is not None:
        require(np.abs(slope) <= steepness, "slope is {}, past the declared steepness", slope)
