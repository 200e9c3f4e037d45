"""A file teaches the same through `saddlenet run` and through a deployed agent."""

import csv
import json
import re
import socket
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from commands import saddlenet

import saddlenet as sn

PAGE = (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8")
TABLE = PAGE.partition("### Spellings")[2].partition("\n\nDates")[0]
ROWS = 12


def following(spelling):
    """Evenly spaced times that are written like that one."""
    number = 13 if "13" in spelling else 2024
    return [f'"{spelling.replace(str(number), str(number + k))}"' for k in range(ROWS)]


def stamps(pattern, start, **step):
    return [(start + k * timedelta(**step)).strftime(pattern) for k in range(ROWS)]


AUTUMN = [f"2025-10-26 0{hour}:{minute}" for hour in (0, 1, 2, 2, 3, 4) for minute in ("00", "30")]
CASES = [(following(spelling), "") for spelling in re.findall("`(.*?)`", TABLE)]
CASES += [
    ([str(1_710_340_200_000 + 500 * k) for k in range(ROWS)], "--date-format unix"),
    (stamps("%H%M/%j/%y", datetime(2025, 1, 1), hours=1), "--date-format %H%M/%j/%y"),
    (stamps("%F %R", datetime(2025, 3, 29), hours=5), "--every 6h --timezone Europe/Paris"),
    (AUTUMN, "--timezone Europe/Paris"),
    (stamps("%F %R", datetime(2025, 1, 1), hours=1), "--lags 2h --ignore b --valid a=..9 --fill 1"),
]


def learn_both_ways(folder, text, flags, site="rows"):
    (rows := folder / "rows.csv").write_text(text)
    done = saddlenet(f"run {rows} {flags} --no-regret --json")
    assert done.status == 0, done.err
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    deployed = saddlenet(
        f"deploy {rows} {flags} --address {site}=127.0.0.1:{port} --out {folder}/d "
        "--privacy off --no-personal"
    )
    assert deployed.status == 0, deployed.err
    status = sn.Agent(folder / "d" / site / "agent.toml").run(rows, follow=False)
    summary = json.loads(done.out)
    model = summary["models"][site]
    assert status["model"]["coefficients"] == pytest.approx(model["coefficients"], rel=1e-9)
    assert (status["rounds"], status["rows"]["learned"]) == (
        summary["rounds"],
        summary["rows_used"],
    )
    with open(folder / "d" / site / "state" / "predictions.csv") as file:
        return [int(row["round"]) for row in csv.DictReader(file)]


def cells(k):
    return f"{k % 5},{k * k % 7},{k + 3}"


@pytest.mark.parametrize(("times", "flags"), CASES, ids=[f or t[0] for t, f in CASES])
def test_every_spelling_gives_the_same_rounds(tmp_path, times, flags):
    text = "t,a,b,y\n" + "".join(f"{time},{cells(k)}\n" for k, time in enumerate(times))
    rounds = learn_both_ways(tmp_path, text, f"--time t --target y {flags}")
    hours = [5 * k for k in range(ROWS)]
    assert rounds == ([h // 6 + 1 for h in hours] if "6h" in flags else list(range(1, ROWS + 1)))


def test_a_wide_file_and_a_time_in_parts(tmp_path):
    text = "j,m,an,a,b,north,south\n" + "".join(
        f"{k + 1},2,2025,{cells(k)},0\n" for k in range(ROWS)
    )
    flags = "--wide --time j,m,an --time-parts day,month,year --features a,b --ignore south"
    assert learn_both_ways(tmp_path, text, flags, "north") == list(range(1, ROWS + 1))
