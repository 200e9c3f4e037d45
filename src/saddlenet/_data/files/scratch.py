"""A temporary folder for copies of users' data, which does not outlive the process."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A signal that would end the process on the spot ends it once the folder is gone."""
    received: list[int] = []

    def leave(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    try:
        with ExitStack() as stack:
            for number in _ENDINGS if threading.current_thread() is threading.main_thread() else ():
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
            yield Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="saddlenet-")))
    finally:
        if received:
            signal.raise_signal(received[0])
