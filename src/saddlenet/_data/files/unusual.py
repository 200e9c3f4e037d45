"""Naming readings that lie wildly outside their column's usual range, such as a stray 999999.

Distances from a column's median are counted by powers of two, for each site. A few readings that
lie beyond several empty powers are wild. A long tail leaves no such gap, and is not.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import warn
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.paging import Pager, RowPage
from saddlenet._data.rules.cells import to_text

_POWERS = 48  # counted around the usual distance
_GAP = 3  # empty powers, so a wild reading is at least 8 times as far out as any usual one
_VAST_GAP = 9  # which even a column of noughts and ones should not have
_FEW = 0.05  # of a site's readings; or up to half, if they are all one value
_LEAST_USUAL = 8
_LEAST_OF_A_SITE = 200  # with fewer readings for each, sites are counted together
_MOST_SERIES = 50_000
_NAMED_COLUMNS = 5


class UsualRange:
    """Of one column."""

    def __init__(self, first: Floats, sites: int) -> None:
        self.centre = float(np.quantile(first, 0.5, method="lower"))
        distances = np.abs(first[first != self.centre] / 2 - self.centre / 2)
        usual = np.quantile(distances, 0.25) if len(distances) else abs(self.centre) or 1.0
        self._lowest = int(np.frexp(usual)[1]) - _POWERS // 3
        self._counts = np.zeros((sites, _POWERS), np.int64)

    def powers(self, values: Floats) -> Ints:
        """−1 for a missing value, or one at the centre."""
        distances = np.abs(values / 2 - self.centre / 2)
        powers = np.clip(np.frexp(distances)[1] - self._lowest, 0, _POWERS - 1)
        return np.where(distances > 0, powers, -1)

    def add(self, values: Floats, sites: Ints) -> None:
        powers = self.powers(values)
        slots = (sites % len(self._counts) * _POWERS + powers)[powers >= 0]
        self._counts += np.bincount(slots, minlength=self._counts.size).reshape(-1, _POWERS)

    def limits(self, share: float) -> Ints:
        """For each site, the last power before a gap that at most that share lies beyond."""
        counts = self._counts
        below, total = counts.cumsum(axis=1), counts.sum(axis=1, keepdims=True)
        gap = below[:, _GAP:] == below[:, :-_GAP]
        below = below[:, :-_GAP]
        taken = np.cumsum(counts.any(axis=0))
        vast = np.append(taken[_VAST_GAP:], [-1] * _VAST_GAP) == taken
        varied = ((taken >= 3) | vast)[:-_GAP]  # a column of few values has gaps
        few = (below < total) & (total - below <= np.maximum(1, share * total))
        wild = gap & varied & few & (below >= _LEAST_USUAL)
        return np.where(wild.any(axis=1), wild.argmax(axis=1), _POWERS)


class WildWatch:
    """Sees every page of a table, and then warns."""

    def __init__(self, pager: Pager, names: Sequence[str]) -> None:
        self._pager, self._names = pager, names
        sites, rounds = len(pager.placement.sites), pager.placement.rounds
        apart = rounds >= _LEAST_OF_A_SITE and sites * len(names) <= _MOST_SERIES
        self._sites = sites if apart and not pager.staging.options.agents else 1
        self._ranges: dict[str, UsualRange] = {}

    def add(self, page: RowPage) -> None:
        for name in self._names:
            values = page.values[name]
            if name not in self._ranges and len(known := values[~np.isnan(values)]):
                self._ranges[name] = UsualRange(known, self._sites)
            if name in self._ranges:
                self._ranges[name].add(values, page.places["agent"])

    def warn(self) -> None:
        limits = {name: (r.limits(_FEW), r.limits(0.5)) for name, r in self._ranges.items()}
        limits = {name: pair for name, pair in limits.items() if pair[1].min() < _POWERS}
        found: dict[str, tuple[_Finding, _Finding]] = defaultdict(lambda: (_Finding(), _Finding()))
        for page in self._pager.rows() if limits else ():
            for name, pair in limits.items():
                powers = self._ranges[name].powers(page.values[name])
                for finding, limit in zip(found[name], pair, strict=True):
                    finding.add(page, name, powers > limit[page.places["agent"] % self._sites])
        chosen = {n: many if many.one_value else few for n, (few, many) in found.items()}
        for name in [name for name in chosen if chosen[name].count][:_NAMED_COLUMNS]:
            warn(self._note(name, chosen[name]))

    def _note(self, name: str, finding: "_Finding") -> str:
        staging, sites = self._pager.staging, self._pager.placement.sites
        file, line, agent, value = finding.first
        column = sites[agent] if staging.wide and name == staging.plan.target else name
        more = f", and so are {finding.count - 1:,} more" * (finding.count > 1)
        low, high = (f"{end:.6g}" for end in finding.usual)
        return (
            f"{staging.locate(file, line)}, column {column!r}: {to_text(value)} is far outside the "
            f"usual range, {low} to {high}{more}. It is learned from as it is. To skip such rows, "
            f"give --valid '{name}=LOW..HIGH', or name the value with --missing."
        )


class _Finding:
    def __init__(self) -> None:
        self.count, self._values = 0, set[float]()
        self.first: tuple[Any, ...] = ()  # its file, line, agent and value
        self.usual = np.inf, -np.inf

    @property
    def one_value(self) -> bool:
        return len(self._values) == 1

    def add(self, page: RowPage, name: str, wild: Any) -> None:
        values = page.values[name]
        usual = np.append(values[~wild], np.nan)
        self.usual = (
            np.fmin.reduce(usual, initial=self.usual[0]),
            np.fmax.reduce(usual, initial=self.usual[1]),
        )
        if len(rows := np.flatnonzero(wild)):
            place = [int(page.places[key][rows[0]]) for key in ("file", "line", "agent")]
            self.first = self.first or (*place, float(values[rows[0]]))
            self.count += len(rows)
            self._values = set(list(self._values | set(np.unique(values[rows])[:2]))[:2])
