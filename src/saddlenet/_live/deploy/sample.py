"""What all sites agree on: the columns, the clock, what is forecast, and how rows stay private.

These follow from the `Flags` and the sample. An open deployment of one model takes scales
and categories from the sample's rows. Any other takes only its columns, sites and times.
"""

import dataclasses
import inspect
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from saddlenet._base.errors import InputError, SaddlenetWarning, warn
from saddlenet._base.storage import Header
from saddlenet._data.files import Schema, TableOptions, TableStream, read_small_table
from saddlenet._data.files.loading import bare_schema
from saddlenet._data.files.readings import Survey, load_readings, survey
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.times import given_parts
from saddlenet._engine.compression import as_compression
from saddlenet._losses import Objective, Softmax, as_loss
from saddlenet._privacy import (
    Budget,
    as_budget,
    public,
    require_blind,
    require_budget,
    require_releasable,
    require_unshared,
)
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._session.problem import matched
from saddlenet._session.recipe import Recipe
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.private_samples import mechanisms_for

_NO_FLAGS = {"clock", "lags", "features", "schema", "score_from"}
# The flags that only a forecast has.
PICKS = inspect.signature(Outline.pick).parameters.keys() - _NO_FLAGS
_NOT_FOR_FORECASTS = ("loss", "domain", "fill", "categorical", "classify", "positive", "negative")
_HEADER_BYTES = 2**17
_UNSCALED = 1e6  # how large a sensible model may be, where no sample says
_FORECAST_SCALE = 100.0  # above any label, as they are counted in naive errors and capped


@dataclass(frozen=True)
class Flags:
    """What is None or empty has its default, or stays as it was deployed before."""

    recipe: Recipe  # those that `run` has too
    picks: Header = field(default_factory=dict)  # those of `PICKS` that were given
    algorithm: str | None = None
    addresses: Sequence[str] = ()  # SITE=HOST[:PORT]
    public_keys: Sequence[str] = ()  # SITE=FILE or SITE=KEY
    port: int | None = None
    first_time: str | None = None
    input: str | None = None
    lockstep: bool | None = None
    deadline: float | None = None
    personal: bool | None = None

    @cached_property
    def given(self) -> Mapping[str, object]:
        values = vars(self.recipe) | vars(self) | dict(self.recipe.table) | self.picks
        return {name: value for name, value in values.items() if value is not None}

    @cached_property
    def options(self) -> TableOptions:
        """How the sample is read. A forecast's lags are its outline's."""
        table = dict(self.recipe.table)
        if self.picks:
            known = TableOptions(features=self.picks.get("known", ())).features
            table |= {"lags": None, "features": (*self.features, *known) or "none"}
        elif self.recipe.loss and as_loss(self.recipe.loss).classifies:
            table["classify"] = True
        return TableOptions.from_json(table)

    @property
    def features(self) -> list[str]:
        given = TableOptions(features=self.recipe.table.get("features", ())).features
        return [name for name in given if name != "none"]

    @property
    def budget(self) -> Budget | None:
        return as_budget(self.recipe.privacy)

    @property
    def loss(self) -> Objective:
        """Where no values show what the target is."""
        return as_loss(self.recipe.loss or ("logistic" if self.options.classify else "squared"))

    def check(self) -> None:
        """A slip in a flag should not wait for a large file to be read."""
        recipe = self.recipe
        as_compression(recipe.compress)
        if self.picks and "ahead" not in self.picks:
            flag = min(self.picks).replace("_", "-")
            raise InputError(f"--{flag} is for forecasts. Give their horizons too: --ahead 1,24.")
        if recipe.constraints:
            raise InputError(
                "Long-term constraints do not run on live agents. Simulate them: `run`."
            )
        if self.first_time and not self.options.time:
            raise InputError("--first-time needs --time, the column that holds the times.")
        if self.picks:
            self._check_forecast()
        elif self.options.aggregate or self.options.absent:
            raise InputError("At live agents, --aggregate and --absent are for forecasts: --ahead.")
        require_budget(self.budget, recipe.public_sample)
        if self.budget:
            require_unshared(self.picks.get("share_readings"))
            require_releasable(self.loss)
            require_blind(self.options)

    def _check_forecast(self) -> None:
        for name in _NOT_FOR_FORECASTS:
            if self.given.get(name) not in (None, False, "squared"):
                raise InputError(
                    f"--{name} has no meaning for a forecast. Leave out it or --ahead."
                )
        if self.personal is False:
            raise InputError("A forecast is always a site's own mix. Leave out --no-personal.")
        if not self.options.time:
            raise InputError("--ahead needs --time, the column that holds the times.")


@dataclass(frozen=True)
class Sample:
    schema: Schema
    clock: Clock
    loss: Objective
    sites: Sequence[str] = ()
    rounds: int = 0  # from the clock's start to the sample's end
    rows_per_round: float = 1.0  # at a site
    scale: float = _UNSCALED  # by which divergence is judged
    opening: Chunk | None = None  # the first rows, for algorithms that set a step by them
    outline: Outline | None = None
    privacy: tuple[Mechanism, ...] = ()  # for each shared model


