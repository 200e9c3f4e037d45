"""The commands of a site: `saddlenet keygen`, `saddlenet agent` and `saddlenet status`."""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from saddlenet._cli.options import Json

if TYPE_CHECKING:
    from saddlenet._base.storage import Header

_HEADER = "site", "state", "last row", "learned", "skipped", "recent error", "neighbours"
_NUMBERS = ("learned", "skipped", "recent error")


def keygen(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The site's folder, on its machine.")
    ],
) -> None:
    """Make a site's own key pair, so that its secret key never leaves it.

    Hand DIR/public.key to `saddlenet deploy --public-key`, and put the agent.toml that comes back
    in DIR. A secret key that is there already stays.
    """
    from saddlenet._live.keys import PUBLIC_KEY, make_pair

    public = make_pair(folder)
    print(f"The secret key is in {folder / 'secret.key'}. It stays on this machine.")
    print(f"The public key, for saddlenet deploy --public-key, is in {folder / PUBLIC_KEY}:")
    print(public)


def agent(
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A site's agent.toml, from `saddlenet deploy`.")
    ],
    input: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Its rows, or - for standard input. Default: as in CONFIG."
        ),
    ] = None,
    follow: Annotated[
        bool,
        typer.Option(help="Wait for more rows at the file's end, or end with the other sites."),
    ] = True,
    stop_after: Annotated[
        int | None, typer.Option(metavar="ROUND", min=0, help="Checkpoint and stop there.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Take rows and serve answers. Beyond loopback, set SADDLENET_TOKEN.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the last status.")] = False,
) -> None:
    """Run one site: predict and learn from its own rows, and talk to its neighbours alone.

    SIGTERM or Ctrl-C stops it cleanly, and the same command goes on from its checkpoint.
    """
    with _on_signals(lambda: sys.exit(0)):  # while it loads, there is nothing to save
        from saddlenet._live.agent import Agent

        site = Agent(config, http=http)
    if http:  # so that a request need not wait long for its turn in the interpreter
        sys.setswitchinterval(0.0005)
    with _on_signals(site.stop), _logging():
        status = site.run(input, follow=follow, stop_after=stop_after)
    if as_json:
        print(json.dumps(status))


@contextmanager
def _on_signals(action: Callable[[], None]) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT)
    before = [signal.signal(number, lambda *_: action()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def _logging() -> Iterator[None]:
    log, handler = logging.getLogger("saddlenet.agent"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%F %T"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def status(
    places: Annotated[
        list[str],
        typer.Argument(
            metavar="FOLDER|URL...", help="Sites' folders, a deployment's, or agents' URLs."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Show how live agents are doing. It exits with 1 if one is unwell."""
    from saddlenet._live import health
    from saddlenet._live.transport.wire import printable

    reports = health.status(*places)
    unwell = [report for report in reports if report["troubles"]]
    if as_json:
        print(json.dumps({"healthy": not unwell, "sites": reports}))
    else:
        rows = [[printable(cell) for cell in row] for row in (_HEADER, *map(_row, reports))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(_HEADER, row, widths, strict=True)
            line = "  ".join(c.rjust(w) if n in _NUMBERS else c.ljust(w) for n, c, w in cells)
            print(line.rstrip())
        for report in unwell:
            print(printable(f"{report['site']} is unwell: {'; '.join(report['troubles'])}."))
    if unwell:
        raise typer.Exit(1)


def _row(report: "Header") -> list[str]:
    if (facts := report["status"]) is None:
        return [report["site"], "unknown", *"-----"]
    rows, error = facts["rows"], facts["recent_error"]
    running = facts["status"] == "running"
    links = (
        f"{site} {each['health']}" + " (at its cap)" * each["at_cap"]
        for site, each in facts["neighbours"].items()
    )
    return [
        facts["site"],
        ("unwell" if report["troubles"] else "ok") if running else facts["status"],
        rows["last_time"] or "-",
        f"{rows['learned']:,}",
        f"{sum(rows['skipped'].values()):,}",
        "-" if error is None else f"{error:.4g}",
        ", ".join(links) or "-",
    ]
