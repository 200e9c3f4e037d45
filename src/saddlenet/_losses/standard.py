"""The built-in losses."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from saddlenet._base.errors import InputError, require_count
from saddlenet._base.types import Floats
from saddlenet._base.vectors import indices, row_products, stack
from saddlenet._losses.base import Loss, Objective


class Squared(Loss):
    """Squared error of the prediction z = h·x, for regression. It has no factor ½.

        (z − y)²

    Args:
        l2, l1: Each sample also costs (l2/2)‖x‖² + l1‖x‖₁.

    Example:
        >>> sn.Squared().value(1.0, 4.0), sn.Squared().slope(1.0, 4.0)
        (9.0, -6.0)
    """

    name = "squared"
    smoothness = 2.0
    power = 2

    def value(self, z: float, y: float) -> float:
        return (z - y) * (z - y)

    def slope(self, z: float, y: float) -> float:
        return 2.0 * (z - y)

    def curvature(self, z: float, y: float) -> float:
        return 2.0


class Huber(Loss):
    """Huber's loss, for regression with outliers in the target. With the residual r = z − y:

        ½ r²             where |r| ≤ δ
        δ (|r| − ½ δ)    beyond

    Args:
        delta: δ, the residual from which the loss grows only linearly.
        l2, l1: Each sample also costs (l2/2)‖x‖² + l1‖x‖₁.

    Example:
        >>> loss = sn.Huber(delta=2.0)
        >>> loss.value(1.0, 0.0), loss.value(10.0, 0.0), loss.slope(10.0, 0.0)
        (0.5, 18.0, 2.0)

    Source:
        Huber, "Robust Estimation of a Location Parameter", 1964.
    """

    name = "huber"
    smoothness = 1.0
    power = 2

    delta: float = 1.0

    def validate(self) -> None:
        self.require_positive("delta")

    def value(self, z: float, y: float) -> float:
        size = abs(z - y)
        return 0.5 * size * size if size <= self.delta else self.delta * (size - 0.5 * self.delta)

    def slope(self, z: float, y: float) -> float:
        return max(-self.delta, min(self.delta, z - y))

    def curvature(self, z: float, y: float) -> float:
        return 1.0 if abs(z - y) <= self.delta else 0.0

    def slope_bound(self) -> float:
        return self.delta


class Logistic(Loss):
    """Logistic loss, for two classes y = ±1. The prediction z = h·x is the log-odds of +1.

        log(1 + exp(−y z))

    Args:
        l2, l1: Each sample also costs (l2/2)‖x‖² + l1‖x‖₁.

    Example:
        >>> round(sn.Logistic().value(0.0, 1.0), 4), sn.Logistic().slope(0.0, 1.0)
        (0.6931, -0.5)
    """

    name = "logistic"
    classifies = True
    smoothness = 0.25
    steepness = 1.0

    def value(self, z: float, y: float) -> float:
        return max(0.0, -y * z) + math.log1p(math.exp(-abs(z)))

    def slope(self, z: float, y: float) -> float:
        tail = math.exp(-abs(z))
        return -y * (tail if y * z > 0.0 else 1.0) / (1.0 + tail)

    def curvature(self, z: float, y: float) -> float:
        tail = math.exp(-abs(z))
        return tail / ((1.0 + tail) * (1.0 + tail))


class Softmax(Objective):
    """Multinomial logistic loss, for the classes y = 0 to K − 1.

        log Σ_k exp(x_k·h) − x_y·h

    A model is K rows x_k, one after another, each as long as the features h.

    Args:
        classes: K. By default, as many as the data have.
        l2, l1: Each sample also costs (l2/2)‖x‖² + l1‖x‖₁.

    Example:
        >>> x = np.array([1.0, 0.0, 0.0, 1.0, 0.0, 0.0])
        >>> round(sn.Softmax(classes=3).value(x, np.array([2.0, 0.0]), 0.0), 4)
        0.2395
    """

    name = "softmax"
    classifies = True
    smoothness = 0.5  # in the scores (Böhning, 1992)

    classes: int | None = None

    def validate(self) -> None:
        if self.classes is not None:
            require_count("softmax: classes", self.classes, 2)

    def dimension(self, columns: int) -> int:
        if self.classes is None:
            raise InputError(
                "softmax must know the number of classes before it has seen any data. Write "
                "softmax:classes=10, for the classes 0 to 9."
            )
        return self.classes * columns

    def for_classes(self, found: int) -> Self:
        """This loss for data in which so many classes were found."""
        if found > (self.classes or found):
            raise InputError(
                f"The targets have {found} classes, but softmax was given classes={self.classes}. "
                "Classes are numbered from 0. Raise the number, or leave it out."
            )
        return replace(self, classes=self.classes or found)

    def value(self, x: Floats, features: Floats, target: float) -> float:
        z = row_products(x, features)
        z = z - np.max(z)
        return float(math.log(np.sum(np.exp(z))) - z @ (indices(z) == target))

    def gradient(self, x: Floats, features: Floats, target: float) -> Floats:
        return stack(self.slopes(row_products(x, features), target), features)

    def slopes(self, z: Floats, target: float) -> Floats:
        """The derivative in each score z_k = x_k·h: the class's probability, less 1 if it is y."""
        odds = np.exp(z - np.max(z))
        residuals: Floats = odds / np.sum(odds) - (indices(z) == target)
        return residuals

    def scores(self, x: Floats, features: Floats) -> Floats:
        """Each row's K scores under one model."""
        return np.asarray(features @ x.reshape(-1, features.shape[-1]).T)

    def predicted(self, z: Floats) -> Floats:
        """The classes that these scores stand for."""
        return np.asarray(z.argmax(axis=-1), np.float64)

    def penalised(self, columns: int, intercept: bool) -> Floats:
        mask = np.ones((self.dimension(columns) // columns, columns))
        mask[:, -1] = not intercept
        return mask.ravel()


class Hinge(Loss):
    """Hinge loss, a support vector machine's, for two classes y = ±1. At the kink its slope is 0.

        max(0, 1 − y z)

    Args:
        l2, l1: Each sample also costs (l2/2)‖x‖² + l1‖x‖₁.

    Example:
        >>> sn.Hinge().value(0.25, 1.0), sn.Hinge().value(3.0, 1.0)
        (0.75, 0.0)
    """

    name = "hinge"
    classifies = True
    steepness = 1.0

    def value(self, z: float, y: float) -> float:
        return max(0.0, 1.0 - y * z)

    def slope(self, z: float, y: float) -> float:
        return -y if y * z < 1.0 else 0.0


class Kinked(Loss):
    """z + max(0, yz), for y in [−1, 1]: the losses that the `oscillation` adversary picks from."""

    name = "kinked"
    steepness = 2.0

    def value(self, z: float, y: float) -> float:
        return z + max(0.0, y * z)

    def slope(self, z: float, y: float) -> float:
        return 1.0 + y if y * z > 0.0 else 1.0
