"""The warm-up: means, scales and categories, pooled over the first rounds and then frozen."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._data.files.paging import Pager
from saddlenet._data.rules.lags import require_narrow
from saddlenet._data.rules.schema import Column, Schema

DEFAULT_ROUNDS = 24


def warm_up(pager: Pager, units: Schema | None = None, whole: bool = False) -> Schema:
    """The schema, from the usable rows of the warm-up or of the `whole` table, or from `units`."""
    staging, plan, classes = pager.staging, pager.plan, pager.classes
    given = staging.options.warmup or 0 if staging.pairs else staging.options.warmup
    columns = [*plan.features, Column(str(plan.target))]
    numeric = [j for j, column in enumerate(columns) if column.categories is None]
    seen = {j: set[str]() for j in range(len(columns)) if j not in numeric}
    moments, warmup = _Moments(len(numeric)), pager.placement.rounds if whole else None
    for page in pager.samples():
        rounds, cells = page.rows.places["round"], [*page.cells, page.y]
        if not (usable := page.reason == 0).any():
            continue
        if warmup is None:
            warmup = _length(given, int(rounds[usable][0]), pager.placement.rounds)
        if (early := usable & (rounds < warmup)).any():
            moments.add(np.stack([cells[j][early] for j in numeric]))
            for j, categories in seen.items():
                categories.update(cells[j][early])
        if rounds[-1] >= warmup:
            break
    if staging.pairs:
        return Schema(columns[-1], (), classes, staging.pairs.indices, warmup=warmup or 0)
    rules = min((layout.rules for layout in staging.layouts), key=lambda rules: rules.decimal)
    if units:
        return dataclasses.replace(units, rules=rules, warmup=warmup or 0)
    for j, (mean, scale) in zip(numeric, moments.result(), strict=True):
        if not np.isfinite([mean, scale]).all():
            raise InputError(
                f"Column {columns[j].name!r} has numbers too large to square. If they mark "
                "missing values, name them with --missing, or give a range with --valid."
            )
        if j < len(plan.features) or not classes:
            columns[j] = dataclasses.replace(columns[j], mean=mean, scale=scale)
    for j, categories in seen.items():
        stated = columns[j].categories
        columns[j] = dataclasses.replace(columns[j], categories=stated or tuple(sorted(categories)))
    schema = Schema(columns[-1], tuple(columns[:-1]), classes, None, rules, warmup or 0)
    require_narrow(len(schema.columns))
    if twice := [name for name, count in Counter(schema.columns).items() if count > 1]:
        raise InputError(f"Two features would both be named {twice[0]!r}. Rename that column.")
    return dataclasses.replace(schema, valid=plan.valid, wide=staging.options.wide)


def _length(given: int | None, first: int, rounds: int) -> int:
    if given is None:
        # Counted from the first usable row, since lags or gaps can empty the rounds before it.
        length = min(DEFAULT_ROUNDS, (rounds - first) // 10)
        return first + length if length else 0
    if given >= rounds:
        raise InputError(
            f"--warmup is {given:,}, but the table has {rounds:,} rounds, so none would be "
            "scored. Give a shorter one."
        )
    if 0 < given <= first:
        warn(
            f"The warm-up has no usable row, so nothing is scaled. The first is in round "
            f"{first + 1:,}: give a longer --warmup."
        )
    return given


class _Moments:
    """Means and standard deviations, from pages of (columns, rows)."""

    def __init__(self, columns: int) -> None:
        self._count = 0
        self._origin, self._mean, self._squares = np.zeros((3, columns))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, values: Any) -> None:
        if not self._count:
            self._origin = values[:, 0].copy()  # so that a constant column has no variance at all
        values -= self._origin[:, None]
        rows, centre = values.shape[1], values.mean(axis=1)
        shift = centre - self._mean
        self._squares += ((values - centre[:, None]) ** 2).sum(axis=1)
        self._squares += shift**2 * (self._count * rows / (self._count + rows))
        self._count += rows
        self._mean += shift * (rows / self._count)

    def result(self) -> list[tuple[float, float]]:
        mean, deviation = self._mean + self._origin, np.sqrt(self._squares / max(1, self._count))
        scale = np.where(deviation <= 1e-14 * np.abs(mean), 1.0, deviation)  # rounding is none
        return list(zip(mean.tolist(), scale.tolist(), strict=True))
