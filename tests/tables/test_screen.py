"""One screen says what a wild value is."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saddlenet._data.screen import Screen, without_codes

USUAL = np.random.default_rng(0).normal(20, 2, 50).tolist()
CODES = [999999, -9999, -999, -99.9, 9999.9, 65535, -32768, 3.4e38, -3.4028235e38, 1.797e308]


def wild(values, **options):
    """The places of those that are."""
    screen = Screen(1, 1, **options)
    cleaned = screen.clean(np.array(values, float)[:, None], np.zeros(len(values), int))
    assert screen.counts.sum() == np.isnan(cleaned).sum()
    return np.flatnonzero(np.isnan(cleaned)).tolist()


@pytest.mark.parametrize(
    "code", [*CODES, float(np.float32(9999.9)), float(np.float32(3.4028235e38))]
)
@pytest.mark.parametrize("first", [0, 1, 30])
def test_a_code_is_missing_alone_or_in_a_run_and_from_the_first_row(code, first):
    for run in (1, 40):
        values = [*USUAL[:first], *[code] * run, *USUAL[first:]]
        assert wild(values) == list(range(first, first + run))


@pytest.mark.parametrize(
    ("earlier", "later", "count"),
    [
        (USUAL, [999, 20, 999], 2),
        (np.linspace(200, 3000, 50), [-999, 999, 9999], 2),
        (np.linspace(1020, 1024, 50), [999.0, 999.9], 0),  # a falling pressure
        ([2.49, 12.99] * 20, [99.99], 0),  # a price
        ([0] * 61, [999, 0, 5000, 500.5], 0),  # orders
        ([0, 1, 0, 2] * 20, [40_000], 0),
        ([0] * 61, [-9999, 999999], 2),
        (USUAL, [150.2, 149.1, -60.0], 0),  # a jump
        (USUAL, [50_000.1, 50_003.2, 49_998.7, 21.0], 1),  # a vast one, which the next confirms
        (USUAL, [50_000.0] * 40, 29),  # a stuck sensor, or a new setting
        (USUAL, [2e30, 3e30, 4e30], 3),
        ([1e-9, 2e-9], [100.0, 120.0, 130.0], 1),
        (np.multiply(USUAL, 1e30), [2.5e31], 0),
    ],
)
def test_readings_are_told_from_codes_and_spikes(earlier, later, count):
    assert len(wild([*earlier, *later])) == count


def test_a_stated_end_vouches_for_values_up_to_it():
    values = [*USUAL, -999, 999999]
    assert wild(values, bounds=[(-1000, 1e6)]) == wild(values, beyond=math.inf) == []
    assert wild(values, bounds=[(-1000, None)]) == [51]


def test_a_warm_up_lets_the_first_row_be_judged():
    screen, rows, sites = Screen(1, 1), np.array([999, *USUAL])[:, None], np.zeros(51, int)
    screen.preview(rows, sites)
    assert np.isnan(screen.clean(rows, sites)).sum() == screen.counts.sum() == 1


def test_a_private_value_is_judged_by_itself():
    rows = np.array([[-999, 999], [999999, 5e9], [1, -999]])
    found = np.isnan(without_codes(rows, [(None, None), (-1000, 0)]))
    assert found.tolist() == [[True, False], [True, False], [False, False]]


@given(st.lists(st.sampled_from([*CODES, 0, 1e7]) | st.floats(-50, 50), min_size=2), st.data())
def test_pieces_restarts_and_other_sites_change_nothing(values, data):
    rows, cut = np.array(values)[:, None], data.draw(st.integers(0, len(values)))
    sites = np.arange(len(rows)) % 2
    first, second = Screen(2, 1), Screen(2, 1)
    before = first.clean(rows[:cut], sites[:cut])
    for name, array in second.snapshot().items():
        array[:] = first.snapshot()[name]
    both = np.concatenate([before, second.clean(rows[cut:], sites[cut:])])
    assert np.flatnonzero(np.isnan(both[::2])).tolist() == wild(values[::2])
