"""Online learning across a network with no server.

The names in `__all__` are the public interface, and everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saddlenet._base import VERSION

if TYPE_CHECKING:
    from saddlenet._algorithms.ad_ftgl import AdFtgl
    from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
    from saddlenet._algorithms.bandit import Bandit
    from saddlenet._algorithms.base import MATRIX, SCALAR, SILENCE, SYMMETRIC, VECTOR, Algorithm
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
    from saddlenet._base.errors import InputError, RunError, SaddlenetWarning
    from saddlenet._bounds import Bounds, bounds
    from saddlenet._checks.algorithm import check_algorithm
    from saddlenet._checks.loss import check_loss
    from saddlenet._domains import Ball, Box, Domain, L1Ball, NuclearBall, Reals, Simplex
    from saddlenet._domains.constraints import Constraint, Linear
    from saddlenet._engine.faults import Faults
    from saddlenet._experiments.compare import Comparison, compare
    from saddlenet._forecast.api import forecast
    from saddlenet._forecast.result import Forecast
    from saddlenet._live.agent import Agent
    from saddlenet._live.deploy.folders import deploy
    from saddlenet._live.health import status
    from saddlenet._losses import Hinge, Huber, Logistic, Loss, Objective, Softmax, Squared
    from saddlenet._networks import Network
    from saddlenet._runs.outputs import load, save
    from saddlenet._session.learner import Learner
    from saddlenet._session.result import Result
    from saddlenet._session.run import run
    from saddlenet._streams.adversaries import Adversary
    from saddlenet._streams.base import Stream

__version__ = VERSION

# Each name is imported when it is first used, so that the command starts quickly.
_HOMES = {
    "_forecast.api": ["forecast"],
    "_forecast.result": ["Forecast"],
    "_session.run": ["run"],
    "_runs.outputs": ["save", "load"],
    "_checks.algorithm": ["check_algorithm"],
    "_checks.loss": ["check_loss"],
    "_session.result": ["Result"],
    "_experiments.compare": ["compare", "Comparison"],
    "_bounds": ["bounds", "Bounds"],
    "_session.learner": ["Learner"],
    "_engine.faults": ["Faults"],
    "_live.agent": ["Agent"],
    "_live.deploy.folders": ["deploy"],
    "_live.health": ["status"],
    "_streams.base": ["Stream"],
    "_streams.adversaries": ["Adversary"],
    "_networks": ["Network"],
    "_base.errors": ["InputError", "RunError", "SaddlenetWarning"],
    "_losses": ["Objective", "Loss", "Squared", "Logistic", "Softmax", "Hinge", "Huber"],
    "_domains": ["Domain", "Reals", "Ball", "Box", "Simplex", "L1Ball", "NuclearBall"],
    "_domains.constraints": ["Constraint", "Linear"],
    "_algorithms.base": ["Algorithm", "SCALAR", "VECTOR", "MATRIX", "SYMMETRIC", "SILENCE"],
    "_algorithms": [
        "AdaptiveSaddlePoint",
        "DampedSaddlePoint",
        "SaddlePoint",
        "RobustSaddlePoint",
        "ConstrainedSaddlePoint",
        "Proximity",
        "Daol",
        "Dogd",
        "Diffusion",
        "GossipedLeastSquares",
        "DualAveraging",
        "GradientTracking",
        "CoinBetting",
        "Bandit",
        "PushSum",
        "AdFtgl",
        "DOcg",
        "ClippedGossip",
        "TrimmedMean",
        "Alone",
        "Central",
        "CentralRls",
    ],
}
_HOME = {name: module for module, names in _HOMES.items() for name in names}

__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'saddlenet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"saddlenet.{_HOME[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
