"""Wide tables: a column for each site.

The sites' cells go to a file of their own. What is left is a table of the times and the shared
features, which is ordered like any other, and whose rows are then spread over the sites.
"""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.array_file import ArrayFile
from saddlenet._data.files.database import JOINT
from saddlenet._data.files.plan import ColumnPlan
from saddlenet._data.files.reading import TableLayout
from saddlenet._data.rules.cells import CellRules, find_column, to_text
from saddlenet._data.rules.layout import require_column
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

    def spread(self, files: Ints, lines: Ints, agents: Sequence[Ints]) -> tuple[Ints, Ints, Any]:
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
