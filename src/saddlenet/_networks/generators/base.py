"""What a network generator offers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from saddlenet._base.specs import Component
from saddlenet._base.types import Floats
from saddlenet._networks.links import Adjacency
from saddlenet._networks.timetables import Timetable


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
