"""What each site of a deployment has of its own: its links, address, folder and key.

Each follows from the flags or, where they are silent, stays as it was. `site_configs` puts them
together with what all sites share.
"""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._data.rules.cells import to_text
from saddlenet._live.config import LOOPBACK, Config, Link, ip_address, require_address
from saddlenet._live.deploy.existing import Existing
from saddlenet._live.deploy.sample import Flags
from saddlenet._live.keys import (
    PUBLIC_KEY,
    SECRET_KEY,
    KeyPair,
    is_key,
    new_secret,
    read_public,
    read_secret,
)
from saddlenet._live.transport.sockets import ANY_ADDRESS
from saddlenet._networks import Network
from saddlenet._networks.generators import GENERATORS
from saddlenet._networks.links import from_pairs
from saddlenet._networks.weights import weights_among
from saddlenet._session.recipe import Recipe

MAX_SITES = 10_000
DEFAULT_NETWORK = "expander"
DEFAULT_PORT = 7400


def site_network(flags: Flags, sampled: Sequence[str], existing: Existing) -> tuple[Network, str]:
    """The network, and its generator if it has one.

    A file names its own sites. For a generator, the addresses or the sample must. An existing site
    that has no address among those of others has left, although the sample may still name it.
    """
    recipe, addressed = flags.recipe, _given_addresses(flags.addresses)
    new = [site for site in sampled if site not in existing]
    if recipe.network and recipe.network.partition(":")[0].strip().lower() not in GENERATORS:
        network = recipe._network()
        return network if set(new) <= set(network.names) else recipe._network(sites=sampled), ""
    sites = sorted({*addressed, *(new if any(s in existing for s in addressed) else sampled)})
    if not recipe.network and existing.members:
        generators = {config.deployed.network for config in existing.members}
        generator = generators.pop() if len(generators) == 1 else ""
        # A network from a file may have sites that no sample names.
        same = _as_it_is(existing.members, sites, complete=bool(generator or addressed))
        if same and not recipe.weights:
            return same, generator
        if not generator:
            raise InputError(
                f"The links of the sites in {existing.out} were given by --network. To change the "
                "sites, give it again: a file with the new links, or a generator such as "
                f"{DEFAULT_NETWORK}."
            )
        seed = recipe.seed or existing.members[0].seed
        recipe = dataclasses.replace(recipe, network=generator, seed=seed)
    return _generated(dataclasses.replace(recipe, network=recipe.network or DEFAULT_NETWORK), sites)


def _generated(recipe: Recipe, sites: Sequence[str]) -> tuple[Network, str]:
    if not (sites or recipe.positions):
        raise InputError(
            "Nothing names the sites. Give a network file with --network, each site's --address, "
            "or a sample of all sites with --site."
        )
    return recipe._network(sites=sites or None), recipe.network


def _as_it_is(members: Sequence[Config], named: Sequence[str], complete: bool) -> Network | None:
    """None if a site joins or, where the names are `complete`, leaves."""
    agent = {config.site: place for place, config in enumerate(members)}
    links = [(agent[each.site], to) for each in members for to in each.neighbours]
    leaves = complete and named and agent.keys() - named
    if leaves or {*named, *(to.site for _, to in links)} - agent.keys():
        return None
    ends = [own for own, _ in links], [agent[to.site] for _, to in links]
    network = Network(from_pairs(len(agent), *ends), tuple(agent), "as deployed")
    if as_algorithm(members[0].method.algorithm).one_way:  # its weights are no others'
        return network
    weights = np.array([to.weight for _, to in links])[np.lexsort(ends[::-1])]
    own_weights = np.array([config.own_weight for config in members])
    if np.array_equal(weights, network.weights):
        return network
    return dataclasses.replace(network, given_weights=(weights, own_weights))


def require_live(network: Network, algorithm: Algorithm) -> None:
    """Refuse what links over sockets cannot do."""
    if network.agents > MAX_SITES:
        raise InputError(
            f"{network.agents:,} sites are past a deployment's limit of {MAX_SITES:,}."
        )
    if network.timetable:
        kind = "links that change by round" if network.changing else "one-way links"
        raise InputError(
            f"The network ({network.description}) has {kind}, and live agents need fixed, two-way "
            "ones. Simulate it: `saddlenet run`, with --runtime local or mpi."
        )
    require_distributed(algorithm)


def require_distributed(algorithm: Algorithm) -> None:
    if algorithm.pooled:
        raise InputError(f"{algorithm.name} sees all sites' rows, so no agent can run it.")
    if algorithm.exchanges_per_round > 1:
        raise InputError(
            f"{algorithm.spec} has several exchanges a round, and live agents have one. Use "
            "exchanges=1, or simulate it: `saddlenet run`, with --runtime local or mpi."
        )


