"""The regret bounds, beside what a run measured."""

from saddlenet._base.errors import InputError
from saddlenet._bounds import Bounds, bounds, has_bounds
from saddlenet._report.page import Page, Table
from saddlenet._report.wording import number
from saddlenet._session.result import Result

REPLAYED_NUMBERS = 500_000_000  # a second or two
_PUBLISHED = (
    "Each bound is (‖x₁ − x*‖² + P)/(2ε) + (εT/2)(L_x² + L_λ²), which at ε = 1/√T is the "
    "published one. P is ‖λ‖² in the lemma, shown for the λ that tests it hardest, and M·C_λ² "
    "in the theorems. The lemma is proved. The theorems, as we read them, can fail even where "
    "their conditions are met."
)
_PROVED = (
    "Each theorem bounds regret by N‖x₁ − x*‖²/(2ε) + εNK²T(½ + cκ), where c is 3 for networked "
    "regret and 2 + √N for local, and κ grows as the network mixes more slowly. The lemma bounds "
    "the plays' distance from their centre by ε√N·Kκ. They hold against any adversary, so on "
    "ordinary data they are loose."
)


def add_bounds(page: Page, result: Result) -> None:
    algorithm = result._problem.program.algorithm
    if not has_bounds(algorithm):
        return
    page.heading("Published bounds" if algorithm.name == "saddle-point" else "Proved bounds")
    network = result.network
    if result.rounds * (network.links + network.agents) * result.models.shape[1] > REPLAYED_NUMBERS:
        page.say("They need the run played again, which is left to saddlenet.bounds(result).")
        return
    try:
        show_bounds(page, bounds(result))
    except InputError as refusal:
        page.say(str(refusal))


def show_bounds(page: Page, found: Bounds) -> None:
    page.say(_PUBLISHED if found.kappa is None else _PROVED)
    for header, *rows in found.tables(number):
        page.table(Table(header, rows))
