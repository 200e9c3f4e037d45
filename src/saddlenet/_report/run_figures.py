"""The figures of one run."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from saddlenet._base.types import Floats
from saddlenet._report import style
from saddlenet._report.wording import short
from saddlenet._session.result import Result

NAMED_SITES = 30


@style.styled()
def regret_figure(result: Result, others: Mapping[str, Result]) -> Figure:
    """`others` are runs on the same stream, by their labels."""
    figure, ((totals, rates),) = style.panels(1, 2)
    curves, warmup = result.curves, result._problem.stream.warmup
    scored = curves.rounds > warmup
    rounds, local = curves.rounds[scored], curves.local[scored]
    band = local.min(axis=1), local.max(axis=1)
    among = "sites" if local.shape[1] == len(result.sites) else f"{local.shape[1]} of the sites"
    label = f"networked, with the range of {among}"
    style.line(totals, rounds, curves.networked[scored], band, label=label, **style.pen(0))
    style.line(totals, rounds, curves.coordinated[scored], label="coordinated", **style.pen(1))
    style.line(totals, rounds, curves.uncoordinated[scored], label="uncoordinated", **style.pen(2))
    if curves.dynamic is not None:
        style.line(totals, rounds, curves.dynamic[scored], label="dynamic", **style.pen(7))
    totals.set_title("Regret so far")
    totals.yaxis.set_major_formatter(style.tick)
    if result.status == "diverged":
        style.fit_scale(totals)

    for index, (name, run) in enumerate(others.items()):
        look = style.pen(3 + index) | {"linewidth": 1.0}
        _rate(rates, run, label=f"networked, {name}", **look)
    _rate(rates, result, **style.pen(0))
    rates.set_title("Networked regret per round")
    style.fit_scale(rates)
    for axes in (totals, rates):
        style.count_along(axes)
    style.legend_below(figure)
    return figure


def _rate(axes: Axes, run: Result, **look: object) -> None:
    played = run.curves.rounds - run._problem.stream.warmup
    scored = played > 0
    rate = run.curves.networked[scored] / played[scored]
    style.line(axes, run.curves.rounds[scored], rate, None, **look)


@style.styled()
def consensus_figure(result: Result) -> Figure:
    figure, ((apart, relative),) = style.panels(1, 2)
    curves = result.curves
    # Where agents play one model, the mean's rounding is all that is left.
    noise = 1e-13 * np.nanmax(np.abs(result._measured.last_plays), initial=0.0)
    disagreement = np.where(curves.disagreement > noise, curves.disagreement, 0.0)
    style.line(apart, curves.rounds, disagreement, color=style.BLACK, linewidth=0.9)
    apart.set_title("Distance of the plays from their mean")
    for index, agent in enumerate(curves.variation_agents):
        colour, label = style.pen(index)["color"], f"site {short(result.sites[agent], 20)}"
        now, averaged = curves.variation[:, index], curves.averaged_variation[:, index]
        style.line(relative, curves.rounds, now, color=colour, linewidth=0.4, alpha=0.3)
        style.line(relative, curves.rounds, averaged, label=label, zorder=3, **style.pen(index))
    relative.set_title("Relative variation")
    if np.isnan(curves.variation).all():
        cause = "= 0" if result._measured.comparator.found else "was not found"
        relative.text(
            0.5, 0.5, f"not defined, since x* {cause}", ha="center", transform=relative.transAxes
        )
    for axes in (apart, relative):
        style.fit_scale(axes)
        style.count_along(axes)
    style.legend_below(figure)
    return figure


def own_losses(result: Result) -> Floats:
    """Each site's mean loss on its own rows, of the predictions that it made."""
    losses = result.site_losses
    return losses.own if losses.personal is None else losses.personal


@style.styled()
def sites_figure(result: Result, alone: Result) -> Figure:
    """How each site's loss changed by cooperating, on its own samples and on everyone's."""
    named = len(result.sites) <= NAMED_SITES
    height = 0.9 + 0.15 * len(result.sites) if named else 2.4
    compared = {"On its own rows": (own_losses(result), alone.site_losses.own)}
    if not result._wrecked:
        compared["On everyone's rows"] = result.site_losses.networked, alone.site_losses.networked
    figure, (pair,) = style.panels(1, len(compared), height, sharey=True)
    for axes, (title, (ours, theirs)) in zip(pair, compared.items(), strict=True):
        change = style.drawable(100 * (ours / theirs - 1))
        if named:
            colours = [style.BLUE if value < 0 else style.ORANGE for value in change]
            axes.barh(np.arange(len(change)), np.nan_to_num(change), 0.7, color=colours)
            axes.grid(False, axis="y")
        elif len(known := change[~np.isnan(change)]):
            shares = np.linspace(0, 1, 201)
            axes.plot(np.quantile(known, shares), 100 * shares, color=style.BLUE)
        axes.axvline(0, color=style.BLACK, linewidth=0.7)
        axes.set(title=title, xlabel="mean loss against learning alone (%)")
    if named:
        pair[0].set_yticks(np.arange(len(result.sites)), [short(s, 22) for s in result.sites])
        pair[0].set_ylim(len(result.sites) - 0.4, -0.6)
    else:
        pair[0].set_ylabel("share of sites (%)")
    return figure
