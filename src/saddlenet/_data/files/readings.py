"""Each site's raw readings on a regular grid of times, gaps included: what a forecaster reads."""

import dataclasses
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files import counting, kinds
from saddlenet._data.files.array_file import ArrayFile
from saddlenet._data.files.database import Database, open_database
from saddlenet._data.files.loading import as_inputs, stage
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import PAGE_NUMBERS, Pager
from saddlenet._data.files.placing import place_rows
from saddlenet._data.files.sources import as_sources
from saddlenet._data.files.timing import read_times
from saddlenet._data.files.unusual import WildWatch
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Column, Schema

_EMPTY_STEPS = 100  # for each step that has a row, at most
_GAP_ROWS = 200_000


class Readings:
    """Step k, from 0, is round k + 1 of `clock`. Make one with `load_readings`."""

    def __init__(self, pager: Pager, clock: Clock, columns: Sequence[str]) -> None:
        self.sites, self.columns, self.clock = pager.placement.sites, list(columns), clock
        self._steps, self._agents = ArrayFile(np.int64), ArrayFile(np.int32)
        self._values = ArrayFile(np.float64, (len(columns),))
        self.steps, self.last_read = 0, np.full(len(self.sites), -1)  # each site's, of the target
        tally, checked = counting.Tally(pager), {v.column for v in pager.plan.valid if not v.site}
        wild = WildWatch(pager, [name for name in columns if name not in checked])
        for page in pager.samples():
            wild.add(page.rows)
            places = page.rows.places
            instants, which = np.unique(places["instant"], return_inverse=True)
            steps = clock.round_at(instants).astype(np.int64)[which] - 1
            values = np.column_stack([page.rows.values[name] for name in columns])
            kept = ~np.isnan(values).all(axis=1)
            self._steps.append(steps[kept])
            self._agents.append(places["agent"][kept])
            self._values.append(values[kept])
            self.steps, read = int(steps[-1]) + 1, ~np.isnan(values[:, 0])
            np.maximum.at(self.last_read, places["agent"][read], steps[read])
            lacks_feature = page.reason >= len(pager.reasons) - len(page.cells)
            tally.add(dataclasses.replace(page, reason=np.where(lacks_feature, 0, page.reason)))
        plan = pager.plan
        self.schema = Schema(Column(columns[0]), plan.features, valid=plan.valid)
        census = tally.census(self.schema, new=True)
        self.census = dataclasses.replace(census, rounds=self.steps)
        wild.warn()

    def read(self, start: int, stop: int) -> Floats:
        """(steps, sites, columns), with NaN where nothing was read. Rows of a step are averaged."""
        span = bisect_left(self._steps, start), bisect_left(self._steps, stop)
        slots = (self._steps.read(*span) - start) * len(self.sites) + self._agents.read(*span)
        grid = np.full(((stop - start) * len(self.sites), len(self.columns)), np.nan)
        values = self._values.read(*span)
        if (np.diff(slots) > 0).all():
            grid[slots] = values
        else:
            for column, cells in zip(grid.T, values.T, strict=True):
                known = ~np.isnan(cells)
                counts = np.bincount(slots[known], minlength=len(grid))
                sums = np.bincount(slots[known], cells[known], len(grid))
                np.divide(sums, counts, out=column, where=counts > 0)
        return grid.reshape(stop - start, len(self.sites), len(self.columns))

    def counts_before(self, stop: int) -> Ints:
        """For each site, how many of the steps before `stop` have a reading of the target."""
        counts, length = np.zeros(len(self.sites), np.int64), 1 + PAGE_NUMBERS // len(self.sites)
        for start in range(0, stop, length):
            counts += np.isfinite(self.read(start, min(start + length, stop))[..., 0]).sum(axis=0)
        return counts


