"""Takes a run or a forecast from its inputs or its checkpoint to its results, under any runtime.

A `Job` says what is particular to its kind. The `Driver` holds the folder, hands the job to the
ranks, steps it, takes checkpoints, and stops it between two rounds when it is asked to.
"""

import shlex
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.storage import Arrays, Header, claim_folder, require_free
from saddlenet._base.types import Floats
from saddlenet._engine.team import Team
from saddlenet._report import importing_matplotlib
from saddlenet._runs.folder import Folder
from saddlenet._session.simulation import OnPredictions, Simulation
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

LEAST_INTERVAL = 1.0  # seconds between checkpoints
CHECKPOINT_SHARE = 0.05  # the most of a run's time that they may take

R = TypeVar("R")
Steps = Generator[int, None, None]  # yields the rounds done


class Job(ABC, Generic[R]):
    """A run or a forecast that has been opened. R is its result."""

    state: Arrays  # a simulation's snapshot to go on from, or empty
    concluding: str  # what `conclude` does, for the progress line
    writing: str  # and what `write` does
    pauses: Sequence[int] = ()  # rounds at which its chunks end, and it wants a checkpoint

    @classmethod
    @abstractmethod
    def reopen(cls, folder: Folder, new: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        """From the folder, with the files or frames that are new since, and any other settings."""

    @abstractmethod
    def for_ranks(self) -> tuple[Header, Arrays, Stream | None]:
        """What every other rank is sent, and the rows of which each is sent its own sites'."""

    @classmethod
    @abstractmethod
    def on_rank(cls, header: Header, arrays: Arrays, share: Stream | None) -> Self:
        """Undoes `for_ranks`."""

    @abstractmethod
    def simulate(
        self, team: Team, threads: int | None, log: OnPredictions | None
    ) -> Simulation[Any]:
        """Set up this member's part. `log` adds to the folder's predictions."""

    @abstractmethod
    def rehearse(self, until: int, every: int | None) -> Steps:
        """The simulation's steps, taken by a live process for each site."""

    @property
    @abstractmethod
    def settled(self) -> int:
        """The rounds that later rows are not expected to change. No checkpoint lies past them."""

    @abstractmethod
    def checkpoint(self, folder: Folder | None) -> int:
        """The round that it could now go on from. Of the ranks, only the leader has the folder."""

    @abstractmethod
    def conclude(self, folder: Folder | None) -> R:
        """Likewise. Only the leader's result is used."""

    @abstractmethod
    def write(self, result: R, folder: Folder) -> None:
        """The files that users read."""


class Progress(Protocol):
    def __call__(
        self, label: str, total: int | None = None, shown: bool = True
    ) -> AbstractContextManager[Callable[[int], None]]: ...


@contextmanager
def quietly(
    label: str, total: int | None = None, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    yield lambda done: None


class Interrupted(Exception):
    def __init__(self, signal: int, way_on: str) -> None:
        self.signal, self.way_on = signal, way_on


@dataclass
class Driver:
    """Under MPI every rank has one. Only the leader's touches the folder, and gets a result."""

    out: Path | None
    progress: Progress = quietly
    runtime: str = "local"
    stop_after: int | None = None
    checkpoint_every: int | None = None
    threads: int | None = None
    defers_signals: bool = False  # not within a user's program, whose signals are its own

    def __post_init__(self) -> None:
        if self.checkpoint_every and not self.out:
            raise InputError("--checkpoint-every needs --out, the folder to keep checkpoints in.")
        self._folder = Folder(self.out) if self.out else None
        self._held, self._team, self._force = ExitStack(), Team(), False
        self._saved_round: int | None = None
        self._next_save, self._resumes, self._given = 0.0, False, list[str]()

    def begin(self, kind: type[Job[R]], pose: Callable[[], Job[R]], force: bool) -> R | None:
        def posed() -> Job[R]:
            if self.out:
                require_free(self.out, force)
            return pose()

        self._force = force
        return self._carry_out(kind, posed)

    def resume(self, kind: type[Job[R]], new: Sequence[Any], **keywords: Any) -> R | None:
        def reopened() -> Job[R]:
            assert self._folder
            self._folder.require_checkpoint()
            self._held.enter_context(self._folder.held())
            return kind.reopen(self._folder, new, keywords)

        self._resumes = True
        if self.defers_signals:  # a command's, whose files and flags may not have been stored yet
            self._given = [*new, *(f"--{k.replace('_', '-')}={v}" for k, v in keywords.items())]
        return self._carry_out(kind, reopened)

    def way_on(self) -> str:
        command = shlex.join(["saddlenet", "resume", str(self.out), *self._given])
        return f"The checkpoint is at round {self._saved_round:,}. To go on: {command}"

    @property
    def _own_folder(self) -> Folder | None:
        return self._folder if self._team.leads else None

    def _carry_out(self, kind: type[Job[R]], open_job: Callable[[], Job[R]]) -> R | None:
        with self._held:
            with ExitStack() as together:
                if self.runtime == "mpi":
                    job = self._shared(together, kind, open_job)
                    simulation = self._seat(job, self.threads or 1)
                else:
                    with self.progress("Reading and compiling"):
                        simulation = self._seat(job := open_job(), self.threads)
                leads, folder = self._team.leads, self._own_folder
                if folder:
                    together.enter_context(importing_matplotlib())
                if not (stopped_by := self._learn(job, simulation)):
                    with self.progress(job.concluding, shown=leads):
                        result = job.conclude(folder)
            if stopped_by and leads:
                raise Interrupted(stopped_by, self.way_on())
            if folder:
                with self._naming_the_way_on(), self.progress(job.writing):
                    job.write(result, folder)
            return result if leads else None

    def _shared(
        self, together: ExitStack, kind: type[Job[R]], open_job: Callable[[], Job[R]]
    ) -> Job[R]:
        """Rank 0 alone opens the job, and hands it to the others."""
        from saddlenet._mpi.share import hand_out, joined, take_share

        team = together.enter_context(joined())
        if team.size == 1:
            return open_job()
        self._team = team
        if not team.leads:
            return kind.on_rank(*take_share(team))
        job = open_job()
        hand_out(team, *job.for_ranks())
        return job

    def _seat(self, job: Job[R], threads: int | None) -> Simulation[Any]:
        simulation = job.simulate(self._team, threads, self._log if self._folder else None)
        if job.state:
            simulation.restore(job.state)
        if self._resumes:
            self._saved_round = simulation.rounds
        return simulation

    def _log(self, rows: Chunk, predictions: Floats) -> None:
        if self._team.size > 1:
            rounds = self._team.collect(rows.owners() // rows.agents)
            predictions = self._team.collect(predictions)[np.argsort(rounds, kind="stable")]
        if folder := self._own_folder:
            folder.add_predictions(predictions)

    def _learn(self, job: Job[R], simulation: Simulation[Any]) -> int:
        """Returns the signal that stopped it early, or 0."""
        if self.stop_after and self.stop_after < simulation.rounds:
            raise InputError(
                f"--stop-after is {self.stop_after}, but the run is at round {simulation.rounds:,}."
            )
        last = min(simulation.stream.rounds, self.stop_after or simulation.stream.rounds)
        step = job.rehearse if self.runtime == "live" else simulation.steps
        steps = step(min(last, job.settled), self.checkpoint_every)
        if (folder := self._own_folder) and not self._resumes:
            claim_folder(folder.path, self._force)
            self._held.enter_context(folder.held())
            folder.clear()
        with (
            self.progress("Learning", last, shown=self._team.leads) as show,
            self._naming_the_way_on(),
        ):
            stopped_by = self._follow(job, simulation, steps, show)
            for rounds in () if stopped_by else simulation.steps(last):
                show(rounds)
        return stopped_by

    def _follow(
        self, job: Job[R], simulation: Simulation[Any], steps: Steps, show: Callable[[int], None]
    ) -> int:
        """Take the steps, with checkpoints before, among and after them."""
        team, every, stopped_by = self._team, self.checkpoint_every, 0
        deferring = _signals_deferred(self.defers_signals and self._folder is not None)
        with deferring as caught, closing(steps):
            self._save(job, simulation)
            for rounds in steps:
                show(rounds)
                due = rounds % every == 0 if every else time.monotonic() > self._next_save
                due |= rounds in job.pauses
                if self._folder:  # every member must decide alike
                    due = team.earliest(0 if due else None) is not None
                    stopped_by = team.earliest(min(caught, default=None)) or 0
                if stopped_by:
                    break
                if due:
                    self._save(job, simulation)
            self._save(job, simulation)
        return stopped_by

    def _save(self, job: Job[R], simulation: Simulation[Any]) -> None:
        if self._folder and not simulation.engines.diverged:
            began = time.monotonic()
            self._saved_round, now = job.checkpoint(self._own_folder), time.monotonic()
            self._next_save = now + max(LEAST_INTERVAL, (now - began) / CHECKPOINT_SHARE)

    @contextmanager
    def _naming_the_way_on(self) -> Iterator[None]:
        try:
            yield
        except (RunError, OSError) as error:
            if self._saved_round is None:
                raise
            raise RunError(f"{error} {self.way_on()}") from None


@contextmanager
def _signals_deferred(active: bool) -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM, so that the run can stop between rounds. A second one is obeyed."""
    caught: list[int] = []
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def note(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, before[signal.Signals(number)])

    try:
        for number in before if active else ():
            signal.signal(number, note)
        yield caught
    finally:
        for number in before if active else ():
            signal.signal(number, before[number])
