"""A forecast in progress: the sites' forecaster, and an engine for each horizon's shared model."""

import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from saddlenet._base.storage import prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.compression import as_compression
from saddlenet._engine.engine import Engine
from saddlenet._engine.faults import as_faults
from saddlenet._engine.intake import Intake
from saddlenet._engine.memory import restore_arrays
from saddlenet._engine.program import build_program
from saddlenet._engine.simulation import require_divisible, simulate
from saddlenet._engine.team import Team
from saddlenet._engine.threads import cores
from saddlenet._forecast.grid import ReadingGrid
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._privacy.facts import joined
from saddlenet._privacy.releases import SimulatedReleases
from saddlenet._tasks.forecasting.forecaster import Batch, Forecaster
from saddlenet._tasks.forecasting.outline import NEIGHBOUR_COLUMNS
from saddlenet._tasks.forecasting.relay import Relay, carry

BATCH_NUMBERS = 2**21  # in the rows that are made at a time


class Backtest:
    """Only the team's leader has the grid. `on_due` is shown each step's `Issued.due` there."""

    def __init__(
        self,
        problem: ForecastProblem,
        grid: ReadingGrid | None,
        team: Team,
        threads: int | None = None,
        on_due: Callable[[Floats], None] | None = None,
    ) -> None:
        self.problem, self.team, self._grid, self._on_due = problem, team, grid, on_due
        settings, network, program = problem.settings, problem.network, problem.program
        outline, faults = settings.outline, as_faults(settings.faults)
        if team.size > 1:
            require_divisible(program)
        self._own = team.agents(network.agents)
        self.forecaster = Forecaster(outline, len(self._own), settings.privacy)
        self._releases = [
            SimulatedReleases(mechanism, program, self._own, network.agents, settings.seed, h)
            for h, mechanism in zip(outline.ahead, settings.privacy, strict=False)
        ]
        threads = threads or cores()
        self._workers = 1 if team.size > 1 else min(threads, len(outline.ahead))
        engine_for = functools.partial(
            simulate, network=network, faults=faults, seed=settings.seed, team=team
        )
        compress, each = as_compression(settings.compress), threads // self._workers
        intakes: Sequence[Intake] = self._releases or [Intake()] * len(outline.ahead)
        self._shared = [
            engine_for(program, compress=compress, threads=each, intake=intake)
            for intake in intakes
        ]
        self._engines = {f"ahead{h}": e for h, e in zip(outline.ahead, self._shared, strict=True)}
        self._relay = None
        if outline.share_readings:
            relay = build_program(
                Relay(), "squared", None, NEIGHBOUR_COLUMNS, network=network, lossy=bool(faults)
            )
            self._engines["relay"] = engine_for(relay, threads=1)
            self._relay = functools.partial(carry, self._engines["relay"])

    @property
    def rounds(self) -> int:
        return self._shared[0].rounds

    def steps(self, until: int, every: int | None = None) -> Generator[int, None, None]:
        """Run up to step `until`. Yields the steps done, at least at multiples of `every`."""
        outline, sites = self.problem.settings.outline, self.problem.network.agents
        numbers = sites * len(outline.ahead) * outline.dimension // self.team.size
        with ThreadPoolExecutor(self._workers) as pool:
            spread: Any = pool.map if self._workers > 1 else map
            while (start := self.rounds) < until:
                pause = (start // every + 1) * every if every else until
                batch = self._observe(
                    start, min(until, pause, start + 1 + BATCH_NUMBERS // numbers)
                )
                issue = functools.partial(self._issue, batch)
                due = list(spread(issue, range(len(self._shared)), self._shared))
                if self._on_due:
                    by_site = np.stack(due, axis=2).swapaxes(0, 1)
                    self._on_due(self.team.collect(by_site).swapaxes(0, 1))
                yield self.rounds

    def _observe(self, start: int, stop: int) -> Batch:
        outline, clock = self.problem.settings.outline, self.problem.settings.clock
        beyond = max(outline.ahead) * bool(outline.known)
        whole = {"read": self._grid.read(start, stop + beyond).swapaxes(0, 1)} if self._grid else {}
        values = self.team.own_part(whole, {"read": self._own})["read"].swapaxes(0, 1)
        readings, known = np.split(values, [1 + len(outline.features)], axis=2)
        return self.forecaster.observe(
            start, readings[: stop - start], clock.local_seconds, known, self._relay
        )

    def _issue(self, batch: Batch, k: int, engine: Engine) -> Floats:
        plays = engine.learn(batch.chunks[k], record=True)
        assert plays is not None
        return self.forecaster.issue_one(k, batch, plays)[1]

    def traffic(self) -> tuple[int, int, int]:
        """Messages sent and lost, and bytes sent, over the whole team."""
        each = [engine.traffic() for engine in self._engines.values()]
        sent, lost, size = map(sum, zip(*each, strict=True))
        return sent, lost, size

    def privacy(self) -> dict[str, Any] | None:
        """Under MPI every rank must call it."""
        return joined([each.facts(self.rounds, self.team) for each in self._releases])

    def snapshot(self) -> dict[str, Any]:
        """Under MPI every rank must call it."""
        own = self.forecaster.snapshot()
        arrays = prefixed("sites", {name: self.team.collect(rows) for name, rows in own.items()})
        for name, engine in self._engines.items():
            arrays |= prefixed(name, engine.snapshot())
        return arrays

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Only the leader needs more of the snapshot than the engines' `rounds`."""
        live = self.forecaster.snapshot()
        restore_arrays(live, self.team.own_part(under("sites", stored), live))
        for name, engine in self._engines.items():
            engine.restore(under(name, stored))
