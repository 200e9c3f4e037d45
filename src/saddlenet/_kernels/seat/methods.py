"""The methods of `me` and of `me.random`. Compiled and plain seats share them.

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

BEYOND_VALUES = ("samples", "loss", "gradient")  # what a method with `values_only` cannot see
Seat = Any  # `me` or `me.random`, whose attributes no static type describes


def gradient(me: Seat, x: Floats) -> Floats:
    """The gradient at x of this round's loss, summed over the agent's samples."""
    total: Floats = me.count * me.ridge * x if me.regularised else np.zeros_like(me.x)
    total = plus_subgradient(me, total, x)
    for sample in me.samples:
        total = me.loss.plus_gradient(total, x, sample.features, sample.target)
    return total


def plus_subgradient(me: Seat, total: Floats, x: Floats) -> Floats:
    """With the L1 term's subgradient, unless the algorithm meets that term through `prox`."""
    if me._shrinks and not me._proximal:
        total = total + me.count * me._lasso * np.sign(x)
    return total


def loss_at(me: Seat, x: Floats) -> float:
    """The value at x of this round's loss, summed over the agent's samples."""
    total = 0.5 * me.count * (me.ridge @ (x * x)) if me.regularised else 0.0
    if me._shrinks:
        total += me.count * (me._lasso @ np.abs(x))
    for sample in me._samples:
        total += me._loss.value_at(x, sample.features, sample.target)
    return float(total)


def project(me: Seat, v: Floats) -> Floats:
    projected: Floats = me.domain.project(v)
    return projected


def prox(me: Seat, v: Floats, step: float) -> Floats:
    """The x in X that minimises ½‖x − v‖² + step · (this round's L1 term)."""
    return prox_for(me, v, step * me.count)


def prox_for(me: Seat, v: Floats, weight: float) -> Floats:
    """The same for `weight` times one sample's L1 term."""
    if me._shrinks and me._proximal:
        shrunk: Floats = me.domain.prox(v, weight * me._lasso)
        return shrunk
    return project(me, v)


def linear_minimiser(me: Seat, g: Floats) -> Floats:
    """A point of X at which g·x is least."""
    vertex: Floats = me.domain.linear_minimiser(g)
    return vertex


ON_ME: dict[str, Callable[..., object]] = {
    method.__name__: method for method in (gradient, loss_at, project, prox, linear_minimiser)
}


def escaped(play: Floats, limit: float) -> bool:
    """The one test of divergence. NaN fails it too, and a limit of 0 switches it off."""
    return limit > 0.0 and not play @ play <= limit * limit


IN_SEND, IN_COMBINE = 0.0, 2.0**40  # where each step's count of draws begins
_PURPOSE = np.uint64(0xD1B54A32D192ED03)  # sets these apart from the data and faults of a seed


def _next_key(source: Seat) -> Key:
    source._drawn += 1.0
    key = subkey(subkey(subkey(_PURPOSE, source._seed), source._agent), source._round)
    return subkey(subkey(key, source._exchange), int(source._drawn))


def _draws_from(law: Callable[[Key, int], float]) -> dict[str, Callable[[Seat], object]]:
    def number(source: Seat) -> float:
        return law(_next_key(source), 0)

    def vector(source: Seat) -> Floats:
        key, out = _next_key(source), source._row
        for k in range(source._dimension):
            out[0, k] = law(key, k)
        drawn: Floats = out[0]
        return drawn

    return {law.__name__: number, f"{law.__name__}_vector": vector}


def sphere(source: Seat) -> Floats:
    direction: Floats = source.normal_vector()
    return direction / math.sqrt(direction @ direction)


DRAWS = _draws_from(random.uniform) | _draws_from(random.normal) | _draws_from(random.laplace)
DRAWS["sphere"] = sphere
