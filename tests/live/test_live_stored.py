"""Deployments that a release wrote go on under this one."""

import json
import re
import shutil

import pytest
import zmq
from commands import saddlenet
from stored_files import EXPECTED, RELEASE_1

import saddlenet as sn
from saddlenet._privacy import field

RELEASE_2 = RELEASE_1.with_name("2")
EXPECTED_2 = json.loads((RELEASE_2 / "expected-live.json").read_text())


def install(sites, name, release=RELEASE_1):
    """The stored folders, with new keys and free ports, and the rest of each site's 120 rows."""
    shutil.copytree(release / name, sites.folder, dirs_exist_ok=True)
    pairs = {site: [key.decode() for key in zmq.curve_keypair()] for site in "abc"}
    rows = (RELEASE_1 / "rows.csv").read_text().splitlines(True)[1:]

    def moved(address):
        return re.sub(r"2740(\d)", lambda port: str(sites.spare_port + int(port[1])), address)

    for site in "abc":
        (sites.folder / site / "secret.key").touch(0o600)
        (sites.folder / site / "secret.key").write_text(pairs[site][1])
        config = sites.config(site)
        links = [
            link | {"public_key": pairs[link["site"]][0], "address": moved(link["address"])}
            for link in config["neighbours"]
        ]
        sites.edit(site, neighbours=links, listen=moved(config["listen"]), start_deadline=120)
        given = (sites.folder / site / "rows.csv").read_text().count("\n") - 1
        sites.feed(site, lines=[line for line in rows if line.startswith(site)][given:])


@pytest.mark.parametrize("name", ["live-default", "live-damped"])
def test_version_1_agents_go_on_with_what_they_had_learned(sites, name):
    install(sites, name)
    for site, status in sites.run("abc").items():
        expected = EXPECTED[name]["finished"][site]
        assert status["rounds"] == 120
        assert status["rows"]["learned"] == expected["rows"]["learned"]
        assert len(sites.predictions(site)) == 120
        if name == "live-damped":
            sites.assert_same_model(status["model"], expected["model"])
            continue
        # The default's method has changed. Its very next predictions show that it lost nothing.
        weights = expected["model"]["coefficients"]
        assert status["model"]["coefficients"] == pytest.approx(weights, abs=0.01)
        rows = [row for row in sites.predictions(site)[80:86] if row["target"]]
        assert max(abs(float(row["prediction"]) - float(row["target"])) for row in rows) < 1


def test_a_version_1_site_shows_its_status_and_predicts(sites):
    install(sites, "live-damped")
    (report,) = sn.status(sites.folder / "a")
    assert (report["site"], report["status"]["rounds"]) == ("a", 80)
    coefficients = sn.load(sites.folder / "a" / "state").coefficients("a")
    sites.assert_same_model(coefficients, report["status"]["model"])


def test_a_version_1_network_keeps_its_learning_when_one_site_leaves_and_one_joins(sites):
    install(sites, "live-default")
    header, *lines = (RELEASE_1 / "rows.csv").read_text().splitlines(True)
    lines = [re.sub("^c", "d", line) for line in lines]
    sites.sample.write_text("".join([header, *lines]))
    table = "--site site --time time --target y --features u,v,kind"
    done = saddlenet(f"deploy {sites.sample} {table} --out {sites.folder} --force --privacy off")
    assert "have learned stay" in done.out and "Left: c." in done.out
    (sites.folder / "d/rows.csv").write_text("".join([header, *lines[3 * 80 :]]))
    statuses = sites.run("abd")
    for site in "ab":
        expected = EXPECTED["live-default"]["finished"][site]
        assert statuses[site]["rows"]["learned"] == expected["rows"]["learned"]
    for status in statuses.values():
        weights = expected["model"]["coefficients"]
        assert status["model"]["coefficients"] == pytest.approx(weights, abs=0.1)


@pytest.fixture
def no_noise(monkeypatch):
    """As when the expected results were made."""
    monkeypatch.setattr(field, "secret_noise", lambda sums, deviation: sums.copy())


@pytest.mark.parametrize("name", ["live-learning", "live-personal", "live-private"])
def test_version_2_agents_that_learn_go_on_as_that_release_did(sites, no_noise, name):
    install(sites, name, RELEASE_2)
    for site, status in sites.run("abc").items():
        expected = EXPECTED_2[name]["finished"][site]
        assert {key: status["rows"][key] for key in expected["rows"]} == expected["rows"]
        sites.assert_same_model(status["model"], expected["model"])
        assert status["mean_loss"] == pytest.approx(expected["mean_loss"])
        written = [row["prediction"] for row in sites.predictions(site)[80:]]
        assert [float(z) if z else None for z in written] == pytest.approx(expected["predictions"])


@pytest.mark.parametrize("name", ["live-forecast", "live-private-forecast"])
def test_version_2_agents_that_forecast_keep_their_past_and_go_on(sites, no_noise, name):
    install(sites, name, RELEASE_2)
    for site, status in sites.run("abc").items():
        expected = EXPECTED_2[name]["finished"][site]
        assert {key: status["rows"][key] for key in expected["rows"]} == expected["rows"]
        before, now = (
            [line.split(",")[:7] for line in (at / site / "state/backtest.csv").read_text().split()]
            for at in (RELEASE_2 / name, sites.folder)
        )
        assert now[: len(before)] == before
        for h, scores in expected["ahead"].items():
            assert status["ahead"][h]["forecasts"] == scores["scored"]
            assert status["ahead"][h]["rmse"]["forecast"] < 1.03 * scores["rmse"]["forecast"]


@pytest.mark.parametrize("rotated", [False, True])
def test_a_version_2_forecaster_is_rebuilt_from_its_backtest_or_else_its_lags(sites, rotated):
    install(sites, "live-forecast", RELEASE_2)
    if rotated:
        (sites.folder / "b/state/backtest.csv").unlink()
    with sn.Agent(sites.path("b")) as agent:
        first, taken = agent.forecast()[0], agent._site.stepper.task.readings_taken[0, 0]
    stopped = EXPECTED_2["live-forecast"]["stopped"]["b"]
    assert first["time"] == "2024-03-04T08:00:00" and 25 < first["forecast"] < 45
    assert taken == (24 if rotated else stopped["rows"]["learned"] - 1)  # none scored the first
    for h, scores in agent.status()["ahead"].items():
        assert scores["forecasts"] == stopped["ahead"][h]["scored"]
