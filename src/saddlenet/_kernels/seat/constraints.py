"""`me.constraints` in compiled code. Each of them asks every kind in turn whether it is its own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.emit import DOUBLE, INT64, Value
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.indexing import Matrix
from saddlenet._kernels.compiler.layout import ConstraintKind, Slot
from saddlenet._kernels.compiler.views import Frame, Member, Members, View, each, nested, view
from saddlenet._kernels.seat import places
from saddlenet._kernels.seat.constraint_layout import EACH, KIND, PLACE, SKIPPED
from saddlenet._kernels.seat.members import fields_of, methods_of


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
