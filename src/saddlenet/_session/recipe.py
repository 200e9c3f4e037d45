"""A run's inputs as plain values: what the command line gives, and what a file can store."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from saddlenet._algorithms import as_algorithm
from saddlenet._base.errors import InputError, require_count, warn
from saddlenet._base.formats import typed
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._data.files.model_files import restored_constraints, stored_constraints
from saddlenet._data.files.network_files import as_network, read_weights
from saddlenet._domains import as_domain
from saddlenet._engine.compression import as_compression
from saddlenet._engine.faults import as_faults
from saddlenet._losses import as_loss
from saddlenet._networks import Network
from saddlenet._networks.generators import GENERATORS
from saddlenet._privacy import as_budget, require_budget, require_private
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._session.problem import Problem, on_network, pose
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._streams.scenarios import DEFAULT_ROUNDS, as_scenario


@dataclass(frozen=True)
class Recipe:
    files: tuple[str, ...] = ()
    table: Mapping[str, Any] = field(default_factory=dict)  # the TableOptions that were given
    scenario: str | None = None
    agents: int | None = None
    rounds: int | None = None
    network: str = "cycle"
    positions: str | None = None
    largest_part: bool = False
    link_ends: str | None = None
    directed: bool = False
    weights: str | None = None  # a file
    start: str | None = None  # numbers, with commas between them
    path: str | None = None  # a file with a comparator for each round, or "minimisers"
    test: str | None = None  # a file
    loss: str | None = None
    domain: str | None = None
    constraints: str | list[str] | None = None
    faults: str | None = None
    compress: str | None = None
    privacy: str | None = None
    public_sample: str | None = None  # a file
    horizon: int | None = None
    seed: int = 0
    regret: bool = True
    personal: bool | None = None

    def __post_init__(self) -> None:
        if bool(self.files) == bool(self.scenario):
            raise InputError(
                "Give either files, with --target COLUMN, or a scenario: --scenario sensors."
            )
        if self.files and self.rounds is not None:
            raise InputError("--rounds is for scenarios. To end a table early, use --stop-after.")
        if self.scenario and (stray := [name for name in self.table if name != "warmup"]):
            flag = stray[0].replace("_", "-")
            raise InputError(f"--{flag} is for files, but this is a scenario. Leave it out.")
        if self.scenario and self.public_sample:
            raise InputError("--public-sample is for files. A scenario brings its own.")
        if self.scenario and self.test:
            raise InputError("--test is for files, but this is a scenario. Leave it out.")
        require_count("--seed", self.seed, 0)

    def pose(self, algorithm: str | None, lossy: bool = False) -> Problem:
        # A slip in a flag should not wait for a large file to be read.
        as_algorithm(algorithm), as_domain(self.domain), as_faults(self.faults)
        as_compression(self.compress)
        if as_budget(self.privacy):
            require_private(as_algorithm(algorithm), as_loss(self.loss or "squared"))
        problem = pose(*self.open(), algorithm, **self.keywords(), lossy=lossy)
        if flattery := problem.stream.description.flattery:
            warn(flattery)
        if lossy and problem.constraints:
            raise InputError(
                "Long-term constraints do not run on live agents. Use --runtime local or mpi."
            )
        return problem

    def stored(self, problem: Problem) -> tuple[Header, Arrays]:
        """The problem that this recipe posed, for a checkpoint to hold or a rank to be sent."""
        program = problem.program
        settled = dataclasses.replace(
            self, loss=program.loss.spec, domain=program.domain.spec, horizon=problem.horizon
        )
        header = {
            "recipe": settled.to_json(),
            "algorithm": program.algorithm.spec,
            "lossy": program.lossy,
            "constants": program.stored_constants,
            "privacy": problem.privacy.to_json() if problem.privacy else None,
            "table": problem.stream.description.stored(),
        }
        path = {"path": problem.path} if isinstance(problem.path, np.ndarray) else {}
        test = prefixed("test", problem.test.to_arrays()) if problem.test else {}
        header["constraints"], limits = stored_constraints(
            problem.constraints if self.constraints else None
        )
        return header, prefixed("network", problem.network.to_arrays()) | path | test | limits

    @classmethod
    def reopen(
        cls,
        header: Header,
        arrays: Arrays,
        rounds_done: int = 0,
        new_files: Sequence[str] = (),
        stream: Stream | None = None,
    ) -> tuple["Recipe", Problem]:
        """Undoes `stored`. `stream` stands in for the files, on a rank that does not read them."""
        recipe = typed(header["recipe"], cls, "The checkpoint's recipe")
        network = Network.from_arrays(under("network", arrays))
        if recipe.scenario and new_files:
            raise InputError(f"This run is on the scenario {recipe.scenario}, and takes no files.")
        if recipe.scenario:
            stream = recipe.open_scenario(network.agents)
        elif stream is None:
            from saddlenet._data.files import reopen_table

            stream = reopen_table(header["table"], rounds_done, list(new_files))
        kept = {name: header[name] for name in ("constants", "lossy")}
        stored = header.get("privacy")
        kept["privacy"] = stored and typed(stored, Mechanism, "The checkpoint's privacy")
        kept["path"] = arrays.get("path", recipe.path)
        if recipe.test:
            kept["test"] = Chunk.from_arrays(0, 1, under("test", arrays))
        if recipe.constraints:
            kept["constraints"] = restored_constraints(header["constraints"], arrays)
        return recipe, pose(stream, network, header["algorithm"], **recipe.keywords() | kept)

    def open(self) -> tuple[Stream, Network]:
        """The stream and the network, with the same agents in the same order."""
        if self.scenario:
            network = self._network(agents=self._scenario_agents())
            return self.open_scenario(network.agents), network
        stream = self.open_table()
        network = self._network(sites=stream.sites)
        return on_network(stream, network), network

    def open_table(self) -> Any:
        options = {"agents": self.agents, "seed": self.seed, **self.table}
        if self.loss and as_loss(self.loss).classifies:
            options["classify"] = True
        require_budget(self.privacy, self.public_sample)
        if not as_budget(self.privacy):
            return Stream.from_table(list(self.files), **options)
        from saddlenet._data.files import TableOptions
        from saddlenet._privacy.public import open_privately

        return open_privately(list(self.files), TableOptions.from_json(options), self.public_sample)

    def open_scenario(self, agents: int) -> Stream:
        rounds = DEFAULT_ROUNDS if self.rounds is None else self.rounds
        stream = as_scenario(str(self.scenario)).open(agents, rounds, self.seed)
        stream.warmup = self.table.get("warmup", 0)
        if stream.warmup not in range(rounds):
            raise InputError(f"--warmup is {stream.warmup}, but it must be 0 to {rounds - 1}.")
        return stream

    def _scenario_agents(self) -> int | None:
        """None where a file says how many there are."""
        name = self.network.partition(":")[0].strip().lower()
        if self.agents is None and (name not in GENERATORS or self.positions):
            return None
        return as_scenario(str(self.scenario)).open(self.agents, 1, self.seed).agents

    def _network(self, **size: Any) -> Network:
        network = as_network(
            self.network,
            seed=self.seed,
            positions=self.positions,
            largest_part=self.largest_part,
            link_ends=self.link_ends,
            directed=self.directed,
            **size,
        )
        if self.weights is None:
            return network
        return network.with_weights(read_weights(self.weights, network.names))

    def keywords(self) -> dict[str, Any]:
        """For `pose` and `run`."""
        names = (
            "path",
            "test",
            "loss",
            "domain",
            "constraints",
            "faults",
            "compress",
            "privacy",
            "horizon",
            "seed",
            "regret",
        )
        personal = {"personal": True} if self.personal else {}
        return {name: getattr(self, name) for name in names} | {"start": self._start()} | personal

    def _start(self) -> Any:
        if self.start is None:
            return None
        try:
            point = [float(text) for text in self.start.split(",")]
        except ValueError:
            point = [math.nan]
        if not np.isfinite(point).all():
            raise InputError(f"--start is {self.start!r}, but it must be numbers: 0.5,1,-2.")
        return np.array(point if len(point) > 1 else point[0])

    def to_json(self) -> dict[str, Any]:
        """The values that are set. None is not among them, so that TOML can hold them too."""
        values = dataclasses.asdict(self) | {"files": list(self.files)}
        return {name: value for name, value in values.items() if value not in (None, [], {})}
