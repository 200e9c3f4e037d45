"""New rows, read by a run's schema: to predict them, or to test its models on them.

`_open` stages them with only the columns that are needed. `predict_table` then answers for every
row of the input, and `encode_table` gives the usable ones as samples.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.files.census import Tally
from saddlenet._data.files.database import JOINT, Database, open_database
from saddlenet._data.files.kinds import settle_kinds
from saddlenet._data.files.libsvm import libsvm_plan
from saddlenet._data.files.loading import DEFAULT_ROUNDS, as_inputs
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.paging import CleanPager
from saddlenet._data.files.placing import place_rows
from saddlenet._data.files.plan import ColumnPlan, plan_from_schema
from saddlenet._data.files.sources import as_sources
from saddlenet._data.files.staging import FLAWS, PLACE, Staging
from saddlenet._data.files.timing import AGAIN, read_steps
from saddlenet._data.rules.cells import find_column, to_text
from saddlenet._data.rules.layout import NOT_ROWS
from saddlenet._data.rules.schema import Features, Schema

_NO_MODEL = "no model for the site"
_PAGE = 20_000


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry for each row of the input, in its order. With --aggregate, for a step's last."""

    schema: Schema
    z: Floats  # h·x, or a score for each of numbered classes. NaN for an unusable row
    sites: Array  # whose model was used
    times: Array | None  # as they were written
    rows: Ints  # in their files, as a spreadsheet numbers them
    reasons: Array  # why there is no prediction, or ""

    @property
    def values(self) -> Array:
        """Numbers in the file's units, or labels. NaN or None for an unusable row."""
        return np.asarray(self.schema.prediction(self.z))

    @property
    def probabilities(self) -> Floats:
        return self.schema.probabilities(self.z)

    def write_csv(self, out: TextIO) -> None:
        columns = {"row": self.rows, "site": self.sites}
        columns |= {} if self.times is None else {"time": self.times}
        columns |= self.schema.outputs(self.z) | {"skipped": self.reasons}
        for start in range(0, len(self.rows), _PAGE):
            page = {name: column[start : start + _PAGE] for name, column in columns.items()}
            out.write(as_lines(page, header=not start))


def _open(
    database: Database,
    schema: Schema,
    options: TableOptions,
    source: object,
    sites: Sequence[str] = (),
    *,
    answered: bool = False,
    needs_site: bool = False,
) -> Staging:
    """Only `answered` rows need a target, and only lags and --aggregate need sites and times."""
    ordered = any(feature.looks_back for feature in schema.features) or bool(options.aggregate)
    options = dataclasses.replace(options, agents=None, deal="random")
    options = options if ordered else dataclasses.replace(options, every=None, absent=None)

    def make_plan(header: list[str] | None, where: str, _: object) -> ColumnPlan:
        if (header is None) != (schema.indices is not None):
            kind = "a table" if header is None else "LIBSVM rows"
            raise InputError(f"The run learned from {kind}, and {where} is not that.")
        if header is None:
            plan = libsvm_plan(options, where)
            return plan if answered else dataclasses.replace(plan, target=None)

        def given(*names: str) -> bool:
            return all(find_column(name, header, where) is not None for name in names)

        plan = plan_from_schema(schema, options, header)
        timed = given(*plan.time) or any(feature.needs_dates for feature in plan.features)
        read = {feature.name for feature in plan.features} | {plan.target if answered else None}
        read |= {name for name in schema.needed if given(name)} - set(schema.learned)
        return dataclasses.replace(
            plan,
            target=plan.target if answered else None,
            site=plan.site if given(*plan.site) else (),
            time=plan.time if timed else (),
            needs_site=ordered or needs_site,
            needs_time=ordered,
            valid=tuple(valid for valid in plan.valid if valid.column in read),
        )

    names = [*(f.name for f in schema.features), *options.time] * (not options.across)
    names += [*options.site, *[schema.target.name] * (answered and not options.across)]
    staging = Staging(database, options, names, make_plan)
    staging.add(as_inputs(as_sources(source), sites))
    settle_kinds(staging)
    return staging


