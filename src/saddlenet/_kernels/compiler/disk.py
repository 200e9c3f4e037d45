"""Keeps machine code in Numba's cache. No trouble with the cache stops a run."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from saddlenet._base.errors import warn
from saddlenet._base.locks import locked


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

    def one_process_at_a_time(signature: Any) -> Any:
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

    def load_overload(signature: Any, context: Any) -> Any:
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
