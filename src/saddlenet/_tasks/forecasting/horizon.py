"""One horizon's forecasts, for a block of sites. Horizons share nothing, so threads may split them.

    smoothers and simple rules ──mix──► the base forecast, which the features' rows correct
    the base and the site's own regressions ──mix──► `alone`
    `alone` and the shared model ──mix──► `forecast` ──► quantiles

With `--share-readings` a last mix adds a regression that has the neighbours' readings too. All of
this is without the series' shocks, which are put back at the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats
from saddlenet._tasks.forecasting import neighbours
from saddlenet._tasks.forecasting.features import Feature, Origins, Target, whole_seasons
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.quantiles import Spread
from saddlenet._tasks.forecasting.regression import Fits, Labels, Regression
from saddlenet._tasks.forecasting.stacking import Stack, Verdicts
from saddlenet._tasks.forecasting.state import Records, Ring

# Where each mix starts, in the order of its forecasts.
RULES = {
    "smoothed": 1.0,
    "latest": 0.8,
    "in_phase": 0.15,  # the seasonal naive forecast
    "moved": 0.05,  # the same, plus the change since a season ago
    "phase_mean": 0.35,
    "drifted": 0.6,
}
OWN = 1.0, 1.0, 0.1  # the base, the site's least squares, and its drifting filter
BESIDE = 1.0, 0.5, 0.1  # all that, and the two fits that have the neighbours' readings
LINKED_CAUTION = 16.0  # labels, times h. A short series cannot tell a gain of 2% from luck
REACH, FURTHEST_JUDGED = 2.0, 15.0  # errors, for what comes over the links
STRAIGHT = 4.0  # a series that drifts by this many errors in h steps is nearly a straight line


@dataclass(frozen=True)
class Fitted:
    """A horizon's part of a batch: what the sites work out before they hear their neighbours."""

    target: Target
    rows: Floats  # (rounds, sites, width)
    labels: Labels
    verdicts: Verdicts
    fits: Fits


