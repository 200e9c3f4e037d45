"""`me.constraints` in compiled code.

A run's constraints are one array of numbers, which begins with the rounds skipped. Each constraint
then has its kind and the place of its parameters. Those come last, and an array of two axes is
among them as the place of its rows. A constraint asks every kind in turn whether it is its own.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains.constraints import Constraint, Constraints, is_placed
from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT64,
    Value,
)
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.layout import ConstraintKind, Layout, Part, Slot
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.compiler.views import Frame, Member, Members, View, each, nested, view
from saddlenet._kernels.seat import places
from saddlenet._kernels.seat.places import fields_of, methods_of

SKIPPED, KIND, PLACE, EACH = 0, 1, 2, 2  # the last is how many numbers each has there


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
    members = {"value": _value, "gradient": _gradient, "_chain": nested(chain), **state}
    item = view("constraint", digest(chain.name, key, _value, _gradient), members)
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
        return view("constraint", "none", {"value": _no_value, "gradient": _no_gradient})
    kind, rest = kinds[index], _chain(kinds, index + 1)
    own = _parameters(kind)
    calls = (_placed_value, _placed_gradient) if kind.placed else (_fixed_value, _fixed_gradient)
    members: Members = {
        "value": calls[0],
        "gradient": calls[1],
        "own": nested(own),
        "rest": nested(rest),
        "mine": Member(
            types.boolean, lambda f: f.builder.icmp_signed("==", _own(f, KIND), INT64(index))
        ),
        "agent": Member(types.int64, places.agent_number),
        "round": Member(types.int64, lambda f: f.builder.add(f.round, _whole(f, INT64(SKIPPED)))),
    }
    return view("constraint", digest(own.name, rest.name, index, calls), members)


def _parameters(kind: ConstraintKind) -> View:
    members = fields_of(kind.layout, lambda f: f.pointer(Slot.CONSTRAINTS, _own(f, PLACE)))
    for name, columns in kind.tables:
        start: Any = members[name]
        members[name] = rows_at(columns, functools.partial(_rows_from, start.get))
    functions = methods_of(kind.own_class)
    return view("self", digest(list(functions.items()), repr(kind)), functions | members)


def _rows_from(start: Callable[[Frame], Value], frame: Frame) -> Value:
    return frame.pointer(Slot.CONSTRAINTS, start(frame))


def _value(constraint: Any, x: Floats) -> Any:
    return constraint._chain.value(x)


def _gradient(constraint: Any, x: Floats) -> Any:
    return constraint._chain.gradient(x)


def _fixed_value(kind: Any, x: Floats) -> Any:
    return kind.own.value(x) if kind.mine else kind.rest.value(x)


def _fixed_gradient(kind: Any, x: Floats) -> Any:
    return kind.own.gradient(x) if kind.mine else kind.rest.gradient(x)


def _placed_value(kind: Any, x: Floats) -> Any:
    return kind.own.value(x, kind.agent, kind.round) if kind.mine else kind.rest.value(x)


def _placed_gradient(kind: Any, x: Floats) -> Any:
    return kind.own.gradient(x, kind.agent, kind.round) if kind.mine else kind.rest.gradient(x)


def _no_value(kind: Any, x: Floats) -> float:
    return 0.0


def _no_gradient(kind: Any, x: Floats) -> Floats:
    return np.zeros_like(x)
