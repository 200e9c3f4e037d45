"""A sweep: every combination of some settings' values."""

import functools
import inspect
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import InputError, unknown
from saddlenet._base.specs import build, number_or_text
from saddlenet._domains.constraints import Linear
from saddlenet._privacy import as_budget

INPUTS = (
    "agents",
    "rounds",
    "horizon",
    "constraints",
    "network",
    "scenario",
    "loss",
    "domain",
    "faults",
    "compress",
    "privacy",
)
_WITH_PARAMETERS = INPUTS[4:]
_OPTIONAL = ("faults", "domain", "compress", "privacy")
_HEADLESS = ("faults", "privacy")  # their specs are parameters alone
MAX_SETTINGS = 1000


def settings_of(sweep: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    if not isinstance(sweep or {}, Mapping):
        raise InputError(f"sweep is {sweep!r}, but it must name lists: {{'agents': [10, 50]}}.")
    lists = {name: values_of(f"sweep over {name}", each) for name, each in (sweep or {}).items()}
    if (count := math.prod(map(len, lists.values()))) > MAX_SETTINGS:
        raise InputError(f"The sweep has {count:,} settings, past the limit of {MAX_SETTINGS:,}.")
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


def is_private(privacy: str | None, sweep: object) -> bool:
    """Whether a comparison has a privacy budget at any of its settings."""
    swept = isinstance(sweep, Mapping) and any(name.startswith("privacy") for name in sweep)
    return bool(as_budget(privacy)) or swept


def values_of(role: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = [v.item() if isinstance(v, np.generic) else v for v in given] if several else []
    if not values or len(set(map(shown, values))) < len(values):
        raise InputError(f"The {role} is {given!r}, but it must be a list of different values.")
    return values


def shown(value: object) -> float | str:
    """A swept value as tables hold it: a number, or text."""
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, Linear):
        return " ".join(f"{k}={np.squeeze(getattr(value, k))}" for k in ("weights", "limit"))
    if inspect.isfunction(value) and value.__name__.isidentifier():
        return value.__name__
    return "none" if value is None else getattr(value, "spec", None) or str(value)


def applied(
    setting: Mapping[str, Any], inputs: Mapping[str, Any], algorithms: Mapping[str, Algorithm]
) -> tuple[dict[str, Any], dict[str, Algorithm]]:
    """The inputs and algorithms at one setting. Whole inputs are set before their parameters."""
    inputs, algorithms = dict(inputs), dict(algorithms)
    for name, value in sorted(setting.items(), key=lambda item: item[0] not in INPUTS):
        owner, dot, parameter = name.replace("-", "_").partition(".")
        if name in INPUTS:
            inputs[name] = None if name in _OPTIONAL and value == "none" else value
        elif dot and owner in _WITH_PARAMETERS:
            inputs[owner] = _with_parameter(owner, inputs.get(owner), parameter, value)
        else:
            algorithms = _with_algorithm_parameter(algorithms, name.replace("-", "_"), value)
    return inputs, algorithms


def _with_parameter(owner: str, given: object, parameter: str, value: object) -> object:
    if owner == "scenario" and callable(given):
        return functools.partial(given, **{parameter: value})
    spec = getattr(given, "spec", given) or {"faults": "", "privacy": "", "loss": "squared"}.get(
        owner
    )
    if not isinstance(spec, str):
        raise InputError(f"To sweep over {owner}.{parameter}, give the {owner} by its name.")
    head, _, options = ("", "", spec) if owner in _HEADLESS else spec.partition(":")
    kept = [
        each for each in options.split(",") if each.partition("=")[0].strip() not in ("", parameter)
    ]
    return (f"{head}:" if head else "") + ",".join([*kept, f"{parameter}={value}"])


def _with_algorithm_parameter(
    algorithms: Mapping[str, Algorithm], name: str, value: object
) -> dict[str, Algorithm]:
    """Set in every algorithm that has it. The others stay as they are, for reference."""
    known = {key: None for algorithm in algorithms.values() for key in algorithm.parameters}
    if name not in known:
        raise unknown("setting to sweep over named", name, [*INPUTS, *known])
    changed = dict(algorithms)
    for label, algorithm in algorithms.items():
        if name in algorithm.parameters:
            typed = typed_parameter(algorithm, name, value)
            changed[label] = algorithm._fixing({name: typed})
    return changed


def typed_parameter(algorithm: Algorithm, name: str, value: object) -> object:
    """`value` as a spec string would give it, checked."""
    return build(type(algorithm), f"{name}={value}").parameters[name]


def read_sweep(text: str, flag: str = "--sweep") -> tuple[str, list[Any]]:
    """NAME=A,B,C as typed on the command line. Semicolons part values that hold commas."""
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"{flag} is {text!r}, but it must be NAME=VALUES, as in step=0.01,0.1.")
    parts = values.split(";" if ";" in values else ",")
    return name.strip(), [number_or_text(part.strip()) for part in parts if part.strip()]
