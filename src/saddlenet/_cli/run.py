"""`saddlenet run`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from saddlenet._cli.options import Force, Json, with_recipe
from saddlenet._cli.running import (
    CheckpointEvery,
    Runtime,
    RuntimeFlag,
    StopAfter,
    Threads,
    driver_for,
    present,
)

if TYPE_CHECKING:
    from saddlenet._session.recipe import Recipe


@with_recipe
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
