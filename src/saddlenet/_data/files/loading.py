"""From users' files to a stream: stage, type, time, place, warm up, encode.

The warm-up pools the first rounds into each column's mean, scale and categories, which are then
frozen in the schema. A resumed run takes the same road with the schema that it stored.
"""

import dataclasses
import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.storage import Header
from saddlenet._base.types import Floats
from saddlenet._data.files import kinds
from saddlenet._data.files.census import Tally
from saddlenet._data.files.database import Database, open_database
from saddlenet._data.files.libsvm import libsvm_plan
from saddlenet._data.files.manifest import Manifest, TableInput
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import CleanPager, Pager
from saddlenet._data.files.placing import cutoff_at, place_rows
from saddlenet._data.files.plan import (
    ColumnPlan,
    plan_from_header,
    plan_from_schema,
    require_narrow,
)
from saddlenet._data.files.sources import RELEASE, TableSource, as_sources
from saddlenet._data.files.staging import Staging
from saddlenet._data.files.stream import Spool, TableStream
from saddlenet._data.files.timing import read_steps
from saddlenet._data.rules.cells import as_label, to_text
from saddlenet._data.rules.schema import Classes, Column, Schema
from saddlenet._networks.links import TableSites

DEFAULT_ROUNDS = 24  # of the warm-up


def load_table(
    source: object, options: TableOptions, units: Schema | None = None, whole: bool = False
) -> TableStream:
    """`source` is a path, a list of paths, or a pandas or Polars frame.

    The columns and their scales come from the warm-up, from the `whole` table, or from `units`.
    """
    with open_database() as database:
        public = bool(units and units.public)
        staging = stage(database, as_inputs(as_sources(source)), options, units, blind=public)
        kinds.settle_kinds(staging, drop_empty=not options.features)
        kinds.check_categories(staging)
        times = read_steps(staging, settled=False)
        classes = units.classes if units else None
        if options.classify and not units and (labels := kinds.target_labels(staging)):
            classes = kinds.choose_classes(labels, options, str(staging.plan.target))
        placement = place_rows(staging, times, classes)
        pager = CleanPager(staging, placement, classes)
        pager.warmup = placement.rounds if whole else warmup_rounds(pager)
        return _encode(pager, warm_up(pager, pager.warmup, units), (), new=True)


def bare_schema(source: object, options: TableOptions) -> tuple[Schema, frozenset[str]]:
    """A table's columns, and those of them that hold text.

    Of its values, only their kinds and the decimal mark are used. Nothing is scaled, and the
    categories and classes are those that the options state.
    """
    with open_database() as database:
        staging = stage(database, as_inputs(as_sources(source)), options, blind=True)
        plan, text = staging.plan, staging.plan.text | kinds.mostly_text(staging)
    sides = [label and as_label(label) for label in (options.negative, options.positive)]
    classes = Classes(sides[0], sides[1]) if any(sides) else None
    rules = dataclasses.replace(staging.layouts[0].rules, grouped=True)
    columns = Column(plan.answer or ""), plan.features, classes
    return Schema(*columns, rules=rules, valid=plan.valid, wide=options.wide), text


def reopen_table(manifest: Header, rounds_done: int, new_sources: object = ()) -> TableStream:
    """The stream of `manifest`, with whatever rows have arrived since.

    Its first `rounds_done` rounds are as they were. Store its own manifest with later checkpoints.
    A run that read a frame needs that frame again, first among `new_sources`.
    """
    stored, sites = Manifest.from_json(manifest)
    if not 0 <= rounds_done <= stored.rounds:
        raise InputError(f"The run is at round {rounds_done:,} of a table of {stored.rounds:,}.")
    schema, cutoffs = stored.schema, stored.cutoffs
    inputs = _with_new_sources(stored, as_sources(new_sources))
    with open_database() as database:
        staging = stage(database, inputs, stored.options, schema, stored.release, schema.public)
        kinds.settle_kinds(staging)
        times = read_steps(staging, settled=stored.release < RELEASE)
        if any(given.ends[-1] > given.ends[-2] for given in staging.inputs):
            cutoffs = (*cutoffs, cutoff_at(staging, rounds_done, cutoffs))
        else:
            staging.inputs = list(stored.inputs)
        placement = place_rows(staging, times, schema.classes, cutoffs)
        pager = CleanPager(staging, placement, schema.classes, schema.warmup)
        stream = _encode(pager, schema, cutoffs, new=False)
        if len(cutoffs) > len(stored.cutoffs):
            _warn_of_strangers(staging, sites, len(cutoffs))
    return stream.with_sites(sites)


