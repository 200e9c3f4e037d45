"""How rounds line up between sites: with gaps, pauses, absences and restarts."""

import csv
import signal
import time
from contextlib import ExitStack

import pytest

import saddlenet as sn
from saddlenet._live.site.site import Site


def uneven(sites):
    """A has every time, B gaps and a missing value, and C pairs of rows and an early end."""
    return {
        "A": sites.lines("A", range(1, 121)),
        "B": [
            *sites.lines("B", range(7, 40, 3)),
            "B,41,NA,1,2\n",
            *sites.lines("B", range(90, 118)),
        ],
        "C": sites.lines("C", sorted([*range(1, 60), *range(1, 60, 2)])),
    }


def deploy_uneven(sites, *flags, **options):
    lines = uneven(sites)
    everything = [line for own in lines.values() for line in own]
    sites.deploy("ABC", "--lockstep", *flags, lines=everything, **options)
    for name, own in lines.items():
        sites.feed(name, lines=own)


@pytest.mark.parametrize("timed", [True, False])
def test_lockstep_equals_a_local_run_whatever_the_gaps(sites, timed):
    deploy_uneven(sites, timed=timed)
    local = sites.local() if timed else sites.local(time=None)
    for name, status in sites.run("ABC").items():
        sites.assert_same_model(status["model"], local["models"][name])
        assert (status["status"], status["rounds"]) == ("finished", local["rounds"])
        assert status["rows"]["learned"] == local["sites"][name]["rows_used"]
        assert status["rows"]["skipped"] == local["sites"][name]["skipped"]
        assert status["mean_loss"]["all"] == pytest.approx(local["sites"][name]["mean_loss"]["own"])
        assert all(0 <= each["disagreement"] < 0.1 for each in status["neighbours"].values())


@pytest.mark.filterwarnings("ignore:Some rows of one site have the same time")
@pytest.mark.filterwarnings("ignore:The rows of B are not evenly spaced")
def test_a_clean_stop_amid_a_round_changes_nothing_and_keeps_the_lags(sites):
    deploy_uneven(sites, "--features", "b", "--lags", "1")
    _, last_of_c = sites.start("C", follow=False)
    first = sites.run("A", stop_after=0)
    assert first["A"]["status"] == "stopped"
    _, last_of_a = sites.start("A", stop_after=30)
    b, last_of_b = sites.start("B")
    assert last_of_a.result(120)["rounds"] == 30
    sites.wait_for("B", lambda status: status["neighbours"]["C"]["round"] == 31)
    b.stop()  # it has sent round 31, and waits for A
    last_of_b.result(120)
    statuses = sites.run("AB") | {"C": last_of_c.result(120)}
    local = sites.local(features="b", lags="1")
    for name, status in statuses.items():
        sites.assert_same_model(status["model"], local["models"][name])
        assert len(sites.predictions(name)) == len(uneven(sites)[name])


def test_the_others_go_on_while_a_stream_pauses_and_its_late_rows_count(sites):
    sites.deploy("ABC", "--deadline", "0.6")
    for name in "ABC":
        sites.feed(name, range(1, 21 if name == "B" else 61))
        sites.start(name)
    sites.wait_for_round("ABC", 60)
    assert sites.status("B")["rows"]["learned"] == 20
    sites.feed("B", range(21, 61))
    for name in "BAC":
        sites.feed(name, range(61, 101))
    for name in "ABC":
        sites.wait_for(name, lambda s: s["rows"]["read"] == 100 and s["rounds"] >= 100)
    status = sites.status("B")
    assert status["rows"]["learned"] + status["rows"]["waiting"] == 100
    assert status["rows"]["late"] >= 40
    assert status["model"]["coefficients"] == pytest.approx({"a": 3, "b": -2}, abs=0.1)


def test_one_late_time_waits_for_a_round_and_two_begin_one(sites):
    sites.deploy("A")
    sites.feed("A", [1, 2, 3, 50])  # 50 is a typing error
    sites.start("A")
    sites.wait_for_round("A", 50)
    sites.feed("A", [4])
    sites.wait_for("A", lambda status: status["rows"]["waiting"] == 1 and status["rounds"] == 50)
    sites.feed("A", [5])
    sites.wait_for("A", lambda status: status["rows"]["learned"] == 6)


def test_two_of_three_name_the_absent_one_and_go_on(sites, caplog):
    sites.deploy("ABC", start_deadline=2.0)
    for name in "AB":
        sites.feed(name, range(1, 51))
    for status in sites.run("AB").values():
        assert status["rounds"] == status["rows"]["learned"] == 50
        absent = {"health": "absent", "round": 0, "missed": 50, "disagreement": None}
        assert status["neighbours"]["C"] == absent | {"at_cap": False}
    assert f"C (absent: no word from {sites.config('C')['listen']})" in caplog.text


