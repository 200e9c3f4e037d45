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
from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting.state import Record, Records, arrays_of, ramp, record

BINS = 24  # of a season's phases, at most
KNOTS = 0.5 * np.sinh(np.linspace(-5.2, 5.2, 52))  # errors over their size
# Student's t with 4 degrees of freedom, whose mean absolute value is 1.
BELL = 0.5 + KNOTS * (KNOTS**2 + 6.0) / (2.0 * (KNOTS**2 + 4.0) ** 1.5)
BELL[0], BELL[-1] = 0.0, 1.0
CUES = 3  # of the size: the level, and the recent errors one and h steps ahead
TAIL = 0.05  # quantiles this far out never lie on the wrong side of the forecast
SHOULDER = 1.5  # sizes. The tails beyond are stretched while few errors have been met
MEMORY = 2000.0  # labels
FIRST_SLOPES = 0.8, 0.2, 0.1  # of the log of the size, on each cue
SLOPE_PRIOR, PHASE_PRIOR, ODDS_PRIOR = 25.0, 1.8, 3.0  # the evidence that they start with
SKEW = 0.9  # of an amount whose errors dwarf it

SPREAD = record(
    *("count", "error", "lately", "level"),  # of the readings that were not 0; errors' mean sizes
    "slack",  # 1 less the recent mean of the errors over their sizes
    *("mean_forecast", "zeros", "steps", "amount"),  # `amount` is the mean reading that is not 0
    slopes=CUES,
    evidence=CUES,
    phase=BINS,
    phase_evidence=BINS,
    odds=BINS + 2,  # added to the log-odds of 0: by phase, then by whether the last reading was 0
    odds_evidence=BINS + 2,
    below=len(KNOTS),  # the fading number of errors under each knot
)
PENDING = record("centre", "size", "skew", "chance", "after_zero", "widening", "tried", cues=CUES)


class Spread:
    def __init__(self, sites: int, h: int, season: int, levels: Sequence[float]) -> None:
        self._season, self._levels = season, np.array(levels, float)
        self._order = np.argsort(self._levels)
        self._spreads, self._waiting = np.zeros(sites, SPREAD), np.zeros((sites, h), PENDING)
        self._spreads["slopes"], self._spreads["below"] = FIRST_SLOPES, (16.0 + h * h) * BELL

    def quantiles(
        self, first: int, forecasts: Floats, readings: Floats, now: Records, expected: Floats
    ) -> Floats:
        """(rounds, sites, levels). `expected` is the errors' size, for a site that has met none."""
        out = np.full((*forecasts.shape, len(self._levels)), np.nan)
        given = forecasts, readings, now, expected, self._levels, self._order
        compiled(_follow)(self._spreads, self._waiting, first, self._season, *given, out)
        return out

    def snapshot(self) -> Arrays:
        return arrays_of({"spreads": self._spreads, "waiting": self._waiting})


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
    order: Ints,
    out: Floats,
) -> None:
    (sites, h), bins, shape = waiting.shape, min(season, BINS), np.empty(len(KNOTS))
    for site in range(sites):
        spread = spreads[site]
        for r in range(len(forecasts)):
            forecast, facts, step = forecasts[r, site], now[r, site], first + r
            if math.isnan(forecast):
                continue
            pending, reading = waiting[site, step % h], readings[r, site]
            if not math.isnan(reading):
                zero, phase = facts["floor"] == reading, step % season * bins // season
                _learn_chance(spread, pending, phase, reading, zero, h)
                if pending["size"] > 0.0 and not zero:
                    _learn_error(spread, pending, phase, reading, h)
            phase = (step + h) % season * bins // season
            chance = pending["chance"] = _chance(spread, pending, phase, facts, forecast)
            pending["centre"] = forecast + chance * (spread["amount"] - forecast)
            _size(spread, pending, phase, facts, expected[r, site], h)
            _shape(spread, h, shape)
            size, j = pending["size"] + 0.5 * facts["doubt"], 0
            # A young series' few errors may all be small by luck, and hide a trend.
            young = min(40.0 * (min(h, 8) + 4.0) / (facts["age"] + 4.0) ** 2, 12.0 * facts["age"])
            unsure = 30.0 / (spread["count"] + 40.0) + young
            for k in order:
                wanted = shape[-1] * (levels[k] - chance) / (1.0 - chance)
                while j < len(KNOTS) - 2 and shape[j + 1] < wanted:
                    j += 1
                z = KNOTS[j] + ramp(wanted, shape[j], shape[j + 1]) * (KNOTS[j + 1] - KNOTS[j])
                z += unsure * (z - min(max(z, -SHOULDER), SHOULDER))
                quantile = pending["centre"] + size * _skewed(z, pending["skew"])
                if chance > 0.0:
                    quantile = max(quantile, 0.0) * ramp(levels[k] / chance, 1.0, 1.02)
                if levels[k] <= TAIL:
                    quantile = min(quantile, forecast)
                out[r, site, k] = max(quantile, forecast) if levels[k] >= 1.0 - TAIL else quantile


