"""DuckDB's connections, shared among the tests of one process."""

from pathlib import Path

import duckdb

MADE = (
    "SELECT table_name, 'TABLE' FROM duckdb_tables() UNION ALL "
    "SELECT view_name, 'VIEW' FROM duckdb_views() WHERE NOT internal"
)


class LentConnection:
    """Closing it empties it for the next reader. Starting DuckDB is a third of a small read."""

    connect, idle = duckdb.connect, []

    def __init__(self, config):
        self._own = self.idle.pop() if self.idle else LentConnection.connect(config=config)
        self._own.execute(f"SET memory_limit = '{config['memory_limit']}'")
        self._own.execute("SET temp_directory = ?", [config["temp_directory"]])
        self._spill = Path(config["temp_directory"])

    def __getattr__(self, name):
        return getattr(self._own, name)

    def close(self):
        if self._spill.exists():  # that folder can no longer be changed
            return self._own.close()
        for name, kind in self._own.execute(MADE).fetchall():
            self._own.execute(f"DROP {kind} {name}")
        self.idle.append(self._own)