def test_a_neighbour_that_waits_for_a_third_site_is_waited_for(sites):
    sites.deploy("ABC", "--network", "path", "--deadline", "2")
    for name in "ABC":
        sites.feed(name, range(1, 21))
    sites.start("A"), sites.start("B")
    sites.wait_for_round("A", 1)
    time.sleep(3)  # past A's deadline, while B waits for C to start
    assert sites.status("A")["rounds"] == 1
    sites.start("C")
    sites.wait_for_round("ABC", 20)


def test_lockstep_gives_up_on_a_neighbour_that_never_comes(sites):
    sites.deploy("AB", "--lockstep", start_deadline=0.2)
    sites.feed("A", range(1, 5))
    with pytest.raises(sn.RunError, match=r"Lockstep cannot go on without B \(absent"):
        sites.run("A")
    assert sites.status("A")["status"] == "failed"


def test_a_killed_reader_of_standard_input_loses_and_repeats_no_row(sites):
    sites.deploy("AB", "--deadline", "0.4")
    sites.edit("A", checkpoint_every=600.0)
    sites.feed("B", range(1, 31))
    sites.start("B")
    first = sites.spawn("A", "--input", "-")
    first.stdin.writelines([sites.header, *sites.lines("A", range(1, 31))])
    first.stdin.flush()
    sites.wait(lambda: len(sites.predictions("A")) == 30)
    first.kill()
    written = sites.predictions("A")
    sites.feed("B", range(31, 61))
    sites.wait_for_round("B", 60)

    sites.edit("A", checkpoint_every=0.1)
    second = sites.spawn("A", "--input", "-", "--json")
    second.stdin.writelines(sites.lines("A", range(31, 61)))
    second.stdin.flush()
    sites.wait_for("B", lambda status: status["neighbours"]["A"]["round"] >= 60)
    sites.wait_for("A", lambda status: status["rows"]["learned"] == 60)
    second.send_signal(signal.SIGTERM)
    assert second.wait(120) == 0
    assert '"status": "stopped"' in second.stdout.read()
    assert "Stopped. Round 6" in second.stderr.read()
    assert [row["time"] for row in sites.predictions("A")] == list(map(str, range(1, 61)))
    assert sites.predictions("A")[:30] == written


def test_a_waiting_agent_sleeps(sites, monkeypatch):
    turns, advance = [], Site.advance
    monkeypatch.setattr(Site, "advance", lambda *given: turns.append(0) or advance(*given))
    sites.deploy("ABC", "--lockstep")
    sites.feed("A", range(1, 5))  # A waits for a neighbour, and B for rows
    sites.start("A"), sites.start("B")
    sites.wait_for("B", lambda status: status["neighbours"]["A"]["round"] == 1)
    began, before = time.monotonic(), len(turns)
    time.sleep(0.5)
    assert len(turns) - before < 20 + 100 * (time.monotonic() - began)


def test_a_diverged_agent_says_so_and_shows_no_model(sites):
    sites.deploy("A", "--algorithm", "damped-saddle-point:step=1000")
    sites.feed("A", range(1, 101))
    with pytest.raises(sn.RunError, match="Diverged at round"):
        sites.run("A")
    assert (sites.status("A")["status"], sites.status("A")["model"]) == ("diverged", None)


def test_python_agents_predict_before_they_learn_as_in_a_local_run(sites):
    sites.deploy("ABC", "--lockstep")
    rows = sorted(csv.DictReader(sites.sample.read_text().splitlines()), key=lambda r: int(r["t"]))
    with ExitStack() as stack:
        agents = {name: stack.enter_context(sn.Agent(sites.path(name))) for name in "ABC"}
        with pytest.raises(sn.InputError, match="holds numbers"):
            agents["A"].learn({"t": 1, "a": "x", "b": 0, "y": 0})
        errors = [agents[row["site"]].learn(row) - float(row["y"]) for row in rows]
        for agent in agents.values():
            agent.end()
        assert all(agent.wait(120) for agent in agents.values())
    local = sites.local()
    scored = errors[3 * local["warmup"] :]
    assert sum(e * e for e in scored) / len(scored) == pytest.approx(local["mean_loss"]["own"])
    sites.assert_same_model(agents["B"].status()["model"], local["models"]["B"])
    assert agents["B"].predict({"a": 1001, "b": 1}) == pytest.approx(6, abs=0.1)
    assert agents["B"].predict({"a": None, "b": 1}) is None
    with pytest.raises(sn.RunError, match="takes no rows now"):
        agents["B"].learn(rows[0])
