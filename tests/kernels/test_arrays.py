"""NumPy's arrays beside vectors, in compiled code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from own_losses import Quadratic, plain

import saddlenet as sn


def with_matrices(p):
    rng = np.random.default_rng(p)
    square, wide, row = rng.normal(size=(p, p)) / p, rng.normal(size=(2, p)) / p, np.arange(p) % 3

    class Matrices(sn.Algorithm):
        state = {"kept": sn.VECTOR, "rows": sn.MATRIX}

        def constants(self, setting):
            return {"turn": square.T, "by_agent": np.arange(setting.agents) + 1.0}

        @staticmethod
        def combine(me):
            for sample in me.samples:
                h = sample.features
                v = square @ h + h @ me.turn + np.dot(me.turn.T, me.x) + (wide @ h) @ wide
                v = np.where(row > 0, v, me.turn[1]) + row * (row @ h) / p + me.turn[0, 1]
                me.kept = me.rows[0] = np.sort(np.asarray(h))
                places = np.argmax(v) - np.argmin(h) + np.mean(h)
                me.x = v + me.kept + me.rows[0] + me.by_agent[me.agent] * places / p

    return Matrices


@pytest.mark.parametrize("p", [3, 131])
def test_matrices_and_arrays_behave_as_in_numpy(p):
    stream = sn.Stream.from_arrays(np.random.default_rng(0).normal(size=(5, 3, p)))
    kind = with_matrices(p)
    ours, numpys = (sn.run(stream, "path", k, Quadratic, regret=False) for k in (kind, plain(kind)))
    assert_allclose(ours.models, numpys.models, rtol=1e-10)


class Entry(sn.Objective):
    """A sample's first feature says which entry of x should be its target."""

    scales: np.ndarray

    def dimension(self, columns):
        return 130

    def value(self, x, features, target):
        return self.scales[-1] * (x[int(features[0])] - target) ** 2

    def gradient(self, x, features, target):
        entry, slopes = int(features[0]), np.zeros_like(x)
        slopes[entry] = 2.0 * self.scales[1:].sum() * (x[entry] - target)
        x[:] = features[:] = 0.0  # its own copies
        return slopes


def test_an_objective_may_assign_and_slice_and_its_indices_are_checked():
    def models(entries):
        stream = sn.Stream.from_arrays(np.reshape(entries, (-1, 1, 1)), np.ones((len(entries), 1)))
        return sn.run(stream, "path", "alone:step=0.25", Entry(np.ones(2)), regret=False).models[0]

    found = models([129, 3, 129])
    assert (found[129], found[3], found.sum()) == (0.75, 0.5, 1.25)
    with pytest.raises(sn.InputError, match="past the end of an array"):
        models([3, 130])


def too_short(me):
    me.x = np.zeros(2)


def past_the_end(me):
    me.x = me.x + me.x[me.round]


def sorts_a_vector(me):
    me.x = np.cumsum(me.x)


@pytest.mark.parametrize(
    ("combine", "complaint"),
    [
        (too_short, "vector of 3 belongs"),
        (past_the_end, "outside a vector of 3"),
        (sorts_a_vector, "cumsum"),
    ],
)
def test_a_mistake_gets_a_message(combine, complaint):
    kind = type("Mine", (sn.Algorithm,), {"combine": staticmethod(combine)})
    with pytest.raises(sn.InputError, match=complaint):
        sn.run(sn.Stream.from_arrays(np.ones((5, 2, 3))), "path", kind, Quadratic, regret=False)


def test_with_numbas_compiler_switched_off_it_says_what_to_unset(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    kind = type("Mine", (sn.Algorithm,), {})
    with pytest.raises(sn.InputError, match=r"NUMBA_DISABLE_JIT is set.*Unset it"):
        sn.run(sn.Stream.scenario("sensors", agents=3), "path", kind)
