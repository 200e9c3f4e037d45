"""What a sample costs at a model x.

An `Objective` is any convex function of x. A `Loss` is its fast case, a function of h·x alone.
Runtimes ask either one for `value_at` and `plus_gradient`, and add the L1 and L2 terms themselves.
"""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, TypeVar

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.specs import Component
from saddlenet._base.types import Floats

T = TypeVar("T")


def _or_of_z(method: Callable[..., T]) -> Callable[..., T]:
    """Tells type checkers that a `Loss` overrides this method with one of (z, y)."""
    return method


class Objective(Component):
    """The base of every loss: a convex function of the model x, given one sample.

        f(x) = value(x, features, target) + (l2/2) ‖x‖² + l1 ‖x‖₁

    Subclass it with `value` and `gradient`, and test them with `check_loss`. They are compiled, and
    `self` then holds the numeric parameters alone. Where a stream has no targets, `target` is 0.

    Args:
        l2, l1: The weights of the regularisers, which each sample pays. They spare an intercept.

    Example:
        >>> class Distance(sn.Objective):
        ...     def value(self, x, features, target):
        ...         return (x - features) @ (x - features)
        ...     def gradient(self, x, features, target):
        ...         return 2.0 * (x - features)
        >>> points = np.random.default_rng(0).normal([3.0, -1.0], size=(500, 4, 2))
        >>> sn.run(sn.Stream.from_arrays(points), loss=Distance()).models[0].round(1)
        array([ 3., -1.])
    """

    l2: float = field(default=0.0, kw_only=True)
    l1: float = field(default=0.0, kw_only=True)

    compiled: ClassVar[bool] = True  # False: run as plain Python
    classifies: ClassVar[bool] = False  # targets are classes
    smoothness: ClassVar[float | None] = None  # a bound on `curvature`; None where there are kinks
    power: ClassVar[int] = 0  # a loss in scaled units, times scale**power, is in the file's units
    _uncompiled = (
        *("dimension", "penalised", "ridge", "lasso", "penalty", "slope_bound"),
        *("predict", "predicted", "scores", "for_classes", "require_linear"),
    )

    def __post_init__(self) -> None:
        self.require_positive("l2", "l1", or_zero=True)
        super().__post_init__()

    def dimension(self, columns: int) -> int:
        """The length of x, where a sample has `columns` features. Optional: as many."""
        return columns

    @_or_of_z
    def value(self, x: Floats, features: Floats, target: float) -> float:
        """The sample's loss at x, without the regularisers."""
        raise NotImplementedError

    def gradient(self, x: Floats, features: Floats, target: float) -> Floats:
        """The gradient of `value` in x, or a subgradient at a kink."""
        raise NotImplementedError

    @_or_of_z
    def curvature(self, x: Floats, features: Floats, target: float) -> float | Floats:
        """Optional: a number or a vector c, such that the Hessian at x is at most diag(c).

        It may also be the Hessian itself. Without it, the default works that out from gradients.
        """
        return 0.0

    def predict(self, x: Floats, features: Floats) -> float:
        """Optional: the model's prediction for a row. It runs as plain Python."""
        raise InputError(
            f"{self.name} makes no predictions. Give it a method predict(self, x, features), or "
            "use the models themselves."
        )

    def predicted(self, z: Floats) -> Floats:
        """The targets that these predictions stand for."""
        return np.where(z > 0, 1.0, -1.0) if self.classifies else z

    def value_at(self, x: Floats, features: Floats, target: float) -> float:
        return self.value(x, features, target)

    def plus_gradient(self, total: Floats, x: Floats, features: Floats, target: float) -> Floats:
        return total + self.gradient(x, features, target)

    def penalised(self, columns: int, intercept: bool) -> Floats:
        """1 for each entry of x that the regularisers act on, and 0 for an intercept."""
        mask = np.ones(self.dimension(columns))
        if intercept and len(mask) == columns:
            mask[-1] = 0.0
        return mask

    def ridge(self, columns: int, intercept: bool) -> Floats:
        """The weight of the L2 term on each entry of x."""
        return self.l2 * self.penalised(columns, intercept)

    def lasso(self, columns: int, intercept: bool) -> Floats:
        """The weight of the L1 term on each entry of x."""
        return self.l1 * self.penalised(columns, intercept)

    def penalty(self, models: Floats, columns: int, intercept: bool) -> Floats:
        """What one sample pays to the regularisers, at each model along the last axis."""
        costs = 0.5 * self.l2 * models * models + self.l1 * np.abs(models)
        return costs @ self.penalised(columns, intercept)

    def slope_bound(self) -> float | None:
        """A bound on the loss's slope in the prediction, where it has one."""
        return None

    def require_linear(self, feature: str) -> None:
        """Refuse this loss, for a feature that needs a function of h·x."""
        if not isinstance(self, Loss):
            raise InputError(
                f"{feature} needs a loss of one prediction h·x, such as squared or logistic, and "
                f"{self.name} is none. Leave it out, or use such a loss."
            )


