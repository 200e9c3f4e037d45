"""A nightly `resume` with one new day on Beijing, at one and at ten times the history.

    python benchmarks/nightly.py DATA [--quick]

DATA holds the folder `beijing`. The longer history repeats its four years. Each command is timed
from outside, start-up and report included. --quick takes the last 146 days, and ten of those.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from whole_commands import TIMER

FLAGS = "--site station --time time --target PM2.5 --ahead 1,24"


def timed(line):
    """Seconds, and peak megabytes."""
    command = [sys.executable, "-c", TIMER, sys.executable, "-m", "saddlenet", *line.split()]
    seconds, peak = map(float, subprocess.check_output(command).split())
    return seconds, peak / 1e6


def write(stations, times, folder):
    """All but the last day in history.csv, and that day in night.csv."""
    hours = times * len(next(iter(stations.values())))
    labels = np.datetime_as_string(np.datetime64("2017-03-01T00:00") - np.arange(hours, 0, -1) * 60)
    for name, span in ("history", slice(-24)), ("night", slice(-24, None)):
        with open(folder / f"{name}.csv", "w") as file:
            file.write("station,time,PM2.5\n")
            for station, readings in stations.items():
                rows = zip(labels[span], (readings * times)[span], strict=True)
                file.writelines(f"{station},{time},{reading}\n" for time, reading in rows)


def main(data, quick=None):
    stations = {}
    for path in sorted(Path(data, "beijing").glob("PRSA*.csv")):
        lines = path.read_text().splitlines()[-3504 if quick else 1 :]
        stations[path.stem.split("_")[2]] = [line.split(",")[5] for line in lines]
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            write(stations, times, folder := Path(name))
            first = f"forecast {folder}/history.csv {FLAGS} --out {folder}/out --force"
            if times == 1:
                timed(f"{first} --stop-after 48")  # it compiles
            whole, whole_peak = timed(first)
            night, night_peak = timed(f"resume {folder}/out {folder}/night.csv")
            kept = sum(path.stat().st_size for path in folder.glob("out/readings/*"))
            states = sum(path.stat().st_size for path in folder.glob("out/checkpoints/*"))
            states += (folder / "out/checkpoint.npz").stat().st_size
        print(
            f"{times:>2} x history: whole run {whole:.1f} s and {whole_peak:.0f} MB; resume "
            f"{night:.1f} s ({night / whole:.2f} of it) and {night_peak:.0f} MB; "
            f"readings {kept / 1e6:.1f} MB, checkpoints {states / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
