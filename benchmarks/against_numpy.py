"""saddlenet through its public functions, against the best NumPy that we can write."""

from functools import partial

import machine
import numpy as np
from default_in_numpy import default_in_numpy
from machine import Cost
from scipy import sparse
from threadpoolctl import ThreadpoolController
from work import STEP, Work, duration, report, require_agreement, seconds

import saddlenet as sn
from saddlenet._algorithms.adaptive_saddle_point import MAX_FULL_DIMENSION
from saddlenet._kernels.compiler.vectors import REGISTER_LIMIT

SIZES = ("random:p=0.2", 200, 1000), ("grid", 10_000, 200), ("cycle", 50, 1000)
DUAL_RADIUS = 1e-4  # it binds on most links
on_one_thread = ThreadpoolController().wrap(limits=1)  # NumPy is sometimes faster so
np.empty(4_000_000)  # once this is freed, glibc keeps NumPy's temporaries and spares it page faults


def _for_products(matrix):
    return matrix.toarray() if matrix.shape[0] <= 500 else sparse.csr_array(matrix)


def _scaled_gradient(h, y, x):
    return (2 * STEP * (np.einsum("ij,ij->i", h, x) - y))[:, None] * h


def daol(work):
    weights = _for_products(work.network.mixing())

    def run(work=work):
        x = np.zeros(work.features.shape[1:])
        for h, y in zip(work.features, work.targets, strict=True):
            x = weights @ x - _scaled_gradient(h, y, x)
        return x

    return run


def saddle_point(work):
    """Where Λ cannot bind, each agent's net price is enough."""
    pull = _for_products(2 * STEP**2 * sparse.csgraph.laplacian(work.network.adjacency()))

    def run(work=work):
        x, prices = np.zeros((2, *work.features.shape[1:]))
        for h, y in zip(work.features, work.targets, strict=True):
            after = x - _scaled_gradient(h, y, x) - prices
            prices += pull @ x
            x = after
        return x

    return run


def bounded_saddle_point(work):
    """One price for each pair, since the other is its negative."""
    pairs = np.transpose(sparse.triu(work.network.adjacency()).nonzero())
    entries = np.tile([STEP, -STEP], len(pairs)), pairs.ravel(), 2 * np.arange(len(pairs) + 1)
    differences = sparse.csr_array(entries)
    pull = sparse.csr_array(2 * differences.T)

    def run():
        x, prices = np.zeros(work.features.shape[1:]), np.zeros((len(pairs), work.p))
        for h, y in zip(work.features, work.targets, strict=True):
            after = x - _scaled_gradient(h, y, x) - pull @ prices
            prices += differences @ x
            sizes = np.sqrt(np.einsum("ij,ij->i", prices, prices))
            prices *= (DUAL_RADIUS / np.maximum(sizes, DUAL_RADIUS))[:, None]
            x = after
        return x

    return run


def damped(work):
    """s holds the agents' net prices."""
    lazy = _for_products(0.5 * (work.network.mixing() + sparse.eye_array(work.agents)))

    def run():
        x, s = np.zeros((2, *work.features.shape[1:]))
        for h, y in zip(work.features, work.targets, strict=True):
            psi = x - _scaled_gradient(h, y, x)
            psi -= s
            x = lazy @ psi
            s += psi
            s -= x
        return x

    return run


# Name: our spec, the same in NumPy, and its cost for each feature.
METHODS = {
    "daol": (f"daol:step={STEP}", daol, Cost(6, 2)),
    "damped-saddle-point": (f"damped-saddle-point:step={STEP}", damped, Cost(11, 2)),
    "saddle-point": (f"saddle-point:step={STEP}", saddle_point, Cost(6, 1)),
    "saddle-point, Λ binding": (
        f"saddle-point:step={STEP},dual_radius={DUAL_RADIUS}",
        bounded_saddle_point,
        Cost(6, 7, link_numbers=1),
    ),
}


def race(name, work, least, method=None):
    spec, in_numpy, cost = method or METHODS[name]
    ours, theirs = partial(work.ours, spec), in_numpy(work)
    require_agreement(ours(), theirs())
    our_time, *their_times = seconds(ours, theirs, on_one_thread(theirs), turns=5)
    their_time = min(their_times)
    floor, bound = machine.least_time(work, cost)
    detail = f"{duration(their_time)} / {duration(our_time)}, {floor / our_time:.0%} of {bound}"
    report(f"{name}: {work}", detail, their_time / our_time, least=least)


def single_runs():
    """One run, no measures: NumPy's time over ours, and our share of the machine's limit"""
    for work in (Work(*size) for size in SIZES):
        for name in METHODS:
            race(name, work, 15 if (name, work.graph) == ("daol", "cycle") else 3)


def wide():
    """The same with more features"""
    for p in (33, 64, 128, 500):
        work = Work("cycle", 50, p=p)
        for name in ("daol", "damped-saddle-point"):
            race(name, work, 4 if p <= 128 else 2.5)


def default():
    """The default: batched NumPy's time over ours, and its time at p + 1 over that at p"""
    for p, rounds, least in ((10, 1000, 8), (64, 100, 3)):
        # A factoring, a solve, two outer products and two products; then a link's sums and product.
        cost = Cost(p * p / 3 + 12 * p, 4 * p, agent_numbers=2 * p)
        race("default", Work("cycle", 50, rounds, p=p), least, (None, default_in_numpy, cost))
    # Where the code changes shape: at whole tiles, and where vectors leave the registers.
    for p in (16, 32, 64, REGISTER_LIMIT, MAX_FULL_DIMENSION - 1):
        works = [Work("cycle", 50, 3200 // p, p=each) for each in (p, p + 1)]
        runs = [partial(work.ours, None) for work in works]
        for run in runs:
            run()
        below, above = seconds(*runs, turns=5)
        detail = f"{duration(above)} / {duration(below)}"
        report(f"p = {p + 1} over p = {p}", detail, above / below, most=1.5)


def trials():
    """100 trials on the 50-agent cycle: a NumPy loop's time over ours"""
    works = [Work("cycle", 50, seed=seed) for seed in range(100)]
    for name in ("daol", "saddle-point"):
        spec, in_numpy, *_ = METHODS[name]
        run = in_numpy(works[0])

        def ours(spec=spec):
            streams, network = [work.stream for work in works], works[0].network
            (row,) = sn.compare(streams, network, [spec], regret=False).rows
            return [trial.models for trial in row.trials]

        def theirs(run=run):
            return [run(work) for work in works]

        require_agreement(ours(), theirs())
        our_time, their_time = seconds(ours, theirs, turns=9)
        detail = f"{duration(their_time)} / {duration(our_time)}"
        report(name, detail, their_time / our_time, least=30)


def regret():
    """The default algorithm's time with exact regret for squared loss, over its time without"""
    for work in (Work(*size) for size in SIZES):
        runs = [partial(work.ours, None, regret) for regret in (True, False)]
        require_agreement(*(run() for run in runs))
        measured, bare = seconds(*runs)
        report(str(work), f"{duration(measured)} / {duration(bare)}", measured / bare, most=2)
