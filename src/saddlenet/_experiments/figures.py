"""The figures of a comparison: a panel for each setting, and a line for each algorithm."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from saddlenet._experiments.criteria import Criterion, Estimate
from saddlenet._experiments.standings import Entry, Standings, growth
from saddlenet._experiments.tables import mean_curve, under_schedule
from saddlenet._experiments.tuning import is_number
from saddlenet._report import style
from saddlenet._report.wording import short

Setting = dict[str, object]

MOST_ROWS, MOST_COLUMNS = 6, 5  # of panels in a sweep of several settings
MOST_PANELS = 12  # in a sweep of one


def setting_title(setting: Setting) -> str:
    named = ("network", "scenario", "loss", "domain")
    return ", ".join(str(v) if k in named else f"{k} = {v}" for k, v in setting.items())


def _label(row: Entry) -> str:
    return short(row.algorithm.lstrip("_"), 60)  # a legend hides labels that start with _


def _marked(index: int) -> dict[str, Any]:
    return style.pen(index) | {"marker": "os^Dv<>p"[index % 8]}


def _places(settings: Sequence[Setting]) -> dict[int, tuple[int, int]]:
    """The row and column of each setting that is drawn. The last factor runs along the rows."""
    varying = [name for name in settings[0] if len({each[name] for each in settings}) > 1]
    if len(varying) < 2:
        columns = {1: 1, 2: 2, 4: 2}.get(len(settings), 3)
        return {index: divmod(index, columns) for index in range(len(settings))[:MOST_PANELS]}
    columns = len({each[varying[-1]] for each in settings})
    places = {index: divmod(index, columns) for index in range(len(settings))}
    return {k: at for k, at in places.items() if at[0] < MOST_ROWS and at[1] < MOST_COLUMNS}


def all_drawn(comparison: Standings) -> bool:
    settings = [rows[0].setting for rows in comparison._by_setting]
    return len(_places(settings)) == len(settings)


def _grid(settings: Sequence[Setting], **shared: bool) -> tuple[Figure, dict[int, Axes]]:
    places = _places(settings)
    rows, columns = (1 + max(each) for each in zip(*places.values(), strict=True))
    figure, grid = style.panels(rows, columns, 2.7 if columns < 3 else 2.1, **shared)
    if columns == 1:
        figure.set_figwidth(0.7 * style.WIDTH)
    room = 100 // max(columns, 2)
    narrow = max(len(setting_title(each)) for each in settings) > room
    for index, place in places.items():
        parts = [short(setting_title(dict([item])), room) for item in settings[index].items()]
        grid[place].set_title(("\n" if narrow else ", ").join(parts))
    for place in set(np.ndindex(rows, columns)) - set(places.values()):
        grid[place].remove()
    return figure, {index: grid[place] for index, place in places.items()}


def _curves(
    axes: Axes, rows: Sequence[Entry], criterion: Criterion, per_round: bool, by_bytes: bool = False
) -> None:
    for index, row in enumerate(rows):
        look = style.pen(index)
        if not (curve := mean_curve(row, criterion)):
            axes.plot([], [], label=_label(row), **look)
            continue
        rounds, sent, values = curve
        played = rounds - row.trials[0].warmup if per_round and criterion.adds_up else 1
        mean, (low, high) = values.mean / played, (side / played for side in values.band)
        if by_bytes and not sent.any():
            axes.axhline(mean[-1], label=f"{_label(row)} (sends nothing: its last value)", **look)
        else:
            x = sent if by_bytes else rounds
            style.line(axes, x, mean, (low, high), label=_label(row), **look)
    if diverged := [_label(row) for row in rows if row.diverged]:
        text = "\n".join(["diverged:", *diverged])
        axes.text(
            0.98,
            0.98,
            text,
            size=7,
            ha="right",
            va="top",
            transform=axes.transAxes,
            in_layout=False,
        )
    style.fit_scale(axes)
    if by_bytes and any(not row.diverged and row.trials[0].bytes_sent for row in rows):
        style.log_scale(axes, "x")
        axes.set_xlabel("bytes sent")
    else:
        style.count_along(axes, "bytes sent" if by_bytes else "round t")


@style.styled()
def curves_figure(comparison: Standings, criterion: Criterion, by_bytes: bool) -> Figure:
    groups, rate = comparison._by_setting, criterion.title + " / t" * criterion.adds_up
    if len(groups) == 1 and criterion.adds_up and not by_bytes:
        figure, ((totals, rates),) = style.panels(1, 2)
        _curves(totals, groups[0], criterion, per_round=False)
        _curves(rates, groups[0], criterion, per_round=True)
        totals.set_ylabel(criterion.title)
        rates.set_ylabel(rate)
    else:
        figure, every = _grid([rows[0].setting for rows in groups])
        for index, axes in every.items():
            _curves(axes, groups[index], criterion, per_round=True, by_bytes=by_bytes)
        _label_left(figure, rate)
    style.legend_below(figure)
    return figure


def _label_left(figure: Figure, label: str) -> None:
    for axes in figure.axes:
        if (place := axes.get_subplotspec()) and place.is_first_col():
            axes.set_ylabel(label)


@style.styled()
def sweep_figure(comparison: Standings, criterion: Criterion) -> Figure:
    """A measure along T, or else the first numeric sweep. The others make the panels."""
    factors = comparison._factors
    varying = [name for name in factors if len(factors[name]) > 1]
    numeric = [name for name in varying if all(map(is_number, factors[name]))]
    along = "rounds" if comparison._grows else (numeric or varying)[0]
    ticks = sorted(factors[along]) if numeric else factors[along]
    series, count = comparison._series(along), len(comparison._by_setting[0])
    figure, every = _grid([others for others, _ in series[::count]], sharey=True)
    lines = [sorted(rows, key=lambda row: ticks.index(row.setting[along])) for _, rows in series]
    for panel, axes in every.items():
        for index, rows in enumerate(lines[panel * count : (panel + 1) * count]):
            look = _marked(index) | {"label": _label(rows[0])}
            x: ArrayLike = ticks
            if not numeric:
                x = np.arange(len(ticks)) + 0.4 * ((index + 0.5) / count - 0.5)
                look["linestyle"] = "none"
            _with_intervals(axes, x, [row.measure(criterion.name) for row in rows], look)
        axes.set_xlabel("rounds T" if along == "rounds" else along)
        if not numeric:
            names = [short(str(tick), 22) for tick in ticks]
            slant: Any = {"rotation": 30, "ha": "right"} if len("".join(names)) > 36 else {}
            axes.set_xticks(range(len(ticks)), names, **slant)
        elif along == "rounds" or 0 < 8 * ticks[0] <= ticks[-1]:
            style.log_scale(axes, "x")
    fitted = [
        _add_fits(axes, lines[panel * count : (panel + 1) * count], criterion)
        for panel, axes in every.items()
        if along == "rounds"
    ]
    style.fit_scale(*figure.axes, log=any(fitted))
    if any(fitted) and figure.axes[0].get_yscale() == "log":  # room for the slopes
        low, high = figure.axes[0].get_ylim()
        figure.axes[0].set_ylim(low, high * (high / low) ** (0.09 * count))
    _label_left(figure, criterion.title)
    style.legend_below(figure)
    return figure


def _with_intervals(
    axes: Axes, x: ArrayLike, estimates: Sequence[Estimate], look: dict[str, Any]
) -> None:
    mean, margin = style.drawable(estimates).T
    style.line(axes, x, mean, **look)
    for end in (mean - margin, mean + margin):  # as lines, which the scale makes room for
        axes.plot(x, np.where(end * mean > 0, end, np.nan), "_", color=look["color"])
    axes.vlines(x, mean - margin, mean + margin, color=look["color"], linewidth=0.7)


def _add_fits(axes: Axes, lines: Sequence[Sequence[Entry]], criterion: Criterion) -> bool:
    """Each algorithm's fitted power of T, and a legend of the slopes. Whether there were any."""
    slopes = {}
    for index, rows in enumerate(lines):
        if math.isfinite(slope := growth(rows, criterion).mean):
            rounds = np.array([row.setting["rounds"] for row in rows], float)
            level = np.log([row.measure(criterion.name).mean for row in rows] / rounds**slope)
            fit, colour = np.exp(level.mean()) * rounds**slope, style.pen(index)["color"]
            axes.plot(rounds, fit, color=colour, linewidth=0.5)
            key = Line2D([], [], **_marked(index))
            slopes[key] = f"slope {slope:.2f}".replace("-", "−")
    if slopes:
        axes.legend(slopes, slopes.values(), loc="upper left", borderaxespad=0.1, labelspacing=0.2)
    return bool(slopes)


