"""An agent over HTTP, and `saddlenet status`. Every server and client is on loopback."""

import http.client
import json
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest
import zmq
from commands import saddlenet
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import saddlenet as sn
from saddlenet._live.input import posted
from saddlenet._live.serve import routes, server
from saddlenet._live.site.store import Store
from saddlenet._live.transport.sockets import MOST_STRANGERS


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


def metrics(agent):
    families = text_string_to_metric_families(ask(agent, "/metrics")[1])
    return {sample.name: sample for family in families for sample in family.samples}


def as_rows(lines):
    cells = (line.strip().split(",") for line in lines)
    return [dict(zip(("site", "t", "a", "b", "y"), row, strict=True)) for row in cells]


def post(agent, rows, **headers):
    return ask(agent, "/rows", json.dumps(rows), **headers)


def waiting_for_posts(sites, name="A"):
    agent, last = sites.start(name, http=0)
    sites.wait(lambda: agent.url)
    return agent, last


def is_closed(connection):
    with suppress(BlockingIOError):
        with suppress(ConnectionError):
            while connection.recv(4096, socket.MSG_DONTWAIT):
                pass
        return True
    return False


def test_the_routes_answer_and_bad_requests_are_told_why(sites):
    sites.deploy("A")
    agent = serve(sites, "A")
    assert agent.url.startswith("http://127.0.0.1:")
    row = {"a": 1001, "b": "1"}
    assert ask(agent, "/predict", json.dumps(row)) == (200, {"prediction": agent.predict(row)})
    assert ask(agent, "/predict", '{"a": null, "b": 1}') == (200, {"prediction": None})
    assert ask(agent, "/health") == (200, {"healthy": True, "troubles": []})
    assert metrics(agent)["saddlenet_rows_learned_total"][1:3] == ({"site": "A"}, 100)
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
        ("/predict", json.dumps({"a": 1, "b": 1, "t": f"1{' ' * 400_000}x"}), 400, "'t' is past"),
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
    for place, complaint in [("0.0.0.0:8000", "needs a token"), ("80000", "HOST:PORT")]:
        done = saddlenet(f"agent {sites.path('A')} --http {place}")
        assert done.status == 2 and complaint in done.err
    monkeypatch.setenv("SADDLENET_TOKEN", "sesame")
    with sn.Agent(sites.path("A"), http="127.0.0.1:0") as agent:
        for route in ("/status", "/health", "/forecast", "/nothing"):
            assert (
                ask(agent, route)[0] == ask(agent, route, Authorization="Bearer sésame")[0] == 401
            )
        assert ask(agent, "/status", Authorization="Bearer sesame")[0] == 200
        (row,) = as_rows(sites.lines("A", [1]))
        assert post(agent, row)[0] == 401
        assert post(agent, row, Authorization="Bearer sesame")[1]["accepted"] == 1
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


def test_health_fails_while_rows_are_stale_and_only_lists_a_neighbour_that_is_down(sites):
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
    working = 200, {"healthy": True, "troubles": ["its neighbour B is stopped"]}
    sites.wait(lambda: sites.feed("A", [next(times)]) or ask(agent, "/health") == working)
    done = saddlenet(f"status {agent.url}")
    assert done.status == 1 and "its neighbour B is stopped" in done.out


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


def test_posted_rows_teach_what_a_file_does(sites):
    sites.deploy("A")
    agent, last = waiting_for_posts(sites)
    rows = as_rows(sites.lines("A", range(1, 101)))
    assert post(agent, rows[0]) == (200, {"accepted": 1, "repeated": 0})
    numbers = [{name: float(row[name]) for name in "taby"} for row in rows[1:]]
    assert post(agent, numbers[:60]) == (200, {"accepted": 60, "repeated": 0})
    assert post(agent, numbers[50:]) == (200, {"accepted": 39, "repeated": 10})
    sites.wait_for_round("A", 100)
    agent.stop()
    over_http, predictions = last.result(120), sites.predictions("A")
    (sites.folder / "A" / "state").rename(sites.folder / "aside")
    sites.feed("A", range(1, 101))
    sites.assert_same_model(over_http["model"], sites.run("A")["A"]["model"])
    assert predictions == [row | {"line": ""} for row in sites.predictions("A")]


