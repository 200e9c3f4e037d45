"""What a summary or a status says about privacy. The tallies in it are not private themselves."""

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
    share = float(shrunk / rows) if rows else 0.0
    unit = "reading" if mechanism.window or mechanism.used else "row"
    said = f"Privacy: ε = {budget.epsilon:g}, δ = {budget.delta:g} for each {unit}; "
    said += f"{releases} release{'s' * (releases != 1)} a site"
    said += f"; {share:.1%} of rows shrunk" * (mechanism.basis != "own length")
    return {
        "said": said,
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "units": mechanism.basis,
        "noise_multiplier": budget.multiplier,
        "sensitivity": mechanism.sensitivity * mechanism.unit,
        "noise": mechanism.noise,
        "samples_per_row": sum(mechanism.feeds),
        "releases": releases,
        "next_release": origin + mechanism.end(epoch) + 1,
        "share_shrunk": share,
        "warnings": _misfit(mechanism, tally),
    }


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
