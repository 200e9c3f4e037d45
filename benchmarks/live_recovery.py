"""Forecasting agents on the Beijing stations, through the mishaps of a network in the field.

    python benchmarks/live_recovery.py PATH/TO/beijing [--sites 4 --hours 400]

They meet a kill, a sentinel, a wrong year, a rotation, a partition, a stranger, a join and a leave.
Every process listens on loopback. It exits with 1 if a check fails.
"""

import argparse
import csv
import itertools
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import tomli_w
import zmq

TARGET, AHEAD = "PM2.5", ("1", "24")
TIME = ["year", "month", "day", "hour"]
TABLE = ["--site", "station", "--time", ",".join(TIME), "--target", TARGET]
TABLE += ["--ahead", ",".join(AHEAD)]
CYCLE = ["--network=cycle"]  # so that a partition and a leave cut real paths
COMMAND = [sys.executable, "-m", "saddlenet"]
PATIENCE = 900  # seconds for any one step
WITHIN = 1.02


def free_ports(count):
    """Below the range that outgoing connections take theirs from."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


class Relay:
    """Forwards a loopback port. While it is cut nothing passes, and nothing is closed."""

    def __init__(self, port, passes):
        self._target, self._passes = ("127.0.0.1", port), passes
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
            self._copy(near, far)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                self._passes.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


class Stations:
    """A cycle of agents, each following a file that grows. Two of its links run through relays."""

    def __init__(self, files, hours, folder, cleanup):
        self.folder, self._cleanup, self.processes = folder, cleanup, {}
        self.lines = {
            file.name.split("_")[2]: file.read_text().splitlines(keepends=True)[: hours + 1]
            for file in files
        }
        self.names, self.fed, self.passes = sorted(self.lines), 0, threading.Event()
        self.given = {name: [] for name in self.names}
        self.passes.set()
        self.spare_port = free_ports(len(files) + 1)
        for name, lines in self.lines.items():
            (folder / f"{name}.csv").write_text("".join(lines))
        (folder / "sample.csv").write_text("".join(self.lines[self.names[0]][:241]))
        self.deploy(self.names[:-1])
        west = self.members[: len(self.members) // 2]
        for name in self.members:
            config = self.config(name)
            for link in config["neighbours"]:
                if (name in west) != (link["site"] in west):
                    relay = Relay(int(link["address"].split(":")[1]), self.passes)
                    cleanup.callback(relay.close)
                    link["address"] = relay.address
            (self.home(name) / "agent.toml").write_text(tomli_w.dumps(config))

    def run(self, *words):
        done = subprocess.run([*COMMAND, *words], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def deploy(self, members):
        """Start the new sites and restart the changed ones, one at a time. Returns the changed."""
        before, self.members = {name: self.config(name) for name in self.processes}, members
        ports = {name: self.spare_port + 1 + self.names.index(name) for name in members}
        flags = [f"--address={name}=127.0.0.1:{port}" for name, port in ports.items()]
        flags += ["--privacy=off", *CYCLE]
        self.run("deploy", "sample.csv", *TABLE, *flags, "--deadline=2", "--out=sites", "--force")
        for name in [name for name in members if name not in before]:
            config = self.config(name) | {"checkpoint_every": 1.0, "start_deadline": PATIENCE}
            (self.home(name) / "agent.toml").write_text(tomli_w.dumps(config))
            if before:
                self.start(name)
        for name in [name for name in before if name not in members]:
            self.stop(name)
        changed = [name for name in members if name in before and self.config(name) != before[name]]
        for name in changed:
            self.stop(name)
            self.start(name)
            self.wait("a restart", lambda status: status["status"] == "running", [name])
        return changed

    def home(self, name):
        return self.folder / "sites" / name

    def config(self, name):
        return tomllib.loads((self.home(name) / "agent.toml").read_text())

    def start(self, name):
        with open(self.home(name) / "log", "a") as log:
            process = subprocess.Popen(
                [*COMMAND, "agent", self.home(name) / "agent.toml"], stderr=log
            )
        self.processes[name] = self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def stop(self, name):
        (process := self.processes.pop(name)).terminate()
        if process.wait(PATIENCE):
            raise RuntimeError(f"SIGTERM did not end {name} with status 0.")

    def spoil(self, name, column, text):
        """One cell, in the station's next row but ten that has a reading."""
        header, *rows = csv.reader(self.lines[name])
        hour = next(t for t in range(self.fed + 10, len(rows)) if "NA" not in rows[t])
        rows[hour][header.index(column)] = text
        self.lines[name][hour + 1] = ",".join(rows[hour]) + "\n"

    def feed(self, hour, files=None):
        for name in self.members:
            lines = self.lines[name]
            with open(self.home(name) / (files or {}).get(name, "rows.csv"), "a") as file:
                file.writelines(lines[:1] * (not file.tell()) + lines[self.fed + 1 : hour + 1])
            self.given[name] += lines[self.fed + 1 : hour + 1]
        self.fed = hour

    def rotate(self, name):
        """Its input, whose writer adds 20 rows to the old file, and its outputs."""
        for file in ("rows.csv", "state/predictions.csv", "state/backtest.csv"):
            (self.home(name) / file).rename(self.home(name) / f"{file}.1")
        (self.home(name) / "rows.csv").write_text(self.lines[name][0])
        time.sleep(0.5)
        self.feed(self.fed + 20, {name: "rows.csv.1"})

    def status(self, name):
        path = self.home(name) / "state" / "status.json"
        return json.loads(path.read_text()) if path.exists() else None

    def output(self, name, file):
        paths = sorted((self.home(name) / "state").glob(f"{file}*"), reverse=True)
        return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]

    def wait(self, what, holds, names=None):
        limit = time.monotonic() + PATIENCE
        while not all((s := self.status(n)) and holds(s) for n in names or self.processes):
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"{name} ended:\n{(self.home(name) / 'log').read_text()}")
            if time.monotonic() > limit:
                raise TimeoutError(what)
            time.sleep(0.05)

    def caught_up(self, names=None):
        self.wait(f"round {self.fed}", lambda status: status["rounds"] >= self.fed, names)

    def all_well(self):
        def well(status):
            return all(each["health"] in ("ok", "late") for each in status["neighbours"].values())

        self.wait("all neighbours heard", well)

    def start_stranger(self, posing_as):
        """A site's config with a key that nobody lists, and targets far too large."""
        home = self.home("stranger")
        shutil.copytree(self.home(posing_as), home, ignore=shutil.ignore_patterns("state", "log"))
        (home / "secret.key").write_bytes(zmq.curve_keypair()[1])
        header, *rows = csv.reader(self.lines[posing_as])
        for row in rows:
            row[header.index(TARGET)] = "100000"
        with open(home / "rows.csv", "w", newline="") as file:
            csv.writer(file).writerows([header, *rows[:500]])
        config = self.config("stranger") | {"listen": f"127.0.0.1:{self.spare_port}"}
        (home / "agent.toml").write_text(tomli_w.dumps(config | {"start_deadline": 0.1}))
        self.start("stranger")
        return [link["site"] for link in config["neighbours"]]


