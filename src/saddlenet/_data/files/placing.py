"""Giving each staged row its round and agent, in the table `placed`, in the stream's order.

A row's round comes from its time, or else from its place in its site's series. Its agent is its
site, or else it is dealt one like a card: of every N consecutive rows, each agent gets one.

The columns are `round`, `agent`, `instant`, `moment`, `file`, `line`, `turn` (a dealt row's place
in its series), `late`, and `v{i}` for the plan's i-th value. A wide table has a row for each line.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._base.limits import MAX_AGENTS, require_within
from saddlenet._data.files.database import Database, among, literal
from saddlenet._data.files.kinds import target_labels
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.staging import FLAWS, Staging
from saddlenet._data.rules.history import History
from saddlenet._data.rules.layout import LATE, NO_TIME
from saddlenet._data.rules.lengths import Length
from saddlenet._data.rules.schema import Classes, Column
from saddlenet._data.rules.times import TimeRules


@dataclass(frozen=True)
class Placement:
    sites: list[str]
    rounds: int
    times: TimeRules
    bins: Length | None

    def history(self, features: Sequence[Column]) -> History:
        zone, bins = self.times.zone, self.bins
        binned = functools.partial(bins.bin_start, zone=zone) if bins else np.asarray
        return History(features, zone, bins, binned)


def cutoff_at(staging: Staging, rounds_done: int, cutoffs: Sequence[float | None]) -> float | None:
    """The moment of the last round done, among the rows that had arrived by then."""
    if not rounds_done:
        return None
    if not staging.plan.time:
        return rounds_done - 1.0
    (moment,) = staging.database.row(
        f"""SELECT DISTINCT moment FROM times
            WHERE arrival <= {len(cutoffs)} AND NOT {_is_late("moment", cutoffs)}
            ORDER BY moment LIMIT 1 OFFSET {rounds_done - 1}"""
    )
    return float(moment)


def place_rows(
    staging: Staging,
    times: TimeRules,
    classes: Classes | None,
    cutoffs: Sequence[float | None] = (),
) -> Placement:
    """`cutoffs` holds, for each arrival after the first, the moment up to which it is late.

    Read blind, rows of one time keep the files' order, so that no value can move another row.
    """
    database, options, plan = staging.database, staging.options, staging.plan
    if not times.dated and (feature := next((f for f in plan.features if f.needs_dates), None)):
        raise InputError(
            f"{feature.span or feature.fill} is a length of time, so --lags and --fill need dates "
            "in --time. Give those, with --time-parts if they are in several columns. Or give a "
            "plain number, which counts rows."
        )
    database.make_room(len(plan.values))
    sites = _list_sites(staging)
    if plan.time:
        rows, order = _timed_rows(staging, cutoffs)
        order = "instant, file, line" if staging.blind or options.aggregate else order
    else:
        untimed = "'nan'::DOUBLE AS instant, 'nan'::DOUBLE AS moment"
        rows, order = f"(SELECT *, {untimed} FROM raw WHERE flaw = 0)", "arrival, file, line"
    if options.agents:
        labelled = f"(SELECT *, {_target(staging, classes)} AS y FROM {rows})"
        _deal(database, labelled, order, _deal_key(staging), options)
        rows = "dealt"
    else:
        rows = f"(FROM {rows} JOIN sites USING (site))"
    late = "false"
    if not plan.time:
        earlier_rows = f"row_number() OVER (PARTITION BY agent ORDER BY {order}) - 1"
        rows = f"(SELECT *, {'hand' if options.agents else earlier_rows} AS round FROM {rows})"
        late = _is_late("round", () if options.agents else cutoffs)
    kept = [f"{late} AS late", *["(arrival::BIGINT << 40) + turn AS turn"] * bool(options.agents)]
    for name, i in plan.values.items():
        text = name in plan.text and name not in plan.numeric
        kept.append(f"coalesce(t{i}, '') AS v{i}" if text else f"coalesce(n{i}, 'nan') AS v{i}")
    database.run(
        f"""CREATE TABLE placed AS
            SELECT round, agent, instant, moment, file, line, {", ".join(kept)}
            FROM {rows} ORDER BY round, agent{f", {order}" if plan.time else ""}"""
    )
    several = f"SELECT 1 FROM placed GROUP BY round{', agent' * (not options.agents)}"
    lagged = any(f.lagged for f in plan.features) and bool(plan.time)
    if (
        staging.blind
        and lagged
        and not options.aggregate
        and database.row(f"{several} HAVING count(*) > 1 LIMIT 1")
    ):
        raise InputError(
            "With --privacy, lags need one row a round at each site, since a reading could "
            "otherwise feed any number of rows. Leave out --lags, or keep one row a round."
        )
    (rounds,) = database.row("SELECT coalesce(max(round) + 1, 0) FROM placed")
    bins = Length.parse(options.every, "--every") if options.every and plan.time else None
    return Placement(sites, rounds, times, bins)


def _is_late(moment: str, cutoffs: Sequence[float | None]) -> str:
    bounds = ", ".join("NULL" if c is None else literal(float(c)) for c in (None, *cutoffs))
    return (
        f"coalesce({moment} <= ([{bounds}]::DOUBLE[])[arrival + 1], false)" if cutoffs else "false"
    )


def _list_sites(staging: Staging) -> list[str]:
    """Make the table `sites`, and return their names in order."""
    database, agents = staging.database, staging.options.agents
    if agents:
        return list(map(str, range(agents)))
    # One line with a name and no time, such as a total, makes no site.
    names = f"""SELECT site FROM raw WHERE flaw IN (0, {FLAWS.index(NO_TIME)})
        GROUP BY site HAVING min(flaw) = 0 OR count(*) > 1"""
    if staging.wide:
        names = "SELECT DISTINCT site FROM raw"
    elif not staging.plan.site:
        files = ", ".join(literal(given.site) for given in staging.inputs)
        names = f"SELECT DISTINCT unnest([{files}]) AS site"
    (count,) = database.row(
        "CREATE TABLE sites AS SELECT site, (row_number() OVER (ORDER BY site) - 1)::INT AS agent "
        f"FROM ({names})"
    )
    require_within("sites", count, MAX_AGENTS, 400.0 * count, "Check the column given to --site.")
    if staging.wide:
        return sorted({name for own in staging.wide.sites for name in own})
    return [name for (name,) in database.rows("SELECT site FROM sites ORDER BY agent")]


def _timed_rows(staging: Staging, cutoffs: Sequence[float | None]) -> tuple[str, str]:
    """The rows that are not late, with their rounds, and an order that ignores the files' own."""
    database, late = staging.database, _is_late("moment", cutoffs)
    if cutoffs:
        database.run(
            f"""UPDATE raw SET flaw = {FLAWS.index(LATE)}
                FROM (SELECT clock, moment FROM times) AS t
                WHERE raw.clock = t.clock AND flaw = 0 AND {late}"""
        )
    database.run(
        f"""CREATE TABLE rounds AS
            SELECT clock, instant, moment, dense_rank() OVER (ORDER BY moment) - 1 AS round
            FROM times WHERE NOT {late}"""
    )
    rows = "(FROM raw JOIN rounds USING (clock) WHERE flaw = 0)"
    series = "instant" if staging.options.agents else "instant, site"
    # Sorting by every value is slow, so it is done only where times repeat.
    repeats = f"SELECT count(*) > count(DISTINCT hash({series})) FROM {rows}"
    if staging.options.aggregate or not database.row(repeats)[0]:
        return rows, "instant"
    answered_twice = f"SELECT 1 FROM {rows} GROUP BY {series} HAVING count(n0) > 1 LIMIT 1"
    if any(feature.lag for feature in staging.plan.features) and database.row(answered_twice):
        warn(
            "Some rows of one site have the same time, so a lag can hold a value from its row's "
            "own time. Remove the repeats, or name the column that tells them apart with --site."
        )
    places = sorted(
        staging.plan.values.items(), key=lambda item: (item[1] == 0, item[0].casefold())
    )
    places = [] if staging.wide else places
    return rows, ", ".join(["instant", *(f"n{i}, t{i}" for _, i in places), "file, line"])


def _target(staging: Staging, classes: Classes | None) -> str:
    if classes is None:
        return "n0"
    cells: dict[float, list[str]] = {}
    for cell in target_labels(staging):
        cells.setdefault(np.nan_to_num(classes.target(cell)), []).append(cell)
    cases = " ".join(f"WHEN {among('t0', each)} THEN {y}" for y, each in cells.items())
    return f"(CASE WHEN false THEN 0 {cases} END)::DOUBLE"


def _deal_key(staging: Staging) -> str | None:
    if column := staging.plan.deal:
        return "n{0}, t{0}".format(staging.plan.values[column])
    return "y" if staging.options.deal == "label" else None


_ROWS_AT_ONCE = 50_000  # windows over the whole table would not stay within the memory


def _deal(
    database: Database, rows: str, order: str, key: str | None, options: TableOptions
) -> None:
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