def _pager(staging: Staging, schema: Schema) -> CleanPager:
    if not (staging.plan.time and staging.plan.needs_time):
        staging.plan = dataclasses.replace(staging.plan, time=())
        staging.options = dataclasses.replace(staging.options, aggregate=None, absent=None)
    placement = place_rows(staging, read_steps(staging, settled=False), None)
    return CleanPager(staging, placement, schema.classes, DEFAULT_ROUNDS, schema)


def encode_table(schema: Schema, options: TableOptions, source: object) -> tuple[Features, Floats]:
    """The usable rows' features, dense or sparse, and their targets, as agents learn from them."""
    with open_database() as database:
        pager = _pager(_open(database, schema, options, source, answered=True), schema)
        tally, features, targets = Tally(pager), [], []
        for page in pager.samples():
            tally.add(page)
            for rows, encoded in pager.encoded(page, schema):
                features.append(encoded)
                targets.append(schema.scaled_target(page.y[rows]))
        tally.require_usable()
        skipped = tally.census(schema, new=False).skipped
    if left := {why: rows for why, rows in skipped.items() if why not in NOT_ROWS}:
        reasons = listed((f"{why}: {rows:,}" for why, rows in left.items()), 3)
        warn(f"Left out {sum(left.values()):,} of the test's rows ({reasons}).")
    if not schema.sparse:
        return np.concatenate(features), np.concatenate(targets)
    from scipy.sparse import vstack

    return vstack(features, format="csr"), np.concatenate(targets)


def predict_table(
    schema: Schema,
    options: TableOptions,
    models: Sequence[str],
    predict: Callable[[Features, Ints], Floats],
    source: object,
    site: str | None = None,
) -> Predictions:
    """`predict` takes features and places in `models`. With no `site`, a row's own is used."""
    if site is None and len(models) == 1 and not (options.site or options.wide):
        site = models[0]
    if site is not None and (site := to_text(site)) not in models:
        raise unknown("site", site, models)
    if site is None and options.agents:
        raise _needs_site("The run dealt its rows to agents", models)
    with open_database() as database:
        staging = _open(database, schema, options, source, models, needs_site=site is None)
        if site is None and options.site and not staging.plan.site:
            if len(models) > 1:
                where = staging.inputs[0].source.name
                raise _needs_site(f"{where} has no column {','.join(options.site)!r}", models)
            site = models[0]
        return _predict(staging, schema, models, predict, site)


def _needs_site(cause: str, models: Sequence[str]) -> InputError:
    return InputError(f"{cause}, so say whose model to use with --site: {listed(models)}.")


def _predict(
    staging: Staging,
    schema: Schema,
    models: Sequence[str],
    predict: Callable[[Features, Ints], Floats],
    site: str | None,
) -> Predictions:
    timed, pager = bool(staging.plan.time), _pager(staging, schema)
    lines = staging.database.columns(
        f"""SELECT {PLACE} AS key, flaw, coalesce(site, '') AS site,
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

    flawed, names, changes = lines["flaw"] > 0, np.array(sites, object), Counter[str]()
    shape = (len(schema.classes.names),) if schema.classes and schema.classes.names else ()
    unread = np.full((flawed.sum(), *shape), np.nan), np.array(FLAWS, object)[lines["flaw"][flawed]]
    parts = [(lines["key"][flawed], lines["site"][flawed] * (not staging.wide), *unread)]
    for page in pager.samples():
        places, z = page.rows.places, np.full((len(page.reason), *shape), np.nan)
        agents, reasons = owners[places["agent"]], np.array(pager.reasons, object)[page.reason]
        reasons[(page.reason == 0) & (agents < 0)] = _NO_MODEL
        for rows, features in pager.encoded(page, schema):
            known = agents[rows] >= 0
            z[rows[known]] = predict(features[known], agents[rows[known]])
        keys, written = (places["file"].astype(np.int64) << 40) + places["line"], places["line"] > 0
        parts.append((keys[written], names[places["agent"][written]], z[written], reasons[written]))
        changes += page.rows.changes
    pager.warn_of_wild(changes)
    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
    keys, own, z, reasons = (np.concatenate(column)[order] for column in zip(*parts, strict=True))
    return Predictions(
        schema,
        z,
        np.full(len(z), site, object) if site and not staging.wide else own,
        lines["time"][np.searchsorted(lines["key"], keys)] if timed else None,
        staging.rows_of(*np.divmod(keys, 1 << 40)),
        reasons,
    )
