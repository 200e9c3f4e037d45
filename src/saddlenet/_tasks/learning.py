"""The task of learning one model. Each row is a sample, and is predicted before it is learned."""

from collections.abc import Sequence

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._engine.intake import Intake
from saddlenet._engine.predictor import Predictor, predictor_for
from saddlenet._engine.program import Program
from saddlenet._personal.predictor import Mixes, Personal, ScalingPersonal
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Batch, Channel, Played, Task


class Learning(Task[Batch]):
    def __init__(
        self,
        program: Program,
        agents: range,
        *,
        intake: Intake | None = None,
        personal: bool = False,
        start: Floats | None = None,
    ) -> None:
        """With `personal`, each site predicts with a mix, whose own model begins at `start`."""
        self.channels = [Channel("engine", program, intake := intake or Intake())]
        self.predictor = predictor_for(program.loss)
        if personal:
            program.loss.require_linear("A personal model")
            raw = intake.unscaled and program.intercept
            self.predictor = (
                ScalingPersonal(program, agents) if raw else Personal(program, agents, start)
            )

    def observe(self, rows: Chunk) -> Batch:
        return Batch(rows, [rows])

    def issue(self, batch: Batch, played: Sequence[Played]) -> Floats:
        """Each row's h·x, or its site's mix."""
        return self.predictor.follow(batch.rows, played[0].before)

    def frozen(self) -> Predictor:
        """Its predictor as it stands, which later rounds do not change."""
        predictor, classifies = self.predictor, self.channels[0].program.loss.classifies
        return (
            Mixes(predictor.frozen(), classifies) if isinstance(predictor, Personal) else predictor
        )

    def snapshot(self) -> Arrays:
        return self.predictor.snapshot()
