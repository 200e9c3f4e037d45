"""The measures that a comparison ranks by, tunes on and plots, and their means over trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats, Ints
from saddlenet._experiments.trials import Trial
from saddlenet._measures.held_out import HeldOut

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: Any
    margin: Any  # half the width of Student's interval; NaN from one trial

    @property
    def band(self) -> tuple[Any, Any]:
        return self.mean - self.margin, self.mean + self.margin


def estimate(values: ArrayLike) -> Estimate:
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


def fitted_slope(x: Sequence[float], y: ArrayLike) -> float:
    """Of log y on log x, by least squares. NaN unless every y is positive and finite."""
    y = np.asarray(y, np.float64)
    if not (np.isfinite(y).all() and (y > 0).all()):
        return float("nan")
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


class Curve(NamedTuple):
    """A measure of one trial, at some of its rounds."""

    rounds: Ints
    bytes_sent: Floats
    values: Floats


@dataclass(frozen=True)
class Criterion:
    name: str  # as users type it
    title: str
    column: str  # in the CSV files
    meaning: str  # to follow the title in a sentence
    curve: str | None  # which of a trial's Curves, or of its HeldOut's
    final: Callable[[Trial], float | None] | None = None  # unless it is the curve's end
    adds_up: bool = True  # a total over the rounds, and no mean
    needs: str = ""  # what a run must have, where not all have it
    sign: int = 1  # −1 where more is better
    stand_in: str = ""  # for a measure of the test set: what tuning uses, so as not to see that

    def along(self, trial: Trial) -> Curve | None:
        """Bytes are exact for a test set, and otherwise spread evenly over the rounds."""
        owner = trial.test if self.stand_in else trial.curves
        if not (owner and self.curve) or (values := getattr(owner, self.curve)) is None:
            return None
        if isinstance(owner, HeldOut):
            return Curve(owner.rounds, owner.bytes_sent.astype(float), values)
        rounds = owner.rounds[scored := owner.rounds > trial.warmup]
        return Curve(rounds, np.multiply(rounds, trial.bytes_sent / trial.rounds), values[scored])

    def of(self, trial: Trial) -> float:
        """NaN where the trial diverged, or has no such measure."""
        value = None
        if trial.status == "ok" and self.final:
            value = self.final(trial)
        elif trial.status == "ok" and (curve := self.along(trial)) and len(curve.values):
            value = curve.values[-1]
        return math.nan if value is None else float(value)

    @property
    def heading(self) -> str:
        return self.title.capitalize()

    @property
    def in_tuning(self) -> "Criterion":
        return CRITERIA[self.stand_in or self.name]


def _mean_disagreement(trial: Trial) -> float | None:
    curve = CRITERIA["disagreement"].along(trial)
    return curve.values.mean() if curve else None


_CONSTRAINTS = "constraints (--constraints, or constraints=) or the budget scenario"
_TEST_SET = "a test set (--test, or test=)"
_ALL = (
    Criterion(
        "regret",
        "networked regret",
        "regret_networked",
        "judges each site's plays on everyone's samples, against the best fixed model",
        "networked",
    ),
    Criterion(
        "uncoordinated",
        "uncoordinated regret",
        "regret_uncoordinated",
        "judges each site's plays on its own samples",
        "uncoordinated",
    ),
    Criterion(
        "coordinated",
        "coordinated regret",
        "regret_coordinated",
        "judges the mean of the plays on everyone's samples",
        "coordinated",
    ),
    Criterion(
        "worst-local",
        "worst local regret",
        "regret_largest_local",
        "is the regret, on everyone's samples, of the site that has done worst",
        "worst_local",
        lambda trial: np.fmax.reduce(trial.regret.local) if trial.regret else None,
    ),
    Criterion(
        "dynamic",
        "dynamic regret",
        "regret_dynamic",
        "judges each site's plays on everyone's samples, against a model that moves",
        "dynamic",
        needs="a comparator path (--path, or path=) or the drift scenario",
    ),
    Criterion(
        "violation",
        "violation",
        "violation",
        "adds max(0, Σ c) over the sites' constraints, so that slack makes up for excess",
        "violation",
        needs=_CONSTRAINTS,
    ),
    Criterion(
        "clipped-violation",
        "clipped violation",
        "violation_clipped",
        "adds Σ max(0, c) over the sites' constraints, so that every excess counts",
        "clipped_violation",
        needs=_CONSTRAINTS,
    ),
    Criterion(
        "loss",
        "mean loss",
        "mean_loss_networked",
        "is the loss per sample of each site's plays on everyone's samples",
        "mean_loss",
        adds_up=False,
    ),
    Criterion(
        "own-loss",
        "own loss",
        "mean_loss_own",
        "is the loss per sample of each site's plays on its own samples",
        "own_loss",
        adds_up=False,
    ),
    Criterion(
        "disagreement",
        "disagreement",
        "disagreement",
        "is the root mean square distance of the plays from their mean, averaged over the run",
        "disagreement",
        _mean_disagreement,
        adds_up=False,
    ),
    Criterion(
        "error",
        "error rate",
        "error_rate",
        "is the share of their own samples that the sites put in the wrong class",
        None,
        lambda trial: None if trial.accuracy is None else 1.0 - trial.accuracy,
        adds_up=False,
        needs="a loss that classifies and predicts",
    ),
    Criterion(
        "test-loss",
        "test loss",
        "test_loss",
        "is the loss per row of each site's last model on the test set",
        "loss_curve",
        adds_up=False,
        needs=_TEST_SET,
        stand_in="loss",
    ),
    Criterion(
        "test-accuracy",
        "test accuracy",
        "test_accuracy",
        "is the share of the test set that each site's last model puts in the right class",
        "accuracy_curve",
        adds_up=False,
        needs=f"{_TEST_SET}, and a loss that classifies and predicts",
        sign=-1,
        stand_in="error",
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
