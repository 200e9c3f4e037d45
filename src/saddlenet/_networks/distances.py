"""Hop counts in a connected graph, and what follows from them: its diameter, and a layout."""

from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._networks.links import Adjacency

_ALL_SOURCES_UP_TO = 2_000  # agents
_SEARCH_WORK = 25_000_000  # links and agents visited in all, about a second


def hops_from(adjacency: Any, source: int) -> Ints:
    from scipy.sparse.csgraph import breadth_first_order

    order, parents = breadth_first_order(adjacency, source, directed=True)
    parents[source] = source
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    ancestor = place[parents[order]]
    depth = np.minimum(np.arange(len(order)), 1)
    while ancestor[-1]:  # pointer doubling, so that a long path takes log N steps
        depth += depth[ancestor]
        ancestor = ancestor[ancestor]
    hops: Ints = depth[place]
    return hops


def diameter(links: Adjacency, one_way: bool = False) -> tuple[int, bool]:
    """The diameter or an upper bound on it, and whether it is exact."""
    if links.agents <= _ALL_SOURCES_UP_TO:
        return _by_flooding(links), True
    if one_way:  # by way of agent 0
        adjacency = links.matrix()
        hops = hops_from(adjacency, 0).max() + hops_from(adjacency.T.tocsr(), 0).max()
        return min(int(hops), links.agents - 1), False
    return _by_eccentricity_bounds(links)


def _by_flooding(links: Adjacency) -> int:
    """Search from 64 agents at a time, one to a bit."""
    longest = 0
    for first in range(0, links.agents, 64):
        count = min(64, links.agents - first)
        heard = np.zeros(links.agents, np.uint64)
        heard[first : first + count] = np.uint64(1) << np.arange(count, dtype=np.uint64)
        hops = 0
        while heard.min() != 2**count - 1 and hops < links.agents:
            heard |= np.bitwise_or.reduceat(heard[links.neighbours], links.indptr[:-1])
            hops += 1
        longest = max(longest, hops)
    return longest


def _by_eccentricity_bounds(links: Adjacency) -> tuple[int, bool]:
    """Each search bounds every eccentricity. Search from the rim and the centre in turn."""
    adjacency = links.matrix()
    low = np.zeros(links.agents, np.int64)
    high = np.full(links.agents, links.agents - 1)
    source = int(np.argmax(np.diff(links.indptr)))
    for search in range(max(1, _SEARCH_WORK // (adjacency.nnz + 8 * links.agents))):
        hops = hops_from(adjacency, source)
        farthest = hops.max()
        low = np.maximum(low, np.maximum(hops, farthest - hops))
        high = np.minimum(high, farthest + hops)
        if low.max() == high.max():
            return int(high.max()), True
        central = np.argmin(np.where(low < high, low, links.agents))
        source = int(central if search % 2 else np.argmax(high))
    return int(high.max()), False


_RELAX_UP_TO = 400  # agents


def circle(agents: int) -> Floats:
    angles = 2.0 * np.pi * np.arange(agents) / agents
    return np.column_stack([np.sin(angles), np.cos(angles)])


def layout_by_hops(links: Adjacency) -> Floats:
    """Distances on the page follow hop counts: classical scaling from far-apart pivot agents."""
    agents = links.agents
    if agents < 4 or not len(links.neighbours):
        return circle(agents)
    small = agents <= _RELAX_UP_TO
    adjacency = links.matrix()
    rows = [hops_from(adjacency, 0)]
    nearest = rows[0]
    pivots = [0]
    while len(rows) < (agents if small else min(30, max(4, 5_000_000 // agents))):
        pivots.append(int(np.argmax(nearest)))
        rows.append(hops_from(adjacency, pivots[-1]))
        nearest = np.minimum(nearest, rows[-1])
    hops = np.array(rows, dtype=float)[np.argsort(pivots)]
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    points = centred.T @ np.linalg.eigh(centred @ centred.T)[1][:, :-3:-1]
    points *= hops.max() / np.ptp(points)
    # Agents with the same hop counts would otherwise hide each other.
    points += np.random.default_rng(0).uniform(-0.2, 0.2, points.shape)
    return _relaxed(points, hops) if small else points


def _relaxed(points: Floats, hops: Floats) -> Floats:
    """Lower the stress Σ (distance / hops − 1)² by majorisation."""
    pull = np.divide(1.0, hops, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.pinv(np.diag((pull**2).sum(axis=1)) - pull**2, rcond=1e-12, hermitian=True)
    for _ in range(60):
        place = points[:, 0] + 1j * points[:, 1]
        push = pull / np.maximum(np.abs(place[:, None] - place), 1e-9)
        points = solve @ (push.sum(axis=1)[:, None] * points - push @ points)
    return points
