"""A private forecast's mechanisms, one for each horizon, from public readings or a stated range."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._data.files import TableOptions, load_readings
from saddlenet._data.files.readings import Readings
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._privacy import public, units
from saddlenet._privacy.budget import Budget
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.plain_samples import PlainSamples, plain_columns

USUAL_CHANGE = 0.2  # of half a stated range: a guess, which decides only how much is shrunk
_READINGS_AT_A_TIME = 2**16


def mechanisms_for(
    outline: Outline, clock: Clock, schema: Schema, budget: Budget, sample: Any, table: TableOptions
) -> tuple[Mechanism, ...]:
    """Of the `schema`, only the target's name and its stated range are used."""
    if sample is None:
        name = schema.target.name
        half = public.stated_ranges(schema.valid, [Column(name)])[name][1]
        used = _columns_within(outline, math.inf)
        moments = [((USUAL_CHANGE * half) ** 2 * np.eye(sum(own) + 1), 2**53) for own in used]
    else:
        with public.reading_sample():
            readings = _public_readings(sample, table, clock)
            used = _columns_within(outline, readings.steps / 2)
            moments = _moments(outline, used, readings)
    basis: Any = "stated ranges" if sample is None else "public sample"
    feeds = PlainSamples(outline, used, 0).feeds
    return tuple(
        dataclasses.replace(
            units.from_moments(mean, count, basis, False, feeds)(budget.spec),
            used=own,
            divisor=math.sqrt(mean[-1, -1]),
        )
        for own, (mean, count) in zip(used, moments, strict=True)
    )


def _public_readings(sample: Any, table: TableOptions, clock: Clock) -> Readings:
    own = public.for_sample(sample, table, timed=True)
    readings = load_readings(sample, dataclasses.replace(own, features=()))
    if readings.clock.length != clock.length:
        raise InputError(
            f"Its steps are {readings.clock.every}, and the sites' are {clock.every}. Give a "
            "sample with the same steps, or --every."
        )
    return readings


def _columns_within(outline: Outline, steps: float) -> list[tuple[bool, ...]]:
    """A short sample can give no scale to the readings of a long season, so they are left out."""
    used = []
    for h in outline.ahead:
        if not (columns := plain_columns(outline, h)):
            raise InputError("With --privacy, a forecast needs a season, or a lag above 1.")
        if not (places := [j for j, pair in columns.items() if max(pair) <= steps]):
            least = 2 * min(map(max, columns.values()))
            raise InputError(f"It has {2 * steps:,.0f} steps, but --ahead {h} needs {least:,}.")
        used.append(tuple(j in places for j in range(outline.dimension)))
    return used


def _moments(
    outline: Outline, used: Sequence[Sequence[bool]], readings: Readings
) -> list[tuple[Floats, int]]:
    """For each horizon, the mean of zzᵀ over the public samples, and their number."""
    samples = PlainSamples(outline, used, len(readings.sites))
    totals, counts = [np.zeros((sum(own) + 1,) * 2) for own in used], [0] * len(used)
    length = 1 + _READINGS_AT_A_TIME // len(readings.sites)
    for start in range(0, readings.steps, length):
        targets = readings.read(start, min(start + length, readings.steps))[..., 0]
        for k, chunk in enumerate(samples.take(start, targets)):
            z = np.column_stack([chunk.features[:, np.array(used[k])], chunk.targets])
            totals[k], counts[k] = totals[k] + z.T @ z, counts[k] + len(z)
    for h, total in zip(outline.ahead, totals, strict=True):
        if not total[-1, -1] > 0:
            raise InputError(
                f"It shows no change over {h} steps, with the earlier readings that a forecast "
                "uses. Give a sample that varies, and has fewer gaps."
            )
    return [(total / count, count) for total, count in zip(totals, counts, strict=True)]