def as_inputs(sources: Sequence[TableSource], sites: Collection[str] = ()) -> list[TableInput]:
    """Each source with the name of its site: the file's, and the folder's where that is needed."""
    if not sources:
        raise InputError("There is no file to read. Give at least one.")
    paths = Counter(source.path.resolve() for source in sources if source.path)
    if twice := [path for path, count in paths.items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice. Give each file once.")
    alike = len({source.stem for source in sources}) < len(sources)
    inputs = []
    for place, source in enumerate(sources, 1):
        folder = Path(os.path.abspath(source.name)).parent.name
        longer = to_text(f"{folder}/{source.stem}") if source.path else f"{source.stem}{place}"
        short = source.stem in sites or not (alike or longer in sites)
        path = str(source.path) if source.path else None
        inputs.append(TableInput(path, source.stem if short else longer, frame=source.frame))
    return inputs


def _with_new_sources(stored: Manifest, sources: list[TableSource]) -> list[TableInput]:
    inputs = []
    for given in stored.inputs:
        if given.source.path is None:
            frame = next((source for source in sources if source.path is None), None)
            if frame is None:
                raise InputError(
                    "This run read a data frame, which it does not store. Pass the frame again."
                )
            sources.remove(frame)
            given = dataclasses.replace(given, frame=frame.frame)
        elif not given.source.path.exists():
            raise InputError(f"The run read {given.source.name}, which is gone. Put it back.")
        inputs.append(given)
    known = {given.source.path.resolve() for given in inputs if given.source.path}
    fresh = [source for source in sources if not source.path or source.path.resolve() not in known]
    unseen = (0,) * (len(stored.cutoffs) + 1)
    sites = {given.site for given in inputs}
    one_series = len(sites) == 1 and not stored.options.site_from_file
    return inputs + [
        dataclasses.replace(new, site=inputs[0].site if one_series else new.site, ends=unseen)
        for new in (as_inputs(fresh, sites) if fresh else ())
    ]


def stage(
    database: Database,
    inputs: list[TableInput],
    options: TableOptions,
    schema: Schema | None = None,
    release: int = RELEASE,
    blind: bool = False,
) -> Staging:
    def make_plan(header: list[str] | None, where: str, declared: Collection[str]) -> ColumnPlan:
        if header is None:
            return libsvm_plan(options, where)
        if schema is None:
            return plan_from_header(staging.options, header, where, declared)
        return plan_from_schema(schema, options, header)

    names = [*filter(None, [options.target]), *options.site, *options.time, *options.features]
    names = [*options.site] if options.across else names
    staging = Staging(database, options, names, make_plan, release, blind)
    staging.add(inputs)
    return staging


def _encode(
    pager: CleanPager, schema: Schema, cutoffs: tuple[float | None, ...], new: bool
) -> TableStream:
    staging, times = pager.staging, pager.placement.times
    spool, tally = Spool(schema), Tally(pager)
    for page in pager.samples():
        tally.add(page, schema)
        places = page.rows.places
        places = places | {"y": page.y, "row": staging.rows_of(places["file"], places["line"])}
        for rows, features in pager.encoded(page, schema):
            spool.append({name: column[rows] for name, column in places.items()}, features)
    census = tally.census(schema, new)
    pager.warn_of_wild(census.changed)
    options = staging.settled(times)
    inputs = tuple(
        dataclasses.replace(given, path=given.path and str(Path(given.path).absolute()), frame=None)
        for given in staging.inputs
    )
    manifest = Manifest(options, schema, inputs, census.rounds, cutoffs, staging.release)
    sources = [given.source for given in staging.inputs]
    stream = TableStream(manifest, spool, census, times, sources)
    if not options.agents:
        stream.sites = TableSites(stream.sites, staging.wide.columns if staging.wide else ())
    return stream


def _warn_of_strangers(staging: Staging, sites: list[str], arrival: int) -> None:
    if staging.options.agents:
        return
    new = staging.database.rows(
        f"SELECT DISTINCT site FROM raw WHERE flaw = 0 AND arrival = {arrival}"
    )
    names = {name for (name,) in new}
    if staging.wide:
        names = {site for series in names for site in staging.wide.sites[int(series)]}
    if strangers := sorted(names - set(sites)):
        warn(f"Skipped the new rows of sites that are not in the run: {listed(strangers, 5)}.")


def warmup_rounds(pager: Pager) -> int:
    """By default they are counted from the first usable row, since lags can empty those before."""
    staging, rounds = pager.staging, pager.placement.rounds
    given = staging.options.warmup or 0 if staging.pairs else staging.options.warmup
    usable = (page.rows.places["round"][page.reason == 0] for page in pager.samples())
    if given == 0 or (first := next((int(each[0]) for each in usable if len(each)), None)) is None:
        return 0
    if given is None:
        length = min(DEFAULT_ROUNDS, (rounds - first) // 10)
        return first + length if length else 0
    if given >= rounds:
        raise InputError(
            f"--warmup is {given:,}, but the table has {rounds:,} rounds, so none would be "
            "scored. Give a shorter one."
        )
    if given <= first:
        warn(
            f"The warm-up has no usable row, so nothing is scaled. The first is in round "
            f"{first + 1:,}: give a longer --warmup."
        )
    return given


def warm_up(pager: Pager, warmup: int, units: Schema | None = None) -> Schema:
    """The schema, from the usable rows of the first `warmup` rounds, or from `units`."""
    staging, plan, classes = pager.staging, pager.plan, pager.classes
    columns = [*plan.features, Column(str(plan.target))]
    numeric = [j for j, column in enumerate(columns) if column.categories is None]
    seen = {j: set[str]() for j in range(len(columns)) if j not in numeric}
    moments = _Moments(len(numeric))
    for page in pager.samples() if warmup and not (units or staging.pairs) else ():
        rounds, cells = page.rows.places["round"], [*page.cells, page.y]
        if (early := (page.reason == 0) & (rounds < warmup)).any():
            moments.add(np.stack([cells[j][early] for j in numeric]))
            for j, categories in seen.items():
                categories.update(cells[j][early])
        if rounds[-1] >= warmup:
            break
    if staging.pairs:
        return Schema(columns[-1], (), classes, staging.pairs.indices, warmup=warmup)
    rules = min((layout.rules for layout in staging.layouts), key=lambda rules: rules.decimal)
    if units:
        return dataclasses.replace(units, rules=rules, warmup=warmup)
    for j, (mean, scale) in zip(numeric, moments.result(), strict=True):
        if not np.isfinite([mean, scale]).all():
            raise InputError(
                f"Column {columns[j].name!r} has numbers too large to square. If they mark "
                "missing values, name them with --missing, or give a range with --valid."
            )
        if j < len(plan.features) or not classes:
            columns[j] = dataclasses.replace(columns[j], mean=mean, scale=scale)
    for j, categories in seen.items():
        stated = columns[j].categories
        columns[j] = dataclasses.replace(columns[j], categories=stated or tuple(sorted(categories)))
    schema = Schema(columns[-1], tuple(columns[:-1]), classes, None, rules, warmup)
    require_narrow(len(schema.columns))
    if twice := [name for name, count in Counter(schema.columns).items() if count > 1]:
        raise InputError(f"Two features would both be named {twice[0]!r}. Rename that column.")
    return dataclasses.replace(schema, valid=plan.valid, wide=staging.options.wide)


class _Moments:
    """Means and standard deviations, from pages of (columns, rows)."""

    def __init__(self, columns: int) -> None:
        self._count = 0
        self._origin, self._mean, self._squares = np.zeros((3, columns))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, values: Floats) -> None:
        if not self._count:
            self._origin = values[:, 0].copy()  # so that a constant column has no variance at all
        values -= self._origin[:, None]
        rows, centre = values.shape[1], values.mean(axis=1)
        shift = centre - self._mean
        self._squares += ((values - centre[:, None]) ** 2).sum(axis=1)
        self._squares += shift**2 * (self._count * rows / (self._count + rows))
        self._count += rows
        self._mean += shift * (rows / self._count)

    def result(self) -> list[tuple[float, float]]:
        mean, deviation = self._mean + self._origin, np.sqrt(self._squares / max(1, self._count))
        scale = np.where(deviation <= 1e-14 * np.abs(mean), 1.0, deviation)  # rounding is none
        return list(zip(mean.tolist(), scale.tolist(), strict=True))
