"""The figures and the page of one run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._report.cooperation import LABELS, add_cooperation, comparable, is_scored, lone_run
from saddlenet._report.network_drawing import draw_network
from saddlenet._report.page import PAGE, Page, Table
from saddlenet._report.run_figures import consensus_figure, own_losses, regret_figure
from saddlenet._report.run_sections import add_bounds, add_held_out, add_traffic, add_violation
from saddlenet._report.style import save
from saddlenet._report.wording import against, counted, number, some
from saddlenet._session.result import Result

LISTED_SITES = 250  # past this, the table has the sites with the most and the least regret
EXTREME_SITES = 20


def write(result: Result, folder: Path, companions: Mapping[str, Result]) -> list[str]:
    size = f"{counted(len(result.sites), 'site')}, {counted(result.rounds, 'round')}"
    page = Page(f"A run of {result.algorithm}", ", ".join([size, *_conditions(result)]))
    page.say(*_outcome(result))
    if result._intake:
        page.say(result._intake["said"] + ".")
    page.notes(result.notes)
    others = comparable(result, companions)
    if companions and is_scored(result):
        add_cooperation(page, result, companions)
    add_traffic(page, result, others.get("central"))
    drawn = bool(result._measures) and not result._wrecked
    curves = _add_regret(page, result, others, folder) if drawn else []
    curves += _add_consensus(page, result, folder) if drawn else []
    violation = add_violation(page, result, folder) if drawn else []
    tested = add_held_out(page, result, folder)
    _add_network(page, result)
    if is_scored(result):
        _add_sites(page, result, lone_run(others))
    if is_scored(result) and drawn:
        add_bounds(page, result)
    page.settings(_settings(result))
    page.write(folder)
    return [*curves, *violation, *tested, PAGE]


def _conditions(result: Result) -> list[str]:
    problem = result._problem
    parts = {"faults": problem.faults, "compression": problem.compress}
    named = [f"{name} {part.spec}" for name, part in parts.items() if part]
    return [f"network {result.network.description}", *named]


def _outcome(result: Result) -> list[str]:
    if result.status == "diverged":
        return ["The run diverged, so its models are no result. Any curves end where it stopped."]
    sentences = []
    if result.status == "stopped":
        total = result._problem.stream.rounds
        sentences.append(f"The run stopped after round {result.rounds:,} of {total:,}.")
    if result._measures is None:
        sentences.append("It was asked to skip the measures, so there are no regrets or curves.")
    elif not is_scored(result):
        sentences.append("There is no loss to report: no sample was scored, or none was finite.")
    elif result._wrecked:
        loss = number(result.mean_loss.personal)
        sentences.append(f"On their own samples, the sites' personal models had a loss of {loss}.")
    else:
        mean = result.mean_loss
        sentences.append(
            f"Judged on everyone's samples, the sites' predictions had a mean loss of "
            f"{number(mean.networked)}."
        )
        if result._measures.comparator.found:
            sentences.append(
                f"That is {against(mean.networked, mean.comparator)} the "
                f"{number(mean.comparator)} of the best fixed model, chosen in hindsight."
            )
        sentences.append(f"On its own samples a site had {number(mean.own)}.")
        if mean.personal is not None:
            sentences.append(f"Their personal models had {number(mean.personal)} there.")
    if result.accuracy is not None:
        sentences.append(f"Sites put {result.accuracy:.1%} of their samples in the right class.")
    return sentences


def _add_regret(
    page: Page, result: Result, others: Mapping[str, Result], folder: Path
) -> list[str]:
    if not result._measured.has_regret:
        return []
    page.heading("Regret")
    if is_scored(result):
        page.say("Regret is total loss, less the total loss of the best fixed model.")
        page.table(_regrets(result))
    labelled = {LABELS.get(key, key): run for key, run in others.items()}
    page.picture(
        save(regret_figure(result, labelled), folder / "regret.png"),
        "Regret up to each round, against the best fixed model for the whole run. Where regret per "
        "round falls toward zero, the network is catching up with that model.",
    )
    return ["regret.png"]


def _add_consensus(page: Page, result: Result, folder: Path) -> list[str]:
    page.heading("Consensus")
    page.picture(
        save(consensus_figure(result), folder / "consensus.png"),
        "Left: the root mean square distance, in the units that the sites learn in. Right: a "
        "site's mean distance from all sites, as a share of the best model's length, for "
        "time-averaged plays (bold) and for each round's plays (faint).",
    )
    return ["consensus.png"]


def _regrets(result: Result) -> Table:
    regret, scored = result.regret, result.rounds - result._problem.stream.warmup
    kinds = [
        ("Networked", "each site's plays on everyone's samples: the mean site", regret.networked),
        ("Largest local", "the same, for the site that did worst", np.fmax.reduce(regret.local)),
        ("Coordinated", "the mean of the plays, on everyone's samples", regret.coordinated),
        ("Uncoordinated", "each site's plays on its own samples", regret.uncoordinated),
        ("Dynamic", "networked, against a model that moves", regret.dynamic),
    ]
    rows = [
        [name, meaning, number(total), number(total / scored)]
        for name, meaning, total in kinds
        if total is not None
    ]
    return Table(["Regret", "What is judged", "Total", "Per round"], rows, words=2)


def listed_sites(page: Page, local: Floats, what: str = "regret") -> list[int]:
    """All sites, or of too many those with the most and the least regret, which the page says."""
    if len(local) <= LISTED_SITES:
        return list(range(len(local)))
    judged = np.flatnonzero(~np.isnan(local))
    ranked: list[int] = judged[np.argsort(-local[judged], kind="stable")].tolist()
    page.say(
        f"These are the {EXTREME_SITES} sites with the most {what} and the {EXTREME_SITES} with "
        f"the least, of the {len(judged):,} that were judged."
    )
    return ranked[:EXTREME_SITES] + ranked[-EXTREME_SITES:]


def _add_network(page: Page, result: Result) -> None:
    faults = result._problem.faults
    coloured = is_scored(result) and not result._wrecked and result._measured.comparator.found
    liars = f"These sites lie: {some(faults.liars.split('/'))}." if faults and faults.liars else ""
    page.heading("Sites")
    page.network(draw_network(result.network, result.regret.local if coloured else None, liars))


def _add_sites(page: Page, result: Result, alone: Result | None) -> None:
    losses, local = result.site_losses, result.regret.local
    ranked = (own_losses(result), "loss") if result._wrecked else (losses.networked, "regret")
    agents = listed_sites(page, *ranked)
    lone = alone.site_losses.own if alone else None
    columns = {
        "Local regret": local,
        "Loss on own rows": losses.own,
        "The same, personal": losses.personal,
        "The same, alone": lone,
        "The same, best fixed model": losses.comparator,
        "Loss on everyone's rows": losses.networked,
        "Last model, on all rows": losses.final,
        "Test loss": result.test.site_loss if result.test else None,
        "Test accuracy": result.test.site_accuracy if result.test else None,
        "Relative variation": result.relative_variation() if len(agents) == len(local) else None,
    }
    if result._wrecked:
        columns = {"Personal loss on own rows": losses.personal, "The same, alone": lone}
    shown = {name: values for name, values in columns.items() if values is not None}
    rows = [
        [result.sites[agent], f"{result.network.degrees[agent]:,}", f"{losses.samples[agent]:,}"]
        + [number(values[agent]) for values in shown.values()]
        for agent in agents
    ]
    page.table(Table(["Site", "Links", "Rows scored", *shown], rows))


def _settings(result: Result) -> dict[str, Any]:
    problem, program = result._problem, result._problem.program
    stream, facts = problem.stream, result.network.facts()
    about = {key: "about " if key in facts["estimated"] else "" for key in facts}
    options, skipped = stream.description.options, sum(stream.description.skipped.values())
    constants = [
        f"{name} = {number(value)}"
        for name, value in program.constants.items()
        if isinstance(value, float) and value
    ]
    return {
        "Algorithm": result.algorithm,
        "Its constants": ", ".join(constants),
        "Loss": program.loss.spec,
        "Domain": program.domain.spec,
        "Target": options and options.target,
        "Features": some(options.features, 40) if options else None,
        "Model size": counted(stream.dimension, "number")
        + (", with the intercept" if stream.intercept else ""),
        "Rows": f"{result._samples:,} used" + (f", {skipped:,} skipped" if options else ""),
        "Filled cells": some(f"{name}: {n:,}" for name, n in stream.description.filled.items()),
        "Rounds": f"{result.rounds:,}, with a warm-up of {stream.warmup:,} and a horizon of "
        f"{problem.horizon:,}",
        "Network": f"{facts['description']}; diameter {about['diameter']}{facts['diameter']:,}, "
        f"spectral gap {about['spectral_gap']}{number(facts['spectral_gap'], 3)}",
        "Faults": problem.faults and problem.faults.spec,
        "Compression": problem.compress and problem.compress.spec,
        "Seed": str(problem.seed),
        "Comparator's gap": number(result.comparator_gap, 2) if is_scored(result) else None,
    }
