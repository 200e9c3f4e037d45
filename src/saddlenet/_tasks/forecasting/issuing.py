"""One horizon's forecasts, and what each site learns when one falls due. Compiled code."""

import math
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.entry import open_view
from saddlenet._personal import mixing
from saddlenet._personal.filters import CORRECTION, OWN, dot, learn_row, strangeness
from saddlenet._personal.mixing import ANCHOR, LONE, advise, expect_errors, judge
from saddlenet._tasks.forecasting import fields
from saddlenet._tasks.forecasting.features import (
    BASE,
    FACTS,
    FLOOR,
    LAST_READ,
    READING,
    SEEN,
    STALENESS,
)
from saddlenet._tasks.forecasting.fields import ACTUAL, FIELDS, FORECAST, HIGH, LOW
from saddlenet._tasks.forecasting.intervals import band, widen
from saddlenet._tasks.forecasting.stacking import restack

FILTERS = 2  # least squares, and one whose weights drift
DRIFT = 0.002  # over h
PACE = 0.1  # over h: how much one label tells the choices
MOST_LEVERAGE = 10.0
# A site's own predictors: its least squares as ANCHOR and LONE, these two, and two for each season.
DRIFTING, STILL, FIRST_SEASON = 2, 3, 4


def first_weights(seasons: int) -> Floats:
    """(2, predictors): where the blends OWN and BOTH start, and what they are pulled toward."""
    own = FIRST_SEASON + 2 * seasons
    weights = np.full((2, own + 1 + FILTERS), 0.1)
    weights[0, LONE], weights[0, STILL], weights[0, own:] = 1.0, 0.3, 0.0
    weights[1, own], weights[1, own + 1] = 3.0, 1.0
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def issue(
    table: int,
    learners: Any,
    pending: Any,
    settings: tuple[int, Ints, float],
    made: tuple[Floats, Floats, Floats, Floats],
    samples: tuple[Ints, Floats, Floats],
    plays: Floats,
    out: tuple[Floats, Floats],
) -> None:
    loss = open_view(table, 0, 0)
    filters, record, stack, bands, totals = learners
    waiting_rows, waiting_facts, waiting_advice, waiting = pending
    first, phases, interval = settings
    rows, scales, seasonal, facts = made
    starts, lessons, targets = samples
    issued, due = out
    (sites, h, p), own = waiting_rows.shape, FIRST_SEASON + 2 * len(phases)
    work, drifts = np.empty((2, p)), np.array([0.0, DRIFT / h])
    pulls = np.empty(waiting_advice.shape[2])
    for site in range(sites):
        for r in range(len(facts)):
            slot, play = (first + r) % h, plays[r, site]
            advice, kept, then = (
                waiting_advice[site, slot],
                waiting[site, slot],
                waiting_facts[site, slot],
            )
            kept[ACTUAL] = facts[r, site, SEEN]
            for field in range(FIELDS):
                due[r, site, field] = kept[field]
            change = facts[r, site, READING] - then[BASE]
            if not math.isnan(change):
                if not restack(record, stack, site, advice, own, change, h, pulls):
                    judge(record, site, advice, change, loss, PACE / h, False)
                widen(bands, site, kept, h, interval, then[STALENESS])
            if not math.isnan(kept[ACTUAL] - then[BASE]):
                _score(totals, site, kept)
            for k in range(starts[r * sites + site], starts[r * sites + site + 1]):
                lesson = lessons[k]
                learn_row(filters, site, drifts, lesson, targets[k], dot(play, lesson), False, work)

            row, base, scale = rows[r, site], facts[r, site, BASE], scales[r, site]
            if math.isnan(base):
                issued[r, site] = math.nan
                continue
            inverse = 1.0 / scale if scale > 0.0 else 0.0
            for j in range(p):
                waiting_rows[site, slot, j], work[0, j] = row[j], row[j] * inverse
            for fact in range(FACTS):
                then[fact] = facts[r, site, fact]
            shared = dot(play, row)
            _predictors(advice, filters[0], site, row, shared, phases)
            leverage = strangeness(work[0], filters[2][site], filters[3][site])[0]
            advice[mixing.LEVERAGE] = min(leverage, MOST_LEVERAGE)
            expect_errors(record, site, scale, 2 * h + 2)
            advise(record, site, advice, own, False)

            floor = then[FLOOR]
            below, above = band(bands, site, scale, h, then[STALENESS])
            forecast = kept[FORECAST] = max(base + advice[mixing.FINAL], floor)
            kept[LOW], kept[HIGH] = max(forecast - below, floor), forecast + above
            kept[fields.ALONE] = max(base + advice[mixing.ALONE], floor)
            kept[fields.SHARED] = max(base + shared, floor)
            kept[fields.PERSISTENCE], kept[fields.SEASONAL] = then[LAST_READ], seasonal[r, site]
            for field in (FORECAST, LOW, HIGH):
                issued[r, site, field] = kept[field]


def _predictors(
    advice: Floats, fits: Floats, site: int, row: Floats, shared: float, phases: Ints
) -> None:
    """Each says how far the reading will be from the latest."""
    advice[ANCHOR] = advice[LONE] = dot(fits[site, 0, OWN], row)
    advice[DRIFTING], advice[STILL] = dot(fits[site, 1, OWN], row), 0.0
    place, column = FIRST_SEASON, 0
    for count in phases:  # the reading a season before, and the change as it was then
        advice[place], advice[place + 1] = row[column], row[column] - row[column + count]
        place, column = place + 2, column + count + 2
    advice[place] = shared
    for f in range(FILTERS):
        advice[place + 1 + f] = shared + dot(fits[site, f, CORRECTION], row)


def _score(totals: Floats, site: int, due: Floats) -> None:
    totals[site, fields.SCORED] += 1.0
    totals[site, fields.COVERED] += due[LOW] <= due[ACTUAL] <= due[HIGH]
    totals[site, fields.WIDTH] += due[HIGH] - due[LOW]
    for method in (FORECAST, fields.ALONE, fields.SHARED, fields.PERSISTENCE, fields.SEASONAL):
        totals[site, method] += (due[method] - due[ACTUAL]) ** 2


_1, _2, _3, _4 = (f"f8[{':, ' * more}::1]" for more in range(4))
ARGUMENTS = (
    f"Tuple((Tuple(({_4}, {_4}, {_2}, {_2})), Tuple(({_4}, {_4}, {_3}, {_1})), Tuple(({_3}, {_2})),"
    f" {_2}, {_2})), UniTuple({_3}, 4), Tuple((i8, i8[::1], f8)), Tuple(({_3}, {_2}, {_2}, {_3})),"
    f" Tuple((i8[::1], {_2}, {_1})), {_3}, UniTuple({_3}, 2)"
)
