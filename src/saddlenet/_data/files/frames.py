"""Frames and Parquet files as CSV, true to the types that they declare.

Each writer returns the columns that are declared as categories. Among the `times` columns a period
is its start and a duration is written as one; elsewhere a duration is its seconds. With `times`
None, types are left as they are.
"""

import json
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._data.files.arrow_schema import declared_kinds
from saddlenet._data.files.database import Database, literal, open_database
from saddlenet._data.rules.cells import find_column, to_text
from saddlenet._data.rules.lengths import MICROS

Times = Sequence[str] | None
_STORED_INDEX = re.compile(r"__index_level_\d+__")
_TICKS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
# pandas counts periods from 1970. Those of other kinds stay plain numbers, which keep their order.
_PERIODS = {"Y-DEC": "to_years({}::INT)", "A-DEC": "to_years({}::INT)", "M": "to_months({}::INT)"}
_PERIODS |= {"Q-DEC": "to_months(3 * {}::INT)", "W-SUN": "to_days(7 * {}::INT - 10)"}
_PERIODS |= {
    u: f"to_microseconds({{}} * {MICROS[u.lower()]:.0f})" for u in ("D", "h", "H", "min", "s")
}


def write_frame(frame: Any, names: Sequence[str], times: Times, out: Path) -> list[str]:
    if hasattr(frame, "write_csv"):
        return _write_polars(frame, times, out)
    if "index" in names and "index" not in frame.columns and frame.index.names == [None]:
        frame = frame.rename_axis("index")
    if frame.columns.nlevels == 2 and len(frame.columns.unique(0)) == 1:  # as `unstack` leaves it
        frame = frame.droplevel(0, axis=1)
    if levels := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.set_axis(list(frame.columns), axis=1).reset_index(level=levels)
    header = list(map(to_text, frame.columns))
    for name in set(header) if len(set(header)) < len(header) else ():
        find_column(name, header, "The frame")  # it refuses a repeated one
    frame, kinds = (
        frame.set_axis(header, axis=1),
        dict(zip(header, map(str, frame.dtypes), strict=True)),
    )
    for name, kind in kinds.items() if times is not None else ():
        timed = _is_time(name, header, times)
        if kind.startswith("period") and timed:
            frame[name] = frame[name].dt.start_time
        elif kind.startswith(("timedelta", "duration")):
            frame[name] = frame[name].map(str) if timed else frame[name].dt.total_seconds()
    with open_database() as database:
        try:
            database.register("frame", frame)
            _export(database, "frame", header if times is not None else None, out, "the frame")
        except Exception:  # a type that DuckDB does not know
            frame.to_csv(out, index=False)  # five times slower
    return [name for name, kind in kinds.items() if kind == "category"]


def _write_polars(frame: Any, times: Times, out: Path) -> list[str]:
    kinds = {name: str(kind) for name, kind in frame.schema.items()}
    for name in (name for name, kind in kinds.items() if kind.startswith("Duration")):
        cells = frame[name].dt.total_microseconds() / 1e6
        if _is_time(name, list(kinds), times):
            cells = type(cells)(name, [to_text(duration) for duration in frame[name]])
        frame = frame.with_columns(cells)
    try:
        frame.write_csv(out)
    except Exception as error:  # Polars is not imported here, so its errors have no name
        raise InputError(f"Could not read the frame: {error}. Drop that column.") from None
    return [name for name, kind in kinds.items() if kind.startswith(("Categorical", "Enum"))]


def write_parquet(path: Path, names: Sequence[str], times: Times, out: Path) -> list[str]:
    import duckdb

    file = literal(re.sub(r"([*?\[])", r"[\1]", str(path.absolute())))  # DuckDB takes a glob
    table = f"read_parquet({file}, hive_partitioning = false)"
    with open_database() as database:
        try:
            if times is None:
                _export(database, table, None, out, str(path))
                return []
            header = _parquet_names(database, file)
            stored = dict(database.rows(f"SELECT key, value FROM parquet_kv_metadata({file})"))
            pandas = json.loads(stored.get(b"pandas", "{}"))
            kinds = {
                column["field_name"]: "category"
                if column.get("pandas_type") == "categorical"
                else column.get("numpy_type", "")
                for column in pandas.get("columns", [])
            }
            if schema := stored.get(b"ARROW:schema"):
                kinds |= declared_kinds(schema)
        except (duckdb.Error, ValueError, KeyError, struct.error) as error:
            raise InputError(f"Could not read {path}. {str(error).splitlines()[0]}") from None
        cells: dict[str, str] = {}
        for place, name in enumerate(header, 1):
            kind, own = kinds.get(name, ""), name
            if _STORED_INDEX.fullmatch(name) and name not in names:
                if "index" not in names or "index" in [*header, *cells]:
                    continue
                own = "index"
            cells[own] = _as_declared(f"#{place}", kind, _is_time(own, [*header, "index"], times))
        for index in pandas.get("index_columns", []):  # a range is stored without its values
            if isinstance(index, dict) and (own := str(index["name"] or "index")) in names:
                turn = "(row_number() OVER () - 1)"
                cells.setdefault(own, f"{int(index['start'])} + {int(index['step'])} * {turn}")
        query = ", ".join(f"{cell} AS c{place}" for place, cell in enumerate(cells.values()))
        _export(database, f"(SELECT {query} FROM {table})", list(cells), out, str(path))
    return [name for name, kind in kinds.items() if kind == "category"]


def _parquet_names(database: Database, file: str) -> list[str]:
    """As they are stored. DuckDB renames one of two that differ only in letter case."""
    names, nested = [], 0
    for name, children in database.rows(f"SELECT name, num_children FROM parquet_schema({file})")[
        1:
    ]:
        names += [name] * (not nested)
        nested += (children or 0) - bool(nested)
    return names


def _as_declared(cell: str, kind: str, timed: bool) -> str:
    if duration := re.fullmatch(r"timedelta64\[(\w+)\]", kind):
        micros = f"({cell} * {_TICKS[duration[1]]})::BIGINT"
        days = f"floor({micros} / {MICROS['d']})::BIGINT"
        hours = f"TIME '00:00:00' + to_microseconds({micros})"
        return f"{days} || ' days ' || ({hours})" if timed else f"{micros} / 1e6"
    if timed and (since := _PERIODS.get(kind.removeprefix("period[")[:-1])):
        return f"TIMESTAMP '1970-01-01' + {since.format(cell)}"
    return cell


def _is_time(name: str, header: Sequence[str], times: Times) -> bool:
    return any(
        t == name or (t not in header and t.casefold() == name.casefold()) for t in times or ()
    )


def _export(database: Database, table: str, header: list[str] | None, out: Path, name: str) -> None:
    """With no `header`, the columns have the names that DuckDB gives them."""
    import duckdb

    top = "HEADER"
    if header is not None:
        line = ",".join('"' + cell.replace('"', '""') + '"' for cell in header)
        top = f"HEADER false, PREFIX {literal(line + chr(10))}, SUFFIX {literal(chr(10))}"
    try:
        database.make_room(len(database.rows(f"DESCRIBE FROM {table}")), 2**21)
        database.run(f"COPY (FROM {table}) TO {literal(str(out))} (FORMAT csv, {top})")
    except duckdb.Error as error:
        raise InputError(f"Could not read {name}. {str(error).splitlines()[0]}") from None
