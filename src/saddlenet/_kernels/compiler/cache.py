"""Compiles plain functions, and keeps the machine code on disk without its ever going stale.

Numba checks only the file of the outermost function. So the outermost function is named after a
digest of all the code and constants that it can reach, and a change to any of them is a new
name. What cannot be fingerprinted is compiled anew in each process.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from saddlenet._kernels.compiler.disk import kept
from saddlenet._kernels.compiler.fingerprint import UNSURE, digest
from saddlenet._kernels.compiler.pipeline import EntryCompiler, HelperCompiler
from saddlenet._kernels.compiler.reach import is_ours_to_compile

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Cached helpers are loaded under this module's name (see `_adopted`), so it is part of the digest.
_TOOLS = (sys.version, numba.__version__, np.__version__, str(_OPTIONS), __name__)
_inner: dict[str, Any] = {}


def outer(function: Callable[..., Any], *reaches: object, **bound: object) -> Any:
    """An entry point, cached on disk. `reaches` is what it uses through its new globals `bound`."""
    name = f"{function.__name__}_{digest(function, _TOOLS, list(bound.items()), *reaches)}"
    jit = functools.partial(numba.njit, nogil=True, pipeline_class=EntryCompiler, **_OPTIONS)
    clone = _clone(function, name, bound)
    return jit(clone) if UNSURE in name else kept(clone, jit)


def prepare_for(kinds: Iterable[type]) -> None:
    """Load the rest of Numba if any of these classes is a user's, whose code may link to it.

    Our own kernels load from the disk without it, which halves the time of a small run.
    """
    if not all(kind.__module__.startswith("saddlenet.") for kind in kinds):
        with global_compiler_lock:
            cpu_target.target_context.refresh()


def inner(function: Callable[..., Any]) -> Any:
    """A function for compiled code to call. It is inlined, as are the helpers that it names."""
    key = digest(function)
    with global_compiler_lock:
        if key not in _inner:
            _inner[key] = function  # a function that calls itself meets this, and Numba says so
            _inner[key] = numba.njit(
                forceinline=True,
                no_cpython_wrapper=True,
                pipeline_class=HelperCompiler,
                fastmath=getattr(function, "fastmath", False),
                **_OPTIONS,
            )(_adopted(_clone(function, function.__name__, {})))
        return _inner[key]


def any_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let the compiler reorder this helper's sums, which it must do to use SIMD on them."""
    function.fastmath = {"reassoc", "contract", "nsz"}  # type: ignore[attr-defined]
    return function


def _names(code: CodeType) -> tuple[str, ...]:
    nested = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return (*code.co_names, *nested)


def _clone(function: Any, name: str, bound: dict[str, object]) -> Any:
    """A copy of `function` that sees compiled versions of its helpers."""
    names = _names(function.__code__)
    scope = _compiled_scope(function.__globals__, names) | bound
    cells = [CellType(_compiled(cell.cell_contents, names)) for cell in function.__closure__ or ()]
    clone = FunctionType(function.__code__, scope, name, function.__defaults__, tuple(cells))
    clone.__qualname__ = name
    return clone


def _adopted(clone: Any) -> Any:
    """Loading cached code imports each function's module, and a user's may be gone by then."""
    clone.__qualname__, clone.__module__ = f"{clone.__module__}.{clone.__name__}", __name__
    return clone


def _compiled_scope(scope: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return scope | {
        name: _compiled(scope[name], tuple(n for n in names if n != name))
        for name in names
        if name in scope
    }


def _compiled(thing: Any, names: tuple[str, ...]) -> Any:
    if not is_ours_to_compile(thing):
        return thing
    if isinstance(thing, FunctionType):
        return inner(thing)
    module = ModuleType(thing.__name__)
    vars(module).update(_compiled_scope(vars(thing), names))
    return module


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """An entry point that takes arrays and numbers alone."""
    return outer(function)
