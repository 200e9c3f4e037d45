"""Did cooperating help, and for which sites?"""

import math
from collections.abc import Mapping

import numpy as np

from saddlenet._base.limits import in_bytes
from saddlenet._report.page import Page, Table
from saddlenet._report.run_figures import own_losses, sites_figure
from saddlenet._report.style import save
from saddlenet._report.wording import NO_VALUE, against, counted, number, short, some
from saddlenet._session.result import Result

LABELS = {
    "unlinked": "with no links",
    "alone": "gradient descent alone",
    "central": "central learner",
    "forgetting": "with forgetting",
}
WORTH_SAYING = 0.99  # a loss counts as lower where it is below this share of another


def comparable(result: Result, companions: Mapping[str, Result]) -> dict[str, Result]:
    """The companions that were scored on the same rows as the run."""
    return {
        key: run
        for key, run in companions.items()
        if is_scored(result) and is_scored(run) and run.rounds == result.rounds
    }


def is_scored(run: Result) -> bool:
    return run.status != "diverged" and bool(run._measures) and math.isfinite(own_loss(run))


def own_loss(run: Result) -> float:
    """Of the predictions that the sites made for their own rows."""
    mean = run.mean_loss
    return mean.own if mean.personal is None else mean.personal


def lone_run(others: Mapping[str, Result]) -> Result | None:
    """The same algorithm with no links is the fair test, since only the messages differ."""
    return others.get("unlinked") or others.get("alone")


def add_cooperation(page: Page, result: Result, companions: Mapping[str, Result]) -> None:
    others = comparable(result, companions)
    alone = lone_run(others) if len(result.sites) > 1 else None
    flattery = result._problem.stream.description.flattery
    page.heading("Did cooperating help?")
    if alone:
        page.say(_verdict(result, alone), *_by_site(result, alone))
    elif len(result.sites) == 1:
        page.say("There is one site, so it had nobody to cooperate with.")
    if alone and not (flattery or result._problem.personal) and own_loss(alone) < own_loss(result):
        page.say("With --personal, each site would mix the shared model with one of its own.")
    page.table(_learners(result, companions, others))
    if not result._wrecked:
        advice = forgetting_advice(result, others), _tracking(result, others)
        page.notes([flattery] if flattery else filter(None, advice))
    if not result._wrecked and result._measured.comparator.found:
        page.say(*_no_floor(result, others))
    if alone:
        page.picture(
            save(sites_figure(result, alone), None),
            "Each site's mean loss in this run, against its loss alone. Left of zero, it gained.",
        )


def _verdict(result: Result, alone: Result) -> str:
    ours, theirs = result.mean_loss.networked, alone.mean_loss.networked
    own = against(own_loss(result), own_loss(alone))
    whose = "the personal models' loss" if result._problem.personal else "it"
    if result._wrecked:
        return (
            f"No, since the shared model diverged. On each site's own rows {whose} was {own} that "
            "of sites learning alone."
        )
    verdict = {
        (True, True): "Yes.",
        (True, False): "For a model that serves every site, yes; for a site's own rows, no.",
        (False, True): "For a site's own rows, yes; for a model that serves every site, no.",
        (False, False): "No.",
    }[ours < theirs, own_loss(result) < own_loss(alone)]
    return (
        f"{verdict} On everyone's rows the mean loss was {against(ours, theirs)} that of sites "
        f"learning alone, and on each site's own rows {whose} was {own} theirs."
    )


def _by_site(result: Result, alone: Result) -> list[str]:
    ours, theirs = own_losses(result), alone.site_losses.own
    change, sentences = ours - theirs, []
    scored = int(np.count_nonzero(~np.isnan(change)))
    for agents, outcome in (
        (np.flatnonzero(change < 0), "predicted their own rows better by cooperating"),
        (np.flatnonzero(change > 0), "predicted their own rows better alone"),
    ):
        if len(agents) == scored:
            sentences.append(f"All {scored:,} sites {outcome}.")
        elif len(agents):
            names = some(result.sites[int(agent)] for agent in agents)
            sentences.append(f"{len(agents):,} of {scored:,} sites {outcome}: {names}.")
    if len(behind := np.flatnonzero((change > 0) & (theirs > 0))):
        worst = int(behind[np.argmax(ours[behind] / theirs[behind])])
        sentences.append(
            f"Site {short(result.sites[worst])} fared worst, with a loss "
            f"{against(ours[worst], theirs[worst])} its loss alone."
        )
    if alone.algorithm != result.algorithm:
        sentences.append(
            f"The lone sites ran the algorithm “{alone.algorithm}”, so part of the difference may "
            "come from the method and not from the messages."
        )
    return sentences