def site_configs(
    shared: Config,
    network: Network,
    addresses: Sequence[str],
    keys: Sequence[str],
    numbers: Sequence[int],
) -> list[Config]:
    """Each is `shared`, with its own name, address and links. `keys` are the public ones."""
    names, weights, own_weights = network.names, network.weights, network.own_weights
    if as_algorithm(shared.method.algorithm).one_way and not network.given_weights:
        weights, own_weights = weights_among(network.csr, network.open_in(1), pushes=True)
    sites = []
    for agent in range(network.agents):
        span = slice(network.indptr[agent], network.indptr[agent + 1])
        ends = zip(network.neighbours[span].tolist(), weights[span].tolist(), strict=True)
        config = dataclasses.replace(
            shared,
            site=names[agent],
            listen=_listening_on(addresses[agent]),
            number=numbers[agent],
            own_weight=float(own_weights[agent]),
            neighbours=tuple(Link(names[j], addresses[j], keys[j], w, numbers[j]) for j, w in ends),
        )
        sites.append(config)
    return sites


def _listening_on(address: str) -> str:
    """A socket binds to a number, and only the site's own machine knows the one behind a name."""
    host, _, port = address.rpartition(":")
    return address if host.startswith("[") else f"{ip_address(host) or ANY_ADDRESS}:{port}"


def _given_addresses(texts: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for text in texts:
        site, _, address = map(to_text, text.rpartition("="))
        if not (site and address):
            raise InputError(f"--address is {text!r}, but it must be like north=10.0.0.5:7400.")
        if given.setdefault(site, address) != address:
            raise InputError(f"Two agents have the id {site!r} in --address. Name each once.")
    return given


def site_addresses(sites: Sequence[str], flags: Flags, existing: Existing) -> list[str]:
    given, first = _given_addresses(flags.addresses), flags.port
    port = DEFAULT_PORT if first is None else first
    if not 0 < port <= 65536 - (1 if given else len(sites)):
        raise InputError(f"--port is {port}, but the sites' ports must be from 1 to 65535.")
    if not given:
        return _unnamed_addresses(sites, first, existing)
    if strangers := [site for site in given if site not in sites]:
        raise unknown("site", strangers[0], sites)
    if lacking := [site for site in sites if site not in given]:
        raise InputError(f"There is no --address for {listed(lacking)}. Give each site's, or none.")
    owners: dict[str, str] = {}
    for site in sites:
        address = given[site] + ("" if re.fullmatch(r".*:\d++", given[site]) else f":{port}")
        require_address(f"The --address of {site}", address)
        if owners.setdefault(address, site) != site:
            raise InputError(f"{owners[address]} and {site} are both at {address}. Give two ports.")
    return list(owners)


def _unnamed_addresses(sites: Sequence[str], first: int | None, existing: Existing) -> list[str]:
    """As they were, and on loopback for new sites."""
    known = {s: existing.addresses(s)[0] for s in (*existing.links, *existing.configs)}
    ports = [int(address.rpartition(":")[2]) for address in known.values()]
    if first is not None and first not in ports:
        known, ports = {}, []
    new = [site for site in sites if site not in known]
    if new and not all(address.startswith(LOOPBACK) for address in known.values()):
        raise InputError(f"There is no --address for {listed(new)}. Give each site's.")
    free = itertools.count(max(ports, default=(first or DEFAULT_PORT) - 1) + 1)
    return [known.get(site) or f"{LOOPBACK}:{next(free)}" for site in sites]


def site_folders(sites: Sequence[str], existing: Existing) -> dict[str, Path]:
    """Safe in a shell, and distinct even where letter case does not count."""
    taken, folders = {folder.name.casefold() for folder in existing.folders.values()}, {}
    for site in sites:
        name = re.sub(r"^[.-]|[^\w.-]", "_", site)[:60]
        while site not in existing.folders and name.casefold() in taken:
            name += "_"
        folders[site] = existing.folders.get(site, existing.out / name)
        taken.add(folders[site].name.casefold())
    return folders


def site_keys(
    folders: Mapping[str, Path], texts: Sequence[str], existing: Existing
) -> list[KeyPair]:
    """`texts` are the --public-key flags."""
    pairs: dict[str, KeyPair] = {}
    for site, key in map(_given_key, texts):
        if site not in folders:
            raise unknown("site", site, folders)
        if pairs.setdefault(site, KeyPair(key)).public != key:
            raise InputError(f"--public-key gives {site} two keys. Name each site once.")
    for site, folder in folders.items():
        if site not in pairs and (folder / SECRET_KEY).exists():
            pairs[site] = KeyPair.of(read_secret(folder / SECRET_KEY))
        elif site not in pairs and (folder / PUBLIC_KEY).exists():
            pairs[site] = KeyPair(read_public(folder / PUBLIC_KEY))
    known = [site for site in folders if site in existing.links]
    # Deleting a secret key asks for a new one. Where most are gone, they were handed out.
    if 2 * len(gone := [site for site in known if site not in pairs]) > len(known):
        warn(f"The secret keys of {listed(gone)} are not here, so those sites keep their own.")
        pairs |= {site: KeyPair(existing.links[site][0].public_key) for site in gone}
    keys = [pairs.get(site) or KeyPair.of(new_secret()) for site in folders]
    if len({pair.public for pair in keys}) < len(keys):
        raise InputError("Two sites have one key. Run `saddlenet keygen` once for each site.")
    return keys


def _given_key(text: str) -> tuple[str, str]:
    site, _, key = text.strip().partition("=")
    if not (site and key):
        raise InputError(f"--public-key is {text!r}, but it must be like north=north/public.key.")
    return site.strip(), key if is_key(key) and not Path(key).exists() else read_public(Path(key))
