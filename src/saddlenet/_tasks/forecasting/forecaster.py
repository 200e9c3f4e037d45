"""The forecasts of a block of sites, for any number of rounds at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import prefixed
from saddlenet._base.types import Floats
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.seat.evaluate import with_loss
from saddlenet._losses import Squared
from saddlenet._personal.filters import blank_filters
from saddlenet._personal.mixing import EXTRAS, blank_record
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting import features, issuing
from saddlenet._tasks.forecasting.features import FACTS, TAKEN, blank_series
from saddlenet._tasks.forecasting.fields import ALONE, FIELDS
from saddlenet._tasks.forecasting.intervals import blank_bands
from saddlenet._tasks.forecasting.issuing import FILTERS
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.plain_samples import PlainSamples
from saddlenet._tasks.forecasting.samples import RIDGE, label, with_prior

# By round and site: one horizon's rows, scales and seasonal naive forecasts, and the facts.
Made = tuple[Floats, Floats, Floats, Floats]


@dataclass(frozen=True)
class Observed:
    """Some rounds between `observe` and `issue`."""

    chunks: list[Chunk]  # for each horizon's shared model: the samples whose labels have come
    made: list[Made]
    told: Floats  # (rounds, sites, 3): what each may tell its neighbours
    first: int


@dataclass(frozen=True)
class Issued:
    """By round, site and horizon, in the target's units. NaN before a site's first reading."""

    made: Floats  # the forecast, low and high for h steps later
    due: Floats  # what was forecast for this step, with its reading: the places of `fields`


class Forecaster:
    """Give it every round in turn, with NaN in gaps. Round t is step t − 1 of the readings."""

    def __init__(self, outline: Outline, sites: int, privacy: Sequence[Mechanism] = ()) -> None:
        """With a mechanism for each horizon, the shared models get `PlainSamples`."""
        self.outline, self.sites = outline, sites
        p, ahead, seasons = outline.dimension, outline.ahead, outline.seasons
        numbers = sum(h * (p + 40) + FILTERS * p * p for h in ahead)
        require_memory(
            8 * sites * (outline.memory + numbers * (1 + outline.share_readings)),
            f"Forecasting {sites:,} sites",
            "Give fewer or nearer horizons, or shorter seasons.",
        )
        columns = 1 + len(outline.features) + len(outline.known)
        self._series = blank_series(sites, outline.memory, columns, len(seasons), len(ahead))
        lists = ahead, outline.lags, seasons, [outline.phases(season) for season in seasons]
        self._steps = tuple(np.array(steps, np.int64) for steps in lists)
        self._plain = PlainSamples(outline, [m.used for m in privacy], sites) if privacy else None
        self._begun = np.zeros(sites, np.bool_)
        self._horizons = [_Horizon(outline, sites, h, p) for h in ahead]
        # Going alone must not see the neighbours' readings, so then it needs filters of its own.
        apart = ahead if outline.share_readings else ()
        self._lone = [_Horizon(outline, sites, h, outline.own_dimension) for h in apart]

    def observe(
        self,
        first: int,
        readings: Floats,
        local_seconds: Callable[[int, int], Any],
        known: Floats | None = None,
    ) -> Observed:
        """Take in the steps from `first`: (rounds, sites, columns), the target's and the features'.

        `known` is (rounds, sites, 1 + horizons, columns): at that step, and at each horizon.
        """
        outline, rounds = self.outline, len(readings)
        shape, stop = (len(outline.ahead), rounds, self.sites), first + rounds + max(outline.ahead)
        rows, (scales, seasonal) = np.zeros((*shape, outline.dimension)), np.zeros((2, *shape))
        facts = np.empty((rounds, self.sites, FACTS))
        told = np.zeros((rounds, self.sites, 3 if outline.share_readings else 0))
        known = np.zeros((0, 0, 0, 0)) if known is None else known
        compiled(features.describe)(
            tuple(self._series.values()),
            self._steps,
            first,
            *(np.array(given, np.float64, order="C") for given in (readings, known)),
            outline.wave_values(first, stop, local_seconds),
            (rows, scales, seasonal, facts, told),
        )
        made = [(rows[k], scales[k], seasonal[k], facts) for k in range(len(rows))]
        if self._plain:
            return Observed(self._plain.take(first, readings[..., 0]), made, told, first)
        samples = [each.samples(first, m) for each, m in zip(self._horizons, made, strict=True)]
        for chunk in samples:
            chunk.features[:, outline.own_dimension :] = 0.0
        begun, self._begun[:] = self._begun.any(), True
        chunks = samples if begun else list(map(with_prior, samples, outline.ahead))
        return Observed(chunks, made, told, first)

    def hear(self, batch: Observed, heard: Floats) -> None:
        for rows, *_ in batch.made:
            rows[..., self.outline.own_dimension :] = heard

    def issue(self, batch: Observed, plays: Sequence[Floats]) -> Issued:
        """`plays` are each horizon's shared models as played then, (rounds, sites, p)."""
        parts = [self.issue_one(k, batch, each) for k, each in enumerate(plays)]
        return Issued(*(np.stack(arrays, axis=2) for arrays in zip(*parts, strict=True)))

    def issue_one(self, k: int, batch: Observed, plays: Floats) -> tuple[Floats, Floats]:
        """The same for the k-th horizon. Horizons share nothing here, so threads may split them."""
        chunk = self._horizons[k].samples(batch.first, batch.made[k])
        rows, scales, seasonal, facts = batch.made[k]
        issued, due = self._horizons[k].issue(chunk, batch.made[k], plays)
        if self._lone:
            own, lone = np.ascontiguousarray(rows[..., : self.outline.own_dimension]), self._lone[k]
            made = own, scales, seasonal, facts
            _, apart = lone.issue(lone.samples(chunk.first, made), made, np.zeros_like(own))
            due[..., ALONE] = apart[..., ALONE]
            self._horizons[k].totals[:, ALONE] = lone.totals[:, ALONE]
        return issued, due

    @property
    def totals(self) -> Floats:
        """(sites, horizons, fields): sums over the forecasts that fell due, as `fields` says."""
        return np.stack([each.totals for each in self._horizons], axis=1)

    @property
    def counts(self) -> Floats:
        """(sites, columns): how many readings were taken in."""
        return np.array(self._series["columns"][..., TAKEN])

    def latest(self, steps: int) -> Floats:
        """(sites, horizons, 3): the forecast, low and high made at the last of that many steps."""
        return np.stack([each.latest(steps) for each in self._horizons], axis=1)

    def snapshot(self) -> dict[str, Any]:
        """Arrays with a row for each site. They are restored in place."""
        arrays: dict[str, Any] = self._series | {"begun": self._begun}
        arrays |= {"recent": self._plain.recent} if self._plain else {}
        for kind, horizons in (("ahead", self._horizons), ("lone", self._lone)):
            for each in horizons:
                arrays |= prefixed(f"{kind}{each.h}", each.snapshot())
        return arrays


