"""`saddlenet reproduce`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from saddlenet._cli.options import Force, Json


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the figures, numbers and report.")],
    seeds: Annotated[int | None, typer.Option(metavar="K", min=1, help="Default: 10.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", min=0, help="The seeds come from this.")] = 0,
    quick: Annotated[
        bool, typer.Option("--quick", help="Small networks and two seeds, to try the command.")
    ] = False,
    threads: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Default: all cores.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run the published experiments, and say which of their claims hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from saddlenet._base.storage import claim_folder
    from saddlenet._cli.display import print_json, progress
    from saddlenet._experiments.reproduction import design, report
    from saddlenet._experiments.reproduction.claims import judge

    size = design.QUICK if quick else design.Size()
    size = dataclasses.replace(size, seeds=seeds or size.seeds, seed=seed)
    claim_folder(out, force)
    studies = design.run_studies(size, threads, lambda total: progress("Experiments", total))
    claims = judge(studies)
    with progress("Drawing"):
        report.write_tables(studies, claims, out)
        report.write_reproduction_report(studies, claims, out)
    if as_json:
        return print_json(report.as_json(studies, claims))
    print(f"The figures are in {out / 'report.html'}. Verdicts, over {size.seeds} seeds:")
    if quick:
        print(report.REDUCED)
    verdicts = report.claim_table(claims)
    table = Table(*verdicts.header, box=box.HORIZONTALS, show_lines=True, show_edge=False)
    for row in verdicts.rows:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)
