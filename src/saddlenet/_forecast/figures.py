"""A forecast's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from saddlenet._base.types import Floats
from saddlenet._forecast.log import ACTUAL, FORECAST, HIGH, LOW
from saddlenet._forecast.result import Forecast
from saddlenet._report import style
from saddlenet._report.wording import counted, short
from saddlenet._tasks.forecasting.scores import METHODS

SHOWN_STEPS = 240
# For ticks of years, months, days, hours, minutes and seconds, and for one that begins the next.
_DATES = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_FIRST_DATES = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
_LABELS = {
    "forecast": "forecast",
    "alone": "each site alone",
    "shared": "shared model",
    "persistence": "persistence",
    "seasonal": "seasonal naive",
}


@style.styled()
def backtest_figure(result: Forecast, shown: Sequence[tuple[int, int]], across: int = 1) -> Figure:
    """A panel for each site and horizon in `shown`: the last steps, and the next forecast."""
    assert result._log
    ahead, rows, length = list(result.ahead), len(shown) // across, SHOWN_STEPS // across
    figure, panels = style.panels(rows, across, 2.4 if len(shown) == 1 else 1.55, sharex=True)
    start = max(result.steps - length, 0)
    values = np.concatenate(
        [page[:, *np.transpose(shown)] for _, page in result._log.spans(start)]
    ).swapaxes(0, 1)
    for axes, (site, k), due in zip(panels.flat, shown, values, strict=True):
        coming = _moments(result, result.steps - 1 + ahead[k], result.steps + ahead[k])
        _draw(axes, _moments(result, start, result.steps), due, coming, result._latest[site, k])
        name = short(result.sites[site])
        axes.set_title(f"Site {name}, {counted(ahead[k], 'step')} ahead", loc="left")
    settings = result._problem.settings
    if settings.clock.rules.dated:
        locator = AutoDateLocator(minticks=3, maxticks=12 // across)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator, None, _DATES, _FIRST_DATES, show_offset=False)  # type: ignore[no-untyped-call]
        panels[0, 0].xaxis.set_major_locator(locator)
        panels[0, 0].xaxis.set_major_formatter(formatter)
    for axes in () if settings.table.get("wide") else panels[:, 0]:
        axes.set_ylabel(short(settings.target, 18))
    panels[0, 0].collections[0].set_label(f"{100 * settings.outline.interval:g}% interval")
    style.legend_below(figure)
    return figure


def _draw(axes: Axes, times: Any, due: Floats, coming: Any, latest: Floats) -> None:
    due, (point, low, high) = style.drawable(due), style.drawable(latest[:3])
    axes.fill_between(times, due[:, LOW], due[:, HIGH], color=style.BLUE, alpha=0.18, linewidth=0)
    axes.plot(times, due[:, ACTUAL], ".-", color=style.BLACK, lw=0.8, ms=1.5, label="actual")
    axes.plot(times, due[:, FORECAST], color=style.BLUE, linewidth=1.1, label="forecast")
    axes.vlines(coming, low, high, color=style.ORANGE, linewidth=1.2)
    axes.plot(coming, [point], "o", color=style.ORANGE, label="next forecast")
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.margins(x=0.015)


def _moments(result: Forecast, start: int, stop: int) -> Any:
    clock = result._problem.settings.clock
    if not clock.rules.dated:
        return clock.instant_at(np.arange(start, stop) + 1.0)
    return (1e6 * clock.local_seconds(start, stop)).astype("datetime64[us]")


@style.styled()
def errors_figure(result: Forecast) -> Figure:
    """Each method's error by horizon."""
    figure, ((axes,),) = style.panels(1, 1, 2.2)
    for place, method in enumerate(METHODS):
        errors = [score["rmse"][method] for score in result.ahead.values()]
        look = {"marker": "o", "zorder": 9 - place, "label": _LABELS[method]}
        style.line(axes, list(result.ahead), errors, **style.pen(place), **look)
    style.count_along(axes, "steps ahead")
    axes.set_ylabel("root mean square error")
    naive = max(score["rmse"]["persistence"] for score in result.ahead.values())
    axes.set_ylim(0, min(axes.get_ylim()[1], 3 * naive) if naive > 0 else None)
    style.legend_below(figure)
    return figure
