"""An entry point: a kernel that Python calls, and that opens views on a table of addresses.

Compiling one is announced, since it takes seconds, and Numba's errors become a few readable lines.
The intrinsics at the end let a kernel's threads meet.
"""

import linecache
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, event, types

from saddlenet._base.errors import InputError
from saddlenet._kernels.compiler.cache import outer, prepare_for
from saddlenet._kernels.compiler.emit import (
    INT32,
    INT64,
    Builder,
    Context,
    Kind,
    Op,
    Signature,
    Value,
    Values,
    intrinsic,
)
from saddlenet._kernels.compiler.fingerprint import UNSURE
from saddlenet._kernels.compiler.layout import Slot
from saddlenet._kernels.compiler.pool import pool_of
from saddlenet._kernels.compiler.views import MISTAKE, REFUSALS, View


def open_view(table: int, agent: int, round_: int) -> Any:
    """Stands, in an entry point's source, for the view that `entry_point` binds."""
    raise NotImplementedError


def entry_point(
    function: Callable[..., Any],
    kind: View,
    arguments: str,
    *owners: type,
    what: str = "",
    key: object = None,
    **bound: object,
) -> Any:
    """`function` as machine code, from the disk where it has been compiled before.

    `what` names it in the notice that it is being compiled, and `bound` are globals for it.
    `key` is whatever those depend on that a digest of them does not show.
    """

    @intrinsic
    def opener(typing: Context, table: Kind, agent: Kind, round_: Kind) -> tuple[Signature, Op]:
        def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
            start = _cell(builder, values[0]) if values[0].type == INT64 else values[0]
            words = [start, *values[1:], INT64(0), pool_of(builder)]
            return cgutils.make_anonymous_struct(builder, words)

        return kind(table, types.int64, types.int64), emit

    prepare_for(owners)
    dispatcher = outer(function, kind.name, key, open_view=opener, **bound)
    try:
        with announced(what, dispatcher):
            return dispatcher.compile(arguments)
    except REFUSALS as error:
        owner = " with ".join(each.__name__ for each in owners)
        raise InputError(_explain(str(error), owner)) from None


def _explain(report: str, owner: str) -> str:
    lines = [line.strip() for line in re.sub(r"\x1b\[[0-9;]*m", "", report).splitlines()]
    lines = [line for line in lines if line and not line.startswith(("Failed in", "- Resolution"))]
    if ours := next((line for line in lines if MISTAKE in line), None):
        cause = ours.partition(MISTAKE)[2]
    elif call := next((line for line in reversed(lines) if line.startswith(">>>")), None):
        cause = f"Compiled code cannot do {re.sub(r'.(unsure_)?[0-9a-f]{20}.', '', call[4:])}."
    elif "'InRegisters'" in report or "'InMemory'" in report:
        cause = "It gives a vector to a function that needs an array: pass np.asarray(v)."
    else:
        cause = lines[0]
    where = ""
    for file, line in re.findall(r"^During: .* at (.+\.py) \((\d+)\)$", "\n".join(lines), re.M):
        source = linecache.getline(file, int(line)).strip()
        if source and not Path(file).is_relative_to(Path(__file__).parents[2]):
            where = f"\n  at {file}:{line}: {source}"
            break
    return (
        f"Could not compile {owner}. {cause}{where}\n"
        "docs/extending.md lists what compiled code can use. To run the class as plain Python, "
        "give it `compiled = False`."
    )


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self, text: str) -> None:
        self.text = text

    def on_start(self, _: Any) -> None:
        # A program that has taken standard error for itself is left in peace.
        out = sys.stderr
        if (
            self.text
            and out
            and (out is sys.__stderr__ or out.isatty() or "ipykernel" in sys.modules)
        ):
            print(self.text, file=out, flush=True)
        self.text = ""

    def on_end(self, _: Any) -> None:
        pass


def announced(what: str, dispatcher: Any) -> Any:
    """A context in which compiling says so once. A load from the cache does not, nor no `what`."""
    text = f"Compiling {what}."
    if dispatcher.stats.cache_path:
        text += " Later runs will not need to."
    elif UNSURE in dispatcher.__name__:
        text += " Every run will, since it calls something other than plain functions."
    return event.install_listener("numba:compile", _Notice(what and text))


@intrinsic
def on_stack(typing: Context, address: Kind) -> tuple[Signature, Op]:
    """A copy of the table. LLVM knows that no store changes it, and lifts its uses out of loops."""

    def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        copy = cgutils.alloca_once(builder, INT64, len(Slot))
        for slot in map(INT64, range(len(Slot))):
            entry = builder.load(builder.gep(_cell(builder, values[0]), [slot]))
            builder.store(entry, builder.gep(copy, [slot]))
        return copy

    return types.CPointer(types.int64)(types.int64), emit


def _cell(builder: Builder, address: Value) -> Value:
    return builder.inttoptr(address, INT64.as_pointer())


def _atomic(operation: str) -> Callable[[int, int], int]:
    """Combines a number with the one at an address, and returns what was there."""

    def typer(typing: Context, address: Kind, number: Kind) -> tuple[Signature, Op]:
        def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
            return builder.atomic_rmw(operation, _cell(builder, values[0]), values[1], "acq_rel")

        return types.int64(types.int64, types.int64), emit

    typer.__name__ = f"atomic_{operation}"
    return cast(Callable[[int, int], int], intrinsic(typer))


atomic_add, atomic_lower = _atomic("add"), _atomic("min")


@intrinsic
def atomic_load(typing: Context, address: Kind) -> tuple[Signature, Op]:
    def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        return builder.load_atomic(_cell(builder, values[0]), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def yield_core(typing: Context) -> tuple[Signature, Op]:
    def emit(context: Context, builder: Builder, signature: Signature, values: Values) -> Value:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(INT32, []), name)
        return builder.call(declared, [])

    return types.int32(), emit
