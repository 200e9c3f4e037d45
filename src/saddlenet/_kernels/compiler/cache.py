"""Compiles plain functions, and keeps the machine code on disk without its ever going stale.

Numba checks only the file of the outermost function. So the outermost function is named after a
digest of all the code and constants that it can reach, and a change to any of them is a new
name. What cannot be fingerprinted is compiled anew in each process. No trouble with the disk
stops a run.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from saddlenet._base.errors import InputError, warn
from saddlenet._base.locks import locked
from saddlenet._kernels.compiler.arrays import GlobalMatrix
from saddlenet._kernels.compiler.emit import (
    Context,
    Signature,
)
from saddlenet._kernels.compiler.fingerprint import UNSURE, digest, is_ours_to_compile, names_in
from saddlenet._kernels.compiler.pipeline import EntryCompiler, HelperCompiler

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Cached helpers are loaded under this module's name (see `_adopted`), so it is part of the digest.
_TOOLS = (sys.version, numba.__version__, np.__version__, str(_OPTIONS), __name__)
_inner: dict[str, Any] = {}


def outer(function: Callable[..., Any], *reaches: object, **bound: object) -> Any:
    """An entry point, cached on disk. `reaches` is what it uses through its new globals `bound`."""
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but saddlenet needs Numba's compiler. Unset it. To debug a "
            "class of your own as plain Python, give it `compiled = False`."
        )
    reaches = (function.__module__, list(bound.items()), *reaches)  # loading imports that module
    name = f"{function.__name__}_{digest(function, _TOOLS, *reaches)}"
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
                boundscheck=not function.__module__.startswith("saddlenet."),
                **_OPTIONS,
            )(_adopted(_clone(function, function.__name__, {})))
        return _inner[key]


def any_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let the compiler reorder this helper's sums, which it must do to use SIMD on them."""
    function.fastmath = {"reassoc", "contract", "nsz"}  # type: ignore[attr-defined]
    return function


def _clone(function: Any, name: str, bound: dict[str, object]) -> Any:
    """A copy of `function` that sees compiled versions of its helpers."""
    names = names_in(function.__code__)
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
    if type(thing) is np.ndarray and thing.ndim == 2 and thing.dtype == np.float64:
        return np.ascontiguousarray(thing).view(GlobalMatrix)
    if not is_ours_to_compile(thing):
        return thing
    if isinstance(thing, FunctionType):
        return inner(thing)
    module = ModuleType(thing.__name__)
    vars(module).update(_compiled_scope(vars(thing), names))
    return module


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """An entry point that takes arrays and numbers alone, or named tuples of them."""
    return outer(function, repr(function.__annotations__))  # loading imports those tuples' classes


def kept(function: Any, jit: Callable[..., Any]) -> Any:
    """`jit(function)`, cached if it can be. The function's name must change with its content."""
    try:
        # Numba files code under its source's path. This one is the same for every install.
        source = str(_source_file(numba.config.CACHE_DIR))
        function.__code__ = function.__code__.replace(co_filename=source, co_firstlineno=1)
        dispatcher = jit(function, cache=True)
        seal = Path(dispatcher.stats.cache_path, f"{function.__name__}.seal")
        with locked(seal):
            if seal.read_bytes() != _checksum(seal):  # damaged machine code can crash its loader
                for path in _files(seal):
                    path.unlink()
    except (OSError, RuntimeError):
        _warn_once()
        return jit(function)
    load_or_compile = dispatcher.compile

    def one_process_at_a_time(signature: Signature) -> Any:
        try:
            with global_compiler_lock, locked(seal):
                misses = dispatcher.stats.cache_misses.total()
                load_or_compile(signature)
                if dispatcher.stats.cache_misses.total() > misses:
                    seal.write_bytes(_checksum(seal))
        except OSError:
            _warn_once()
        return load_or_compile(signature)

    dispatcher.compile = one_process_at_a_time  # so that ranks wait, and then load
    with suppress(AttributeError):
        load_without_compiler(dispatcher)
    return dispatcher


def load_without_compiler(dispatcher: Any) -> None:
    """Spare a load the import of Numba's whole compiler, which is half of a small run's time.

    Numba has no public way to do this. Where its private one has gone, loading is only slower.
    """
    load = dispatcher._cache._load_overload

    def load_overload(signature: Signature, context: Context) -> Any:
        rtsys.initialize(context)
        return load(signature, context)

    dispatcher._cache.load_overload = load_overload


@functools.cache
def _source_file(chosen: str) -> Path:
    """An empty file in the first folder that we can write to. Each user has a cache apart."""
    user = "" if sys.platform == "win32" else f"-{os.getuid()}"
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in filter(None, (chosen, str(Path(__file__).with_name("__pycache__")), personal)):
        source = Path(root, f"saddlenet{user}", "kernel.py").absolute()
        with suppress(OSError):
            source.parent.mkdir(0o700, parents=True, exist_ok=True)
            source.open("a").close()
            return source
    raise PermissionError


def _files(seal: Path) -> list[Path]:
    names = sorted(os.listdir(seal.parent))
    return [seal.with_name(name) for name in names if name.startswith(f"kernel.{seal.stem}-")]


def _checksum(seal: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in _files(seal))).digest()


@functools.cache
def _warn_once() -> None:
    warn(
        "Compiled code cannot be saved, so each run will spend some seconds compiling. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )
