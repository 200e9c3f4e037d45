"""Differential privacy: an algorithm is given noisy sums of a site's rows, and never a row.

This file says what may be asked for: the budget, and what cannot be private. `public` turns that
into a `Mechanism`. `releases` is the intake that sums and adds noise, `stand_ins` makes rows of the
result, and `field` keeps a live site from releasing twice. docs/trust.md has the proof.
"""

import functools
import math
from collections.abc import Mapping

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._algorithms.gradient_descent import Alone
from saddlenet._algorithms.least_squares import CentralRls, GossipedLeastSquares
from saddlenet._base.errors import InputError, listed
from saddlenet._base.specs import Component, build
from saddlenet._data.files import TableOptions
from saddlenet._losses import Huber, Logistic, Objective, Squared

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


# These depend on their rows only through Σ hhᵀ and Σ yh, which is what a release holds.
LEARN_FROM_SUMS = (AdaptiveSaddlePoint, GossipedLeastSquares, CentralRls)
RELEASED = (Squared, Huber, Logistic)
MOST_FEATURES = 200
OPT_OUT = "Or give --privacy off, with which neighbours can work out a site's rows."


def sends_nothing(algorithm: Algorithm) -> bool:
    """Such an algorithm keeps its raw rows in a private run."""
    return type(algorithm) is Alone


def notes_on(algorithms: Mapping[str, Algorithm]) -> list[str]:
    """How the references of a private comparison differ from their usual selves."""
    roles = {
        Alone: "sends nothing, so it learns from its raw rows",
        CentralRls: "is given the sites' noisy releases, and not their rows",
    }
    kinds = ((label, type(algorithm)) for label, algorithm in algorithms.items())
    return [f"With privacy, {label} {roles[kind]}." for label, kind in kinds if kind in roles]


def require_releasable(loss: Objective) -> None:
    if type(loss) not in RELEASED or loss.parameters.get("l1"):
        raise InputError(
            f"The {loss.spec} loss cannot be learned from noisy sums, so each site would send what "
            "it works out from single rows, and a neighbour could read them. The squared, huber "
            f"and logistic losses can be private, with no l1. {OPT_OUT}"
        )


def require_private(algorithm: Algorithm, loss: Objective) -> None:
    require_releasable(loss)
    if type(algorithm) not in LEARN_FROM_SUMS and not sends_nothing(algorithm):
        raise InputError(
            f"{algorithm.name} reads raw rows, and sends models or gradients from which a "
            "neighbour can work them out. These algorithms can be private: "
            f"{listed(kind.name for kind in LEARN_FROM_SUMS if not kind.pooled)}. {OPT_OUT}"
        )
    if algorithm.parameters.get("forgetting"):
        raise InputError(
            f"{algorithm.spec} would forget each release long before the next, so it needs to send "
            "sums of its latest raw rows. Leave forgetting out: --personal follows a site's drift "
            f"from its own rows. {OPT_OUT}"
        )


def require_unshared(share_readings: object) -> None:
    if share_readings:
        raise InputError(
            "--share-readings sends each site's latest readings to its neighbours, with no noise, "
            f"so it cannot be private. Leave it out. {OPT_OUT}"
        )


def require_blind(options: TableOptions) -> None:
    """Refuses the ways of reading in which one row's values reach any number of others."""
    if options.deal != "random":
        raise InputError(
            f"--deal {options.deal} lets one row's values decide which agent gets another, which "
            f"no noise would hide. Deal at random, or give a --site column. {OPT_OUT}"
        )
    if options.fill:
        raise InputError(
            "--fill carries one reading into many rows, so the sums that leave a site would show "
            f"it through their noise. Leave it out. {OPT_OUT}"
        )


def require_few(features: int) -> None:
    if features > MOST_FEATURES:
        raise InputError(
            f"--privacy takes up to {MOST_FEATURES} features, and there are {features:,}: the "
            f"noise grows with their number. Choose fewer with --features or --ignore. {OPT_OUT}"
        )


def require_budget(privacy: str | Budget | None, sample: object) -> None:
    if sample is not None and not as_budget(privacy):
        raise InputError("--public-sample is for private runs. Add --privacy on, or leave it out.")
