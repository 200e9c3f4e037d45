"""The bound of docs/proof.md, evaluated for a run of `damped-saddle-point:lazy=true`."""

import math

import numpy as np

from saddlenet._algorithms.damped_saddle_point import SAME_START
from saddlenet._base.errors import InputError
from saddlenet._bounds.statements import Bounds, Constants, Inequality, energies, replayed, steepest
from saddlenet._engine.program import Program
from saddlenet._engine.simulation import simulate
from saddlenet._networks import Network, spectra
from saddlenet._session.result import Result
from saddlenet._streams.chunk import Chunk

_CONDITIONS = (
    "The step is one constant, and no gradient was cut",
    "W is symmetric and doubly stochastic, and every message arrives",
    "The agents start at one point",
    "No gradient on X is longer than K",
)


def lazy_bounds(result: Result) -> Bounds:
    problem, network = result._problem, result.network
    program, agents = problem.program, network.agents
    step, kappa = float(program.constants["step"]), kappa_of(network)
    seen = LazyReplay(result)
    declared = problem.stream.lipschitz if program.loss == problem.stream.loss else None
    lipschitz = seen.anywhere
    if declared is not None and seen.near_plays <= declared * (1 + 1e-12):
        lipschitz = min(lipschitz, declared)
    if math.isinf(lipschitz):
        raise InputError(
            f"The proved bound needs a loss that is Lipschitz on X, but nothing bounds the "
            f"gradient of {program.loss.spec} on {program.domain.spec}. Bound the domain, as in "
            "ball:radius=10, or use huber, hinge or logistic loss with no L2 term."
        )
    rounds = result.rounds - problem.stream.warmup
    unit = problem.stream.target_scale**program.loss.power
    distance = float(np.linalg.norm(seen.first_mean - result.comparator))
    both = min(seen.near_plays, lipschitz), lipschitz

    def theorem(measured: float, factor: float) -> Inequality:
        drift = step * rounds * (0.5 + factor * kappa)
        return Inequality(
            measured, *(unit * agents * (distance**2 / (2 * step) + drift * k * k) for k in both)
        )

    observed, beforehand = (Constants(k, math.nan, math.nan, math.nan) for k in both)
    return Bounds(
        Inequality(seen.apart, *(step * math.sqrt(agents) * k * kappa for k in both)),
        theorem(result.regret.networked, 3.0),
        theorem(float(np.nanmax(result.regret.local)), 2.0 + math.sqrt(agents)),
        beforehand,
        observed,
        dict.fromkeys(_CONDITIONS, True),
        rounds,
        step,
        agents,
        network.links,
        network.diameter,
        distance,
        unit,
        kappa,
    )


def kappa_of(network: Network) -> float:
    """√w / (1 − √w), where w is the second largest eigenvalue of (I + W)/2."""
    if network.agents == 1:
        return 0.0
    if not network.links:
        raise InputError("The proved bound needs a connected network, and this one has no links.")
    if not np.allclose(network.weights, network.weights[network.reverse], rtol=0, atol=1e-12):
        raise InputError(
            "The proved bound needs symmetric weights, but these have W_ij ≠ W_ji. Leave the "
            "weights out, or give (W + Wᵀ)/2."
        )
    gap, _, exact = spectra.laplacian_extremes(network.csr, network.weights)
    if not exact:  # an estimate errs the wrong way, so use Mohar's λ_2 ≥ 4/(ND) for a graph
        used = network.weights > 0
        hops = network.diameter if used.all() else network.agents - 1
        gap = 4 * network.weights[used].min() / (network.agents * hops)
    root = math.sqrt(max(0.0, 1.0 - gap / 2))
    return root / (1.0 - root)


class LazyReplay:
    """Plays the run again on ideal links, and follows v̄, which moves by the mean gradient."""

    def __init__(self, result: Result) -> None:
        problem, self._program = result._problem, result._problem.program
        self._problem = problem
        self._engine = simulate(self._program, result.network, start=problem.start)
        first = self._engine.models
        if np.ptp(first, axis=0).any():
            raise InputError(
                "The proved bound needs all agents to start at one point. Give one start for all."
            )
        usual = np.linalg.norm(first[0] - self._program.origin) <= SAME_START
        self._mean = np.zeros_like(first[0]) if usual else first[0]
        self.anywhere = self.near_plays = 0.0  # K on X, and on a ball that holds the plays
        self.apart = 0.0  # the largest stacked ‖x − x̄‖
        self._play(0, problem.stream.warmup)
        self.first_mean = self._mean
        self._play(problem.stream.warmup, result.rounds)
        if not np.allclose(self._engine.models, result.models, rtol=1e-7, atol=1e-9):
            raise InputError(
                "The proved bound is for the plain method on exact messages, and played again that "
                "way this run ends elsewhere. Run it with no option that changes what is sent."
            )

    def _play(self, start: int, stop: int) -> None:
        program = self._program
        reach, step = program.domain.reach(program.dimension), program.constants["step"]
        for chunk, plays, gradients in replayed(self._problem, self._engine, start, stop):
            _require_uncut(program, chunk)
            moves = step * gradients.mean(axis=1)
            means = self._mean - np.cumsum(moves, axis=0)
            centres = program.projected(np.vstack([self._mean, means[:-1]]))
            self._mean = means[-1]
            apart = np.linalg.norm(plays - centres[:, None], axis=(1, 2))
            self.apart = max(self.apart, float(apart.max()))
            farthest = float(np.linalg.norm(plays, axis=2).max())
            self.near_plays = max(self.near_plays, steepest(program, chunk, farthest))
            self.anywhere = max(self.anywhere, steepest(program, chunk, reach))


def _require_uncut(program: Program, chunk: Chunk) -> None:
    """The tests of `guarded_gradient`."""
    constants = program.constants
    if not constants["guarded"] or not len(chunk.targets):
        return
    reach = constants["step"] * np.diff(chunk.starts)[chunk.owners()]
    if (
        reach * np.maximum(constants["stiffness"] * energies(chunk), 2 * program.loss.l2) > 1
    ).any():
        raise InputError(
            "The default step's guard cut a large sample's gradient, and the proved bound is for "
            f"whole ones. Give the step yourself: step={constants['step']:.3g}."
        )
