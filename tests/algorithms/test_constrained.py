"""Long-term constraints: the method, the violation, the ways to give them, and each runtime."""

import csv
from pathlib import Path

import numpy as np
import pytest
import transcriptions as paper
from commands import saddlenet, summary
from numpy.testing import assert_allclose

import saddlenet as sn
from saddlenet._experiments import report

GRAPH, DATA = paper.connected_graph(3, 5), paper.Data(1, 5)
STREAM = sn.Stream.from_arrays(DATA.features, DATA.targets)
RNG = np.random.default_rng(4)
WEIGHTS, LIMITS = RNG.random((30, 5, 3)), RNG.uniform(0.1, 0.6, (30, 5))
METHOD = "constrained-saddle-point"


class Energy(sn.Constraint):
    limit: float = 0.3

    def value(self, x):
        return x @ x - self.limit

    def gradient(self, x):
        return 2.0 * x


class Near(sn.Constraint):
    """Each agent stays near its own centre, by a radius that changes with the round."""

    centres: np.ndarray
    radii: np.ndarray

    def value(self, x, agent, round):
        apart = x - self.centres[agent]
        return apart @ apart - self.radii[round % 2]

    def gradient(self, x, agent, round):
        return 2.0 * (x - self.centres[agent])


NEAR = Near(0.1 * RNG.normal(size=(5, 3)), np.array([0.2, 0.5]))
MIXED = [sn.Linear(WEIGHTS, LIMITS), Energy(), NEAR, "x1 - 2 x3 <= 0.05"]


def mixed_at(t, x):
    """The values (N, 4) and the gradients (N, 4, p) in round t + 1."""
    apart, fixed = x - NEAR.centres, np.array([1.0, 0, -2])
    values = (
        (WEIGHTS[t] * x).sum(1) - LIMITS[t],
        (x * x).sum(1) - 0.3,
        (apart * apart).sum(1) - NEAR.radii[(t + 1) % 2],
        x @ fixed - 0.05,
    )
    return np.stack(values, 1), np.stack([WEIGHTS[t], 2 * x, 2 * apart, fixed + 0 * x], 1)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_method_and_the_violation_match_their_matrix_forms(compiled):
    plain = type("PlainEnergy", (Energy,), {"compiled": False})()
    given = MIXED if compiled else [MIXED[0], plain, *MIXED[2:]]
    spec = f"{METHOD}:step=0.2,decay=2,penalty=0.7"
    result = sn.run(STREAM, GRAPH, spec, constraints=given, keep_plays=True)
    weights, (x, s) = paper.metropolis(GRAPH), np.zeros((2, 5, 3))
    (prices, steepest), seen = np.zeros((2, 5, 4)), []
    for t, play in enumerate(result.plays):
        assert_allclose(play, x, atol=1e-10)
        values, slopes = mixed_at(t, x)
        steepest = np.maximum(steepest, (slopes**2).sum(-1))
        excess = np.divide(values, steepest, out=np.zeros((5, 4)), where=steepest > 0)
        pull = np.einsum("ik,ikp->ip", np.maximum(prices + 0.7 * excess, 0), slopes)
        prices = np.maximum((1 - 0.2**2 * 2) * prices + 0.2 * excess, 0)
        psi = x - 0.2 * (DATA.gradients(t, x) + pull) - s
        x = (psi + weights @ psi) / 2
        s = s + psi - x
        seen.append(values)
    assert prices.any(axis=0).all()
    sums, clipped = np.cumsum(seen, axis=0), np.cumsum(np.maximum(seen, 0), axis=0)
    assert_allclose(result.violation.sums, sums[-1])
    assert_allclose(result.violation.clipped_sums, clipped[-1])
    assert_allclose(result.curves.violation, np.maximum(sums, 0).sum(axis=(1, 2)))
    assert_allclose(result.curves.clipped_violation, clipped.sum(axis=(1, 2)))
    assert result.violation.long_term == result.curves.violation[-1]


