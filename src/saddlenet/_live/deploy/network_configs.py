"""A config for each site of a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.errors import InputError
from saddlenet._base.storage import write_atomically
from saddlenet._base.types import Floats
from saddlenet._live.config import CONFIG_NAME, Config, Link, ip_address
from saddlenet._live.transport.sockets import ANY_ADDRESS
from saddlenet._networks import Network
from saddlenet._networks.weights import weights_among

_PREAMBLE = """\
# One site's agent: saddlenet agent agent.toml
# Addresses, times and [input] are this site's to edit. [method], [columns] and the clock's
# start, every and binned must be the same at all sites.

"""


def site_configs(
    network: Network,
    addresses: Sequence[str],
    keys: Sequence[str],
    numbers: Sequence[int],
    **shared: Any,
) -> list[Config]:
    """From each site's address, public key and number."""
    names = network.names
    weights, own_weights = _weights(network, as_algorithm(shared["method"].algorithm))
    sites = []
    for agent in range(network.agents):
        span = slice(network.indptr[agent], network.indptr[agent + 1])
        ends = zip(network.neighbours[span].tolist(), weights[span].tolist(), strict=True)
        config = Config(
            site=names[agent],
            listen=_listening_on(addresses[agent]),
            number=numbers[agent],
            own_weight=float(own_weights[agent]),
            neighbours=tuple(Link(names[j], addresses[j], keys[j], w, numbers[j]) for j, w in ends),
            **shared,
        )
        sites.append(config)
    return sites


def require_live(network: Network, algorithm: Algorithm) -> None:
    """Refuse what links over sockets cannot do."""
    if network.timetable:
        kind = "links that change by round" if network.changing else "one-way links"
        raise InputError(
            f"The network ({network.description}) has {kind}, and live agents need fixed, two-way "
            "ones. Simulate it: `saddlenet run`, with --runtime local or mpi."
        )
    if algorithm.exchanges_per_round > 1:
        raise InputError(
            f"{algorithm.spec} has several exchanges a round, and live agents have one. Use "
            "exchanges=1, or simulate it: `saddlenet run`, with --runtime local or mpi."
        )


def _weights(network: Network, algorithm: Algorithm) -> tuple[Floats, Floats]:
    """On the links, and each site's own."""
    if algorithm.one_way and not network.given_weights:
        return weights_among(network.csr, network.open_in(1), pushes=True)
    return network.weights, network.own_weights


def _listening_on(address: str) -> str:
    """A socket binds to a number, and only the site's own machine knows the one behind a name."""
    host, _, port = address.rpartition(":")
    return address if host.startswith("[") else f"{ip_address(host) or ANY_ADDRESS}:{port}"


def write_config(folder: Path, config: Config) -> Path:
    write_atomically(folder / CONFIG_NAME, (_PREAMBLE + config.to_toml()).encode())
    return folder / CONFIG_NAME
