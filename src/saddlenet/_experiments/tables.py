"""A comparison as tables.

Tidy records go to the CSV and JSON files. The tables to read, on a terminal, on a page and in
LaTeX, are made from the same records.
"""

import functools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.csv import write_csv
from saddlenet._base.formats import Format
from saddlenet._base.limits import in_bytes
from saddlenet._base.types import Floats, Ints
from saddlenet._experiments.criteria import CRITERIA, REGRET, Criterion, Estimate, estimate
from saddlenet._experiments.standings import Entry, Standings, growth
from saddlenet._experiments.trials import Trial
from saddlenet._experiments.tuning import is_number
from saddlenet._report.wording import NO_VALUE, Table, aligned, short, with_margin
from saddlenet._session.summary import jsonable

COMPARISON = Format("comparison")
Record = dict[str, Any]


def _measures(trial: Trial) -> dict[str, float]:
    known = (each for each in CRITERIA.values() if trial.test or not each.stand_in)
    values = {criterion.column: criterion.of(trial) for criterion in known}
    fixed = trial.mean_loss.comparator if trial.mean_loss and trial.status == "ok" else math.nan
    right = math.nan if trial.accuracy is None or trial.status != "ok" else trial.accuracy
    return values | {"mean_loss_comparator": fixed, "accuracy": right}


def trial_records(comparison: Standings) -> Iterator[Record]:
    for row in comparison.rows:
        for trial in row.trials:
            yield {
                **row.setting,
                "algorithm": row.algorithm,
                "spec": row.spec,
                "trial": trial.number,
                "seed": trial.seed,
                "status": trial.status,
                "rounds_run": trial.rounds,
                **_measures(trial),
                "messages_sent": trial.messages_sent,
                "bytes_sent": trial.bytes_sent,
            }


def best_of(rows: Iterable[Entry], criterion: Criterion = REGRET) -> Entry | None:
    means = {row: criterion.sign * row.measure(criterion.name).mean for row in rows}
    return min(
        (row for row in means if not math.isnan(means[row])), key=means.__getitem__, default=None
    )


def summary_records(comparison: Standings) -> Iterator[Record]:
    leading = comparison._criteria[0]
    for rows in comparison._by_setting:
        best = best_of(rows, leading)
        for row in rows:
            record = {**row.setting, "algorithm": row.algorithm, "spec": row.spec}
            record |= {"status": row.status, "trials": len(row.trials), "diverged": row.diverged}
            each = [_measures(trial) for trial in row.trials]
            means, margins = estimate([list(values.values()) for values in each])
            for name, mean, margin in zip(each[0], means.tolist(), margins.tolist(), strict=True):
                record |= {name: mean, f"{name}_margin": margin}
            behind, margin = row.minus(best or row, leading.name)
            record |= {"behind_best": leading.sign * behind + 0.0, "behind_best_margin": margin}
            for name in ("messages_sent", "bytes_sent"):
                record[name] = float(np.mean([getattr(trial, name) for trial in row.trials]))
            yield record


def mean_curve(row: Entry, criterion: Criterion) -> tuple[Ints, Floats, Estimate] | None:
    """Rounds, mean bytes and a measure, at each point that all the trials share."""
    curves = [curve for trial in row.trials if (curve := criterion.along(trial))]
    if row.diverged or len(curves) < len(row.trials):
        return None
    rounds = functools.reduce(np.intersect1d, (curve.rounds for curve in curves))
    places = [(curve, np.searchsorted(curve.rounds, rounds)) for curve in curves]
    sent = np.mean([curve.bytes_sent[at] for curve, at in places], axis=0)
    return rounds, sent, estimate([curve.values[at] for curve, at in places])


def curve_records(comparison: Standings, of_test: bool = False) -> Iterator[Record]:
    """The test set has points of its own, and so a file of its own."""
    shown = dict.fromkeys([REGRET, *comparison._criteria])
    drawn = [each for each in shown if each.curve and bool(each.stand_in) == of_test]
    for row in comparison.rows:
        curves = {each.column: mean_curve(row, each) for each in drawn}
        if not (known := next(filter(None, curves.values()), None)):
            continue
        columns, blank = {"round": known[0], "bytes_sent": known[1]}, np.nan * known[1]
        for name, curve in curves.items():
            columns[name], columns[f"{name}_margin"] = curve[2] if curve else (blank, blank)
        for point in zip(*(array.tolist() for array in columns.values()), strict=True):
            yield {
                **row.setting,
                "algorithm": row.algorithm,
                **dict(zip(columns, point, strict=True)),
            }


