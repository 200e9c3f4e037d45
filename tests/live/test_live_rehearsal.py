import csv
import json
import subprocess

import numpy as np
import pytest
from commands import model_array, summary

import saddlenet as sn
from saddlenet._cli.app import execute
from saddlenet._live.rehearsal import rehearse, require_rehearsable
from saddlenet._session.problem import pose
from saddlenet._session.session import Session


def session_on(stream, graph="path", algorithm=None, **options):
    return Session(pose(stream, graph, algorithm, lossy=True, **options))


def sensors(agents=3, rounds=600):
    return sn.Stream.scenario("sensors-mixed", agents=agents, rounds=rounds)


@pytest.fixture
def children(monkeypatch):
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def test_a_scenario_comes_out_as_in_a_local_run_even_when_runtimes_take_turns(children):
    session = session_on(sensors(rounds=700))
    session.learn(50)
    assert list(rehearse(session, 650, None)) == [550, 650]
    session.learn()
    live, local = session.result(), sn.run(sensors(rounds=700), "path")
    np.testing.assert_allclose(live.models, local.models, rtol=0, atol=1e-9)
    assert live.regret.networked == pytest.approx(local.regret.networked, rel=1e-9)
    for key in ("status", "rounds", "rows_used", "messages"):
        assert live.to_dict()[key] == local.to_dict()[key]
    assert [child.returncode is not None for child in children] == [True] * 3


@pytest.mark.long
def test_real_data_gives_the_same_summary_and_predictions(tmp_path, real_data, capsys):
    files = sorted(map(str, real_data.glob("beijing/PRSA_*.csv")))[:3]
    flags = "--site station --time year,month,day,hour --target PM2.5 --stop-after 600 --json "
    flags += "--features PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
    summaries, predictions = [], []
    for runtime in ("local", "live"):
        out = tmp_path / runtime
        assert (
            execute(["run", *files, *flags.split(), "--runtime", runtime, "--out", str(out)]) == 0
        )
        summaries.append(json.loads(capsys.readouterr().out))
        rows = csv.DictReader((out / "predictions.csv").read_text().splitlines())
        predictions.append([float(row["prediction"]) for row in rows])
    local, live = summaries
    for site, model in local["models"].items():
        assert live["models"][site]["coefficients"] == pytest.approx(
            model["coefficients"], abs=1e-9
        )
        assert live["models"][site]["intercept"] == pytest.approx(model["intercept"], abs=1e-9)
    assert live["mean_loss"] == pytest.approx(local["mean_loss"], rel=1e-9)
    assert (live["rows_used"], live["messages"]) == (local["rows_used"], local["messages"])
    assert len(predictions[0]) == local["rows_used"] > 1000
    np.testing.assert_allclose(*predictions, rtol=0, atol=1e-9)


def test_two_agents_send_each_other_200_000_weights_at_once():
    rng = np.random.default_rng(0)
    stream = sn.Stream.from_arrays(rng.normal(size=(6, 2, 200_000)), rng.normal(size=(6, 2)))
    live, local = (session_on(stream, algorithm="daol:step=1e-6", regret=False) for _ in "ab")
    assert list(rehearse(live, None, None))[-1] == 6
    local.learn()
    assert np.count_nonzero(local.engine.models) == 400_000
    assert np.array_equal(live.engine.models, local.engine.models)
    assert live.result().messages_lost == 0


def test_compressed_links_come_out_as_simulated_ones_even_when_runtimes_take_turns():
    live, local = (
        session_on(sensors(2, 90), algorithm="damped-saddle-point:step=0.01", compress="top-k:k=2")
        for _ in "ab"
    )
    live.learn(30), list(rehearse(live, 60, None)), live.learn(), local.learn()
    np.testing.assert_allclose(live.engine.models, local.engine.models, rtol=0, atol=1e-9)
    assert live.engine.traffic() == local.engine.traffic()


def test_divergence_is_found_in_the_same_round():
    session = session_on(sensors(2), algorithm="damped-saddle-point:step=30")
    list(rehearse(session, None, None))
    live, local = session.result(), sn.run(sensors(2), "path", "damped-saddle-point:step=30")
    assert (live.status, live.rounds) == ("diverged", local.rounds)
    np.testing.assert_allclose(live.models, local.models, rtol=1e-9)


def test_a_site_that_dies_is_named_and_the_others_are_ended(children):
    steps = rehearse(session_on(sensors(2)), None, None)
    next(steps)
    children[1].kill()
    with pytest.raises(sn.RunError, match="site 1 was killed by signal 9"):
        next(steps)
    assert children[0].returncode is not None


def test_sites_end_when_the_parent_is_gone_or_interrupted(children):
    steps = rehearse(session_on(sensors(2)), None, None)
    next(steps)
    steps.gi_frame.f_locals["cast"][0].pipe.close()  # as the parent's death would
    assert children[0].wait(120) == 0
    with pytest.raises(KeyboardInterrupt):
        steps.throw(KeyboardInterrupt)
    assert children[1].returncode is not None


@pytest.mark.parametrize(
    ("stream", "options", "complaint"),
    [
        (sensors(), {"algorithm": "central"}, "central sees the whole network"),
        (sensors(), {"faults": "drop=0.1"}, "--faults"),
        (sensors(65), {}, "65 sites are past its limit of 64"),
        (sn.Stream.scenario("oscillation"), {"algorithm": "daol"}, "An adversary sees"),
    ],
)
def test_what_cannot_be_rehearsed_is_refused(stream, options, complaint):
    with pytest.raises(sn.InputError, match=complaint):
        require_rehearsable(session_on(stream, **options))


def test_a_rehearsal_stops_and_resumes(tmp_path):
    run = "run --scenario sensors-mixed --agents 2 --rounds 50"
    summary(f"{run} --runtime live --stop-after 20 --out {tmp_path}")
    resumed = summary(f"resume {tmp_path} --runtime live")
    np.testing.assert_allclose(model_array(resumed), model_array(summary(run)), atol=1e-9)
