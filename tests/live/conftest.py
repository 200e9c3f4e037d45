import csv
import json
import random
import socket
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import tomli_w

import saddlenet as sn
from saddlenet._cli.app import execute

PATIENCE = 120


def free_ports(count):
    """The first of them. They lie below the range that outgoing connections use."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


class Sites:
    """A deployment on loopback. Its table has the columns site, t, a, b and y."""

    header = "site,t,a,b,y\n"

    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup
        self._pool = cleanup.enter_context(ThreadPoolExecutor(10))
        self.spare_port = free_ports(7)
        self.sample = folder / "sample.csv"

    @staticmethod
    def lines(site, times):
        def line(t):
            a, b, noise = np.random.default_rng([ord(site[0]), t]).normal(size=3)
            return f"{site},{t},{1000 + a:.4f},{b:.4f},{3 * a - 2 * b + 5 + 0.1 * noise:.4f}\n"

        return [line(t) for t in times]

    def deploy(self, names="ABC", *flags, lines=None, timed=True, **settings):
        lines = lines or [line for name in names for line in self.lines(name, range(1, 101))]
        self.sample.write_text(self.header + "".join(lines))
        table = ["--site", "site", "--target", "y", *["--time", "t"] * timed]
        table += [] if "--features" in flags else ["--features", "a,b"]
        if "--privacy" not in flags:  # most tests compare a site with an open, local run
            table += ["--privacy", "off"]
        if not {"--personal", "--ahead"} & set(flags):
            table += ["--no-personal"]
        table += [] if "--network" in flags else ["--network", "cycle"]
        where = ["--out", self.folder, "--force", "--port", self.spare_port + 1]
        assert execute(list(map(str, ["deploy", self.sample, *table, *where, *flags]))) == 0
        for name in names:
            self.edit(name, **{"checkpoint_every": 0.1, "start_deadline": PATIENCE} | settings)

    def path(self, name):
        return self.folder / name / "agent.toml"

    def config(self, name):
        return tomllib.loads(self.path(name).read_text())

    def edit(self, name, **settings):
        self.path(name).write_text(tomli_w.dumps(self.config(name) | settings))

    def feed(self, name, times=(), lines=()):
        with open(self.folder / name / "rows.csv", "a") as file:
            file.writelines([self.header * (not file.tell()), *self.lines(name, times), *lines])

    def start(self, name, http=None, **options):
        """In a thread. Returns the agent, and the future of its last status."""
        agent = sn.Agent(self.path(name), http=http)
        self._cleanup.callback(agent.stop)
        return agent, self._pool.submit(agent.run, **options)

    def run(self, names, **options):
        futures = {name: self.start(name, follow=False, **options)[1] for name in names}
        return {name: future.result(PATIENCE) for name, future in futures.items()}

    def spawn(self, name, *flags):
        command = [sys.executable, "-m", "saddlenet", "agent", self.path(name), *flags]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self._cleanup.enter_context(subprocess.Popen(command, text=True, **pipes))
        self._cleanup.callback(process.kill)
        return process

    def status(self, name):
        path = self.folder / name / "state" / "status.json"
        return json.loads(path.read_text()) if path.exists() else None

    def predictions(self, name):
        path = self.folder / name / "state" / "predictions.csv"
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    @staticmethod
    def wait(holds, pause=0.02):
        limit = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < limit, "it never came to pass"
            time.sleep(pause)

    def wait_for(self, names, holds):
        self.wait(lambda: all((status := self.status(name)) and holds(status) for name in names))

    def wait_for_round(self, names, round_):
        self.wait_for(names, lambda status: status["rounds"] >= round_)

    def local(self, **options):
        """The summary of a local run on the sample."""
        table = {"site": "site", "time": "t", "target": "y", "features": "a,b"} | options
        return sn.run(sn.Stream.from_table(self.sample, **table), "cycle").to_dict()

    @staticmethod
    def assert_same_model(model, expected):
        assert model["coefficients"] == pytest.approx(expected["coefficients"], rel=1e-9, abs=1e-9)
        assert model["intercept"] == pytest.approx(expected["intercept"], rel=1e-9, abs=1e-9)


@pytest.fixture
def sites(tmp_path):
    with ExitStack() as cleanup:
        yield Sites(tmp_path, cleanup)
