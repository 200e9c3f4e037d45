"""Algorithms, by name."""

from saddlenet._algorithms.ad_ftgl import AdFtgl
from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._algorithms.bandit import Bandit
from saddlenet._algorithms.base import Algorithm
from saddlenet._algorithms.central_rls import CentralRls
from saddlenet._algorithms.coin_betting import CoinBetting
from saddlenet._algorithms.conditional_gradient import DOcg
from saddlenet._algorithms.constrained_saddle_point import ConstrainedSaddlePoint
from saddlenet._algorithms.damped_saddle_point import DampedSaddlePoint
from saddlenet._algorithms.daol import Daol
from saddlenet._algorithms.diffusion import Diffusion
from saddlenet._algorithms.dogd import Dogd
from saddlenet._algorithms.dual_averaging import DualAveraging
from saddlenet._algorithms.gossiped_least_squares import GossipedLeastSquares
from saddlenet._algorithms.gradient_descent import Alone, Central
from saddlenet._algorithms.gradient_tracking import GradientTracking
from saddlenet._algorithms.proximity import Proximity
from saddlenet._algorithms.push_sum import PushSum
from saddlenet._algorithms.robust_averaging import ClippedGossip, TrimmedMean
from saddlenet._algorithms.robust_saddle_point import RobustSaddlePoint
from saddlenet._algorithms.saddle_point import SaddlePoint
from saddlenet._base.specs import parse

__all__ = ["ALGORITHMS", "Algorithm", "as_algorithm"]

# The first is the default.
ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.name: kind
    for kind in (
        AdaptiveSaddlePoint,
        DampedSaddlePoint,
        SaddlePoint,
        RobustSaddlePoint,
        ConstrainedSaddlePoint,
        Proximity,
        Daol,
        Dogd,
        Diffusion,
        GossipedLeastSquares,
        DualAveraging,
        GradientTracking,
        CoinBetting,
        Bandit,
        PushSum,
        AdFtgl,
        DOcg,
        ClippedGossip,
        TrimmedMean,
        Alone,
        Central,
        CentralRls,
    )
}


def as_algorithm(spec: str | Algorithm | type[Algorithm] | None) -> Algorithm:
    return parse(next(iter(ALGORITHMS)) if spec is None else spec, Algorithm, ALGORITHMS)
