"""The figures of the reproduction. A line is the mean over the seeds, and a band their range."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from saddlenet._base.types import Ints
from saddlenet._experiments.reproduction import claims, design
from saddlenet._experiments.reproduction.claims import Curve
from saddlenet._experiments.reproduction.design import (
    DATA,
    NETWORKS,
    READINGS,
    TOPOLOGIES,
    Rows,
    Studies,
    Variant,
)
from saddlenet._experiments.tables import tuned_step
from saddlenet._report import style

_SADDLE = [*design.PUBLISHED, design.DAMPED]
_AVERAGING = [*design.DAOL, *design.DOGD, design.DAMPED]
_COLOURS = {
    design.FREE: style.PINK,
    design.LOOSE: style.ORANGE,
    design.TIGHT: style.YELLOW,
    "damped": style.BLUE,
    "lazy": style.GREEN,
    "default": style.BLACK,
    "DAOL": style.GREEN,
    "DOGD": style.GREY,
}
_DASHES = {design.ONE: "--", design.OWN: ":", design.OWN_IN_BALL: "-."}


def _look(method: Variant) -> dict[str, Any]:
    colours = [_COLOURS[key] for key in (*method.choices, method.family) if key in _COLOURS]
    dashes = [_DASHES[key] for key in method.choices if key in _DASHES]
    look = {"color": (colours or [style.BLACK])[0], "linestyle": (dashes or ["-"])[0]}
    if not colours:
        look["linestyle"] = ":"
    ours = method.family == "damped"
    return look | {"label": method.label, "linewidth": 1.7 if ours else 1.1, "zorder": 2 - ours / 2}


def _curves(axes: Axes, rows: Rows, methods: Sequence[Variant], curve: Curve) -> None:
    for method in methods:
        rounds = claims.by_seed(rows[method], lambda curves: curves.rounds.astype(float))[0]
        seeds = claims.by_seed(rows[method], curve)
        band = seeds.min(axis=0), seeds.max(axis=0)
        style.line(axes, rounds, seeds.mean(axis=0), band, **_look(method))
    style.count_along(axes)


def _by_reading(
    studies: Studies,
    network: str,
    label: str,
    columns: Mapping[str, tuple[list[Variant], Curve]],
    ceiling: float,
) -> Figure:
    """A row for each reading of H. `columns` gives each title its methods and its curve."""
    figure, grid = style.panels(2, 2, 2.1, sharex=True, sharey=True)
    for pair, reading in zip(grid, READINGS, strict=True):
        for axes, (title, (methods, curve)) in zip(pair, columns.items(), strict=True):
            _curves(axes, studies.talk[network, reading], methods, curve)
            axes.set(title=f"{title}, {reading.replace(' is', '')}", ylabel=label)
            axes.label_outer()
    style.fit_scale(*grid.flat, ceiling=ceiling)
    style.legend_below(figure)
    return figure


@style.styled()
def regret(studies: Studies) -> Figure:
    columns = {"Networked": (_SADDLE, claims.networked), "Local": (_SADDLE, claims.local)}
    return _by_reading(studies, "random", "regret / t", columns, 500 * studies.size.large)


@style.styled()
def consensus(studies: Studies) -> Figure:
    columns = {
        "Time-averaged plays": (_SADDLE, claims.averaged_variation),
        "Plays": (_SADDLE, claims.variation),
    }
    return _by_reading(studies, "random", "relative variation", columns, 100.0)


@style.styled()
def beside_averaging(studies: Studies, network: str) -> Figure:
    columns = {"Saddle point": (_SADDLE, claims.local), "Averaging": (_AVERAGING, claims.local)}
    return _by_reading(studies, network, "local regret / t", columns, 2000 * studies.size.small)


def _growth(axes: Axes, studies: Studies, network: str, methods: Sequence[Variant]) -> None:
    for method in methods:
        slope = f"{claims.slope(studies, network, method):.2f}".replace("-", "−")
        label = f"{method.family}: slope {slope}"
        look = _look(method) | {"label": label, "marker": "o"}
        style.line(axes, *claims.growth(studies, network, method), **look)
    axes.set(xlabel="horizon T", ylabel="networked regret")
    style.log_scale(axes, "x")


@style.styled()
def rates(studies: Studies) -> Figure:
    figure, grid = style.panels(2, 2, 2.2)
    for axes, network in zip(grid.flat, [*NETWORKS, design.ADVERSARY], strict=True):
        sensors = network in NETWORKS
        _growth(axes, studies, network, design.YARDSTICKS[: 3 if sensors else 2])
        axes.set_title(f"{network}, {studies.size.agents(network) if sensors else 2} agents")
        style.fit_scale(axes, log=True)
        style.legend_inside(axes)
    return figure


def _ends(
    axes: Axes,
    x: Sequence[float],
    each: Sequence[Rows],
    methods: Sequence[Variant],
    per: float | Ints,
) -> None:
    for method in methods:
        seeds = np.array([claims.by_seed(r[method], claims.networked)[:, -1] for r in each]).T
        seeds = seeds / per
        band = seeds.min(axis=0), seeds.max(axis=0)
        style.line(axes, x, seeds.mean(axis=0), band, marker="o", **_look(method))


@style.styled()
def size_and_diameter(studies: Studies) -> Figure:
    figure, ((by_size, *by_diameter),) = style.panels(1, 3, 2.4, sharey=True)
    sizes, small = list(studies.sizes), studies.size.small
    _ends(by_size, sizes, list(studies.sizes.values()), design.YARDSTICKS, np.array(sizes))
    by_size.set(
        title="One true model", xlabel="agents N, on a cycle", ylabel="networked regret / NT"
    )
    diameters = {topology: studies.diameter(topology) for topology in TOPOLOGIES}
    order = sorted(diameters, key=diameters.__getitem__)
    for axes, data in zip(by_diameter, DATA, strict=True):
        each = [studies.shapes[data, topology] for topology in order]
        _ends(axes, [diameters[topology] for topology in order], each, design.YARDSTICKS, small)
        axes.set(title=data.capitalize(), xlabel=f"diameter D, at N = {small}")
    for axes in figure.axes:
        style.log_scale(axes, "x")
    style.fit_scale(*figure.axes, log=True)
    style.legend_below(figure)
    return figure


@style.styled()
def minimisers(studies: Studies) -> Figure:
    figure, ((by_round, by_spread),) = style.panels(1, 2, 2.8)
    untuned = [design.AS_PROVED, design.DAOL[-1], design.DAMPED]
    methods = [*untuned, *design.TUNED_AVERAGING, design.TUNED_DAMPED, design.DEFAULT]
    _curves(by_round, studies.spreads[1.0], methods, claims.networked)
    for line, method in zip(by_round.get_lines(), methods[:-1], strict=False):
        step = tuned_step(studies.spreads[1.0][method]) or "1/√T"
        line.set_label(f"{method.family}, {'tuned:' if method.search else 'step'} {step}")
    by_round.get_lines()[-1].set_label("our default: no step, more bytes")
    by_round.set(title="Each agent has its own true model", ylabel="networked regret / t")
    _ends(by_spread, list(studies.spreads), list(studies.spreads.values()), methods, 1)
    by_spread.set(
        title="At the end, tuned for each spread",
        xlabel="spread of the true models",
        ylabel="networked regret / T",
    )
    for axes, each in product((by_round, by_spread), range(len(untuned))):
        axes.get_lines()[each].set(linestyle="--", linewidth=1.0)
    for axes in (by_round, by_spread):
        style.fit_scale(axes, log=True)
    style.legend_below(figure, [by_round])
    return figure


@style.styled()
def adversary(studies: Studies) -> Figure:
    figure, ((orbit, *growths),) = style.panels(1, 3, 2.5)
    methods, horizons = [design.AS_PROVED, design.LAZY], studies.size.adversary_horizons
    shown = min(horizons, key=lambda rounds: abs(math.log(rounds / 1000)))
    for method in methods:
        plays: Any = studies.adversary[method, shown].plays
        for agent, dashes in enumerate(("-", "--")):
            look = _look(method) | {"linestyle": dashes, "linewidth": 1.0, "zorder": 2}
            look["label"] = None if agent else method.family
            style.line(orbit, np.arange(1, shown + 1), plays[:, agent, 0], **look)
    orbit.set(title="Two agents' plays; 0 is best", ylabel="play")
    orbit.legend(loc="upper left")
    style.count_along(orbit)
    published = [studies.adversary_bounds[rounds] for rounds in horizons]
    proved = [studies.lazy_bounds[design.ADVERSARY, rounds] for rounds in horizons]
    titles = "The published bound", "The proved bound"
    for axes, method, found, title in zip(
        growths, methods, (published, proved), titles, strict=True
    ):
        _growth(axes, studies, design.ADVERSARY, [method])
        allowed = [each.networked.beforehand for each in found]
        label = f"bound: {allowed[0] / math.sqrt(horizons[0]):.0f}√T"
        style.line(axes, horizons, allowed, color=style.BLACK, linestyle=":", label=label)
        axes.set_title(title)
        style.fit_scale(axes, log=True)
        style.legend_inside(axes)
    return figure
