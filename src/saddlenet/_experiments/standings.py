"""What a comparison found: all that its tables and figures are made from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._experiments.criteria import (
    CRITERIA,
    REGRET,
    Criterion,
    Estimate,
    as_criteria,
    estimate,
    fitted_slope,
)
from saddlenet._experiments.trials import Trial
from saddlenet._experiments.tuning import Search
from saddlenet._networks import Network

_UNKNOWN = Estimate(math.nan, math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """One algorithm at one setting. If any trial diverged the row has no mean: it would flatter."""

    algorithm: str  # its label
    spec: str  # as it ran, with any tuned or swept parameter
    setting: dict[str, Any]  # the sweep's values
    trials: tuple[Trial, ...]
    search: Search | None = None

    def __repr__(self) -> str:
        return f"<Row {self.spec} {self.setting or ''}: {len(self.trials)} trials, {self.status}>"

    @cached_property
    def diverged(self) -> int:
        return sum(trial.status == "diverged" for trial in self.trials)

    @property
    def status(self) -> str:
        return "diverged" if self.diverged else "ok"

    @property
    def measured(self) -> bool:
        return not self.diverged and self.trials[0].regret is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """Those of the first trial whose regret is missing, or else of the first of all."""
        sound = [trial for trial in self.trials if trial.status == "ok"]
        totals = ((t, t.regret.networked + (t.regret.dynamic or 0)) for t in sound if t.regret)
        lacking = [trial for trial, total in totals if math.isnan(total)]
        return (lacking or sound)[0].notes if sound else ()

    def over_trials(self, value: Callable[[Trial], float]) -> Estimate:
        """The mean of a function of each trial, with the margin of its 95% interval."""
        return estimate([value(trial) for trial in self.trials]) if self.measured else _UNKNOWN

    @property
    def regret(self) -> Estimate:
        """Networked."""
        return self.measure(REGRET.name)

    def measure(self, name: str) -> Estimate:
        """Any measure that `compare` takes, such as "worst-local"."""
        criterion = as_criteria([name])[0]
        return estimate([criterion.of(trial) for trial in self.trials])

    def minus(self, other: "Entry", measure: str = REGRET.name) -> Estimate:
        """The difference in a measure, paired by trial, which cancels the trials' luck."""
        of = as_criteria([measure])[0].of
        theirs = {trial.number: of(trial) for trial in other.trials}
        return estimate([of(trial) - theirs[trial.number] for trial in self.trials])


def growth(rows: Sequence[Entry], criterion: Criterion) -> Estimate:
    """The slope of the log of a measure's mean on log T, over rows that differ in their rounds.

    Its margin comes from the slopes of the single trials.
    """
    rounds = [row.setting["rounds"] for row in rows]
    values = np.array([[criterion.of(trial) for trial in row.trials] for row in rows])
    single = estimate([fitted_slope(rounds, each) for each in values.T])
    return Estimate(fitted_slope(rounds, values.mean(axis=1)), single.margin)


@dataclass(frozen=True, eq=False, repr=False)
class Standings:
    rows: tuple[Entry, ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]  # those that all rows share
    _network: Network = field(kw_only=True)  # of the first setting's first trial
    _asked: tuple[Criterion, ...] = field(default=(REGRET,), kw_only=True)

    @cached_property
    def _criteria(self) -> list[Criterion]:
        """Those asked for, then those that the runs were plainly set up to measure."""
        implied = [c for c in CRITERIA.values() if c.needs and c.curve and self._has(c)]
        shown = [c for c in dict.fromkeys([*self._asked, *implied]) if self._has(c)]
        # With no regret to rank by, the loss ranks alike.
        return shown or [*filter(self._has, [CRITERIA["loss"]])] or list(self._asked)

    def _has(self, criterion: Criterion) -> bool:
        return any(not math.isnan(row.measure(criterion.name).mean) for row in self.rows)

    @cached_property
    def _factors(self) -> dict[str, list[Any]]:
        """The values of each swept setting."""
        names = self.rows[0].setting
        return {name: list(dict.fromkeys(row.setting[name] for row in self.rows)) for name in names}

    def _series(self, along: str) -> list[tuple[dict[str, Any], list[Entry]]]:
        """The other settings, and the rows of one algorithm that differ in `along` alone."""
        found: dict[Any, list[Entry]] = {}
        for row in self.rows:
            others = tuple((name, value) for name, value in row.setting.items() if name != along)
            found.setdefault((others, row.algorithm), []).append(row)
        return [(dict(others), rows) for (others, _), rows in found.items()]

    @property
    def _grows(self) -> bool:
        return len(self._factors.get("rounds", ())) > 1

    @property
    def _by_setting(self) -> list[list[Entry]]:
        count = len({row.algorithm for row in self.rows})
        return [list(self.rows[at : at + count]) for at in range(0, len(self.rows), count)]