class _Horizon:
    """Its pending arrays are rings: a forecast made at step t waits in place t mod h."""

    def __init__(self, outline: Outline, sites: int, h: int, p: int) -> None:
        self.h, self._interval, seasons = h, outline.interval, len(outline.seasons)
        self._phases = np.array([outline.phases(s) for s in outline.seasons], np.int64)
        priors = issuing.first_weights(seasons)
        count = priors.shape[1]
        self._filters = blank_filters(sites, p, FILTERS, diagonal=False)
        self._filters["spreads"][:] = np.eye(p) / (RIDGE * h)
        self._filters["rows"][:, 1] = np.inf  # the samples are scaled, so no column is all tiny
        self._record = blank_record(sites, priors)
        self._stack = np.zeros((sites, count, count)), priors
        self._bands, self.totals = blank_bands(sites, outline.interval), np.zeros((sites, FIELDS))
        self._pending = {
            "rows": np.zeros((sites, h, p)),
            "facts": np.full((sites, h, FACTS), np.nan),
            "advice": np.zeros((sites, h, count + EXTRAS)),
            "forecasts": np.full((sites, h, FIELDS), np.nan),
        }
        self._issue = with_loss(issuing.issue, Squared(), issuing.ARGUMENTS)

    def samples(self, first: int, made: Made) -> Chunk:
        rounds, sites, p = made[0].shape
        starts = np.zeros(rounds * sites + 1, np.int64)
        rows, targets = np.empty((rounds * sites, p)), np.empty(rounds * sites)
        pending = self._pending["rows"], self._pending["facts"]
        compiled(label)(pending, first, made, (starts, rows, targets))
        return Chunk(first, sites, starts, rows[: starts[-1]], targets[: starts[-1]])

    def issue(self, chunk: Chunk, made: Made, plays: Floats) -> tuple[Floats, Floats]:
        out = np.empty((*plays.shape[:2], 3)), np.empty((*plays.shape[:2], FIELDS))
        filters, record = tuple(self._filters.values()), tuple(self._record.values())
        self._issue(
            (filters, record, self._stack, self._bands, self.totals),
            tuple(self._pending.values()),
            (chunk.first, self._phases, self._interval),
            made,
            (chunk.starts, chunk.features, chunk.targets),
            np.require(plays, np.float64, ["C", "W"]),
            out,
        )
        return out

    def latest(self, steps: int) -> Floats:
        return self._pending["forecasts"][:, (steps - 1) % self.h, :3]

    def snapshot(self) -> dict[str, Any]:
        kept = {"products": self._stack[0], "bands": self._bands, "totals": self.totals}
        return self._filters | self._record | kept | prefixed("pending", self._pending)
