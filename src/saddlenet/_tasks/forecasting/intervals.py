"""A forecast's interval: the site's usual error, times a factor for each side. Compiled code.

Each factor's log rises when the reading falls outside on its side, and sinks a little when it does
not, in steps that balance at the wanted share of misses. So the coverage comes out right in the
long run whatever the errors' distribution, as in adaptive conformal inference (Gibbs and Candès,
2021), here on the quantile itself.
"""

import math
from statistics import NormalDist

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._tasks.forecasting.fields import ACTUAL, FORECAST, HIGH, LOW

ERRORS, LATELY, SLOWLY, BELOW, ABOVE = range(5)  # their number, two mean sizes, and the two logs
WIDEST = 5.0  # the bound on each log
LEAST_STEP = 0.03
UNTRIED = 2.0  # naive errors, for the usual error of a site that has made none


def blank_bands(sites: int, interval: float) -> Floats:
    """The factors start where normal errors would put them."""
    bands = np.zeros((sites, 5))
    bands[:, BELOW:] = math.log(NormalDist().inv_cdf(0.5 + interval / 2) * math.sqrt(math.pi / 2))
    return bands


def band(bands: Floats, site: int, scale: float, h: int, stale: float) -> tuple[float, float]:
    """How far the interval reaches below and above. `scale` is the site's naive error."""
    tried = bands[site, ERRORS] / (bands[site, ERRORS] + 0.5 * h)
    size = tried * 0.5 * (bands[site, LATELY] + bands[site, SLOWLY])
    size = (size + (1.0 - tried) * UNTRIED * scale) * _staler(stale, h)
    return size * math.exp(bands[site, BELOW]), size * math.exp(bands[site, ABOVE])


def widen(bands: Floats, site: int, due: Floats, h: int, interval: float, stale: float) -> None:
    """Learn from a forecast that has fallen due."""
    bands[site, ERRORS] += 1.0
    count, size = bands[site, ERRORS], abs(due[ACTUAL] - due[FORECAST]) / _staler(stale, h)
    bands[site, LATELY] += max(1.0 / count, 1.0 / (12.0 + 2.0 * h)) * (size - bands[site, LATELY])
    bands[site, SLOWLY] += max(1.0 / count, 0.01 / (2.0 + h)) * (size - bands[site, SLOWLY])
    # Errors h steps ahead overlap, so a run of h misses may be one surprise.
    step = max(1.2 / math.sqrt(100.0 + count), LEAST_STEP) / math.sqrt(h)
    for side, missed in ((BELOW, due[ACTUAL] < due[LOW]), (ABOVE, due[ACTUAL] > due[HIGH])):
        moved = bands[site, side] + step * (missed - 0.5 * (1.0 - interval))
        bands[site, side] = min(max(moved, -WIDEST), WIDEST)


def _staler(stale: float, h: int) -> float:
    """A forecast from the middle of a gap reaches further than h steps."""
    return min(math.sqrt(1.0 + stale / h), 3.0)
