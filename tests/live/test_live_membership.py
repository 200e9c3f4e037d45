"""Sites join and leave, and keep their secret keys."""

import csv
import shutil

import numpy as np
import pytest
from commands import saddlenet
from marks import long

import saddlenet as sn


def lines_of(sites, names, times):
    return [line for name in names for line in sites.lines(name, times)]


def redeploy(sites, names, flags=""):
    """From a new sample, as an operator would have."""
    sites.sample.write_text("".join([sites.header, *lines_of(sites, names, range(200, 240))]))
    table = "--site site --time t --target y --features a,b --privacy off"
    return saddlenet(f"deploy {sites.sample} {table} --out {sites.folder} --force {flags}")


def test_a_join_changes_only_the_new_neighbours_configs(sites):
    sites.deploy("ABDE", "--deadline", "3")
    sites.edit("B", report_every=7.0, input={"path": "/srv/b.csv", "delimiter": ";"})
    before = {name: sites.config(name) for name in "ABDE"}
    secrets = {name: (sites.folder / name / "secret.key").read_text() for name in "ABDE"}
    done = redeploy(sites, "ABCDE")
    changed = done.out.partition("Changed configs")[2]
    assert "B/agent.toml" in changed and "D/agent.toml" in changed and "Unchanged: A, E." in changed
    assert [name for name in "ABDE" if sites.config(name) != before[name]] == ["B", "D"]
    for key in ("columns", "clock", "deadline"):
        assert sites.config("C")[key] == sites.config("B")[key] == before["B"][key]
    assert (sites.config("B")["report_every"], sites.config("B")["input"]["path"]) == (
        7,
        "/srv/b.csv",
    )
    assert len({sites.config(name)["listen"] for name in "ABCDE"}) == 5
    assert {name: (sites.folder / name / "secret.key").read_text() for name in "ABDE"} == secrets
    assert "Unchanged: A, B, C, D, E." in redeploy(sites, "ABCDE").out
    assert "Left: A." in redeploy(sites, "BCDE").out
    assert "must start afresh, since this deployment and the last differ in the loss" in (
        redeploy(sites, "BCDE", "--loss huber").out
    )


def test_a_site_left_out_of_the_addresses_leaves_although_the_sample_has_it(sites):
    sites.deploy("ABC")
    flags = " ".join(f"--address {name}={sites.config(name)['listen']}" for name in "AB")
    assert "Left: C." in redeploy(sites, "ABC", flags).out


@pytest.mark.parametrize("flags", [[], *long(["--lockstep"])])
def test_a_new_site_has_the_model_at_once_while_the_rest_restart_in_turn(sites, flags):
    sites.deploy("ABC", *flags)
    running = {}
    for name in "ABC":
        sites.feed(name, range(1, 301))
        running[name] = sites.start(name)
    sites.wait_for_round("ABC", 300)
    assert "Unchanged: B." in redeploy(sites, "ABCD").out
    sites.start("D")
    sites.wait_for("D", lambda status: status["joining"])
    for name in "AC":
        running[name][0].stop()
        running[name][1].result(120)
        sites.start(name)
    sites.wait_for_round("D", 300)
    assert sites.status("D")["model"]["coefficients"] == pytest.approx({"a": 3, "b": -2}, abs=0.05)
    sites.wait_for("ABCD", lambda s: all(n["health"] == "ok" for n in s["neighbours"].values()))
    for name in "DABC":
        sites.feed(name, range(291 if name == "D" else 301, 321))
    sites.wait_for_round("ABCD", 320)
    assert not running["B"][1].done()
    for name in "ABCD":
        assert sites.status(name)["rows"]["learned"] == (30 if name == "D" else 320)
        last = sites.predictions(name)[-20:]
        assert max(abs(float(row["prediction"]) - float(row["target"])) for row in last) < 0.5
    assert sites.status("D")["sent"]["messages"] < 100


