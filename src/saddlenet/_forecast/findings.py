"""What a forecast found, in the sentences and tables that the command and the report share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.limits import in_bytes
from saddlenet._forecast.result import Forecast
from saddlenet._privacy.facts import sentence, simulation_notes
from saddlenet._report.wording import NO_VALUE, Table, against, counted, number, some
from saddlenet._tasks.forecasting.scores import METHODS

SCORES_TITLE = "Backtest: root mean square error, and the share of readings within the interval"
NAIVE = {"persistence": "Persistence", "seasonal": "The seasonal naive forecast"}
WORTH_SAYING = 0.01  # a smaller difference between two errors counts as none
FEW_FORECASTS = 30  # for a site
SHARED_READINGS = (
    "With --share-readings, readings leave their site: at every step each site sends its "
    "neighbours its latest reading and change, in its own standard units."
)


def setting(result: Forecast) -> list[str]:
    settings, network = result._problem.settings, result._problem.network
    clock, outline = settings.clock, settings.outline
    first, last = (clock.labels(step, step + 1)[0] for step in (0, result.steps - 1))
    columns = {"features": outline.features, "known": outline.known}
    lost = f", {result.messages_lost:,} lost" if result.messages_lost else ""
    lines = [
        f"{title(result)}: {counted(result.steps, 'step')} of {clock.every}, {first} to {last}",
        f"Using {outline.describe()}"
        + "".join(f" --{flag} {','.join(names)}" for flag, names in columns.items() if names),
    ]
    if network.agents > 1:
        lines.append(
            f"Network: {network.description}; {counted(result.messages_sent, 'message')} sent "
            f"({in_bytes(result.bytes_sent)}){lost}"
        )
    if result._privacy:
        lines.append(sentence(result._privacy, "reading"))
    if skipped := result._census.skipped if result._census else None:
        lines.append("Skipped: " + some((f"{why} ({n:,})" for why, n in skipped.items()), 3, 60))
    return lines


def title(result: Forecast) -> str:
    settings = result._problem.settings
    name = "Readings" if settings.table.get("wide") else settings.target
    return f"{name} at {counted(len(result.sites), 'site')}"


def score_cells(score: dict[str, Any]) -> list[str]:
    coverage = f"{score['coverage']:.1%}" if score["forecasts"] else NO_VALUE
    return [*(number(score["rmse"][method]) for method in METHODS), coverage]


def scores(result: Forecast) -> Table:
    rows = [[f"{h:,}", *score_cells(score)] for h, score in result.ahead.items()]
    return Table(["ahead", *METHODS, "coverage"], rows)


def next_forecasts(result: Forecast, most: int) -> Table:
    rows = []
    for site, time, h, *values in zip(*(c[:most] for c in result.forecast.values()), strict=True):
        digits = np.log10(max(abs(values[0]) / ((values[2] - values[1]) or np.inf), 1.0))
        rows.append([site, time, f"{h:,}", *(number(v, 4 + int(digits)) for v in values)])
    return Table(list(result.forecast), rows, words=2)


def verdicts(result: Forecast) -> list[str]:
    scored = {h: score["rmse"] for h, score in result.ahead.items() if score["forecasts"]}
    if not scored:
        return ["The series are too short for a backtest: no forecast has met its reading yet."]
    return [*_against_naive(scored), _whether_links_paid(result, scored)]


def _against_naive(scored: dict[int, dict[str, float]]) -> list[str]:
    best = {h: min(NAIVE, key=rmse.__getitem__) for h, rmse in scored.items()}
    ratios = {h: _ratio(rmse["forecast"], rmse[best[h]]) for h, rmse in scored.items()}
    sentences = []
    for method, name in NAIVE.items():
        if lost := [h for h in scored if ratios[h] > 1.0005 and best[h] == method]:
            sentences.append(
                f"{name} wins at {_steps(lost)}: the forecast's error is "
                f"{_span([ratios[h] for h in lost])} its."
            )
    if rest := [h for h in scored if ratios[h] <= 1.0005]:
        where = f"At {_steps(rest)} the" if sentences else "The"
        span = _span([ratios[h] for h in rest])
        sentences.append(f"{where} forecast's error is {span} the better naive forecast's.")
    return sentences


def _whether_links_paid(result: Forecast, scored: dict[int, dict[str, float]]) -> str:
    if len(result.sites) == 1:
        return "There is one site, so it had no links."
    ratios = {h: _ratio(rmse["forecast"], rmse["alone"]) for h, rmse in scored.items()}
    paid = [h for h in scored if ratios[h] <= 1 - WORTH_SAYING]
    if paid:
        where = f" at {_steps(paid)} only" if len(paid) < len(scored) else ""
        span = _span([ratios[h] for h in paid])
        return f"The links paid{where}: the error is {span} that of each site alone."
    if max(ratios.values()) < 1 + WORTH_SAYING:
        return f"The links did not pay: each site alone comes within {WORTH_SAYING:.0%} of this."
    worst = against(max(ratios.values()), 1)
    return f"The links did not pay: at worst the error is {worst} that of each site alone."


def cost(result: Forecast) -> str:
    return (
        f"The sites sent {counted(result.messages_sent, 'message')}, {in_bytes(result.bytes_sent)} "
        f"in all. A central learner would need {in_bytes(result.central_bytes)} to take in every "
        "reading and send back every forecast, and it would see all the readings."
    )


def notes(result: Forecast) -> list[str]:
    outline, scores, names = result._problem.settings.outline, result._scores, result.sites
    found = [SHARED_READINGS] if outline.share_readings and len(names) > 1 else []
    found += simulation_notes(result._privacy) if result._privacy else []
    begun, tried = result._counts[:, 0] > 0, scores.forecasts
    naive = np.minimum(scores.rmse("persistence"), scores.rmse("seasonal"))
    beaten = (scores.rmse("forecast") > naive * (1 + WORTH_SAYING)) & (tried >= FEW_FORECASTS)
    for chosen, text in (
        (
            beaten.any(axis=1) & (len(names) > 1),
            f"a naive forecast wins by over {WORTH_SAYING:.0%} at one horizon or more",
        ),
        (
            begun & (tried.min(axis=1) < FEW_FORECASTS),
            f"fewer than {FEW_FORECASTS} forecasts have met a reading, so the scores and "
            "intervals are rough",
        ),
        (
            begun & (result.steps - 1 - result._last_read > max(outline.ahead)),
            "the last reading is older than the furthest horizon, so the next forecasts start "
            "from a guess",
        ),
        (~begun, "there is no reading, and so no forecast"),
    ):
        if len(agents := np.flatnonzero(chosen)):
            which = some((names[int(agent)] for agent in agents), 5)
            found.append(f"At {counted(len(agents), 'site')} ({which}) {text}.")
    if result._unknown:
        found.append(
            f"For {counted(result._unknown, 'next forecast')} a --known value is missing, and the "
            "latest one stands in. Give rows for the coming times, with an empty target."
        )
    return found


def _ratio(error: float, reference: float) -> float:
    return error / reference if reference else 1.0 if error == 0 else np.inf


def _span(ratios: Sequence[float]) -> str:
    """Such as "3.1% to 14.0% below". The ratios lie on one side of 1, or are level with it."""
    if np.isinf(ratios).any():
        return "above"
    near, far = (against(f(ratios, key=lambda r: abs(r - 1)), 1) for f in (min, max))
    if near == far or near.split()[-1] != far.split()[-1]:
        return far if near == far else f"up to {far}"
    return f"{near.split()[0]} to {far}"


def _steps(horizons: Sequence[int]) -> str:
    *first, last = map(str, horizons)
    listed = f"{', '.join(first)} and {last}" if first else last
    return f"{listed} step{'s' * (listed != '1')} ahead"
