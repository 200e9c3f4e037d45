import csv
import json

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import saddlenet as sn

SMALL = {"agents": 6, "rounds": 80}
PAIR = ["damped-saddle-point:step=0.03", "daol:step=0.03"]


def regrets(row):
    return [trial.regret.networked for trial in row.trials]


def scenario(seed, name="sensors-mixed"):
    return sn.Stream.scenario(name, seed=seed, **SMALL)


def test_three_trials_under_one_seed_differ_and_repeat_exactly():
    def compared(**more):
        return sn.compare("sensors", "random:p=0.6", PAIR, trials=3, **SMALL, **more)

    first = compared(seed=5, threads=1)
    assert len(set(regrets(first.rows[0]))) == 3
    assert first.to_dict() == compared(seed=5, threads=3).to_dict() == compared(seed=5).to_dict()
    assert not set(regrets(first.rows[0])) & set(regrets(compared(seed=6).rows[0]))


def test_each_trial_is_the_run_with_its_seed_for_every_algorithm():
    comparison = sn.compare("sensors-mixed", "random:p=0.6", PAIR, trials=5, seed=3, **SMALL)
    assert comparison.rows[0].trials[0].seed == 3
    for row in comparison.rows:
        for trial in row.trials:
            run = sn.run(scenario(trial.seed), "random:p=0.6", row.spec, seed=trial.seed)
            assert np.array_equal(run.models, trial.models)
            assert (run.regret.networked, run.bytes_sent) == (
                trial.regret.networked,
                trial.bytes_sent,
            )


def test_intervals_are_students_and_differences_are_paired():
    damped, daol = sn.compare("sensors-mixed", "cycle", PAIR, trials=6, **SMALL).rows
    alone = stats.ttest_1samp(regrets(daol), 0).confidence_interval()
    paired = stats.ttest_rel(regrets(daol), regrets(damped)).confidence_interval()
    assert daol.regret.band == pytest.approx(tuple(alone))
    assert daol.minus(damped).band == pytest.approx(tuple(paired))


