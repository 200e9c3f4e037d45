"""What liars put in place of their messages. Among themselves they tell the truth."""

from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._engine.faults import LIE_SIZES, Faults
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.linalg.random import Key, normal, seed_key, subkey

_NOISE, _DIRECTION = 12, 13  # keep these draws apart from the others under one seed


class Lies:
    def __init__(
        self, faults: Faults, seed: int, lies: Any, ends: tuple[Any, Any], numbers: int
    ) -> None:
        """`lies` marks the liars among all agents. `ends` are each link's sender and receiver."""
        senders, receivers = ends
        self._kind, self._size = faults.lie, faults.lie_size or LIE_SIZES[faults.lie]
        self._links = np.flatnonzero(lies[senders] & ~lies[receivers])
        self._senders = senders[self._links].astype(np.int64)
        self._key, self._noise = seed_key(seed, _NOISE), np.zeros((len(self._links), numbers))
        # All liars drift the same way, so that their pulls add up.
        self._direction = np.random.default_rng([seed, _DIRECTION]).choice([-1.0, 1.0], numbers)

    def tell(self, tick: int, messages: Floats) -> None:
        """Change the messages, which have a row for each link."""
        if self._kind == "flip":
            messages[self._links] *= -self._size
        elif self._kind == "huge":
            messages[self._links] = self._size
        elif self._kind == "drift":
            messages[self._links] += self._size * self._direction
        else:
            compiled(_draw)(self._key, tick, self._senders, self._noise)
            messages[self._links] += self._size * self._noise


def _draw(key: Key, tick: int, senders: Ints, noise: Floats) -> None:
    for row in range(len(senders)):
        own = subkey(subkey(key, senders[row]), tick)
        for entry in range(noise.shape[1]):
            noise[row, entry] = normal(own, entry)
