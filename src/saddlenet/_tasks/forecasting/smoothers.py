"""A site's bank of exponential smoothers, in which nothing is fitted. Helpers for compiled code.

Each pairs one of the `GAINS` with no season, or with an additive or a multiplicative one. The
seasonal indices are common to the bank: they move toward each reading's distance from its centred
moving average. `blend` weighs the smoothers by their one-step errors, and `outlook` carries a
blend to a horizon. That is the base forecast, which the regressions correct.
"""

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import any_order
from saddlenet._tasks.forecasting.state import Record, record

DAMPING = 0.9
LEVEL_GAINS = (0.04, 0.12, 0.3, 0.6, 0.95)
GAINS = np.array(  # the level's gain, the slope's share of that, and the slope's damping
    [
        *((gain, 0.0, 0.0) for gain in (0.01, *LEVEL_GAINS)),
        *((gain, 0.15, DAMPING) for gain in LEVEL_GAINS),
        *((0.1, 0.05, 1.0), (0.3, 0.05, 1.0), (0.6, 0.05, 1.0), (0.95, 0.1, 1.0), (1.0, 0.5, 1.0)),
    ]
)
LEVEL_GAIN, SLOPE_GAIN, DAMPINGS = (np.ascontiguousarray(column) for column in GAINS.T)
ROW = len(GAINS)
DAMPED, UNDAMPED = 1.0 * (DAMPINGS == DAMPING), 1.0 * (DAMPINGS == 1.0)
PRIOR = 1.0 - 0.8 * UNDAMPED
# The kinds of season, each with a row of smoothers. The first has none.
MULTIPLIES = np.array([False, False, False, True, True])
INDEX_GAIN = np.array([0.0, 0.0, 0.3, 0.0, 0.3])  # at least, and else 1/seasons seen
KIND_PRIOR = np.array([3.0, 1.0, 1.0, 1.0, 1.0])
KINDS = len(MULTIPLIES)
LEAST_INDEX = 0.02  # of a multiplicative season
# A smoother's weight falls as its loss, to the power of this times the steps that the loss spans.
# A few large errors make up much of a long record, so it counts for at most so many steps.
SHARPNESS, SHARPEST = 1.0, 13.0

# A first season's errors are the same for all kinds, and would drown the next few, which tell
# whether there is a season. So `trials` and `trial_loss` count each kind's from then on as well.
BANK = record(
    "steps", "trials", level=KINDS * ROW, slope=KINDS * ROW, loss=KINDS * ROW, trial_loss=KINDS
)
TRIALS = 6.0  # that count, at most
# Weighted sums over each kind's smoothers. The level is counted from the latest reading.
BLEND = record(weight=KINDS, level=KINDS, damped=KINDS, undamped=KINDS, gain=KINDS)


def start(bank: Record, indices: Floats, reading: float) -> None:
    for k in range(KINDS * ROW):
        bank["level"][k] = reading
    for phase in range(len(indices)):
        for kind in range(KINDS):
            indices[phase, kind] = 1.0 * MULTIPLIES[kind]


def smooth(
    bank: Record, index: Floats, kinds: int, y: float, count: float, memory: float, sparse: float
) -> None:
    """Take in the reading of that count. Young smoothers are least squares on all so far.

    The loss is the absolute error, plus `sparse` times its square.
    """
    keep = 1.0 - 1.0 / memory
    bank["steps"] = keep * bank["steps"] + 1.0
    mean_gain, line_gain = 1.0 / count, (4.0 * count - 2.0) / (count * (count + 1.0))
    slope_gain = 6.0 / (count * (count + 1.0))
    level, slope, loss = bank["level"], bank["slope"], bank["loss"]
    for kind in range(kinds):
        plain = y / index[kind] if MULTIPLIES[kind] else y - index[kind]
        size = index[kind] if MULTIPLIES[kind] else 1.0
        total = 0.0
        for j in range(ROW):
            k = kind * ROW + j
            step = DAMPINGS[j] * slope[k]
            error = plain - level[k] - step
            gain = max(LEVEL_GAIN[j], mean_gain, UNDAMPED[j] * line_gain)
            level[k] += step + gain * error
            slope[k] = step + max(LEVEL_GAIN[j] * SLOPE_GAIN[j], UNDAMPED[j] * slope_gain) * error
            miss = abs(size * error) * (1.0 + sparse * abs(size * error))
            loss[k] = keep * loss[k] + miss
            total += miss
        bank["trial_loss"][kind] = keep * bank["trial_loss"][kind] + total * (kinds > 1) / ROW
    bank["trials"] = min(bank["trials"] + (kinds > 1), TRIALS)


def coast(bank: Record, fade: float) -> None:
    """A step with no reading. `fade` is what is left of the slopes after it."""
    for k in range(KINDS * ROW):
        step = DAMPINGS[k % ROW] * bank["slope"][k]
        bank["level"][k] += step
        bank["slope"][k] = fade * step


