"""Frames and Parquet files as CSV, true to the types that they declare.

Each writer returns the columns' types, as pandas or Polars names them, and `Declared` says what
follows from those. Among the `times` columns a period is its start and a duration is written as
one; elsewhere a duration is its seconds. With `times` None, types are left as they are.
"""

import base64
import json
import re
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._data.files.database import Database, literal, open_database
from saddlenet._data.rules.cells import find_column, to_text
from saddlenet._data.rules.lengths import MICROS, fixed_zone, zone_names

Times = Sequence[str] | None
Kinds = dict[str, str]  # by column
_STORED_INDEX = re.compile(r"__index_level_\d+__")
_TICKS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
# pandas counts periods from 1970. Those of other kinds stay plain numbers, which keep their order.
_PERIODS = {"Y-DEC": "to_years({}::INT)", "A-DEC": "to_years({}::INT)", "M": "to_months({}::INT)"}
_PERIODS |= {"Q-DEC": "to_months(3 * {}::INT)", "W-SUN": "to_days(7 * {}::INT - 10)"}
_PERIODS |= {
    u: f"to_microseconds({{}} * {MICROS[u.lower()]:.0f})" for u in ("D", "h", "H", "min", "s")
}


@dataclass(frozen=True)
class Declared:
    categories: Collection[str] = ()  # the columns that hold them
    zone: str = ""  # of the times

    @classmethod
    def of(cls, kinds: Kinds, times: Times) -> "Declared":
        text = [
            name for name, kind in kinds.items() if kind.lower().startswith(("categor", "enum"))
        ]
        timed = " ".join(kind for name, kind in kinds.items() if _is_time(name, list(kinds), times))
        words = (word.rpartition("zoneinfo/")[2] for word in re.findall(r"[-+:/\w]+", timed))
        zones = (word for word in words if word.casefold() in zone_names() or fixed_zone(word))
        return cls(text, next(zones, "").removeprefix("UTC") if timed else "")


def write_frame(frame: Any, names: Sequence[str], times: Times, out: Path) -> Kinds:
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
    return kinds


def _write_polars(frame: Any, times: Times, out: Path) -> Kinds:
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
    return kinds


def write_parquet(path: Path, names: Sequence[str], times: Times, out: Path, local: bool) -> Kinds:
    """If `local`, a time of day has no zone. Older writers mark every one as in UTC."""
    import duckdb

    file = literal(re.sub(r"([*?\[])", r"[\1]", str(path.absolute())))  # DuckDB takes a glob
    table = f"read_parquet({file}, hive_partitioning = false)"
    with open_database() as database:
        try:
            if times is None:
                _export(database, table, None, out, str(path))
                return {}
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
                kinds |= _arrow_kinds(schema)
            types = [row[1] for row in database.rows(f"DESCRIBE FROM {table}")]
        except (duckdb.Error, ValueError, KeyError, struct.error) as error:
            raise InputError(f"Could not read {path}. {str(error).splitlines()[0]}") from None
        cells: dict[str, str] = {}
        for place, name in enumerate(header, 1):
            kind, own = kinds.get(name, ""), name
            if _STORED_INDEX.fullmatch(name) and name not in names:
                if "index" not in names or "index" in [*header, *cells]:
                    continue
                own = "index"
            cell = f"#{place}" + "::TIME" * (local and types[place - 1] == "TIME WITH TIME ZONE")
            cells[own] = _as_declared(cell, kind, _is_time(own, [*header, "index"], times))
            kinds[own] = kind
        for index in pandas.get("index_columns", []):  # a range is stored without its values
            if isinstance(index, dict) and (own := str(index["name"] or "index")) in names:
                turn = "(row_number() OVER () - 1)"
                cells.setdefault(own, f"{int(index['start'])} + {int(index['step'])} * {turn}")
        query = ", ".join(f"{cell} AS c{place}" for place, cell in enumerate(cells.values()))
        _export(database, f"(SELECT {query} FROM {table})", list(cells), out, str(path))
    return kinds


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
        database.make_room(len(header or database.rows(f"DESCRIBE FROM {table}")), 2**21)
        (rows,) = database.row(f"COPY (FROM {table}) TO {literal(str(out))} (FORMAT csv, {top})")
    except duckdb.Error as error:
        raise InputError(f"Could not read {name}. {str(error).splitlines()[0]}") from None
    if header and not rows:  # the suffix would be an empty row
        out.write_text(line + "\n", encoding="utf-8")


_MESSAGE_HEADER, _SCHEMA_FIELDS = 2, 1  # the numbers of tables' members
_NAME, _TYPE_CODE, _TYPE, _DICTIONARY = 0, 2, 3, 4
_TIMESTAMP, _DURATION, _UNITS = 10, 18, ("s", "ms", "us", "ns")


def _arrow_kinds(encoded: bytes) -> Kinds:
    """The categories, durations and zones that the Arrow schema in a Parquet file's metadata has.

    It is a FlatBuffer, laid out as Arrow's Message.fbs and Schema.fbs say. Reading these few fields
    spares a dependency on PyArrow. struct.error if it is damaged.
    """
    data = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]  # past a marker and a length

    def read(form: str, at: int) -> int:
        return int(struct.unpack_from("<" + form, data, at)[0])

    def follow(at: int) -> int:
        return at + read("I", at)

    def member(table: int, number: int) -> int:
        """Where it is, or 0 if it is left out."""
        index, entry = table - read("i", table), 4 + 2 * number
        offset = read("H", index + entry) if entry < read("H", index) else 0
        return offset and table + offset

    def text(at: int) -> str:
        start = follow(at) + 4
        return data[start : start + read("I", start - 4)].decode(errors="replace")

    fields = follow(member(follow(member(follow(0), _MESSAGE_HEADER)), _SCHEMA_FIELDS))
    kinds = {}
    for place in range(read("I", fields)):
        field = follow(fields + 4 + 4 * place)
        name, code = text(member(field, _NAME)), read("B", member(field, _TYPE_CODE))
        if member(field, _DICTIONARY):
            kinds[name] = "category"
        elif code == _TIMESTAMP and (zone := member(follow(member(field, _TYPE)), 1)):
            kinds[name] = f"datetime64[{text(zone)}]"
        elif code == _DURATION:
            unit = member(follow(member(field, _TYPE)), 0)
            kinds[name] = f"timedelta64[{_UNITS[read('H', unit) % 4] if unit else 'ms'}]"
    return kinds
