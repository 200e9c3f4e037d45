"""Finding the table in a text: its delimiter, its header, its decimal mark and its rows.

`find_head` looks at a text's first lines together, as for a file. A `LineReader` applies the same
rules to lines that come one at a time, as at a live site.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.limits import MAX_LINE_BYTES
from saddlenet._data.rules.cells import (
    SITE_JOINT,
    cell_of,
    find_column,
    grouped_pattern,
    is_number,
    site_columns,
    to_text,
)

# Why a line is no usable row.
BLANK, NO_ROW, REPEATED_HEADER = NOT_ROWS = "blank line", "line that is no row", "repeated header"
TOO_FEW, TOO_MANY = "too few cells", "too many cells"
NO_SITE, NO_TIME = "missing site", "missing time"
LATE = "late"
TOTAL = r'(?i)[" ]*(grand )?(totals?|sum)[:" ]*'

_DELIMITERS = "\t;|,"  # in a tie the comma loses, since it may be a decimal mark
_HEAD_ROWS = 200


@dataclass(frozen=True)
class Head:
    """A table's first rows."""

    delimiter: str
    rows: list[list[str]]
    header: list[str]
    below: int  # how many of the rows come before the first that may hold data
    named: int  # how many of the wanted names the header has


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    with suppress(csv.Error):  # a quote that stays open
        for row in reader:
            yield line, row
            line = reader.line_num + 1


def find_head(
    text: str, names: Collection[str], delimiter: str | None = None, columns: Sequence[str] = ()
) -> Head:
    """`names` are columns that the header should have. They tell it from a title.

    `columns` stand in for a header that is absent, or that lacks its first cell.
    """
    marks = delimiter or [mark for mark in _DELIMITERS if mark in text] or ","
    heads = {
        mark: [row for _, row in islice(records(io.StringIO(text), mark), _HEAD_ROWS)] or [[]]
        for mark in marks
    }
    wanted = {name.casefold() for name in names}

    def named(row: list[str]) -> int:
        index = ["index"] * (row[:1] == [""])
        return len(wanted.intersection([*map(str.casefold, row), *index]))

    mark = max(
        marks, key=lambda mark: (max(map(named, heads[mark])), *usual_width(heads[mark])[::-1])
    )
    rows = list(map(trimmed, heads[mark]))
    width = usual_width(rows)[0]

    def likeness(place: int) -> tuple[bool, int, bool]:
        row = rows[place]
        return is_row(row), named(row), sum(map(bool, row)) >= max(min(2, width), 0.7 * width)

    place = max(range(len(rows)), key=likeness)
    header, below = rows[place], place + 1
    if columns and not (2 * len(header) >= len(columns) and set(header) <= set(columns)):
        header, below = list(columns), 0
    elif columns and header == list(columns[1:]):
        header = list(columns)
    if "index" in wanted and header[:1] == [""] and find_column("index", header) is None:
        header = ["index", *header[1:]]  # as pandas saves it
    return Head(mark, rows, header, below, named(header))


