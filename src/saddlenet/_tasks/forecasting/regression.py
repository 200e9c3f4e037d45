"""One horizon's samples, and the two regressions that a site fits to them by itself.

A row waits h steps for its reading. Its target is then the base forecast's error, and both are
divided by that error's usual size. So a sample has no unit, and every site counts alike. One with
a large residual counts for less, as under Huber's loss. The site's own fits divide by the size of
what they leave of the error, so their ridge gives way where they explain nearly all of it.

The site's least squares and its Kalman filter, whose weights drift, have the usual recursions.
With P the covariance of the first and λ its ridge, the same fit with the ridge centred on the
shared model x is w + λPx. So the site corrects the shared model at no cost in memory.
"""

import math
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import any_order, compiled
from saddlenet._personal.filters import dot
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.series import LONGEST_MEMORY
from saddlenet._tasks.forecasting.state import Records, arrays_of, record

RIDGE = 15.0  # samples, times h: errors h steps ahead overlap, so h of them tell as much as one
DRIFT = 0.002  # over h: the variance that a step adds, over the noise's
OUTLIER = 1.5  # usual errors, from which a residual counts linearly
RELAXING = 3000.0  # samples, with which that doubles. A long history can afford the true mean
LONG_ROW = 50.0  # the mean square of a row whose sample counts half

SCALE = record("count", "errors", "residuals")  # mean squares, before and after the own fit


class Labels(NamedTuple):
    """By round and site."""

    errors: Floats  # of the base forecasts that fall due, or NaN
    trust: Floats  # the weights of their samples
    expected: Floats  # the size that errors should have, for a site that has met none


class Fits(NamedTuple):
    """By round and site: the samples that fell due, and then the fits applied to the new rows."""

    features: Floats  # (rounds, sites, width)
    targets: Floats  # NaN where there is no sample
    own: Floats
    drifting: Floats
    leverage: Floats
    gaps: Floats  # λP·row, which the shared model fills

    def samples(self, first: int, width: int) -> Chunk:
        """With the first `width` columns."""
        return Chunk.from_padded(first, self.features[..., None, :width], self.targets[..., None])


class RegressionState(NamedTuple):
    waiting: Floats  # (sites, h, width): a ring of rows
    scales: Records
    weights: Floats  # (sites, 2, width): steady, and drifting
    covariances: Floats
    squares: Floats  # each column's recent mean square


class Regression:
    def __init__(self, sites: int, h: int, width: int) -> None:
        self._state = RegressionState(
            np.zeros((sites, h, width)),
            np.zeros(sites, SCALE),
            np.zeros((sites, 2, width)),
            np.tile(np.eye(width) / (RIDGE * h), (sites, 2, 1, 1)),
            np.ones((sites, width)),
        )

    def fit(self, first: int, rows: Floats, labels: Labels) -> Fits:
        """Learn what falls due in each round, and then take its row. NaN in `rows` becomes 0."""
        plain = np.zeros((4, *rows.shape[:2]))
        out = Fits(
            np.empty(rows.shape), plain[0], plain[1], plain[2], plain[3], np.zeros(rows.shape)
        )
        compiled(_fit)(self._state, first, rows, labels, out)
        return out

    def snapshot(self) -> Arrays:
        return arrays_of(self._state._asdict())


def with_prior(chunk: Chunk, ridge: float) -> Chunk:
    """The chunk with a ridge toward the base forecast: p made-up samples for each site at first.

    As samples, they reach any algorithm.
    """
    sites, p = chunk.agents, chunk.features.shape[1]
    places = np.repeat(chunk.starts[:sites], p)
    rows = np.tile(math.sqrt(ridge) * np.eye(p), (sites, 1))
    starts = chunk.starts + p * np.minimum(np.arange(len(chunk.starts)), sites)
    features = np.insert(chunk.features, places, rows, axis=0)
    return Chunk(chunk.first, sites, starts, features, np.insert(chunk.targets, places, 0.0))


def _fit(state: RegressionState, first: int, rows: Floats, labels: Labels, out: Fits) -> None:
    sites, h, p = state.waiting.shape
    gain, sample = np.empty(p), np.empty(p)
    for site in range(sites):
        own, drifting = state.weights[site, 0], state.weights[site, 1]
        steady, moving = state.covariances[site, 0], state.covariances[site, 1]
        scale, squares = state.scales[site], state.squares[site]
        for r in range(len(rows)):
            waiting, row = state.waiting[site, (first + r) % h], rows[r, site]
            error, out.targets[r, site] = labels.errors[r, site], math.nan
            residual = min(abs(error), abs(error - dot(own, waiting)))
            # The scales count the label itself, so a series that wakes gives no huge sample.
            if not math.isnan(error):
                scale["count"] += 1.0
                share = 2.0 / min(scale["count"] + 1.0, LONGEST_MEMORY)
                scale["errors"] += share * (error * error - scale["errors"])
                scale["residuals"] += share * (residual * residual - scale["residuals"])
            tried = scale["count"] / (scale["count"] + 1.0 + 0.5 * h)
            untried = (1.0 - tried) * labels.expected[r, site] ** 2
            square, noise = tried * scale["errors"] + untried, tried * scale["residuals"] + untried
            if noise > 0.0 and not math.isnan(error):
                length, trust = dot(waiting, waiting) / (LONG_ROW * p), labels.trust[r, site]
                limit = OUTLIER * (1.0 + scale["count"] / RELAXING)
                shared = _weight(residual / limit, square, length, trust)
                weight = _weight(residual / limit, noise, length, trust)
                out.targets[r, site] = shared * error
                for j in range(p):
                    out.features[r, site, j], sample[j] = shared * waiting[j], weight * waiting[j]
                    squares[j] += 0.01 * (sample[j] * sample[j] - squares[j])
                    moving[j, j] += DRIFT / (h * p * max(squares[j], 1.0))
                _learn(own, steady, sample, weight * error, gain)
                _learn(drifting, moving, sample, weight * error, gain)
            for j in range(p):
                waiting[j] = row[j] = 0.0 if math.isnan(row[j]) else row[j]
            if noise > 0.0:
                _times(steady, row, gain)
                out.own[r, site], out.drifting[r, site] = dot(own, row), dot(drifting, row)
                out.leverage[r, site] = dot(gain, row) / noise
                for j in range(p):
                    out.gaps[r, site, j] = RIDGE * h * gain[j]


def _weight(residual: float, square: float, length: float, trust: float) -> float:
    """What a row and its target are multiplied by, where errors have that mean square."""
    usual = math.sqrt(square)
    return math.sqrt(trust * usual / max(residual, usual) / (square + length))


@any_order
def _times(matrix: Floats, row: Floats, out: Floats) -> None:
    for j in range(len(row)):
        total = 0.0
        for k in range(len(row)):
            total += matrix[j, k] * row[k]
        out[j] = total


def _learn(weights: Floats, covariance: Floats, row: Floats, target: float, gain: Floats) -> None:
    _times(covariance, row, gain)
    root = 1.0 / math.sqrt(1.0 + max(dot(gain, row), 0.0))
    step = root * (target - dot(weights, row))
    for j in range(len(row)):
        gain[j] *= root
        weights[j] += step * gain[j]
    for j in range(len(row)):
        entry = gain[j]
        for k in range(len(row)):
            covariance[j, k] -= entry * gain[k]
