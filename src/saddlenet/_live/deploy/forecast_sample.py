"""What `deploy --ahead` fixes from a sample: the clock and the outline that `forecast` picks."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._data.files import TableOptions
from saddlenet._data.files.readings import load_readings
from saddlenet._live.config import Config
from saddlenet._live.deploy.sample import Sample, bare_header, read_sample
from saddlenet._session.recipe import Recipe
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.public_units import mechanisms_for

FORECAST_FLAGS = ("ahead", "seasons", "calendar", "interval")
_SCALE = 100.0  # above any label, as they are counted in naive errors and capped


def read_forecast_sample(recipe: Recipe, flags: Mapping[str, Any]) -> Sample:
    """`flags` are those given. The columns' scales serve only to tell absurd values."""
    given = dataclasses.asdict(recipe) | dict(flags)
    for name in ("loss", "domain", "fill", "categorical", "classify", "positive", "negative"):
        if given.get(name) not in (None, "squared"):
            raise InputError(f"--{name} has no meaning for a forecast. Leave out it or --ahead.")
    if flags.get("personal") is False:
        raise InputError("A forecast is always a site's own mix. Leave out --no-personal.")
    table = {"features": "none", **recipe.table, "lags": None}
    if not (options := TableOptions.from_json(table)).time:
        raise InputError("--ahead needs --time, the column that holds the times.")
    first_time, clock = flags.get("first_time"), None
    if not bare_header(recipe.files, options):
        readings = load_readings(list(recipe.files), options)
        clock = dataclasses.replace(readings.clock, start=first_time or readings.clock.start)
    sample = read_sample(dataclasses.replace(recipe, table=table), first_time)
    if clock:
        sample = dataclasses.replace(sample, clock=clock, rounds=readings.steps * (not first_time))
    return dataclasses.replace(sample, opening=None, scale=_SCALE)


def outline_of(sample: Sample, flags: Mapping[str, Any]) -> Outline:
    picks = {name: flags[name] for name in (*FORECAST_FLAGS, "lags") if name in flags}
    features = [feature.name for feature in sample.schema.features]
    return Outline.pick(sample.clock.step_seconds, features=features, **picks)


def with_mechanisms(sample: Sample, outline: Outline, recipe: Recipe, old: Config | None) -> Sample:
    """One for each horizon. Those of the same forecasts stay, whatever the new public sample."""
    budget = sample.privacy[0].budget
    if old and old.privacy and old.forecast == outline:
        privacy = tuple(dataclasses.replace(each, spec=budget.spec) for each in old.privacy)
    else:
        table = TableOptions.from_json({**recipe.table, "lags": None})
        given = outline, sample.clock, sample.schema, budget, recipe.public_sample, table
        privacy = mechanisms_for(*given)
    return dataclasses.replace(sample, privacy=privacy)
