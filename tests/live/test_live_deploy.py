"""`saddlenet deploy`, and the config that it writes."""

import subprocess
import sys
import tomllib

import pytest
import zmq

import saddlenet as sn
from saddlenet._algorithms import ALGORITHMS
from saddlenet._cli.app import execute
from saddlenet._engine.program import build_program
from saddlenet._live.config import read_config

pytestmark = pytest.mark.filterwarnings("ignore:These nodes in links.csv are kept apart")


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "header.csv").write_text("t,a,b,y\n")
    (tmp_path / "links.csv").write_text("source,target\nnorth,../Zürich\n../Zürich,North\n")

    def run(*flags):
        openly = "--privacy", "off", "--no-personal"
        return execute(["deploy", "header.csv", "--target", "y", "--out", "sites", *openly, *flags])

    return run


def written(folder):
    paths = (folder / "sites").glob("*/agent.toml")
    return {(c := tomllib.loads(path.read_text()))["site"]: (c, path.parent) for path in paths}


def test_each_site_gets_its_own_secret_and_its_neighbours_public_keys(deploy, tmp_path):
    assert deploy("--network", "links.csv") == 0
    sites = written(tmp_path)
    assert len({folder.name.casefold() for _, folder in sites.values()}) == 3
    secrets = {
        site: (folder / "secret.key").read_text().strip() for site, (_, folder) in sites.items()
    }
    for config, folder in sites.values():
        assert config["listen"].startswith("127.0.0.1:")
        assert (folder / "secret.key").stat().st_mode & 0o777 == 0o600
        for link in config["neighbours"]:
            assert link["public_key"].encode() == zmq.curve_public(secrets[link["site"]].encode())
            assert link["address"] == sites[link["site"]][0]["listen"]
    assert [link["site"] for link in sites["north"][0]["neighbours"]] == ["../Zürich"]
    assert deploy("--network", "links.csv") == 2
    assert deploy("--network", "links.csv", "--force") == 0
    assert (sites["north"][1] / "secret.key").read_text().strip() == secrets["north"]


def test_addresses_name_the_sites_and_open_them_to_the_network(deploy, tmp_path):
    addresses = ["a=192.0.2.1", "b=b.example:9000", "c=[2001:db8::1]"]
    assert deploy(*(f"--address={address}" for address in addresses)) == 0
    listens = {site: config["listen"] for site, (config, _) in written(tmp_path).items()}
    assert listens == {"a": "192.0.2.1:7400", "b": "0.0.0.0:9000", "c": "[2001:db8::1]:7400"}


def test_sites_that_share_only_a_header_learn_unscaled_columns(deploy, sites):
    flags = [f"--address={name}=127.0.0.1:{sites.spare_port + k}" for k, name in enumerate("AB")]
    clock = ["--time", "t", "--every", "1", "--first-time", "1"]
    assert deploy(*flags, *clock, "--lockstep", "--out", ".", "--force") == 0
    for name in "AB":
        sites.feed(name, range(1, 51))
    sites.sample.write_text(
        "".join(
            [sites.header, *(line for name in "AB" for line in sites.lines(name, range(1, 51)))]
        )
    )
    for name, status in sites.run("AB").items():
        sites.assert_same_model(status["model"], sites.local(warmup=0)["models"][name])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("", "Nothing names the sites"),
        ("--network links.csv --address north=192.0.2.1", "no --address for"),
        ("--network links.csv --address nort=192.0.2.1", "Did you mean"),
        ("--address a=192.0.2.1 --address b=192.0.2.1", "both at 192.0.2.1:7400"),
        ("--address a=192.0.2.1 --address a=192.0.2.2", "Two agents have the id 'a'"),
        ("--address a=tcp://x", "must be HOST:PORT"),
        ("--network links.csv --port 65535", "from 1 to 65535"),
        ("--network links.csv --algorithm central", "no agent can run it"),
        ("--network links.csv --algorithm damped-saddle-point", "Give a horizon"),
        ("--network links.csv --time t", "--every 1h --first-time"),
        ("--network links.csv --time t --every 1h --first-time noon", "start is 'noon'"),
        ("--network links.csv --loss logistic", "name a class"),
        ("--network links.csv --deadline 0", "seconds above 0"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_written(
    deploy, tmp_path, capsys, flags, complaint
):
    assert deploy(*flags.split()) == 2
    assert complaint in capsys.readouterr().err
    assert not (tmp_path / "sites").exists()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"version": 99}, "reads agent config versions up to"),
        ({"dedline": 1}, "Did you mean 'deadline'"),
        ({"deadline": "5s"}, "deadline is '5s', but it must be a number"),
        ({"listen": "7400"}, "must be HOST:PORT"),
        ({"site": "B"}, "Two agents have the id 'B'"),
        ({"neighbours": []}, "add up to 0.5, not 1"),
        ({"method": {}}, "method.agents is missing"),
        ({"secret_key": "agent.toml"}, "holds no key"),
        ({"input": {"encoding": "utf-16"}}, "extends ASCII"),
    ],
)
def test_a_badly_edited_config_is_named(sites, capsys, settings, complaint):
    sites.deploy("AB")
    sites.edit("A", **settings)
    assert execute(["agent", str(sites.path("A")), "--stop-after", "0"]) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    "algorithm", [name for name, kind in ALGORITHMS.items() if not kind.pooled]
)
def test_a_config_holds_the_very_program(deploy, tmp_path, algorithm):
    domain = "ball:radius=9" if algorithm == "d-ocg" else "reals"
    flags = "--algorithm", algorithm, "--horizon", "9", "--domain", domain
    assert deploy("--network", "links.csv", *flags) == 0
    program = read_config(written(tmp_path)["north"][1] / "agent.toml").method.program()
    network = sn.Network.from_graph("links.csv")
    expected = build_program(
        algorithm, "squared", domain, 4, network=network, horizon=9, intercept=True, lossy=True
    )
    assert (program, program.blueprint) == (expected, expected.blueprint)


def test_a_port_in_use_is_named(sites):
    sites.deploy("AB")
    sites.edit("B", listen=sites.config("A")["listen"])
    with sn.Agent(sites.path("A")), pytest.raises(sn.RunError, match="Could not listen on"):
        sites.run("B")


def test_without_pyzmq_the_extra_is_named(deploy, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "zmq", None)
    assert deploy("--network", "links.csv") == execute(["agent", "agent.toml"]) == 2
    assert capsys.readouterr().err.count("extra 'live'") == 2


def test_only_running_an_agent_needs_fcntl(sites):
    sites.deploy("A")
    code = "import sys; sys.modules['fcntl'] = None; from saddlenet import *; Agent(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, sites.path("A")], capture_output=True)
    assert b"InputError: An agent needs fcntl" in done.stderr
