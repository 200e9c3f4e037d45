"""The commands that read files and learn nothing: `saddlenet check` and `saddlenet predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from saddlenet._base.errors import InputError, listed
from saddlenet._cli.display import columns, number, print_json
from saddlenet._cli.options import Force, Json, with_recipe, with_table_flags
from saddlenet._report.wording import counted

if TYPE_CHECKING:
    from saddlenet._data.files import Census
    from saddlenet._session.recipe import Recipe

SHOWN_ROWS = 60


@with_recipe(
    leave_out=(
        "scenario",
        "rounds",
        "faults",
        "compress",
        "privacy",
        "public_sample",
        "domain",
        "start",
        "path",
        "test",
        "constraints",
        "horizon",
        "no_regret",
    )
)
def check(recipe: "Recipe | None" = None, as_json: Json = False) -> None:
    """Show how files would be read: columns, sites, rounds and skipped rows. Nothing is learned."""
    if recipe is None:
        raise InputError("There is no file to check. Give one, with --target COLUMN.")
    stream, network = recipe.open()
    census: Census = stream.census  # type: ignore[attr-defined]
    facts = network.facts()
    if as_json:
        print_json({"status": "ok", "agents": stream.agents, **census.to_json(), "network": facts})
        return
    print("\n\n".join("\n".join(part) for part in _describe(census, facts)))


def _describe(census: "Census", network: dict[str, Any]) -> list[list[str]]:
    from saddlenet._cli.summary import skipped

    span = f", from {census.first_time} to {census.last_time}" if census.first_time else ""
    why = f" ({skipped(census.skipped, 20)})" if census.skipped else ""
    about = {name: "about " if name in network["estimated"] else "" for name in network}
    overview = [
        f"{counted(len(census.sites), 'site')}, {counted(census.rounds, 'round')}{span}",
        f"Warm-up: {counted(census.warmup, 'round')}",
        f"{counted(census.rows_used, 'row')} usable, {census.rows_skipped:,} skipped{why}",
        *[f"{counted(sum(census.filled.values()), 'cell')} filled ({skipped(census.filled, 20)})"]
        * bool(census.filled),
        *[f"Changed: {skipped(census.changed, 20)}"] * bool(census.changed),
        f"Network: {network['description']}, {counted(network['edges'], 'link')}, diameter "
        f"{about['diameter']}{network['diameter']}, spectral gap "
        f"{about['spectral_gap']}{number(network['spectral_gap'])}",
    ]
    described = [["column", "role", "type", "in the warm-up"]]
    for column in census.columns:
        seen = "" if column.categories is None else listed(column.categories, 6)
        if column.categories is None and column.mean is not None:
            seen = f"mean {number(column.mean)}, scale {number(column.scale)}"
        described.append([column.name, column.role, column.type or "", seen])
    sites = [["site", "usable", "skipped", "why"]]
    for name, site in census.sites.items():
        total = sum(site.skipped.values())
        sites.append([name, f"{site.used:,}", f"{total:,}", skipped(site.skipped, 3)])
    return [overview, _shortened(described), _shortened(sites)]


def _shortened(table: list[list[str]]) -> list[str]:
    more = len(table) - 1 - SHOWN_ROWS
    lines = columns(table[: SHOWN_ROWS + 1], left=len(table[0]))
    return lines + [f"  and {more:,} more, which --json lists"] * (more > 0)


@with_table_flags("Tables, where they differ from the run's")
def predict(
    table: dict[str, Any],
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The --out folder of a run, or a live site's.")
    ],
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="New rows, with the run's features.")
    ],
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose model to use. Default: each row's own site's."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: standard output.")
    ] = None,
    force: Force = False,
) -> None:
    """Apply a run's models to new rows, matched by column name, and write CSV."""
    from saddlenet._base.storage import replacing
    from saddlenet._runs.outputs import load

    if out and out.exists() and not force:
        raise InputError(f"{out} exists. Choose another name, or give --force to replace it.")
    predictions = load(folder)._on_table(files, site, table)
    if out is None:
        predictions.write_csv(sys.stdout)
        return
    with replacing(out) as path, open(path, "w", encoding="utf-8", newline="") as file:
        predictions.write_csv(file)
