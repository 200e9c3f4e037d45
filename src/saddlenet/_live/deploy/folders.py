"""Each site's folder, from the flags: for the command, and for `saddlenet.deploy` in Python.

All is worked out and checked first, so a refusal leaves the folders as they were.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from saddlenet._algorithms import as_algorithm
from saddlenet._base.errors import require_count, unknown, warn
from saddlenet._base.formats import typed
from saddlenet._base.storage import Header, claim_folder, require_free
from saddlenet._data.files import TableOptions
from saddlenet._data.rules.schema import Schema
from saddlenet._engine.compression import as_compression
from saddlenet._engine.program import Program, build_program
from saddlenet._live.config import (
    CONFIG_NAME,
    Config,
    Deployed,
    InputSettings,
    Shared,
    write_config,
)
from saddlenet._live.deploy import sites
from saddlenet._live.deploy.existing import (
    Existing,
    differs,
    kept_mechanisms,
    kept_method,
    kept_sample,
    with_own_edits,
)
from saddlenet._live.deploy.notice import Notice, notice_of
from saddlenet._live.deploy.sample import PICKS, Flags, Sample, read_sample, with_outline
from saddlenet._live.keys import KeyPair, import_zmq
from saddlenet._live.transport.terms import difference, shared_terms
from saddlenet._losses import Loss
from saddlenet._networks import Network
from saddlenet._privacy import require_private
from saddlenet._privacy.field import release_terms, require_same_terms
from saddlenet._session.recipe import Recipe

Place = str | os.PathLike[str]
_OF_RECIPE = {"network", "positions", "largest_part", "link_ends", "directed", "weights", "seed"}
_OF_RECIPE |= {"compress", "loss", "domain", "horizon", "privacy", "public_sample"}
_NOT_DEPLOYED = {"agents", "deal", "skew", "seed", "recipe", "picks"}
_UNREPAIRED = ("saddle-point", "gradient-tracking")


@dataclass(frozen=True)
class SiteFolder:
    config: Config
    path: Path  # of the config
    keys: KeyPair
    change: Literal["new", "changed", "unchanged"]


@dataclass(frozen=True)
class Written:
    sites: list[SiteFolder]
    left: list[str]
    breach: str | None  # why the checkpoints of the existing deployment no longer fit
    notice: Notice


def deploy(
    sample: Place | Sequence[Place],
    out: Place,
    *,
    addresses: Mapping[str, str] | None = None,
    public_keys: Mapping[str, Place] | None = None,
    force: bool = False,
    **flags: object,
) -> dict[str, Path]:
    """Write a folder with a config and a key for each site of a live network.

    Each row is differentially private, with ε = 4 and δ = 1e-6, unless `privacy` is another budget
    or "off". Each site predicts with its own mix of models, unless `personal=False`. With `ahead`
    the sites forecast, and otherwise they learn one model. Each config opens by saying what will
    leave its site.

    Args:
        sample: Files of rows, or a header alone. They fix the columns and the clock.
        out: Where the sites' folders go.
        addresses: "HOST" or "HOST:PORT" for each site. By default all are on loopback.
        public_keys: For each site that made its own key pair, the public key or its file.
        force: Change the deployment that is in `out`. Keys, links and learning stay.
        **flags: The other flags of `saddlenet deploy`, such as `target="y"` or `ahead=(1, 24)`.

    Returns:
        The path of each site's config, for `Agent`.

    Example:
        >>> _ = open("sample.csv", "w").write("site,x,y\\nnorth,1,2\\nsouth,2,4\\n")
        >>> sn.deploy("sample.csv", "sites", site="site", target="y")["north"].as_posix()
        'sites/north/agent.toml'
    """
    own, table = (
        {each.name for each in dataclasses.fields(kind)} - _NOT_DEPLOYED
        for kind in (Flags, TableOptions)
    )
    for name in flags.keys() - (known := own | table | PICKS | _OF_RECIPE):
        raise unknown("flag", name, sorted(known))

    def among(names: set[str]) -> Header:
        given = ((name, flags[name]) for name in names if flags.get(name) is not None)
        return {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given}

    files = [sample] if isinstance(sample, str | os.PathLike) else sample
    values = {"files": [os.fspath(f) for f in files], "table": among(table), "network": ""}
    parsed = Flags(
        typed(values | among(_OF_RECIPE), Recipe, "deploy"),
        {name: pick for name, pick in among(PICKS).items() if pick is not False},
        addresses=[f"{site}={address}" for site, address in (addresses or {}).items()],
        public_keys=[f"{site}={key}" for site, key in (public_keys or {}).items()],
        **among(own),
    )
    done = write_folders(parsed, Path(out), force)
    if done.breach:
        warn(f"The sites must start afresh, since {done.breach}")
    if done.notice.doubt:
        warn(done.notice.doubt)
    return {site.config.site: site.path for site in done.sites}


def write_folders(flags: Flags, out: Path, force: bool) -> Written:
    """Configs that would not change are left as they are."""
    import_zmq()
    require_free(out, force)
    existing = Existing(out)
    flags = existing.completed(flags)
    sites.require_distributed(as_algorithm(flags.algorithm))
    flags.check()
    sample = read_sample(flags)
    network, generator = sites.site_network(flags, sample.sites, existing)
    old = next((existing.configs[s] for s in network.names if s in existing.configs), None)
    same_time = existing.has_time(sample.clock)
    sample = kept_sample(sample, old, flags, same_time) if old else sample
    sample = with_outline(sample, flags) if flags.picks else sample
    sample = kept_mechanisms(sample, old) if old else sample
    shared = _shared(flags, sample, network, old)
    breach = old and difference(_terms(shared), _terms(old), "this deployment", "the last")
    deployed = Deployed(generator, sample.clock.columns)
    shared = dataclasses.replace(shared, deployed=deployed, joins=bool(old and not breach))
    folders = _site_folders(flags, shared, network, existing)
    notice = notice_of(folders[0].config, sample.rows_per_round)
    claim_folder(out, force)
    for site in folders:
        site.path.parent.mkdir(0o700, exist_ok=True)
        site.keys.write(site.path.parent)
        if site.change != "unchanged":
            write_config(site.path.parent, site.config, str(notice))
    algorithm = as_algorithm(shared.method.algorithm).name
    if (left := existing.left(network.names)) and algorithm in _UNREPAIRED:
        warn(
            f"{algorithm} keeps only a sum over its links, so a site that leaves biases the "
            "others for good. adaptive-saddle-point and damped-saddle-point do not."
        )
    return Written(folders, left, breach or None, notice)


def _shared(flags: Flags, sample: Sample, network: Network, old: Config | None) -> Config:
    """What every site's config has."""
    recipe, options, program = flags.recipe, flags.options, _program(flags, sample, network)
    method = Shared.of(program, network.agents, sample.scale, recipe.horizon or 0, recipe.compress)
    if old and bool(old.privacy) == bool(sample.privacy):
        method = kept_method(method, old.method)
    if flags.personal:
        sample.loss.require_linear("--personal")
    can_mix = isinstance(sample.loss, Loss)
    settings: Header = {"personal": can_mix, "lockstep": False, "deadline": Config.deadline}
    settings |= {name: getattr(old, name) for name in settings if old}
    settings |= {name: flags.given[name] for name in settings if name in flags.given}
    return dataclasses.replace(
        Config.unplaced(method),
        **settings,
        start_deadline=max(Config.start_deadline, settings["deadline"]),
        aggregate=options.aggregate or "",
        absent=options.absent or "",
        sample_rounds=sample.rounds,
        seed=recipe.seed % 2**63 or (old.seed if old else 0),
        input=InputSettings(
            flags.input or InputSettings.path,
            ",".join(options.site),
            options.delimiter or "",
            options.decimal or "",
            options.encoding or InputSettings.encoding,
            options.missing,
            options.columns,
        ),
        clock=sample.clock,
        columns=sample.schema.to_json(),
        privacy=sample.privacy,
        forecast=sample.outline,
    )


