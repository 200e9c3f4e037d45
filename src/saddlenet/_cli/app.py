"""The commands, their `--help`, and what each kind of failure prints and exits with."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from saddlenet._base import VERSION
from saddlenet._base.errors import InputError, RunError, SaddlenetWarning


class PlainHelp(TyperCommand):
    """Typer's own help shows Python's type names, and differs between its versions."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*map(_argument, arguments), "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        sections: dict[str, list[tuple[str, str]]] = {}
        parameters: list[Any] = self.get_params(ctx)
        for each in parameters:
            if each.param_type_name == "argument":
                sections.setdefault("Arguments", []).append((_argument(each), each.help or ""))
            else:
                title = vars(each).get("rich_help_panel") or "Options"
                sections.setdefault(title, []).append(_option(each))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def _argument(argument: Any) -> str:
    name = argument.metavar.strip("[].") + "..." * (argument.nargs != 1)
    return str(name if argument.required else f"[{name}]")


def _option(option: Any) -> tuple[str, str]:
    flag, text = " / ".join(option.opts + option.secondary_opts), option.help or ""
    if option.is_flag:
        return flag, text
    if option.required:
        text += " Required."
    elif option.default is not None and "Default" not in text:
        text += f" Default: {option.default}."
    return f"{flag} {option.metavar or 'TEXT'}", text


# Each command's module.
COMMANDS = {
    "forecast": "forecast",
    "run": "run",
    "check": "tables",
    "resume": "run",
    "predict": "tables",
    "compare": "research",
    "reproduce": "research",
    "deploy": "deploy",
    "keygen": "agent",
    "agent": "agent",
    "status": "agent",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"saddlenet {VERSION}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Online learning across a network with no server.

    Try: saddlenet forecast sales.csv --site shop --time day --target sold --ahead 1-7
    """


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_overview)
    asked = [name for name in COMMANDS if name in arguments[:1]]  # the others would only cost time
    for name in asked or COMMANDS:
        command = getattr(import_module(f"saddlenet._cli.{COMMANDS[name]}"), name)
        app.command(name, cls=PlainHelp, short_help=command.__doc__.partition("\n")[0])(command)
    return app


def _show_warning(message: Any, category: type, filename: str, line: int, *_: Any) -> None:
    ours = issubclass(category, SaddlenetWarning)
    text = f"Warning: {message}\n" if ours else f"{filename}:{line}: {message}\n"
    sys.stderr.write(text)


def _is_echo(arguments: Sequence[str]) -> bool:
    """Every rank finds a bad flag before MPI starts, and rank 0 alone should say so."""
    rank = os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or "0"
    return rank != "0" and bool({"mpi", "--runtime=mpi"} & set(arguments))


def execute(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 done, 1 failed, 2 bad input."""
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning  # type: ignore[assignment]
        warnings.simplefilter("default", SaddlenetWarning)
        try:
            _application(arguments)(list(arguments), prog_name="saddlenet")
        except SystemExit as done:
            return int(done.code or 0)
        except BrokenPipeError:  # the reader has what it wanted, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (InputError, RunError, OSError, MemoryError) as error:
            if not _is_echo(arguments):
                print(f"Error: {str(error) or 'Out of memory.'}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
    return 0
