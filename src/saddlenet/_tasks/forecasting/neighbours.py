"""Neighbours' readings, for `--share-readings`. They travel by an algorithm that learns nothing.

A site's sample is what it has to tell, and its play is what it has heard. So the readings have an
engine of their own, and meet the same faults as the models do. Each neighbour gets two columns
in the site's own regression: its level against the site's, and its last change.
"""

import numpy as np

from saddlenet._algorithms.base import SCALAR, Algorithm, Seat
from saddlenet._base.types import Floats
from saddlenet._engine.program import Program, build_program
from saddlenet._networks import Network
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.features import FURTHEST_OUT
from saddlenet._tasks.forecasting.state import Records

PLACES = 12  # for neighbours. Any more share them
COLUMNS = 2 * PLACES
LEVEL, CHANGE = range(2)  # in a sample, both in the site's own deviations
FADE = 0.8  # what is left after a round of a neighbour's level that is not renewed
FURTHEST = 2 * FURTHEST_OUT


class Relay(Algorithm):
    """It plays two columns for each neighbour, in the order in which it first heard them."""

    name = "relay"
    state = {"level": SCALAR, "met": SCALAR}
    message = {"level": SCALAR, "change": SCALAR, "fresh": SCALAR}
    link_state = {"gap": SCALAR, "place": SCALAR}  # places count from 1

    @staticmethod
    def send(me: Seat) -> None:
        for sample in me.samples:
            me.level = me.sent.level = sample.features[LEVEL]
            me.sent.change, me.sent.fresh = sample.features[CHANGE], sample.target

    @staticmethod
    def combine(me: Seat) -> None:
        x = 0.0 * me.x
        for link in me.links:
            link.gap, change = FADE * link.gap, 0.0
            level, step = link.heard.level, link.heard.change
            plausible = abs(level) <= FURTHEST and abs(step) <= FURTHEST
            if link.arrived and link.heard.fresh > 0.5 and plausible:
                link.gap = FADE**link.age * (level - me.level)
                change = step if link.age == 0 else 0.0
                if not link.place:
                    link.place, me.met = 1.0 + me.met % PLACES, me.met + 1.0
            x = x + link.gap * (me.gaps == link.place) + change * (me.changes == link.place)
        me.x = x

    def constants(self, setting: object) -> dict[str, Floats]:
        places, none = np.arange(1.0, PLACES + 1), np.full(PLACES, -1.0)
        return {"gaps": np.append(places, none), "changes": np.append(none, places)}


def relay_program(network: Network | None, lossy: bool) -> Program:
    """A live site, which knows only its own links, gives no network."""
    given = Relay(), "squared", None, COLUMNS
    return build_program(*given, network=network, constants=Relay().constants(None), lossy=lossy)


def tellings(first: int, now: Records) -> Chunk:
    """What each site has to tell, as samples. The target says whether there is a reading."""
    rows = np.zeros((*now.shape, 1, COLUMNS))
    fresh = (now["stale"] == 0.0) & (now["deviation"] > 0.0)
    for place, told in (LEVEL, now["value"] - now["mean"]), (CHANGE, now["change"]):
        np.divide(told, now["deviation"], out=rows[..., 0, place], where=now["deviation"] > 0.0)
    return Chunk.from_padded(first, rows.clip(-FURTHEST, FURTHEST), fresh[..., None].astype(float))