@pytest.mark.parametrize("timed", [True, False])
def test_an_acknowledged_row_is_learned_once_whatever_a_crash_undoes(sites, timed, monkeypatch):
    sites.deploy("A", timed=timed)
    rows = as_rows(sites.lines("A", range(1, 31)))
    agent, last = waiting_for_posts(sites)
    post(agent, rows[:10])
    sites.wait_for_round("A", 10)
    with monkeypatch.context() as crash:
        crash.setattr(Store, "save", lambda *_: 1 / 0)
        assert post(agent, rows[10:20])[0] == 200
        assert isinstance(last.exception(120), ZeroDivisionError)
    agent, last = waiting_for_posts(sites)
    assert post(agent, rows[10:20])[1] == {"accepted": 0, "repeated": 10}
    assert post(agent, rows[20:])[1] == {"accepted": 10, "repeated": 0}
    sites.wait_for_round("A", 30)
    sites.wait(lambda: ask(agent, "/status")[1]["rows"]["learned"] == 30)
    assert metrics(agent)["saddlenet_rows_learned_total"].value == 20  # since this start
    assert [row["target"] for row in sites.predictions("A")] == [
        f"{float(row['y']):.10g}" for row in rows
    ]


def test_one_bad_row_refuses_its_whole_request_and_is_named(sites):
    sites.deploy("A")
    agent, _ = waiting_for_posts(sites)
    good, other = as_rows(sites.lines("A", [1, 2]))
    for bad, cause in [
        (other | {"a": "high"}, "Column 'a' holds numbers, but this row has 'high'"),
        (other | {"t": "noon"}, "Column 't' has 'noon'"),
        (other | {"t": None}, "Column 't' has no time"),
        (other | {"t": 1e9}, "too far ahead"),
        (other | {"site": "B"}, "this agent is 'A'"),
        (other | {"b": [1]}, "Column 'b' has several values"),
        (other | {"y": "\ud800"}, "Column 'y' has half a surrogate pair"),
        ({"t": 2, "a": 1, "y": 1}, "no column 'b'"),
        ({"t": 2, "a": 1, "b": 1, "yy": 1}, "no column 'y'"),
        (7, "one JSON object"),
    ]:
        status, answer = post(agent, [good, bad])
        assert (status, answer["accepted"], answer["bad_rows"][0]["row"]) == (422, 0, 2)
        assert cause in answer["error"] and "No row of this request was kept" in answer["error"]
    assert post(agent, [good, other | {"a": None}])[1] == {"accepted": 2, "repeated": 0}
    sites.wait_for("A", lambda status: status["rows"]["skipped"] == {"missing a": 1})


def test_a_question_about_a_time_long_past_is_no_error(sites):
    sites.deploy("A", "--lags", "1")
    row = {"t": -1e30, "a": 1000, "b": 0}
    assert ask(serve(sites, "A"), "/predict", json.dumps(row))[0] == 200


def test_a_web_page_cannot_write(sites):
    sites.deploy("A")
    agent, _ = waiting_for_posts(sites)
    (row,) = as_rows(sites.lines("A", [1]))
    for headers, status in [
        ({"Origin": "https://example.test"}, 403),
        ({"Origin": "http://localhost:3000", "Content-Type": "application/json"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "rebound.example.test:80"}, 403),
        ({"Host": "127.0.0.1.example.test"}, 403),
        ({"Content-Type": "text/plain;charset=UTF-8"}, 415),
    ]:
        assert post(agent, row, **headers)[0] == status
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert post(agent, row, **as_curl_sends_it)[1]["accepted"] == 1