class Loss(Objective):
    """An objective that is a convex function of the prediction z = h·x, given the target y.

        f(x) = value(h·x, y) + (l2/2) ‖x‖² + l1 ‖x‖₁

    Subclass it with `value` and `slope`, and test them with `check_loss`. They are compiled, and
    `self` then holds the numeric parameters alone.

    Args:
        l2, l1: The weights of the regularisers, which each sample pays. They spare an intercept.

    Example:
        >>> class Absolute(sn.Loss):
        ...     def value(self, z, y):
        ...         return abs(z - y)
        ...     def slope(self, z, y):
        ...         return 1.0 if z > y else -1.0
        >>> Absolute(l2=0.01).value(1.0, 3.5)
        2.5
    """

    steepness: ClassVar[float | None] = None  # a bound on |slope|, if there is one

    def value(self, z: float, y: float) -> float:
        """The loss of the prediction z, without the regularisers."""
        raise NotImplementedError

    def slope(self, z: float, y: float) -> float:
        """The derivative of `value` in z, or a subgradient at a kink."""
        raise NotImplementedError

    def curvature(self, z: float, y: float) -> float:
        """The second derivative in z. Optional: 0 says that none is known."""
        return 0.0

    def value_at(self, x: Floats, features: Floats, target: float) -> float:
        return self.value(np.dot(features, x), target)

    def gradient(self, x: Floats, features: Floats, target: float) -> Floats:
        return self.slope(np.dot(features, x), target) * features

    def plus_gradient(self, total: Floats, x: Floats, features: Floats, target: float) -> Floats:
        """In one pass over the vectors, with no gradient stored."""
        return total + self.slope(np.dot(features, x), target) * features

    def slope_bound(self) -> float | None:
        return self.steepness


def require_no_targets(loss: Objective) -> None:
    if loss.classifies or type(loss).__module__.startswith("saddlenet."):
        raise InputError(
            f"The {loss.name} loss needs targets, and none are given. Give them, or give as the "
            "loss an Objective that needs none."
        )


class PlainLoss:
    """A loss in plain Python that behaves as compiled code does.

    Its methods get vectors of their own to change, and give NaN outside the loss's domain.
    """

    def __init__(self, loss: Objective) -> None:
        self._loss = loss

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._loss, name)
        if not callable(member):
            return member

        def guarded(*given: Any) -> Any:
            try:
                return member(*(v.copy() if isinstance(v, np.ndarray) else v for v in given))
            except (ArithmeticError, ValueError) as error:
                if isinstance(error, ValueError) and not _is_out_of_domain(error):
                    raise
                return np.nan * given[0] if "gradient" in name else np.nan

        return guarded


def _is_out_of_domain(error: ValueError) -> bool:
    """`math` has no error of its own for that, and its words differ between Python's releases."""
    return str(error).startswith(("math domain error", "expected a "))
