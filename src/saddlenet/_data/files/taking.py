"""From users' files and frames into a `ReadingStore`.

The table reader gives the rows, as for any command. What is added here is what only a store needs:
which lines of a file are new, and which rows cannot be readings of their own site and time.
"""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.types import Ints
from saddlenet._data.files import kinds
from saddlenet._data.files.census import Tally
from saddlenet._data.files.database import open_database
from saddlenet._data.files.loading import as_inputs, stage
from saddlenet._data.files.manifest import TableInput
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import Pager, RowPage
from saddlenet._data.files.placing import place_rows
from saddlenet._data.files.sources import TableSource, as_sources
from saddlenet._data.files.staging import PLACE, Staging
from saddlenet._data.files.store import Catalogue, FileRead, ReadingStore, TimedRows
from saddlenet._data.files.timing import read_times, shown_zone
from saddlenet._data.rules.cells import warn_of_lookalikes
from saddlenet._data.rules.clock import CYCLES
from saddlenet._data.rules.lengths import DAY, Length
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._data.rules.times import TimeRules

MISDATED = "time far from the others"
_MANY_REPEATS = 0.1  # of a site's or a file's rows
_PLAIN_TEXT = (".csv", ".tsv", ".txt", ".dat", "")  # to which lines can be added


def take_in(
    store: ReadingStore, source: Any, options: TableOptions, known: Sequence[str] = ()
) -> None:
    """Add the rows of `source`, and whatever is new in the files that the store read before.

    Its columns are the target, then `options.features`, then `known`.
    """
    for name in ("lags", "fill", "agents", "categorical", "classify"):
        if getattr(options, name):
            raise InputError(f"--{name} has no meaning for a forecast. Leave it out.")
    if not options.time:
        raise InputError(
            "A forecast needs --time, the column that holds the times. "
            "If each header is a time, give --across."
        )
    catalogue = store.catalogue
    names = [name for name in (*options.features, *known) if name != "none"]
    options = dataclasses.replace(options, features=tuple(names or ["none"]))
    if (times := catalogue.times).columns:  # new rows are read as the first were
        options = dataclasses.replace(options, site=catalogue.site_columns or options.site)
        form = options.date_format or times.date_format or None
        options = dataclasses.replace(options, date_format=form, time_parts=times.parts)
    inputs, files = _changed(catalogue, as_sources(source), options)
    if not inputs:
        return
    held, corrections = sum(block.rows for block in catalogue.blocks), catalogue.corrections
    with open_database() as database:
        staging = stage(database, inputs, options)
        _drop_lines_read(staging)
        plan = staging.plan
        staging.plan = dataclasses.replace(plan, numeric=frozenset(plan.values), text=frozenset())
        kinds.settle_kinds(staging)
        _add_rows(store, Pager(staging, place_rows(staging, read_times(staging), None)))
    if held and len(catalogue.sites) == 1 and not (options.site or options.wide or options.across):
        added = sum(block.rows for block in catalogue.blocks) - held
        _require_one_series(inputs, catalogue.corrections - corrections, held, added)
    for given, file in zip(staging.inputs, files, strict=True):
        if file:  # one that grew while it was read is read whole again
            whole = Path(file.path).stat().st_size == file.size
            others = [each for each in catalogue.files if each.path != file.path]
            catalogue.files = [*others, dataclasses.replace(file, lines=given.ends[-1] * whole)]


def _require_one_series(inputs: list[TableInput], replaced: int, held: int, added: int) -> None:
    """A new file goes on with a folder's only series, but must not put another in its place."""
    others = [path for each in inputs if (path := each.source.path) and path.stem != each.site]
    if others and replaced >= max(5, min(held / 2, added if len(inputs) > 1 else held)):
        path, site = others[0], inputs[0].site
        raise InputError(
            f"{path.name} would replace {replaced:,} readings of the only site, {site!r}. If it "
            f"is another site's, give --site-from-file. If not, name it {site}{path.suffix}."
        )


def _changed(
    catalogue: Catalogue, sources: list[TableSource], options: TableOptions
) -> tuple[list[TableInput], list[FileRead | None]]:
    """The inputs that may hold something new, each with what to remember of its file."""
    before = {file.path: file for file in catalogue.files}
    given = {str(source.path.resolve()) for source in sources if source.path}
    inputs = [
        TableInput(file.path, file.site)
        for file in catalogue.files
        if file.path not in given and Path(file.path).is_file()
    ]
    if sources or not catalogue.columns:
        one_series = len(catalogue.sites) == 1 and not options.site_from_file
        for new in as_inputs(sources, catalogue.sites):
            inputs.append(dataclasses.replace(new, site=catalogue.sites[0]) if one_series else new)
    changed, files = [], list[FileRead | None]()
    for each in inputs:
        file = None
        if (path := each.source.path) and path.is_file():
            old = before.get(name := str(path.resolve()), FileRead(name, each.site))
            file, added = _looked_at(old)
            if file == old and old.lines:
                continue
            each = dataclasses.replace(each, site=old.site, ends=(old.lines,) if added else ())
        changed.append(each)
        files.append(file)
    return changed, files


