"""Steps a task through a stream, on simulated links. Runs and backtests are both done this way.

Under MPI each rank has one, for its own block of sites, and all must make the same calls.
"""

import dataclasses
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Generic

from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.compression import Compression
from saddlenet._engine.engine import Engine
from saddlenet._engine.faults import Faults
from saddlenet._engine.memory import restore_arrays
from saddlenet._engine.simulation import require_divisible, simulate
from saddlenet._engine.team import Team
from saddlenet._engine.threads import cores
from saddlenet._networks import Network
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import B, Channel, Played, Task
from saddlenet._tasks.engines import Engines

OnPredictions = Callable[[Chunk, Floats], None]  # some rows, and what the task issued for them


class Simulation(Generic[B]):
    records = True  # whether anything looks at the plays

    def __init__(
        self,
        task: Task[B],
        stream: Stream,
        network: Network,
        team: Team,
        *,
        faults: Faults | None,
        compress: Compression | None,
        seed: int,
        start: Floats | None = None,
        threads: int | None = None,
        on_predictions: OnPredictions | None = None,
    ) -> None:
        self.task, self.stream, self.team = task, stream, team
        self._on_predictions, workers = on_predictions, 1
        if team.size > 1:
            require_divisible(task.channels[0].program)
        elif len(task.channels) > 1:  # whole engines side by side never wait for each other
            workers = min(threads := threads or cores(), len(task.channels))
            threads //= workers

        def engine_for(channel: Channel) -> Engine:
            return simulate(
                channel.program,
                network,
                faults=faults,
                compress=compress if channel.compressible else None,
                seed=seed,
                start=start,
                intake=channel.intake,
                threads=threads,
                team=team,
            )

        self.engines = Engines(task.channels, engine_for, workers)

    @property
    def rounds(self) -> int:
        return self.engines.rounds

    def next_stop(self, until: int, every: int | None) -> int:
        """Where the next chunk ends."""
        stream, start, own = self.stream, self.rounds, self.engines.first.agents
        stop = stream.chunk_stop(start) if self.records else stream.longer_stop(start, own)
        pause = (start // every + 1) * every if every else until
        looks = (channel.intake.pause(start) or until for channel in self.task.channels)
        return self.team.earliest(min(until, pause, stop, *looks)) or until

    def steps(
        self, until: int | None = None, every: int | None = None
    ) -> Generator[int, None, None]:
        """Go on up to round `until`. Yields the rounds done, at least at multiples of `every`."""
        stream, engines, record = self.stream, self.engines, self.records
        until = stream.rounds if until is None else min(until, stream.rounds)
        while engines.rounds < until and not engines.diverged:
            start, stop = engines.rounds, self.next_stop(until, every)
            batch = self.task.observe(stream.coming(start, stop, engines.first.agents))
            played = engines.learn(batch.samples, record, stream.reveal)
            if record and (stream.reveal or engines.rounds < stop):  # the rows as they turned out
                rows = stream.read(start, engines.rounds, engines.first.agents)
                batch = dataclasses.replace(batch, rows=rows)
            if record:
                self.follow(batch, played)
            yield engines.rounds

    def learn(self, until: int | None = None) -> None:
        for _ in self.steps(until):
            pass

    def follow(self, batch: B, played: Sequence[Played]) -> Floats:
        """Let the task issue its predictions, once the engines have run the batch's rounds."""
        predictions = self.task.issue(batch, played)
        if self._on_predictions:
            self._on_predictions(batch.rows, predictions)
        return predictions

    def snapshot(self) -> Arrays:
        """Plain arrays from which `restore` goes on. Only the leader gets the whole."""
        own = {name: self.team.collect(rows) for name, rows in self.task.snapshot().items()}
        return self.engines.snapshot() | prefixed("task", own)

    def restore(self, stored: Mapping[str, Any]) -> None:
        """The leader hands each rank its share of the task's and the engines' arrays."""
        live = self.task.snapshot()
        restore_arrays(live, self.team.own_part(under("task", stored), live))
        self.engines.restore(stored)
