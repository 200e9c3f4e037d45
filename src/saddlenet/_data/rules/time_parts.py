"""What each of the time columns holds: by their names and cells, or as `--time-parts` says."""

import re
from collections.abc import Sequence
from datetime import UTC
from functools import cache
from itertools import combinations, permutations

from saddlenet._base.errors import InputError, warn
from saddlenet._data.rules.cells import is_number
from saddlenet._data.rules.dates import COMPACT, ORDERS, read_date
from saddlenet._data.rules.lengths import UNIT_OF, Length

DATE, NUMBER = "date", "number"
CALENDAR = ("y", "q", "mo", "w", "d")
_HOURS = {"h", "min", "s"}
_QUALIFIER = re.compile(r"^(#|(iso|epi|mmwr|calendar)[-_ ]?)|[-_ ]?(number|num|no)$")
_WORDS = {DATE: DATE, "time": DATE, "clock": DATE, NUMBER: NUMBER}

Cells = Sequence[Sequence[str]]  # some rows of the time columns


@cache
def part_length(part: str) -> Length:
    return Length.parse(part, "--time-parts")


def given_parts(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    parts = tuple(_WORDS.get(n.lower()) or UNIT_OF.get(n.lower()) or n for n in names)
    counts = [part for part in parts if part not in (DATE, NUMBER)]
    dates = [part for part in counts if part in CALENDAR]
    lengths = (part for part in counts if part not in UNIT_OF)
    if (
        len(parts) != len(columns)
        or not all(re.fullmatch(r"\d+ ?(ms|s|min|h)", part) for part in lengths)
        or len(set(counts)) < len(counts)
        or (DATE in parts and dates)
        or (NUMBER in parts and len(set(parts)) > 1)
    ):
        raise InputError(
            f"--time-parts is {','.join(names)}, but it must say what each of {','.join(columns)} "
            "holds: year, quarter, month, week, day, hour, minute, second, a length such as 30min, "
            "or else date and clock for text. An example is day,month,year."
        )
    return parts


def parts_of(
    columns: Sequence[str], sample: Cells, date_format: str = "", by_names_only: bool = False
) -> tuple[str, ...]:
    """A count that follows a date is its hour, if its name or its range says so."""
    cells = list(zip(*sample, strict=True))
    numeric = [2 * sum(map(is_number, column)) > len(column) for column in cells]
    names = [UNIT_OF.get(name.lower(), "") for name in columns]
    if len(names) > 1 and not by_names_only:
        names = _units_named(columns)
    units = [name if number else "" for name, number in zip(names, numeric, strict=True)]
    whole = {"y", "mo", "d"} <= set(units)
    for place in range(0 if whole else 1, 0 if by_names_only else len(units)):
        if not (names[place] or "h" in units) and _is_hour(columns[place], cells[place]):
            units[place] = "h"
    dated = {"y", "mo"} <= set(units) <= {"y", "mo", "d", *_HOURS}
    if not by_names_only:  # a pattern is for all the columns' text
        dated = (dated or set(units) in ({"y", "q"}, {"y", "w"})) and "%" not in date_format
    if dated and len(set(units)) == len(units):
        return tuple(units)
    apart = len(units) > 1 and units[0] not in _HOURS and set(units[1:]) <= _HOURS
    written = date_format not in ("", *ORDERS) or not all(numeric)
    if not (written or ((apart or len(units) == 1) and _is_compact(cells[0]))):
        return (NUMBER,) * len(units)
    return (DATE, *units[1:]) if apart else (DATE,) * len(units)


def _units_named(columns: Sequence[str]) -> list[str]:
    units: list[str] = []
    for name in (_QUALIFIER.sub("", name.lower()) for name in columns):
        short = {"yy": "y", "dy": "d", "mm": "min" if "h" in units else "mo"}
        units.append(short.get(name) or UNIT_OF.get(name, ""))
    return units


def require_largest_first(columns: Sequence[str], sample: Cells) -> None:
    """Plain numbers sort by the first column, then the next. `sample` is in the file's order."""
    rows = [tuple(map(float, row)) for row in sample if all(map(str.isdecimal, row))]
    remedy = "Say what each holds, as in --time-parts day,month,year, or list the largest first."
    years = [all(1800 <= row[k] <= 2200 for row in rows) for k in range(len(columns))]
    if rows and any(years) and not years[0]:
        raise InputError(
            f"--time {','.join(columns)} would sort the rows by {columns[0]!r}, but "
            f"{columns[years.index(True)]!r} looks like the year. {remedy}"
        )
    if len(columns) > 6 or rows in (sorted(rows), sorted(rows, reverse=True)):
        return
    tops = [max(column) * (min(column) > 0) for column in zip(*rows, strict=True)]
    for day, month in combinations(range(len(columns)), 2):
        if 28 <= tops[day] <= 31 and 2 <= tops[month] <= 12:
            raise InputError(
                f"--time {','.join(columns)} would sort the rows by {columns[day]!r} before "
                f"{columns[month]!r}, which look like the day and the month. {remedy} If that "
                f"order is right, give --time-parts {','.join([NUMBER] * len(columns))}."
            )
    for order in permutations(range(len(columns))):
        if rows == sorted(rows, key=lambda row: [row[k] for k in order]):
            warn(
                f"--time {','.join(columns)} sorts the rows by {columns[0]!r} first, but the file "
                f"is in the order of {','.join(columns[k] for k in order)}. {remedy}"
            )
            return


def _is_hour(name: str, cells: Sequence[str]) -> bool:
    if not all(re.fullmatch(r"[0-9]+(\.0*)?", cell) for cell in cells):
        return False
    top = max(map(float, cells))
    return top <= 25 if re.search(r"(?i)^(hour|hr|he$)|hour$", name) else 23 <= top <= 24


def _is_compact(cells: Sequence[str]) -> bool:
    """Whether all are dates such as 20140131."""
    cells = [cell.removesuffix(".0") for cell in cells]
    if len(set(map(len, cells))) != 1 or len(cells[0]) not in COMPACT:
        return False
    try:
        return all(1800 <= read_date(cell, "", UTC).year <= 2200 for cell in cells)
    except ValueError:
        return False