def _looked_at(old: FileRead) -> tuple[FileRead, bool]:
    """The file as it is now, and whether it differs only by lines at its end."""
    hashed, last = hashlib.sha256(), b""
    with open(old.path, "rb") as file:
        while block := file.read(min(2**20, old.size - file.tell())):
            hashed.update(last := block)
        added = hashed.hexdigest() == old.sha256 and Path(old.path).suffix.lower() in _PLAIN_TEXT
        while block := file.read(2**20):
            hashed.update(block)
        now = dataclasses.replace(old, size=file.tell(), sha256=hashed.hexdigest())
    return now, added and last.endswith(b"\n")


def _drop_lines_read(staging: Staging) -> None:
    """With `--aggregate`, those of a new line's site and time are read again, to go with it."""
    files = [str(k) for k, given in enumerate(staging.inputs) if len(given.ends) > 1]
    alone = "(file, site, clock) NOT IN (SELECT file, site, clock FROM raw WHERE arrival = 1)"
    if files:
        staging.database.run(
            f"DELETE FROM raw WHERE file IN ({', '.join(files)}) AND arrival = 0"
            + f" AND (flaw > 0 OR {alone})" * bool(staging.options.aggregate)
        )


def _add_rows(store: ReadingStore, pager: Pager) -> None:
    catalogue, staging, plan = store.catalogue, pager.staging, pager.plan
    new, tally = not catalogue.columns, Tally(pager)
    columns = [str(plan.target), *(feature.name for feature in plan.features)]
    if new:
        catalogue.columns, catalogue.valid = columns, plan.valid
        catalogue.site_columns = staging.options.site
    known_sites = len(catalogue.sites)
    if staging.wide:
        store.places(staging.wide.columns)
    if not (pager.placement.rounds or new):
        try:
            tally.require_usable()
        except InputError as error:  # a night with no rows must not stop the forecast
            warn(str(error))
        return
    catalogue.times = _joined(catalogue.times, pager.placement.times)
    places, misdated = store.places(pager.placement.sites), _misdated_lines(pager)
    corrections, set_aside, repeats = (
        catalogue.corrections,
        0,
        Repeats(staging, len(catalogue.sites)),
    )
    store.overlaps.clear()
    read_to = np.array([(0, 0, *given.ends)[-2] for given in staging.inputs])  # the last old line
    for page in pager.samples():
        lacks_feature = page.reason >= len(pager.reasons) - len(page.cells)
        tally.add(dataclasses.replace(page, reason=np.where(lacks_feature, 0, page.reason)))
        rows, lines = in_order(page.rows, columns, places)
        kept = ~np.isin(lines, misdated)
        rows, lines, set_aside = rows.take(kept), lines[kept], set_aside + int((~kept).sum())
        repeats.add(rows, lines)
        files, numbers = np.divmod(lines, 1 << 40)
        store.add(rows, files, bool(staging.options.aggregate), again=numbers <= read_to[files])
    if marks := catalogue.times.marks:  # a night's rows alone do not show the zone
        zone = shown_zone(marks, (rows.instants for rows in store.pages()))
        catalogue.times = dataclasses.replace(catalogue.times, timezone=zone)
    census = tally.census(Schema(Column(columns[0]), plan.features, valid=plan.valid), new)
    repeats.judge(new)
    if not new and len(catalogue.sites) > known_sites:
        warn_of_lookalikes(catalogue.sites, "sites")
    overlaps = store.overlaps + Counter(replace=catalogue.corrections - corrections)
    for verb, count in overlaps.items() if staging.options.aggregate else ():
        warn(
            f"For {count:,} of the sites' times, a later file's rows {verb} an earlier one's. "
            "If that is wrong, forecast again, with all of a time's rows in one file."
        )
    skipped = Counter(census.skipped | {MISDATED: set_aside, Column(columns[0]).absence: 0})
    catalogue.skipped = dict(Counter(catalogue.skipped) + skipped)
    for end in ("ASC", "DESC"):
        for instant, line in staging.database.rows(
            f"SELECT instant, min({PLACE}) FROM placed "
            f"GROUP BY instant ORDER BY instant {end} LIMIT 30"
        ):
            store.lines[instant] = _located(staging, line)


def in_order(page: RowPage, columns: Sequence[str], places: Ints) -> tuple[TimedRows, Ints]:
    """As a store takes them, with each row's `PLACE`. `places` are the agents' in the store."""
    where, values = page.places, np.column_stack([page.values[name] for name in columns])
    lines, sites = (where["file"].astype(np.int64) << 40) + where["line"], places[where["agent"]]
    order = np.lexsort((lines, sites, where["instant"]))
    return TimedRows(where["instant"], sites, values).take(order), lines[order]


def _located(staging: Staging, line: int) -> str:
    return staging.locate(*divmod(line, 1 << 40))


