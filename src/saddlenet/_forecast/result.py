"""What a forecast found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._base.errors import unknown
from saddlenet._base.types import Floats, Ints
from saddlenet._data.files import Readings
from saddlenet._forecast.log import BacktestLog
from saddlenet._forecast.problem import ForecastProblem
from saddlenet._session.summary import LISTED_SITES, jsonable
from saddlenet._tasks.forecasting.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """The next forecasts and their backtest, from `forecast`.

    Attributes:
        status: "ok", or "stopped" if it ended before the readings did.
        steps: how many steps of time it took in.
        messages_sent, messages_lost, bytes_sent: over all links and horizons.

    Example:
        >>> hours = np.arange("2027-01-01", "2027-02-01", dtype="datetime64[h]")
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"time": hours, "load": 5 + np.arange(len(hours)) % 24})
        >>> result = sn.forecast(frame, target="load", time="time", ahead=3)
        >>> result.forecast["time"][0], result.forecast["forecast"].round()
        ('2027-02-01T02:00:00', array([7.]))
    """

    status: str
    steps: int
    messages_sent: int
    messages_lost: int
    bytes_sent: int
    _problem: ForecastProblem
    _scores: Scores
    _latest: Floats  # (sites, horizons, columns)
    _counts: Floats  # (sites, columns): the readings taken in
    _last_read: Ints
    _unknown: int  # the next forecasts that lacked a known value
    _skipped: dict[str, int]  # rows and values, by reason
    _log: BacktestLog | None
    _intake: dict[str, Any] | None
    _readings: Readings
    _wrecked: Floats  # 1 for each site where a shared model has diverged

    def __repr__(self) -> str:
        ahead = ", ".join(map(str, self.ahead))
        return f"<Forecast of {len(self.sites):,} sites, {ahead} steps ahead>"

    @property
    def sites(self) -> Sequence[str]:
        """The sites' names."""
        return self._problem.network.names

    @cached_property
    def ahead(self) -> dict[int, dict[str, Any]]:
        """The backtest's scores, for each horizon.

        `rmse`, `mase` and `relative_rmse` are by method: forecast, alone, shared, persistence and
        seasonal. The last is the forecast's RMSE over each other method's, so below 1 is a gain.
        There are also `quantile_loss`, the intervals' `coverage` and mean `width`, and the number
        of `forecasts` that were scored.
        """
        return self._scores.summary()

    def at(self, site: str) -> dict[int, dict[str, Any]]:
        """The same as `ahead`, for one site."""
        if (site := str(site)) not in self.sites:
            raise unknown("site", site, self.sites)
        return self._scores.summary(list(self.sites).index(site))

    @cached_property
    def forecast(self) -> dict[str, Any]:
        """The forecasts from the last step, as the columns site, time, ahead, forecast, low, high
        and any quantiles. `pandas.DataFrame` and `polars.DataFrame` take them as they are.
        """
        clock, ahead = self._problem.settings.clock, np.array(list(self.ahead))
        times = np.array([clock.labels(t, t + 1)[0] for t in self.steps - 1 + ahead], object)
        site, k = np.nonzero(~np.isnan(self._latest[..., 0]))
        names = {"site": np.array(self.sites, object)[site], "time": times[k], "ahead": ahead[k]}
        return names | dict(
            zip(self._problem.settings.outline.columns, self._latest[site, k].T, strict=True)
        )

    @cached_property
    def backtest(self) -> dict[str, Any]:
        """Every earlier forecast that met a reading: the same columns, with `actual`, its `origin`,
        and `alone`, which is the forecast with no links.
        """
        assert self._log
        pages = list(self._log.pages())
        return {name: np.concatenate([page[name] for page in pages]) for name in pages[0]}

    @property
    def central_bytes(self) -> int:
        """What one centre would need, to take in each reading and send back each forecast."""
        return 8 * int(self._counts.sum() + 3 * len(self.ahead) * self._counts[:, 0].sum())

    def to_dict(self) -> dict[str, Any]:
        """The summary that `--json` prints."""
        problem, settings = self._problem, self._problem.settings
        outline, clock = settings.outline, settings.clock
        listed = self.sites if len(self.sites) <= LISTED_SITES else ()
        picked: tuple[str, ...] = (
            "lags",
            "seasons",
            "calendar",
            "features",
            "known",
            "interval",
            "share_readings",
        )
        picked += ("quantiles", "holidays")
        summary: dict[str, Any] = jsonable(
            {
                "status": self.status,
                "target": settings.target,
                "algorithm": problem.program.algorithm.spec,
                "network": problem.network.description,
                "faults": settings.faults,
                "privacy": self._intake,
                "step": clock.every,
                "steps": self.steps,
                "first_time": clock.labels(0, 1)[0],
                "last_time": clock.labels(self.steps - 1, self.steps)[0],
                "readings": int(self._counts[:, 0].sum()),
                "skipped": self._skipped,
                **self._readings.facts,
                **{name: getattr(outline, name) for name in picked},
                "score_from": clock.labels(outline.score_from, outline.score_from + 1)[0],
                "messages_sent": self.messages_sent,
                "messages_lost": self.messages_lost,
                "bytes_sent": self.bytes_sent,
                "central_bytes": self.central_bytes,
                "ahead": _by_text(self.ahead),
                "sites": {
                    name: {"ahead": _by_text(self._scores.summary(site))}
                    for site, name in enumerate(listed)
                },
            }
        )
        return summary


def _by_text(scores: dict[int, Any]) -> dict[str, Any]:
    return {str(h): each for h, each in scores.items()}
