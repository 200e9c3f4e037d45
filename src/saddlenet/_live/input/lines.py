"""Lines from a growing file or from standard input, each exactly once across restarts.

An input is known by its head, which runs to the end of its first row. One with the head that was
read before is continued, and any other is new.
"""

import os
import select
import stat
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from saddlenet._base.errors import InputError
from saddlenet._base.limits import MAX_LINE_BYTES, in_bytes
from saddlenet._base.storage import Header
from saddlenet._live.log import log

_BLOCK = 2**16
_TAIL = 256


class Lines:
    watch: tuple[int, ...] = ()  # files that can be read when there is more

    def __init__(self, name: str, stored: Header) -> None:
        self.name, self.ended = name, False
        self.number: int = stored.get("number", 0)  # of the last line given out
        self.head_is_whole: bool = stored.get("head_is_whole", False)
        self.on_new_input: Callable[[], None] = lambda: None
        self._head, self._tail = (bytes.fromhex(stored.get(key, "")) for key in ("head", "tail"))
        self._offset: int = stored.get("offset", 0)  # bytes given out
        self._queue: deque[bytes] = deque()
        self._partial = b""

    def next(self) -> bytes | None:
        while not self._queue:
            if self.ended or not self._fetch():
                return None
        line = self._queue.popleft()
        self.number, self._offset = self.number + 1, self._offset + len(line)
        self._tail = line[-_TAIL:]
        if not self.head_is_whole:
            self._head += line
        return line

    def _fetch(self) -> bool:
        """Whether anything came."""
        raise NotImplementedError

    def _split(self, data: bytes) -> None:
        lines = (self._partial + data).splitlines(keepends=True)
        self._partial = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        self._queue.extend(lines)
        if len(self._partial) > MAX_LINE_BYTES:
            raise InputError(
                f"{self.name} has a line past the limit of {in_bytes(MAX_LINE_BYTES)}. "
                "Check that it is a table, with one row to a line."
            )

    def _end(self) -> bool:
        """The last line needs no line end."""
        last, self._partial = self._partial, b""
        self._queue.extend([last] if last else [])
        return bool(last)

    def _begin_anew(self) -> None:
        self.number = self._offset = 0
        self._head, self._tail, self.head_is_whole = b"", b"", False
        self.on_new_input()

    def position(self) -> Header:
        """For a checkpoint, after which `saved` is called."""
        texts = {"head": self._head.hex(), "tail": self._tail.hex()}
        counts = {"number": self.number, "offset": self._offset}
        return texts | counts | {"head_is_whole": self.head_is_whole}

    def saved(self) -> None:
        pass

    def close(self) -> None:
        pass


class _Rotated:
    """A file that has lost its name to a new one. Its writer may not know that yet."""

    def __init__(self, file: int, offset: int) -> None:
        self.file, self.offset = file, offset
        self._queue: deque[bytes] = deque()

    def next(self) -> bytes | None:
        if not self._queue and os.fstat(self.file).st_size > self.offset:
            data = os.pread(self.file, MAX_LINE_BYTES, self.offset)
            self._queue.extend(data[: data.rfind(b"\n") + 1].splitlines(keepends=True))
        if not self._queue:
            return None
        self.offset += len(self._queue[0])
        return self._queue.popleft()


