"""The task of forecasting: a shared model for each horizon, and each site's own mix.

Its rows come as a `Chunk` with exactly one for each round and site. A target is the reading, or
NaN in a gap. The features are the outline's further columns, its known columns at that step, and
then its known columns at each horizon in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._engine.threads import side_by_side
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Batch, Channel, Played, Task
from saddlenet._tasks.forecasting.forecaster import Forecaster, Observed
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.relay import heard, tellings

MADE, DUE = slice(0, 3), slice(3, None)  # along the last axis of what `issue` returns


@dataclass(frozen=True)
class ForecastBatch(Batch):
    observed: Observed


class Forecasting(Task[ForecastBatch]):
    def __init__(
        self,
        outline: Outline,
        clock: Clock,
        program: Program,
        sites: int,
        *,
        relay: Program | None = None,
        intakes: Sequence[Intake] = (),
        privacy: Sequence[Mechanism] = (),
        threads: int = 1,
    ) -> None:
        """`program` is each horizon's, and `relay` that which carries readings."""
        self._outline, self._clock, self._threads = outline, clock, threads
        self.forecaster = Forecaster(outline, sites, privacy)
        intakes = intakes or [Intake()] * len(outline.ahead)
        self.channels = [
            *(
                Channel(f"ahead{h}", program, intake)
                for h, intake in zip(outline.ahead, intakes, strict=True)
            ),
            *([Channel("relay", relay, compressible=False)] if relay else []),
        ]

    def observe(self, rows: Chunk) -> ForecastBatch:
        outline, shape = self._outline, (rows.rounds, rows.agents)
        further, known = np.split(rows.features, [len(outline.features)], axis=1)
        observed = self.forecaster.observe(
            rows.first,
            np.column_stack([rows.targets, further]).reshape(*shape, -1),
            self._clock.local_seconds,
            known.reshape(*shape, 1 + len(outline.ahead), len(outline.known)),
        )
        told = [tellings(rows.first, observed.told)] if outline.share_readings else []
        return ForecastBatch(rows, [*observed.chunks, *told], observed)

    def issue(self, batch: ForecastBatch, played: Sequence[Played]) -> Floats:
        """(rows, horizons, ...): the forecast, low and high, and the `fields` that fell due."""
        if self._outline.share_readings:
            self.forecaster.hear(batch.observed, heard(played[-1], batch.observed.told))

        def issue(k: int) -> Floats:
            return np.concatenate(self.forecaster.issue_one(k, batch.observed, played[k].before), 2)

        issued = np.stack(side_by_side(issue, range(len(self._outline.ahead)), self._threads), 2)
        return issued.reshape(-1, *issued.shape[2:])

    def snapshot(self) -> Arrays:
        return self.forecaster.snapshot()
