"""Networks that are drawn at random, or from where the agents are."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._networks.generators.base import Topology
from saddlenet._networks.layouts import circle
from saddlenet._networks.links import Adjacency, from_pairs, require_size

_ALL_PAIRS_UP_TO = 1_000  # agents; beyond this a k-d tree is worth its import


def _squared_distances(points: Floats) -> Floats:
    return np.asarray(sum((axis[:, None] - axis) ** 2 for axis in points.T))


class Random(Topology):
    """Each pair is linked with probability p."""

    name = "random"
    random = True

    p: float = 0.2

    def validate(self) -> None:
        self.require("p", 0 < self.p <= 1, "above 0 and at most 1")

    def draw(
        self, agents: int, rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        pairs = agents * (agents - 1) // 2
        require_size(agents, 2 * self.p * pairs)
        # Jump from one linked pair to the next, so that the work follows the links.
        jumps = [np.array([-1])]
        while jumps[-1][-1] < pairs:
            gaps = rng.geometric(self.p, int(self.p * pairs / 8) + 16)
            jumps.append(jumps[-1][-1] + np.cumsum(np.minimum(gaps, pairs + 1)))
        chosen = np.concatenate(jumps)[1:]
        chosen = chosen[chosen < pairs]
        before = np.cumsum(np.arange(agents)) - np.arange(agents)
        higher = np.searchsorted(before, chosen, side="right") - 1
        return from_pairs(agents, higher, chosen - before[higher]), None

    def remedy(self, agents: int) -> str:
        return f"Raise p, as in random:p={min(1.0, (math.log(agents) + 3) / agents):.2g}"


class Expander(Topology):
    """degree / 2 rings, each through all the sites in the order of a hash of their names.

    It mixes about as fast as any network of its degree. A site that joins or leaves changes only
    its own links and one for each ring. Up to degree + 1 sites are all linked to each other.
    """

    name = "expander"
    always_connected = True

    degree: int = 6

    def validate(self) -> None:
        self.require(
            "degree", self.degree >= 2 and self.degree % 2 == 0, "an even number, 2 or more"
        )

    def connect(
        self, names: Sequence[str], rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        agents = len(names)
        require_size(agents, min(self.degree, agents - 1) * agents)
        if agents <= self.degree + 1:
            return from_pairs(agents, *np.triu_indices(agents, 1)), None
        rings = self.degree // 2
        hashes = b"".join(hashlib.shake_128(name.encode()).digest(8 * rings) for name in names)
        order = np.argsort(np.frombuffer(hashes, "<u8").reshape(agents, rings), axis=0)
        return from_pairs(agents, order.ravel(), np.roll(order, 1, axis=0).ravel()), None

    def layout(self, agents: int) -> Floats:
        return circle(agents)


class SmallWorld(Topology):
    """A ring with k neighbours each, whose links are each moved with probability p."""

    name = "small-world"
    random = True

    k: int = 4
    p: float = 0.1

    def validate(self) -> None:
        self.require("k", self.k >= 2 and self.k % 2 == 0, "an even number, 2 or more")
        self.require("p", 0 <= self.p <= 1, "from 0 to 1")

    def draw(
        self, agents: int, rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        reach = min(self.k, agents) // 2
        require_size(agents, 2 * reach * agents)
        first = np.repeat(np.arange(agents), reach)
        steps = np.tile(np.arange(1, reach + 1), agents)
        if agents > self.k + 1:
            moved = rng.random(len(steps)) < self.p
            steps[moved] = rng.integers(reach + 1, agents - reach, moved.sum())
        return from_pairs(agents, first, (first + steps) % agents), None

    def remedy(self, agents: int) -> str:
        return f"Raise k, as in small-world:k={self.k + 2}"

    def layout(self, agents: int) -> Floats:
        return circle(agents)


class Geometric(Topology):
    """Random points in the unit square, linked within `radius`. The default mostly connects."""

    name = "geometric"
    random = True

    radius: float | None = None

    def validate(self) -> None:
        self.require_positive("radius")

    def draw(
        self, agents: int, rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        radius = self.radius or self._connecting_radius(agents)
        require_size(agents, agents * (agents - 1) * min(1.0, math.pi * radius * radius))
        points = rng.random((agents, 2))
        # Number them strip by strip, which keeps neighbours near each other in memory.
        points = points[np.argsort(np.floor(points[:, 1] / max(radius, 1e-6)) + points[:, 0])]
        if agents <= _ALL_PAIRS_UP_TO:
            pairs = np.argwhere(_squared_distances(points) <= radius * radius)
        else:
            from scipy.spatial import KDTree

            pairs = KDTree(points).query_pairs(radius, output_type="ndarray")
        return from_pairs(agents, *pairs.T), points

    def remedy(self, agents: int) -> str:
        larger = max(self._connecting_radius(agents), self.radius or 0.0) * 1.2
        return f"Raise the radius, as in geometric:radius={larger:.2g}"

    @staticmethod
    def _connecting_radius(agents: int) -> float:
        return math.sqrt((math.log(agents) + 4.0) / (math.pi * agents))


class Nearest(Topology):
    """Each site is linked to its k nearest by great-circle distance, and they to it."""

    name = "nearest"

    k: int = 3

    def validate(self) -> None:
        self.require("k", self.k >= 1, "1 or more")

    def draw(
        self, agents: int, rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        if places is None:
            raise InputError(
                "The network 'nearest' needs the sites' positions. Give --positions FILE "
                "(positions= in Python), with a name, a latitude and a longitude for each site."
            )
        k = min(self.k, agents - 1)
        require_size(agents, k * agents)
        north, east = np.radians(places).T
        # Chords through the globe come in the same order as arcs over it.
        points = np.column_stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )
        if agents <= _ALL_PAIRS_UP_TO:
            closest = np.argsort(_squared_distances(points), axis=1, kind="stable")[:, : k + 1]
        else:
            from scipy.spatial import KDTree

            closest = KDTree(points).query(points, k + 1)[1]
        others = closest != np.arange(agents)[:, None]
        others &= np.cumsum(others, axis=1) <= k  # sites in one spot may crowd out the site itself
        return from_pairs(agents, np.nonzero(others)[0], closest[others]), None

    def remedy(self, agents: int) -> str:
        return f"Raise k, as in nearest:k={self.k + max(1, self.k // 2)}"
