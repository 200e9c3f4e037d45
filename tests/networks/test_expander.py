"""The default network of forecasts and deployments."""

import numpy as np
import pytest

import saddlenet as sn


def edges(names):
    network = sn.Network.from_graph("expander", sites=names)
    ends = zip(network.csr.owners(), network.neighbours, strict=True)
    return {frozenset((names[a], names[b])) for a, b in ends}


@pytest.mark.parametrize("seed", range(20))
def test_it_mixes_fast_at_a_degree_of_about_six(seed):
    network = sn.Network.from_graph("expander", sites=[f"{seed}-{k}" for k in range(300)])
    assert network.degrees.max() == 6 and network.degrees.mean() > 5.8
    assert network.spectral_gap > 0.15  # a cycle's is 0.0001


@pytest.mark.parametrize("count", [8, 30, 500])
def test_a_site_that_joins_or_leaves_changes_few_links(count):
    names = [f"shop {k}" for k in range(count)]
    before, after = edges(names), edges(["new", *reversed(names)])
    assert len(before - after) <= 3
    assert all("new" in edge for edge in after - before)


@pytest.mark.parametrize("count", range(1, 8))
def test_a_few_sites_are_all_linked(count):
    assert np.all(sn.Network.from_graph("expander", agents=count).degrees == count - 1)
