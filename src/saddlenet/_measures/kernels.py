"""The compiled loops of the measures.

`score_linear` judges plays on everyone's samples for any loss of h·x, with the plays across the
SIMD lanes. `score_squared` adds to the same sums with no N² work. `add_spread` says how far the
plays are apart.
"""

import math

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import any_order
from saddlenet._kernels.compiler.entry import open_view
from saddlenet._kernels.seat.evaluate import rows_of

Samples = tuple[Ints, Ints, Ints, Floats, Floats]  # starts; CSR rows, columns; entries; targets
SCORE_ARGUMENTS = (
    "f8[:, :, ::1], i8, i8, Tuple((i8[::1], i8[::1], i8[::1], f8[::1], f8[::1])), "
    "UniTuple(f8[::1], 2), "
    "UniTuple(f8[::1], 4), i8[::1], f8[:, ::1], i8[::1], "
    "Tuple((i8[::1], f8[:, ::1], f8[::1], f8[::1], f8[::1]))"
)


def score_linear(
    table: int,
    plays: Floats,
    low: int,
    unscored: int,
    samples: Samples,
    weights: tuple[Floats, Floats],
    sums: tuple[Floats, Floats, Floats, Floats],
    points: Ints,
    curves: Floats,
    tracked: Ints,
    scratch: tuple[Ints, Floats, Floats, Floats, Floats],
) -> None:
    """Add up, round by round, the losses of the samples of the agents from `low` on.

    `everyones[a]` gets the loss of agent `judged[a]`'s plays, and its last entry that of the mean
    play. `own` and `counts` get each agent's loss on its own samples, and their number. Where
    `points[r]` is not negative, that row of `curves` gets the totals after round r.
    """
    loss = open_view(table, 0, 0)
    starts, rows, columns, entries, targets = samples
    everyones, own, counts, predictions = sums
    judged, lanes, z, this_round, mean = scratch
    ridge, lasso = weights
    p, sparse, regularised = len(mean), len(rows) > 0, ridge[0] + lasso[0] > 0.0
    for r in range(len(plays)):
        play, slot = plays[r], r * len(own)
        first, last = starts[slot], starts[slot + len(own)]
        for agent in range(len(own)):
            x = play[low + agent]
            for s in range(starts[slot + agent], starts[slot + agent + 1]):
                if sparse:
                    predictions[s] = _sparse_dot(rows, columns, entries, s, x)
                else:
                    predictions[s] = _dot(entries, s * p, x)
                if r >= unscored:
                    own[agent] += loss.value(predictions[s], targets[s])
                    counts[agent] += 1.0
                    if regularised:
                        own[agent] += _penalty(ridge, lasso, x)
        if r >= unscored and last > first:
            _fill(mean, 0.0)
            for agent in range(len(play)):
                _add_multiple(mean, 1.0 / len(play), play[agent])
            if not sparse:
                _into_lanes(play, judged, mean, lanes)
            _fill(this_round, 0.0)
            for s in range(first, last):
                if sparse:
                    _fill(z, _sparse_dot(rows, columns, entries, s, mean))
                    for a in range(len(judged)):
                        z[a] = _sparse_dot(rows, columns, entries, s, play[judged[a]])
                else:
                    _fill(z, _dot(entries, s * p, mean))
                    for k in range(p):
                        _add_multiple(z, entries[s * p + k], lanes[k])
                for a in range(len(z)):
                    this_round[a] += loss.value(z[a], targets[s])
            if regularised:
                for a in range(len(judged)):
                    this_round[a] += (last - first) * _penalty(ridge, lasso, play[judged[a]])
                this_round[len(judged)] += (last - first) * _penalty(ridge, lasso, mean)
            _add_multiple(everyones, 1.0, this_round)
        if points[r] >= 0:
            record_point(curves[points[r]], everyones, len(judged), own, tracked)


def record_point(row: Floats, everyones: Floats, judged: int, own: Floats, tracked: Ints) -> None:
    row[0] = _sum(everyones, judged) / judged
    row[1] = _sum(own, len(own))
    row[2] = everyones[judged]
    for place in range(len(tracked)):
        row[3 + place] = everyones[tracked[place]]


def _into_lanes(play: Floats, judged: Ints, mean: Floats, lanes: Floats) -> None:
    """The judged plays less the mean, transposed. Later lanes stay zero."""
    for a in range(len(judged)):
        for k in range(len(mean)):
            lanes[k, a] = play[judged[a], k] - mean[k]


def _fill(values: Floats, number: float) -> None:
    for a in range(len(values)):
        values[a] = number


def _add_multiple(values: Floats, factor: float, other: Floats) -> None:
    for a in range(len(values)):
        values[a] += factor * other[a]


def _dot(entries: Floats, start: int, x: Floats) -> float:
    total = 0.0
    for k in range(len(x)):
        total += entries[start + k] * x[k]
    return total


