"""Objectives that are no function of h·x: the default's accuracy, softmax, and compiled speed.

    python benchmarks/objectives.py [--quick] [accuracy] [digits] [speed]

`accuracy` gives the worst last model's total loss above the best one's, which SciPy finds from
vectorised formulas written here. `digits` needs scikit-learn.
"""

import math
import sys
import time
from functools import partial

import numpy as np
from scipy import optimize, special

import saddlenet as sn

AGENTS = 5


class Quadratic(sn.Objective):
    def value(self, x, features, target):
        return 0.5 * (x - features) @ (x - features)

    def gradient(self, x, features, target):
        return x - features

    def total(self, x, h, y):
        return 0.5 * np.sum((x - h) ** 2), np.sum(x - h, axis=0)


class Skewed(sn.Objective):
    """A quadratic with a full matrix."""

    matrix: np.ndarray

    def value(self, x, features, target):
        return 0.5 * (x - features) @ (self.matrix @ (x - features))

    def gradient(self, x, features, target):
        return self.matrix @ (x - features)

    def total(self, x, h, y):
        pulls = (x - h) @ self.matrix
        return 0.5 * np.sum(pulls * (x - h)), pulls.sum(axis=0)


class Median(sn.Objective):
    """The geometric median."""

    def value(self, x, features, target):
        return np.linalg.norm(x - features)

    def gradient(self, x, features, target):
        return (x - features) / (np.linalg.norm(x - features) + 1e-300)

    def total(self, x, h, y):
        lengths = np.linalg.norm(x - h, axis=1)
        return lengths.sum(), np.sum((x - h) / lengths[:, None], axis=0)


class Manhattan(sn.Objective):
    def value(self, x, features, target):
        return np.sum(np.abs(x - features))

    def gradient(self, x, features, target):
        return np.sign(x - features)

    def total(self, x, h, y):
        return np.abs(x - h).sum(), np.sign(x - h).sum(axis=0)


class LogSumExp(sn.Objective):
    def value(self, x, features, target):
        return math.log(np.sum(np.exp(x - features) + np.exp(features - x)))

    def gradient(self, x, features, target):
        apart = x - features
        top = np.max(np.abs(apart))
        up, down = np.exp(apart - top), np.exp(-apart - top)
        return (up - down) / np.sum(up + down)

    def total(self, x, h, y):
        both = np.hstack([x - h, h - x])
        up, down = np.split(special.softmax(both, axis=1), 2, axis=1)
        return special.logsumexp(both, axis=1).sum(), (up - down).sum(axis=0)


class ThreeClasses(sn.Objective):
    """Softmax as a user would write it, on NumPy's arrays."""

    def dimension(self, columns):
        return 3 * columns

    def value(self, x, features, target):
        z = x.reshape(3, -1) @ features
        return np.log(np.sum(np.exp(z - z.max()))) + z.max() - z[int(target)]

    def gradient(self, x, features, target):
        z = x.reshape(3, -1) @ features
        chances = np.exp(z - z.max())
        chances /= chances.sum()
        chances[int(target)] -= 1.0
        return np.outer(chances, features).ravel()

    def total(self, x, h, y):
        z, hot = h @ x.reshape(3, -1).T, np.eye(3)[y.astype(int)]
        value = np.sum(special.logsumexp(z, axis=1) - np.sum(z * hot, axis=1))
        return value, ((special.softmax(z, axis=1) - hot).T @ h).ravel()


class Completion(sn.Objective):
    """A sample is one entry of a 20 × 20 matrix: its row, its column and its value."""

    def dimension(self, columns):
        return 400

    def value(self, x, features, target):
        return (x[int(20 * features[0] + features[1])] - target) ** 2

    def gradient(self, x, features, target):
        entry, slopes = int(20 * features[0] + features[1]), np.zeros(400)
        slopes[entry] = 2.0 * (x[entry] - target)
        return slopes

    def total(self, x, h, y):
        entries = (h @ [20, 1]).astype(int)
        return np.sum((x[entries] - y) ** 2), np.bincount(entries, 2 * (x[entries] - y), 400)


class Poisson(sn.Loss):
    def value(self, z, y):
        return math.exp(z) - y * z

    def slope(self, z, y):
        return math.exp(z) - y

    def total(self, x, h, y):
        return np.sum(np.exp(h @ x) - y * (h @ x)), (np.exp(h @ x) - y) @ h


class LogWealth(sn.Loss):
    def value(self, z, y):
        return -math.log(z)

    def slope(self, z, y):
        return -1.0 / z

    def total(self, x, h, y):
        return -np.log(h @ x).sum(), -(1.0 / (h @ x)) @ h


class Cost(sn.Loss):
    def value(self, z, y):
        return z

    def slope(self, z, y):
        return 1.0

    def total(self, x, h, y):
        return np.sum(h @ x), h.sum(axis=0)


