"""An engine for a simulated network: this member's agents, with the links that the run asks for."""

import functools
from collections.abc import Callable

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._engine.compression import Compression
from saddlenet._engine.engine import Engine
from saddlenet._engine.faults import Faults
from saddlenet._engine.faulty_links import CompressedLinks, FaultyLinks
from saddlenet._engine.intake import Intake
from saddlenet._engine.links import Links, Switchboard
from saddlenet._engine.memory import Memory
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._engine.wiring import Wiring
from saddlenet._networks import Network
from saddlenet._streams.arrays import as_floats

_NO_FAULTS = Faults()


def simulate(
    program: Program,
    network: Network,
    *,
    faults: Faults | None = None,
    compress: Compression | None = None,
    seed: int = 0,
    start: Floats | None = None,
    intake: Intake | None = None,
    threads: int | None = None,
    team: Team | None = None,
) -> Engine:
    team, pooled = team or Team(), program.algorithm.pooled
    own = team.agents(network.agents)
    link_messages = program.blueprint.link_message.width > 0
    key = int(seed) % 2**63
    wiring = Wiring.lone(key) if pooled else team.wiring(network, link_messages, key)
    faults = faults or _NO_FAULTS
    _require_compatible(program, faults, compress)
    links: Callable[[Memory], Links] = Links
    if program.lossy or network.timetable or program.algorithm.one_way:
        # The switchboard writes the weights.
        wiring = wiring._replace(
            weights=wiring.weights.copy(), own_weights=wiring.own_weights.copy()
        )
        impaired = faults, seed, network.names, Switchboard(network, wiring, program.algorithm)
        if program.lossy and compress and program.message_numbers:
            links = functools.partial(CompressedLinks, compress, *impaired)
        elif program.lossy:
            links = functools.partial(FaultyLinks, *impaired)
    return Engine(
        program,
        wiring,
        links,
        agents=own,
        intake=intake,
        start=start,
        threads=threads,
        team=team,
    )


def require_divisible(program: Program, adversary: bool = False) -> None:
    """Refuse what cannot be shared among processes."""
    if adversary or program.algorithm.pooled:
        who = "An adversary" if adversary else program.algorithm.name
        raise InputError(f"{who} sees the whole network, so it needs --runtime local.")


def _require_compatible(program: Program, faults: Faults, compress: Compression | None) -> None:
    if compress and faults.quantise:
        raise InputError(
            "--compress and the fault quantise both round the numbers that are sent. Keep one."
        )
    if faults.delay and program.exchanges > 1:
        raise InputError(
            f"The fault delay counts rounds, but {program.algorithm.spec} has {program.exchanges} "
            "exchanges in each. Leave out the delay, or use one exchange."
        )


def first_plays(start: object, program: Program, own: range, agents: int) -> Floats | None:
    """A user's start, checked, for the block `own`."""
    if start is None:
        return None
    p = program.dimension
    point = as_floats("start", start)
    point = point if point.ndim else np.full(p, point)
    if point.shape not in ((p,), (agents, p)) or not np.isfinite(point).all():
        raise InputError(
            f"start has shape {point.shape}. It must be finite, and of shape ({p},) or "
            f"({agents}, {p})."
        )
    if point.ndim == 1:
        return point
    return point.mean(axis=0) if program.algorithm.pooled else point[own.start : own.stop]
