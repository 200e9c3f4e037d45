"""Streams whose columns, scales and categories come from public knowledge alone."""

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from saddlenet._base.errors import InputError, SaddlenetWarning, listed, warn
from saddlenet._data.files import TableOptions, TableStream, load_table, read_small_table
from saddlenet._data.files.sources import as_sources
from saddlenet._data.rules.cells import as_label, find_column, site_columns
from saddlenet._data.rules.schema import Classes, Column, Schema
from saddlenet._data.rules.valid import ValidRange
from saddlenet._privacy import units
from saddlenet._privacy.units import Units
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import Stream

NEAR_ZERO = 3.0  # deviations, or halves of a stated range
_UNTIMED: dict[str, Any] = dict.fromkeys(("time", "time_parts", "every", "timezone", "date_format"))


def open_privately(source: Any, options: TableOptions, sample: Any) -> TableStream:
    """A table in the units of the public `sample`, or without one, of the stated ranges."""
    require_blind(options)
    if sample is None:
        schema, public = from_ranges(_columns_of(source, options), options)
    else:
        schema, public = from_sample(sample, options)
    warn_if_among(sample, source)
    stream = load_table(source, options, schema)
    unused = [each.name for each in stream.census.columns if each.role == "unused"]
    if sample is not None:
        warn_of_lacking(unused, schema, options)
    stream.public = public
    return stream


def in_public_units(stream: Stream, sample: Any) -> Stream:
    if stream.public and sample is None:
        return stream
    if isinstance(stream, TableStream):
        return open_privately(stream.sources, stream.options, sample).with_sites(stream.sites)
    if isinstance(stream, AdversaryStream):
        raise InputError("An adversary has no rows to protect, so it cannot run with --privacy.")
    units.require_few(stream.dimension)
    size, stream = stream.dimension + 1, copy.copy(stream)
    if stream.sparse:
        raise InputError("privacy needs dense features, and these are sparse. Convert them.")
    if sample is None and (lookalike := stream.lookalike()):
        mean, count = units.moments([lookalike], size)
        mean[-1, :-1] = mean[:-1, -1] = 0.0  # or the true model would be public
        stream.public = units.from_moments(mean, count, "scenario", scaled=False)
    elif isinstance(sample, Stream) and sample.dimension == stream.dimension and not sample.sparse:
        mean, count = units.moments(sample.chunks(), size)
        stream.public = units.from_moments(mean, count, "public sample", scaled=False)
    else:
        raise InputError(
            "With privacy, a scenario needs no public sample, and arrays need public_sample=, a "
            f"Stream.from_arrays of public rows with the same {stream.dimension} features."
        )
    return stream


def require_blind(options: TableOptions) -> None:
    """Refuses the ways of reading in which one row's values reach any number of others."""
    if options.deal != "random":
        raise InputError(
            f"--deal {options.deal} lets one row's values decide which agent gets another, so "
            "--privacy could promise nothing. Deal at random, or give a --site column."
        )
    if options.fill:
        raise InputError(
            "--fill carries a reading into other rows, past what --privacy counts. Leave it out."
        )


def from_sample(sample: Any, options: TableOptions) -> tuple[Schema, Units]:
    if isinstance(sample, Stream):
        raise InputError("For a table, public_sample is a file or a frame with the same columns.")
    with reading_sample():
        own = for_sample(sample, options, timed=bool(options.lags))
        centred = _require_header(load_table(sample, own, whole=True).schema)
        with warnings.catch_warnings(action="ignore", category=SaddlenetWarning):  # said already
            stream = load_table(sample, own, _with_own_zeros(centred))
    schema = _public(stream.schema, options)
    mean, count = units.moments(stream.chunks(), schema.dimension + 1)
    return schema, units.from_moments(mean, count, "public sample", True, _feeds(schema, options))


@contextlib.contextmanager
def reading_sample() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the public sample: {error}") from None


def _with_own_zeros(schema: Schema) -> Schema:
    """A feature that comes near zero is not centred.

    The whitening makes that all one to the shared model. But a site's own filters let slopes drift,
    and those of amounts turn about zero, not about a yearly mean.
    """
    features = (
        dataclasses.replace(each, mean=0.0) if abs(each.mean) < NEAR_ZERO * each.scale else each
        for each in schema.features
    )
    return dataclasses.replace(schema, features=tuple(features))


