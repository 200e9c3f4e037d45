"""The parts of a run's page that not every run has: traffic, constraints, a test set, bounds."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint
from saddlenet._base.errors import InputError
from saddlenet._base.limits import in_bytes
from saddlenet._bounds import Bounds, bounds, has_bounds
from saddlenet._measures.held_out import HeldOut
from saddlenet._report import style
from saddlenet._report.page import Page, Table
from saddlenet._report.wording import against, counted, number, short
from saddlenet._session.result import Result


def add_traffic(page: Page, result: Result, central: Result | None) -> None:
    """`central` is a central learner's run on the same rows, if there was one."""
    page.heading("Traffic")
    if not result.messages_sent:
        page.say("The run sent no messages.")
        return
    page.say(*_sent(result))
    if not result._problem.program.algorithm.pooled:
        page.say(*_against_central(result, central))


def _sent(result: Result) -> list[str]:
    sent, size, lost = result.messages_sent, result.bytes_sent, result.messages_lost
    sentences = [
        f"The run sent {counted(sent, 'message')}, {in_bytes(size)} in all, or "
        f"{in_bytes(size / len(result.sites) / result.rounds)} for each site and round."
    ]
    if lost:
        sentences.append(f"Of those, {lost:,} ({lost / sent:.1%}) were lost.")
    if result._problem.compress and (numbers := result._problem.program.message_numbers):
        sentences.append(
            f"Compression took the mean message from {in_bytes(8 * numbers)} to "
            f"{in_bytes(size / sent)}."
        )
    return sentences


def _against_central(result: Result, central: Result | None) -> list[str]:
    sentences = [
        f"A central learner would need {in_bytes(result.central_bytes)}, to take in every row and "
        f"send out every model. This run's bytes were "
        f"{against(result.bytes_sent, result.central_bytes)} that"
    ]
    if central and not result._wrecked:
        loss = against(result.mean_loss.networked, central.mean_loss.networked)
        sentences[0] += f", and its loss on everyone's rows was {loss} the central learner's"
    sentences[0] += "."
    algorithm = result._problem.program.algorithm
    talkative = isinstance(algorithm, AdaptiveSaddlePoint) and not algorithm.news
    if talkative and result.bytes_sent > result.central_bytes:
        sentences.append(
            f"With the algorithm {algorithm.name}:news=0.003, sites stay silent until they "
            "have news, which saves most on a long stream."
        )
    return sentences


VIOLATION_FIGURE = "violation.png"
LISTED_CONSTRAINTS = 50


def add_violation(page: Page, result: Result, folder: Path) -> list[str]:
    """Returns the files that it wrote."""
    constraints, scored = result._problem.constraints, result.rounds - result._problem.stream.warmup
    if not (constraints and result._measures and scored > 0):
        return []
    page.heading("Constraints")
    page.say(
        "Each site must keep c(x) ≤ 0 on average, and regret is against the best model that does. "
        "In long-term violation, slack in one round makes up for excess in another. In clipped "
        "violation it does not."
    )
    broken, rows = result.violation, []
    for k, spec in enumerate(constraints.specs[:LISTED_CONSTRAINTS]):
        sums = np.nan_to_num(broken.sums[:, k], nan=-np.inf)
        totals = np.maximum(sums, 0.0).sum(), np.nansum(broken.clipped_sums[:, k])
        worst = result.sites[int(sums.argmax())], number(sums.max() / scored)
        rows.append([short(spec, 80), worst[0], worst[1], *map(number, totals)])
    header = [
        "Constraint",
        "Worst site",
        "Its mean c",
        "Long-term, all sites",
        "Clipped, all sites",
    ]
    page.table(Table(header, rows, words=2))
    page.picture(
        style.save(_violation_figure(result), folder / VIOLATION_FIGURE),
        "Violation up to each round, added over sites and constraints. Where it falls toward zero "
        "per round, the constraints hold on average.",
    )
    return [VIOLATION_FIGURE]


@style.styled()
def _violation_figure(result: Result) -> Figure:
    figure, ((totals, rates),) = style.panels(1, 2)
    curves = result.curves
    played = curves.rounds - result._problem.stream.warmup
    scored, both = played > 0, {"long-term": curves.violation, "clipped": curves.clipped_violation}
    for index, (label, curve) in enumerate(both.items()):
        assert curve is not None
        look = style.pen(index) | {"label": label}
        style.line(totals, curves.rounds[scored], curve[scored], **look)
        style.line(rates, curves.rounds[scored], curve[scored] / played[scored], **look)
    for axes, title in ((totals, "Violation so far"), (rates, "Violation per round")):
        axes.set_title(title)
        axes.yaxis.set_major_formatter(style.tick)
        style.count_along(axes)
    style.legend_below(figure)
    return figure


TEST_FIGURE = "test.png"


def add_held_out(page: Page, result: Result, folder: Path) -> list[str]:
    """Returns the files that it wrote."""
    if not (test := result.test) or result._wrecked:
        return []
    page.heading("The test set")
    scores = {"the sites' last models": (test.loss, test.accuracy)}
    if test.comparator_loss is not None:
        scores["the best fixed model"] = test.comparator_loss, test.comparator_accuracy
    page.say(
        f"No site learned from these {counted(test.rows, 'row')}.",
        *(
            f"On them, {who} had a mean loss of {number(loss)}"
            + ("." if accuracy is None else f" and an accuracy of {accuracy:.1%}.")
            for who, (loss, accuracy) in scores.items()
        ),
    )
    page.picture(
        style.save(_test_figure(test), folder / TEST_FIGURE),
        "The mean over the sites, of the models that they held after each round. The best fixed "
        "model is fitted to all the sites' rows at once.",
    )
    return [TEST_FIGURE]


@style.styled()
def _test_figure(test: HeldOut) -> Figure:
    curves = {"test loss": (test.loss_curve, test.comparator_loss)}
    if test.accuracy_curve is not None:
        fixed = test.comparator_accuracy
        curves["test accuracy (%)"] = 100 * test.accuracy_curve, fixed and 100 * fixed
    along = {"round t": test.rounds} | (
        {"bytes sent": test.bytes_sent} if test.bytes_sent[-1] else {}
    )
    figure, grid = style.panels(len(curves), len(along), 2.3, sharex="col", sharey="row")
    for row, (title, (curve, fixed)) in zip(grid, curves.items(), strict=True):
        for axes, (name, x) in zip(row, along.items(), strict=True):
            style.line(axes, x, curve, label="the sites' models", **style.pen(0))
            if fixed is not None:
                axes.axhline(fixed, label="the best fixed model", linewidth=0.9, **style.pen(1))
            style.count_along(axes, name)
            axes.set_ylabel(title)
            axes.label_outer()
    if test.bytes_sent[-1]:
        style.log_scale(grid[-1, 1], "x")
    style.fit_scale(*grid[0])
    style.legend_below(figure)
    return figure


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
