"""Forecasts with --privacy. `SMALL` makes ten features, to share the scenarios' kernels."""

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, summary
from hypothesis import given
from hypothesis import strategies as st
from private_rows import BUDGET

import saddlenet as sn
from saddlenet._engine.team import Team
from saddlenet._forecast.backtest import Backtest
from saddlenet._forecast.problem import pose_forecast
from saddlenet._privacy import noise
from saddlenet._privacy.releases import Releases
from saddlenet._tasks.forecasting.private_samples import PrivateSamples

SMALL = {"ahead": (1, 4), "seasons": 3, "lags": 1}
FLAGS = "--wide --time t --ahead 1,4 --seasons 3 --lags 1"


def series(steps, sites="abc", seed=0, swing=3.0):
    rng, t = np.random.default_rng(seed), np.arange(steps)
    season = swing * np.array([1.0, -1.0, 0.0])[t % 3]
    return pd.DataFrame({"t": t} | {s: 50 + season + rng.normal(size=steps) for s in sites})


def posed(frame, public, privacy=BUDGET, **choices):
    def connect(sites):
        return sn.Network.from_graph("cycle", sites=sites)

    table = {"wide": True, "time": "t"}
    return pose_forecast(frame, table, connect, privacy=privacy, public_sample=public, **choices)


@pytest.fixture(scope="module")
def rich():
    choices = {"ahead": (1, 5, 12), "seasons": (5, 10), "lags": "1,2,6"}
    return posed(series(9), series(200, "p"), **choices)[0].settings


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


@given(st.integers(0, 119), st.floats(), st.integers(1, 119))
def test_one_reading_moves_the_sums_of_all_horizons_within_the_sensitivity(rich, step, new, cut):
    def sums_of(readings):
        plain, found = PrivateSamples(rich.outline, rich.privacy, 1), []
        parts = plain.take(0, readings[:cut]), plain.take(cut, readings[cut:])
        for mechanism, *chunks in zip(rich.privacy, *parts, strict=True):
            sums = Releases(mechanism, None, 1, 1)
            for chunk in chunks:
                sums.add(chunk.features, chunk.targets, np.zeros(len(chunk.targets), int))
            found.append(sums.open.ravel())
        return found

    before = np.random.default_rng(step).normal(0, 1e3, (120, 1))
    before[70], after = np.nan, before.copy()
    after[70], after[step] = np.nan, new
    moved = [np.linalg.norm(a - b) for a, b in zip(sums_of(before), sums_of(after), strict=True)]
    assert np.linalg.norm(moved) <= rich.privacy[0].sensitivity


def test_a_reading_is_in_exactly_as_many_samples_as_the_noise_is_made_for(rich):
    readings = np.ones((200, 1))
    readings[100] = 2
    plain = PrivateSamples(rich.outline, rich.privacy, 1)
    touched = [c.features.any(axis=1) | (c.targets != 0) for c in plain.take(0, readings)]
    assert {m.feeds for m in rich.privacy} == {tuple(each.sum() for each in touched)}


def test_with_the_releases_fixed_the_messages_do_not_depend_on_the_readings(monkeypatch):
    real = noise.simulated
    monkeypatch.setattr(noise, "simulated", lambda s, *rest: real(np.eye(len(s)) * 1e11, *rest))
    wild, heard = series(40, seed=2, swing=1e6), []
    wild.loc[:12, "a"] = wild.loc[::3, "b"] = np.nan
    for frame in (series(40), wild):
        problem, grid = posed(frame, series(99, "p"), f"{BUDGET},first=8", **SMALL)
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


def test_a_stated_range_serves_in_place_of_a_sample(folder):
    line = f"forecast {folder}/rows.csv {FLAGS} --privacy epsilon=3000"
    assert "--public-sample FILE" in saddlenet(line).err
    found = summary(f"{line} --valid 30..70")
    rmse = found["ahead"]["1"]["rmse"]
    assert found["privacy"]["units"] == "stated ranges"
    assert rmse["shared"] < 0.7 * rmse["persistence"]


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
        (series(99), {"seasons": ()}, "needs a season, or a lag above 1"),
        (series(6), {}, "public sample: It has 6 steps, but --ahead 4 needs"),
        (series(99)[::2], {}, "Its steps are 2"),
        (series(99).assign(a=1, b=1, c=1), {}, "shows no change"),
    ],
)
def test_what_cannot_be_private_is_refused_by_name(public, choices, said):
    with pytest.raises(sn.InputError, match=said):
        posed(series(30), public, **SMALL | choices)
