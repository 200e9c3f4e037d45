"""One look for every figure. It uses no pyplot, so a user's figures and backend are left alone."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from saddlenet._base.types import Floats
from saddlenet._report.wording import number

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, YELLOW, SKY = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
)  # fmt: skip
BLACK, GREY = "#222222", "#8a8a8a"
_COLOURS = (BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, BLACK, GREY)
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
WIDTH = 7.2  # inches: the text width of a two-column paper
_LARGEST = 1e150  # Matplotlib's axes overflow not far above
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SETTINGS: Any = {
    "text.parse_math": False,  # a site may be named $x$
    "text.usetex": False,
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # spares measuring each axis again, to see what is in a title's way
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 2.6,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this. It also serves as a decorator."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panels(rows: int, columns: int, height: float = 2.6, **shared: Any) -> tuple[Figure, Any]:
    """A figure and its axes, (rows, columns). `height` is of one row."""
    figure = Figure((WIDTH, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def share(figure: Figure) -> float:
    """Of the full width."""
    return figure.get_figwidth() / WIDTH


def pen(index: int) -> dict[str, Any]:
    """Lines differ in dashes too, for print in grey."""
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def drawable(values: Any) -> Floats:
    array = np.asarray(values, np.float64)
    return np.where(np.abs(array) < _LARGEST, array, np.nan)


def line(axes: Axes, x: Any, y: Any, band: Any = None, **look: Any) -> None:
    y = drawable(y)
    if np.count_nonzero(~np.isnan(y)) == 1:
        look.setdefault("marker", "o")
    colour = axes.plot(x, y, **look)[0].get_color()
    if band is not None:
        low, high = map(drawable, band)
        axes.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)


def fit_scale(*shared: Axes, ceiling: float = math.inf, log: bool = False) -> None:
    """A log scale where the lines span decades, and a linear one otherwise. Bands do not count."""
    drawn = [np.asarray(one.get_ydata(), float) for axes in shared for one in axes.get_lines()]
    values = np.concatenate([np.zeros(0), *drawn])
    values = values[np.isfinite(values) & (values != 0)]
    sizes = np.abs(values)
    wide = len(values) > 0 and (log or sizes.max() > 20 * np.quantile(sizes, 0.05))
    for axes in shared:
        axes.yaxis.set_major_formatter(tick)
        if wide and values.min() > 0:
            low, high = max(values.min(), 1e-3 * np.quantile(values, 0.02)), values.max()
            high = min(high, max(ceiling, 10 * low))
            for one in axes.get_lines():  # a zero would show as a fall off the panel
                y = np.asarray(one.get_ydata(), float)
                one.set_ydata(np.where(y > 0, y, np.nan))
            slack = 1.02 * (high / low) ** 0.04
            log_scale(axes, "y", (low / slack, high * slack))
        elif wide and sizes.max() > 1e3 * np.median(sizes):
            axes.set_yscale("symlog", linthresh=10.0 ** np.ceil(np.log10(np.median(sizes))))
            axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
            axes.yaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(tick)


def log_scale(axes: Axes, which: str, limits: tuple[float, float] | None = None) -> None:
    getattr(axes, f"set_{which}scale")("log")
    low, high = getattr(axes, f"set_{which}lim")(limits or getattr(axes, f"get_{which}lim")())
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1,) if high > 60 * low else (1, 2, 5), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(tick if 1e-4 < low < high < 1e5 else _power)


def legend_inside(axes: Axes) -> None:
    """At the top left of a panel with a log scale, which grows to leave room for it."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * (high / low) ** 0.3)
    axes.legend(loc="upper left", borderaxespad=0.1, labelspacing=0.25)


def count_along(axes: Axes, label: str = "round t") -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(tick)


def tick(value: float, _: object) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return f"{value:,.6g}".replace("-", "−")
    return _power(value, _)


def plain_tick(value: float, _: object) -> str:
    """With all its digits. Matplotlib would put a factor or an offset where the title stands."""
    return f"{value:,.12g}".replace("-", "−")


def _power(value: float, _: object) -> str:
    mantissa, exponent = f"{value:.3e}".split("e")
    factor = {1.0: "", -1.0: "−"}.get(float(mantissa), f"{number(float(mantissa))}×")
    return f"{factor}10{str(int(exponent)).translate(_RAISED)}"


def legend_below(figure: Figure, axes: Sequence[Axes] | None = None) -> None:
    """One legend for all the panels. The figure grows to hold it."""
    entries: dict[str, Any] = {}
    for one in axes or figure.axes:
        for handle, label in zip(*one.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries:
        columns = max(1, min(len(entries), 120 // (max(map(len, entries)) + 9)))
        rows = -(-len(entries) // columns)
        figure.set_figheight(figure.get_figheight() + 0.16 * rows + 0.1)
        handles, columns = list(entries.values()), -(-len(entries) // rows)
        figure.legend(handles, list(entries), loc="outside lower center", ncols=columns)


@styled()
def save(figure: Figure, path: Path | None, *, for_print: bool = False) -> bytes:
    """The PNG. It is written to `path`, and for print a PDF beside it. Both repeat exactly."""
    png = io.BytesIO()
    figure.set_dpi(dpi := 200 if for_print else 160)
    if layout := figure.get_layout_engine():  # `savefig` would draw twice to do this
        FigureCanvasAgg(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=dpi)
    if path:
        path.write_bytes(png.getvalue())
    if path and for_print:
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
    return png.getvalue()
