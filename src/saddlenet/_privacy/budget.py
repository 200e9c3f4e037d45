"""A privacy budget, as users state it, and the noise that it needs."""

import functools
import math

from saddlenet._base.errors import InputError
from saddlenet._base.specs import Component, build

DEFAULT = "epsilon=4,delta=1e-6"
_MARGIN = 1 + 1e-6  # far above the rounding in `noise_multiplier`


class Budget(Component):
    """A site releases its first sums after `first` rounds."""

    name = "privacy"

    epsilon: float = 4.0
    delta: float = 1e-6
    first: int = 256

    def validate(self) -> None:
        self.require("epsilon", 1e-4 <= self.epsilon <= 1e4, "from 0.0001 to 10,000")
        self.require("delta", 1e-30 <= self.delta <= 0.1, "from 1e-30 to 0.1, such as 1e-6")
        self.require("first", 1 <= self.first <= 2**30, "a number of rounds, at least 1")

    @property
    def spec(self) -> str:
        """With every parameter, so that a stored run owes nothing to a default."""
        numbers = (f"{key}={value!r}".removesuffix(".0") for key, value in self.parameters.items())
        return ",".join(numbers)

    @property
    def multiplier(self) -> float:
        return noise_multiplier(self.epsilon, self.delta)


def as_budget(spec: str | Budget | None) -> Budget | None:
    """None for "off". What the spec leaves out is the default, and "on" leaves out everything."""
    if spec is None or isinstance(spec, Budget):
        return spec
    if not isinstance(spec, str):
        raise InputError(f'privacy is {spec!r}. Give "on", "off", or a budget like "{DEFAULT}".')
    word = spec.strip().lower()
    return None if word == "off" else build(Budget, DEFAULT if word == "on" else spec)


@functools.cache
def noise_multiplier(epsilon: float, delta: float) -> float:
    """The least s for which Gaussian noise of s times the sensitivity is (ε, δ)-private.

    That is where Φ(1/2s − εs) − e^ε Φ(−1/2s − εs) = δ (Balle and Wang, 2018).
    """
    from scipy.special import log_ndtr

    def too_little(s: float) -> bool:
        near, far = log_ndtr(0.5 / s - epsilon * s), epsilon + log_ndtr(-0.5 / s - epsilon * s)
        return bool(far < near and math.exp(near) * -math.expm1(far - near) > delta)

    low, high = 1e-4, 1e7
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if too_little(middle) else (low, middle)
    return high * _MARGIN
