"""What is fixed in public before any private row is read, and what one row can add to a release.

A sample z = (h, y) is whitened, shrunk to a bounded length, and rounded to a grid. A release is the
noisy sum of zzᵀ over an epoch. The whitening comes from a public sample, or else from the site's
own earlier releases. `sensitivity` holds for any whitening, so the proof does not care which.
"""

import dataclasses
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.specs import build
from saddlenet._base.types import Floats
from saddlenet._privacy import Budget

# A sample becomes whole numbers, with a norm of at most GRID. Sums of their products are then
# exact in float64, for 2^29 samples, so rounding cannot widen what one row changes.
GRID = 2**12
MAGNITUDES = 4.0 ** np.arange(-24, 24)  # a survey counts each value under the nearest of these
STANDS_OUT = 4.5  # deviations of its noise, by which a count must stand above zero
EPOCHS = 40  # more than any clock reaches

# Where the units come from. With "own releases" a site learns them. With "own length" it learns
# only their shape, and each sample is divided by its length. Only old files have "stated ranges".
Basis = Literal["public sample", "stated ranges", "scenario", "own releases", "own length"]
_SENSIBLE = {"own releases": 1e12, "own length": 1e3}  # a model's entries, where no sample says


class Outlook(NamedTuple):
    """In rounds from a site's first row."""

    first_release: int  # the first that its neighbours hear of
    useful_from: int  # a rough guess at when the network's releases outweigh their noise


