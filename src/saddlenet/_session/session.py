"""A run in progress: the task of learning one model, with the measures looking on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._engine.simulation import first_plays, require_divisible
from saddlenet._engine.team import Team
from saddlenet._losses import gives_classes
from saddlenet._measures.comparator import Comparator
from saddlenet._measures.held_out import HeldOutMeter
from saddlenet._measures.honest import MeasuredAgents
from saddlenet._measures.regret import measure
from saddlenet._measures.scorer import Scorer
from saddlenet._personal.losses import PersonalLosses
from saddlenet._personal.predictor import Personal
from saddlenet._session.problem import Problem
from saddlenet._session.result import Result
from saddlenet._session.simulation import OnPredictions, Simulation
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.base import CHUNK_NUMBERS
from saddlenet._tasks.base import Batch, Played
from saddlenet._tasks.learning import Learning


class Session(Simulation[Batch]):
    task: Learning

    def __init__(
        self,
        problem: Problem,
        *,
        team: Team | None = None,
        threads: int | None = None,
        keep_plays: bool = False,
        on_predictions: OnPredictions | None = None,
    ) -> None:
        """`on_predictions` gets each chunk with its samples' predictions, made before learning."""
        self.problem, team = problem, team or Team()
        stream, program = problem.stream, problem.program
        self._adversary = stream if isinstance(stream, AdversaryStream) else None
        if team.size > 1:
            require_divisible(program, adversary=self._adversary is not None)
        intake = problem.intake(own := team.agents(stream.agents))
        start = first_plays(problem.start, program, own, stream.agents)
        super().__init__(
            Learning(program, own, intake=intake, personal=problem.personal, start=start),
            stream,
            problem.network,
            team,
            faults=problem.faults,
            compress=problem.compress,
            seed=problem.seed,
            start=start,
            threads=threads,
            on_predictions=on_predictions,
        )
        self.engine, predictor = self.engines.first, self.task.predictor
        self._personal = predictor if isinstance(predictor, Personal) else None
        self._personal_losses = PersonalLosses(stream, program.loss, self.engine.agents)
        if problem.stop_on_divergence and not problem.personal:  # a mix can do without the model
            self.engine.stop_beyond(stream.scale)
        faults, names = problem.faults, problem.network.names
        honest = faults.honest(names) if faults and faults.liars else None
        self.measured = MeasuredAgents(stream, self.engine.agents, honest, self.team)
        self.scorer = None
        if problem.regret:
            measured = self.measured
            self.scorer = Scorer(measured.stream, program.loss, measured.block, problem.seed)
            if problem.constraints:
                self.scorer.watch(problem.constraints, program.domain, measured.numbers)
        self._plays: list[Floats] | None = None
        if keep_plays:
            needed = 16 * stream.rounds * stream.agents * program.dimension
            require_memory(needed, "keep_plays", "Leave it out, or run fewer rounds.")
            self._plays = []
        self._held_out = problem.test and HeldOutMeter(
            problem.test, stream, program.loss, own, self.measured.numbers
        )
        self.records = bool(
            self.scorer or problem.test or on_predictions or self._personal or keep_plays
        )
        self._predicts = bool(on_predictions or self._personal or gives_classes(program.loss))
        self.correct = np.zeros(2)  # scored samples put in the right class, and all of them

    def next_stop(self, until: int, every: int | None) -> int:
        """Sooner for a point of the test curves, or where plays are longer than rows."""
        point = self._held_out.next_point(self.rounds) if self._held_out else until
        if self.records and (p := self.problem.program.dimension) > self.stream.dimension:
            point = min(point, self.rounds + max(1, CHUNK_NUMBERS // (self.stream.agents * p)))
        return super().next_stop(min(until, point), every)

    def follow(self, batch: Batch, played: Sequence[Played]) -> Floats:
        """Measure this block's plays too."""
        predictions = super().follow(batch, played) if self._predicts else np.zeros(0)
        chunk, plays, measured = batch.rows, played[0].before, self.measured
        scored = measured.samples_in(chunk)
        if self.scorer:
            self.scorer.add(scored, measured.of(self.team.gather(plays, axis=1)))
        if self.scorer and self._personal:
            self._personal_losses.add(chunk, predictions)
        if gives_classes(self.problem.program.loss):
            unscored = min(max(self.problem.stream.warmup - chunk.first, 0), chunk.rounds)
            guesses = self.problem.program.loss.predicted(predictions[measured.rows_in(chunk)])
            right = guesses == scored.targets
            right = right[scored.starts[unscored * scored.agents] :]
            self.correct += right.sum(), len(right)
        if self._plays is not None:
            self._plays.append(self.team.gather(plays, axis=1))
        if self._held_out and self._held_out.next_point(self.rounds - 1) == self.rounds:
            self._held_out.add(self.engine, self.team)
        return predictions

    def result(self, comparator: Comparator | None = None) -> Result:
        """`comparator` saves solving again, after another run on the same rounds."""
        problem, engine = self.problem, self.engine
        program, models = problem.program, self.team.gather(engine.models)
        measures = None
        if self.scorer and self.scorer.rounds:
            last = self.measured.of(models)
            measures = measure(
                self.scorer, program.domain, problem.path, last, self.team, comparator
            )
            measures = self.measured.for_all_agents(measures)
            if self._personal:
                measures = self._personal_losses.beside(measures, self.team)
        best = measures.comparator if measures else None
        right, classified = self.team.pool(self.correct)
        whole = engine.rounds == problem.stream.rounds
        return Result(
            "diverged" if engine.diverged_in else "ok" if whole else "stopped",
            engine.rounds,
            models,
            *engine.traffic(),
            accuracy=float(right / classified) if classified else None,
            plays=np.concatenate(self._plays) if self._plays else None,
            test=self._held_out.result(engine, self.team, best) if self._held_out else None,
            _problem=problem,
            _measures=measures,
            _intake=self.engines.facts(),
            _predictor=self._personal.gathered(self.team)
            if self._personal
            else self.task.predictor,
            _wrecked=problem.personal and engine.are_beyond(models, problem.stream.scale),
            _samples=int(self.team.pool(engine.samples.astype(float))[0]),
        )

    def snapshot(self) -> Arrays:
        team = self.team
        arrays = super().snapshot() | {"correct": team.pool(self.correct)}
        if self.scorer:
            arrays |= prefixed("scorer", self.scorer.snapshot(team))
        if self._held_out:
            arrays |= self._held_out.snapshot()
        if self._personal:
            arrays["personal"] = team.collect(self._personal_losses.totals)
        if self._adversary:
            arrays |= prefixed("tape", self._adversary.snapshot())
        return arrays

    def restore(self, stored: Mapping[str, Any]) -> None:
        super().restore(stored)
        if self.scorer:
            self.scorer.restore(under("scorer", stored))
        if self._held_out:
            self._held_out.restore(stored)
        if self._personal:
            self._personal_losses.restore(stored["personal"])
        if self._adversary:
            self._adversary.restore(under("tape", stored))
        if self.team.leads:
            self.correct[:] = stored["correct"]
