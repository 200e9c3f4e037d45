"""Agents that were deployed with --ahead."""

import csv
import json
import shutil
import urllib.error
import urllib.request

import numpy as np
import pytest
from commands import saddlenet
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._live.site import past
from saddlenet._privacy import field

HOURS = np.datetime64("2027-03-01T00:00") + np.arange(400) * np.timedelta64(1, "h")
LONG = "--site site --time time --target y"
SMALL = "--ahead 1,3 --seasons 4 --calendar none"


def reading(site, t):
    error = np.random.default_rng([ord(site), t]).normal()
    return round(50 + ord(site) % 4 * 10 * np.sin(2 * np.pi * t / 24) + error, 3)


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


def deploy_alone(sites, flags="", **edits):
    shutil.rmtree(sites.folder / "A", ignore_errors=True)
    deploy(sites, [row("A", t) for t in range(30)], f"{LONG} {SMALL} {flags}", "A")
    sites.edit("A", joins=False, **edits)


def taught(sites, *batches):
    """The agent, once it has had each batch of rows and been restarted in between."""
    for rows in batches:
        with sn.Agent(sites.path("A")) as agent:
            for each in rows:
                agent.learn(each)
    return agent


def alone(agent):
    """Its scores with no shared model, which cannot unlearn."""
    return {h: (s["forecasts"], s["rmse"]["alone"]) for h, s in agent.status()["ahead"].items()}


PUNCTUAL = {}  # the scores, which are the same for every example


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.integers(1, 44), st.tuples(st.integers(1, 5), st.booleans()), min_size=4),
    st.integers(1, 50),
)
def test_late_and_corrected_rows_leave_what_punctual_ones_would(sites, delays, restart):
    """A row comes some steps late, or comes in time with a wrong value and is corrected then."""
    rows = [row("A", t) for t in range(50)]
    wrong = [(t, rows[t] | {"y": 37}) for t, (_, corrects) in delays.items() if corrects]
    right = [(t + delays[t][0] + 0.5 if t in delays else t, rows[t]) for t in range(50)]
    mixed = [each for _, each in sorted(wrong + right, key=lambda pair: pair[0])]
    if not PUNCTUAL:
        deploy_alone(sites, late_within=5)
        PUNCTUAL.update(alone(taught(sites, rows)))
    deploy_alone(sites, late_within=5)
    agent = taught(sites, mixed[:restart], mixed[restart:])
    assert alone(agent) == {h: pytest.approx(scores) for h, scores in PUNCTUAL.items()}
    counts = agent.status()["rows"]
    assert (counts["learned"] + counts["waiting"], counts["corrections"]) == (50, len(wrong))


def test_a_restated_reading_replaces_and_the_same_row_twice_changes_nothing(sites):
    deploy_alone(sites, late_within=6)
    with sn.Agent(sites.path("A")) as agent:
        for t in range(30):
            agent.learn(row("A", t) | ({"y": 37} if t == 28 else {}))
        sites.wait(lambda: agent.status()["rounds"] == 30)
        before = agent.forecast()
        for again in row("A", 29), row("A", 27), row("A", 22) | {"y": 5}, row("A", 29) | {"y": ""}:
            agent.learn(again)
        for year in "2017", "2028":
            agent.learn(row("A", 30) | {"time": str(HOURS[30]).replace("2027", year)})
        assert agent.forecast() == before
        agent.learn(row("A", 28) | {"y": 74})
        after = agent.forecast()
        agent.end(), agent.wait(120)
    assert after == agent.forecast() != before and after[0]["time"] == before[0]["time"]
    counts = agent.status()["rows"]
    assert (counts["learned"], counts["corrections"], counts["repeated"]) == (30, 1, 2)
    assert counts["skipped"] == {"too late": 2, "missing y": 1} and counts["held"] == 1
    assert (agent.status()["rounds"], counts["last_time"]) == (30, f"{HOURS[29]}:00")
    scored = lines(sites.folder / "A/state/backtest.csv", "A")
    restated = [x["actual"] for x in scored if (x["time"], x["ahead"]) == (f"{HOURS[28]}:00", "1")]
    assert restated == ["37.0", "74.0"]


def test_a_step_is_not_forecast_from_until_it_is_whole(sites):
    deploy_alone(sites, "--every 4h")
    with sn.Agent(sites.path("A")) as agent:
        for t in range(30):
            agent.learn(row("A", t))
            if t >= 7:
                assert agent.forecast()[0]["time"] == f"{HOURS[(t + 1) // 4 * 4]}:00"


def test_a_plan_changes_the_forecast_at_once_and_calls_no_round(sites):
    promos = np.random.default_rng(0).integers(0, 2, 90)
    rows = [row("A", t) | {"promo": k, "y": 100 + 50 * k} for t, k in enumerate(promos)]
    deploy(sites, rows, f"{LONG} {SMALL} --known promo", "A")
    sites.run("A")
    with sn.Agent(sites.path("A")) as agent:
        for promo in (1, 0):
            plan = [{"time": str(HOURS[t]), "promo": promo} for t in (399, 92, 90)]
            said = [agent.learn(each) for each in plan]
            forecasts = [line["forecast"] for line in agent.forecast()]
            assert forecasts == pytest.approx([100 + 50 * promo] * 2, abs=8)
            assert said == [None, forecasts[1], forecasts[0]]
    assert (agent.status()["rounds"], agent.status()["rows"]["held"]) == (90, 0)


