"""The distribution around a forecast, of which the interval's ends are two quantiles.

It has three parts, and each is learned online at the site from the forecasts that fall due:

- the chance that the reading is exactly 0, for counts and lumpy demand: a logistic model;
- the size of the error otherwise: a log-linear model of the forecast's level, the recent errors
  and the season's phase, fitted as a gamma regression;
- the shape: a histogram of errors over that size, which starts as a heavy-tailed bell.

Quantiles are read off one distribution function, so they never cross.
"""

import math
from collections.abc import Sequence

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting.state import Record, Records, numbers_of, record

BINS = 24  # of a season's phases, at most
KNOTS = 0.5 * np.sinh(np.linspace(-5.2, 5.2, 52))  # errors over their size
# Student's t with 4 degrees of freedom, whose mean absolute value is 1.
BELL = 0.5 + KNOTS * (KNOTS**2 + 6.0) / (2.0 * (KNOTS**2 + 4.0) ** 1.5)
CUES = 4  # of the size: a constant, the level, and the recent errors one and h steps ahead
TAIL = 0.05  # quantiles this far out never lie on the wrong side of the forecast
MEMORY = 2000.0  # labels
K = np.array([0.0, 0.6, 0.4, 0.2, 20.0, 8.0, 4.0, 1.0, 10.0, 10.0, 0.15, 0.5, 300.0])
# 0-3 prior slopes, 4 cue prior, 5 phase prior, 6 bell prior per h,
# 7 tried per h, 8 bell prior, 9 clip, 10 zero latest, 11 overlap power

SPREAD = record(
    *("count", "error", "lately", "level"),  # of the readings that were not 0; errors' mean sizes
    *("mean_forecast", "zeros", "steps", "amount"),  # `amount` is the mean reading that is not 0
    slopes=CUES,
    evidence=CUES,
    phase=BINS,
    phase_evidence=BINS,
    odds=BINS + 2,  # added to the log-odds of 0: by phase, then by whether the last reading was 0
    odds_evidence=BINS + 2,
    below=len(KNOTS),  # the fading number of errors under each knot
)
PENDING = record("centre", "size", "chance", "after_zero", "widening", cues=CUES)


class Spread:
    def __init__(self, sites: int, h: int, season: int, levels: Sequence[float]) -> None:
        self._season, self._levels = season, np.array(levels, float)
        self._order = np.argsort(self._levels)
        self._spreads, self._waiting = np.zeros(sites, SPREAD), np.zeros((sites, h), PENDING)
        self._spreads["slopes"] = K[:4]

    def quantiles(
        self, first: int, forecasts: Floats, readings: Floats, now: Records, expected: Floats
    ) -> Floats:
        """(rounds, sites, levels). `expected` is the errors' size, for a site that has met none."""
        out = np.full((*forecasts.shape, len(self._levels)), np.nan)
        given = forecasts, readings, now, expected, self._levels, self._order
        compiled(_follow)(self._spreads, self._waiting, first, self._season, *given, out, K)
        return out

    def snapshot(self) -> Arrays:
        return {"spreads": numbers_of(self._spreads), "waiting": numbers_of(self._waiting)}


def _follow(
    spreads: Records,
    waiting: Records,
    first: int,
    season: int,
    forecasts: Floats,
    readings: Floats,
    now: Records,
    expected: Floats,
    levels: Floats,
    order: Floats,
    out: Floats,
    K: Floats,
) -> None:
    (sites, h), bins = waiting.shape, min(season, BINS)
    overlap = 1.0 / h ** K[11]  # errors h steps ahead overlap, so each tells less
    for site in range(sites):
        spread = spreads[site]
        for r in range(len(forecasts)):
            forecast, facts, step = forecasts[r, site], now[r, site], first + r
            if math.isnan(forecast):
                continue
            pending, reading = waiting[site, step % h], readings[r, site]
            amount = facts["floor"] == 0.0
            if not math.isnan(reading):
                zero = amount and reading == 0.0
                _count(spread, reading, zero)
                if pending["size"] > 0.0:
                    phase = step % season * bins // season
                    _learn_chance(spread, pending, phase, zero, overlap)
                    if not zero:
                        _learn_error(spread, pending, phase, reading, h, overlap, K)
            phase = (step + h) % season * bins // season
            share = 1.0 / min(facts["age"] + 1.0, 100.0)
            spread["mean_forecast"] += share * (forecast - spread["mean_forecast"])
            chance = _chance(spread, pending, phase, forecast, facts["read"], K) if amount else 0.0
            pending["chance"] = chance
            centre = pending["centre"] = forecast + chance * (spread["amount"] - forecast)
            _size(spread, pending, phase, facts, expected[r, site], h, K)
            size = pending["size"] + 0.5 * facts["doubt"]

            prior, j = K[8] + K[6] * h, 0
            total = prior + spread["below"][-1]
            for k in order:
                wanted = total * (levels[k] - chance) / (1.0 - chance)
                while j < len(KNOTS) - 2 and spread["below"][j + 1] + prior * BELL[j + 1] < wanted:
                    j += 1
                low = spread["below"][j] + prior * BELL[j]
                part = (wanted - low) / (spread["below"][j + 1] + prior * BELL[j + 1] - low)
                z = KNOTS[j] + min(max(part, 0.0), 1.0) * (KNOTS[j + 1] - KNOTS[j])
                quantile = centre + size * z
                if chance > 0.0:  # rise from 0 without a step
                    quantile = max(quantile, 0.0) * min(
                        max(levels[k] / chance - 1.0, 0.0) * 50.0, 1.0
                    )
                if levels[k] <= TAIL:
                    quantile = min(quantile, forecast)
                out[r, site, k] = max(quantile, forecast) if levels[k] >= 1.0 - TAIL else quantile


