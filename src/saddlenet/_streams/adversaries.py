"""Losses chosen after the plays are seen."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, require_count
from saddlenet._base.limits import require_memory
from saddlenet._base.types import Floats
from saddlenet._domains import Box, Domain, as_domain
from saddlenet._losses import Kinked, Objective, as_loss
from saddlenet._streams.arrays import as_floats, scaled_chunk
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


class Adversary(ABC):
    """Picks each round's samples after it has seen the plays.

    Subclass it with `agents`, `dimension` and `reveal`, and give it to `Stream.from_adversary`.
    Its samples are recorded, so every measure works as usual. Each run gets a copy of its own.

    Attributes:
        agents, dimension: N and p.
        samples: q, how many it gives each agent in a round.
        loss, domain: the run's defaults.
        lipschitz: K, if no gradient of its losses will be longer.

    Example:
        >>> class Contrary(sn.Adversary):
        ...     agents, dimension = 3, 10
        ...     def reveal(self, round, plays):  # targets on the far side of 0
        ...         return np.ones((3, 10)), np.where(plays.sum(axis=1) > 0, -1.0, 1.0)
        >>> stream = sn.Stream.from_adversary(Contrary(), rounds=100)
        >>> round(sn.run(stream, "cycle", "daol:step=0.03").regret.networked)
        310
    """

    agents: int
    dimension: int
    samples: int = 1  # q, for each agent and round
    loss: Objective | str | None = None  # the run's defaults
    domain: Domain | str | None = None
    lipschitz: float | None = None  # K, if the losses will keep to one

    @abstractmethod
    def reveal(self, round: int, plays: Floats) -> tuple[Any, Any]:
        """Features (N, [q,] p) and targets (N, [q]), given the plays (N, p) of `round`, from 1."""


class Oscillation(Adversary):
    """Two agents whose losses sum to |x|, though each always meets the same slope.

    f_1(x) = x + max(0, −s x) and f_2(x) = −x + max(0, s x), with s = +1 where x_1 ≥ x_2 and −1
    otherwise. Round 1 leaves out the max terms.
    """

    agents = 2
    dimension = 1
    loss = Kinked()
    domain = Box(-5, 5)
    lipschitz = 2.0

    _FEATURES = np.array([[1.0], [-1.0]])
    _TARGETS = {side: np.full(2, -float(side)) for side in (-1, 0, 1)}

    def reveal(self, round: int, plays: Floats) -> tuple[Floats, Floats]:
        side = 0 if round == 1 else 1 if plays[0, 0] >= plays[1, 0] else -1
        return self._FEATURES, self._TARGETS[side]


class AdversaryStream(Stream):
    """Records what an adversary reveals, so that the measures can replay it."""

    def __init__(self, adversary: Adversary, rounds: int) -> None:
        if not isinstance(adversary, Adversary):
            raise InputError(f"{adversary!r} is no Adversary. Subclass saddlenet.Adversary.")
        require_count("rounds", rounds)
        for name in ("agents", "dimension", "samples"):
            require_count(f"{type(adversary).__name__}.{name}", getattr(adversary, name, None))
        self.adversary, self.rounds = adversary, rounds
        self.agents, self.dimension = adversary.agents, adversary.dimension
        self.loss = None if adversary.loss is None else as_loss(adversary.loss)
        self.domain = None if adversary.domain is None else as_domain(adversary.domain)
        self.lipschitz = adversary.lipschitz
        self.reveal, self.revealed = self._record, 0
        slots = rounds * self.agents
        needed = 8 * slots * (1 + adversary.samples * (self.dimension + 1))
        require_memory(needed, f"Recording {rounds:,} rounds of an adversary", "Use fewer rounds.")
        self.tape = Chunk(
            0,
            self.agents,
            np.arange(slots + 1) * adversary.samples,
            np.zeros((slots * adversary.samples, self.dimension)),
            np.zeros(slots * adversary.samples),
        )

    def opening(self) -> None:
        """Round 1 comes only after the first play."""

    def require_classes(self, loss: Objective) -> None:
        """The targets are not known yet."""

    def fresh(self) -> "AdversaryStream":
        stream = AdversaryStream(copy.deepcopy(self.adversary), self.rounds)
        stream.warmup = self.warmup
        return stream

    def _record(self, plays: Floats) -> None:
        """Record the next round."""
        features, targets = self.adversary.reveal(self.revealed + 1, plays)
        features, targets = as_floats("features", features), as_floats("targets", targets)
        slot, count = self.revealed * self.agents, self.agents * self.adversary.samples
        if targets.size != count or features.shape != (*targets.shape, self.dimension):
            raise InputError(
                f"{type(self.adversary).__name__}.reveal gave features {features.shape} and "
                f"targets {targets.shape}. It must give {self.adversary.samples} sample(s) of "
                f"{self.dimension} features for each of {self.agents} agents."
            )
        row = self.tape.starts[slot]
        # The full check is slow beside a round, so it is kept for the rounds that need it.
        if row != slot * self.adversary.samples or not np.isfinite(
            np.vdot(targets, targets) + np.vdot(features, features)
        ):
            chunk, _ = scaled_chunk(self.revealed, features[None], targets[None])
            self.tape.starts[slot : slot + self.agents + 1] = row + chunk.starts
            features, targets = chunk.features, chunk.targets
        self.tape.features[row : row + targets.size] = features.reshape(-1, self.dimension)
        self.tape.targets[row : row + targets.size] = targets.ravel()
        self.revealed += 1

    def coming(self, start: int, stop: int, agents: range) -> Chunk:
        """A window on the tape, which `reveal` fills as the rounds are played."""
        starts = self.tape.starts[start * self.agents : stop * self.agents + 1]
        return Chunk(start, self.agents, starts, self.tape.features, self.tape.targets)

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        if stop > self.revealed:
            raise InputError("An adversary's samples exist only once a run has played them.")
        return self.tape.between(start, stop).of_agents(agents)

    def snapshot(self) -> dict[str, Any]:
        played = self.read(0, self.revealed)
        return {"starts": played.starts, "features": played.features, "targets": played.targets}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        for name in ("starts", "features", "targets"):
            getattr(self.tape, name)[: len(arrays[name])] = arrays[name]
        self.revealed = (len(arrays["starts"]) - 1) // self.agents
