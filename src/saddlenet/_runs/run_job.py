"""A run, as the driver takes it: its checkpoint, its share for each rank, and its files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from saddlenet._algorithms.migration import is_version_1, upgrade_memory, upgraded_constants
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._engine.faulty_links import LOST
from saddlenet._engine.team import Team
from saddlenet._runs import outputs
from saddlenet._runs.driver import Job, Steps
from saddlenet._runs.folder import Folder
from saddlenet._session.problem import Problem
from saddlenet._session.recipe import Recipe
from saddlenet._session.result import Result
from saddlenet._session.session import Session
from saddlenet._session.simulation import OnPredictions
from saddlenet._streams.base import Stream

LOGGED_SAMPLES = 1_000_000  # a larger scenario keeps no predictions


def _with_the_default_redesigned(header: Header, arrays: Arrays) -> None:
    if not is_version_1(arrays, engine := "state.engine."):
        return
    degrees, loss = np.diff(arrays["network.indptr"]), header["recipe"]["loss"]
    header["constants"] = upgraded_constants(header["constants"], loss, len(degrees))
    told = upgrade_memory(arrays, engine, np.repeat(np.arange(len(degrees)), degrees))
    if (due := arrays.get(f"{engine}faults.due")) is not None:  # what was on its way is lost
        numbers = sum(values.shape[1] for values in (*told.values(), told["model"]))
        arrays[f"{engine}faults.due"] = np.full_like(due, LOST)
        arrays[f"{engine}faults.travelling"] = np.zeros((*due.shape, numbers))


def _with_the_predictor_in_the_task(header: Header, arrays: Arrays) -> None:
    for name in [name for name in arrays if name.startswith("state.engine.predictor.")]:
        arrays[name.replace("engine.predictor", "task")] = arrays.pop(name)


FORMAT = Format(
    "checkpoint", {2: [_with_the_default_redesigned], 3: [_with_the_predictor_in_the_task]}
)


@dataclass
class Finished:
    result: Result
    companions: dict[str, Result] = field(default_factory=dict)  # which its report sets beside it


@dataclass
class RunJob(Job[Finished]):
    recipe: Recipe
    problem: Problem
    state: Arrays = field(default_factory=dict)
    concluding = "Finding the best model in hindsight"
    writing = "Writing the results, and running the report's comparisons"

    @classmethod
    def reopen(cls, folder: Folder, new: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        for name in (
            name.replace("_", "-") for name, value in keywords.items() if value is not None
        ):
            raise InputError(f"A run keeps the settings that it began with. Leave out --{name}.")
        header, arrays = folder.load_checkpoint(FORMAT)
        state = under("state", arrays)
        opened = Recipe.reopen(header, arrays, int(state["engine.rounds"]), new)
        folder.rewind()
        return cls(*opened, state)

    def for_ranks(self) -> tuple[Header, Arrays, Stream | None]:
        header, arrays = self.recipe.stored(self.problem)
        common = {
            name: array
            for name, array in self.state.items()
            if not name.startswith(("engine.", "task.")) or name == "engine.rounds"
        }
        table = self.problem.stream if self.recipe.files else None  # a rank draws a scenario's own
        return header, arrays | prefixed("state", common), table

    @classmethod
    def on_rank(cls, header: Header, arrays: Arrays, share: Stream | None) -> Self:
        return cls(*Recipe.reopen(header, arrays, stream=share), under("state", arrays))

    def simulate(self, team: Team, threads: int | None, log: OnPredictions | None) -> Session:
        stream = self.problem.stream
        if not self.recipe.files and stream.rounds * stream.agents > LOGGED_SAMPLES:
            log = None
        self._session = Session(self.problem, team=team, threads=threads, on_predictions=log)
        return self._session

    def rehearse(self, until: int, every: int | None) -> Steps:
        from saddlenet._live.rehearsal import rehearse, require_rehearsable

        require_rehearsable(self._session)
        return rehearse(self._session, until, every)

    @property
    def settled(self) -> int:
        return self.problem.stream.rounds

    def checkpoint(self, folder: Folder | None) -> int:
        state = self._session.snapshot()
        if folder:
            header, arrays = self.recipe.stored(self.problem)
            folder.save_checkpoint(FORMAT, header, arrays | prefixed("state", state))
        return self._session.rounds

    def conclude(self, folder: Folder | None) -> Finished:
        return Finished(self._session.result())

    def write(self, finished: Finished, folder: Folder) -> None:
        result, alone = finished.result, self._session.team.size == 1
        with ThreadPoolExecutor(1) as pool:
            outputs.write_results(result, folder.path)  # first, since the report's runs can be long
            log = pool.submit(outputs.write_predictions, result, folder.path, folder.predictions)
            finished.companions = outputs.write_report(result, folder.path, alone)
            log.result()
