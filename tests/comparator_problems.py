"""Small problems for the comparator's tests, and CVXPY's answers to them."""

import warnings

import numpy as np
from scipy.sparse import csr_array

from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk


class RowStream(Stream):
    """Rows dealt to the agents in turn, read a few rounds at a time."""

    def __init__(self, features, targets, agents=1, chunk=None, warmup=0, intercept=False):
        self.features, self.targets, self.agents, self.chunk = features, targets, agents, chunk
        self.rounds, self.dimension = len(targets) // agents, features.shape[1]
        self.warmup, self.intercept = warmup, intercept
        self.sparse = isinstance(features, csr_array)
        self.reads = 0

    def chunk_stop(self, start):
        return start + self.chunk if self.chunk else super().chunk_stop(start)

    def read(self, start, stop, agents=None):
        self.reads += 1
        rows = slice(start * self.agents, stop * self.agents)
        starts = np.arange((stop - start) * self.agents + 1)
        chunk = Chunk(start, self.agents, starts, self.features[rows], self.targets[rows])
        return chunk.of_agents(agents)


def problem(classifies, seed=0, samples=120, size=5):
    """Correlated features that end in an intercept, and noisy targets."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(samples, size)) @ (np.eye(size) + 0.4 * rng.random((size, size)))
    features[:, -1] = 1.0
    targets = features @ rng.normal(size=size) + 2.0 * rng.normal(size=samples)
    return features, np.sign(targets) if classifies else targets


def by_cvxpy(features, targets, loss, domain, intercept=False):
    """The total loss at CVXPY's minimiser, once that is put exactly inside the domain."""
    import cvxpy as cp

    x = cp.Variable(features.shape[1])
    z = features @ x
    total = {
        "squared": lambda: cp.sum_squares(z - targets),
        "huber": lambda: cp.sum(cp.huber(z - targets, loss.delta)) / 2,
        "logistic": lambda: cp.sum(cp.logistic(-cp.multiply(targets, z))),
        "hinge": lambda: cp.sum(cp.pos(1 - cp.multiply(targets, z))),
        "kinked": lambda: cp.sum(z + cp.pos(cp.multiply(targets, z))),
        "absolute": lambda: cp.norm1(z - targets),
    }[loss.name]()
    if loss.l2:
        total += len(targets) * loss.l2 / 2 * cp.sum_squares(x[:-1] if intercept else x)
    if loss.l1:
        total += len(targets) * loss.l1 * cp.norm1(x[:-1] if intercept else x)
    return least_by_cvxpy(x, total, domain)


def least_by_cvxpy(x, total, domain):
    import cvxpy as cp

    constraints = {
        "reals": list,
        "ball": lambda: [cp.norm2(x) <= domain.radius],
        "box": lambda: [x >= np.maximum(domain.lower, -1e4), x <= np.minimum(domain.upper, 1e4)],
        "simplex": lambda: [x >= 0, cp.sum(x) == domain.total],
        "l1-ball": lambda: [cp.norm1(x) <= domain.radius],
        "nuclear-ball": lambda: [
            cp.normNuc(cp.reshape(x, (domain.rows, x.size // domain.rows), "C")) <= domain.radius
        ],
    }[domain.name]()
    tight = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        cp.Problem(cp.Minimize(total), constraints).solve(solver="CLARABEL", **tight)
    x.value = domain.project(x.value)
    return total.value
