"""Real ranks, started by mpiexec."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import BEIJING, COLUMNS, LINK_BEHAVIOURS, model_array, start, summary
from marks import long
from numpy.testing import assert_allclose

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
pytestmark = [
    pytest.mark.skipif(not MPIEXEC, reason="no mpiexec"),
    pytest.mark.usefixtures("no_report"),
]
SCENARIO = "run --scenario sensors-mixed --agents 21 --rounds 60 --network random:p=0.3"


def on_ranks(count, line):
    process = start(f"{line} --runtime mpi --json", before=[MPIEXEC, "-n", str(count)])
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


def assert_as_local(count, line, local):
    status, out, err = on_ranks(count, line)
    assert status == 0, err
    found = json.loads(out)
    assert_allclose(model_array(found), model_array(local), rtol=1e-9, atol=1e-9)
    regrets = (pd.Series(each["regret"]["local"], dtype=float) for each in (found, local))
    pd.testing.assert_series_equal(*regrets, rtol=1e-8, atol=0)
    assert found["mean_loss"] == pytest.approx(local["mean_loss"], rel=1e-9)
    assert all(found[key] == local[key] for key in ("messages", "rows_used", "accuracy"))


@pytest.mark.parametrize("ranks", [1, 2, *long(4)])
def test_a_scenario(ranks):
    assert_as_local(ranks, SCENARIO, summary(SCENARIO))


@pytest.mark.long
def test_real_data(real_data):
    files = " ".join(map(str, sorted(real_data.glob("beijing/PRSA_*.csv"))[:5]))
    line = f"run {files} {BEIJING} --stop-after 9000"
    assert_as_local(2, line, summary(line))


@pytest.mark.long
def test_sparse_classes_with_faults():
    rng = np.random.default_rng(0)
    rows = [sorted(rng.choice(600, 5, replace=False) + 1) for _ in range(200)]
    lines = [f"{row[0] % 2} " + " ".join(f"{k}:1" for k in row) for row in rows]
    Path("rows.svm").write_text("\n".join(lines))
    line = "run rows.svm --agents 5 --loss logistic:l2=0.1 --algorithm diffusion --faults drop=0.3"
    status, out, err = on_ranks(2, line)
    assert status == 0, err
    found, local = json.loads(out), summary(line)
    assert (found["models"], found["messages"]) == (local["models"], local["messages"])
    assert found["mean_loss"] == pytest.approx(local["mean_loss"], rel=1e-6)


OBJECTIVE = """
import numpy as np
import saddlenet as sn

class Apart(sn.Objective):
    compiled = False

    def value(self, x, features, target):
        return np.sum((x - target * features) ** 2)

    def gradient(self, x, features, target):
        return 2 * (x - target * features)
"""


def test_an_objective_with_its_minimisers_and_a_test_set():
    Path("apart.py").write_text(OBJECTIVE)
    line = f"run rows.csv {COLUMNS} --loss apart:Apart:l1=0.1 --path minimisers --test rows.csv"
    line += " --algorithm diffusion --faults liars=c --stop-after 40 --warmup 10"
    status, out, err = on_ranks(2, line)
    assert status == 0, err
    found, local = json.loads(out), summary(line)
    for name in ("networked", "uncoordinated", "coordinated", "dynamic"):
        assert found["regret"][name] == pytest.approx(local["regret"][name], rel=1e-8)
    assert_allclose(found["test"]["loss_curve"], local["test"]["loss_curve"])
    assert found["test"]["bytes_sent"] == local["test"]["bytes_sent"]


def test_a_checkpoint_goes_on_under_another_number_of_ranks():
    line = f"run rows.csv {COLUMNS} --faults drop=0.2,delay=2,sleep=0.1"
    local = summary(f"{line} --out whole")
    assert on_ranks(3, f"{line} --out parts --stop-after 37")[0] == 0
    summary("resume parts --stop-after 60")
    assert_as_local(2, "resume parts", local)
    for name in ("predictions.csv", "curves.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"whole/{name}"), pd.read_csv(f"parts/{name}"))


COUNTING = """
import sys
from saddlenet._cli.app import execute
from saddlenet._mpi import ranks

