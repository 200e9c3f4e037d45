"""A forecast's page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._forecast import findings
from saddlenet._forecast.figures import backtest_figure, errors_figure, fan_figure
from saddlenet._forecast.result import Forecast
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import Page
from saddlenet._report.style import save
from saddlenet._report.wording import counted, short, some

LISTED_ROWS = 120  # in a table
PLOTTED_HORIZONS = 3
_SCORES = (
    "Each forecast was made from what was known at its time, and then scored against the reading. "
    "MASE is a site's mean absolute error over its mean change across a season, averaged over the "
    "sites. The quantile loss is twice the pinball loss, on the same scale. Coverage is the share "
    "of readings within the interval. The last three columns divide each site's root mean square "
    "error (RMSE) by another method's, and give the geometric mean: below 1 is a gain."
)
_METHODS = (
    "“alone” is the same forecaster with no links, and “shared” is the network's model by itself. "
    "“persistence” repeats the last reading, and “seasonal” the one a season before."
)


def write_forecast_report(result: Forecast, folder: Path) -> None:
    page = Page(f"Forecasts: {findings.title(result)}", findings.setting(result)[0].split(": ")[-1])
    telling = _telling_sites(result)
    darker = " Darker bands lie between quantiles." * (
        len(result._problem.settings.outline.quantiles) > 1
    )
    page.picture(
        save(fan_figure(result, telling), folder / "forecast.png"),
        f"The latest readings, and the forecasts that follow them.{darker}",
    )
    page.say(*findings.verdicts(result))
    if result._intake:
        page.say(result._intake["said"] + ".")
    page.notes(findings.notes(result))

    page.heading("Backtest")
    page.say(_SCORES, _METHODS)
    page.table(findings.scores(result))
    if len(result.ahead) > PLOTTED_HORIZONS and all(s["forecasts"] for s in result.ahead.values()):
        page.picture(save(errors_figure(result), None), "The errors by horizon.")
    horizons = _spread(range(len(result.ahead)), PLOTTED_HORIZONS)
    page.picture(
        save(backtest_figure(result, next(iter(telling)), horizons), None),
        "One site's readings, each with the forecast that was made that many steps before it.",
    )
    _add_sites(page, result, horizons)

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


def _telling_sites(result: Forecast) -> dict[int, str]:
    """Up to four that still report, each with a title that says why it is shown."""
    begun = result._counts[:, 0] > 0
    current = begun & (result.steps - 1 - result._last_read <= max(result.ahead))
    sites = np.flatnonzero(current if current.any() else begun).tolist() or [0]
    if len(sites) <= 4:
        return {site: short(result.sites[site]) for site in sites}
    links = np.nan_to_num(findings.site_ratios(result, "alone"), nan=1.0)
    naive = np.nan_to_num(findings.site_ratios(result, *findings.NAIVE), nan=1.0)
    by_skill = sorted(sites, key=naive.__getitem__)
    sizes = np.nan_to_num(np.abs(result._latest[..., 0]).mean(axis=1))
    rankings = {
        "a typical site": by_skill[len(sites) // 2 :] + by_skill,
        "the largest": sorted(sites, key=sizes.__getitem__, reverse=True),
        "best served by the links": sorted(sites, key=links.__getitem__),
        "worst against naive forecasts": by_skill[::-1],
    }
    titles: dict[int, str] = {}
    for why, ranked in rankings.items():
        site = next(site for site in ranked if site not in titles)
        titles[site] = short(result.sites[site], 24) + f": {why}" * (site == ranked[0])
    return titles


def _spread(items: Sequence[int], most: int) -> list[int]:
    """The first, the last, and some evenly between."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(place)] for place in places]


def _add_sites(page: Page, result: Forecast, horizons: Sequence[int]) -> None:
    if len(result.sites) == 1:
        return
    page.heading("Sites")
    scores, ahead = result._scores, list(result.ahead)
    sites = np.flatnonzero(scores.forecasts.any(axis=1)).tolist()
    if len(sites) > (most := LISTED_ROWS // 2 // len(horizons)):
        ratios = np.nan_to_num(findings.site_ratios(result, *findings.NAIVE), nan=1.0)
        ranked = sorted(sites, key=ratios.__getitem__)
        page.say(
            f"These are {most} of the {len(sites):,} sites, evenly from the one that gained most "
            "on the naive forecasts to the one that gained least."
        )
        sites = _spread(ranked, most)
    rows = (
        ([result.sites[site], f"{ahead[k]:,}"], summary[ahead[k]])
        for site, summary in zip(sites, map(scores.summary, sites), strict=True)
        for k in horizons
    )
    page.table(findings.score_table(["site", "ahead"], rows))


def _settings(result: Forecast) -> dict[str, Any]:
    problem, settings = result._problem, result._problem.settings
    outline, skipped = settings.outline, result._skipped
    return {
        "Inputs": outline.describe(),
        "Features": some(outline.features, 40),
        "Known beforehand": some(outline.known, 40),
        "Model size": counted(outline.dimension, "number") + " for each horizon",
        "Holidays": outline.holidays,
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
