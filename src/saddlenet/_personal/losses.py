"""How the personal predictions did, on each site's own scored samples."""

import dataclasses
import math

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._engine.team import Team
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._losses import Objective
from saddlenet._measures.regret import Measures
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


class PersonalLosses:
    """They have no L2 term, since a mix is no one vector of weights."""

    def __init__(self, stream: Stream, loss: Objective, agents: range) -> None:
        self._stream, self._loss, self._agents = stream, loss, agents
        self.totals = np.zeros(len(agents))

    def add(self, chunk: Chunk, predictions: Floats) -> None:
        unscored = min(max(self._stream.warmup - chunk.first, 0), chunk.rounds)
        scored = slice(chunk.starts[unscored * chunk.agents], None)
        values = evaluate(self._loss, predictions[scored], chunk.targets[scored])[0]
        np.add.at(self.totals, chunk.owners()[scored] % chunk.agents, values)

    def restore(self, everyones: Floats) -> None:
        self.totals[:] = everyones[self._agents.start : self._agents.stop]

    def beside(self, measures: Measures, team: Team) -> Measures:
        """The measures with `personal` filled in, for the sites that they cover."""
        counts = measures.site_losses.samples
        totals = team.gather(self.totals) * self._stream.target_scale**self._loss.power
        by_site = np.where(counts > 0, totals, np.nan) / np.maximum(counts, 1)
        mean = float(totals[counts > 0].sum()) / (int(counts.sum()) or math.nan)
        return dataclasses.replace(
            measures,
            mean_loss=dataclasses.replace(measures.mean_loss, personal=mean),
            site_losses=dataclasses.replace(measures.site_losses, personal=by_site),
        )
