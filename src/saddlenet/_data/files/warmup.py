"""The warm-up: means, scales and categories, pooled over the first rounds and then frozen."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._data.files.paging import Pager
from saddlenet._data.files.plan import require_narrow
from saddlenet._data.rules.schema import Column, Schema

DEFAULT_ROUNDS = 24


def warmup_rounds(pager: Pager) -> int:
    """By default they are counted from the first usable row, since lags can empty those before."""
    staging, rounds = pager.staging, pager.placement.rounds
    given = staging.options.warmup or 0 if staging.pairs else staging.options.warmup
    usable = (page.rows.places["round"][page.reason == 0] for page in pager.samples())
    if given == 0 or (first := next((int(each[0]) for each in usable if len(each)), None)) is None:
        return 0
    if given is None:
        length = min(DEFAULT_ROUNDS, (rounds - first) // 10)
        return first + length if length else 0
    if given >= rounds:
        raise InputError(
            f"--warmup is {given:,}, but the table has {rounds:,} rounds, so none would be "
            "scored. Give a shorter one."
        )
    if given <= first:
        warn(
            f"The warm-up has no usable row, so nothing is scaled. The first is in round "
            f"{first + 1:,}: give a longer --warmup."
        )
    return given


def warm_up(pager: Pager, warmup: int, units: Schema | None = None) -> Schema:
    """The schema, from the usable rows of the first `warmup` rounds, or from `units`."""
    staging, plan, classes = pager.staging, pager.plan, pager.classes
    columns = [*plan.features, Column(str(plan.target))]
    numeric = [j for j, column in enumerate(columns) if column.categories is None]
    seen = {j: set[str]() for j in range(len(columns)) if j not in numeric}
    moments = _Moments(len(numeric))
    for page in pager.samples() if warmup and not (units or staging.pairs) else ():
        rounds, cells = page.rows.places["round"], [*page.cells, page.y]
        if (early := (page.reason == 0) & (rounds < warmup)).any():
            moments.add(np.stack([cells[j][early] for j in numeric]))
            for j, categories in seen.items():
                categories.update(cells[j][early])
        if rounds[-1] >= warmup:
            break
    if staging.pairs:
        return Schema(columns[-1], (), classes, staging.pairs.indices, warmup=warmup)
    rules = min((layout.rules for layout in staging.layouts), key=lambda rules: rules.decimal)
    if units:
        return dataclasses.replace(units, rules=rules, warmup=warmup)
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
    schema = Schema(columns[-1], tuple(columns[:-1]), classes, None, rules, warmup)
    require_narrow(len(schema.columns))
    if twice := [name for name, count in Counter(schema.columns).items() if count > 1]:
        raise InputError(f"Two features would both be named {twice[0]!r}. Rename that column.")
    return dataclasses.replace(schema, valid=plan.valid, wide=staging.options.wide)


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
