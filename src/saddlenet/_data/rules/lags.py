"""`--lags` and `--fill`, from what users type to columns."""

import dataclasses
import re
from collections.abc import Callable, Sequence

from saddlenet._base.errors import InputError
from saddlenet._base.limits import MAX_TABLE_FEATURES, require_within
from saddlenet._data.rules.lengths import MONTHS, Length
from saddlenet._data.rules.schema import Column

_MAX_LAG = 1_000_000
_RANGE = re.compile(r"([0-9]{1,9}) ?([A-Za-z]*)(?:-([0-9]{1,9}) ?([A-Za-z]*))?")
Namer = Callable[[str], str]  # from a column as it was typed, or "" for the target, to its name


def parse_lags(item: str, known: Namer, every: str | None) -> list[Column]:
    """A range of times goes in steps of its unit, or of `every` if that is longer."""
    column, _, text = map(str.strip, item.rpartition(":"))
    match = _RANGE.fullmatch(text)
    low, low_unit, high, high_unit = match.groups("") if match else ("0", "", "", "")
    texts = low + (low_unit or high_unit), (high or low) + (high_unit or low_unit)
    ends = [Length.parse(end, "--lags") for end in texts if int(low) and int(high or 1)]
    if not ends or (ends[0].unit in MONTHS) != (ends[1].unit in MONTHS):
        raise _no_lag(item)
    unit = min((Length(1, end.unit) for end in ends), key=lambda length: length.micros)
    first, last = (round(end.micros / unit.micros if unit.unit else end.size) for end in ends)
    if not first <= last <= _MAX_LAG:
        raise _no_lag(item)
    step = 1
    if unit.unit and every and (bins := Length.parse(every, "--every")).unit:
        step = max(1, round(bins.micros / unit.micros))
        if ends[0].micros < 0.9 * bins.micros:
            raise InputError(f"--lags has {item!r}, which is shorter than a round of {every}.")
    require_narrow(len(counts := range(first, last + 1, step)))
    name = known(column)
    return [Column(name, span=f"{k}{unit.unit}") if unit.unit else Column(name, k) for k in counts]


def require_narrow(features: int) -> None:
    remedy = "Choose columns with --features or --ignore, or save sparse rows as LIBSVM."
    require_within("features", features, MAX_TABLE_FEATURES, 8.0 * features**2, remedy)


def _no_lag(item: str) -> InputError:
    return InputError(
        f"--lags has {item!r}, but a lag is from 1 to {_MAX_LAG:,} rows, or a time. Write 1,24 or "
        "24h,7d for the target's, and COLUMN:1-3 or COLUMN:1h-3h for another column's."
    )


def with_fill(features: Sequence[Column], items: Sequence[str], known: Namer) -> tuple[Column, ...]:
    """An item that names no column holds for all the others."""
    spans: dict[str | None, str] = {}
    for item in items:
        column, _, text = map(str.strip, item.rpartition(":"))
        if not re.fullmatch(r"0*[1-9][0-9]{0,5} ?[A-Za-z]*", text):
            raise InputError(
                f"--fill has {item!r}. Say how far a value may be carried: 3 for three rows, 3h "
                "for three hours, or COLUMN:3h."
            )
        name = known(column) if column else None
        if name and all(feature.name != name for feature in features):
            raise InputError(f"--fill has {item!r}, but only features are filled, never targets.")
        spans[name] = str(Length.parse(text, "--fill"))
    return tuple(
        dataclasses.replace(feature, fill=spans.get(feature.name, spans.get(None, "")))
        for feature in features
    )
