"""The talk's claims, put to the runs.

A test turns a row of runs into an `Outcome`. A `Claim` has one for every combination of the open
choices, and its verdict is the shortest statement of when it holds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._experiments.criteria import fitted_slope
from saddlenet._experiments.reproduction import design
from saddlenet._experiments.reproduction.design import (
    ADVERSARY,
    NETWORKS,
    READINGS,
    Rows,
    Studies,
    Variant,
)
from saddlenet._experiments.standings import Entry
from saddlenet._measures.regret import Curves

# From T/2 to T, regret / t shrinks to 0.71 of itself if regret grows as √t, and stays if it is
# linear. The line between them is drawn halfway.
FALLS, RISES = 0.85, 1.15
CLOSE = 0.1  # of ‖x*‖
ROOT_SLOPE = 0.55
Conditions = tuple[str, ...]
Curve = Callable[[Curves], Floats]


@dataclass(frozen=True)
class Outcome:
    holds: bool
    value: float  # the number behind it


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str  # what the outcomes' values are
    outcomes: Mapping[Conditions, Outcome]  # for every combination of the open choices
    ours: bool = False  # about our own methods, and no claim of the talk's

    @property
    def verdict(self) -> str:
        passed = [outcome.holds for outcome in self.outcomes.values()]
        if all(passed) or not any(passed):
            return "not tested" if not passed else "holds" if passed[0] else "fails"
        return "holds only when " + "; or when ".join(map(" and ".join, self._sufficient()))

    def _sufficient(self) -> list[Conditions]:
        """Few short conditions, which together cover exactly the settings where it holds."""
        left = {key for key, outcome in self.outcomes.items() if outcome.holds}
        covers = {}
        for key in filter(left.__contains__, self.outcomes):
            for kept in product((False, True), repeat=len(key)):
                rule = tuple(part for part, keep in zip(key, kept, strict=True) if keep)
                if (covered := {k for k in self.outcomes if set(rule) <= set(k)}) <= left:
                    covers[rule] = covered
        rules = []
        while left:
            rules.append(max(covers, key=lambda rule: (len(covers[rule] & left), -len(rule))))
            left -= covers[rules[-1]]
        return rules

    def span(self, holds: bool) -> tuple[float, float] | None:
        values = [outcome.value for outcome in self.outcomes.values() if outcome.holds == holds]
        return (min(values), max(values)) if values else None


def by_seed(row: Entry, curve: Curve) -> Floats:
    """A curve of each trial, (seeds, points). What overflowed is infinite."""
    return np.nan_to_num(
        [curve(trial.curves) for trial in row.trials if trial.curves], nan=math.inf, posinf=math.inf
    )


def networked(curves: Curves) -> Floats:
    rate: Floats = curves.networked / curves.rounds
    return rate


def local(curves: Curves) -> Floats:
    """Of the first agent, which is as good as any: the agents' data and places are alike."""
    rate: Floats = curves.local[:, 0] / curves.rounds
    return rate


def averaged_variation(curves: Curves) -> Floats:
    return np.asarray(curves.averaged_variation.mean(axis=1))


def variation(curves: Curves) -> Floats:
    return np.asarray(curves.variation.mean(axis=1))


def last(row: Entry, curve: Curve) -> float:
    return float(by_seed(row, curve)[:, -1].mean())


