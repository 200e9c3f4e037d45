"""Finding the table in a text: its delimiter, its header and its decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.limits import MAX_LINE_BYTES
from saddlenet._data.rules.cells import find_column, grouped_pattern, is_number, to_text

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