def test_regret_and_violation_grow_more_slowly_than_t_to_the_power_0_8():
    sweep = {"rounds": [1000, 4000, 16000]}
    found = sn.compare(
        "budget", "cycle", [METHOD, "daol:step=0.01"], agents=10, trials=2, sweep=sweep
    )
    for measure in ("regret", "violation", "clipped-violation"):
        assert 0 < found.slope(METHOD, measure).mean < 0.8
    assert found.slope("daol:step=0.01", "violation").mean > 0.95
    assert any("daol ignores the constraints" in note for note in found.notes)


def test_the_report_names_the_least_violation_beside_the_least_regret(tmp_path):
    sn.compare("budget", "cycle", [METHOD, "daol:step=0.01"], agents=10, trials=1).save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "least networked regret was that of daol" in page
    assert f"least violation was that of {METHOD}" in page
    assert (tmp_path / "violation-by-round.png").is_file()


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_neither_a_constraints_units_nor_large_columns_change_the_plays(size):
    rng = np.random.default_rng(0)
    features = 3 * rng.normal(size=(400, 4, 10))

    def models(columns, units):
        stream = sn.Stream.from_arrays(columns * features, columns * features.sum(axis=2))
        return sn.run(stream, constraints=sn.Linear(units, 9 * units), regret=False).models

    assert models(1, 1).sum(axis=1).mean() == pytest.approx(9, abs=0.1)
    assert_allclose(models(max(size, 1), size), models(1, 1), atol=1e-9)


def test_a_learner_plays_what_a_run_does():
    spec = f"{METHOD}:step=0.2"
    learner = sn.Learner(GRAPH, 3, spec, constraints=MIXED)
    for features, targets in zip(DATA.features, DATA.targets, strict=True):
        learner.learn(features, targets)
    assert np.array_equal(learner.models, sn.run(STREAM, GRAPH, spec, constraints=MIXED).models)


def test_tuning_on_one_data_set_keeps_each_rounds_constraint_with_its_round():
    whole = sn.compare(STREAM, GRAPH, [METHOD], constraints=MIXED, tune=[0.2], measure="violation")
    late = sn.Stream.from_arrays(DATA.features[6:], DATA.targets[6:])
    shifted = [sn.Linear(WEIGHTS[6:], LIMITS[6:]), *MIXED[1:]]
    expected = sn.run(late, GRAPH, whole.rows[0].spec, constraints=shifted)
    assert whole.rows[0].measure("violation").mean == pytest.approx(expected.violation.long_term)
    assert whole.rows[0].regret.mean == pytest.approx(expected.regret.networked)


def sums_of(constraints):
    return sn.run(STREAM, GRAPH, "daol:step=0.1", constraints=constraints).violation.sums


@pytest.mark.parametrize(
    ("text", "weights", "limit"),
    [
        ("x1+2*x2<=3", [1, 2, 0], 3),
        (" 3 ≥ X1 + 2 x2 ", [1, 2, 0], 3),
        ("x3 - 1 >= −0.5x1 + 1e-1", [-0.5, 0, -1], -1.1),
        ("sum - x2 <= 0", [1, 0, 1], 0),
    ],
)
def test_an_inequality_in_text_is_its_weights(text, weights, limit):
    assert_allclose(sums_of(text), sums_of(sn.Linear(weights, limit)))


def test_a_files_rows_hold_for_their_sites_from_their_rounds(tmp_path):
    (tmp_path / "c.csv").write_text("Site;round;x3;x1;limit\n2;11;1,5;;4\n;;1;1;2\n;21;0;1;3\n")
    weights, limits = np.tile([1.0, 0, 1], (30, 5, 1)), np.full((30, 5), 2.0)
    weights[10:, 2], limits[10:, 2] = [0, 0, 1.5], 4
    weights[20:], limits[20:] = [1, 0, 0], 3
    found = sn.run(STREAM, "cycle", "daol:step=0.1", constraints=tmp_path / "c.csv")
    expected = sn.run(STREAM, "cycle", "daol:step=0.1", constraints=sn.Linear(weights, limits))
    assert_allclose(found.violation.sums, expected.violation.sums)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    lines = ["site,PM2.5,b-c,y"]
    for site in "pqrs" * 600:
        a, b = [50, 3] + [10, 0.1] * rng.normal(size=2)
        lines.append(f"{site},{a},{b},{2 * a + 40 * b + rng.normal()}")
    Path("rows.csv").write_text("\n".join(lines))
    Path("caps.csv").write_text("site,round,b-c,limit\nr,1,1,30\nr,301,1,20\n")
    return "rows.csv --site site --target y --warmup 10"


