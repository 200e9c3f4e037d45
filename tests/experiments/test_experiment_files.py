import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from saddlenet._cli.app import execute

DAOL = "--algorithm daol:step=0.03"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert execute(["compare", *shlex.split(line)]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return run


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    lines = ["site,a,b,y"]
    for site in ["=1+1", "b", "c", "d"] * 60:
        a, b, noise = rng.normal(size=3)
        lines.append(f"{site},{a},{b},{3 * a - b + noise}")
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    (tmp_path / "links.csv").write_text("source,target\n=1+1,b\nb,c\nc,d\n")


def test_a_saved_experiment_runs_again_to_the_same_numbers(command):
    line = f"--scenario sensors --rounds 40 --trials 2 --seed 4 {DAOL} --algorithm dogd"
    sweeps = "--sweep agents=4,8 --sweep 'network=cycle;random:p=0.9' --steps 0.01,0.1"
    first = command(f"{line} {sweeps} --out a --json")
    assert len(first["summary"]) == 8
    assert command("a/experiment.toml --json") == first
    assert len(command("a/experiment.toml --trials 3 --json")["trials"]) == 24
    assert {"sweep.pdf", "tuning.png", "tuning.csv"} <= {path.name for path in Path("a").iterdir()}
    assert "not empty" in command(f"{line} --out a", 2)
    command(f"{line} --no-regret --out a --force")
    assert not [*Path("a").glob("*.png"), *Path("a").glob("tuning.*")]


@pytest.mark.usefixtures("no_report")
def test_an_experiment_on_files_runs_from_any_folder(command, table, monkeypatch):
    first = command(f"rows.csv --site site --target y --network links.csv {DAOL} --out a/b --json")
    monkeypatch.chdir("a")
    assert command("b/experiment.toml --json") == first


@pytest.mark.usefixtures("no_report")
def test_a_users_own_algorithm_is_found_again(command, monkeypatch):
    Path("stays_put.py").write_text(
        "import saddlenet as sn\nclass Still(sn.Algorithm):\n    compiled = False\n"
    )
    first = command("--scenario sensors --rounds 3 --algorithm stays_put:Still --out a --json")
    assert first["summary"][0]["algorithm"] == "Still"
    monkeypatch.chdir("a")
    assert command("experiment.toml --json") == first


def test_dealt_rows_are_dealt_anew_in_each_trial(command, table):
    found = command(f"rows.csv --target y --ignore site --agents 4 --trials 3 {DAOL} --json")
    assert len({trial["regret_networked"] for trial in found["trials"]}) == 3
    assert "how the rows are dealt" in found["notes"][0]


def test_a_typed_experiment_may_have_labels_patterns_and_dotted_sweeps(command, table):
    Path("mine.toml").write_text(
        'files = "row*.csv"\n[table]\nsite = "site"\ntarget = "y"\n'
        '[algorithms]\nslow = "daol:step=0.001"\nquick = "daol:step=0.03"\n'
        "[sweep]\nloss.l2 = [0, 0.5]\n",
        encoding="utf-8-sig",
    )
    rows = command("mine.toml --json")["summary"]
    assert [(row["loss.l2"], row["algorithm"]) for row in rows] == [
        (0, "slow"), (0, "quick"), (0.5, "slow"), (0.5, "quick"),
    ]  # fmt: skip
    assert rows[3]["mean_loss_comparator"] > rows[1]["mean_loss_comparator"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario = sensors", "not TOML"),
        ('scenario = "sensors"\nagents = "ten"', "agents is 'ten', but it must be a whole number"),
        ('scenario = "sensors"\ntrails = 3', "Did you mean 'trials'"),
        ('scenario = "sensors"\nalgorithms = [3]', "no algorithm"),
        ('scenario = "sensors"\n[sweep]\nnetwork = [3]', "must be text"),
        ('scenario = "sensors"\n[sweep]\ntrials = 3', "list of different values"),
        ("files = [1]", "files[0] is 1, but it must be text in quotes"),
        ("version = 4", "Upgrade"),
        ("", "must give either files"),
    ],
)
def test_a_wrong_experiment_gets_one_message(command, text, message):
    Path("bad.toml").write_text(text)
    assert message in command("bad.toml", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.toml", "Could not read"),
        ("saved.toml --agents 3", "Change those in the file"),
        ("--scenario sensors --sweep agents", "NAME=VALUES"),
        ("--scenario sensors --sweep agents=3 --sweep agents=4", "twice"),
        ("--scenario sensors --steps 0,1", "above 0"),
    ],
)
def test_a_wrong_flag_gets_one_message(command, line, message):
    assert message in command(line, 2)
