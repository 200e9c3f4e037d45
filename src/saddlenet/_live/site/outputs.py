"""What a site writes down and counts of its rows.

An `OutputFile` grows for ever, and gets each line once through kills and rotations. The `RowLog` is
predictions.csv, with a line for each row. The `RowTally` holds the counts that the status shows.
"""

import csv
import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from saddlenet._base.storage import Header, write_atomically
from saddlenet._data.rules.schema import Schema, log_lines
from saddlenet._live.input.rows import Record

RECENT_ROWS = 100


class OutputFile:
    """What was written after the checkpoint stands, although its rows come again.

    Such a line is known by its `key` columns, since its other cells may now come out otherwise.
    """

    def __init__(self, path: Path, header: str, key: Sequence[str], stored: Header) -> None:
        self._path, self._header = path, header.encode()
        self._key = [header.strip().split(",").index(name) for name in key]
        self._written = Counter[str](stored.get("written", {}))  # keys of lines that are to come
        self.rotated = False  # since the last `position`
        if size := stored.get("size", 0):
            self._note_later_lines(size, stored.get("inode"))
        self._add_new_columns()
        self._file = self._open()

    def _key_of(self, line: bytes) -> str:
        (cells,) = csv.reader([line.decode(errors="replace")])
        return ",".join(cells[place] for place in self._key if place < len(cells))

    def _is_ours(self, header: bytes) -> bool:
        return header == self._header or self._header.startswith(header.rstrip() + b",")

    def _note_later_lines(self, size: int, inode: int | None) -> None:
        named = (p for p in self._path.parent.iterdir() if p.is_file() and p.stat().st_ino == inode)
        kept = next(named, self._path)
        for path, start in {self._path: len(self._header), kept: size}.items():
            with suppress(FileNotFoundError), open(path, "rb+") as file:
                if self._is_ours(file.readline()) and file.seek(0, 2) >= start:
                    file.seek(start)
                    *later, unfinished = file.read().split(b"\n")
                    file.truncate(file.tell() - len(unfinished))
                    self._written.update(map(self._key_of, later))

    def _add_new_columns(self) -> None:
        """An earlier release's lines get empty cells in the columns that it did not have."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            if (header := file.readline()) != self._header and self._is_ours(header):
                end = b"," * (self._header.count(b",") - header.count(b",")) + b"\n"
                write_atomically(self._path, self._header + file.read().replace(b"\n", end))

    def _open(self) -> IO[bytes]:
        file = open(self._path, "ab")  # noqa: SIM115
        if not file.tell():
            file.write(self._header)
            file.flush()
        return file

    def add(self, text: str) -> None:
        """Whole lines."""
        self._follow_rotation()
        for line in text.encode().splitlines(keepends=True):
            if self._written and (key := self._key_of(line)) in self._written:
                self._written -= Counter([key])
            else:
                self._file.write(line)
        self._file.flush()

    def flush(self) -> None:
        """Write any lines that it has kept back."""

    def _follow_rotation(self) -> None:
        with suppress(FileNotFoundError):
            named = self._path.stat()
            if named.st_size and os.path.samestat(named, os.fstat(self._file.fileno())):
                return
        self._file.close()
        self._file, self.rotated = self._open(), True

    def position(self) -> Header:
        self.flush()
        self._follow_rotation()
        os.fsync(self._file.fileno())
        self.rotated, facts = False, os.fstat(self._file.fileno())
        return {"size": facts.st_size, "inode": facts.st_ino, "written": dict(self._written)}

    def close(self) -> None:
        self._file.close()


class _Line(NamedTuple):
    row: int
    line: int | None
    time: str
    round: int | None
    target: str
    skipped: str | None


class RowLog(OutputFile):
    def __init__(self, folder: Path, units: Schema, stored: Header) -> None:
        """`units` turn what a model says into a prediction."""
        header = log_lines(dict.fromkeys(_Line._fields, ()), np.empty(0), units, True)
        super().__init__(folder / "predictions.csv", header, ("line", "time", "target"), stored)
        self._units, classes = units, units.classes.names if units.classes else ()
        self._nothing = np.full(len(classes), np.nan) if classes else math.nan
        self._lines: list[_Line] = []
        self._said: list[object] = []

    def write_down(
        self, number: int, record: Record, round_: int, target: str, said: object
    ) -> None:
        time, target = (" ".join(text.splitlines()) for text in (record.time, target))
        taken_in = round_ if record.placed else None
        self._lines.append(
            _Line(number, record.line or None, time, taken_in, target, record.reason)
        )
        self._said.append(self._nothing if said is None else said)

    def flush(self) -> None:
        if self._lines:
            columns = dict(zip(_Line._fields, zip(*self._lines, strict=True), strict=True))
            self.add(log_lines(columns, np.array(self._said, float), self._units, False))
            self._lines, self._said = [], []


@dataclass
class RowTally:
    """A site's counts of rows since its first start, and its errors on them."""

    read: int = 0
    learned: int = 0
    waiting: int = 0  # for their round
    late: int = 0
    repeated: int = 0
    corrections: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    last_instant: float | None = None  # of the last usable row
    last_usable: float = field(default_factory=time.time)  # when it came
    scored: int = 0
    total_loss: float = 0.0
    recent_loss: float = 0.0  # the mean over about the last RECENT_ROWS, as is the next
    recent_miss: float = 0.0

    def count(self, record: Record, latest: bool = True) -> None:
        self.read += 1
        if record.reason:
            self.skipped[record.reason] = self.skipped.get(record.reason, 0) + 1
        elif latest and not record.is_blank:
            self.last_usable = time.time()
            self.last_instant = None if math.isnan(record.instant) else record.instant

    def score(self, loss: float, miss: float) -> None:
        """`miss` is the squared error, or 1 for a wrong class."""
        self.scored += 1
        self.total_loss += loss
        self.recent_loss += (loss - self.recent_loss) / min(self.scored, RECENT_ROWS)
        self.recent_miss += (miss - self.recent_miss) / min(self.scored, RECENT_ROWS)

    def errors(self, classifies: bool) -> Header:
        """For the status. The recent error is the RMSE, or the share of wrong classes."""
        if not self.scored:
            return {"mean_loss": {"all": None, "recent": None}, "recent_error": None}
        return {
            "mean_loss": {"all": self.total_loss / self.scored, "recent": self.recent_loss},
            "recent_error": self.recent_miss if classifies else math.sqrt(self.recent_miss),
        }
