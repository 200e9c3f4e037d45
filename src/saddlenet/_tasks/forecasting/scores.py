"""What a forecasting task issues, and the one set of scores for backtests and live agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.state import Records, record

METHODS = ("forecast", "alone", "shared", "persistence", "seasonal")
_FIRST = "forecast", "low", "high", "actual"
Summary = dict[int, dict[str, Any]]  # by horizon

# Sums over a site's scored forecasts at one horizon.
TOTALS = record(
    *("forecasts", "covered", "width"),
    *("measured", "pinball", "median"),  # `measured` counts for these two, and for `absolute`
    *("changes", "change"),  # the site's absolute changes across a season, for the MASE's scale
    squared=len(METHODS),
    absolute=len(METHODS),
)


def said_names(outline: Outline) -> tuple[str, ...]:
    """What is kept of a forecast until it falls due."""
    return *outline.columns, *METHODS[1:]


def issued_width(outline: Outline) -> int:
    return len(outline.columns) + len(said_names(outline)) + 1


@dataclass(frozen=True)
class Issued:
    """Views by name of what `Forecasting.issue` returns. Each ends in an axis for the horizons.

    Attributes:
        made: the outline's `columns`, as said now for h steps later. NaN before any reading.
        due: the same as said h steps ago for this step, with the other `METHODS` and "actual".
    """

    made: dict[str, Floats]
    due: dict[str, Floats]

    @classmethod
    def of(cls, outline: Outline, issued: Floats) -> "Issued":
        views = iter(np.moveaxis(issued, -1, 0))
        made = {name: next(views) for name in outline.columns}
        return cls(made, {name: next(views) for name in (*said_names(outline), "actual")})


def logged_names(outline: Outline) -> tuple[str, ...]:
    """Those of `Issued.due` that backtest.csv has."""
    return *_FIRST, "alone", *(name for name in outline.columns if name not in _FIRST)


def backtest_lines(
    outline: Outline, clock: Clock, sites: Sequence[str], first: int, due: Mapping[str, Floats]
) -> dict[str, Any]:
    """The columns of backtest.csv, for what fell due (steps, sites, horizons) from step `first`."""
    step, site, horizon = met = np.nonzero(~np.isnan(due["forecast"] + due["actual"]))
    ahead = np.array(outline.ahead)[horizon]
    steps, places = np.unique([step, step - ahead], return_inverse=True)
    labels = clock.rules.spell(clock.instant_at(first + steps + 1.0))
    time, origin = np.array(labels, object)[places.reshape(2, -1)]
    lines = {"site": np.array(sites, object)[site], "time": time, "ahead": ahead}
    lines |= {name: due[name][met] for name in _FIRST} | {"origin": origin}
    return lines | {name: due[name][met] for name in logged_names(outline)[len(_FIRST) :]}


class Scores:
    """`totals` is (sites, horizons, numbers). It may be gathered from several blocks of sites."""

    def __init__(self, outline: Outline, totals: Floats) -> None:
        self._outline, self.totals = outline, np.ascontiguousarray(totals)
        self._sums: Records = self.totals.view(TOTALS)[..., 0]

    @classmethod
    def blank(cls, outline: Outline, sites: int) -> "Scores":
        return cls(outline, np.zeros((sites, len(outline.ahead), TOTALS.itemsize // 8)))

    def add(self, k: int, first: int, due: Floats, readings: Floats, changes: Floats) -> None:
        """The k-th horizon's `said_names` (rounds, sites, names), as they fell due from `first`."""
        levels, unscored = np.array(self._outline.levels), self._outline.score_from - first
        compiled(_add)(self._sums, k, levels, unscored, due, readings, changes)

    def carry_over(self, old: Floats) -> None:
        """Take release 0.2's totals, (sites, horizons, 8), for those scores that it had."""
        sums = self._sums
        sums["covered"], sums["width"], sums["forecasts"] = np.moveaxis(old[..., 1:4], 2, 0)
        sums["squared"] = old[..., [0, 4, 5, 6, 7]]

    @property
    def forecasts(self) -> Floats:
        """(sites, horizons): how many were scored."""
        return np.array(self._sums["forecasts"])

    @np.errstate(all="ignore")
    def rmse(self, method: str) -> Floats:
        """(sites, horizons)."""
        squared: Floats = self._sums["squared"][..., METHODS.index(method)]
        return np.sqrt(squared / self.forecasts)

    @np.errstate(all="ignore")
    def summary(self, site: int | None = None) -> Summary:
        """For one site, or all. They count alike in `mase`, `relative_rmse` and `quantile_loss`."""
        sums = self._sums if site is None else self._sums[site : site + 1]
        return {h: self._summary(sums[:, k]) for k, h in enumerate(self._outline.ahead)}

    def _summary(self, sums: Records) -> dict[str, Any]:
        count, squared = sums["forecasts"].sum(), sums["squared"].T
        scale = sums["measured"] * sums["change"] / sums["changes"]
        absolute = dict(zip(METHODS, sums["absolute"].T, strict=True))
        absolute |= {"q0.5": sums["median"]} if 0.5 in self._outline.quantiles else {}
        rmse = np.sqrt(squared.sum(axis=1) / count)
        return {
            "rmse": dict(zip(METHODS, rmse.tolist(), strict=True)),
            "mase": {name: _mean(total / scale) for name, total in absolute.items()},
            "relative_rmse": {
                name: float(np.exp(0.5 * _mean(np.log(squared[0] / theirs))))
                for name, theirs in zip(METHODS[1:], squared[1:], strict=True)
            },
            "quantile_loss": _mean(sums["pinball"] / scale),
            "coverage": float(sums["covered"].sum() / count),
            "width": float(sums["width"].sum() / count),
            "forecasts": int(count),
        }


def _mean(by_site: Floats) -> float:
    """Over the sites for which it is defined. One that never changes has no scale."""
    defined = np.isfinite(by_site)
    return float(by_site[defined].sum() / defined.sum())


def _add(
    sums: Records,
    k: int,
    levels: Floats,
    unscored: int,
    due: Floats,
    readings: Floats,
    changes: Floats,
) -> None:
    ends = 2  # the interval's, which stand for the quantiles if there are none
    first_level = ends if len(levels) > ends else 0
    for site in range(readings.shape[1]):
        total = sums[site, k]
        for r in range(len(readings)):
            reading, said = readings[r, site], due[r, site]
            if not np.isnan(changes[r, site]):
                total["changes"] += 1.0
                total["change"] += abs(changes[r, site])
            if r < unscored or np.isnan(reading - said[0]):
                continue
            total["forecasts"] += 1.0
            total["measured"] += 1.0
            total["covered"] += said[1] <= reading <= said[2]
            total["width"] += said[2] - said[1]
            for j in range(first_level, len(levels)):
                error = reading - said[1 + j]
                loss = max(levels[j] * error, (levels[j] - 1.0) * error)
                total["pinball"] += 2.0 * loss / (len(levels) - first_level)
                total["median"] += abs(error) * (levels[j] == 0.5)
            for j in range(len(METHODS)):
                error = reading - said[len(levels) + j if j else 0]
                total["squared"][j] += error * error
                total["absolute"][j] += abs(error)
