"""The files that a finished run leaves, and the models read back from them.

A table's report sets companion runs beside the user's, to tell whether cooperating helped.
"""

import dataclasses
import json
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.adaptive_saddle_point import SUGGESTED_FORGETTING, AdaptiveSaddlePoint
from saddlenet._algorithms.gradient_descent import Alone, Central
from saddlenet._algorithms.least_squares import CentralRls
from saddlenet._base.csv import write_csv
from saddlenet._base.errors import InputError, RunError
from saddlenet._base.formats import Format
from saddlenet._base.storage import (
    claim_folder,
    prefixed,
    replacing,
    under,
    write_atomically,
)
from saddlenet._data.rules.schema import log_lines
from saddlenet._engine.predictor import ClassScores, OwnPredictions
from saddlenet._engine.threads import cores
from saddlenet._losses import Softmax, Squared
from saddlenet._networks.links import Numbered
from saddlenet._personal.predictor import Mixes
from saddlenet._runs.folder import CHECKPOINT, FORECASTS, MODELS, Folder
from saddlenet._session.models import Models
from saddlenet._session.problem import pose
from saddlenet._session.rescaled import as_baseline
from saddlenet._session.result import Result
from saddlenet._session.session import Session
from saddlenet._session.summary import LISTED_SITES

RLS_FEATURES = 64  # its solve costs p³ a round
SMALL = 1_000_000  # agents × p². Runs up to that size go side by side, and larger ones in turn


def companions_of(result: Result, same_comparator: bool = True) -> dict[str, Result]:
    """`same_comparator` is False after MPI, where the run's own needs every rank to evaluate."""
    problem, program = result._problem, result._problem.program
    if (
        not problem.stream.description.tabular
        or result.status == "diverged"
        or not result._measures
    ):
        return {}
    squares = type(program.loss) is Squared and not program.loss.l1
    exact = squares and program.dimension <= RLS_FEATURES
    algorithms: dict[str, Algorithm] = {
        "alone": Alone(),
        "central": CentralRls() if exact else Central(),
    }
    if program.algorithm == AdaptiveSaddlePoint() and not problem.privacy:
        algorithms["forgetting"] = AdaptiveSaddlePoint(forgetting=SUGGESTED_FORGETTING)
    if program.message_numbers and problem.network.links:
        # `alone` takes other steps, so only the same algorithm can show what the links add.
        algorithms["unlinked"] = program.algorithm
    comparator = result._measures.comparator if same_comparator else None
    shared = {key: getattr(problem, key) for key in ("faults", "horizon", "seed", "start")}
    shared |= {"loss": program.loss, "domain": program.domain, "compress": problem.compress}
    shared["constraints"] = problem.constraints or []
    small = problem.stream.agents * program.dimension**2 <= SMALL
    seating, unwanted = threading.Lock(), threading.Event()

    def run(name: str) -> Result | None:
        network = problem.network.without_links() if name == "unlinked" else problem.network
        with seating:  # so that no kernel is compiled twice
            posed = pose(problem.stream, network, algorithms[name], **shared)
            session = Session(fair := as_baseline(posed), threads=1 if small else None)
        stopped = any(unwanted.is_set() for _ in session.steps(result.rounds))
        return None if stopped else session.result(comparator if fair is posed else None)

    pool = ThreadPoolExecutor(cores() if small else 1)
    try:
        runs = zip(algorithms, pool.map(run, algorithms), strict=True)
        return {name: finished for name, finished in runs if finished}
    finally:  # as after Ctrl-C
        unwanted.set()
        pool.shutdown(cancel_futures=True)


# Version 2 may hold personal mixes, and version 3 models that are no single row of weights.
FORMAT = Format("models", {2: [], 3: [lambda header, _: header.update(columns=None, own=None)]})


