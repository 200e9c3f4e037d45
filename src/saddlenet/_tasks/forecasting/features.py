"""The columns from which the regressions correct the base forecast. Each kind is a `Feature`.

Every column is in the target's units, and is 0 where it has nothing to say. So a model of zeros
is the base forecast, and sites of any size can share one. To add a feature, write its class here
and name it in `features_for`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._data.rules.clock import Clock
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting import calendar
from saddlenet._tasks.forecasting.calendar import CYCLES, DAY
from saddlenet._tasks.forecasting.series import LONGEST_MEMORY, ROUNDING
from saddlenet._tasks.forecasting.state import Records, Ring, numbers_of, record

FURTHEST_OUT = 6.0  # deviations, for any column but the target
CALENDAR_SIZE = 0.4  # of a wave or the constant, so that the ridge holds them back the most
GROWTH, MOST_GROWTH = 0.02, 2.0  # of the level in a step of a month or more; at most so many errors


@dataclass(frozen=True)
class Picks:
    """What the features follow from. Horizons, seasons and lags count steps."""

    ahead: tuple[int, ...]
    seasons: tuple[int, ...] = ()
    lags: tuple[int, ...] = (1, 2, 3)  # 1 is the reading at the forecast's origin
    calendar: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    holidays: str = ""  # a country, or one with a subdivision as in DE-BY
    step_seconds: float | None = None  # None where times are plain numbers

    @property
    def season(self) -> int:
        """The shortest, which the smoothers follow, or 1."""
        return min(self.seasons, default=1)


@dataclass(frozen=True)
class Origins:
    """What the sites know in some rounds. The arrays are (rounds, sites, ...)."""

    first: int
    clock: Clock
    now: Records  # of `series.NOW`
    season_means: Floats
    columns: Floats  # the further columns, then the known ones


@dataclass(frozen=True)
class Target:
    """What they know then of the step that is `h` ahead."""

    h: int
    base: Floats
    ahead: Records  # of `series.AHEAD`
    known: Floats
    error: Floats  # the size that the base forecast's error should have

    @property
    def unshrunk(self) -> float:
        """A factor that undoes the ridge's growth with h, for columns that seldom overlap."""
        return math.sqrt(self.h)


class Feature(ABC):
    """Some columns of a row.

    Attributes:
        width: how many columns it has.
        memory: how many of a site's latest steps it keeps.
        entries: in how many of a horizon's samples it puts one reading, leaving aside the base
            forecast. A running mean puts it in all later ones, which privacy cannot allow.
        shared: whether the shared model has these columns too.
    """

    width: int
    memory = 0
    entries: float = math.inf
    shared = True

    def __init__(self, picks: Picks) -> None:
        self.picks = picks

    def start(self, sites: int) -> Arrays:
        """Make its state, and return that as arrays with a row for each site."""
        self._past = Ring(sites, self.memory)
        return {"past": self._past.kept} if self.memory else {}

    def take(self, origins: Origins) -> None:  # noqa: B027
        """Before any horizon's columns are made for these rounds."""

    @abstractmethod
    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        """Each is (rounds, sites). NaN, as from a step before the site's first, counts as 0."""

    def keep(self, origins: Origins) -> None:
        """After all horizons' columns are made."""
        if self.memory:
            self._past.keep(origins.first, origins.now["value"])

    def _back(self, origins: Origins, lag: int) -> Floats:
        return self._past.back(origins.first, origins.now["value"], lag)


class Smoothers(Feature):
    """The base forecast's parts, and the other views of level and trend that the site has."""

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        self.width = 7 + 2 * bool(picks.seasons)
        self._growth = GROWTH * min((picks.step_seconds or math.inf) / (30 * DAY), 1.0)

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        now, ahead, h = origins.now, target.ahead, target.h
        yield ahead["smoothed"] - target.base
        yield now["long_slope"] * (h - 1.0 + 1.0 / now["gain"])
        yield now["short_slope"] * h
        yield now["mean"] + ahead["seasonal"] - target.base
        yield now["residual"]
        # A rise carries on less from a high level, as in an epidemic.
        yield now["change"] * np.clip((now["value"] - now["mean"]) / now["deviation"], -3, 3) / 2
        # The constant. Amounts grow by a share of their level, which many errors may not reach.
        growth = np.where(now["floor"] == 0.0, self._growth * h * target.base, 0.0)
        yield np.clip(growth, CALENDAR_SIZE * target.error, MOST_GROWTH * target.error)
        if self.picks.seasons:
            yield ahead["seasonal"]
            yield ahead["phase_mean"] - target.base