def test_rows_are_refused_where_they_could_not_be_kept_or_learned(sites, monkeypatch):
    sites.deploy("AB")
    monkeypatch.setattr(posted, "MOST_BYTES", 2**16)
    agent, _ = waiting_for_posts(sites)
    rows = as_rows(sites.lines("A", range(1, 2000)))
    status, answer = post(agent, rows)
    assert status == 503 and "full" in answer["error"]
    assert post(agent, rows[:5])[1] == {"accepted": 5, "repeated": 0}
    relay, _ = sites.start("B", http=0, input="")
    sites.wait(lambda: relay.url)
    assert post(relay, as_rows(sites.lines("B", [1])))[0] == 409


def test_a_key_tells_equal_batches_apart(tmp_path):
    with closing(posted.Inbox(tmp_path, 0, distinct=False)) as inbox:
        twins = [{"x": 1}, {"x": 1}]
        assert [inbox.put(twins), inbox.put([{"x": 1.0}, {"x": "1"}])] == [2, 0]
        assert [inbox.put(twins, key) for key in ("k1", "k2", "k1")] == [2, 2, 0]
        with pytest.raises(sn.InputError, match="came with other rows"):
            inbox.put([{"x": 2}], "k1")
        assert inbox.waiting == 6
    with closing(sqlite3.connect(tmp_path / posted.POSTED)) as later_release:
        later_release.execute("PRAGMA user_version = 99")
    with pytest.raises(sn.InputError, match="Upgrade saddlenet"):
        posted.Inbox(tmp_path, 0, distinct=False)


def test_one_row_that_can_equal_another_is_a_resend_only_where_a_retry_could_come(tmp_path):
    one, two = [{"x": 1}], [{"x": 2}]
    with closing(posted.Inbox(tmp_path, 0, distinct=False)) as inbox:
        assert [inbox.put(rows) for rows in (one, one, two, one)] == [1, 0, 1, 1]
    with closing(posted.Inbox(tmp_path, 0, distinct=False)) as inbox:  # the last answer was lost
        assert [inbox.put(rows) for rows in (two, one, one, two, one)] == [1, 0, 0, 1, 1]


def test_equal_sales_all_count_but_not_one_whose_client_gave_up_and_sent_it_again(
    sites, monkeypatch
):
    sites.deploy("A", "--ahead", "1", "--features", "none", "--aggregate", "sum")
    agent, _ = waiting_for_posts(sites)
    sales = [{"t": 1, "y": y} for y in (5, 7, 5, 9)]
    assert [post(agent, sale)[1]["accepted"] for sale in sales[:3]] == [1, 1, 1]
    real, began, disk = posted.Inbox.put, threading.Event(), threading.Event()
    monkeypatch.setattr(
        posted.Inbox, "put", lambda *given: (began.set(), disk.wait(120), real(*given))[-1]
    )
    with closing(http.client.HTTPConnection(agent.url.removeprefix("http://"))) as impatient:
        impatient.request("POST", "/rows", json.dumps(sales[3]))
        assert began.wait(120)
        impatient.sock.shutdown(socket.SHUT_WR)
        sites.wait(lambda: is_closed(impatient.sock))
    disk.set()
    assert [post(agent, sale)[1]["accepted"] for sale in sales[1::2]] == [1, 0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 1, 2, 3, "take", "save", "kill"]), max_size=20), st.booleans())
def test_the_inbox_gives_each_row_once_and_in_order(tmp_path_factory, events, timed):
    folder = tmp_path_factory.mktemp("inbox")
    inbox, sent, learned, checkpoint = posted.Inbox(folder, 0, timed), [], [], []
    for event in [*events, "take"]:
        if event == "take":
            learned += [row.cells for row in iter(inbox.next, None)]
        elif event == "save":
            checkpoint = list(learned)
            inbox.saved()
        elif event == "kill":
            inbox.close()
            inbox, learned = posted.Inbox(folder, len(checkpoint), timed), list(checkpoint)
        else:
            batch = [{"t": event, "y": y} for y in (1, 1, 2)]
            inbox.put(batch)
            sent += batch * (batch[0] not in sent)
    inbox.close()
    assert learned == sent


