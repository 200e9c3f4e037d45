"""Losses with their kinks rounded over a width, and straight lines that lie under them."""

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._losses import Hinge, Huber, Kinked, Logistic, Loss, Objective, Softmax, Squared
from saddlenet._measures.comparator.rows import kernels


class Smooth:
    """A loss that gives its own curvature, and needs no rounding."""

    narrowest = 0.0  # the least useful width, in units of a typical prediction

    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def at(self, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """The true values, slopes and curvatures."""
        found: tuple[Floats, Floats, Floats] = kernels().evaluate(self.loss, z, y)
        return found

    def tangents(self, z: Floats, y: Floats, width: float, under: bool) -> tuple[Floats, Floats]:
        """The rounded values and slopes, or those of like lines `under` the true loss."""
        if not width:
            return self.at(z, y)[:2]
        values, slopes = self.values_and_slopes(z, y, width)
        return self.lines_under(z, y, slopes, width) if under else (values, slopes)

    def values_and_slopes(self, z: Floats, y: Floats, width: float) -> tuple[Floats, Floats]:
        return self.at(z, y)[:2]

    def slopes(self, z: Floats, y: Floats, width: float) -> Floats:
        return self.values_and_slopes(z, y, width)[1]

    def derivatives(self, z: Floats, y: Floats, width: float) -> tuple[Floats, ...]:
        """The true values; the rounded slopes and curvatures; the slopes' derivatives in width."""
        return (*self.at(z, y), np.zeros(len(z)))

    def lines_under(
        self, z: Floats, y: Floats, slopes: Floats, reach: Floats | float
    ) -> tuple[Floats, Floats]:
        """Heights at z, and slopes as near to `slopes` as may be, of lines under the true loss.

        Each is a blend of the tangents at z − reach and z + reach.
        """
        left, left_slopes, _ = self.at(z - reach, y)
        right, right_slopes, _ = self.at(z + reach, y)
        slopes = np.clip(slopes, left_slopes, right_slopes)
        span = right_slopes - left_slopes
        share = np.divide(slopes - left_slopes, span, out=np.zeros(len(z)), where=span > 0)
        left, right = left + reach * left_slopes, right - reach * right_slopes
        return (1.0 - share) * left + share * right, slopes


class Averaged(Smooth):
    """Any convex loss, averaged over z ± width. That needs only its values and slopes."""

    narrowest = 1e-9

    def values_and_slopes(self, z: Floats, y: Floats, width: float) -> tuple[Floats, Floats]:
        """The values average the two end tangents' maximum: exact for a kink or a parabola."""
        slopes, left, right, start = self._across(z, y, width)
        rise = np.divide((slopes - left) ** 2, right - left, out=0.0 * z, where=right > left)
        return start + width * (left + rise), slopes

    def derivatives(self, z: Floats, y: Floats, width: float) -> tuple[Floats, ...]:
        slopes, left, right, _ = self._across(z, y, width)
        drifts = (0.5 * (left + right) - slopes) / width
        return self.at(z, y)[0], slopes, (right - left) / (2.0 * width), drifts

    def _across(self, z: Floats, y: Floats, width: float) -> tuple[Floats, ...]:
        left, left_slopes, _ = self.at(z - width, y)
        right, right_slopes, _ = self.at(z + width, y)
        slopes = np.clip((right - left) / (2.0 * width), left_slopes, right_slopes)
        return slopes, left_slopes, right_slopes, left


class Hyperbolic(Smooth):
    """Hinge and Kinked are tilt·z + max(0, t), with t linear in z. A hyperbola rounds the max.

    It curves everywhere, so Newton's method sees each kink coming.
    """

    narrowest = 1e-13

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        hinge = type(loss) is Hinge
        self.tilt, self.offset, self.sign = float(not hinge), float(hinge), -1.0 if hinge else 1.0

    def values_and_slopes(self, z: Floats, y: Floats, width: float) -> tuple[Floats, Floats]:
        _, root, height = self._hyperbola(z, y, width)
        return self.tilt * z + height, self.tilt + self.sign * y * height / root

    def derivatives(self, z: Floats, y: Floats, width: float) -> tuple[Floats, ...]:
        t, root, height = self._hyperbola(z, y, width)
        bend = 0.5 * (width / root) ** 2 / root
        return (
            self.tilt * z + np.maximum(t, 0.0),
            self.tilt + self.sign * y * height / root,
            bend * y * y,
            -self.sign * y * bend * t / width,
        )

    def lines_under(
        self, z: Floats, y: Floats, slopes: Floats, reach: Floats | float
    ) -> tuple[Floats, Floats]:
        rate = self.sign * y
        share = np.divide(slopes - self.tilt, rate, out=np.ones(len(z)), where=rate != 0)
        share = np.clip(share, 0.0, 1.0)
        return self.tilt * z + share * (self.offset + rate * z), self.tilt + share * rate

    def _hyperbola(self, z: Floats, y: Floats, width: float) -> tuple[Floats, Floats, Floats]:
        t = self.offset + self.sign * y * z
        root = np.sqrt(t * t + width * width)
        return t, root, np.maximum(t, 0.0) + 0.5 * width * width / (root + np.abs(t))


def least_value(loss: Objective) -> float:
    """What no total falls below."""
    return 0.0 if type(loss) in (Squared, Huber, Logistic, Hinge, Softmax) else -np.inf


def smoothing_for(loss: Loss) -> Smooth:
    if type(loss) in (Hinge, Kinked):
        return Hyperbolic(loss)
    curved = loss.smoothness is not None and type(loss).curvature is not Loss.curvature
    return Smooth(loss) if curved else Averaged(loss)
