"""What a table holds: its columns, sites and rounds, and the rows that were skipped.

A `Tally` sees each page of rows once, and then gives the `Census` and warns of what is amiss in it.
"""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.storage import Header
from saddlenet._data.files.paging import Pager, SamplePage
from saddlenet._data.files.staging import FLAWS, Staging
from saddlenet._data.rules.cells import warn_of_lookalikes
from saddlenet._data.rules.layout import LATE, NOT_ROWS, TOO_MANY
from saddlenet._data.rules.lengths import Length
from saddlenet._data.rules.schema import Schema
from saddlenet._data.rules.times import NUMBER, TimeRules

LEFT_OUT = "site not in the network"


@dataclass(frozen=True)
class SiteCount:
    used: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by reason


@dataclass(frozen=True)
class ColumnFacts:
    name: str
    role: str  # target, feature, site, time or unused
    type: str | None = None  # number, text, class or date; None where it was not read
    mean: float | None = None
    scale: float | None = None
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Census:
    rounds: int
    warmup: int
    first_time: str | None
    last_time: str | None
    columns: tuple[ColumnFacts, ...]
    sites: dict[str, SiteCount]
    skipped_elsewhere: dict[str, int]  # by reason: lines that belong to none of `sites`
    filled: dict[str, int] = field(default_factory=dict)  # by feature: cells in the rows used
    changed: dict[str, int] = field(default_factory=dict)  # wild cells, and rows joined or added

    @property
    def rows_used(self) -> int:
        return sum(site.used for site in self.sites.values())

    @property
    def skipped(self) -> dict[str, int]:
        """All that was skipped, by reason, the commonest first."""
        total = Counter(self.skipped_elsewhere)
        for site in self.sites.values():
            total.update(site.skipped)
        return dict(total.most_common())

    @property
    def rows_skipped(self) -> int:
        return sum(self.skipped.values())

    @property
    def rows_late(self) -> int:
        return self.skipped.get(LATE, 0)

    @property
    def rows(self) -> int:
        """Rows of data, used or not. Blank and closing lines are skipped too, but are no rows."""
        return self.rows_used + sum(n for why, n in self.skipped.items() if why not in NOT_ROWS)

    def with_sites(self, names: Sequence[str]) -> "Census":
        sites = {name: self.sites.get(name) or SiteCount() for name in names}
        elsewhere = Counter(self.skipped_elsewhere)
        for name, site in self.sites.items():
            if name not in sites:
                elsewhere += Counter(site.skipped) + Counter({LEFT_OUT: site.used})
        return dataclasses.replace(self, sites=sites, skipped_elsewhere=dict(elsewhere))

    def to_json(self) -> Header:
        totals = ("rows", "rows_used", "rows_skipped", "rows_late", "skipped")
        values = {name: getattr(self, name) for name in totals} | dataclasses.asdict(self)
        values["columns"] = [
            {**column, "categories": None if (c := column["categories"]) is None else list(c)}
            for column in values["columns"]
        ]
        return values


Counts = dict[str | None, Counter[str]]  # by site, then by reason; "" is for the rows used
_LATE_CATEGORIES = 0.05  # of the rows
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_NO_SITE = re.compile(
    rf"(?i){_SAVED_INDEX.pattern}|index|year|quarter|month|week|day|(date|time|hour).?"
    r"(time|stamp|ending)?|minute|period|(grand )?total|sum|mean|average|jan(uary)?|q1"
)
_UNEVEN = 1.4  # times a site's shortest gap. Months, and days at a clock change, differ by less


