"""Telling from a sample of times how they are written, where one cell could mean several things.

202301 may be a month, a week or a count. A form is tried on the whole sample, and is taken if it
shows itself, by closing the gaps that the plain numbers have at each year's end. Failing that, the
column's name may settle it. What stays in doubt is a plain number, or is asked about.
"""

import dataclasses
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.errors import InputError, warn
from saddlenet._base.types import Floats
from saddlenet._data.rules.dates import CDC_WEEK, ISO_WEEK, WEEKS
from saddlenet._data.rules.times import (
    DATE,
    FRACTION,
    NUMBER,
    SERIAL,
    TWO_YEARS,
    UNIX,
    Cells,
    TimeRules,
)

_FORMS_OF = {
    r"\d{4}": ("%y%m",),
    r"\d{5}": ("%Y%q",),
    r"\d{4}\.\d": ("%Y.%q",),
    r"\d{6}": ("%Y%m", *WEEKS, "%Y%q", "%y%m%d", "%m%Y"),
    r"\d{4}\.\d\d": ("%Y.%m",),
    r"\d\d?\.\d{4}": ("%m.%Y",),
    r"\d{7}": ("%Y%j",),
    r"\d{8}": ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    r"\d{10}": ("%Y%m%d%H",),
}
_NAMED = {"%Y%m": "month|monat|mois|^mes$|ym", "%Y%q": "quart|qtr", SERIAL: "dat[aeu]|fecha"}
_NAMED |= {CDC_WEEK: "epi|mmwr|cdc", ISO_WEEK: "week|wk|woche|sema"}
_UNIX_SECONDS = (6.3e8, 2.2e9)  # 1990 to 2039
_SERIALS = (29_221, 55_000)  # 1980 to 2050. Days since 1960 or 1970 are fewer
_STEPS_A_ROW = 2.5  # at most. Months that are read as weeks leave more of them empty
_CENTURIES = (-5.4e15, 7.3e15)  # 1800 to 2200, as instants


class _Fit(NamedTuple):
    """How well a form reads the sample. The least is the best."""

    unread: int
    steps: float  # of the shortest gap, from the first time to the last
    unnamed: bool  # whether the columns' names say nothing for it
    rare: bool  # weeks are ISO's, unless the names say otherwise
    form: str


def with_form(rules: TimeRules, sample: Cells, on_grid: bool) -> TimeRules:
    """`rules` name no form. `sample` holds distinct times, in the file's order.

    Times that are to be counted `on_grid` must not be left as numbers by mistake.
    """
    if rules.parts == (NUMBER,):
        form = _form_of_numbers(rules, sample, on_grid)
        return dataclasses.replace(rules, parts=(DATE,), date_format=form) if form else rules
    if not rules.dated:
        return rules
    if "w" not in rules.parts:
        return dataclasses.replace(rules, date_format=_form_of_text(rules, sample))
    best = min(_fit(rules, form, sample)[0] for form in WEEKS)
    if best.unread and not on_grid:  # only their order counts
        return dataclasses.replace(rules, parts=(NUMBER,) * len(rules.parts))
    return dataclasses.replace(rules, date_format=_told(best))


def _form_of_text(rules: TimeRules, sample: Cells) -> str:
    texts = [" ".join(cells) for cells in sample]
    if all(re.fullmatch(r"[A-Za-z]{3}-\d\d", text) for text in texts):
        gaps = np.diff(_instants(rules, "%b-%y", sample))  # as days, they would run to and fro
        months = len({text[:3] for text in texts}) > 1 and abs(np.sign(gaps).mean()) == 1
        return "%b-%y" * bool(months)
    if all(re.fullmatch(r"\d{4}[-/](\d\d){1,2}", text) for text in texts):
        if len(texts) > 1 and all((int(text[:4]) + 1) % 100 == int(text[-2:]) for text in texts):
            return TWO_YEARS
        weekly = _fit(rules, "", sample)[0].unread > len(sample) / 10  # as in 2019-40
    else:
        plain, iso, cdc = (_instants(rules, form, sample[:2]) for form in ("", *WEEKS))
        weekly = bool(((plain == iso) & (iso != cdc)).any())
    return _told(min(_fit(rules, form, sample)[0] for form in WEEKS)) if weekly else ""


