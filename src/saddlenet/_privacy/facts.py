"""What a summary or a status says about privacy. The tallies in it are not private themselves."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._privacy.mechanism import GRID, Mechanism

MANY_SHRUNK = 0.1
FAR_SMALLER = 0.1  # of the mean squared norm that was expected, leaving the intercept out
ENOUGH_ROWS = 100  # to judge the fit by
SIMULATED = (
    "This is a simulation of a private network. Its noise follows from the seed, and its summary, "
    "report and files are made from the raw rows, so they are not private."
)


def facts(
    mechanism: Mechanism, tally: Floats, releases: int, epoch: int, origin: int = 0
) -> dict[str, Any]:
    """`tally` is `Releases`'s. `epoch` is the one that is open, and counts from `origin`."""
    budget, (rows, shrunk, _) = mechanism.budget, tally.sum(axis=0)
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "units": mechanism.basis,
        "noise_multiplier": budget.multiplier,
        "sensitivity": mechanism.sensitivity * mechanism.unit,
        "noise": mechanism.noise,
        "samples_per_row": sum(mechanism.feeds),
        "releases": releases,
        "next_release": origin + mechanism.end(epoch) + 1,
        "first_sent": origin + mechanism.end(bool(mechanism.surveyed)) + 1,
        "share_shrunk": float(shrunk / rows) if rows else 0.0,
        "warnings": _misfit(mechanism, tally),
    }


def joined(models: Iterable[dict[str, Any] | None]) -> dict[str, Any] | None:
    """One account of several models' releases: that of the one with the most rows shrunk."""
    told = filter(None, models)
    return max(told, key=lambda each: (len(each["warnings"]), each["share_shrunk"]), default=None)


def _misfit(mechanism: Mechanism, tally: Floats) -> list[str]:
    rows, shrunk, squares = tally.T
    judged = rows >= ENOUGH_ROWS
    if rows.sum() < ENOUGH_ROWS or mechanism.basis != "public sample":
        return []
    misfit = "The public sample fits badly"
    remedy = "Give a public sample that is like the sites' rows, over all seasons."
    share, worst = shrunk.sum() / rows.sum(), np.max(shrunk[judged] / rows[judged], initial=0.0)
    if share > MANY_SHRUNK or worst > 3 * MANY_SHRUNK:
        most = f" ({worst:.0%} at one site)" if worst > share + 0.01 else ""
        shrinking = f"{share:.0%} of the rows were shrunk{most}, which biases the model"
        return [f"{misfit}: {shrinking}. {remedy}"]
    mean = squares.sum() / rows.sum() * (mechanism.radius / GRID) ** 2
    if mean - 1 < FAR_SMALLER * (mechanism.usual - 1) and mean < mechanism.usual / 2:
        return [f"{misfit}: the rows vary far less, so the noise is needlessly large. {remedy}"]
    return []


def sentence(facts: dict[str, Any], protected: str = "row") -> str:
    made = f"{facts['releases']} release{'s' * (facts['releases'] != 1)} a site"
    budget = f"ε = {facts['epsilon']:g}, δ = {facts['delta']:g} for each {protected}"
    shrunk = f"; {facts['share_shrunk']:.1%} of rows shrunk" * (facts["units"] != "own length")
    return f"Privacy: {budget}; {made}{shrunk}"


def simulation_notes(facts: dict[str, Any]) -> list[str]:
    notes = list(facts["warnings"])
    if facts["next_release"] <= facts["first_sent"]:
        notes.append(
            f"The first release comes in round {facts['first_sent']:,}, so the shared models "
            "have learned nothing from the sites' rows. Add first=ROUNDS to --privacy."
        )
    return [*notes, SIMULATED]
