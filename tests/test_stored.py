"""What each released format stored must go on opening. Never make these files again."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import model_array, saddlenet, summary
from stored_files import EXPECTED, EXPECTED_2, RELEASE_1, RELEASE_2, copy_of_run

import saddlenet as sn

UNCHANGED = ["table-lags", "scenario-dogd", "scenario-least-squares", "adversary"]
OF_THE_DEFAULT = [name for name in EXPECTED if name not in UNCHANGED and "live" not in name]


def test_a_version_1_checkpoint_resumes(tmp_path):
    shutil.copytree(RELEASE_1 / "scenario", tmp_path / "run")
    found = summary(f"resume {tmp_path / 'run'}")
    assert (found["status"], found["rounds"]) == ("ok", 12)
    assert found["regret"]["networked"] == pytest.approx(260.58173, rel=0.01)
    assert found["models"]["1"]["coefficients"]["x3"] == pytest.approx(1.117473, abs=0.1)


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_version_1_run_ends_as_that_release_ended_it(name, tmp_path):
    found, expected = summary(f"resume {copy_of_run(name, tmp_path)}"), EXPECTED[name]["finished"]
    assert (found["rounds"], found["rows_used"]) == (expected["rounds"], expected["rows_used"])
    models = model_array(expected)
    assert model_array(found)[: len(models)] == pytest.approx(models, rel=1e-7, abs=1e-9)
    if expected["regret"]:
        assert found["regret"]["networked"] == pytest.approx(expected["regret"], rel=1e-7)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("name", OF_THE_DEFAULT)
def test_a_version_1_run_of_the_default_goes_on_with_what_it_had_learned(name, tmp_path):
    folder, (stopped, finished) = copy_of_run(name, tmp_path), EXPECTED[name].values()
    before, after = model_array(stopped), model_array(finished)
    drift = np.abs(after - before).max()  # how far that release moved in the last 40 rounds
    soon = model_array(summary(f"resume {folder} --stop-after 82"))
    assert np.abs(soon[: len(before)] - before).max() < 0.7 * drift
    found = summary(f"resume {folder}")
    assert (found["rounds"], found["rows_used"]) == (finished["rounds"], finished["rows_used"])
    assert np.abs(model_array(found)[: len(after)] - after).max() < 2 * drift
    if finished["regret"]:
        assert found["regret"]["networked"] == pytest.approx(finished["regret"], rel=0.06)


def test_version_1_models_predict():
    row = pd.DataFrame({"u": [10], "v": [1], "kind": ["x"]})
    assert sn.load(RELEASE_1 / "table").predict(row, "b") == pytest.approx([33.0172696])


@pytest.mark.parametrize(
    "name", ["1/table-classes", "1/table-lags", "2/table-classes", "2/table-personal"]
)
def test_stored_models_predict_as_they_did(name):
    folder = RELEASE_1.parent / name
    printed = saddlenet(f"predict {folder} {RELEASE_1 / 'rows.csv'}").out
    expected = pd.read_csv(folder / "predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed), nrows=len(expected)), expected)


@pytest.mark.parametrize("release", [RELEASE_1, RELEASE_2], ids=["1", "2"])
def test_a_stored_experiment_gives_its_results_again(release):
    def regrets(comparison):
        return [row["regret_networked"] for row in comparison["summary"]]

    found = summary(f"compare {release / 'experiment' / 'experiment.toml'}")
    expected = json.loads((release / "experiment" / "compared.json").read_text())
    assert regrets(found) == pytest.approx(regrets(expected))


@pytest.mark.parametrize("name", EXPECTED_2["runs"])
def test_a_version_2_run_ends_as_that_release_ended_it(name, tmp_path):
    found = summary(f"resume {copy_of_run(name, tmp_path, RELEASE_2)}")
    expected = EXPECTED_2["runs"][name]["finished"]
    assert (found["rounds"], found["rows_used"]) == (expected["rounds"], expected["rows_used"])
    assert model_array(found) == pytest.approx(model_array(expected), rel=1e-7, abs=1e-9)
    assert found["regret"]["networked"] == pytest.approx(expected["regret"], rel=1e-7)


@pytest.mark.usefixtures("no_report")
def test_a_version_2_forecast_whose_file_is_gone_keeps_its_readings_and_its_scores(tmp_path):
    expected = EXPECTED_2["forecasts"]["forecast-plain"]["stopped"]
    folders = [copy_of_run("forecast-plain", tmp_path / way, RELEASE_2) for way in ("kept", "gone")]
    (tmp_path / "gone" / "days.csv").unlink()
    for found in [summary(f"resume {folder}") for folder in folders * 2]:
        assert (found["readings"], found["corrections"]) == (expected["readings"], 0)
        for h, scores in expected["ahead"].items():
            for name, value in scores.items():
                assert found["ahead"][h][name] == pytest.approx(value, rel=1e-9)
    kept, gone = ((folder / "forecast.csv").read_text() for folder in folders)
    assert kept == gone


@pytest.mark.parametrize("name", EXPECTED_2["forecasts"])
def test_a_version_2_forecast_goes_on_and_keeps_its_past(name, tmp_path):
    folder, expected = copy_of_run(name, tmp_path, RELEASE_2), EXPECTED_2["forecasts"][name]
    found, finished = (
        summary(f"resume {folder} {RELEASE_2 / 'later-days.csv'}"),
        expected["finished"],
    )
    for key in ("status", "steps", "last_time", "readings"):
        assert found[key] == finished[key]
    assert found["network"] == "cycle"
    assert bool(found["privacy"]) == bool(finished["privacy"])
    past = pd.read_csv(RELEASE_2 / name / "backtest.csv")
    kept = pd.read_csv(folder / "backtest.csv", nrows=len(past), usecols=past.columns)
    pd.testing.assert_frame_equal(kept, past)
    for h, scores in finished["ahead"].items():
        assert found["ahead"][h]["forecasts"] == scores["forecasts"]
        assert found["ahead"][h]["rmse"]["forecast"] < 1.1 * scores["rmse"]["forecast"]
    coming = pd.read_csv(folder / "forecast.csv")
    assert list(coming["time"]) == finished["forecast"]["time"]
    assert list(coming["forecast"]) == pytest.approx(finished["forecast"]["forecast"], abs=10)
