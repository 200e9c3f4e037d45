"""A forecast, as the driver takes it: its checkpoint, its share for each rank, and its files."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Self

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.team import Team
from saddlenet._forecast.backtest import Backtest
from saddlenet._forecast.folder import Checkpoints, Record, pauses_before
from saddlenet._forecast.log import BacktestLog, logged
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._forecast.result import Forecast
from saddlenet._runs.driver import Job, Steps
from saddlenet._runs.folder import Folder
from saddlenet._session.simulation import OnPredictions
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


class ForecastJob(Job[Forecast | None]):
    """Only the leader has the record, whose grid is its rows. Other ranks have their share."""

    keeps_backtest = False  # even with no folder, or one that changes later
    concluding, writing = "Scoring", "Writing the results"
    _record: Record
    _checkpoints: Checkpoints

    def __init__(
        self, problem: ForecastProblem, rows: Stream, settled: int, past: tuple[int, Floats] | None
    ) -> None:
        """`past` is the step up to which an earlier release forecast, and its scores' totals."""
        self.problem, self.rows, self._settled, self._past = problem, rows, settled, past
        self.state, self.pauses, self._recorded = {}, pauses_before(settled), False

    @classmethod
    def begin(cls, source: Any, keywords: Mapping[str, Any]) -> Self:
        return cls._of(Record.begin(source, keywords))

    @classmethod
    def reopen(cls, folder: Folder, new: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        job = cls._of(Record.reopen(folder.path, new, keywords))
        job.state = job._checkpoints.load(folder)
        return job

    @classmethod
    def _of(cls, record: Record) -> Self:
        past, grid = record.past, record.grid
        job = cls(record.problem, grid, grid.settled, past and (past.steps, past.site_totals()))
        grid.pauses = {*job.pauses, past.steps if past else 0}
        job._record, job._checkpoints = record, Checkpoints(record)
        return job

    def for_ranks(self) -> tuple[Header, Arrays, Stream | None]:
        header, arrays = self.problem.stored()
        rounds = {name: value for name, value in self.state.items() if name.endswith(".rounds")}
        if self._past:
            header["past"], arrays["past"] = self._past
        return header | {"settled": self.settled}, arrays | prefixed("state", rounds), self.rows

    @classmethod
    def on_rank(cls, header: Header, arrays: Arrays, share: Stream | None) -> Self:
        assert share
        past = (header["past"], arrays["past"]) if "past" in header else None
        job = cls(ForecastProblem.reopen(header, arrays), share, header["settled"], past)
        job.state = under("state", arrays)
        return job

    def simulate(self, team: Team, threads: int | None, log: OnPredictions | None) -> Backtest:
        self._scratch: IO[bytes] | None = None
        if self.keeps_backtest and not log:
            self._scratch = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115
        past_steps, past_totals = self._past or (0, None)

        def keep(rows: Chunk, issued: Floats) -> None:
            if rows.stop == past_steps and past_totals is not None:
                self._backtest.task.scores.carry_over(past_totals[team.agents(len(past_totals))])
            if log:
                log(rows, logged(self.problem.settings.outline, issued))
            elif self._scratch:
                self._scratch.write(logged(self.problem.settings.outline, issued).tobytes())

        self._backtest = Backtest(self.problem, self.rows, team, threads, keep)
        return self._backtest

    def rehearse(self, until: int, every: int | None) -> Steps:
        raise InputError(
            "forecast runs with --runtime local or mpi. For a process at each site, use "
            "saddlenet deploy --ahead."
        )

    @property
    def settled(self) -> int:
        return self._settled

    def checkpoint(self, folder: Folder | None) -> int:
        """The first one stores the record, now that the forecast is known to be sound."""
        state, steps = self._backtest.snapshot(), self._backtest.rounds
        if not folder:
            return steps
        if not self._recorded:
            self._record.save(folder.path)
            self._checkpoints.clear_stale(folder)
            self._recorded = True
        self._checkpoints.save(folder, steps, state)
        return self._checkpoints.steps

    def conclude(self, folder: Folder | None) -> Forecast | None:
        return self._backtest.result(self._opened_log(folder))

    def write(self, result: Forecast | None, folder: Folder) -> None:
        from saddlenet._forecast.outputs import write_forecast

        assert result
        write_forecast(result, folder.path)
        if not self._checkpoints.steps:  # the next run will make it again
            with suppress(OSError):
                folder.predictions.unlink()

    def _opened_log(self, folder: Folder | None) -> BacktestLog | None:
        file = self._scratch
        if folder and self.keeps_backtest:  # a copy, since a resume rewrites the last steps
            file = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115
            with open(folder.predictions, "rb") as kept:
                shutil.copyfileobj(kept, file)
        elif folder:
            file = open(folder.predictions, "rb")  # noqa: SIM115
        if not file:
            return None
        log = BacktestLog(file, self.problem, self._backtest.rounds, self._record.past)
        weakref.finalize(log, file.close)
        return log


class KeptForecastJob(ForecastJob):
    """For a program, which may ask for the backtest at any later time."""

    keeps_backtest = True
