"""From a site's releases to rows that an algorithm can learn from. Nothing here sees a real row.

The rows are made up, and have the released Σ hhᵀ and Σ yh. `InPublicUnits` keeps one whitening for
good. `InOwnUnits` takes each epoch's whitening from the release before it.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._engine.program import Program
from saddlenet._privacy.mechanism import GRID, MAGNITUDES, STANDS_OUT, Mechanism

SIGNIFICANT = 2.5  # deviations by which a release's trace must stand above pure noise
CAUTION = 2.0  # the least eigenvalue, over the noise's largest
CLEAR = 1.5  # an eigenvalue of this many times the noise's largest is surely the rows' own
LIKELY = 3.0  # as STANDS_OUT, for the magnitudes that most columns have
FAINT = 0.05  # the weight of the other directions
THIN = 0.3  # the eigenvalue, over the noise's largest, that a smaller one is taken to have
MOST_ROOM = 8.0  # the squared radius, over a sample's mean squared norm
MEASURED_SLACK = 1e-8  # the least variance of a column, over its squared magnitude
UNIT_SLACK = 0.01  # and of one that is taken to be of size 1, as a category's is


class Release(NamedTuple):
    """One site's epoch, with its noise, on the grid. It is all that leaves the site."""

    sums: Floats  # Σ zzᵀ. Zeros for a survey
    counts: Floats  # the number of samples, and then a survey's votes. None in public units
    whitening: Floats  # that the samples were multiplied by


class StandIns(ABC):
    """For `agents` of a network of `network` agents."""

    def __init__(self, mechanism: Mechanism, program: Program, agents: int, network: int) -> None:
        self._mechanism, self._network = mechanism, network
        self.due = np.zeros(agents)  # 1 where there is news for the algorithm
        self.surveying = np.zeros(agents)  # 1 where the next release is a survey
        # One sample's L2 term. The other losses stand as half a square.
        ridge = np.append(program.loss.ridge(mechanism.width, program.intercept), 0.0)
        self._penalty = np.diag(np.sqrt(ridge / 2 if mechanism.loss == "squared" else ridge))

    whitening: Floats  # (agents, size, size), for the open epoch

    @abstractmethod
    def reset(self) -> None:
        """As before any release."""

    @abstractmethod
    def add(self, agent: int, epoch: int, release: Release) -> None: ...

    @abstractmethod
    def rows(self) -> Floats:
        """(agents, p, p + 1): rows (h, y) that hold what is new since the last call."""

    @abstractmethod
    def snapshot(self) -> Arrays: ...


class InPublicUnits(StandIns):
    """It keeps each agent's total of its releases, and the part that its algorithm has been given.

    Both are in whitened units, where the public sample's own moments are about the identity.
    """

    def __init__(self, mechanism: Mechanism, program: Program, agents: int, network: int) -> None:
        super().__init__(mechanism, program, agents, network)
        self.total, self.given = np.zeros((2, agents, mechanism.size, mechanism.size))
        self.kept = np.zeros(agents)  # releases in the total
        self.whitening = np.broadcast_to(mechanism.matrix, self.total.shape)
        self.reset()

    def reset(self) -> None:
        self.total[:] = self.given[:] = self.kept[:] = 0.0
        self.due[:] = 1.0  # the public moments are the first news

    def add(self, agent: int, epoch: int, release: Release) -> None:
        """A release that cannot be told from that of no rows, as a relay's, is left out."""
        mechanism = self._mechanism
        if np.trace(release.sums) > SIGNIFICANT * mechanism.deviation * math.sqrt(mechanism.size):
            self.total[agent] += release.sums * mechanism.unit
            self.kept[agent] += 1.0
            self.due[agent] = 1.0

    def rows(self) -> Floats:
        """The eigenvalues of Σ hhᵀ are raised to this agent's share of the whole network's noise.

        So where the releases say little, the model stays with the public sample's. Rows cannot
        take anything back, so what is given in excess comes off the next ones.
        """
        mechanism, p = self._mechanism, self._mechanism.width
        floor = CAUTION * mechanism.noise * np.sqrt(2 * p * self.kept / self._network)
        values, vectors = np.linalg.eigh(self.total[:, :p, :p])
        wanted = self.total.copy()
        wanted[:, :p, :p] = vectors * np.maximum(values, floor[:, None])[:, None] @ vectors.mT
        samples = np.trace(self.total, axis1=1, axis2=2) / mechanism.usual
        penalty = self._penalty @ mechanism.matrix
        new = wanted + samples[:, None, None] * (penalty.T @ penalty) - self.given
        values, vectors = np.linalg.eigh(new[:, :p, :p])
        roots = np.sqrt(np.maximum(values, p + 1))[:, :, None]  # as from p + 1 public samples
        rows = np.concatenate([vectors.mT * roots, vectors.mT @ new[:, :p, p:] / roots], axis=2)
        rows *= self.due[:, None, None]
        self.due[:] = 0.0
        self.given += rows.mT @ rows
        return np.asarray(rows @ np.linalg.inv(mechanism.matrix) / mechanism.divisor)

    def snapshot(self) -> Arrays:
        return {"total": self.total, "given": self.given, "kept": self.kept, "due": self.due}