def _sparse_dot(rows: Ints, columns: Ints, entries: Floats, sample: int, x: Floats) -> float:
    total = 0.0
    for entry in range(rows[sample], rows[sample + 1]):
        total += entries[entry] * x[columns[entry]]
    return total


@any_order
def _penalty(ridge: Floats, lasso: Floats, x: Floats) -> float:
    total = 0.0
    for k in range(len(x)):
        total += 0.5 * ridge[k] * x[k] * x[k] + lasso[k] * abs(x[k])
    return total


@any_order
def _sum(values: Floats, count: int) -> float:
    total = 0.0
    for a in range(count):
        total += values[a]
    return total


def score_squared(
    plays: Floats,
    low: int,
    unscored: int,
    samples: Samples,
    weights: tuple[Floats, Floats],
    sums: tuple[Floats, Floats, Floats, Floats],
    points: Ints,
    curves: Floats,
    tracked: Ints,
    scratch: Floats,
) -> None:
    """`score_linear` for squared loss, with every agent judged.

    With h = m + g about the round's mean row m, x = mean + d, and r the mean play's residual,

        Σ(h·x − y)² = Σr² + 2(m·d)Σr + n(m·d)² + 2d·Σrg + dᵀ(Σggᵀ)d

    Only small terms are squared, so a column's offset costs no accuracy.
    """
    starts, _, _, entries, targets = samples
    everyones, own, counts, predictions = sums
    x, h, gram = rows_of(plays), rows_of(entries), rows_of(scratch)
    halved, lasso = 0.5 * rows_of(weights[0])[0], rows_of(weights[1])[0]
    agents, zero, regularised = plays.shape[1], np.zeros_like(halved), halved[0] + lasso[0] > 0.0
    for r in range(len(plays)):
        slot, middle, mean = r * len(own), zero, zero
        first, last = starts[slot], starts[slot + len(own)]
        for agent in range(len(own)):
            play, s = x[r * agents + low + agent], starts[slot + agent]
            while s < starts[slot + agent + 1]:
                middle = middle + h[s]
                predictions[s] = h[s] @ play
                if r >= unscored:
                    own[agent] += (predictions[s] - targets[s]) ** 2
                    counts[agent] += 1.0
                    if regularised:
                        own[agent] += halved @ (play * play) + lasso @ np.abs(play)
                s += 1
        if r >= unscored and last > first:
            for agent in range(agents):
                mean = mean + x[r * agents + agent]
            count = float(last - first)
            mean, middle = mean / agents, middle / count
            residuals, squares, tilt = 0.0, 0.0, zero
            for k in range(len(zero)):
                gram[k] = zero
            for s in range(first, last):
                g, residual = h[s] - middle, h[s] @ mean - targets[s]
                residuals += residual
                squares += residual * residual
                tilt = tilt + 2.0 * residual * g
                for k in range(len(zero)):
                    gram[k] = gram[k] + g[k] * g
            for agent in range(agents):
                play = x[r * agents + agent]
                d, slope = play - mean, tilt
                for k in range(len(zero)):
                    slope = slope + d[k] * gram[k]
                shift = middle @ d
                everyones[agent] += squares + shift * (2.0 * residuals + count * shift) + slope @ d
                if regularised:
                    everyones[agent] += count * (halved @ (play * play) + lasso @ np.abs(play))
            everyones[agents] += squares
            if regularised:
                everyones[agents] += count * (halved @ (mean * mean) + lasso @ np.abs(mean))
        if points[r] >= 0:
            record_point(curves[points[r]], everyones, agents, own, tracked)


def add_spread(
    plays: Floats, played: int, sums: Floats, points: Ints, watched: Ints, curves: Floats
) -> None:
    """Add the plays to `sums`, and where `points[r]` is not negative, fill that row of `curves`.

    A row is the root mean square distance from the mean play, each watched agent's mean distance
    to all agents, and the same for the time-averaged plays. `played` rounds came before these.
    """
    x, totals, agents = rows_of(plays), rows_of(sums), len(sums)
    for r in range(len(plays)):
        for agent in range(agents):
            totals[agent] = totals[agent] + x[r * agents + agent]
        if points[r] < 0:
            continue
        row, mean = curves[points[r]], x[r * agents]
        for agent in range(1, agents):
            mean = mean + x[r * agents + agent]
        mean, squares = mean / agents, 0.0
        for agent in range(agents):
            apart = x[r * agents + agent] - mean
            squares += apart @ apart
        row[0] = math.sqrt(squares / agents)
        for place in range(len(watched)):
            row[1 + place] = _mean_distance(x, r * agents, agents, watched[place])
            averaged = _mean_distance(totals, 0, agents, watched[place]) / (played + r + 1)
            row[1 + len(watched) + place] = averaged


def _mean_distance(rows: Floats, first: int, count: int, agent: int) -> float:
    own, total = rows[first + agent], 0.0
    for other in range(first, first + count):
        apart = rows[other] - own
        total += math.sqrt(apart @ apart)
    return total / count
