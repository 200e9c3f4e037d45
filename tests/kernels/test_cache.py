"""The disk cache, seen from fresh processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import saddlenet as sn
from saddlenet._kernels.compiler import cache as caching
from saddlenet._kernels.compiler.cache import outer
from saddlenet._kernels.compiler.entry import announced
from saddlenet._kernels.compiler.pipeline import InlinedLibrary

ALGORITHM = """
import saddlenet as sn
from amounts import amount

class Fill(sn.Algorithm):
    @staticmethod
    def combine(me):
        me.x = amount()
"""


def python(*arguments, folder=None):
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_second_process_compiles_nothing(tmp_path):
    command = ["-m", "saddlenet", "run", "--scenario", "sensors", "--faults", "drop=0.1"]
    python(*command)
    second = python(*command)
    log = second.stdout
    assert "Compiling" not in second.stderr
    assert "data loaded" in log
    assert "saved" not in log


def test_a_change_to_a_helper_in_another_file_is_never_stale(tmp_path):
    (tmp_path / "mine.py").write_text(ALGORITHM)
    command = "-m saddlenet run --scenario sensors --rounds 2 --no-regret --json"
    for amount in (1.5, 2.5):
        (tmp_path / "amounts.py").write_text(f"def amount():\n    return {amount}\n")
        log = python(*command.split(), "--algorithm", "mine:Fill", folder=tmp_path).stdout
        assert json.loads(log.splitlines()[-1])["models"]["0"]["coefficients"]["x1"] == amount


def test_cached_code_does_not_need_the_module_that_it_came_from(tmp_path):
    source = ALGORITHM.replace("from amounts import amount", "def amount():\n    return 3.5")
    source += "print(sn.run(sn.Stream.scenario('sensors', rounds=2), 'cycle', Fill()).models[0, 0])"
    (tmp_path / "mine.py").write_text(source)
    for module in ("first", "second"):
        run = f"exec(open('mine.py').read(), {{'__name__': {module!r}}})"
        assert python("-c", run, folder=tmp_path).stdout.splitlines()[-1] == "3.5"


def test_help_does_not_import_numba():
    for command in ([], ["run"]):
        imports = python("-X", "importtime", "-m", "saddlenet", *command, "--help").stderr
        assert "typer" in imports
        assert "numba" not in imports


def test_other_numba_code_may_run_first(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import numba, numpy as np, saddlenet as sn
numba.njit(lambda x: np.zeros_like(x))(np.ones(2))
print(sn.run(sn.Stream.scenario("sensors", agents=3), "path", "saddle-point", regret=False).status)
"""
    done = python("-c", script)
    assert done.stdout.endswith("ok\n")
    assert done.stderr.count("Compiling saddle-point for p = 10.") == 1


def double(x):
    return 2 * x


@numba.vectorize
def halve(x):
    return x / 2


def through_a_ufunc(x):
    return halve(x)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    caching._warn_once.cache_clear()
    return tmp_path


def compiles(function=double):
    kernel = outer(function)
    assert kernel(3.0) == function(3.0)
    return not kernel.stats.cache_hits


def test_what_cannot_be_fingerprinted_is_not_cached(cache):
    assert compiles(through_a_ufunc)
    assert not list(cache.rglob("*.nbc"))


@pytest.mark.parametrize("suffix", ["nbc", "nbi", "seal"])
def test_a_damaged_file_is_compiled_again(cache, suffix):
    assert compiles()
    (path,) = cache.rglob(f"*.{suffix}")
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 3].ljust(len(whole), b"\1")):
        path.write_bytes(damaged)
        assert compiles()
        assert not compiles()


def test_two_users_keep_their_kernels_apart(cache, monkeypatch):
    assert compiles()
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    caching._source_file.cache_clear()
    assert compiles()
    assert len({path.parent for path in cache.rglob("*.nbc")}) == 2


@pytest.mark.parametrize(
    ("owner", "step"), [(Path, "mkdir"), (Path, "read_bytes"), (os, "replace")]
)
def test_a_cache_that_cannot_be_used_is_named_and_done_without(cache, monkeypatch, owner, step):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(owner, step, refuse)
    with pytest.warns(sn.SaddlenetWarning, match="NUMBA_CACHE_DIR"):
        assert compiles()


def test_the_notice_promises_a_cache_only_where_there_is_one(cache, capsys, monkeypatch):
    monkeypatch.setattr(sys, "__stderr__", sys.stderr)
    for kernel in (outer(double), numba.njit(double), outer(through_a_ufunc)):
        with announced("it", kernel):
            kernel(1.0)
    cached, unsaved, unsure = capsys.readouterr().err.splitlines()
    assert cached == "Compiling it. Later runs will not need to."
    assert unsaved == "Compiling it."
    assert unsure.startswith("Compiling it. Every run will")


def test_numba_still_has_the_private_loader():
    """If this fails, all still works, but starts more slowly. Mend load_without_compiler."""
    caching.load_without_compiler(numba.njit(cache=True)(double))


def test_numba_still_has_the_private_steps_that_a_helper_skips():
    """If this fails, all still works, but compiles more slowly. Mend inlined.py."""
    overridden = [name for name in vars(InlinedLibrary) if name.endswith("_module")]
    assert len(overridden) == 2
    assert all(hasattr(InlinedLibrary.__base__, name) for name in overridden)
