"""From a budget and what is public to a stream's columns and its mechanism.

A public sample gives a table its scales and categories, and the mechanism its whitening. Without
one the columns stay as they are in the file, and each site learns its own units from its releases.
"""

import contextlib
import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, SaddlenetWarning, listed, warn
from saddlenet._base.types import Floats
from saddlenet._data.files import TableOptions, TableStream, load_table, read_small_table
from saddlenet._data.files.loading import bare_schema
from saddlenet._data.files.sources import as_sources
from saddlenet._data.rules.cells import find_column, site_columns
from saddlenet._data.rules.lengths import DAY, Length
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._losses import Objective
from saddlenet._privacy import (
    OPT_OUT,
    Budget,
    as_budget,
    require_blind,
    require_budget,
    require_few,
    require_private,
    sends_nothing,
)
from saddlenet._privacy.mechanism import Basis, Mechanism
from saddlenet._privacy.releases import expanded
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import Stream

NEAR_ZERO = 3.0  # deviations
ROOM = 3.0  # the squared radius, over the size of a sample
SLACK = 0.05  # the least variance that any direction is taken to have, in scaled units
PASSES = 8  # of reweighted least squares over a public sample, for a loss that is not the squared
_UNTIMED: dict[str, Any] = dict.fromkeys(("time", "time_parts", "every", "timezone", "date_format"))
_LIBSVM = f"--privacy reads tables with a header, and not LIBSVM. Save it as CSV. {OPT_OUT}"

Units = Callable[[Budget, Objective], Mechanism]


def privately(
    stream: Stream,
    algorithm: Algorithm,
    loss: Objective,
    privacy: str | Mechanism | None,
    sample: Any,
) -> tuple[Stream, Mechanism | None]:
    """A run's stream with public columns, and its mechanism. A stored run has both already."""
    if isinstance(privacy, Mechanism):
        return stream, privacy
    require_budget(privacy, sample)
    if not (budget := as_budget(privacy)):
        return stream, None
    require_private(algorithm, loss)
    stream = in_public_units(stream, sample)
    assert stream.public
    return stream, None if sends_nothing(algorithm) else stream.public(budget, loss)


def in_public_units(stream: Stream, sample: Any) -> Stream:
    if stream.public and sample is None:
        return stream
    if isinstance(stream, TableStream):
        return open_privately(stream.sources, stream.options, sample).with_sites(stream.sites)
    if isinstance(stream, AdversaryStream):
        raise InputError("An adversary has no rows to protect, so it cannot run with --privacy.")
    require_few(stream.dimension)
    if stream.sparse:
        raise InputError("privacy needs dense features, and these are sparse. Convert them.")
    stream = copy.copy(stream)
    if sample is None and (lookalike := stream.lookalike()):
        rows = np.column_stack([lookalike.features, lookalike.targets])
        stream.public = functools.partial(_in_a_scenario, rows)
    elif sample is None:
        stream.public = functools.partial(_in_own_units, [True] * stream.dimension, (1,))
    elif isinstance(sample, Stream) and sample.dimension == stream.dimension and not sample.sparse:
        stream.public = functools.partial(_in_units_of, sample, False, (1,))
    else:
        raise InputError(
            "For arrays, public_sample is a Stream.from_arrays of public rows with the same "
            f"{stream.dimension} features."
        )
    return stream


def open_privately(source: Any, options: TableOptions, sample: Any) -> TableStream:
    """A table whose columns owe nothing to its values."""
    schema, units = plan_table(source, options, sample)
    stream = load_table(source, options, schema)
    stream.public = units
    return stream


def plan_table(source: Any, options: TableOptions, sample: Any) -> tuple[Schema, Units]:
    """Of the `source`, only the columns' names and kinds are used."""
    require_blind(options)
    warn_if_among(sample, source)
    with warnings.catch_warnings(action="ignore", category=SaddlenetWarning):  # it is read again
        own, text = bare_schema(source, options)
    if not own.target.name:
        raise InputError(_LIBSVM)
    schema, public = (own, None) if sample is None else _public(sample, options)
    require_few(schema.dimension - 1)
    feeds = (samples_entered(schema.features, options.every, options.timezone),)
    if public:
        if lacking := [name for name in own.learned if find_column(name, schema.needed) is None]:
            warn(f"Left out the columns that the public sample lacks: {listed(lacking)}.")
        units = functools.partial(_in_units_of, public, True, feeds)
    else:
        _require_stated(schema, text, options)
        numbers = [f.categories is None for f in schema.features for _ in f.encoded]
        units = functools.partial(_in_own_units, [*numbers, False], feeds)
    return dataclasses.replace(schema, warmup=options.warmup or 0, public=True), units


def _require_stated(schema: Schema, text: Collection[str], options: TableOptions) -> None:
    """The categories and classes of the `text` columns."""
    if unstated := [f.name for f in schema.features if f.name in text and not f.categories]:
        raise InputError(
            f"Column {unstated[0]!r} holds categories, and listing them would tell every site what "
            f"is in the private rows. State them, as in --categorical '{unstated[0]}=a|b|c', give "
            f"a --public-sample FILE that has them, or --ignore {','.join(unstated)}. {OPT_OUT}"
        )
    if not schema.classes and (options.classify or schema.target.name in text):
        raise InputError(
            f"Column {schema.target.name!r} holds classes, and naming them would tell every site "
            "what is in the private rows. Name one with --positive or --negative, or give a "
            f"--public-sample FILE. {OPT_OUT}"
        )


