"""Runs kernels that have no agent: the measures', the comparator's and the checks'.

`with_loss` binds any such kernel to a loss. `evaluate` gives a loss of h·x at predictions, and
`sample_values` and `sample_gradients` give any objective at models. None adds the regularisers.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats, Ints
from saddlenet._kernels.compiler.cache import outer
from saddlenet._kernels.compiler.emit import (
    Builder,
    Context,
    Kind,
    Signature,
    Value,
    Values,
    intrinsic,
)
from saddlenet._kernels.compiler.entry import entry_point, open_view
from saddlenet._kernels.compiler.layout import Layout, Slot
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.seat.places import component_view
from saddlenet._losses import Loss, Objective
from saddlenet._losses.base import PlainLoss

Kernel = Callable[..., Any]
_BULK = "f8[:, ::1], i8[::1], f8[:, ::1], f8[::1], f8[:, ::1]"
_DENSE_NUMBERS = 1_000_000  # of sparse features are written out at a time


def with_loss(kernel: Kernel, loss: Objective, arguments: str, **rows: int) -> Kernel:
    """`kernel(table, *arguments)` bound to a loss, which it opens with `open_view(table, 0, 0)`.

    Each of `rows` names a function like `rows_of` in the kernel, with the length of its rows.
    """
    if not loss.compiled:
        plain = {"open_view": lambda *_: PlainLoss(loss)} | dict.fromkeys(rows, np.asarray)
        function = FunctionType(kernel.__code__, kernel.__globals__ | plain)
        return functools.partial(np.errstate(all="ignore")(function), 0)
    layout = Layout.of_values(loss.parameters, loss.name)
    kind: type = type(loss)
    compiled = _compile(kernel, kind, layout, arguments, **rows)
    parameters = layout.pack(loss.parameters)
    table = np.array([parameters.ctypes.data], dtype=np.int64)

    def call(*values: object, _alive: object = parameters) -> Any:
        return compiled(table.ctypes.data, *values)

    return call


@functools.cache
def _compile(kernel: Kernel, kind: type, layout: Layout, arguments: str, **rows: int) -> Any:
    bound = {name: _as_matrix(length) for name, length in rows.items()}
    view = component_view("loss", Slot.LOSS, kind, layout)
    return entry_point(kernel, view, f"(i8, {arguments})", kind, key=list(rows.items()), **bound)


def rows_of(array: Floats) -> Any:
    """Stands for a C-ordered array seen as rows of p, in a kernel that `with_rows` compiles."""
    raise NotImplementedError


_models_of = rows_of


def _as_matrix(length: int) -> Any:
    @intrinsic
    def as_matrix(typing: Context, array: Kind) -> tuple[Signature, Callable[..., Value]]:
        def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
            data = context.make_array(array)(context, builder, values[0]).data
            return signature.return_type.borrowed(builder, data)

        return Matrix(0, length)(array), emit

    return as_matrix


@functools.cache
def with_rows(kernel: Kernel, dimension: int) -> Any:
    """`kernel` compiled for one p, so that it can hold rows in registers."""
    return outer(kernel, dimension, rows_of=_as_matrix(dimension))


def evaluate(loss: Objective, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The values, slopes and curvatures of a loss of h·x, at predictions z."""
    assert isinstance(loss, Loss)
    out = np.empty((3, len(z)))
    with_loss(_derivatives, loss, "f8[::1], f8[::1], f8[:, ::1]")(_own(z), _own(y), out)
    return out[0], out[1], out[2]


def sample_values(
    loss: Objective, models: Floats, which: Ints, features: Any, targets: Floats
) -> Floats:
    """Each sample's value at the model `which` names for it. Features may be sparse."""
    return _in_bulk(_values, 1, loss, models, which, features, targets)[:, 0]


def sample_gradients(
    loss: Objective, models: Floats, which: Ints, features: Any, targets: Floats
) -> Floats:
    """Each sample's gradient at the model `which` names for it, one to a row."""
    return _in_bulk(_gradients, models.shape[1], loss, models, which, features, targets)


def _in_bulk(
    kernel: Kernel,
    width: int,
    loss: Objective,
    models: Floats,
    which: Ints,
    features: Any,
    targets: Floats,
) -> Floats:
    columns, out = features.shape[1], np.empty((len(targets), width))
    bound = with_loss(kernel, loss, _BULK, rows_of=columns, _models_of=models.shape[1])
    models, which, targets = _own(models), np.require(which, np.int64, ["C", "W"]), _own(targets)
    size = max(1, _DENSE_NUMBERS // columns)
    for rows in (slice(start, start + size) for start in range(0, len(targets), size)):
        dense = features[rows] if isinstance(features, np.ndarray) else features[rows].toarray()
        try:
            bound(models, which[rows], _own(dense), targets[rows], out[rows])
        except IndexError as error:
            raise InputError(f"{loss.name} reads past the end of an array: {error}.") from error
    return out


def _own(array: Floats) -> Floats:
    return np.require(array, np.float64, ["C", "W"])


def _derivatives(table: int, z: Floats, y: Floats, out: Floats) -> None:
    loss = open_view(table, 0, 0)
    for sample in range(len(z)):
        out[0, sample] = loss.value(z[sample], y[sample])
        out[1, sample] = loss.slope(z[sample], y[sample])
        out[2, sample] = loss.curvature(z[sample], y[sample])


def _values(table: int, models: Floats, which: Ints, rows: Floats, y: Floats, out: Floats) -> None:
    loss, x, features = open_view(table, 0, 0), _models_of(models), rows_of(rows)
    for sample in range(len(y)):
        out[sample, 0] = loss.value_at(x[which[sample]], features[sample], y[sample])


def _gradients(
    table: int, models: Floats, which: Ints, rows: Floats, y: Floats, out: Floats
) -> None:
    loss, x, features = open_view(table, 0, 0), _models_of(models), rows_of(rows)
    gradients = _models_of(out)
    for sample in range(len(y)):
        gradients[sample] = loss.gradient(x[which[sample]], features[sample], y[sample])
