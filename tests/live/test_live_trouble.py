"""Trouble stays where it starts: absurd values, wrong times, repeated rows and wild neighbours."""

import csv
import math
import shutil
from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._live.input import arrivals
from saddlenet._live.site import site
from saddlenet._live.site.linked import SiteEngine
from saddlenet._live.site.outputs import OutputFile
from saddlenet._live.transport import wire
from saddlenet._live.transport.pace import Pace, Witness

TRUTH = pytest.approx({"a": 3, "b": -2}, abs=0.1)


def changed(line, **cells):
    row = dict(zip(("site", "t", "a", "b", "y"), line.strip().split(","), strict=True)) | cells
    return ",".join(map(str, row.values())) + "\n"


def dated(lines, years=0):
    start = datetime(2021 + years, 3, 1)
    times = (start + timedelta(hours=int(line.split(",")[1])) for line in lines)
    return [changed(line, t=time.isoformat()) for line, time in zip(lines, times, strict=True)]


def deploy_dated(sites, names, *flags):
    sample = dated([line for name in names for line in sites.lines(name, range(1, 31))])
    sites.deploy(names, *flags, lines=sample)


def test_absurd_values_are_skipped_and_named_and_nobody_else_notices(sites, caplog):
    sites.deploy("ABC", "--lockstep")
    lines = sites.lines("A", range(1, 101))
    wild = {1: {"y": 999999}, 40: {"y": 3.4028235e38}, 50: {"a": 1.797e308}, 60: {"b": -9999}}
    wild |= {k: {"y": -9999} for k in range(62, 98)}  # a sensor that is stuck
    sites.feed("A", lines=[changed(line, **wild.get(k, {})) for k, line in enumerate(lines)])
    sites.feed("B", range(1, 101)), sites.feed("C", range(1, 101))
    statuses = sites.run("ABC")
    assert statuses["A"]["rows"]["skipped"] == {"absurd y": 38, "absurd a": 1, "absurd b": 1}
    assert "Skipped line 42: y is 3.4028235e+38" in caplog.text
    assert sites.predictions("A")[50]["skipped"] == "absurd a"
    for status in statuses.values():
        assert (status["status"], status["model"]["coefficients"]) == ("finished", TRUTH)
        assert status["recent_error"] < 1


def test_a_new_level_is_learned_and_the_screen_outlives_a_restart(sites):
    sites.deploy("A")
    lines = sites.lines("A", range(1, 61))
    later = {40: 5e6 + 0.5, 45: 65535} | {k: 3e4 + k / 7 for k in range(50, 60)}
    lines = [changed(line, y=later[k]) if k in later else line for k, line in enumerate(lines)]
    for part in lines[:40], lines[40:51], lines[51:]:
        sites.feed("A", lines=part)
        sites.run("A")
    skipped = [k for k, row in enumerate(sites.predictions("A")) if row["skipped"]]
    assert skipped == [40, 45, 50]


@pytest.mark.parametrize("years", [1, 18])
def test_one_wrong_year_moves_no_clock(sites, years):
    deploy_dated(sites, "AB")
    lines = sites.lines("A", range(1, 61))
    sites.feed("A", lines=[*dated(lines[:40]), *dated(lines[40:41], years)])
    sites.feed("B", lines=dated(sites.lines("B", range(1, 41))))
    first = sites.run("AB")
    assert (first["A"]["rows"]["held"], first["B"]["rounds"]) == (1, 40)
    sites.feed("A", lines=dated(lines[41:]))
    sites.feed("B", lines=dated(sites.lines("B", range(41, 61))))
    last = sites.run("AB")
    assert last["A"]["rows"]["skipped"] == {"time too far ahead": 1}
    assert [(s["rounds"], s["rows"]["late"]) for s in last.values()] == [(60, 0)] * 2
    assert [int(row["line"]) for row in sites.predictions("A")] == list(range(2, 62))


def test_a_gap_that_later_rows_confirm_loses_no_row(sites):
    sites.deploy("AB", "--lockstep")
    for name in "AB":
        sites.feed(name, [*range(1, 21), *range(400, 410), *range(600, 1500, 200)])
    for status in sites.run("AB").values():
        assert (status["rounds"], status["rows"]["learned"]) == (1400, 35)