class Lags(Feature):
    """The latest reading less the base forecast, and each earlier one less the latest."""

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        self.width = self.entries = len(picks.lags)
        self.memory = max(picks.lags) - 1

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        yield origins.now["value"] - target.base
        for lag in self.picks.lags[1:]:
            yield self._back(origins, lag - 1) - origins.now["value"]


class Seasons(Feature):
    """For each season: readings in the target's phase, the change since the origin's, and the mean.

    Last comes the step before that origin, in the first season. A longer season's columns come in
    by degrees, since its first few cycles would be fitted too well.
    """

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        self._phases = {m: 1 + (m != picks.season) for m in picks.seasons}
        self.width = sum(self._phases.values()) + 2 * len(self._phases) + 1
        self.memory = 1 + max(max(picks.ahead) + n * m for m, n in self._phases.items())

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        now, h, base = origins.now, target.h, target.base
        for s, (season, phases) in enumerate(self._phases.items()):
            back = whole_seasons(h, season)
            trust = np.minimum(now["age"] / (5 * season), 1.0) if s else 1.0
            for earlier in range(phases):
                yield trust * (self._back(origins, back + earlier * season - h) - base)
            yield trust * (self._back(origins, back) - now["value"])
            yield trust * (origins.season_means[..., s] - now["level"])
        back = whole_seasons(h, self.picks.seasons[0])
        yield self._back(origins, back + 1) - self._back(origins, back)


