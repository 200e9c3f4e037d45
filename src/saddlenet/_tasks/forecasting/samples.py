"""The samples that a horizon's models learn from, once their labels have come."""

import math

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.features import BASE, READING, STALENESS

OUTLIER = 30.0  # naive errors; a sample with a larger label is shrunk to this
RIDGE = 15.0  # times h, since errors h steps ahead overlap and h samples tell about as much as one


def label(
    pending: tuple[Floats, Floats],
    first: int,
    made: tuple[Floats, Floats, Floats, Floats],
    out: tuple[Ints, Floats, Floats],
) -> None:
    """Each reading with the row made h steps before it, over the site's naive error. Compiled.

    That scale counts the label itself, so a series that wakes from a constant gives no huge sample.
    A row made in a gap counts for less.
    """
    waiting_rows, waiting_facts = pending
    rows, scales, _, facts = made
    starts, features, targets = out
    (sites, h, p), count = waiting_rows.shape, 0
    for r in range(len(facts)):
        for site in range(sites):
            slot = (first + r) % h
            row = rows[r - h, site] if r >= h else waiting_rows[site, slot]
            then = facts[r - h, site] if r >= h else waiting_facts[site, slot]
            change, scale = facts[r, site, READING] - then[BASE], scales[r, site]
            if scale > 0.0 and not math.isnan(change):
                largest = abs(change)
                for j in range(p):
                    largest = max(largest, abs(row[j]) / OUTLIER)
                weight = 1.0 / max(scale * math.sqrt(1.0 + then[STALENESS] / h), largest / OUTLIER)
                for j in range(p):
                    features[count, j] = weight * row[j]
                targets[count] = weight * change
                count += 1
            starts[r * sites + site + 1] = count


def with_prior(chunk: Chunk, h: int) -> Chunk:
    """The chunk with a ridge toward persistence: p made-up samples for each site in round one.

    As samples, they reach any algorithm, and keep its first fits near the naive forecast.
    """
    sites, p = chunk.agents, chunk.features.shape[1]
    places = np.repeat(chunk.starts[:sites], p)
    rows = np.tile(math.sqrt(RIDGE * h) * np.eye(p), (sites, 1))
    starts = chunk.starts + p * np.minimum(np.arange(len(chunk.starts)), sites)
    features = np.insert(chunk.features, places, rows, axis=0)
    return Chunk(chunk.first, sites, starts, features, np.insert(chunk.targets, places, 0.0))
