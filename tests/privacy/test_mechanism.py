"""The two facts that the proof needs: what one row can change, and how much noise covers it."""

import math

import dp_accounting
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from private_rows import BUDGET, rows, write

import saddlenet as sn
from saddlenet._data.files import TableOptions
from saddlenet._privacy import noise, units
from saddlenet._privacy.budget import as_budget, noise_multiplier
from saddlenet._privacy.public import open_privately
from saddlenet._privacy.releases import Sums


def spent(multiplier, delta):
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    return accountant.compose(dp_accounting.GaussianDpEvent(multiplier)).get_epsilon(delta)


@pytest.mark.parametrize("epsilon", [1e-4, 0.1, 1, 8, 300])
@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-20])
def test_the_multiplier_is_that_of_dp_accounting(epsilon, delta):
    least = dp_accounting.get_sigma_gaussian(epsilon, delta)
    assert least <= noise_multiplier(epsilon, delta) <= least * 1.0001


def test_an_accountant_finds_the_budget_spent_and_no_more():
    assert 0.99 < spent(as_budget(BUDGET).multiplier, 1e-6) < 1.001


@pytest.mark.parametrize("draw", [noise.secret, lambda sums, sd: noise.simulated(sums, sd, 7)])
def test_noise_has_its_deviation_on_the_diagonal_and_less_off_it(draw):
    sums = np.arange(16.0).reshape(4, 4) * 1e3
    sums += sums.T
    wide = np.kron(np.eye(15), sums)
    added = draw(wide, 5.0) - wide
    assert np.allclose(added, added.T, atol=1e-9)
    above = added[np.triu_indices(60, 1)]  # each margin is over five standard errors
    assert above.std() == pytest.approx(5 / math.sqrt(2), rel=0.1) and abs(above.mean()) < 0.5
    assert np.diag(added).std() == pytest.approx(5, rel=0.55)


def test_opendp_is_given_both_deviations_exactly_and_never_repeats_itself(monkeypatch):
    dp, scales = noise.import_opendp(), []
    real = dp.m.make_gaussian
    monkeypatch.setattr(dp.m, "make_gaussian", lambda *a: scales.append(a[-1]) or real(*a))
    np.random.seed(0)  # noqa: NPY002
    first = noise.secret(np.zeros((3, 3)), 4.0)
    np.random.seed(0)  # noqa: NPY002
    assert not (first == noise.secret(np.zeros((3, 3)), 4.0)).any()
    assert scales[:2] == [4.0, 4.0 / math.sqrt(2)]


@given(arrays(float, (2, 4), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_no_two_samples_differ_by_more_than_the_sensitivity(samples):
    mean = np.eye(4) + 0.9
    mechanism = units.from_moments(mean, 100, "public sample", scaled=False)(BUDGET)
    sums = Sums(mechanism, 2)
    sums.add(samples[:, :3], samples[:, 3], np.arange(2))
    assert (sums.open == np.rint(sums.open)).all() and np.isfinite(sums.tally).all()
    assert np.linalg.norm(sums.open[0] - sums.open[1]) <= mechanism.sensitivity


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
def test_one_row_of_a_file_moves_all_sums_within_the_sensitivity(tmp_path, options, samples):
    """Without lags every time comes thrice a site, so that values could reorder the rows."""
    public = write(tmp_path / "public.csv", rows(60, "p", seed=1))
    cells = rows(25, "ab" if "lags" in options else "aaabbb", spread=30)
    table = TableOptions.from_json({"time": "hour", "target": "y", **options})

    def summed(changed):
        changed = [*cells[:30], cells[30][:2] + changed, *cells[31:]]
        stream = open_privately(write(tmp_path / "rows.csv", changed), table, public)
        mechanism, chunk = stream.public(BUDGET), stream.read(0, stream.rounds)
        sums = Sums(mechanism, stream.agents)
        sums.add(chunk.features, chunk.targets, chunk.owners() % stream.agents)
        return mechanism, sums.open

    mechanism, before = summed([-1e9] * 10)
    assert mechanism.feeds == (samples,)
    for other in ([1e9, -1e9] * 5, [""] * 10):
        same, after = summed(other)
        assert same == mechanism
        assert 0 < np.linalg.norm(after - before) <= mechanism.sensitivity


def test_epochs_share_no_round_and_leave_none_out():
    budget = as_budget("epsilon=1,first=3")
    assert [budget.end(epoch) for epoch in range(4)] == [3, 6, 12, 24]
    assert [budget.epoch(t) for t in range(1, 14)] == [0] * 3 + [1] * 3 + [2] * 6 + [3]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("", "needs a number for epsilon"),
        ("delta=1e-6", "needs a number for epsilon"),
        ("1", "not key=value"),
        ("eps=1", "epsilon"),
        ("epsilon=0", "epsilon=0.0"),
        ("epsilon=inf", "epsilon=inf"),
        ("epsilon=1,delta=0", "delta=0.0"),
        ("epsilon=1,delta=1", "delta=1.0"),
        ("epsilon=1,first=0", "first=0"),
        (1.0, "Give a string"),
    ],
)
def test_a_bad_budget_is_refused(spec, said):
    with pytest.raises(sn.InputError, match=said):
        sn.run(sn.Stream.scenario("sensors", agents=3, rounds=5), privacy=spec)