def test_a_late_or_corrected_row_enters_no_second_release(sites, monkeypatch):
    drawn = []
    monkeypatch.setattr(field, "secret_noise", lambda sums, _: drawn.append(sums.copy()) or sums)
    rows = [row("A", t) for t in range(44)]
    again = [rows[14] | {"y": 74}, rows[15], rows[14]]  # the first release has had these
    for fed in (rows, rows[:18] + again + rows[18:40] + rows[38:]):
        deploy_alone(sites, "--privacy epsilon=4,first=16")
        counts = taught(sites, fed).status()["rows"]
    assert counts["corrections"] == 2 and np.any(drawn[-1])
    np.testing.assert_array_equal(*np.split(np.concatenate(drawn, None), 2))


def test_after_a_crash_each_forecast_is_in_the_backtest_once(sites):
    deploy(sites, [row("A", t) for t in range(40)], f"{LONG} {SMALL}", "A")
    state = sites.folder / "A" / "state"
    sites.run("A", stop_after=20)
    checkpoint = (state / "checkpoint.npz").read_bytes()
    sites.run("A", stop_after=30)
    (state / "checkpoint.npz").write_bytes(checkpoint)
    sites.run("A")
    assert len(lines(state / "backtest.csv", "A")) == 39 + 37 and len(sites.predictions("A")) == 40


def test_forecasts_for_times_that_have_passed_are_stale(sites):
    deploy(sites, [row(site, t) for t in range(30) for site in "AB"], f"{LONG} {SMALL}")
    for name in "AB":
        sites.edit(name, deadline=0.05)
    with sn.Agent(sites.path("A")) as ahead, sn.Agent(sites.path("B")) as behind:
        for t in range(20):
            ahead.learn(row("A", t))
            if t < 10:
                behind.learn(row("B", t))
        sites.wait(lambda: behind.status()["stale"])
        assert not ahead.status()["stale"]
        for t in range(10, 20):
            behind.learn(row("B", t))
        assert not behind.status()["stale"]
        behind._site.stepper.tally.last_usable -= 3 * 3600  # as if no row had come since
        assert behind.status()["stale"]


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
        (f"{LONG} --aggregate sum", "are for forecasts"),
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


def test_a_mistyped_year_within_the_samples_span_moves_nothing(sites):
    rows = [row("A", t) for t in range(399)]
    deploy(sites, rows, f"{LONG} {SMALL}", "A")
    fed = [*rows[:20], rows[20] | {"time": rows[350]["time"]}, *rows[21:30], *rows[90:92]]
    write(sites.sample, fed)
    status = sites.run("A")["A"]
    assert (status["rounds"], status["rows"]["learned"]) == (92, 31)
    assert status["rows"]["skipped"] == {"time too far ahead": 1}


def test_a_correction_does_not_refute_a_row_that_is_held_after_a_gap(sites):
    deploy_alone(sites)
    later = [row("A", 200), row("A", 9) | {"y": 74}, row("A", 201), row("A", 202)]
    with sn.Agent(sites.path("A")) as agent:
        for each in [row("A", t) for t in range(10)] + later:
            agent.learn(each)
        agent.end(), agent.wait(120)
    counts = agent.status()["rows"]
    assert (counts["learned"], counts["corrections"], counts["skipped"]) == (13, 1, {})


def test_rows_that_come_before_their_gap_is_filled_wait_for_it(sites):
    deploy_alone(sites)
    first, filling = ([row("A", t) for t in times] for times in ([*range(40), 70], range(40, 70)))
    with sn.Agent(sites.path("A")) as agent:
        for each in [*first, filling[0]]:
            agent.learn(each)
        assert agent.status()["rows"]["held"] == 1
        with pytest.raises(sn.InputError, match="before round 1"):
            agent._site.view().check(first[0] | {"time": "2027-02-28T23:00"})
    with sn.Agent(sites.path("A")) as agent:
        for each in filling[1:]:
            agent.learn(each)
        sites.wait(lambda: agent.status()["rows"]["learned"] == 71)
    assert agent.forecast()[0]["time"] == f"{HOURS[71]}:00"


def test_only_so_many_rows_are_kept_for_corrections(sites, monkeypatch):
    monkeypatch.setattr(past, "MOST_ROWS", 8)
    deploy_alone(sites, "--every 4h")
    restated = [row("A", t) | {"y": 74} for t in (3, 30)]
    counts = taught(sites, [row("A", t) for t in range(40)], restated).status()["rows"]
    assert (counts["corrections"], counts["skipped"]) == (1, {"too late": 1})


@pytest.mark.parametrize("posted", [False, True])
def test_a_plan_that_is_withdrawn_again_is_no_repeat(sites, posted):
    promos = np.random.default_rng(0).integers(0, 2, 50).tolist()
    rows = [row("A", t) | {"promo": k, "y": 100 + 50 * k} for t, k in enumerate(promos)]
    deploy(sites, rows, f"{LONG} {SMALL} --known promo", "A")
    said = []
    for night, promo in enumerate((None, 0, 1, 0)):
        plan = row("A", 50) | {"promo": promo, "y": None}
        if not posted:
            write(sites.sample, [*rows[10 * night :], plan])
        agent, last = sites.start("A", follow=posted)
        if posted:
            sites.wait(lambda: agent._site and agent.status()["rounds"] == 50)  # noqa: B023
            assert [agent._site.inbox.put([plan]) for _ in "ab"] == [1, 0]
            sites.wait(lambda: agent.status()["rows"]["read"] == 51 + night)  # noqa: B023
            agent.stop()
        assert last.result(120)["rows"]["learned"] == 50
        said.append(agent.forecast()[0]["forecast"])
    assert said[1] == said[3] < said[2] - 30
