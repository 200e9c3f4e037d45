"""Dealing rows to agents like cards: of every N consecutive rows, each agent gets one."""

from saddlenet._data.files.database import Database
from saddlenet._data.files.options import TableOptions

_ROWS_AT_ONCE = 50_000  # windows over the whole table would not stay within the memory


def deal(database: Database, rows: str, order: str, key: str | None, options: TableOptions) -> None:
    """Make the table `dealt`: `rows` with their `agent`, and `hand`, the count of deals before.

    A skewed deal sorts each hand by `key`, so that an agent keeps to one part of its range. A row
    then keeps its place with probability `skew`, and otherwise draws a new one. Each arrival is
    dealt apart from the others, so that later rows never move earlier ones.
    """
    agents = options.agents or 1

    def draw(purpose: str) -> str:
        # MD5, since DuckDB's own hash may change between its releases.
        text = f"concat('{purpose} {options.seed} ', arrival, ' ', turn)"
        return f"(('0x' || md5({text})[:12])::BIGINT / {16**12})"

    place = draw("place")
    if key is not None:
        rank = f"row_number() OVER (PARTITION BY hand ORDER BY {key}, {draw('tie')})"
        place = f"""CASE WHEN {draw("keep")} < {options.skew!r}
            THEN ({rank} - 0.5) / count(*) OVER (PARTITION BY hand) ELSE {place} END"""

    def dealt(first: int, hands: int, start: int, stop: int) -> str:
        return f"""
            SELECT *, (row_number() OVER (PARTITION BY hand ORDER BY place, turn) - 1)::INT AS agent
            FROM (SELECT *, {place} AS place FROM (
                SELECT *, rowid - {first} AS turn, {hands} + (rowid - {first}) // {agents} AS hand
                FROM deck WHERE rowid >= {start} AND rowid < {stop}))"""

    database.run(f"CREATE TABLE deck AS FROM {rows} ORDER BY arrival, {order}")
    database.run(f"CREATE TABLE dealt AS {dealt(0, 0, 0, 0)}")
    first = hands = 0
    step = agents * max(1, _ROWS_AT_ONCE // agents)
    for (count,) in database.rows("SELECT count(*) FROM deck GROUP BY arrival ORDER BY arrival"):
        stop = first + count
        for start in range(first, stop, step):
            database.run(f"INSERT INTO dealt {dealt(first, hands, start, min(stop, start + step))}")
        first, hands = stop, hands - (-count // agents)
    database.run("DROP TABLE deck")