def first_season(bank: Record, indices: Floats, window: Floats, positive: bool) -> None:
    """Start the seasonal smoothers from a season and a step of readings, the oldest first.

    The line through that window's ends is taken for a trend, and what is left for the season.
    """
    season = len(indices)
    rise, mean = (window[season] - window[0]) / season, 0.0
    for phase in range(season):
        mean += (window[phase] - window[0]) / season
    mean += window[0]
    for phase in range(season):
        line = mean + rise * (phase - 0.5 * (season - 1))
        for kind in range(1, KINDS):
            if not MULTIPLIES[kind]:
                indices[phase, kind] = window[phase] - line
            elif positive:
                share = (window[phase] - line) / max(line, 0.2 * mean)
                indices[phase, kind] = max(1.0 + share, LEAST_INDEX)
    for k in range(ROW, KINDS * ROW):
        j = k % ROW
        behind = min(0.5 * season, 1.0 / LEVEL_GAIN[j] - 1.0) * (1.0 - UNDAMPED[j])
        bank["level"][k] = mean + rise * (0.5 * (season + 1) - behind)
        bank["slope"][k] = rise * (UNDAMPED[j] + 0.3 * DAMPED[j])
        bank["loss"][k] = bank["loss"][j]


def move_index(index: Floats, reading: float, average: float, seen: int, positive: bool) -> None:
    """One phase's indices, from a reading and the moving average that is centred on it."""
    for kind in range(1, KINDS):
        gain = max(INDEX_GAIN[kind], 1.0 / seen)
        if not MULTIPLIES[kind]:
            index[kind] += gain * (reading - average - index[kind])
        elif positive:
            index[kind] += gain * (max(reading / average, LEAST_INDEX) - index[kind])


@any_order
def blend(bank: Record, kinds: int, latest: float, floor: float, out: Record) -> None:
    """Weigh the smoothers. Losses below `floor` for each step count as equal."""
    least = bank["loss"][0]
    for k in range(kinds * ROW):
        least = min(least, bank["loss"][k])
    power = SHARPNESS * bank["steps"] / (1.0 + bank["steps"] / SHARPEST)
    rate = power / (least + floor * bank["steps"] + 1e-300)
    total = 0.0
    for kind in range(kinds):
        slack = floor + 0.3 * least / (bank["steps"] + 1.0) + 1e-300
        odds = (bank["trial_loss"][0] + slack) / (bank["trial_loss"][kind] + slack)
        prior = KIND_PRIOR[kind] * min(max(odds, 1e-3), 1e3) ** int(bank["trials"])
        if kind:  # a first season that looked like noise, and not like a curve, is less likely one
            prior *= min(0.15 + 2.0 * out["gain"][0] / out["weight"][0], 1.0)
        weights = levels = damped = undamped = gains = 0.0
        for j in range(ROW):
            k = kind * ROW + j
            # (1 + x/8)⁻⁸ stands for exp(−x), at a tenth of the cost.
            weight = 1.0 / (1.0 + 0.125 * min(rate * (bank["loss"][k] - least), 1e9))
            weight *= weight
            weight *= weight
            weight *= weight * PRIOR[j] * prior
            weights += weight
            levels += weight * (bank["level"][k] - latest)
            damped += weight * DAMPED[j] * bank["slope"][k]
            undamped += weight * UNDAMPED[j] * bank["slope"][k]
            gains += weight * LEVEL_GAIN[j]
        out["weight"][kind], out["level"][kind], out["gain"][kind] = weights, levels, gains
        out["damped"][kind], out["undamped"][kind] = damped, undamped
        total += weights
    for kind in range(kinds):
        out["weight"][kind] /= total
        out["level"][kind] /= total
        out["damped"][kind] /= total
        out["undamped"][kind] /= total
        out["gain"][kind] /= total


def damped_steps(h: int) -> float:
    """How many steps' worth of a damped slope there are in the next h."""
    return float(DAMPING * (1.0 - DAMPING**h) / (1.0 - DAMPING))


def outlook(
    blended: Record, kinds: int, latest: float, index: Floats, h: int, damped: float
) -> tuple[float, float, float]:
    """The level, trend and seasonal parts of the forecast for a phase with these indices."""
    level = trend = seasonal = 0.0
    for kind in range(kinds):
        rise = damped * blended["damped"][kind] + h * blended["undamped"][kind]
        weight = blended["weight"][kind]
        level, trend = level + blended["level"][kind], trend + rise
        if MULTIPLIES[kind]:
            seasonal += (weight * latest + blended["level"][kind] + rise) * (index[kind] - 1.0)
        else:
            seasonal += weight * index[kind]
    return latest + level, trend, seasonal
