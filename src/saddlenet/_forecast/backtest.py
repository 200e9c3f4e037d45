"""A forecast in progress: the task of forecasting, stepped through the readings."""

from collections import Counter

from saddlenet._engine.compression import as_compression
from saddlenet._engine.faults import as_faults
from saddlenet._engine.team import Team
from saddlenet._engine.threads import cores
from saddlenet._forecast.grid import ReadingGrid
from saddlenet._forecast.log import BacktestLog
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._forecast.result import Forecast
from saddlenet._session.simulation import OnPredictions, Simulation
from saddlenet._streams.base import Stream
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
        facts = self.engines.facts()
        if not isinstance(grid, ReadingGrid):
            return None
        skipped, names = Counter(grid.census.skipped), grid.readings.columns
        skipped += {
            f"absurd {name}": int(n) for name, n in zip(names, wild.sum(axis=0), strict=True)
        }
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
        )