def test_a_run_that_diverges_is_a_row_that_says_so(tmp_path):
    comparison = sn.compare("sensors", "cycle", ["daol:step=50", PAIR[1]], trials=2, **SMALL)
    assert [row.status for row in comparison.rows] == ["diverged", "ok"]
    assert "diverged in 2 of 2" in str(comparison)
    assert "nan" not in str(comparison)
    names = comparison.save(tmp_path)
    assert sorted(names) == sorted(path.name for path in tmp_path.iterdir())
    with open(tmp_path / "summary.csv") as file:
        bad, good = csv.DictReader(file)
    assert (bad["status"], bad["diverged"], bad["regret_networked"]) == ("diverged", "2", "")
    assert float(good["regret_networked"]) == pytest.approx(np.mean(regrets(comparison.rows[1])))
    with open(tmp_path / "curves.csv") as file:
        *_, last = csv.DictReader(file)
    assert (last["round"], last["bytes_sent"]) == ("80", good["bytes_sent"])
    assert float(last["regret_networked"]) == pytest.approx(float(good["regret_networked"]))
    assert json.loads((tmp_path / "comparison.json").read_text()) == comparison.to_dict()
    assert (tmp_path / "regret-by-bytes.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(sn.InputError, match="not empty"):
        comparison.save(tmp_path)


def test_a_list_of_streams_gives_a_trial_each_and_can_skip_the_measures():
    streams = [scenario(seed) for seed in range(5)]
    (row,) = sn.compare(streams, "cycle", PAIR[1:], regret=False).rows
    assert row.trials[0].regret is None
    for stream, trial in zip(streams, row.trials, strict=True):
        assert np.array_equal(trial.models, sn.run(stream, "cycle", PAIR[1]).models)


def test_tuning_gives_all_the_same_search_on_other_trials_than_are_reported():
    opened, steps = [], [0.001, 0.03, 9.0]

    def make(seed):
        opened.append(seed)
        return scenario(seed)

    algorithms = ["damped-saddle-point", "daol", "daol:step=0.001", "central-rls"]
    comparison = sn.compare(make, "cycle", algorithms, trials=2, tune=steps)
    others = set(opened) - {trial.seed for trial in comparison.rows[0].trials}
    assert len(others) == 3
    for row in comparison.rows[:2]:
        assert list(row.search.along("step")) == [None, *steps]
        assert row.search.along("step")[9.0] == np.inf
        spec = f"{row.algorithm}:step=0.03"
        runs = [sn.run(scenario(seed), "cycle", spec).regret.networked for seed in others]
        assert row.search.along("step")[0.03] == pytest.approx(np.mean(runs))
    assert [row.spec for row in comparison.rows[1:]] == ["daol:step=0.03", *algorithms[2:]]
    assert "daol:step=0.001, central-rls" in comparison.notes[0]


def test_one_data_set_is_tuned_on_its_first_fifth_and_reported_on_the_rest():
    rng = np.random.default_rng(0)
    features = rng.random((100, 4, 10))
    targets = features.sum(axis=2) + rng.normal(size=(100, 4))
    whole = sn.Stream.from_arrays(features, targets)
    comparison = sn.compare(whole, "cycle", ["daol"], tune=[0.001, 0.03])
    early, late = (
        sn.run(sn.Stream.from_arrays(features[part], targets[part]), "cycle", PAIR[1])
        for part in (slice(20), slice(20, None))
    )
    assert comparison.rows[0].search.along("step")[0.03] == pytest.approx(early.regret.networked)
    assert regrets(comparison.rows[0]) == pytest.approx([late.regret.networked])
    assert any("first 20 rounds" in note for note in comparison.notes)
    assert any("at an end of the search" in note for note in comparison.notes)


def test_streams_of_a_list_that_tuned_are_not_reported():
    streams = [scenario(seed) for seed in range(5)]
    (row,) = sn.compare(streams, "cycle", ["daol"], tune=[0.03]).rows
    assert regrets(row) == [sn.run(s, "cycle", PAIR[1]).regret.networked for s in streams[2:]]


def test_the_default_search_follows_the_size_of_the_columns():
    rng = np.random.default_rng(0)
    features = 1000 * rng.normal(size=(200, 4, 10))
    stream = sn.Stream.from_arrays(features, features.sum(axis=2))
    (row,) = sn.compare(stream, "cycle", ["daol"], tune=True).rows
    assert 1e-9 < row.search.chosen["step"] < 1e-6
    assert not row.search.is_edge("step")


def test_trials_on_one_data_set_move_the_sites_or_say_that_they_are_the_same():
    moved = sn.compare(scenario(0), "cycle", PAIR[1:], trials=3)
    assert regrets(moved.rows[0])[0] == sn.run(scenario(0), "cycle", PAIR[1]).regret.networked
    assert len(set(regrets(moved.rows[0]))) == 3
    assert "places on the network" in moved.notes[0]
    fixed = sn.compare(scenario(0), nx.cycle_graph(6), PAIR[1:], trials=3)
    assert fixed.rows[0].regret.margin == 0
    assert "all the same" in fixed.notes[0]


def test_a_sweep_runs_every_combination():
    sweep = {"agents": np.array([4, 9]), "network": ["path", "grid"], "step": [0.01, 0.02]}
    sweep["scenario.noise"] = [0.5]
    comparison = sn.compare(
        "sensors", "cycle", ["daol", "central-rls"], trials=1, rounds=30, sweep=sweep
    )
    assert len(comparison.rows) == 16
    row = comparison.row("daol", agents=9, network="grid", step=0.02)
    stream = sn.Stream.scenario("sensors:noise=0.5", agents=9, rounds=30)
    assert regrets(row) == [sn.run(stream, "grid", "daol:step=0.02").regret.networked]
    with pytest.raises(sn.InputError, match="4 rows of daol"):
        comparison.row("daol", agents=9)


def test_a_warning_is_given_once_and_not_for_each_trial():
    with pytest.warns(sn.SaddlenetWarning, match="undamped") as caught:
        sn.compare("sensors", "random:p=0.9", ["saddle-point"], rounds=5, sweep={"agents": [8, 9]})
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"algorithms": []}, "no algorithm"),
        ({"algorithms": ["daol", "DAOL"]}, "given twice"),
        ({"trials": 0}, "at least 1"),
        ({"trials": 10**12}, "past the limit"),
        ({"tune": [0.1, -1]}, "above 0"),
        ({"tune": "yes"}, "above 0"),
        ({"sweep": {"agent": [3]}}, "Did you mean 'agents'"),
        ({"sweep": {"agents": 3}}, "list of different values"),
        ({"sweep": {"agents": [3, 2.5]}}, "whole number"),
        ({"sweep": {"step": [0.1, "big"]}}, "must be a number"),
        ({"sweep": {"domain.radius": [1]}}, "give the domain"),
        ({"streams": [np.zeros(3)]}, "no stream"),
        ({"streams": []}, "empty"),
        ({"streams": [scenario(0)], "trials": 2}, "streams for 1"),
        ({"streams": scenario(0), "agents": 3}, "has its own"),
    ],
)
def test_bad_input_is_refused_by_name(keywords, message):
    with pytest.raises(sn.InputError, match=message):
        sn.compare(**{"streams": "sensors", "algorithms": ["daol"]} | keywords)
