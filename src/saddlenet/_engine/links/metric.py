"""When a packet will not do for a message that has a symmetric matrix M, such as a curvature.

The receiver weighs the message's vectors by M, so it is in M's norm that its copy must be near.
"""

import math
from collections.abc import Sequence

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.layout import Part

STALE = 1.25  # the factor by which an entry of M's diagonal may move before it is sent again

Metric = tuple[int, int, bool]  # where M starts, its side, and whether it is more than a diagonal


def metric_of(parts: Sequence[Part]) -> Metric:
    """The first symmetric matrix of a message. With none, its side is 0."""
    start = 0
    for part in parts:
        if part.side:
            return start, part.side, part.shape[-1] > part.side
        start += math.prod(part.shape)
    return 0, 0, False


def is_stale(metric: Metric, message: Floats, copy: Floats) -> bool:
    place, side, full = metric
    for row in range(side):
        now, then = abs(message[place]), abs(copy[place])
        if max(now, then) > STALE * min(now, then):
            return True
        place += side - row if full else 1
    return False


def misleads(metric: Metric, vectors: Ints, message: Floats, before: Floats, after: Floats) -> bool:
    """Whether a packet would move the copy of a compressed vector away from the message."""
    first = 0
    for vector in range(len(vectors)):
        if vectors[vector, 2] and vectors[vector, 0] == metric[1]:
            was = _square(metric, message, before, first)
            if _square(metric, message, after, first) > was:
                return True
        first += vectors[vector, 0]
    return False


def _square(metric: Metric, message: Floats, copy: Floats, first: int) -> float:
    """eᵀMe, where e is the error of the copy's vector that starts at `first`."""
    place, side, full = metric
    total = 0.0
    for row in range(first, first + side):
        along = -0.5 * message[place] * (message[row] - copy[row])
        for column in range(row, first + side if full else row + 1):
            along += message[place] * (message[column] - copy[column])
            place += 1
        total += 2.0 * along * (message[row] - copy[row])
    return total
