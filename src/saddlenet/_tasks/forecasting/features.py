"""From a site's readings to the rows that it forecasts from. Compiled code.

Every feature is in the target's units and relative to the latest reading, and so is what is
forecast. A model of zeros is then the persistence forecast, and sites of any size can share one.
Rings are indexed by step, and a negative place counts from a ring's end.
"""

import math
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints

LARGEST = 1e100  # a reading past this counts as missing, since its square must be finite
LONGEST_MEMORY = 20_000.0  # readings in a running mean
FURTHEST_OUT = 6.0  # deviations, for any column but the target
WILD = 50.0  # deviations from the mean. Such a reading is a gap, unless the one before was too
TAME_READINGS = 20.0  # before which none is wild
CALENDAR_SIZE = 0.4  # of a wave or the constant, so that the prior holds them back the most
TREND = 0.7  # what is left of the last change a step later, until a season has been seen
# A column's running figures. AGE counts steps since its first reading, and STALE since its last.
# They leave out wild readings, but TAKEN counts those too, and RAW is the latest of any kind.
COUNT, MEAN, VARIANCE, LATEST, BEFORE, STALE, AGE, LOWEST, TAKEN, RAW = range(10)
# Of each step and site: the reading or NaN, the same with a gap filled, the last real reading,
# the steps since, the least that may be forecast, and the reading even if it is wild.
READING, BASE, LAST_READ, STALENESS, FLOOR, SEEN = range(6)
FACTS = 6
# What a site may tell its neighbours, in its own deviations, and that deviation: negative in a gap.
LEVEL, CHANGE, DEVIATION = range(3)


def blank_series(sites: int, memory: int, columns: int, seasons: int, horizons: int) -> Any:
    return {
        "history": np.zeros((sites, memory)),
        "columns": np.zeros((sites, columns, 10)),
        "means": np.zeros((sites, seasons + 1)),  # over about each season, and the swing's square
        "errors": np.zeros((sites, horizons, 2)),  # mean squares, of the two naive forecasts
        "filling": np.zeros((sites, 4)),  # sums for the two slopes that fill a gap
    }


def describe(
    series: Any,
    steps: tuple[Ints, Ints, Ints, Ints],
    first: int,
    readings: Floats,
    known: Floats,
    waves: Floats,
    out: tuple[Floats, Floats, Floats, Floats, Floats],
) -> None:
    """Take in `readings` (rounds, sites, columns), and write each origin's rows.

    `waves` start at the same step, and go on for the furthest horizon beyond.
    """
    history, columns, means, errors, filling = series
    ahead, lags, seasons, phases = steps
    rows, scales, seasonal, facts, told = out
    measured, shortest = readings.shape[2], seasons[0] if len(seasons) else 0
    for site in range(readings.shape[1]):
        past, target = history[site], columns[site, 0]
        for r in range(len(readings)):
            for c in range(columns.shape[1]):
                value = readings[r, site, c] if c < measured else known[r, site, 0, c - measured]
                _note(columns, site, c, value)
            now, age = (first + r) % len(past), int(target[AGE]) - 1
            if age < 0:
                facts[r, site] = math.nan
                continue
            x = past[now] = _filled(past, target, filling[site], now, age, shortest)
            fresh, deviation = target[STALE] == 0.0, math.sqrt(target[VARIANCE])
            facts[r, site, READING], facts[r, site, BASE] = x if fresh else math.nan, x
            facts[r, site, LAST_READ], facts[r, site, STALENESS] = target[RAW], target[STALE]
            value = readings[r, site, 0]
            facts[r, site, SEEN] = value if abs(value) < LARGEST else math.nan
            facts[r, site, FLOOR] = 0.0 if target[LOWEST] >= 0.0 else -math.inf
            if told.size and deviation > 0.0:
                told[r, site, DEVIATION] = deviation if fresh else -deviation
                told[r, site, LEVEL] = _within((x - target[MEAN]) / deviation)
                told[r, site, CHANGE] = _within((x - past[now - 1]) / deviation)

            share = 2.0 / min(max(target[COUNT], 2.0), LONGEST_MEMORY) if fresh else 0.0
            for s, season in enumerate(seasons):
                means[site, s] += max(1.5 / season, 1.0 / (age + 1)) * (x - means[site, s])
            if shortest:
                means[site, -1] += share * ((x - means[site, 0]) ** 2 - means[site, -1])
            swing = CALENDAR_SIZE * (math.sqrt(means[site, -1]) if shortest else deviation)
            for k, h in enumerate(ahead):
                back = _whole_seasons(h, shortest) if shortest else h
                for kind, lag in enumerate((min(h, age), back if back <= age else min(h, age))):
                    square = (x - past[now - lag]) ** 2
                    errors[site, k, kind] += share * (square - errors[site, k, kind])
                least = min(errors[site, k, 0], errors[site, k, 1])
                scale = scales[k, r, site] = math.sqrt(least + 1e-4 * target[VARIANCE])
                seen = shortest and back - h <= age
                seasonal[k, r, site] = past[now - (back - h)] if seen else target[RAW]

                row = rows[k, r, site]
                j = _seasonal(row, past, means[site], now, age, h, seasons, phases)
                for lag in lags:  # lag 1 is the base, so the site's mean takes its place
                    row[j] = (past[now - min(lag - 1, age)] if lag > 1 else target[MEAN]) - x
                    j += 1
                for w in range(waves.shape[1]):
                    row[j + w] = swing * waves[r + h, w]
                j += waves.shape[1]
                for c in range(1, columns.shape[1]):
                    value, before = columns[site, c, LATEST], columns[site, c, BEFORE]
                    if c >= measured:
                        coming = known[r, site, 1 + k, c - measured]
                        value, before = coming if abs(coming) < LARGEST else value, value
                    spread = math.sqrt(columns[site, c, VARIANCE]) or math.inf
                    row[j] = deviation * _within((value - columns[site, c, MEAN]) / spread)
                    row[j + 1] = deviation * _within((value - before) / spread)
                    j += 2
                row[j] = CALENDAR_SIZE * scale


