"""Each row's predictors, from the filters: kernels that take a group of rows at a time.

A group is one site's rows in one round. All are predicted before any is learned.
"""

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.entry import open_view
from saddlenet._personal.filters import (
    CORRECTION,
    OWN,
    Filters,
    dot,
    learn_row,
    learn_sparse_row,
    least_square,
    residual,
    spoiled,
    strangeness,
    unseen_square,
    usual_share,
)
from saddlenet._personal.mixing import (
    ANCHOR,
    LEVERAGE,
    TrackRecord,
    advise,
    judge,
    ration,
    reblend,
    save_up,
)

DRIFTS = np.array([0.0, 0.003, 0.1, 1.0])  # the variance that a row adds, over the noise's
LEVELS = np.array([0.1, 0.7])  # the share of its last error by which a level moves
OWN_PREDICTORS = 1 + len(DRIFTS) + len(LEVELS)
SHARED = OWN_PREDICTORS
PREDICTORS = 2 * OWN_PREDICTORS
FIRST_LEVEL = 1 + len(DRIFTS)


def place_of(drift: int, kind: int) -> int:
    """Where a fit stands in a row of advice."""
    return SHARED + 1 + drift if kind == CORRECTION else 1 + drift if drift else ANCHOR


def follow_dense(
    filters: Filters,
    levels: Floats,
    groups: tuple[Ints, Ints],
    features: Floats,
    targets: Floats,
    classifies: bool,
    advice: Floats,
) -> None:
    """`advice` comes with the lone and shared predictions. With no targets nothing is learned."""
    fits, squares, rows = filters.fits, filters.squares, filters.rows
    starts, agents = groups
    work = np.empty((2, features.shape[1]))
    for group, agent in enumerate(agents):
        for row in range(starts[group], starts[group + 1]):
            h = features[row]
            for f in range(len(DRIFTS)):
                for kind in range(2):
                    advice[row, place_of(f, kind)] = dot(fits[agent, f, kind], h)
            advice[row, LEVERAGE], usual = strangeness(h, squares[agent], rows[agent])
            _complete(advice[row], levels[agent], usual)
        for row in range(starts[group], min(starts[group + 1], len(targets))):
            y, shared = targets[row], advice[row, SHARED]
            learn_row(filters, agent, DRIFTS, features[row], y, shared, classifies, work)
            _move_levels(advice[row], levels[agent], y, classifies)


def follow_sparse(
    filters: Filters,
    levels: Floats,
    groups: tuple[Ints, Ints],
    features: tuple[Floats, Ints, Ints],
    targets: Floats,
    classifies: bool,
    advice: Floats,
) -> None:
    """The same for wide rows, given as the three arrays of CSR."""
    fits, squares, rows = filters.fits, filters.squares, filters.rows
    starts, agents = groups
    values, columns, ends = features
    for group, agent in enumerate(agents):
        for row in range(starts[group], starts[group + 1]):
            floor, unseen = least_square(rows[agent]), unseen_square(rows[agent])
            leverage = size = 0.0
            for entry in range(ends[row], ends[row + 1]):
                j, value = columns[entry], values[entry]
                leverage += value * value / (squares[agent, j] + unseen)
                size += value * value / max(squares[agent, j], floor)
                for f in range(len(DRIFTS)):
                    for kind in range(2):
                        advice[row, place_of(f, kind)] += fits[agent, f, kind, j] * value
            advice[row, LEVERAGE] = leverage
            usual = usual_share(size, ends[row + 1] - ends[row], rows[agent, 0])
            _complete(advice[row], levels[agent], usual)
        for row in range(starts[group], min(starts[group + 1], len(targets))):
            y, shared, span = targets[row], advice[row, SHARED], slice(ends[row], ends[row + 1])
            learn_sparse_row(
                filters, agent, DRIFTS, columns[span], values[span], y, shared, classifies
            )
            _move_levels(advice[row], levels[agent], y, classifies)


def _complete(advice: Floats, levels: Floats, usual: float) -> None:
    """From the fits' own products to predictions. An outlier is left to the steadier ones."""
    for f in range(len(DRIFTS)):
        corrected, own = place_of(f, CORRECTION), place_of(f, OWN)
        advice[corrected] = advice[SHARED] + usual * advice[corrected]
        advice[own] += (1.0 - usual) * (advice[ANCHOR] - advice[own])
    for k in range(len(LEVELS)):
        advice[FIRST_LEVEL + k] = advice[ANCHOR] + (levels[OWN, k] if levels.size else 0.0)
        level = levels[CORRECTION, k] if levels.size else 0.0
        advice[SHARED + FIRST_LEVEL + k] = advice[SHARED] + level


def _move_levels(advice: Floats, levels: Floats, y: float, classifies: bool) -> None:
    for k in range(levels.shape[1]):
        own = residual(advice[ANCHOR] + levels[OWN, k], y, classifies)
        corrected = residual(advice[SHARED] + levels[CORRECTION, k], y, classifies)
        levels[OWN, k] += LEVELS[k] * own
        levels[CORRECTION, k] += LEVELS[k] * corrected
        if spoiled(corrected, residual(advice[SHARED], y, classifies), own):
            levels[CORRECTION, k] = 0.0


def mix(
    table: int,
    arrays: tuple[Floats, ...],
    groups: tuple[Ints, Ints],
    targets: Floats,
    classifies: bool,
    advice: Floats,
) -> None:
    """Fill in each row's mixes, and judge them by the run's own loss."""
    loss, record = open_view(table, 0, 0), TrackRecord(*arrays)
    starts, agents = groups
    for group, agent in enumerate(agents):
        for row in range(starts[group], starts[group + 1]):
            advise(record, agent, advice[row], SHARED, classifies)
            ration(record, agent, advice[row], classifies)
        for row in range(starts[group], min(starts[group + 1], len(targets))):
            save_up(record, agent, advice[row], targets[row], loss, classifies)
            reblend(record, agent, advice[row], SHARED, targets[row], loss)
            judge(record, agent, advice[row], targets[row], loss, classifies)


MIX_ARGUMENTS = (
    "Tuple((f8[:, :, :, ::1], f8[:, :, :, ::1], f8[:, :, ::1], f8[::1])), UniTuple(i8[::1], 2), "
    "f8[::1], b1, f8[:, ::1]"
)
