"""What one cell means: a name, a number or a missing value, and whether `--valid` admits it.

`cell_sql` states the `CellRules` in SQL, and a test holds the two together.
"""

import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.types import Array, Floats

SITE_JOINT = "/"  # between the cells that name a site together
SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_ABSENT = ("", "na", "n/a", "nan", "null", "<na>", "nat")
_USUAL_GAPS = {"": "nan", "NA": "nan"}
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
# Words that have a value in a column of numbers, and are plain text in any other.
_NO_NUMBER = (".", "..", "...", "…", ":", "n/e", "n.a.")  # as statistics offices mark a gap
_STAND_INS = dict.fromkeys(_NO_NUMBER, math.nan)
_STAND_INS |= dict.fromkeys(("true", "wahr", "vrai", "verdadero"), 1.0)
_STAND_INS |= dict.fromkeys(("false", "falsch", "faux", "falso"), 0.0)
_NUMBER = re.compile(r"[-+]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?")
_ACCENTED = re.compile(r"[\0-\x7f]?[^\0-\x7f]{1,256}")


def grouped_pattern(decimal: str) -> str:
    """A number with its thousands marked, such as 1,234.5 where the decimal mark is a point."""
    return rf"[+-]?[1-9][0-9]{{0,2}}({group_marks(decimal)}[0-9]{{3}})+([{decimal}][0-9]*)?"


def group_marks(decimal: str) -> str:
    return "[" + ("," if decimal == "." else ".") + " \u00a0\u202f'’]"


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def to_text(cell: object) -> str:
    """A name as it is compared: composed, unpadded, and 7.0 from a frame as 7."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float):
        return repr(float(cell)).removesuffix(".0")
    return normalised(str(cell)).strip(SPACES)


def normalised(text: str, form: Literal["NFC", "NFKC", "NFKD"] = "NFC") -> str:
    """In pieces, since Python takes quadratic time to sort a long run of accents."""
    if unicodedata.is_normalized(form, text):
        return text
    return _ACCENTED.sub(lambda piece: unicodedata.normalize(form, piece[0]), text)


def warn_of_lookalikes(names: Iterable[str], what: str) -> None:
    """Names are kept apart as they are written, but Brest beside BREST is probably a slip."""
    first: dict[str, str] = {}
    pairs = []
    for name in names:
        key = normalised(name, "NFKC").casefold().strip(".\0")
        if first.setdefault(key, name) != name:
            pairs.append(f"{first[key]!r} and {name!r}")
    if pairs:
        warn(f"These {what} are kept apart: {listed(pairs, 3)}. If they are one, spell them alike.")


def find_column(name: str, header: Sequence[str], where: str = "The row") -> int | None:
    """The place of `name` in `header`. Letter case counts only where it tells columns apart."""
    places = [i for i, cell in enumerate(header) if cell == name]
    places = places or [i for i, cell in enumerate(header) if cell.casefold() == name.casefold()]
    if len(places) > 1:
        raise InputError(f"{where} has {len(places)} columns named {name!r}. Rename all but one.")
    return places[0] if places else None


def site_columns(names: Sequence[str], header: Iterable[str]) -> tuple[str, ...]:
    """The columns that --site names. A comma parts them, unless a column is named so with it."""
    wanted = [name.casefold() for name in names]
    for title in header if len(names) > 1 else ():
        if [to_text(part) for part in title.casefold().split(",")] == wanted:
            return (title,)
    return tuple(names)


def cell_of(row: Mapping[str, object], name: str, needed: bool = True) -> object:
    if name in row:
        return row[name]
    header = list(map(to_text, row))
    if (place := find_column(name, header)) is None and needed:
        raise unknown("column", name, header)
    return None if place is None else list(row.values())[place]


@dataclass(frozen=True)
class CellRules:
    missing: tuple[str, ...] = ()
    decimal: str = "."
    grouped: bool = False  # thousands marks are read only where the decimal mark is certain
    not_missing: tuple[str, ...] = ()  # words such as NA that are categories here

    @cached_property
    def missing_words(self) -> frozenset[str]:
        words = frozenset(map(str.lower, (*_ABSENT, *_SPREADSHEET_ERRORS, *self.missing)))
        return words.difference(map(str.lower, self.not_missing))

    @cached_property
    def stand_ins(self) -> dict[str, float]:
        """What words in lower case are worth in a column of numbers."""
        return _STAND_INS | dict.fromkeys(map(str.lower, self.not_missing), math.nan)

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        return frozenset(n for n in map(_float, self.missing) if n is not None and math.isfinite(n))

    def parse(self, cell: object) -> float | None:
        """The cell as a number, or None where it is written as none."""
        if isinstance(cell, numbers.Real) and not isinstance(cell, bool):
            return float(cell) if isinstance(cell, float) else _float(str(cell))
        text = to_text(cell).replace("−", "-")
        if re.fullmatch(grouped_pattern(self.decimal), text):
            if self.grouped:
                text = re.sub(group_marks(self.decimal), "", text)
            else:
                return None
        return _float(text.replace(self.decimal, "."))

    def value(self, cell: object) -> float | None:
        """A cell in a column of numbers: NaN where it is missing, and None where it is text."""
        if (value := self.parse(cell)) is None:
            return (
                math.nan if (text := self.text(cell)) is None else self.stand_ins.get(text.lower())
            )
        usable = math.isfinite(value) and value not in self.missing_numbers
        return value + 0.0 if usable else math.nan

    def number(self, cell: object, column: str) -> float:
        """The same, where text is refused."""
        if (value := self.value(cell)) is None:
            raise InputError(
                f"Column {column!r} holds numbers, but this row has {to_text(cell)[:80]!r}. "
                "If that marks a missing value, name it with --missing."
            )
        return value

    def numbers(self, cells: Sequence[str]) -> tuple[Floats, int | None]:
        """`value` for many cells at once, and the place of the first that is text."""
        plain = cells
        if self.decimal == ",":
            plain = [cell.replace(".", "?").replace(",", ".") for cell in cells]
        try:
            values = np.fromiter(map(float, map(_USUAL_GAPS.get, plain, plain)), float, len(cells))
        except ValueError:
            values = np.array([_float(cell) if cell else None for cell in plain], float)
        unread = np.flatnonzero(~np.isfinite(values)).tolist()
        read = {cell: self.value(cell) for cell in {cells[place] for place in unread}}
        values[unread] = [read[cells[place]] for place in unread]
        for absent in self.missing_numbers:
            values[values == absent] = math.nan
        return values, next((place for place in unread if read[cells[place]] is None), None)

    def text(self, cell: object) -> str | None:
        """None for a missing value."""
        text = to_text(cell)
        absent = text.lower() in self.missing_words or self.parse(cell) in self.missing_numbers
        return None if absent else text


def as_label(text: str) -> str:
    """A class's name. 1, +1 and 1.0 are one class, and so are true and TRUE."""
    value = _float(text)
    if value is not None and math.isfinite(value):
        return to_text(value + 0.0)
    return text.lower() if text.lower() in ("true", "false") else text


def _float(text: str) -> float | None:
    try:
        return float(text) if text.isascii() else None
    except ValueError:
        return None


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
    values: dict[str, Array],
    learned: Collection[str],
    at_site: Callable[[str], Array | bool],
) -> list[Array]:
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


def blank_for(cells: Array) -> str | float:
    """What stands for a missing value in an array of text, or of numbers."""
    return "" if cells.dtype == object else math.nan


def are_blank(cells: Array) -> Array:
    return cells == "" if cells.dtype == object else np.isnan(cells)