def put_through_faults(stations, hours, say):
    """Returns some checks, and what each station that was touched met."""
    names = stations.names
    victim, leaver, joiner = names[1], names[-2], names[-1]
    sensor, clock, rotated = names[3:9:2] if len(names) >= 10 else [victim] * 3
    stations.feed(hours // 10)
    for name in stations.members:
        stations.start(name)
    stations.caught_up()

    # The kill comes amid the rounds, so that some are lost with the process.
    written = stations.home(victim) / "state" / "predictions.csv"
    size = written.stat().st_size
    stations.feed(2 * hours // 10)
    stations.wait("more rows", lambda _: written.stat().st_size > 1.3 * size, [victim])
    stations.kill(victim)
    before = stations.output(victim, "backtest.csv")[:-1]
    say(f"Killed {victim}, with its checkpoint at round {stations.status(victim)['rounds']:,}.")
    stations.caught_up()
    stations.start(victim)
    stations.spoil(sensor, TARGET, "3.4028235e38")
    stations.feed(3 * hours // 10)
    stations.caught_up()
    say(f"Restarted it after round {2 * hours // 10:,}. {sensor} has read 3.4028235e38.")

    stations.spoil(clock, "year", "2031")
    stations.rotate(rotated)
    stations.feed(4 * hours // 10)
    stations.caught_up()
    say(f"{clock} has had a row of 2031, and the files of {rotated} are rotated.")

    stations.passes.clear()
    stations.feed(5 * hours // 10)
    stations.caught_up()
    stations.passes.set()
    stations.all_well()
    say(f"Cut the network in two until round {stations.fed:,}, and healed it.")

    addressed = stations.start_stranger(names[0])
    stations.feed(6 * hours // 10)
    stations.wait("the stranger", lambda status: "unlisted key" in status["dropped"], addressed)
    stations.stop("stranger")
    stations.caught_up()

    for members, event, tenths in (
        (names, f"{joiner} joined", 8),
        ([name for name in names if name != leaver], f"{leaver} left", 10),
    ):
        changed = stations.deploy(members)
        say(f"{event} after round {stations.fed:,}. Restarted {' and '.join(changed)}.")
        stations.caught_up()
        stations.all_well()
        stations.feed(tenths * hours // 10)
        stations.caught_up()
    for name in stations.members:
        stations.stop(name)
    after, heard = (
        stations.output(victim, "backtest.csv"),
        stations.status("stranger")["neighbours"],
    )
    checks = {
        "forecasts scored before the kill stand": after[: len(before)] == before,
        "the stranger heard nothing": all(each["round"] == 0 for each in heard.values()),
        "no clock moved": all(stations.status(name)["rounds"] == hours for name in members),
    }
    met = {sensor: "sentinel", clock: "wrong year", rotated: "rotation"}
    return checks, met | {victim: "kill", joiner: "join", leaver: "leave"}


def errors(lines, site):
    return {
        (line["ahead"], line["time"]): float(line["forecast"]) - float(line["actual"])
        for line in lines
        if line["site"] == site
    }


def judge(stations, met, say):
    """The undisturbed run is `saddlenet forecast`, which agents in lockstep equal."""
    files = [f"{name}.csv" for name in stations.names]
    stations.run("forecast", *files, *TABLE, *CYCLE, "--out=calm")
    calm = list(csv.DictReader((stations.folder / "calm/backtest.csv").read_text().splitlines()))
    say("\nsite           met         readings  learned  in memory  RMSE / undisturbed, by horizon")
    once, ratios = [], []
    for name in stations.names:
        status, rows = stations.status(name), [stations.lines[name][0], *stations.given[name]]
        rows = list(csv.DictReader(rows))
        sound = (row[TARGET] for row in rows if row["year"] != "2031")
        values = [value for value in sound if value not in ("NA", "3.4028235e38")]
        readings, flat = len(values), len(list(next(itertools.groupby(values))[1]))
        # The algorithm keeps its own mean of the samples a round, which no counter of ours feeds.
        # It has a made-up sample for each weight, and none until a series first moves.
        with np.load(stations.home(name) / "state" / "checkpoint.npz") as stored:
            absorbed = stored["ahead1.state.rate"].item() * status["rounds"]
            absorbed = round(absorbed) - stored["ahead1.state.x"].size + flat
        logged = [row["time"] for row in stations.output(name, "predictions.csv")]
        scored = stations.output(name, "backtest.csv")
        ours, theirs = errors(scored, name), errors(calm, name)
        once.append(
            sorted(logged) == sorted(" ".join(row[part] for part in TIME) for row in rows)
            and len(ours) == len(scored)
            and status["rows"]["learned"] == readings == absorbed
        )
        pairs = ([(e, theirs[key]) for key, e in ours.items() if key[0] == h] for h in AHEAD)
        own = [np.divide(*np.linalg.norm(each, axis=0)) for each in pairs]
        ratios += own * (name not in met)
        counts = f"{readings:8} {status['rows']['learned']:8} {absorbed:10}"
        say(f"{name:14} {met.get(name, ''):11} {counts}  {'  '.join(f'{r:.4f}' for r in own)}")
    return {
        "each row is logged, learned and scored once": all(once),
        f"untouched sites' RMSE is within {WITHIN - 1:.0%}": max(ratios) <= WITHIN,
    }


def recover(data, sites, hours, say=print):
    """Each check, and whether it held."""
    files = sorted(data.glob("PRSA_*.csv"))[:sites]
    if len(files) < sites:
        raise SystemExit(f"{data} has {len(files)} PRSA_*.csv files, and this needs {sites}.")
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        stations = Stations(files, hours, folder, cleanup)
        checks, met = put_through_faults(stations, hours, say)
        return checks | judge(stations, met, say)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the PRSA_*.csv files")
    parser.add_argument("--sites", type=int, default=6, choices=range(4, 13))
    parser.add_argument("--hours", type=int, default=1000, help="up to 35,064")
    arguments = parser.parse_args()
    began = time.monotonic()
    checks = recover(arguments.data, arguments.sites, arguments.hours)
    print(f"\nIt took {time.monotonic() - began:.0f} s.")
    for check, held in checks.items():
        print("ok    " if held else "FAILED", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