def test_a_tables_constraints_are_in_its_units_and_go_on_after_a_stop(table):
    line = f"run {table} --constraints 'PM2.5 <= 1.8' --constraints caps.csv"
    whole = summary(line)
    assert whole["algorithm"] == METHOD
    cap = (290 * 30 + 300 * 20) / 590
    assert whole["comparator"]["coefficients"] == pytest.approx({"PM2.5": 1.8, "b-c": cap})
    assert whole["models"]["p"]["coefficients"]["PM2.5"] == pytest.approx(1.8, abs=0.05)
    assert saddlenet(f"{line} --stop-after 123 --out out").status == 0
    Path("caps.csv").unlink()
    resumed = summary("resume out")
    assert (resumed["violation"], resumed["models"]) == (whole["violation"], whole["models"])
    with open("out/curves.csv") as file:
        *_, last = csv.DictReader(file)
    assert float(last["violation"]) == whole["violation"]["long_term"]
    assert "Worst site" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_saved_comparison_sweeps_constraints(table, monkeypatch):
    monkeypatch.setattr(report, "write_comparison_report", lambda *_: [])
    sweep = "--sweep 'constraints=PM2.5<=1.8,caps.csv' --algorithm daol:step=0.03"
    first = summary(f"compare {table} {sweep} --out a")
    assert all(row["violation"] > 0 for row in first["summary"])
    found = summary("compare a/experiment.toml")
    assert [row["violation"] for row in found["summary"]] == [
        r["violation"] for r in first["summary"]
    ]


def test_liars_are_left_out_of_the_violation_and_the_comparator():
    limit = sn.Linear([1, 0, 0], [0.1, -5, 0.1, 0.1, 0.1])
    result = sn.run(STREAM, "cycle", "alone:step=0.1", constraints=limit, faults="liars=1")
    assert result.comparator[0] == pytest.approx(0.1)
    assert np.isnan(result.violation.sums[:, 0]).tolist() == [False, True, False, False, False]


def test_live_agents_refuse_by_name(table):
    for line in ("run --scenario budget --runtime live", f"deploy {table} --constraints caps.csv"):
        refused = saddlenet(f"{line} --out live")
        assert (refused.status, "constraints do not run on live" in refused.err) == (2, True)


class Wrong(Energy):
    def gradient(self, x):
        return x


class Unfinished(sn.Constraint):
    def value(self, x, agent):
        return 0.0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("x1 + x9 <= 1", "no coefficient named 'x9'"),
        ("x1 * x2 <= 1", "cannot be read"),
        ("x1 <= 0,5", "points in decimals"),
        ("x1 <=", "cannot be read"),
        ("0 <= x1 <= 1", "several inequalities"),
        ("1 <= 2", "names no coefficient"),
        ("x1 < 1", "no file and no inequality"),
        (["x1 <= 0", "x1 >= 1"], "No model in X keeps"),
        (Energy(-1.0), "No model in X keeps"),
        (sn.Linear([1, 1], 1), "a model has 3"),
        (sn.Linear(1, np.ones(30)), "The round's axis comes before"),
        (sn.Linear(WEIGHTS[:20], 1), "and 30 rounds"),
        (Near(np.zeros((4, 3)), np.ones(2)), "fails for agent 4"),
        (Wrong(), "not that of its value"),
        (Unfinished(), "must define value and gradient"),
        (3, "no constraint"),
    ],
)
def test_a_wrong_constraint_is_refused_by_name(given, message):
    with pytest.raises(sn.InputError, match=message):
        sums_of(given)
