"""What a function's code reaches outside itself, and a digest of it all.

The digest names the function's machine code on disk. The same walk tells what an algorithm uses.
"""

import builtins
import cmath
import dis
import enum
import functools
import hashlib
import math
import operator
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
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


def _within_reach(algorithm: type) -> Iterator[object]:
    """Its steps, the helpers that they call, and every other object that those name."""
    waiting = [getattr(algorithm, step) for step in ("start", "send", "combine")]
    seen = set()
    while waiting:
        thing = waiting.pop()
        yield (thing := getattr(thing, "py_func", thing) if callable(thing) else thing)
        if isinstance(thing, FunctionType) and is_ours_to_compile(thing) and thing not in seen:
            seen.add(thing)
            waiting += reached(thing)


@functools.cache
def _draws_unseeded(algorithm: type) -> bool:
    return any(
        any(thing is source for source in (np.random, random, np.random.default_rng))
        or isinstance(getattr(thing, "__self__", thing), _GENERATORS)
        for thing in _within_reach(algorithm)
    )


@functools.cache
def names_in_steps(algorithm: type) -> frozenset[str]:
    """The attributes and globals that an algorithm's code mentions."""
    functions = (thing for thing in _within_reach(algorithm) if isinstance(thing, FunctionType))
    return frozenset(name for function in functions for name in names_in(function.__code__))


def names_in(code: CodeType) -> tuple[str, ...]:
    nested = (name for c in code.co_consts if isinstance(c, CodeType) for name in names_in(c))
    return (*code.co_names, *nested)


UNSURE = "unsure_"  # begins the digest of whatever reaches an object that cannot be described
# Numba has its own versions of what these hold, so a name says all.
_BUILT_IN = (builtins, cmath, math, operator, random, np, np.linalg, np.random, numba)


def digest(*things: object) -> str:
    pieces = "\0".join(_describe(things, set()))
    return UNSURE * (UNSURE in pieces) + hashlib.sha256(pieces.encode()).hexdigest()[:20]


def _is_built_in(thing: Any) -> bool:
    name = str(getattr(thing, "__name__", ""))
    return any(thing is home or vars(home).get(name, home) is thing for home in _BUILT_IN)


@functools.cache
def own_sources() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _describe(thing: Any, seen: set[int]) -> Iterator[str]:
    """Everything about `thing` that could change the code compiled from it."""
    parts: Any = ()
    if isinstance(thing, enum.Enum):
        parts = thing.name, type(thing)
    elif isinstance(thing, enum.EnumType):
        members: Any = thing.__members__
        parts = issubclass(thing, int), [(name, each.value) for name, each in members.items()]
    elif isinstance(thing, np.ndarray | np.generic):
        yield f"{thing.dtype} {thing.shape} {hashlib.sha256(thing.tobytes()).hexdigest()}"
    elif isinstance(thing, str | bytes | int | float | complex | slice | np.dtype | None):
        yield repr(thing)
    elif isinstance(thing, tuple | list):
        yield f"{len(thing)} {getattr(thing, '_fields', '')}"
        parts = thing
    elif isinstance(thing, frozenset):
        parts = sorted(thing, key=repr)
    elif isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_exceptiontable.hex()} {thing.co_argcount}"
        parts = thing.co_names, thing.co_varnames, thing.co_consts
    elif _is_built_in(thing):
        yield f"{getattr(thing, '__module__', '')} {thing.__name__}"
    elif isinstance(thing, FunctionType):
        yield f"{thing.__qualname__} {sorted(getattr(thing, 'fastmath', ()))}"
        if id(thing) not in seen:
            seen.add(id(thing))
            defaults = thing.__defaults__, list((thing.__kwdefaults__ or {}).items())
            parts = thing.__code__, defaults, list(reached(thing))
    elif isinstance(thing, type) and issubclass(thing, tuple) and hasattr(thing, "_fields"):
        parts = thing._fields, thing.__new__.__defaults__
    elif isinstance(thing, type) and issubclass(thing, Exception):
        yield f"{thing.__module__} {thing.__qualname__}"
    elif callable(thing) and str(getattr(thing, "__module__", "")).startswith("saddlenet._kernels"):
        yield f"{thing.__name__} {own_sources()}"  # one of our extensions of the compiler
    else:
        yield f"{UNSURE}{id(thing)}"
    for part in parts:
        yield from _describe(part, seen)
