"""The page of the reproduction."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from saddlenet._data.files.network_files import as_network
from saddlenet._experiments.reproduction import design, figures, records, verdicts
from saddlenet._experiments.reproduction.studies import ADVERSARY, Studies
from saddlenet._experiments.reproduction.verdicts import Claim
from saddlenet._report.bounds_section import show_bounds
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import Page, Table
from saddlenet._report.style import save
from saddlenet._report.wording import number

REDUCED = "This run is smaller than the talk's experiments, so its verdicts are not about them."


def is_reduced(size: design.Size) -> bool:
    return size != design.Size(size.seeds, size.seed)


def write_reproduction_report(studies: Studies, claims: Sequence[Claim], folder: Path) -> None:
    size = studies.size
    page = Page(
        "The published results, reproduced",
        "Koppel, Jakubiec and Ribeiro, “Regret Bounds of a Distributed Saddle Point Algorithm”, "
        "talk at ICASSP 2015",
    )

    def add(name: str, figure: Figure, caption: str) -> None:
        page.picture(save(figure, folder / f"{name}.png", for_print=True), caption)

    page.notes([REDUCED] if is_reduced(size) else [])
    page.say(
        "The talk does not say whether each agent's H is redrawn each round, whether a pair of "
        "neighbours has one price or two, or what X, C_λ and the baselines' steps are. So each "
        "choice is made in every plausible way, and only Figure 7 is tuned. “Ball” means that X "
        f"has radius 10. A line is the mean over {size.seeds} seeds, and a band is their range. A "
        "line that leaves the top of a panel has blown up. Lines coincide where the ball never "
        "binds, and DAOL and DOGD are one method at a constant step with no X. The verdicts are at "
        "the end."
    )
    page.heading("The talk's figures")
    random = f"on a random network of {size.large} agents"
    add("1-regret", figures.regret(studies), f"Figure 1. Regret per round {random}.")
    add("2-consensus", figures.consensus(studies), f"Figure 2. Relative variation {random}.")
    for place, network in enumerate(("cycle", "grid"), 3):
        caption = f"Figure {place}. One agent's regret per round, on a {network} of {size.small}."
        add(f"{place}-{network}", figures.beside_averaging(studies, network), caption)
    page.say(f"Networked regret / T at T = {size.rounds:,}:")
    header, *rows = records.regret_table(studies)
    page.table(Table(header, rows))

    page.heading("Growth, size and diameter")
    add(
        "5-rates",
        figures.rates(studies),
        "Figure 5. Each point is a whole run with its step set for that T, with H fixed. Growth as "
        "√T has slope 0.5. The published method has X a ball, two prices, and Λ as the theorems "
        "ask.",
    )
    add(
        "6-size",
        figures.size_and_diameter(studies),
        "Figure 6. Regret per agent and round, with H redrawn. By diameter, the networks are "
        "complete, random, grid, cycle and path.",
    )
    page.heading("Minimisers that differ")
    add(
        "7-minimisers",
        figures.minimisers(studies),
        f"Figure 7. On a cycle of {size.small}, each agent's true model is ones plus Gaussian "
        "noise, whose deviation is the spread. The tuned methods try the same steps, on other "
        "seeds and for each spread: DOGD under its own epochs, and the others under each schedule. "
        "Our default is adaptive-saddle-point, which sends O(p²) numbers where the others send p.",
    )
    page.say("Networked regret at spread 1, with the step that each method took:")
    header, *rows = records.rivals_table(studies)
    page.table(Table(header, rows, words=3))
    _add_sites(page, studies)
    page.heading("The adversary")
    add(
        "8-adversary",
        figures.adversary(studies),
        "Figure 8. Two agents whose losses sum to |x|, with kinks placed so that one always "
        "meets slope +1 and the other −1. The published method passes its own bound, and the lazy "
        "form of the damped method keeps within the one proved for it. Nothing here is random.",
    )
    page.say(f"The published method at T = {size.adversary_horizons[-1]:,}:")
    show_bounds(page, studies.adversary_bounds[size.adversary_horizons[-1]])
    page.say("The lazy method at the same T:")
    show_bounds(page, studies.lazy_bounds[ADVERSARY, size.adversary_horizons[-1]])
    page.settings(
        {
            "Seeds": f"{size.seeds}, derived from seed {size.seed}; runs.csv lists each",
            "Data": "y = h·x + noise of variance 0.1, x all ones, p = 10, h uniform on {0.1, …, 1}",
            "Rounds": f"{size.rounds:,}, from x = 0",
            **{method.label: _how(method, size.rounds) for method in design.EVERY},
        }
    )
    _add_verdicts(page, claims)
    page.write(folder)


def _how(method: design.Variant, rounds: int) -> str:
    return method.spec(rounds) + (f" in {method.domain}" if method.domain else "")


def _add_sites(page: Page, studies: Studies) -> None:
    methods = [design.AS_PROVED, design.DAMPED, design.DAOL[-1]]
    regrets = [studies.spreads[1.0][method].trials[0].regret for method in methods]
    local = [regret.local for regret in regrets if regret]
    network = as_network("cycle", agents=studies.size.small)
    page.network(draw_network(network, local[1], "This is the damped method, on the first seed."))
    every = range(0, network.agents, -(-network.agents // 10))
    page.say(f"Local regret at {len(every)} of those sites:")
    rows = [[network.names[agent], *(number(each[agent]) for each in local)] for agent in every]
    page.table(Table(["Site", *(method.label for method in methods)], rows))


def _add_verdicts(page: Page, claims: Sequence[Claim]) -> None:
    page.heading("Verdicts")
    page.say(
        f"The tests are on means over the seeds. Regret / t falls if at T it is below "
        f"{verdicts.FALLS} of its value at T/2. It diverges if it is above {verdicts.RISES} of "
        "that, or above its value in round 1. Otherwise it levels off. Agents agree, or reach x*, "
        f"within {verdicts.CLOSE} ‖x*‖. No faster than √T means a fitted slope of at most "
        f"{verdicts.ROOT_SLOPE}. One method beats another if the 95% interval of their difference "
        "is below 0. The verdicts are about the talk, and not the later journal paper, whose "
        "assumptions may differ."
    )
    header, *rows = records.claim_table(claims)
    page.table(Table(header, rows, words=3))
