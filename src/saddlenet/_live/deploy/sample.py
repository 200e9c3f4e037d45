"""What all sites agree on: the columns, the clock, what is forecast, and how rows stay private.

These follow from a `Request`'s flags and its sample. An open deployment takes scales and categories
from the sample's rows. A private one takes only its columns, their kinds, its sites and its times.
"""

import dataclasses
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

from saddlenet._algorithms import as_algorithm
from saddlenet._base.errors import InputError, warn
from saddlenet._base.storage import Header
from saddlenet._data.files import Schema, TableOptions, TableStream, read_small_table
from saddlenet._data.files.plan import plan_from_header
from saddlenet._data.files.readings import load_readings, survey
from saddlenet._data.rules.cells import CellRules, as_label
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Classes, Column
from saddlenet._data.rules.time_parts import given_parts
from saddlenet._engine.compression import as_compression
from saddlenet._losses import Softmax, as_loss
from saddlenet._privacy import (
    Budget,
    as_budget,
    public,
    require_budget,
    require_private,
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
class Request:
    """The flags. What is None or empty has its default, or stays as it was deployed before."""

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
        flags = vars(self.recipe) | vars(self) | dict(self.recipe.table) | self.picks
        return {name: value for name, value in flags.items() if value is not None}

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
        if self.first_time and not self.options.timed:
            raise InputError("--first-time needs --time, the column that holds the times.")
        if self.picks:
            self._check_forecast()
        require_budget(self.budget, recipe.public_sample)
        if self.budget:
            require_unshared(self.picks.get("share_readings"))
            require_private(as_algorithm(self.algorithm), as_loss(recipe.loss or "squared"))
            public.require_blind(self.options)

    def _check_forecast(self) -> None:
        for name in _NOT_FOR_FORECASTS:
            if self.given.get(name) not in (None, "squared"):
                raise InputError(
                    f"--{name} has no meaning for a forecast. Leave out it or --ahead."
                )
        if self.personal is False:
            raise InputError("A forecast is always a site's own mix. Leave out --no-personal.")
        if not self.options.timed:
            raise InputError("--ahead needs --time, the column that holds the times.")


@dataclass(frozen=True)
class Sample:
    schema: Schema
    clock: Clock
    sites: Sequence[str] = ()
    rounds: int = 0  # from the clock's start to the sample's end
    scale: float = _UNSCALED  # by which divergence is judged
    opening: Chunk | None = None  # the first rows, for algorithms that set a step by them
    outline: Outline | None = None
    privacy: tuple[Mechanism, ...] = ()  # for each shared model


def read_sample(request: Request) -> Sample:
    """With no outline yet, since that follows from the clock, which may be an existing one."""
    options, header = request.options, _bare_header(request)
    if budget := request.budget:
        sample = _private(request, budget, header)
    else:
        sample = _from_header(request, header) if header else _from_rows(request)
    if not (options.site or options.site_from_file or options.wide or options.across):
        sample = dataclasses.replace(sample, sites=())
    if request.first_time:
        clock = dataclasses.replace(sample.clock, start=request.first_time)
        sample = dataclasses.replace(sample, clock=clock, rounds=0)
    return sample


def with_outline(sample: Sample, request: Request) -> Sample:
    columns, own = [column.name for column in sample.schema.features], len(request.features)
    picks = request.picks | {
        "features": columns[:own],
        "known": columns[own:],
        "schema": sample.schema,
    }
    outline = Outline.pick(sample.clock, lags=request.given.get("lags"), **picks)
    mechanisms: tuple[Mechanism, ...] = ()
    if budget := request.budget:
        given = sample.clock, budget, request.recipe.public_sample, request.options
        mechanisms = mechanisms_for(outline, *given)
    return dataclasses.replace(sample, outline=outline, privacy=mechanisms, scale=_FORECAST_SCALE)


def _from_rows(request: Request) -> Sample:
    options, files = request.options, request.recipe.files
    stream: TableStream = Recipe(files, options.to_json()).open_table()
    if request.picks:
        readings = load_readings(list(files), options)
        return Sample(stream.schema, readings.clock, stream.sites, readings.steps)
    matching, _ = matched(stream, as_loss(request.recipe.loss or stream.loss))
    stream = cast(TableStream, matching)  # with its classes numbered, for softmax
    if not stream.warmup and stream.schema.indices is None:
        warn("The sample is too short for a warm-up, so nothing is scaled. Give --warmup.")
    clock = stream.clock() if options.timed else Clock()
    scale = 10.0 ** math.ceil(math.log10(stream.scale))  # all sites see it, so it is no reading
    opening = stream.read(0, max(1, stream.warmup))
    return Sample(stream.schema, clock, stream.sites, stream.rounds, scale, opening)


def _from_header(request: Request, header: list[str]) -> Sample:
    sample = Sample(_unscaled(request, header), _stated_clock(request))
    if not request.picks:
        warn(
            "With no rows, nothing is scaled, and a column that varies little around a large "
            "mean is learned slowly. A few typical rows, even made-up ones, avoid that."
        )
    return sample


def _private(request: Request, budget: Budget, header: list[str] | None) -> Sample:
    options, recipe = request.options, request.recipe
    if header:
        sites, clock, rounds = list[str](), _stated_clock(request), 0
    else:
        header, sites, clock, rounds, _ = survey(list(recipe.files), options, bool(request.picks))
    loss = as_loss(recipe.loss or ("logistic" if options.classify else "squared"))
    planned = list(recipe.files), header, options, loss, budget, recipe.public_sample
    schema, mechanism = public.plan_table(*planned)
    return Sample(schema, clock, sites, rounds, mechanism.scale, privacy=(mechanism,))


def _bare_header(request: Request) -> list[str] | None:
    first, *others = map(Path, request.recipe.files)
    if others or not first.is_file() or first.stat().st_size > _HEADER_BYTES:
        return None
    header, rows = read_small_table(first, request.options)
    return None if rows else header


def _unscaled(request: Request, header: list[str]) -> Schema:
    options, name = request.options, request.recipe.files[0]
    plan = plan_from_header(options, header, name)
    if any(each.name in plan.text and not each.categories for each in plan.features):
        raise InputError(
            f"{name} has no rows, so it shows no categories. State them, as in --categorical "
            "COL=a|b|c, or give a sample of rows."
        )
    classes = None
    if options.classify:
        if options.positive is None and options.negative is None:
            raise InputError(f"{name} has no rows, so name a class with --positive or --negative.")
        sides = options.negative, options.positive
        classes = Classes(*(None if label is None else as_label(label) for label in sides))
        if isinstance(as_loss(request.recipe.loss or "logistic"), Softmax):
            classes = dataclasses.replace(classes, names=classes.labels)
    rules = CellRules(options.missing, options.decimal or ".", options.decimal is not None)
    schema = Schema(
        Column(str(plan.target)), plan.features, classes, None, rules, options.warmup or 0
    )
    return dataclasses.replace(schema, valid=plan.valid, wide=options.wide)


def _stated_clock(request: Request) -> Clock:
    if not (options := request.options).time:
        return Clock()
    if not (options.every and request.first_time):
        raise InputError(
            "With no rows to show the times, give the length of a round and the time of the "
            "first, as in --every 1h --first-time 2027-01-31T06:00."
        )
    written = options.date_format or "", options.timezone or ""
    parts = given_parts(options.time_parts, options.time) if options.time_parts else ()
    return Clock(options.time, request.first_time, options.every, True, *written, parts)
