"""Reading the inputs into the table `raw`, one row for each line below a header.

Its columns are `file`, `line`, `arrival` (the resume that first saw the line), `flaw` (0, or a
place in FLAWS), `site`, `clock` (the time's cells, joined) and, for the plan's i-th value, `n{i}`
as a number and `t{i}` as text.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from saddlenet._base.errors import InputError, warn
from saddlenet._data.files import cell_sql, libsvm
from saddlenet._data.files.cell_sql import JOINT
from saddlenet._data.files.census import LATE
from saddlenet._data.files.database import THREADS, Database, among, literal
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
from saddlenet._data.files.sources import TableSource, copy_as_text, digest
from saddlenet._data.files.wide import WideCells
from saddlenet._data.rules.cells import SITE_JOINT
from saddlenet._data.rules.layout import (
    BLANK,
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

FLAWS = ("", *NOT_ROWS, TOO_FEW, TOO_MANY, NO_SITE, NO_TIME, LATE)
_SPARE_CELLS = 2  # read past the header's end, to notice a row that is too long


class Staging:
    """`make_plan` is given the first header, or None for LIBSVM, the name of its file, and the
    columns that it declares as categories. `as_release_1` is as in a Manifest.
    """

    def __init__(
        self,
        database: Database,
        options: TableOptions,
        names: Sequence[str],
        make_plan: Callable[[list[str] | None, str, Collection[str]], ColumnPlan],
        as_release_1: bool = False,
    ) -> None:
        self.database, self.options = database, options
        self._names, self._make_plan = names, make_plan
        self.inputs: list[TableInput] = []
        self.layouts: list[TableLayout] = []
        self.pairs: libsvm.Pairs | None = None
        self.wide: WideCells | None = None
        self.as_release_1 = as_release_1
        self.plan = ColumnPlan(None, ())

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
        lines, longest, declared = copy_as_text(
            source, self.options, copy, self._names, self.as_release_1
        )
        size = copy.stat().st_size
        sha256 = digest(copy, size)
        if given.sha256 not in ("", sha256) and digest(copy, given.size) != given.sha256:
            raise InputError(
                f"{source.name} has changed since the run read it. Rows may be added at its end, "
                "and nothing else. Restore it, or start a new run."
            )
        sparse = not (source.converted or self.options.columns) and libsvm.is_libsvm(copy)
        layout = libsvm.LAYOUT if sparse else find_layout(source, copy, self.options, self._names)
        require_fitting(layout, self.options, source.name)
        if not self.inputs:
            self.plan = self._make_plan(None if sparse else layout.header, source.name, declared)
            self.pairs = libsvm.Pairs() if sparse else None
            self.wide = WideCells(self.plan, self.options.ignore) if self.options.wide else None
            values = "".join(f", n{i} DOUBLE, t{i} TEXT" for i in self.plan.values.values())
            self.database.run(
                "CREATE TABLE raw (file INT, line BIGINT, arrival INT, flaw TINYINT, site TEXT, "
                f"clock TEXT{values})"
            )
        if sparse != (self.pairs is not None):
            first = self.inputs[0].source.name
            raise InputError(f"Only one of {first} and {source.name} is LIBSVM. Give one kind.")
        table, shape, series = copy.with_suffix(".rest"), layout, given
        if self.pairs:
            self.pairs.split_off(copy, table, source.name)
        elif self.wide:
            rows = (row for _, row in file_records(copy, layout.delimiter))
            shape = self.wide.split_off(rows, layout, table, source.name)
            sites = self.wide.sites  # inputs with the same sites are one series
            series = dataclasses.replace(given, site=str(sites.index(sites[-1])))
        else:
            table = copy
        self.database.make_room(len(self.plan.values), longest)
        inserted = self.database.start_insert(self._insert(series, table, shape, longest))
        self.inputs.append(given)
        self.layouts.append(layout)

        def finish() -> None:
            try:
                last = layout.header_row + inserted.result()
            except duckdb.InvalidInputException as error:
                reason = str(error).splitlines()[0]
                raise InputError(f"Could not read {source.name} as a table. {reason}") from None
            if last < lines:
                require_closed_quotes(copy, layout.delimiter, source.name)
            if not self.plan.time and not source.typed:
                _warn_of_totals(copy, source.name)
            ends = (*given.ends, last)
            self.inputs[file] = dataclasses.replace(given, size=size, sha256=sha256, ends=ends)

        return finish

    def locate(self, file: int, row: int) -> str:
        """A staged row's place, for a message."""
        source = self.inputs[file].source
        if source.converted:
            return f"{source.name}, row {row - source.typed}"
        if not self.pairs:  # a quoted cell may span lines
            copy = self.database.folder / "copy0"
            copy_as_text(source, self.options, copy, self._names)
            below = islice(file_records(copy, self.layouts[file].delimiter), row - 1, None)
            row = next(below, (row,))[0]
        return f"{source.name}, line {row}"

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
        parsed = []
        for column, i in plan.values.items():
            cell = f"c{place[column]}"
            parsed.append(f"{cell_sql.parse(cell, rules)} AS v{i}")
            fields.append(f"{cell_sql.number(f'v{i}', rules)} AS n{i}")
            fields.append(
                f"{cell_sql.word(cell, f'v{i}', rules, column in plan.text, typed)} AS t{i}"
            )
        width = len(layout.header) + _SPARE_CELLS
        cells = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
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

        def blank(first: int, stop: int = width + _SPARE_CELLS) -> str:
            cells = ", ".join(f"c{i}" for i in range(first, stop))
            # The first test settles nearly every row, and saves joining its cells.
            return f"(coalesce(c{first}, '') < '!' AND trim(concat({cells}), ' \t') = '')"

        tests = {}
        if not source.typed or self.wide:
            tests[BLANK] = blank(0)
            if width > 1:
                sited = any(place[name] == 0 for name in plan.site)
                padded = f"{blank(1)} AND NOT regexp_matches(c0, '^ *[-+.0-9]')"
                tests[NO_ROW] = "c1 IS NULL" if sited else f"c1 IS NULL OR ({padded})"
            titles = (f"trim(c{i}) = {literal(layout.header[i])}" for i in place.values())
            if len(place) > 1 and layout.header_row:
                tests[REPEATED_HEADER] = " AND ".join(islice(titles, 8))
            if keys := [place[name] for name in (plan.target, *plan.site, *plan.time) if name]:
                tests[TOO_FEW] = f"c{max(keys)} IS NULL"
            tests[TOO_MANY] = f"NOT {blank(width)}"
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


def _warn_of_totals(copy: Path, name: str) -> None:
    """Where there is a time column, a row of totals is skipped for lack of a time."""
    with open(copy, "rb") as file:
        file.seek(max(0, copy.stat().st_size - 2**16))
        last = file.read().rstrip(b"\n\t ,;").rpartition(b"\n")[2]
    if re.match(rf"{TOTAL}[,;\t|]".encode(), last):
        warn(f"The last row of {name} looks like totals, and is read as data. Delete it if so.")
