"""Agents that were deployed with --ahead."""

import csv
import json
import urllib.error
import urllib.request

import numpy as np
import pytest
from commands import saddlenet

import saddlenet as sn

HOURS = np.datetime64("2027-03-01T00:00") + np.arange(400) * np.timedelta64(1, "h")
LONG = "--site site --time time --target y"


def reading(site, t):
    noise = np.random.default_rng([ord(site), t]).normal()
    return round(50 + ord(site) % 4 * 10 * np.sin(2 * np.pi * t / 24) + noise, 3)


def row(site, t):
    return {"site": site, "time": str(HOURS[t]), "y": reading(site, t)}


def write(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader(), writer.writerows(rows)


def deploy(sites, rows, flags, names="AB"):
    write(sites.sample, rows)
    where = f"--out {sites.folder} --force --port {sites.spare_port + 1} --input {sites.sample}"
    done = saddlenet(
        f"deploy {sites.sample} {flags} {where} " + "--privacy off" * ("privacy" not in flags)
    )
    assert done.status == 0, done.err
    for name in names:
        sites.edit(name, checkpoint_every=0.1, start_deadline=600)
    return done.out


def lines(path, site):
    return [line for line in csv.DictReader(path.read_text().splitlines()) if line["site"] == site]


def untidy_rows():
    """B starts late and A ends early. Both have gaps and blanks, and B has one time twice."""
    absent = {"A": {*range(40, 45), 100, 198, 199}, "B": {*range(30), 100, 150}}
    rows = [row(site, t) for t in range(200) for site in "AB" if t not in absent[site]]
    for place in (60, 61, 170):
        rows[place]["y"] = ""
    rows.insert(121, rows[120] | {"y": 47.5})
    return rows


@pytest.mark.parametrize("layout", ["long", "wide", "binned"])
def test_in_lockstep_the_forecasts_are_those_of_the_command(sites, layout):
    rows, table = untidy_rows(), LONG
    if layout == "wide":
        rows = [
            {"time": HOURS[t], "A": reading("A", t), "B": "" if t % 37 < 2 else reading("B", t)}
            for t in range(200)
        ]
        table = "--wide --time time"
    elif layout == "binned":
        table += " --every 2h --seasons 12,84"
    flags = f"{table} --ahead 1,24 --interval 0.8"
    assert "--seasons" in deploy(sites, rows, f"{flags} --lockstep")
    sites.run("AB", stop_after=70)
    statuses = sites.run("AB")
    out = sites.folder / "whole"
    assert saddlenet(f"forecast {sites.sample} {flags} --out {out}").status == 0
    for site, status in statuses.items():
        for name in ("forecast.csv", "backtest.csv"):
            live, whole = (lines(at / name, site) for at in (sites.folder / site / "state", out))
            whole.sort(key=lambda line: (line["time"], int(line["ahead"])))
            assert len(live) == len(whole) >= 2
            for ours, theirs in zip(live, whole, strict=True):
                assert list(ours.items())[:3] == list(theirs.items())[:3]
                numbers = ([float(v) for v in [*line.values()][3:]] for line in (ours, theirs))
                np.testing.assert_allclose(*numbers, rtol=1e-7)
        errors = [float(x["forecast"]) - float(x["actual"]) for x in live if x["ahead"] == "24"]
        assert status["ahead"]["24"]["rmse"]["forecast"] == pytest.approx(
            np.sqrt(np.mean(np.square(errors)))
        )


def test_a_site_whose_rows_miss_their_rounds_loses_none(sites):
    deploy(sites, [row(site, t) for t in range(100) for site in "AB"], f"{LONG} --ahead 1,24")
    for name in "AB":
        sites.edit(name, deadline=0.05)
    with sn.Agent(sites.path("A")) as early, sn.Agent(sites.path("B")) as late:
        assert late.forecast() == [] and late.predict({}) is None
        for first in range(0, 100, 20):
            for t in range(first, first + 20):
                early.learn(row("A", t))
            sites.wait(lambda: late.status()["rounds"] >= first + 19)  # noqa: B023
            for t in range(first, first + 20):
                made = late.forecast()
                assert late.learn(row("B", t)) == (made[0]["forecast"] if t else None)
                assert late.forecast()[0]["time"] == f"{HOURS[t + 1]}:00"
        late.learn(row("B", 50))
        status = late.status()
    assert status["rows"]["late"] > 80 and status["rows"]["skipped"] == {"too late": 1}
    rmse = status["ahead"]["1"]["rmse"]
    assert status["ahead"]["1"]["forecasts"] == 99 and rmse["forecast"] < 0.7 * rmse["persistence"]
    assert len(lines(sites.folder / "B/state/backtest.csv", "B")) == 99 + 76


def test_each_row_is_followed_by_its_forecasts_in_the_file_and_over_http(sites):
    deploy(sites, [row("A", t) for t in range(100)], f"{LONG} --ahead 1,24 --personal", "A")
    with sn.Agent(sites.path("A"), http=0) as agent:

        def ask(route, body=None):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(agent.url + route, body and json.dumps(body).encode(), 120) as answer:
                return answer.read().decode()

        for t in range(100):
            agent.learn(row("A", t) | {"y": None})  # a question, and then its answer
            agent.learn(row("A", t) | ({"y": 3.4028235e38} if t == 60 else {}))
        near, far = made = agent.forecast()
        assert (near["time"], far["time"]) == (f"{HOURS[100]}:00", f"{HOURS[123]}:00")
        assert far["low"] < reading("A", 123) < far["high"] < far["low"] + 10
        sites.wait(lambda: json.loads(ask("/forecast"))["forecasts"] == made)
        spelled = [{name: str(value) for name, value in line.items()} for line in made]
        sites.wait(lambda: lines(sites.folder / "A/state/forecast.csv", "A") == spelled)
        answer = json.loads(ask("/predict", {"time": str(HOURS[123])}))
        assert answer == {"prediction": far["forecast"]}
        with pytest.raises(urllib.error.HTTPError, match="422") as refusal:
            ask("/predict", {"time": "2030-01-01T00:00"})
        with refusal.value:
            assert far["time"] in refusal.value.read().decode()
        assert 'saddlenet_forecast_rmse{ahead="24",site="A"}' in ask("/metrics")
    rows = agent.status()["rows"]
    assert (rows["learned"], rows["skipped"]) == (99, {"missing y": 100, "absurd y": 1})
    assert "forecast.csv" in saddlenet(f"predict {sites.folder / 'A'} {sites.sample}").err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (f"{LONG} --seasons 24", "--seasons is for forecasts"),
        (f"{LONG} --ahead 0", "--ahead has '0'"),
        (f"{LONG} --ahead 1 --loss huber", "--loss has no meaning"),
        (f"{LONG} --ahead 1 --no-personal", "always a site's own mix"),
        ("--site site --target y --ahead 1", "--ahead needs --time"),
        (f"{LONG} --constraints x1<=1", "constraints do not run on live agents"),
    ],
)
def test_what_a_live_forecast_cannot_do_is_refused(sites, flags, complaint):
    write(sites.sample, [row("A", t) for t in range(50)])
    done = saddlenet(f"deploy {sites.sample} {flags} --out {sites.folder / 'out'}")
    assert (done.status, complaint in done.err) == (2, True), done.err
