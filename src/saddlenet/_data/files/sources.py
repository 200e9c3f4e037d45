"""Every kind of input as one kind of text: UTF-8 lines, in a private copy.

Frames, Parquet files and workbooks first become CSV, so that one reader and one set of rules serve
them all.
"""

import bz2
import csv
import glob
import gzip
import hashlib
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._base.limits import MAX_LINE_BYTES, in_bytes
from saddlenet._data.files.frames import Declared, write_frame, write_parquet
from saddlenet._data.files.options import TableOptions
from saddlenet._data.rules.cells import find_column, normalised, to_text

RELEASE = 3  # whose rules a table is read by; see Manifest
_BLOCK = 2**18
_HEAD_ROWS = 200
_PARQUET = (".parquet", ".pq")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".ods", ".numbers", ".zip", ".json", ".pkl", ".npy", ".feather")


@dataclass(frozen=True, eq=False)
class TableSource:
    """A file, or else a pandas or Polars frame."""

    path: Path | None
    frame: Any = None

    @property
    def name(self) -> str:
        """What messages call it."""
        return os.fsencode(self.path).decode(errors="replace") if self.path else "the frame"

    @property
    def stem(self) -> str:
        name = Path(self.name if self.path else "table")
        return to_text(Path(name.stem).stem if self.suffix in _OPENERS else name.stem)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""

    @property
    def typed(self) -> bool:
        """Whether it keeps its header apart, and has nothing in it but rows."""
        return self.path is None or self.suffix in _PARQUET

    @property
    def converted(self) -> bool:
        """Whether its copy is CSV that was written here."""
        return self.typed or self.suffix in _WORKBOOKS


def as_sources(source: object) -> list[TableSource]:
    items = source if isinstance(source, list | tuple | Iterator) else [source]
    sources = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            path = Path(item).expanduser()
            matches = [] if path.exists() else sorted(glob.glob(str(path)))
            sources += [TableSource(Path(name)) for name in matches] or [TableSource(path)]
        elif hasattr(item, "columns") and (hasattr(item, "to_csv") or hasattr(item, "write_csv")):
            sources.append(TableSource(None, item))
        else:
            raise InputError(
                f"A {type(item).__name__} is no table. Give a path, a list of paths, or a pandas "
                "or Polars DataFrame."
            )
    return sources


class Copied(NamedTuple):
    lines: int
    longest: int  # a bound on the bytes in a line
    declared: Declared


def copy_as_text(
    source: TableSource,
    options: TableOptions,
    copy: Path,
    names: Sequence[str],
    release: int = RELEASE,
    blind: bool = False,
) -> Copied:
    """`names` are columns that the table should have. They tell its sheet from a workbook's others.

    If `blind`, a byte that is no text only spoils its own cell.
    """
    path, encoding = source.path, options.encoding or "utf-8"
    if source.suffix in _UNREAD:
        raise InputError(f"{source.name} is of a kind that is not read. Save it as CSV or xlsx.")
    if path is not None and not path.exists():
        raise InputError(f"There is no file {source.name}. Check the path.")
    if path is not None and path.is_dir():
        raise InputError(f"{source.name} is a folder. Name its files, as in {path / '*.csv'}.")
    kinds, times = {}, options.time if release > 1 else None
    written = copy.with_suffix(".converted")
    if path is None:
        kinds = write_frame(source.frame, names, times, written)
    elif source.typed:
        kinds = write_parquet(path, names, times, written, release > 2)
    elif source.converted:
        _write_sheet(path, options, names, written)
    if path is None or source.converted:
        path, encoding = written, "utf-8"
    lines = longest = 0
    with open(copy, "wb") as out:
        for block in _blocks(source.name, path, encoding, "replace" if blind else "strict"):
            if options.delimiter == " " and not source.converted:  # a run of spaces is one
                block = re.sub(rb"(?m)^ +(?=\S)|(?<= ) +", b"", block)
            longest = max(longest, out.write(block.replace(b"\x1f", b"?") if blind else block))
            lines += block.count(b"\n")
    return Copied(lines, longest, Declared.of(kinds, times))


def digest(copy: Path, size: int) -> str:
    """The SHA-256 of the copy's first `size` bytes."""
    hashed = hashlib.sha256()
    with open(copy, "rb") as file:
        while block := file.read(min(_BLOCK, size - file.tell())):
            hashed.update(block)
    return hashed.hexdigest()


def _blocks(name: str, path: Path, encoding: str, errors: str) -> Iterator[bytes]:
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=encoding, errors=errors) as file:
            while block := file.read(_BLOCK).removeprefix("\ufeff"):
                block += file.readline(MAX_LINE_BYTES + 1)
                if len(block) - block.rfind("\n", 0, -1) > MAX_LINE_BYTES + 2:
                    raise InputError(
                        f"{name} has a line past the limit of {in_bytes(MAX_LINE_BYTES)}. "
                        "Check that it is a table, with one row to a line."
                    )
                if "\n\n" in block or block[0] == "\n":
                    block = re.sub(r"(?m)^\n", " \n", block)  # DuckDB would not count them
                yield normalised(block.removesuffix("\n") + "\n").encode()
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text. Save it as UTF-8 or, for a file of data, name its "
            "--encoding: Windows programs often save cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Could not read {name}: {reason}.") from None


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
