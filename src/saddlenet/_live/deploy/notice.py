"""In plain words: what will leave each site, when, and whether the links will be of any use.

`deploy` prints it, and each config opens with it. It follows from the config alone.
"""

from typing import NamedTuple

import numpy as np

from saddlenet._algorithms import as_algorithm
from saddlenet._data.rules.clock import Clock
from saddlenet._live.config import Config
from saddlenet._privacy import sends_nothing

_DAY, _YEAR = 86_400.0, 365.2425 * 86_400.0  # seconds
_PATIENCE = 2 * _YEAR  # after the sample's end
_UNDATED_PATIENCE = 3  # lengths of the sample, where rounds have no dates
_FURTHEST = 5000 * _YEAR  # a later date has no spelling
_CHOICE = (
    "They can stay private, each learning from its own rows. Or, with --privacy off, they can "
    "gain from the links, and let their neighbours work out their rows."
)


class Notice(NamedTuple):
    leaves: str
    releases: str = ""
    doubt: str = ""  # why the links will be of little use, if so

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def notice_of(config: Config, rows_per_round: float) -> Notice:
    if sends_nothing(as_algorithm(config.method.algorithm)):
        return Notice("No value leaves a site. Its neighbours see only when it has rows.")
    if not config.privacy:
        return Notice(_open(config))
    budget, clock = config.privacy[0].budget, config.clock
    outlooks = [each.outlook(config.method.agents, rows_per_round) for each in config.privacy]
    first, useful = (min(rounds) for rounds in zip(*outlooks, strict=True))
    leaves = (
        f"Each row is private, with ε = {budget.epsilon:g} and δ = {budget.delta:g}. No row leaves "
        "its site: only releases do, which are sums over many rows with noise added. Neighbours "
        "also see when a site has rows."
    )
    releases = f"The first release comes after a site's first {_span(clock, first)}"
    if date := _date(clock, first):
        releases += f": on {date}, if its rows begin at round 1"
        if config.sample_rounds and (later := _date(clock, config.sample_rounds + first)):
            releases += f", or on {later}, if they begin after the sample"
    releases += "."
    if not config.personal and not config.forecast:
        releases += " With --no-personal, its predictions learn nothing from its rows until then."
    releases += " Keep each site's releases.npz for good."
    if not _is_too_late(config, useful):
        return Notice(
            leaves, f"{releases} Releases should help after about {_span(clock, useful)}."
        )
    doubt = (
        f"The sites will in effect work alone, since releases will be too few or too noisy to help "
        f"for about {_span(clock, useful)}. {_CHOICE}"
    )
    return Notice(leaves, releases, doubt)


def _open(config: Config) -> str:
    sent = "its models, and sums of its rows or their gradients"
    if config.forecast and config.forecast.share_readings:
        sent = f"its latest readings, {sent}"
    held = "" if config.forecast else " Each config has the sample's means, scales and categories."
    return (
        f"The sites are open, not private. Each sends its neighbours {sent}, from which they can "
        f"work out single rows.{held}"
    )


def _seconds(clock: Clock, rounds: int) -> float | None:
    """How long those rounds take, closed times included. None where rounds have no dates."""
    step = clock.step_seconds if clock.columns else None
    return step and rounds * step / (float(clock.week.is_open.mean()) if clock.open else 1)


def _is_too_late(config: Config, useful: int) -> bool:
    if (wait := _seconds(config.clock, useful - config.sample_rounds)) is not None:
        return wait > _PATIENCE
    return useful > _UNDATED_PATIENCE * config.sample_rounds > 0


def _span(clock: Clock, rounds: int) -> str:
    counted, seconds = (
        f"{rounds:,} {'rounds' if clock.columns else 'rows'}",
        _seconds(clock, rounds),
    )
    for unit, size in (("years", _YEAR), ("days", _DAY), ("hours", 3600), ("minutes", 60)):
        if seconds and seconds >= 2 * size:
            return f"{counted} ({seconds / size:,.0f} {unit})"
    return counted


def _date(clock: Clock, rounds: int) -> str | None:
    """When the round after those begins."""
    if not (seconds := _seconds(clock, rounds)) or seconds > _FURTHEST:
        return None
    return clock.rules.spell(clock.instant_at(np.array([rounds + 1.0])))[0]
