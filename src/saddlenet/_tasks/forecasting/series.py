"""Follows each site's series, and says at each step what it alone knows of its future.

A reading loses its `shocks`, and then moves the `smoothers` and a few running figures. A gap is
filled with the smoothers' forecast. What comes out is a `Summary`, for the features.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.threads import side_by_side
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting import shocks, smoothers
from saddlenet._tasks.forecasting.smoothers import BANK, BLEND, KINDS
from saddlenet._tasks.forecasting.state import Record, Records, arrays_of, numbers_of, ramp, record

LONGEST_MEMORY = 20_000.0  # readings in a running mean
ROUNDING = 1e-6  # of a series' deviation: a smaller error counts as none
LATELY = 0.15  # the latest error's share of a recent mean
LONG_GAP = 10.0  # steps, after which trends fade
WINDOWS = np.array([3, 5, 8, 12, 18, 26, 38, 56])  # steps, for the drift
TRAIL = 64

FIGURES = record(
    *("count", "age", "stale", "first", "read"),  # `read` is the latest real reading
    *("expected", "value"),  # for the coming step, and at the latest, without shocks
    *("mean", "variance", "window", "lowest"),  # `window` sums a season, counted from `first`
    *("error", "square", "error_lately", "square_lately"),  # means of the one-step errors
    *("least", "zeros", "fractions", "plain_error", "relative_error", "log_level"),  # for `_floor`
    trail=TRAIL,  # a ring of the latest values without their season
)
LINE = record("age", "value", "spread", "product")  # a least-squares line, by its fading moments

# By round and site, and NaN before a site's first reading. All but `read` are without shocks.
NOW = record(
    *("label", "value"),  # the reading, NaN in a gap; and the same with a gap filled
    *("read", "doubt", "floor", "age", "stale"),  # `doubt` is the size of a new shock
    "active",  # the age less the readings of 0
    *("change", "level", "residual", "mean", "deviation"),
    *("long_slope", "short_slope", "drift"),
    *("gain", "seasonality"),  # the blend's gain for the level, and its weight on seasons
    *("error", "error_lately"),
)
# By horizon too. `smoothed` is level + trend + seasonal, and `shift` puts the shocks back.
AHEAD = record("smoothed", "trend", "seasonal", "phase_mean", "shift")


class Summary(NamedTuple):
    now: Records  # (rounds, sites) of NOW
    ahead: Records  # (horizons, rounds, sites) of AHEAD
    season_means: Floats  # (rounds, sites, seasons)


class SeriesState(NamedTuple):
    """With a row for each site. Phases are those of the first season, from a site's first step."""

    figures: Records
    banks: Records
    shocks: Records
    lines: Records  # (sites, 2): a long and a short one
    indices: Floats  # (sites, phases, kinds)
    spikes: Floats  # (sites, phases, 2)
    phase_means: Floats
    window: Floats  # a ring of a season and a step
    season_means: Floats
    known_ranges: Floats  # (sites, known columns, 2)


class Series:
    def __init__(
        self, sites: int, ahead: tuple[int, ...], seasons: tuple[int, ...], known: int
    ) -> None:
        self._ahead, self._seasons = np.array(ahead, np.int64), np.array(seasons, np.int64)
        self._damped = np.array([smoothers.damped_steps(h) for h in ahead])
        phases = seasons[0] if seasons else 1
        self._state = SeriesState(
            np.zeros(sites, FIGURES),
            np.zeros(sites, BANK),
            np.zeros(sites, shocks.SHOCKS),
            np.zeros((sites, 2), LINE),
            np.zeros((sites, phases, KINDS)),
            np.zeros((sites, phases, 2)),
            np.zeros((sites, phases)),
            np.zeros((sites, phases + 1)),
            np.zeros((sites, len(seasons))),
            np.tile([np.inf, -np.inf], (sites, known, 1)),
        )

    def follow(self, readings: Floats, unusual: Floats, known: Floats, threads: int) -> Summary:
        """`readings` are (rounds, sites). Those of `unusual` rounds are only labels.

        A reading is no shock where one of its `known` columns is outside its own range too.
        """
        shape = readings.shape
        out = Summary(
            np.empty(shape, NOW),
            np.empty((len(self._ahead), *shape), AHEAD),
            np.empty((*shape, len(self._seasons))),
        )
        for part in (numbers_of(out.now), numbers_of(out.ahead), out.season_means):
            part.fill(np.nan)
        given = self._ahead, self._damped, self._seasons, readings, unusual, known
        spans = list(pairwise(np.linspace(0, shape[1], threads + 1).astype(int).tolist()))

        def follow(span: tuple[int, int]) -> None:
            compiled(_follow)(self._state, *given, np.zeros(1, BLEND), *span, out)

        side_by_side(follow, spans, threads)
        return out

    def snapshot(self) -> Arrays:
        return arrays_of(self._state._asdict())


