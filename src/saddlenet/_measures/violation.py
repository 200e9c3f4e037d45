"""How far the plays broke their long-term constraints."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._domains.constraints import Constraints
from saddlenet._kernels.seat.constraint_values import averages_at, values_at


@dataclass(frozen=True)
class Violation:
    """Of each agent's constraints at its own plays, over the scored rounds."""

    long_term: float  # Σ_i Σ_k max(0, Σ_t c): slack in one round makes up for excess in another
    clipped: float  # Σ_i Σ_k Σ_t max(0, c): it does not
    sums: Floats  # (N, constraints): Σ_t c
    clipped_sums: Floats  # (N, constraints): Σ_t max(0, c)


class ViolationMeter:
    """`agents` are the network's numbers for those whose plays it is shown."""

    def __init__(self, constraints: Constraints, agents: Ints, warmup: int, points: int) -> None:
        self.constraints, self.agents, self.warmup = constraints, agents, warmup
        self.sums = np.zeros((2, len(agents), len(constraints.each)))  # plain, and clipped
        self.curves = np.zeros((points, 2))

    def add(self, first: int, plays: Floats, points: Ints) -> None:
        """Where `points[r]` is not negative, that row of `curves` gets the totals after round r."""
        values = values_at(self.constraints, self.agents, first, plays)
        values[: max(0, self.warmup - first)] = 0.0
        kept = points >= 0
        with np.errstate(all="ignore"):
            for kind, terms in enumerate((values, np.maximum(values, 0.0))):
                terms[0] += self.sums[kind]  # first, so that where a chunk ends changes nothing
                running = np.cumsum(terms, axis=0, out=terms)
                self.sums[kind] = running[-1]
                self.curves[points[kept], kind] = np.maximum(running[kept], 0.0).sum(axis=(1, 2))

    def totals(self, points: int) -> tuple[Violation, Floats]:
        """With the curves at so many points, of which the last is now."""
        last = np.maximum(self.sums, 0.0).sum(axis=(1, 2))
        found = Violation(float(last[0]), float(last[1]), *self.sums.copy())
        return found, np.vstack([self.curves[: points - 1], last])

    def averages(self, stop: int, x: Floats) -> tuple[Floats, Floats]:
        """What the comparator must keep at or below 0, with the gradients, as rows."""
        first = min(self.warmup, stop - 1)
        values, gradients = averages_at(self.constraints, self.agents, first, stop, x)
        return values.ravel(), gradients.reshape(-1, len(x))

    def snapshot(self) -> dict[str, Any]:
        return {"violation_sums": self.sums, "violation_curves": self.curves}

    def restore(self, stored: Mapping[str, Any], every: int) -> None:
        """`every` says which of the stored points are still kept."""
        self.sums[:] = stored["violation_sums"]
        kept = stored["violation_curves"][every - 1 :: every][: len(self.curves)]
        self.curves[: len(kept)] = kept
