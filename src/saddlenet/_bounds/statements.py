"""What `bounds` returns, and the gradients from which both kinds take their constants."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from math import isnan

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._engine.engine import Engine
from saddlenet._engine.predictor import Predictor
from saddlenet._engine.program import Program
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._session.problem import Problem
from saddlenet._streams.chunk import Chunk

Rows = list[list[str]]
ANSWERS = {True: "yes", False: "no"}


@dataclass(frozen=True)
class Constants:
    lipschitz: float  # K
    dual_radius: float  # C_λ; as observed, the largest ‖λ_ij‖
    primal_gradient: float  # L_x
    dual_gradient: float  # L_λ

    @property
    def squared_gradients(self) -> float:
        return float(np.square([self.primal_gradient, self.dual_gradient]).sum())


@dataclass(frozen=True)
class Inequality:
    measured: float
    observed: float  # the bound, with the constants that the run met
    beforehand: float  # the bound, with those that X and Λ allow; infinite if either is unbounded

    @property
    def holds(self) -> bool:
        """Whether the measured side is within the tighter bound, up to rounding."""
        return self.measured <= self.observed + 1e-9 * (1 + abs(self.observed))


@dataclass(frozen=True)
class Bounds:
    """What `bounds` returns: each bound, beside what the run measured. Print it for tables.

    Constants are in the units that the agents learn in, and regrets in those of the loss.

    Attributes:
        networked, local: the theorems, the second for the agent with the most regret. Each has
            `measured`; the bound as `observed`, with the constants that the run met; the bound
            `beforehand`, with those that X and Λ allow; and `holds`, which tests the observed one.
        lemma: likewise. For `saddle-point` it is the published lemma, at the λ that leaves the
            least room. For the lazy method it is the bound on the plays' distance from x̄.
        beforehand, observed: `lipschitz` (K), `dual_radius` (C_λ), `primal_gradient` (L_x) and
            `dual_gradient` (L_λ). The lazy method's bound uses K alone, and the rest are NaN.
        conditions: the theorems', each True or False. `conditions_met` says whether all are.
        rounds, step, agents, prices, diameter, distance: T, ε, N, M, D and ‖x_1 − x*‖.
        kappa: κ, for the lazy method.

    Example:
        >>> stream = sn.Stream.scenario("oscillation", rounds=400)
        >>> found = sn.bounds(sn.run(stream, "path", "saddle-point"))
        >>> found.conditions_met, found.lemma.holds, round(found.networked.beforehand)
        (True, True, 5380)
    """

    lemma: Inequality
    networked: Inequality
    local: Inequality
    beforehand: Constants
    observed: Constants
    conditions: dict[str, bool]
    rounds: int
    step: float
    agents: int
    prices: int
    diameter: int
    distance: float  # the published bound stacks it over the agents
    unit: float  # of loss: 1, unless a table's target was scaled
    kappa: float | None = None

    @property
    def conditions_met(self) -> bool:
        return all(self.conditions.values())

    def tables(self, write: Callable[[float], str] = "{:.4g}".format) -> list[Rows]:
        """Everything as tables of text, each with its header first."""
        claims = {"Lemma": self.lemma, "Networked theorem": self.networked}
        claims["Local theorem"] = self.local
        known = {"T": self.rounds, "ε": self.step, "N": self.agents}
        known |= {"M": self.prices, "D": self.diameter} if self.kappa is None else {"κ": self.kappa}
        known |= {"‖x₁ − x*‖": self.distance, "Unit of loss": self.unit}
        names = "K", "C_λ, and the largest price", "L_x", "L_λ"
        constants = zip(names, astuple(self.beforehand), astuple(self.observed), strict=True)
        return [
            [["Statement", "Measured", "Bound, as observed", "Bound, beforehand", "Holds"]]
            + [[k, *map(write, astuple(v)), ANSWERS[v.holds]] for k, v in claims.items()],
            [["Constant", "From X and Λ" if self.kappa is None else "From X", "As observed"]]
            + [[k, write(known), write(seen)] for k, known, seen in constants if not isnan(seen)],
            [list(known), [write(value) for value in known.values()]],
            [["Condition of the theorems", "Met"]]
            + [[name, ANSWERS[met]] for name, met in self.conditions.items()],
        ]

    def __str__(self) -> str:
        lines = []
        for table in self.tables():
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table] + [""]
        return "\n".join(lines[:-1])


def replayed(
    problem: Problem, engine: Engine, start: int, stop: int
) -> Iterator[tuple[Chunk, Floats, Floats]]:
    """Play these rounds again. Yields each chunk with its plays, and the gradients there."""
    for chunk in problem.stream.chunks(start, stop):
        plays = engine.learn(chunk, record=True)
        assert plays is not None
        yield chunk, plays, _gradients_at(problem.program, chunk, plays)


def _gradients_at(program: Program, chunk: Chunk, plays: Floats) -> Floats:
    """∇f_it(x_it), shaped like the plays."""
    from scipy.sparse import csr_array  # slow to import, and most reports have no bound

    slopes = evaluate(program.loss, Predictor().follow(chunk, plays), chunk.targets)[1]
    shape = len(chunk.starts) - 1, len(slopes)
    sums = csr_array((slopes, np.arange(len(slopes)), chunk.starts), shape) @ chunk.features
    sums = sums.toarray() if chunk.sparse else sums
    counts = np.diff(chunk.starts).reshape(chunk.rounds, chunk.agents, 1)
    gradients: Floats = sums.reshape(plays.shape)
    gradients += counts * program.seat_constants["ridge"] * plays
    return np.ascontiguousarray(gradients)


def energies(chunk: Chunk) -> Floats:
    """Each sample's ‖h‖²."""
    return np.asarray((chunk.features * chunk.features).sum(axis=1), float)


def steepest(program: Program, chunk: Chunk, reach: float) -> float:
    """The longest that any ∇f_it can be where ‖x‖ ≤ reach.

    A convex loss is steepest at an end of the range of h·x.
    """
    if not len(chunk.targets):
        return 0.0
    loss, lengths = program.loss, np.sqrt(energies(chunk))
    if math.isfinite(reach):
        ends = [evaluate(loss, side * reach * lengths, chunk.targets)[1] for side in (-1, 1)]
        each = np.abs(ends).max(axis=0) * lengths + loss.l2 * reach
    elif loss.l2 or (slope := loss.slope_bound()) is None:
        return math.inf
    else:
        each = slope * lengths
    return float(np.bincount(chunk.owners(), each).max())
