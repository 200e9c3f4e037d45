"""Numbers and names as a reader would write them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

NO_VALUE = "–"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1  # the first columns hold words, and the rest numbers
    best: frozenset[tuple[int, int]] = frozenset()  # the cells that a paper would set in bold


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return NO_VALUE
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif min(10**digits, 1000) <= abs(value) + 0.5 < 1e7:
        text = f"{value:,.0f}"
    else:
        mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
        text = f"{mantissa}e{int(exponent)}" if exponent else mantissa
    return "−" + text[1:] if text.startswith("-") else text


def with_margin(mean: float, margin: float) -> str:
    """A mean with the half-width of its interval, if it has one. Both end at the same digit."""
    if not math.isfinite(mean + margin):
        return number(mean)
    if margin <= 1e-9 * abs(mean):
        return f"{number(mean)} ± {number(margin, 1)}"
    power, largest = (int(f"{size:.1e}".partition("e")[2]) for size in (margin, abs(mean) + margin))
    shared = 0 if -4 <= largest < 7 else largest
    text = " ± ".join(f"{v / 10.0**shared:,.{max(0, shared + 1 - power)}f}" for v in (mean, margin))
    return text.replace("-", "−") if not shared else f"({text.replace('-', '−')})e{shared}"


def against(value: float, reference: float) -> str:
    """Such as "3.1% below", to stand before the name of the reference."""
    if not reference > 0 or value < 0:
        return "below" if value < reference else "above" if value > reference else "level with"
    change = value / reference - 1
    if change >= 1:
        return f"{number(change + 1, 3)} times"
    if abs(change) < 0.0005:
        return "level with"
    return f"{abs(change):.1%} {'below' if change < 0 else 'above'}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short(name: str, most: int = 28) -> str:
    """A user's name on one line of a figure."""
    line = "".join(letter if letter.isprintable() else " " for letter in name[: most + 1])
    return line if len(line) <= most else line[: most - 1] + "…"


def some(names: Iterable[str], most: int = 8, letters: int = 40) -> str:
    head = [short(name, letters) for name in islice(names, most + 1)]
    return ", ".join(head[:most]) + (" and others" if len(head) > most else "")


def aligned(rows: Sequence[Sequence[str]], words: int) -> list[str]:
    """Lines of a table whose first columns hold words, and the rest numbers."""
    cells = [[short(cell, 200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust if place < words else str.rjust for place in range(len(widths))]
    return [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
