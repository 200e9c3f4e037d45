"""The comparator on awkward columns, long and wide streams, ranks and real data."""

import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from comparator_problems import RowStream, by_cvxpy, problem
from scipy.sparse import csr_array, hstack

from saddlenet._base.errors import InputError
from saddlenet._domains import Ball, Box, L1Ball, Reals, Simplex
from saddlenet._losses import Hinge, Huber, Logistic, Squared
from saddlenet._measures import comparator
from saddlenet._measures.comparator import descent, rows, solve_comparator


def solved(stream, loss, domain=None):
    return solve_comparator(stream, loss, domain or Reals(), stream.rounds)


def far_columns():
    """Columns with offsets and scales far apart, the same without the offsets, and targets."""
    rng = np.random.default_rng(0)
    scales, offsets = np.array([1e-3, 1.0, 1e3, 1e-3, 0]), np.array([0, 1e8, -1e8, 1e8, 0])
    far = rng.normal(size=(5000, 5)) * scales + offsets + [0, 0, 0, 0, 1]
    near = far - offsets
    return far, near, near @ [1e3, -1, 1e-3, 1e3, 2] + rng.normal(size=5000)


@pytest.mark.parametrize("loss", [Squared(), Squared(l2=1e-7), Huber()], ids=str)
def test_offsets_and_scales_cost_no_accuracy(loss):
    far, near, targets = far_columns()
    found, plain = (solved(RowStream(h, targets, 5, 99, 0, True), loss) for h in (far, near))
    assert found.total == pytest.approx(plain.total, rel=1e-6 if type(loss) is Huber else 1e-9)
    np.testing.assert_allclose(found.x[:-1], plain.x[:-1], rtol=1e-6)
    assert found.unique


def test_offsets_under_a_bound():
    far, near, targets = far_columns()
    box = Box((0, 0, 0, 0, -np.inf), (500, np.inf, 1, 2e3, np.inf))
    found, plain = (solved(RowStream(h, targets), Squared(), box) for h in (far, near))
    assert found.x[:2].tolist() == [500, 0]
    assert found.total == pytest.approx(plain.total, rel=1e-8)


def test_offsets_with_no_intercept():
    rng = np.random.default_rng(0)
    near = rng.integers(-9, 9, (500, 2)).astype(float)
    targets = near[:, 0] - near[:, 1] + rng.normal(size=500)
    same_span = np.column_stack([near[:, 0] - near[:, 1], 1 + near[:, 1] / 1e8])
    least = np.linalg.lstsq(same_span, targets)[1][0]
    assert solved(RowStream(near + 1e8, targets), Squared()).total == pytest.approx(least, rel=1e-9)


def test_squared_loss_reads_once_and_picks_the_shortest_model():
    features, targets = problem(False, samples=4)
    stream = RowStream(features, targets)
    found = solved(stream, Squared())
    found.totals(np.ones((3, 5)))
    assert stream.reads == 1
    np.testing.assert_allclose(found.x, np.linalg.lstsq(features, targets)[0], atol=1e-12)


def test_numbers_whose_squares_overflow():
    features, targets = problem(False)
    with pytest.raises(InputError, match="Rescale"):
        solved(RowStream(features * 1e200, targets), Squared())


@pytest.mark.parametrize("loss", [Squared(), Huber()], ids=str)
def test_memory_does_not_follow_the_length_and_keeping_rows_changes_no_bit(loss, monkeypatch):
    streams = [RowStream(*problem(False, samples=n), chunk=2000) for n in (4000, 40_000)]
    kept = solved(streams[1], loss)
    monkeypatch.setattr(rows, "_KEPT_NUMBERS", 0)
    peaks = []
    for stream in streams:
        tracemalloc.start()
        replayed = solved(stream, loss)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert (replayed.x.tolist(), replayed.gap) == (kept.x.tolist(), kept.gap)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("kind", [Squared, Logistic, Hinge])
