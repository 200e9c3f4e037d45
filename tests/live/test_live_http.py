"""An agent over HTTP, and `saddlenet status`."""

import http.client
import json
import socket
import threading

import pytest
from commands import saddlenet
from prometheus_client.parser import text_string_to_metric_families

import saddlenet as sn
from saddlenet._live.site.store import Store


def ask(agent, route, body=None, **headers):
    connection = http.client.HTTPConnection(agent.url.removeprefix("http://"), timeout=120)
    try:
        connection.request("GET" if body is None else "POST", route, body, headers)
        answer = connection.getresponse()
        text = answer.read().decode()
    finally:
        connection.close()
    return answer.status, text if route == "/metrics" else json.loads(text)


def serve(sites, name, rows=range(1, 101)):
    sites.feed(name, rows)
    agent, _ = sites.start(name, http=0)
    sites.wait(lambda: agent.url and ask(agent, "/status")[1]["rounds"] == rows[-1])
    return agent


def test_the_routes_answer_and_bad_requests_are_told_why(sites):
    sites.deploy("A")
    agent = serve(sites, "A")
    assert agent.url.startswith("http://127.0.0.1:")
    row = {"a": 1001, "b": "1"}
    assert ask(agent, "/predict", json.dumps(row)) == (200, {"prediction": agent.predict(row)})
    assert ask(agent, "/predict", '{"a": null, "b": 1}') == (200, {"prediction": None})
    assert ask(agent, "/health") == (200, {"healthy": True, "troubles": []})
    families = text_string_to_metric_families(ask(agent, "/metrics")[1])
    metrics = {sample.name: sample for family in families for sample in family.samples}
    assert metrics["saddlenet_rows_learned_total"][1:3] == ({"site": "A"}, 100)
    for route, body, status, cause in [
        ("/predict", "", 400, "not JSON"),
        ("/predict", b"\xff\xfe{", 400, "not JSON"),
        ("/predict", "[" * 100_000, 400, "not JSON"),
        ("/predict", "[1, 2]", 400, "one JSON object"),
        ("/predict", '{"a": [1], "b": 2}', 400, "one JSON object"),
        ("/predict", '{"a": 1}', 422, "no column 'b'"),
        ("/predict", '{"a": "high", "b": 1}', 422, "'a' holds numbers"),
        ("/predict", '{"a": 1.7e308, "b": -1.7e308}', 422, "too large"),
        ("/predict", " " * (2**20 + 1), 413, "past the limit of 1"),
        ("/predict", iter([b" " * 2**19] * 3), 413, "past the limit of 1"),
        ("/predict", None, 405, "POST /predict"),
        ("/forecast", None, 404, "--ahead"),
        ("/", None, 404, "GET /status"),
    ]:
        got, answer = ask(agent, route, body)
        assert (got, cause in answer.get("error", "")) == (status, True), answer
    assert ask(agent, "/status", Host="example.test")[0] == 403
    assert ask(agent, "/status")[1]["rows"]["read"] == 100


def test_beyond_loopback_it_needs_a_token_and_then_every_route_does(sites, monkeypatch):
    sites.deploy("A")
    monkeypatch.delenv("SADDLENET_TOKEN", raising=False)
    for given, complaint in [("0.0.0.0:8000", "needs a token"), ("80000", "HOST:PORT")]:
        done = saddlenet(f"agent {sites.path('A')} --http {given}")
        assert done.status == 2 and complaint in done.err
    monkeypatch.setenv("SADDLENET_TOKEN", "sesame")
    with sn.Agent(sites.path("A"), http="127.0.0.1:0") as agent:
        for route in ("/status", "/health", "/forecast", "/nothing"):
            assert (
                ask(agent, route)[0] == ask(agent, route, Authorization="Bearer sésame")[0] == 401
            )
        assert ask(agent, "/status", Authorization="Bearer sesame")[0] == 200
        assert saddlenet(f"status {agent.url}").status == 0
        monkeypatch.delenv("SADDLENET_TOKEN")
        assert "set SADDLENET_TOKEN" in saddlenet(f"status {agent.url}").out


def test_a_port_in_use_is_named(sites):
    sites.deploy("A")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = saddlenet(f"agent {sites.path('A')} --http {taken.getsockname()[1]}")
    assert done.status == 1 and "Could not serve HTTP" in done.err


def test_answers_do_not_wait_for_a_checkpoint(sites, monkeypatch):
    sites.deploy("A")
    agent = serve(sites, "A")
    saving, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(Store, "save", lambda *_: saving.set() or go_on.wait(120))
    sites.feed("A", [101])
    assert saving.wait(120)
    assert ask(agent, "/predict", '{"a": 1000, "b": 0}')[1]["prediction"] == pytest.approx(
        5, abs=0.1
    )
    assert [ask(agent, route)[0] for route in ("/status", "/health", "/metrics")] == [200] * 3
    go_on.set()


def test_health_fails_while_rows_or_neighbours_are_stale(sites):
    sites.deploy("AB", "--deadline", "0.4")
    sites.edit("A", stale_after=1.0)
    sites.feed("B", range(1, 101))
    b, _ = sites.start("B")
    agent = serve(sites, "A")
    sites.wait(lambda: ask(agent, "/health")[0] == 503)
    assert ask(agent, "/health")[1]["troubles"][0].startswith("no usable row has come for")
    times = iter(range(101, 10_000))
    sites.wait(lambda: sites.feed("A", [next(times)]) or ask(agent, "/health")[0] == 200)
    b.stop()
    sites.wait(lambda: "its neighbour B is stopped" in ask(agent, "/health")[1]["troubles"])


def test_status_shows_each_site_and_fails_if_one_is_unwell(sites):
    sites.deploy("AB", "--lockstep")
    assert "A is unwell: it has never run here" in saddlenet(f"status {sites.folder}").out
    sites.feed("B", range(1, 100), lines=["B,100,1000,NA,5\n"])
    b, last_of_b = sites.start("B")
    agent = serve(sites, "A")
    sites.wait_for_round("AB", 100)
    done = saddlenet(f"status {agent.url} {sites.folder / 'B' / 'state'}")
    _, a, second = map(str.split, done.out.splitlines())
    assert done.status == 0
    assert (a[:5], a[6:]) == (["A", "ok", "100", "100", "0"], ["B", "ok"])
    assert second[:5] == ["B", "ok", "99", "99", "1"] and 0.05 < float(second[5]) < 0.3
    running = sites.status("B")
    b.stop(), last_of_b.result(120)
    done = saddlenet(f"status {sites.folder / 'B'}")
    assert done.status == 1 and "B is unwell: it has stopped" in done.out
    path = sites.folder / "B" / "state" / "status.json"
    for facts, trouble in [
        (running, "it has died"),  # what a kill leaves
        (running | {"host": "another", "written": "2020-01-01T00:00:00+00:00"}, "days old"),
        ([1], "no agent's status"),
    ]:
        path.write_text(json.dumps(facts))
        report = json.loads(saddlenet(f"status {path} --json").out)
        assert not report["healthy"] and trouble in report["sites"][0]["troubles"][0]
    assert "does not answer" in saddlenet(f"status http://127.0.0.1:{sites.spare_port}").out
    assert saddlenet(f"status {sites.folder / 'nowhere'}").status == 2
