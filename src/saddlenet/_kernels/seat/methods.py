"""The methods of `me` and of `me.random`. Compiled and plain seats share them.

A draw is a function of the seed, the agent's number in the network, the round, and how many draws
came before it in this step. So it needs no state, and threads, ranks and resuming change nothing.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.linalg import random
from saddlenet._kernels.linalg.random import Key, subkey

BEYOND_VALUES = ("samples", "loss", "gradient")  # what a method with `values_only` cannot see
F = TypeVar("F", bound=Callable[..., Any])


def lowered(function: F) -> F:
    """Mark a function whose body is for plain Python, since the compiler has its own version."""
    function.lowered = True  # type: ignore[attr-defined]
    return function


def gradient(me: Any, x: Floats) -> Floats:
    """The gradient at x of this round's loss, summed over the agent's samples."""
    total: Floats = me.count * me.ridge * x if me.regularised else np.zeros_like(x)
    for sample in me.samples:
        features = sample.features
        total = total + me.loss.slope(features @ x, sample.target) * features
    return total


def loss_at(me: Any, x: Floats) -> float:
    """The value at x of this round's loss, summed over the agent's samples."""
    total = 0.5 * me.count * (me.ridge @ (x * x)) if me.regularised else 0.0
    for sample in me._samples:
        total += me._loss.value(sample.features @ x, sample.target)
    return float(total)


def project(me: Any, v: Floats) -> Floats:
    projected: Floats = me.domain.project(v)
    return projected


def ranking(me: Any) -> Any:
    return me._ranking


def number_ranking(me: Any) -> Any:
    return me._number_ranking


def escaped(play: Floats, limit: float) -> bool:
    """The one test of divergence. NaN fails it too, and a limit of 0 switches it off."""
    return limit > 0.0 and not play @ play <= limit * limit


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
