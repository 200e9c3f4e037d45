"""Every kind of input as one kind of text: UTF-8 lines, in a private copy."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._base.limits import MAX_LINE_BYTES, in_bytes
from saddlenet._data.files.converting import PARQUET, write_as_csv
from saddlenet._data.files.options import TableOptions
from saddlenet._data.rules.cells import to_text

_BLOCK = 2**18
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
        return self.path is None or self.suffix in PARQUET

    @property
    def converted(self) -> bool:
        """Whether its copy is CSV that was written here."""
        return self.typed or self.suffix in _WORKBOOKS


def as_sources(source: Any) -> list[TableSource]:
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


def copy_as_text(
    source: TableSource,
    options: TableOptions,
    copy: Path,
    names: Sequence[str],
    as_release_1: bool = False,
) -> tuple[int, int, Collection[str]]:
    """Write the copy. Return its number of lines, a bound on the bytes in the longest, and the
    columns that the source declares as categories.

    `names` are columns that the table should have. They tell its sheet from a workbook's others.
    """
    path, encoding = source.path, options.encoding or "utf-8"
    if source.suffix in _UNREAD:
        raise InputError(f"{source.name} is of a kind that is not read. Save it as CSV or xlsx.")
    if path is not None and not path.exists():
        raise InputError(f"There is no file {source.name}. Check the path.")
    if path is not None and path.is_dir():
        raise InputError(f"{source.name} is a folder. Name its files, as in {path / '*.csv'}.")
    declared: Collection[str] = ()
    if path is None or source.converted:
        path, encoding = copy.with_suffix(".converted"), "utf-8"
        declared = write_as_csv(source.path, source.frame, options, names, path, as_release_1)
    lines = longest = 0
    aligned = options.delimiter == " " and not source.converted
    with open(copy, "wb") as out:
        for block in _blocks(source.name, path, encoding):
            if aligned:  # a run of spaces is one delimiter
                block = re.sub(rb"(?m)^ +(?=\S)|(?<= ) +", b"", block)
            longest = max(longest, out.write(block))
            lines += block.count(b"\n")
    return lines, longest, declared


def digest(copy: Path, size: int) -> str:
    """The SHA-256 of the copy's first `size` bytes."""
    hashed = hashlib.sha256()
    with open(copy, "rb") as file:
        while block := file.read(min(_BLOCK, size - file.tell())):
            hashed.update(block)
    return hashed.hexdigest()


def _blocks(name: str, path: Path, encoding: str) -> Iterator[bytes]:
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=encoding) as file:
            while block := file.read(_BLOCK).removeprefix("\ufeff"):
                block += file.readline(MAX_LINE_BYTES + 1)
                if len(block) - block.rfind("\n", 0, -1) > MAX_LINE_BYTES + 2:
                    raise InputError(
                        f"{name} has a line past the limit of {in_bytes(MAX_LINE_BYTES)}. "
                        "Check that it is a table, with one row to a line."
                    )
                if "\n\n" in block or block[0] == "\n":
                    block = re.sub(r"(?m)^\n", " \n", block)  # DuckDB would not count them
                yield unicodedata.normalize("NFC", block.removesuffix("\n") + "\n").encode()
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text. Save it as UTF-8 or, for a file of data, name its "
            "--encoding: Windows programs often save cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Could not read {name}: {reason}.") from None