def test_a_site_with_a_wrong_clock_goes_alone_and_comes_back(sites):
    sites.deploy("ABC", "--deadline", "0.4")
    for name in "ABC":
        sites.feed(name, range(1, 41))
        sites.start(name)
    sites.wait_for_round("ABC", 40)
    sites.feed("A", range(900, 905))
    sites.wait_for_round("A", 904)
    sites.wait_for("BC", lambda status: status["neighbours"]["A"]["health"] == "ahead")
    assert [sites.status(name)["rounds"] for name in "BC"] == [40, 40]
    assert "far ahead" in sn.status(sites.folder / "A")[0]["troubles"][0]
    sites.feed("A", range(38, 41))
    sites.wait_for("A", lambda status: status["rounds"] < 50)
    sites.wait_for("BC", lambda status: status["neighbours"]["A"]["health"] == "ok")
    for name in "ABC":
        sites.feed(name, range(41, 61))
    sites.wait_for("ABC", lambda status: status["rounds"] >= 60 and not status["rows"]["waiting"])
    assert sites.status("A")["rows"]["learned"] == 68
    assert sites.status("A")["model"]["coefficients"] == TRUTH


def test_sites_whose_rows_have_ended_do_not_follow_a_wrong_clock(sites):
    sites.deploy("ABC", "--deadline", "0.4")
    sites.feed("A", [*range(1, 21), *range(900, 910)])
    sites.feed("B", range(1, 41)), sites.feed("C", range(1, 31))
    assert [status["rounds"] for status in sites.run("ABC").values()] == [909, 40, 40]


def test_it_takes_two_sites_to_move_a_clock_far():
    pace = Pace("me", leap=20)
    pace.reach(100, None)
    pace.gather([Witness(9000, False, "fast")], agents=5)
    assert pace.limit == 300
    pace.gather([Witness(9000, False, "wrong", leapt_from=99)], agents=5)
    assert pace.limit == 100
    pace.gather([Witness(9000, False, "one", 99), Witness(8999, False, "two", 99)], agents=5)
    assert pace.limit > 9000
    pace.gather([Witness(9000, False, "gone", hops=5)], agents=5)
    assert pace.leaders == [pace.own]


@pytest.mark.parametrize(("remembered", "header"), [(1000, True), (10, False)])
def test_an_input_cut_to_its_last_rows_is_learned_once(sites, monkeypatch, remembered, header):
    monkeypatch.setattr(arrivals, "REMEMBERED", remembered)
    sites.deploy("A")
    sites.feed("A", range(1, 81))
    sites.run("A")
    text = [sites.header * header, *sites.lines("A", range(31, 101))]
    (sites.folder / "A" / "rows.csv").write_text("".join(text))
    status = sites.run("A")["A"]
    assert (status["rows"]["learned"], status["rows"]["repeated"]) == (100, 50)
    sites.assert_same_model(status["model"], sites.local()["models"]["A"])


def test_input_and_output_may_both_be_rotated_under_a_running_agent(sites, monkeypatch):
    monkeypatch.setattr(site, "_ROTATION_GRACE", 0.2)
    sites.deploy("A")
    home = sites.folder / "A"
    sites.feed("A", range(1, 41))
    sites.start("A")
    sites.wait_for_round("A", 40)
    (home / "rows.csv").rename(home / "rows.1")
    (home / "state" / "predictions.csv").rename(home / "state" / "predictions.1")
    sites.feed("A", range(61, 81))
    sites.wait_for_round("A", 80)
    with open(home / "rows.1", "a") as old:
        old.writelines(sites.lines("A", range(41, 61)))
    sites.wait_for("A", lambda status: status["rows"]["learned"] == 80)
    first = csv.DictReader((home / "state" / "predictions.1").read_text().splitlines())
    assert sorted(int(row["time"]) for row in [*first, *sites.predictions("A")]) == [*range(1, 81)]


