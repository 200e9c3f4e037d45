"""Tables with many readings in a line, each made into one that the reader can stage.

A wide table has a column for each site. Those cells go to a file of their own, in `WideCells`. What
is left is a table of the times and the shared features, which is ordered like any other, and whose
rows are then spread over the sites.

A table with the times `Across` its header has a row for each site. It is written out again with a
row for each site and time.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from operator import itemgetter
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.files.database import JOINT, ArrayFile
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.plan import ColumnPlan
from saddlenet._data.files.reading import TableLayout, file_records
from saddlenet._data.rules.cells import CellRules, find_column, to_text
from saddlenet._data.rules.dates import ORDERS, read_date
from saddlenet._data.rules.layout import require_column, trimmed
from saddlenet._data.rules.schema import WIDE_TARGET


class WideCells:
    """The sites' cells in every line read so far. A class is kept as its place in `labels`."""

    def __init__(self, plan: ColumnPlan, ignored: Sequence[str], blind: bool) -> None:
        self._blind = blind
        self._shared = [name for name in dict.fromkeys(plan.needed) if name != WIDE_TARGET]
        self._ignored, self._classes = ignored, WIDE_TARGET in plan.text
        self._lagged = WIDE_TARGET in plan.numeric
        self._file = ArrayFile(np.float64)
        self._starts: list[int] = []
        self.sites: list[list[str]] = []  # of each input, sorted
        self.columns: list[str] = []  # all the sites, in the files' own order
        self.labels: dict[str, int] = {}

    def split_off(
        self, rows: Iterable[list[str]], layout: TableLayout, table: Path, where: str
    ) -> TableLayout:
        """Keep the sites' cells, and write the rest to `table`, row for row."""
        header, width = layout.header, len(layout.header)
        shared = [require_column(name, header, where) for name in self._shared]
        taken = {*shared, *(find_column(name, header, where) for name in self._ignored)}
        own = sorted(
            (i for i in range(width) if header[i] and i not in taken), key=header.__getitem__
        )
        names = [header[i] for i in own]
        if not names:
            raise InputError(f"{where} has no column left for a site, so it is not --wide.")
        find_column(Counter(names).most_common(1)[0][0], names, where)  # it refuses a repeated one
        self.sites.append(names)
        self.columns = list(dict.fromkeys([*self.columns, *(header[i] for i in sorted(own))]))
        self._starts.append(len(self._file))
        pick = itemgetter(*own, 0)  # one more, so that it gives a tuple
        slim = [*(header[i] for i in shared), WIDE_TARGET, "."]
        with open(table, "w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out, lineterminator="\n")
            for number, row in enumerate(rows, 1):
                values = np.full(len(own), math.nan)
                empty = not any(map(str.strip, row)) and not (self._blind and len(row) > 1)
                if number <= layout.header_row or empty:
                    line = [" "]
                elif len(row) == 1 < width or number <= layout.below:
                    line = ["x"]
                elif not self._blind and all(map(str.__eq__, map(to_text, row), header)):
                    line = slim if shared else [" "]
                else:
                    row += [""] * (width - len(row))
                    values, stray = self._values(pick(row)[:-1], names, layout.rules)
                    line = [*(row[i] for i in shared), stray, "0", "".join(row[width:])]
                    if line[-1].strip():  # its cells may stand in the wrong columns
                        values[:] = math.nan
                writer.writerow(line)
                self._file.append(values)
        return TableLayout(",", slim, layout.header_row, layout.rules)

    def _values(
        self, cells: Sequence[str], names: list[str], rules: CellRules
    ) -> tuple[Floats, str]:
        """The numbers, and the site and cell of the first that is text."""
        if self._classes:
            codes = {cell: self._code(rules.text(cell)) for cell in set(cells)}
            if not self._lagged:
                return np.array([codes[cell] for cell in cells], float), "0"
        values, stray = rules.numbers(cells)
        return values, "0" if stray is None else f"{names[stray]}{JOINT}{cells[stray]}"

    def _code(self, label: str | None) -> float:
        return math.nan if label is None else self.labels.setdefault(label, len(self.labels))

    def spread(self, files: Ints, lines: Ints, agents: Sequence[Ints]) -> tuple[Ints, Ints, Array]:
        """For each cell of those lines: which line it is in, its agent, and its value."""
        spans = []
        for file, line in zip(files.tolist(), lines.tolist(), strict=True):
            start = self._starts[file] + (line - 1) * len(agents[file])
            spans.append(self._file.read(start, start + len(agents[file])))
        values = np.concatenate(spans)
        if self._classes and not self._lagged:
            values = np.array([*self.labels, ""], object)[np.nan_to_num(values, nan=-1).astype(int)]
        rows = np.repeat(np.arange(len(spans)), list(map(len, spans)))
        return rows, np.concatenate([agents[file] for file in files.tolist()]), values


_TRIMMINGS = re.compile(r"^[XY](?=\d)| \[YR\d{4}\]$")  # of R, the FAO and the World Bank
_YEAR_FIRST = re.compile(r"(18|19|20|21)\d\d(\d\d){0,5}")
_COUNTED = re.compile(r"(\D{0,12})(\d{1,19}(?:\.\d{1,9})?)")
_EUROSTAT = re.compile(r"\\time(_period)?$", re.IGNORECASE)  # whose cells may end in flags


def is_time(text: str, pattern: str = "") -> bool:
    """Whether a header or a cell is a date, a period or a year."""
    if text.isdecimal() or not re.search(r"\d", text):
        return bool(_YEAR_FIRST.fullmatch(text))
    for form in (pattern,) if "%" in pattern else (*ORDERS, "%b-%y"):
        try:
            read_date(text, form, UTC)
        except ValueError:
            continue
        return True
    return False


def across_hint(header: Sequence[str]) -> str:
    """A sentence for a message, if most of a table's headers are times."""
    titles = [_TRIMMINGS.sub("", title) for title in header[:40]]
    times = [title for title in titles if is_time(title)]
    if len(times) < max(3, len(titles) / 2):
        return ""
    return (
        f"Its headers are times ({listed(times, 2)}). To read each row as one site, give --across, "
        "and no --wide, --time or --target."
    )


class Across:
    """`site` are the columns that name a site. By default, the first ones that tell rows apart."""

    def __init__(self, options: TableOptions) -> None:
        self._options, self.site = options, options.site
        self.rows: list[Ints] = []  # for each input, those that were written out
        self.widths: list[int] = []  # and the number of its times
        self.times: set[str] = set()  # their headers

    def split_off(self, copy: Path, layout: TableLayout, table: Path, where: str) -> TableLayout:
        """Write the long form of `copy` to `table`."""
        header, own = [layout.header[0] or "index", *layout.header[1:]], self._own_names()
        times = self._times(header, where)
        labels = [k for k, name in enumerate(header) if name and k not in times]
        labels = [k for k in labels if find_column(header[k], own) is None]
        flagged, rows, names = bool(_EUROSTAT.search(header[0])), [], []
        with open(table, "w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out, lineterminator="\n")
            for number, row in self._filled_rows(copy, layout, min(times)):
                cells = [row[k].partition(" ")[0] if flagged else row[k] for k in times]
                if self._options.absent:  # an empty cell is this layout's absent row
                    first = next((k for k, cell in enumerate(cells) if cell), len(cells))
                    cells[first:] = [cell or "0" for cell in cells[first:]]
                name, extra = tuple(row[k] for k in labels), row[len(header) :]
                readings = zip(times.values(), cells, strict=True)
                writer.writerows((time, cell, *name, *extra) for time, cell in readings)
                rows.append(number)
                names.append(name)
        self.site = self.site or self._naming([header[k] for k in labels], names, where)
        self.rows.append(np.array(rows, np.int64))
        self.widths.append(len(times))
        self.times.update(header[k] for k in times)
        return TableLayout(",", [*own, *(header[k] for k in labels)], 0, layout.rules)

    def _own_names(self) -> list[str]:
        return [self._options.time[0], str(self._options.target)]

    def _times(self, header: list[str], where: str) -> dict[int, str]:
        """The headers that are times, by place. Failing dates, those that count, as d_1 does."""
        named = {find_column(name, header) for name in (*self.site, *self._options.ignore)}
        titles = {k: _TRIMMINGS.sub("", title) for k, title in enumerate(header) if k not in named}
        form = self._options.date_format or ""
        dates = {k: title for k, title in titles.items() if is_time(title, form)}
        counts = {k: found for k, title in titles.items() if (found := _COUNTED.fullmatch(title))}
        prefix, count = max(
            Counter(found[1] for found in counts.values()).items(),
            key=lambda item: item[1],
            default=("", 0),
        )
        if count > max(1, len(dates)):
            return {k: found[2] for k, found in counts.items() if found[1] == prefix}
        if not dates:
            raise InputError(
                f"--across needs headers that are times, but {where} has: {listed(header, 8)}. "
                "If those are times, give their pattern with --date-format."
            )
        return dates

    @staticmethod
    def _filled_rows(
        copy: Path, layout: TableLayout, first: int
    ) -> Iterator[tuple[int, list[str]]]:
        """The rows that have a cell under a time. The others are notes, or sites with no data."""
        for number, (_, written) in enumerate(file_records(copy, layout.delimiter), 1):
            row = trimmed(written) if number > layout.below else []
            if len(row) > first and row != layout.header:
                yield number, row + [""] * (len(layout.header) - len(row))

    def _naming(
        self, labels: list[str], rows: list[tuple[str, ...]], where: str
    ) -> tuple[str, ...]:
        places = [
            k for k, name in enumerate(labels) if find_column(name, self._options.ignore) is None
        ]
        counted = [row[:1] for row in rows] == [(to_text(k),) for k in range(len(rows))]
        if labels[:1] == ["index"] and counted and len(places) > 1:
            del places[0]
        if not places:
            raise InputError(
                f"{where} has no column that names its rows' sites. Add one, and with --across "
                "give it to --site, not to --time."
            )
        for count in range(1, len(places) + 1):
            names = {tuple(row[k] for k in places[:count]) for row in rows}
            if len(names) == len(rows) and all(map(any, names)):
                break
        return tuple(labels[k] for k in places[:count])