def test_ranks_agree_with_each_other_and_with_one_process(kind, wide, monkeypatch):
    monkeypatch.setattr(comparator, "DENSE_FEATURES", 0 if wide else 99)
    features, targets = problem(kind.classifies)
    features[:, 1] = 0.1
    stream, loss = RowStream(features, targets, agents=6, intercept=True), kind(l2=0.01)
    whole = solved(stream, loss, L1Ball(1.0))
    blocks = [range(1), range(1, 1), range(1, 6)]
    barrier, parts = threading.Barrier(3, timeout=20), [None] * 3

    def rank(k):
        def pool(part):
            parts[k] = part
            barrier.wait()
            total = sum(parts)
            barrier.wait()
            return total

        return solve_comparator(stream, loss, L1Ball(1.0), 20, agents=blocks[k], pool=pool)

    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(rank, range(3)))
    assert len({(tuple(c.x), c.total, c.gap, c.samples, c.notes) for c in found}) == 1
    assert found[0].total == pytest.approx(whole.total, rel=1e-5 if wide else 1e-10)


@pytest.mark.parametrize("domain", [Reals(), Ball(0.5), Box(-0.2, 0.3), Simplex()], ids=str)
@pytest.mark.parametrize("kind", [Squared, Logistic, Hinge])
def test_the_matrix_free_solver_against_cvxpy(kind, domain, monkeypatch):
    monkeypatch.setattr(comparator, "SPARSE_FEATURES", 0)
    monkeypatch.setattr(descent, "_LONG", 0)
    loss, (features, targets) = kind(l2=0.05), problem(kind.classifies)
    found = solved(RowStream(csr_array(features), targets, intercept=True), loss, domain)
    least = by_cvxpy(features, targets, loss, domain, intercept=True)
    assert found.total == pytest.approx(least, rel=1e-5)
    assert found.certified
    assert found.total - least - 1e-10 <= found.gap < 1e-3 * least


def test_narrow_sparse_rows_equal_dense_ones():
    features, targets = problem(True)
    sparse, dense = (
        solved(RowStream(h, targets), Hinge()) for h in (csr_array(features), features)
    )
    assert sparse.total == pytest.approx(dense.total, rel=1e-12)


@pytest.mark.long
def test_a_hundred_thousand_sparse_features():
    rng = np.random.default_rng(0)
    columns = rng.integers(0, 99_999, 40_000)
    features = csr_array((np.ones(40_000), columns, np.arange(2001) * 20), (2000, 99_999))
    features = csr_array(hstack([features, np.ones((2000, 1))]))
    stream = RowStream(features, rng.choice([-1.0, 1.0], 2000), 10, chunk=200, intercept=True)
    found = solved(stream, Logistic(l2=1e-3))
    assert (found.certified, found.notes) == (True, ())
    assert found.gap < 1e-7 * found.total
    assert not solved(stream, Logistic()).exists


def test_beijing(real_data):
    frame = pd.concat(map(pd.read_csv, sorted(real_data.glob("beijing/PRSA_*"))))
    names = ["PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "WSPM", "one", "PM2.5"]
    table = frame.assign(one=1.0)[names].dropna().to_numpy()
    stream = RowStream(table[:, :-1], table[:, -1], intercept=True)
    found = solved(stream, Squared())
    assert found.total / found.samples == pytest.approx(929.849, abs=5e-4)
    assert found.x[[0, -1]] == pytest.approx([0.543456, -321.734], rel=2e-6)
    robust = solved(stream, Huber())
    assert robust.certified and robust.gap < 1e-9 * robust.total


@pytest.mark.long
def test_raw_intrusions(real_data):
    frame = pd.concat(map(pd.read_csv, sorted(real_data.glob("intrusions/*.csv*"))))
    features = pd.get_dummies(frame.drop(columns=["class", "difficulty"])).assign(one=1.0)
    targets = np.where(frame["class"] == "normal", -1.0, 1.0)
    stream = RowStream(features.to_numpy(float), targets, intercept=True)
    for loss, exists in (Logistic(), False), (Hinge(), True):
        found = solved(stream, loss)
        assert (found.exists, found.unique, found.certified) == (exists, False, True)
        assert found.gap < 1e-8 * found.total


def test_squared_loss_on_all_of_space_needs_neither_scipy_nor_numba():
    program = """
import sys, numpy as np, saddlenet as sn
from saddlenet._measures.comparator import solve_comparator
h = np.random.default_rng(0).normal(size=(50, 4, 3))
found = solve_comparator(sn.Stream.from_arrays(h, h.sum(axis=2)), sn.Squared(), sn.Reals(), 50)
print(np.allclose(found.x, 1), "scipy" in sys.modules, "numba" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == ["True", "False", "False"], printed.stderr