def trend(rate: Floats) -> str:
    """What a curve of regret / t does. One that ends above its start is worse than not learning."""
    first, middle, end = rate[0], rate[len(rate) // 2 - 1], rate[-1]
    if not end <= first or end > RISES * middle:
        return "diverges"
    return "falls" if end < FALLS * middle else "levels off"


def behaves(row: Entry, curve: Curve, expected: str) -> Outcome:
    rate = by_seed(row, curve).mean(axis=0)
    return Outcome(trend(rate) == expected, float(rate[-1]))


def miss(row: Entry) -> float:
    """How far the mean of the last models is from x*, as a share of ‖x*‖."""
    trials: Any = row.trials
    apart = [np.linalg.norm(t.models.mean(axis=0) - t.comparator) for t in trials]
    return float(np.mean(np.divide(apart, [np.linalg.norm(t.comparator) for t in trials])))


_LOCAL, _NETWORKED = "local regret / T", "networked regret / T"
_GAIN = "DAOL's regret over the method's at the same step, where they differ"
_SLOPE = "slope of log regret on log T"


def slope(studies: Studies, network: str, method: Variant) -> float:
    horizons, regrets = growth(studies, network, method)
    return fitted_slope(horizons, regrets)


def growth(studies: Studies, network: str, method: Variant) -> tuple[Sequence[int], list[float]]:
    """Horizons, and the networked regret of runs whose step was set for each."""
    if network == ADVERSARY:
        horizons = studies.size.adversary_horizons
        return horizons, [studies.adversary[method, each].regret.networked for each in horizons]
    horizons = studies.size.horizons
    return horizons, [studies.rates[network, each][method].regret.mean for each in horizons]


def judge(studies: Studies) -> list[Claim]:
    def over(
        networks: Sequence[str], methods: Sequence[Variant], test: Callable[[Entry], Outcome]
    ) -> dict[Conditions, Outcome]:
        return {
            (*_named(network, networks), reading, *method.choices): test(rows[method])
            for (network, reading), rows in studies.talk.items()
            for method in methods
            if network in networks
        }

    def does(expected: str, curve: Curve = local) -> Callable[[Entry], Outcome]:
        return lambda row: behaves(row, curve, expected)

    def agrees(curve: Curve) -> Callable[[Entry], Outcome]:
        return lambda row: Outcome((apart := last(row, curve)) < CLOSE, apart)

    published, sparse = design.PUBLISHED, ("cycle", "grid")
    return [
        Claim(
            "Networked regret / t falls toward 0 on the random network",
            _NETWORKED,
            over(["random"], published, does("falls", networked)),
        ),
        Claim("Local regret / t does too", _LOCAL, over(["random"], published, does("falls"))),
        Claim(
            "Agents reach consensus there, in their time-averaged plays",
            "relative variation at T",
            over(["random"], published, agrees(averaged_variation)),
        ),
        Claim(
            "They reach consensus in the plays themselves",
            "relative variation at T",
            over(["random"], published, agrees(variation)),
        ),
        *(
            Claim(
                f"The method learns on the {name}", _LOCAL, over([name], published, does("falls"))
            )
            for name in sparse
        ),
        Claim("DAOL diverges on both", _LOCAL, over(sparse, design.DAOL, does("diverges"))),
        Claim("DOGD levels off on both", _LOCAL, over(sparse, design.DOGD, does("levels off"))),
        _constant_regret(studies),
        _agreement_without_optimum(studies),
        Claim(
            "The method gains most over averaging where agents' minimisers differ",
            _GAIN,
            _gains(studies, published),
        ),
        Claim(
            "Its regret grows no faster than √T on the three networks, with Λ as the theorems ask",
            _SLOPE,
            _slopes(studies, design.AS_PROVED, list(NETWORKS)),
        ),
        *_bounds(studies),
        Claim(
            "The damped method learns on all three networks",
            _LOCAL,
            over(list(NETWORKS), [design.DAMPED], does("falls")),
            ours=True,
        ),
        Claim(
            "Its regret grows no faster than √T on them, and against the adversary",
            _SLOPE,
            _slopes(studies, design.DAMPED, [*NETWORKS, ADVERSARY]),
            ours=True,
        ),
        Claim(
            "It gains most over averaging at the same step where agents' minimisers differ",
            _GAIN,
            _gains(studies, [design.DAMPED]),
            ours=True,
        ),
        _against_the_tuned(
            studies,
            "There it also beats DOGD and DAOL with their steps and schedules tuned",
            [design.DAMPED, design.STEADY_DAMPED, design.TUNED_DAMPED],
        ),
        _against_the_tuned(studies, "The default beats them there, untuned", [design.DEFAULT]),
        _proved(studies),
    ]


def _named(network: str, among: Sequence[str]) -> tuple[str, ...]:
    return (f"it is the {network} case",) if len(among) > 1 else ()


def _slopes(
    studies: Studies, method: Variant, networks: Sequence[str]
) -> dict[Conditions, Outcome]:
    slopes = {_named(network, networks): slope(studies, network, method) for network in networks}
    return {key: Outcome(value <= ROOT_SLOPE, value) for key, value in slopes.items()}


def _differing(studies: Studies) -> dict[str, Rows]:
    """The runs where each agent has a true model of its own."""
    return {"it is the cycle case": studies.spreads[1.0], "it is the grid case": studies.grids[1.0]}


def _constant_regret(studies: Studies) -> Claim:
    """The talk plots regret / t, so a constant regret is one that levels off."""
    outcomes = {
        (network, *method.choices): behaves(rows[method], local, "levels off")
        for network, rows in _differing(studies).items()
        for method in (*design.DOGD, design.TUNED_AVERAGING[-1])
    }
    return Claim("DOGD keeps a constant regret / t where minimisers differ", _LOCAL, outcomes)


def _against_the_tuned(studies: Studies, text: str, methods: Sequence[Variant]) -> Claim:
    """Paired by seed: it holds only where the 95% interval of the difference is below 0."""
    outcomes = {}
    for network, rows in _differing(studies).items():
        best = min((rows[each] for each in design.TUNED_AVERAGING), key=lambda row: row.regret.mean)
        for method in methods:
            key = network, *([design.CONSTANT] if method is design.DAMPED else method.choices)
            ratio = rows[method].regret.mean / best.regret.mean
            outcomes[key] = Outcome(rows[method].minus(best).band[1] < 0, ratio)
    return Claim(text, "its regret over that of the better of the two", outcomes, ours=True)


def _proved(studies: Studies) -> Claim:
    runs = studies.lazy_bounds.values()
    sides = [side for run in runs for side in (run.networked, run.local)]
    worst = max(side.measured / side.beforehand for side in sides)
    outcome = Outcome(all(side.holds for side in sides), worst)
    text = "The lazy form keeps within its proved bound, against the adversary too"
    measure = f"the most of regret / bound, over {len(runs)} runs"
    return Claim(text, measure, {(): outcome}, ours=True)


def _agreement_without_optimum(studies: Studies) -> Claim:
    data = {reading: studies.talk["cycle", reading] for reading in READINGS}
    data["minimisers differ"] = studies.spreads[1.0]
    outcomes = {}
    for name, rows in data.items():
        for method in design.DAOL + design.DOGD:
            agreed = last(rows[method], variation) < CLOSE
            apart = miss(rows[method])
            key = name, f"it is {method.family}", *method.choices
            outcomes[key] = Outcome(agreed and apart >= CLOSE, apart)
    text = "Averaging methods reach agreement without reaching x* (on the cycle)"
    return Claim(text, "the mean model's distance from x*, over ‖x*‖", outcomes)


def _gains(studies: Studies, methods: Sequence[Variant]) -> dict[Conditions, Outcome]:
    """Against DAOL at the same step, so that only prices and averaging differ."""
    outcomes = {}
    for method in methods:
        same, differing = (
            last(rows[design.DAOL[-1]], networked) / last(rows[method], networked)
            for rows in (studies.spreads[0.0], studies.spreads[1.0])
        )
        outcomes[method.choices] = Outcome(differing > max(1.0, same), differing)
    return outcomes


def _bounds(studies: Studies) -> list[Claim]:
    """One run that breaks a bound refutes it, so each has a single outcome: the worst run."""
    runs = [*studies.adversary_bounds.values()]
    runs += [each for found in studies.sensor_bounds.values() for each in found]
    worst = max(run.lemma.measured / run.lemma.observed for run in runs)
    lemma = Outcome(all(run.lemma.holds for run in runs), worst)
    measure = f"the most of left side / right side, over {len(runs)} runs"
    claims = [Claim("The lemma", measure, {(): lemma})]
    for kind in ("networked", "local"):
        sides = [getattr(run, kind) for run in runs if run.conditions_met]
        worst = max(side.measured / side.beforehand for side in sides)
        measure = f"the most of regret / bound, over {len(sides)} runs that meet its conditions"
        text = f"The theorem on {kind} regret, as we read it"
        claims.append(Claim(text, measure, {(): Outcome(worst <= 1, worst)}))
    return claims
