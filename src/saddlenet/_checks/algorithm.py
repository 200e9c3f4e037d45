"""`saddlenet.check_algorithm`."""

import itertools
import warnings
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.types import Bools, Floats
from saddlenet._domains import Domain, as_domain
from saddlenet._kernels.compiler.layout import Layout
from saddlenet._losses import Objective, Softmax, as_loss
from saddlenet._session.problem import pose
from saddlenet._session.session import Session
from saddlenet._streams.base import Stream

ROUNDS, AGENTS, SAMPLES = 16, 7, 2
REPEATS = 16  # of the data, for a fault that shows only in some rounds, or once the plays settle
_UNFILLED = 0x7FF8_0000_0BAD_F111  # a NaN that arithmetic passes on, and never makes


def check_algorithm(
    algorithm: str | Algorithm | type[Algorithm],
    loss: str | Objective = "squared",
    domain: str | Domain | None = None,
    *,
    faults: str | None = None,
    dimension: int = 3,
) -> None:
    """Raise AssertionError, with the reason, unless the algorithm keeps the rules.

    It runs on a small path of agents. Its plays must be finite and in X. A run must repeat exactly,
    and go on exactly from a checkpoint. Every `send` must fill in every field of its message. No
    sample may change an earlier play, and news may cross at most one link in each exchange.

    Args:
        algorithm, loss, domain, faults: As for `run`.
        dimension: The number of features, p.

    Example:
        >>> class Sloppy(sn.Algorithm):
        ...     compiled = False
        ...     message = {"x": sn.VECTOR}
        ...     @staticmethod
        ...     def send(me):
        ...         if me.round == 1:
        ...             me.sent.x = me.x
        >>> sn.check_algorithm(Sloppy)
        Traceback (most recent call last):
        AssertionError: Sloppy leaves me.sent.x unfilled in round 2, ...
    """
    with warnings.catch_warnings(action="ignore"):
        trial = _Trial(as_algorithm(algorithm), as_loss(loss), as_domain(domain), faults, dimension)
        trial.check_plays()
        trial.check_repeatable()
        trial.check_messages_filled()
        for round_, agent in ((2, 0), (5, AGENTS - 1), (8, AGENTS // 2)):
            trial.check_news(round_, agent)


class _Trial:
    def __init__(
        self,
        algorithm: Algorithm,
        loss: Objective,
        domain: Domain,
        faults: str | None,
        dimension: int,
    ) -> None:
        self.algorithm, self.loss, self.domain, self.faults = algorithm, loss, domain, faults
        rng = np.random.default_rng(0)
        self.features = rng.normal(size=(ROUNDS, AGENTS, SAMPLES, dimension)) / (2 * dimension)
        self.targets = rng.normal(size=(ROUNDS, AGENTS, SAMPLES))
        self.targets = np.sign(self.targets) if loss.classifies else self.targets
        self.numbered = isinstance(loss, Softmax)  # its classes are 0 and 1, not −1 and +1
        self.targets[rng.random(self.targets.shape) < 0.3] = np.nan
        self.plays = self.run(self.features, self.targets)

    def session(self, features: Floats, targets: Floats) -> Session:
        stream = Stream.from_arrays(features, np.maximum(targets, 0) if self.numbered else targets)
        options: dict[str, Any] = {"regret": False, "stop_on_divergence": False}
        problem = pose(
            stream, "path", self.algorithm, self.loss, self.domain, faults=self.faults, **options
        )
        self.domain = problem.program.domain
        return Session(problem, keep_plays=True)

    def run(self, features: Floats, targets: Floats) -> Floats:
        return _plays(self.session(features, targets))

    def require(self, holds: object, complaint: str) -> None:
        if not holds:
            raise AssertionError(f"{self.algorithm.name} {complaint}")

    def check_plays(self) -> None:
        plays = self.plays.reshape(-1, self.plays.shape[-1])
        self.require(
            np.isfinite(plays).all(),
            "plays NaN or infinity. Some rounds have no sample: does it divide by me.count?",
        )
        projected = np.array([self.domain.project(play) for play in plays])
        self.require(
            np.allclose(plays, projected, rtol=1e-9, atol=1e-9),
            f"plays outside {self.domain.spec}. Pass each new play through me.project.",
        )

    def check_repeatable(self) -> None:
        self.require(
            np.array_equal(self.run(self.features, self.targets), self.plays),
            "is not repeatable: two runs on the same data differ. Draw only from me.random, and "
            "keep nothing outside the declared state.",
        )
        first, second = (self.session(self.features, self.targets) for _ in range(2))
        first.learn(ROUNDS // 2)
        second.restore(first.snapshot())
        self.require(
            np.array_equal(_plays(second), self.plays[ROUNDS // 2 :]),
            "is not repeatable from a checkpoint. Fill in every message field in every send, and "
            "keep whatever a later round needs in the declared state.",
        )

    def check_messages_filled(self) -> None:
        """Mark the outboxes before each `send`, and look for marks that are left."""
        data = (np.concatenate([array] * REPEATS) for array in (self.features, self.targets))
        session = self.session(*data)
        engine, block = session.engine, session.engine.block
        engine.load(session.problem.stream.read(0, ROUNDS * REPEATS))
        plan, exchanges = engine.program.blueprint, engine.program.exchanges
        owners = np.repeat(np.arange(block.wiring.agents), np.diff(block.wiring.first_link))
        gaps: dict[str, Bools] = {}
        for round_, exchange in itertools.product(range(1, ROUNDS * REPEATS + 1), range(exchanges)):
            if not exchange:
                engine.links.open(round_)
            if exchanges > 1:
                block.begin_exchange(round_, exchange)
            box, link_box = block.outbox[round_ % 2], block.link_outbox[round_ % 2]
            box.view(np.int64)[:] = link_box.view(np.int64)[:] = _UNFILLED
            block.advance(2 * round_ - 2, 2 * round_ - 1)
            awake = block.awake[round_ % 2] if plan.lossy else np.ones(len(box), np.bool_)
            speaks = self.filled("me.sent", plan.message, box, awake, round_, gaps)
            self.filled("link.sent", plan.link_message, link_box, speaks[owners], round_, gaps)
            engine.links.post(round_)
            engine.links.deliver(round_)
            block.advance(2 * round_ - 1, 2 * round_)
            self.require(
                not (_unfilled(block.state).any() or _unfilled(block.link_state).any()),
                f"reads a field that it left unfilled in round {round_}, when it was silent. "
                "me.mixed reads the agent's own me.sent, so fill that in even then.",
            )

    def filled(
        self,
        role: str,
        layout: Layout,
        box: Floats,
        awake: Bools,
        round_: int,
        gaps: dict[str, Bools],
    ) -> Bools:
        """Which rows are sent. A matrix may have the same gaps in every round: they stay 0."""
        unfilled = _unfilled(box)
        speaks = awake & ((box[:, -1] == 0) | unfilled[:, -1]) if layout.silent else awake
        for part in layout.parts if speaks.any() else ():
            left = unfilled[speaks, layout.spans[part.name]]
            usual = gaps.setdefault(part.name, left[0])
            self.require(
                (left == usual).all() and not usual.all(),
                f"leaves {role}.{part.name} unfilled in round {round_}, or adds to what it held. "
                "Neighbours would hear an old value. Fill in every field in every send, or "
                "declare an sn.SILENCE field to send nothing.",
            )
        box[unfilled & (speaks | ~awake)[:, None]] = 0.0
        return speaks

    def check_news(self, round_: int, agent: int) -> None:
        """Rounds count from 1. Round 1 is spared, since a default step may use its features."""
        features, targets = self.features.copy(), self.targets.copy()
        features[round_ - 1 :, agent] *= 3.0
        targets[round_ - 1 :, agent] = np.nan_to_num(-targets[round_ - 1 :, agent], nan=1.0)
        exchanges = self.algorithm.exchanges_per_round
        changed = (self.run(features, targets) != self.plays).any(axis=2)
        for other in np.flatnonzero(changed.any(axis=0)).tolist():
            first, hops = int(changed[:, other].argmax()) + 1, abs(other - agent)
            news = f"agent {agent}'s samples from round {round_} on changed agent {other}'s play"
            self.require(first > round_, f"is not causal: {news} in round {first}.")
            self.require(
                self.algorithm.pooled or (first - round_) * exchanges >= hops,
                f"is not local: {news} in round {first}, though it is {hops} links away.",
            )


def _unfilled(numbers: Floats) -> Bools:
    return np.equal(np.abs(numbers).view(np.int64), _UNFILLED)


def _plays(session: Session) -> Floats:
    session.learn()
    plays = session.result().plays
    assert plays is not None
    return plays
