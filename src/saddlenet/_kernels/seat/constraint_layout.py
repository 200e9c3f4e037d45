"""A run's constraints as one array of numbers, and what is fixed about them when code compiles.

The array begins with the rounds skipped. Each constraint then has its kind and the place of its
parameters. Those come last, and an array of two axes is among them as the place of its rows.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains.constraints import Constraint, Constraints, is_placed
from saddlenet._kernels.compiler.layout import ConstraintKind, Layout, Part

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
    plain = Layout.of_values({k: v for k, v in values.items() if k not in arrays}, 0, "")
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