class Tally:
    """Sees every page of a table once."""

    def __init__(self, pager: Pager) -> None:
        self._pager, sites = pager, len(pager.placement.sites)
        self._used = np.zeros(sites, np.int64)
        self._skipped: Counter[int] = Counter()  # by agent and reason
        self._filled: Counter[str] = Counter()
        self._changed: Counter[str] = Counter()
        self._others: Counter[str] = Counter()  # rows whose category the schema lacks
        self._shortest, self._longest = np.full(sites, np.inf), np.zeros(sites)
        self._usual_gap = 0.0

    def add(self, page: SamplePage, schema: Schema | None = None) -> None:
        agents, usable = page.rows.places["agent"], page.reason == 0
        self._used += np.bincount(agents[usable], minlength=len(self._used))
        keys = agents[~usable].astype(np.int64) * len(self._pager.reasons) + page.reason[~usable]
        self._skipped.update(keys.tolist())
        self._changed += page.rows.changes
        self._filled += {f.title: int((rows & usable).sum()) for f, rows in page.filled.items()}
        for feature, cells in zip(schema.features if schema else (), page.cells, strict=False):
            if feature.categories is not None:
                seen = Counter(cells[usable].tolist()).items()
                self._others[feature.name] += sum(n for c, n in seen if c not in feature.codes)
        if page.gaps is not None and (apart := page.gaps > 0).any():
            owners = agents[apart] * (not self._pager.staging.options.agents)
            np.minimum.at(self._shortest, owners, page.gaps[apart])
            np.maximum.at(self._longest, owners, page.gaps[apart])
            self._usual_gap = self._usual_gap or float(
                np.quantile(page.gaps[apart], 0.5, method="lower")
            )

    def _counts(self) -> Counts:
        sites, reasons = self._pager.placement.sites, self._pager.reasons
        counts: Counts = defaultdict(Counter)
        for agent in np.flatnonzero(self._used).tolist():
            counts[sites[agent]][""] = int(self._used[agent])
        for key, rows in sorted(self._skipped.items()):
            counts[sites[key // len(reasons)]][reasons[key % len(reasons)]] += rows
        return _with_flawed_rows(self._pager.staging, set(sites), counts)

    def require_usable(self) -> None:
        if not self._used.any():
            _refuse(self._pager.staging, self._counts())

    def census(self, schema: Schema, new: bool) -> Census:
        """A `new` table must have a usable row, and is warned about."""
        staging, placement = self._pager.staging, self._pager.placement
        if new:
            self.require_usable()
        counts, span = self._counts(), list[str | None]([None, None])
        if staging.plan.time:
            ends = staging.database.row("SELECT min(instant), max(instant) FROM placed")
            span[:] = placement.times.spell(np.array(ends))
        sites = {}
        for name in placement.sites:
            skipped = dict(counts[name].most_common()) if name in counts else {}
            sites[name] = SiteCount(skipped.pop("", 0), skipped)
        columns = tuple(_describe(staging, schema, placement.times))
        rest = dict(counts.get(None, {})), dict(self._filled), dict(self._changed)
        census = Census(placement.rounds, schema.warmup, span[0], span[1], columns, sites, *rest)
        if new:
            self._warn_of_late_categories()
            self._warn_of_uneven_rows(schema)
            _warn_of_gaps(census)
            _warn_of_stray_columns(staging, census)
        return census

    def _warn_of_late_categories(self) -> None:
        for name, rows in self._others.items():
            if (share := rows / self._used.sum()) >= _LATE_CATEGORIES:
                stated = any(f.name == name and f.categories for f in self._pager.plan.features)
                cause, remedy = "the warm-up never saw", "Give a longer --warmup"
                if stated:
                    cause, remedy = "is not among those given", "State them all in --categorical"
                warn(
                    f"In {share:.0%} of the rows, column {name!r} has a category that {cause}, "
                    f"and those share one weight. {remedy}, or --ignore the column."
                )

    def _warn_of_uneven_rows(self, schema: Schema) -> None:
        placement, lags = self._pager.placement, [f for f in schema.features if f.lag]
        uneven = np.flatnonzero(self._longest > _UNEVEN * self._shortest)
        if not (lags and len(uneven)) or NUMBER in placement.times.parts[1:]:
            return
        remedy = "Give each absent time a row with empty cells."
        if placement.times.dated:
            bins, step = placement.bins, Length.near(self._usual_gap)
            step = bins if bins and bins.micros < _UNEVEN * step.micros else step
            spans = (
                f"{f.name}:" * (f.name != schema.target.name)
                + str(Length(f.lag * step.size, step.unit))
                for f in lags[:8]
            )
            remedy = f"To lag by time, give --lags {','.join(spans)}{',...' * (len(lags) > 8)}."
        whose = listed((placement.sites[i] for i in uneven), 3)
        whose = "the table" if self._pager.staging.options.agents else whose
        warn(
            f"The rows of {whose} are not evenly spaced "
            f"in time, and a plain lag counts rows, so it reaches back by varying times. {remedy}"
        )


def _with_flawed_rows(staging: Staging, known: set[str], counts: Counts) -> Counts:
    database = staging.database
    flawed = database.rows(
        "SELECT flaw, file, site, count(*), min(line) FROM raw WHERE flaw > 0 "
        "GROUP BY ALL ORDER BY ALL"
    )
    only_site: dict[int, str] = {}
    if staging.options.agents or staging.wide:
        known = set()
    elif flawed:
        only_site.update(
            database.rows(
                "SELECT file, min(site) FROM raw WHERE flaw = 0 GROUP BY file "
                "HAVING min(site) = max(site)"
            )
        )
    for flaw, file, site, rows, _ in flawed:
        counts[site if site in known else only_site.get(file)][FLAWS[flaw]] += rows
    if long := [(f, line, n) for flaw, f, _, n, line in flawed if FLAWS[flaw] == TOO_MANY]:
        warn(
            f"Skipped {sum(n for *_, n in long):,} rows with more cells than the header, first at "
            f"{staging.locate(*min(long)[:2])}. Put quotes around cells that hold the delimiter."
        )
    return counts


def _refuse(staging: Staging, counts: Counts) -> NoReturn:
    total = sum(counts.values(), Counter[str]())
    where = listed((given.source.name for given in staging.inputs), 3)
    if set(total) <= set(NOT_ROWS):
        raise InputError(f"There is a header but no row in {where}.")
    reasons = listed((f"{why} ({rows:,})" for why, rows in total.most_common()), 5)
    remedy = "Mend those, or leave out a column that is mostly missing with --ignore."
    if any(f.span and total[f.absence] for f in staging.plan.features):
        remedy += " A lag by time needs a row at exactly that time, or in that round of --every."
    raise InputError(f"No row of {where} is usable. Skipped: {reasons}. {remedy}")


def _describe(staging: Staging, schema: Schema, times: TimeRules) -> list[ColumnFacts]:
    plan, target = staging.plan, schema.target
    facts = [
        ColumnFacts(target.name, "target", "class", categories=schema.labels)
        if schema.labels
        else ColumnFacts(target.name, "target", "number", target.mean, target.scale)
    ]
    if indices := schema.indices:
        return [
            *facts,
            ColumnFacts(f"{indices[0]} to {indices[-1]}", "feature", "number", 0.0, 1.0),
        ]
    for f in schema.features:
        facts.append(
            ColumnFacts(f.title, "feature", "number", f.mean, f.scale)
            if f.categories is None
            else ColumnFacts(f.title, "feature", "text", categories=f.categories)
        )
    facts += [ColumnFacts(name, "site", "text") for name in plan.site]
    facts += [ColumnFacts(name, "time", "date" if times.dated else "number") for name in plan.time]
    used = {"", *(fact.name.casefold() for fact in facts)}
    used |= {name.casefold() for name in staging.wide.sites[0]} if staging.wide else set()
    header = staging.header
    return facts + [ColumnFacts(name, "unused") for name in header if name.casefold() not in used]


def _warn_of_stray_columns(staging: Staging, census: Census) -> None:
    """Columns that were taken only because nothing else was said of them."""
    if staging.wide and (strays := [*filter(_NO_SITE.fullmatch, census.sites)]):
        warn(
            f"--wide reads these columns as sites: {listed(strays)}. If they are none, give them "
            "to --time or --ignore."
        )
    for feature in () if staging.options.features else staging.plan.features:
        if _SAVED_INDEX.fullmatch(feature.title):
            warn(
                f"Column {feature.name!r} looks like a saved index, and is read as a feature. "
                f"To leave it out, give --ignore {feature.name!r}."
            )


def _warn_of_gaps(census: Census) -> None:
    warn_of_lookalikes(census.sites, "sites")
    if idle := [name for name, site in census.sites.items() if not site.used]:
        warn(
            f"{len(idle):,} of {len(census.sites):,} sites have no usable row, and will only "
            f"relay messages ({listed(idle, 5)})."
        )
    if census.rows_used < census.rows / 2:
        why, rows = next(iter(census.skipped.items()))
        warn(
            f"Only {census.rows_used:,} of {census.rows:,} rows are usable. The commonest "
            f"reason: {why} ({rows:,} rows)."
        )
