"""A layout's fields and a class's methods, as the members of a view."""

import inspect
from collections.abc import Callable
from types import FunctionType

from llvmlite import ir
from numba.core import types

from saddlenet._base.specs import Component
from saddlenet._kernels.compiler.emit import INT64, Value
from saddlenet._kernels.compiler.indexing import Matrix
from saddlenet._kernels.compiler.layout import Layout, Part
from saddlenet._kernels.compiler.vectors import Vector
from saddlenet._kernels.compiler.views import Frame, Member, Members
from saddlenet._kernels.linalg.triangles import Symmetric
from saddlenet._kernels.seat import places

Locate = Callable[[Frame], Value]


def fields_of(layout: Layout, locate: Locate, writable: bool = False) -> Members:
    def member(part: Part) -> Member:
        def place(frame: Frame) -> Value:
            return frame.builder.gep(locate(frame), [places.offset(frame, layout, part)])

        store = place if writable else None
        if len(part.shape) == 2:
            kind = Symmetric(part.side, part.shape[1]) if part.side else Matrix(*part.shape)
            copies = store if part.side else None
            return Member(kind, lambda f: kind.borrowed(f.builder, place(f)), copies)
        if part.shape:
            vector = Vector(part.shape[0])
            return Member(
                vector, lambda f: vector.load(f.context, f.builder, place(f), writable), store
            )
        if part.whole:
            return Member(types.int64, lambda f: f.builder.fptosi(f.builder.load(place(f)), INT64))
        return Member(types.float64, lambda f: f.builder.load(place(f)), store)

    members: Members = {part.name: member(part) for part in layout.parts + layout.absent}
    return members | {name: flag(value) for name, value in layout.flags}


def flag(value: bool) -> Member:
    return Member(types.boolean, lambda frame: ir.IntType(1)(value), flag=value)


def methods_of(kind: type) -> Members:
    return {
        name: value
        for name, value in inspect.getmembers(kind)
        if isinstance(value, FunctionType) and not hasattr(Component, name)
    }