def _seasonal(
    row: Floats,
    past: Floats,
    means: Floats,
    now: int,
    age: int,
    h: int,
    seasons: Ints,
    phases: Ints,
) -> int:
    """For each season: readings in the target's phase, one in the origin's, and the mean.

    Last comes the step before that origin in the first season. Returns how many there are.
    Where a site is too young for a season, the one before serves, and for the first its trend.
    """
    if not len(seasons):
        return 0
    x, j, origin = past[now], 0, 0.0
    last_step = x - past[now - min(age, 1)]
    near = 4 * h <= seasons[0] and age < seasons[0]
    phase = last_step * TREND * (1.0 - TREND**h) / (1.0 - TREND) if near else 0.0
    for s, season in enumerate(seasons):
        back = _whole_seasons(h, season)
        for earlier in range(phases[s]):
            if back + earlier * season - h <= age:
                phase = past[now - (back + earlier * season - h)] - x
            row[j + earlier] = phase
        phase = row[j]
        if back <= age:
            origin = past[now - back] - x
        elif s and h >= seasons[s - 1]:  # yesterday's change says nothing of tomorrow's
            origin = phase
        row[j + phases[s]], row[j + phases[s] + 1] = origin, means[s] - x
        j += phases[s] + 2
    back = _whole_seasons(h, seasons[0])
    row[j] = past[now - back - 1] - past[now - back] if back < age else -last_step
    return j + 1


def _whole_seasons(h: int, season: int) -> int:
    """The fewest whole seasons that span h steps, in steps."""
    return (h + season - 1) // season * season


def _within(deviations: float) -> float:
    return min(max(deviations, -FURTHEST_OUT), FURTHEST_OUT)


def _note(columns: Floats, site: int, c: int, value: float) -> None:
    column = columns[site, c]
    column[BEFORE] = column[LATEST]
    column[STALE] += 1.0
    usable = abs(value) < LARGEST
    if usable:
        judged = column[COUNT] >= TAME_READINGS and column[RAW] == column[LATEST]
        usable = not (judged and 0.0 < WILD**2 * column[VARIANCE] < (value - column[MEAN]) ** 2)
        column[TAKEN], column[RAW] = column[TAKEN] + 1.0, value
    if usable:
        column[COUNT] += 1.0
        if column[COUNT] == 1.0:
            column[BEFORE] = value
        share, gap = 1.0 / min(column[COUNT], LONGEST_MEMORY), value - column[MEAN]
        column[MEAN] += share * gap
        column[VARIANCE] = (1.0 - share) * (column[VARIANCE] + share * gap * gap)
        column[LOWEST], column[LATEST], column[STALE] = min(column[LOWEST], value), value, 0.0
    if column[COUNT] > 0.0:
        column[AGE] += 1.0


def _filled(past: Floats, target: Floats, sums: Floats, now: int, age: int, season: int) -> float:
    """The reading or, in a gap, the step before moved as it did a season ago and toward the mean.

    How far each of the two carries is fitted on the site's real readings.
    """
    x: float = target[LATEST]
    if age == 0:
        return x
    before: float = past[now - 1]
    pull: float = target[MEAN] - before
    move: float = past[now - season] - past[now - season - 1] if 0 < season < age else 0.0
    if target[STALE] == 0.0:
        if target[BEFORE] == before:  # the step before was no gap
            sums[0], sums[1] = sums[0] + move * (x - before), sums[1] + move * move
            sums[2], sums[3] = sums[2] + pull * (x - before), sums[3] + pull * pull
        return x
    seasonal: float = min(max(sums[0] / (sums[1] + 1e-300), 0.0), 1.0)
    reverting: float = min(max(sums[2] / (sums[3] + 1e-300), 0.0), 1.0)
    return before + seasonal * move + (1.0 - seasonal) * reverting * pull
