"""A forecast's page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._forecast import findings
from saddlenet._forecast.figures import backtest_figure, errors_figure
from saddlenet._forecast.result import Forecast
from saddlenet._privacy.facts import sentence
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import Page, Table
from saddlenet._report.style import save
from saddlenet._report.wording import counted, some
from saddlenet._tasks.forecasting.scores import METHODS

LISTED_ROWS = 400  # in a table
PLOTTED_HORIZONS, PLOTTED_SITES = 3, 5
_METHODS = (
    "“forecast” is each site's mix of the shared model and its own predictors, “alone” is the same "
    "with no links, and “shared” is the shared model by itself. “persistence” repeats the last "
    "reading, and “seasonal” the latest one in the same phase of the first season."
)


def write_forecast_report(result: Forecast, folder: Path) -> None:
    page = Page(f"Forecasts: {findings.title(result)}", findings.setting(result)[0].split(": ")[-1])
    fresh = np.lexsort((-result._counts[:, 0], -np.minimum(result._last_read, result.steps - 1)))
    plotted = [int(site) for site in fresh[:PLOTTED_SITES] if result._counts[site, 0]] or [0]
    horizons = _spread(range(len(result.ahead)), PLOTTED_HORIZONS)
    page.picture(
        save(backtest_figure(result, [(plotted[0], k) for k in horizons]), folder / "forecast.png"),
        "The latest readings, each with the forecast that was made for it that many steps before. "
        "A forecast used only what was known when it was made.",
    )
    page.say(*findings.verdicts(result))
    if result._privacy:
        page.say(sentence(result._privacy, "reading") + ".")
    page.notes(findings.notes(result))

    page.heading("Errors")
    page.say(f"{findings.SCORES_TITLE}. Every forecast counts, from the first step on.", _METHODS)
    page.table(findings.scores(result))
    if len(result.ahead) > PLOTTED_HORIZONS and all(s["forecasts"] for s in result.ahead.values()):
        page.picture(save(errors_figure(result), None), "The same errors, by horizon.")
    _add_sites(page, result)
    if others := sorted(plotted[1:]):
        figure = backtest_figure(
            result, [(site, horizons[-1]) for site in others], 2 - len(others) % 2
        )
        page.picture(save(figure, None), "The furthest horizon, at some other sites.")

    page.heading("Next forecasts")
    if len(result.forecast["site"]) > LISTED_ROWS:
        page.say(f"These are the first {LISTED_ROWS}, and forecast.csv has them all.")
    page.table(findings.next_forecasts(result, LISTED_ROWS))
    if len(result.sites) > 1:
        page.heading("Network")
        page.say(findings.cost(result))
        page.network(draw_network(result._problem.network, None))
    page.settings(_settings(result))
    page.write(folder)


def _spread(items: Sequence[int], most: int) -> list[int]:
    """The first, the last, and some evenly between."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(place)] for place in places]


def _add_sites(page: Page, result: Forecast) -> None:
    if len(result.sites) == 1:
        return
    page.heading("Sites")
    scores = result._scores
    sites = np.flatnonzero(scores.forecasts.any(axis=1)).tolist()
    if len(sites) > (most := max(LISTED_ROWS // len(result.ahead), 12)):
        naive = np.minimum(scores.rmse("persistence"), scores.rmse("seasonal")).sum(axis=1)
        ratios = scores.rmse("forecast").sum(axis=1) / (naive + 1e-300)
        ranked = sorted(sites, key=ratios.__getitem__)
        page.say(
            f"These are {most} of the {len(sites):,} sites, evenly from the one that gained most "
            "on the naive forecasts to the one that gained least."
        )
        sites = _spread(ranked, most)
    rows = [
        [result.sites[site], f"{h:,}", *findings.score_cells(score), f"{score['forecasts']:,}"]
        for site in sites
        for h, score in scores.summary(site).items()
    ]
    page.table(Table(["site", "ahead", *METHODS, "coverage", "forecasts"], rows))


def _settings(result: Forecast) -> dict[str, Any]:
    problem, settings = result._problem, result._problem.settings
    outline, skipped = settings.outline, result._census.skipped if result._census else {}
    return {
        "Inputs": outline.describe(),
        "Features": some(outline.features, 40),
        "Known beforehand": some(outline.known, 40),
        "Model size": counted(outline.dimension, "number") + " for each horizon",
        "Interval": f"{100 * outline.interval:g}%",
        "Readings": f"{int(result._counts[:, 0].sum()):,}",
        "Skipped": some((f"{why} ({count:,})" for why, count in skipped.items()), 8, 60),
        "Algorithm": problem.program.algorithm.spec,
        "Network": problem.network.description,
        "Readings leave their site": "yes" if outline.share_readings else "no",
        "Faults": settings.faults,
        "Compression": settings.compress,
        "Seed": str(settings.seed),
    }
