"""Keeps jumps and spikes out of what a site learns from. Helpers for compiled code.

A *shock* is a reading far from its forecast, and outside all that the site has seen. It is taken
off the reading, and handed to the forecasts directly:

- If it lasts `RUN` steps it is a jump, and joins an offset. The lags then hold no echo of it.
- If it does not, it is a spike. It is expected again a season later, until it once fails to come.
  The range grows to hold it, so the next such reading, as of a lumpy order, is learned as usual.

This is no screen for wild values: every reading is still scored, and widens the interval.
"""

from saddlenet._base.types import Floats
from saddlenet._tasks.forecasting.state import Record, ramp, record

RUN = 5
SMALLEST, CERTAIN = 6.0, 10.0  # usual errors: where a shock begins, and where it is wholly one
TAME_READINGS = 12.0  # before which there is none

# `run` holds the latest shocks, and `readings` their readings, the newest first.
SHOCKS = record("offset", "lowest", "highest", run=RUN, readings=RUN)
LATEST, EARLIER = 0, 1  # the seasons for which each phase's spike is kept


def start(shocks: Record, reading: float) -> None:
    shocks["lowest"] = shocks["highest"] = reading
    for k in range(RUN):
        shocks["readings"][k] = reading


def absorb(
    shocks: Record, spikes: Floats, step: int, reading: float, expected: float, usual: float
) -> tuple[float, float]:
    """The reading without its shocks, and the error that is left once known ones are taken off.

    `expected` is the forecast without shocks, and `usual` its error, or 0 if none is known yet.
    """
    run, readings, phase = shocks["run"], shocks["readings"], step % len(spikes)
    error = reading - shocks["offset"] - expected
    lasting = run[0] * ramp(error / run[0], 0.4, 0.7) if run[0] else 0.0
    error -= lasting
    due = spikes[phase, LATEST]
    again = _agreed(error, 1.5 * due) * ramp(error / due, 0.3, 0.6) if due else 0.0
    error -= again
    outside, shock = max(reading - shocks["highest"], shocks["lowest"] - reading), 0.0
    if usual > 0.0 and abs(error) > SMALLEST * usual:
        shock = error * ramp(abs(error) / usual, SMALLEST, CERTAIN)
        shock *= ramp(outside / abs(error), 0.25, 0.5)
    calm = reading - lasting - shock
    shocks["lowest"] = min(shocks["lowest"], calm, readings[RUN - 1])
    shocks["highest"] = max(shocks["highest"], calm, readings[RUN - 1])
    clean = calm - again - shocks["offset"]
    if len(spikes) > 1:
        spikes[phase, EARLIER], spikes[phase, LATEST] = due, lasting + again + shock

    jump = lasting + shock
    for k in range(RUN - 1, 0, -1):
        run[k], readings[k] = run[k - 1], readings[k - 1]
        jump = _agreed(jump, run[k])
    run[0], readings[0] = lasting + shock, reading
    if jump:
        shocks["offset"] += jump
        for k in range(RUN):
            run[k] -= jump
            if k < len(spikes):
                place = (step - k) % len(spikes)
                spikes[place, LATEST] -= _agreed(jump, spikes[place, LATEST])
    return clean, error


def all_within(ranges: Floats, values: Floats) -> bool:
    """Whether the values are in their ranges, which then grow to hold them."""
    within = True
    for c, value in enumerate(values):
        if value < ranges[c, 0] or value > ranges[c, 1]:
            within, ranges[c, 0], ranges[c, 1] = (
                False,
                min(ranges[c, 0], value),
                max(ranges[c, 1], value),
            )
    return within


def shift(shocks: Record, spikes: Floats, step: int) -> float:
    """What to add to a forecast for this step, counted from the site's first."""
    spike = spikes[step % len(spikes), LATEST]
    if step >= 2 * len(spikes):
        spike = _agreed(spike, spikes[step % len(spikes), EARLIER])
    return float(shocks["offset"] + _agreed(shocks["run"][0], shocks["run"][1]) + spike)


def _agreed(first: float, second: float) -> float:
    """The one nearer to 0 if they have one sign, and else 0."""
    return max(min(first, second), 0.0) + min(max(first, second), 0.0)
