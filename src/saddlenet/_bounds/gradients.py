"""The gradients that agents met, and the longest that they could have."""

import math

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._engine.predictor import Predictor
from saddlenet._engine.program import Program
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._streams.chunk import Chunk


def gradients_at(program: Program, chunk: Chunk, plays: Floats) -> Floats:
    """∇f_it(x_it), shaped like the plays."""
    from scipy.sparse import csr_array  # slow to import, and most reports have no bound

    slopes = evaluate(program.loss, Predictor().follow(chunk, plays), chunk.targets)[1]
    shape = len(chunk.starts) - 1, len(slopes)
    sums = csr_array((slopes, np.arange(len(slopes)), chunk.starts), shape) @ chunk.features
    sums = sums.toarray() if chunk.sparse else sums
    counts = np.diff(chunk.starts).reshape(chunk.rounds, chunk.agents, 1)
    gradients: Floats = sums.reshape(plays.shape)
    gradients += counts * program.seat_constants["ridge"] * plays
    return np.ascontiguousarray(gradients)


def energies(chunk: Chunk) -> Floats:
    """Each sample's ‖h‖²."""
    return np.asarray((chunk.features * chunk.features).sum(axis=1), float)


def steepest(program: Program, chunk: Chunk, reach: float) -> float:
    """The longest that any ∇f_it can be where ‖x‖ ≤ reach.

    A convex loss is steepest at an end of the range of h·x.
    """
    if not len(chunk.targets):
        return 0.0
    loss, lengths = program.loss, np.sqrt(energies(chunk))
    if math.isfinite(reach):
        ends = [evaluate(loss, side * reach * lengths, chunk.targets)[1] for side in (-1, 1)]
        each = np.abs(ends).max(axis=0) * lengths + loss.l2 * reach
    elif loss.l2 or (slope := loss.slope_bound()) is None:
        return math.inf
    else:
        each = slope * lengths
    return float(np.bincount(chunk.owners(), each).max())