def load_readings(
    source: Any,
    options: TableOptions,
    known: Sequence[str] = (),
    clock: Clock | None = None,
    sites: Sequence[str] = (),
) -> Readings:
    """The target, then `options.features`, then `known`.

    `clock` and `sites` are those of earlier readings, which these go on from.
    """
    for name in ("lags", "fill", "agents", "categorical", "classify"):
        if getattr(options, name):
            raise InputError(f"--{name} has no meaning for a forecast. Leave it out.")
    if not options.time:
        raise InputError("A forecast needs --time, the column that holds the times.")
    names = [name for name in (*options.features, *known) if name != "none"]
    options = dataclasses.replace(options, features=tuple(names or ["none"]))
    inputs = as_inputs(as_sources(source), sites)
    if len(sites) == 1 and not options.site_from_file:  # further files of the one series
        inputs = [dataclasses.replace(given, site=sites[0]) for given in inputs]
    with open_database() as database:
        staging = stage(database, inputs, options)
        plan = staging.plan
        staging.plan = dataclasses.replace(plan, numeric=frozenset(plan.values), text=frozenset())
        kinds.settle_kinds(staging)
        placement = place_rows(staging, read_times(staging), None)
        pager = Pager(staging, placement)
        if not placement.rounds:
            counting.Tally(pager).require_usable()
        first, last = database.row("SELECT min(instant), max(instant) FROM placed")
        step = 0.0 if options.every else _usual_gap(database, len(placement.sites))
        clock = clock or Clock.through(placement.times, first, step, options.every)
        if clock.round_at(last) - clock.round_at(first) > _EMPTY_STEPS * placement.rounds + 1000:
            raise _stray_time(pager, clock)
        return Readings(pager, clock, [str(plan.target), *(f.name for f in plan.features)])


def survey(source: Any, options: TableOptions) -> tuple[list[str], list[str], Clock, int]:
    """A table's header, sites, clock and number of rounds. Its values have no say in these."""
    options = dataclasses.replace(options, lags=(), fill=())
    with open_database() as database:
        staging = stage(database, as_inputs(as_sources(source)), options)
        placement, clock = place_rows(staging, read_times(staging), None), Clock()
        if options.time and placement.rounds:
            (first,) = database.row("SELECT min(instant) FROM placed")
            step = 0.0 if options.every else _usual_gap(database, len(placement.sites))
            clock = Clock.through(placement.times, first, step, options.every)
        elif options.time:
            counting.Tally(Pager(staging, placement)).require_usable()
        return list(staging.layouts[0].header), placement.sites, clock, placement.rounds


def _usual_gap(database: Database, sites: int) -> float:
    """The commonest time between a site's rows or, where they jitter, about the middle one."""
    gaps = database.columns(
        f"""SELECT gap FROM (
                SELECT instant - lag(instant) OVER (PARTITION BY agent ORDER BY instant) AS gap
                FROM (FROM placed LIMIT {max(_GAP_ROWS, 5 * sites)})) WHERE gap > 0"""
    )["gap"]
    if not len(gaps):
        return 0.0
    distinct, counts = np.unique(gaps, return_counts=True)
    if counts.max() >= len(gaps) / 5:
        return float(f"{distinct[counts.argmax()]:.9g}")
    middle = float(np.median(gaps))
    unit = next((unit for unit in (86_400e6, 3600e6, 60e6) if middle > 0.95 * unit), 1.0)
    return float(f"{middle / unit:.2g}") * unit


def _stray_time(pager: Pager, clock: Clock) -> InputError:
    file, line, instant = pager.staging.database.row(
        """SELECT file, line, instant FROM placed
            ORDER BY abs(instant - (SELECT avg(instant) FROM placed)) DESC, file, line LIMIT 1"""
    )
    (time,) = pager.placement.times.spell(np.array([instant]))
    return InputError(
        f"In steps of {clock.every}, over 99% of the table's span has no row. The time furthest "
        f"from the rest is {time}, at {pager.staging.locate(file, line)}. Correct it, or give a "
        "longer --every."
    )
