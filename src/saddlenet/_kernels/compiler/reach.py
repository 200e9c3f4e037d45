"""What a function's code refers to, outside itself."""

import dis
import functools
import random
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from saddlenet._base.errors import warn

# Numba has its own versions of these packages' functions.
_KNOWN_TO_NUMBA = {"numpy", "numba", "scipy", "llvmlite", *sys.stdlib_module_names}
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def is_ours_to_compile(thing: object) -> bool:
    if not isinstance(thing, FunctionType | ModuleType) or vars(thing).get("lowered") is True:
        return False
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    return module.partition(".")[0] not in _KNOWN_TO_NUMBA


@functools.cache
def dotted_names(code: CodeType) -> tuple[list[str], ...]:
    """Each global or enclosed variable that the code reads, with the attributes that follow it."""
    found: list[list[str]] = []
    name: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            found.append(name := [step.argval])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            name.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            name = []
    nested = (dotted_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return sum(nested, tuple(found))


def reached(function: FunctionType) -> Iterator[Any]:
    """The objects that the function names. Of a module, that is the attributes which it reads."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    for first, *attributes in dotted_names(function.__code__):
        thing = scope.get(first)
        for attribute in attributes:
            if isinstance(thing, ModuleType):
                thing = getattr(thing, attribute, None)
        yield thing


def warn_of_unseeded_draws(algorithm: Any) -> None:
    if not algorithm.__module__.startswith("saddlenet.") and _draws_unseeded(algorithm):
        warn(
            f"{algorithm.name} draws from np.random or random, which ignore the run's seed, so "
            "the run cannot be repeated or resumed exactly. Draw from me.random instead, as in "
            "me.random.normal() or me.random.laplace_vector()."
        )


@functools.cache
def _draws_unseeded(algorithm: Any) -> bool:
    waiting, seen = [algorithm.start, algorithm.send, algorithm.combine], set()
    while waiting:
        thing = waiting.pop()
        thing = getattr(thing, "py_func", thing) if callable(thing) else thing
        if thing is np.random or thing is random or thing is np.random.default_rng:
            return True
        if isinstance(getattr(thing, "__self__", thing), _GENERATORS):
            return True
        if isinstance(thing, FunctionType) and is_ours_to_compile(thing) and thing not in seen:
            seen.add(thing)
            waiting += reached(thing)
    return False
