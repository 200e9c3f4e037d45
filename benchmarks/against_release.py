"""This tree beside release 0.1, which is taken from the Git history, and `news=` beside none."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from whole_commands import run
from work import duration, report, seconds

import saddlenet as sn

ROOT, RELEASE = Path(__file__).parents[1], "2ee8ba6"
BEIJING = ROOT.parent / "shared" / "data" / "beijing"
FILES = str(BEIJING / "PRSA_*.csv")
COLUMNS = {"site": "station", "time": "year,month,day,hour", "target": "PM2.5"}
COLUMNS["features"] = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
READING = f"""
import time, duckdb, saddlenet._data.files
began = time.perf_counter()
assert saddlenet.Stream.from_table({FILES!r}, **{COLUMNS}).census.rows_used == 383_589
print(time.perf_counter() - began)
"""
LEARNING = """
from work import Work, seconds
work = Work({!r}, {}, {})
work.ours(None)
print(*seconds(lambda: work.ours(None), turns=3))
"""


@contextmanager
def sources():
    """This tree's and the release's, and a folder to write in."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "src"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            packed.extractall(folder, filter="data")
        yield (f"{ROOT}/src", f"{folder}/src"), folder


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
    """The default at p = 10: our time over the release's"""
    with sources() as (both, _):
        for size in (("cycle", 50, 1000), ("grid", 400, 300), ("random:p=0.2", 200, 150)):
            learning = partial(printed_by, LEARNING.format(*size))
            in_turn(f"{size[0]}, {size[1]} agents", learning, both, most=2, turns=3)


def beijing():
    """Beijing: our time over the release's"""
    if not has_beijing():
        return
    flags = " ".join(f"--{name} {value}" for name, value in COLUMNS.items())
    with sources() as (both, folder):

        def whole(source):
            return run(f"{FILES} {flags} --out {folder}/out --force", PYTHONPATH=source)[0]

        in_turn("the whole run --out", whole, both, most=0.667, turns=5)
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
