"""What a forecast found, in the sentences and tables that the command and the report share."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from saddlenet._base.limits import in_bytes
from saddlenet._base.types import Floats
from saddlenet._forecast.result import Forecast
from saddlenet._report.wording import NO_VALUE, Table, against, counted, number, some

Score = dict[str, Any]  # of one horizon, as in `Forecast.ahead`

SCORES_TITLE = "Backtest. Sites count alike, except in the RMSE. A ratio below 1 is a gain"
RIVALS = "alone", "persistence", "seasonal"
NAIVE = {"persistence": "persistence", "seasonal": "the seasonal naive forecast"}
WORTH_SAYING = 0.01  # a smaller difference between two errors counts as none
MUCH_BETTER = 0.05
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
        + "".join(f" --{flag} {','.join(names)}" for flag, names in columns.items() if names)
        + f" --holidays {outline.holidays}" * bool(outline.holidays),
    ]
    if outline.score_from:
        lines.append(f"Scored from {clock.labels(outline.score_from, outline.score_from + 1)[0]}")
    if network.agents > 1:
        lines.append(
            f"Network: {network.description}; {counted(result.messages_sent, 'message')} sent "
            f"({in_bytes(result.bytes_sent)}){lost}"
        )
    if result._intake:
        lines.append(result._intake["said"])
    if skipped := result._skipped:
        lines.append("Skipped: " + some((f"{why} ({n:,})" for why, n in skipped.items()), 3, 60))
    return lines + result._readings.notes


def title(result: Forecast) -> str:
    settings = result._problem.settings
    name = "Readings" if settings.table.get("wide") else settings.target
    return f"{name} at {counted(len(result.sites), 'site')}"


def score_table(labels: Sequence[str], rows: Iterable[tuple[Sequence[str], Score]]) -> Table:
    """A line for each score, after its labels."""
    header = [*labels, "MASE", "quantile loss", "coverage", "RMSE"]
    header += [f"over {rival}" for rival in RIVALS]

    def cells(score: Score) -> list[str]:
        if not score["forecasts"]:
            return [NO_VALUE] * (len(header) - len(labels))
        scaled = score["mase"]["forecast"], score["quantile_loss"]
        ratios = (_ratio(score, rival) for rival in RIVALS)
        rmse = number(score["rmse"]["forecast"])
        return [*map(_fixed, scaled), f"{score['coverage']:.1%}", rmse, *map(_fixed, ratios)]

    return Table(header, [[*named, *cells(score)] for named, score in rows], len(labels) - 1)


def _fixed(value: float) -> str:
    return f"{value:.3f}" if value < 100 else number(value)


def scores(result: Forecast) -> Table:
    return score_table(["ahead"], (([f"{h:,}"], score) for h, score in result.ahead.items()))


def next_forecasts(result: Forecast, most: int) -> Table:
    rows = []
    for site, time, h, *values in zip(*(c[:most] for c in result.forecast.values()), strict=True):
        digits = np.log10(max(abs(values[0]) / ((values[2] - values[1]) or np.inf), 1.0))
        rows.append([site, time, f"{h:,}", *(number(v, 4 + int(digits)) for v in values)])
    return Table(list(result.forecast), rows, words=2)


def verdicts(result: Forecast) -> list[str]:
    scored = {h: score for h, score in result.ahead.items() if score["forecasts"]}
    if not scored:
        return ["The series are too short for a backtest: no forecast has met its reading yet."]
    return [*_whether_links_paid(result, scored), *_against_naive(scored)]


def _whether_links_paid(result: Forecast, scored: dict[int, Score]) -> list[str]:
    """The mean effect, and then the horizons and the sites that it hides."""
    if len(result.sites) == 1:
        return ["There is one site, so it had no links."]
    ratios = {h: _ratio(score, "alone") for h, score in scored.items()}
    mean = math.prod(ratio ** (1 / len(ratios)) for ratio in ratios.values())
    paid, harmed = mean <= 1 - WORTH_SAYING, mean >= 1 + WORTH_SAYING
    verdict = "paid" if paid else "did harm" if harmed else "made little difference"
    sentences = [f"The links {verdict}: the error is {against(mean, 1)} that of each site alone."]
    gains = {h: ratio for h, ratio in ratios.items() if ratio <= 1 - WORTH_SAYING}
    costs = {h: ratio for h, ratio in ratios.items() if ratio >= 1 + WORTH_SAYING}
    for verb, chosen in ("gain", gains), ("cost", costs):
        if 0 < len(chosen) < len(ratios):
            most = _at_most([abs(ratio - 1) for ratio in chosen.values()])
            sentences.append(f"They {verb} {most} at {_steps(list(chosen))}.")
    by_site = site_ratios(result, "alone")
    better, worse = (int((side * (by_site - 1) >= WORTH_SAYING).sum()) for side in (-1, 1))
    if better or worse:
        sentences.append(
            f"Of {len(result.sites):,} sites, {better:,} gained {WORTH_SAYING:.0%} or more, and "
            f"{worse:,} lost as much."
        )
    return sentences


def _against_naive(scored: dict[int, Score]) -> list[str]:
    best = {h: max(NAIVE, key=functools.partial(_ratio, score)) for h, score in scored.items()}
    ratios = {h: _ratio(score, best[h]) for h, score in scored.items()}
    sentences = []
    for method, name in NAIVE.items():
        if lost := [h for h in scored if ratios[h] > 1.0005 and best[h] == method]:
            most = _at_most([1 - 1 / ratios[h] for h in lost])
            sentences.append(f"At {_steps(lost)}, {name} is {most} better.")
    if rest := [h for h in scored if ratios[h] <= 1.0005]:
        where = f"At {_steps(rest)}, the" if sentences else "The"
        span = _span([ratios[h] for h in rest])
        sentences.append(f"{where} error is {span} that of the better naive forecast.")
    return sentences


@np.errstate(all="ignore")
def site_ratios(result: Forecast, *rivals: str) -> Floats:
    """Each site's RMSE over the best rival's, as a geometric mean over the horizons, or NaN."""
    theirs = np.min([result._scores.rmse(rival) for rival in rivals], axis=0)
    logs = np.log(result._scores.rmse("forecast") / theirs)
    defined = np.isfinite(logs)
    return np.asarray(np.exp(np.where(defined, logs, 0.0).sum(axis=1) / defined.sum(axis=1)))


def cost(result: Forecast) -> str:
    return (
        f"The sites sent {counted(result.messages_sent, 'message')}, {in_bytes(result.bytes_sent)} "
        f"in all. A central learner would need {in_bytes(result.central_bytes)} to take in every "
        "reading and send back every forecast, and it would see all the readings."
    )


def notes(result: Forecast) -> list[str]:
    outline, scores, names = result._problem.settings.outline, result._scores, result.sites
    found = [SHARED_READINGS] if outline.share_readings and len(names) > 1 else []
    found += result._intake["notes"] if result._intake else []
    begun, tried = result._counts[:, 0] > 0, scores.forecasts
    beaten = site_ratios(result, *NAIVE) > 1 / (1 - MUCH_BETTER)
    beaten &= tried.min(axis=1) >= FEW_FORECASTS
    cause = ", under the liars' messages" * ("liars" in (result._problem.settings.faults or ""))
    for chosen, text in (
        (
            result._wrecked > 0,
            f"the shared model diverged{cause}, so its score is no result. The forecasts set it "
            "aside, and went on",
        ),
        (
            beaten & (len(names) > 1),
            f"a naive forecast is over {MUCH_BETTER:.0%} better",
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


def _ratio(score: Score, rival: str) -> float:
    """Of the forecast's RMSE to the rival's. Where one is exact at every site, it is pooled."""
    if math.isfinite(ratio := score["relative_rmse"][rival]):
        return float(ratio)
    ours, theirs = score["rmse"]["forecast"], score["rmse"][rival]
    return ours / theirs if theirs else math.inf if ours else 1.0


def _at_most(shares: Sequence[float]) -> str:
    return f"{'up to ' * (len(shares) > 1)}{max(shares):.1%}"


def _span(ratios: Sequence[float]) -> str:
    """Such as "3.1% to 14.0% below". The ratios are below 1, or level with it."""
    near, far = against(max(ratios), 1), against(min(ratios), 1)
    if near == far:
        return far
    return f"{near.split()[0]} to {far}" if near.endswith("below") else f"up to {far}"


def _steps(horizons: Sequence[int]) -> str:
    """Such as "1, 2 and 7 to 11 steps ahead"."""
    parts: list[str] = []
    for _, places in itertools.groupby(enumerate(horizons), lambda pair: pair[1] - pair[0]):
        run = [str(h) for _, h in places]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"{listed} step{'s' * (listed != '1')} ahead"
