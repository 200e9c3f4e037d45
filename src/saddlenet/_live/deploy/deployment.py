"""`saddlenet deploy`: from a network and a sample, or a bare header, to each site's folder."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from saddlenet._algorithms import as_algorithm
from saddlenet._base.errors import InputError, listed, require_count, unknown, warn
from saddlenet._base.storage import claim_folder, require_free
from saddlenet._data.rules.cells import to_text
from saddlenet._engine.compression import as_compression
from saddlenet._engine.program import Program, build_program
from saddlenet._live.config import (
    CONFIG_NAME,
    LOOPBACK,
    Config,
    InputSettings,
    Shared,
    require_address,
)
from saddlenet._live.deploy.existing import (
    Earlier,
    differs,
    kept_method,
    kept_sample,
    with_own_edits,
)
from saddlenet._live.deploy.forecast_sample import (
    FORECAST_FLAGS,
    outline_of,
    read_forecast_sample,
    with_mechanisms,
)
from saddlenet._live.deploy.network_configs import require_live, site_configs, write_config
from saddlenet._live.deploy.sample import Sample, read_sample
from saddlenet._live.deploy.site_keys import KeyPair, site_keys
from saddlenet._live.keys import import_zmq
from saddlenet._live.site.privacy import release_terms
from saddlenet._live.transport.terms import difference, shared_terms
from saddlenet._losses import Logistic, Squared, as_loss
from saddlenet._networks import Network
from saddlenet._networks.generators import GENERATORS
from saddlenet._privacy.budget import as_budget
from saddlenet._privacy.journal import require_same_terms
from saddlenet._privacy.refusals import require_private
from saddlenet._session.recipe import Recipe
from saddlenet._tasks.forecasting.outline import Outline

MAX_SITES = 10_000
DEFAULT_PORT = 7400
_SETTINGS = ("lockstep", "deadline", "personal")
_UNREPAIRED = ("saddle-point", "gradient-tracking")


@dataclass(frozen=True)
class Choices:
    """The flags of `saddlenet deploy` that `saddlenet run` does not have."""

    algorithm: str | None = None
    addresses: Sequence[str] = ()  # SITE=HOST[:PORT]
    public_keys: Sequence[str] = ()  # SITE=FILE or SITE=KEY
    # What is None has its default, or stays as an earlier deployment had it.
    port: int | None = None
    first_time: str | None = None
    input: str | None = None
    lockstep: bool | None = None
    deadline: float | None = None
    personal: bool | None = None
    # Lists, or text such as "1,24".
    ahead: Any = None
    seasons: Any = None
    calendar: Any = None
    interval: float | None = None


@dataclass(frozen=True)
class Deployed:
    config: Config
    path: Path
    change: str  # "new", "changed" or "unchanged"
    has_secret: bool  # whether its folder does


@dataclass(frozen=True)
class Deployment:
    sites: list[Deployed]
    left: list[str]
    breach: str | None = None  # why checkpoints of the earlier deployment no longer fit


def write_deployment(recipe: Recipe, choices: Choices, out: Path, force: bool) -> Deployment:
    """Write the folders. Configs that would not change are left as they are."""
    import_zmq()
    require_free(out, force)
    if not as_budget(recipe.privacy):
        recipe = dataclasses.replace(recipe, privacy=None)
    given, earlier = _given_addresses(choices.addresses), Earlier(out)
    flags = {k: v for k, v in (vars(choices) | dict(recipe.table)).items() if v is not None}
    if recipe.privacy is not None:
        require_private(as_algorithm(choices.algorithm), as_loss(recipe.loss or "squared"))
    if recipe.constraints:
        raise InputError("Long-term constraints do not run on live agents. Simulate them: `run`.")
    as_compression(recipe.compress)
    sample = _sample(recipe, flags)
    network = _network(recipe, sample, list(given), earlier)
    if network.agents > MAX_SITES:
        raise InputError(
            f"{network.agents:,} sites are past a deployment's limit of {MAX_SITES:,}."
        )
    names, old = network.names, next(iter(earlier.among(network.names)), None)
    if old and old.privacy and not sample.privacy:
        raise InputError(
            f"The sites in {out} are private, and without --privacy they would send their rows "
            "unprotected. Give --privacy again, or deploy to another folder."
        )
    sample = kept_sample(sample, old, flags) if old else sample
    outline = outline_of(sample, flags) if "ahead" in flags else None
    if outline and sample.privacy:
        sample = with_mechanisms(sample, outline, recipe, old)
    program = _program(recipe, choices, sample, network, outline)
    method = Shared.of(program, network.agents, sample.scale, recipe.horizon or 0, recipe.compress)
    folders = _folders(names, out, earlier)
    pairs = site_keys(folders, choices.public_keys, earlier)
    addresses = _addresses(names, given, choices.port, earlier)
    settings = {name: getattr(old, name) for name in _SETTINGS if old}
    settings |= {name: flags[name] for name in _SETTINGS if name in flags}
    keeps_method = old and bool(old.privacy) == bool(sample.privacy)
    configs = site_configs(
        network,
        addresses,
        [pair.public for pair in pairs],
        earlier.numbers(names),
        method=kept_method(method, old.method) if keeps_method and old else method,
        privacy=sample.privacy,
        forecast=outline,
        columns=sample.schema.to_json(),
        clock=sample.clock,
        sample_rounds=sample.rounds,
        seed=recipe.seed % 2**63,
        start_deadline=max(Config.start_deadline, settings.get("deadline", 0)),
        **settings,
    )
    breach = old and difference(_terms(configs[0]), _terms(old), "this deployment", "the last")
    moved = {s for s, at in zip(names, addresses, strict=True) if at not in earlier.addresses(s)}
    sites = []
    for config, pair in zip(configs, pairs, strict=True):
        before = earlier.configs.get(config.site)
        path = (choices.input or InputSettings.path).replace("{site}", config.site)
        is_own = pair.secret is None or (before and before.public_key == pair.public)
        config = dataclasses.replace(
            config,
            input=dataclasses.replace(sample.input, path=path),
            public_key=pair.public if is_own and not _is_handed_out(before, pair, earlier) else "",
            joins=bool(old and not breach),
        )
        config = with_own_edits(config, before, moved, flags) if before else config
        require_same_terms(folders[config.site], release_terms(config))
        change = "new" if not before else "changed" if differs(config, before) else "unchanged"
        sites.append(
            Deployed(config, folders[config.site] / CONFIG_NAME, change, bool(pair.secret))
        )
    claim_folder(out, force)
    for site, pair in zip(sites, pairs, strict=True):
        site.path.parent.mkdir(0o700, exist_ok=True)
        pair.write(site.path.parent)
        if site.change != "unchanged":
            write_config(site.path.parent, site.config)
    if (left := earlier.left(names)) and program.algorithm.name in _UNREPAIRED:
        warn(
            f"{program.algorithm.name} keeps only a sum over its links, so a site that leaves "
            "biases the others for good. adaptive-saddle-point and damped-saddle-point do not."
        )
    return Deployment(sites, left, breach or None)


def _sample(recipe: Recipe, flags: dict[str, Any]) -> Sample:
    if "ahead" in flags:
        return read_forecast_sample(recipe, flags)
    if stray := [name for name in FORECAST_FLAGS if name in flags]:
        raise InputError(f"--{stray[0]} is for forecasts. Give their horizons too: --ahead 1,24.")
    return read_sample(recipe, flags.get("first_time"))


def _terms(config: Config) -> dict[str, Any]:
    return shared_terms(config, config.method.program())


def _is_handed_out(before: Config | None, pair: KeyPair, earlier: Earlier) -> bool:
    """Whether the key is one that `deploy` made, so that its site's config need not change."""
    links = earlier.links.get(before.site, []) if before and not before.public_key else []
    return any(link.public_key == pair.public for link in links)