def _chance(spread: Record, pending: Record, phase: int, facts: Record, forecast: float) -> float:
    """As for a Poisson count, it is a power of the usual share, that grows with the forecast."""
    share = 1.0 / min(facts["age"] + 1.0, 100.0)
    spread["mean_forecast"] += share * (forecast - spread["mean_forecast"])
    pending["after_zero"] = after_zero = 1.0 * (facts["read"] == 0.0)
    if spread["zeros"] < 1e-6 or facts["floor"] < 0.0:
        return 0.0
    usual = min(spread["zeros"] + 0.05 * (after_zero - spread["zeros"]), 0.995)
    mean = max(spread["mean_forecast"], 1e-6 * spread["amount"], 1e-300)
    chance = usual ** math.sqrt((max(forecast, 0.0) / mean + 0.2) / 1.2)
    odds = math.exp(spread["odds"][phase] + spread["odds"][BINS + int(after_zero)])
    return float(min(chance * odds / (chance * odds + 1.0 - chance), 0.999))


def _learn_chance(
    spread: Record, pending: Record, phase: int, reading: float, zero: bool, h: int
) -> None:
    spread["steps"] += 1.0
    share, chance = 1.0 / min(spread["steps"], 30.0), pending["chance"]
    spread["zeros"] += share * (zero - spread["zeros"])
    if not zero:
        spread["amount"] += min(share / (1.0 - spread["zeros"]), 1.0) * (reading - spread["amount"])
    if chance > 0.0:
        overlap = 1.0 / math.sqrt(h)
        for j in (phase, BINS + int(pending["after_zero"])):
            evidence = min(spread["odds_evidence"][j] + overlap * chance * (1.0 - chance), 30.0)
            moved = spread["odds"][j] + overlap * (zero - chance) / (ODDS_PRIOR + evidence)
            spread["odds"][j], spread["odds_evidence"][j] = min(max(moved, -8.0), 8.0), evidence


