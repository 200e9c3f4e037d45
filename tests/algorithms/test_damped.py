import numpy as np
import pytest
from numpy.testing import assert_allclose

import saddlenet as sn

WIDE = "ball:radius=1e9"  # it never binds, and its kernels are those that other tests compile


def differing_agents(rounds):
    """Each agent meets the same three samples in every round, so the iteration can settle."""
    rng = np.random.default_rng(1)
    features, targets = rng.normal(size=(6, 3, 3)), 3 * rng.normal(size=(6, 3)) + 1
    return sn.Stream.from_arrays(
        np.tile(features, (rounds, 1, 1, 1)), np.tile(targets, (rounds, 1, 1))
    )


@pytest.mark.parametrize("domain", ["ball:radius=0.1", "simplex", "box:lower=0,upper=0.05"])
def test_it_reaches_the_optimum_where_the_domain_binds(domain):
    stream = differing_agents(1500)
    result = sn.run(stream, "cycle", "damped-saddle-point:step=0.03", domain=domain)
    free = sn.run(stream, "cycle", "damped-saddle-point:step=0.03", domain=WIDE)
    assert np.linalg.norm(free.comparator - result.comparator) > 0.05
    assert_allclose(result.models, np.tile(result.comparator, (6, 1)), atol=1e-6)


@pytest.mark.parametrize(
    "faults",
    [
        "drop=0.3",
        "drop=0.3,delay=3",
        "drop=0.4,burst=5,both_ways=true",
        "sleep=0.3",
        "away=2@50-400",
        "partition=20-500",
    ],
)
def test_lost_messages_leave_no_lasting_error(faults):
    stream, algorithm = differing_agents(4000), "damped-saddle-point:step=0.03"
    result = sn.run(stream, "cycle", algorithm, domain=WIDE, faults=faults)
    assert_allclose(result.models, np.tile(result.comparator, (6, 1)), atol=1e-5)


def test_its_default_step_is_safe_on_raw_columns():
    rng = np.random.default_rng(0)
    shape = (2000, 6)
    columns = [rng.normal(1010, 8, shape), rng.uniform(0, 1e4, shape), rng.normal(0.1, 0.02, shape)]
    features = np.stack(columns, axis=-1)
    targets = features @ [0.05, 0.01, 3.0] + rng.normal(size=shape)
    result = sn.run(
        sn.Stream.from_arrays(features, targets), "cycle", "damped-saddle-point", domain=WIDE
    )
    assert result.status == "ok"
    assert result.site_losses.final.max() < 0.1 * targets.var()
