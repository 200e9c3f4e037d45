"""The published lemma and theorems, evaluated for a run of `saddle-point`.

For any step ε and every λ in Λ, the lemma is

    uncoordinated regret + Σ_t λᵀCx_t ≤ (‖x_1 − x*‖² + ‖λ − λ_1‖²)/(2ε) + (εT/2)(L_x² + L_λ²)

The theorems bound networked and local regret by the same, with M C_λ² for ‖λ − λ_1‖². With
ε = 1/√T and λ_1 = 0 these are the published forms. After a warm-up, round 1 is the first scored.
"""

import math
from dataclasses import astuple

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._bounds.statements import Bounds, Constants, Inequality, replayed, steepest
from saddlenet._engine.simulation import simulate
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._session.problem import Problem
from saddlenet._session.result import Result


def published_bounds(result: Result) -> Bounds:
    problem, network = result._problem, result.network
    program, regret = problem.program, result.regret
    step, radius, gain = (float(program.constants[k]) for k in ("step", "dual_radius", "gain"))
    rounds = result.rounds - problem.stream.warmup
    unit = problem.stream.target_scale**program.loss.power
    share = gain / 2  # with a single price, a link's two directions count as one
    prices = round(share * network.links)

    seen = Replay(problem, result.rounds)
    observed = Constants(seen.gradient, seen.price, seen.primal, math.sqrt(share) * seen.dual)
    beforehand = _beforehand(result, seen, prices)
    distance = float(np.linalg.norm(seen.first_plays - result.comparator))

    def inequality(measured: float, price_term: float) -> Inequality:
        start = (distance * distance + price_term) / (2 * step)
        sides = (start + step * rounds / 2 * c.squared_gradients for c in (observed, beforehand))
        return Inequality(measured, *(unit * side for side in sides))

    # λ·Σ_t Cx_t − ‖λ − λ_1‖²/(2ε) is largest at the projection of λ_1 + ε Σ_t Cx_t.
    hardest = seen.first_prices + step * seen.disagreement
    sizes = np.linalg.norm(hardest, axis=1)
    hardest[sizes > radius] *= radius / sizes[sizes > radius, None]
    priced = regret.uncoordinated + unit * share * float(np.vdot(hardest, seen.disagreement))
    moved = share * float(np.sum((hardest - seen.first_prices) ** 2))
    widest = prices * radius * radius if prices else 0.0
    needed = network.diameter * network.agents * beforehand.lipschitz + 1 if prices else 1.0
    return Bounds(
        inequality(priced, moved),
        inequality(regret.networked, widest),
        inequality(float(np.nanmax(regret.local)), widest),
        beforehand,
        observed,
        {
            "ε = 1/√T": math.isclose(step * math.sqrt(rounds), 1.0),
            "The prices start at 0": not seen.first_prices.any(),
            "The losses are K-Lipschitz on X": math.isfinite(beforehand.lipschitz),
            f"C_λ ≥ DNK + 1 = {needed:.4g}": math.isfinite(needed) and radius >= needed,
            "X and Λ bound L_x and L_λ": all(map(math.isfinite, astuple(beforehand)[2:])),
        },
        rounds,
        step,
        network.agents,
        prices,
        network.diameter,
        distance,
        unit,
    )


def _beforehand(result: Result, seen: "Replay", prices: int) -> Constants:
    problem, degrees = result._problem, result.network.degrees
    program, lipschitz = problem.program, seen.steepest
    radius, gain = program.constants["dual_radius"], program.constants["gain"]
    declared = program.algorithm.parameters["lipschitz"]
    if declared is None and program.loss == problem.stream.loss:
        declared = problem.stream.lipschitz
    if declared is not None and seen.gradient <= declared * (1 + 1e-12):
        lipschitz = min(lipschitz, declared)
    if not prices:
        return Constants(lipschitz, radius, math.sqrt(len(degrees)) * lipschitz, 0.0)
    primal = float(np.linalg.norm(lipschitz + gain * degrees * radius))
    dual = math.sqrt(prices) * 2 * program.domain.reach(program.dimension)
    return Constants(lipschitz, radius, primal, dual)


class Replay:
    """The largest norms over the scored rounds. Arrays have a row for each link, both ways."""

    def __init__(self, problem: Problem, rounds: int) -> None:
        self._problem, network, program = problem, problem.network, problem.program
        self._engine = simulate(program, network, start=problem.start)
        self._prices = np.zeros((network.links, program.dimension))
        self._play(0, problem.stream.warmup)
        self.first_plays, self.first_prices = self._engine.models, self._prices.copy()
        self._play(problem.stream.warmup, rounds)

    def _play(self, start: int, stop: int) -> None:
        network, program = self._problem.network, self._problem.program
        constants, reach = program.constants, program.domain.reach(program.dimension)
        settings = [float(constants[name]) for name in ("step", "dual_radius", "gain")]
        links = network.indptr, network.neighbours.astype(np.int64)
        self.disagreement = np.zeros_like(self._prices)  # Σ_t Cx_t
        self.steepest = 0.0  # the longest that any ∇f_it can be in X
        squares = np.zeros(4)
        for chunk, plays, gradients in replayed(self._problem, self._engine, start, stop):
            compiled(_follow_prices)(
                plays, gradients, *links, *settings, self._prices, self.disagreement, squares
            )
            self.steepest = max(self.steepest, steepest(program, chunk, reach))
        # ‖∇f_it‖, ‖λ_ij‖, ‖∇_x‖ and ‖Cx‖
        self.gradient, self.price, self.primal, self.dual = map(math.sqrt, squares)


def _follow_prices(
    plays: Floats,
    gradients: Floats,
    first_link: Ints,
    neighbours: Ints,
    step: float,
    radius: float,
    gain: float,
    prices: Floats,
    disagreement: Floats,
    largest: Floats,
) -> None:
    """Advance `prices` by these rounds, and raise the four squared norms in `largest`."""
    rounds, agents, p = plays.shape
    for r in range(rounds):
        primal, dual = 0.0, 0.0
        for agent in range(agents):
            gradient = gradients[r, agent]
            largest[0] = max(largest[0], _squared(gradient))
            for link in range(first_link[agent], first_link[agent + 1]):
                price = prices[link]
                largest[1] = max(largest[1], _squared(price))
                for k in range(p):
                    apart = plays[r, agent, k] - plays[r, neighbours[link], k]
                    gradient[k] += gain * price[k]
                    price[k] += step * apart
                    disagreement[link, k] += apart
                    dual += apart * apart
                size = math.sqrt(_squared(price))
                if size > radius:
                    for k in range(p):
                        price[k] *= radius / size
            primal += _squared(gradient)
        largest[2] = max(largest[2], primal)
        largest[3] = max(largest[3], dual)


def _squared(vector: Floats) -> float:
    total = 0.0
    for k in range(len(vector)):
        total += vector[k] * vector[k]
    return total
