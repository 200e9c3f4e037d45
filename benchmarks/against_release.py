"""This tree beside the earlier releases, from the Git history, and `news=` beside none."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from against_numpy import METHODS, SIZES
from whole_commands import run
from work import duration, report, seconds

import saddlenet as sn

ROOT, RELEASES = Path(__file__).parents[1], {"0.1": "2ee8ba6", "0.2": "098ae62"}
BEIJING = ROOT.parent / "shared" / "data" / "beijing"
FILES = str(BEIJING / "PRSA_*.csv")
COLUMNS = {"site": "station", "time": "year,month,day,hour", "target": "PM2.5"}
COLUMNS["features"] = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
READING = f"""
import time, duckdb, saddlenet
saddlenet.Stream, saddlenet.run
began = time.perf_counter()
assert saddlenet.Stream.from_table({FILES!r}, **{COLUMNS}).census.rows_used == 383_589
print(time.perf_counter() - began)
"""
# For each line that it is sent, it prints the median time of a twentieth of a second of runs.
TIMER = """
import functools, json, sys
from work import Work, seconds
work_for = functools.lru_cache(1)(Work)
for line in sys.stdin:
    size, spec = json.loads(line)
    work = work_for(*size)
    work.ours(spec)
    print(*seconds(lambda: work.ours(spec), turns=1), flush=True)
"""


@contextmanager
def sources(*releases):
    """This tree's and the releases', and a folder to write in."""
    with tempfile.TemporaryDirectory() as folder:
        for release in releases:
            archive = subprocess.check_output(
                ["git", "-C", ROOT, "archive", RELEASES[release], "src"]
            )
            with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
                packed.extractall(f"{folder}/{release}", filter="data")
        yield [f"{ROOT}/src", *(f"{folder}/{release}/src" for release in releases)], folder


@contextmanager
def timers():
    """A function that times some work in this tree, 0.1 and 0.2. They take turns."""
    with sources(*RELEASES) as (trees, _), ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command, where = [sys.executable, "-c", TIMER], {"cwd": ROOT / "benchmarks", **pipes}
        processes = [
            stack.enter_context(
                subprocess.Popen(command, env=os.environ | {"PYTHONPATH": tree}, **where)
            )
            for tree in trees
        ]

        def once(process, size, spec):
            print(json.dumps([size, spec]), file=process.stdin)
            return float(process.stdout.readline())

        def timed(size, spec, turns=7):
            times = [[once(process, size, spec) for process in processes] for _ in range(turns)]
            return [statistics.median(each) for each in zip(*times, strict=True)]

        yield timed


def numpy_table():
    """The rows of the NumPy table: the faster release's time over ours (0.1, 0.2 / ours)"""
    with timers() as timed:
        for size in SIZES:
            for name, (spec, *_) in METHODS.items():
                ours, *theirs = timed(size, spec)
                detail = f"{', '.join(map(duration, theirs))} / {duration(ours)}"
                report(
                    f"{name}: {size[0]}, {size[1]:,} agents", detail, min(theirs) / ours, least=1
                )


def printed_by(program, source):
    environment = os.environ | {"PYTHONPATH": source}
    command = [sys.executable, "-c", program]
    return float(subprocess.check_output(command, cwd=ROOT / "benchmarks", env=environment))


def in_turn(what, timed, both, most, turns):
    times = [[timed(source) for source in both] for _ in range(1 + turns)]
    ours, theirs = map(statistics.median, zip(*times[1:], strict=True))  # the first compiles
    report(what, f"{duration(ours)} / {duration(theirs)}", ours / theirs, most=most)


def has_beijing():
    if not BEIJING.is_dir():
        print(f"  Skipped, since there is no {BEIJING}.")
    return BEIJING.is_dir()


def default():
    """The default at p = 10: our time over that of 0.2"""
    with timers() as timed:
        for size in (("cycle", 50, 1000), ("grid", 400, 300), ("random:p=0.2", 200, 150)):
            ours, _, theirs = timed(size, None, turns=3)
            detail = f"{duration(ours)} / {duration(theirs)}"
            report(f"{size[0]}, {size[1]} agents", detail, ours / theirs, most=1.1)


def beijing():
    """Beijing: our time over that of 0.2"""
    if not has_beijing():
        return
    flags = " ".join(f"--{name} {value}" for name, value in COLUMNS.items())
    with sources("0.2") as (both, folder):

        def whole(source):
            return run(f"{FILES} {flags} --out {folder}/out --force", PYTHONPATH=source)[0]

        in_turn("the whole run --out", whole, both, most=1.1, turns=5)
        in_turn("reading", partial(printed_by, READING), both, most=1.1, turns=5)


def news():
    """Beijing, no measures: the default's time over its time with news=0.003"""
    if not has_beijing():
        return
    stream = sn.Stream.from_table(FILES, **COLUMNS)
    algorithms = sn.AdaptiveSaddlePoint(), sn.AdaptiveSaddlePoint(news=0.003)
    runs = [partial(sn.run, stream, "cycle", each, regret=False) for each in algorithms]
    sent = " / ".join(f"{each().bytes_sent / 1e6:.0f} MB" for each in runs)
    always, sparing = seconds(*runs)
    report(sent, f"{duration(always)} / {duration(sparing)}", always / sparing, least=5)
