"""One setting of a comparison: its algorithms, tuned on request, over its trials."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, require_count
from saddlenet._experiments import tuning
from saddlenet._experiments.criteria import CRITERIA, REGRET, Criterion
from saddlenet._experiments.standings import Entry
from saddlenet._experiments.trials import (
    LARGE_MODELS,
    TUNING,
    Draw,
    Runner,
    Solved,
    Supply,
    Trial,
    draws,
)
from saddlenet._losses import gives_classes
from saddlenet._networks import Network
from saddlenet._privacy import as_budget, notes_on
from saddlenet._session.problem import pose
from saddlenet._session.rescaled import as_baseline
from saddlenet._streams.base import Stream

DEFAULT_TRIALS = 10
MAX_TRIALS = 1_000_000


@dataclass(frozen=True)
class Procedure:
    """What is the same at every setting."""

    trials: int | None = None
    seed: int = 0
    grid: tuning.Grid | None = None  # what to tune
    criteria: tuple[Criterion, ...] = (REGRET,)  # the first is ranked by, and tuned on

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)
        if self.trials is not None:
            require_count("trials", self.trials)
            if self.trials > MAX_TRIALS:
                raise InputError(f"trials is {self.trials:,}, past the limit of {MAX_TRIALS:,}.")


class Case:
    """Making one checks its inputs, so that a late setting cannot fail after long work."""

    def __init__(
        self,
        setting: Mapping[str, Any],
        source: Supply,
        algorithms: Mapping[str, Algorithm],
        keywords: Mapping[str, Any],
        procedure: Procedure,
    ) -> None:
        self.setting, self.source, self.algorithms = dict(setting), source, algorithms
        self._keywords, self.notes = dict(keywords), list[str]()
        stream, self.network = source.open(Draw(1, procedure.seed))
        self._rescaled: dict[str, Stream] = {}
        for label, algorithm in algorithms.items():
            self.problem = pose(stream, self.network, algorithm, seed=procedure.seed, **keywords)
            if (fair := as_baseline(self.problem)) is not self.problem:
                self._rescaled[label] = fair.stream
                self.notes.append(f"{label} has its columns scaled by the first rounds' rows.")
        self._budget = as_budget(keywords.get("privacy"))
        if self._budget:
            self.notes += notes_on(algorithms)
        self._large = stream.agents * stream.dimension >= LARGE_MODELS
        self._candidates: dict[str, list[tuple[tuning.Choice, Algorithm]]] = {}
        self._asked = procedure.criteria[0]
        self._criterion = self._asked.in_tuning
        self._require_measures(procedure.criteria)
        self._tuning: list[Draw] = []
        self._cut = 0
        if procedure.grid is not None:
            self._plan_tuning(procedure.grid, procedure.seed, stream)
        self._solved = {draw: Solved() for draw in self._tuning}  # every search shares them
        self._draws = draws(procedure.seed, self._trials(procedure))
        self._note_differences()

    def _require_measures(self, criteria: Sequence[Criterion]) -> None:
        problem = self.problem
        has = {
            "dynamic": problem.path is not None or problem.stream.optimum(0, 1) is not None,
            "error": gives_classes(problem.program.loss),
            "test-loss": problem.test is not None,
            "test-accuracy": problem.test is not None and gives_classes(problem.program.loss),
        } | dict.fromkeys(("violation", "clipped-violation"), problem.constraints is not None)
        for criterion in criteria:
            if not has.get(criterion.name, True):
                raise InputError(f"The measure {criterion.name} needs {criterion.needs}.")
            if (
                criterion is not REGRET
                and criterion.curve
                and not (problem.regret or criterion.stand_in)
            ):
                raise InputError(
                    f"The measure {criterion.name} is asked for, but --no-regret (regret=False) "
                    "skips the measures. Leave one of the two out."
                )

    def _plan_tuning(self, grid: tuning.Grid, seed: int, stream: Stream) -> None:
        tuning.require_known(grid, self.algorithms.values())
        found = {}
        for label, algorithm in self.algorithms.items():
            steps = grid.get("step") or tuning.default_steps(self._rescaled.get(label, stream))
            found[label] = tuning.candidates(algorithm, grid, steps)
        self._candidates = {label: each for label, each in found.items() if each}
        if untuned := [label for label in found if not found[label]]:
            self.notes.append(f"Not tuned, having no step left to choose: {', '.join(untuned)}.")
        if not self._candidates:
            return
        source = self.source
        count = tuning.TUNING_TRIALS if source.fresh_data else 1
        if source.listed:
            if source.listed < 2:
                raise InputError("Tuning needs a second stream. Give the one without a list.")
            source.held_back = count = min(count, source.listed // 2)
            self.notes.append(
                f"The first {count} of the streams tuned the steps, and are left out."
            )
        elif source.adversarial and not source.fresh_data:
            self.notes.append("An adversary has no other data, so steps were tuned against it.")
        elif not source.fresh_data:
            self._cut, self._keywords["loss"] = tuning.tuning_rounds(stream), None
            self.notes.append(
                f"Steps were tuned on the first {self._cut:,} rounds. Every algorithm then started "
                f"afresh on the other {stream.rounds - self._cut:,}, and only those are reported."
            )
        if self.problem.constraints and "violation" not in self._criterion.name:
            self.notes.append(
                f"Tuning on {self._criterion.title} favours a choice that breaks the constraints."
            )
        if self._criterion is not self._asked:
            self.notes.append(f"Tuning is on {self._criterion.title}, and never sees the test set.")
        self._tuning = draws(seed, count, TUNING)

    def _trials(self, procedure: Procedure) -> int:
        source = self.source
        if source.listed is None:
            return procedure.trials or (DEFAULT_TRIALS if source.fresh_data else 1)
        spare = source.listed - source.held_back
        if (procedure.trials or 0) > spare:
            raise InputError(f"trials is {procedure.trials}, but the list has streams for {spare}.")
        return procedure.trials or spare

    def _note_differences(self) -> None:
        if self.source.fresh_data or len(self._draws) == 1:
            return
        drawn = ["the faults"] * bool(self.problem.faults) + ["the noise"] * bool(self._budget)
        if differences := self.source.differences + drawn:
            self.notes.append(
                f"Every trial has the same rows. Trials differ in {' and '.join(differences)}, so "
                "the intervals say nothing about other data."
            )
        else:
            self.notes.append("Nothing here is random, so the trials are all the same.")

    @property
    def runs(self) -> int:
        searched = sum(map(len, self._candidates.values())) * len(self._tuning)
        return searched + len(self.algorithms) * len(self._draws)

    def rows(self, runner: Runner) -> list[Entry]:
        searches = {label: self._search(runner, each) for label, each in self._candidates.items()}
        chosen = dict(self.algorithms)
        self._solved.clear()
        for label, search in searches.items():
            chosen[label] = chosen[label]._fixing(search.chosen)
            for name in filter(search.is_edge, search.chosen):
                flag = "--steps, or tune=[...]" if name == "step" else "--tune-over, or tune={...}"
                self.notes.append(
                    f"The best {name} for {label}, {search.chosen[name]:g}, is at an end of the "
                    f"search. A wider one ({flag}) may find a better."
                )
        trials = self._run(runner, self._draws, list(chosen.values()), self._cut, None)
        return [
            Entry(label, algorithm.spec, self.setting, tuple(own), searches.get(label))
            for (label, algorithm), own in zip(chosen.items(), trials, strict=True)
        ]

    def _search(
        self, runner: Runner, tried: Sequence[tuple[tuning.Choice, Algorithm]]
    ) -> tuning.Search:
        choices, algorithms = zip(*tried, strict=True)
        strict = {"regret": True, "stop_on_divergence": True, "test": None}
        if self._criterion.name != "dynamic":
            strict["path"] = None
        trials = self._run(runner, self._tuning, algorithms, 0, self._cut, **strict)
        criterion = self._criterion
        unmeasured = (t.status == "ok" and np.isnan(criterion.of(t)) for own in trials for t in own)
        if any(unmeasured):  # the loss differs from a regret by a constant, so it ranks alike
            criterion = CRITERIA["own-loss" if criterion.name == "uncoordinated" else "loss"]
            self.notes.append(f"Tuning had no comparator, so it used {criterion.title}.")
        scores = (tuning.score(each, criterion) for each in trials)
        fixed = algorithms[0]._fixed.get("schedule")
        decays = None if fixed == "constant" else fixed
        return tuning.Search(tuple(zip(choices, scores, strict=True)), decays)

    def _run(
        self,
        runner: Runner,
        draws: Sequence[Draw],
        algorithms: Sequence[Algorithm],
        start: int,
        stop: int | None,
        **changes: Any,
    ) -> list[list[Trial]]:
        """Where one data set is cut in two, these runs get its rounds from `start` to `stop`."""
        keywords, problem = self._keywords | changes, self.problem
        if isinstance(problem.path, np.ndarray):
            keywords["path"] = problem.path[start : stop or None]
        if not self._cut:
            return runner.run(
                self.source.open, draws, algorithms, keywords, self._large, self._solved
            )

        def window(draw: Draw) -> tuple[Stream, Network]:
            whole, network = self.source.open(draw)
            return tuning.Window(whole, start, stop or whole.rounds, problem.program.loss), network

        if limits := problem.constraints:
            keywords["constraints"] = dataclasses.replace(limits, skipped=start)
        return runner.run(window, draws, algorithms, keywords, self._large, self._solved)

    def described(self) -> dict[str, Any]:
        stream, program = self.problem.stream, self.problem.program
        options = stream.description.options
        return {
            "scenario": self.source.name or None,
            "target": options.target if options else None,
            "agents": self.network.agents,
            "rounds": stream.rounds - self._cut,
            "network": self.network.description,
            "loss": program.loss.spec,
            "domain": program.domain.spec,
            "constraints": "; ".join(limits.specs)
            if (limits := self.problem.constraints)
            else None,
            "faults": self.problem.faults.spec if self.problem.faults else None,
            **({"compress": self.problem.compress.spec} if self.problem.compress else {}),
            **({"privacy": self._budget.spec} if self._budget else {}),
            "trials": len(self._draws),
            "tuning_trials": len(self._tuning),
            "seed": self.problem.seed,
        }