def _follow(
    state: SeriesState,
    ahead: Ints,
    damped: Floats,
    seasons: Ints,
    readings: Floats,
    unusual: Floats,
    known: Floats,
    blends: Records,
    start: int,
    stop: int,
    out: Summary,
) -> None:
    blend, phases = blends[0], state.indices.shape[1]
    for site in range(start, stop):
        figures, bank, shock = state.figures[site], state.banks[site], state.shocks[site]
        indices, spikes, lines = state.indices[site], state.spikes[site], state.lines[site]
        window, phase_means = state.window[site], state.phase_means[site]
        for r in range(len(readings)):
            reading, now, age = readings[r, site], out.now[r, site], int(figures["age"])
            if figures["count"] == 0.0:
                if math.isnan(reading):
                    continue
                smoothers.start(bank, indices, reading)
                shocks.start(shock, reading)
                figures["first"] = figures["expected"] = figures["lowest"] = reading
            phase, expected = age % phases, figures["expected"]
            fresh = not (math.isnan(reading) or (unusual[r] and age > 0))
            if fresh:
                usual = math.sqrt(max(figures["square"], figures["square_lately"]))
                usual += ROUNDING * math.sqrt(figures["variance"])
                usual *= figures["count"] >= shocks.TAME_READINGS
                usual *= shocks.all_within(state.known_ranges[site], known[r, site])
                value, error = shocks.absorb(shock, spikes, age, reading, expected, usual)
                _count(figures, reading, value, error, usual)
                now["label"] = value
            else:
                value = max(expected, _floor(figures) - shock["offset"])
                figures["stale"] += 1.0
                now["label"] = reading - shocks.shift(shock, spikes, age)
            if not math.isnan(reading):
                figures["read"] = reading
            figures["age"], figures["lowest"] = age + 1.0, min(figures["lowest"], value)

            positive = figures["lowest"] > 0.0
            kinds = 1 if phases == 1 or age < phases else KINDS if positive else 3
            if fresh and age:
                # Among many zeros the absolute error would favour whatever forecasts 0 most often.
                memory, count = 8.0 * phases + 20.0, figures["count"]
                amount = abs(figures["mean"]) + math.sqrt(figures["variance"]) + 1e-300
                sparse = 20.0 * (figures["zeros"] / count) ** 2 / amount
                smoothers.smooth(bank, indices[phase], kinds, value, count, memory, sparse)
            elif age:
                smoothers.coast(bank, 0.9 if figures["stale"] > LONG_GAP else 1.0)
            _follow_season(figures, bank, indices, window, value, positive)
            phase_means[phase] += (value - phase_means[phase]) / min(age // phases + 1, 500)
            for s in range(len(seasons)):
                mean = state.season_means[site, s]
                mean += max(1.5 / seasons[s], 1.0 / (age + 1)) * (value - mean)
                state.season_means[site, s] = out.season_means[r, site, s] = mean

            deviation = math.sqrt(figures["variance"])
            smoothers.blend(bank, kinds, value, ROUNDING * deviation, blend)
            level, _, seasonal = smoothers.outlook(blend, kinds, value, indices[phase], 0, 0.0)
            now["value"], now["level"], now["residual"] = value, level, value - level - seasonal
            now["change"], figures["value"] = value - figures["value"] if age else 0.0, value
            now["long_slope"] = _slope(lines[0], age, value - seasonal, LONGEST_MEMORY)
            now["short_slope"] = _slope(lines[1], age, value - seasonal, max(1.5 * phases, 6.0))
            now["read"] = figures["read"]
            now["doubt"], now["floor"] = abs(shock["run"][0]), _floor(figures)
            if figures["count"] == 1.0:  # all that is known of its errors
                now["doubt"] = abs(value)
            now["age"], now["stale"] = age, figures["stale"]
            now["active"] = max(age - figures["zeros"], 0.0)
            now["mean"], now["deviation"] = figures["mean"], deviation
            now["error"] = figures["error"] + ROUNDING * deviation
            now["error_lately"] = figures["error_lately"] + ROUNDING * deviation
            now["drift"] = _drift(figures, age, value - seasonal, now["error_lately"])
            now["gain"], now["seasonality"] = 0.0, 1.0 - blend["weight"][0]
            for kind in range(kinds):
                now["gain"] += blend["gain"][kind]
            index = indices[(age + 1) % phases]
            _, trend, seasonal = smoothers.outlook(blend, kinds, value, index, 1, smoothers.DAMPING)
            figures["expected"] = level + trend + seasonal
            for k, h in enumerate(ahead):
                then, coming = out.ahead[k, r, site], (age + h) % phases
                index = indices[coming]
                _, trend, seasonal = smoothers.outlook(blend, kinds, value, index, h, damped[k])
                then["smoothed"] = level + trend + seasonal
                then["trend"], then["seasonal"] = trend, seasonal
                then["phase_mean"] = phase_means[coming] if coming <= age else figures["mean"]
                then["shift"] = shocks.shift(shock, spikes, age + h)


def _count(figures: Record, reading: float, value: float, error: float, usual: float) -> None:
    """Add a real reading to the running figures. `value` is the same without shocks."""
    errors = figures["count"]
    figures["count"] += 1.0
    share, gap = 1.0 / min(figures["count"], LONGEST_MEMORY), value - figures["mean"]
    figures["mean"] += share * gap
    figures["variance"] = (1.0 - share) * (figures["variance"] + share * gap * gap)
    figures["least"] = min(figures["least"], reading)
    figures["zeros"] += reading == 0.0
    figures["fractions"] += abs(reading - np.rint(reading)) > 1e-12 * abs(reading)
    if errors:
        size = abs(error) / math.sqrt(1.0 + figures["stale"])
        size = min(size, shocks.CERTAIN * usual) if usual > 0.0 else size
        slowly = 2.0 / min(errors + 1.0, LONGEST_MEMORY)
        lately = max(slowly, LATELY)
        figures["error"] += slowly * (size - figures["error"])
        figures["square"] += slowly * (size * size - figures["square"])
        figures["error_lately"] += lately * (size - figures["error_lately"])
        figures["square_lately"] += lately * (size * size - figures["square_lately"])
        if figures["least"] >= 0.0 and figures["mean"] > 0.0:
            level = math.sqrt(max(figures["expected"], 0.05 * figures["mean"]))
            figures["plain_error"] += size
            figures["relative_error"] += size / level
            figures["log_level"] += math.log(level)
    figures["stale"] = 0.0


def _floor(figures: Record) -> float:
    """0 for an amount, and −∞ for a series that may fall below zero.

    One that never has is taken for an amount, unless it behaves as a temperature does: it has
    fractions, does not rest at 0, is smooth, and has errors that do not shrink with its level.
    """
    if figures["least"] < 0.0:
        return -math.inf
    errors, plain = figures["count"] - 1.0, figures["plain_error"]
    rests = figures["zeros"] > 1.0 + 0.01 * errors
    smooth = figures["error"] < min(0.25 * figures["mean"], 0.5 * math.sqrt(figures["variance"]))
    if rests or not (smooth and figures["fractions"] and plain > 0.0):
        return 0.0
    # The log-likelihood of Laplace errors of one size, over that of sizes like √level.
    evidence = figures["log_level"] + errors * math.log(figures["relative_error"] / plain)
    return -math.inf if evidence > 0.1 else 0.0


def _follow_season(
    figures: Record, bank: Record, indices: Floats, window: Floats, value: float, positive: bool
) -> None:
    """Move the indices of the phase half a season back, where a centred average now ends."""
    phases, age = len(indices), int(figures["age"]) - 1
    if phases == 1:
        return
    window[age % (phases + 1)] = value
    figures["window"] += value - figures["first"]
    if age < phases:
        return
    oldest = window[(age + 1) % (phases + 1)]
    figures["window"] -= oldest - figures["first"]
    if age == phases:
        smoothers.first_season(bank, indices, window, positive)
        return
    ends = 0.0 if phases % 2 else 0.5 * (oldest - value)
    average, centre = figures["first"] + (figures["window"] + ends) / phases, age - phases // 2
    reading, seen = window[centre % (phases + 1)], centre // phases + 1
    smoothers.move_index(indices[centre % phases], reading, average, seen, positive and average > 0)


def _drift(figures: Record, age: int, value: float, error: float) -> float:
    """The mean change over the longest window that agrees with the shorter ones (Lepski's rule)."""
    figures["trail"][age % TRAIL] = value
    drift, span, accepted = 0.0, 0, 1.0
    for window in WINDOWS:
        steps = min(window, age)
        if steps > span and error > 0.0:
            longer = (value - figures["trail"][(age - steps) % TRAIL]) / steps
            if span:
                noise = error * math.sqrt(1.0 / span - 1.0 / steps)
                accepted *= ramp(abs(longer - drift) / noise, 4.0, 2.0)
            drift, span = drift + accepted * (longer - drift), steps
    return drift


def _slope(line: Record, age: int, value: float, memory: float) -> float:
    share = 1.0 / min(age + 1.0, memory)
    later, higher = age - line["age"], value - line["value"]
    line["age"] += share * later
    line["value"] += share * higher
    line["spread"] = (1.0 - share) * (line["spread"] + share * later * later)
    line["product"] = (1.0 - share) * (line["product"] + share * later * higher)
    return float(line["product"] / (line["spread"] + 1.0))
