"""Deciding, from every row, which columns are numbers and which labels are the two classes."""

import dataclasses
import re

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.limits import MAX_CATEGORIES, require_within
from saddlenet._data.files.cell_sql import JOINT
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.cells import as_label, warn_of_lookalikes
from saddlenet._data.rules.schema import Classes

# A number that did not parse, such as 1,5 or 12% or $3 or 4 kg. It must not pass for a category.
_ALMOST_NUMBER = r"[-+−(<>$€£ ]*\d[\d.,' \x{a0}\x{202f}]*([-)%$€£°]|°[CF]| \pL{1,4})?"


def settle_kinds(staging: Staging, *, drop_empty: bool = False) -> None:
    """Make each of the plan's columns text or numeric. A mixture of the two is refused."""
    plan, text, empty = staging.plan, set(staging.plan.text), set()
    filled = "".join(f"count(n{i}), count(t{i}), " for i in plan.values.values())
    counts = staging.database.row(f"SELECT {filled} count(*) FROM raw WHERE flaw = 0")
    for name, i in plan.values.items():
        stray = f"t{i} IS NOT NULL AND n{i} IS NULL"
        stray += f" AND coalesce(isfinite(try_cast(t{i} AS DOUBLE)), true)"  # inf is only missing
        numbers, words, almost = counts[2 * i], counts[2 * i + 1], 0
        if words:
            words, almost = staging.database.row(
                f"""SELECT count(*), count(*) FILTER (regexp_full_match(t{i}, ?))
                    FROM raw WHERE flaw = 0 AND {stray}""",
                _ALMOST_NUMBER,
            )
        if name in plan.text and name not in plan.numeric:
            continue
        only_deals = name == plan.deal and all(name != f.name for f in plan.features)
        if words and (name in plan.numeric or ((numbers or almost == words) and not only_deals)):
            raise _stray_text(staging, name, stray, numbers)
        if words:
            text.add(name)
        elif not numbers and drop_empty and name not in plan.numeric:
            empty.add(name)
    if empty:
        warn(f"Left out the columns that have no values: {listed(sorted(empty))}.")
    features = tuple(
        dataclasses.replace(f, categories=f.categories or ())
        if f.name in text and not f.lagged
        else f
        for f in plan.features
        if f.name not in empty
    )
    staging.plan = dataclasses.replace(
        plan, features=features, text=frozenset(text), staged=tuple(plan.values)
    )


def mostly_text(staging: Staging) -> set[str]:
    """The plan's columns with more words than numbers. A few stray cells decide nothing."""
    places = staging.plan.values
    counts = "".join(
        f"count(*) FILTER (t{i} IS NOT NULL AND n{i} IS NULL) > count(n{i}), "
        for i in places.values()
    )
    found = staging.database.row(f"SELECT {counts} 0 FROM raw WHERE flaw = 0 GROUP BY ()")
    return {name for name, is_text in zip(places, found, strict=False) if is_text}


def _stray_text(staging: Staging, name: str, stray: str, numbers: int) -> InputError:
    plan = staging.plan
    file, line, cell = staging.database.row(
        f"SELECT file, line, t{plan.values[name]} FROM raw WHERE flaw = 0 AND {stray} "
        "ORDER BY file, line LIMIT 1"
    )
    site, _, cell = cell.rpartition(JOINT)  # a wide table's cell comes with its column
    if re.fullmatch(r"[-+−]?[0-9][0-9.,'’\s]*", cell):
        remedy = "Say which mark is the decimal one, with --decimal ',' or --decimal '.'."
        if staging.inputs[file].source.typed:
            remedy = "Convert the column to numbers."
    elif site:
        remedy = (
            f"If it marks a missing value, give --missing {cell[:40]!r}. If the column is no site, "
            "give it to --time or --ignore."
        )
    elif name == plan.target and not numbers and not staging.options.classify:
        remedy = "To predict classes, use `run` with --loss logistic or a --positive class."
    else:
        remedy = f"If it marks a missing value, give --missing {cell[:40]!r}. If not, correct it."
        if line == staging.layouts[file].header_row + 1:
            remedy += " If the line holds units, delete it."
    if name not in plan.numeric:
        remedy += f" If the column holds categories, give --categorical {name!r}."
    return InputError(
        f"{staging.locate(file, line)}, column {site or name!r}: {cell[:80]!r} "
        f"is not a number. {remedy}"
    )


def check_categories(staging: Staging) -> None:
    for feature in staging.plan.features:
        if feature.categories is not None:
            i = staging.plan.values[feature.name]
            distinct = f"SELECT DISTINCT t{i} FROM raw WHERE flaw = 0 AND t{i} IS NOT NULL"
            (count,) = staging.database.row(f"SELECT count(*) FROM ({distinct})")
            remedy = "Leave it out with --ignore, or give it to --time if it holds times."
            what = f"categories in column {feature.name!r}"
            require_within(what, count, MAX_CATEGORIES, 8.0 * count**2, remedy)
            names = sorted(name for (name,) in staging.database.rows(distinct))
            warn_of_lookalikes(names, f"categories in column {feature.name!r}")


def target_labels(staging: Staging) -> list[str]:
    """The target's distinct cells, as they are written."""
    found = staging.database.rows(
        f"SELECT DISTINCT t0 FROM raw WHERE flaw = 0 AND t0 IS NOT NULL LIMIT {MAX_CATEGORIES + 1}"
    )
    found = [(label,) for label in staging.wide.labels] if staging.wide else found
    if len(found) > MAX_CATEGORIES:
        raise InputError(
            f"The target {staging.plan.target!r} has more than {MAX_CATEGORIES:,} different "
            "values, so they are no classes. To predict a number, use --loss squared."
        )
    return sorted(cell for (cell,) in found)


def choose_classes(cells: list[str], options: TableOptions, target: str) -> Classes:
    labels = sorted(set(map(as_label, cells)), key=_natural)
    negative, positive = (x and as_label(x) for x in (options.negative, options.positive))
    for label in filter(None, (negative, positive)):
        if label not in labels:
            raise unknown(f"class in column {target!r} named", label, labels)
    warn_of_lookalikes(labels, f"classes in column {target!r}")
    rest = [label for label in labels if label not in (negative, positive)]
    if not negative and not positive:
        if len(labels) != 2:
            raise InputError(
                f"Classifying needs two classes, but column {target!r} has {len(labels)}: "
                f"{listed(labels)}. Name one with --positive or --negative, to set it against "
                "the rest."
            )
        return Classes(*labels)
    return Classes(negative, positive, rest[0] if len(rest) == 1 else None)


def _natural(label: str) -> tuple[float, str, str]:
    try:
        return float(label), "", label
    except ValueError:
        return float("inf"), label.casefold(), label
