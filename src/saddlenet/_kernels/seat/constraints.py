"""Constraints in compiled code: on the seat, and away from any agent for the measures.

A run's constraints are one array of numbers, which begins with the rounds skipped. Each constraint
then has its kind and the place of its parameters. Those come last, and an array of two axes is
among them as the place of its rows. A constraint asks every kind in turn whether it is its own.
"""

import functools
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from saddlenet._base.errors import InputError
from saddlenet._base.types import Bools, Floats, Ints
from saddlenet._domains.constraints import Constraint, Constraints, is_placed, plain_calls
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Value,
)
from saddlenet._kernels.compiler.entry import entry_point, open_view
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.layout import ConstraintKind, Layout, Part, Slot
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.compiler.views import Frame, Member, Members, View, each, nested, view
from saddlenet._kernels.seat import places
from saddlenet._kernels.seat.places import fields_of, methods_of

SKIPPED, KIND, PLACE, EACH = 0, 1, 2, 2  # the last is how many numbers each has there


_ASKING: Members = {
    "value": lambda constraint, x: constraint._chain.value(x),
    "gradient": lambda constraint, x: constraint._chain.gradient(x),
}
# The methods of a kind in the chain, and of its end.
_FIXED: Members = {
    "value": lambda c, x: c.own.value(x) if c.mine else c.rest.value(x),
    "gradient": lambda c, x: c.own.gradient(x) if c.mine else c.rest.gradient(x),
}
_PLACED: Members = {
    "value": lambda c, x: c.own.value(x, c.agent, c.round) if c.mine else c.rest.value(x),
    "gradient": lambda c, x: c.own.gradient(x, c.agent, c.round) if c.mine else c.rest.gradient(x),
}
_NONE: Members = {"value": lambda c, x: 0.0, "gradient": lambda c, x: np.zeros_like(x)}


class PackedConstraints(NamedTuple):
    kinds: tuple[ConstraintKind, ...]
    numbers: Floats


@functools.lru_cache(4)
def pack_constraints(constraints: Constraints) -> PackedConstraints:
    kinds: dict[ConstraintKind, int] = {}
    pieces = [np.zeros(1 + EACH * len(constraints.each))]
    head, size = pieces[0], len(pieces[0])
    head[SKIPPED] = constraints.skipped
    for item, constraint in enumerate(constraints.each):
        kind, values = _kind_of(constraint)
        for name, _ in kind.tables:
            pieces.append(values[name].ravel())
            values[name], size = size, size + pieces[-1].size
        head[KIND + EACH * item] = kinds.setdefault(kind, len(kinds))
        head[PLACE + EACH * item] = size
        pieces.append(kind.layout.pack(values))
        size += pieces[-1].size
    return PackedConstraints(tuple(kinds), np.concatenate(pieces))


def _kind_of(constraint: Constraint) -> tuple[ConstraintKind, dict[str, Any]]:
    values = constraint.parameters
    del values["each_round"]
    arrays = [name for name in values if isinstance(values[name], tuple | list | np.ndarray)]
    plain = Layout.of_values({k: v for k, v in values.items() if k not in arrays}, "")
    parts, tables = list(plain.parts), []
    for name in arrays:
        array = values[name] = np.asarray(values[name], np.float64)
        if array.ndim not in (1, 2) or not array.size:
            raise InputError(
                f"{constraint.name}: {name} has shape {array.shape}, but compiled code takes "
                "arrays of one or two axes. Reshape it, or give the class compiled = False."
            )
        parts.append(Part(name, array.shape if array.ndim == 1 else (), whole=True))
        tables += [(name, array.shape[1])] if array.ndim == 2 else []
    layout = Layout(tuple(parts), plain.flags)
    return ConstraintKind(type(constraint), layout, tuple(tables), is_placed(constraint)), values


def each_constraint(
    kinds: tuple[ConstraintKind, ...], count: int, state: Members, key: str = ""
) -> Member:
    """An attribute to loop over. Its items have `value(x)`, `gradient(x)` and `state`."""
    chain = _chain(kinds, 0)
    members = {**_ASKING, "_chain": nested(chain), **state}
    item = view("constraint", digest(chain.name, key, list(_ASKING.values())), members)
    return each(item, lambda frame: (INT64(0), INT64(count)))


def rows_at(columns: int, place: Callable[[Frame], Value]) -> Member:
    kind = Matrix(0, columns)
    return Member(kind, lambda frame: kind.borrowed(frame.builder, place(frame)))


def _whole(frame: Frame, at: Value) -> Value:
    return frame.builder.fptosi(frame.read(Slot.CONSTRAINTS, at, DOUBLE), INT64)


def _own(frame: Frame, what: int) -> Value:
    return _whole(frame, frame.builder.add(frame.builder.mul(frame.item, INT64(EACH)), INT64(what)))


@functools.cache
def _chain(kinds: tuple[ConstraintKind, ...], index: int) -> View:
    if index == len(kinds):
        return view("constraint", "none", _NONE)
    kind, rest = kinds[index], _chain(kinds, index + 1)
    own = _parameters(kind)
    calls = _PLACED if kind.placed else _FIXED
    members: Members = {
        **calls,
        "own": nested(own),
        "rest": nested(rest),
        "mine": Member(
            types.boolean, lambda f: f.builder.icmp_signed("==", _own(f, KIND), INT64(index))
        ),
        "agent": Member(types.int64, places.agent_number),
        "round": Member(types.int64, lambda f: f.builder.add(f.round, _whole(f, INT64(SKIPPED)))),
    }
    return view("constraint", digest(own.name, rest.name, index, list(calls.values())), members)


def _parameters(kind: ConstraintKind) -> View:
    members = fields_of(kind.layout, lambda f: f.pointer(Slot.CONSTRAINTS, _own(f, PLACE)))
    for name, columns in kind.tables:
        start: Any = members[name]
        members[name] = rows_at(columns, functools.partial(_rows_from, start.get))
    functions = methods_of(kind.own_class)
    return view("self", digest(list(functions.items()), repr(kind)), functions | members)


def _rows_from(start: Callable[[Frame], Value], frame: Frame) -> Value:
    return frame.pointer(Slot.CONSTRAINTS, start(frame))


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


def _at_plays(
    table: int, first: int, stop: int, agents: Ints, worst: Bools, values: Floats
) -> None:
    for r in range(stop - first):
        for a in range(len(agents)):
            at = open_view(table, agents[a], first + r + 1)
            x = at.points[r * len(agents) + a]
            for k, constraint in enumerate(at.constraints):
                values[r, a, k] = constraint.value(x)


def _at_point(
    table: int, first: int, stop: int, agents: Ints, worst: Bools, values: Floats
) -> None:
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
