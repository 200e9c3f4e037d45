"""A forecast, as the driver takes it: its checkpoint, its share for each rank, and its files."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Self

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.team import Team
from saddlenet._forecast import reopening
from saddlenet._forecast.backtest import Backtest
from saddlenet._forecast.grid import ReadingGrid
from saddlenet._forecast.log import BacktestLog, logged
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._forecast.result import Forecast
from saddlenet._runs.driver import Job, Steps
from saddlenet._runs.folder import Folder
from saddlenet._session.simulation import OnPredictions
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


@dataclass
class ForecastJob(Job[Forecast | None]):
    problem: ForecastProblem
    rows: Stream  # the leader's is the `ReadingGrid`
    state: Arrays = field(default_factory=dict)
    given_settled: int = 0  # on another rank
    keeps_backtest = False  # even with no folder, or one that changes later
    concluding, writing = "Scoring", "Writing the results"

    @classmethod
    def reopen(cls, folder: Folder, new: Sequence[Any]) -> Self:
        opened = reopening.reopen(*folder.load_checkpoint(reopening.FORMAT), new)
        folder.rewind()
        return cls(*opened)

    def for_ranks(self) -> tuple[Header, Arrays, Stream | None]:
        header, arrays = self.problem.stored()
        rounds = {name: value for name, value in self.state.items() if name.endswith(".rounds")}
        return header | {"settled": self.settled}, arrays | prefixed("state", rounds), self.rows

    @classmethod
    def on_rank(cls, header: Header, arrays: Arrays, share: Stream | None) -> Self:
        assert share
        problem = ForecastProblem.reopen(header, arrays)
        return cls(problem, share, under("state", arrays), header["settled"])

    def simulate(self, team: Team, threads: int | None, log: OnPredictions | None) -> Backtest:
        self._scratch: IO[bytes] | None = None
        if self.keeps_backtest and not log:
            self._scratch = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115

        def keep(rows: Chunk, issued: Floats) -> None:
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
        return self.rows.settled if isinstance(self.rows, ReadingGrid) else self.given_settled

    def checkpoint(self, folder: Folder | None) -> None:
        state = self._backtest.snapshot()
        if folder:
            assert isinstance(self.rows, ReadingGrid)
            stored = reopening.checkpoint(self.problem, self.rows, self._backtest.rounds, state)
            folder.save_checkpoint(reopening.FORMAT, *stored)

    def conclude(self, folder: Folder | None) -> Forecast | None:
        return self._backtest.result(self._opened_log(folder))

    def write(self, result: Forecast | None, folder: Folder) -> None:
        from saddlenet._forecast.outputs import write_forecast

        assert result
        write_forecast(result, folder.path)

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
        log = BacktestLog(file, self.problem, self._backtest.rounds)
        weakref.finalize(log, file.close)
        return log


class KeptForecastJob(ForecastJob):
    """For a program, which may ask for the backtest at any later time."""

    keeps_backtest = True
