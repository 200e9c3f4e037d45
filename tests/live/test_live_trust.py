"""Who is listened to, and what is dropped."""

import json
import shutil
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._live.config import read_config
from saddlenet._live.site import neighbours
from saddlenet._live.transport import wire
from saddlenet._live.transport.terms import link_terms, shared_terms
from saddlenet._live.transport.wire import Kind

PROCESS = 77


class Peer:
    """A socket of the test's own, which plays the site B towards the agent A."""

    def __init__(self, sites, stack, secret=None):
        config = read_config(sites.path("B"))
        secret = secret or (sites.folder / "B" / "secret.key").read_bytes().strip()
        self.socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.DEALER))
        self.socket.linger, self.socket.rcvtimeo = 0, 120_000
        self.socket.curve_secretkey, self.socket.curve_publickey = secret, zmq.curve_public(secret)
        link = next(link for link in config.neighbours if link.site == "A")
        self.socket.curve_serverkey = link.public_key.encode()
        self.socket.connect(f"tcp://{link.address}")
        program = config.method.program()
        self.terms = link_terms("B", "A") | shared_terms(config, program)
        self.numbers = program.message_numbers

    def greet(self):
        self.socket.send(
            wire.pack(Kind.NOTE, PROCESS, 0, wire.Note(0, False, 0, 0, False, self.terms))
        )

    def send(self, round_, numbers):
        self.socket.send(wire.pack(Kind.MESSAGE, PROCESS, round_, wire.as_bytes(numbers)))


def copy_site(sites, name, copy):
    shutil.copytree(
        sites.folder / name, sites.folder / copy, ignore=shutil.ignore_patterns("state")
    )
    sites.edit(copy, listen=f"127.0.0.1:{sites.spare_port}")


def test_an_unlisted_key_changes_nothing(sites):
    sites.deploy("AB", "--lockstep")
    _, last = sites.start("A")
    with ExitStack() as stack:
        stranger = Peer(sites, stack, zmq.curve_keypair()[1])
        stranger.greet()
        for round_ in range(1, 101):
            stranger.send(round_, np.full(stranger.numbers, 1e3))
        sites.wait_for("A", lambda status: status["dropped"] == {"unlisted key": 1})
        assert sites.status("A")["neighbours"]["B"]["health"] == "absent"
        for name in "AB":
            sites.feed(name, range(1, 101))
        sites.start("B")
        sites.wait_for_round("A", 100)
    assert not last.done()
    sites.assert_same_model(sites.status("A")["model"], sites.local()["models"]["A"])


def test_a_peer_that_does_not_encrypt_is_counted(sites):
    sites.deploy("AB")
    sites.start("A")
    sites.wait_for_round("A", 0)
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger = 0
        plain.connect(f"tcp://{sites.config('A')['listen']}")
        plain.send(wire.pack(Kind.MESSAGE, PROCESS, 1, bytes(24)))
        sites.wait_for("A", lambda status: "failed handshake" in status["dropped"])
    assert sites.status("A")["rounds"] == 0


def test_a_peer_that_hangs_up_on_our_greeting_is_counted(sites):
    """What the peer of the test above does when it is the first to see the mismatch."""
    sites.deploy("AB")
    sites.start("A")
    sites.wait_for_round("A", 0)
    with socket.create_connection(("127.0.0.1", sites.spare_port + 1)) as peer:
        peer.recv(10)
    sites.wait_for("A", lambda status: status["dropped"] == {"failed handshake": 1})