def test_idle_and_slow_clients_are_hung_up_on_while_others_are_served(sites, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    monkeypatch.setattr(server, "IDLE_SECONDS", 1.0)
    monkeypatch.setattr(routes, "BODY_SECONDS", 0.1)
    sites.deploy("A")
    agent, _ = waiting_for_posts(sites)
    http_port = int(agent.url.rpartition(":")[2])
    with ExitStack() as stack:

        def connect(port, count):
            address = "127.0.0.1", port
            return [stack.enter_context(socket.create_connection(address)) for _ in range(count)]

        idle = connect(http_port, 30)
        idle[-1].sendall(b"GET /status HTTP/1.1\r\nHost: local")
        strangers = connect(sites.spare_port + 1, MOST_STRANGERS + 10)
        (slow,) = connect(http_port, 1)
        slow.sendall(b"POST /rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n[")
        assert b" 408 " in slow.recv(100)
        assert sum(map(is_closed, idle)) >= 30 - 8
        assert post(agent, as_rows(sites.lines("A", range(1, 6))))[0] == 200
        sites.wait_for_round("A", 5)
        assert all(map(is_closed, strangers[:10]))
        sites.wait(lambda: all(map(is_closed, idle)))


def test_sites_whose_names_have_only_ipv6_addresses_meet(sites, monkeypatch):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    resolve, bind = socket.getaddrinfo, zmq.Socket.bind
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("::1", *a, **k))
    # A test listens on loopback alone. That address, too, binds only a socket that takes IPv6.
    on_loopback = lambda at: at.replace("*", "[::1]").replace("0.0.0.0", "127.0.0.1")  # noqa: E731
    monkeypatch.setattr(zmq.Socket, "bind", lambda self, at: bind(self, on_loopback(at)))
    port = sites.spare_port
    sites.deploy("AB", "--address", f"A=a.test:{port + 1}", "--address", f"B=b.test:{port + 2}")
    sites.start("A"), sites.start("B")
    sites.wait_for("A", lambda status: status["neighbours"]["B"]["health"] == "ok")


def test_a_default_network_fed_over_http_learns_each_acknowledged_row_once_despite_kills(sites):
    served = SimpleNamespace(url=f"http://127.0.0.1:{sites.spare_port}")

    def send(rows):
        def is_answered():
            try:
                return post(served, rows)[0] == 200
            except OSError:
                return False

        sites.wait(is_answered, pause=0.1)

    rows = {name: as_rows(sites.lines(name, range(1, 301))) for name in "AB"}
    sites.sample.write_text(
        "".join([sites.header, *sites.lines("A", [1, 2]), *sites.lines("B", [1])])
    )
    table = "--site site --time t --target y --deadline 0.5"
    line = (
        f"deploy {sites.sample} {table} --port {sites.spare_port + 1} --out {sites.folder} --force"
    )
    assert saddlenet(line).status == 0
    sites.edit("A", checkpoint_every=0.3)
    b, _ = sites.start("B", http=0)
    sites.wait(lambda: b.url and post(b, rows["B"])[0] == 200)
    for first, stop in ((0, 100), (50, 280)):  # as a client that lost an answer would
        process = sites.spawn("A", "--http", str(sites.spare_port))
        send(rows["A"][first : stop - 30])
        sites.wait_for_round("A", stop - 30)
        send(rows["A"][stop - 30 : stop])
        process.kill()
        process.wait()
    a, _ = sites.start("A", http=sites.spare_port)
    send(rows["A"][250:])
    sites.wait_for("AB", lambda status: status["rows"]["learned"] == 300)
    assert [line["time"] for line in sites.predictions("A")] == [row["t"] for row in rows["A"]]
    assert a.status()["privacy"]["releases"] >= 1
    assert a.predict({"a": 1001, "b": 1}) == pytest.approx(6, abs=0.3)
