"""The flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, overload

import typer

from saddlenet._base.errors import InputError
from saddlenet._data.files.options import TableOptions

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results in the folder.")]
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of a run.")]

_DATA, _TABLE, _NETWORK, _LEARNING = "Scenarios", "Tables", "Network", "Learning"
_PRIVACY = "Privacy"
# Name: type, metavar, panel, help.
_FLAGS: dict[str, tuple[type, str, str, str]] = {
    "scenario": (
        str,
        "NAME",
        _DATA,
        "Built-in data in place of files: sensors, sensors-redrawn, sensors-mixed, drift, budget "
        "or oscillation; or your own, as module:function.",
    ),
    "rounds": (int, "T", _DATA, "A scenario's length. Default: 1000."),
    "agents": (
        int,
        "N",
        _NETWORK,
        "A scenario's agents (default 50), or how many to deal a table with no sites to.",
    ),
    "network": (
        str,
        "SPEC|FILE",
        _NETWORK,
        "cycle (the default of run), expander (of forecast and deploy), path, grid, star, "
        "complete, directed-cycle, random:p=0.2, small-world, geometric, nearest:k=3, or a file.",
    ),
    "positions": (str, "FILE", _NETWORK, "Each site's latitude and longitude, for nearest."),
    "largest_part": (bool, "", _NETWORK, "Run on the largest part of a disconnected network."),
    "link_ends": (str, "COL,COL", _NETWORK, "The network file's columns that hold a link's ends."),
    "directed": (bool, "", _NETWORK, "Read each row of the network file as a one-way link."),
    "weights": (str, "FILE", _NETWORK, "Mixing weights, in the columns site, neighbour, weight."),
    "faults": (str, "SPEC", _NETWORK, "Impair the links, as in drop=0.3,delay=3."),
    "compress": (
        str,
        "SPEC",
        _NETWORK,
        "Shorten messages: top-k:k=2, random-k:k=2 or quantise:bits=4.",
    ),
    "loss": (
        str,
        "SPEC",
        _LEARNING,
        "squared (the default), logistic, hinge or huber, as in huber:delta=1,l2=0.01.",
    ),
    "domain": (
        str,
        "SPEC",
        _LEARNING,
        "Where models must lie: ball:radius=10, box:lower=0,upper=1, simplex or l1-ball.",
    ),
    "constraints": (
        list[str],
        "TEXT|FILE",
        _LEARNING,
        "One to keep on average, such as 'x1 + 2*x2 <= 3'. Give the flag once for each.",
    ),
    "privacy": (
        str,
        "SPEC",
        _PRIVACY,
        "Keep each row private from the neighbours, with a budget such as epsilon=1,delta=1e-6.",
    ),
    "public_sample": (
        str,
        "FILE",
        _PRIVACY,
        "Public rows that fix the scales and categories. Or state each column's --valid range.",
    ),
    "start": (str, "X,...", _LEARNING, "The first play, in scaled units. Default: 0."),
    "path": (
        str,
        "FILE|minimisers",
        _LEARNING,
        "Measure dynamic regret against a model for each round: a file's, or the round's own best.",
    ),
    "test": (str, "FILE", _LEARNING, "Rows that no site learns from, to score the models on."),
    "horizon": (int, "T", _LEARNING, "The T that default steps use. Default: the input's length."),
    "seed": (int, "S", _LEARNING, "Seeds everything random. Default: 0."),
    "no_regret": (bool, "", _LEARNING, "Skip the measures, and only learn."),
}
_FORECASTS = "Forecasts"
# What a forecast is made from, for `forecast` and `deploy` alike.
_FORECAST_FLAGS: dict[str, tuple[type, str, str, str]] = {
    "ahead": (
        list[str],
        "STEPS,...",
        _FORECASTS,
        "The horizons, in steps of the data or of --every: 1,24 or 1-6.",
    ),
    "known": (
        list[str],
        "COL,...",
        _FORECASTS,
        "Columns also known for the time that is forecast.",
    ),
    "seasons": (
        str,
        "STEPS,...",
        _FORECASTS,
        "Such as 24,168, or none. Default: by the data's step.",
    ),
    "calendar": (
        str,
        "CYCLE,...",
        _FORECASTS,
        "Of hour, day, week and year, or none. Default: by the step.",
    ),
    "interval": (float, "SHARE", _FORECASTS, "How many readings an interval holds. Default: 0.9."),
    "quantiles": (list[str], "LEVEL,...", _FORECASTS, "Also forecast these, as in 0.1,0.5,0.9."),
    "holidays": (str, "COUNTRY", _FORECASTS, "Learn its holidays' effects: US, or DE-BY."),
    "share_readings": (
        bool,
        "",
        _FORECASTS,
        "Use the neighbours' latest readings too. Readings then leave their site.",
    ),
}
_KINDS: dict[Any, Any] = {False: bool, (): list[str]}  # a flag for a list may be repeated
_TABLE_FLAGS = {
    option.name: (
        {"warmup": int, "skip_lines": int, "skew": float}.get(option.name)
        or _KINDS.get(option.default, str),
        option.metadata["metavar"],
        _TABLE,
        option.metadata["help"],
    )
    for option in dataclasses.fields(TableOptions)
    if option.name not in _FLAGS
}


def _parameter(name: str, kind: type, metavar: str, panel: str, text: str) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    shown = None if kind is bool else metavar
    option = typer.Option(flag, metavar=shown, help=text, rich_help_panel=panel)
    default = False if kind is bool else None
    hint: Any = kind if kind is bool else kind | None
    annotation = Annotated[hint, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


_FILES = inspect.Parameter(
    "files",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="CSV, TSV, Parquet, xlsx or LIBSVM files."),
    ],
)


def _given(values: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Takes those flags out of `values`."""
    taken = {name: values.pop(name) for name in names}
    return {name: v for name, v in taken.items() if v not in (None, []) and v is not False}


