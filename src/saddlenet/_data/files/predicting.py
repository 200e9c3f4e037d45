"""Stored models applied to new rows."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files.cell_sql import JOINT
from saddlenet._data.files.database import open_database
from saddlenet._data.files.kinds import settle_kinds
from saddlenet._data.files.libsvm import libsvm_plan
from saddlenet._data.files.loading import as_inputs
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import Pager
from saddlenet._data.files.placing import place_rows
from saddlenet._data.files.plan import ColumnPlan, plan_from_schema
from saddlenet._data.files.sources import as_sources
from saddlenet._data.files.staging import FLAWS, Staging
from saddlenet._data.files.timing import AGAIN, read_times
from saddlenet._data.rules.cells import find_column, to_text
from saddlenet._data.rules.layout import NOT_ROWS
from saddlenet._data.rules.schema import Schema

_NO_MODEL = "no model for the site"


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry for each row of the input, in its order."""

    values: NDArray[Any]  # numbers in the file's units, or labels; NaN or None for an unusable row
    scores: Floats | None  # for classes: h·x, above 0 for the positive one
    sites: NDArray[Any]  # whose model was used
    times: NDArray[Any] | None  # as they were written
    rows: NDArray[Any]  # in their files, as a spreadsheet numbers them
    reasons: NDArray[Any]  # why there is no prediction, or ""

    def write_csv(self, out: TextIO) -> None:
        named = {"row": self.rows, "site": self.sites, "time": self.times}
        named |= {"prediction": self.values, "score": self.scores, "skipped": self.reasons}
        columns = {name: column for name, column in named.items() if column is not None}

        for start in range(0, len(self.values), 20_000):
            page = {name: column[start : start + 20_000] for name, column in columns.items()}
            out.write(as_lines(page, header=not start))


def predict_table(
    schema: Schema,
    options: TableOptions,
    models: Sequence[str],
    predict: Callable[[Any, Ints], Floats],
    source: Any,
    site: str | None = None,
) -> Predictions:
    """`predict` takes features and places in `models`. With no `site`, a row's own is used."""
    if site is None and len(models) == 1 and not (options.site or options.wide):
        site = next(iter(models))
    if site is not None and (site := to_text(site)) not in models:
        raise unknown("site", site, models)
    if site is None and options.agents:
        raise _needs_site("The run dealt its rows to agents", models)
    lagged = any(feature.looks_back for feature in schema.features)
    every = options.every if lagged else None
    options = dataclasses.replace(options, agents=None, deal="random", every=every)

    def make_plan(header: list[str] | None, where: str, _: object) -> ColumnPlan:
        nonlocal site
        if (header is None) != (schema.indices is not None):
            kind = "a table" if header is None else "LIBSVM rows"
            raise InputError(f"The run learned from {kind}, and {where} is not that.")
        if header is None:
            return dataclasses.replace(libsvm_plan(options, where), target=None)
        plan = plan_from_schema(schema, options, header)
        if lacking := [name for name in plan.site if find_column(name, header, where) is None]:
            if site is None and len(models) > 1:
                raise _needs_site(f"{where} has no column {lacking[0]!r}", models)
            site = models[0] if site is None else site
            plan = dataclasses.replace(plan, site=())
        timed = all(find_column(name, header, where) is not None for name in plan.time)
        timed |= any(feature.needs_dates for feature in plan.features)
        read = {feature.name for feature in plan.features}
        marks = {name for name in schema.needed if find_column(name, header, where) is not None}
        read |= marks - set(schema.learned)
        return dataclasses.replace(
            plan,
            target=None,
            time=plan.time if timed else (),
            needs_site=lagged or site is None,
            needs_time=lagged,
            valid=tuple(valid for valid in plan.valid if valid.column in read),
        )

    with open_database() as database:
        names = [*(f.name for f in schema.features), *options.time, *options.site]
        staging = Staging(database, options, names, make_plan)
        staging.add(as_inputs(as_sources(source), models))
        return _predict(staging, schema, models, predict, site, lagged)


def _needs_site(cause: str, models: Sequence[str]) -> InputError:
    return InputError(f"{cause}, so say whose model to use with --site: {listed(models)}.")


def _predict(
    staging: Staging,
    schema: Schema,
    models: Sequence[str],
    predict: Callable[[Any, Ints], Floats],
    site: str | None,
    lagged: bool,
) -> Predictions:
    database, timed = staging.database, bool(staging.plan.time)
    settle_kinds(staging)
    if not lagged:
        staging.plan = dataclasses.replace(staging.plan, time=())
    pager = Pager(staging, place_rows(staging, read_times(staging), None))
    lines = database.columns(
        f"""SELECT (file::BIGINT << 40) + line AS key, flaw, coalesce(site, '') AS site,
                replace(rtrim(clock, '{AGAIN}'), '{JOINT}', ' ') AS time
            FROM raw WHERE flaw NOT BETWEEN 1 AND {len(NOT_ROWS)} ORDER BY key"""
    )
    if not len(lines["key"]):
        raise InputError(f"There is a header but no row in {staging.inputs[0].source.name}.")
    sites, numbers = pager.placement.sites, {name: k for k, name in enumerate(models)}
    owners = np.array([numbers.get(site or name, -1) for name in sites], np.int64)
    if strangers := [sites[i] for i in np.flatnonzero(owners < 0)]:
        if len(strangers) == len(owners):
            raise _needs_site(f"The run has no site {listed(map(repr, strangers), 3)}", models)
        warn(f"There is no model, and so no prediction, for the sites {listed(strangers, 5)}.")

    flawed, names = lines["flaw"] > 0, np.array(sites, object)
    unread = np.full(flawed.sum(), np.nan), np.array(FLAWS, object)[lines["flaw"][flawed]]
    parts = [(lines["key"][flawed], lines["site"][flawed] * (not staging.wide), *unread)]
    for page in pager.samples():
        places, z = page.rows.places, np.full(len(page.reason), np.nan)
        agents, reasons = owners[places["agent"]], np.array(pager.reasons, object)[page.reason]
        reasons[(page.reason == 0) & (agents < 0)] = _NO_MODEL
        for rows, features in pager.encoded(page, schema):
            known = agents[rows] >= 0
            z[rows[known]] = predict(features[known], agents[rows[known]])
        keys = (places["file"].astype(np.int64) << 40) + places["line"]
        parts.append((keys, names[places["agent"]], z, reasons))
    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
    keys, own, z, reasons = (np.concatenate(column)[order] for column in zip(*parts, strict=True))
    files, rows = np.divmod(keys, 1 << 40)
    return Predictions(
        schema.prediction(z),
        z if schema.classes else None,
        np.full(len(z), site, object) if site and not staging.wide else own,
        lines["time"][np.searchsorted(lines["key"], keys)] if timed else None,
        rows - np.array([given.source.typed for given in staging.inputs])[files],
        reasons,
    )
