"""Small tables for private runs: nine features, so that they share the scenarios' kernels."""

import numpy as np

from saddlenet._engine.program import build_program
from saddlenet._privacy import releases

FEATURES = [f"x{k}" for k in range(9)]
TRUTH = np.arange(1.0, 10.0)
BUDGET = "epsilon=1,delta=1e-6"


def rows(rounds, sites="abc", seed=0, spread=1.0, truth=TRUTH):
    """Lists of cells, in time order. y = 50 + truth·x + noise."""
    rng, made = np.random.default_rng(seed), []
    for hour in range(rounds):
        for site in sites:
            x = rng.normal(0, spread, 9)
            made.append([site, hour, *x.round(4), round(50 + truth @ x + rng.normal(0, 8), 4)])
    return made


def write(path, cells):
    lines = [["site", "hour", *FEATURES, "y"], *cells]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def program(loss="squared"):
    """Enough of one for an intake. Nothing is compiled."""
    return build_program(None, loss, None, 10, constants={}, intercept=True)


def flat(release):
    """All that a release shows, as a vector whose noise is alike in every direction."""
    return np.append(release.sums, release.counts)


def exact_release(intake, agent=0):
    return flat(intake.release(agent, lambda sums, _: sums))


def fixed(sums):
    """A release that owes nothing to the rows, and is large enough to be used."""
    return np.eye(len(sums)) * 1e10 if sums.ndim == 2 else 1e11 * (np.arange(len(sums)) % 24 == 0)


def fix_releases(monkeypatch):
    real = releases.seeded_noise
    monkeypatch.setattr(releases, "seeded_noise", lambda sums, *rest: real(fixed(sums), *rest))