def trimmed(row: list[str]) -> list[str]:
    cells = list(map(to_text, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_row(cells: list[str]) -> bool:
    return bool(cells) and not cells[0].startswith(("```", "sep="))


def is_caption(cells: Sequence[str], times: Sequence[int], blind: bool = False) -> bool:
    """Whether a line above the first row holds units or the like: it has no time and no number.

    `times` are the places of the time's columns. If `blind`, those cells alone decide.
    """
    timeless = not any(re.search(r"\d", cells[place]) for place in times if place < len(cells))
    return bool(times) and timeless and (blind or not any(map(is_number, cells)))


def require_column(name: str, header: Sequence[str], where: str, hint: str = "") -> int:
    place = find_column(name, header, where)
    if place is None:
        error = unknown(f"column in {where} named", name, filter(None, header))
        if len(header) == 1:
            mark = " space" * (" " in header[0])
            hint = f" If those are several columns, give --delimiter{mark}."
        if any(re.match(r"[-+]?\d", word) for word in " ".join(header).split()):
            hint += " If the file has no header, name its columns with --columns A,B,C."
        if header[:1] == [""]:
            hint = " Its first column has no name, and can be given as 'index'." + hint
        if "\0" in "".join(header):
            hint = " It may be UTF-16 text: try --encoding utf-16-le."
        raise InputError(f"{error}{hint}")
    return place


def usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def number_marks(rows: Iterable[list[str]], delimiter: str) -> tuple[str, bool]:
    """The decimal mark, and whether the other one is known to group thousands.

    1,234 could be either. Unless other cells settle it, it is later refused as text, with the
    option that does.
    """
    cells = {cell.lstrip("+-−") for row in rows for cell in row if not cell.isdecimal()}
    grouped, decimal = {}, {}
    for mark in ".,":
        grouped[mark] = set(filter(re.compile(grouped_pattern(mark)).fullmatch, cells))
        plain = re.compile(rf"\d*[{mark}]\d+([eE][-+]?\d+)?")
        decimal[mark] = {*filter(plain.fullmatch, cells), *(c for c in grouped[mark] if mark in c)}
    points, commas = decimal["."] - grouped[","], decimal[","] - grouped["."]
    if delimiter == ";":
        mark = "." if points and not commas else ","
    else:
        mark = "," if commas and not points else "."
    return mark, bool(grouped[mark]) and bool(points) != bool(commas)


UNREADABLE = "unreadable"
_TITLE_LINES = 200  # that may stand above the header


class LineError(InputError):
    def __init__(self, message: str, reason: str = UNREADABLE) -> None:
        super().__init__(message)
        self.reason = reason


class LineReader:
    """`optional` columns are read where the header has them, and so are those that `site` lists.

    `time` are the time's columns, among the `needed`. A reader that is `blind`, for a private site,
    lets only a line's count of cells and its time decide whether it is a row.
    """

    def __init__(
        self,
        where: str,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        *,
        site: str = "",
        time: Sequence[str] = (),
        blind: bool = False,
    ) -> None:
        self._where, self._needed, self._optional = where, needed, optional
        self._site, self._time, self._blind = site, time, blind
        self.delimiter = ""
        self.header: list[str] = []
        self._places: dict[str, int] = {}
        self._titles: list[Head] = []

    def use(self, header: list[str], delimiter: str) -> None:
        optional = [*self._optional, *self._site_columns(header)]
        names = [*self._needed, *(n for n in optional if find_column(n, header) is not None)]
        self._places = {name: require_column(name, header, self._where) for name in names}
        self.header, self.delimiter = header, delimiter

    def _site_columns(self, header: Iterable[str]) -> tuple[str, ...]:
        return site_columns([*filter(None, map(to_text, self._site.split(",")))], header)

    def site_of(self, cells: Mapping[str, object]) -> str | None:
        """The site that a row names, or None if it lacks those columns."""
        names = self._site_columns(map(to_text, cells))
        parts = [cell_of(cells, name, needed=False) for name in names]
        return SITE_JOINT.join(map(to_text, parts)) if parts and None not in parts else None

    def takes_as_head(self, text: str, delimiter: str, columns: Sequence[str] = ()) -> bool:
        """Whether a line above an input's first row is its header, a title or a line of units."""
        head = find_head(text, self._needed, delimiter, columns)
        if 2 * head.named > len(self._needed):
            self.use(head.header, head.delimiter)
            return head.below > 0 or self._is_caption(text)
        if self.header:  # the last input's holds, if this one brings none
            sparse = sum(map(bool, head.header)) < len(self._needed) / 2
            return (sparse and not self._blind) or self._is_caption(text)
        self._titles.append(head)
        if len(self._titles) > _TITLE_LINES:
            self.require_header()
        return True

    def _is_caption(self, text: str) -> bool:
        times = [self._places[name] for name in self._time]
        return is_caption(self._written(text), times, self._blind)

    def require_header(self) -> None:
        if self._titles and not self.header:
            head = max(self._titles, key=lambda head: (head.named, len(head.header)))
            self.use(head.header, head.delimiter)

    def _written(self, text: str) -> list[str]:
        _, written = next(records([text + "\n"], self.delimiter), (0, []))
        broken = not written or written[-1].endswith("\n")
        return text.split(self.delimiter) if broken and self._blind else written

    def cells(self, text: str) -> dict[str, str] | None:
        """None for a line that is no row."""
        written, width = self._written(text), len(self.header)
        cells = trimmed(written)
        if len(written) == 1 < width or not (self._blind or self._is_row(written, cells)):
            return None
        named = {name: cells[i] if i < len(cells) else "" for name, i in self._places.items()}
        telling = self._time if self._blind else named
        if telling and all(named[name] == self.header[self._places[name]] for name in telling):
            return None
        if len(cells) > width:  # its values may stand in the wrong columns
            keys = {*self._time, *self._site_columns(self.header)}
            return {name: cell * (name in keys) for name, cell in named.items()}
        return named

    def _is_row(self, written: list[str], cells: list[str]) -> bool:
        if not is_row(cells):
            return False
        if written[-1].endswith("\n"):
            raise LineError("A quote opens and does not close. Keep a row on one line.")
        if len(cells) > len(self.header):
            raise LineError("It has more cells than the header.", TOO_MANY)
        return not len(cells) == 1 < len(self.header) or bool(re.match("[-+.0-9]", cells[0]))


def libsvm_cells(text: str) -> dict[str, str] | None:
    if not (words := text.partition("#")[0].split()):
        return None
    if not all(":" in pair for pair in words[1:]):
        raise LineError("It is not a label followed by INDEX:VALUE pairs.")
    return dict(pair.split(":", 1) for pair in words[1:]) | {"label": words[0]}
