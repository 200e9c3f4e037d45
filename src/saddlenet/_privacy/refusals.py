"""What a private run cannot do, and why."""

from collections.abc import Mapping

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._algorithms.central_rls import CentralRls
from saddlenet._algorithms.gossiped_least_squares import GossipedLeastSquares
from saddlenet._algorithms.gradient_descent import Alone
from saddlenet._base.errors import InputError, listed
from saddlenet._data.files import TableOptions
from saddlenet._losses import Huber, Logistic, Loss, Squared
from saddlenet._privacy.budget import Budget, as_budget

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


def require_private(algorithm: Algorithm, loss: Loss) -> None:
    if type(loss) not in RELEASED or loss.parameters.get("l1"):
        raise InputError(
            f"The {loss.spec} loss cannot be learned from noisy sums, so each site would send what "
            "it works out from single rows, and a neighbour could read them. The squared, huber "
            f"and logistic losses can be private, with no l1. {OPT_OUT}"
        )
    if type(algorithm) not in LEARN_FROM_SUMS and not sends_nothing(algorithm):
        raise InputError(
            f"{algorithm.name} reads raw rows, and sends models or gradients from which a "
            "neighbour can work them out. These algorithms can be private: "
            f"{listed(kind.name for kind in LEARN_FROM_SUMS)}. {OPT_OUT}"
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
