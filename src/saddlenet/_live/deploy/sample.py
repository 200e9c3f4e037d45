"""What a deployment fixes from a sample of rows, or from a header alone: columns, scales, clock."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from saddlenet._base.errors import InputError, warn
from saddlenet._data.files import Schema, TableOptions, TableStream, read_small_table
from saddlenet._data.files.plan import plan_from_header
from saddlenet._data.files.readings import survey
from saddlenet._data.rules.cells import CellRules, as_label
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Classes, Column
from saddlenet._data.rules.time_parts import given_parts
from saddlenet._live.config import InputSettings
from saddlenet._losses import as_loss
from saddlenet._privacy import public
from saddlenet._privacy.budget import Budget, as_budget
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.posing import require_budget
from saddlenet._session.recipe import Recipe
from saddlenet._streams.chunk import Chunk

_HEADER_BYTES = 2**17
_UNSCALED = 1e6  # how large a sensible model may be, where no sample says


@dataclass(frozen=True)
class Sample:
    schema: Schema
    clock: Clock
    input: InputSettings
    sites: Sequence[str] = ()
    opening: Chunk | None = None
    scale: float = _UNSCALED
    rounds: int = 0  # from the clock's start to the sample's end
    privacy: tuple[Mechanism, ...] = ()


def read_sample(recipe: Recipe, first_time: str | None) -> Sample:
    options = TableOptions.from_json(recipe.table)
    if first_time and not options.time:
        raise InputError("--first-time needs --time, the column that holds the times.")
    written = InputSettings(
        site_column=",".join(options.site),
        delimiter=options.delimiter or "",
        decimal=options.decimal or "",
        encoding=options.encoding or InputSettings.encoding,
        missing=options.missing,
        columns=options.columns,
    )
    require_budget(recipe.privacy, recipe.public_sample)
    if budget := as_budget(recipe.privacy):
        return _public(recipe, budget, options, first_time, written)
    if header := bare_header(recipe.files, options):
        classifies = options.classify or bool(recipe.loss and as_loss(recipe.loss).classifies)
        schema = _unscaled(
            dataclasses.replace(options, classify=classifies), header, recipe.files[0]
        )
        clock = _given_clock(options, first_time)
        warn(
            "With no rows, nothing is scaled, and a column that varies little around a large "
            "mean is learned slowly. A few typical rows, even made-up ones, avoid that."
        )
        return Sample(schema, clock, written)
    stream: TableStream = recipe.open_table()
    if not stream.warmup and stream.schema.indices is None:
        warn("The sample is too short for a warm-up, so nothing is scaled. Give --warmup.")
    named = options.site or options.site_from_file or options.wide
    clock = stream.clock() if options.time else Clock()
    return Sample(
        stream.schema,
        dataclasses.replace(clock, start=first_time or clock.start),
        written,
        stream.sites if named else (),
        stream.read(0, max(1, stream.warmup)),
        10.0 ** math.ceil(math.log10(stream.scale)),  # all sites see it, so it is no reading
        0 if first_time else stream.rounds,
    )


def _public(
    recipe: Recipe,
    budget: Budget,
    options: TableOptions,
    first_time: str | None,
    written: InputSettings,
) -> Sample:
    """Of the files, which may be private, only the header, the sites and the times are used."""
    public.require_blind(options)
    sites: Sequence[str] = ()
    clock, rounds = Clock(), 0
    if header := bare_header(recipe.files, options):
        clock = _given_clock(options, first_time)
    else:
        header, sites, clock, rounds = survey(list(recipe.files), options)
        clock = dataclasses.replace(clock, start=first_time or clock.start)
    public.warn_if_among(recipe.public_sample, list(recipe.files))
    if recipe.public_sample:
        schema, units = public.from_sample(recipe.public_sample, options)
        public.warn_of_lacking(header, schema, options)
    else:
        schema, units = public.from_ranges(_unscaled(options, header, recipe.files[0]), options)
    mechanism, named = units(budget.spec), options.site or options.site_from_file or options.wide
    rounds = 0 if first_time else rounds
    return Sample(
        schema, clock, written, sites if named else (), None, mechanism.scale, rounds, (mechanism,)
    )


def bare_header(files: Sequence[str], options: TableOptions) -> list[str] | None:
    path = Path(files[0])
    if len(files) > 1 or not path.is_file() or path.stat().st_size > _HEADER_BYTES:
        return None
    header, rows = read_small_table(path, options)
    return None if rows else header


def _unscaled(options: TableOptions, header: list[str], name: str) -> Schema:
    plan = plan_from_header(options, header, name)
    if options.categorical:
        raise InputError(f"{name} has no rows, so it shows no categories. Give a sample of rows.")
    classes = None
    if options.classify:
        if options.positive is None and options.negative is None:
            raise InputError(f"{name} has no rows, so name a class with --positive or --negative.")
        sides = options.negative, options.positive
        classes = Classes(*(None if label is None else as_label(label) for label in sides))
    rules = CellRules(options.missing, options.decimal or ".", options.decimal is not None)
    schema = Schema(
        Column(str(plan.target)), plan.features, classes, None, rules, options.warmup or 0
    )
    return dataclasses.replace(schema, valid=plan.valid, wide=options.wide)


def _given_clock(options: TableOptions, first_time: str | None) -> Clock:
    if not options.time:
        return Clock()
    if not (options.every and first_time):
        raise InputError(
            "With no rows to show the times, give the length of a round and the time of the "
            "first, as in --every 1h --first-time 2027-01-31T06:00."
        )
    written = options.date_format or "", options.timezone or ""
    parts = given_parts(options.time_parts, options.time) if options.time_parts else ()
    return Clock(options.time, first_time, options.every, True, *written, parts)
