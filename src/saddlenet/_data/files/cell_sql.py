"""The rules of `cells`, in SQL."""

from saddlenet._data.files.database import JOINT, among, literal
from saddlenet._data.rules.cells import CellRules, group_marks, grouped_pattern


def parse(cell: str, rules: CellRules) -> str:
    """The cell as a number, or NULL where it is written as none."""
    text = f"replace(trim({cell}), '−', '-')"
    if rules.decimal == "," or rules.grouped:
        plain = f"replace({text}, '{rules.decimal}', '.')"
        ungrouped = f"regexp_replace({text}, {literal(group_marks(rules.decimal))}, '', 'g')"
        grouped = f"replace({ungrouped}, ',', '.')" if rules.grouped else "NULL"
        is_grouped = f"regexp_full_match({text}, {literal(grouped_pattern(rules.decimal))})"
        text = f"CASE WHEN {is_grouped} THEN {grouped} ELSE {plain} END"
    careful = f"try_cast({text} AS DOUBLE)"
    return f"coalesce(try_cast({cell} AS DOUBLE), {careful})" if rules.decimal == "." else careful


def number(parsed: str, rules: CellRules) -> str:
    """NULL for text or a missing value."""
    absent = f" AND NOT {among(parsed, rules.missing_numbers)}" if rules.missing_numbers else ""
    return f"CASE WHEN isfinite({parsed}){absent} THEN {parsed} END"


def word(cell: str, parsed: str, rules: CellRules, always: bool, typed: bool) -> str:
    """NULL for a missing value, and for a number unless the column is `always` text."""
    numeric = among(parsed, rules.missing_numbers) if always else f"isfinite({parsed})"
    return (
        f"CASE WHEN {numeric} THEN NULL WHEN {is_missing(cell, rules)} THEN NULL "
        f"ELSE {name(cell, typed and always)} END"
    )


def is_missing(cell: str, rules: CellRules) -> str:
    # One constant and not a list: a wide table has this test thousands of times to plan.
    words = JOINT.join(["", *sorted(rules.missing_words), ""])
    return f"contains({literal(words)}, concat('{JOINT}', lower(trim({cell})), '{JOINT}'))"


def name(cell: str, typed: bool) -> str:
    """Unpadded text. pandas holds whole numbers as floats once one of them is missing."""
    return rf"regexp_replace(trim({cell}), '^(-?\d+)\.0$', '\1')" if typed else f"trim({cell})"
