"""A network with the defaults of `deploy`, fed over HTTP while its agents are killed.

Each site's client posts its rows in small batches, and sends a batch again until it is answered. It
also sends one in ten twice. Meanwhile agents are killed at random and started again. At the end one
of them, with 1,024 files allowed, gets 1,030 idle connections on each of its ports and a time with
400,000 spaces. It exits with 1 unless every acknowledged row was learned once.
"""

import argparse
import csv
import http.client
import json
import random
import resource
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from live_recovery import COMMAND, free_ports

KINDS = {
    "timed": ["--time", "time", "--features", "u,v"],
    "untimed": ["--features", "u,v"],
    "forecast": ["--time", "time", "--ahead", "1,2"],
}
FILES, IDLE, PATIENCE = 1024, 1030, 300


def rows_of(site, count):
    u, v, noise = np.random.default_rng(list(site.encode())).normal(size=(3, count))
    columns = zip(50 + 10 * u, v, 100 + 30 * u - 20 * v + noise, strict=True)
    times = (datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(count))
    return [
        {"site": site, "time": at.isoformat(), "u": u, "v": v, "y": y}
        for at, (u, v, y) in zip(times, columns, strict=True)
    ]


class Site:
    def __init__(self, folder, port):
        self.folder, self.port, self.resent = folder, port, 0
        self.start()

    def start(self, *flags):
        command = [*COMMAND, "agent", self.folder / "agent.toml"]
        limited = ["sh", "-c", f'ulimit -n {FILES}; exec "$@"', "sh", *command]
        with open(self.folder / "log", "a") as log:
            flags = flags or ("--http", str(self.port))
            self.process = subprocess.Popen([*limited, *flags], stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, route, body=None):
        """Again and again, until it is answered."""
        limit = time.monotonic() + PATIENCE
        while time.monotonic() < limit:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
            with suppress(OSError, http.client.HTTPException), closing(connection):
                connection.request("POST" if body else "GET", route, body and json.dumps(body))
                answer = connection.getresponse()
                return answer.status, json.loads(answer.read())
            time.sleep(0.1)
        raise SystemExit(f"{self.folder.name} is gone:\n{(self.folder / 'log').read_text()}")

    def feed(self, rows, pause):
        rng, at = random.Random(self.folder.name), 0
        while batch := rows[at : at + rng.randint(1, 20)]:
            for _ in range(1 + (rng.random() < 0.1)):
                status, answer = self.ask("/rows", batch)
                assert status == 200, answer
                self.resent += answer["repeated"]
            at += len(batch)
            time.sleep(pause)


def crowd(site, rows):
    """Returns the seconds that a post took behind the idle connections, and that a refusal took."""
    listen = tomllib.loads((site.folder / "agent.toml").read_text())["listen"]
    site.ask("/status")
    with ExitStack() as idle:
        for port in [site.port, int(listen.rpartition(":")[2])] * IDLE:
            idle.enter_context(socket.create_connection(("127.0.0.1", port)))
        began = time.monotonic()
        assert site.ask("/rows", rows)[0] == 200
        posted = time.monotonic()
        assert site.ask("/predict", rows[0] | {"time": f"1{' ' * 400_000}x"})[0] // 100 == 4
        refused = time.monotonic()
        time.sleep(6)  # a checkpoint comes due
        assert site.process.poll() is None, (site.folder / "log").read_text()
    return posted - began, refused - posted


def deploy(folder, kind, rows, port):
    with open(folder / "sample.csv", "w") as file:
        writer = csv.DictWriter(file, ["site", "time", "u", "v", "y"])
        writer.writeheader()
        writer.writerows(row for own in rows.values() for row in own[:48])
    flags = ["--site", "site", "--target", "y", *KINDS[kind], "--port", str(port)]
    command = [*COMMAND, "deploy", folder / "sample.csv", *flags, "--out", folder / "sites"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def trial(folder, kind, agents, count, kills):
    rows = {f"s{k}": rows_of(f"s{k}", count) for k in range(agents)}
    deploy(folder, kind, rows, port := free_ports(2 * agents))
    sites = [Site(folder / "sites" / name, port + agents + k) for k, name in enumerate(rows)]
    with ExitStack() as cleanup, ThreadPoolExecutor(agents) as clients:
        for site in sites:
            cleanup.callback(site.kill)
        pause, rng = 40 * kills / count, random.Random(0)
        fed = [clients.submit(site.feed, rows[site.folder.name][:-5], pause) for site in sites]
        for _ in range(kills):
            (victim := rng.choice(sites)).ask("/status")
            time.sleep(rng.uniform(0.5, 3))
            victim.kill()
            victim.start()
        for site, future in zip(sites, fed, strict=True):
            future.result()
            if site is not sites[0]:
                site.feed(rows[site.folder.name][-5:], 0)
        waits = crowd(sites[0], rows["s0"][-5:])
        for site in sites:  # what is acknowledged must outlive one more kill, and HTTP itself
            site.kill()
        for site in sites:
            (site.folder / "rows.csv").write_text("site,time,u,v,y\n")
            site.start("--no-follow")
        exits = [site.process.wait(PATIENCE) for site in sites]
    return report(kind, sites, rows, kills + agents, waits) and not any(exits)


def report(kind, sites, rows, kills, waits):
    learned = releases = 0
    once = True
    for site in sites:
        state, own = site.folder / "state", rows[site.folder.name]
        status = json.loads((state / "status.json").read_text())
        lines = csv.DictReader((state / "predictions.csv").read_text().splitlines())
        written = Counter(float(line["target"]) for line in lines)
        once &= status["rows"]["learned"] == len(own) and written == Counter(r["y"] for r in own)
        learned += status["rows"]["learned"]
        releases += status["privacy"]["releases"]
    print(
        f"{kind:8}  {sum(map(len, rows.values())):12,}  {learned:7,}  {'yes' if once else 'NO':>9}"
        f"  {sum(site.resent for site in sites):10,}  {kills:5}  {releases:8}"
        f"  {waits[0]:12.2f}  {waits[1]:10.3f}",
        flush=True,
    )
    return once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Three sites, with timed rows.")
    parser.add_argument("--kind", choices=KINDS, help="Only this kind of deployment.")
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * FILES), most))
    size = (3, 700, 2) if options.quick else (4, 2200, 5)
    print(
        "rows      acknowledged  learned  each once  sent again  kills  releases"
        "  crowded post  long time  (seconds)"
    )
    passed = True
    for kind in [options.kind or "timed"] if options.kind or options.quick else KINDS:
        with tempfile.TemporaryDirectory() as folder:
            passed &= trial(Path(folder), kind, *size)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
