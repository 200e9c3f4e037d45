"""Evaluates constraints away from any agent: for the violation, and for the comparator."""

import functools
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._domains.constraints import Constraints, plain_calls
from saddlenet._kernels.compiler.emit import (
    INT64,
)
from saddlenet._kernels.compiler.entry import entry_point, open_view
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.layout import ConstraintKind, Slot
from saddlenet._kernels.compiler.views import Members, view
from saddlenet._kernels.seat.constraints import each_constraint, pack_constraints, rows_at

_POINTS, _GRADIENTS = Slot.PLAYS, Slot.FEATURES  # here they hold the kernels' vectors
_ARGUMENTS = "(i8, i8, i8, i8[::1], b1[::1], f8[:, :, ::1])"


def values_at(constraints: Constraints, agents: Ints, first: int, plays: Floats) -> Floats:
    """Each c(x_it), (rounds, agents, constraints), for plays from round `first` + 1 on."""
    values = np.zeros((*plays.shape[:2], len(constraints.each)))
    _call(_at_plays, constraints, agents, first, first + len(plays), plays, values, np.zeros(0))
    return values


def averages_at(
    constraints: Constraints, agents: Ints, first: int, stop: int, x: Floats
) -> tuple[Floats, Floats]:
    """Each agent's constraints at x, and their gradients, as means over the rounds.

    A constraint that must hold in each round gives its worst round instead.
    """
    values = np.zeros((1, len(agents), len(constraints.each)))
    gradients = np.zeros((*values.shape[1:], len(x)))
    stop = stop if constraints.changing else first + 1
    _call(_at_point, constraints, agents, first, stop, x, values, gradients)
    return values[0], gradients


def _at_plays(table: int, first: int, stop: int, agents: Ints, worst: Any, values: Floats) -> None:
    for r in range(stop - first):
        for a in range(len(agents)):
            at = open_view(table, agents[a], first + r + 1)
            x = at.points[r * len(agents) + a]
            for k, constraint in enumerate(at.constraints):
                values[r, a, k] = constraint.value(x)


def _at_point(table: int, first: int, stop: int, agents: Ints, worst: Any, values: Floats) -> None:
    share = 1.0 / (stop - first)
    for r in range(first, stop):
        for a in range(len(agents)):
            at = open_view(table, agents[a], r + 1)
            x = at.points[0]
            for k, constraint in enumerate(at.constraints):
                value, row = constraint.value(x), a * len(worst) + k
                if not worst[k]:
                    values[0, a, k] += share * value
                    at.gradients[row] = at.gradients[row] + share * constraint.gradient(x)
                elif r == first or value > values[0, a, k]:
                    values[0, a, k] = value
                    at.gradients[row] = constraint.gradient(x)


def _call(
    kernel: Callable[..., None],
    constraints: Constraints,
    agents: Ints,
    first: int,
    stop: int,
    points: Floats,
    values: Floats,
    gradients: Floats,
) -> None:
    p = constraints.dimension
    points, gradients = np.array(points, np.float64).reshape(-1, p), gradients.reshape(-1, p)
    worst = np.array([constraint.each_round for constraint in constraints.each])
    arguments = first, stop, np.array(agents, np.int64), worst, values
    if not constraints.compiled:

        def opened(_: int, agent: int, round_: int) -> SimpleNamespace:
            own = [SimpleNamespace(**calls) for calls in plain_calls(constraints, agent, round_)]
            return SimpleNamespace(points=points, gradients=gradients, constraints=own)

        with np.errstate(all="ignore"):
            FunctionType(kernel.__code__, kernel.__globals__ | {"open_view": opened})(0, *arguments)
        return
    kinds, numbers = pack_constraints(constraints)
    table = np.zeros(len(Slot), np.int64)
    for slot, array in ((Slot.CONSTRAINTS, numbers), (_POINTS, points), (_GRADIENTS, gradients)):
        table[slot] = array.ctypes.data
    _compiled(kernel, kinds, len(worst), p)(table.ctypes.data, *arguments)


@functools.cache
def _compiled(
    kernel: Callable[..., None], kinds: tuple[ConstraintKind, ...], count: int, dimension: int
) -> Any:
    every = each_constraint(kinds, count, {})
    members: Members = {
        "constraints": every,
        "points": rows_at(dimension, lambda frame: frame.pointer(_POINTS, INT64(0))),
        "gradients": rows_at(dimension, lambda frame: frame.pointer(_GRADIENTS, INT64(0))),
    }
    opened = view("constraints", digest(every.kind.name, count, dimension), members)
    return entry_point(kernel, opened, _ARGUMENTS, *(kind.own_class for kind in kinds))