def is_drawn(comparison: Standings, name: str) -> bool:
    """Whether a tuned parameter has numbers to draw along."""
    return any(any(map(is_number, row.search.along(name))) for row in comparison.rows if row.search)


@style.styled()
def tuning_figure(comparison: Standings, name: str) -> Figure:
    """A search over steps has a panel for each schedule, since c and c/√t are not alike."""
    searches = (row.search for row in comparison.rows if row.search and name == "step")
    used = (c.get("schedule", s.schedule) for s in searches for c, _ in s.tried if "step" in c)
    schedules = list(dict.fromkeys(used)) or [None]
    panels = list(product(comparison._by_setting, schedules))
    titles = [
        rows[0].setting | ({"step": under_schedule("c", schedule)} if name == "step" else {})
        for rows, schedule in panels
    ]
    figure, every = _grid(titles, sharey=len(comparison._by_setting) == 1)
    for panel, axes in every.items():
        rows, schedule = panels[panel]
        tried = _searches(axes, rows, name, schedule)
        if tried and min(tried) > 0:
            style.log_scale(axes, "x", (min(tried) / 1.5, max(tried) * 1.5))
        elif sizes := [abs(value) for value in tried if value]:
            axes.set_xscale("symlog", linthresh=min(sizes))
            axes.xaxis.set_major_formatter(style.tick)
        axes.set_xlabel("c" if name == "step" else name)
    for rows in comparison._by_setting:
        least = (min(value for _, value in row.search.tried) for row in rows if row.search)
        ceiling = 1e3 * max((abs(x) for x in least if x < math.inf), default=math.inf)
        if own := [axes for panel, axes in every.items() if panels[panel][0][0] is rows[0]]:
            style.fit_scale(*own, ceiling=ceiling)
    _label_left(figure, f"{comparison._criteria[0].in_tuning.title} in tuning")
    style.legend_below(figure)
    return figure


def _searches(axes: Axes, rows: Sequence[Entry], name: str, schedule: str | None) -> list[float]:
    """Each row's search along one parameter, and the values tried. Equal curves stay visible."""
    tried: list[float] = []
    for index, row in enumerate(rows):
        if not row.search or (name == "step" and row.search.schedule not in (None, schedule)):
            continue
        others = {"schedule": schedule} if name == "step" and not row.search.schedule else {}
        scores = row.search.along(name, **others)
        x, look = sorted(filter(is_number, scores)), _marked(index)
        if not x:
            continue
        hollow = {"markerfacecolor": "white", "markevery": (index % len(x), len(rows))}
        style.line(axes, x, [scores[value] for value in x], label=_label(row), **look, **hollow)
        tried += x
        chosen = row.search.chosen
        if name not in chosen and scores[None] < math.inf:
            axes.axhline(scores[None], color=look["color"], linewidth=0.6)
        elif name in chosen and all(chosen.get(key) == value for key, value in others.items()):
            size = 8 - 4 * index / len(rows)
            axes.plot(chosen[name], scores[chosen[name]], **look, markersize=size, zorder=3)
    return tried