def _network(recipe: Recipe, sample: Sample, addressed: list[str], earlier: Earlier) -> Network:
    """A file names its own sites. For a generator, the addresses or the sample must.

    A site of the earlier deployment that only the sample still names has left.
    """
    others = [site for site in sample.sites if site not in earlier]
    if recipe.network.partition(":")[0].strip().lower() not in GENERATORS:
        network = recipe._network()
        named = set(others) <= set(network.names)
        return network if named else recipe._network(sites=sample.sites)
    sites = sorted(
        {*addressed, *(others if any(s in earlier for s in addressed) else sample.sites)}
    )
    if not (sites or recipe.positions):
        raise InputError(
            "Nothing names the sites. Give a network file with --network, each site's --address, "
            "or a sample of all sites with --site."
        )
    return recipe._network(sites=sites or None)


def _program(
    recipe: Recipe, choices: Choices, sample: Sample, network: Network, outline: Outline | None
) -> Program:
    algorithm, schema = as_algorithm(choices.algorithm), sample.schema
    if algorithm.pooled:
        raise InputError(f"{algorithm.name} sees all sites' rows, so no agent can run it.")
    require_live(network, algorithm)
    loss = as_loss(recipe.loss) if recipe.loss else Logistic() if schema.labels else Squared()
    if sample.privacy:
        require_private(algorithm, loss)
    if recipe.horizon is not None:
        require_count("--horizon", recipe.horizon)
    setting: dict[str, Any] = {"horizon": recipe.horizon, "lossy": True}
    setting["compress"] = as_compression(recipe.compress)
    if outline:
        return outline.program(network, choices.algorithm, **setting)
    program = build_program(
        algorithm,
        loss,
        recipe.domain,
        schema.dimension,
        network=network,
        intercept=True,
        opening=lambda: sample.opening,
        **setting,
    )
    program.blueprint  # noqa: B018  (it refuses a domain of the wrong size)
    return program


