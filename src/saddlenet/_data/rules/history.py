"""Lags and filled cells: what a row takes from its site's earlier rows.

A table's pages and a live agent's single rows both go through `History.look_back`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property

import numpy as np

from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.rules.cells import are_blank, blank_for
from saddlenet._data.rules.lengths import HOUR, Length
from saddlenet._data.rules.schema import Column


@dataclass(frozen=True)
class RowColumns:
    """Rows as columns. Without times, instants and moments are NaN."""

    owner: Ints  # whose series each row is in
    instant: Floats
    moment: Floats  # the start of its bin, or else the instant
    answered: Array  # whether it has a target
    values: dict[str, Array]

    def __len__(self) -> int:
        return len(self.owner)

    def take(self, rows: Array) -> "RowColumns":
        values = {name: cells[rows] for name, cells in self.values.items()}
        times = self.instant[rows], self.moment[rows]
        return RowColumns(self.owner[rows], *times, self.answered[rows], values)

    def then(self, later: "RowColumns") -> "RowColumns":
        return RowColumns(
            np.append(self.owner, later.owner),
            np.append(self.instant, later.instant),
            np.append(self.moment, later.moment),
            np.append(self.answered, later.answered),
            {name: np.append(cells, later.values[name]) for name, cells in self.values.items()},
        )


@dataclass(frozen=True)
class LookBack:
    cells: dict[Column, Array]  # for each new row
    filled: dict[Column, Array]  # whether a cell was carried forward
    gaps: Floats  # the time since the site's row before, or NaN
    held: RowColumns  # what later rows will need


@dataclass(frozen=True)
class History:
    features: Sequence[Column]  # those that look back
    zone: tzinfo = UTC
    bins: Length | None = None
    moment_of: Callable[[Floats], Floats] = np.asarray
    slack: int = 0  # more rows to hold, where they may come out of order

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(feature.name for feature in self.features))

    def look_back(self, held: RowColumns | None, new: RowColumns) -> LookBack:
        """Each site's new rows are in time order and after its held ones, unless there is slack."""
        rows = held.then(new) if held else new
        narrow = rows.owner.astype(np.uint16) if rows.owner.max() < 2**16 else rows.owner
        order = np.argsort(rows.instant if self.slack else narrow, kind="stable")
        # The new rows are worked on in the timeline's order, which keeps its searches in the cache.
        line, is_new = _Timeline(rows.take(order)), order >= len(rows) - len(new)
        own, back = np.flatnonzero(is_new), np.empty(len(new), np.intp)
        back[order[own] - (len(rows) - len(new))] = np.arange(len(new))
        cells, filled = dict[Column, Array](), dict[Column, Array]()
        for feature in self.features:
            values, carried = self._cells(line, own, feature)
            cells[feature] = values[back]
            filled |= {feature: carried[back]} if feature.fill else {}
        since = line.rows.instant[own] - line.rows.instant[own - 1]
        gaps = np.where(own > line.first[own], since, np.nan)
        return LookBack(cells, filled, gaps[back], line.rows.take(self._still_needed(line)))

    def _cells(self, line: "_Timeline", own: Ints, feature: Column) -> tuple[Array, Array]:
        rows, first = line.rows, line.first[own]
        place, wanted, exact = own, rows.moment[own], np.ones(len(own), bool)
        if feature.lag:
            back = line.position[own] - feature.lag
            place = np.where(back >= 0, line.counted[np.maximum(back, 0)], -1)
            wanted = rows.moment[place]
        elif span := feature.span_length:
            earlier = self.moment_of(self._before(line.moments, span))
            earlier[earlier >= line.moments] = -np.inf  # a lag never reads its own bin
            place, wanted = line.last_row(own, earlier), earlier[line.ranks[own]]
            exact = rows.moment[place] == wanted
        values = rows.values[feature.name]
        source = place if feature.lag and not feature.fill else line.last_known(feature.name)[place]
        found = exact & (rows.moment[source] == wanted if feature.span_length else source == place)
        carried = np.zeros(len(own), bool)
        if (fill := feature.fill_length) and fill.unit:
            times, which = np.unique(np.maximum(wanted, -1e17), return_inverse=True)
            carried = rows.moment[source] >= self._before(times, fill)[which]
        elif fill:
            carried = exact & (line.position[place] - line.position[source] <= fill.size)
        known = (place >= first) & (source >= first)
        cells = np.where(known & (found | carried), values[source], blank_for(values))
        return cells, known & carried & ~found

    def _before(self, moments: Floats, span: Length) -> Array:
        """Hours are as they pass. Days, and steps between long bins, follow the wall clock."""
        wall = span.in_days or bool(self.bins and self.bins.bins_by_wall)
        return np.asarray(span.after(moments, -1, self.zone if wall else UTC))

    def _still_needed(self, line: "_Timeline") -> Array:
        lengths = [(f.span_length, f.fill_length) for f in self.features]
        reach = max(sum(length.micros for length in pair if length) for pair in lengths)
        more = max((int(fill.size) for _, fill in lengths if fill and not fill.unit), default=0)
        depth = max(feature.lag for feature in self.features) + self.slack
        starts = line.starts
        stops = np.append(starts[1:], len(line.rows))
        oldest = line.counted[np.maximum(line.position[stops - 1] - depth, 0)]
        oldest = np.maximum(starts, oldest)
        if reach:
            reach = 1.1 * reach + 2 * HOUR + (self.bins.micros if self.bins else 0)
            oldest = np.maximum(starts, line.last_row(oldest, line.moments - reach))
        horizon = np.repeat(line.position[oldest] - more, stops - starts)
        return line.counted[line.position[line.counted] >= horizon[line.counted]]


