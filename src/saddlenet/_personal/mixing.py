"""Weighs a site's predictors by its own record. Helpers for compiled code.

A row of *advice* holds the site's own predictors, then the shared model and those built on it,
then the row's leverage and the lone and shared predictions as they came, and last four mixes:

    OWN    a blend of the site's own predictors       ALONE  OWN or the lone model
    BOTH   a blend of all the predictors              FINAL  BOTH, ALONE or the shared model

A blend is ML-Poly on the linearised loss (Gaillard, Stoltz and van Erven, 2014): with
r_k = ℓ'(ŷ)(ŷ − z_k), predictor k weighs max(Σ r_k, 0)/Σ r_k². It is slow to drop a predictor that
goes bad. So ALONE and FINAL weigh by exp(−loss so far/usual loss), which takes a row or two. And
what is built on the shared model is set aside where it lies implausibly far from ALONE.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.types import Floats

ANCHOR, LONE = 0, 1  # the first two predictors: the site's least squares, and its lone model
LEVERAGE, LONE_UNTAMED, UNTAMED, OWN, BOTH, ALONE, FINAL = range(-7, 0)
EXTRAS = 7
REACH = 4.0  # how many of its own usual errors a site lets the shared model stray from it
LONE_LICENCE = 4.0  # the lone model may stray further: it can diverge, but it cannot lie
TRIAL_LICENCE = 0.15  # less at first, when the usual error is still that of a blind guess
CLASS_REACH = 6.0  # the same for classes, in log-odds
SUREST = 10.0  # log-odds. More gains next to nothing, and one outlier could cost thousands
FADING = 2.0  # row n of a site's record counts as n to this power
MEMORY = 20_000.0  # rows, at most
LEAST_TRUST = -9.0  # the log of the least weight, from which a predictor can still come back
STRANGE = 0.3  # the leverage from which a row is unlike those that the record was made on
WARINESS = 10.0  # leverage takes columns as independent, and so understates the site's error
TRIAL = 3.0  # rows, before which no model is trusted
PROBATION = 100.0  # rows, in which the shared model must earn its influence
ALLOWANCE = 0.02  # the share of ALONE's loss that it may cost then
LUCK = 5.0  # how far below the best a log weight can be by luck
# What is usual for a mix: its mean loss, the same lately, its squared error, and the largest.
SLOW, LATE, ERROR, PEAK, SAVINGS = range(5)


class TrackRecord(NamedTuple):
    """With a row for each site, and then one for OWN and ALONE, and one for BOTH and FINAL."""

    blends: Floats  # the weights, Σ r and Σ r², by predictor
    choices: Floats  # the weights, and their logs up to a constant
    usual: Floats  # with a third row, for ANCHOR
    judged: Floats  # how many labels the site has met

    @classmethod
    def blank(cls, agents: int, weights: Floats) -> "TrackRecord":
        """`weights` are the two blends' first."""
        blends, choices = np.zeros((agents, 2, 3, weights.shape[1])), np.zeros((agents, 2, 2, 3))
        blends[:, :, 0] = weights / weights.sum(axis=1, keepdims=True)
        choices[:, 0, 0, :2], choices[:, 1, 0] = 1 / 2, 1 / 3
        return cls(blends, choices, np.zeros((agents, 3, 5)), np.zeros(agents))


def advise(record: TrackRecord, agent: int, advice: Floats, own: int, classifies: bool) -> None:
    """Fill in the mixes. The first `own` predictors are the site's own, and the next is shared."""
    blends, choices, usual, judged = record
    leverage = advice[LEVERAGE] = 0.0 if classifies else advice[LEVERAGE]
    for k in range(len(advice) - EXTRAS if classifies else 0):
        if abs(advice[k]) > SUREST:
            advice[k] = math.copysign(SUREST, advice[k])
    # On a strange row much is at stake, and a slight edge in the record may be luck. So it goes
    # to the steadiest option that the record does not speak against.
    strange = 1.0 - STRANGE / max(leverage, STRANGE)
    tried = judged[agent] >= TRIAL
    trusted = tried and choices[agent, 1, 1, 2] > -LUCK
    lone_trusted = tried and choices[agent, 0, 1, 1] > -LUCK

    reach = _reach(usual, agent, 2, leverage, lone_trusted, classifies)
    advice[LONE_UNTAMED], advice[UNTAMED] = advice[LONE], advice[own]
    licence = LONE_LICENCE if lone_trusted else 1.0 if tried else TRIAL_LICENCE
    advice[LONE] = _tamed(advice[LONE], advice[ANCHOR], reach * licence, False)
    blend = 0.0
    for k in range(own):
        blend += blends[agent, 0, 0, k] * advice[k]
    alone = blend + choices[agent, 0, 0, 1] * (advice[LONE] - blend)
    if lone_trusted:
        alone += strange * (advice[LONE] - alone)
    advice[OWN], advice[ALONE] = blend, alone

    blend, reach = 0.0, _reach(usual, agent, 0, leverage, trusted, classifies)
    for k in range(own if trusted else 0):  # where its own predictors differ, the site is unsure
        reach = max(reach, abs(advice[k] - alone))
    for k in range(len(advice) - EXTRAS):
        if k >= own:
            advice[k] = _tamed(advice[k], alone, reach, classifies)
        blend += blends[agent, 1, 0, k] * advice[k]
    final = blend + choices[agent, 1, 0, 1] * (alone - blend)
    final += choices[agent, 1, 0, 2] * (advice[own] - blend)
    if trusted:
        final += strange * (advice[own] - final)
    elif tried and choices[agent, 1, 1, 1] > -LUCK:
        final += strange * (alone - final)
    advice[BOTH], advice[FINAL] = blend, final


