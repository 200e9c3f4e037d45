"""Tables that have a row for each site, with the times across their header.

Each is written out again with a row for each site and time, and is then read as any other.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.types import Ints
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.reading import TableLayout, file_records
from saddlenet._data.rules.cells import find_column, to_text
from saddlenet._data.rules.dates import ORDERS, read_date
from saddlenet._data.rules.layout import trimmed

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
