"""A forecast's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from saddlenet._base.types import Floats
from saddlenet._forecast.result import Forecast
from saddlenet._report import style
from saddlenet._report.wording import counted, short
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.scores import METHODS

SHOWN_STEPS, LEAST_HISTORY = 240, 36
_BAND = style.BLUE, 0.2  # a colour and its opacity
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
def fan_figure(result: Forecast, titles: Mapping[int, str]) -> Figure:
    """For each site: its last readings, and then the coming forecasts with their quantiles."""
    outline, ahead = result._problem.settings.outline, np.array(list(result.ahead))
    history = max(LEAST_HISTORY, 4 * ahead[-1], *(3 * season for season in outline.seasons[:1]))
    times, due = _last_steps(result, min(history, max(SHOWN_STEPS, 2 * ahead[-1])), list(titles))
    coming = np.concatenate([_moments(result, t, t + 1) for t in result.steps - 1 + ahead])
    across = 2 if len(titles) > 3 else 1
    figure, panels = _panels(result, len(titles) // across, across)
    for place, (axes, site) in enumerate(zip(panels, titles, strict=True)):
        _readings(axes, times, due["actual"][:, place, 0])
        made = dict(zip(outline.columns, style.drawable(result._latest[site]).T, strict=True))
        unbroken = len(ahead) == ahead[-1] > 1  # between other horizons nothing is known
        for depth, (label, low, high) in enumerate(_bands(outline, made)):
            if unbroken:
                axes.fill_between(coming, low, high, linewidth=0, color=_BAND, label=label)
            else:
                axes.vlines(coming, low, high, linewidth=4 + 2 * depth, color=_BAND, label=label)
        mark = ".-" if unbroken else "o"
        axes.plot(coming, made["forecast"], mark, color=style.BLUE, label="forecast")
        axes.set_title(titles[site], loc="left")
    style.legend_below(figure)
    return figure


def _bands(outline: Outline, made: Mapping[str, Floats]) -> list[tuple[str, Floats, Floats]]:
    """The interval, and the quantiles in pairs from the outside in. They share one label."""
    bands = [(_interval_label(outline), made["low"], made["high"])]
    levels = outline.quantiles
    for low, high in zip(levels[: len(levels) // 2], reversed(levels), strict=False):
        bands.append(("", made[f"q{low}"], made[f"q{high}"]))
    return bands[:: 1 + len(bands) // 6]


@style.styled()
def backtest_figure(result: Forecast, site: int, horizons: Sequence[int]) -> Figure:
    """For each of those horizons, by its place: a site's last readings and their forecasts."""
    outline = result._problem.settings.outline
    times, due = _last_steps(result, SHOWN_STEPS, [site])
    figure, panels = _panels(result, len(horizons), 1)
    for axes, k in zip(panels, horizons, strict=True):
        low, high, forecast = (due[name][:, 0, k] for name in ("low", "high", "forecast"))
        axes.fill_between(
            times, low, high, linewidth=0, color=_BAND, label=_interval_label(outline)
        )
        _readings(axes, times, due["actual"][:, 0, k])
        axes.plot(times, forecast, color=style.BLUE, linewidth=1.1, label="forecast")
        name = short(result.sites[site])
        axes.set_title(f"{name}, {counted(outline.ahead[k], 'step')} ahead", loc="left")
    style.legend_below(figure)
    return figure


def _interval_label(outline: Outline) -> str:
    return f"{100 * outline.interval:g}% interval"


def _last_steps(
    result: Forecast, steps: int, sites: Sequence[int]
) -> tuple[NDArray[np.generic], dict[str, Floats]]:
    """Their times, and the backtest's columns as (steps, sites, horizons)."""
    assert result._log
    start = max(result.steps - steps, 0)
    values = np.concatenate([page[:, sites] for _, page in result._log.spans(start)])
    columns = zip(result._log.columns, np.moveaxis(style.drawable(values), -1, 0), strict=True)
    return _moments(result, start, result.steps), dict(columns)


def _panels(result: Forecast, rows: int, across: int) -> tuple[Figure, list[Axes]]:
    settings = result._problem.settings
    figure, panels = style.panels(rows, across, 2.4 if rows == 1 else 1.65, sharex=True)
    if settings.clock.rules.dated:
        locator = AutoDateLocator(minticks=3, maxticks=12 // across)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator, None, _DATES, _FIRST_DATES, show_offset=False)  # type: ignore[no-untyped-call]
        panels[0, 0].xaxis.set_major_locator(locator)
        panels[0, 0].xaxis.set_major_formatter(formatter)
    for axes in panels.flat:
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_formatter(style.plain_tick)
        axes.margins(x=0.015)
    for axes in () if settings.table.get("wide") else panels[:, 0]:
        axes.set_ylabel(short(settings.target, 18))
    return figure, list(panels.flat)


def _readings(axes: Axes, times: NDArray[np.generic], values: Floats) -> None:
    axes.plot(times, values, ".-", color=style.BLACK, lw=0.8, ms=1.5, label="readings")


def _moments(result: Forecast, start: int, stop: int) -> NDArray[np.generic]:
    clock = result._problem.settings.clock
    if not clock.rules.dated:
        return np.asarray(clock.instant_at(np.arange(start, stop) + 1.0))
    return np.asarray(1e6 * clock.local_seconds(start, stop)).astype("datetime64[us]")


@style.styled()
def errors_figure(result: Forecast) -> Figure:
    """By horizon: each method's MASE, and the RMSE over that of each site alone."""
    figure, ((scaled, linked),) = style.panels(1, 2, 2.2)
    ahead, scores = list(result.ahead), result.ahead.values()
    for place, method in enumerate(METHODS):
        look = {"marker": "o", "zorder": 9 - place, "label": _LABELS[method]}
        errors = [score["mase"][method] for score in scores]
        style.line(scaled, ahead, errors, **style.pen(place), **look)
    scaled.set_title("MASE", loc="left")
    naive = style.drawable([score["mase"]["persistence"] for score in scores]).max()
    if 0 < 3 * naive < scaled.get_ylim()[1]:
        scaled.set_ylim(0, 3 * naive)
    ratios = [score["relative_rmse"]["alone"] for score in scores]
    style.line(linked, ahead, ratios, marker="o", color=style.BLUE)
    linked.axhline(1, **style.pen(1))
    linked.set_title("RMSE over that of each site alone", loc="left")
    for axes in scaled, linked:
        style.count_along(axes, "steps ahead")
        axes.yaxis.set_major_formatter(style.plain_tick)
    style.legend_below(figure)
    return figure
