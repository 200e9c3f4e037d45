"""A comparison as plain values: what `saddlenet compare` runs, and what a TOML file holds."""

import dataclasses
import functools
import glob
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from saddlenet._algorithms import ALGORITHMS
from saddlenet._base.errors import InputError, unknown
from saddlenet._base.formats import Format, typed
from saddlenet._domains import DOMAINS
from saddlenet._experiments.case import Procedure
from saddlenet._experiments.compare import (
    DEFAULT_ALGORITHMS,
    Comparison,
    Progress,
    private_algorithms,
    run_comparison,
)
from saddlenet._experiments.criteria import as_criteria
from saddlenet._experiments.sweeps import INPUTS, is_private
from saddlenet._experiments.trials import Supply, as_topology
from saddlenet._experiments.tuning import as_grid
from saddlenet._losses import LOSSES
from saddlenet._measures.regret import names_minimisers
from saddlenet._networks import GENERATORS
from saddlenet._session.recipe import Recipe
from saddlenet._streams.scenarios import SCENARIOS


def _keep_to_constant_steps(values: dict[str, Any], _: object) -> None:
    """Version 1 knew no other schedule, and a saved experiment gives the same numbers again."""
    if values.get("tune") is True:
        values["tune"] = {"schedule": ["constant"]}


EXPERIMENT = Format("experiment", {2: [_keep_to_constant_steps], 3: []})  # 3 may have a test set


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    algorithms: Any = DEFAULT_ALGORITHMS  # specs, or a mapping from labels to specs
    trials: int | None = None
    tune: bool | list[float] | dict[str, Any] = False  # or steps, or values by parameter
    measure: str | list[str] = "regret"
    sweep: Mapping[str, Any] = field(default_factory=dict)

    @property
    def _compared(self) -> Any:
        private = is_private(self.recipe.privacy, self.sweep)
        default = self.algorithms is DEFAULT_ALGORITHMS
        classes = any(self.recipe.table.get(name) for name in ("positive", "negative", "classify"))
        loss = self.recipe.loss or ("logistic" if classes else None)
        return private_algorithms(loss) if private and default else self.algorithms

    def run(self, threads: int | None, progress: Progress) -> Comparison:
        tables: dict[Any, Any] = {}  # settings that leave the table alone share one reading of it

        def prepare(values: dict[str, Any]) -> tuple[Supply, dict[str, Any]]:
            opened = not is_private(values["privacy"], None)
            if opened and is_private(self.recipe.privacy, self.sweep):
                values["public_sample"] = None
            recipe = typed(self.recipe.to_json() | values, Recipe, "The sweep")
            keywords = {k: v for k, v in recipe.keywords().items() if k != "seed"}
            return _source(recipe, tables), keywords

        inputs = {name: getattr(self.recipe, name) for name in INPUTS}
        procedure = Procedure(
            self.trials, self.recipe.seed, as_grid(self.tune), as_criteria(self.measure)
        )
        return run_comparison(
            inputs, prepare, self._compared, self.sweep, procedure, threads, progress
        )

    def write(self, path: Path) -> None:
        """Relative names are given from the TOML file's folder, so that it runs from anywhere."""
        values = EXPERIMENT.stamped({"algorithms": self._compared, "trials": self.trials})
        values |= {"tune": self.tune, "measure": self.measure, **self.recipe.to_json()}
        values["sweep"] = dict(self.sweep) or None
        given = {name: value for name, value in values.items() if value is not None}

        def from_folder(name: str) -> str:
            return name if os.path.isabs(name) else os.path.relpath(name, path.parent.resolve())

        path.write_text(tomli_w.dumps(_with_paths(given, from_folder, Path())), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Experiment":
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from None
        except ValueError as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
        values = EXPERIMENT.upgraded({"version": EXPERIMENT.version, **values}, path)
        known = [*cls.__annotations__, *Recipe.__annotations__][1:]
        if stray := [name for name in values if name not in known]:
            raise unknown("setting of an experiment named", stray[0], known)
        if isinstance(values.get("files"), str):
            values["files"] = [values["files"]]
        own = {name: values.pop(name) for name in cls.__annotations__.keys() & values.keys()}
        sweep = own["sweep"] = _flat(typed(own.get("sweep", {}), dict[str, Any], f"{path}: sweep"))
        if not values.get("files") and isinstance(sweep.get("scenario"), list):
            values.setdefault("scenario", next(iter(sweep["scenario"]), None))
        if bool(values.get("files")) == bool(values.get("scenario")):
            raise InputError(f'{path} must give either files = [...] or scenario = "NAME".')
        values, own = (
            _with_paths(each, lambda name: str(path.parent / name), path.parent)
            for each in (typed(values, Recipe, path).to_json(), own)
        )
        values["files"] = [f for name in values.get("files", ()) for f in _matches(name)]
        return typed(own | {"recipe": values}, cls, path)


def _flat(sweep: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads the key faults.drop as a section."""
    flat: dict[str, Any] = {}
    for name, values in sweep.items():
        nested = isinstance(values, dict)
        flat |= {f"{name}.{key}": v for key, v in values.items()} if nested else {name: values}
    return flat


def _matches(name: str) -> list[str]:
    return [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]


def _with_paths(
    values: Mapping[str, Any], move: Callable[[str], str], base: Path
) -> dict[str, Any]:
    """`move` applied to each file's name. Specs name files too, where those exist in `base`."""
    built_in = {*ALGORITHMS, *LOSSES, *DOMAINS, *GENERATORS, *SCENARIOS}

    def spec(text: Any) -> Any:
        if isinstance(text, list | tuple):
            return [spec(each) for each in text]
        if isinstance(text, dict):
            return {label: spec(each) for label, each in text.items()}
        if not isinstance(text, str) or text.partition(":")[0].strip().lower() in built_in:
            return text
        head, colon, rest = text.partition(":")
        names = [name for name in (head, f"{head}.py") if (base / name).is_file()]
        return move(names[0]) + colon + rest if names else text

    moved = dict(values)
    for name in moved.keys() & {
        "algorithms",
        "constraints",
        "scenario",
        "network",
        "loss",
        "domain",
        "sweep",
    }:
        moved[name] = spec(moved[name])
    for name in moved.keys() & {"positions", "weights", "path", "test", "public_sample"}:
        moved[name] = moved[name] if names_minimisers(moved[name]) else move(moved[name])
    if files := moved.get("files"):
        moved["files"] = [move(name) for name in files]
    return moved


def _source(recipe: Recipe, tables: dict[Any, Any]) -> Supply:
    # Only a bare generator can be drawn anew, or have its places shuffled, for each trial.
    bare = as_topology(recipe.network) and not (
        recipe.positions or recipe.weights or recipe.largest_part
    )

    def at(seed: int) -> Recipe:
        return dataclasses.replace(recipe, seed=seed)

    if recipe.scenario:
        network = recipe.open()[1]
        return Supply(
            lambda seed: at(seed).open_scenario(network.agents),
            recipe.network if bare else network,
            recipe.seed,
            name=recipe.scenario,
        )
    if (key := (recipe.agents, recipe.loss, is_private(recipe.privacy, None))) not in tables:
        tables[key] = functools.lru_cache(2)(lambda seed: at(seed).open_table())
    table = tables[key](recipe.seed)
    graph = recipe.network if bare else recipe._network(sites=table.sites)
    dealt = recipe.agents is not None
    return Supply(tables[key] if dealt else table, graph, recipe.seed, same_rows=dealt)