def _joined(old: TimeRules, new: TimeRules) -> TimeRules:
    """The rules for earlier times and new ones together, with the offsets of both."""
    if old.columns and (old.dated, old.zoned) != (new.dated, new.zoned):
        kinds = [
            "plain numbers" if not each.dated else f"times with{'out' * (not each.zoned)} a zone"
            for each in (new, old)
        ]
        raise InputError(
            f"The new rows have {kinds[0]}, but the forecast's have {kinds[1]}. Write them as the "
            "earlier ones were written."
        )
    if declared := [each.timezone for each in (old, new) if each.timezone and not each.marks]:
        return dataclasses.replace(new, timezone=declared[0], marks=())
    runs = [list(run) for _, run in groupby(sorted({*old.marks, *new.marks}), itemgetter(1))]
    marks = tuple(dict.fromkeys(run[end] for run in runs for end in (0, -1)))
    return dataclasses.replace(new, marks=marks)


def _misdated_lines(pager: Pager) -> list[int]:
    """Lines of a file in order of time that would be in their place, but for their year.

    At a series' end, the place is that of the next step, if steps are no longer than a week.
    """
    staging, times = pager.staging, pager.placement.times
    first, last, count = staging.database.row(
        "SELECT min(instant), max(instant), count(*) FROM placed"
    )
    if not (times.dated and count and last - first > 300 * DAY):
        return []
    most = 3 + count // 1000  # with more, the file is not in order of time
    found = staging.database.rows(
        f"""SELECT {PLACE}, instant, least(a, b), greatest(a, b) FROM (
                SELECT file, line, instant,
                    lag(instant) OVER own AS up, lead(instant) OVER own AS down,
                    coalesce(up, 3 * down - 2 * lead(instant, 2) OVER own) AS a,
                    coalesce(down, 3 * up - 2 * lag(instant, 2) OVER own) AS b
                FROM placed WINDOW own AS (PARTITION BY file, agent ORDER BY line))
            WHERE abs(a - b) < if(up + down IS NULL, {15 * DAY}, {190 * DAY})
                AND abs(instant - a) > {270 * DAY}
                AND abs(instant - b) > {270 * DAY} ORDER BY ALL LIMIT {most + 1}"""
    )
    lines = []
    for line, instant, before, after in found if len(found) <= most else ():
        years = round(((before + after) / 2 - instant) / CYCLES["year"])
        if before < (meant := Length(1, "y").after(instant, years, times.zone)) < after:
            lines.append(line)
            written, likely = times.spell(np.array([instant, meant]))
            if len(lines) <= 5:
                warn(
                    f"Set aside {_located(staging, line)}. Its time is {written}, but it stands "
                    f"where {likely} would. Correct its year."
                )
    return lines


class Repeats:
    """Rows of one file that share a site and a time, and differ in their target.

    A few are corrections. Many are several series, which must not be taken for one.
    """

    def __init__(self, staging: Staging, sites: int) -> None:
        self._staging, self._first, sizes = staging, (0, 0), (sites, len(staging.inputs))
        self._rows, self._repeats = ([np.zeros(size) for size in sizes] for _ in range(2))

    def add(self, rows: TimedRows, lines: Ints) -> None:
        rows, lines = rows.take(rows.read), lines[rows.read]
        files, targets = lines >> 40, rows.values[:, 0]
        again = rows.repeats & (files == np.roll(files, 1)) & (targets != np.roll(targets, 1))
        for owners, total, repeats in zip(
            (rows.sites, files), self._rows, self._repeats, strict=True
        ):
            total += np.bincount(owners, minlength=len(total))
            repeats += np.bincount(owners[again], minlength=len(total))
        if again.any() and not any(self._first):
            self._first = int(lines[again.argmax() - 1]), int(lines[again.argmax()])

    def judge(self, new: bool) -> None:
        """A few rows are enough if the flags are `new`, or if a column tells them apart."""
        rows, repeats = np.concatenate(self._rows), np.concatenate(self._repeats)
        staging, count = self._staging, int(self._repeats[0].sum())
        if staging.options.aggregate or not count:
            return
        earlier, later = (_located(staging, line) for line in self._first)
        found = (
            f"{count:,} of {int(self._rows[0].sum()):,} rows have the site and time of another "
            f"row, with another reading, as at {earlier} and {later.rpartition(', ')[2]}."
        )
        many = (repeats >= 5) & (repeats > _MANY_REPEATS * rows)
        most = count >= max(2, 0.4 * self._rows[0].sum())
        remedy = "If a column tells the series apart, add it to --site."
        if columns := staging.telling_columns():
            flag = ",".join([*staging.options.site, *columns])
            way = "give each series its own column" if staging.wide else f"give --site {flag}"
            remedy = f"They differ in {listed(map(repr, columns))}, so {way}."
        if not (many.any() or (most and (new or columns))):
            warn(
                f"{found} The later row is a correction, unless you give --aggregate sum or mean."
                + f" Are they several series? {remedy}" * bool(columns)
            )
            return
        raise InputError(
            f"{found} {remedy} If they make one reading, give --aggregate mean, sum or last."
        )