def read_sample(flags: Flags) -> Sample:
    """With no outline yet, since that follows from the clock, which may be an existing one."""
    options, files, header = flags.options, list(flags.recipe.files), _bare_header(flags)
    if header or flags.budget or flags.picks:
        sample = _without_values(flags, header)
    else:
        stream: TableStream = Recipe(tuple(files), options.to_json()).open_table()
        sample = _from_values(stream, as_loss(flags.recipe.loss or stream.loss or "squared"))
    named = options.site or options.site_from_file or options.wide or options.across
    by_files = len(files) > 1 and not (flags.addresses or flags.recipe.network)
    sample = sample if named or by_files else dataclasses.replace(sample, sites=())
    if flags.first_time:
        clock = dataclasses.replace(sample.clock, start=flags.first_time)
        sample = dataclasses.replace(sample, clock=clock, rounds=0)
    return sample


def with_outline(sample: Sample, flags: Flags) -> Sample:
    columns, own = [column.name for column in sample.schema.features], len(flags.features)
    picks: Header = flags.picks | {"lags": flags.given.get("lags"), "schema": sample.schema}
    picks |= {"features": columns[:own], "known": columns[own:]}
    outline, mechanisms = Outline.pick(sample.clock, **picks), tuple[Mechanism, ...]()
    if budget := flags.budget:
        public.warn_if_among(public_sample := flags.recipe.public_sample, list(flags.recipe.files))
        mechanisms = mechanisms_for(outline, sample.clock, budget, public_sample, flags.options)
    return dataclasses.replace(sample, outline=outline, privacy=mechanisms, scale=_FORECAST_SCALE)


def _from_values(stream: TableStream, loss: Objective) -> Sample:
    if not stream.warmup and stream.schema.indices is None:
        warn("The sample is too short for a warm-up, so nothing is scaled. Give --warmup.")
    rows, loss = matched(stream, loss)
    return Sample(
        rows.description.schema or stream.schema,
        stream.clock() if stream.options.time else Clock(),
        loss,
        stream.sites,
        stream.rounds,
        scale=10.0 ** math.ceil(math.log10(stream.scale)),  # all sites see it, so it is no reading
        opening=rows.read(0, max(1, stream.warmup)),
    )


def _without_values(flags: Flags, header: list[str] | None) -> Sample:
    """`header` is given where the sample has nothing else."""
    options, files, budget = flags.options, list(flags.recipe.files), flags.budget
    if header:
        seen = Survey(header, [], _stated_clock(flags), 0, 0)
    elif budget:
        seen = survey(files, options, forecast=bool(flags.picks))
    else:  # as `forecast` has it, where a row with no reading is no step
        readings = load_readings(files, options)
        seen = Survey([], readings.sites, readings.clock, readings.steps, 0)
    loss, privacy = flags.loss, tuple[Mechanism, ...]()
    if budget and not flags.picks:
        schema, units = public.plan_table(files, options, flags.recipe.public_sample)
        if schema.classes and schema.classes.names:  # the public sample has more than two
            require_releasable(Softmax())
        privacy = (units(budget, loss),)
    else:
        schema = dataclasses.replace(_unscaled(flags), public=bool(budget))
    if schema.classes and isinstance(loss, Softmax):
        named = dataclasses.replace(schema.classes, names=schema.classes.labels)
        schema, loss = dataclasses.replace(schema, classes=named), loss.for_classes(2)
    # A forecast has one sample a step, however many rows the step has.
    rate = seen.rows / (seen.rounds * len(seen.sites)) if seen.rows and not flags.picks else 1.0
    scale = privacy[0].scale if privacy else _UNSCALED
    return Sample(schema, seen.clock, loss, seen.sites, seen.rounds, rate, scale, privacy=privacy)


def _bare_header(flags: Flags) -> list[str] | None:
    first, *others = map(Path, flags.recipe.files)
    if others or not first.is_file() or first.stat().st_size > _HEADER_BYTES:
        return None
    header, rows = read_small_table(first, flags.options, blind=True)
    return None if rows else header


def _unscaled(flags: Flags) -> Schema:
    options, name = flags.options, flags.recipe.files[0]
    with warnings.catch_warnings(action="ignore", category=SaddlenetWarning):  # said already
        schema, text = bare_schema(list(flags.recipe.files), options)
    worded = [each.name for each in schema.features if each.name in text and not each.categories]
    if flags.picks:  # a private site would take each cell of text as missing
        if worded:
            raise InputError(
                f"Column {worded[0]!r} holds text, but a forecast takes only numbers, or True and "
                "False. Give each category a column of 0 and 1, or leave it out."
            )
        if schema.target.name in text:
            warn(
                f"Most of {schema.target.name!r} is text, which counts as missing. Check --target."
            )
        return schema
    if worded:
        raise InputError(
            f"{name} has no rows, so it shows no categories. State them, as in --categorical "
            "'COL=a|b|c', or give a sample of rows."
        )
    if options.classify and not schema.classes:
        raise InputError(f"{name} has no rows, so name a class with --positive or --negative.")
    warn(
        "With no rows, nothing is scaled, and a column that varies little around a large mean is "
        "learned slowly. A few typical rows, even made-up ones, avoid that."
    )
    return dataclasses.replace(schema, warmup=options.warmup or 0)


def _stated_clock(flags: Flags) -> Clock:
    if not (options := flags.options).time:
        return Clock()
    if not (options.every and flags.first_time):
        raise InputError(
            "With no rows to show the times, give the length of a round and the time of the "
            "first, as in --every 1h --first-time 2027-01-31T06:00."
        )
    written = options.date_format or "", options.timezone or ""
    parts = given_parts(options.time_parts, options.time) if options.time_parts else ()
    return Clock(options.time, flags.first_time, options.every, True, *written, parts)
