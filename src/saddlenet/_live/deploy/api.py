"""`saddlenet.deploy`: the command's equal in Python."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from saddlenet._base.errors import unknown, warn
from saddlenet._base.formats import typed
from saddlenet._data.files import TableOptions
from saddlenet._live.deploy.deployment import Choices, write_deployment
from saddlenet._session.recipe import Recipe

Place = str | os.PathLike[str]
_SHARED = "network positions largest_part link_ends directed weights compress loss domain horizon"
_SHARED += " privacy public_sample seed"
_NOT_DEPLOYED = ("agents", "deal", "skew", "seed")


def deploy(
    sample: Place | Sequence[Place],
    out: Place,
    *,
    addresses: Mapping[str, str] | None = None,
    public_keys: Mapping[str, Place] | None = None,
    force: bool = False,
    **flags: Any,
) -> dict[str, Path]:
    """Write a folder with a config and a key for each site of a live network.

    Args:
        sample: One or more files of rows, which fix the columns, their scales and the clock.
        out: Where the sites' folders go.
        addresses: "HOST" or "HOST:PORT" for each site. By default all are on loopback.
        public_keys: For each site that made its own key pair, the public key or its file.
        force: Change the deployment that is in `out`. Keys, scales and learning stay.
        **flags: The other flags of `saddlenet deploy`, such as `target="y"` or `ahead=(1, 24)`.

    Returns:
        The path of each site's config, for `Agent`.

    Example:
        >>> _ = open("sample.csv", "w").write("site,x,y\\nnorth,1,2\\nsouth,2,4\\n")
        >>> sn.deploy("sample.csv", "sites", site="site", target="y", warmup=0)["north"].as_posix()
        'sites/north/agent.toml'
    """
    own, table = ({each.name for each in dataclasses.fields(of)} for of in (Choices, TableOptions))
    table, shared = table.difference(_NOT_DEPLOYED), set(_SHARED.split())
    for name in flags.keys() - own - table - shared:
        raise unknown("flag", name, sorted(own | table | shared))

    def among(names: set[str]) -> dict[str, Any]:
        given = ((name, flags[name]) for name in names if flags.get(name) is not None)
        return {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given}

    files = [sample] if isinstance(sample, str | os.PathLike) else sample
    values = among(shared) | {"files": [os.fspath(f) for f in files], "table": among(table)}
    choices = Choices(
        addresses=[f"{site}={address}" for site, address in (addresses or {}).items()],
        public_keys=[f"{site}={key}" for site, key in (public_keys or {}).items()],
        **among(own),
    )
    done = write_deployment(typed(values, Recipe, "deploy"), choices, Path(out), force)
    if done.breach:
        warn(f"The sites must start afresh, since {done.breach}")
    return {site.config.site: site.path for site in done.sites}
