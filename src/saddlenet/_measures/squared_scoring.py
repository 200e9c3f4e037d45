"""Judges every agent's play on everyone's samples, for squared loss, with no N² work.

With h = m + g about the round's mean row m, x = mean + d, and r the mean play's residual,

    Σ(h·x − y)² = Σr² + 2(m·d)Σr + n(m·d)² + 2d·Σrg + dᵀ(Σggᵀ)d

Only small terms are squared, so a column's offset costs no accuracy.
"""

from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.seat.evaluate import rows_of
from saddlenet._measures.scoring import record_point


def score_squared(
    plays: Floats,
    low: int,
    unscored: int,
    samples: Any,
    ridge: Floats,
    sums: Any,
    points: Ints,
    curves: Floats,
    tracked: Ints,
    scratch: Floats,
) -> None:
    """Adds to the same sums as `scoring.score`, with every agent judged."""
    starts, _, _, entries, targets = samples
    everyones, own, counts, predictions = sums
    x, h, gram, halved = rows_of(plays), rows_of(entries), rows_of(scratch), 0.5 * rows_of(ridge)[0]
    agents, zero, regularised = plays.shape[1], np.zeros_like(halved), ridge[0] > 0.0
    for r in range(len(plays)):
        slot, middle, mean = r * len(own), zero, zero
        first, last = starts[slot], starts[slot + len(own)]
        for agent in range(len(own)):
            play, s = x[r * agents + low + agent], starts[slot + agent]
            while s < starts[slot + agent + 1]:
                middle = middle + h[s]
                predictions[s] = h[s] @ play
                if r >= unscored:
                    own[agent] += (predictions[s] - targets[s]) ** 2
                    counts[agent] += 1.0
                    if regularised:
                        own[agent] += halved @ (play * play)
                s += 1
        if r >= unscored and last > first:
            for agent in range(agents):
                mean = mean + x[r * agents + agent]
            count = float(last - first)
            mean, middle = mean / agents, middle / count
            residuals, squares, tilt = 0.0, 0.0, zero
            for k in range(len(zero)):
                gram[k] = zero
            for s in range(first, last):
                g, residual = h[s] - middle, h[s] @ mean - targets[s]
                residuals += residual
                squares += residual * residual
                tilt = tilt + 2.0 * residual * g
                for k in range(len(zero)):
                    gram[k] = gram[k] + g[k] * g
            for agent in range(agents):
                play = x[r * agents + agent]
                d, slope = play - mean, tilt
                for k in range(len(zero)):
                    slope = slope + d[k] * gram[k]
                shift = middle @ d
                everyones[agent] += squares + shift * (2.0 * residuals + count * shift) + slope @ d
                if regularised:
                    everyones[agent] += count * (halved @ (play * play))
            everyones[agents] += squares + (
                count * (halved @ (mean * mean)) if regularised else 0.0
            )
        if points[r] >= 0:
            record_point(curves[points[r]], everyones, agents, own, tracked)