def problems(rounds, seed):
    """Each has a name, a loss, features, targets and a domain. Every site has data of its own."""
    rng, shape = np.random.default_rng(seed), (rounds, AGENTS)
    points = rng.normal(size=(*shape, 6)) + 2.0 * rng.normal(size=(AGENTS, 6))
    moving = points + 3.0 * np.sin(np.linspace(0, 4, rounds))[:, None, None]
    turn = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    rows = rng.normal(size=(*shape, 6)) + 0.5 * rng.normal(size=(AGENTS, 6))
    labels = np.argmax(rows @ rng.normal(size=(6, 3)) + rng.gumbel(size=(*shape, 3)), axis=-1)
    places = rng.integers(20, size=(*shape, 4, 2))
    ratings = np.outer(*rng.normal(size=(2, 20)))[places[..., 0], places[..., 1]]
    ratings += 0.3 * rng.normal(size=ratings.shape)
    returns = rng.lognormal(np.linspace(0.0, 0.05, 6), 0.3, (*shape, 6))
    yield "quadratic, moving centre", Quadratic(), moving, None, None
    yield "the same, times 10,000", Quadratic(), 1e4 * moving, None, None
    yield "the same, over 10,000", Quadratic(), 1e-4 * moving, None, None
    yield "condition 10,000", Skewed(turn * np.logspace(-2, 2, 6) @ turn.T), moving + 30, None, None
    yield "geometric median", Median(), points, None, None
    yield "the same, 1,000 away", Median(), points + 1e3, None, None
    yield "sum of absolute values", Manhattan(), points, None, None
    yield "log-sum-exp", LogSumExp(), points, None, None
    yield "softmax by hand", ThreeClasses(), rows, labels, None
    yield "matrix completion", Completion(), places, ratings, None
    yield "Poisson", Poisson(), rows, rng.poisson(np.exp(rows @ np.full(6, 0.4))), None
    yield "log-wealth", LogWealth(), returns, None, sn.Simplex()
    yield "linear, on a ball", Cost(), points, None, sn.Ball(3.0)


def least_total(total, start, domain):
    rules = {
        sn.Simplex: [optimize.LinearConstraint(np.ones(len(start)), 1, 1)],
        sn.Ball: [optimize.NonlinearConstraint(np.linalg.norm, 0, 3.0)],
    }.get(type(domain))
    bounds = [(0, 1)] * len(start) if isinstance(domain, sn.Simplex) else None
    size = abs(total(start)[0])
    found = optimize.minimize(
        lambda x: tuple(part / size for part in total(x)),
        start,
        jac=True,
        method="SLSQP" if rules else "L-BFGS-B",
        constraints=rules or (),
        bounds=bounds,
        tol=1e-14,
    )
    return found.fun * size


def accuracy(rounds, seeds):
    excess = {}
    for seed in seeds:
        for name, loss, features, targets, domain in problems(rounds, seed):
            stream = sn.Stream.from_arrays(features, targets)
            models = sn.run(stream, "cycle", None, loss, domain, regret=False).models
            rows = features.reshape(-1, features.shape[-1])
            total = partial(loss.total, h=rows, y=None if targets is None else targets.ravel())
            best = least_total(total, models[0], domain)
            worst = max(total(model)[0] for model in models)
            excess.setdefault(name, []).append(100 * (worst - best) / abs(best))
    print(f"The default's worst last model, % above the best total loss, after {rounds:,} rounds")
    for name, found in excess.items():
        print(f"  {name:26} mean {np.mean(found):7.3f}   worst {max(found):7.3f}")


def digits(seeds):
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    pixels, labels = load_digits(return_X_y=True)
    rows = np.column_stack([pixels / 16, np.ones(len(pixels))])
    print("Digits, two to each of five sites on a cycle: % of the other rows right")
    for seed in seeds:
        train, test = np.split(np.random.default_rng(seed).permutation(len(rows)), [1400])
        dealt = [train[labels[train] // 2 == site] for site in range(AGENTS)]
        features = np.zeros((max(map(len, dealt)), AGENTS, rows.shape[1]))
        targets = np.full(features.shape[:2], np.nan)
        for site, own in enumerate(dealt):
            features[: len(own), site], targets[: len(own), site] = rows[own], labels[own]
        stream = sn.Stream.from_arrays(features, targets)
        result = sn.run(stream, "cycle", loss="softmax", regret=False)
        right = [np.mean(result.predict(rows[test], k) == labels[test]) for k in range(AGENTS)]
        pooled = LogisticRegression(max_iter=1000).fit(rows[train], labels[train])
        batch = pooled.score(rows[test], labels[test])
        print(f"  seed {seed}: sites {min(right):.1%} to {max(right):.1%}, pooled fit {batch:.1%}")


def diffusion_in_numpy(points, mixing, step):
    x = np.zeros(points.shape[1:])
    for centres in points:
        apart = x - centres
        x = mixing @ (x - step * apart / np.sqrt(np.einsum("ij,ij->i", apart, apart))[:, None])
    return x


def least_time(work):
    times = []
    for _ in range(5):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def speed(numbers):
    print("Diffusion on the geometric median: compiled speed over vectorised NumPy's")
    for agents, p in ((10, 10), (100, 10), (1000, 10), (100, 100)):
        points = np.random.default_rng(0).normal(size=(numbers // (agents * p), agents, p))
        stream, network = (
            sn.Stream.from_arrays(points),
            sn.Network.from_graph("cycle", agents=agents),
        )
        mixing = network.mixing() if agents > 10 else network.mixing().toarray()
        method = sn.Diffusion(step=0.05)
        ours = partial(sn.run, stream, network, method, Median(), regret=False, threads=1)
        theirs = partial(diffusion_in_numpy, points, mixing, 0.05)
        assert np.allclose(ours().models, theirs())
        print(f"  N = {agents:5,}, p = {p:3}: {least_time(theirs) / least_time(ours):5.1f}")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    parts = {
        "accuracy": partial(accuracy, 1000, range(1 if quick else 5)),
        "digits": partial(digits, range(1 if quick else 10)),
        "speed": partial(speed, 1_000_000 if quick else 10_000_000),
    }
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name]()