def from_ranges(columns: Schema, options: TableOptions) -> tuple[Schema, Units]:
    """Only the names of the `columns` are used, with their valid ranges."""
    if text := [column.name for column in columns.features if column.categories is not None]:
        raise InputError(
            f"Column {text[0]!r} holds categories, which --privacy cannot take from private rows. "
            "Give a --public-sample FILE that has them, or --ignore the column."
        )
    ends = stated_ranges(
        columns.valid, [*columns.features, *[columns.target] * (not columns.classes)]
    )

    def scaled(column: Column) -> Column:
        mean, scale = ends[column.name]
        return dataclasses.replace(column, mean=mean, scale=scale)

    target, classes = columns.target, None
    if columns.classes:
        sides = options.negative, options.positive
        if sides == (None, None):
            raise InputError("With no --public-sample, name a class with --positive or --negative.")
        classes = Classes(*(None if label is None else as_label(label) for label in sides))
    features = tuple(map(scaled, columns.features))
    target = target if classes else scaled(target)
    schema = dataclasses.replace(columns, target=target, features=features, classes=classes)
    schema = _public(_with_own_zeros(schema), options)
    middles = [(a.mean - b.mean) / a.scale for a, b in zip(features, schema.features, strict=True)]
    return schema, units.from_ranges(middles, _feeds(schema, options))


def stated_ranges(
    valid: Sequence[ValidRange], columns: Sequence[Column]
) -> dict[str, tuple[float, float]]:
    """Each column's middle and half width."""
    ends = {
        each.column: (each.low / 2 + each.high / 2, each.high / 2 - each.low / 2 or 1.0)
        for each in valid
        if each.low is not None and each.high is not None and not each.site
    }
    if lacking := list(dict.fromkeys(c.name for c in columns if c.name not in ends)):
        raise InputError(
            "--privacy takes no scale from private rows. Give --public-sample FILE, or state both "
            f"ends of a range, as in --valid {lacking[0]}=0..100, for: {listed(lacking)}."
        )
    return ends


def _columns_of(source: Any, options: TableOptions) -> Schema:
    with warnings.catch_warnings(action="ignore", category=SaddlenetWarning):  # it is read again
        return _require_header(load_table(source, options).schema)


def _require_header(schema: Schema) -> Schema:
    if schema.indices is not None:
        raise InputError("--privacy reads tables with a header, and not LIBSVM. Save it as CSV.")
    return schema


def _public(schema: Schema, options: TableOptions) -> Schema:
    units.require_few(_require_header(schema).dimension - 1)
    return dataclasses.replace(schema, warmup=options.warmup or 0, public=True)


def _feeds(schema: Schema, options: TableOptions) -> tuple[int]:
    """A row is in its own sample, and through each length of lag in one more.

    On the calendar, several times can lie one lag after the same time: a month's last four days,
    or two where the clocks change.
    """
    samples = len({0, *(feature.lag for feature in schema.features)})
    for span in filter(None, {feature.span_length for feature in schema.features}):
        by_wall = options.timezone and (span.in_days or options.every)
        samples += (4 if span.months else 1) * (2 if by_wall else 1)
    return (samples,)


def for_sample(sample: Any, options: TableOptions, timed: bool) -> TableOptions:
    """Public rows need name no site, nor a time unless it is to be `timed`."""
    options = dataclasses.replace(options, agents=None, warmup=None)
    first = next(iter(as_sources(sample)), None)
    if options.columns or not first:
        return options
    header = read_small_table(first.path, options)[0] if first.path else first.frame.columns
    header = list(map(str, header))
    if any(find_column(name, header) is None for name in site_columns(options.site, header)):
        options = dataclasses.replace(options, site=())
    if not timed and all(find_column(name, header) is None for name in options.time):
        options = dataclasses.replace(options, **_UNTIMED)
    ignore = [name for name in options.ignore if find_column(name, header) is not None]
    return dataclasses.replace(options, ignore=tuple(ignore))


def warn_of_lacking(header: Sequence[str], schema: Schema, options: TableOptions) -> None:
    """Of the private columns that would be features, had the public sample had them."""
    known = [*schema.needed, *options.time, *options.ignore, *site_columns(options.site, header)]
    lacking = [name for name in header if name and find_column(name, known) is None]
    if lacking and not (options.features or options.wide):
        warn(f"Left out the columns that the public sample lacks: {listed(lacking)}.")


def warn_if_among(sample: Any, source: Any) -> None:
    if sample is None:
        return
    public, private = (
        {s.path.resolve() for s in as_sources(x) if s.path} for x in (sample, source)
    )
    for path in sorted(public & private):
        warn(f"{path.name} is also the public sample, so its rows are not protected.")
