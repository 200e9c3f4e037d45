"""Silence, compression and bounded pulls, over real sockets."""

import csv
from collections import Counter

import numpy as np
import pytest
from commands import saddlenet, summary

import saddlenet as sn
from saddlenet._live.site.linked import LinkedEngines
from saddlenet._live.transport import wire
from saddlenet._session.problem import pose
from saddlenet._session.session import Session

TABLE = "--site site --time t --target y --features a,b"


DAMPED = "damped-saddle-point:step=0.05"


def simulated(sites, algorithm, compress):
    """With the messages of a live agent, which are prepared for loss."""
    stream = sn.Stream.from_table(sites.sample, site="site", time="t", target="y", features="a,b")
    session = Session(pose(stream, "cycle", algorithm, compress=compress, lossy=True))
    session.learn()
    return session.result().to_dict()


@pytest.mark.parametrize(
    ("algorithm", "compress"),
    [("adaptive-saddle-point:news=0.1", "none"), (DAMPED, "top-k"), (DAMPED, "quantise")],
)
def test_the_models_and_the_bytes_are_those_of_a_simulation(
    sites, monkeypatch, algorithm, compress
):
    sizes, pack = {}, wire.pack

    def counted(kind, process, round_, content):
        if kind == wire.Kind.MESSAGE:
            sizes[process, round_] = len(content)  # a resent one counts once
        return pack(kind, process, round_, content)

    monkeypatch.setattr(wire, "pack", counted)
    sites.deploy("AB", "--lockstep", "--algorithm", algorithm, "--compress", compress)
    for name in "AB":
        sites.feed(name, range(1, 101))
    statuses = sites.run("AB")
    local = simulated(sites, algorithm, compress)
    for name, status in statuses.items():
        sites.assert_same_model(status["model"], local["models"][name])
    whole = 200 * max(sizes.values())
    assert sum(sizes.values()) == local["messages"]["bytes"] < 0.6 * whole
    sent = sum(status["sent"]["bytes"] for status in statuses.values())
    assert sent >= local["messages"]["bytes"] + 200 * wire.message_bytes(0)


def test_compressed_links_go_on_exactly_after_a_stop_and_recover_from_a_lost_state(sites):
    sites.deploy("AB", "--lockstep", "--algorithm", DAMPED, "--compress", "quantise")
    for name in "AB":
        sites.feed(name, range(1, 101))
    sites.run("AB", stop_after=33)
    local = simulated(sites, DAMPED, "quantise")
    sites.assert_same_model(sites.run("AB")["A"]["model"], local["models"]["A"])
    (sites.folder / "B/state/checkpoint.npz").unlink()
    for name in "AB":
        sites.edit(name, lockstep=False, deadline=600)
        sites.feed(name, range(101, 301))
    for status in sites.run("AB").values():
        assert status["model"]["coefficients"] == pytest.approx({"a": 3, "b": -2}, abs=0.1)


def test_a_link_that_sits_at_its_cap_is_named(sites, monkeypatch):
    sites.deploy("ABC", "--lockstep", "--algorithm", "robust-saddle-point:step=0.05")
    honest = LinkedEngines.payload

    def payload(engines, k, round_):
        lies = engines.first.block.wiring.first_agent == 2
        return np.full(3, 50.0).tobytes() if lies else honest(engines, k, round_)

    monkeypatch.setattr(LinkedEngines, "payload", payload)
    for name in "ABC":
        sites.feed(name, range(1, 301))
    status = sites.run("ABC")["A"]
    assert {site: facts["at_cap"] for site, facts in status["neighbours"].items()} == {
        "B": False,
        "C": True,
    }
    assert status["model"]["coefficients"] == pytest.approx({"a": 3, "b": -2}, abs=0.1)
    assert "B ok, C ok (at its cap)" in saddlenet(f"status {sites.folder / 'A'}").out


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--algorithm push-sum --network directed-cycle", "one-way links"),
        ("--algorithm ad-ftgl:exchanges=3 --horizon 100", "several exchanges a round"),
        ("--compress zip", "zip"),
    ],
)
def test_what_does_not_run_live_is_refused_by_name(sites, flags, complaint):
    sites.sample.write_text(
        "".join([sites.header, *(x for name in "ABC" for x in sites.lines(name, range(1, 31)))])
    )
    done = saddlenet(f"deploy {sites.sample} {TABLE} {flags} --out {sites.folder / 'out'}")
    assert (done.status, complaint in done.err) == (2, True), done.err


def test_wide_rows_with_time_lags_fill_and_ranges_teach_as_in_a_local_run(sites):
    rng, lines = np.random.default_rng(3), ["time,heat,A,B\n"]
    for t in range(120):
        cells = [f"{value:.3f}" for value in 20 + 5 * np.sin(t / 4) + rng.normal(size=3)]
        cells[0], cells[1] = cells[0] * (t % 9 != 4), "-99" if t == 70 else cells[1]
        time = np.datetime64("2027-03-01T00:00") + np.timedelta64(t, "h")
        lines.append(f"{time},{cells[0]},{cells[1]},{cells[2] * (t % 31 != 7)}\n")
    sites.sample.write_text("".join(lines))
    flags = "--wide --time time --features heat --lags 2h --fill 1h --valid A=0..60"
    where = f"--out {sites.folder} --force --port {sites.spare_port} --input {sites.sample}"
    plain = "--privacy off --no-personal"
    assert saddlenet(f"deploy {sites.sample} {flags} --lockstep {plain} {where}").status == 0
    for name in "AB":
        sites.edit(name, start_deadline=600)
    local = summary(f"run {sites.sample} {flags}")
    statuses = sites.run("AB")
    for name, status in statuses.items():
        sites.assert_same_model(status["model"], local["models"][name])
    assert sum(status["rows"]["learned"] for status in statuses.values()) == local["rows_used"]
    filled = [Counter(status["rows"]["filled"]) for status in statuses.values()]
    assert filled[0] + filled[1] == local["filled"] != {}
    assert sn.status(sites.folder / "A")[0]["status"]["rows"]["learned"] == 117
    printed = saddlenet(f"predict {sites.folder / 'A'} {sites.sample}").out.splitlines()
    last = next(row for row in reversed([*csv.DictReader(printed)]) if row["site"] == "A")
    model, (heat, earlier) = statuses["A"]["model"], (lines[k].split(",") for k in (-1, -3))
    by_hand = np.dot([*model["coefficients"].values()], [float(heat[1]), float(earlier[2])])
    assert float(last["prediction"]) == pytest.approx(by_hand + model["intercept"])
