"""One horizon's forecasts, for a block of sites. Horizons share nothing, so threads may split them.

    rows ──► samples ──► own regressions ──► `alone`: their mix with simpler forecasts
                 └─────► the shared model ──► `forecast`: its mix with `alone` ──► quantiles

Everything before the last mix is without the series' shocks, which are then put back.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting import neighbours
from saddlenet._tasks.forecasting.features import Feature, Origins, T, Target, whole_seasons
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.quantiles import Spread
from saddlenet._tasks.forecasting.regression import Labels, Regression
from saddlenet._tasks.forecasting.scores import METHODS
from saddlenet._tasks.forecasting.series import ROUNDING
from saddlenet._tasks.forecasting.stacking import Stack
from saddlenet._tasks.forecasting.state import Records, Ring

T.update(
    own=(1.0, 1.0, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05),
    both=(0.3, 3.0, 1.0),
    c1=2.0,
    c2=2.0,
    e1=0.5,
    e2=0.5,
    reach=4.0,
    young=0.0,
    grow=0.1,
    size=1.0,
    nb=1.0,
    priv=0.05,
    ch=1.0,
    shared_ridge=1.0,
    growp=0.5,
)
DRIFT_STEPS = 28


@dataclass(frozen=True)
class Sampled:
    """A horizon's part of a batch."""

    target: Target
    rows: Floats  # (rounds, sites, width)
    labels: Labels
    samples: Chunk  # those that fell due
    scales: Floats  # the usual size of the base forecast's error
    naive: Sequence[Floats]  # forecasts that need no fitting
    seasonal: Floats  # the seasonal naive forecast, as it is scored


class Horizon:
    def __init__(self, outline: Outline, sites: int, h: int, private: bool) -> None:
        self._outline, self.h = outline, h
        self._due = Ring(sites, h, 2)  # each base forecast, and the trust in its sample
        self._own = Regression(sites, h, outline.width)
        self._beside = None  # a regression that has the neighbours' readings too
        priors = (1.0, T["priv"]) if private else T["both"]
        if outline.share_readings:
            self._beside = Regression(sites, h, outline.width + neighbours.COLUMNS)
            priors = (*priors, 0.5, 0.1)
        self._alone = Stack(sites, h, T["own"], T["c1"] * h ** T["ch"], T["e1"])
        self._linked = Stack(sites, h, priors, T["c2"] * h ** T["ch"], T["e2"])
        self._spread = Spread(sites, h, min(outline.seasons, default=1), outline.levels)
        self.said = Ring(sites, h, len(outline.columns) + len(METHODS) - 1)

    def observe(
        self,
        origins: Origins,
        ahead: Records,
        known: Floats,
        features: Sequence[Feature],
        past: Ring,
    ) -> Sampled:
        """`past` has the series' values up to these rounds."""
        now, h, first = origins.now, self.h, origins.first
        growth = np.sqrt(
            1.0 + (h - 1) * (now["gain"] ** 2 + T["grow"]) * (1 + T["growp"] * h / (now["age"] + 2))
        )
        target = Target(h, ahead, known, now["error"] * growth)
        rows = np.empty((*now.shape, self._outline.width))
        made = (column for feature in features for column in feature.columns(origins, target))
        for j, column in zip(range(rows.shape[2]), made, strict=True):
            rows[..., j] = column if j not in T["drop"] else 0.0
        season = min(self._outline.seasons, default=1)
        trust = (
            (now["age"] + 1)
            / (now["age"] + 1 + T["young"] * (season + 4))
            / (1.0 + now["stale"] / h)
        )
        due = self._due.delay(first, np.stack([ahead["base"], trust], axis=2))
        labels = Labels(now["label"] - due[..., 0], due[..., 1].copy(), 1.25 * target.error)
        samples, scales = self._own.label(first, rows, labels)

        value, back = now["value"], whole_seasons(h, season)
        in_phase, then, earlier = (
            past.back(first, value, k) for k in (back - h, back, DRIFT_STEPS)
        )
        drift = np.where(np.isnan(earlier), now["long_slope"], (value - earlier) / DRIFT_STEPS)
        moved = np.where(np.isnan(then), ahead["base"], in_phase + (value - then))
        seasonal = np.where(np.isnan(in_phase), value, in_phase)
        naive = value, seasonal, moved, value + h * drift, ahead["phase_mean"]
        return Sampled(target, rows, labels, samples, scales, naive, seasonal)

    def issue(
        self,
        origins: Origins,
        sampled: Sampled,
        readings: Floats,
        models: Floats,
        private: Floats | None,
        heard: Floats | None,
    ) -> dict[str, Floats]:
        now, first, ahead = origins.now, origins.first, sampled.target.ahead
        base, labels, floors = ahead["base"], now["label"].copy(), ROUNDING * now["deviation"]
        fits = self._own.fit(sampled.samples, sampled.rows, sampled.scales, models)
        low, high = self._outline.bounds[0]
        low, high = now["floor"] if low is None else low, np.inf if high is None else high
        least, most = low - ahead["shift"], high - ahead["shift"]

        def bounded(forecasts: Sequence[Floats]) -> list[Floats]:
            return [np.minimum(np.maximum(each, least), most) for each in forecasts]

        own = base, base + fits["own"], base + fits["drifting"], *sampled.naive
        alone = self._alone.mix(first, bounded(own), labels, floors)
        linked = [base + fits["shared"], base + fits["corrected"]]
        if private is not None:
            linked = [private - ahead["shift"]]
        reach = T["reach"] * sampled.scales * np.sqrt(1.0 + fits["leverage"])
        tamed = [alone + _tamed(each - alone, reach) for each in linked]
        if self._beside and heard is not None:
            rows = np.concatenate(
                [sampled.rows, heard * (T["nb"] * now["deviation"][..., None])], axis=2
            )
            samples, scales = self._beside.label(first, rows, sampled.labels)
            beside = self._beside.fit(samples, rows, scales, models[..., :0].copy())
            tamed += [base + beside["own"], base + beside["drifting"]]
        mixed = self._linked.mix(first, [alone, *bounded(tamed)], labels, floors)

        shared = np.where(np.isnan(linked[0]), now["value"], linked[0])
        forecast, alone, shared = (
            np.clip(x + ahead["shift"], low, high) for x in (mixed, alone, shared)
        )
        quantiles = self._spread.quantiles(
            first, forecast, readings, now, T["size"] * sampled.target.error
        )
        made = forecast, *np.clip(np.moveaxis(quantiles, 2, 0), low, high)
        return dict(zip(self._outline.columns, made, strict=True)) | {
            "alone": alone,
            "shared": shared,
        }

    def snapshot(self) -> Arrays:
        arrays = {"due": self._due.kept, "said": self.said.kept}
        parts = {"own": self._own, "beside": self._beside, "spread": self._spread}
        for name, part in (parts | {"alone": self._alone, "linked": self._linked}).items():
            arrays |= prefixed(name, part.snapshot() if part else {})
        return arrays


def _tamed(distance: Floats, reach: Floats) -> Floats:
    """As it is within the reach, and fading to nothing at twice that. So a lie does little harm."""
    return np.nan_to_num(
        distance * np.clip(2.0 - abs(distance) / reach, 0.0, 1.0), posinf=0, neginf=0
    )
