"""Gaussian noise on a vector or a symmetric matrix: seeded in a simulation, OpenDP's in the field.

A matrix's entries on and above the diagonal are drawn independently, with deviation σ on it and
σ/√2 above it. That is noise of σ in every direction, where lengths are Frobenius norms.
"""

import math
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats

_PURPOSE = 0x505249  # keeps these draws apart from a run's others


def simulated(sums: Floats, deviation: float, *key: int) -> Floats:
    """Whoever knows the key can take this noise off again."""
    draws = np.random.default_rng([_PURPOSE + 2 - sums.ndim, *key]).normal(0, deviation, sums.shape)
    return sums + (draws + draws.T) / 2


def secret(sums: Floats, deviation: float) -> Floats:
    """OpenDP samples and adds exactly, with bits from the system's secure generator."""
    dp = import_opendp()
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l2_distance(T=float)

    def noisy(values: Floats, scale: float) -> Floats:
        return np.array(dp.m.make_gaussian(*space, scale)(values.tolist()))

    if sums.ndim == 1:
        return noisy(sums, deviation)
    upper, above = np.diag(noisy(np.diag(sums), deviation)), np.triu_indices_from(sums, 1)
    upper[above] = noisy(sums[above], deviation / math.sqrt(2))
    return upper + np.triu(upper, 1).T


def import_opendp() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError:
        raise InputError(
            "Private agents draw their noise with OpenDP, which is not installed. Install the "
            "extra: pip install 'saddlenet[live]'."
        ) from None
    dp.enable_features("contrib")
    return dp
