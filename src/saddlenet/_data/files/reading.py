"""A file's layout, and small tables read whole."""

import csv
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from saddlenet._base.errors import InputError
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.scratch import scratch_folder
from saddlenet._data.files.sources import TableSource, copy_as_text
from saddlenet._data.rules.cells import CellRules
from saddlenet._data.rules.layout import (
    find_head,
    is_row,
    number_marks,
    records,
    trimmed,
    usual_width,
)

PARQUET_INDEX = "__index_level_0__"
_HEAD_SIZE = 2**18


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    header: list[str]
    header_row: int  # counted from 1, or 0 if there is none
    rules: CellRules
    usual_width: int = 0  # of the first rows


def read_small_table(
    path: str | os.PathLike[str], options: TableOptions | None = None, from_top: bool = False
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table that fits in memory, as unpadded text.

    Blank rows are left out, and short ones are filled with empty cells. With `from_top`, no
    header is looked for: the first row stands in its place, whatever it holds. A Parquet file's
    unnamed index is then its last column.
    """
    source, options = TableSource(Path(path)), options or TableOptions()
    with scratch_folder() as folder:
        copy = folder / "copy"
        copy_as_text(source, options, copy, [PARQUET_INDEX] * from_top)
        layout = find_layout(source, copy, options)
        require_closed_quotes(copy, layout.delimiter, source.name)
        start = 0 if from_top else max(0, layout.header_row - 1)
        below = (
            trimmed(row) for _, row in islice(file_records(copy, layout.delimiter), start, None)
        )
        header, *rows = filter(is_row, below if layout.header_row else [layout.header, *below])
    return header, [row + [""] * (len(header) - len(row)) for row in rows]


def file_records(copy: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    with open(copy, encoding="utf-8", newline="") as file:
        yield from records(file, delimiter)


def require_closed_quotes(copy: Path, delimiter: str, name: str) -> None:
    """A quote that is left open would swallow the rows below it."""
    with open(copy, encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > line:
                    raise InputError(
                        f'{name}, line {line}: a quote (") opens and does not close. '
                        "Close it or remove it."
                    ) from None


def find_layout(
    source: TableSource, copy: Path, options: TableOptions, names: Sequence[str] = ()
) -> TableLayout:
    with open(copy, encoding="utf-8") as file:
        text = file.read(_HEAD_SIZE) + file.readline()
    head = find_head(text, names, "," if source.converted else options.delimiter, options.columns)
    if not any(map(is_row, head.rows)):
        raise InputError(f"{source.name} is empty. A table needs a header and some rows.")
    if source.typed:
        return TableLayout(
            ",", list(options.columns) or head.rows[0], 1, CellRules(options.missing)
        )
    rows = head.rows[head.below :]
    marks = (".", False) if source.converted else number_marks(rows, head.delimiter)
    rules = CellRules(options.missing, *((options.decimal, True) if options.decimal else marks))
    return TableLayout(head.delimiter, head.header, head.below, rules, usual_width(rows)[0])


def require_fitting(layout: TableLayout, options: TableOptions, where: str) -> None:
    """Names that are too few for the rows would each be given to the wrong column."""
    header, width = layout.header, layout.usual_width
    if options.columns and (width > len(header) or width == 1 < len(header)):
        remedy = "Name every column" if width > 1 else "Give the delimiter, as in --delimiter space"
        raise InputError(
            f"--columns has {len(header)} names, but the rows of {where} have {width} "
            f"cell{'s' * (width > 1)}. {remedy}."
        )
    if width == len(header) + 1 > 2:
        raise InputError(
            f"The header of {where} is one cell short of its rows. If their first cell is a row "
            f"name, as R writes it, give --columns {shlex.quote(','.join(['', *header]))}."
        )
