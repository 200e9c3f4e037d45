"""Reading the time columns into the table `times`: each distinct cell's instant and moment.

An instant is a row's own time, and a moment is the start of its bin. `read_times` finds the rules
from a sample, reads every cell by them, takes the zone from the offsets, and then bins.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from datetime import UTC
from itertools import groupby

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._base.types import Floats
from saddlenet._data.files.database import JOINT, Database, literal
from saddlenet._data.files.staging import PLACE, Staging
from saddlenet._data.rules.cells import is_number
from saddlenet._data.rules.dates import SHORT_DATE, date_order
from saddlenet._data.rules.forms import with_form
from saddlenet._data.rules.lengths import DAY, HOUR, Length, zone_of, zone_of_midnights
from saddlenet._data.rules.times import (
    CALENDAR,
    DATE,
    NUMBER,
    TimeRules,
    given_parts,
    part_length,
    parts_of,
    require_largest_first,
)

_SAMPLE = 2000
_PAGE = 100_000
_MARKS = 400  # a century of summer times
_GAPS_TRIED = 5  # as the step. The shortest may be February, or a day on which clocks change
_EMPTY_STEPS = 1000  # for each step that has a row, at most
AGAIN = "\x1e"  # ends the clock of a row in the second of two hours with one name


def read_times(staging: Staging, *, settled: bool = False, on_grid: bool = True) -> TimeRules:
    """Unless the options are `settled` by an earlier reading, the times' form and zone are found.

    Times that are not to be counted `on_grid` need only be in the right order.
    """
    database = staging.database
    if not staging.plan.time:
        return TimeRules()
    database.run(
        f"""CREATE TABLE clocks AS SELECT clock, min(arrival) AS arrival, min({PLACE}) AS place
            FROM raw WHERE flaw = 0 GROUP BY clock ORDER BY place;
        CREATE TABLE instants (place BIGINT, instant DOUBLE, shift DOUBLE);
        CREATE TABLE bins (place BIGINT, moment DOUBLE)"""
    )
    rules = _find_rules(staging, settled, on_grid)
    _warn_of_long_days(staging, rules)
    every = _bin_length(staging.options.every, rules)
    aware, repeated = _read_instants(staging, rules)
    if aware and not rules.timezone:
        marks = _zone_marks(database, on_grid and not every)
        pages = (page["instant"] for page in database.pages("instants", "instant", _PAGE))
        zone = "" if settled else shown_zone(marks, pages)
        rules = dataclasses.replace(rules, marks=marks, timezone=zone)
    if every:
        for page in database.pages("instants", "place, instant", _PAGE):
            database.append("bins", page["place"], every.bin_start(page["instant"], rules.zone))
    database.run(
        """CREATE TABLE times AS SELECT clock, arrival, instant, coalesce(moment, instant) AS moment
            FROM clocks JOIN instants USING (place) LEFT JOIN bins USING (place);
        DROP TABLE clocks; DROP TABLE instants; DROP TABLE bins"""
    )
    if repeated and staging.release > 1:
        _unfold(staging, rules, every, repeated)
    return dataclasses.replace(rules, zoned=aware or bool(rules.timezone))


def _find_rules(staging: Staging, settled: bool, on_grid: bool) -> TimeRules:
    database, options, names = staging.database, staging.options, staging.plan.time
    sample = [c.split(JOINT) for (c,) in database.rows(f"SELECT clock FROM clocks LIMIT {_SAMPLE}")]
    tops = database.row(
        f"SELECT {', '.join(f'arg_max(clock, {_count(k)})' for k in range(len(names)))} FROM clocks"
    )
    seen = [
        *sample,
        *(cells for top in set(tops) if top and (cells := top.split(JOINT)) not in sample),
    ]
    form = options.date_format or ""
    if options.time_parts:
        parts = given_parts(options.time_parts, names)
    else:
        parts = parts_of(names, seen or [[""] * len(names)], form, staging.release == 1)
        if NUMBER in parts[1:] and staging.release > 1:
            require_largest_first(names, sample)
    if not form:
        dates = database.rows(
            f"SELECT min(replace(clock, '{JOINT}', ' ')) FROM clocks "
            f"GROUP BY regexp_extract(clock, {literal(SHORT_DATE)})"
        )
        form = date_order([cell for (cell,) in dates], names[0])
    decimal = min(layout.rules.decimal for layout in staging.layouts)
    rules = TimeRules(names, parts, form, options.timezone or staging.zone * (not settled), decimal)
    counted = NUMBER in parts and (options.time_parts or is_number(options.every or ""))
    return rules if settled or form or counted or not seen else with_form(rules, seen, on_grid)


def _count(part: int) -> str:
    return f"try_cast(split_part(clock, '{JOINT}', {part + 1}) AS DOUBLE)"


def _read_instants(staging: Staging, rules: TimeRules) -> tuple[bool, list[float]]:
    """Whether any time names its zone, and the instants of those that the zone shows twice."""
    examples: dict[bool, str] = {}  # of times that name their zone, and of times that do not
    repeated: list[float] = []
    for page in staging.database.pages("clocks", "clock, place", _PAGE):
        instants, shifts = np.zeros((2, len(page["place"])))
        for k, clock in enumerate(page["clock"].tolist()):
            try:
                instants[k], shift = rules.read_with_offset(clock.split(JOINT))
            except ValueError as error:
                raise _no_time(staging, clock, int(page["place"][k]), error) from None
            examples[shift is not None] = clock
            if shift:
                shifts[k] = shift
            elif shift is None and rules.timezone and (later := rules.repeat(instants[k])):
                instants[k] += later * (staging.release == 1)
                repeated.append(instants[k])
        staging.database.append("instants", page["place"], instants, shifts)
    if len(examples) == 2 and not rules.timezone:
        named, naive = (examples[key].replace(JOINT, " ") for key in (True, False))
        raise InputError(
            f"In column {rules.columns[0]!r}, {named!r} names its time zone and {naive!r} does "
            "not. Say which zone such times are in, as in --timezone Europe/Paris."
        )
    return True in examples, repeated


def shown_zone(marks: Sequence[tuple[float, float]], instants: Iterable[Floats]) -> str:
    """By the offsets that are written or, where all are UTC's, by the times themselves."""
    return zone_of(marks) if any(shift for _, shift in marks) else zone_of_midnights(instants)