def _joined(values: dict[str, Any]) -> dict[str, Any]:
    return {name: ",".join(v) if isinstance(v, list) else v for name, v in values.items()}


@overload
def with_recipe(command: Command) -> Command: ...
@overload
def with_recipe(*, leave_out: Collection[str], **defaults: str) -> Callable[[Command], Command]: ...
def with_recipe(
    command: Command | None = None, *, leave_out: Collection[str] = (), **defaults: str
) -> Any:
    """Give a command the flags that say what to run on, as its argument `recipe`.

    Where that argument has the default None, it is None when no such flag is given. A command
    with the argument `picks` takes a forecast's flags too, and finds there those that are given.
    """
    if command is None:
        return functools.partial(with_recipe, leave_out=leave_out, **defaults)
    flags = {name: f for name, f in (_TABLE_FLAGS | _FLAGS).items() if name not in leave_out}
    own = dict(inspect.signature(command).parameters)
    optional = own.pop("recipe").default is None
    picks = _FORECAST_FLAGS if own.pop("picks", None) else {}

    @functools.wraps(command)
    def wrapped(**values: Any) -> None:
        from saddlenet._base.formats import typed
        from saddlenet._session.recipe import Recipe

        given = _given(values, ("files", *flags))
        if picks:
            values["picks"] = _joined(_given(values, picks))
        if optional and not given:
            return command(recipe=None, **values)
        if "scenario" in leave_out and "files" not in given:
            raise InputError("There is no file to read. Give at least one.")
        table = _joined({name: given.pop(name) for name in _TABLE_FLAGS if name in given})
        regret = not given.pop("no_regret", False)
        given = defaults | given | {"table": table, "regret": regret}
        command(recipe=typed(given, Recipe, "The flags"), **values)

    parameters = [
        _FILES,
        *(p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in own.values()),
        *(_parameter(name, *flag) for name, flag in (picks | flags).items()),
    ]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    del wrapped.__wrapped__
    return wrapped
