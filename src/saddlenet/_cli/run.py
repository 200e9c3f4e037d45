"""`saddlenet run`, and `saddlenet resume`, which goes on with a run or a forecast."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from saddlenet._base.errors import RunError
from saddlenet._cli.display import print_json
from saddlenet._cli.options import Force, Json, RunFolder, with_recipe, with_table_flags
from saddlenet._cli.running import (
    CheckpointEvery,
    Runtime,
    RuntimeFlag,
    StopAfter,
    Threads,
    driver_for,
    unless_interrupted,
)

if TYPE_CHECKING:
    from saddlenet._runs.driver import Driver
    from saddlenet._runs.run_job import Finished
    from saddlenet._session.recipe import Recipe


@with_recipe()
def run(
    recipe: "Recipe",
    algorithm: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="adaptive-saddle-point (the default), saddle-point:step=0.03, module:Class, ...",
        ),
    ] = None,
    personal: Annotated[
        bool,
        typer.Option(
            "--personal",
            help="Each site predicts with its own mix of the shared model and its own predictors.",
        ),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For models, predictions, a report and checkpoints."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
    runtime: RuntimeFlag = Runtime.local,
    stop_after: StopAfter = None,
    checkpoint_every: CheckpointEvery = None,
    threads: Threads = None,
) -> None:
    """Learn one model across the sites of a table or a scenario, and measure the regret."""
    from saddlenet._runs.run_job import RunJob

    recipe = dataclasses.replace(recipe, personal=personal or None)
    driver = driver_for(out, runtime, stop_after, checkpoint_every, threads)

    def pose() -> RunJob:
        return RunJob(recipe, recipe.pose(algorithm, lossy=runtime == Runtime.live))

    present(driver, lambda: driver.begin(RunJob, pose, force), as_json)


def present(driver: "Driver", carry_out: Callable[[], "Finished | None"], as_json: bool) -> None:
    from saddlenet._cli.summary import describe

    finished = unless_interrupted(carry_out)
    if not finished:
        return
    result, out = finished.result, driver.out
    if as_json:
        print_json(result.to_dict())
    elif result.status != "diverged":
        print(describe(result, finished.companions))
        if out:
            print(f"\nResults are in {out}. Open {out / 'report.html'} first.")
        if out and result.status == "stopped":
            print(driver.way_on())
    if result.status == "diverged":
        raise RunError(result.notes[0])


@with_table_flags("For a forecast, from now on", "every", "aggregate", "absent", "site_from_file")
def resume(
    table: dict[str, Any],
    folder: RunFolder,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="New files. Rows added to the run's own files are found without this.",
        ),
    ] = None,
    as_json: Json = False,
    runtime: RuntimeFlag = Runtime.local,
    stop_after: StopAfter = None,
    checkpoint_every: CheckpointEvery = None,
    threads: Threads = None,
) -> None:
    """Go on with a run or a forecast, adding any rows that have arrived since."""
    from saddlenet._cli.forecast import present_forecast
    from saddlenet._forecast.backtest import ForecastJob
    from saddlenet._forecast.folder import holds_forecast
    from saddlenet._runs.run_job import RunJob

    driver = driver_for(folder, runtime, stop_after, checkpoint_every, threads)
    if holds_forecast(folder):
        present_forecast(driver, lambda: driver.resume(ForecastJob, files or [], **table), as_json)
    else:
        present(driver, lambda: driver.resume(RunJob, files or [], **table), as_json)