def _given_addresses(texts: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for text in texts:
        site, _, address = map(to_text, text.rpartition("="))
        if not (site and address):
            raise InputError(f"--address is {text!r}, but it must be like north=10.0.0.5:7400.")
        if given.setdefault(site, address) != address:
            raise InputError(f"Two agents have the id {site!r} in --address. Name each once.")
    return given


def _addresses(
    sites: Sequence[str], given: dict[str, str], first: int | None, earlier: Earlier
) -> list[str]:
    port = DEFAULT_PORT if first is None else first
    if not 0 < port <= 65536 - (1 if given else len(sites)):
        raise InputError(f"--port is {port}, but the sites' ports must be from 1 to 65535.")
    if not given:
        return _unnamed_addresses(sites, first, earlier)
    if strangers := [site for site in given if site not in sites]:
        raise unknown("site", strangers[0], sites)
    if lacking := [site for site in sites if site not in given]:
        raise InputError(f"There is no --address for {listed(lacking)}. Give each site's, or none.")
    owners: dict[str, str] = {}
    for site in sites:
        address = given[site] if re.search(r":\d+$", given[site]) else f"{given[site]}:{port}"
        require_address(f"The --address of {site}", address)
        if owners.setdefault(address, site) != site:
            raise InputError(f"{owners[address]} and {site} are both at {address}. Give two ports.")
    return list(owners)


def _unnamed_addresses(sites: Sequence[str], first: int | None, earlier: Earlier) -> list[str]:
    """As they were, and on loopback for new sites."""
    known = {s: earlier.addresses(s)[0] for s in (*earlier.links, *earlier.configs)}
    ports = [int(address.rpartition(":")[2]) for address in known.values()]
    if first is not None and first not in ports:
        known, ports = {}, []
    new = [site for site in sites if site not in known]
    if new and not all(address.startswith(LOOPBACK) for address in known.values()):
        raise InputError(f"There is no --address for {listed(new)}. Give each site's.")
    free = itertools.count(max(ports, default=(first or DEFAULT_PORT) - 1) + 1)
    return [known.get(site) or f"{LOOPBACK}:{next(free)}" for site in sites]


def _folders(sites: Sequence[str], out: Path, earlier: Earlier) -> dict[str, Path]:
    """Safe in a shell, and distinct even where letter case does not count."""
    taken, folders = {folder.name.casefold() for folder in earlier.folders.values()}, {}
    for site in sites:
        name = re.sub(r"^[.-]|[^\w.-]", "_", site)[:60]
        while site not in earlier.folders and name.casefold() in taken:
            name += "_"
        folders[site] = earlier.folders.get(site, out / name)
        taken.add(folders[site].name.casefold())
    return folders
