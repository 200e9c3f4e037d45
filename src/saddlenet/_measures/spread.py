"""The kernel that measures how far the agents' plays are apart."""

import math

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.seat.evaluate import rows_of


def measure_spread(
    plays: Floats, played: int, sums: Floats, points: Ints, watched: Ints, curves: Floats
) -> None:
    """Add the plays to `sums`, and where `points[r]` is not negative, fill that row of `curves`.

    A row is the root mean square distance from the mean play, each watched agent's mean distance
    to all agents, and the same for the time-averaged plays. `played` rounds came before these.
    """
    x, totals, agents = rows_of(plays), rows_of(sums), len(sums)
    for r in range(len(plays)):
        for agent in range(agents):
            totals[agent] = totals[agent] + x[r * agents + agent]
        if points[r] < 0:
            continue
        row, mean = curves[points[r]], x[r * agents]
        for agent in range(1, agents):
            mean = mean + x[r * agents + agent]
        mean, squares = mean / agents, 0.0
        for agent in range(agents):
            apart = x[r * agents + agent] - mean
            squares += apart @ apart
        row[0] = math.sqrt(squares / agents)
        for place in range(len(watched)):
            row[1 + place] = _mean_distance(x, r * agents, agents, watched[place])
            averaged = _mean_distance(totals, 0, agents, watched[place]) / (played + r + 1)
            row[1 + len(watched) + place] = averaged


def _mean_distance(rows: Floats, first: int, count: int, agent: int) -> float:
    own, total = rows[first + agent], 0.0
    for other in range(first, first + count):
        apart = rows[other] - own
        total += math.sqrt(apart @ apart)
    return total / count