@given(st.lists(st.sampled_from(["add", "add", "save", "kill", "rename", "truncate"]), max_size=14))
def test_an_output_gets_each_line_once_through_kills_and_rotations(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("output") / "out.csv"
    output, count, lines, most = OutputFile(path, "h\n", "h", {}), 0, [], 0
    saved = output.position(), 0
    for number, step in enumerate(steps):
        if step == "add":
            output.add(f"{count}\n")
            count += 1
            most = max(most, count)
        elif step == "kill":
            output.close()
            output, count = OutputFile(path, "h\n", "h", saved[0]), saved[1]
        else:
            if step != "save":
                lines += path.read_text().split()[1:]
                path.rename(f"{path}.{number}") if step == "rename" else path.write_text("")
            saved = output.position(), count  # an agent checkpoints once it sees a rotation
    output.close()
    assert path.read_text().startswith("h\n")
    assert lines + path.read_text().split()[1:] == list(map(str, range(most)))


@pytest.mark.parametrize("factor", [1e6, 1e200])
def test_a_wild_neighbour_is_set_aside_and_taken_back(sites, monkeypatch, caplog, factor):
    sites.deploy("ABC", "--lockstep")
    for name in "ABC":
        sites.feed(name, range(1, 41))
    sites.run("ABC")
    with ExitStack() as stack:
        agents = {name: stack.enter_context(sn.Agent(sites.path(name))) for name in "ABC"}

        def learn(times):
            for t in times:
                for name, agent in agents.items():
                    (row,) = csv.DictReader([sites.header, *sites.lines(name, [t])])
                    agent.learn(row)
            sites.wait_for_round("ABC", t)

        links = agents["A"]._site.engines.first.links
        with monkeypatch.context() as patch:
            sound = links.payload
            patch.setattr(
                links, "payload", lambda *at: wire.as_bytes(factor * np.frombuffer(sound(*at)))
            )
            learn(range(41, 51))
        for name in "BC":
            assert sites.status(name)["neighbours"]["A"]["health"] == "set aside"
            assert sites.status(name)["model"]["coefficients"] == TRUTH
        assert sites.status("B")["neighbours"]["C"]["health"] == "ok"
        assert "Set A aside in round 41" in caplog.text
        learn(range(51, 81))
        assert sites.status("B")["neighbours"]["A"]["health"] == "ok"
        assert "Took A back in round 51" in caplog.text
        assert all(agent.status()["model"]["coefficients"] == TRUTH for agent in agents.values())


def test_an_agent_that_has_learned_outlives_a_refusal_by_all(sites):
    sites.deploy("AB")
    sites.feed("A", range(1, 21)), sites.feed("B", range(1, 21))
    sites.run("AB")
    sites.edit("B", state="afresh", clock=sites.config("B")["clock"] | {"start": "0"})
    sites.feed("A", range(21, 41))
    _, last = sites.start("A")
    sites.start("B")
    sites.wait_for_round("A", 40)
    assert sites.status("A")["neighbours"]["B"]["health"] == "refused" and not last.done()


def test_a_model_on_its_way_to_divergence_is_not_checkpointed(sites):
    sites.deploy("A", "--algorithm", "damped-saddle-point:step=1000", checkpoint_every=1e-9)
    sites.feed("A", range(1, 101))
    with pytest.raises(sn.RunError, match="Diverged"):
        sites.run("A")
    with np.load(sites.folder / "A" / "state" / "checkpoint.npz") as stored:
        assert (
            np.linalg.norm(stored["engine.state.x"]) <= 1000 * sites.config("A")["method"]["scale"]
        )


def test_a_question_and_then_its_answer_are_one_round_and_lags_see_only_answers(sites):
    sites.deploy("A", "--features", "b", "--lags", "1")
    with sn.Agent(sites.path("A")) as agent:
        for row in csv.DictReader([sites.header, *sites.lines("A", range(1, 101))]):
            asked, predicted = agent.predict(row), agent.learn(row | {"y": None})
            assert agent.learn(row) == predicted
            assert (predicted is None) == (row["t"] == "1") == (asked is None)
        with pytest.raises(sn.InputError, match="ahead"):
            agent.predict({"t": 124, "b": 0})
        agent.end(), agent.wait(120)
    status = agent.status()
    assert (status["rounds"], status["rows"]["learned"], status["rows"]["late"]) == (100, 99, 0)
    sites.assert_same_model(status["model"], sites.local(features="b", lags="1")["models"]["A"])
    assert math.isfinite(agent.predict({"t": 101, "b": 0}))


def test_a_plausible_but_corrupt_curvature_leaves_a_sites_own_predictions_unharmed(
    sites, monkeypatch
):
    """In one round B tells A of a million times its data, and of a model that is a little off."""
    sites.deploy("AB", "--lockstep", "--personal")
    send, errors = SiteEngine.send, []

    def lie(engine):
        send(engine)
        if (engine.block.wiring.first_agent, engine.last_sent) == (1, 60) and not errors:
            spans, told = engine.program.blueprint.message.spans, engine.block.outbox[0, 0]
            told[spans["gram"]] *= 1e6
            told[spans["moment"]] *= 2e6

    monkeypatch.setattr(SiteEngine, "send", lie)
    for _ in ("with the lie", "without"):
        for name in "AB":
            shutil.rmtree(sites.folder / name / "state", ignore_errors=True)
            (sites.folder / name / "rows.csv").unlink(missing_ok=True)
            sites.feed(name, range(1, 121))
        shared = sites.run("AB")["A"]["model"]["coefficients"]
        assert (shared == TRUTH) == bool(errors)
        rows = sites.predictions("A")[60:]
        errors.append(np.array([float(x["prediction"]) - float(x["target"]) for x in rows]))
    print(np.round(errors[0][:20], 2), np.linalg.norm(errors, axis=1))
    assert np.linalg.norm(errors[0]) < 1.1 * np.linalg.norm(errors[1])
