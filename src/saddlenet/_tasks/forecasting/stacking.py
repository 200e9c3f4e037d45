"""A forecast's two blends: the weights, summing to 1, that have had the least squared error.

With E the fading sum of the outer products of the predictors' errors, a blend minimises
wᵀEw + c σ² Σ w²/w⁰. The w⁰ are the first weights over a power of E's diagonal, so that a predictor
that is far the best soon leads. Each label moves weight from the worst predictor to the best, by
the exact line search. It is steadier than ML-Poly where labels come late and errors overlap, but
serves the squared loss alone.
"""

import math
from typing import Any

from saddlenet._base.types import Floats
from saddlenet._personal.mixing import EXTRAS, SLOW, fading

CAUTION = 2.0  # c, over h
PATIENCE = 2.0  # times h: the labels after which the power is 1
HEED = 2.0  # its last value
SHOCK = 200.0  # usual squared errors. A label that all miss by more would drown out the others


def restack(
    record: Any,
    stack: tuple[Floats, Floats],
    site: int,
    advice: Floats,
    own: int,
    y: float,
    h: int,
    pulls: Floats,
) -> bool:
    """In place of `mixing.reblend`. Returns whether the label was a shock. Compiled.

    `pulls` is room for a number for each predictor.
    """
    blends, _, usual, judged = record
    products, priors = stack
    keep, everyone = fading(judged[site] + 1.0), len(advice) - EXTRAS
    nearest = steadiest = math.inf  # the least squared error: now, and on average
    for j in range(own):
        nearest = min(nearest, (advice[j] - y) ** 2)
        steadiest = min(steadiest, products[site, j, j] * 1.5 * (1.0 - keep))
    shock = judged[site] >= 20.0 and 0.0 < SHOCK * steadiest < nearest
    weight = SHOCK * steadiest / nearest if shock else 1.0
    for j in range(everyone):
        error = weight * (advice[j] - y)
        for k in range(everyone):
            products[site, j, k] = keep * products[site, j, k] + error * (advice[k] - y)
    heed = min((judged[site] + 1.0) / (PATIENCE * h), HEED)
    for level in range(2):
        count, lowest, total = everyone if level else own, math.inf, 1e-300
        for j in range(count):
            lowest = min(lowest, products[site, j, j] + 1e-300)
        for j in range(count):
            standing = lowest / (products[site, j, j] + 1e-300)
            standing = standing**heed if heed < HEED else standing * standing
            pulls[j] = priors[level, j] * standing + 1e-12
            total += pulls[j]
        pull = CAUTION * h * total * min(usual[site, level, SLOW], 4.0 * steadiest + 1e-200)
        for j in range(count):
            pulls[j] = pull / pulls[j]
        best, worst, least, most = 0, 0, math.inf, -math.inf
        for j in range(count):
            slope = pulls[j] * blends[site, level, 0, j]
            for k in range(count):
                slope += products[site, j, k] * blends[site, level, 0, k]
            if slope < least:
                best, least = j, slope
            if slope > most and blends[site, level, 0, j] > 0.0:
                worst, most = j, slope
        curve = products[site, best, best] + products[site, worst, worst]
        curve += pulls[best] + pulls[worst]
        curve -= 2.0 * products[site, best, worst]
        if pull > 0.0 and 0.0 < curve < math.inf:
            moved = min((most - least) / curve, blends[site, level, 0, worst])
            blends[site, level, 0, worst] -= moved
            blends[site, level, 0, best] += moved
    return bool(shock)
