"""How far a site lets others move its clock: only as far as the rows of two sites bear out.

A site whose rows pause still relays, in empty rounds. If any neighbour could call those, one wrong
clock would make everybody's rows late. So sites gossip which two of them have the latest rows.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.lengths import HOUR

LONGEST_LEAP, SHORTEST_LEAP = 50, 3  # rounds
_LEAP = 20 * HOUR  # so that a wrong day is past it
_LEAD = 10  # leaps by which one site, going row by row, may lead the rest


class Witness(NamedTuple):
    round: int  # of the site's latest row
    ended: bool  # whether its rows have
    site: str
    leapt_from: int | None = None  # where its times made a leap that no other site's have
    hops: int = 0


def leap_of(clock: Clock) -> int:
    """How many rounds a time may skip without being doubted."""
    micros = clock.length.micros if clock.columns else 0
    return int(min(max(_LEAP // micros, SHORTEST_LEAP), LONGEST_LEAP)) if micros else LONGEST_LEAP


class Pace:
    def __init__(self, site: str, leap: int) -> None:
        self.leap, self._site = leap, site
        self.own = Witness(0, False, site)
        self._others: list[Witness] = []  # the latest two
        self._told: list[Witness] = []

    def gather(self, heard: Iterable[Witness], agents: int) -> None:
        """From the neighbours' leaders. Word of a site that is gone dies out by its hops."""
        latest = {
            each.site: each._replace(hops=each.hops + 1)
            for each in sorted(heard, key=lambda w: (w.round, w.ended, -w.hops))
            if each.site != self._site and each.hops < agents
        }
        self._others = sorted(latest.values(), reverse=True)[:2]
        if self.own.leapt_from is not None and self.bears_out(self.own.round):
            self.own = self.own._replace(leapt_from=None)

    def reach(self, round_: int, leapt_from: int | None) -> None:
        """This site has a row of that round."""
        earlier = self.own.leapt_from
        since = leapt_from if earlier is None else earlier
        self.own = Witness(max(round_, self.own.round), False, self._site, since)

    @property
    def leaders(self) -> list[Witness]:
        return sorted([*self._others, *[self.own][: self.own.round]], reverse=True)[:2]

    @property
    def runaway(self) -> Witness | None:
        """The site whose times have leapt far past those of every other."""
        if len(leaders := self.leaders) < 2 or leaders[0].leapt_from is None:
            return None
        return leaders[0] if leaders[0].round > leaders[1].round + self.leap else None

    @property
    def limit(self) -> float:
        """The last round that this site runs at a neighbour's call."""
        if len(leaders := self.leaders) < 2:
            return math.inf
        second = leaders[1]
        harmless = self.own.ended and second.ended  # no rows are to come that could be made late
        limit = math.inf if harmless else second.round + _LEAD * self.leap
        if runaway := self.runaway:
            return max(second.round, min(runaway.leapt_from or 0, limit))
        return limit

    def bears_out(self, round_: int) -> bool:
        """Whether another site's rows are near that round, or those of two are past it."""
        others = [each.round for each in self._others]
        passed = len(others) == 2 and round_ <= others[1]
        return passed or any(abs(round_ - other) <= self.leap for other in others)

    def has_news(self) -> bool:
        """Whether the neighbours should hear of the leaders before the next heartbeat."""
        if len(self._told) != len(leaders := self.leaders):
            return True
        step = 1 if self.runaway else _LEAD * self.leap // 2
        return any(
            new.round >= old.round + step
            or new.ended > old.ended
            or (old.leapt_from is None and new.leapt_from is not None)
            for new, old in zip(leaders, self._told, strict=True)
        )

    def told(self) -> None:
        self._told = self.leaders
