"""A digest of all the code and constants that a function can reach."""

import builtins
import cmath
import enum
import functools
import hashlib
import math
import operator
import random
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numba
import numpy as np

from saddlenet._kernels.compiler.reach import reached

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
