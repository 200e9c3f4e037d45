"""Plays a run of `saddle-point` again, to see the gradients of its Lagrangian."""

import math

import numpy as np

from saddlenet._base.types import Floats, Ints
from saddlenet._bounds.gradients import gradients_at, steepest
from saddlenet._engine.simulation import simulate
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._session.problem import Problem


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
        for chunk in self._problem.stream.chunks(start, stop):
            plays = self._engine.learn(chunk, record=True)
            assert plays is not None
            gradients = gradients_at(program, chunk, plays)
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
