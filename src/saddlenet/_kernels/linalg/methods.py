"""The seat's methods. Compiled and plain seats share them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from saddlenet._base.types import Floats

BEYOND_VALUES = ("samples", "loss", "gradient")  # what a method with `values_only` cannot see
F = TypeVar("F", bound=Callable[..., Any])


def lowered(function: F) -> F:
    """Mark a function whose body is for plain Python, since the compiler has its own version."""
    function.lowered = True  # type: ignore[attr-defined]
    return function


def gradient(me: Any, x: Floats) -> Floats:
    """The gradient at x of this round's loss, summed over the agent's samples."""
    total: Floats = me.count * me.ridge * x if me.regularised else np.zeros_like(x)
    for sample in me.samples:
        features = sample.features
        total = total + me.loss.slope(features @ x, sample.target) * features
    return total


def loss_at(me: Any, x: Floats) -> float:
    """The value at x of this round's loss, summed over the agent's samples."""
    total = 0.5 * me.count * (me.ridge @ (x * x)) if me.regularised else 0.0
    for sample in me._samples:
        total += me._loss.value(sample.features @ x, sample.target)
    return float(total)


def project(me: Any, v: Floats) -> Floats:
    projected: Floats = me.domain.project(v)
    return projected


def ranking(me: Any) -> Any:
    return me._ranking


def number_ranking(me: Any) -> Any:
    return me._number_ranking


def escaped(play: Floats, limit: float) -> bool:
    """The one test of divergence. NaN fails it too, and a limit of 0 switches it off."""
    return limit > 0.0 and not play @ play <= limit * limit
