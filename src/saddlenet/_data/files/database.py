"""Where a table waits on disk while it is read. Nothing here outlives the process.

A private DuckDB `Database` spills to a `scratch_folder`, where the copies of users' data go too,
and reaches nothing else. An `ArrayFile` holds numbers that need no sorting.
"""

import os
import signal
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from saddlenet._base.errors import RunError
from saddlenet._base.types import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

JOINT = "\x1f"  # the unit separator, which joins texts that must come apart again
THREADS = 2  # each takes its own share of the memory
_BASE_MEGABYTES = 192  # with less, sorting a long table fails once and takes twice as much
_DOUBLINGS = 4  # of the memory, for a statement that cannot spill enough


def literal(value: str | float) -> str:
    """`value` in SQL. Users' text enters a query only through here or as a parameter."""
    if isinstance(value, str):
        return "('" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"
    return f"'{value!r}'::DOUBLE"


def among(expression: str, values: Iterable[str | float]) -> str:
    choices = ", ".join(sorted(map(literal, values)))
    return f"{expression} IN ({choices})" if choices else "false"


class Database:
    def __init__(self, folder: Path) -> None:
        import duckdb

        self.folder = folder
        self._megabytes = _BASE_MEGABYTES
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": str(folder / "spill"),
                "memory_limit": f"{_BASE_MEGABYTES}MiB",
                "checkpoint_threshold": "1TB",  # never: it would stop to compress the tables
                "threads": THREADS,
            }
        )
        self._pool = ThreadPoolExecutor(THREADS)
        self._cursors: set[DuckDBPyConnection] = set()  # of the statements under way there
        self.run("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if self.rows("FROM duckdb_optimizers() WHERE name = 'type_pushdown'"):
            # It turns a try_cast of a CSV cell into a cast that fails.
            self.run("SET disabled_optimizers = 'type_pushdown'")

    def make_room(self, columns: int, line_bytes: int = 0) -> None:
        """Let memory grow with the width of a table, which its length never does."""
        needed = _BASE_MEGABYTES + 3 * max(0, columns - 12) + 32 * (line_bytes >> 20)
        self._allow(needed, self._connection)

    def _allow(self, megabytes: int, connection: "DuckDBPyConnection") -> None:
        if megabytes > self._megabytes:
            self._megabytes = megabytes
            connection.execute(f"SET memory_limit = '{megabytes}MiB'")

    def _execute(
        self, query: str, parameters: tuple[object, ...], cursor: "DuckDBPyConnection | None" = None
    ) -> "DuckDBPyConnection":
        import duckdb

        connection = cursor or self._connection
        for _ in range(_DOUBLINGS):
            try:
                return connection.execute(query, parameters or None)
            except duckdb.OutOfMemoryException:  # the statement was rolled back
                self._allow(2 * self._megabytes, connection)
        return connection.execute(query, parameters or None)

    def start_insert(self, query: str) -> Future[int]:
        """Run it beside the caller's work. The result is its number of rows."""
        cursor = self._connection.cursor().execute("SET enable_progress_bar = false")
        self._cursors.add(cursor)

        def insert() -> int:
            try:
                return int(self._execute(query, (), cursor).fetchall()[0][0])
            finally:
                self._cursors.remove(cursor)

        return self._pool.submit(insert)

    def register(self, name: str, frame: object) -> None:
        self._connection.register(name, frame)

    def append(self, table: str, *columns: Array) -> None:
        self.register("page", {f"c{i}": column for i, column in enumerate(columns)})
        self.run(f"INSERT INTO {table} FROM page")

    def run(self, query: str, *parameters: object) -> None:
        self._execute(query, parameters)

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return list(self._execute(query, parameters).fetchall())

    def row(self, query: str, *parameters: object) -> tuple[Any, ...]:
        """The first row, or an empty tuple."""
        return next(iter(self.rows(query, *parameters)), ())

    def columns(self, query: str) -> dict[str, Array]:
        """A result that has no NULL, as NumPy columns."""
        result = self._execute(query, ()).fetchnumpy()
        return {name: np.asarray(values) for name, values in result.items()}

    def pages(self, table: str, columns: str, size: int) -> Iterator[dict[str, Array]]:
        """The rows of a table, in its order, as NumPy columns."""
        (stop,) = self.row(f"SELECT coalesce(max(rowid) + 1, 0) FROM {table}")
        for start in range(0, stop, size):
            span = f"rowid >= {start} AND rowid < {start + size}"
            yield self.columns(f"SELECT {columns} FROM {table} WHERE {span}")

    def close(self) -> None:
        for cursor in list(self._cursors):
            cursor.interrupt()
        self._pool.shutdown(cancel_futures=True)
        self._connection.close()


@contextmanager
def open_database() -> Iterator[Database]:
    import duckdb

    with scratch_folder() as folder:
        database = Database(folder)
        try:
            yield database
        except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise RunError(
                f"Could not prepare the table in {tempfile.gettempdir()}: "
                f"{str(error).splitlines()[0]}. Free some space, or point TMPDIR elsewhere."
            ) from error
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB's wrapping of Ctrl-C
                raise KeyboardInterrupt from None
            raise
        finally:
            database.close()


_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A signal that would end the process on the spot ends it once the folder is gone."""
    received: list[int] = []

    def leave(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    try:
        with ExitStack() as stack:
            for number in _ENDINGS if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
            yield Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="saddlenet-")))
    finally:
        if received:
            signal.raise_signal(received[0])


class ArrayFile:
    """The file has no name, so it goes with the process, however that ends."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        self._dtype, self._shape = np.dtype(dtype), shape
        self._length = 0
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: int) -> Any:
        return self.read(place, place + 1)[0]

    def append(self, values: Array) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8).data)
        self._file.flush()
        self._length += len(values)

    def read(self, start: int, stop: int) -> Array:
        """A copy. Unlike a memory map, reading leaves nothing resident."""
        values = np.empty((stop - start, *self._shape), self._dtype)
        space = values.reshape(-1).view(np.uint8).data
        offset = start * (len(space) // max(1, stop - start))
        while space:
            if not (got := self._read_into(space, offset)):
                raise IndexError(f"rows {start} to {stop} of {self._length}")
            space, offset = space[got:], offset + got
        return values

    def _read_into(self, space: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [space], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(space)
