"""The flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from saddlenet._base.errors import InputError
from saddlenet._data.files.options import SPELLING, TableOptions

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results in the folder.")]
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of a run.")]


class Flag(NamedTuple):
    kind: type
    metavar: str
    help: str


_SCENARIO_FLAGS = {
    "scenario": Flag(
        str,
        "NAME",
        "Built-in data in place of files: sensors, sensors-redrawn, sensors-mixed, drift, budget "
        "or oscillation; or your own, as module:function.",
    ),
    "rounds": Flag(int, "T", "A scenario's length. Default: 1000."),
}
_NETWORK_FLAGS = {
    "agents": Flag(int, "N", "A scenario's agents (default 50), or how many to deal a table to."),
    "network": Flag(
        str,
        "SPEC|FILE",
        "cycle (the default of run and compare), expander (of forecast and deploy), path, grid, "
        "star, complete, directed-cycle, random:p=0.2, small-world, geometric, nearest:k=3, or a "
        "file.",
    ),
    "positions": Flag(str, "FILE", "Each site's latitude and longitude, for nearest."),
    "largest_part": Flag(bool, "", "Use the largest part of a disconnected network."),
    "link_ends": Flag(str, "COL,COL", "The network file's columns that hold a link's ends."),
    "directed": Flag(bool, "", "Read each row of the network file as a one-way link."),
    "weights": Flag(str, "FILE", "Mixing weights, in the columns site, neighbour, weight."),
    "faults": Flag(str, "SPEC", "Impair the links, as in drop=0.3,delay=3."),
    "compress": Flag(str, "SPEC", "Shorten messages: top-k:k=2, random-k:k=2 or quantise:bits=4."),
}
_LEARNING_FLAGS = {
    "loss": Flag(
        str,
        "SPEC",
        "squared (the default), logistic, softmax, hinge, huber or module:Class. Each takes l1 "
        "and l2, as in hinge:l1=0.1.",
    ),
    "domain": Flag(
        str,
        "SPEC",
        "Where models must lie: ball:radius=10, box:lower=0,upper=1, simplex, l1-ball or "
        "nuclear-ball.",
    ),
    "constraints": Flag(
        list[str],
        "TEXT|FILE",
        "A condition to keep on average, as in 'x1 + 2*x2 <= 3'. It may be repeated.",
    ),
    "start": Flag(str, "X,...", "The first model, in scaled units. Default: 0."),
    "path": Flag(
        str,
        "FILE|minimisers",
        "Measure dynamic regret against a model for each round: a file's, or the round's own best.",
    ),
    "test": Flag(str, "FILE", "Rows that no site learns from, to score the models on."),
    "horizon": Flag(int, "T", "The rounds that default steps expect. Default: the input's."),
    "seed": Flag(int, "S", "Seeds everything random. Default: 0."),
    "no_regret": Flag(bool, "", "Skip the measures, and only learn."),
}
_PRIVACY_FLAGS = {
    "privacy": Flag(
        str,
        "on|off|SPEC",
        "Keep each row private from the neighbours. on is epsilon=4,delta=1e-6. Default: on for "
        "deploy. Elsewhere it is off, and only shows the cost.",
    ),
    "public_sample": Flag(str, "FILE", "Public rows like the sites', which make privacy cheaper."),
}
# What a forecast is made from, for `forecast` and `deploy` alike.
_FORECAST_FLAGS = {
    "ahead": Flag(list[str], "STEPS,...", "The horizons, in steps of the data: 1,24 or 1-6."),
    "known": Flag(list[str], "COL,...", "Columns also known for the time that is forecast."),
    "seasons": Flag(str, "STEPS,...", "Such as 24,168, or none. Default: by the data's step."),
    "calendar": Flag(str, "CYCLE,...", "hour, day, week, year or none. Default: by the step."),
    "interval": Flag(float, "SHARE", "The share of readings it should hold. Default: 0.9."),
    "quantiles": Flag(list[str], "LEVEL,...", "Quantiles to forecast too, as in 0.1,0.5,0.9."),
    "holidays": Flag(str, "COUNTRY", "Learn its holidays' effects, as in US or DE-BY."),
    "share_readings": Flag(
        bool, "", "Use the neighbours' latest readings too. Readings then leave their site."
    ),
}
_KINDS: dict[Any, Any] = {False: bool, (): list[str]}  # a flag for a list may be repeated
_TABLE_FLAGS = {
    option.name: Flag(
        {"warmup": int, "skip_lines": int, "skew": float}.get(option.name)
        or _KINDS.get(option.default, str),
        option.metadata["metavar"],
        option.metadata["help"],
    )
    for option in dataclasses.fields(TableOptions)
    if option.name not in _NETWORK_FLAGS | _LEARNING_FLAGS
}
_SECTIONS = {  # of --help
    "Forecasts": _FORECAST_FLAGS,
    "Tables": _TABLE_FLAGS,
    "Scenarios": _SCENARIO_FLAGS,
    "Network": _NETWORK_FLAGS,
    "Learning": _LEARNING_FLAGS,
    "Privacy": _PRIVACY_FLAGS,
}


def _parameter(name: str, flag: Flag, section: str) -> inspect.Parameter:
    option = typer.Option(
        "--" + name.replace("_", "-"), metavar=flag.metavar, help=flag.help, rich_help_panel=section
    )
    default = False if flag.kind is bool else None
    hint: Any = bool if flag.kind is bool else flag.kind | None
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


def with_recipe(leave_out: Collection[str] = (), **defaults: str) -> Callable[[Command], Command]:
    """Give a command the flags that say what to run on, as its argument `recipe`.

    Where that argument has the default None, it is None when no such flag is given. A command
    with the argument `picks` takes a forecast's flags too, and finds there those that are given.
    """
    return functools.partial(_with_recipe, leave_out=leave_out, defaults=defaults)


def _with_recipe(command: Command, leave_out: Collection[str], defaults: dict[str, str]) -> Command:
    own = dict(inspect.signature(command).parameters)
    optional = own.pop("recipe").default is None
    picks = _FORECAST_FLAGS if own.pop("picks", None) else {}
    shared = [
        _parameter(name, flag, section)
        for section, flags in _SECTIONS.items()
        for name, flag in flags.items()
        if name not in leave_out and (picks or flags is not _FORECAST_FLAGS)
    ]

    @functools.wraps(command)
    def wrapped(**values: Any) -> None:
        from saddlenet._base.formats import typed
        from saddlenet._session.recipe import Recipe

        if picks:
            values["picks"] = _joined(_given(values, picks))
        given = _given(values, ["files", *(each.name for each in shared if each.name in values)])
        if optional and not given:
            return command(recipe=None, **values)
        if "scenario" in leave_out and "files" not in given:
            raise InputError("There is no file to read. Give at least one.")
        table = _joined({name: given.pop(name) for name in _TABLE_FLAGS if name in given})
        regret = not given.pop("no_regret", False)
        given = defaults | given | {"table": table, "regret": regret}
        command(recipe=typed(given, Recipe, "The flags"), **values)

    return _taking(wrapped, [_FILES, *own.values(), *shared])


def with_table_flags(section: str, *more: str) -> Callable[[Command], Command]:
    """Give a command that reads further files the flags for how they are written, as `table`."""
    names = (*more, *SPELLING, "missing")

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapped(**values: Any) -> None:
            command(table=_joined(_given(values, names)), **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "table"]
        return _taking(wrapped, [*own, *(_parameter(n, _TABLE_FLAGS[n], section) for n in names)])

    return decorate


def _taking(wrapped: Command, parameters: list[inspect.Parameter]) -> Command:
    """Typer reads a command's flags from its signature."""
    named = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    vars(wrapped)["__signature__"] = inspect.Signature(named)
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    del vars(wrapped)["__wrapped__"]
    return wrapped
