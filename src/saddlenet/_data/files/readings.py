"""A store's readings on a regular grid of times, gaps included: what a forecaster reads.

    files ──► take_in ──► ReadingStore ──► Timeline ──► Clock ──► Readings.read

Only the store is kept. The grid is made from it anew each time, with the options that give it
meaning, so it is the same in whatever pieces the rows came.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.errors import listed, warn
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.census import Census, SiteCount, Tally
from saddlenet._data.files.database import open_database
from saddlenet._data.files.loading import as_inputs, stage
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import Pager
from saddlenet._data.files.placing import place_rows
from saddlenet._data.files.sources import as_sources
from saddlenet._data.files.store import Catalogue, ReadingStore, TimedRows
from saddlenet._data.files.taking import MISDATED, Repeats, in_order, take_in
from saddlenet._data.files.timeline import IF_DATES, Timeline, steps_at
from saddlenet._data.files.timing import read_times
from saddlenet._data.rules.clock import Clock, StepValues
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._data.screen import Screen, bounds_of, without_codes
from saddlenet._networks.links import TableSites

_MANY_ABSENT = 0.15  # of the steps
_SAMPLED_CELLS = 2**20


class Readings:
    """Step k, from 0, is round k + 1 of `clock`. The sites are in the order of their names.

    With `private`, no reading has a say in whether another is wild.
    """

    def __init__(self, store: ReadingStore, options: TableOptions, private: bool = False) -> None:
        self.store, self._options, catalogue = store, options, store.catalogue
        self.sites = TableSites(sorted(catalogue.sites), catalogue.sites if options.wide else ())
        self.columns = catalogue.columns
        self._order = store.places(self.sites)
        target, *others = map(Column, self.columns)
        self.schema = Schema(target, tuple(others), valid=catalogue.valid)
        self._skipped, self._set_aside = Counter(catalogue.skipped), list[dict[str, str]]()
        whole = Timeline(store)
        timeline = self._without_strays(whole)
        self.clock, self._last = timeline.clock(options.every), timeline.last.max()
        self._begin, ends = timeline.steps(self.clock, first=True) - 1, timeline.steps(self.clock)
        self._unfinished = np.full(len(ends), -1)  # each site's last step, if it is not whole
        if options.every:
            finished = timeline.whole_steps(self.clock, options.absent == "zero")
            self._unfinished, ends = np.where(finished < ends, ends - 1, -1), finished
            self._warn_of_unfinished()
        self.steps = int(ends.max())
        if options.absent:
            ends[ends > 0] = self.steps
        self.last_read = ends[self._order] - 1  # each site's last step with a reading
        self._wild = self._screened(private) if options.every or options.aggregate else {}
        edges = np.array([[block.first, block.last] for block in catalogue.blocks])
        self._spans = self.clock.round_at(edges) - 1  # the steps that each block reaches
        self._loaded: dict[int, tuple[Ints, TimedRows]] = {}
        invalid = sum(self._skipped[each.reason] for each in {*catalogue.valid} if not each.site)
        self._skipped[target.absence] += max(whole.blank - invalid, 0)
        counts = zip(self.sites, timeline.counts[self._order].tolist(), strict=True)
        sites = {name: SiteCount(count) for name, count in counts}
        self.census = Census(self.steps, 0, None, None, (), sites, dict(+self._skipped))

    def _without_strays(self, whole: Timeline) -> Timeline:
        low, high = whole.span()
        if (low, high) == (whole.first.min(), whole.last.max()):
            return whole
        store, named = self.store, dict[str, str]()
        for ends in ((-np.inf, np.nextafter(low, -np.inf)), (np.nextafter(high, np.inf), np.inf)):
            for rows in store.pages(*ends):
                instants, sites, _ = rows.take(rows.read)
                times = store.catalogue.times.spell(instants)
                for instant, time, site in zip(instants, times, sites, strict=True):
                    name = store.catalogue.sites[site]
                    self._set_aside.append({"site": name, "time": time})
                    named.setdefault(time, f"{time} ({store.lines.get(instant, f'site {name}')})")
        self._skipped[MISDATED] += len(self._set_aside)
        warn(
            f"Set aside the readings of {listed(named.values(), 5)}, far from all other times. "
            "Check the year. If it is right, they are used once more readings join them."
        )
        return Timeline(store, low, high)

    def _warn_of_unfinished(self) -> None:
        if len(cut := np.flatnonzero(self._unfinished >= 0)):
            step, names = int(self._unfinished.max()), self.store.catalogue.sites
            warn(
                f"The last step is not yet whole at {listed((names[i] for i in cut), 3)}: the "
                f"{self.clock.every} from {self.clock.labels(step, step + 1)[0]} stops earlier "
                "than steps usually do. It is left out until the rest of its rows come."
            )

    def _screened(self, private: bool) -> dict[int, tuple[NDArray[np.intp], ...]]:
        """Where each block has wild values, which a step's mean or sum would disguise."""
        bounds = bounds_of(self.columns, self.schema.valid)
        screen, found = Screen(len(self.sites), len(self.columns), bounds), {}
        for k, (_, sites, values) in enumerate(self.store.pages()):
            clean = without_codes(values, bounds) if private else screen.clean(values, sites)
            found[k] = np.nonzero(np.isnan(clean) & ~np.isnan(values))
            self._skipped.update(f"absurd {self.columns[column]}" for column in found[k][1])
        return found

    def _block(self, k: int) -> tuple[Ints, TimedRows]:
        """Its rows, with their steps. The last two that were asked for are kept."""
        if k not in self._loaded:
            rows = self.store.load(self.store.catalogue.blocks[k])
            steps, values = steps_at(self.clock, rows.instants), rows.values.copy()
            steps[rows.read & (rows.instants > self._last)] = -1
            if k in self._wild:
                values[self._wild[k]] = np.nan
            others = list(self._loaded.items())[-1:]
            self._loaded = dict([*others, (k, (steps, rows._replace(values=values)))])
        return self._loaded[k]

    def _gathered(self, start: int, stop: int) -> tuple[Floats, NDArray[np.bool_]]:
        """The steps' values and whether they have a row, with the sites in the store's order."""
        shape = stop - start, len(self.sites)
        cells = StepValues(shape[0] * shape[1], len(self.columns), self._options.aggregate)
        present = np.zeros(shape[0] * shape[1], np.bool_)
        for k in np.flatnonzero((self._spans[:, 0] < stop) & (self._spans[:, 1] >= start)):
            steps, rows = self._block(int(k))
            within = (max(start, 0) <= steps) & (steps < stop)
            slots = (steps[within] - start) * shape[1] + rows.sites[within]
            cells.add(slots, rows.values[within])
            present[slots] = True
        return cells.values().reshape(*shape, -1), present.reshape(shape)

    def read(self, start: int, stop: int) -> Floats:
        """(steps, sites, columns), with NaN where nothing was read."""
        (values, present), steps = self._gathered(start, stop), np.arange(start, stop)[:, None]
        if self._options.absent:
            begun = (self._begin >= 0) & (self._begin <= steps) & (steps < self.steps)
            values[begun & ~present, 0] = 0.0
        measured = 1 + sum(name != "none" for name in self._options.features)
        values[steps == self._unfinished, :measured] = np.nan
        return values[:, self._order]

    def warn_of_absent_steps(self) -> None:
        start = max(0, self.steps - 1 - _SAMPLED_CELLS // len(self.sites))
        present = self._gathered(start, self.steps)[1][:, self._order]
        steps = np.arange(start, self.steps)[:, None]
        inside = (self._begin[self._order] <= steps) & (steps <= self.last_read)
        if not self._options.absent and (share := 1 - present[inside].mean()) > _MANY_ABSENT:
            warn(
                f"{share:.0%} of the sites' steps of {self.clock.every} have no row, and are taken "
                "as unknown. If no row means none, as in a log of sales, give --absent zero. "
                "For longer steps, give --every." + IF_DATES * (not self.clock.rules.dated)
            )

    @property
    def facts(self) -> dict[str, Any]:
        """For a summary in JSON."""
        return {
            "closed": self.clock.closed or None,
            "corrections": self.store.catalogue.corrections,
            "set_aside": self._set_aside,
        }

    @property
    def notes(self) -> list[str]:
        notes = []
        if closed := self.clock.closed:
            notes.append(f"Taken as closed, since no site ever has a reading then: {closed}.")
        if count := self.store.catalogue.corrections:
            notes.append(f"Corrections, where a later row replaced an earlier one: {count:,}.")
        return notes


def load_readings(source: Any, options: TableOptions, known: Sequence[str] = ()) -> Readings:
    """The target, then `options.features`, then `known`."""
    take_in(store := ReadingStore(), source, options, known)
    return Readings(store, options)


class Survey(NamedTuple):
    header: list[str]
    sites: list[str]
    clock: Clock
    rounds: int
    rows: int


def survey(source: Any, options: TableOptions, forecast: bool = False) -> Survey:
    """A table's values have no say in these. A `forecast`'s clock takes each row as a reading.

    Its series are kept apart as in a store. That refusal is told only to whoever has the table.
    """
    options = dataclasses.replace(options, lags=(), fill=())
    with open_database() as database:
        staging = stage(database, as_inputs(as_sources(source)), options, blind=True)
        placement, clock = place_rows(staging, read_times(staging), None), Clock()
        pager, rounds, rows = Pager(staging, placement), placement.rounds, 0
        store = ReadingStore(Catalogue(sites=placement.sites, times=placement.times))
        if options.time and not rounds:
            Tally(pager).require_usable()
        repeats, agents = Repeats(staging, len(placement.sites)), np.arange(len(placement.sites))
        for page in pager.rows():
            rows += len(page.places["agent"])
            if options.time:
                found, lines = in_order(page, [str(pager.plan.target)], agents)
                store.add(
                    found._replace(values=np.zeros((len(lines), 1))), 0 * lines, several=False
                )
                if forecast:
                    repeats.add(found, lines)
        repeats.judge(new=True)
    if options.time:
        timeline = Timeline(store, *Timeline(store).span())
        if forecast:
            clock = timeline.clock(options.every)
        else:
            first = float(timeline.first.min())
            clock = Clock.through(placement.times, first, timeline.usual, options.every)
        rounds = int(timeline.steps(clock).max())
    sites = TableSites(placement.sites, staging.wide.columns if staging.wide else ())
    return Survey(list(staging.layouts[0].header), sites, clock, rounds, rows)