def _size(
    spread: Record, pending: Record, phase: int, facts: Record, expected: float, h: int
) -> None:
    pending["tried"] = tried = spread["count"] / (spread["count"] + 2.0 + 6.0 * h)
    pending["widening"] = min(math.sqrt(1.0 + facts["stale"] / h), 3.0)
    pending["size"] = pending["skew"] = 0.0
    if facts["error"] == 0.0:
        return
    met = spread["count"] / (spread["count"] + 2.0 + min(h, 12))
    own = max(spread["error"], 1e-3 * expected)
    # The model's guess gives way sooner to smaller errors than to larger ones, which may be luck.
    usual = (
        expected * (own / expected) ** met
        if own < expected
        else expected + tried * (own - expected)
    )
    usual = max(usual, 0.4 * (1.0 - tried) * pending["chance"] * spread["amount"])
    cues, centre = pending["cues"], max(pending["centre"], 0.0)
    level = spread["level"] if spread["count"] else facts["mean"]
    amount = facts["floor"] == 0.0 and level > 0.0
    cues[0] = math.log((centre / level + 0.02) / 1.02) if amount else 0.0
    cues[1] = math.log(0.1 + 0.9 * facts["error_lately"] / facts["error"])
    cues[2] = tried * math.log((spread["lately"] + 0.03 * usual) / (spread["error"] + 0.03 * usual))
    power = spread["phase"][phase]
    for j in range(CUES):
        cues[j] *= 1.0 - pending["chance"]  # a run of zeros says nothing of the next order's size
        power += spread["slopes"][j] * cues[j]
    pending["size"] = size = usual * pending["widening"] * math.exp(min(max(power, -6.0), 6.0))
    pending["skew"] = amount * SKEW * (size / (centre + size)) ** 2


def _shape(spread: Record, h: int, out: Floats) -> None:
    """The histogram, averaged with its mirror image until a lean to one side is no accident."""
    below, count = spread["below"], spread["count"]
    own = 0.5 + 0.5 * count / (count + 3.0 * (h * h + 5.0))
    for j in range(len(KNOTS)):
        out[j] = own * below[j] + (1.0 - own) * (below[-1] - below[len(KNOTS) - 1 - j])


def _skewed(z: float, skew: float) -> float:
    """Stretches the upper tail and shortens the lower, and keeps the bell's mean at 0."""
    return z + skew * (abs(z) - 1.0)


def _learn_error(spread: Record, pending: Record, phase: int, reading: float, h: int) -> None:
    z = (reading - pending["centre"]) / pending["size"]
    error = min(abs(z), 30.0) * pending["size"] / pending["widening"]
    spread["count"] += 1.0
    slowly = max(2.0 / (spread["count"] + 1.0), 1.0 / MEMORY)
    lately = max(slowly, 1.0 / (10.0 + h))
    weight = min(2.0 / h, 1.0) * pending["tried"]  # errors far ahead overlap, so each tells less
    spread["error"] += slowly * (error - spread["error"])
    spread["level"] += slowly * (max(pending["centre"], 0.0) - spread["level"])
    spread["lately"] += lately * (error - spread["lately"])
    for j in range(CUES):
        cue = pending["cues"][j]
        spread["evidence"][j] = min(spread["evidence"][j] + weight * cue * cue, 300.0)
        step = weight * _surprise(z) * cue / (SLOPE_PRIOR + spread["evidence"][j] + 2.0 * cue * cue)
        spread["slopes"][j] = min(max(spread["slopes"][j] + step, 0.0), 1.2)

    # A spell of sizes that were all too wide says nothing of a phase, or of the shape.
    spread["slack"] += min(2.0 * slowly + 0.005, lately) * (
        1.0 - min(abs(z), 3.0) - spread["slack"]
    )
    z /= min(max((1.0 - spread["slack"]) / 0.8, 0.01), 1.0)
    spread["phase_evidence"][phase] = min(spread["phase_evidence"][phase] + weight, 100.0)
    spread["phase"][phase] += (
        weight * _surprise(z) / (PHASE_PRIOR + spread["phase_evidence"][phase])
    )
    keep, below = 1.0 - 1.0 / (MEMORY + 50.0 * h), spread["below"]
    weight = math.sqrt(pending["tried"])
    for j in range(1, len(KNOTS) - 1):
        below[j] = keep * below[j] + weight * (z < _skewed(KNOTS[j], pending["skew"]))
    below[-1] = keep * below[-1] + weight


def _surprise(z: float) -> float:
    """About |z| − 1, but bounded, since h forecasts are made before the first of them is judged."""
    return 9.0 * abs(z) / (8.0 + abs(z)) - 0.9
