"""A run's result in a few lines that need no knowledge of the method."""

import textwrap
from collections.abc import Mapping

import numpy as np

from saddlenet._algorithms.adaptive_saddle_point import SUGGESTED_FORGETTING
from saddlenet._base.limits import in_bytes
from saddlenet._cli.display import columns, number, printable
from saddlenet._measures.held_out import HeldOut
from saddlenet._report.wording import counted
from saddlenet._session.result import Result

SHOWN_SITES = 15
_BESIDE = {
    "unlinked": "the same sites with no links",
    "central": "one learner that sees all the rows",
    "forgetting": f"the same sites with forgetting={SUGGESTED_FORGETTING:g}",
}


def describe(result: Result, companions: Mapping[str, Result]) -> str:
    parts = [_setting(result)]
    scored = result._measures and result.site_losses.samples.any()
    if scored and result._wrecked:
        parts.append(_personal_losses(result, companions))
    elif scored:
        parts += [_losses(result, companions), _sites(result), _regrets(result)]
    elif result.accuracy is not None:
        parts.append([_accuracy(result.accuracy)])
    if result.test and result.status != "diverged" and not result._wrecked:
        parts.append(_test(result.test))
    parts += [textwrap.wrap(f"Note: {note}", 96) for note in result.notes]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def skipped(reasons: Mapping[str, int], most: int = 4) -> str:
    why = [f"{printable(reason)}: {count:,}" for reason, count in reasons.items()]
    return ", ".join(why[:most] + ["..."] * (len(why) > most))


def _setting(result: Result) -> list[str]:
    network, stream = result.network, result._problem.stream
    links = counted(network.links // 2, "link")
    rounds = counted(result.rounds, "round")
    rounds += f" of {stream.rounds:,}" if result.status == "stopped" else ""
    rows = f"{counted(result._samples, 'row')} used"
    if reasons := stream.description.skipped:
        rows += f", {sum(reasons.values()):,} skipped ({skipped(reasons, 3)})"
    if filled := stream.description.filled:
        rows += f"; {counted(sum(filled.values()), 'cell')} filled ({skipped(filled, 3)})"
    messages = f"{counted(result.messages_sent, 'message')} sent ({in_bytes(result.bytes_sent)})"
    messages += f", {result.messages_lost:,} lost" if result.messages_lost else ""
    pooled = result._problem.program.algorithm.pooled
    central = f"A central learner would need {in_bytes(result.central_bytes)}"
    return [
        f"{result.algorithm}: {counted(network.agents, 'site')}, {rounds}",
        f"Network: {network.description}, {links}; {messages}",
        *([central] if result.messages_sent and not pooled else []),
        rows,
        *([result._intake["said"]] if result._intake else []),
    ]


def _against(loss: float, best: float) -> str:
    return f"{_ratio(loss / best)} × best" if best > 1e-12 * abs(loss) and best > 0 else ""


def _ratio(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 10 else number(value)


def _accuracy(share: float) -> str:
    return f"Accuracy, each site on its own rows before it learned from them: {share:.2%}"


def _losses(result: Result, companions: Mapping[str, Result]) -> list[str]:
    loss, best = result.mean_loss, result.mean_loss.comparator
    rows = [
        ("the sites, on everyone's rows", loss.networked),
        *(
            (label, companions[name].mean_loss.networked)
            for name, label in _BESIDE.items()
            if name in companions and companions[name].status != "diverged"
        ),
        ("the sites, each on its own rows", loss.own),
        *([("the same, with personal models", loss.personal)] if loss.personal is not None else []),
    ]
    table = [["the best single model in hindsight", number(best), ""]] * (not np.isnan(best))
    table += [[label, number(value), _against(value, best)] for label, value in rows]
    name = result._problem.program.loss.spec
    lines = [f"Mean {name} loss of predictions made before learning from each row", *columns(table)]
    return lines + ([] if result.accuracy is None else [_accuracy(result.accuracy)])


def _personal_losses(result: Result, companions: Mapping[str, Result]) -> list[str]:
    """All that is left of a run whose shared model diverged."""
    table = [["the sites' personal models", number(result.mean_loss.personal or 0.0)]]
    if (alone := companions.get("unlinked")) and alone.status != "diverged":
        table.append([_BESIDE["unlinked"], number(alone.mean_loss.own)])
    name = result._problem.program.loss.spec
    lines = [
        f"Mean {name} loss on each site's own rows, before learning from each",
        *columns(table),
    ]
    return lines + ([] if result.accuracy is None else [_accuracy(result.accuracy)])


def _sites(result: Result) -> list[str]:
    losses, best = result.site_losses, result.mean_loss.comparator
    measured = np.arange(len(result.sites))[result._measured.honest]
    variation = result.relative_variation()[measured]
    shown = np.flatnonzero(~np.isnan(losses.networked))
    title = "How near each site came"
    if len(shown) > SHOWN_SITES:
        shown = shown[np.argsort(losses.networked[shown], kind="stable")]
        title += f": the nearest and farthest of {len(shown):,}"
        shown = np.concatenate([shown[:3], shown[-3:]])
    table = [["site", "rows", "as it learned", "its last model"]]
    for agent in shown.tolist():
        judged = losses.networked[agent], losses.final[agent]
        cells = [_against(loss, best) or number(loss) for loss in judged]
        table.append([result.sites[agent], f"{losses.samples[agent]:,}", *cells])
    lines = [f"{title}, judged on everyone's rows", *columns(table)]
    if len(variation) > 1 and np.isfinite(variation).all():
        mean = number(100 * variation.mean())
        farthest = result.sites[int(measured[variation.argmax()])]
        lines.append(
            f"The sites' models differ by {mean}% of the best model's size, and site "
            f"{printable(farthest)}'s most: {number(100 * variation.max())}%."
        )
    elif len(variation) > 1:
        lines.append(f"The sites' models lie {number(result.curves.disagreement[-1])} apart.")
    return lines


def _regrets(result: Result) -> list[str]:
    names = ("networked", "uncoordinated", "coordinated", "dynamic")
    totals = [(name, getattr(result.regret, name)) for name in names]
    known = [(name, total) for name, total in totals if total is not None and not np.isnan(total)]
    listed = ", ".join(f"{name} {number(total)}" for name, total in known)
    gap = "at most" if result._measured.comparator.certified else "about"
    proof = f"The best model's total is {gap} {result.comparator_gap:.1g} above the least possible."
    broken = result._measured.violation
    violation = broken and (
        f"Violation of the constraints, which the best model keeps: long-term "
        f"{number(broken.long_term)}, clipped {number(broken.clipped)}"
    )
    return [
        *([f"Regret (total loss above the best model's): {listed}"] if known else []),
        *([violation] if violation else []),
        *([proof] if result._measured.comparator.found else []),
    ]


def _test(test: HeldOut) -> list[str]:
    scores = {"the sites' last models, on average": (test.loss, test.accuracy)}
    accuracy = None if test.site_accuracy is None else np.fmin.reduce(test.site_accuracy)
    scores["the same, at the worst site"] = np.fmax.reduce(test.site_loss), accuracy
    if test.comparator_loss is not None:
        fixed = test.comparator_loss, test.comparator_accuracy
        scores["the best single model in hindsight"] = fixed
    table = [
        [who, number(loss), "" if accuracy is None else f"{accuracy:.2%} right"]
        for who, (loss, accuracy) in scores.items()
    ]
    return [f"Mean loss on the {counted(test.rows, 'test row')}", *columns(table)]