class _Timeline:
    """Rows sorted by site, then by time."""

    def __init__(self, rows: RowColumns) -> None:
        self.rows, self._known = rows, dict[str, Ints]()
        opens = np.append(True, rows.owner[1:] != rows.owner[:-1])
        self.starts = np.flatnonzero(opens)
        self.first = np.repeat(self.starts, np.diff(self.starts, append=len(rows)))  # of its site
        # A row with no target is only a question if its time comes again. Lags do not count it.
        again = ~opens[1:] & (rows.instant[1:] == rows.instant[:-1])
        self.counted = self.position = np.arange(len(rows))
        if again.any():
            time, firsts = np.append(0, np.cumsum(~again)), np.flatnonzero(np.append(True, ~again))
            unanswered = np.bincount(time, rows.answered)[time] == 0
            counts = rows.answered | (unanswered & ~np.append(again, False))
            position = np.cumsum(counts) - counts
            self.counted = np.flatnonzero(counts)
            self.position = np.where(counts, position, position[firsts[time]])

    @cached_property
    def moments(self) -> Floats:
        return np.unique(self.rows.moment)

    @cached_property
    def ranks(self) -> Ints:
        return np.searchsorted(self.moments, self.rows.moment)

    @cached_property
    def _keys(self) -> Array:
        return self.first * len(self.moments) + self.ranks

    def last_row(self, own: Ints, earlier: Floats) -> Array:
        """For those rows, the site's last one up to what `earlier` gives for each of `moments`.

        Where the site has none, the place is before its first row.
        """
        ranks = np.searchsorted(self.moments, earlier, "right") - 1
        keys = self.first[own] * len(self.moments) + ranks[self.ranks[own]]
        return np.searchsorted(self._keys, keys, "right") - 1

    def last_known(self, name: str) -> Ints:
        """For each row, the last one so far that has that value, or −1."""
        if name not in self._known:
            places = np.where(are_blank(self.rows.values[name]), -1, np.arange(len(self.rows)))
            self._known[name] = np.maximum.accumulate(places)
        return self._known[name]
