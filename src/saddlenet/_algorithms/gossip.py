"""What the default's agents tell each other of the data's shape, and when.

`gossip` averages it. With `news=S` agents speak together, on a timetable of rounds that grow by the
share S. One with next to no news skips its turn, and one with twice the share does not wait.
"""

import math

import numpy as np

from saddlenet._algorithms.base import Seat
from saddlenet._algorithms.curvature import TINY
from saddlenet._base.types import Floats
from saddlenet._kernels.linalg.symmetric import Packed, add_to, diagonal

OPENING = 5.0  # rounds in which agents play the gossiped fit, before prices start
IDLE = 0.1  # of S: less news than this is not worth a turn
URGENT = 2.0  # of S


def gossip(me: Seat, own: Packed, moment: Floats) -> Floats:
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
    if me._shrinks:
        _share_shrinkage(me)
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


def _share_shrinkage(me: Seat) -> None:
    """Agents that agree on the L1 term's weight and price also agree on which entries are 0."""
    price, rate = me.split_price, me.mean_rate
    for link in me.links:
        if link.arrived and link.trust > 0.0:
            me.split_price = me.split_price + link.weight * (link.heard.split_price - price)
            me.mean_rate += link.weight * (link.heard.mean_rate - rate)


def speaks(me: Seat) -> bool:
    """Whether to send in this round. `me.unsaid` is the share of news since the last time."""
    turn = me.round >= me.due and (me.unsaid >= IDLE * me.news or not me.due)
    if not (turn or me.unsaid >= URGENT * me.news):
        return False
    step = math.log1p(me.news)
    due = math.exp(step * (math.floor(math.log(me.round + 0.5) / step) + 1.0))
    if me.forgetting > 0.0:
        period = max(1.0, math.floor(me.news / me.forgetting))
        due = min(due, period * (math.floor(me.round / period) + 1.0))
    me.due, me.unsaid, me.spoke = math.floor(due + 0.5), 0.0, float(me.round)
    return True


def answer(me: Seat, link: Seat) -> None:
    """Speak next round to a neighbour who is new, has lost its memory or has missed a turn."""
    stranger = link.trust < 1.0 - 1.5 * me.news or not link.heard.since
    if stranger and me.since and me.spoke < me.round:
        me.unsaid += URGENT * me.news