def ration(record: TrackRecord, agent: int, advice: Floats, classifies: bool) -> None:
    """In a site's first rows, let FINAL leave ALONE only as far as its savings could pay for.

    Errors are large then and the record says little, so one lie could cost more than all the later
    rows together. An honest shared model earns its way within a few rows.
    """
    usual, judged = record.usual, record.judged
    if judged[agent] < PROBATION:
        room = 0.5 * max(usual[agent, 1, SAVINGS], 0.0)
        if not classifies:  # the step d that costs d² + 2d·error
            error = math.sqrt(usual[agent, 0, ERROR] * (1.0 + advice[LEVERAGE]))
            room = math.sqrt(error * error + room) - error
        advice[FINAL] = min(max(advice[FINAL], advice[ALONE] - room), advice[ALONE] + room)


def save_up(
    record: TrackRecord, agent: int, advice: Floats, y: float, loss: Any, classifies: bool
) -> None:
    """Add what FINAL gained on ALONE to the site's savings, with a small allowance."""
    alone, final = (advice[ALONE] - y) ** 2, (advice[FINAL] - y) ** 2
    if classifies:
        alone, final = loss.value(advice[ALONE], y), loss.value(advice[FINAL], y)
    record.usual[agent, 1, SAVINGS] += (1.0 + ALLOWANCE) * alone - final


def _reach(
    usual: Floats, agent: int, whose: int, leverage: float, trusted: bool, classifies: bool
) -> float:
    """How far a prediction may lie from one whose usual errors are known."""
    if classifies:
        return CLASS_REACH
    square, growth = REACH**2 * usual[agent, whose, ERROR], 1.0 + leverage
    if trusted:
        square = max(square, usual[agent, whose, PEAK])
        growth += WARINESS**2 * leverage * min(leverage, 1.0)
    return math.sqrt(square * growth)


def _tamed(z: float, trusted: float, reach: float, classifies: bool) -> float:
    if classifies and not math.isnan(z):  # more confidence in the same class costs little if wrong
        reach += abs(trusted)
        return min(max(z, trusted - reach), trusted + reach)
    return z if abs(z - trusted) <= reach else trusted


def reblend(record: TrackRecord, agent: int, advice: Floats, own: int, y: float, loss: Any) -> None:
    """Add a label to the two blends. Call it before `judge`."""
    blends, judged = record.blends, record.judged
    keep = fading(judged[agent] + 1.0)
    for level in range(2):
        blend, count = advice[OWN + level], len(advice) - EXTRAS if level else own
        slope, floor, total = loss.slope(blend, y), 0.0, 0.0
        for k in range(count):
            regret = slope * (blend - advice[k])
            blends[agent, level, 1, k] = keep * blends[agent, level, 1, k] + regret
            blends[agent, level, 2, k] = keep * keep * blends[agent, level, 2, k] + regret * regret
            floor += blends[agent, level, 2, k]
        floor = 1e-3 * floor / count + 1e-300  # or a twin of the blend would take all the weight
        for k in range(count):
            total += max(blends[agent, level, 1, k], 0.0) / (blends[agent, level, 2, k] + floor)
        if 0.0 < total < math.inf:
            for k in range(count):
                gain = max(blends[agent, level, 1, k], 0.0)
                blends[agent, level, 0, k] = gain / ((blends[agent, level, 2, k] + floor) * total)


def fading(rows: float) -> float:
    """What is kept of a record's sums when it takes its row of this number."""
    return 1.0 - max(FADING / (rows + FADING), 1.0 / MEMORY)


def judge(
    record: TrackRecord, agent: int, advice: Floats, y: float, loss: Any, classifies: bool
) -> None:
    """Add a label to the two choices."""
    choices, usual, judged = record.choices, record.usual, record.judged
    judged[agent] += 1.0
    keep = fading(judged[agent])
    fresh = max((1.0 + FADING) / (judged[agent] + FADING), 1.0 / MEMORY)
    told = 1.0 / (1.0 + advice[LEVERAGE])
    for whose, z in ((0, advice[ALONE]), (2, advice[ANCHOR])):
        error = told * (z - y) * (z - y)
        usual[agent, whose, ERROR] += max(fresh, 0.02) * (error - usual[agent, whose, ERROR])
        usual[agent, whose, PEAK] = max(error, keep * usual[agent, whose, PEAK])
    for level in range(2):
        blend, paid = advice[OWN + level], loss.value(advice[ALONE + level], y)
        usual[agent, level, SLOW] += fresh * (told * abs(paid) - usual[agent, level, SLOW])
        usual[agent, level, LATE] += max(fresh, 0.1) * (
            told * abs(paid) - usual[agent, level, LATE]
        )
        scale = min(usual[agent, level, SLOW], 10.0 * usual[agent, level, LATE])
        rate, best, total = 0.5 * told / (scale + 1e-300), -math.inf, 0.0
        if classifies:  # a rare miss dwarfs the usual loss, so go no faster than Bayes' rule
            rate = min(rate, 1.0)
        options = blend, advice[ALONE] if level else advice[LONE_UNTAMED], advice[UNTAMED]
        for k in range(2 + level):
            evidence = rate * (loss.value(options[k], y) - paid)
            choices[agent, level, 1, k] -= max(evidence, -1e9) if evidence < 1e9 else 1e9
            best = max(best, choices[agent, level, 1, k])
        for k in range(2 + level):
            choices[agent, level, 1, k] = max(choices[agent, level, 1, k] - best, LEAST_TRUST)
            choices[agent, level, 0, k] = math.exp(choices[agent, level, 1, k])
            total += choices[agent, level, 0, k]
        for k in range(2 + level):
            choices[agent, level, 0, k] /= total
