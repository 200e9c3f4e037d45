"""The placed rows, some rounds at a time: as they were read, and as samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.placing import Placement
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.history import History, Series
from saddlenet._data.rules.layout import LATE
from saddlenet._data.rules.schema import OTHER_CLASS, Classes, Column, Schema
from saddlenet._data.rules.valid import are_blank, blank_invalid

PAGE_NUMBERS = 500_000


@dataclass(frozen=True)
class RowPage:
    """Whole rounds, in the stream's order."""

    places: dict[str, Any]  # round, agent, instant, moment, file, line, late and turn
    values: dict[str, Any]  # by column. A missing one is NaN, or "" for text
    invalid: list[Any]  # for each valid range, the rows outside it
    wild: dict[str, Any] = field(default_factory=dict)  # by column, the rows whose value was
    changes: Counter[str] = field(default_factory=Counter)  # what cleaning did, for the census

    def take(self, rows: Ints) -> "RowPage":
        def taken(columns: dict[str, Any]) -> dict[str, Any]:
            return {name: cells[rows] for name, cells in columns.items()}

        invalid = [cells[rows] for cells in self.invalid]
        return RowPage(taken(self.places), taken(self.values), invalid, taken(self.wild))


@dataclass(frozen=True)
class SamplePage:
    rows: RowPage
    reason: Ints  # 0 for a usable row, or else a place in `Pager.reasons`
    y: Floats
    cells: list[Any]  # for each feature
    filled: dict[Column, Any]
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
        self._held = 0  # rows of history. A page is no shorter, or they would be most of the work

    def rows(self) -> Iterator[RowPage]:
        database, plan, wide = self.staging.database, self.plan, self.staging.wide
        agents = [np.array([self._numbers[s] for s in own]) for own in wide.sites] if wide else []
        most = self.staging.pairs.most_in_a_row if self.staging.pairs else 0
        size = PAGE_NUMBERS // (most + len(plan.values) + len(plan.features) // 2 + 6)
        (count,) = database.row("SELECT count(*) FROM placed")
        start = 0
        while start < count:
            lines = max(size, self._held) // max(map(len, agents), default=1)
            last = min(count - 1, start + lines)
            (round_,) = database.row(f"SELECT round FROM placed WHERE rowid = {last}")
            places = database.columns(f"FROM placed WHERE rowid >= {start} AND round <= {round_}")
            start += len(places["round"])
            if wide:
                places = self._spread(places, *wide.spread(places["file"], places["line"], agents))
            values = {name: places.pop(f"v{i}") for name, i in plan.values.items()}
            yield RowPage(places, values, self._invalid(values, places["agent"]))

    @staticmethod
    def _spread(lines: dict[str, Any], rows: Ints, agents: Ints, values: Any) -> dict[str, Any]:
        if (np.diff(lines["round"]) == 0).any():
            order = np.lexsort((agents, lines["round"][rows]))
            rows, agents, values = rows[order], agents[order], values[order]
        own = {"agent": agents, "v0": values}
        return {
            name: own.get(name) if name in own else cells[rows] for name, cells in lines.items()
        }

    def _invalid(self, values: dict[str, Any], agents: Ints) -> list[Any]:
        def at_site(site: str) -> Any:
            return agents == self._numbers.get(site, -1)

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

    def _series(self, page: RowPage, history: History) -> tuple[Series, Any]:
        """The page in the order of its series, and where each of its rows went."""
        places, dealt = page.places, bool(self.staging.options.agents)
        answered = np.ones(len(places["agent"]), bool)
        if self.plan.answer in page.values and not (dealt or self.staging.release == 1):
            answered = ~are_blank(page.values[self.plan.answer])
        values = {name: page.values[name] for name in history.names}
        owner = places["agent"] * (not dealt)  # dealt rows are one series
        series = Series(owner, places["instant"], places["moment"], answered, values)
        if not dealt:
            return series, slice(None)
        order = np.lexsort((places["turn"], places["instant"]))
        return series.take(order), np.argsort(order)

    def _targets(self, page: RowPage) -> Any:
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

    def encoded(self, page: SamplePage, schema: Schema) -> Iterator[tuple[Ints, Any]]:
        """The page's usable rows with their features, as many at a time as memory allows."""
        usable, pairs = np.flatnonzero(page.reason == 0), self.staging.pairs
        size = max(1, 2 * PAGE_NUMBERS // (1 if schema.sparse else schema.dimension))
        for start in range(0, len(usable), size):
            rows = usable[start : start + size]
            cells: Sequence[Any] = [column[rows] for column in page.cells]
            if pairs:
                yield rows, pairs.features(cells[0], cells[1], schema)
            else:
                yield rows, schema.encode(cells, len(rows))
