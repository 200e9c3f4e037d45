"""`--valid`: the range that a column's readings must lie in."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._data.rules.cells import CellRules


@dataclass(frozen=True)
class ValidRange:
    """Both ends are valid. An end that is None is open."""

    column: str
    low: float | None = None
    high: float | None = None
    site: str = ""  # in a wide table, the one site that it holds for

    @classmethod
    def parse(cls, text: str) -> "ValidRange":
        """With no column, it is the target's."""
        column, _, ends = text.rpartition("=")
        cells = [cell.strip() for cell in re.split(r"\.\.(?!\.)", ends)]
        numbers = [CellRules().parse(cell) for cell in cells]
        if len(cells) == 2 and any(cells) and numbers.count(None) == cells.count(""):
            low, high = (None if n is None or math.isinf(n) else n for n in numbers)
            if (-math.inf if low is None else low) <= (math.inf if high is None else high):
                return cls(column.strip(), low, high)
        raise InputError(
            f"--valid has {text!r}. Write COLUMN=LOW..HIGH with the lower end first, as in "
            "TEMP=-40..50, or leave one end open, as in load=0.."
        )

    @property
    def reason(self) -> str:
        """Why a row outside it is skipped."""
        return f"{self.column} outside its valid range"


def blank_invalid(
    ranges: Sequence[ValidRange],
    values: dict[str, Any],
    learned: Collection[str],
    at_site: Callable[[str], Any],
) -> list[Any]:
    """For each range, which rows are outside it. Those values become missing, so no lag has them.

    A column that is not `learned` from is a mark of quality, and takes its whole row with it.
    """
    outside = []
    for valid in ranges:
        low, high = (math.nan if end is None else end for end in (valid.low, valid.high))
        rows = (values[valid.column] < low) | (values[valid.column] > high)
        outside.append(rows & at_site(valid.site) if valid.site else rows)
    for valid, rows in zip(ranges, outside, strict=True):
        for name in [valid.column] if valid.column in learned else list(values):
            values[name] = np.where(rows, blank_for(values[name]), values[name])
    return outside


def blank_for(cells: Any) -> Any:
    """What stands for a missing value in an array of text, or of numbers."""
    return "" if cells.dtype == object else math.nan


def are_blank(cells: Any) -> Any:
    return cells == "" if cells.dtype == object else np.isnan(cells)
