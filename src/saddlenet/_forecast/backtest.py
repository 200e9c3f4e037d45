"""A forecast in progress.

A `Backtest` steps the task of forecasting through the readings. A `ForecastJob` is that as the
driver takes it: with its folder, its share for each rank, and the files that users read.
"""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, NamedTuple, Self

import numpy as np

from saddlenet._base.csv import as_lines
from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.storage import Arrays, Header, prefixed, under, write_atomically
from saddlenet._base.types import Floats
from saddlenet._engine.compression import as_compression
from saddlenet._engine.engine import DIVERGENCE
from saddlenet._engine.faults import as_faults
from saddlenet._engine.team import Team
from saddlenet._engine.threads import cores
from saddlenet._forecast.folder import Checkpoints, ForecastRecord, pauses_before
from saddlenet._forecast.log import BacktestLog, logged
from saddlenet._forecast.problem import ForecastProblem, ReadingGrid
from saddlenet._forecast.result import Forecast
from saddlenet._runs.driver import Job, Steps
from saddlenet._runs.folder import FORECASTS, Folder
from saddlenet._runs.outputs import write_summary
from saddlenet._session.simulation import OnPredictions, Simulation
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.scores import Scores
from saddlenet._tasks.forecasting.task import ForecastBatch, Forecasting


class Backtest(Simulation[ForecastBatch]):
    task: Forecasting

    def __init__(
        self,
        problem: ForecastProblem,
        rows: Stream,
        team: Team,
        threads: int | None = None,
        on_predictions: OnPredictions | None = None,
    ) -> None:
        self.problem = problem
        settings, network = problem.settings, problem.network
        super().__init__(
            problem.task(team.agents(network.agents), threads or cores()),
            rows,
            network,
            team,
            faults=as_faults(settings.faults),
            compress=as_compression(settings.compress),
            seed=settings.seed,
            threads=threads,
            on_predictions=on_predictions,
        )

    def result(self, log: BacktestLog | None) -> Forecast | None:
        """Every rank must call it, and the leader, which has the grid, gets it."""
        task, grid = self.task, self.stream
        own = task.scores.totals, task.latest(), task.readings_taken, task.wild
        totals, latest, counts, wild = map(self.team.collect, own)
        traffic = self.engines.traffic()
        shared = self.engines.all[: len(self.problem.settings.outline.ahead)]
        sound = np.all([(abs(each.models) < DIVERGENCE).all(axis=1) for each in shared], axis=0)
        wrecked = self.team.collect(1.0 - sound)
        facts = self.engines.facts()
        if not isinstance(grid, ReadingGrid):
            return None
        skipped, names = Counter(grid.census.skipped), grid.readings.columns
        skipped += {
            f"absurd {name}": int(n) for name, n in zip(names, wild.sum(axis=0), strict=True)
        }
        if len(lost := np.flatnonzero((wild[:, 0] > 0) & (counts[:, 0] == 0))):
            warn(
                f"Every reading at {listed((grid.readings.sites[i] for i in lost), 3)} looks like "
                f"a logger's code. If they are real, give --valid '{names[0]}=LOW..HIGH'."
            )
        return Forecast(
            "ok" if self.rounds == grid.rounds else "stopped",
            self.rounds,
            *traffic,
            self.problem,
            Scores(self.problem.settings.outline, totals),
            latest,
            counts,
            grid.last_read,
            grid.unknown_after(self.rounds),
            dict(skipped.most_common()),
            log,
            facts,
            grid.readings,
            wrecked,
        )


class OldScores(NamedTuple):
    """An earlier release's, for the steps that it forecast."""

    steps: int
    totals: Floats


class ForecastJob(Job[Forecast | None]):
    """Only the leader has the record, whose grid is its rows. Other ranks have their share."""

    keeps_backtest = False  # even with no folder, or one that changes later
    concluding, writing = "Scoring", "Writing the results"
    _record: ForecastRecord

    def __init__(
        self, problem: ForecastProblem, rows: Stream, settled: int, past: OldScores | None
    ) -> None:
        self.problem, self.rows, self._settled, self._past = problem, rows, settled, past
        self.state, self.pauses, self._recorded = {}, pauses_before(settled), False

    @classmethod
    def begin(cls, source: Any, keywords: Mapping[str, Any]) -> Self:
        return cls._of(ForecastRecord.begin(source, keywords))

    @classmethod
    def reopen(cls, folder: Folder, new: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        job = cls._of(ForecastRecord.reopen(folder.path, new, keywords))
        job.state = job._checkpoints.load(folder)
        return job

    @classmethod
    def _of(cls, record: ForecastRecord) -> Self:
        grid, past = record.grid, None
        if record.past:
            past = OldScores(record.past.steps, record.past.site_totals())
        job = cls(record.problem, grid, grid.settled, past)
        grid.pauses = {*job.pauses, past.steps if past else 0}
        job._record = record
        return job

    @cached_property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self._record)

    def for_ranks(self) -> tuple[Header, Arrays, Stream | None]:
        header, arrays = self.problem.stored()
        rounds = {name: value for name, value in self.state.items() if name.endswith(".rounds")}
        if self._past:
            header["past"], arrays["past"] = self._past
        return header | {"settled": self.settled}, arrays | prefixed("state", rounds), self.rows

    @classmethod
    def on_rank(cls, header: Header, arrays: Arrays, share: Stream | None) -> Self:
        assert share
        past = OldScores(header["past"], arrays["past"]) if "past" in header else None
        job = cls(ForecastProblem.reopen(header, arrays), share, header["settled"], past)
        job.state = under("state", arrays)
        return job

    def simulate(self, team: Team, threads: int | None, log: OnPredictions | None) -> Backtest:
        self._scratch: IO[bytes] | None = None
        if self.keeps_backtest and not log:
            self._scratch = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115

        def keep(rows: Chunk, issued: Floats) -> None:
            if (past := self._past) and rows.stop == past.steps:
                self._backtest.task.scores.carry_over(past.totals[team.agents(len(past.totals))])
            if log:
                log(rows, logged(self.problem.settings.outline, issued))
            elif self._scratch:
                self._scratch.write(logged(self.problem.settings.outline, issued).data)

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
        from saddlenet._forecast.report import write_forecast_report

        assert result and result._log
        write_atomically(folder.path / FORECASTS, as_lines(result.forecast).encode())
        write_summary(result.to_dict(), folder.path)
        result._log.write(folder.path)
        write_forecast_report(result, folder.path)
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
