"""A network inside a program: it takes one round at a time, and predicts in between."""

from typing import Any

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.remedies import for_divergence
from saddlenet._base.errors import InputError, RunError, require_count
from saddlenet._base.types import Floats
from saddlenet._data.files.model_files import as_constraints
from saddlenet._data.files.network_files import as_network
from saddlenet._domains import Domain
from saddlenet._engine.compression import as_compression
from saddlenet._engine.faults import Faults, as_faults
from saddlenet._engine.program import build_program, model_length
from saddlenet._engine.simulation import simulate
from saddlenet._losses import Objective, Softmax, as_loss
from saddlenet._losses.base import require_no_targets
from saddlenet._session.models import apply
from saddlenet._session.problem import default_for
from saddlenet._streams.arrays import as_floats, count_classes, require_signs, scaled_chunk
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.engines import Engines
from saddlenet._tasks.learning import Learning


class Learner:
    """A network inside your program, which takes one round at a time and predicts in between.

    Its agents are those of `run`, and reach the same models. It measures nothing, and uses arrays
    as they are given, with no intercept or scaling.

    Args:
        graph: a `Network`, or anything that `Network.from_graph` takes.
        dimension: p, the number of features.
        algorithm, loss, domain, faults, compress, seed, personal: as in `run`.
        constraints: as in `run`. Past the last round of an array or a file, that round's goes on.
        agents: N, which is needed where `graph` is a generator's name, such as "cycle".
        horizon: the number of rounds to expect, for a method whose default step needs it.

    Example:
        >>> learner, rng = sn.Learner("cycle", 10, agents=4), np.random.default_rng(0)
        >>> for _ in range(300):
        ...     features = rng.normal(size=(4, 10))
        ...     learner.learn(features, features.sum(axis=1))
        >>> round(float(learner.predict(np.ones(10), site=0)), 1)
        10.0
    """

    def __init__(
        self,
        graph: Any,
        dimension: int,
        algorithm: str | Algorithm | None = None,
        loss: str | Objective = "squared",
        domain: str | Domain | None = None,
        *,
        agents: int | None = None,
        horizon: int | None = None,
        faults: str | Faults | None = None,
        compress: str | None = None,
        seed: int = 0,
        constraints: Any = None,
        personal: bool = False,
    ) -> None:
        require_count("dimension", dimension)
        require_count("seed", seed, 0)
        self.network = network = as_network(graph, agents=agents, seed=seed)
        impaired, shortened = as_faults(faults), as_compression(compress)
        algorithm = default_for(algorithm, constraints)
        limits = as_constraints(
            constraints, model_length(as_loss(loss), dimension), network.names, None
        )

        def begin(opening: Chunk | None) -> None:
            program = build_program(
                algorithm,
                loss,
                domain,
                dimension,
                network=network,
                horizon=horizon,
                faults=impaired,
                compress=shortened,
                opening=lambda: opening,
            ).under(limits)
            self._task = Learning(program, range(network.agents), personal=personal)
            self._engines = Engines(
                self._task.channels,
                lambda channel: simulate(
                    channel.program, network, faults=impaired, compress=shortened, seed=seed
                ),
            )

        self._begin, self._scale = begin, 1.0
        begin(None)

    @property
    def rounds(self) -> int:
        """How many rounds it has learned from."""
        return self._engines.rounds

    @property
    def models(self) -> Floats:
        """What the agents will play next, (N, p)."""
        return self._engines.first.models

    def predict(self, features: Any, site: str | int | None = None) -> Any:
        """h·x, or the site's personal mix, whose sign is the class. For softmax, K scores.

        Features are (N, [q,] p), or (..., p) for one site.
        """
        columns = self._engines.first.program.columns
        return apply(self._task.predictor, self.models, columns, self.network.names, features, site)

    def learn(self, features: Any, targets: Any = None) -> None:
        """One round: features (N, [q,] p) and targets (N, [q]), where NaN means no sample.

        An `Objective` may need no targets, and a row of NaN is then no sample.
        """
        program, agents = self._engines.first.program, self.network.agents
        features = as_floats("features", features)
        targets = None if targets is None else as_floats("targets", targets)
        if targets is None:
            require_no_targets(program.loss)
        rows = features.shape[:-1] if targets is None else targets.shape
        if rows[:1] != (agents,) or features.shape != (*rows, program.columns):
            raise InputError(
                f"features have shape {features.shape} and targets {rows}. One round "
                f"needs ({agents}, {program.columns}) and ({agents},), with a second axis for "
                "several samples."
            )
        given = None if targets is None else targets[None]
        chunk, scale = scaled_chunk(self.rounds, features[None], given)
        if isinstance(program.loss, Softmax):
            program.loss.for_classes(count_classes(chunk))
        elif program.loss.classifies:
            require_signs(chunk, program.loss)
        if self.rounds == 0:  # a default step may use round 1's features
            self._begin(chunk)
        task, engines = self._task, self._engines
        if not engines.diverged:
            self._scale = max(self._scale, scale)
            if not task.predictor.learns:  # a personal mix can do without the model
                engines.first.stop_beyond(self._scale)
            batch = task.observe(chunk)
            if played := engines.learn(batch.samples, record=task.predictor.learns):
                task.issue(batch, played)
        if engines.diverged:
            raise RunError(f"Diverged at round {self.rounds}. {for_divergence(program.algorithm)}")
