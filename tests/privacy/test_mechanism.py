"""The two facts that the proof needs: what one row can change, and how much noise covers it."""

import math

import dp_accounting
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from private_rows import BUDGET, exact_release, program, rows, write

import saddlenet as sn
from saddlenet._data.files import TableOptions
from saddlenet._privacy import as_budget, field, noise_multiplier
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.public import from_moments, open_privately
from saddlenet._privacy.releases import Releases, expanded, seeded_noise


def spent(multipliers, delta):
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    for multiplier in multipliers:
        accountant.compose(dp_accounting.GaussianDpEvent(multiplier))
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize("epsilon", [1e-4, 0.1, 1, 8, 300])
@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-20])
def test_the_multiplier_is_that_of_dp_accounting(epsilon, delta):
    least = dp_accounting.get_sigma_gaussian(epsilon, delta)
    assert least <= noise_multiplier(epsilon, delta) <= least * 1.0001


@pytest.mark.parametrize(("spec", "epsilon"), [(BUDGET, 1), ("on", 4), ("first=9", 4)])
def test_an_accountant_finds_the_budget_spent_and_no_more(spec, epsilon):
    assert 0.99 < spent([as_budget(spec).multiplier], 1e-6) / epsilon < 1.001


def test_a_reading_whose_samples_fall_in_two_epochs_spends_no_more():
    """Each release is then a mechanism of its own, which may depend on the one before."""
    mechanism = Mechanism("epsilon=4", "own length", entries=3, feeds=(5, 4))
    one_sample = mechanism.sensitivity / math.hypot(5, 4)
    assert spent([mechanism.deviation / (k * one_sample) for k in (5, 4)], 1e-6) < 4.004
    assert spent([mechanism.deviation / (k * one_sample) for k in (1, 4, 3, 1)], 1e-6) < 4


@pytest.mark.parametrize("draw", [field.secret_noise, lambda sums, sd: seeded_noise(sums, sd, 7)])
def test_noise_has_its_deviation_on_the_diagonal_and_less_off_it(draw):
    sums = np.arange(16.0).reshape(4, 4) * 1e3
    sums += sums.T
    wide = np.kron(np.eye(15), sums)
    added = draw(wide, 5.0) - wide
    assert np.allclose(added, added.T, atol=1e-9)
    above = added[np.triu_indices(60, 1)]  # each margin is over five standard errors
    assert above.std() == pytest.approx(5 / math.sqrt(2), rel=0.1) and abs(above.mean()) < 0.5
    assert draw(np.zeros(1800), 5.0).std() == pytest.approx(5, rel=0.1)
    assert np.diag(added).std() == pytest.approx(5, rel=0.55)


def test_opendp_is_given_both_deviations_exactly_and_never_repeats_itself(monkeypatch):
    dp, scales = field._import_opendp(), []
    real = dp.m.make_gaussian
    monkeypatch.setattr(dp.m, "make_gaussian", lambda *a: scales.append(a[-1]) or real(*a))
    np.random.seed(0)  # noqa: NPY002
    first = field.secret_noise(np.zeros((3, 3)), 4.0)
    np.random.seed(0)  # noqa: NPY002
    assert not (first == field.secret_noise(np.zeros((3, 3)), 4.0)).any()
    field.secret_noise(np.zeros(3), 4.0)
    assert scales[2:] == [4.0, 4.0 / math.sqrt(2), 4.0]


FLOATS = st.floats(allow_nan=False, allow_infinity=False)
MECHANISMS = {
    "public": from_moments(as_budget(BUDGET), np.eye(4) + 0.9, 100, "public sample"),
    "survey": Mechanism(BUDGET, "own releases", entries=4, surveyed=(0, 1, 3)),
    "own length": Mechanism(BUDGET, "own length", entries=4),
    "huber": Mechanism(BUDGET, "own releases", entries=4, loss="huber"),
    "logistic": Mechanism(BUDGET, "own releases", entries=4, loss="logistic"),
}


@pytest.mark.parametrize("kind", MECHANISMS)
@given(
    arrays(float, (2, 4), elements=FLOATS),
    arrays(float, (4, 4), elements=st.floats(-1e9, 1e9)),
    arrays(float, 3, elements=st.floats()),
)
def test_no_sample_moves_a_release_by_more_than_the_sensitivity(kind, samples, whitening, model):
    """Whatever the earlier releases made of the units, and the neighbours of the shared model."""
    mechanism = MECHANISMS[kind]
    intake = Releases(mechanism, program(mechanism.loss), 3, 3)
    intake.models[:] = model
    if mechanism.learns_units:
        intake.stand_ins.whitening[:] = np.triu(whitening, 1) + np.eye(4)
    intake.add(samples[:, :3], samples[:, 3], np.arange(2))
    one, other, none = (exact_release(intake, agent) for agent in range(3))
    assert (one == np.rint(one)).all() and np.isfinite(intake.tally).all()
    assert max(np.linalg.norm(one - other), np.linalg.norm(one - none)) <= mechanism.sensitivity


@pytest.mark.parametrize("loss", [sn.Logistic(), sn.Huber(delta=0.7)])
def test_half_the_squared_error_of_expanded_rows_has_the_losss_slope(loss):
    z, y = np.linspace(-9, 9, 40), np.resize([1.0, -1.0], 40)
    root, aim = expanded(loss, np.column_stack([np.ones(40), y]), z).T
    assert root * (root * z - aim) == pytest.approx(list(map(loss.slope, z, y)))


@pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")
@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ({"site": "site"}, 1),
        ({"agents": 4, "ignore": "site"}, 1),
        ({"site": "site", "time": None, "ignore": "hour", "lags": "7"}, 2),
        ({"site": "site", "lags": "1,2,x0:2,x1:5"}, 4),
        ({"site": "site", "lags": "1,x0:2s,x1:2s,3s", "date_format": "unix"}, 4),
    ],
)
@pytest.mark.parametrize("sampled", [True, False])
def test_one_row_of_a_file_moves_all_sums_within_the_sensitivity(
    tmp_path, options, samples, sampled
):
    """Without lags every time comes thrice a site, so that values could reorder the rows."""
    public = write(tmp_path / "public.csv", rows(60, "p", seed=1)) if sampled else None
    cells = rows(25, "ab" if "lags" in options else "aaabbb", spread=30)
    table = TableOptions.from_json({"time": "hour", "target": "y", **options})

    def summed(changed):
        changed = [*cells[:30], cells[30][:2] + changed, *cells[31:]]
        stream = open_privately(write(tmp_path / "rows.csv", changed), table, public)
        mechanism, chunk = (
            stream.public(as_budget(BUDGET), sn.Squared()),
            stream.read(0, stream.rounds),
        )
        sums = Releases(mechanism, program(), stream.agents, stream.agents)
        sums.add(chunk.features, chunk.targets, chunk.owners() % stream.agents)
        return mechanism, np.array([exact_release(sums, agent) for agent in range(stream.agents)])

    mechanism, before = summed([-2e9] * 10)
    assert mechanism.feeds == (samples,)
    for other in ([2e9, -1e-3] * 5, [""] * 10):
        same, after = summed(other)
        assert same == mechanism
        assert 0 < np.linalg.norm(after - before) <= mechanism.sensitivity


STEPS = {"1h": "h", "6h": "6h", "1d": "D", "36h": "36h", "1w": "7D", "1mo": "MS", "1q": "QS"}


@pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")
@settings(max_examples=8)
@given(
    st.sampled_from(list(STEPS)),
    st.booleans(),
    st.sampled_from([None, "Europe/Paris", "America/Santiago"]),
    st.sets(st.sampled_from(["2", "25h", "7d", "30d", "91d", "154d", "1mo", "5mo"]), min_size=1),
)
@example("1mo", True, None, {"30d"})
@example("1q", True, None, {"91d"})
@example("1d", False, None, {"1mo"})
@example("36h", True, None, {"1mo"})
@example("1h", False, "Europe/Paris", {"210d"})  # from the hour shown twice to the one skipped
def test_a_row_is_in_no_more_samples_than_the_noise_is_made_for(step, binned, zone, lags):
    periods = 5200 if step == "1h" else 800 if step[-1] in "hd" else 150
    times = pd.date_range("2024-03-29", periods=periods, freq=STEPS[step], tz="UTC")
    frame = pd.DataFrame({"t": times.strftime("%Y-%m-%dT%H:%MZ"), "y": 0.5 + np.arange(periods)})
    options = {"target": "y", "time": "t", "agents": 1, "timezone": zone, "lags": sorted(lags)}
    try:
        table = TableOptions.from_json(options | {"every": step if binned else None})
        stream = open_privately(frame, table, None)
    except sn.InputError:  # such as a lag that is shorter than a step, or that meets no row
        assume(False)
    chunk = stream.read(0, stream.rounds)
    samples = np.column_stack([chunk.features[:, :-1], chunk.targets]).astype(int)
    entered = np.bincount(np.concatenate([np.unique(sample) for sample in samples]))
    assert entered.max() <= stream.public(as_budget("on"), sn.Squared()).feeds[0]


def test_epochs_share_no_round_and_leave_none_out():
    mechanism = Mechanism("first=3", "own length", entries=2)
    assert [mechanism.end(epoch) for epoch in range(4)] == [3, 6, 12, 24]
    assert [mechanism.epoch(t) for t in range(1, 14)] == [0] * 3 + [1] * 3 + [2] * 6 + [3]


def test_the_outlook_waits_for_a_survey_and_for_enough_rows():
    table = Mechanism("epsilon=4", "own releases", entries=11, surveyed=tuple(range(10)))
    assert table.outlook(12) == (256, 1024) and table.outlook(12, 0.1).first_release == 4096
    forecast = Mechanism("epsilon=4", "own length", entries=9, feeds=(10,) * 12)
    assert forecast.outlook(12).useful_from > 4 * forecast.outlook(5000).useful_from


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("yes", "not key=value"),
        ("epsilon=nan", "epsilon"),
        ("1", "not key=value"),
        ("eps=1", "epsilon"),
        ("epsilon=0", "epsilon=0.0"),
        ("epsilon=inf", "epsilon=inf"),
        ("epsilon=1,delta=0", "delta=0.0"),
        ("epsilon=1,delta=1", "delta=1.0"),
        ("epsilon=1,first=0", "first=0"),
        (1.0, "or a budget like"),
    ],
)
def test_a_bad_budget_is_refused(spec, said):
    with pytest.raises(sn.InputError, match=said):
        sn.run(sn.Stream.scenario("sensors", agents=3, rounds=5), privacy=spec)
