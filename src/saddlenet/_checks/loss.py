"""`saddlenet.check_loss`.

A function is convex if it is so along every line, and its gradient is right if its slope along
every line is. So each trial is a point z on a line, and a loss of h·x has only one line.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from saddlenet._base.errors import InputError
from saddlenet._base.types import Bools, Floats
from saddlenet._engine.program import model_length
from saddlenet._kernels.seat.evaluate import evaluate, sample_gradients, sample_values
from saddlenet._losses import Loss, Objective, Softmax, as_loss
from saddlenet._losses.base import PlainLoss
from saddlenet._streams.arrays import as_floats

NUDGE, TOLERANCE = 1e-6, 1e-5
TRIALS = 400


class Probes(NamedTuple):
    z: Floats
    along: Callable[[Floats], tuple[Floats, Floats, Floats]]  # values, slopes and curvatures
    plain: Floats  # the values at z, from plain Python
    place: Callable[[int], str]  # a trial's, in words
    slope: str = "slope"


def check_loss(
    loss: str | Objective | type[Objective],
    targets: ArrayLike | None = None,
    *,
    features: ArrayLike | None = None,
) -> None:
    """Raise AssertionError, with the reason, unless the loss is convex and its derivatives right.

    It compares `slope` or `gradient`, and `curvature`, with finite differences, tests any bounds
    that the class declares, and requires the same values compiled as in Python. Points at which
    the value is NaN or +∞ lie outside the loss's domain, as z ≤ 0 does for −log z.

    Args:
        loss: A spec, a class or an instance.
        targets: The values of y to try. By default ±1, and other numbers unless it classifies.
            For an `Objective`, 0 and 1, or one for each row of `features`.
        features: Rows to try an `Objective` on. By default random ones, of three numbers.

    Example:
        >>> class Halved(sn.Squared):
        ...     def slope(self, z, y):
        ...         return z - y
        >>> sn.check_loss(Halved)
        Traceback (most recent call last):
        AssertionError: Halved: at z=-4, y=-1, slope is -3, but value changes at -6.
    """
    loss = as_loss(loss)
    with np.errstate(all="ignore"):
        if isinstance(loss, Loss):
            _check(loss, _predictions(loss, targets))
        else:
            _check(loss, _random_lines(loss, features, targets))


def _check(loss: Objective, lines: Probes) -> None:
    def require(holds: Bools | np.bool_, complaint: str, *found: Floats) -> None:
        if (fails := ~holds & inside).any():
            at = int(fails.argmax())
            shown = complaint.format(*(f"{values[at]:.6g}" for values in found))
            raise AssertionError(f"{loss.name}: at {lines.place(at)}, {shown}.")

    def between(middle: Floats, *ends: Floats) -> Bools:
        slack = TOLERANCE * (1.0 + np.abs(middle)) + 1e-15 / NUDGE * np.abs(value)
        return (np.minimum(*ends) - slack <= middle) & (middle <= np.maximum(*ends) + slack)

    z, along = lines.z, lines.along
    value, slope, curvature = found = along(z)
    below, above = along(z - NUDGE), along(z + NUDGE)
    inside = (below[0] < np.inf) & (above[0] < np.inf)
    if not inside.any():
        raise AssertionError(f"{loss.name}: the value is not finite at any point that was tried.")
    require(np.isfinite(found).all(axis=0), f"the value, {lines.slope} or curvature is not finite")
    require(np.equal(found, along(z)).all(axis=0), "two calls give different results")
    plain = lines.plain
    require(np.isclose(value, plain), "value is {} compiled, but {} in Python", value, plain)

    left, right = (value - below[0]) / NUDGE, (above[0] - value) / NUDGE
    complaint = lines.slope + " is {}, but value changes at {}"
    require(between(slope, left, right), complaint, slope, right)
    for reach in (0.01, 0.5):
        chord = np.nan_to_num(0.5 * (along(z - reach)[0] + along(z + reach)[0]), nan=np.inf)
        require(between(value, np.full_like(z, -np.inf), chord), "the loss is not convex")
    bends = (slope - below[1]) / NUDGE, (above[1] - slope) / NUDGE
    if curvature.any():  # an objective's is a bound
        most = bends[0] if isinstance(loss, Loss) else np.full_like(z, np.inf)
        holds = between(curvature, *bends) | between(curvature, bends[0], most)
        require(holds, "curvature is {}, but slope changes at {}", curvature, bends[1])
    if loss.smoothness is not None and not isinstance(loss, Softmax):
        holds = bends[1] <= loss.smoothness * 1.001
        require(holds, "slope changes at {}, which is above the declared smoothness", bends[1])
    if (steepness := loss.slope_bound()) is not None:
        require(np.abs(slope) <= steepness, "slope is {}, past the declared steepness", slope)


def _predictions(loss: Loss, targets: ArrayLike | None) -> Probes:
    if targets is None:
        targets = [-1.0, 1.0] if loss.classifies else [-1.0, 1.0, 0.0, 0.37, -0.81]
    grid = np.concatenate([np.arange(-4, 4.1, 0.25), np.random.default_rng(0).normal(0, 3, 100)])
    z, y = (axis.ravel() for axis in np.meshgrid(grid, as_floats("targets", targets)))
    plain = np.array(list(map(PlainLoss(loss).value, z, y)))
    return Probes(z, lambda z: evaluate(loss, z, y), plain, lambda k: f"z={z[k]:.6g}, y={y[k]:.6g}")


def _random_lines(loss: Objective, features: ArrayLike | None, targets: ArrayLike | None) -> Probes:
    """Half of the points, and of any random rows, are positive, for losses that need that."""
    rng, trials = np.random.default_rng(0), np.arange(TRIALS)

    def drawn(length: int) -> Floats:
        numbers = rng.normal(size=(TRIALS, length))
        return np.where(trials[:, None] % 2, np.abs(numbers), numbers)

    arrays = [np.shape(value)[-1] for value in loss.parameters.values() if np.ndim(value)]
    rows = drawn([*arrays, 3][0]) if features is None else as_floats("features", features)
    rows = rows.reshape(-1, rows.shape[-1])
    h = rows[trials % len(rows)]
    usual = [-1.0, 1.0] if loss.classifies and not isinstance(loss, Softmax) else [0.0, 1.0]
    y = np.resize(np.repeat(usual, 2) if targets is None else as_floats("targets", targets), TRIALS)
    if isinstance(loss, Softmax):
        loss = loss.for_classes(max(2, int(y.max()) + 1))
    x = drawn(model_length(loss, h.shape[1]))
    ways = rng.normal(size=x.shape)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    own = PlainLoss(loss)
    try:
        plain = np.array([float(own.value(*sample)) for sample in zip(x, h, y, strict=True)])
        stated = (own.curvature(*sample) for sample in zip(x, h, y, strict=True))
        pairs = zip(stated, ways, strict=True)
        bounds = np.array([way @ (c @ way if np.ndim(c) == 2 else c * way) for c, way in pairs])
    except Exception as error:  # it is the user's code
        raise InputError(
            f"{loss.name} fails on rows of {h.shape[1]} features, with {error!r}. If it needs "
            "other rows, give some of its own as features= and targets=."
        ) from error

    def along(z: Floats) -> tuple[Floats, Floats, Floats]:
        samples = loss, x + z[:, None] * ways, trials, h, y
        slopes = np.sum(sample_gradients(*samples) * ways, axis=1)
        return sample_values(*samples), slopes, bounds

    def place(k: int) -> str:
        point, row = (np.array2string(v, precision=3, threshold=6) for v in (x[k], h[k]))
        return f"x={point}, features={row}, target={y[k]:.6g}"

    return Probes(np.zeros(TRIALS), along, plain, place, "the gradient along a random line")
