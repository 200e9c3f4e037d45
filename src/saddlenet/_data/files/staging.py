"""Reading the inputs into the table `raw`, one row for each line below a header.

Its columns are `file`, `line`, `arrival` (the resume that first saw the line), `flaw` (0, or a
place in FLAWS), `site`, `clock` (the time's cells, joined) and, for the plan's i-th value, `n{i}`
as a number and `t{i}` as text.
"""

import dataclasses
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._base.types import Ints
from saddlenet._data.files import cell_sql, libsvm
from saddlenet._data.files.database import JOINT, THREADS, Database, among, literal
from saddlenet._data.files.manifest import TableInput
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.plan import ColumnPlan
from saddlenet._data.files.reading import (
    TableLayout,
    file_records,
    find_layout,
    require_closed_quotes,
    require_fitting,
)
from saddlenet._data.files.sources import RELEASE, Copied, TableSource, copy_as_text, digest
from saddlenet._data.files.wide import Across, WideCells, across_hint, is_time
from saddlenet._data.rules.cells import SITE_JOINT, cell_of, find_column, is_number, to_text
from saddlenet._data.rules.layout import (
    BLANK,
    LATE,
    NO_ROW,
    NO_SITE,
    NO_TIME,
    NOT_ROWS,
    REPEATED_HEADER,
    TOO_FEW,
    TOO_MANY,
    TOTAL,
    require_column,
)
from saddlenet._data.rules.lengths import fixed_zone
from saddlenet._data.rules.times import TimeRules

FLAWS = ("", *NOT_ROWS, TOO_FEW, TOO_MANY, NO_SITE, NO_TIME, LATE)
PLACE = "(file::BIGINT << 40) + line"  # a row's file and line as one number
_SPARE_CELLS = 2  # read past the header's end, to notice a row that is too long
_GROUPS = 50  # of rows with one site and time, in which to look for what tells them apart

# From the first header, or None for LIBSVM, the name of its file, and the columns that it declares
# as categories.
Planner = Callable[[list[str] | None, str, Collection[str]], ColumnPlan]