def _learners(
    result: Result, companions: Mapping[str, Result], others: Mapping[str, Result]
) -> Table:
    rows = []
    ordered = {key: companions[key] for key in LABELS if key in companions}
    for key, run in {"this run": result, **ordered, **companions}.items():
        losses = ["diverged" if run._wrecked else run.status, NO_VALUE, NO_VALUE]
        if (run is result or key in others) and not run._wrecked:
            mean = run.mean_loss
            losses = [number(value) for value in (mean.own, mean.networked, _final(run))]
        traffic = [f"{run.messages_sent:,}", in_bytes(run.bytes_sent)]
        rows.append([LABELS.get(key, key), run.algorithm, *losses, *traffic])
    if result.mean_loss.personal is not None:
        own = [number(result.mean_loss.personal), *[NO_VALUE] * 4]
        rows.insert(1, ["personal models", "each site's own mix", *own])
    best = number(result.mean_loss.comparator)
    rows.append(["best fixed model", "chosen in hindsight", best, best, best, NO_VALUE, NO_VALUE])
    losses = ["Loss on own rows", "Loss on everyone's rows", "Last models, on all rows"]
    return Table(["Learner", "Algorithm", *losses, "Messages", "Sent"], rows, words=2)


def _final(run: Result) -> float:
    return float(np.nanmean(run.site_losses.final))


def forgetting_advice(result: Result, others: Mapping[str, Result]) -> str:
    if "forgetting" not in others:
        return ""
    ours, run = result.mean_loss, others["forgetting"]
    # Forgetting also keeps a site nearer to its own rows, which is no sign of change.
    if run.mean_loss.own >= WORTH_SAYING * ours.own or run.mean_loss.networked >= ours.networked:
        return ""
    return (
        f"Forgetting would have predicted better: with --algorithm {run.algorithm} the loss on "
        f"the sites' own rows was {against(run.mean_loss.own, ours.own)} this run's, and on "
        f"everyone's rows {against(run.mean_loss.networked, ours.networked)} it. The best model "
        "seems to change over time."
    )


def _tracking(result: Result, others: Mapping[str, Result]) -> str:
    """Where plain gradient descent wins though the fair test does not, the step is the cause."""
    if "alone" not in others or "unlinked" not in others:
        return ""
    own, lone = own_loss(result), others["alone"].mean_loss.own
    if not lone < WORTH_SAYING * min(own, others["unlinked"].mean_loss.own):
        return ""
    return (
        f"With --algorithm alone, which sends nothing, the loss on the sites' own rows was "
        f"{against(lone, own)} this run's. Its constant step follows each site's latest rows, "
        "which pays where errors persist from one round to the next."
    )


def _no_floor(result: Result, others: Mapping[str, Result]) -> list[str]:
    """The two ways in which a learner can beat the best fixed model, with this run's numbers."""
    best = result.mean_loss.comparator
    sentences = [
        "The best fixed model is no floor. A learner that follows changes over time can predict "
        "better than any one model, and so can a site that fits only its own rows."
    ]
    runs = {
        "this run": result,
        "the run with forgetting": others.get("forgetting"),
        "gradient descent alone": others.get("alone"),
    }
    for name, run in runs.items():
        if run and run.mean_loss.networked < WORTH_SAYING * best:
            sentences.append(
                f"On everyone's rows, {name} had a loss {against(run.mean_loss.networked, best)} "
                "the best fixed model's, but its last models, judged on all rows, are "
                f"{against(_final(run), best)} it."
            )
    if alone := lone_run(others):
        losses = alone.site_losses
        if ahead := int(np.count_nonzero(losses.own < losses.comparator)):
            sentences.append(
                f"Alone, {counted(ahead, 'site')} of {np.count_nonzero(losses.samples):,} beat the "
                f"best fixed model on their own rows."
            )
    return sentences