def tuned_names(comparison: Standings) -> list[str]:
    tried = (choice for row in comparison.rows if row.search for choice, _ in row.search.tried)
    return list(dict.fromkeys(name for choice in tried for name in choice))


def tuning_records(comparison: Standings) -> Iterator[Record]:
    names = dict.fromkeys(["step", *tuned_names(comparison)])
    for row in comparison.rows:
        chosen = row.search and row.search.chosen
        for choice, value in row.search.tried if row.search else ():
            yield {
                **row.setting,
                "algorithm": row.algorithm,
                **{f"tried_{name}": choice.get(name) for name in names},
                "status": "ok" if value < math.inf else "diverged",
                comparison._criteria[0].in_tuning.column: value if value < math.inf else None,
                "chosen": choice is chosen,
            }


def slope_records(comparison: Standings) -> Iterator[Record]:
    for others, rows in comparison._series("rounds") if comparison._grows else ():
        record = others | {"algorithm": rows[0].algorithm}
        for criterion in comparison._criteria:
            slope, margin = growth(rows, criterion)
            record |= {criterion.column: slope, f"{criterion.column}_margin": margin}
        yield record


def as_json(comparison: Standings) -> dict[str, Any]:
    values: dict[str, Any] = jsonable(
        {
            "version": COMPARISON.version,
            "settings": comparison.settings,
            "notes": comparison.notes,
            "summary": list(summary_records(comparison)),
            "trials": list(trial_records(comparison)),
            "tuning": list(tuning_records(comparison)),
            "measure": comparison._criteria[0].name,
            "slopes": list(slope_records(comparison)),
        }
    )
    return values


def write_records(path: Path, records: Iterable[Record]) -> bool:
    """Whether there were any. With none, an earlier file of this name goes."""
    rest = iter(records)
    if (first := next(rest, None)) is None:
        path.unlink(missing_ok=True)
        return False
    write_csv(path, list(first), (record.values() for record in chain([first], rest)))
    return True


def write_tables(comparison: Standings, folder: Path) -> list[str]:
    (folder / "comparison.json").write_text(
        json.dumps(as_json(comparison)) + "\n", encoding="utf-8"
    )
    files: dict[str, Callable[[Standings], Iterable[Record]]] = {
        "summary.csv": summary_records,
        "trials.csv": trial_records,
        "curves.csv": curve_records,
        "test.csv": functools.partial(curve_records, of_test=True),
        "tuning.csv": tuning_records,
        "slopes.csv": slope_records,
    }
    written = [name for name in files if write_records(folder / name, files[name](comparison))]
    return [*written, "comparison.json"]


SLOPES = "Fitted slopes of the log of each measure on log T, where it is above 0. √T has 0.5."
_TIMINGS = {"sqrt": "/√t", "inverse": "/t", "epochs": ", halved each epoch"}


def columns(comparison: Standings) -> list[Criterion]:
    return list(dict.fromkeys([*comparison._criteria, CRITERIA["loss"], CRITERIA["own-loss"]]))


def summary(comparison: Standings) -> Table:
    """Empty columns are left out."""
    lines, leading = [], comparison._criteria[0]
    best = [best_of(rows, leading) for rows in comparison._by_setting]
    for row, record in zip(comparison.rows, summary_records(comparison), strict=True):
        words = {name: str(value) for name, value in row.setting.items()}
        words |= {"Algorithm": row.algorithm} | _tuned(row)
        cells = {leading.heading: "", "Behind the best": ""}
        for criterion in columns(comparison):
            mean, margin = record[criterion.column], record[f"{criterion.column}_margin"]
            shown = _cell(
                criterion, mean, margin if criterion in comparison._criteria else math.nan
            )
            cells[criterion.heading] = "" if math.isnan(mean) else shown
        if row.diverged:
            first = min(trial.rounds for trial in row.trials if trial.status == "diverged")
            share = f" in {row.diverged} of {len(row.trials)}" if len(row.trials) > 1 else ""
            cells[leading.heading] = f"diverged{share} (round {first:,})"
        elif cells[leading.heading]:
            behind = record["behind_best"], record["behind_best_margin"]
            cells["Behind the best"] = _cell(leading, *behind) if behind[0] else "best"
        cells["Accuracy"] = "" if math.isnan(x := record["accuracy"]) else f"{x:.1%}"
        cells["Sent"] = "" if row.diverged else in_bytes(record["bytes_sent"])
        lines.append(words | cells)
    header = [name for name in lines[0] if any(line[name] for line in lines)]
    rows = [[line[name] for name in header] for line in lines]
    marked = [(comparison.rows.index(row), header.index(leading.heading)) for row in best if row]
    return Table(header, rows, sum(name in words for name in header), frozenset(marked))


