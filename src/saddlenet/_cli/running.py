"""What `run`, `forecast` and `resume` share: their flags, and what they print."""

import enum
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from saddlenet._base.errors import RunError
from saddlenet._cli.display import print_json, progress

if TYPE_CHECKING:
    from saddlenet._runs.driver import Driver
    from saddlenet._runs.run_job import Finished

T = TypeVar("T")


class Runtime(enum.StrEnum):
    local = enum.auto()
    mpi = enum.auto()
    live = enum.auto()


RuntimeFlag = Annotated[
    Runtime,
    typer.Option(
        metavar="local|mpi|live",
        help="One process, ranks under mpiexec, or a process for each site.",
    ),
]
StopAfter = Annotated[
    int | None, typer.Option(metavar="ROUND", min=1, help="Stop there. resume goes on.")
]
CheckpointEvery = Annotated[
    int | None,
    typer.Option(metavar="ROUNDS", min=1, help="Default: as often as costs 5% of the time."),
]
Threads = Annotated[
    int | None,
    typer.Option(metavar="K", min=1, max=1024, help="It changes no result. Default: as needed."),
]


def driver_for(
    out: Path | None,
    runtime: Runtime,
    stop_after: int | None,
    checkpoint_every: int | None,
    threads: int | None,
) -> "Driver":
    from saddlenet._runs.driver import Driver

    return Driver(out, progress, runtime, stop_after, checkpoint_every, threads, True)


def unless_interrupted(carry_out: Callable[[], T]) -> T:
    from saddlenet._runs.driver import Interrupted

    try:
        return carry_out()
    except Interrupted as stop:
        print(f"Stopped. {stop.way_on}", file=sys.stderr)
        raise typer.Exit(128 + stop.signal) from None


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