def _zone_marks(database: Database, counts_days: bool) -> tuple[tuple[float, float], ...]:
    """The first and last instant of each run of one offset, with that offset."""
    marks = database.rows(
        f"""SELECT instant, shift FROM instants WINDOW line AS (ORDER BY instant, shift)
            QUALIFY lag(shift) OVER line IS DISTINCT FROM shift
                OR lead(shift) OVER line IS DISTINCT FROM shift ORDER BY ALL LIMIT {_MARKS}"""
    )
    shifted, midnights = database.row(
        f"SELECT bool_or(shift <> 0), bool_and(fmod(instant + 1e6 * shift, {DAY}) = 0) "
        "FROM instants"
    )
    if shifted and counts_days and midnights and not zone_of(marks):
        raise InputError(
            "The times are midnights whose offsets fit no one zone, so one date would be several "
            "steps. Write them as dates with no offset, or give --timezone and --every."
        )
    return tuple(marks)


def read_steps(staging: Staging, settled: bool) -> TimeRules:
    """`read_times` for a run, in which each moment is a round."""
    rules = read_times(staging, settled=settled, on_grid=bool(staging.options.absent))
    if staging.options.absent and staging.plan.time:
        _add_absent_steps(staging, rules)
    return rules


def _add_absent_steps(staging: Staging, rules: TimeRules) -> None:
    """Give every step from the first to the last a moment in `times`, so that it is a round."""
    database = staging.database
    found = database.columns(
        "SELECT moment, min(arrival) AS arrival FROM times GROUP BY 1 ORDER BY 1"
    )
    moments, firsts = found["moment"], found["moment"][found["arrival"] == 0]
    every = _bin_length(staging.options.every, rules)
    gaps = np.unique(np.diff(firsts))[:_GAPS_TRIED].tolist()
    lengths = [every] if every else map(Length.near if rules.dated else Length, gaps)
    for step in lengths if len(firsts) else ():
        zone = rules.zone if (step.bins_by_wall if every else step.in_days) else UTC
        count = (moments[-1] - firsts[0]) / (step.micros or step.size)
        if count > _EMPTY_STEPS * len(moments):
            continue
        steps = step.after(firsts[0], np.arange(round(count) + 1.0), zone)
        steps = every.bin_start(steps, rules.zone) if every else steps
        steps = steps if every or rules.dated else np.round(steps, 9)
        if every or np.isin(firsts, steps).all():
            database.append("times", np.full(len(steps), AGAIN), 0 * steps, steps, steps)
            return
    if gaps:
        raise InputError(
            "--absent zero needs the rows' step, but they lie on none, or on one of which over "
            f"{1 - 1 / _EMPTY_STEPS:.1%} have no row. Give --every, as in --every 1d, and check "
            "the first and last times."
        )


def _warn_of_long_days(staging: Staging, rules: TimeRules) -> None:
    """Markets number the hours of the day on which clocks go back from 1 to 25."""
    for k, part in enumerate(rules.parts):
        if part in (DATE, NUMBER, *CALENDAR) or not {DATE, "d"} & set(rules.parts):
            continue
        most, place = staging.database.row(
            f"SELECT max({_count(k)}), arg_max(place, {_count(k)}) FROM clocks"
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
        f"""SELECT file, site, hour, {PLACE}, instant FROM raw JOIN (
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
            WHERE {PLACE} IN (SELECT place FROM moved);
        INSERT INTO times SELECT clock, min(arrival), min(instant), min(moment)
            FROM raw JOIN moved ON place = {PLACE} GROUP BY clock"""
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
