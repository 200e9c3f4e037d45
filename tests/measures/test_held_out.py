"""Scores on a test set."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, summary
from numpy.testing import assert_allclose
from own_losses import Quadratic, plain
from scipy.sparse import csr_array

import saddlenet as sn

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(120, 4, 3))
SIGNS = np.sign(FEATURES @ [1.0, -2.0, 0.5] + RNG.normal(size=(120, 4)))
STREAM = sn.Stream.from_arrays(FEATURES[:100], SIGNS[:100])
TEST = FEATURES[100:].reshape(-1, 3), SIGNS[100:].ravel()
DAOL = "daol:step=0.1"


def test_the_curves_score_the_models_held_after_each_round():
    result = sn.run(STREAM, "cycle", DAOL, "logistic:l2=0.01", test=TEST, keep_plays=True)
    test, models = result.test, np.concatenate([result.plays, result.models[None]])
    margins = models[test.rounds] @ TEST[0].T * TEST[1]
    assert test.rounds[:3].tolist() == [1, 2, 3] and test.rounds[-1] == 100 > len(test.rounds)
    assert_allclose(test.loss_curve, np.logaddexp(0, -margins).mean(axis=(1, 2)))
    assert_allclose(test.accuracy_curve, (margins > 0).mean(axis=(1, 2)))
    assert_allclose(test.site_accuracy, (margins[-1] > 0).mean(axis=1))
    assert test.bytes_sent.tolist() == (test.rounds * 8 * 24).tolist()
    assert test.comparator_accuracy == np.mean(TEST[0] @ result.comparator * TEST[1] > 0)
    assert (test.loss, test.rows) == (test.loss_curve[-1], 80)

    for given in ((FEATURES[100:], SIGNS[100:]), (csr_array(TEST[0]), TEST[1])):
        bare = sn.run(STREAM, "cycle", DAOL, "logistic:l2=0.01", test=given, regret=False)
        assert_allclose(bare.test.loss_curve, test.loss_curve)
        assert np.array_equal(bare.models, result.models) and bare.test.comparator_loss is None


def test_where_the_stream_has_no_targets_the_test_rows_need_none():
    points, loss = sn.Stream.from_arrays(FEATURES[:5]), plain(Quadratic)
    for test in (TEST[0], (TEST[0], None)):
        result = sn.run(points, "cycle", DAOL, loss, test=test, regret=False)
        apart = result.models[:, None] - TEST[0]
        assert result.test.loss == pytest.approx(0.5 * np.mean(np.sum(apart**2, axis=-1)))


def test_an_objective_that_makes_no_predictions_has_no_accuracy():
    stream, loss = sn.Stream.from_arrays(FEATURES[:5], SIGNS[:5]), plain(Quadratic, classifies=True)
    assert sn.run(stream, "cycle", DAOL, loss, regret=False).accuracy is None
    with pytest.raises(sn.InputError, match="classifies and predicts"):
        sn.compare(stream, "cycle", [DAOL], loss, measure="error")


def test_many_classes_and_a_liar():
    labels = np.digitize(FEATURES[..., 0], [-0.5, 0.5]).astype(float)
    stream = sn.Stream.from_arrays(FEATURES[:100], labels[:100])
    test = TEST[0], labels[100:].ravel()
    result = sn.run(stream, "cycle", DAOL, "softmax:l2=0.01", faults="liars=1", test=test)
    right = (result.models.reshape(4, 3, 3) @ test[0].T).argmax(axis=1) == test[1]
    assert result.test.accuracy == pytest.approx(right[[0, 2, 3]].mean())
    assert result.to_dict()["test"]["site_loss"]["1"] is None
    (row,) = sn.compare(stream, "cycle", ["daol"], "softmax:l2=0.01", tune=[0.1], test=test).rows
    rest = sn.run(
        sn.Stream.from_arrays(FEATURES[20:100], labels[20:100]),
        "cycle",
        row.spec,
        "softmax:l2=0.01",
        test=test,
    )
    assert (row.measure("test-loss").mean, row.regret.mean) == pytest.approx(
        (rest.test.loss, rest.regret.networked)
    )


def test_a_comparison_ranks_by_test_accuracy_and_tunes_without_seeing_it(tmp_path):
    algorithms = {"tuned": "daol", "frozen": "daol:step=1e-9,schedule=inverse"}
    options = {"test": TEST, "measure": "test-accuracy", "tune": [0.01, 0.1], "start": [0, 1, 0]}
    found = sn.compare(STREAM, "cycle", algorithms, "logistic:l2=0.01", **options)
    tuned, frozen = found.to_dict()["summary"]
    assert tuned["behind_best"] == 0 < frozen["behind_best"]
    assert frozen["test_accuracy"] == np.mean(np.sign(TEST[0][:, 1]) == TEST[1])
    assert "error_rate" in found.to_dict()["tuning"][0] and "never sees the test set" in str(found)
    assert {"test-accuracy-by-bytes.png", "test-loss-by-round.png"} <= set(found.save(tmp_path))
    with open(tmp_path / "test.csv") as file:
        *_, last = csv.DictReader(file)
    assert float(last["test_loss"]) == pytest.approx(frozen["test_loss"])


def test_a_tables_test_rows_are_in_the_files_units_and_outlive_their_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"site": list("pqr") * 120, "a": 50 + 9 * RNG.normal(size=360)})
    rows["b"] = RNG.normal(size=360)
    rows["y"] = 30 * rows.a - 20 * rows.b + 10 * RNG.normal(size=360)
    rows[:300].to_csv("rows.csv", index=False)
    held = rows[300:].drop(columns="site")
    held.to_csv("held.csv", index=False)
    stream = sn.Stream.from_table("rows.csv", site="site", target="y", warmup=10)
    result = sn.run(stream, "cycle", DAOL, test=held)
    expected = [np.mean((result.predict(held, site) - held.y) ** 2) for site in "pqr"]
    assert_allclose(result.test.site_loss, expected)
    assert (
        sn.run(stream, "cycle", DAOL, test=(held[["b", "a"]], held.y)).test.loss == result.test.loss
    )

    line = f"run rows.csv --site site --target y --warmup 10 --algorithm {DAOL} --test held.csv"
    monkeypatch.setattr("saddlenet._runs.outputs.companions_of", lambda *_: {})
    stopped = saddlenet(f"{line} --path minimisers --stop-after 41 --out out")
    assert "Mean loss on the 60 test rows" in stopped.out
    Path("held.csv").unlink()
    resumed = summary("resume out")
    assert resumed["test"] == json.loads(json.dumps(result.to_dict()["test"]))
    assert resumed["regret"]["dynamic"] > resumed["regret"]["networked"]
    assert_allclose(pd.read_csv("out/test.csv").loss, result.test.loss_curve)
    assert Path("out/test.png").exists()


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (TEST[0], "pair of arrays"),
        ((TEST[0], None), "needs targets"),
        ("held.csv", "the stream is no table"),
        ((TEST[0][:, :2], TEST[1]), "rows of 3 features"),
        ((TEST[0], TEST[1][1:]), "one target each"),
        ((TEST[0], (TEST[1] + 1) / 2), "target is 0, but the classes of logistic are -1, 1"),
        ((TEST[0] * np.inf, TEST[1]), "finite numbers"),
    ],
)
def test_refusals(test, message):
    with pytest.raises(sn.InputError, match=message):
        sn.run(STREAM, "cycle", DAOL, "logistic", test=test)
