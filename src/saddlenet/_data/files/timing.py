"""Reading the time columns into the table `times`: each distinct cell's instant and moment.

An instant is a row's own time, and a moment is the start of its bin.
"""

import dataclasses
from itertools import groupby

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._data.files.cell_sql import JOINT
from saddlenet._data.files.database import literal
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.dates import SHORT_DATE, date_order
from saddlenet._data.rules.lengths import HOUR, Length
from saddlenet._data.rules.time_parts import (
    CALENDAR,
    DATE,
    NUMBER,
    given_parts,
    part_length,
    parts_of,
    require_largest_first,
)
from saddlenet._data.rules.times import TimeRules

_SAMPLE = 2000
_PAGE = 100_000
AGAIN = "\x1e"  # ends the clock of a row in the second of two hours with one name


def read_times(staging: Staging) -> TimeRules:
    database = staging.database
    if not staging.plan.time:
        return TimeRules()
    database.run(
        """CREATE TABLE clocks AS
            SELECT clock, min(arrival) AS arrival, min((file::BIGINT << 40) + line) AS place
            FROM raw WHERE flaw = 0 GROUP BY clock ORDER BY place;
        CREATE TABLE instants (place BIGINT, instant DOUBLE, moment DOUBLE)"""
    )
    rules = _settle(staging)
    _warn_of_long_days(staging, rules)
    every = _bin_length(staging.options.every, rules)
    examples: dict[bool, str] = {}  # of times that name their zone, and of times that do not
    repeated: list[float] = []
    for page in database.pages("clocks", "clock, place", _PAGE, "true"):
        instants = np.empty(len(page["place"]))
        for k, clock in enumerate(page["clock"].tolist()):
            try:
                instants[k], aware = rules.read(clock.split(JOINT))
            except ValueError as error:
                raise _no_time(staging, clock, int(page["place"][k]), error) from None
            examples[aware] = clock
            if rules.timezone and not aware and (later := rules.repeat(instants[k])):
                instants[k] += later * staging.as_release_1
                repeated.append(instants[k])
        moments = every.bin_start(instants, rules.zone) if every else instants
        database.append("instants", page["place"], instants, moments)
    if len(examples) == 2 and not rules.timezone:
        named, naive = (examples[key].replace(JOINT, " ") for key in (True, False))
        raise InputError(
            f"In column {rules.columns[0]!r}, {named!r} names its time zone and {naive!r} does "
            "not. Say which zone such times are in, as in --timezone Europe/Paris."
        )
    database.run(
        """CREATE TABLE times AS SELECT clock, arrival, instant, moment
            FROM clocks JOIN instants USING (place);
        DROP TABLE clocks; DROP TABLE instants"""
    )
    if repeated and not staging.as_release_1:
        _unfold(staging, rules, every, repeated)
    return dataclasses.replace(rules, zoned=True in examples or bool(rules.timezone))


def _settle(staging: Staging) -> TimeRules:
    database, options, names = staging.database, staging.options, staging.plan.time
    sample = [c.split(JOINT) for (c,) in database.rows(f"SELECT clock FROM clocks LIMIT {_SAMPLE}")]
    form = options.date_format or ""
    if options.time_parts:
        parts = given_parts(options.time_parts, names)
    else:
        numbers = (
            f"try_cast(split_part(clock, '{JOINT}', {k + 1}) AS DOUBLE)" for k in range(len(names))
        )
        tops = database.row(
            f"SELECT {', '.join(f'arg_max(clock, {n})' for n in numbers)} FROM clocks"
        )
        seen = [*sample, *(clock.split(JOINT) for clock in tops if clock)] or [[""] * len(names)]
        parts = parts_of(names, seen, form, staging.as_release_1)
        if NUMBER in parts[1:] and not staging.as_release_1:
            require_largest_first(names, sample)
    if not form:
        dates = database.rows(
            f"SELECT min(replace(clock, '{JOINT}', ' ')) FROM clocks "
            f"GROUP BY regexp_extract(clock, {literal(SHORT_DATE)})"
        )
        form = date_order([cell for (cell,) in dates], names[0])
    decimal = min(layout.rules.decimal for layout in staging.layouts)
    return TimeRules(names, parts, form, options.timezone or "", decimal)