def _public(sample: Any, options: TableOptions) -> tuple[Schema, TableStream]:
    if isinstance(sample, Stream):
        raise InputError("For a table, public_sample is a file or a frame with the same columns.")
    with reading_sample():
        own = for_sample(sample, options, timed=bool(options.lags))
        centred = load_table(sample, own, whole=True).schema
        if centred.indices is not None:
            raise InputError(_LIBSVM)
        with warnings.catch_warnings(action="ignore", category=SaddlenetWarning):  # said already
            stream = load_table(sample, own, _with_own_zeros(centred))
    return stream.schema, stream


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


def samples_entered(features: Sequence[Column], every: str | None, timezone: str | None) -> int:
    """The most samples that one row can be in: its own, and those that have it as a lag.

    Through a lag in rows it is in one more. Through a length of time it may be in several, since
    on the calendar several rounds can lie one such length after the same round.
    """
    bins = Length.parse(every, "--every") if every else None
    samples = len({0, *(feature.lag for feature in features)})
    for span in filter(None, {feature.span_length for feature in features}):
        rounds = 1
        if bins and bins.months and not span.months:  # 1 February and 1 March, less 30 days
            rounds = 2
        elif span.months and not (bins and bins.months):  # 28 to 31 March, less a month
            rounds = math.ceil(1 + 4 * DAY / bins.micros) if bins and bins.micros > DAY else 4
        # Autumn shows an hour twice, and the hour that spring skips is read as the next.
        if timezone and (span.in_days or bins):
            rounds *= 2 if bins and bins.bins_by_wall else 3
        samples += rounds
    return samples


def _in_own_units(
    numbers: Sequence[bool], feeds: tuple[int, ...], budget: Budget, loss: Objective
) -> Mechanism:
    """`numbers` says which features may be of any size."""
    surveyed = tuple(np.flatnonzero([*numbers, not loss.classifies]).tolist())
    shape: dict[str, Any] = {"entries": len(numbers) + 1, "surveyed": surveyed}
    return Mechanism(budget.spec, "own releases", feeds=feeds, loss=loss.name, **shape)


def _in_a_scenario(rows: Floats, budget: Budget, loss: Objective) -> Mechanism:
    if loss.name != "squared":
        rows = expanded(loss, rows, np.zeros(len(rows)))
    mean = rows.T @ rows / len(rows)
    mean[-1, :-1] = mean[:-1, -1] = 0.0  # or the true model would be public
    return dataclasses.replace(from_moments(budget, mean, len(rows), "scenario"), loss=loss.name)


def _in_units_of(
    sample: Stream, scaled: bool, feeds: tuple[int, ...], budget: Budget, loss: Objective
) -> Mechanism:
    """A loss other than the squared is expanded at the public sample's own fit."""
    size, fit = sample.dimension + 1, np.zeros(sample.dimension)
    for _ in range(1 if loss.name == "squared" else PASSES):
        total, count = np.zeros((size, size)), 0
        for chunk in sample.chunks():
            z = np.column_stack([chunk.features, chunk.targets])
            z = z if loss.name == "squared" else expanded(loss, z, chunk.features @ fit)
            total, count = total + z.T @ z, count + len(z)
        if not (count and np.isfinite(total).all()):
            raise InputError("The public sample has no usable row. Give some rows of typical size.")
        mechanism = from_moments(budget, total / count, count, "public sample", scaled)
        fit = -mechanism.matrix[:-1, -1] / mechanism.matrix[-1, -1]
    return dataclasses.replace(mechanism, feeds=feeds, loss=loss.name)


def from_moments(
    budget: Budget, mean: Floats, count: int, basis: Basis, scaled: bool = False
) -> Mechanism:
    """Units in which samples with this mean zzᵀ vary alike in every direction, as the noise does.

    The whitening is triangular, so the target becomes the residual of the public samples' fit.
    A table's `scaled` features are first centred, and others brought to a mean square of 1.
    """
    size = len(mean)
    if scaled:
        evening = np.eye(size)
        evening[-2, :-2] = -mean[-2, :-2] / mean[-2, -2]
        evening /= math.sqrt(mean[-2, -2])  # the rows' mean weight
    else:
        evening = np.diag(np.where(np.diag(mean) > 0, np.diag(mean), 1.0) ** -0.5)
    slack = SLACK + size / count  # a short sample understates its thin directions
    root = np.linalg.cholesky(evening.T @ mean @ evening + slack * np.eye(size))
    whitening = evening @ np.triu(np.linalg.inv(root).T)
    usual = max(float(np.trace(whitening.T @ mean @ whitening)), SLACK)
    matrix = tuple(map(tuple, whitening.tolist()))
    return Mechanism(budget.spec, basis, matrix, math.sqrt(ROOM * size), usual)


@contextlib.contextmanager
def reading_sample() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the public sample: {error}") from None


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


def warn_if_among(sample: Any, source: Any) -> None:
    if sample is None:
        return
    public, private = (
        {s.path.resolve() for s in as_sources(x) if s.path} for x in (sample, source)
    )
    for path in sorted(public & private):
        warn(f"{path.name} is also the public sample, so its rows are not protected.")
