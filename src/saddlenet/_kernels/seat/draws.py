"""The methods of `me.random`. Compiled and plain seats share them.

A draw is a function of the seed, the agent's number in the network, the round, and how many draws
came before it in this step. So it needs no state, and threads, ranks and resuming change nothing.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.linalg import random
from saddlenet._kernels.linalg.random import Key, subkey

IN_SEND, IN_COMBINE = 0.0, 2.0**40  # where each step's count of draws begins
_PURPOSE = np.uint64(0xD1B54A32D192ED03)  # sets these apart from the data and faults of a seed


def _next_key(source: Any) -> Key:
    source._drawn += 1.0
    key = subkey(subkey(subkey(_PURPOSE, source._seed), source._agent), source._round)
    return subkey(subkey(key, source._exchange), int(source._drawn))


def _draws_from(law: Callable[[Key, int], float]) -> dict[str, Callable[[Any], Any]]:
    def number(source: Any) -> float:
        return law(_next_key(source), 0)

    def vector(source: Any) -> Floats:
        key, out = _next_key(source), source._row
        for k in range(source._dimension):
            out[0, k] = law(key, k)
        drawn: Floats = out[0]
        return drawn

    return {law.__name__: number, f"{law.__name__}_vector": vector}


def sphere(source: Any) -> Floats:
    direction: Floats = source.normal_vector()
    return direction / math.sqrt(direction @ direction)


METHODS = _draws_from(random.uniform) | _draws_from(random.normal) | _draws_from(random.laplace)
METHODS["sphere"] = sphere