def save(result: Result, folder: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a result's summary, models, curves, figures and report to a folder.

    Args:
        result: from `run`.
        folder: it is made if need be, and must be empty unless `force` is True.
        force: replace the files of an earlier result. Other files are left alone.

    Example:
        >>> result = sn.run(sn.Stream.scenario("sensors", agents=3, rounds=50))
        >>> sn.save(result, "saved")
        >>> sn.load("saved")
        <Models of 0, 1, 2>
    """
    claim_folder(Path(folder), force)
    Folder(Path(folder)).clear()
    write_results(result, Path(folder))
    write_report(result, Path(folder))


def load(folder: str | os.PathLike[str]) -> Models:
    """The sites' models, from the `--out` folder of a run, from `save`, or of one live site.

    Returns:
        An object with the names `sites`, the method `predict` of a `Result`, and
        `coefficients(site)`, which gives a site's model in the file's own units.

    Example:
        >>> sn.save(sn.run(sn.Stream.scenario("sensors-redrawn", agents=3)), "saved")
        >>> round(float(sn.load("saved").predict(np.ones(10), site=2)))
        10
    """
    path = Path(folder) / MODELS
    if (Path(folder) / FORECASTS).is_file():
        raise InputError(
            f"{folder} holds a forecast, whose next values are in {FORECASTS}. To forecast "
            "from new rows, give them to saddlenet resume."
        )
    if not path.is_file():
        from saddlenet._live.stored_models import is_site, site_models

        if is_site(Path(folder)):
            return site_models(Path(folder))
        unfinished = (Path(folder) / CHECKPOINT).is_file()
        remedy = "Its run diverged, or waits for saddlenet resume" if unfinished else None
        raise InputError(f"There is no {path}. {remedy or 'Give the --out folder of a run'}.")
    header, arrays = FORMAT.load(path)
    values = arrays["models"]
    models = Models(header["sites"] or Numbered(len(values)), values)
    models = dataclasses.replace(
        models, classifies=header["classifies"], _columns=header["columns"]
    )
    if header["own"]:
        models = dataclasses.replace(models, _predictor=OwnPredictions(None, header["own"]))
    elif models._columns not in (None, values.shape[1]):
        models = dataclasses.replace(models, _predictor=ClassScores())
    if mixes := under("personal", arrays):
        models = dataclasses.replace(models, _predictor=Mixes(mixes, models.classifies))
    if header["schema"] is None:
        return models
    from saddlenet._data.files import Schema, TableOptions

    schema, options = Schema.from_json(header["schema"]), TableOptions.from_json(header["options"])
    return dataclasses.replace(models, _schema=schema, _options=options)


def write_report(result: Result, folder: Path, same_comparator: bool = True) -> dict[str, Result]:
    """Returns the companion runs that the report shows."""
    from saddlenet._report import write_run_report

    companions = companions_of(result, same_comparator)
    write_run_report(result, folder, companions=companions)
    return companions


def write_results(result: Result, folder: Path) -> None:
    if result.status != "diverged":
        _write_models(result._models, folder)
    if result._measures:
        with replacing(folder / "curves.csv") as path:
            _write_curves(result, path)
    if test := result.test:
        curves = {"round": test.rounds, "bytes_sent": test.bytes_sent, "loss": test.loss_curve}
        curves |= {} if test.accuracy_curve is None else {"accuracy": test.accuracy_curve}
        with replacing(folder / "test.csv") as path:
            write_csv(path, list(curves), zip(*(c.tolist() for c in curves.values()), strict=True))
    write_summary(result.to_dict(), folder)


def write_summary(summary: dict[str, Any], folder: Path) -> None:
    text = json.dumps(summary, indent=1, ensure_ascii=False)
    write_atomically(folder / "summary.json", text.encode())


def _write_models(models: Models, folder: Path) -> None:
    schema, options, predictor = models._schema, models._options, models._predictor
    header = {
        "sites": None if isinstance(models.sites, Numbered) else list(models.sites),
        "classifies": models.classifies,
        "columns": models._columns,
        "own": predictor.name if isinstance(predictor, OwnPredictions) else None,
        "schema": schema and schema.to_json(),
        "options": options and options.to_json(),
    }
    mixes = prefixed("personal", predictor.arrays) if isinstance(predictor, Mixes) else {}
    FORMAT.save(folder / MODELS, header, {"models": models._values} | mixes)
    if len(models.sites) > LISTED_SITES:
        return
    first = models.coefficients(0)
    names = schema.columns if schema and not header["own"] else first["coefficients"]

    def rows() -> Iterator[list[Any]]:
        for agent, site in enumerate(models.sites):
            model = models.coefficients(agent)
            for label, own in model.get("classes", {"": model}).items():
                weights = (own["coefficients"].get(name, 0.0) for name in names)
                yield [site, *[label] * ("classes" in first), own["intercept"], *weights]

    with replacing(folder / "models.csv") as path:
        write_csv(path, ["site", *["class"] * ("classes" in first), "intercept", *names], rows())


def _write_curves(result: Result, path: Path) -> None:
    curves = result.curves
    totals: tuple[str, ...] = (
        "networked",
        "uncoordinated",
        "coordinated",
        "dynamic",
        "disagreement",
    )
    totals += ("violation", "clipped_violation")
    columns = {name: curve for name in totals if (curve := getattr(curves, name)) is not None}
    for name, agents in (
        ("local", curves.local_agents),
        ("variation", curves.variation_agents),
        ("averaged_variation", curves.variation_agents),
    ):
        for agent, curve in zip(agents.tolist(), getattr(curves, name).T, strict=True):
            columns[f"{name}:{result.sites[agent]}"] = curve
    values = np.column_stack(list(columns.values()))
    values[~np.isfinite(values)] = np.nan
    rows = zip(curves.rounds.tolist(), values.tolist(), strict=True)
    write_csv(path, ["round", *columns], ([round_, *row] for round_, row in rows))


def write_predictions(result: Result, folder: Path, raw: Path) -> None:
    """Each row's prediction as CSV, from the raw file, if the run kept one."""
    if not raw.exists():
        return
    stream, loss = result._problem.stream, result._problem.program.loss
    scores = (loss.classes or 1) if isinstance(loss, Softmax) else 1  # for each row
    with (
        replacing(folder / "predictions.csv") as path,
        open(path, "w", encoding="utf-8", newline="") as out,
        open(raw, "rb") as file,
    ):
        for page, rows in enumerate(stream.logged_rows(result.sites, result.rounds)):
            z = np.fromfile(file, "<f8", count := len(rows["target"]) * scores)
            if len(z) < count:
                raise RunError(f"{raw} has fewer predictions than there are rows.")
            if isinstance(loss, Softmax) and not stream.description.schema:
                z = loss.predicted(z.reshape(-1, scores))
            out.write(log_lines(rows, z, stream.description.schema, header=not page))