def _program(flags: Flags, sample: Sample, network: Network) -> Program:
    recipe, algorithm, schema = flags.recipe, as_algorithm(flags.algorithm), sample.schema
    sites.require_live(network, algorithm)
    if flags.budget:  # only now, since --privacy off is no remedy for what cannot run live
        require_private(algorithm, sample.loss)
    if recipe.horizon is not None:
        require_count("--horizon", recipe.horizon)
    setting: Header = {"horizon": recipe.horizon, "lossy": True}
    setting["compress"] = as_compression(recipe.compress)
    if sample.outline:
        return sample.outline.program(network, flags.algorithm, **setting)
    setting |= {"network": network, "intercept": True, "opening": lambda: sample.opening}
    program = build_program(algorithm, sample.loss, recipe.domain, schema.dimension, **setting)
    program.blueprint  # noqa: B018  (it refuses a domain of the wrong size)
    return program


def _terms(config: Config) -> Header:
    return shared_terms(config, config.method.program())


def _site_folders(
    flags: Flags, shared: Config, network: Network, existing: Existing
) -> list[SiteFolder]:
    names, same_time = network.names, existing.has_time(shared.clock)
    folders = sites.site_folders(names, existing)
    pairs = sites.site_keys(folders, flags.public_keys, existing)
    addresses = sites.site_addresses(names, flags, existing)
    keys, numbers = [pair.public for pair in pairs], existing.numbers(names)
    configs = sites.site_configs(shared, network, addresses, keys, numbers)
    moved = {s for s, at in zip(names, addresses, strict=True) if at not in existing.addresses(s)}
    found = []
    for config, pair in zip(configs, pairs, strict=True):
        old, folder = existing.configs.get(config.site), folders[config.site]
        path = config.input.path.replace("{site}", config.site)
        config = dataclasses.replace(
            config,
            input=dataclasses.replace(config.input, path=path),
            public_key=pair.public if _made_its_own(old, pair, existing) else "",
        )
        config = with_own_edits(config, old, flags, moved, same_time) if old else config
        schema = Schema.from_json(config.columns)
        require_same_terms(folder, release_terms(config.privacy, config.site, schema, config.clock))
        changed = old and differs(config, old)
        place = config, folder / CONFIG_NAME, pair
        found.append(SiteFolder(*place, "changed" if changed else "unchanged" if old else "new"))
    return found


def _made_its_own(old: Config | None, pair: KeyPair, existing: Existing) -> bool:
    """A key that `deploy` made and handed out is not, so that its site's config need not change."""
    if old and old.public_key:
        return pair.secret is None or old.public_key == pair.public
    links = existing.links.get(old.site, []) if old else []
    return pair.secret is None and all(link.public_key != pair.public for link in links)