def _warn_of_long_days(staging: Staging, rules: TimeRules) -> None:
    """Markets number the hours of the day on which clocks go back from 1 to 25."""
    for k, part in enumerate(rules.parts):
        if part in (DATE, NUMBER, *CALENDAR) or not {DATE, "d"} & set(rules.parts):
            continue
        count = f"try_cast(split_part(clock, '{JOINT}', {k + 1}) AS DOUBLE)"
        most, place = staging.database.row(
            f"SELECT max({count}), arg_max(place, {count}) FROM clocks"
        )
        if most and 24 * HOUR < most * part_length(part).micros <= 25 * HOUR:
            warn(
                f"{staging.locate(*divmod(place, 1 << 40))}, column {rules.columns[k]!r}: {most:g} "
                "runs past midnight, so it shares a round with the next day's rows. If clocks went "
                "back that day, write the times with their offsets to keep the two apart."
            )


def _unfold(
    staging: Staging, rules: TimeRules, every: Length | None, repeated: list[float]
) -> None:
    """Tell autumn's two hours with one name apart, by the order of each site's rows around them."""
    database, twice = staging.database, set(repeated)
    database.run(
        "CREATE TABLE changes (hour DOUBLE);"
        "CREATE TABLE moved (place BIGINT, instant DOUBLE, moment DOUBLE)"
    )
    database.append("changes", np.unique(np.array(repeated) // HOUR))
    rows = database.rows(
        f"""SELECT file, site, hour, (file::BIGINT << 40) + line, instant FROM raw JOIN (
                FROM times JOIN (FROM changes WHERE hour - 1 NOT IN (FROM changes))
                ON abs(instant - hour * {HOUR}) < {4 * HOUR}) USING (clock)
            WHERE flaw = 0 ORDER BY ALL"""
    )
    moved: dict[int, float] = {}
    unclear = []
    for _, group in groupby(rows, lambda row: row[:3]):
        series = [row[3:] for row in group]
        doubtful = [(place, instant) for place, instant in series if instant in twice]
        for order in (series, series[::-1]):
            instants: list[float] = []
            for _, instant in order:
                instants.append(
                    rules.unfolded(instant, instants[-2:]) if instant in twice else instant
                )
            stepped_back = [instant for _, instant in order] != sorted(i for _, i in order)
            if instants == sorted(instants) and (stepped_back or len(set(instants)) == len(order)):
                moved |= {
                    p: new for (p, old), new in zip(order, instants, strict=True) if new != old
                }
                break
        else:
            unclear += doubtful[:1] * (len({instant for _, instant in doubtful}) < len(doubtful))
    if unclear:
        warn(
            f"{staging.locate(*divmod(unclear[0][0], 1 << 40))}: {rules.timezone} has this time "
            "twice, as its clocks go back, and the rows' order does not show which is which. They "
            "are taken as the first. Write the times with their offsets, or in time order."
        )
    later = np.array(list(moved.values()), float)
    moments = every.bin_start(later, rules.zone) if every else later
    database.append("moved", np.array(list(moved), np.int64), later, moments)
    database.run(
        f"""UPDATE raw SET clock = clock || '{AGAIN}'
            WHERE (file::BIGINT << 40) + line IN (SELECT place FROM moved);
        INSERT INTO times SELECT clock, min(arrival), min(instant), min(moment)
            FROM raw JOIN moved ON place = (file::BIGINT << 40) + line GROUP BY clock"""
    )


def _bin_length(every: str | None, rules: TimeRules) -> Length | None:
    if every is None:
        return None
    length = Length.parse(every, "--every")
    if rules.dated and not length.unit:
        raise InputError(f"--every is {every!r}. Give a length such as 30s, 10min, 1h or 7d.")
    if not rules.dated and (length.unit or len(rules.columns) > 1):
        raise InputError(
            f"--every is {every!r}, but the times are plain numbers. Give one time column and a "
            "plain number above 0, or --date-format unix if they are seconds since 1970, or "
            "--time-parts if they are parts of a date."
        )
    return length


def _no_time(staging: Staging, clock: str, place: int, error: ValueError) -> InputError:
    remedy = (
        "Correct it, name it with --missing, or give the pattern, as in --date-format "
        "'%d/%m/%Y %H:%M'."
    )
    if len(staging.plan.time) > 1:
        remedy += " To say what each column holds, give --time-parts, as in date,hour."
    return InputError(
        f"{staging.locate(*divmod(place, 1 << 40))}, column {','.join(staging.plan.time)!r}: "
        f"{clock.replace(JOINT, ' ')[:80]!r} is not a time like the others. "
        f"{error if isinstance(error, InputError) else remedy}"
    )