class Waves(Feature):
    """Three harmonics of each calendar cycle, and of each season that is none, at the target.

    A season of 12 steps or fewer has none, as its indices are soon known.
    """

    entries = 0

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        step = picks.step_seconds or 1.0
        cycles = [(CYCLES[name], round(CYCLES[name] / step), True) for name in picks.calendar]
        named = {calendar.steps_in(name, picks.step_seconds) for name in CYCLES}
        cycles += [(season, season, False) for season in picks.seasons if season not in named]
        self._waves = [
            (period / k, by_clock)
            for period, steps, by_clock in cycles
            if steps > 12 or steps not in picks.seasons
            for k in range(1, min(3, steps // 2) + 1)
        ]
        self.width = 2 * len(self._waves)

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        start, rounds = origins.first + target.h, len(origins.now)
        steps = np.arange(start, start + rounds, dtype=float)
        seconds = origins.clock.local_seconds(start, start + rounds) if self.picks.calendar else 0
        size = CALENDAR_SIZE * np.sqrt(target.error * origins.now["deviation"])
        for period, by_clock in self._waves:
            angles = 2 * math.pi * ((seconds if by_clock else steps) / period % 1)
            yield np.sin(angles)[:, None] * size
            yield np.cos(angles)[:, None] * size


class _FromEarlierYears(Feature):
    """Compares earlier readings with the median of the same time in the three weeks before them."""

    def keep(self, origins: Origins) -> None:
        self._past.keep(origins.first, origins.now["label"])

    def _anomaly(self, origins: Origins, days: Ints, h: int) -> Floats:
        """Their mean relative anomaly, so many days (rounds, n) before each target. 0 is none."""
        first, rounds, step = origins.first, len(days), self.picks.step_seconds or 0.0
        anomaly, weight = np.zeros((2, *origins.now.shape))
        oldest = max(first - self.memory, 0)
        seconds = origins.clock.local_seconds(oldest, first + rounds + h)
        amount = origins.now["floor"] == 0.0
        for back in days.T:
            used, readings = np.flatnonzero(back), []
            for weeks in range(4):
                wanted = seconds[first + h - oldest + used] - (back[used] + 7 * weeks) * DAY
                place = np.searchsorted(seconds, wanted + step / 2, "right") - 1
                steps, origin = oldest + place, first + used
                held = (place >= 0) & (origin - self.memory < steps) & (steps <= origin)
                held &= abs(seconds[place] - wanted) <= step / 2
                readings.append(
                    self._past.at(first, origins.now["label"], np.where(held, steps, -1))
                )
            usual = np.sort(readings[1:], axis=0)  # NaN comes last
            usual = np.where(np.isnan(usual[2]), np.fmax(usual[0], usual[1]), usual[1])
            found = ~np.isnan(readings[0] - usual)
            anomaly[used] += np.where(found, readings[0] - usual, 0.0)
            size = np.where(amount[used], abs(usual), 0.0) + 0.2 * origins.now["deviation"][used]
            weight[used] += np.where(found, size, 0.0)
        relative: Floats = np.clip(anomaly / weight, -FURTHEST_OUT, FURTHEST_OUT)
        return relative

    @staticmethod
    def _size(origins: Origins, target: Target) -> Floats:
        """What a relative anomaly is a share of. Only an amount's effects grow with its level."""
        level = np.where(origins.now["floor"] == 0.0, np.maximum(target.base, 0.0), 0.0)
        size: Floats = level + 0.2 * origins.now["deviation"]
        return size


class YearAgo(_FromEarlierYears):
    """For daily steps: how far the same weekday stood out, one and two years before the target."""

    width, memory, entries = 1, 2 * 364 + 22, 8

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        start, rounds = origins.first + target.h, len(origins.now)
        back = np.tile([364, 728], (rounds, 1))
        if region := self.picks.holidays:  # those days are left to `Holidays`
            days = (origins.clock.local_seconds(start, start + rounds) // DAY).astype(int)[:, None]
            back *= calendar.count_holidays(region, days - back, days - back + 1) == 0
            back *= calendar.count_holidays(region, days - 1, days + 2) == 0
        yield self._anomaly(origins, back, target.h) * self._size(origins, target)


class Holidays(_FromEarlierYears):
    """Holidays at, before and after the target, and what this one did to the site in other years.

    With daily steps the smoothers skip holidays, so that they echo in no later forecast.
    """

    width, entries = 8, 8 * calendar.PRECEDENTS

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        self._step = picks.step_seconds or DAY
        days = 366 * (calendar.PRECEDENTS if self._step >= DAY else 1) + 75
        self.memory = math.ceil(days * DAY / self._step) if 900 <= self._step <= 7 * DAY else 1

    @staticmethod
    def count(picks: Picks, clock: Clock, start: int, stop: int, shift: int = 0) -> Floats:
        """The holidays in each of these steps or, for shorter steps, its day. `shift` moves it."""
        seconds, step = clock.local_seconds(start, stop + 1), picks.step_seconds or DAY
        days = (seconds // DAY).astype(int)
        length = np.diff(days) if step > 1.5 * DAY else 1
        starts = days[:-1] + shift * length
        return calendar.count_holidays(picks.holidays, starts, starts + length).astype(float)

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        picks, clock, now, rounds = self.picks, origins.clock, origins.now, len(origins.now)
        start, boost = origins.first + target.h, 2.0 * target.unshrunk
        size = boost * self._size(origins, target)

        def count(first: int, shift: int = 0) -> Floats:
            return self.count(picks, clock, first, first + rounds, shift)[:, None]

        today = count(start)
        season_ago = count(start - whole_seasons(target.h, max(picks.seasons, default=1)))
        # A season has a holiday's usual effect already, if a step is longer than a day.
        yield (today - season_ago * (self._step > 1.5 * DAY)) * size
        yield season_ago * size * (self._step != DAY)
        yield count(start, 1) * size * (today == 0)
        yield count(start, -1) * size * (today == 0)
        # A holiday has no weekday's pattern.
        yield today * (target.base - now["level"]) * boost
        yield count(origins.first) * (now["label"] - now["value"] if self._step == DAY else size)
        days = (clock.local_seconds(start, start + rounds) // DAY).astype(int)
        found = [calendar.precedents(picks.holidays, day) for day in days.tolist()]
        alike, others = np.array(found).swapaxes(0, 1)
        effect = np.full(now.shape, np.nan)
        if self.memory > 1 and (alike.any() or others.any()):
            effect = self._anomaly(origins, alike, target.h)
            effect = np.where(np.isnan(effect), self._anomaly(origins, others, target.h), effect)
        yield effect * size * (today > 0)
        yield effect * size * (today == 0)


MOMENTS = record("count", "mean", "variance", "latest", "before")


class Columns(Feature):
    """Each further column's level and last change, and each known one's level and coming change.

    They are counted in the column's own deviations, and then in the target's.
    """

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        self._count = len(picks.features) + len(picks.known)
        self.width = 2 * self._count

    def start(self, sites: int) -> Arrays:
        self._moments = np.zeros((sites, self._count), MOMENTS)
        return {"moments": numbers_of(self._moments)}

    def take(self, origins: Origins) -> None:
        self._seen = np.empty(origins.columns.shape, MOMENTS)
        compiled(_follow_columns)(self._moments, origins.columns, self._seen)

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        for c in range(self._count):
            later, earlier = self._standardised(c, target)
            size = origins.now["deviation"]
            size = size * target.unshrunk if c >= len(self.picks.features) else size
            yield size * later
            yield size * (later - earlier)

    def _standardised(self, c: int, target: Target) -> tuple[Floats, Floats]:
        """At the target and the origin or, for a column that is not known, the last two steps."""
        seen, known = self._seen[..., c], c - len(self.picks.features)
        pair = seen["latest"], seen["before"]
        if known >= 0:
            coming = target.known[..., known]
            pair = np.where(np.isnan(coming), seen["latest"], coming), seen["latest"]
        spread = np.sqrt(seen["variance"])
        spread[spread <= ROUNDING**2 * abs(seen["mean"])] = np.nan
        later, earlier = (
            np.clip((x - seen["mean"]) / spread, -FURTHEST_OUT, FURTHEST_OUT) for x in pair
        )
        return later, earlier


class KnownCurves(Columns):
    """Ramps in each known column, at the target and the origin: the site's own curve."""

    shared = False
    RAMPS, WIDEST, REACH = 14, 84, 2.1  # for each column; columns in all; deviations each way

    def __init__(self, picks: Picks) -> None:
        super().__init__(picks)
        ramps = min(self.RAMPS, self.WIDEST // (2 * len(picks.known)))
        self._knots = np.linspace(-self.REACH, self.REACH, ramps + 1)
        self.width = 2 * ramps * len(picks.known) * (ramps > 2)

    def columns(self, origins: Origins, target: Target) -> Iterator[Floats]:
        size = target.unshrunk * origins.now["deviation"]
        for c in range(len(self.picks.features), self._count):
            pair = np.array(self._standardised(c, target))
            for low, high in pairwise(self._knots):
                rise = np.clip(pair, low, high) - np.clip(0.0, low, high)
                later, earlier = size * rise / (high - low)
                yield later
                yield later - earlier


def features_for(picks: Picks) -> list[Feature]:
    """In the order of their columns. The shared ones come first."""
    wanted: dict[Callable[[Picks], Feature], object] = {
        Smoothers: True,
        Lags: True,
        Seasons: picks.seasons,
        Waves: True,
        YearAgo: picks.step_seconds == DAY and "year" in picks.calendar,
        Holidays: picks.holidays,
        Columns: True,
        KnownCurves: picks.known,
    }
    features = [kind(picks) for kind, used in wanted.items() if used]
    return [feature for feature in features if feature.width]


def whole_seasons(h: int, season: int) -> int:
    """The fewest whole seasons that span h steps, in steps."""
    return -(-h // season) * season


def _follow_columns(moments: Records, values: Floats, out: Records) -> None:
    for r in range(len(values)):
        for site in range(values.shape[1]):
            for c in range(values.shape[2]):
                column, value = moments[site, c], values[r, site, c]
                column["before"] = column["latest"] if column["count"] else value
                if not math.isnan(value):
                    column["count"] += 1.0
                    share, gap = 1.0 / min(column["count"], LONGEST_MEMORY), value - column["mean"]
                    column["mean"] += share * gap
                    column["variance"] = (1.0 - share) * (column["variance"] + share * gap * gap)
                    column["latest"] = value
                out[r, site, c] = column
