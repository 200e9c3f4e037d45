"""Runs kernels that have no agent: the measures' and the comparator's."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import outer
from saddlenet._kernels.compiler.emit import intrinsic
from saddlenet._kernels.compiler.entry import entry_point, open_view
from saddlenet._kernels.compiler.layout import Layout
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.seat.seat import loss_view
from saddlenet._losses import Loss


def with_loss(kernel: Callable[..., Any], loss: Loss, arguments: str) -> Callable[..., Any]:
    """`kernel(table, *arguments)` bound to a loss, which it opens with `open_view(table, 0, 0)`."""
    if not loss.compiled:
        scope = kernel.__globals__ | {"open_view": lambda *_: loss}
        return functools.partial(FunctionType(kernel.__code__, scope), 0)
    layout = Layout.of_values(loss.parameters, 0, loss.name)
    kind: type = type(loss)
    compiled = _compile(kernel, kind, layout, arguments)
    parameters = layout.pack(loss.parameters)
    table = np.array([parameters.ctypes.data], dtype=np.int64)

    def call(*values: Any, _alive: object = parameters) -> Any:
        return compiled(table.ctypes.data, *values)

    return call


@functools.cache
def _compile(kernel: Callable[..., Any], kind: type, layout: Layout, arguments: str) -> Any:
    return entry_point(kernel, loss_view(kind, layout), f"(i8, {arguments})", kind)


def rows_of(array: Floats) -> Any:
    """Stands for a C-ordered array seen as rows of p, in a kernel that `with_rows` compiles."""
    raise NotImplementedError


@functools.cache
def with_rows(kernel: Callable[..., Any], dimension: int) -> Any:
    """`kernel` compiled for one p, so that it can hold rows in registers."""

    @intrinsic
    def as_matrix(typing: Any, array: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(array)(context, builder, values[0]).data
            return signature.return_type.borrowed(builder, data)

        return Matrix(0, dimension)(array), emit

    return outer(kernel, dimension, rows_of=as_matrix)


def _derivatives(table: int, z: Floats, y: Floats, out: Floats) -> None:
    loss = open_view(table, 0, 0)
    for sample in range(len(z)):
        out[0, sample] = loss.value(z[sample], y[sample])
        out[1, sample] = loss.slope(z[sample], y[sample])
        out[2, sample] = loss.curvature(z[sample], y[sample])


def evaluate(loss: Loss, z: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The values, slopes and curvatures at predictions z, without the L2 term."""
    out = np.empty((3, len(z)))
    z, y = (np.require(array, np.float64, ["C", "W"]) for array in (z, y))
    with_loss(_derivatives, loss, "f8[::1], f8[::1], f8[:, ::1]")(z, y, out)
    return out[0], out[1], out[2]
