"""`saddlenet resume`."""

from typing import Annotated

import typer

from saddlenet._cli.options import Json, RunFolder
from saddlenet._cli.running import (
    CheckpointEvery,
    Runtime,
    RuntimeFlag,
    StopAfter,
    Threads,
    driver_for,
    present,
)


def resume(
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
    """Go on from a run's or a forecast's checkpoint, with any rows that have arrived since."""
    from saddlenet._cli.forecast import present_forecast
    from saddlenet._forecast.job import ForecastJob
    from saddlenet._forecast.reopening import FORMAT
    from saddlenet._runs.folder import CHECKPOINT
    from saddlenet._runs.run_job import RunJob

    driver = driver_for(folder, runtime, stop_after, checkpoint_every, threads)
    if FORMAT.holds(folder / CHECKPOINT):
        present_forecast(driver, lambda: driver.resume(ForecastJob, files or []), as_json)
    else:
        present(driver, lambda: driver.resume(RunJob, files or []), as_json)