@pytest.mark.parametrize("algorithm", ["adaptive-saddle-point", "damped-saddle-point:step=0.02"])
def test_a_removed_sites_prices_leave_no_bias(sites, algorithm):
    sites.deploy("ABC", "--lockstep", "--algorithm", algorithm)
    odd = [line.rsplit(",", 1) for line in sites.lines("C", range(1, 201))]
    sites.feed("C", lines=[f"{row},{float(y) + 9}\n" for row, y in odd])
    sites.feed("A", range(1, 201)), sites.feed("B", range(1, 201))

    def level(status):
        return status["model"]["intercept"] + 1000 * status["model"]["coefficients"]["a"]

    assert level(sites.run("ABC")["A"]) == pytest.approx(8, abs=0.7)
    assert "Left: C." in redeploy(sites, "AB", f"--algorithm {algorithm}").out
    sites.feed("A", range(201, 601)), sites.feed("B", range(201, 601))
    for status in sites.run("AB").values():
        assert status["rows"]["learned"] == 600
        assert level(status) == pytest.approx(5, abs=0.05)


def test_a_site_with_its_own_key_pair_hands_over_only_the_public_half(sites):
    home = sites.folder / "elsewhere" / "B"
    public = saddlenet(f"keygen {home}").out.split()[-1]
    assert saddlenet(f"keygen {home}").out.split()[-1] == public
    assert (home / "secret.key").stat().st_mode & 0o777 == 0o600
    sites.deploy("AB", "--lockstep", "--public-key", f"B={home / 'public.key'}")
    assert sites.config("A")["neighbours"][0]["public_key"] == public
    assert "Unchanged: A, B." in redeploy(sites, "AB").out
    assert not (sites.folder / "B" / "secret.key").exists()
    shutil.copy(sites.path("B"), home)
    sites.feed("A", range(1, 11)), sites.feed("elsewhere/B", lines=sites.lines("B", range(1, 11)))
    assert sites.run(["A", "elsewhere/B"])["A"]["neighbours"]["B"]["missed"] == 0
    shutil.copy(sites.folder / "A" / "secret.key", home)
    with pytest.raises(sn.InputError, match="not the secret half"):
        sites.run(["elsewhere/B"])
    for given, complaint in [
        (f"B={home / 'secret.key'}", "is the secret half"),
        (f"Z={home / 'public.key'}", "no site 'Z'"),
        (f"A={home / 'public.key'}", "Two sites have one key"),
        ("B=nothing", "Could not read the public key"),
    ]:
        assert complaint in redeploy(sites, "AB", f"--public-key {given}").err


def test_one_deleted_secret_is_replaced_and_secrets_that_were_handed_out_are_not(sites):
    sites.deploy("ABC")
    (sites.folder / "A" / "secret.key").unlink()
    assert "Unchanged: A." in redeploy(sites, "ABC").out
    for name in "ABC":
        (sites.folder / name / "secret.key").unlink()
    for _ in range(2):
        assert "Unchanged: A, B, C." in redeploy(sites, "ABC").out
    assert not list(sites.folder.glob("*/secret.key"))


@pytest.mark.parametrize("personal", [False, True])
def test_a_site_predicts_as_in_a_local_run_and_its_folder_as_it_does(sites, personal):
    sites.deploy("AB", "--lockstep", *["--personal"] * personal)
    for stop in (50, 100):
        for name in "AB":
            sites.feed(name, range(stop - 49, stop + 1))
        running = {name: sites.start(name, follow=False) for name in "AB"}
        last = {name: future.result(120) for name, (_, future) in running.items()}
    stream = sn.Stream.from_table(sites.sample, site="site", time="t", target="y", features="a,b")
    local = sn.run(stream, "cycle", personal=personal)
    own = local.to_dict()["sites"]["A"]["mean_loss"]["personal" if personal else "own"]
    assert last["A"]["mean_loss"]["all"] == pytest.approx(own)
    (rows := sites.folder / "new.csv").write_text("b,a\n1,1001\n0,999\n")
    expected = [running["A"][0].predict({"a": a, "b": b}) for a, b in ((1001, 1), (999, 0))]
    np.testing.assert_allclose(local.predict(rows, "A"), expected)
    for folder in ("A", "A/state"):
        lines = csv.DictReader(saddlenet(f"predict {sites.folder / folder} {rows}").out.split())
        assert [float(line["prediction"]) for line in lines] == pytest.approx(expected)