def _cell(criterion: Criterion, mean: float, margin: float) -> str:
    if criterion.name == "test-accuracy":
        return f"{with_margin(100 * mean, 100 * margin)}%"
    return with_margin(mean, margin)


def tuned_step(row: Entry) -> str:
    if not row.search or "step" not in (chosen := row.search.chosen):
        return "default" if row.search and len(row.search.along("step")) > 1 else ""
    return under_schedule(f"{chosen['step']:g}", chosen.get("schedule", row.search.schedule))


def under_schedule(step: str, schedule: str | None) -> str:
    return step + (_TIMINGS.get(schedule, f", {schedule}") if schedule else "")


def _tuned(row: Entry) -> dict[str, str]:
    chosen, step = row.search.chosen if row.search else {}, tuned_step(row)
    shown = ("step", "schedule") if "step" in chosen else ()
    others = ", ".join(
        f"{k}={v:g}" if is_number(v) else f"{k}={v}" for k, v in chosen.items() if k not in shown
    )
    return {"Tuned step": step, "Tuned": others or ("default" if row.search and not step else "")}


def slopes(comparison: Standings) -> Table:
    rows = []
    for others, series in comparison._series("rounds"):
        found = [growth(series, criterion) for criterion in comparison._criteria]
        rows.append([*map(str, others.values()), series[0].algorithm, *(_slope(*f) for f in found)])
    header = [*others, "Algorithm", *(f"Slope of {each.title}" for each in comparison._criteria)]
    return Table(header, rows, len(others) + 1)


def _slope(mean: float, margin: float) -> str:
    if math.isfinite(mean + margin):
        return f"{mean:.2f} ± {margin:.2f}".replace("-", "−")
    return NO_VALUE if math.isnan(mean) else f"{mean:.2f}".replace("-", "−")


def _tables(comparison: Standings) -> list[Table]:
    fitted = comparison._grows and any(row.measured for row in comparison.rows)
    return [summary(comparison), *([slopes(comparison)] if fitted else [])]


def as_text(comparison: Standings) -> str:
    tables = ("\n".join(aligned([t.header, *t.rows], t.words)) for t in _tables(comparison))
    return "\n".join(["\n\n".join(tables), *(f"Note: {note}" for note in comparison.notes)])


def as_latex(comparison: Standings) -> str:
    return "\n".join(map(tabular, _tables(comparison)))


_SPELLINGS = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "−": "$-$", "–": "--", "∞": r"$\infty$"}
    | {"√": r"$\surd$", "λ": r"$\lambda$", "Λ": r"$\Lambda$", "ε": r"$\varepsilon$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "‖": r"$\|$", "…": r"\ldots{}", "×": r"$\times$"}
)


def escaped(text: str) -> str:
    plain = short(text, 1000).translate(_SPELLINGS)
    return re.sub(r"\$\\surd\$(\w)", r"$\\sqrt{\1}$", plain)


def tabular(table: Table, widths: Sequence[str] = ()) -> str:
    """`widths` makes the first columns paragraphs."""
    kinds = [f"p{{{width}}}" for width in widths] + ["l"] * (table.words - len(widths))
    kinds += ["r"] * (len(table.header) - table.words)

    def line(at: int, cells: Sequence[str]) -> str:
        texts = [escaped(cell) for cell in cells]
        marked = (rf"\textbf{{{t}}}" if (at, k) in table.best else t for k, t in enumerate(texts))
        return "  " + " & ".join(marked) + r" \\"

    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            rf"\begin{{tabular}}{{{''.join(kinds)}}}",
            r"  \toprule",
            line(-1, table.header),
            r"  \midrule",
            *(line(at, row) for at, row in enumerate(table.rows)),
            r"  \bottomrule",
            r"\end{tabular}",
            "",
        ]
    )
