"""Says that a kernel is being compiled, since the first run is otherwise silent for seconds."""

import sys
from typing import Any

from numba.core import event

from saddlenet._kernels.compiler.fingerprint import UNSURE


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
