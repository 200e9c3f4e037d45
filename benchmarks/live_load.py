"""An agent that learns at full speed: how fast it answers over HTTP, and whether its memory grows.

    python benchmarks/live_load.py [--rows 1000000] [--ahead 1,24]

The agent reads a backlog, with ten rows in a round, and has a relay for a neighbour. Its outputs
are rotated at each tenth of the rows. It exits with 1 if a check fails.
"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from live_recovery import COMMAND, PATIENCE, free_ports

import saddlenet as sn

LATENCY, GROWTH = 0.020, 5e6  # seconds at the 99th percentile, and bytes after the first tenth
PAUSE = 0.02  # seconds between two requests


def write_rows(path, count):
    rng, steps = np.random.default_rng(0), np.arange(count)
    times = np.datetime64("2020-01-01T00:00") + steps * np.timedelta64(6, "m")
    x = rng.normal(size=count)
    y = 50 + 10 * np.sin(2 * np.pi * steps / 240) + 3 * x + rng.normal(size=count)
    lines = (f"{t},{a:.3f},{b:.3f}\n" for t, a, b in zip(times.astype(str), x, y, strict=True))
    path.write_text("time,x,y\n" + "".join(lines))


def start_pair(folder, rows, ahead, cleanup):
    """Returns the port on which the site that has the rows serves HTTP."""
    port = free_ports(3)
    write_rows(folder / "sample.csv", 5000), write_rows(folder / "rows.csv", rows)
    addresses = {"site": f"127.0.0.1:{port + 1}", "relay": f"127.0.0.1:{port + 2}"}
    flags = {"time": "time", "target": "y", "features": "x", "every": "1h", "ahead": ahead}
    flags |= {"privacy": "off", "personal": bool(ahead)}
    configs = sn.deploy(folder / "sample.csv", folder / "sites", addresses=addresses, **flags)
    own = {"site": ["--input", folder / "rows.csv", "--http", str(port)], "relay": ["--input", ""]}
    for name, config in configs.items():
        command = [*COMMAND, "agent", config, *own[name]]
        process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        cleanup.callback(process.terminate)
    return port


def ask(connection, route):
    began, body = time.perf_counter(), '{"x": 1.5}' if route == "/predict" else None
    connection.request("POST" if body else "GET", route, body)
    answer = connection.getresponse()
    text = answer.read().decode()
    if answer.status != 200 and route != "/health":
        raise RuntimeError(f"{route}: {text}")
    return text, time.perf_counter() - began


def connect(port):
    for _ in range(10 * PATIENCE):
        with suppress(ConnectionError):
            (connection := http.client.HTTPConnection("127.0.0.1", port)).connect()
            return connection
        time.sleep(0.1)
    raise TimeoutError("The agent did not start.")


def watch(connection, state, rows, routes):
    """Each route's latencies, and the resident bytes at each tenth of the rows."""
    latencies, sizes = {route: [] for route in routes}, []
    while len(sizes) < 10:
        texts = {}
        for route in routes:
            texts[route], seconds = ask(connection, route)
            latencies[route].append(seconds)
            time.sleep(PAUSE)
        if json.loads(texts["/status"])["rows"]["read"] >= rows * (len(sizes) + 1) // 10:
            size = texts["/metrics"].partition("\nprocess_resident_memory_bytes ")[2].split()[0]
            sizes.append(float(size))
            for name in ("predictions.csv", "backtest.csv"):
                with suppress(FileNotFoundError):
                    (state / name).rename(state / f"{name}.{len(sizes)}")
    return latencies, sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--ahead", help="forecast, as in 1,24")
    arguments = parser.parse_args()
    routes = ["/predict", "/status", "/health", "/metrics", *["/forecast"] * bool(arguments.ahead)]
    with tempfile.TemporaryDirectory() as name:
        state = Path(name) / "sites/site/state"
        with ExitStack() as cleanup:
            connection = connect(start_pair(Path(name), arguments.rows, arguments.ahead, cleanup))
            began = time.monotonic()
            latencies, sizes = watch(connection, state, arguments.rows, routes)
            seconds = time.monotonic() - began
        logs = (path.read_text().splitlines()[1:] for path in state.glob("predictions.csv*"))
        logged = sorted(int(line.partition(",")[0]) for lines in logs for line in lines)
    print(f"{arguments.rows:,} rows in {seconds:.0f} s.\nroute      requests  median  99th, in ms")
    for route, each in latencies.items():
        median, last = 1000 * np.percentile(each, [50, 99])
        print(f"{route:10} {len(each):8} {median:7.1f} {last:5.1f}")
    print("Resident MB at each tenth of the rows:", *(f"{size / 1e6:.1f}" for size in sizes))
    slowest = max(np.percentile(each, 99) for each in latencies.values())
    checks = {
        f"each route's 99th percentile is under {1000 * LATENCY:.0f} ms": slowest < LATENCY,
        f"memory grows by under {GROWTH / 1e6:.0f} MB": max(sizes) - sizes[0] < GROWTH,
        "the rotated files hold each row once": logged == list(range(1, arguments.rows + 1)),
    }
    for check, held in checks.items():
        print("ok    " if held else "FAILED", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
