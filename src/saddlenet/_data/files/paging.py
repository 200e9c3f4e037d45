"""The placed rows, some rounds at a time: as they were read, and as samples.

A `Pager` gives the values as the files have them. A run learns from a `CleanPager`, which first
screens each page for wild values, then joins the rows of a site and round under `--aggregate`, and
last adds the `--absent` ones. So scales, lags and measures all see the same values, and no logger's
code enters a sum.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from saddlenet._base.errors import listed, warn
from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.files.placing import Placement
from saddlenet._data.files.sources import RELEASE
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.cells import are_blank, blank_for, blank_invalid, to_text
from saddlenet._data.rules.clock import combine
from saddlenet._data.rules.history import History, RowColumns
from saddlenet._data.rules.layout import LATE
from saddlenet._data.rules.schema import OTHER_CLASS, Classes, Column, Features, Schema
from saddlenet._data.screen import Screen, bounds_of, without_codes

PAGE_NUMBERS = 500_000


@dataclass(frozen=True)
class RowPage:
    """Whole rounds, in the stream's order."""

    places: dict[str, Array]  # round, agent, instant, moment, file, line, late and turn
    values: dict[str, Array]  # by column. A missing one is NaN, or "" for text
    invalid: list[Array]  # for each valid range, the rows outside it
    wild: dict[str, Array] = field(default_factory=dict)  # by column, the rows whose value was
    changes: Counter[str] = field(default_factory=Counter)  # what cleaning did, for the census

    def take(self, rows: Ints) -> "RowPage":
        def taken(columns: dict[str, Array]) -> dict[str, Array]:
            return {name: cells[rows] for name, cells in columns.items()}

        invalid = [cells[rows] for cells in self.invalid]
        return RowPage(taken(self.places), taken(self.values), invalid, taken(self.wild))


@dataclass(frozen=True)
class SamplePage:
    rows: RowPage
    reason: Ints  # 0 for a usable row, or else a place in `Pager.reasons`
    y: Floats
    cells: list[Array]  # for each feature
    filled: dict[Column, Array]
    gaps: Floats | None  # where there are lags, the time since the site's row before


