import json

import numpy as np
import pandas as pd
import pytest
from commands import COLUMNS, model_array, saddlenet, summary
from private_rows import BUDGET, FEATURES, TRUTH, rows, write

import saddlenet as sn
from saddlenet._privacy.public import in_public_units

GOSSIP = "gossiped-least-squares"
TABLE = {"site": "site", "time": "hour", "target": "y"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The public rows are of the right size, but follow another model."""
    folder = tmp_path_factory.mktemp("private")
    write(folder / "rows.csv", rows(1100))
    write(folder / "public.csv", rows(300, "p", seed=1, truth=TRUTH[::-1]))
    return folder


@pytest.fixture
def flags(folder):
    return f"{folder}/rows.csv {COLUMNS} --public-sample {folder}/public.csv --algorithm {GOSSIP}"


def error(found):
    return np.abs(model_array(found)[:, :-1] - TRUTH).mean()


@pytest.mark.parametrize("algorithm", [GOSSIP, "adaptive-saddle-point", "central-rls"])
def test_models_go_from_the_public_fit_to_the_sites_own(flags, algorithm):
    line = f"run {flags} --algorithm {algorithm} --privacy epsilon=30"
    before, after = summary(f"{line} --stop-after 256"), summary(line)
    assert error(before) > 3.5 and error(after) < 0.4
    assert "first release comes in round 257" in " ".join(before["notes"])


def test_the_summary_gives_the_budget_and_says_that_it_is_not_private(flags):
    found = summary(f"run {flags} --privacy {BUDGET}")
    facts = found["privacy"]
    assert (facts["epsilon"], facts["delta"], facts["releases"]) == (1, 1e-6, 3)
    assert facts["sensitivity"] == pytest.approx(2**0.5 * 33)
    assert facts["noise"] == pytest.approx(4.2247 * facts["sensitivity"], rel=1e-4)
    assert 0 < facts["share_shrunk"] < 0.1 and not facts["warnings"]
    said = saddlenet(f"run {flags} --privacy {BUDGET}").out
    assert "ε = 1, δ = 1e-06" in said and "of rows shrunk" in said and "not private" in said


@pytest.mark.parametrize(("spread", "said"), [(0.1, "were shrunk"), (30, "vary far less")])
def test_a_public_sample_that_fits_badly_is_named(flags, tmp_path, spread, said):
    public = write(tmp_path / "public.csv", rows(300, "p", seed=1, spread=spread))
    found = summary(f"run {flags} --privacy {BUDGET} --public-sample {public}")
    (warning,) = found["privacy"]["warnings"]
    assert "public sample fits badly" in warning and said in warning and warning in found["notes"]


def test_python_gives_what_the_command_does_from_frames_too(folder, flags):
    found = summary(f"run {flags} --privacy {BUDGET} --seed 3")
    frame, public = (pd.read_csv(folder / name) for name in ("rows.csv", "public.csv"))
    stream = sn.Stream.from_table(frame, **TABLE)
    same, other = (
        sn.run(stream, "cycle", GOSSIP, privacy=BUDGET, public_sample=public, seed=seed).to_dict()
        for seed in (3, 4)
    )
    assert model_array(same) == pytest.approx(model_array(found))
    assert model_array(other) != pytest.approx(model_array(found))


def test_a_public_file_needs_no_site_and_no_time(folder, flags, tmp_path):
    pd.read_csv(folder / "public.csv")[["y", *FEATURES]].to_csv(tmp_path / "p.csv", index=False)
    line = f"run {flags} --privacy {BUDGET}"
    bare = summary(f"{line} --public-sample {tmp_path}/p.csv")
    assert model_array(bare) == pytest.approx(model_array(summary(line)))


def test_a_column_that_a_public_frame_lacks_is_named(folder):
    public = pd.read_csv(folder / "public.csv")[["y", *FEATURES[2:]]]
    stream = sn.Stream.from_table(folder / "rows.csv", ignore="x0", **TABLE)
    with pytest.warns(sn.SaddlenetWarning, match="the public sample lacks: x1[.]"):
        assert in_public_units(stream, public).dimension == 8


def test_the_shared_model_is_the_same_wherever_a_features_zero_lies(tmp_path):
    found = []
    for shift in (0, 2, 100):  # the second is left uncentred
        for name, cells in (("rows", rows(40)), ("public", rows(60, "p", seed=1))):
            write(tmp_path / f"{name}.csv", [[*r[:2], r[2] + shift, *r[3:]] for r in cells])
        line = f"run {tmp_path}/rows.csv {COLUMNS} --public-sample {tmp_path}/public.csv"
        found.append(summary(f"{line} --algorithm {GOSSIP} --privacy epsilon=99,first=16"))
    for other in found[1:]:
        assert model_array(other)[:, :-1] == pytest.approx(model_array(found[0])[:, :-1], abs=0.05)


def test_categories_come_from_the_public_sample_alone(tmp_path):
    def table(name, cells, kinds):
        return write(tmp_path / name, [[*r[:2], kinds[r[1] % 2], 0, 0, *r[5:]] for r in cells])

    private = table("rows.csv", rows(30), ["flu", "a rare disease"])
    public = table("public.csv", rows(30, "p"), ["flu", "cold"])
    line = f"run {private} {COLUMNS} --ignore x1,x2 --public-sample {public} --algorithm {GOSSIP}"
    names = list(summary(f"{line} --privacy {BUDGET}")["models"]["a"]["coefficients"])
    assert names[:3] == ["x0=cold", "x0=flu", "x0 (other)"]


@pytest.mark.parametrize("pause", [255, 256, 257, 700])
@pytest.mark.usefixtures("no_report")
def test_resuming_with_new_rows_needs_no_public_sample_and_changes_nothing(
    folder, flags, tmp_path, pause
):
    cells, public = rows(1100), tmp_path / "public.csv"
    public.write_bytes((folder / "public.csv").read_bytes())
    early = write(tmp_path / "early.csv", cells[: 3 * pause])
    late = write(tmp_path / "late.csv", cells[3 * pause :])
    options = f"--privacy {BUDGET} --no-regret --warmup 5"
    line = f"run {early} {COLUMNS} --public-sample {public} --algorithm {GOSSIP} {options}"
    summary(f"{line} --out {tmp_path}/out")
    public.unlink()
    resumed, whole = summary(f"resume {tmp_path}/out {late}"), summary(f"run {flags} {options}")
    assert resumed["models"] == whole["models"] and resumed["privacy"] == whole["privacy"]


def test_relays_add_no_noise_and_a_ridge_keeps_its_strength(folder):
    stream = sn.Stream.from_table(folder / "rows.csv", **TABLE)
    options = {"privacy": "epsilon=300", "public_sample": folder / "public.csv"}
    plain = sn.run(stream, "cycle", GOSSIP, **options)
    relayed = sn.run(stream.with_sites([*"abc", *"vwxyz"]), "complete", GOSSIP, **options)
    assert relayed.models[0] == pytest.approx(plain.models[0], abs=0.03)
    ridged = sn.run(stream, "cycle", "central-rls", "squared:l2=1", **options)
    assert ridged.models[0] == pytest.approx(ridged.comparator, abs=0.04)
    assert np.abs(ridged.comparator - plain.comparator).max() > 0.1


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("--algorithm saddle-point", "saddle-point reads raw rows"),
        ("--algorithm central", "central reads raw rows"),
        ("--algorithm adaptive-saddle-point:forgetting=0.01", "forgetting=0.01"),
        ("--fill 2", "--fill carries"),
        ("--loss hinge", "hinge loss"),
    ],
)
def test_what_cannot_be_private_is_refused_by_name(flags, more, said):
    done = saddlenet(f"run {flags} --privacy {BUDGET} {more}")
    assert done.status == 2 and said in done.err and "--privacy off" in done.err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("{rows} {columns} --privacy on --lags 1 --every 2", "lags need one row a round"),
        ("{rows} {columns} --privacy on --public-sample no.csv", "In the public sample: There"),
        ("{rows} {columns} --privacy on --categorical x0", "--categorical 'x0=a|b|c'"),
        ("{rows} --target site --agents 2 --privacy on", "Name one with --positive"),
        ("{rows} {columns} --privacy off --public-sample {rows}", "Add --privacy"),
        ("{rows} {columns} --public-sample {rows}", "Add --privacy"),
        ("{rows} --target y --agents 3 --deal label --privacy epsilon=1", "--deal label"),
        ("--scenario oscillation --privacy epsilon=1 --loss squared", "An adversary"),
        ("--scenario sensors --privacy epsilon=1 --public-sample {rows}", "scenario"),
        ("--scenario sensors:dimension=500 --privacy epsilon=1", "up to 200 features"),
    ],
)
def test_units_are_never_taken_from_the_rows(folder, line, said):
    done = saddlenet("run " + line.format(rows=folder / "rows.csv", columns=COLUMNS))
    assert done.status == 2 and said in done.err


SIZES, OFFSETS = 10.0 ** np.arange(-8, 10, 2), np.array([0, 3, 0, 0, 30, 0, 5, 0, 1])


def unruly(loss, rounds=4100):
    """A table with columns of all sizes, and the true coefficients for their deviations."""
    rng, truth = np.random.default_rng(0), np.linspace(-1, 1, 9)
    x, noise = rng.normal(size=(3 * rounds, 9)), rng.logistic(size=3 * rounds)
    y = x @ truth + noise + 300 * (rng.random(len(x)) < 0.03) * (loss == "huber")
    frame = pd.DataFrame((x + OFFSETS) * SIZES, columns=FEATURES)
    frame = frame.assign(site=np.resize([*"abc"], len(x)), y=y > 0 if loss == "logistic" else y)
    classes = {"positive": "true"} if loss == "logistic" else {}
    frame["y"] = frame.y.map({True: "true", False: "false"}) if classes else frame.y
    return sn.Stream.from_table(frame, site="site", target="y", **classes), truth


@pytest.mark.parametrize(("loss", "off_by"), [("squared", 0.1), ("logistic", 0.15), ("huber", 0.3)])
def test_raw_columns_of_any_size_are_learned_with_no_public_sample(loss, off_by):
    stream, truth = unruly(loss)
    found = sn.run(stream, "cycle", loss=loss, privacy="on", regret=False).to_dict()
    assert np.abs(model_array(found)[:, :-1] * SIZES - truth).mean() < off_by
    facts = found["privacy"]
    assert (facts["epsilon"], facts["delta"], facts["units"]) == (4, 1e-6, "own releases")


def test_personal_predictions_do_not_mind_a_columns_size_or_offset(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 9))
    frame = pd.DataFrame((x + 1000 * (OFFSETS > 2)) * SIZES, columns=FEATURES)
    frame = frame.assign(site=np.resize([*"abc"], 900), y=x @ TRUTH + rng.normal(1e4, 0.1, 900))
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    line = f"run {path} --site site --target y --personal --privacy on --warmup 40"
    summary(f"{line} --stop-after 11 --out {tmp_path}/out")
    resumed, whole = summary(f"resume {tmp_path}/out")["mean_loss"], summary(line)["mean_loss"]
    assert resumed == pytest.approx(whole) and whole["personal"] < 4 * whole["comparator"]
    saved = sn.load(tmp_path / "out").predict(frame[-90:])
    assert np.abs(saved - frame.y[-90:]).mean() < 0.2


def test_a_public_sample_gives_classes_a_model_before_any_release(folder):
    def classed(name):
        frame = pd.read_csv(folder / name)
        return frame.assign(y=np.where(frame[FEATURES] @ TRUTH > 10, "high", "low"))

    stream = sn.Stream.from_table(classed("rows.csv")[:600], positive="high", **TABLE)
    options = {"privacy": "on", "public_sample": classed("public.csv")}
    result = sn.run(stream, "cycle", **options)
    assert result.accuracy > 0.9 and result.to_dict()["privacy"]["releases"] == 0


def test_stated_categories_serve_and_no_other_is_named(tmp_path):
    kinds = ["flu", "cold", "a rare disease"]
    cells = [[*r[:2], kinds[r[1] % 3], 0, 0, *r[5:]] for r in rows(30)]
    line = f"run {write(tmp_path / 'rows.csv', cells)} {COLUMNS} --ignore x1,x2 --privacy on"
    assert "'x0' holds categories" in saddlenet(line).err
    names = list(summary(f"{line} --categorical x0=flu|cold")["models"]["a"]["coefficients"])
    assert names[:3] == ["x0=cold", "x0=flu", "x0 (other)"]


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.usefixtures("no_report")
def test_with_no_public_sample_a_pause_changes_nothing(folder, tmp_path, loss):
    line = f"run {folder}/rows.csv {COLUMNS} --privacy on --no-regret --loss {loss}"
    summary(f"{line} --stop-after 101 --out {tmp_path}/out")
    summary(f"resume {tmp_path}/out --stop-after 601")
    resumed, whole = summary(f"resume {tmp_path}/out"), summary(line)
    assert model_array(resumed) == pytest.approx(model_array(whole), rel=1e-6)
    assert error(whole) < 2 and resumed["privacy"] == whole["privacy"]


def test_off_is_a_run_with_no_privacy(folder):
    line = f"run {folder}/rows.csv {COLUMNS} --stop-after 30"
    assert summary(f"{line} --privacy off")["models"] == summary(line)["models"]


def test_arrays_need_no_public_arrays():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2100, 3, 10)) * 1e4
    result = sn.run(sn.Stream.from_arrays(features, features.sum(axis=2)), privacy="on")
    assert result.models == pytest.approx(np.ones((3, 10)), abs=0.1)


def test_a_private_file_given_as_the_public_sample_is_named(folder):
    stream = sn.Stream.from_table(path := folder / "rows.csv", **TABLE)
    with pytest.warns(sn.SaddlenetWarning, match="rows.csv is also the public sample"):
        sn.run(stream, "cycle", GOSSIP, privacy=BUDGET, public_sample=path)


def test_a_sweep_over_epsilon_draws_the_trade_off_and_runs_again(flags, tmp_path):
    line = f"compare {flags} --algorithm alone --sweep privacy.epsilon=1,10,100 --trials 2"
    found = summary(f"{line} --out {tmp_path}/out")
    table = pd.read_csv(tmp_path / "out" / "summary.csv")
    regrets = table.filter(regex="regret").iloc[:, 0].to_numpy().reshape(3, 2)
    assert (np.diff(regrets[:, 0]) < 0).all() and np.ptp(regrets[:, 1]) == 0
    assert (tmp_path / "out" / "sweep.png").exists() and "the noise" in json.dumps(found["notes"])
    assert summary(f"compare {tmp_path}/out/experiment.toml") == found


def test_a_comparison_in_python_can_set_privacy_beside_none(folder):
    stream = sn.Stream.from_table(folder / "rows.csv", **TABLE)
    options = {"sweep": {"privacy": ["none", BUDGET]}, "public_sample": folder / "public.csv"}
    compared = sn.compare(stream, **options)
    plain, private = (row.trials[0] for row in compared.rows if row.algorithm == GOSSIP)
    assert private.regret.networked > 10 * plain.regret.networked


def test_a_private_comparison_under_another_loss_leaves_out_least_squares(folder):
    line = f"compare {folder}/rows.csv {COLUMNS} --privacy on --loss huber"
    said = saddlenet(line).out
    assert "adaptive-saddle-point" in said and "alone" in said and "central-rls" not in said


def test_the_baseline_alone_is_as_good_on_unscaled_columns_as_in_an_open_comparison():
    stream, sweep = unruly("squared", 600)[0], {"privacy": ["none", "on"]}
    rows = sn.compare(stream, algorithms=["alone"], sweep=sweep).rows
    plain, private = (row.trials[0].mean_loss for row in rows)
    assert (private.own, private.comparator) == pytest.approx((plain.own, plain.comparator))
