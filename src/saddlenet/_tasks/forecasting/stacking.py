"""A site's mix of forecasts: the weights, from 0 and summing to 1, with the least squared error.

With E the fading sum of the outer products of the forecasts' errors, a mix minimises

    wᵀEw + c σ² Σ w²/w⁰

The w⁰ are the first weights over a power of E's diagonal, so a forecast that is far the best soon
leads. Each label moves the mix toward or away from each forecast in turn, by exact line search. No
step picks a winner, so the weights are continuous in the readings.
"""

import math
from collections.abc import Sequence

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting.series import LONGEST_MEMORY
from saddlenet._tasks.forecasting.state import Records, numbers_of, record

K = np.array([2.0, 2.0, 0.5, 0.1, 2.0])  # fading, patience, -, lately, heed
RECORD = record("labels", "mass", "slowly", "lately")  # the last two are the mix's squared errors


class Stack:
    def __init__(
        self, sites: int, h: int, priors: Sequence[float], caution: float, even: float
    ) -> None:
        self._priors, self._caution, self._even = np.array(priors) / sum(priors), caution, even
        self._records, self._weights = np.zeros(sites, RECORD), np.tile(self._priors, (sites, 1))
        self._products = np.zeros((sites, len(priors), len(priors)))
        self._waiting = np.full((sites, h, len(priors)), np.nan)

    def mix(
        self, first: int, forecasts: Sequence[Floats], labels: Floats, floors: Floats
    ) -> Floats:
        """All are (rounds, sites). The labels are for the forecasts of h rounds before.

        Errors below the `floors` count as none. A mix of equal forecasts is exactly that.
        """
        out = np.empty(labels.shape)
        state = self._records, self._weights, self._products, self._waiting
        given = np.stack(forecasts, axis=2), labels, floors
        compiled(_mix)(*state, self._priors, self._caution, self._even, first, *given, out, K)
        return out

    def snapshot(self) -> Arrays:
        kept = {"records": numbers_of(self._records), "weights": self._weights}
        return kept | {"products": self._products, "waiting": self._waiting}


def _mix(
    records: Records,
    all_weights: Floats,
    all_products: Floats,
    waiting: Floats,
    priors: Floats,
    caution: float,
    even: float,
    first: int,
    forecasts: Floats,
    labels: Floats,
    floors: Floats,
    out: Floats,
    K: Floats,
) -> None:
    sites, h, count = waiting.shape
    errors, pulls, slopes = np.empty(count), np.empty(count), np.empty(count)
    for site in range(sites):
        past, weights, products = records[site], all_weights[site], all_products[site]
        for r in range(len(labels)):
            slot, error = (first + r) % h, 0.0
            for j in range(count):
                errors[j] = waiting[site, slot, j] - labels[r, site]
                error += weights[j] * errors[j]
                waiting[site, slot, j] = forecasts[r, site, j]
            if not math.isnan(error) and floors[r, site] > 0.0:
                past["labels"] += 1.0
                n = past["labels"]
                keep = 1.0 - max(K[0] / (n + K[0]), 1.0 / LONGEST_MEMORY)
                past["mass"] = keep * past["mass"] + 1.0
                square = error * error + floors[r, site] ** 2
                past["slowly"] += (square - past["slowly"]) / past["mass"]
                past["lately"] += max(1.0 / n, K[3]) * (square - past["lately"])
                # Calm and stormy spells count more evenly than their squared errors would.
                unit = 1.0 / (past["lately"] ** even * past["slowly"] ** (1.0 - even))
                lowest = math.inf
                for j in range(count):
                    for k in range(count):
                        products[j, k] = keep * products[j, k] + unit * errors[j] * errors[k]
                    products[j, j] += unit * floors[r, site] ** 2
                    lowest = min(lowest, products[j, j])
                heed, total = min(n / (K[1] * h), 1.0), 0.0
                for j in range(count):
                    standing = 1.0 / (1.0 + heed * (products[j, j] / lowest - 1.0))
                    pulls[j] = priors[j] * standing ** K[4] + 1e-12
                    total += pulls[j]
                for j in range(count):
                    pulls[j] = caution * total * lowest / (past["mass"] * pulls[j])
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
