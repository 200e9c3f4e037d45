"""Progress on standard error, and results on standard output."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from saddlenet._report.wording import aligned

PATIENCE = 0.7  # seconds before a bar appears
LOG_EVERY = 30.0  # seconds between lines, where there is no terminal


@contextmanager
def progress(
    label: str, total: int | None = None, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the amount done. Quick work shows nothing."""
    done, finished = [0], threading.Event()

    def bar() -> None:
        if finished.wait(PATIENCE):
            return
        from rich import progress as bars
        from rich.console import Console

        amount = [bars.MofNCompleteColumn(), bars.TimeRemainingColumn()] if total else []
        columns = [bars.TextColumn(label, markup=False), bars.BarColumn(), *amount]
        with bars.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        ) as display:
            task = display.add_task(label, total=total, completed=done[0])
            while not finished.wait(0.1):
                display.update(task, completed=done[0])

    def lines() -> None:
        while not finished.wait(LOG_EVERY):
            print(label + (f": {done[0]:,} of {total:,}" if total else "..."), file=sys.stderr)

    watcher = threading.Thread(target=bar if sys.stderr.isatty() else lines, daemon=True)
    if not shown:
        finished.set()
    watcher.start()
    try:
        yield lambda amount: done.__setitem__(0, amount)
    finally:
        finished.set()
        watcher.join()


def print_json(values: Any) -> None:
    from saddlenet._session.summary import jsonable

    print(json.dumps(jsonable(values), allow_nan=False))


def number(value: float | None) -> str:
    """Four significant digits, without an exponent where people would write none."""
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def columns(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines of a table, whose first `left` columns are text and the rest numbers."""
    return [f"  {line}" for line in aligned([[*map(printable, row)] for row in rows], left)]


def printable(text: str) -> str:
    """Users' text, with no character that would steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
