"""The default's update for all agents at once, in NumPy.

It is spared what the work does not need: the loss is squared, every agent has one sample in every
round and the same number of links, and no message is lost.
"""

import numpy as np

from saddlenet._algorithms import regularisers as prior
from saddlenet._algorithms.curvature import NOISE_MEMORY, TINY
from saddlenet._algorithms.gossip import OPENING
from saddlenet._engine.program import build_program


def default_in_numpy(work):
    network, (_, agents, p) = work.network, work.features.shape
    weights, adjacency = network.mixing().toarray(), network.adjacency()
    near = adjacency.indices.reshape(agents, -1)  # near[i, k] is the far end of agent i's link k
    back = np.argmax(near[near] == np.arange(agents)[:, None, None], axis=2)
    degree = near.shape[1]
    known = build_program(None, "squared", None, p, network=network).constants
    half = 0.5 * known["penalty"]
    pulls = half * (adjacency.toarray() + degree * np.eye(agents))

    def diagonals(matrices):
        return matrices.reshape(agents, -1)[:, :: p + 1]

    def mix(by, matrices):
        return (by @ matrices.reshape(agents, -1)).reshape(agents, p, p)

    def ridge(t, sizes, reach, least, peak, noise):
        rows, noise = t * agents, noise + TINY
        unit = 2.0 * np.maximum(np.minimum(1.0, peak), prior.LARGE_COLUMN * least)
        caution, doubt = 0.0, prior.EVIDENCE**2 * noise / rows
        if t < 40.0 * prior.CAUTION_PEAK:
            caution = known["caution"] * t * np.exp(-t / prior.CAUTION_PEAK)
            caution = caution * np.minimum(sizes, unit)
        softness = rows / unit + reach / np.sqrt(doubt * sizes + TINY * TINY)
        softness += rows / (prior.TAIL * noise) * reach * reach
        return 1.0 / softness + caution + prior.ROUNDING * sizes

    def run():
        hessian, gram = np.zeros((2, agents, p, p))
        x, model, linear, moment = np.zeros((4, agents, p))
        peak, noise = np.zeros((2, agents, 1))
        prices, least = np.zeros((agents, degree, p)), np.full((agents, p), np.inf)
        for t, (h, y) in enumerate(zip(work.features, work.targets[..., None], strict=True), 1):
            keep, scaled = 1.0 - 1.0 / t, 2.0 / t * h
            outer, aim = np.einsum("ni,nj->nij", scaled, h), y * scaled
            for total, new in ((hessian, outer), (gram, outer), (linear, aim), (moment, aim)):
                total *= keep
                total += new
            slope = 2.0 * (np.einsum("ni,ni->n", h, x)[:, None] - y)
            noise += (slope * slope - 2.0 * noise) / (2.0 + 2.0 * keep * NOISE_MEMORY)
            peak = keep * peak + np.max(h * h, axis=1, keepdims=True) / t

            sent, told, sizes, reach = gram, moment, 0.5 * diagonals(gram), np.abs(model)
            least = np.minimum(least, sizes)
            if t <= OPENING:
                least = np.minimum(least, sizes[near].min(axis=1))
            reach = np.maximum(reach, reach[near].max(axis=1))
            gram, moment = mix(weights, sent), weights @ told
            peak, noise = weights @ peak, weights @ noise
            extra = ridge(t, diagonals(gram), reach, least, peak, noise)
            if t <= OPENING:
                system = gram.copy()
                diagonals(system)[:] += extra
                x = model = np.linalg.solve(system, moment[..., None])[..., 0]
            else:
                heard = model[near]
                middles = extra[:, None] * (model[:, None] + heard)
                prices = 0.5 * (prices - prices[near, back])
                prices -= half * (told[:, None] + told[near] + middles)
                system = mix(pulls, sent)
                system += hessian
                diagonals(system)[:] += (1.0 + 2.0 * half * degree) * extra
                model = np.linalg.solve(system, (linear - prices.sum(axis=1))[..., None])[..., 0]
                products = np.concatenate([model[near], model[:, None]], axis=1) @ sent
                own = products[:, -1] + 2.0 * extra * model
                prices += half * (own[:, None] + products[near, back])
                x = 0.5 * (model + heard.mean(axis=1))
            if t >= OPENING:
                moment = (model[:, None] @ gram)[:, 0]
        return x

    return run