class Horizon:
    def __init__(self, outline: Outline, limits: Floats, h: int, links: Sequence[float]) -> None:
        """`limits` are the outline's, and `links` the first weights of what the links bring."""
        (self._low, high), sites = limits, limits.shape[1]
        self._high = high if np.isfinite(high).any() else None
        self._outline, self.h, self._season = outline, h, outline.season
        self._due = {name: Ring(sites, h) for name in ("base", "stale", "unit")}
        # A base that chased its errors, which overlap far ahead, would unsettle the regressions.
        self._rules = Stack(sites, h, list(RULES.values()), 1.2 * h * (1.0 + (h / 9) ** 4))
        self._own, self._alone = Regression(sites, h, outline.width), Stack(sites, h, OWN, 1.5 * h)
        self._linked = Stack(sites, h, (0.5, *links), LINKED_CAUTION * h)
        hearers = sites * outline.share_readings
        self._beside = Regression(hearers, h, outline.width + neighbours.COLUMNS)
        self._heard = Stack(hearers, h, BESIDE, 4.0 * h)
        self._spread = Spread(sites, h, self._season, outline.levels)

    def observe(
        self,
        origins: Origins,
        ahead: Records,
        known: Floats,
        features: Sequence[Feature],
        past: Ring,
    ) -> Fitted:
        """`past` has the series' values before these rounds."""
        now, h, first = origins.now, self.h, origins.first
        # Errors count in their recent size, until a long history has had storms of every kind.
        settled = np.clip(now["age"] / 1000.0 - 1.0, 0.0, 4.0) * h**0.5
        unit = now["error_lately"] + (0.05 + settled) * now["error"]
        units = np.hypot(self._due["unit"].delay(first, unit), 0.3 * unit)
        verdicts = Verdicts(now["label"].copy(), units)
        base = self._rules.mix(first, self._by_rules(origins, ahead, past), verdicts)
        growth = 1.0 + (h - 1) * (now["gain"] ** 2 + 0.1) * (1.0 + 0.5 * h / (now["age"] + 2.0))
        target = Target(h, base, ahead, known, now["error"] * np.sqrt(growth))

        rows = np.empty((*now.shape, self._outline.width))
        made = (column for feature in features for column in feature.columns(origins, target))
        for j, column in zip(range(rows.shape[2]), made, strict=True):
            rows[..., j] = column
        errors = now["label"] - self._due["base"].delay(first, base)
        trust = h / (h + self._due["stale"].delay(first, now["stale"]))
        labels = Labels(errors, trust, 1.25 * target.error)
        return Fitted(target, rows, labels, verdicts, self._own.fit(first, rows, labels))

    def _by_rules(self, origins: Origins, ahead: Records, past: Ring) -> list[Floats]:
        now, h, latest = origins.now, self.h, origins.now["value"]
        back = whole_seasons(h, self._season)
        in_phase, then = (past.back(origins.first, latest, lag) for lag in (back - h, back))
        # No trend goes further than it has come, and a first sale after months of none is no trend.
        carried = np.minimum(now["active"] / (2 * h), 1.0)
        level = ahead["smoothed"] - ahead["trend"]
        smoothed = level + carried * ahead["trend"]
        rules = {
            "latest": latest,
            "in_phase": np.where(np.isnan(in_phase), latest, in_phase),
            "moved": np.where(np.isnan(then), smoothed, in_phase + (latest - then)),
            "phase_mean": ahead["phase_mean"],
            "drifted": level + carried * h * now["drift"],
        }
        # Where the smoothers find only noise, the other rules go only part of the way.
        follows = np.minimum(1.4 * now["gain"], 1.0)
        repeats = np.minimum(follows + now["seasonality"], 1.0)
        made = [smoothed]
        for name, rule in rules.items():
            share = repeats if name in ("in_phase", "phase_mean") else follows
            made.append(rule + (1.0 - share) * (smoothed - rule))
        return self._bounded(made, now, ahead["shift"])

    def _bounded(
        self, forecasts: Sequence[Floats], now: Records, shift: Floats | float
    ) -> list[Floats]:
        """A stated lower end takes the place of the series' own floor."""
        least = np.where(np.isnan(self._low), now["floor"], self._low) - shift
        held = [np.maximum(each, least) for each in forecasts]
        return held if self._high is None else [np.minimum(x, self._high - shift) for x in held]

    def from_model(self, fitted: Fitted, models: Floats) -> list[Floats]:
        """The forecasts of the shared models (rounds, sites, p), and the sites' corrections."""
        base, fits, p = fitted.target.base, fitted.fits, models.shape[2]
        shared, filled = (np.vecdot(models, rows[..., :p]) for rows in (fitted.rows, fits.gaps))
        return [base + shared, base + fits.own + filled]

    def issue(
        self,
        origins: Origins,
        fitted: Fitted,
        readings: Floats,
        linked: Sequence[Floats],
        heard: Floats | None,
        connected: Floats,
    ) -> dict[str, Floats]:
        """`linked` are the forecasts that came over the links, and `heard` the neighbours' news.

        `connected` is 1 for each site that has a link, and else 0.
        """
        now, target, fits = origins.now, fitted.target, fitted.fits
        base, shift = target.base, target.ahead["shift"]

        def mix(stack: Stack, *forecasts: Floats) -> Floats:
            return stack.mix(origins.first, self._bounded(forecasts, now, shift), fitted.verdicts)

        alone = mix(self._alone, base, base + fits.own, base + fits.drifting)
        # What came over the links may be a lie, or learned in another regime. So it may move the
        # forecast by a few recent errors, and by less where the series is nearly a straight line.
        reach = target.error * now["error_lately"] / now["error"] * np.sqrt(1.0 + fits.leverage)
        reach = REACH * reach / (1.0 + (self.h * now["drift"] / (STRAIGHT * reach)) ** 2)
        furthest = FURTHEST_JUDGED * target.error * np.sqrt(1.0 + fits.leverage)
        mixed = mix(self._linked, alone, *(_credible(x, alone, furthest) for x in linked))
        mixed = _near(mixed, alone, reach * connected)
        if heard is not None:
            rows = np.concatenate([fitted.rows, heard * now["deviation"][..., None]], axis=2)
            beside = self._beside.fit(origins.first, rows, fitted.labels)
            told = mix(self._heard, mixed, base + beside.own, base + beside.drifting)
            mixed = np.where(connected, told, mixed)

        shared = np.where(np.isnan(linked[0]), now["value"], linked[0])
        forecast, alone, shared = self._bounded([x + shift for x in (mixed, alone, shared)], now, 0)
        quantiles = self._spread.quantiles(origins.first, forecast, readings, now, target.error)
        made = forecast, *self._bounded(list(np.moveaxis(quantiles, 2, 0)), now, 0.0)
        said = dict(zip(self._outline.columns, made, strict=True))
        return said | {"alone": alone, "shared": shared}

    def snapshot(self) -> Arrays:
        parts: dict[str, Stack | Regression | Spread] = {"rules": self._rules, "own": self._own}
        parts |= {"alone": self._alone, "linked": self._linked, "spread": self._spread}
        if self._outline.share_readings:
            parts |= {"beside": self._beside, "heard": self._heard}
        arrays = {name: ring.kept for name, ring in self._due.items()}
        for name, part in parts.items():
            arrays |= prefixed(name, part.snapshot())
        return arrays


def _credible(forecast: Floats, trusted: Floats, reach: Floats) -> Floats:
    """Past the reach it falls back to the trusted one, so that a wrecked model changes nothing."""
    return _near(forecast, trusted, np.clip(2.0 * reach - abs(forecast - trusted), 0.0, reach))


def _near(forecast: Floats, trusted: Floats, reach: Floats) -> Floats:
    """Within the reach of the trusted one. Where either is no number, it is the trusted one."""
    distance = np.minimum(np.maximum(forecast - trusted, -reach), reach)
    return trusted + np.where(np.isnan(distance), 0.0, distance)
