"""Writing CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TextIO

import msgspec
import numpy as np

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def as_text(cell: str) -> str:
    """`cell`, behind an apostrophe if a spreadsheet would run it as a formula."""
    runs = cell.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if runs else cell


def write_csv(
    path: str | os.PathLike[str] | TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    """Write UTF-8 CSV to a path or an open text stream. None and NaN become empty cells."""
    with (
        open(path, "w", encoding="utf-8", newline="")
        if isinstance(path, str | os.PathLike)
        else nullcontext(path)
    ) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def as_lines(columns: Mapping[str, Any], header: bool = True) -> str:
    """The same from arrays or lists, many times faster."""
    # msgspec writes all the cells as one JSON list. A mark that no UTF-8 has shows where lines end.
    rows, width = len(next(iter(columns.values()))), len(columns) + 1
    cells: list[Any] = [msgspec.Raw(b"\xff")] * (width * (rows + header))
    for place, (name, column) in enumerate(columns.items()):
        cells[place::width] = _cells([name] * header) + _cells(column)
    lines = (msgspec.json.encode(cells)[1:-1] + b",").replace(b",\xff,", b"\n")
    return lines.decode(errors="surrogatepass") if cells else ""


def _cells(column: Any) -> list[Any]:
    """Numbers that JSON spells as Python does, and the rest as they are to be written."""
    values: list[Any] = column.tolist() if isinstance(column, np.ndarray) else column
    if not isinstance(column, np.ndarray) or column.dtype == object or not len(column):
        spelled = {value: _raw(_quoted(_cell(value))) for value in set(values)}
        return list(map(spelled.__getitem__, values))
    size = np.abs(column)
    for place in np.flatnonzero(~((size >= 1e-4) & (size < 1e16) | (size == 0))):
        values[place] = _raw(repr(values[place]) if np.isfinite(size[place]) else "")
    return values


def _raw(text: str) -> msgspec.Raw:
    return msgspec.Raw(text.encode(errors="surrogatepass"))


def _quoted(value: object) -> str:
    text = "" if value is None else str(value)
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\n]', text) else text


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value.replace("\r", "\n"))  # csv would leave a lone \r unquoted
    return None if value != value else value