def _count(spread: Record, reading: float, zero: bool) -> None:
    spread["steps"] += 1.0
    share = 1.0 / min(spread["steps"], 30.0)
    spread["zeros"] += share * (zero - spread["zeros"])
    if not zero:
        spread["amount"] += min(share / (1.0 - spread["zeros"]), 1.0) * (reading - spread["amount"])


def _chance(
    spread: Record, pending: Record, phase: int, forecast: float, latest: float, K: Floats
) -> float:
    """As for a Poisson count, it is a power of the usual share, that grows with the forecast."""
    pending["after_zero"] = latest == 0.0
    if spread["zeros"] == 0.0:
        return 0.0
    usual = min(max(spread["zeros"] + K[10] * ((latest == 0.0) - spread["zeros"]), 1e-9), 0.995)
    room = 0.2 * spread["mean_forecast"] + 1e-300
    chance = usual ** math.sqrt((max(forecast, 0.0) + room) / (spread["mean_forecast"] + room))
    odds = math.exp(spread["odds"][phase] + spread["odds"][BINS + int(pending["after_zero"])])
    return min(chance * odds / (chance * odds + 1.0 - chance), 0.999)


def _learn_chance(spread: Record, pending: Record, phase: int, zero: bool, overlap: float) -> None:
    chance = pending["chance"]
    for j in (phase, BINS + int(pending["after_zero"])):
        evidence = spread["odds_evidence"][j] + overlap * chance * (1.0 - chance)
        spread["odds_evidence"][j] = evidence = min(evidence, 30.0)
        moved = spread["odds"][j] + overlap * (zero - chance) / (3.0 + evidence)
        spread["odds"][j] = min(max(moved, -8.0), 8.0) if chance > 0.0 else spread["odds"][j]


def _size(
    spread: Record, pending: Record, phase: int, facts: Record, expected: float, h: int, K: Floats
) -> None:
    tried = spread["count"] / (spread["count"] + 2.0 + K[7] * h)
    usual = tried * spread["error"] + (1.0 - tried) * expected
    usual = max(usual, 1e-3 * facts["error"])
    pending["widening"] = min(math.sqrt(1.0 + facts["stale"] / h), 3.0)
    pending["size"] = 0.0
    if usual > 0.0 and facts["error"] > 0.0:
        cues, level = pending["cues"], spread["level"] if spread["count"] else facts["mean"]
        cues[0], cues[1] = 1.0, 0.0
        if facts["floor"] == 0.0 and level > 0.0:
            cues[1] = math.log((max(pending["centre"], 0.0) / level + 0.02) / 1.02)
        cues[2] = math.log(0.1 + 0.9 * facts["error_lately"] / facts["error"])
        cues[3] = tried * math.log(
            (spread["lately"] + 0.1 * usual) / (spread["error"] + 0.1 * usual)
        )
        power = spread["phase"][phase]
        for j in range(CUES):
            power += spread["slopes"][j] * cues[j]
        pending["size"] = usual * pending["widening"] * math.exp(min(max(power, -6.0), 6.0))


def _learn_error(
    spread: Record, pending: Record, phase: int, reading: float, h: int, overlap: float, K: Floats
) -> None:
    z = (reading - pending["centre"]) / pending["size"]
    keep, below = 1.0 - 1.0 / MEMORY, spread["below"]
    for j in range(len(KNOTS) - 1):
        below[j] = keep * below[j] + (z < KNOTS[j])
    below[-1] = keep * below[-1] + 1.0

    surprise = overlap * (min(abs(z), K[9]) - 1.0)
    for j in range(CUES):
        cue = pending["cues"][j]
        spread["evidence"][j] = min(spread["evidence"][j] + overlap * cue * cue, K[12])
        spread["slopes"][j] += surprise * cue / (K[4] + spread["evidence"][j] + 2 * cue * cue)
        if j:
            spread["slopes"][j] = min(max(spread["slopes"][j], 0.0), 1.2)
    spread["phase_evidence"][phase] = min(spread["phase_evidence"][phase] + overlap, 100.0)
    spread["phase"][phase] += surprise / (K[5] + spread["phase_evidence"][phase])

    spread["count"] += 1.0
    error = min(abs(z), 3.0 * K[9]) * pending["size"] / pending["widening"]
    slowly = max(1.5 / (spread["count"] + 0.5), 1.0 / MEMORY)
    spread["error"] += slowly * (error - spread["error"])
    spread["level"] += slowly * (pending["centre"] - spread["level"])
    spread["lately"] += max(slowly, 1.0 / (10.0 + h)) * (error - spread["lately"])