class Staging:
    """`release` is as in a Manifest. Where private rows are read `blind`, only a line's count of
    cells and its time decide whether it is a row.
    """

    def __init__(
        self,
        database: Database,
        options: TableOptions,
        names: Sequence[str],
        make_plan: Planner,
        release: int = RELEASE,
        blind: bool = False,
    ) -> None:
        self.database, self.options, self.release, self.blind = database, options, release, blind
        self._names, self._make_plan = names, make_plan
        self._by_count = blind and release == RELEASE
        self.inputs: list[TableInput] = []
        self.layouts: list[TableLayout] = []
        self.header: list[str] = []  # that the plan was made from
        self.zone = ""  # the first that an input declares
        self.pairs: libsvm.Pairs | None = None
        self.wide: WideCells | None = None
        self.across = Across(options) if options.across else None
        self.plan = ColumnPlan(None, ())
        self._spanning: set[int] = set()  # the inputs in which a quoted cell spans lines

    def add(self, inputs: Iterable[TableInput]) -> None:
        """DuckDB reads a file on one thread to number its lines, so several are read at once."""
        under_way: deque[Callable[[], None]] = deque()
        for given in inputs:
            under_way.append(self._start(given))
            if len(under_way) > THREADS:
                under_way.popleft()()
        for finish in under_way:
            finish()

    def _start(self, given: TableInput) -> Callable[[], None]:
        """Returns what waits for the input's rows, and checks them."""
        import duckdb

        file, source = len(self.inputs), given.source
        copy = self.database.folder / f"copy{file % (THREADS + 1)}"
        copied = self._copy(source, copy)
        size = copy.stat().st_size
        sha256 = digest(copy, size)
        if given.sha256 not in ("", sha256) and digest(copy, given.size) != given.sha256:
            raise InputError(
                f"{source.name} has changed since the run read it. Rows may be added at its end, "
                "and nothing else. Restore it, or start a new run."
            )
        sparse = not (source.converted or self.options.columns) and libsvm.is_libsvm(copy)
        if self.inputs and sparse != (self.pairs is not None):
            first = self.inputs[0].source.name
            raise InputError(f"Only one of {first} and {source.name} is LIBSVM. Give one kind.")
        layout = libsvm.LAYOUT if sparse else find_layout(source, copy, self.options, self._names)
        try:
            require_fitting(layout, self.options, source.name)
            query, above = self._prepare(given, copy, layout, copied)
        except InputError as error:
            hint = "" if self.across else across_hint(layout.header)
            if hint:  # it stands in for the error's own remedies
                raise InputError(f"{str(error).split('. ')[0].rstrip('.')}. {hint}") from None
            raise InputError(f"{error} {layout.stacked_hint()}".rstrip()) from None
        self.database.make_room(len(self.plan.values), copied.longest)
        inserted = self.database.start_insert(query)
        self.inputs.append(given)
        self.layouts.append(layout)
        self.zone = self.zone or copied.declared.zone

        def finish() -> None:
            try:
                last = above + inserted.result()
            except duckdb.InvalidInputException as error:
                reason = str(error).splitlines()[0]
                raise InputError(f"Could not read {source.name} as a table. {reason}") from None
            if last < copied.lines or self.across:
                require_closed_quotes(copy, layout.delimiter, source.name)
                self._spanning.add(file)
            if not self.plan.time and not source.typed:
                _warn_of_totals(copy, source.name)
            ends = (*given.ends, last)
            self.inputs[file] = dataclasses.replace(given, size=size, sha256=sha256, ends=ends)

        return finish

    def _copy(self, source: TableSource, copy: Path) -> Copied:
        index = ["index"] * (source.typed and self.options.across and not self.options.site)
        names = [*self._names, *index]
        return copy_as_text(source, self.options, copy, names, self.release, self._by_count)

    def _prepare(
        self, given: TableInput, copy: Path, layout: TableLayout, copied: Copied
    ) -> tuple[str, int]:
        """The statement that stages an input, and how many lines it passes over."""
        table, name = copy.with_suffix(".rest"), given.source.name
        if self.across:
            layout = self.across.split_off(copy, layout, table, name)
            self.options = dataclasses.replace(self.options, site=self.across.site)
        if self.options.wide and not given.sha256:
            _require_no_times_across(layout, self.options.time, name)
        if not self.inputs:
            self._begin(layout, name, copied.declared.categories)
        if self.pairs:
            self.pairs.split_off(copy, table, name)
        elif self.wide:
            rows = (row for _, row in file_records(copy, layout.delimiter))
            layout = self.wide.split_off(rows, layout, table, name)
            sites = self.wide.sites  # inputs with the same sites are one series
            given = dataclasses.replace(given, site=str(sites.index(sites[-1])))
        elif not self.across:
            table = copy
        return self._insert(given, table, layout, copied.longest), layout.header_row

    def _begin(self, layout: TableLayout, name: str, categories: Collection[str]) -> None:
        sparse, self.header = layout is libsvm.LAYOUT, layout.header
        self.plan = self._make_plan(None if sparse else layout.header, name, categories)
        self.pairs = libsvm.Pairs() if sparse else None
        if self.options.wide:
            self.wide = WideCells(self.plan, self.options.ignore, self._by_count)
        values = "".join(f", n{i} DOUBLE, t{i} TEXT" for i in self.plan.values.values())
        self.database.run(
            "CREATE TABLE raw (file INT, line BIGINT, arrival INT, flaw TINYINT, site TEXT, "
            f"clock TEXT{values})"
        )

    def settled(self, times: TimeRules) -> TableOptions:
        """The options, with all that was found out, so that later rows are read alike.

        One offset is no zone yet: the rows of another season may show which it is.
        """
        provisional = times.marks and fixed_zone(times.timezone)
        return dataclasses.replace(
            self.options,
            date_format=times.date_format or None,
            time_parts=times.parts,
            timezone=None if provisional else times.timezone or None,
        )

    def rows_of(self, files: Ints, lines: Ints) -> Ints:
        """Staged lines as the rows of their files, as a spreadsheet or a frame numbers them."""
        rows = np.array(lines, np.int64)
        if self.across:
            for file in np.unique(files).tolist():
                own = (files == file) & (lines > 0)
                rows[own] = self.across.rows[file][(lines[own] - 1) // self.across.widths[file]]
        rows -= np.array([given.source.typed for given in self.inputs])[files]
        return rows.clip(0)

    def _records(self, file: int) -> Iterator[tuple[int, list[str]]]:
        copy = self.database.folder / "copy0"
        self._copy(self.inputs[file].source, copy)
        return file_records(copy, self.layouts[file].delimiter)

    def locate(self, file: int, line: int) -> str:
        """A staged line's place, for a message."""
        source, (row,) = self.inputs[file].source, self.rows_of(np.array([file]), np.array([line]))
        if source.converted or self.across:
            return f"{source.name}, row {row}"
        if file in self._spanning:
            row = next(islice(self._records(file), row - 1, None), (row,))[0]
        return f"{source.name}, line {row}"

    def telling_columns(self) -> list[str]:
        """Columns that tell apart the rows of one file that share a site and a time, if any do."""
        found = self.database.rows(
            f"""SELECT file, list(line ORDER BY line)[:1000] AS lines FROM raw WHERE flaw = 0
                GROUP BY file, site, clock HAVING count(*) > 1 ORDER BY ALL LIMIT {_GROUPS}"""
        )
        if not found or self.pairs:
            return []
        file, group_of = found[0][0], dict[int, int]()
        for group, lines in enumerate(lines for own, lines in found if own == file):
            rows = self.rows_of(np.full(len(lines), file), np.array(lines))
            group_of |= dict.fromkeys((rows + self.inputs[file].source.typed).tolist(), group)
        header, records = self.layouts[file].header, islice(self._records(file), max(group_of))
        cells = [
            (group_of[k], dict(enumerate(row)))
            for k, (_, row) in enumerate(records, 1)
            if k in group_of
        ]

        def distinct(places: list[int], within: bool = True) -> int:
            return len({(g * within, *(row.get(k) for k in places)) for g, row in cells})

        # A key's values come again in every group, where a reading's are ever new.
        most, used = 2 * max(Counter(group_of.values()).values()), self.plan.needed
        keys = [k for k, name in enumerate(header) if name and find_column(name, used) is None]
        keys = [k for k in keys if not (self.across and header[k] in self.across.times)]
        keys, chosen = [k for k in keys if distinct([k], within=False) <= most], list[int]()
        while keys and distinct(chosen) < len(cells):
            keys.remove(best := max(keys, key=lambda k: distinct([*chosen, k])))
            if distinct([*chosen, best]) == distinct(chosen):
                break
            chosen.append(best)
        return [header[k] for k in chosen]

    def _insert(self, given: TableInput, copy: Path, layout: TableLayout, longest: int) -> str:
        plan, rules, name = self.plan, layout.rules, given.source.name
        place = {column: require_column(column, layout.header, name) for column in plan.needed}
        typed = given.source.typed
        names = [cell_sql.name(f"c{place[column]}", typed) for column in plan.site]
        site = f" || '{SITE_JOINT}' || ".join(names) or literal(given.site)
        parts = [f"trim(c{place[column]})" for column in plan.time]
        fields = [
            f"{len(self.inputs)} AS file, line",
            f"len(list_filter({list(given.ends)}::BIGINT[], lambda e: e < line))::INT AS arrival"
            if given.ends
            else "0 AS arrival",
            f"{self._flaw(given.source, layout, place, site)}::TINYINT AS flaw",
            f"{site} AS site",
            f"concat_ws({literal(JOINT)}, {', '.join(parts) or 'NULL'}) AS clock",
        ]
        parsed, width = [], len(layout.header)
        for column, i in plan.values.items():
            cell = f"c{place[column]}"
            if self._by_count:  # a row that is too long keeps its round, but has no values
                cell = f"(CASE WHEN {_blank(width, width)} THEN {cell} END)"
            parsed.append(f"{cell_sql.parse(cell, rules)} AS v{i}")
            fields.append(f"{cell_sql.number(f'v{i}', rules)} AS n{i}")
            fields.append(
                f"{cell_sql.word(cell, f'v{i}', rules, column in plan.text, typed)} AS t{i}"
            )
        cells = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width + _SPARE_CELLS))
        line_size = max(2**20, 2 * longest)
        return f"""
            INSERT INTO raw SELECT {", ".join(fields)} FROM (
                SELECT {", ".join(["*", *parsed])} FROM (
                    SELECT *, row_number() OVER () AS line FROM read_csv(
                        {literal(str(copy))}, columns = {{{cells}}}, auto_detect = false,
                        header = false, delim = {literal(layout.delimiter)}, quote = '"',
                        escape = '"', new_line = '\\n', nullstr = {literal(JOINT)},
                        null_padding = true, strict_mode = false, parallel = false,
                        hive_partitioning = false,
                        max_line_size = {line_size}, buffer_size = {2 * line_size})
                ) WHERE line > {layout.header_row})"""

    def _flaw(
        self, source: TableSource, layout: TableLayout, place: dict[str, int], site: str
    ) -> str:
        width, plan = len(layout.header), self.plan
        tests = {}
        if not source.typed or self.wide or self.across:
            lone = f"line <= {layout.below} OR {'c1 IS NULL' if width > 1 else 'false'}"
            if self._by_count:
                tests = {BLANK: f"{width} > 1 AND c1 IS NULL AND trim(c0) = ''", NO_ROW: lone}
            else:
                padded = f"{_blank(1, width)} AND NOT regexp_matches(c0, '^ *[-+.0-9]')"
                sited = width == 1 or any(place[name] == 0 for name in plan.site)
                tests = {
                    BLANK: _blank(0, width),
                    NO_ROW: lone if sited else f"{lone} OR ({padded})",
                }
            telling = [place[name] for name in plan.time] if self._by_count else [*place.values()]
            titles = (f"trim(c{i}) = {literal(layout.header[i])}" for i in telling[:8])
            if len(telling) > (not self._by_count) and layout.header_row:
                tests[REPEATED_HEADER] = " AND ".join(titles)
            if keys := [place[name] for name in (plan.target, *plan.site, *plan.time) if name]:
                tests[TOO_FEW] = f"c{max(keys)} IS NULL"
            if not self._by_count:
                tests[TOO_MANY] = f"NOT {_blank(width, width)}"
        if plan.site and plan.needs_site:  # NA may be Namibia
            tests[NO_SITE] = among(site, [SITE_JOINT * (len(plan.site) - 1), *layout.rules.missing])
        if plan.time and plan.needs_time:
            gaps = (cell_sql.is_missing(f"c{place[name]}", layout.rules) for name in plan.time)
            total = f"regexp_full_match(c{place[plan.time[0]]}, {literal(TOTAL)})"
            tests[NO_TIME] = " OR ".join([*gaps, total])
            if not layout.rules.missing:  # the test is slow, and a digit settles it
                digits = (f"c{place[name]} BETWEEN '0' AND ':'" for name in plan.time)
                tests[NO_TIME] = (
                    f"CASE WHEN {' AND '.join(digits)} THEN false ELSE {tests[NO_TIME]} END"
                )
        cases = " ".join(f"WHEN {test} THEN {FLAWS.index(why)}" for why, test in tests.items())
        return f"CASE {cases} ELSE 0 END" if cases else "0"


