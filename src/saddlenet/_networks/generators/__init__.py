"""Network generators, by name."""

from saddlenet._networks.generators.base import Topology
from saddlenet._networks.generators.drawn import Expander, Geometric, Nearest, Random, SmallWorld
from saddlenet._networks.generators.regular import Complete, Cycle, DirectedCycle, Grid, Path, Star

__all__ = ["GENERATORS", "DirectedCycle", "Nearest", "Topology"]

GENERATORS: dict[str, type[Topology]] = {
    kind.name: kind
    for kind in (
        Cycle,
        Path,
        Grid,
        Star,
        Complete,
        Expander,
        Random,
        SmallWorld,
        Geometric,
        Nearest,
        DirectedCycle,
    )
}
