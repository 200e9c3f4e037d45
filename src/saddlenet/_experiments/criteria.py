"""The measures that a comparison ranks by, tunes on and plots, and their means over trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from saddlenet._base.errors import InputError, unknown
from saddlenet._experiments.trials import Trial

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: Any
    margin: Any  # half the width of Student's interval; NaN from one trial

    @property
    def band(self) -> tuple[Any, Any]:
        return self.mean - self.margin, self.mean + self.margin


def estimate(values: Any) -> Estimate:
    """Over the first axis, which counts the trials."""
    values = np.asarray(values, np.float64)
    trials = len(values)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.mean(axis=0)
        margin = mean * np.nan
        if trials > 1:
            size = np.maximum(np.abs(values).max(axis=0), 1.0)  # so that squares do not overflow
            error = size * ((values - values[0]) / size).std(axis=0, ddof=1) / np.sqrt(trials)
            margin = stdtrit(trials - 1, (1 + CONFIDENCE) / 2) * error
    return Estimate(mean, margin) if values.ndim > 1 else Estimate(float(mean), float(margin))


def fitted_slope(x: Any, y: Any) -> float:
    """Of log y on log x, by least squares. NaN unless every y is positive and finite."""
    y = np.asarray(y, np.float64)
    if not (np.isfinite(y).all() and (y > 0).all()):
        return float("nan")
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


@dataclass(frozen=True)
class Criterion:
    name: str  # as users type it
    title: str
    column: str  # in the CSV files
    meaning: str  # to follow the title in a sentence
    final: Callable[[Any], Any]  # of a trial
    curve: str | None  # which of its Curves
    adds_up: bool = True  # a total over the rounds, and no mean
    needs: str = ""  # what a run must have, where not all have it

    def of(self, trial: Trial) -> float:
        """NaN where the trial diverged, or has no such measure."""
        known = trial.status == "ok" and (trial.regret is not None or self.curve is None)
        value = self.final(trial) if known else None
        return math.nan if value is None else float(value)

    @property
    def heading(self) -> str:
        return self.title.capitalize()


def _mean_disagreement(trial: Any) -> Any:
    return trial.curves.disagreement[trial.curves.rounds > trial.warmup].mean()


_ALL = (
    Criterion(
        "regret",
        "networked regret",
        "regret_networked",
        "judges each site's plays on everyone's samples, against the best fixed model",
        lambda trial: trial.regret.networked,
        "networked",
    ),
    Criterion(
        "uncoordinated",
        "uncoordinated regret",
        "regret_uncoordinated",
        "judges each site's plays on its own samples",
        lambda trial: trial.regret.uncoordinated,
        "uncoordinated",
    ),
    Criterion(
        "coordinated",
        "coordinated regret",
        "regret_coordinated",
        "judges the mean of the plays on everyone's samples",
        lambda trial: trial.regret.coordinated,
        "coordinated",
    ),
    Criterion(
        "worst-local",
        "worst local regret",
        "regret_largest_local",
        "is the regret, on everyone's samples, of the site that has done worst",
        lambda trial: np.nanmax(trial.regret.local),
        "worst_local",
    ),
    Criterion(
        "dynamic",
        "dynamic regret",
        "regret_dynamic",
        "judges each site's plays on everyone's samples, against a model that moves",
        lambda trial: trial.regret.dynamic,
        "dynamic",
        needs="a comparator path (--path, or path=) or the drift scenario",
    ),
    Criterion(
        "violation",
        "violation",
        "violation",
        "adds max(0, Σ c) over the sites' constraints, so that slack makes up for excess",
        lambda trial: trial.violation and trial.violation.long_term,
        "violation",
        needs="constraints (--constraints, or constraints=) or the budget scenario",
    ),
    Criterion(
        "clipped-violation",
        "clipped violation",
        "violation_clipped",
        "adds Σ max(0, c) over the sites' constraints, so that every excess counts",
        lambda trial: trial.violation and trial.violation.clipped,
        "clipped_violation",
        needs="constraints (--constraints, or constraints=) or the budget scenario",
    ),
    Criterion(
        "loss",
        "mean loss",
        "mean_loss_networked",
        "is the loss per sample of each site's plays on everyone's samples",
        lambda trial: trial.mean_loss.networked,
        "mean_loss",
        adds_up=False,
    ),
    Criterion(
        "own-loss",
        "own loss",
        "mean_loss_own",
        "is the loss per sample of each site's plays on its own samples",
        lambda trial: trial.mean_loss.own,
        "own_loss",
        adds_up=False,
    ),
    Criterion(
        "disagreement",
        "disagreement",
        "disagreement",
        "is the root mean square distance of the plays from their mean, averaged over the run",
        _mean_disagreement,
        "disagreement",
        adds_up=False,
    ),
    Criterion(
        "error",
        "error rate",
        "error_rate",
        "is the share of their own samples that the sites put in the wrong class",
        lambda trial: None if trial.accuracy is None else 1.0 - trial.accuracy,
        None,
        adds_up=False,
        needs="a loss that classifies",
    ),
)
CRITERIA = {criterion.name: criterion for criterion in _ALL}
REGRET = CRITERIA["regret"]


def as_criteria(measure: str | Sequence[str]) -> tuple[Criterion, ...]:
    given = measure.split(",") if isinstance(measure, str) else measure
    if not isinstance(given, Sequence) or not given:
        raise InputError(f"measure is {measure!r}, but it must be a name or a list of names.")
    names = [str(name).strip().lower().replace("_", "-").replace(" ", "-") for name in given]
    names = ["regret" if name == "networked" else name for name in names]
    if stray := [name for name in names if name not in CRITERIA]:
        raise unknown("measure named", stray[0], CRITERIA)
    return tuple(CRITERIA[name] for name in dict.fromkeys(names))
