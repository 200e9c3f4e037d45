"""The forecaster's task and its parts, stepped without files or a report."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from saddlenet._base.errors import InputError
from saddlenet._data.rules.clock import Clock
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played
from saddlenet._tasks.forecasting import calendar, regression, stacking
from saddlenet._tasks.forecasting.features import Lags, features_for
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.scores import Issued
from saddlenet._tasks.forecasting.task import Forecasting

LEVELS = (0.05, 0.1, 0.5, 0.9, 0.95)


def task_for(sites, every, ahead, **picks):
    clock = Clock(("time",), "2020-01-01T00:00:00+00:00", every, every == "1mo", parts=("date",))
    outline = Outline.pick(clock, ahead, **picks)
    return outline, Forecasting(outline, clock, None, [""] * sites, degrees=[0] * sites)


def step(task, outline, y, first=0, known=None):
    """What unlinked sites issue for the readings (rounds, sites), by round, site and horizon."""
    features = np.zeros((y.size, 0))
    if known is not None:
        at = [known[first + h : first + h + len(y)].ravel() for h in (0, *outline.ahead)]
        features = np.column_stack(at)
    batch = task.observe(Chunk(first, y.shape[1], np.arange(y.size + 1), features, y.flatten()))
    models = np.zeros((*y.shape, outline.dimension))
    issued = task.issue(batch, [Played(models, models[0])] * len(outline.ahead))
    return issued.reshape(*y.shape, *issued.shape[1:])


def alone(y, every, h, known=None, **picks):
    """What was made and what fell due at one horizon, each (rounds, sites)."""
    y = np.array(y, float).reshape(len(y), -1)
    names = () if known is None else ("x",)
    outline, task = task_for(y.shape[1], every, h, known=names, **picks)
    return Issued.of(outline, step(task, outline, y, known=known)[:, :, 0])


def rmse(due, span=slice(None), method="forecast"):
    return np.sqrt(np.nanmean((due[method] - due["actual"])[span] ** 2))


def covered(due):
    return (due["low"] <= due["actual"]) & (due["actual"] <= due["high"])


def rough(seed, days=430):
    """Counts, a weekly pattern with a jump, a random walk and a late site, all with gaps."""
    rng, t = np.random.default_rng(seed), np.arange(days)
    weekly = 50 + 10 * (t % 7 > 4) + rng.normal(size=days)
    late = np.where(t < 100, np.nan, rng.gamma(2, 9, days))
    y = [rng.poisson(0.4, days), weekly + 400 * (t > 200), rng.normal(size=days).cumsum(), late]
    return np.where(rng.random((days, 4)) < 0.05, np.nan, np.transpose(y)), rng.normal(
        size=(days + 9, 4)
    )


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(1, 429))
def test_no_feature_or_quantile_sees_the_future_and_a_snapshot_holds_all(seed, cut):
    (y, x), picks = rough(seed), {"holidays": "US", "quantiles": LEVELS, "known": ["x"]}
    (outline, whole), (_, early), (_, late) = (task_for(4, "1d", (1, 9), **picks) for _ in "abc")
    expected = step(whole, outline, y, known=x)
    assert_array_equal(step(early, outline, y[:cut], known=x[: cut + 9]), expected[:cut])
    for name, array in late.snapshot().items():
        array[...] = early.snapshot()[name]
    assert_array_equal(step(late, outline, y[cut:], cut, x), expected[cut:])


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_quantiles_never_cross_and_agree_with_the_interval(seed):
    made = alone(rough(seed)[0], "1d", 3, quantiles=LEVELS).made
    assert not (np.diff([made[f"q{level}"] for level in LEVELS], axis=0) < 0).any()
    assert_array_equal([made["low"], made["high"]], [made["q0.05"], made["q0.95"]])
    assert not ((made["forecast"] < made["low"]) | (made["high"] < made["forecast"])).any()
    assert np.nanmin(made["low"][:, [0, 3]]) == 0 and np.median(made["q0.5"][50:, 0]) == 0


@pytest.mark.parametrize("seed", range(3))
def test_rounding_moves_forecasts_by_rounding(seed):
    t = np.arange(430)[:, None]
    y = np.hstack([rough(seed)[0], t % 7, 3 + 0.1 * t, 7.3 + 0 * t])
    plain, moved = (alone(y * f, "1d", 2, quantiles=0.5).made for f in (1, 1 + 2.0**-50))
    for name, values in plain.items():
        assert_allclose(moved[name], values, rtol=1e-6, atol=1e-5)


def test_a_feature_states_its_width_its_memory_and_its_entries():
    outline, task = task_for(1, "1d", 2, lags="1-4,9", holidays="DE-BY", known=["x"])
    features, y = features_for(outline), np.random.default_rng(0).normal(size=40)
    assert sum(feature.width for feature in features) == outline.width > outline.dimension
    for feature in features:
        kept = task.snapshot().get(f"{type(feature).__name__.lower()}.past", np.zeros((1, 0)))
        assert kept.shape[1] == feature.memory

    def rows(y):
        chunk = Chunk(0, 1, np.arange(41), np.zeros((40, 0)), y)
        fitted = task_for(1, "1d", 2, lags="1-4,9")[1].observe(chunk).horizons[0]
        columns = fitted.rows[:, 0, features[0].width :][:, :5]
        return np.column_stack([columns[:, 0] + fitted.target.base[:, 0], columns[:, 1:]])

    changed = ~np.isclose(rows(y), rows(y + 0.5 * (np.arange(40) == 20)))
    assert changed.any(axis=1).sum() == Lags(outline).entries == 5


def test_the_own_fit_and_its_correction_are_ridge_regressions():
    rng, h = np.random.default_rng(0), 2
    rows, shared = rng.normal(size=(60, 1, 4)), rng.normal(size=4)
    errors = np.append([np.nan] * h, rng.normal(size=58))[:, None]
    # Errors this far below the expected size leave the own and the shared samples' weights equal.
    labels = regression.Labels(errors * 1e-6, np.ones((60, 1)), np.full((60, 1), 1.0))
    fits = regression.Regression(1, h, 4).fit(0, rows.copy(), labels)
    made, targets = fits.features[h:, 0], fits.targets[h:, 0]
    assert_allclose(made / targets[:, None], rows[:-h, 0] / labels.errors[h:])
    system = made.T @ made + regression.RIDGE * h * np.eye(4)
    for centre in 0 * shared, shared:
        weights = np.linalg.solve(system, made.T @ targets + regression.RIDGE * h * centre)
        assert fits.own[-1, 0] + fits.gaps[-1, 0] @ centre == pytest.approx(rows[-1, 0] @ weights)


def test_a_mix_finds_the_best_convex_weights():
    noise = np.random.default_rng(0).normal(size=(4, 6000, 1))
    forecasts = [noise[0], 1.5 * noise[1], noise[2] - 0.5 * noise[0], 2 * noise[0] + noise[3]]
    stack, verdicts = (
        stacking.Stack(1, 1, [1] * 4, 1.0),
        stacking.Verdicts(0 * noise[0], 0 * noise[0] + 9),
    )
    stack.mix(0, forecasts, verdicts)
    products, one = np.cov(np.hstack(forecasts).T), {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(lambda w: w @ products @ w, [0.25] * 4, bounds=[(0, 1)] * 4, constraints=one)
    assert_allclose(stack.snapshot()["weights"][0], best.x, atol=0.03)


def test_a_wrecked_shared_model_leaves_a_young_site_as_it_is_alone():
    outline, lone = task_for(1, "1mo", 6)
    task, y = Forecasting(outline, lone._clock, None, ["a"], degrees=[6]), rough(0, 30)[0][:, 1]
    batch = task.observe(Chunk(0, 1, np.arange(31), np.zeros((30, 0)), y))
    models = np.full((30, 1, outline.dimension), 1e12)
    due = Issued.of(outline, task.issue(batch, [Played(models, models[0])])).due
    assert_allclose(due["forecast"][9:], due["alone"][9:], rtol=1e-3)


def test_jumps_and_spikes_leave_no_echo():
    rng, t = np.random.default_rng(0), np.arange(700)[:, None]
    y = 100 + 10 * np.sin(t * np.pi / 12) + rng.normal(size=(700, 20))
    plain = rmse(alone(y, "1h", 1).due, slice(310, None))
    for shock in 500 * (t >= 300), -90 * (t >= 300), 500 * (t == 300):
        assert rmse(alone(y + shock, "1h", 1).due, slice(310, None)) < 1.1 * plain


def test_a_yearly_peak_is_expected_after_one_year():
    y = (
        100
        + 80 * (np.arange(120) % 52 == 40)[:, None]
        + np.random.default_rng(0).normal(size=(120, 20))
    )
    assert rmse(alone(y, "7d", 4).due, slice(52, None)) < 1.5


def test_running_totals_and_straight_lines_keep_their_slope():
    rng, t = np.random.default_rng(0), np.arange(120)[:, None]
    totals = rng.poisson(200 / (1 + np.exp(6 - t / 4)), (120, 20)).cumsum(axis=0)
    assert rmse(alone(totals, "1d", 7).due, slice(70, None)) < 1.35 * math.sqrt(7 * 200)
    assert rmse(alone(t + rng.normal(0, 0.02, (120, 20)), "7d", 1).due, slice(30, None)) < 0.03


def test_an_interval_reaches_orders_that_follow_months_of_zeros():
    y = np.zeros(200)
    y[[61, 62, 130, 131, 198, 199]] = 3, 20, 2, 16, 1, 12
    high = alone(y, "1d", 1).made["high"][:, 0]
    assert 3 < high[62] < 100 and 12 < high[-1] < 100 and high[60] == 0


def test_two_first_sales_after_years_of_none_are_no_trend():
    assert alone([0] * 20 + [1, 2], "1mo", 12).made["forecast"][-1, 0] < 2


def test_a_gap_is_filled_from_the_season_and_widens_the_interval():
    t = np.arange(500)[:, None]
    y = 100 + 20 * np.sin(t * np.pi / 12) + np.random.default_rng(0).normal(size=(500, 20))
    gapped = np.where((t > 440) & (t < 452), np.nan, y)
    whole, due = alone(y, "1h", 1).due, alone(gapped, "1h", 1).due
    assert rmse(due, 452) < 3  # the last reading is 35 away
    assert ((due["high"] - due["low"])[452] > 2 * (whole["high"] - whole["low"])[452]).all()


def test_young_intervals_are_wide_enough():
    rng = np.random.default_rng(0)
    y = 100 + (rng.normal(0, 0.7, 300) + rng.normal(size=(24, 300))).cumsum(axis=0)
    for h in 1, 6:
        assert covered(alone(y, "3mo", h).due)[h:].mean() > 0.88


def test_the_width_follows_the_level_and_the_phase():
    rng, t = np.random.default_rng(0), np.arange(1500)[:, None]
    level = 100 * np.exp(1.5 * np.sin(t / 40))
    for y, wide in (
        (level * rng.normal(1, 0.1, (1500, 10)), level > 200),
        (100 + rng.normal(size=(1500, 10)) * (1 + 4 * (t % 7 == 0)), t % 7 == 0),
    ):
        due, late = alone(y, "1d", 2).due, t[:, 0] > 700
        for part in wide[:, 0], ~wide[:, 0]:
            assert 0.84 < covered(due)[late & part].mean() < 0.96


def test_a_temperature_may_fall_below_zero_for_the_first_time_but_sales_may_not():
    rng, t = np.random.default_rng(0), np.arange(300)[:, None]
    cooling = 0.3 + (299 - t) / 15 + rng.normal(0, 0.1, (300, 20))
    cooling = np.maximum(cooling, 0.01)
    assert (alone(cooling, "1d", 10).made["forecast"][-1] < 0).mean() >= 0.9
    for sales in rng.poisson(20 * cooling), cooling * rng.gamma(20, 1, (300, 20)):
        assert np.nanmin(alone(sales, "1d", 10).made["low"]) >= 0


@pytest.mark.parametrize(("every", "steps"), [("1d", 1), ("6h", 4)])
def test_holidays_and_the_days_after_them_are_learned(every, steps):
    days = 18262 + np.arange(1100 * steps) // steps  # from 2020-01-01
    named = calendar.holidays_between("US", days[0] - 1, days[-1])
    closed = np.array(
        [{"Columbus Day": 0.05}.get(named.get(day), 0.5 * (day in named)) for day in days]
    )
    mean = (200 - 60 * (days % 7 == 3)) * (1 - closed) * (1 - 0.15 * np.isin(days - 1, list(named)))
    y = np.random.default_rng(0).poisson(mean[:, None], (len(days), 5))
    special = (np.isin(days, list(named)) | np.isin(days - 1, list(named))) & (days > days[0] + 730)
    told, untold = (alone(y, every, 7 * steps, holidays=region).due for region in ("us", None))
    assert rmse(told, special) < 0.45 * rmse(untold, special)
    assert rmse(told, ~special) < rmse(untold, ~special)


def test_a_known_column_acts_through_a_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3002, 3))
    y = 100 / (1 + np.exp(2 - 4 * x[:3000])) + rng.normal(0, 3, (3000, 3))
    assert rmse(alone(y, "1h", 2, known=x).due, slice(2000, None)) < 1.15 * 3


def test_a_first_promotion_is_learned_and_not_taken_for_a_jump():
    promo = np.isin(np.arange(121) % 50, range(40, 47))[:, None] + np.zeros(10)
    y = 100 + 60 * promo[:120] + np.random.default_rng(0).normal(size=(120, 10))
    assert rmse(alone(y, "1d", 1, known=promo).due, slice(88, 99)) < 12


def test_the_scores_are_their_formulas_and_sites_count_alike():
    y = np.random.default_rng(0).gamma(9, 1, (90, 3)) * [1, 1e6, 0]
    outline, task = task_for(3, "1mo", 2, quantiles="0.5,0.9", score_from=40)
    due = {k: v[40:, :2, 0] for k, v in Issued.of(outline, step(task, outline, y)).due.items()}
    score, scale = task.scores.summary()[2], abs(y[12:] - y[:-12]).mean(axis=0)[:2]
    errors = {name: (due["actual"] - values) / scale for name, values in due.items()}
    assert score["forecasts"] == 150
    for name, mase in score["mase"].items():
        assert mase == pytest.approx(abs(errors[name]).mean())
    losses = [np.maximum(q * errors[f"q{q}"], (q - 1) * errors[f"q{q}"]) for q in (0.5, 0.9)]
    assert score["quantile_loss"] == pytest.approx(2 * np.mean(losses))
    ratios = np.linalg.norm(errors["forecast"], axis=0) / np.linalg.norm(errors["seasonal"], axis=0)
    assert score["relative_rmse"]["seasonal"] == pytest.approx(math.sqrt(ratios.prod()))


@pytest.mark.parametrize(
    ("picks", "said"),
    [
        ({"quantiles": "10,50"}, "such as 0.1,0.5,0.9"),
        ({"quantiles": "nan"}, "--quantiles has 'nan'"),
        ({"holidays": "Atlantis"}, "ISO code"),
        ({"holidays": "DE-XX"}, "Give one of BB, "),
    ],
)
def test_a_bad_flag_is_refused_with_its_remedy(picks, said):
    with pytest.raises(InputError, match=said):
        task_for(1, "1d", 1, **picks)
