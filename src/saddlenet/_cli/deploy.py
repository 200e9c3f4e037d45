"""`saddlenet deploy`."""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from saddlenet._base.errors import listed
from saddlenet._cli.options import with_recipe

if TYPE_CHECKING:
    from saddlenet._live.deploy.folders import SiteFolder, Written
    from saddlenet._session.recipe import Recipe

_SIMULATED: tuple[str, ...] = ("scenario", "rounds", "agents", "deal", "skew", "faults", "start")
_SIMULATED += ("path", "test", "no_regret")
_SHOWN = 20


@with_recipe(leave_out=_SIMULATED, network="")
def deploy(
    recipe: "Recipe",
    picks: dict[str, object],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the sites' folders go.")],
    algorithm: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Default: adaptive-saddle-point.")
    ] = None,
    address: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE=HOST:PORT", help="Once for each site. Default: loopback."),
    ] = None,
    public_key: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE=FILE", help="For a site that ran `saddlenet keygen`."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="For an address with none (7400). Loopback sites count up from it."
        ),
    ] = None,
    first_time: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Of round 1, in ISO 8601. Default: the sample's first."),
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="A site's rows, from its folder (rows.csv). {site} is its name."
        ),
    ] = None,
    lockstep: Annotated[
        bool | None,
        typer.Option(help="Wait for every neighbour in every round.", show_default=False),
    ] = None,
    deadline: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="A round's wait for a neighbour. Default: 5."),
    ] = None,
    personal: Annotated[
        bool | None,
        typer.Option(
            help="Each site predicts with its own mix of models. Default: on.", show_default=False
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Change the deployment in DIR. Keys, links and state stay."),
    ] = False,
) -> None:
    """Write each site's config and key, for `saddlenet agent`.

    FILE is a sample of rows, or a header line alone. It fixes the columns and the clock. With
    --ahead the sites forecast, and otherwise they learn one model. Rows are private, with
    epsilon=4 and delta=1e-6, unless you give --privacy off.
    """
    from saddlenet._live.deploy.folders import write_folders
    from saddlenet._live.deploy.sample import Flags

    flags = Flags(
        recipe,
        picks,
        algorithm=algorithm,
        addresses=address or (),
        public_keys=public_key or (),
        port=port,
        first_time=first_time,
        input=input,
        lockstep=lockstep,
        deadline=deadline,
        personal=personal,
    )
    _show(write_folders(flags, out, force), flags.options.across)


def _show(done: "Written", across: bool) -> None:
    first = done.sites[0].config
    method, clock = first.method, first.clock
    weights = "" if first.forecast else f" Weights: {method.dimension}."
    print(f"Sites: {len(done.sites)}. Algorithm: {method.algorithm}.{weights}")
    if clock.columns:
        print(f"Round 1 is at {clock.start}, and a round lasts {clock.every}.")
    else:
        print("Each row is a round.")
    if clock.closed:
        print(f"Taken as closed, since no site ever has a row then: {clock.closed}.")
    if outline := first.forecast:
        ahead = ",".join(map(str, outline.ahead))
        print(f"Each site forecasts with --ahead {ahead} {outline.describe()}.")
    if across:
        columns = f"{clock.columns[0]} and {first.columns['target']['name']}"
        print(f"An agent takes a row for each reading, with the columns {columns}.")
    for paragraph in filter(None, done.notice):
        print(textwrap.fill(paragraph, 96, break_on_hyphens=False))
    new, changed, unchanged = (
        [site for site in done.sites if site.change == change]
        for change in ("new", "changed", "unchanged")
    )
    if done.breach:
        print(f"The sites must start afresh, since {done.breach}")
        print("Stop them all, and move their state folders away.")
    elif changed or unchanged:
        print("The scales, the clock and what the sites have learned stay.")
    which = "new site" if changed or unchanged else "site"
    _list(
        f"Give each {which} its own folder, which holds its secret key, and run there:",
        [site for site in new if site.keys.secret],
    )
    _list(
        "These sites have their own keys. Put each one's agent.toml beside them, and run there:",
        [site for site in new if not site.keys.secret],
    )
    _list("Changed configs. Hand each to its site and restart that agent, one at a time:", changed)
    if unchanged:
        print(f"Unchanged: {listed(site.config.site for site in unchanged)}.")
    if done.left:
        print(f"Left: {listed(done.left)}. Stop those agents, and move their folders away.")


def _list(title: str, sites: "list[SiteFolder]") -> None:
    if sites:
        print(title)
    for site in sites[: None if sites[:1] and sites[0].change == "changed" else _SHOWN]:
        print(f"  saddlenet agent {shlex.quote(str(site.path))}  # listens on {site.config.listen}")
    if len(sites) > _SHOWN and sites[0].change != "changed":
        print(f"  and {len(sites) - _SHOWN} more")