class Pager:
    """`screened` are the columns in which a page may mark values as wild."""

    def __init__(
        self,
        staging: Staging,
        placement: Placement,
        classes: Classes | None = None,
        screened: Sequence[str] = (),
    ) -> None:
        self.screened = screened
        self.staging, self.placement, self.classes = staging, placement, classes
        plan = self.plan = staging.plan
        self.reasons = ["", LATE, *(valid.reason for valid in plan.valid)]
        self.reasons += [f"absurd {name}" for name in screened]
        self.reasons += [Column(plan.target).absence, OTHER_CLASS] if plan.target else []
        self.reasons += [feature.absence for feature in plan.features]
        self._numbers = {site: agent for agent, site in enumerate(placement.sites)}
        series = staging.wide.sites if staging.wide else []
        self._wide_agents = [np.array([self._numbers[site] for site in own]) for own in series]
        self._held = 0  # rows of history. A page is no shorter, or they would be most of the work

    def rows(self) -> Iterator[RowPage]:
        (count,) = self.staging.database.row("SELECT count(*) FROM placed")
        start = 0
        while start < count:
            page, start = self._page(start) if start else self._first_page
            yield page

    @cached_property
    def _first_page(self) -> tuple[RowPage, int]:
        """It is kept, since the warm-up reads it several times."""
        return self._page(0)

    def _page(self, start: int) -> tuple[RowPage, int]:
        """The page from that placed row on, and where the next one starts."""
        database, plan, wide = self.staging.database, self.plan, self.staging.wide
        agents = self._wide_agents
        most = self.staging.pairs.most_in_a_row if self.staging.pairs else 0
        size = PAGE_NUMBERS // (most + len(plan.values) + len(plan.features) // 2 + 6)
        last = start + max(size, self._held) // max(map(len, agents), default=1)
        found = database.row(f"SELECT round FROM placed WHERE rowid = {last}")
        within = "".join(f" AND round <= {round_}" for round_ in found)
        places = database.columns(f"FROM placed WHERE rowid >= {start}{within}")
        stop = start + len(places["round"])
        if wide:
            places = self._spread(places, *wide.spread(places["file"], places["line"], agents))
        values = {name: places.pop(f"v{i}") for name, i in plan.values.items()}
        return RowPage(places, values, self._invalid(values, places["agent"])), stop

    @staticmethod
    def _spread(
        lines: dict[str, Array], rows: Ints, agents: Ints, values: Array
    ) -> dict[str, Array]:
        if (np.diff(lines["round"]) == 0).any():
            order = np.lexsort((agents, lines["round"][rows]))
            rows, agents, values = rows[order], agents[order], values[order]
        own = {"agent": agents, "v0": values}
        return {name: own[name] if name in own else cells[rows] for name, cells in lines.items()}

    def _invalid(self, values: dict[str, Array], agents: Ints) -> list[Array]:
        def at_site(site: str) -> Array:
            return np.asarray(agents == self._numbers.get(site, -1))

        return blank_invalid(self.plan.valid, values, self.plan.learned, at_site)

    def samples(self) -> Iterator[SamplePage]:
        plan, held = self.plan, None
        history = self.placement.history([f for f in plan.features if f.looks_back])
        for page in self.rows():
            cells = {feature: page.values[feature.name] for feature in plan.features}
            filled, gaps = {}, None
            if history.features:
                series, order = self._series(page, history)
                found = history.look_back(held, series)
                cells |= {feature: column[order] for feature, column in found.cells.items()}
                filled = {f: column[order] for f, column in found.filled.items()}
                gaps, held, self._held = found.gaps[order], found.held, len(found.held)
            y = self._targets(page)
            tests = [page.places["late"], *page.invalid]
            own = {f.name: column for f, column in cells.items() if not f.lagged}
            own |= {plan.target: y} if plan.target else {}
            for name in self.screened:  # a row that needs no such value, or has it filled, is kept
                tests.append(page.wild[name] & (name in own and np.isnan(own[name])))
            tests += [are_blank(page.values[plan.target]), np.isnan(y)] if plan.target else []
            tests += [are_blank(cells[feature]) for feature in plan.features]
            reason = np.zeros(len(y), np.int64)
            for code, rows in reversed(list(enumerate(tests, 1))):
                reason[rows] = code
            yield SamplePage(page, reason, y, [cells[f] for f in plan.features], filled, gaps)

    def _series(self, page: RowPage, history: History) -> tuple[RowColumns, Ints | slice]:
        """The page in the order of its series, and where each of its rows went."""
        places, dealt = page.places, bool(self.staging.options.agents)
        answered = np.ones(len(places["agent"]), bool)
        if self.plan.answer in page.values and not (dealt or self.staging.release == 1):
            answered = ~are_blank(page.values[self.plan.answer])
        values = {name: page.values[name] for name in history.names}
        owner = places["agent"] * (not dealt)  # dealt rows are one series
        series = RowColumns(owner, places["instant"], places["moment"], answered, values)
        if not dealt:
            return series, slice(None)
        order = np.lexsort((places["turn"], places["instant"]))
        return series.take(order), np.argsort(order)

    def _targets(self, page: RowPage) -> Array:
        if not self.plan.target:
            return np.zeros(len(page.places["round"]))
        cells = page.values[self.plan.target]
        if not self.classes and cells.dtype != object:
            return cells
        labels = cells.astype(object)
        labels[are_blank(cells)] = None
        read = self.classes.target if self.classes else float
        targets = {label: np.nan if label is None else read(label) for label in set(labels)}
        return np.array([targets[label] for label in labels], float)

    def encoded(self, page: SamplePage, schema: Schema) -> Iterator[tuple[Ints, Features]]:
        """The page's usable rows with their features, as many at a time as memory allows."""
        usable, pairs = np.flatnonzero(page.reason == 0), self.staging.pairs
        size = max(1, 2 * PAGE_NUMBERS // (1 if schema.sparse else schema.dimension))
        for start in range(0, len(usable), size):
            rows = usable[start : start + size]
            cells: Sequence[Array] = [column[rows] for column in page.cells]
            if pairs:
                yield rows, pairs.features(cells[0], cells[1], schema)
            else:
                yield rows, schema.encode(cells, len(rows))


_USUAL_SCALES = 3.0  # on either side of a stored mean: the range that new rows are first held to


class CleanPager(Pager):
    """The first `warmup` rounds, or a `known` schema, show the screen each column's usual range."""

    def __init__(
        self,
        staging: Staging,
        placement: Placement,
        classes: Classes | None = None,
        warmup: int = 0,
        known: Schema | None = None,
    ) -> None:
        plan = staging.plan
        names = [name for name in dict.fromkeys(plan.learned) if name not in plan.text]
        screens = not staging.pairs and staging.release == RELEASE
        super().__init__(staging, placement, classes, names * screens)
        self.warmup, self._known = warmup, known
        self._first_wild = ""
        self._bounds = bounds_of(self.screened, plan.valid)

    def rows(self) -> Iterator[RowPage]:
        self._first_wild = ""
        screen = self._new_screen() if self.screened and not self.staging.blind else None
        begun, start = np.full(len(self.placement.sites), self.placement.rounds), 0
        for page in super().rows():
            page = self._screen(page, screen) if self.screened else page
            page = self._aggregated(page) if self.staging.options.aggregate else page
            if not self.staging.options.absent:
                yield page
                continue
            np.minimum.at(begun, page.places["agent"], page.places["round"])
            stop = int(page.places["round"][-1]) + 1
            length = max(1, PAGE_NUMBERS // (8 + len(page.values)) // len(begun))
            for first in range(start, stop, length):
                yield self._with_absent(page, range(first, min(first + length, stop)), begun)
            start = stop

    def _screened_values(self, page: RowPage) -> Floats:
        return np.column_stack([page.values[name] for name in self.screened])

    def _new_screen(self) -> Screen:
        sites = len(self.placement.sites)
        screen = Screen(sites, len(self.screened), self._bounds)
        if known := self._known:
            own = {
                c.name: c for c in (*known.features, known.target) if (c.mean, c.scale) != (0, 1)
            }
            usual = [
                (own[n].mean, own[n].scale) if n in own else (np.nan, 0) for n in self.screened
            ]
            means, scales = np.transpose(usual)
            for end in (means - _USUAL_SCALES * scales, means + _USUAL_SCALES * scales):
                screen.preview(np.tile(end, (sites, 1)), np.arange(sites))
        for page in super().rows() if self.warmup else ():
            early = page.places["round"] < self.warmup
            screen.preview(self._screened_values(page)[early], page.places["agent"][early])
            if not early.all():
                break
        return screen

    def _screen(self, page: RowPage, screen: Screen | None) -> RowPage:
        """With no `screen`, each value is judged by itself, as a private one must be."""
        read, agents = self._screened_values(page), page.places["agent"]
        kept = screen.clean(read, agents) if screen else without_codes(read, self._bounds)
        wild, values = np.isnan(kept) & ~np.isnan(read), dict(page.values)
        found = dict(zip(self.screened, wild.T, strict=True))
        for column in np.flatnonzero(wild.any(axis=0)).tolist():
            values[self.screened[column]] = kept[:, column]
        changes = Counter({f"absurd {name}": int(rows.sum()) for name, rows in found.items()})
        if wild.any() and not self._first_wild:
            row, column = np.argwhere(wild)[0].tolist()
            self._first_wild = self._described(page, row, self.screened[column])
        return dataclasses.replace(page, values=values, wild=found, changes=+changes)

    def _described(self, page: RowPage, row: int, name: str) -> str:
        file, line, agent = (int(page.places[key][row]) for key in ("file", "line", "agent"))
        own = self.staging.wide and name == self.plan.answer
        return (
            f"{to_text(float(page.values[name][row]))} at {self.staging.locate(file, line)}, "
            f"column {self.placement.sites[agent] if own else name!r}"
        )

    def warn_of_wild(self, changes: Mapping[str, int]) -> None:
        counts = {name: changes.get(f"absurd {name}", 0) for name in self.screened}
        if names := [name for name, count in counts.items() if count]:
            warn(
                "Values far outside their column's usual range are read as missing: "
                f"{listed((f'{counts[name]:,} in {name}' for name in names), 5)}. The first is "
                f"{self._first_wild}. To keep them, give a range that holds them, as in --valid "
                f"'{names[0]}=LOW..HIGH'."
            )

    def _aggregated(self, page: RowPage) -> RowPage:
        """One row for each site and round, which stands where the last of them stood."""
        rounds, agents = page.places["round"], page.places["agent"]
        opens = np.append(True, (rounds[1:] != rounds[:-1]) | (agents[1:] != agents[:-1]))
        slots, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        joined = page.take(np.append(firsts[1:], len(slots)) - 1)
        for name, cells in page.values.items():
            if cells.dtype == object:
                known = ~are_blank(cells)
                joined.values[name][slots[known]] = cells[known]
            else:
                how = self.staging.options.aggregate
                how = "mean" if how == "sum" and name != self.plan.answer else how
                joined.values[name] = combine(slots, cells[:, None], how, len(firsts))[:, 0]
        return RowPage(
            joined.places | {"instant": joined.places["moment"]},
            joined.values,
            [np.logical_and.reduceat(rows, firsts) for rows in page.invalid],
            {name: np.logical_or.reduceat(rows, firsts) for name, rows in page.wild.items()},
            page.changes + Counter({"rows joined": len(slots) - len(firsts)}),
        )

    def _with_absent(self, page: RowPage, rounds: range, begun: Ints) -> RowPage:
        """Those rounds of the page. An added row has the target 0, no other value, and line 0."""
        first, stop = np.searchsorted(page.places["round"], [rounds.start, rounds.stop]).tolist()
        own = page.take(np.arange(first, stop))
        lacking = np.array(rounds)[:, None] >= begun
        lacking[own.places["round"] - rounds.start, own.places["agent"]] = False
        steps, agents = np.nonzero(lacking)
        moments = self.staging.database.columns(
            f"""SELECT DISTINCT moment FROM rounds
                WHERE round >= {rounds.start} AND round < {rounds.stop} ORDER BY moment"""
        )["moment"][steps]
        added = {
            "round": steps + rounds.start,
            "agent": agents,
            "instant": moments,
            "moment": moments,
        }

        def padded(cells: Array, value: object) -> Array:
            return np.concatenate(
                [cells, np.broadcast_to(np.array(value, cells.dtype), len(steps))]
            )

        answer = self.plan.answer
        whole = RowPage(
            {name: padded(cells, added.get(name, 0)) for name, cells in own.places.items()},
            {n: padded(c, 0.0 if n == answer else blank_for(c)) for n, c in own.values.items()},
            [padded(rows, False) for rows in own.invalid],
            {name: padded(rows, False) for name, rows in own.wild.items()},
        )
        changes = Counter({"absent rows read as 0": len(steps)})
        changes += page.changes if stop == len(page.places["round"]) else Counter()
        order = np.lexsort((whole.places["agent"], whole.places["round"]))
        return dataclasses.replace(whole.take(order), changes=changes)
