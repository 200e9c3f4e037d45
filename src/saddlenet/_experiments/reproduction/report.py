"""What the reproduction writes: its numbers as tidy records and tables, and its page."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from saddlenet._base.formats import Format
from saddlenet._data.files.network_files import as_network
from saddlenet._experiments.reproduction import design, figures
from saddlenet._experiments.reproduction.claims import (
    CLOSE,
    FALLS,
    RISES,
    ROOT_SLOPE,
    Claim,
    last,
    networked,
)
from saddlenet._experiments.reproduction.design import ADVERSARY, DATA, Rows, Studies
from saddlenet._experiments.tables import Record, tabular, tuned_step, write_records
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import Page
from saddlenet._report.run_sections import show_bounds
from saddlenet._report.style import save
from saddlenet._report.wording import Table, number, with_margin
from saddlenet._session.summary import jsonable

CLAIMS = Format("claims")
_KEYS = ("study", "scenario", "network", "agents", "rounds", "method", "spec", "domain", "seed")


def _settings(studies: Studies) -> Iterator[tuple[str, str, str, Rows]]:
    for (network, reading), rows in studies.talk.items():
        yield "talk", design.READINGS[reading], design.NETWORKS[network], rows
    for (network, _), rows in studies.rates.items():
        yield "rates", "sensors", design.NETWORKS[network], rows
    for rows in studies.sizes.values():
        yield "size", "sensors-redrawn", "cycle", rows
    for (data, graph), rows in studies.shapes.items():
        yield "diameter", DATA[data], graph, rows
    for spread, rows in studies.spreads.items():
        yield "minimisers", f"sensors-mixed:spread={spread:g}", "cycle", rows
    yield "minimisers", "sensors-mixed", "grid", studies.grids[1.0]


def run_records(studies: Studies) -> Iterator[Record]:
    """One for each run, with all that `saddlenet run` needs to repeat it."""

    def record(run: Any, *values: Any) -> Record:
        regrets = {"regret_networked": run.regret.networked, "regret_local": run.regret.local[0]}
        return dict(zip(_KEYS, values, strict=True)) | regrets

    for *setting, rows in _settings(studies):
        for method, row in rows.items():
            for trial in row.trials:
                how = method.label, row.spec, method.domain, trial.seed
                yield record(trial, *setting, len(trial.models), trial.rounds, *how)
    for (method, rounds), result in studies.adversary.items():
        how = method.family, result.algorithm, None, 0
        yield record(result, "adversary", "oscillation", "path", 2, rounds, *how)


def evidence(claim: Claim) -> str:
    spans = {"holds": claim.span(True), "fails": claim.span(False)}
    parts = {
        word: " to ".join(dict.fromkeys(number(end, 3) for end in span))
        for word, span in spans.items()
        if span
    }
    where = [text if len(parts) == 1 else f"{text} where it {word}" for word, text in parts.items()]
    return f"{claim.measure}: {', and '.join(where)}"


def claim_table(claims: Sequence[Claim]) -> Table:
    rows = [
        [("(Ours) " if claim.ours else "") + claim.text, claim.verdict, evidence(claim)]
        for claim in claims
    ]
    return Table(["Claim", "Verdict", "The number behind it"], rows, words=3)


def regret_table(studies: Studies) -> Table:
    """Networked regret / T in the talk's experiments."""
    columns = sorted(studies.talk, key=lambda key: key[1])
    header = [f"{network}, {reading.replace(' is', '')}" for network, reading in columns]
    rows = [
        [method.label] + [number(last(studies.talk[key][method], networked), 3) for key in columns]
        for method in design.EVERY
    ]
    return Table(["Variant", *header], rows)


def rivals_table(studies: Studies) -> Table:
    """Networked regret where minimisers differ, and what each tuned method chose."""
    both = studies.spreads[1.0], studies.grids[1.0]
    header = ["Method", "On the cycle", "On the grid", "Regret, cycle", "Regret, grid"]
    lines = [
        [method.label]
        + [_step(method, rows) for rows in both]
        + [with_margin(*rows[method].regret) for rows in both]
        for method in (design.DOGD[-1], design.DAMPED, *design.RIVALS)
    ]
    return Table(header, lines, words=3)


def _step(method: design.Variant, rows: Rows) -> str:
    return "no step" if method is design.DEFAULT else tuned_step(rows[method]) or "1/√T"


def as_json(studies: Studies, claims: Sequence[Claim]) -> dict[str, Any]:
    records = [
        {
            "claim": claim.text,
            "source": "saddlenet" if claim.ours else "talk",
            "verdict": claim.verdict,
            "measure": claim.measure,
            "outcomes": [{"when": when, **asdict(each)} for when, each in claim.outcomes.items()],
        }
        for claim in claims
    ]
    values: dict[str, Any] = jsonable(
        CLAIMS.stamped({"size": asdict(studies.size), "claims": records})
    )
    return values


def write_tables(studies: Studies, claims: Sequence[Claim], folder: Path) -> None:
    text = json.dumps(as_json(studies, claims), indent=1, ensure_ascii=False)
    (folder / "claims.json").write_text(text + "\n", encoding="utf-8")
    judged = (
        dict(zip(("claim", "verdict", "evidence"), row, strict=True))
        for row in claim_table(claims).rows
    )
    write_records(folder / "claims.csv", judged)
    write_records(folder / "runs.csv", run_records(studies))
    tables = {
        "claims": tabular(claim_table(claims), [r"0.3\linewidth"] * 3),
        "regret": tabular(regret_table(studies)),
        "minimisers": tabular(rivals_table(studies)),
    }
    for name, latex in tables.items():
        (folder / f"{name}.tex").write_text(latex, encoding="utf-8")


REDUCED = "This run is smaller than the talk's experiments, so its verdicts are not about them."


def write_reproduction_report(studies: Studies, claims: Sequence[Claim], folder: Path) -> None:
    size = studies.size
    page = Page(
        "The published results, reproduced",
        "Koppel, Jakubiec and Ribeiro, “Regret Bounds of a Distributed Saddle Point Algorithm”, "
        "talk at ICASSP 2015",
    )

    def add(name: str, figure: Figure, caption: str) -> None:
        page.picture(save(figure, folder / f"{name}.png", for_print=True), caption)

    page.notes([REDUCED] if size != design.Size(size.seeds, size.seed) else [])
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
    page.table(regret_table(studies))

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
    page.table(rivals_table(studies))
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
        f"{FALLS} of its value at T/2. It diverges if it is above {RISES} of "
        "that, or above its value in round 1. Otherwise it levels off. Agents agree, or reach x*, "
        f"within {CLOSE} ‖x*‖. No faster than √T means a fitted slope of at most "
        f"{ROOT_SLOPE}. One method beats another if the 95% interval of their difference "
        "is below 0. The verdicts are about the talk, and not the later journal paper, whose "
        "assumptions may differ."
    )
    page.table(claim_table(claims))