def _blank(first: int, width: int) -> str:
    """Whether a line has nothing from that cell on."""
    cells = ", ".join(f"c{i}" for i in range(first, width + _SPARE_CELLS))
    # The first test settles nearly every row, and saves joining its cells.
    return f"(coalesce(c{first}, '') < '!' AND trim(concat({cells}), ' \t') = '')"


def _require_no_times_across(layout: TableLayout, time: Sequence[str], name: str) -> None:
    """Months must not become the sites of a wide table. Sites may be numbered as years are."""
    row = dict(zip(layout.header, next(filter(None, layout.first_rows), []), strict=False))
    cells = [to_text(cell_of(row, column, needed=False)) for column in time]
    if any(map(is_time, cells)) or not (hint := across_hint(layout.header)):
        return
    problem = f"--wide would read the columns of {name} as sites."
    if not all(map(is_number, [*cells, *layout.header[len(time) :]])):
        raise InputError(problem)
    warn(f"{problem.replace('would read', 'reads')} {hint}")


def _warn_of_totals(copy: Path, name: str) -> None:
    """Where there is a time column, a row of totals is skipped for lack of a time."""
    with open(copy, "rb") as file:
        file.seek(max(0, copy.stat().st_size - 2**16))
        last = file.read().rstrip(b"\n\t ,;").rpartition(b"\n")[2]
    if re.match(rf"{TOTAL}[,;\t|]".encode(), last):
        warn(f"The last row of {name} looks like totals, and is read as data. Delete it if so.")
