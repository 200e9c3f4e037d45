"""Network generators, by name. Each is a `Topology`.

The regular ones have a fixed shape, and know their constants in closed form. The others are drawn
at random, from the sites' names, or from where the sites are.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.specs import Component
from saddlenet._base.types import Floats
from saddlenet._networks.distances import circle
from saddlenet._networks.links import Adjacency, from_pairs, require_size
from saddlenet._networks.spectra import DENSE_UP_TO
from saddlenet._networks.timetables import Arrows, Timetable, in_turn


class Topology(Component):
    """A rule that links N agents. The constants are None where no closed form is known."""

    random: ClassVar[bool] = False  # another draw may be connected where this one is not
    always_connected: ClassVar[bool] = False

    @property
    def description(self) -> str:
        """The spec, with its defaults written out."""
        given = [f"{key}={value}" for key, value in self.parameters.items() if value is not None]
        return f"{self.name}:{','.join(given)}" if given else self.name

    def draw(
        self, agents: int, rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        """The links, and the agents' positions if it chose any. `places` are (lat, lon)."""
        return self.links(agents), None

    def connect(
        self, names: Sequence[str], rng: np.random.Generator, places: Floats | None
    ) -> tuple[Adjacency, Floats | None]:
        """The same for named sites."""
        return self.draw(len(names), rng, places)

    def links(self, agents: int) -> Adjacency:
        raise NotImplementedError

    def timetable(self, links: Adjacency) -> Timetable | None:
        """Which of the links are open, unless all are."""
        return None

    def remedy(self, agents: int) -> str:
        """What to change if the network comes out disconnected."""
        return "Add links between the parts"

    def diameter(self, agents: int) -> int | None:
        return None

    def laplacian_range(self, agents: int) -> tuple[float, float] | None:
        return None

    def spectral_gap(self, links: Adjacency) -> tuple[float, bool] | None:
        """Under Metropolis weights, and whether it is exact."""
        return None

    def layout(self, agents: int) -> Floats | None:
        return None


def _mode(k: int, length: int) -> float:
    """The k-th Laplacian eigenvalue of a path."""
    return 4.0 * math.sin(math.pi * k / (2 * length)) ** 2


class Regular(Topology):
    """A shape whose links all get the same Metropolis weight w, so that W = I − wL."""

    always_connected = True

    def laplacian_range(self, agents: int) -> tuple[float, float]:
        raise NotImplementedError

    def spectral_gap(self, links: Adjacency) -> tuple[float, bool] | None:
        least, greatest = self.laplacian_range(links.agents)
        share = 1 + int(np.diff(links.indptr).max())
        return min(least / share, 2.0 - greatest / share), True

    def layout(self, agents: int) -> Floats:
        return circle(agents)


class Cycle(Regular):
    name = "cycle"

    def links(self, agents: int) -> Adjacency:
        each = np.arange(agents)
        return from_pairs(agents, each, (each + 1) % agents)

    def diameter(self, agents: int) -> int:
        return agents // 2

    def laplacian_range(self, agents: int) -> tuple[float, float]:
        return (2.0, 2.0) if agents == 2 else (_mode(2, agents), _mode(agents // 2 * 2, agents))


class DirectedCycle(Cycle):
    """Each agent sends to the next, and hears only the one before."""

    name = "directed-cycle"

    def timetable(self, links: Adjacency) -> Timetable | None:
        each = np.arange(links.agents)
        return in_turn(links.agents, [Arrows(each, np.roll(each, -1))])[1]

    def diameter(self, agents: int) -> int:
        return agents - 1

    def spectral_gap(self, links: Adjacency) -> tuple[float, bool]:
        return 0.5 * _mode(1, links.agents), True  # 1 − cos(π/N)


class Star(Regular):
    """The first agent is the hub."""

    name = "star"

    def links(self, agents: int) -> Adjacency:
        return from_pairs(agents, np.zeros(agents), np.arange(agents))

    def diameter(self, agents: int) -> int:
        return min(2, agents - 1)

    def laplacian_range(self, agents: int) -> tuple[float, float]:
        return 2.0 if agents == 2 else 1.0, float(agents)

    def layout(self, agents: int) -> Floats:
        return np.vstack([np.zeros((1, 2)), circle(agents - 1)])


class Complete(Regular):
    name = "complete"

    def links(self, agents: int) -> Adjacency:
        require_size(agents, agents * (agents - 1))
        others = np.arange(agents - 1, dtype=np.int32)
        neighbours = others + (others >= np.arange(agents)[:, None])
        return Adjacency(np.arange(agents + 1) * (agents - 1), neighbours.ravel())

    def diameter(self, agents: int) -> int:
        return 1

    def laplacian_range(self, agents: int) -> tuple[float, float]:
        return float(agents), float(agents)


class Grid(Regular):
    """As square as N allows, filled row by row. A prime N gives a path."""

    name = "grid"

    def shape(self, agents: int) -> tuple[int, int]:
        rows = next(r for r in range(math.isqrt(agents), 0, -1) if agents % r == 0)
        return rows, agents // rows

    def links(self, agents: int) -> Adjacency:
        rows, columns = self.shape(agents)
        steps = np.array([-columns, -1, 1, columns], np.int32)
        around = np.arange(agents, dtype=np.int32).reshape(rows, columns, 1) + steps
        inside = np.ones(around.shape, bool)
        inside[0, :, 0] = inside[:, 0, 1] = inside[:, -1, 2] = inside[-1, :, 3] = False
        indptr = np.concatenate([[0], np.cumsum(inside.sum(axis=2), dtype=np.int64)])
        return Adjacency(indptr, around[inside])

    def diameter(self, agents: int) -> int:
        return sum(self.shape(agents)) - 2

    def laplacian_range(self, agents: int) -> tuple[float, float]:
        rows, columns = self.shape(agents)
        return _mode(1, columns), _mode(rows - 1, rows) + _mode(columns - 1, columns)

    def spectral_gap(self, links: Adjacency) -> tuple[float, bool] | None:
        rows, columns = self.shape(links.agents)
        if rows <= 2:
            return super().spectral_gap(links)
        if links.agents <= DENSE_UP_TO:
            return None
        # The border's weights differ, so the Laplacian's slowest mode is only nearly W's.
        # It varies along the rows, whose links weigh 1/5, or 1/4 in the first and last.
        return _mode(1, columns) * ((rows - 2) / 5 + 2 / 4) / rows, False

    def layout(self, agents: int) -> Floats:
        row, column = np.divmod(np.arange(agents), self.shape(agents)[1])
        return np.column_stack([column, -row]).astype(float)


class Path(Grid):
    name = "path"

    def shape(self, agents: int) -> tuple[int, int]:
        return 1, agents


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


_REGULAR = Cycle, Path, Grid, Star, Complete, DirectedCycle
_DRAWN = Expander, Random, SmallWorld, Geometric, Nearest
GENERATORS: dict[str, type[Topology]] = {kind.name: kind for kind in (*_REGULAR, *_DRAWN)}
