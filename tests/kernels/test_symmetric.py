"""Packed symmetric fields, against NumPy's full matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import saddlenet as sn
from saddlenet._kernels.linalg.symmetric import blend, scratch

FIELD = sn.SYMMETRIC.diagonal_unless("full")


def doubled(matrix):
    twice = scratch(matrix)
    blend(twice, 1.0, matrix, 1, matrix)
    return twice


class Algebra(sn.Algorithm):
    full: bool = True

    state = {"gram": FIELD}
    message = {"gram": FIELD}

    @staticmethod
    def send(me):
        for sample in me.samples:
            me.gram.add_outer(sample.target, sample.features)
        me.sent.gram = me.gram
        me.sent.gram.scale(0.5)

    @staticmethod
    def combine(me):
        total = doubled(me.gram)
        for link in me.links:
            total.add(3.0, link.heard.gram)
        me.x = total.solve(me.gram.times(me.x + 1.0), 1.0 + me.gram.diagonal())


class PlainAlgebra(Algebra):
    compiled = False


@pytest.mark.parametrize(
    ("kind", "p", "full"),
    [(Algebra, p, True) for p in (10, 24, 131)]
    + [(Algebra, 10, False), (PlainAlgebra, 5, True), (PlainAlgebra, 5, False)],
)
def test_packed_algebra_matches_full_matrices(kind, p, full):
    rng = np.random.default_rng(p)
    features, weights = rng.normal(size=(4, 2, 3, p)), rng.uniform(1, 2, (4, 2, 3))
    stream = sn.Stream.from_arrays(features, weights)
    result = sn.run(stream, "path", kind(full), regret=False, stop_on_divergence=False)
    x, grams = np.zeros((2, p)), np.zeros((2, p, p))
    for h, w in zip(features, weights, strict=True):
        grams += np.einsum("ns,nsi,nsj->nij", w, h, h) * (1.0 if full else np.eye(p))
        for own in (0, 1):
            total = 2 * grams[own] + 1.5 * grams[1 - own] + np.diag(1 + np.diag(grams[own]))
            x[own] = np.linalg.solve(total, grams[own] @ (x[own] + 1))
    assert_allclose(result.models, x, rtol=1e-9, atol=1e-12)


def test_a_pivot_is_floored_where_the_matrix_is_not_positive():
    features = np.ones((1, 2, 1, 10)) * np.eye(10)[0]
    stream = sn.Stream.from_arrays(features, np.full((1, 2, 1), -0.5))
    for kind in (Algebra, PlainAlgebra):
        assert_allclose(sn.run(stream, "path", kind, regret=False).models, -features[0, :, 0])


@pytest.mark.parametrize("compiled", [True, False])
def test_a_misspelt_method_is_named(compiled):
    changes = {"send": staticmethod(lambda me: me.gram.scal(2.0)), "compiled": compiled}
    stream = sn.Stream.from_arrays(np.ones((1, 2, 3)), np.ones((1, 2)))
    with pytest.raises((sn.InputError, AttributeError), match="Did you mean 'scale'"):
        sn.run(stream, "path", type("Mine", (Algebra,), changes), regret=False)
