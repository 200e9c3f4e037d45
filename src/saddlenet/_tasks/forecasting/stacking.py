"""A site's mix of forecasts: the weights, from 0 and summing to 1, with the least squared error.

With E the fading sum of the outer products of the forecasts' errors, a mix minimises

    wᵀEw + c σ² Σ w²/w⁰

The w⁰ are the first weights over a power of E's diagonal, so a forecast that is far the best soon
leads. Errors are counted in their recent size, so that a stormy spell does not decide the calm
after it. Each label moves the mix toward or away from each forecast in turn, by exact line search.
No step picks a winner, so the weights are continuous in the readings.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting.series import LONGEST_MEMORY, ROUNDING

FADING = 2.0  # label n counts as n to this power
LATELY = 0.3  # the latest error's share of the recent size


class Verdicts(NamedTuple):
    """By round and site, for the forecasts that fall due."""

    labels: Floats  # NaN where there is none
    units: Floats  # the least size in which their errors are counted


class StackState(NamedTuple):
    counts: Floats
    lately: Floats  # the size of the mix's errors
    weights: Floats  # (sites, forecasts)
    products: Floats
    waiting: Floats  # (sites, h, forecasts): a ring


class Stack:
    def __init__(self, sites: int, h: int, priors: Sequence[float], caution: float) -> None:
        """`caution` is c: about how many labels the first weights are worth."""
        self._priors, self._caution, n = np.array(priors) / sum(priors), caution, len(priors)
        self._state = StackState(
            np.zeros(sites),
            np.zeros(sites),
            np.tile(self._priors, (sites, 1)),
            np.zeros((sites, n, n)),
            np.full((sites, h, n), np.nan),
        )

    def mix(self, first: int, forecasts: Sequence[Floats], verdicts: Verdicts) -> Floats:
        """Each is (rounds, sites). A mix of equal forecasts is exactly that."""
        out, given = np.empty(verdicts.labels.shape), np.stack(forecasts, axis=2)
        compiled(_mix)(self._state, self._priors, self._caution, first, given, verdicts, out)
        return out

    def snapshot(self) -> Arrays:
        return self._state._asdict()


def _mix(
    state: StackState,
    priors: Floats,
    caution: float,
    first: int,
    forecasts: Floats,
    verdicts: Verdicts,
    out: Floats,
) -> None:
    counts, lately, waiting = state.counts, state.lately, state.waiting
    sites, h, count = waiting.shape
    errors, pulls, slopes = np.empty(count), np.empty(count), np.empty(count)
    for site in range(sites):
        weights, products = state.weights[site], state.products[site]
        for r in range(len(out)):
            slot, error, least = (first + r) % h, 0.0, verdicts.units[r, site]
            for j in range(count):
                errors[j] = waiting[site, slot, j] - verdicts.labels[r, site]
                error += weights[j] * errors[j]
                waiting[site, slot, j] = forecasts[r, site, j]
            if least > 1e-150 and not math.isnan(error):
                unit = 1.0 / (least**2 + lately[site] ** 2 + 0.03 * error**2)
                lately[site] += LATELY * (abs(error) - lately[site])
                counts[site] = n = min(counts[site] + 1.0, LONGEST_MEMORY)
                keep, lowest = n / (n + FADING), math.inf
                for j in range(count):
                    for k in range(count):
                        products[j, k] = keep * products[j, k] + unit * errors[j] * errors[k]
                    products[j, j] += ROUNDING
                    lowest = min(lowest, products[j, j])
                heed, total = min(n / caution, 1.0), 0.0
                for j in range(count):
                    standing = lowest / (lowest + heed * (products[j, j] - lowest))
                    pulls[j] = priors[j] * standing * standing * standing + 1e-15
                    total += pulls[j]
                pull = caution * total * lowest * (FADING + 1.0) / (n + FADING)
                for j in range(count):
                    pulls[j] = pull / pulls[j]
                _descend(weights, products, pulls, slopes)
            mixed = 0.0
            for j in range(1, count):
                mixed += weights[j] * (forecasts[r, site, j] - forecasts[r, site, 0])
            out[r, site] = forecasts[r, site, 0] + mixed


def _descend(weights: Floats, products: Floats, pulls: Floats, slopes: Floats) -> None:
    """One sweep of line searches on wᵀQw, where Q is `products` with `pulls` on its diagonal."""
    count, value = len(weights), 0.0
    for j in range(count):
        slopes[j] = pulls[j] * weights[j]
        for k in range(count):
            slopes[j] += products[j, k] * weights[k]
        value += weights[j] * slopes[j]
    for j in range(count):
        corner = products[j, j] + pulls[j]
        curve = corner - 2.0 * slopes[j] + value
        step = (value - slopes[j]) / (curve + 1e-9 * corner)
        step = min(max(step, -weights[j] / (1.0 - weights[j] + 1e-9)), 1.0)
        value += step * (2.0 * (slopes[j] - value) + step * curve)
        for k in range(count):
            weights[k] *= 1.0 - step
            slopes[k] += step * (products[j, k] - slopes[k])
        weights[j] += step
        slopes[j] += step * pulls[j]
