"""The kernels that judge plays on everyone's samples. Plays lie across the SIMD lanes."""

from typing import Any

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import any_order
from saddlenet._kernels.compiler.entry import open_view

SCORE_ARGUMENTS = (
    "f8[:, :, ::1], i8, i8, Tuple((i8[::1], i8[::1], i8[::1], f8[::1], f8[::1])), f8[::1], "
    "UniTuple(f8[::1], 4), i8[::1], f8[:, ::1], i8[::1], "
    "Tuple((i8[::1], f8[:, ::1], f8[::1], f8[::1], f8[::1]))"
)


def score(
    table: int,
    plays: Floats,
    low: int,
    unscored: int,
    samples: Any,
    ridge: Floats,
    sums: Any,
    points: Ints,
    curves: Floats,
    tracked: Ints,
    scratch: Any,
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
    p, sparse, regularised = len(mean), len(rows) > 0, ridge[0] > 0.0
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
                        own[agent] += _penalty(ridge, x)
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
                    this_round[a] += (last - first) * _penalty(ridge, play[judged[a]])
                this_round[len(judged)] += (last - first) * _penalty(ridge, mean)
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
def _penalty(ridge: Floats, x: Floats) -> float:
    total = 0.0
    for k in range(len(x)):
        total += 0.5 * ridge[k] * x[k] * x[k]
    return total


@any_order
def _sum(values: Floats, count: int) -> float:
    total = 0.0
    for a in range(count):
        total += values[a]
    return total
