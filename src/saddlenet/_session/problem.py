"""A run's inputs, checked and in typed form."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._algorithms.damped_saddle_point import ConstrainedSaddlePoint
from saddlenet._base.errors import InputError, require_count
from saddlenet._data.files.model_files import as_constraints, as_path, listed_constraints
from saddlenet._data.files.network_files import as_network
from saddlenet._domains import Domain, as_domain
from saddlenet._domains.constraints import Constraints
from saddlenet._engine.compression import Compression, as_compression
from saddlenet._engine.faults import Faults, as_faults
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program, build_program, model_length
from saddlenet._losses import Objective, Softmax, as_loss
from saddlenet._losses.base import require_no_targets
from saddlenet._measures.held_out import as_test
from saddlenet._measures.regret import MINIMISERS, Path, names_minimisers
from saddlenet._networks import Network
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.public import privately
from saddlenet._privacy.releases import SimulatedReleases
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


@dataclass(frozen=True)
class Problem:
    stream: Stream
    network: Network
    program: Program
    horizon: int
    faults: Faults | None = None
    seed: int = 0
    start: Any = None
    regret: bool = True
    stop_on_divergence: bool = True
    constraints: Constraints | None = field(default=None, kw_only=True)
    path: Path = field(default=None, kw_only=True)
    test: Chunk | None = field(default=None, kw_only=True)
    compress: Compression | None = field(default=None, kw_only=True)
    privacy: Mechanism | None = field(default=None, kw_only=True)
    personal: bool = field(default=False, kw_only=True)

    def intake(self, agents: range) -> Intake:
        """What the algorithm is given of these agents' samples."""
        if not self.privacy:
            return Intake()
        return SimulatedReleases(self.privacy, self.program, agents, self.stream.agents, self.seed)


def pose(
    stream: Stream,
    graph: Any,
    algorithm: str | Algorithm | None = None,
    loss: str | Objective | None = None,
    domain: str | Domain | None = None,
    *,
    faults: str | Faults | None = None,
    compress: str | Compression | None = None,
    privacy: str | Mechanism | None = None,
    public_sample: Any = None,
    personal: bool = False,
    horizon: int | None = None,
    seed: int = 0,
    start: Any = None,
    weights: Any = None,
    path: Any = None,
    test: Any = None,
    constraints: Any = None,
    regret: bool = True,
    stop_on_divergence: bool = True,
    constants: Mapping[str, Any] | None = None,
    lossy: bool = False,
) -> Problem:
    """`constants` are the algorithm's, as stored by the run that this one continues.

    `lossy` prepares for lost messages even with no `faults`, as live agents must.
    """
    if not isinstance(stream, Stream):
        raise InputError(
            f"The stream is a {type(stream).__name__}. Make a Stream with Stream.from_arrays, "
            "Stream.from_table or Stream.scenario."
        )
    require_count("seed", seed, 0)
    horizon = stream.rounds if horizon is None else horizon
    path = stream.path if path is None else path
    constraints = stream.constraints if constraints is None else constraints
    algorithm, faults = as_algorithm(default_for(algorithm, constraints)), as_faults(faults)
    compress = as_compression(compress)
    domain = as_domain(stream.domain if domain is None else domain)
    loss = as_loss((stream.loss or "squared") if loss is None else loss)
    stream, mechanism = privately(stream, algorithm, loss, privacy, public_sample)
    stream, loss = matched(stream, loss)
    network = as_network(
        graph, agents=stream.agents, sites=stream.sites, seed=seed, rounds=stream.rounds
    )
    stream = on_network(stream, network).fresh()
    if weights is not None:
        network = network.with_weights(weights)
    size = model_length(loss, stream.dimension), network.names, stream.rounds
    constraints = as_constraints(constraints, *size, stream.description.schema)
    program = build_program(
        algorithm,
        loss,
        domain,
        stream.dimension,
        network=network,
        constants=constants,
        horizon=horizon,
        intercept=stream.intercept,
        lossy=lossy,
        faults=faults,
        compress=compress,
        sparse=stream.sparse,
        lipschitz=stream.lipschitz if loss == stream.loss else None,
        opening=(lambda: None) if mechanism else stream.opening,
    )
    return Problem(
        stream,
        network,
        program.under(constraints),
        horizon,
        faults,
        seed,
        start,
        regret,
        stop_on_divergence,
        constraints=constraints,
        path=MINIMISERS if names_minimisers(path) else as_path(path, stream, program.dimension),
        test=as_test(test, stream, program.loss),
        compress=compress,
        privacy=mechanism,
        personal=bool(personal),
    )


def matched(stream: Stream, loss: Objective) -> tuple[Stream, Objective]:
    """The stream with the targets that the loss needs, and softmax with the stream's classes."""
    if not stream.has_targets:
        require_no_targets(loss)
    if isinstance(loss, Softmax):
        stream, classes = stream.numbered()
        return stream, loss.for_classes(classes)
    if loss.classifies:
        stream.require_classes(loss)
    return stream, loss


def default_for(algorithm: str | Algorithm | None, constraints: Any) -> str | Algorithm | None:
    """Under constraints, the default is the method that heeds them."""
    heeds = algorithm is None and listed_constraints(constraints)
    return ConstrainedSaddlePoint() if heeds else algorithm


def on_network(stream: Stream, network: Network) -> Stream:
    """The stream with the network's agents: relays added, or sites outside it left out."""
    if stream.sites is None or stream.sites is network.names:
        return stream
    if all(a == b for a, b in itertools.zip_longest(stream.sites, network.names)):
        return stream
    return stream.with_sites(network.names)
