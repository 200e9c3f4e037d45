"""How a run's models did on the test set."""

from pathlib import Path

from matplotlib.figure import Figure

from saddlenet._measures.held_out import HeldOut
from saddlenet._report import style
from saddlenet._report.page import Page
from saddlenet._report.wording import counted, number
from saddlenet._session.result import Result

FIGURE = "test.png"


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
        style.save(_figure(test), folder / FIGURE),
        "The mean over the sites, of the models that they held after each round. The best fixed "
        "model is fitted to all the sites' rows at once.",
    )
    return [FIGURE]


@style.styled()
def _figure(test: HeldOut) -> Figure:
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
