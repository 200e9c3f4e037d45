"""`saddlenet compare` and `saddlenet reproduce`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from saddlenet._cli.options import Force, Json, with_recipe

if TYPE_CHECKING:
    from saddlenet._experiments.experiment import Experiment

EXPERIMENT = "experiment.toml"


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Comparison")


@with_recipe()
def compare(
    recipe: Any = None,
    algorithms: Annotated[
        list[str] | None,
        _flag(
            "--algorithm",
            "SPEC",
            "Give it once for each. Default: adaptive-saddle-point, damped-saddle-point, alone "
            "and central. With --privacy, those that can learn from releases.",
        ),
    ] = None,
    trials: Annotated[
        int | None, _flag("--trials", "K", "Default: 10 for a scenario, and 1 for files.")
    ] = None,
    tune: Annotated[
        bool, _flag("--tune", None, "Search steps and schedules, on data that is not reported.")
    ] = False,
    steps: Annotated[
        str | None, _flag("--steps", "X,...", "Tune, over these constant steps.")
    ] = None,
    searches: Annotated[
        list[str] | None,
        _flag("--tune-over", "NAME=A,B", "Tune a parameter too, such as forgetting=0,0.01,0.1."),
    ] = None,
    measures: Annotated[
        list[str] | None,
        _flag(
            "--measure",
            "NAME,...",
            "What to show; the first ranks and tunes. regret (the default), worst-local, "
            "uncoordinated, coordinated, dynamic, loss, own-loss, disagreement, violation, "
            "clipped-violation, error, test-loss or test-accuracy.",
        ),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        _flag("--sweep", "NAME=A,B", "Such as agents=10,50, network=cycle,grid or step=0.01,0.1."),
    ] = None,
    threads: Annotated[int | None, _flag("--threads", "K", "Default: all cores.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help=f"Write CSV and LaTeX tables, figures, a report and {EXPERIMENT}."
        ),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run several algorithms on the same data and networks. FILE may be a .toml experiment."""
    from saddlenet._base.storage import require_free
    from saddlenet._cli.display import print_json, progress
    from saddlenet._experiments.tuning import as_grid

    swept = _lists("--sweep", sweeps or [])
    experiment = _experiment(recipe, swept)
    given = {"algorithms": algorithms, "trials": trials, "measure": measures and ",".join(measures)}
    changes: dict[str, Any] = {name: v for name, v in given.items() if v not in (None, [])}
    searched = _lists("--tune-over", [f"step={steps}"] * (steps is not None) + (searches or []))
    if searched or (tune and not experiment.tune):
        changes["tune"] = (as_grid(experiment.tune) or {}) | searched or True
    experiment = dataclasses.replace(experiment, sweep={**experiment.sweep, **swept}, **changes)
    if out:
        require_free(out, force)
    comparison = experiment.run(threads, lambda runs: progress("Comparing", runs))
    if out:
        with progress("Writing"):
            comparison.save(out, force=force)
            experiment.write(out / EXPERIMENT)
    if as_json:
        return print_json(comparison.to_dict())
    print(_heading(comparison.settings), comparison, sep="\n\n")
    if out:
        print(
            f"\nOpen {out / 'report.html'}. To run it again: saddlenet compare {out / EXPERIMENT}"
        )


def _lists(flag: str, texts: list[str]) -> dict[str, list[Any]]:
    from saddlenet._base.errors import InputError
    from saddlenet._experiments.sweeps import read_sweep

    lists = dict(read_sweep(text, flag) for text in texts)
    if len(lists) < len(texts):
        raise InputError(f"{flag} names one setting twice. Give all its values in one list.")
    return lists


def _experiment(recipe: Any, swept: dict[str, Any]) -> "Experiment":
    from saddlenet._base.errors import InputError
    from saddlenet._experiments.experiment import Experiment
    from saddlenet._session.recipe import Recipe

    if recipe is None:
        return Experiment(Recipe(scenario=next(iter(swept.get("scenario", ())), None)))
    if not any(name.lower().endswith(".toml") for name in recipe.files):
        return Experiment(recipe)
    if recipe != Recipe(files=recipe.files[:1]):
        raise InputError(
            "An experiment's file says what to run on, so it takes no other file and no flag "
            "about the data, network or learning. Change those in the file."
        )
    return Experiment.read(Path(recipe.files[0]))


def _heading(settings: dict[str, Any]) -> str:
    from saddlenet._cli.display import printable
    from saddlenet._report.wording import counted

    sizes = [name for name in ("agents", "rounds", "trials") if name in settings]
    parts = [settings.get(name) for name in ("scenario", "target", "network", "faults", "compress")]
    parts.append(settings.get("privacy"))
    parts += [counted(settings[name], name[:-1]) for name in sizes]
    margins = ". ± gives the 95% interval of the mean." if settings.get("trials", 2) > 1 else "."
    return printable(", ".join(filter(None, parts))) + margins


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
