"""Frames, Parquet and workbooks as CSV, so that one reader and one set of rules serve them all."""

import csv
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._data.files.frames import write_frame, write_parquet
from saddlenet._data.files.options import TableOptions
from saddlenet._data.rules.cells import find_column, to_text

PARQUET = (".parquet", ".pq")
_HEAD_ROWS = 200


def write_as_csv(
    path: Path | None,
    frame: Any,
    options: TableOptions,
    names: Sequence[str],
    out: Path,
    as_release_1: bool,
) -> list[str]:
    """Returns the columns that the source declares as categories."""
    times = None if as_release_1 else options.time
    if path is None:
        return write_frame(frame, names, times, out)
    if path.suffix.lower() in PARQUET:
        return write_parquet(path, names, times, out)
    _write_sheet(path, options, names, out)
    return []


def _write_sheet(path: Path, options: TableOptions, names: Sequence[str], out: Path) -> None:
    def cell(value: object) -> str:
        mark = options.decimal if isinstance(value, float) else None
        return to_text(value).replace(".", mark or ".")

    with open(out, "w", encoding="utf-8", newline="") as file:
        rows = (map(cell, row) for row in _sheet_rows(path, options.sheet, names))
        csv.writer(file, lineterminator="\n").writerows(rows)


def _sheet_rows(path: Path, title: str | None, names: Sequence[str]) -> Iterator[Iterable[object]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose_sheet({s.title: s for s in book.worksheets}, path, title, names)
            width = 0
            for row in sheet.iter_rows(values_only=True):
                width = max(width, len(row))
                yield [*row, *[None] * (width - len(row))]
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl
        raise InputError(f"Could not read {path} as a workbook: {error}. Save it again.") from None


def _choose_sheet(
    sheets: dict[str, Any], path: Path, title: str | None, names: Sequence[str]
) -> Any:
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs store a wrong size
    if title is not None:
        if (place := find_column(title, list(map(to_text, sheets)))) is None:
            raise unknown(f"sheet in {path} named", title, sheets)
        return list(sheets.values())[place]
    heads = {
        title: {
            to_text(cell).casefold()
            for row in islice(sheet.iter_rows(values_only=True), _HEAD_ROWS)
            for cell in row
        }
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    filled = [title for title, cells in heads.items() if any(cells)]
    fitting = [title for title in filled if heads[title] >= set(map(str.casefold, names))] or filled
    if len(fitting) > 1:
        raise InputError(
            f"{path} has several sheets: {listed(fitting)}. Keep one or, for a file of data, "
            "choose one with --sheet."
        )
    return sheets[next(iter(fitting or sheets))]