def _form_of_numbers(rules: TimeRules, sample: Cells, on_grid: bool) -> str:
    cells, numbers = [row[0].removesuffix(".0") for row in sample], _instants(rules, "", sample)
    dated = dataclasses.replace(rules, parts=(DATE,))
    possible, shown = list[_Fit](), list[_Fit]()
    for shape, forms in _FORMS_OF.items():
        for form in forms if all(re.fullmatch(shape, cell) for cell in cells) else ():
            fit, read = _fit(dated, form, sample)
            if fit.unread <= len(sample) / 10:  # a few are slips, and will be named
                possible += [fit] * (form != "%y%m")  # 2001 to 2012 are years
                if fit.steps < min(_steps(numbers[read]), _STEPS_A_ROW * read.sum()):
                    shown.append(fit)
    if chosen := shown or [fit for fit in possible if not fit.unnamed and not fit.unread]:
        return _told(min(chosen))
    forms, low, high = tuple(fit.form for fit in sorted(possible)), numbers.min(), numbers.max()
    for scale in () if forms else (1, 1e3, 1e6, 1e9):
        if low >= 1e8 * scale and _UNIX_SECONDS[0] <= high / scale <= _UNIX_SECONDS[1]:
            apart = len(set(_instants(dated, UNIX, sample))) == len(set(numbers))
            return UNIX * apart
    gaps = 12 * np.diff(np.unique(numbers))
    if (
        1800 < low < high < 2200
        and gaps.min() < 2
        and np.abs(gaps - gaps.round().clip(1)).max() < 0.12
    ):
        return FRACTION
    if low >= 10_000 and _SERIALS[0] <= high <= _SERIALS[1]:
        if _is_named(rules, SERIAL):
            return SERIAL
        forms += (SERIAL,)
    if forms and on_grid:
        raise InputError(
            f"In column {rules.columns[0]!r}, numbers such as {cells[0]} could be dates. If they "
            f"are, give --date-format {' or '.join(forms[:3])}. If they only count, give "
            "--time-parts number."
        )
    return ""


def _told(fit: _Fit) -> str:
    if fit.form == CDC_WEEK and fit.unnamed:
        warn(
            "The weeks are read as the CDC's, which start on Sunday, since the years with a week "
            f"53 are not ISO's. To say so, give --date-format {CDC_WEEK}."
        )
    return fit.form


def _fit(rules: TimeRules, form: str, sample: Cells) -> tuple[_Fit, NDArray[np.bool_]]:
    """The fit, and which of the sample's times the form reads."""
    instants = _instants(rules, form, sample)
    read = (_CENTURIES[0] < instants) & (instants < _CENTURIES[1])
    rare = form in WEEKS and (form == ISO_WEEK) == _is_named(rules, CDC_WEEK)
    return _Fit(
        int((~read).sum()), _steps(instants[read]), not _is_named(rules, form), rare, form
    ), read


def _is_named(rules: TimeRules, form: str) -> bool:
    return form in _NAMED and bool(re.search(_NAMED[form], " ".join(rules.columns).lower()))


def _instants(rules: TimeRules, form: str, sample: Cells) -> Floats:
    """NaN for what the form does not read."""
    tried, instants = dataclasses.replace(rules, date_format=form), np.full(len(sample), np.nan)
    for k, cells in enumerate(sample):
        with suppress(ValueError):
            instants[k] = tried.read(cells)[0]
    return instants


def _steps(times: Floats) -> float:
    gaps = np.diff(np.unique(times))
    return float(np.round(gaps / gaps.min(initial=np.inf)).sum())
