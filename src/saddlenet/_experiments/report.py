"""The page of a comparison, with its tables and figures."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from saddlenet._experiments import figures, tables
from saddlenet._experiments.criteria import CRITERIA, REGRET, Criterion
from saddlenet._experiments.standings import Entry, Standings
from saddlenet._experiments.tables import best_of, tuned_names
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import PAGE, Page, Table
from saddlenet._report.run_report import listed_sites
from saddlenet._report.style import save, share
from saddlenet._report.wording import counted, number, some

_FIGURES = ["sweep", "tuning", "tuning-*"]
_FIGURES += [f"{name}-{end}" for name in CRITERIA for end in ("by-round", "by-bytes", "sweep")]


def write_comparison_report(comparison: Standings, folder: Path) -> list[str]:
    groups, rows = comparison._by_setting, comparison.rows
    size = f"{counted(len(rows[0].trials), 'trial')} on the same streams and networks"
    page = Page(
        f"A comparison of {counted(len(groups[0]), 'algorithm')}",
        size + (f", at each of {len(groups):,} settings" if len(groups) > 1 else ""),
    )
    if len(groups) == 1:
        page.say(*_ranking(rows, comparison._criteria))
    page.notes(comparison.notes)
    page.table(tables.summary(comparison))
    if measured := any(map(comparison._has, comparison._criteria)):
        page.say(
            *(f"{each.heading} {each.meaning}." for each in tables.columns(comparison)),
            "A ± gives the 95% interval of the mean over trials, and “behind the best” pairs the "
            "runs by trial.",
        )
    if measured and comparison._grows:
        page.say(tables.SLOPES)
        page.table(tables.slopes(comparison))
    for name, kind in product(_FIGURES, ("png", "pdf")):
        for stale in folder.glob(f"{name}.{kind}"):
            stale.unlink()
    drawn = _add_figures(page, comparison, folder) if measured else []
    _add_sites(page, comparison, groups[0])
    swept = {name: ", ".join(map(str, values)) for name, values in comparison._factors.items()}
    settings = {k.replace("_", " ").capitalize(): v for k, v in comparison.settings.items()}
    settings |= {f"Swept {name}": values for name, values in swept.items()}
    page.settings(settings | {"As run": some(dict.fromkeys(row.spec for row in rows), 30, 200)})
    page.write(folder)
    return [*(f"{name}.{kind}" for name in drawn for kind in ("png", "pdf")), PAGE]


def _ranking(rows: Sequence[Entry], criteria: Sequence[Criterion]) -> list[str]:
    sentences = []
    for criterion in criteria if len(rows) > 1 else ():
        if not (best := best_of(rows, criterion)):
            continue
        extreme = "least" if criterion.sign > 0 else "highest"
        sentences.append(f"The {extreme} {criterion.title} was that of {best.algorithm}.")
        behind = {row.algorithm: row.minus(best, criterion.name) for row in rows if row is not best}
        if close := [label for label, gap in behind.items() if abs(gap.mean) <= gap.margin]:
            sentences.append(f"These trials cannot tell it from {some(close)}.")
    if diverged := [row.algorithm for row in rows if row.diverged]:
        sentences.append(f"Diverged: {some(diverged)}.")
    return sentences


def _add_figures(page: Page, comparison: Standings, folder: Path) -> list[str]:
    drawn, settings = [], len(comparison._by_setting)
    bands = " The 95% interval of each mean is shown." if len(comparison.rows[0].trials) > 1 else ""
    if not figures.all_drawn(comparison):
        bands += " Not every setting has a panel; the CSV files have all."

    def add(name: str, figure: Figure, caption: str) -> None:
        page.picture(save(figure, folder / f"{name}.png", for_print=True), caption, share(figure))
        drawn.append(name)

    leading = comparison._criteria[0]
    for criterion in comparison._criteria:
        if settings > 1 or criterion.curve:
            page.heading(criterion.heading)
        if settings > 1:
            fit = " Thin lines are the fits." if comparison._grows and criterion.adds_up else ""
            add(
                "sweep" if criterion is leading else f"{criterion.name}-sweep",
                figures.sweep_figure(comparison, criterion),
                f"{criterion.heading} of the whole run. A missing point diverged.{fit}{bands}",
            )
        if criterion.curve:
            figure = figures.curves_figure(comparison, criterion, by_bytes=False)
            add(f"{criterion.name}-by-round", figure, f"{criterion.heading} by round.{bands}")
        if criterion.curve and (criterion.stand_in or criterion in (leading, REGRET)):
            add(
                f"{criterion.name}-by-bytes",
                figures.curves_figure(comparison, criterion, by_bytes=True),
                "The same, by the bytes that the whole network had sent. A central learner is "
                f"charged for each sample sent in and each model sent out.{bands}",
            )
    searched = [name for name in tuned_names(comparison) if figures.is_drawn(comparison, name)]
    if searched:
        page.heading("Tuning")
    for name in searched:
        add(
            "tuning" if name == "step" else f"tuning-{name}",
            figures.tuning_figure(comparison, name),
            f"The search over {name}, with any other tuned parameter as it was chosen. A solid "
            "mark is the choice, and a thin level line a default that beat them all. A curve ends "
            "where runs diverged.",
        )
    return drawn


def _add_sites(page: Page, comparison: Standings, rows: Sequence[Entry]) -> None:
    network = comparison._network
    judged = [row for row in rows if not np.isnan(row.regret.mean)]
    local = {r.algorithm: r.trials[0].regret.local for r in judged if r.trials[0].regret}
    # A central learner gives every site the same regret, so there would be nothing to see.
    varied = [row for row in judged if np.ptp(local[row.algorithm]) != 0]
    best = best_of(varied, comparison._criteria[0]) or best_of(judged)
    where = "the first trial" + (
        f" at {figures.setting_title(rows[0].setting)}" if rows[0].setting else ""
    )
    page.heading("Sites")
    if best is None:
        page.network(draw_network(network, None, f"This is {where}."))
        return
    page.network(
        draw_network(network, local[best.algorithm], f"This is {best.algorithm} in {where}.")
    )
    page.say(f"Each site's local regret in {where}.")
    lines = [
        [network.names[agent], f"{network.degrees[agent]:,}"]
        + [number(regret[agent]) for regret in local.values()]
        for agent in listed_sites(page, local[best.algorithm])
    ]
    page.table(Table(["Site", "Links", *local], lines))
