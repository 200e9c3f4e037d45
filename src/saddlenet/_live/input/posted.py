"""Rows that clients post: a queue on the disk, which takes each row once however often it is sent.

The server's thread puts a batch and its fingerprints in one transaction, so a batch is wholly there
or wholly absent. The site's thread takes rows by their numbers, and keeps the last in its
checkpoint. After a kill it takes the rest again, as it reads a file on from its place.
"""

import hashlib
import json
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.formats import Format
from saddlenet._data.rules.cells import to_text
from saddlenet._live.log import log

FORMAT = Format("queue of posted rows")
POSTED = "posted.sqlite"
REMEMBERED = 1_000_000  # fingerprints
MOST_BYTES = 2**30
_PAGE_BYTES = 4096
_READ_AHEAD = 200  # rows
_EQUAL_BATCH = (
    "Posted rows equal an earlier request's, so they are taken as sent again. If equal rows can "
    "be new, give each request its own Idempotency-Key."
)
_SET_UP = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA journal_mode = WAL;  -- so the site reads while the server waits for the disk
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
CREATE TABLE IF NOT EXISTS queue (number INTEGER PRIMARY KEY, cells TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS seen (number INTEGER PRIMARY KEY, fingerprint BLOB UNIQUE NOT NULL);
"""

Cells = Mapping[str, object]
IsPlan = Callable[[Cells], bool]


class Posted(NamedTuple):
    number: int  # from 1, over all batches
    cells: Cells


def _fingerprint(*parts: object) -> bytes:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).digest()


class Inbox:
    """It makes no file before the first batch. One thread may `put` while another takes."""

    def __init__(
        self, folder: Path, taken: int, distinct: bool, is_plan: IsPlan = lambda _: False
    ) -> None:
        """Rows are `distinct` unless equal ones can be new, as with no times or in a log of sales.

        A plan may go back to an earlier one, so it is old only if its batch was just sent.
        """
        self._path, self._distinct, self._is_plan = folder / POSTED, distinct, is_plan
        self._cut_off = b""  # the last fingerprint before the start, whose answer may be lost
        self._last_batch: Sequence[Cells] = ()
        self.taken = self._last = taken
        self.repeated = 0  # rows that were sent again, since the agent's start
        self._saved = self._spent = 0  # `taken` at the last checkpoint, and at the one before
        self._ahead: deque[Posted] = deque()
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        if self._path.exists():
            try:
                database = self._open()
                (last,) = database.execute("SELECT max(number) FROM queue").fetchone()
                newest = "SELECT fingerprint FROM seen ORDER BY number DESC LIMIT 1"
                (self._cut_off,) = database.execute(newest).fetchone() or [b""]
            except sqlite3.Error as error:
                raise InputError(
                    f"{self._path} cannot be read ({error}). Put back a copy, or move it away "
                    "and send the rows since the last checkpoint again."
                ) from None
            self._last = max(taken, last or 0)

    def _open(self) -> sqlite3.Connection:
        writer = sqlite3.connect(self._path, check_same_thread=False)
        try:
            (version,) = writer.execute("PRAGMA user_version").fetchone()
            FORMAT.upgraded({"version": version or FORMAT.version}, self._path)
            writer.executescript(f"{_SET_UP} PRAGMA user_version = {FORMAT.version};")
            writer.execute(f"PRAGMA max_page_count = {MOST_BYTES // _PAGE_BYTES}")
            self._reader = sqlite3.connect(self._path, check_same_thread=False)
            self._reader.execute("SELECT 1 FROM queue")  # so that it has its files from now on
        except BaseException:
            writer.close()
            raise
        self._writer = writer
        return writer

    @property
    def waiting(self) -> int:
        return self._last - self.taken

    def put(self, rows: Sequence[Cells], key: str = "", unanswered: bool = False) -> int:
        """Returns how many rows are new, once they are on the disk. `key` names the batch.

        `unanswered` says that a client gave up waiting for the answer to an equal one.
        """
        try:
            with self._writer or self._open() as database:
                database.execute("DELETE FROM queue WHERE number <= ?", [self._spent])
                new = self._unseen(database, rows, key, unanswered)
                numbered = enumerate(map(json.dumps, new), self._last + 1)
                database.executemany("INSERT INTO queue VALUES (?, ?)", numbered)
                oldest = f"(SELECT max(number) FROM seen) - {REMEMBERED}"
                database.execute(f"DELETE FROM seen WHERE number <= {oldest}")
        except sqlite3.Error as error:
            raise RunError(f"Could not write {POSTED}: {error}.") from None
        self._last, self._last_batch = self._last + len(new), rows
        self.repeated += len(rows) - len(new)
        return len(new)

    def _unseen(
        self, database: sqlite3.Connection, rows: Sequence[Cells], key: str, unanswered: bool
    ) -> Sequence[Cells]:
        """A key decides alone. Else a distinct row is known by its cells, another by its batch."""

        def is_new(*parts: object) -> bool:
            noting = "INSERT OR IGNORE INTO seen (fingerprint) VALUES (?)"
            return bool(database.execute(noting, [_fingerprint(*parts)]).rowcount)

        texts = [json.dumps(sorted((name, to_text(v)) for name, v in row.items())) for row in rows]
        if key:
            new_batch, new_key = is_new("key", key, texts), is_new("key", key)
            if new_batch and not new_key:
                raise InputError("That Idempotency-Key came with other rows. Give each its own.")
            return rows if new_key else []
        changed = rows != self._last_batch
        if not self._distinct:
            # One row may well equal an old one, so it is a resend only where a retry could come.
            digest = _fingerprint("batch", texts)
            if digest == self._cut_off:
                self._cut_off = b""
            elif len(rows) == 1 and changed and not unanswered:
                database.execute("DELETE FROM seen WHERE fingerprint = ?", [digest])
            if is_new("batch", texts):
                return rows
            if not self.repeated:
                log.warning(_EQUAL_BATCH)
            return [row for row in rows if changed and self._is_plan(row)]
        copies: Counter[str] = Counter()  # equal rows of one batch are all learned, as a file's are
        new = []
        for row, text in zip(rows, texts, strict=True):
            copies[text] += 1
            if is_new("row", text, copies[text]) or (changed and self._is_plan(row)):
                new.append(row)
        return new

    def next(self) -> Posted | None:
        if not self._ahead and self.waiting and self._reader:
            query = "SELECT * FROM queue WHERE number > ? AND number <= ? ORDER BY number LIMIT ?"
            found = self._reader.execute(query, [self.taken, self._last, _READ_AHEAD])
            self._ahead.extend(Posted(number, json.loads(cells)) for number, cells in found)
        if not self._ahead:
            return None
        self.taken = self._ahead[0].number
        return self._ahead.popleft()

    def saved(self) -> None:
        """A checkpoint holds `taken`. Rows outlast one more, as a power cut can undo the newest."""
        self._spent, self._saved = self._saved, self.taken

    def close(self) -> None:
        for connection in filter(None, (self._reader, self._writer)):
            connection.close()
