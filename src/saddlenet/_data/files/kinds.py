"""Deciding, from every row, which columns are numbers and which labels are the two classes."""

import dataclasses
import re
from itertools import takewhile

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.limits import MAX_CATEGORIES, require_within
from saddlenet._data.files.database import JOINT, among
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.staging import Staging
from saddlenet._data.rules.cells import as_label, find_column, is_number, warn_of_lookalikes
from saddlenet._data.rules.schema import Classes

# A number that did not parse, such as 1,5 or 12% or $3 or 4 kg. It must not pass for a category.
_ALMOST_NUMBER = r"[-+−(<>$€£ ]*\d[\d.,' \x{a0}\x{202f}]*([-)%$€£°]|°[CF]| \pL{1,4})?"


def settle_kinds(staging: Staging, *, drop_empty: bool = False) -> None:
    """Make each of the plan's columns text or numeric. A mixture of the two is refused."""
    plan, text, empty = staging.plan, set(staging.plan.text), set()
    filled = "".join(f"count(n{i}), count(t{i}), " for i in plan.values.values())
    counts = staging.database.row(f"SELECT {filled} count(*) FROM raw WHERE flaw = 0")
    for name, i in plan.values.items():
        if name in plan.text and name not in plan.numeric:
            continue
        numbers, words, almost = counts[2 * i], counts[2 * i + 1], 0
        if words:
            words, almost = staging.database.row(
                f"""SELECT count(*), count(*) FILTER (regexp_full_match(t{i}, ?))
                    FROM raw WHERE flaw = 0 AND {_is_stray(staging, i)}""",
                _ALMOST_NUMBER,
            )
            if words and staging.blind and name in plan.numeric:
                warn(f"Column {name!r} has text in {words:,} rows, which is read as missing.")
                words = 0
            numbers += 0 if words else _read_truths(staging, i)
        only_deals = name == plan.deal and all(name != f.name for f in plan.features)
        if words and (name in plan.numeric or ((numbers or almost == words) and not only_deals)):
            raise _stray_text(staging, name, numbers)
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


def _is_stray(staging: Staging, i: int) -> str:
    """Whether the plan's i-th value is text that a column of numbers cannot hold."""
    finite = f"coalesce(isfinite(try_cast(t{i} AS DOUBLE)), true)"  # inf is only missing
    stands_in = among(f"lower(t{i})", staging.layouts[0].rules.stand_ins)
    return f"t{i} IS NOT NULL AND n{i} IS NULL AND {finite} AND NOT {stands_in}"


def _read_truths(staging: Staging, i: int) -> int:
    """Make True 1 and False 0 in the plan's i-th value, and count them."""
    worth = staging.layouts[0].rules.stand_ins
    true, false = (among(f"lower(t{i})", (w for w in worth if worth[w] == n)) for n in (1, 0))
    (count,) = staging.database.row(f"UPDATE raw SET n{i} = ({true})::INT WHERE {true} OR {false}")
    return int(count)


def mostly_text(staging: Staging) -> set[str]:
    """The plan's columns with more words than numbers. A few stray cells decide nothing."""
    places = staging.plan.values
    counts = "".join(
        f"count(*) FILTER ({_is_stray(staging, i)}) > count(n{i}), " for i in places.values()
    )
    found = staging.database.row(f"SELECT {counts} 0 FROM raw WHERE flaw = 0 GROUP BY ()")
    return {name for name, is_text in zip(places, found, strict=False) if is_text}


def _stray_text(staging: Staging, name: str, numbers: int) -> InputError:
    plan, i = staging.plan, staging.plan.values[name]
    file, line, cell = staging.database.row(
        f"SELECT file, line, t{i} FROM raw WHERE flaw = 0 AND {_is_stray(staging, i)} "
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
        remedy = "To predict classes, use `run` with --loss logistic or softmax (classify=True)."
    elif name in plan.numeric and not numbers and not re.search(r"\d", cell):
        remedy = (
            "The column holds text, where only numbers, or True and False, can be used. Give each "
            "category a column of 0 and 1, or leave it out."
        )
    else:
        remedy = f"If it marks a missing value, give --missing {cell[:40]!r}. If not, correct it."
        layout = staging.layouts[file]
        worded = takewhile(lambda row: not any(map(is_number, row)), layout.first_rows)
        if not staging.across and line <= layout.below + (count := len(list(worded))):
            remedy += f" If the line holds units, give --skip-lines {layout.captions + count}."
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
            _warn_of_lost_category(staging, feature.name)


def _warn_of_lost_category(staging: Staging, name: str) -> None:
    """NA may be North America."""
    layout = staging.layouts[0]
    place = find_column(name, layout.header) or 0
    cells = {cell for row in layout.first_rows for cell in row[place : place + 1]}
    lost = {cell for cell in cells if cell.isalpha() and layout.rules.text(cell) is None}
    if word := min(lost.difference(layout.rules.missing), default=""):
        warn(
            f"In column {name!r}, {word!r} is read as missing. If it is a category, give "
            f"--not-missing {word}."
        )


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
        if len(labels) < 2:
            raise InputError(
                f"Classifying needs two classes, but column {target!r} has only {listed(labels)}. "
                "Name it with --positive or --negative, to set it against any other."
            )
        return Classes(labels[0], labels[1]) if len(labels) == 2 else Classes(names=tuple(labels))
    return Classes(negative, positive, rest[0] if len(rest) == 1 else None)


def _natural(label: str) -> tuple[float, str, str]:
    try:
        return float(label), "", label
    except ValueError:
        return float("inf"), label.casefold(), label