@dataclass(frozen=True)
class Mechanism:
    spec: str  # of the budget
    basis: Basis
    whitening: tuple[tuple[float, ...], ...] = ()  # of public units: a sample is multiplied by it
    radius: float = 1.0  # the norm to which a longer one is then shrunk
    usual: float = 1.0  # the mean squared norm that public units lead one to expect
    feeds: tuple[int, ...] = (1,)  # for each model that is released, the samples that a row is in
    used: tuple[bool, ...] = ()  # in a forecast of 0.2, which stands for its `window`
    divisor: float = 1.0  # of the rows that an algorithm is given, where a model has no units
    entries: int = 0  # of a sample, where no `whitening` says
    surveyed: tuple[int, ...] = ()  # the entries whose magnitudes a site releases first
    window: tuple[tuple[int, int], ...] = ()  # a forecast's entries: one reading less another
    loss: str = "squared"  # the name of the loss that the sums stand for

    def __post_init__(self) -> None:
        square = all(len(row) == len(self.whitening) for row in self.whitening)
        shaped = square and self.size > 1 and bool(self.whitening) != self.learns_units
        shaped = shaped and sum(self.used) in (0, self.width)
        shaped = shaped and set(self.surveyed) <= set(range(self.size))
        numbers = shaped and np.isfinite(self.matrix).all() and min(self.feeds, default=0) >= 1
        if not (numbers and all(0 < x < math.inf for x in (self.radius, self.usual, self.divisor))):
            raise InputError("The stored privacy settings are damaged. Put back a copy of them.")
        self.budget  # noqa: B018  (it refuses a bad one)

    @cached_property
    def budget(self) -> Budget:
        return build(Budget, self.spec)

    @property
    def learns_units(self) -> bool:
        return self.basis in _SENSIBLE

    @cached_property
    def matrix(self) -> Floats:
        return np.array(self.whitening, np.float64)

    @property
    def size(self) -> int:
        """The features and the target."""
        return len(self.whitening) or self.entries

    @property
    def width(self) -> int:
        """The model's features."""
        return self.size - 1

    @property
    def scale(self) -> float:
        """How large a sensible model's entries can be."""
        if self.learns_units:
            return _SENSIBLE[self.basis]
        return max(1.0, float(np.abs(self.matrix).max() * np.abs(np.linalg.inv(self.matrix)).max()))

    def end(self, epoch: int) -> int:
        """The epoch's last round, counted from 1. Each epoch is as long as all before it.

        A survey takes the first half of the rounds before the first sums are released.
        """
        return max(self.budget.first >> bool(self.surveyed), 1) << epoch

    def epoch(self, round_: int) -> int:
        """The epoch of a round, which is also how many epochs ended before it."""
        return (max(round_ - 1, 0) // self.end(0)).bit_length()

    @property
    def unit(self) -> float:
        """What one step of a sum on the grid is, in whitened units."""
        return (self.radius / GRID) ** 2

    @property
    def sensitivity(self) -> float:
        """The most that one row can move all of a site's sums and counts together, on the grid."""
        return math.sqrt(2) * GRID**2 * math.hypot(*self.feeds)

    @property
    def deviation(self) -> float:
        """Of the noise on a count and on a sum's diagonal, on the grid. Off it, √2 times less."""
        return self.budget.multiplier * self.sensitivity

    @property
    def noise(self) -> float:
        """The same deviation in whitened units."""
        return self.deviation * self.unit

    @property
    def spectral_noise(self) -> float:
        """About the largest eigenvalue of a release's noise, in whitened units."""
        return self.noise * math.sqrt(2 * self.size)

    def bounded(self, whitened: Floats) -> tuple[Floats, Floats]:
        """The samples on the grid, and their squared norms before any was shrunk."""
        with np.errstate(all="ignore"):
            squares = np.einsum("ij,ij->i", whitened, whitened)
            longest = GRID - math.sqrt(self.size)  # which leaves room to round
            most = math.inf if self.basis == "own length" else GRID / self.radius
            points = np.rint(whitened * np.minimum(most, longest / np.sqrt(squares))[:, None])
            # The proof needs this exact test alone. Only a zero or an overflow fails it.
            points[~(np.einsum("ij,ij->i", points, points) <= GRID**2)] = 0.0
        return points, np.nan_to_num(squares, nan=np.inf, posinf=np.inf)

    @property
    def vote(self) -> int:
        """The least that a value adds to a survey."""
        return math.isqrt(GRID**4 // max(len(self.surveyed), 1))

    def votes(self, samples: Floats) -> Floats:
        """(surveyed, magnitudes): these samples' survey. Each one's votes have a norm of GRID².

        A zero has no magnitude, so it leaves its share to the sample's other values.
        """
        votes = np.zeros((len(self.surveyed), len(MAGNITUDES)))
        sizes = np.abs(samples[:, self.surveyed])
        rows, columns = np.nonzero(sizes)
        shares = np.array([math.isqrt(GRID**4 // n) for n in range(1, len(self.surveyed) + 1)])
        nearest = np.searchsorted(2 * MAGNITUDES[:-1], sizes[rows, columns])
        np.add.at(votes, (columns, nearest), shares[np.bincount(rows)[rows] - 1])
        return votes

    @property
    def survey_needs(self) -> float:
        """The samples with which a column's commonest magnitude stands out of the noise."""
        return 2.5 * STANDS_OUT * self.deviation / self.vote if self.surveyed else 0.0

    def outlook(self, sites: int, rows_per_round: float = 1.0) -> Outlook:
        lengths = [self.end(0), *map(self.end, range(EPOCHS))]
        rows = np.array(lengths, float) * max(rows_per_round, 1e-6)
        first = int(np.argmax(rows >= self.survey_needs)) + bool(self.surveyed)
        signal = rows * math.sqrt(sites) * self.usual / self.size  # in each direction
        useful = int(np.argmax(signal >= 3 * self.spectral_noise))
        settled = first + 2 * bool(self.surveyed)  # learned units take some releases to fit
        return Outlook(self.end(first), self.end(max(settled, useful)))

    def to_json(self) -> dict[str, Any]:
        """Without the later fields that it does not use, since sites compare a digest of this."""
        unused = {"entries": 0, "surveyed": (), "window": (), "loss": "squared"}
        kept = {k: v for k, v in dataclasses.asdict(self).items() if unused.get(k) != v}
        return dict(json.loads(json.dumps(kept)))