class InOwnUnits(StandIns):
    """A survey gives the columns their magnitudes. Each later release evens out what it can see.

    A direction that is too thin to show through the noise is stretched, until it does show. The
    whitening is triangular, so the target becomes the residual of the site's fit so far.
    """

    def __init__(self, mechanism: Mechanism, program: Program, agents: int, network: int) -> None:
        super().__init__(mechanism, program, agents, network)
        size = mechanism.size
        self.whitening = np.zeros((agents, size, size))
        self.slack = np.zeros((agents, size))  # each entry's least variance
        self.news = np.zeros((agents, size - 1, size))
        # The entry against which a variance is measured: the intercept, or a forecast's target.
        self._gauge = -1 if mechanism.basis == "own length" else -2 if program.intercept else None
        self.reset()

    def reset(self) -> None:
        mechanism = self._mechanism
        self.whitening[:] = np.eye(mechanism.size) / math.sqrt(mechanism.size)
        self.slack[:] = MEASURED_SLACK if mechanism.basis == "own length" else UNIT_SLACK
        if self._gauge:
            self.slack[:, self._gauge] = MEASURED_SLACK
        self.surveying[:] = bool(mechanism.surveyed)
        self.news[:] = self.due[:] = 0.0

    def add(self, agent: int, epoch: int, release: Release) -> None:
        mechanism, samples = self._mechanism, float(release.counts[0]) / GRID**2
        if len(release.counts) > 1:
            if samples >= mechanism.survey_needs:
                self._take_survey(agent, samples, release.counts[1:])
        elif samples > STANDS_OUT * mechanism.noise:  # or it may be a relay's
            sums, unwhitening = release.sums * mechanism.unit, np.linalg.inv(release.whitening)
            rows = [self._as_rows(sums) @ unwhitening, math.sqrt(samples) * self._penalty]
            # Rows cannot be taken back. So later releases, whose units fit better, weigh more.
            stacked = np.vstack([self.news[agent], 2.0**epoch * np.vstack(rows)])
            self.news[agent] = np.linalg.qr(stacked, "r")[:-1]
            self.whitening[agent] = self._evened(agent, sums, samples, release.whitening)
            self.due[agent], self.surveying[agent] = 1.0, 0.0

    def _take_survey(self, agent: int, samples: float, votes: Floats) -> None:
        """A column with no magnitude that stands out, as one of mostly zeros, is taken as it is."""
        mechanism = self._mechanism
        sizes, usual = np.ones(mechanism.size), 1.0 + (len(mechanism.surveyed) + 1 < mechanism.size)
        bars = np.where((MAGNITUDES > 0.1) & (MAGNITUDES < 1e6), LIKELY, STANDS_OUT)
        for entry, own in zip(mechanism.surveyed, votes.reshape(-1, len(MAGNITUDES)), strict=True):
            excess = (
                np.convolve(own, np.ones(3) / math.sqrt(3), "same") / mechanism.deviation - bars
            )
            if excess[commonest := int(excess.argmax())] > 0:
                near = slice(max(commonest - 1, 0), commonest + 2)
                shares = np.maximum(own[near], 0.0)
                sizes[entry] = math.sqrt(np.average(MAGNITUDES[near] ** 2, weights=shares))
                self.slack[agent, entry] = MEASURED_SLACK * sizes[entry] ** 2
                usual += min(shares.sum() / mechanism.vote / samples, 1.0)
        self.whitening[agent] = np.diag(1 / sizes) / math.sqrt(self._room(samples) * usual)
        self.surveying[agent] = 0.0

    def _as_rows(self, sums: Floats) -> Floats:
        """A row for each eigenvector of Σ hhᵀ. One that the noise could explain counts little."""
        values, vectors = np.linalg.eigh(sums[:-1, :-1])
        noise = self._mechanism.spectral_noise
        roots = np.sqrt(np.maximum(values, CAUTION * noise / math.sqrt(self._network)))[:, None]
        weights = np.where(values > CLEAR * noise, 1.0, math.sqrt(FAINT))[:, None]
        rows: Floats = np.hstack([vectors.T * roots, vectors.T @ sums[:-1, -1:] / roots])
        return np.multiply(weights, rows)

    def _evened(self, agent: int, sums: Floats, samples: float, whitening: Floats) -> Floats:
        """The next whitening, in which the released samples vary alike in all directions."""
        size, noise = len(sums), self._mechanism.spectral_noise
        values, vectors = np.linalg.eigh(sums[:-1, :-1])
        products = np.where(values > noise, sums[-1, :-1] @ vectors, 0.0)  # with the target
        raised, values = np.empty_like(sums), np.maximum(values, THIN * noise)
        raised[:-1, :-1] = vectors * values @ vectors.T
        raised[-1, :-1] = raised[:-1, -1] = vectors @ products
        raised[-1, -1] = max(sums[-1, -1], (products**2 / values).sum() + THIN * noise)
        gauge = None if self._gauge is None else np.linalg.inv(whitening)[:, self._gauge]
        mass = samples if gauge is None else gauge @ raised @ gauge
        raised += mass * whitening.T * self.slack[agent] @ whitening
        evening = np.triu(np.linalg.inv(np.linalg.cholesky(raised / samples)).T)
        evened: Floats = whitening @ evening
        if self._mechanism.basis == "own length":  # so that large and small sites count alike
            return evened * float(np.linalg.norm(np.linalg.inv(evened)) / math.sqrt(size))
        usual = max(np.trace(evening.T @ sums @ evening) / samples, 0.1 * size)
        return evened / math.sqrt(self._room(samples) * usual)

    def _room(self, samples: float) -> float:
        """Shrinking biases the model, and room costs noise. So many samples get more room."""
        clarity = 2 * samples / (self._mechanism.size * self._mechanism.spectral_noise)
        return min(max(0.8 * math.sqrt(clarity), 1.0), MOST_ROOM)

    def rows(self) -> Floats:
        rows = self.news.copy()
        self.news[:] = self.due[:] = 0.0
        return rows

    def snapshot(self) -> Arrays:
        units = {"whitening": self.whitening, "slack": self.slack, "surveying": self.surveying}
        return units | {"news": self.news, "due": self.due}
