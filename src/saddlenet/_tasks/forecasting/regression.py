"""One horizon's samples, and the two regressions that a site fits to them by itself.

A row waits h steps for its reading. Its target is then the base forecast's error, and both are
divided by that error's usual size. So a sample has no unit, and every site counts alike.

The site's least squares and its Kalman filter, whose weights drift, have the usual recursions.
With P the covariance of the first and Λ its ridge, the same fit with its ridge centred on the
shared model x is w + PΛx. So the site corrects the shared model at no cost in memory.
"""

import math
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import any_order, compiled
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.series import LONGEST_MEMORY
from saddlenet._tasks.forecasting.state import Records, numbers_of, record

K = np.array([3.0, 50.0, 15.0, 0.002, 1.0])  # outlier, leverage, ridge, drift, ridge power

SCALE = record("count", "square")
FIT = record("own", "drifting", "shared", "corrected", "leverage")  # in the target's units


class Labels(NamedTuple):
    """By round and site, for the forecasts that fall due."""

    errors: Floats  # of the base forecast, or NaN
    trust: Floats  # the weight of such a sample
    expected: Floats  # the size that errors should have now, for a site that has met none


class Samples(NamedTuple):
    """As a `Chunk` has them."""

    starts: Ints
    features: Floats
    targets: Floats


class Regression:
    def __init__(self, sites: int, h: int, width: int) -> None:
        self._h, self._ridge = h, K[2] * h ** K[4]
        self._waiting, self._scales = np.zeros((sites, h, width)), np.zeros(sites, SCALE)
        self._weights, self._squares = np.zeros((sites, 2, width)), np.zeros((sites, width))
        self._covariances = np.tile(np.eye(width) / self._ridge, (sites, 2, 1, 1))

    def label(self, first: int, rows: Floats, labels: Labels) -> tuple[Chunk, Floats]:
        """Keep these rows, and return the samples that fell due and the errors' usual sizes."""
        rounds, sites, width = rows.shape
        scales, count = np.empty((rounds, sites)), rounds * sites
        out = Samples(np.zeros(count + 1, np.int64), np.empty((count, width)), np.empty(count))
        compiled(_label)(self._waiting, self._scales, first, rows, labels, out, scales, K)
        made = out.starts[-1]
        return Chunk(first, sites, out.starts, out.features[:made], out.targets[:made]), scales

    def fit(self, samples: Chunk, rows: Floats, scales: Floats, shared: Floats) -> Records:
        """Learn each round's sample, then apply the fits to its row. `shared` may be narrower."""
        out = np.zeros(rows.shape[:2], FIT)
        compiled(_fit)(
            self._weights,
            self._covariances,
            self._squares,
            Samples(samples.starts, samples.features, samples.targets),
            rows,
            scales,
            shared,
            self._ridge,
            K[3] / self._h,
            out,
        )
        return out

    def snapshot(self) -> Arrays:
        kept = {"waiting": self._waiting, "scales": numbers_of(self._scales)}
        return kept | {
            "weights": self._weights,
            "covariances": self._covariances,
            "squares": self._squares,
        }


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


def _label(
    waiting: Floats,
    scales: Records,
    first: int,
    rows: Floats,
    labels: Labels,
    out: Samples,
    sizes: Floats,
    K: Floats,
) -> None:
    """A scale counts the label itself, so a series that wakes gives no huge sample."""
    (sites, h, p), count = waiting.shape, 0
    for r in range(len(rows)):
        for site in range(sites):
            scale, error, slot = scales[site], labels.errors[r, site], (first + r) % h
            if not math.isnan(error):
                scale["count"] += 1.0
                share = 2.0 / min(scale["count"] + 1.0, LONGEST_MEMORY)
                scale["square"] += share * (error * error - scale["square"])
            tried = scale["count"] / (scale["count"] + 1.0 + 0.5 * h)
            square = tried * scale["square"] + (1.0 - tried) * labels.expected[r, site] ** 2
            size = sizes[r, site] = math.sqrt(square)
            if size > 0.0 and not math.isnan(error):
                row = waiting[site, slot]
                weight = labels.trust[r, site] * min(1.0, K[0] * size / (abs(error) + 1e-300))
                weight = math.sqrt(weight / (square + _dot(row, row) / (K[1] * p)))
                for j in range(p):
                    out.features[count, j] = weight * row[j]
                out.targets[count] = weight * error
                count += 1
            out.starts[r * sites + site + 1] = count
            for j in range(p):
                if math.isnan(rows[r, site, j]):
                    rows[r, site, j] = 0.0
                waiting[site, slot, j] = rows[r, site, j]


@any_order
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


def _fit(
    weights: Floats,
    covariances: Floats,
    squares: Floats,
    samples: Samples,
    rows: Floats,
    scales: Floats,
    shared: Floats,
    ridge: float,
    drift: float,
    out: Records,
) -> None:
    rounds, sites, p = rows.shape
    gain = np.empty(p)
    for site in range(sites):
        own, drifting, sizes = weights[site, 0], weights[site, 1], squares[site]
        steady, moving = covariances[site, 0], covariances[site, 1]
        for r in range(rounds):
            for k in range(samples.starts[r * sites + site], samples.starts[r * sites + site + 1]):
                sample = samples.features[k]
                for j in range(p):
                    sizes[j] += 0.01 * (sample[j] * sample[j] - 1.0 - sizes[j])  # less 1
                    moving[j, j] += drift / (p * max(sizes[j] + 1.0, 1.0))
                _learn(own, steady, sample, samples.targets[k], gain)
                _learn(drifting, moving, sample, samples.targets[k], gain)
            if scales[r, site] > 0.0:
                row, fit, model = rows[r, site], out[r, site], shared[r, site]
                _times(steady, row, gain)
                fit["own"], fit["drifting"] = _dot(own, row), _dot(drifting, row)
                fit["shared"] = _dot(model, row)
                fit["corrected"] = fit["own"] + ridge * _dot(model, gain)
                fit["leverage"] = _dot(gain, row) / scales[r, site] ** 2


@any_order
def _times(matrix: Floats, row: Floats, out: Floats) -> None:
    for j in range(len(row)):
        total = 0.0
        for k in range(len(row)):
            total += matrix[j, k] * row[k]
        out[j] = total


def _learn(weights: Floats, covariance: Floats, row: Floats, target: float, gain: Floats) -> None:
    _times(covariance, row, gain)
    root = 1.0 / math.sqrt(1.0 + max(_dot(gain, row), 0.0))
    step = root * (target - _dot(weights, row))
    for j in range(len(row)):
        gain[j] *= root
        weights[j] += step * gain[j]
    for j in range(len(row)):
        entry = gain[j]
        for k in range(len(row)):
            covariance[j, k] -= entry * gain[k]
