"""`saddlenet forecast`."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from saddlenet._cli.display import columns, print_json, printable
from saddlenet._cli.options import Force, Json, with_recipe
from saddlenet._cli.running import (
    CheckpointEvery,
    Runtime,
    StopAfter,
    Threads,
    driver_for,
    unless_interrupted,
)

if TYPE_CHECKING:
    from saddlenet._forecast.result import Forecast
    from saddlenet._runs.driver import Driver
    from saddlenet._session.recipe import Recipe

_NOT_FOR_FORECASTS = (
    *("scenario", "rounds", "agents", "loss", "domain", "start", "path", "horizon", "no_regret"),
    "test",
    *("features", "lags", "fill", "categorical", "positive", "negative", "classify", "deal"),
    *("skew", "warmup", "constraints"),
)
_SHOWN_ROWS = 12


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Forecasts")


@with_recipe(leave_out=_NOT_FOR_FORECASTS, network="expander")
def forecast(
    recipe: "Recipe",
    picks: dict[str, Any],
    features: Annotated[
        list[str] | None, _flag("COL,...", "Further columns, known up to a forecast's origin.")
    ] = None,
    lags: Annotated[
        str | None, _flag("STEPS,...", "The latest readings to use; 1 is the last. Default: 1-3.")
    ] = None,
    score_from: Annotated[
        str | None, _flag("TIME", "Score the backtest from this time on. Default: from its start.")
    ] = None,
    algorithm: Annotated[
        str | None, _flag("SPEC", "For the shared models. Default: adaptive-saddle-point.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For the forecasts, a backtest, a report and checkpoints."
        ),
    ] = None,
    force: Force = False,
    as_json: Json = False,
    runtime: Annotated[
        Runtime, typer.Option(metavar="local|mpi", help="One process, or ranks under mpiexec.")
    ] = Runtime.local,
    stop_after: StopAfter = None,
    checkpoint_every: CheckpointEvery = None,
    threads: Threads = None,
) -> None:
    """Forecast each site's series, with intervals, a backtest and a report."""
    from saddlenet._forecast.backtest import ForecastJob
    from saddlenet._forecast.problem import LINKS

    shared = (*LINKS, "faults", "compress", "seed", "privacy", "public_sample")
    keywords = {**recipe.table, **{name: getattr(recipe, name) for name in shared}, **picks}
    keywords |= {"features": ",".join(features or ()), "lags": lags, "algorithm": algorithm}
    keywords["score_from"] = score_from

    def pose() -> ForecastJob:
        return ForecastJob.begin(list(recipe.files), keywords)

    driver = driver_for(out, runtime, stop_after, checkpoint_every, threads)
    present_forecast(driver, lambda: driver.begin(ForecastJob, pose, force), as_json)


def present_forecast(
    driver: "Driver", carry_out: Callable[[], "Forecast | None"], as_json: bool
) -> None:
    if not (result := unless_interrupted(carry_out)):
        return
    if as_json:
        print_json(result.to_dict())
        return
    print(_describe(result, shows_next=not driver.out))
    if out := driver.out:
        print(f"\nThe forecasts are in {out / 'forecast.csv'}. Open {out / 'report.html'} first.")
    if out and result.status == "stopped":
        print(driver.way_on())


def _describe(result: "Forecast", shows_next: bool) -> str:
    from saddlenet._forecast import findings

    def wrapped(*sentences: str) -> list[str]:
        return textwrap.wrap(printable(" ".join(sentences)), 96, break_on_hyphens=False)

    scores = findings.scores(result)
    parts = [
        [line for sentence in findings.setting(result) for line in wrapped(sentence)],
        [findings.SCORES_TITLE, *columns([scores.header, *scores.rows], 0)],
        wrapped(*findings.verdicts(result)),
        *(wrapped(f"Note: {note}") for note in findings.notes(result)),
    ]
    if shows_next:
        coming = findings.next_forecasts(result, _SHOWN_ROWS)
        rest = len(result.forecast["site"]) - len(coming.rows)
        more = [f"  and {rest:,} more, which --out DIR writes with a report"] * bool(rest)
        parts.append(["Next forecasts", *columns([coming.header, *coming.rows], 2), *more])
    return "\n\n".join("\n".join(lines) for lines in parts)