class GrowingFile(Lines):
    """After a rotation, the old file has `grace` quiet seconds in which its rows still come first.

    What it gets later is read too, until the next rotation.
    """

    def __init__(self, path: Path, follow: bool, stored: Header, grace: float = 0.0) -> None:
        super().__init__(str(path), stored)
        self._path, self._follow, self._grace = path, follow, grace
        self._complaint = ""
        self._quiet_since: float | None = None
        self._inode: int = stored.get("inode", 0)
        self._file = self._find(self._inode, self._head)  # it may have been rotated meanwhile
        self._old: _Rotated | None = None
        self._old_head = b""
        if old := stored.get("rotated"):
            self._old_head = bytes.fromhex(old["head"])
            if (file := self._find(old["inode"], self._old_head)) is not None:
                self._old = _Rotated(file, old["offset"])

    def _find(self, inode: int, head: bytes) -> int | None:
        """Open the file of that inode and head, under whatever name it has in its folder."""
        with suppress(OSError), os.scandir(self._path.resolve().parent) as entries:
            for entry in entries:
                if head and entry.inode() == inode and entry.is_file():
                    file = os.open(entry.path, os.O_RDONLY)
                    if os.pread(file, len(head), 0) == head:
                        return file
                    os.close(file)
        return None

    def next(self) -> bytes | None:
        if self._old and self.head_is_whole and not self._queue:
            if (line := self._old.next()) is not None:
                return line
            if not os.fstat(self._old.file).st_nlink:  # holding it would hold its room on the disk
                self._forget_old()
        return super().next()

    def _fetch(self) -> bool:
        if self._file is None and not self._open():
            return False
        assert self._file is not None
        file, place = self._file, self._offset + len(self._partial)
        if not self._head.startswith(os.pread(file, len(self._head), 0)):
            log.warning("%s has a new first row, so it is read from its top.", self.name)
            self._partial = b""
            self._begin_anew()
            return True
        if (size := os.fstat(file).st_size) < self._offset:  # perhaps it is being written again
            self._wait(f"{self.name} has {size:,} bytes, but {self._offset:,} were learned from")
        elif os.pread(file, len(self._tail), self._offset - len(self._tail)) != self._tail:
            raise InputError(
                f"{self.name} has changed above line {self.number + 1}, which this agent has "
                "reached. Rows may be added at its end only. Restore it, or start a new file."
            )
        elif data := os.pread(file, _BLOCK, place):
            self._quiet_since = None
            self._split(data)
            return True
        if (successor := self._successor(file)) is not None:
            return self._move_on(file, successor)
        if not self._follow:
            self.ended = not self._end()
            return not self.ended
        return False

    def _successor(self, file: int) -> bytes | None:
        """The first bytes of the file that has taken this one's name, once it has a row."""
        with suppress(OSError):
            if not os.path.samestat(os.fstat(file), self._path.stat()):
                with open(self._path, "rb") as successor:
                    start = successor.read(len(self._head))
                if start == self._head or not self._head.startswith(start):
                    return start
        return None

    def _move_on(self, file: int, successor: bytes) -> bool:
        if successor == self._head:  # the same input, saved again under its name
            os.close(file)
        else:
            self._quiet_since = self._quiet_since or time.monotonic()
            if self._follow and time.monotonic() < self._quiet_since + self._grace:
                return False
            if self._end():
                return True
            self._forget_old()
            self._old, self._old_head = _Rotated(file, self._offset), self._head
        self._file = self._quiet_since = None
        return True

    def _open(self) -> bool:
        try:
            if not stat.S_ISREG(self._path.stat().st_mode):
                raise InputError(f"{self.name} is no plain file. Give one, or use --input -.")
            self._file = os.open(self._path, os.O_RDONLY)
            self._inode = os.fstat(self._file).st_ino
        except FileNotFoundError:
            self._wait(f"There is no file {self.name}")
        except OSError as error:
            raise InputError(f"Could not read {self.name}: {error.strerror}.") from None
        return self._file is not None

    def _wait(self, fact: str) -> None:
        if not self._follow:
            raise InputError(f"{fact}. Name this site's rows with --input.")
        if fact[:20] != self._complaint:
            self._complaint = fact[:20]
            log.warning("%s. Waiting for rows.", fact)

    def position(self) -> Header:
        position = super().position() | {"inode": self._inode}
        if self._old:
            place = {"inode": os.fstat(self._old.file).st_ino, "offset": self._old.offset}
            position["rotated"] = place | {"head": self._old_head.hex()}
        return position

    def _forget_old(self) -> None:
        if self._old:
            os.close(self._old.file)
            self._old = None

    def close(self) -> None:
        self._forget_old()
        if self._file is not None:
            os.close(self._file)
            self._file = None


class StandardInput(Lines):
    """A pipe cannot be read twice, so what came since the last checkpoint is kept in a journal."""

    watch = (0,)

    def __init__(self, folder: Path, stored: Header) -> None:
        super().__init__("standard input", stored)
        self._folder, self._generation = folder, stored.get("journal", 0)
        journal = self._journal(self._generation)
        self._split(bytes.fromhex(stored.get("unread", "")))
        self._split(journal.read_bytes() if journal.exists() else b"")
        self._doubtful: bytes | None = b""  # its first bytes, while they match the old head
        self._seen = 0  # bytes of a replay that are still to be passed over

    def _journal(self, generation: int) -> Path:
        return self._folder / f"journal-{generation % 2}"

    def _fetch(self) -> bool:
        if not select.select([0], [], [], 0)[0]:
            return False
        if not (data := os.read(0, _BLOCK)):
            self.ended = not self._end()
            return not self.ended
        if self._doubtful is not None:
            data = self._doubtful = self._doubtful + data
            head = self._head or self._partial
            if len(data) < len(head) and head.startswith(data):
                return True
            self._doubtful = None
            if data.startswith(head):
                self._seen = self._offset + len(self._partial)
            else:
                self._partial = b""  # its writer is gone, and will not finish it
                self._begin_anew()
        data, self._seen = data[self._seen :], max(0, self._seen - len(data))
        with open(self._journal(self._generation), "ab") as journal:
            journal.write(data)
        self._split(data)
        return True

    def position(self) -> Header:
        self._journal(self._generation + 1).unlink(missing_ok=True)
        unread = b"".join([*self._queue, self._partial])
        return super().position() | {"journal": self._generation + 1, "unread": unread.hex()}

    def saved(self) -> None:
        self._journal(self._generation).unlink(missing_ok=True)
        self._generation += 1
