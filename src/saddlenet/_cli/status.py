"""`saddlenet status`."""

import json
from typing import Annotated, Any

import typer

from saddlenet._cli.options import Json

_HEADER = "site", "state", "last row", "learned", "skipped", "recent error", "neighbours"
_NUMBERS = ("learned", "skipped", "recent error")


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
    from saddlenet._live import survey
    from saddlenet._live.transport.wire import printable

    reports = survey.status(*places)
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


def _row(report: dict[str, Any]) -> list[str]:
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
