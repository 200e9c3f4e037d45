"""The placed rows as a run learns from them.

Each page is first screened for wild values. Then the rows of one site and round are joined, where
`--aggregate` says so, and last, `--absent` adds a row for each step that has none. So scales, lags
and measures all see the same values, and no logger's code enters a sum.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from saddlenet._base.errors import listed, warn
from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.files.paging import PAGE_NUMBERS, Pager, RowPage
from saddlenet._data.files.placing import Placement
from saddlenet._data.files.sources import RELEASE
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.cells import to_text
from saddlenet._data.rules.clock import combine
from saddlenet._data.rules.schema import Classes, Schema
from saddlenet._data.rules.valid import are_blank, blank_for
from saddlenet._data.screen import Screen, bounds_of, without_codes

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
        for column in np.flatnonzero(wild.any(axis=0)):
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
            page.changes + Counter({"joined by --aggregate": len(slots) - len(firsts)}),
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
        changes = Counter({"absent, and read as 0": len(steps)})
        changes += page.changes if stop == len(page.places["round"]) else Counter()
        order = np.lexsort((whole.places["agent"], whole.places["round"]))
        return dataclasses.replace(whole.take(order), changes=changes)
