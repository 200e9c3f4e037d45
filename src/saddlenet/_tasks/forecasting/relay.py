"""Readings as messages, for `--share-readings`: an algorithm that learns nothing.

A site's sample is what it has to tell, and its play is what it has heard. So the readings travel
on an engine of their own, and meet the same faults as the models do.
"""

import numpy as np

from saddlenet._algorithms.base import SCALAR, Algorithm, Seat
from saddlenet._base.types import Floats
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played
from saddlenet._tasks.forecasting.features import CHANGE, DEVIATION, FURTHEST_OUT, LEVEL
from saddlenet._tasks.forecasting.outline import NEIGHBOUR_COLUMNS

FADE = 0.8  # what is left after a round of a neighbour's level that is not renewed


class Relay(Algorithm):
    """It plays the neighbours' mean level against its own, and their mean last change. Then come
    the same two with every other neighbour negated, by which a site can tell two sides apart.
    """

    name = "relay"
    state = {"level": SCALAR}
    message = {"level": SCALAR, "change": SCALAR, "fresh": SCALAR}
    link_state = {"gap": SCALAR}

    @staticmethod
    def send(me: Seat) -> None:
        for sample in me.samples:
            me.level = me.sent.level = sample.features[LEVEL]
            me.sent.change, me.sent.fresh = sample.features[CHANGE], sample.target

    @staticmethod
    def combine(me: Seat) -> None:
        x, sign = 0.0 * me.x, 1.0
        for link in me.links:
            link.gap, change = FADE * link.gap, 0.0
            level, step = link.heard.level, link.heard.change
            if (
                link.arrived
                and link.heard.fresh > 0.5
                and max(abs(level), abs(step)) <= FURTHEST_OUT
            ):
                link.gap = FADE**link.age * (level - me.level)
                change = step if link.age == 0 else 0.0
            heard = link.gap * me.gaps + change * me.changes
            x = x + heard * (me.alike + sign * me.sided) / me.degree
            sign = -sign
        me.x = x

    def constants(self, setting: object) -> dict[str, Floats]:
        gaps, alike = np.array([1.0, 0.0, 1.0, 0.0]), np.array([1.0, 1.0, 0.0, 0.0])
        return {"gaps": gaps, "changes": 1 - gaps, "alike": alike, "sided": 1 - alike}


def tellings(first: int, told: Floats) -> Chunk:
    """What each site has to tell, as samples."""
    rows = np.zeros((*told.shape[:2], 1, NEIGHBOUR_COLUMNS))
    rows[:, :, 0, :DEVIATION] = told[..., :DEVIATION]
    return Chunk.from_padded(first, rows, (told[..., DEVIATION:] > 0).astype(float))


def heard(played: Played, told: Floats) -> Floats:
    """(rounds, sites, 4): what each site has heard by the end of each round, in its own units."""
    after: Floats = np.concatenate([played.before[1:], played.last[None]])
    return after * np.abs(told[..., DEVIATION:])