def test_a_slow_host_name_holds_up_only_its_own_link(sites, monkeypatch, caplog):
    answer, resolve = threading.Event(), socket.getaddrinfo

    def slowly(host, *given, **options):
        if host == "c.test":
            answer.wait(120)
        return resolve("127.0.0.1", *given, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    monkeypatch.setattr(neighbours, "_REDIAL", 1.0)
    sites.deploy("ABC")
    b, c = sites.config("A")["neighbours"]
    sites.edit("A", neighbours=[b, c | {"address": c["address"].replace("127.0.0.1", "c.test")}])
    for name in "ABC":
        sites.start(name)
    sites.wait_for("B", lambda status: status["neighbours"]["A"]["health"] == "ok")
    sites.wait(lambda: "has a host name that gives no address: the resolver" in caplog.text)
    assert sites.status("C")["neighbours"]["A"]["health"] == "absent"
    answer.set()
    sites.wait_for("C", lambda status: status["neighbours"]["A"]["health"] == "ok")


def test_bad_messages_are_dropped_and_counted(sites):
    sites.deploy("AB", "--lockstep")
    sites.feed("A", range(1, 5))
    sites.start("A")
    with ExitStack() as stack:
        peer = Peer(sites, stack)
        peer.greet()
        peer.socket.send(b"")
        peer.socket.send_multipart([b"two", b"frames"])
        peer.socket.send(wire.pack(Kind.NOTE, PROCESS, 0, "[1, 2]"))
        peer.send(1, np.full(peer.numbers, np.nan))
        peer.send(2, np.full(peer.numbers, np.inf))
        peer.send(3, np.ones(peer.numbers + 1))
        peer.send(4, np.ones(peer.numbers - 1))
        sites.wait_for_round("A", 4)
        status = sites.status("A")
        assert status["dropped"] == {"malformed": 4, "non-finite": 2, "oversized": 1}
        assert status["neighbours"]["B"]["missed"] == 4
        assert np.isfinite(status["model"]["intercept"])
        peer.send(5, np.ones(1_000_000))  # ZeroMQ hangs up without reading it
        sites.wait_for("A", lambda status: status["closed_connections"] >= 1)
        assert sites.status("A")["neighbours"]["B"]["round"] == 4


@given(st.binary(max_size=60), st.integers(0, 24))
def test_no_bytes_do_more_than_get_dropped(tail, kept):
    data = wire.pack(Kind.NOTE, PROCESS, 1, "")[:kept] + tail
    with pytest.raises((wire.Dropped, wire.OtherProtocol)):
        wire.as_note(wire.unpack(memoryview(data)).body)


def test_another_protocol_is_refused_with_both_versions(sites):
    sites.deploy("AB")
    _, last = sites.start("A")
    with ExitStack() as stack:
        peer = Peer(sites, stack)
        peer.socket.send(b"SNET\x01\x00 whatever release 1 sends")
        assert b"A speaks 2, and B speaks 1. See CHANGELOG.md" in peer.socket.recv()
    with pytest.raises(sn.InputError, match="cannot talk, as they differ in the protocol"):
        last.result(120)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--features", "a", "--lags", "b:1"], ["the columns", "only A has b", "only B has b[-1]"]),
        (["--algorithm", "damped-saddle-point:step=0.1"], ["the algorithm", "B has damped-saddle"]),
        (["--warmup", "5"], ["the scales"]),
    ],
)
def test_sites_that_differ_are_both_told_in_what(sites, flags, named):
    sites.deploy("AB")
    first = sites.path("A").read_text()
    sites.deploy("AB", *flags)
    sites.path("A").write_text(first)
    for last in [sites.start(name)[1] for name in "AB"]:
        with pytest.raises(sn.InputError) as refusal:
            last.result(120)
        assert all(words in str(refusal.value) for words in named)


def test_one_wrong_site_ends_alone(sites):
    sites.deploy("ABC")
    sites.edit("C", site="D")
    for name in "AB":
        sites.feed(name, range(1, 21))
        sites.start(name)
    with pytest.raises(sn.InputError, match=r"differ in the \w+'s id"):
        sites.start("C")[1].result(120)
    sites.wait_for_round("AB", 20)
    assert sites.status("A")["neighbours"]["C"]["health"] == "refused"


def test_a_second_agent_with_one_id_is_refused_and_the_first_stays(sites, monkeypatch):
    monkeypatch.setattr(neighbours, "HEARTBEAT", 0.1)
    sites.deploy("AB", "--lockstep")
    copy_site(sites, "B", "twin")
    sites.feed("twin", lines=sites.lines("B", range(50, 80)))
    sites.start("A"), sites.start("B")
    sites.wait_for("AB", lambda s: all(n["health"] == "ok" for n in s["neighbours"].values()))
    with pytest.raises(sn.InputError, match="Two agents have the id 'B': one is running already"):
        sites.run("B")
    with pytest.raises(sn.InputError, match="Two agents have the id 'B': A already hears another"):
        sites.run(["twin"])
    for name in "AB":
        sites.feed(name, range(1, 101))
    sites.wait_for_round("A", 100)
    sites.assert_same_model(sites.status("A")["model"], sites.local()["models"]["A"])


def test_a_checkpoint_of_another_deployment_is_refused(sites):
    sites.deploy("A")
    sites.feed("A", range(1, 5))
    sites.run("A")
    sites.deploy("A", "--features", "b,a")
    with pytest.raises(sn.InputError, match="differ in the columns: they are in another order"):
        sites.run("A")


def test_the_format_on_the_wire_stays_as_it_is():
    data = wire.pack(Kind.MESSAGE, 2, 3, wire.as_bytes(np.array([1.0])))
    assert data.hex() == "534e45540200010002000000000000000300000000000000000000000000f03f"
    note = wire.pack(Kind.NOTE, 2, 3, wire.Note(1, True, 2, 0, False, {}))[24:]
    assert (
        " ".join(json.loads(note)) == "knows hears latest calm leaving terms agents joining leaders"
    )
