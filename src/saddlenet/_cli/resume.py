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


def _for_forecasts(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Forecasts, from now on")


def resume(
    folder: RunFolder,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="New files. Rows added to the run's own files are found without this.",
        ),
    ] = None,
    every: Annotated[str | None, _for_forecasts("LENGTH", "Another length for its steps.")] = None,
    aggregate: Annotated[
        str | None, _for_forecasts("mean|sum|last", "What several rows of one step become.")
    ] = None,
    absent: Annotated[str | None, _for_forecasts("zero", "Read a step with no row as 0.")] = None,
    as_json: Json = False,
    runtime: RuntimeFlag = Runtime.local,
    stop_after: StopAfter = None,
    checkpoint_every: CheckpointEvery = None,
    threads: Threads = None,
) -> None:
    """Go on with a run or a forecast, and any rows that have arrived since."""
    from saddlenet._cli.forecast import present_forecast
    from saddlenet._forecast.backtest import ForecastJob
    from saddlenet._forecast.folder import holds_forecast
    from saddlenet._runs.run_job import RunJob

    driver = driver_for(folder, runtime, stop_after, checkpoint_every, threads)
    steps = {"every": every, "aggregate": aggregate, "absent": absent}
    if holds_forecast(folder):
        present_forecast(driver, lambda: driver.resume(ForecastJob, files or [], **steps), as_json)
    else:
        present(driver, lambda: driver.resume(RunJob, files or [], **steps), as_json)
