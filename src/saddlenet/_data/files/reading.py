"""A file's layout, and small tables read whole."""

import csv
import dataclasses
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from saddlenet._base.errors import InputError
from saddlenet._data.files.database import scratch_folder
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.sources import TableSource, copy_as_text
from saddlenet._data.rules.cells import CellRules, is_number
from saddlenet._data.rules.layout import (
    Head,
    find_head,
    is_caption,
    is_row,
    number_marks,
    records,
    trimmed,
    usual_width,
)

PARQUET_INDEX = "__index_level_0__"
_HEAD_SIZE = 2**18


_CAPTIONS = 5  # lines of units and the like, at most


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    header: list[str]
    header_row: int  # counted from 1, or 0 if there is none
    rules: CellRules
    head: Sequence[list[str]] = ()  # the file's first rows, from its top
    captions: int = 0  # lines below the header that are no rows

    @property
    def below(self) -> int:
        """How many lines stand above the first row."""
        return self.header_row + self.captions

    @property
    def first_rows(self) -> Sequence[list[str]]:
        return self.head[self.below :]

    def stacked_hint(self) -> str:
        """A sentence for a message, if several lines head the columns."""
        top = list(takewhile(lambda row: not any(map(is_number, row)), self.head))
        width = usual_width(self.head[len(top) :])[0]
        block = list(takewhile(bool, reversed(top)))[::-1]
        block = list(dropwhile(lambda row: len(row) < max(2, width / 2), block))
        if not 2 <= len(block) <= _CAPTIONS or len(top) == len(self.head):
            return ""
        names = [block[-1][0] or "index", *[""] * (width - 1)]
        for row in (row for row in block if row[1:]):
            for k in range(1, width):  # a merged cell's name stands in its first column only
                names[k] = f"{names[k]} {next(filter(None, row[k:0:-1]), '')}".strip()
        return (
            f"It has several header rows, lines {len(top) - len(block) + 1} to {len(top)}. Keep "
            f"one, or name the columns with --skip-lines {len(top)} --columns "
            f"{shlex.quote(','.join(names))}."
        )


def read_small_table(
    path: str | os.PathLike[str],
    options: TableOptions | None = None,
    from_top: bool = False,
    blind: bool = False,
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table that fits in memory, as unpadded text.

    Blank rows are left out, and short ones are filled with empty cells. With `from_top`, no
    header is looked for: the first row stands in its place, whatever it holds. A Parquet file's
    unnamed index is then its last column. `blind` is for private rows, as in `copy_as_text`.
    """
    source, options = TableSource(Path(path)), options or TableOptions()
    with scratch_folder() as folder:
        copy = folder / "copy"
        copy_as_text(source, options, copy, [PARQUET_INDEX] * from_top, blind=blind)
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
    rules = CellRules(options.missing, not_missing=options.not_missing)
    if source.typed:
        return TableLayout(",", list(options.columns) or head.rows[0], 1, rules, head.rows)
    captions = options.skip_lines or _count_captions(head, options.time)
    rows = head.rows[head.below + captions :]
    decimal, grouped = (".", False) if source.converted else number_marks(rows, head.delimiter)
    rules = dataclasses.replace(
        rules, decimal=options.decimal or decimal, grouped=grouped or bool(options.decimal)
    )
    return TableLayout(head.delimiter, head.header, head.below, rules, head.rows, captions)


def _count_captions(head: Head, time: Sequence[str]) -> int:
    """The lines below the header that have words where a time should be, and no number."""
    folded = [name.casefold() for name in time]
    places = [k for k, name in enumerate(head.header) if name.casefold() in folded]
    rows = head.rows[head.below :]
    lines = list(takewhile(lambda row: is_caption(row, places), rows))
    if len(lines) > _CAPTIONS or len(lines) == len(rows):
        return 0
    worded = (
        k + 1 for k, row in enumerate(lines) if any(row[at] for at in places if at < len(row))
    )
    return max(worded, default=0)


def require_fitting(layout: TableLayout, options: TableOptions, where: str) -> None:
    """Names that are too few for the rows would each be given to the wrong column."""
    header, width = layout.header, usual_width(layout.first_rows)[0]
    if not layout.first_rows:
        return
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
