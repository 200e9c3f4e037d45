"""Forecasts with --privacy."""

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, summary
from hypothesis import given, settings
from hypothesis import strategies as st
from private_rows import BUDGET, exact_release, fix_releases, program

import saddlenet as sn
from saddlenet._engine.team import Team
from saddlenet._forecast.backtest import Backtest, KeptForecastJob
from saddlenet._privacy import as_budget
from saddlenet._privacy.releases import Releases
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.private_samples import PrivateSamples, mechanisms_for

SMALL = {"ahead": (1, 4), "seasons": 3, "lags": 1}
FLAGS = "--wide --time t --ahead 1,4 --seasons 3 --lags 1"


def series(steps, sites="abc", seed=0, swing=3.0):
    rng, t = np.random.default_rng(seed), np.arange(steps)
    season = swing * np.array([1.0, -1.0, 0.0])[t % 3]
    return pd.DataFrame({"t": t} | {s: 50 + season + rng.normal(size=steps) for s in sites})


def posed(frame, public, privacy=BUDGET, **choices):
    keywords = {"wide": True, "time": "t", "privacy": privacy, "public_sample": public}
    job = KeptForecastJob.begin(frame, keywords | choices)
    return job.problem, job.rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The public series has no season, so its own fit is poor."""
    folder = tmp_path_factory.mktemp("forecasts")
    series(1100).to_csv(folder / "rows.csv", index=False)
    public = series(300, "p", seed=1, swing=0)
    public.assign(p=public.p.cumsum().mul(3).sub(150 * public.t)).to_csv(
        folder / "public.csv", index=False
    )
    return folder


@pytest.fixture
def line(folder):
    return f"forecast {folder}/rows.csv {FLAGS} --public-sample {folder}/public.csv"


STEPS = st.sets(st.integers(2, 14), max_size=3)
OUTLINES = st.builds(Outline.pick, st.none(), st.sets(st.integers(1, 15), min_size=1), STEPS, STEPS)


def mechanisms_of(outline):
    return mechanisms_for(outline, None, as_budget(BUDGET), None, None)


@settings(max_examples=30)
@given(OUTLINES, st.integers(0, 159), st.floats(), st.integers(1, 159))
def test_one_reading_moves_all_horizons_releases_within_the_sensitivity(outline, step, new, cut):
    mechanisms = mechanisms_of(outline)

    def released(readings):
        samples, found = PrivateSamples(outline, mechanisms, 1), []
        parts = samples.take(0, readings[:cut]), samples.take(cut, readings[cut:])
        for mechanism, *chunks in zip(mechanisms, *parts, strict=True):
            intake = Releases(mechanism, program(), 1, 1)
            for chunk in chunks:
                intake.add(chunk.features, chunk.targets, np.zeros(len(chunk.targets), int))
            found.extend(exact_release(intake))
        return np.array(found)

    before = np.random.default_rng(step).normal(0, 1e3, (160, 1))
    before[70] = np.nan
    after = before.copy()
    after[step] = new
    assert np.linalg.norm(released(before) - released(after)) <= mechanisms[0].sensitivity


@given(st.sampled_from([60, 3600, 86_400, 7 * 86_400, 2_629_746]), STEPS.filter(bool), STEPS)
def test_a_reading_is_in_exactly_as_many_samples_as_the_noise_is_made_for(seconds, ahead, lags):
    outline = Outline.pick(float(seconds), ahead, lags=lags)
    mechanisms, reach = mechanisms_of(outline), 4 * max(outline.seasons, default=0) + 60
    readings = np.ones((2 * reach, 1))
    readings[reach] = 2
    chunks = PrivateSamples(outline, mechanisms, 1).take(0, readings)
    touched = tuple((c.features.any(axis=1) | (c.targets != 0)).sum() for c in chunks)
    assert {mechanism.feeds for mechanism in mechanisms} == {touched}


def test_settings_for_other_horizons_are_refused():
    near, far = (Outline.pick(None, ahead, 3) for ahead in (1, 2))
    with pytest.raises(sn.InputError, match="do not fit these forecasts"):
        PrivateSamples(far, mechanisms_of(near), 1)


def test_a_shared_model_forecasts_the_label_of_its_own_samples():
    outline, rng = Outline.pick(None, 4, 3), np.random.default_rng(0)
    samples, readings = PrivateSamples(outline, mechanisms_of(outline), 1), rng.normal(size=(60, 1))
    (chunk,), model = samples.take(0, readings), rng.normal(size=samples.widths[0])
    made = samples.predict(0, np.tile(model, (60, 1, 1)))
    errors = (made[:-4] - readings[4:])[-len(chunk.targets) :, 0]
    assert errors == pytest.approx(chunk.features @ model - chunk.targets)
    assert np.isfinite(made).all() and np.isnan(samples.predict(0, np.zeros((60, 1, 1)))).all()


@pytest.mark.parametrize("public", [series(99, "p"), None])
def test_with_the_releases_fixed_the_messages_do_not_depend_on_the_readings(monkeypatch, public):
    fix_releases(monkeypatch)
    wild, heard = series(40, seed=2, swing=1e6), []
    wild.loc[:12, "a"] = wild.loc[::3, "b"] = np.nan
    for frame in (series(40), wild):
        problem, grid = posed(frame, public, f"{BUDGET},first=8", **SMALL)
        backtest = Backtest(problem, grid, Team(), threads=1)
        blocks = [engine.block for engine in backtest.engines.all]
        boxes = [box for block in blocks for box in (block.outbox, block.link_outbox)]
        sent = [[box.tobytes() for box in boxes] for _ in backtest.steps(40, every=1)]
        heard.append((problem.settings.privacy, sent, backtest.engines.traffic()))
    assert len(heard[0][1]) == 40 and heard[0] == heard[1]


def test_the_shared_model_learns_from_releases_and_a_sites_own_predictors_from_readings(line):
    loose, tight = (summary(f"{line} --privacy epsilon={e}") for e in (3000, 0.01))
    rmse = [found["ahead"]["1"]["rmse"] for found in (loose, tight)]
    assert rmse[0]["shared"] < 0.7 * rmse[1]["shared"]
    assert rmse[0]["alone"] == rmse[1]["alone"] and rmse[1]["forecast"] < 0.5 * rmse[1]["shared"]
    assert (tight["privacy"]["epsilon"], tight["privacy"]["releases"]) == (0.01, 3)
    said = " ".join(saddlenet(f"{line} --privacy {BUDGET}").out.split())
    assert "ε = 1, δ = 1e-06 for each reading" in said and "not private" in said


def test_python_and_a_resumed_command_give_the_same(folder, line, tmp_path):
    summary(f"{line} --privacy epsilon=100 --stop-after 300 --out {tmp_path}/out")
    resumed = summary(f"resume {tmp_path}/out")
    frame, public = (pd.read_csv(folder / name) for name in ("rows.csv", "public.csv"))
    whole = sn.forecast(
        frame, wide=True, time="t", privacy="epsilon=100", public_sample=public, **SMALL
    ).to_dict()
    assert resumed["privacy"] == whole["privacy"]
    assert resumed["ahead"]["4"]["rmse"] == pytest.approx(whole["ahead"]["4"]["rmse"])
    assert "for each reading" in (tmp_path / "out" / "report.html").read_text()


def test_with_no_public_sample_sites_of_any_size_teach_one_model():
    frame = series(2100)
    frame[["a", "c"]] *= [1e-6, 1e6]
    found = sn.forecast(frame, wide=True, time="t", privacy="on", **SMALL).to_dict()
    rmse = found["ahead"]["1"]["rmse"]
    assert found["privacy"]["units"] == "own length" and rmse["shared"] < 0.7 * rmse["persistence"]


@pytest.mark.parametrize("budget", ["epsilon=0.1,first=8", "epsilon=1,first=32", "on"])
def test_privacy_never_makes_a_site_worse_than_it_is_alone(budget):
    frame = series(600, seed=3)
    frame[["a", "b", "c"]] += np.sin(frame[["t"]].to_numpy() / 4) * 20 + [0, 100, 200]
    found = sn.forecast(frame, wide=True, time="t", valid="0..400", privacy=budget, **SMALL)
    for score in found.ahead.values():
        assert score["rmse"]["forecast"] < 1.02 * score["rmse"]["alone"]


def test_a_short_public_sample_leaves_out_the_readings_that_it_cannot_reach():
    short, long = (
        posed(series(9), series(steps, "p"), ahead=1, seasons=(3, 30))[0].settings.privacy[0]
        for steps in (50, 200)
    )
    assert long.size - short.size == long.feeds[0] - short.feeds[0] == 3


@pytest.mark.parametrize(
    ("public", "choices", "said"),
    [
        (series(99), {"share_readings": True}, "--share-readings sends"),
        (series(99), {"algorithm": "diffusion"}, "diffusion reads raw rows"),
        (series(6), {}, "public sample: It has 6 steps, but --ahead 4 needs"),
        (series(99)[::2], {}, "Its steps are 2"),
        (series(99).assign(a=1, b=1, c=1), {}, "shows no change"),
    ],
)
def test_what_cannot_be_private_is_refused_by_name(public, choices, said):
    with pytest.raises(sn.InputError, match=said):
        posed(series(30), public, **SMALL | choices)


def test_a_shared_model_that_liars_have_wrecked_is_said_to_be_no_result(folder):
    line = f"forecast {folder}/rows.csv {FLAGS} --faults liars=a,lie=drift"
    assert "shared model diverged, under the liars'" in " ".join(saddlenet(line).out.split())
    rmse = summary(line)["ahead"]["1"]["rmse"]
    assert rmse["forecast"] < 1.02 * rmse["alone"]
