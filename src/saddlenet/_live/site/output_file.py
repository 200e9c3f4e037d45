"""A CSV file that an agent adds to for ever. It may be rotated, and gets each line once."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


class OutputFile:
    def __init__(self, path: Path, header: str, stored: Mapping[str, Any]) -> None:
        self._path, self._header = path, header.encode()
        self.repeats: int = stored.get("repeats", 0)  # lines to come that are written already
        self.rotated = False  # since the last `position`
        if size := stored.get("size", 0):
            self._count_later_lines(size, stored.get("inode"))
        self._file = self._open()

    def _count_later_lines(self, size: int, inode: int | None) -> None:
        """What was written after the checkpoint stands, although its rows come again."""
        named = (p for p in self._path.parent.iterdir() if p.is_file() and p.stat().st_ino == inode)
        kept = next(named, self._path)
        for path, start in {self._path: len(self._header), kept: size}.items():
            with suppress(FileNotFoundError), open(path, "rb+") as file:
                if file.read(len(self._header)) == self._header and file.seek(0, 2) >= start:
                    file.seek(start)
                    later = file.read()
                    file.truncate(start + later.rfind(b"\n") + 1)
                    self.repeats += later.count(b"\n")

    def _open(self) -> Any:
        file = open(self._path, "ab")  # noqa: SIM115
        if not file.tell():
            file.write(self._header)
            file.flush()
        return file

    def add(self, text: str) -> None:
        """Whole lines."""
        lines = text.encode().splitlines(keepends=True)
        written = min(self.repeats, len(lines))
        self.repeats -= written
        self._follow_rotation()
        self._file.writelines(lines[written:])
        self._file.flush()

    def _follow_rotation(self) -> None:
        with suppress(FileNotFoundError):
            named = self._path.stat()
            if named.st_size and os.path.samestat(named, os.fstat(self._file.fileno())):
                return
        self._file.close()
        self._file, self.rotated = self._open(), True

    def position(self) -> dict[str, Any]:
        self._follow_rotation()
        os.fsync(self._file.fileno())
        self.rotated, facts = False, os.fstat(self._file.fileno())
        return {"size": facts.st_size, "inode": facts.st_ino, "repeats": self.repeats}

    def close(self) -> None:
        self._file.close()