ranks.PIECE_BYTES, receive = 1000, ranks.Ranks.receive

def counted(self, rank):
    header, arrays = receive(self, rank)
    rows = [len(array) for name, array in arrays.items() if name.endswith("state.x")]
    print(*rows, file=sys.stderr)
    return header, arrays

ranks.Ranks.receive = counted
sys.exit(execute("resume parts --runtime mpi --json".split()))
"""


def test_a_rank_is_sent_only_its_share_of_a_checkpoint_and_in_pieces():
    summary(f"{SCENARIO} --out parts --stop-after 37")
    command = [MPIEXEC, "-n", "2", sys.executable, "-c", COUNTING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stderr.split() == ["11"]  # of 21 agents
    assert_allclose(model_array(json.loads(done.stdout)), model_array(summary(SCENARIO)))


FAILING = """
import saddlenet as sn

class Failing(sn.Algorithm):
    compiled = False
    message = {"x": sn.VECTOR}

    @staticmethod
    def combine(me):
        if me.round == 5 and any(link.sender == 7 for link in me.links):
            raise ValueError("boom")
"""


def test_an_error_on_one_rank_ends_all_with_one_message():
    Path("failing.py").write_text(FAILING)
    found = on_ranks(3, "run --scenario sensors --agents 9 --algorithm failing:Failing")
    assert found == (1, "", "Error on rank 2: ValueError: boom\n")
    for mistake in ("--target yy", "--rounds 5"):
        status, out, err = on_ranks(2, f"run rows.csv {mistake}")
        assert (status, out, len(err.splitlines())) == (2, "", 1)


@pytest.mark.long
def test_one_rank_compiles(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    status, out, _ = on_ranks(3, f"{SCENARIO} --no-regret --algorithm alone")
    assert status == 0
    assert out.count("data saved") == len(list(tmp_path.rglob("*.nbc"))) > 0
    assert out.count("data loaded") == 2 * out.count("data saved")


@pytest.mark.parametrize("links", [*LINK_BEHAVIOURS[:3], *long(*LINK_BEHAVIOURS[3:])])
def test_every_kind_of_link_goes_on_across_ranks(links):
    line = f"run rows.csv {COLUMNS} --domain ball:radius=2 {links}"
    summary(f"{line} --out parts --stop-after 37")
    assert_as_local(2, "resume parts", summary(line))


def test_constraints_by_site_and_round_go_on_across_ranks():
    Path("caps.csv").write_text("site,round,u,limit\n,1,1,2.8\ne,50,1,2\n")
    line = f"run rows.csv {COLUMNS} --constraints 'v >= -1.5' --constraints caps.csv"
    summary(f"{line} --out parts --stop-after 37")
    assert_as_local(2, "resume parts", local := summary(line))
    found = json.loads(Path("parts/summary.json").read_text())["violation"]
    assert found["clipped"] == pytest.approx(local["violation"]["clipped"])
    assert found["sums"]["e"] == pytest.approx(local["violation"]["sums"]["e"])


@pytest.mark.parametrize("loss", ["softmax:l1=0.001", *long("own_losses:Bent")])
def test_a_model_longer_than_a_row(loss, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(240, 2)), columns=["u", "v"])
    rows = rows.assign(site=np.arange(240) % 4, y=(rows.u > 0) * 1 + (rows.v > 0))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    line = f"run {tmp_path / 'rows.csv'} --site site --target y --loss {loss}"
    (status, out, err), local = on_ranks(2, line), summary(line)
    assert status == 0, err
    found, expected = (pd.json_normalize(each["models"]) for each in (json.loads(out), local))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)
    assert json.loads(out)["mean_loss"] == pytest.approx(local["mean_loss"], rel=1e-6)
