"""`saddlenet.bounds`: the regret bounds, evaluated for a run."""

import dataclasses
import math

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.damped_saddle_point import DampedSaddlePoint
from saddlenet._algorithms.saddle_point import SaddlePoint
from saddlenet._base.errors import InputError, listed
from saddlenet._bounds.lazy import lazy_bounds
from saddlenet._bounds.published import published_bounds
from saddlenet._bounds.statements import Bounds as Bounds
from saddlenet._losses import Loss
from saddlenet._session.result import Result


def bounds(result: Result) -> Bounds:
    """The regret bounds for a run, beside what it measured. The run is played again.

    For `damped-saddle-point:lazy=true` they are proved, for convex losses with gradients no longer
    than K, chosen by any adversary. With w the second largest eigenvalue of (I + W)/2, and
    κ = √w/(1 − √w):

        networked regret  ≤ N‖x*‖²/(2ε) + εNK²T (½ + 3κ)
        each local regret ≤ N‖x*‖²/(2ε) + εNK²T (½ + (2 + √N) κ)

    A run that breaks an assumption is refused: one with faults, compression, a changing network, a
    decaying step, a gradient that the guard cut, unequal starts, asymmetric weights, or a loss that
    is not Lipschitz on X.

    For `saddle-point` they are the published lemma and theorems, with their conditions. As we read
    the theorems, they can fail even where those are met.

    Args:
        result: a run of one of those two methods, with its measures.

    Example:
        >>> stream = sn.Stream.scenario("oscillation", rounds=10_000)
        >>> found = sn.bounds(sn.run(stream, "path", "damped-saddle-point:lazy=true"))
        >>> found.networked.holds, round(found.networked.beforehand)
        (True, 6194)

    Source:
        docs/proof.md; and Koppel, Jakubiec and Ribeiro, "Regret Bounds of a Distributed Saddle
        Point Algorithm", ICASSP 2015.
    """
    if not isinstance(result, Result):
        raise InputError(f"bounds takes the result of a run, not a {type(result).__name__}.")
    problem, algorithm = result._problem, result._problem.program.algorithm
    if not has_bounds(algorithm):
        raise InputError(
            "The bounds are about saddle-point and damped-saddle-point:lazy=true, and this run is "
            f"of {result.algorithm}."
        )
    network, loss, free = problem.network, problem.program.loss, ("step", "schedule", "lazy")
    options = [] if type(algorithm) is SaddlePoint else dataclasses.fields(algorithm)
    changed = [
        f.name for f in options if f.name not in free and getattr(algorithm, f.name) != f.default
    ]
    assumptions = {
        "that every message arrives on time, and this run has faults": problem.faults,
        f"a loss of h·x, and {loss.name} is none": not isinstance(loss, Loss),
        "a loss with no L1 term, and this run has one": loss.l1,
        "exact messages, and this run compresses them": problem.compress,
        "exact gradients, and this run is private": problem.privacy,
        "fixed two-way links, and these are one-way or change": network.one_way or network.changing,
        "a constant step, and this run has a schedule": problem.program.seat_constants["decays"],
        f"the plain method, and this run sets {listed(changed)}": changed,
    }
    for assumption in filter(assumptions.get, assumptions):
        raise InputError(f"The bounds assume {assumption}. Leave that out to see them.")
    if not result._measured.comparator.found:
        raise InputError("The run's comparator was not found, so there is no regret to bound.")
    if not math.isfinite(result.mean_loss.own):
        raise InputError("The run has no finite loss on a scored sample, so nothing to bound.")
    return published_bounds(result) if type(algorithm) is SaddlePoint else lazy_bounds(result)


def has_bounds(algorithm: Algorithm) -> bool:
    return type(algorithm) is SaddlePoint or (
        type(algorithm) is DampedSaddlePoint and algorithm.lazy
    )
