"""What can go wrong on the links, as users describe it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._base.specs import Component, build
from saddlenet._base.types import Ints

MAX_DELAY = 100
LIE_SIZES = {"flip": 1.0, "noise": 10.0, "huge": 1e9, "drift": 0.02}


class Spell(NamedTuple):
    """Some agents, from round `first` to round `last`, both included."""

    agents: list[int]
    first: int
    last: int


class Faults(Component):
    """What goes wrong in a simulated network. `faults=` takes this, or its fields as a string.

    Each message's fate depends on the seed, the link and the round alone.

    Args:
        drop: The share of messages that are lost.
        burst: The mean length of a run of losses, in rounds. 1 makes them independent.
        both_ways: A link's two directions fail together.
        delay: Each message is late by 0 to this many rounds.
        sleep: The chance that an agent sleeps through a round.
        away: "A/B@100-200": these sites leave for these rounds. "+" joins spells.
        partition: The same form: these sites are cut off from the rest, by default the first half.
        quantise: The significant bits kept of each number. 0 keeps all.
        liars: "A/B": these sites falsify what they send, and the measures leave them out.
        lie: In place of a number m they send "flip": −s·m, "noise": m + s·N(0, 1), "huge": s, or
            "drift": m ± s, with signs that never change.
        lie_size: s. By default 1, 10, 1e9 and 0.02 for those four.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10, rounds=100)
        >>> result = sn.run(stream, "cycle", "diffusion", faults=sn.Faults(drop=0.3))
        >>> result.messages_sent, result.messages_lost
        (2000, 597)
    """

    name = "faults"

    drop: float = 0.0
    burst: float = 1.0
    both_ways: bool = False
    delay: int = 0
    sleep: float = 0.0
    away: str = ""
    partition: str = ""
    quantise: int = 0
    liars: str = ""
    lie: str = "flip"
    lie_size: float | None = None

    def validate(self) -> None:
        for key in ("drop", "sleep"):
            self.require(key, 0 <= getattr(self, key) <= 1, "a share from 0 to 1")
        self.require("burst", 1 <= self.burst < 1e9, "a number of rounds, at least 1")
        if self.burst > 1:
            holds = 0 < self.drop <= self.burst / (self.burst + 1) or self.drop == 1
            self.require("drop", holds, "above 0 and at most burst/(burst + 1) when burst is set")
        self.require("delay", self.delay in range(MAX_DELAY + 1), f"0 to {MAX_DELAY} rounds")
        self.require("quantise", self.quantise in range(53), "1 to 52 bits, or 0 for none")
        self.require("lie", self.lie in LIE_SIZES, f"one of {listed(LIE_SIZES)}")
        self.require_positive("lie_size")
        told = self.liars or (self.lie, self.lie_size) == ("flip", None)
        self.require("liars", bool(told), "the sites that tell the lie, as in liars=A/B")

    @property
    def spec(self) -> str:
        return super().spec.partition(":")[2]

    @property
    def loses_messages(self) -> bool:
        return bool(self.drop or self.delay or self.sleep or self.away or self.partition)

    @property
    def bytes_per_number(self) -> float:
        """A quantised number keeps its sign and its 11 bits of exponent."""
        return (self.quantise + 11) / 8 if self.quantise else 8.0

    def spells(self, key: str, names: Sequence[str]) -> list[Spell]:
        """The parameter `away` or `partition`, read against the agents' names."""
        spells = []
        for text in filter(None, getattr(self, key).split("+")):
            who, _, when = text.rpartition("@")
            span = re.fullmatch(r"\s*(\d+)\s*-\s*+(\d*)\s*", when)
            if not span or (key == "away" and not who):
                self.require(key, False, "like SITE@100-200, or SITE/SITE@100- for good")
            assert span
            first, last = int(span[1]), int(span[2] or 2**62)
            self.require(key, 1 <= first <= last, "a span FIRST-LAST with 1 ≤ FIRST ≤ LAST")
            agents = _named(who, names) if who else list(range(len(names) // 2))
            spells.append(Spell(agents, first, last))
        return spells

    def honest(self, names: Sequence[str]) -> Ints:
        """The agents that do not lie."""
        liars = _named(self.liars, names) if self.liars else []
        self.require("liars", len(set(liars)) < len(names), "fewer than all the sites")
        return np.delete(np.arange(len(names)), liars)


def _named(sites: str, names: Sequence[str]) -> list[int]:
    numbers = {name: agent for agent, name in enumerate(names)}
    wanted = [site.strip() for site in sites.split("/")]
    for site in wanted:
        if site not in numbers:
            raise unknown("site", site, names)
    return [numbers[site] for site in wanted]


def as_faults(spec: str | Faults | None) -> Faults | None:
    """None where nothing goes wrong."""
    if not isinstance(spec, str | Faults | None):
        raise InputError(f"faults is {spec!r}. Give a string such as 'drop=0.3,delay=3'.")
    faults = build(Faults, spec) if isinstance(spec, str) else spec
    return None if faults is None or faults == Faults() else faults
