"""What `run`, `forecast` and `resume` share: their flags, and their driver."""

import enum
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from saddlenet._cli.display import progress

if TYPE_CHECKING:
    from saddlenet._runs.driver import Driver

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
    typer.Option(metavar="ROUNDS", min=1, help="Default: at most 5% of the time is spent on it."),
]
Threads = Annotated[
    int | None,
    typer.Option(metavar="K", min=1, max=1024, help="Changes no result. Default: as needed."),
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
