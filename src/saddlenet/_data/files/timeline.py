"""The clock that a store's readings keep: their step and its phase, their span, and closed times.

A `Timeline` goes through the readings once, and keeps their distinct times and a few figures for
each site. All that it finds follows from the set of readings, and not from the pieces that they
came in, so a resumed forecast has the clock of one run on all the rows.
"""

import dataclasses
from collections.abc import Iterator
from datetime import UTC
from typing import NamedTuple

import numpy as np

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.database import ArrayFile
from saddlenet._data.files.store import ReadingStore
from saddlenet._data.rules.clock import ALWAYS, Clock, OpenWeek
from saddlenet._data.rules.lengths import DAY, HOUR, Length, to_wall

IF_DATES = " If the numbers are dates, give their pattern with --date-format."
_GAP_ROWS = 200_000  # the first gaps, from which the usual one is taken
_PAGE = 100_000
_OFF_STEP = 0.25  # steps. A time further than this from its step does not lie on it
_FEW_OFF = 0.05  # of the readings
_FEW_SITES = 0.25  # of the sites
_EMPTY_STEPS = 100  # for each step that has a reading, at most
_OUTERMOST = 6  # times at each end that may be strays
_BY_CHANCE = 0.05  # that some open time of the week happens never to have a reading
_MOST_SPANS = 28  # of opening hours in a week. More are no timetable
_ROUND_LENGTHS = [n * unit for unit in (1e6, 60e6) for n in (1, 2, 5, 10, 15, 20, 30)]
_ROUND_LENGTHS += [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
_EARLIER_BINS = 21  # that show when a bin's last reading usually comes


class Times(NamedTuple):
    instants: Floats
    readings: Floats  # how many each has


def _usual_gap(gaps: Floats) -> float:
    """The commonest time between a site's rows or, where they jitter, about the middle one."""
    if not len(gaps):
        return 0.0
    distinct, counts = np.unique(gaps, return_counts=True)
    if counts.max() >= len(gaps) / 5:
        return float(f"{distinct[counts.argmax()]:.9g}")
    middle = float(np.median(gaps))
    unit = next((unit for unit in (DAY, HOUR, 60e6) if middle > 0.95 * unit), 1.0)
    return float(f"{middle / unit:.2g}") * unit


class Timeline:
    """Of the readings from the instant `low` to `high`."""

    def __init__(self, store: ReadingStore, low: float = -np.inf, high: float = np.inf) -> None:
        self._store, self._rules, sites = store, store.catalogue.times, len(store.catalogue.sites)
        self.first, self.last = np.full(sites, np.inf), np.full(sites, -np.inf)
        self.counts, self._shortest = np.zeros(sites, np.int64), np.full(sites, np.inf)
        self._times, self.blank = ArrayFile(np.float64, (2,)), 0  # rows with no target
        sample, wanted = np.zeros((2, 0)), max(_GAP_ROWS, 5 * sites)
        for rows in store.pages(low, high):
            instants, owners = rows.instants[rows.read], rows.sites[rows.read]
            self.blank += len(rows.sites) - len(owners)
            gaps = self._take(instants, owners)
            if sample.shape[1] < wanted:
                sample = np.hstack([sample, np.array([instants, gaps])[:, np.isfinite(gaps)]])
        until = sample[0, wanted - 1] if sample.shape[1] >= wanted else np.inf
        self._gaps = sample[1, sample[0] <= until]
        self.usual = _usual_gap(self._gaps)

    def _take(self, instants: Floats, owners: Ints) -> Floats:
        """Note these readings. Returns the time since each one's site had another, or infinity."""
        self._times.append(np.column_stack(np.unique(instants, return_counts=True)))
        order = np.argsort(owners.astype(np.min_scalar_type(len(self.last))), kind="stable")
        begins = np.diff(owners[order], prepend=-1) > 0
        before = np.where(begins, self.last[owners[order]], np.roll(instants[order], 1))
        gaps = np.empty(len(order))
        gaps[order] = instants[order] - before
        gaps[gaps == 0] = np.inf
        np.minimum.at(self._shortest, owners, gaps)
        np.minimum.at(self.first, owners, instants)
        np.maximum.at(self.last, owners, instants)
        self.counts += np.bincount(owners, minlength=len(self.counts))
        return gaps

    def _pages(self, start: int = 0, stop: int | None = None) -> Iterator[Times]:
        stop = len(self._times) if stop is None else stop
        for first in range(start, stop, _PAGE):
            yield Times(*self._times.read(first, min(first + _PAGE, stop)).T)

    def span(self) -> tuple[float, float]:
        """The first and the last time, less strays: one or two times far off from all the others.

        That is what a mistyped year looks like. Three times are a series that begins or goes on.
        """
        times, ends = len(self._times), [float(self.first.min()), float(self.last.max())]
        if times < 5:
            return ends[0], ends[1]
        outer, inner, before = min(_OUTERMOST, max(1, times // 6)), 0.0, np.inf
        for page in self._pages(outer, times - outer):
            inner, before = max(inner, np.diff(page.instants, prepend=before).max()), page[0][-1]
        step = self.usual or inner
        far = min(300 * DAY, max(60 * step, 90 * DAY)) if self._rules.dated else 60 * step
        if not self._rules.dated and 1800 < self._times.read(outer, outer + 1)[0, 0] < 2100:
            far = 8 * step  # they are years
        far = min(far, (_EMPTY_STEPS * times + 1000) * step)
        lone = 0.5 * self.counts.sum() / times  # a time with fewer readings is a few sites' only
        head, tail = self._times.read(0, outer + 1), self._times.read(times - outer - 1, times)
        for end, (instants, readings) in enumerate((head.T, tail[::-1].T)):
            kept = 0
            for k, gap in enumerate(np.abs(np.diff(instants))):
                least = far / 4 if readings[k] < lone else far
                if k - kept < 2 and gap > max(least, 3 * step, 2 * inner):
                    kept, ends[end] = k + 1, float(instants[k + 1])
        return ends[0], ends[1]

    def clock(self, every: str | None) -> Clock:
        """Bins of `every`, or else the step that the readings lie on."""
        if every:
            clock = self._with_closed(self._bins(every))
        elif found := self._regular():
            clock = found
            self._check_steps(clock)
        elif self._in_own_phases():
            clock = self._with_closed(self._bins(every := str(self._length(self._rounded))))
            warn(
                f"The readings are {every} apart, but not all in step with each other. Each counts "
                f"for the {every} that holds it, as with --every {every}."
            )
        else:
            raise self._irregular()
        if clock.round_at(self.last.max()) > _EMPTY_STEPS * len(self._times) + 1000:
            first, last = self._rules.spell(np.array([self.first.min(), self.last.max()]))
            raise InputError(
                f"The readings run from {first} to {last}, and over 99% of those steps of "
                f"{clock.every} have none. Give a longer --every, or correct the times."
                + IF_DATES
                * (not self._rules.dated)
            )
        return clock

    def _irregular(self) -> InputError:
        return InputError(
            f"The times lie on no regular step: a site's readings are usually "
            f"{self._length(self.usual)} apart, but many lie between such steps. Say how long "
            f"a step is, as in --every {self._bin_for(self.usual)}, and its rows are averaged."
            + " If the times are local, give their --timezone."
            * self._rules.zoned
        )

    def _bins(self, every: str) -> Clock:
        clock = Clock.through(self._rules, first := float(self.first.min()), 0.0, every)
        half_hours = clock.can_close and (to_wall(first, self._rules.zone) - first) % _size(clock)
        by_wall = half_hours and not clock.length.bins_by_wall  # as hours in India must be
        return dataclasses.replace(clock, open=ALWAYS) if by_wall else clock

    def _in_own_phases(self) -> bool:
        """Whether each site by itself keeps to the usual gap."""
        steps = self._gaps / self._rounded
        alike = (np.abs(steps - np.maximum(steps.round(), 1)) < 0.05).mean() >= 1 - _FEW_OFF
        return bool(alike and not self._length(self.usual).months)

    def _regular(self) -> Clock | None:
        """At the usual gap or, where readings come now and then, at a shorter step."""
        for step in dict.fromkeys((self.usual, self._rounded)):
            if self._off_step(clock := self._through(step)) <= _FEW_OFF:
                return self._with_closed(clock)
        unit, shortest = HOUR if self._rules.dated else 1.0, float(f"{self._shortest.min():.9g}")
        shorter = (
            (shortest, 30 * DAY, DAY, HOUR, HOUR / 2) if self._rules.dated else (shortest, 1.0)
        )
        for step in () if self._in_own_phases() else shorter:
            if step < self.usual and self._off_step(clock := self._through(step)) <= _FEW_OFF:
                clock = self._with_closed(clock)
                if (step % unit == 0 and shortest <= 3 * step) or self._filled(clock) >= 0.2:
                    return clock
        return None

    @property
    def _rounded(self) -> float:
        """The usual gap, or a round length near it: a poll each hour may often take 61 minutes."""
        near = (each for each in _ROUND_LENGTHS if abs(self.usual / each - 1) < 0.1)
        return next(near, self.usual) if self._rules.dated else self.usual

    def _through(self, step: float) -> Clock:
        """A clock with that step, in the phase that most of the first readings have."""
        instants, readings = next(self._pages())
        clock = Clock.through(self._rules, float(instants[0]), step, None)
        if clock.length.months:
            alike = np.abs(self._gaps - step) <= HOUR
            if len(alike) < 4 or alike.mean() < 0.9 or step == 365 * DAY:
                anchored = [self._from(clock, each) for each in instants[:12]]
                return min(anchored, key=lambda each: np.count_nonzero(_offsets(each, instants)))
            clock = dataclasses.replace(clock, every=f"{round(step / DAY)}d", binned=False)
        if self._rules.timezone and HOUR < step < DAY and clock.can_close:
            by_wall = dataclasses.replace(clock, open=ALWAYS)  # as at 06:00 and 18:00 all year
            clock = min(clock, by_wall, key=lambda each: np.abs(_offsets(each, instants)).sum())
        offsets = _offsets(clock, instants)
        _, which = np.unique(offsets.round(6), return_inverse=True)
        shares = np.bincount(which, readings) / readings.sum()
        if shares.max() >= 0.5:
            return self._from(clock, instants[np.argmax(which == shares.argmax())])
        # They jitter: about whole steps if that is near, or else about their own mean.
        phase = np.angle(readings @ np.exp(2j * np.pi * offsets)) / (2 * np.pi)
        shift = (0.5 - phase - clock.length.count(instants[0], self._rules.zone)) % 1 - 0.5
        typical = instants[0] + (phase + shift * (abs(shift) < 0.1)) * step
        return self._from(clock, np.round(typical, -3 if self._rules.dated else 9))

    def _from(self, clock: Clock, typical: float) -> Clock:
        """With a step at that time, and its start at the step of the first reading."""

        def starting(instant: float) -> Clock:
            start = Clock.through(self._rules, float(instant), 1e6, None).start
            return dataclasses.replace(clock, start=start)

        return starting(starting(typical).moment_of(self.first.min()))

    def _off_step(self, clock: Clock) -> float:
        """The share of the readings that lie between steps, or in the step of the one before."""
        off = (n[np.abs(_offsets(clock, times)) > _OFF_STEP].sum() for times, n in self._pages())
        return float(max(sum(off) / self.counts.sum(), (self._gaps < _size(clock) / 2).mean()))

    def _filled(self, clock: Clock) -> float:
        """The share of the steps that have a reading, between each site's first and last."""
        begun = self.counts > 0
        spans = clock.round_at(self.last[begun]) - clock.round_at(self.first[begun]) + 1
        return float(self.counts.sum() / spans.sum())

    def _check_steps(self, clock: Clock) -> None:
        if share := self._off_step(clock):
            warn(
                f"About {round(share * self.counts.sum()):,} of the readings lie between steps of "
                f"{clock.every}. Each counts for the nearest step, whose rows are averaged. To "
                "choose the steps, give --every."
            )
        step, begun = _size(clock), self.counts >= 8
        gaps = np.where(begun, self._shortest, 0.0)
        spans = np.where(begun, self.last - self.first, 0.0)
        spans *= clock.week.is_open.mean() if clock.open else 1.0
        slower = (gaps > 1.9 * step) & (self.counts * gaps >= 0.7 * spans)
        slower &= self.counts < 0.7 * (self.steps(clock) - self.steps(clock, first=True) + 1)
        if slower.all():  # as on each month's third Friday
            raise self._irregular()
        if slower.any():
            names = listed((self._store.catalogue.sites[i] for i in np.flatnonzero(slower)), 3)
            longest = self._length(gaps[slower].max())
            mixed = (
                f"The sites do not share a step: some have a reading every {clock.every}, and "
                f"{names} only every {longest} or so. Give --every {longest} to average each "
                "site's readings over the longer step."
            )
            if slower.sum() >= _FEW_SITES * begun.sum():
                raise InputError(mixed)
            warn(f"{mixed} As it is, the steps between are gaps.")

    def _length(self, gap: float) -> Length:
        return Length.near(gap) if self._rules.dated else Length(gap)

    def _bin_for(self, gap: float) -> str:
        """A round length that holds a reading or more."""
        if not self._rules.dated:
            return f"{gap:.2g}"
        choices = ("1s", "1min", "10min", "1h", "1d", "1w", "1mo")
        return next((each for each in choices if Length.parse(each, "").micros >= 0.95 * gap), "1y")

    def _with_closed(self, clock: Clock) -> Clock:
        """Close the times of the week that never have a reading, unless chance explains that."""
        if not clock.can_close:
            return clock
        by_wall = dataclasses.replace(clock, open=ALWAYS)
        shape, week = by_wall.week.is_open.shape, by_wall.week.is_open.size
        seen, last = np.zeros(week, np.int64), -np.inf
        for page in self._pages():
            slots = np.unique(by_wall.slot_at(page.instants))
            seen += np.bincount((slots[slots > last] % week).astype(np.int64), minlength=week)
            if seen.all():
                return clock
            last = slots[-1]
        first, slots = by_wall.slot_at(self.first.min()), np.arange(week)
        chances = ((last - slots) // week - (first - 1 - slots) // week).reshape(shape)
        empty = (seen == 0).reshape(shape)
        missed = 1 - (seen.sum() + 1) / (chances[~empty].sum() + 2)
        weekly = week * missed**chances < _BY_CHANCE
        days, hours = empty.all(axis=1), empty.all(axis=0)
        missed = 1 - (seen.sum() + 1) / (chances[~days][:, ~hours].sum() + 2)
        daily = hours & (shape[1] * missed ** chances.sum(axis=0) < _BY_CHANCE)
        # A day's fullest slot shows how often a day has no reading.
        held, passed = seen.reshape(shape).max(axis=1), chances.min(axis=1)
        silent = 1 - (np.minimum(held, passed).sum() + 1) / (passed[~days].sum() + 2)
        closed = empty & (weekly | daily | (days & (7 * silent**passed < _BY_CHANCE))[:, None])
        if not closed.any() or np.diff(closed.ravel()).sum() > 2 * _MOST_SPANS:
            return clock
        return dataclasses.replace(clock, open=OpenWeek(~closed, by_wall.week.times).spans())

    def whole_steps(self, clock: Clock, silence_counts: bool) -> Ints:
        """For each site, the bins up to its last reading, less a last one that is not yet whole.

        A bin is not whole if its readings stop earlier than they usually do. With
        `silence_counts`, a site may have nothing to tell, so only all sites together show that.
        """
        steps = self.steps(clock)
        first = max(int(steps.max()) - 1 - _EARLIER_BINS, 0)
        latest = np.full((steps.max() - first, len(steps) + 1), np.nan)  # the last column is all's
        for rows in self._store.pages(clock.instant_at(first + 0.0), self.last.max()):
            rows = rows.take(rows.read)
            bins = steps_at(clock, rows.instants) - first
            np.fmax.at(latest, (bins[bins >= 0], rows.sites[bins >= 0]), rows.instants[bins >= 0])
        latest[:, -1] = np.fmax.reduce(latest, axis=1)
        starts = clock.instant_at(np.arange(first, steps.max()) + 1.0)
        zone = self._rules.zone if clock.length.bins_by_wall else UTC
        reach = latest - clock.length.after(starts, 1, zone)[:, None]  # from each bin's end
        own_last = (
            np.clip([*(steps - 1 - first), len(latest) - 1], 0, None),
            np.arange(len(reach.T)),
        )
        last, reach[own_last] = reach[own_last], np.nan
        low, quarter, upper = (_quantile(reach, share) for share in (0.1, 0.25, 0.75))
        gaps, spread = np.append(self._shortest, self.usual), 2 * (upper - quarter)
        early = last < low - spread - gaps / 2
        cut = np.append(early[:-1] & (spread <= gaps)[:-1] & (not silence_counts), False)
        if early[-1] or (last[-1] < _quantile(reach, 0.5)[-1] and self._expects_more(clock)):
            cut[:-1] |= steps == steps.max()
        latest[own_last] = np.nan
        before = np.where(np.isnan(latest), -first - 1, np.arange(len(latest))[:, None]).max(axis=0)
        return np.where(cut[:-1], first + before[:-1] + 1, steps)

    def _expects_more(self, bins: Clock) -> bool:
        """Whether the readings are regular, and the next is due within the last bin."""
        if not (self.usual and (own := self._regular()) and self._filled(own) >= 0.8):
            return False
        following = own.instant_at(own.round_at(last := self.last.max()) + 1)
        return bool(bins.slot_at(following) == bins.slot_at(last))

    def steps(self, clock: Clock, first: bool = False) -> Ints:
        """For each site, the steps up to and with its last reading, or its first. 0 for none."""
        steps, begun = np.zeros(len(self.counts), np.int64), self.counts > 0
        steps[begun] = steps_at(clock, (self.first if first else self.last)[begun]) + 1
        return steps


def steps_at(clock: Clock, instants: Floats) -> Ints:
    """Those instants' steps, from 0. A closed time has none, which is −1."""
    distinct, which = np.unique(instants, return_inverse=True)
    steps = np.where(clock.is_closed(distinct), -1, clock.round_at(distinct) - 1)
    return steps.astype(np.int64)[which]


def _size(clock: Clock) -> float:
    return clock.length.micros or clock.length.size


def _offsets(clock: Clock, instants: Floats) -> Floats:
    """How far each lies from its round's own time, in steps."""
    return np.asarray((instants - clock.moment_of(instants)) / _size(clock))


def _quantile(values: Floats, share: float) -> Floats:
    """Down each column, of the values that are not NaN."""
    places = (share * np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)).astype(np.int64)
    return np.asarray(np.sort(values, axis=0)[places, np.arange(len(places))])
