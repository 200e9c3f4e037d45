"""Algorithms, by name."""

from saddlenet._algorithms.ad_ftgl import AdFtgl
from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._algorithms.bandit import Bandit
from saddlenet._algorithms.base import Algorithm
from saddlenet._algorithms.coin_betting import CoinBetting
from saddlenet._algorithms.consensus import Daol, Dogd
from saddlenet._algorithms.damped_saddle_point import ConstrainedSaddlePoint, DampedSaddlePoint
from saddlenet._algorithms.diffusion import Diffusion, GradientTracking
from saddlenet._algorithms.dual_averaging import DOcg, DualAveraging
from saddlenet._algorithms.gradient_descent import Alone, Central
from saddlenet._algorithms.least_squares import CentralRls, GossipedLeastSquares
from saddlenet._algorithms.push_sum import PushSum
from saddlenet._algorithms.robust import ClippedGossip, RobustSaddlePoint, TrimmedMean
from saddlenet._algorithms.saddle_point import Proximity, SaddlePoint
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
