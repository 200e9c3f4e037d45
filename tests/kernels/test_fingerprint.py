"""An edit to anything that a kernel reaches gives it a new name, or keeps it off the disk."""

import sys
from types import ModuleType

import pytest

from saddlenet._kernels.compiler.fingerprint import UNSURE, digest

HEAD = "import collections, enum, functools, typing, numba, numpy as np\n"
RETURNS = "\ndef kernel(): return "


def digest_of(source, value, name="mine"):
    helpers = ModuleType(name)
    exec(HEAD + source.replace("?", value), vars(helpers))
    scope = {"helpers": helpers}
    exec("def outermost(): return helpers.kernel()", scope)
    return digest(scope["outermost"])


@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ("class Rate(enum.Enum): LOW = ?" + RETURNS + "Rate.LOW.value", "0.1", "0.2"),
        ("class R(enum.IntEnum): A = 1; B = ?\nONE = R.A" + RETURNS + "ONE.value", "2", "3"),
        ("P = collections.namedtuple('P', '?')(1, 2)" + RETURNS + "P.a", "a b", "b a"),
        ("P = collections.namedtuple('P', '?')" + RETURNS + "P(1, 2).a", "a b", "b a"),
        ("class P(typing.NamedTuple): a: int = ?" + RETURNS + "P().a", "1", "2"),
        ("NESTED = ?" + RETURNS + "len(NESTED[0])", "((1, 2), (3,))", "((1,), (2, 3))"),
        ("TABLE = np.arange(5000.0); TABLE[2500] = ?" + RETURNS + "TABLE[2500]", "1", "2"),
        ("KIND = np.dtype('?')" + RETURNS + "np.ones(1, KIND)", "f4", "f8"),
        ("from math import ? as curve" + RETURNS + "curve(1.0)", "sin", "cos"),
        ("def kernel(*, rate=?): return rate", "1.0", "2.0"),
        ("def make(rate): return lambda: rate\nkernel = make(?)", "1.0", "2.0"),
    ],
)
def test_an_edit_changes_the_digest(source, before, after):
    assert digest_of(source, before) == digest_of(source, before) != digest_of(source, after)
    assert UNSURE not in digest_of(source, before)


def test_a_module_named_like_one_of_pythons_is_read_too():
    assert "statistics" in sys.stdlib_module_names
    assert len({digest_of("kernel = ?", value, "statistics") for value in "12"}) == 2


@pytest.mark.parametrize(
    "decorator", ["numba.vectorize", "numba.njit(fastmath=True)", "functools.partial"]
)
def test_what_cannot_be_described_marks_every_digest_made_from_it(decorator):
    found = digest_of(f"@{decorator}\ndef helper(x): return ?" + RETURNS + "helper(1.0)", "x")
    assert UNSURE in found
    assert UNSURE in digest(f"me[{found}]")


def test_a_module_that_is_passed_around_cannot_be_described():
    assert UNSURE in digest_of("def rate(m): return m.RATE" + RETURNS + "rate(enum)", "")


def test_an_attribute_is_not_taken_for_a_global_of_its_name():
    assert UNSURE not in digest_of("loss = object()\ndef kernel(me): return me.loss", "")
