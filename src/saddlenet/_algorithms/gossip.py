"""The part of the default's round that averages what agents know of the data's shape."""

from typing import Any

import numpy as np

from saddlenet._algorithms.base import Seat
from saddlenet._algorithms.curvature import TINY
from saddlenet._base.types import Floats
from saddlenet._kernels.linalg.symmetric import add_to, diagonal

OPENING = 5.0  # rounds in which agents play the gossiped fit, before prices start


def gossip(me: Seat, own: Any, moment: Floats) -> Floats:
    """Mix what has arrived into `own` and `moment`, which the agent had.

    Returns how far from the ridge's centre each coefficient is, here or at a neighbour.
    """
    mass, peak, noise, centre = me.mass, me.peak, me.noise, me.centre
    opening = not me.since or me.round < me.since + OPENING
    least = me.least if me.since else np.ones_like(moment) / TINY
    if mass > TINY:
        least = np.minimum(least, diagonal(own) * (1.0 / mass))
    reach: Floats = np.abs(me.model - centre)
    given, mixed = 0.0, moment
    for link in me.links:
        heard, weight = link.heard, link.weight
        if link.arrived and link.trust > 0.0:
            given += weight
            add_to(me.gram, weight, heard.gram)
            if me.coupled:
                mixed = mixed + weight * (heard.moment - moment)
            me.mass += weight * (heard.mass - mass)
            me.peak += weight * (heard.peak - peak)
            me.noise += weight * (heard.noise - noise)
            if heard.since > 0.0 and not 0.0 < me.since < heard.since:
                me.since = heard.since
            if opening and heard.mass > TINY:
                least = np.minimum(least, diagonal(heard.gram) / heard.mass)
        if link.trust > 0.0 and heard.since:
            reach = np.maximum(reach, np.abs(heard.model - centre))
    add_to(me.gram, -given, own)
    me.least = least
    if me.coupled:
        me.moment = mixed
    return reach
