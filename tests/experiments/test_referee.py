"""Schedules in tuning, other measures, comparator paths, users' generators, slopes and LaTeX."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from commands import saddlenet, summary

import saddlenet as sn
from saddlenet._experiments import figures
from saddlenet._experiments.criteria import REGRET
from saddlenet._report.wording import with_margin

SMALL = {"agents": 6, "rounds": 80}
DAOL, DAMPED = "daol:step=0.03", "damped-saddle-point:step=0.03"


def mixed(seed, agents=6, rounds=80):
    return sn.Stream.scenario("sensors-mixed", agents=agents, rounds=rounds, seed=seed)


def test_tuning_covers_schedules_and_beats_an_untuned_decaying_step():
    algorithms = ["daol", "daol:step=0.1,schedule=sqrt", "daol:schedule=sqrt"]
    found = sn.compare("sensors-mixed", "cycle", algorithms, agents=8, rounds=400, tune=True)
    tuned, given, step_only = found.rows
    assert len(tuned.search.tried) == 1 + 3 * 18
    assert tuned.search.chosen["schedule"] in ("sqrt", "inverse")
    assert tuned.regret.mean <= given.regret.mean
    assert {name for choice, _ in step_only.search.tried for name in choice} == {"step"}
    assert "/t" in str(found) or "/√t" in str(found)


class OwnDiffusion(sn.Algorithm):
    step: float = 0.01
    message = {"psi": sn.VECTOR}

    @staticmethod
    def send(me):
        me.sent.psi = me.x - me.step * me.gradient(me.x)

    @staticmethod
    def combine(me):
        me.x = me.project(me.mixed.psi)


class PlainDiffusion(OwnDiffusion):
    compiled = False


def test_a_users_copy_of_a_built_in_is_tuned_to_the_same_result():
    found = sn.compare(mixed, "cycle", ["diffusion", OwnDiffusion], trials=1, tune=True)
    ours, copy = found.rows
    scores = [{str(choice): v for choice, v in row.search.tried[1:]} for row in found.rows]
    assert scores[1] == pytest.approx(scores[0], rel=1e-6)
    assert copy.search.chosen == ours.search.chosen and "schedule" in copy.search.chosen
    assert copy.regret.mean == pytest.approx(ours.regret.mean, rel=1e-9)
    for again in (copy.spec, PlainDiffusion(**copy.search.chosen)):
        assert sn.run(mixed(0), "cycle", again).regret.networked == pytest.approx(copy.regret.mean)
    with pytest.raises(sn.InputError, match="Did you mean 'sqrt'"):
        OwnDiffusion(schedule="sqr")


def test_what_the_user_fixed_stays_even_where_it_is_the_default():
    fixed = [OwnDiffusion(0.01), "dogd:first_step=0.1", "central-rls:ridge=1"]
    tune = {"step": [0.03], "ridge": [5]}
    found = sn.compare(mixed, "cycle", [*fixed, OwnDiffusion], trials=1, tune=tune)
    assert [row.search is None for row in found.rows] == [True, True, True, False]
    assert [row.algorithm for row in found.rows[::3]] == ["OwnDiffusion:step=0.01", "OwnDiffusion"]
    swept = sn.compare(mixed, "cycle", [OwnDiffusion], trials=1, tune=True, sweep={"step": [0.01]})
    assert swept.rows[0].search is None


def test_dogd_is_tuned_under_its_own_epochs_too():
    tune = {"step": [0.1], "schedule": ["constant", "epochs"]}
    daol, dogd = sn.compare(mixed, "cycle", ["daol", "dogd"], trials=1, tune=tune).rows
    assert [choice for choice, _ in daol.search.tried] == [{}, {"step": 0.1}]
    assert dogd.spec == "dogd:step=0.1,schedule=epochs"
    assert dogd.regret.mean == sn.run(mixed(0), "cycle", "dogd:first_step=0.1").regret.networked


def test_any_named_parameter_is_tuned_on_any_measure_and_on_other_trials():
    seeds = []

    def make(seed):
        seeds.append(seed)
        return mixed(seed)

    tune = {"ridge": [0.01, 30, 1000]}
    found = sn.compare(make, "cycle", ["central-rls", DAOL], trials=1, tune=tune, measure="loss")
    scores = {
        ridge: np.mean(
            [
                sn.run(mixed(seed), "cycle", sn.CentralRls(ridge)).mean_loss.networked
                for seed in set(seeds) - {0}
            ]
        )
        for ridge in (1.0, *tune["ridge"])
    }
    assert [value for _, value in found.rows[0].search.tried] == pytest.approx([*scores.values()])
    assert found.rows[0].spec == sn.CentralRls(min(scores, key=scores.get)).spec
    assert found.to_dict()["tuning"][1]["tried_ridge"] == 0.01


def test_the_measure_decides_the_step_and_the_ranking():
    def compared(measure):
        return sn.compare(mixed, "cycle", ["daol"], trials=2, tune=[1e-4, 0.03], measure=measure)

    assert compared("regret").rows[0].search.chosen["step"] == 0.03
    assert compared("disagreement").rows[0].search.chosen["step"] == 1e-4
    found = sn.compare(mixed, "cycle", [DAMPED, DAOL], trials=2, measure="own-loss")
    assert [row["behind_best"] == 0 for row in found.to_dict()["summary"]] == [False, True]


def test_every_curve_ends_at_its_measure_and_is_drawn(tmp_path):
    names = ["worst-local", "loss", "disagreement"]
    found = sn.compare(mixed, "cycle", [DAOL], trials=1, measure=names)
    run = sn.run(mixed(0), "cycle", DAOL)
    assert {f"{name}-by-round.png" for name in names} <= set(found.save(tmp_path))
    with open(tmp_path / "curves.csv") as file:
        *_, last = csv.DictReader(file)
    assert float(last["regret_largest_local"]) == pytest.approx(run.regret.local.max())
    assert float(last["mean_loss_networked"]) == pytest.approx(run.mean_loss.networked)
    assert run.curves.own_loss[-1] == pytest.approx(run.mean_loss.own)
    assert found.rows[0].measure("disagreement").mean == run.curves.disagreement.mean()


def test_drift_gives_dynamic_regret_with_intervals_unasked(tmp_path):
    found = sn.compare("drift:period=40", "cycle", [DAOL], trials=3, **SMALL)
    header, line = str(found).splitlines()
    assert "Dynamic regret" in header
    assert line.count("±") == 2
    assert "dynamic-by-round.png" in found.save(tmp_path)


@pytest.fixture
def moving():
    rng = np.random.default_rng(2)
    features, path = rng.random((50, 4, 10)), np.cumsum(rng.normal(0, 0.1, (50, 10)), axis=0)
    return features, np.einsum("tip,tp->ti", features, path) + rng.normal(size=(50, 4)), path


def test_dynamic_regret_against_a_path_is_its_definition(moving, tmp_path):
    features, targets, path = moving
    stream = sn.Stream.from_arrays(features, targets)
    plays = sn.run(stream, "cycle", DAOL, keep_plays=True).plays
    ours = (np.einsum("tip,tjp->tij", features, plays) - targets[..., None]) ** 2
    theirs = (np.einsum("tip,tp->ti", features, path) - targets) ** 2
    header = ",".join(f"x{k}" for k in range(10, 0, -1))
    np.savetxt(tmp_path / "p.csv", path[:, ::-1], delimiter=",", header=header, comments="")
    for given in (path, lambda t: path[t - 1], tmp_path / "p.csv"):
        found = sn.run(stream, "cycle", DAOL, path=given).regret.dynamic
        assert found == pytest.approx(ours.sum() / 4 - theirs.sum())


def test_a_path_is_cut_with_the_data_that_tuning_takes(moving):
    features, targets, path = moving
    stream = sn.Stream.from_arrays(features, targets)
    late = sn.Stream.from_arrays(features[10:], targets[10:])
    (row,) = sn.compare(stream, "cycle", ["daol"], tune=[0.03], path=path, measure="dynamic").rows
    expected = sn.run(late, "cycle", row.spec, path=path[10:]).regret.dynamic
    assert row.measure("dynamic").mean == pytest.approx(expected)


@pytest.mark.usefixtures("no_report")
def test_a_tables_path_is_in_the_files_units_and_outlives_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    lines = ["site,a,b,y"]
    for t in range(100):
        for site in "pqr":
            a, b = 50 + 10 * rng.normal(size=2)
            lines.append(f"{site},{a},{b},{(2.5 if t < 60 else -1) * a + 7}")
    Path("rows.csv").write_text("\n".join(lines))
    Path("path.csv").write_text("Round;intercept;a;b\n61;7;-1;0\n1;7;2,5;0\n")
    line = f"run rows.csv --site site --target y --warmup 10 --path path.csv --algorithm {DAOL}"
    assert saddlenet(f"{line} --stop-after 40 --out out").status == 0
    Path("path.csv").unlink()
    found = summary("resume out")
    # The path fits every row exactly, so dynamic regret is the whole loss.
    assert found["regret"]["dynamic"] == pytest.approx(270 * found["mean_loss"]["networked"])


def test_a_generator_is_swept_over_sizes_and_its_own_parameters():
    def generate(rounds, agents, seed, noise=0.0):
        return sn.Stream.scenario(f"sensors:noise={noise}", agents=agents, rounds=rounds, seed=seed)

    sweep = {"agents": [3, 5], "rounds": [20, 60, 200], "scenario.noise": [2]}
    found = sn.compare(generate, "cycle", [DAOL], trials=3, sweep=sweep)
    means = [found.row(DAOL, agents=5, rounds=t).regret.mean for t in sweep["rounds"]]
    runs = [sn.run(generate(60, 5, t.seed, 2), "cycle", DAOL) for t in found.rows[0].trials]
    assert means[1] == pytest.approx(np.mean([run.regret.networked for run in runs]))
    slope = np.polyfit(np.log(sweep["rounds"]), np.log(means), 1)[0]
    assert found.slope(DAOL, agents=5).mean == pytest.approx(slope)
    assert found.to_dict()["slopes"][1]["regret_networked"] == pytest.approx(slope)
    assert f"{slope:.2f} ± " in str(found)
    axes = figures.sweep_figure(found, REGRET).axes[1]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert [text.get_text() for text in axes.get_legend().texts] == [f"slope {slope:.2f}"]


@pytest.mark.usefixtures("no_report")
def test_the_command_takes_a_generator_and_a_saved_search_runs_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own_data.py").write_text(
        "import saddlenet as sn\n"
        "def make(seed, agents, rounds, name):\n"
        "    return sn.Stream.scenario(name, agents=agents, rounds=rounds, seed=seed)\n"
    )
    line = "--scenario own_data:make:name=drift --agents 4 --sweep rounds=20,40 --trials 2"
    search = "--algorithm daol --steps 0.03,0.1 --tune-over schedule=sqrt --measure dynamic"
    first = summary(f"compare {line} {search} --out a")
    assert {row["spec"].partition(",")[2] for row in first["summary"]} == {"schedule=sqrt"}
    assert first["measure"] == "dynamic"
    monkeypatch.chdir("a")
    assert summary("compare experiment.toml")["summary"] == first["summary"]


def test_a_tuned_version_1_experiment_keeps_to_constant_steps(tmp_path):
    text = 'version = 1\nscenario = "sensors"\nrounds = 20\nalgorithms = ["daol"]\ntune = true\n'
    (tmp_path / "old.toml").write_text(text + "agents = 4\ntrials = 1\n")
    assert len(summary(f"compare {shlex.quote(str(tmp_path / 'old.toml'))}")["tuning"]) == 19


def test_panels_follow_the_two_factors():
    sweep = {"agents": [4, 5, 6], "network": ["cycle", "path"]}
    found = sn.compare("sensors", algorithms=[DAOL], rounds=10, trials=1, sweep=sweep)
    for axes in figures.curves_figure(found, REGRET, by_bytes=False).axes:
        place = axes.get_subplotspec()
        row, column = place.rowspan[0], place.colspan[0]
        assert axes.get_title() == f"agents = {sweep['agents'][row]}, {sweep['network'][column]}"


def test_the_tuning_figure_has_a_panel_for_each_schedule():
    tune = {"step": [0.01, 0.1], "schedule": ["constant", "sqrt"]}
    found = sn.compare(mixed, "cycle", ["daol", "dogd"], trials=1, tune=tune)
    panels = figures.tuning_figure(found, "step").axes
    assert [axes.get_title() for axes in panels] == ["step = c", "step = c/√t"]
    for axes, schedule in zip(panels, (None, "sqrt"), strict=True):
        lines, _ = axes.get_legend_handles_labels()
        assert len({line.get_marker() for line in lines}) == 2
        scores = found.rows[0].search.along("step", schedule=schedule)
        assert list(lines[0].get_ydata()) == [scores[0.01], scores[0.1]]


def test_a_step_tuned_under_a_fixed_schedule_is_shown_under_that_schedule():
    algorithms = {"free": "daol", "fixed": "daol:schedule=sqrt"}
    found = sn.compare(mixed, "cycle", algorithms, trials=1, tune=[0.01, 0.1])
    panels = figures.tuning_figure(found, "step").axes
    drawn = {axes.get_title(): axes.get_legend_handles_labels()[1] for axes in panels}
    assert drawn == {"step = c": ["free"], "step = c/√t": ["fixed"]}
    assert "0.1/√t" in str(found)


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (703.2, 16.3, "703 ± 16"),
        (1549.4, 110.2, "1,549 ± 110"),
        (-3.5, 0.0123, "−3.500 ± 0.012"),
        (12.34, 9.97, "12 ± 10"),
        (1.2345e9, 4.56e7, "(1.234 ± 0.046)e9"),
        (3e-6, 2.5e-7, "(3.00 ± 0.25)e-6"),
        (703.2, 0.0, "703.2 ± 0"),
    ],
)
def test_a_mean_ends_at_the_same_digit_as_its_margin(mean, margin, text):
    assert with_margin(mean, margin) == text


def test_latex_marks_the_best_and_keeps_text_as_text():
    labels = {r"a_1 & 5% \input{x}": DAOL, "[b]": "daol:step=1e-6"}
    _, begin, _, header, _, first, second, _, end = (
        sn.compare(mixed, "cycle", labels, trials=2).to_latex().splitlines()
    )
    assert (begin, end) == (r"\begin{tabular}{lrrrrr}", r"\end{tabular}")
    assert first.startswith(r"  a\_1 \& 5\% \textbackslash{}input\{x\} & \textbf{")
    assert second.startswith("  {[}b{]} & ") and r"$\pm$" in second and "textbf" not in second
    assert header.count(" & ") == first.count(" & ") == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"measure": "worst"}, "Did you mean 'worst-local'"),
        ({"measure": "dynamic"}, "needs a comparator path"),
        ({"measure": "error"}, "needs a loss that classifies"),
        ({"measure": "loss", "regret": False}, "skips the measures"),
        ({"tune": {"stepp": [1]}}, "Did you mean 'step'"),
        ({"tune": {"schedule": ["sqr"]}}, "Did you mean 'sqrt'"),
        ({"tune": {"schedule": "sqrt"}}, "list of different values"),
        ({"path": np.zeros((5, 10))}, "for each of 1,000 rounds"),
        ({"streams": lambda seed: mixed(seed), "agents": 4}, "cannot be called with seed, agents"),
        ({"streams": lambda seed, rounds: mixed(seed), "rounds": 9}, "its stream has 80"),
    ],
)
def test_bad_input_is_refused_by_name(keywords, message):
    with pytest.raises(sn.InputError, match=message):
        sn.compare(**{"streams": "sensors", "algorithms": ["daol"]} | keywords)
