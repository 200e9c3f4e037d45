"""What a wild value is, for every runtime. A wild value is missing, and is counted.

Each is judged against the range of its site's earlier values in that column, so no row depends on
a later one. Two kinds are wild:

- a logger's code, such as −999, 999999 or 3.4e38, that lies far outside the range;
- a spike that dwarfs a steady column, until a second value of its size shows that it is real.

Anything else is a reading: a jump in level, or a large order after months of zeros.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._data.rules.cells import ValidRange

Bounds = tuple[float | None, float | None]  # of a column's valid readings; None is an open end

BEYOND = 10.0  # a spike is this many times its column's size away, and ten times as many widths
STEADY_AFTER = 20  # values
UNSTEADY_ROOM = 1e5  # times the room, for a young column and for counts and intermittent demand
STUCK_UNTIL = 30  # equal spikes in a row. A stuck sensor repeats itself, but so does a setting
VAST = 1e20  # past this, a value that dwarfs its column is never a reading
UNSQUARABLE = 1e150

_NINES = [
    float("9" * whole + "." + "9" * part) for whole in range(2, 16) for part in range(4)
]  # 99, 99.9, ... 999.99, ...
_REPEATS = [float(digit * count) for digit in "78" for count in range(4, 10)]
_INTEGER_LIMITS = [2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)]
_TENTHS = [3276.7, 3276.8, 6553.5]  # the same limits, from a logger that counts in tenths
_FILL_VALUES = [3.4e38, 3.403e38, 3.40282e38, 3.4028235e38, 9.96921e36, 9.9e37, 1e20, 1e30, 1e38]
_CODES = np.array(sorted([*_NINES, *_REPEATS, *_INTEGER_LIMITS, *_TENTHS, *_FILL_VALUES]))
_SURE_FROM = 9999.0  # a smaller positive code may well be a price, a pressure or an order
_READING, _DOUBTFUL, _SURE = range(3)


class Ranges(NamedTuple):
    """Each is (sites, columns), and is about the values that were accepted."""

    low: Floats
    high: Floats
    accepted: Floats
    zeros: Floats
    fractions: Floats  # how many were no whole number
    spike: Floats  # the last one that was set aside
    repeats: Floats  # of that spike, in a row
    wild: Floats  # how many were set aside


class Screen:
    def __init__(
        self, sites: int, columns: int, bounds: Sequence[Bounds] = (), beyond: float = BEYOND
    ) -> None:
        """A stated end of a column's `bounds` vouches for all values up to it.

        With `beyond` infinite, nothing is wild.
        """
        self._ranges = Ranges(*np.zeros((len(Ranges._fields), sites, columns)))
        self._bounds = np.full((columns, 2), np.nan)
        self._bounds[: len(bounds)] = np.array(bounds, float).reshape(-1, 2)
        self._beyond = float(beyond)

    @property
    def counts(self) -> Floats:
        """(sites, columns): how many values were wild."""
        return self._ranges.wild

    def clean(self, values: Floats, sites: Ints) -> Floats:
        """A copy of the rows (n, columns) with NaN for what is wild. They come in order of time."""
        cleaned = np.array(values, np.float64, order="C")
        if self._beyond < math.inf:
            owners = np.array(sites, np.int64)
            _compiled(_clean)(tuple(self._ranges), self._bounds, self._beyond, cleaned, owners)
        return cleaned

    def preview(self, values: Floats, sites: Ints) -> None:
        """Take the ranges from a warm-up, so that its first rows can be judged too."""
        counts = self.counts.copy()
        self.clean(np.where(_kinds(values) == _READING, values, np.nan), sites)
        self.counts[:] = counts
        self._ranges.spike[:] = self._ranges.repeats[:] = 0.0

    def snapshot(self) -> Arrays:
        """Arrays with a row for each site. They are restored in place."""
        return self._ranges._asdict()


def bounds_of(columns: Sequence[str], valid: Sequence[ValidRange]) -> list[Bounds]:
    """For each column, the widest ends that `--valid` states."""

    def widest(name: str) -> Bounds:
        own = [each for each in valid if each.column == name]
        lows = [each.low for each in own if each.low is not None]
        highs = [each.high for each in own if each.high is not None]
        return min(lows, default=None), max(highs, default=None)

    return [widest(name) for name in columns]


def without_codes(values: Floats, bounds: Sequence[Bounds] = ()) -> Floats:
    """The rows (n, columns) with NaN for the surest codes. Each value is judged by itself.

    This is for private samples, in which one reading must not decide the fate of others.
    """
    ends = np.full((values.shape[1], 2), np.nan)
    ends[: len(bounds)] = np.array(bounds, float).reshape(-1, 2)
    vouched = np.where(values < 0, values >= ends[:, 0], values <= ends[:, 1])
    return np.where((_kinds(values) == _SURE) & ~vouched, np.nan, values)


def _compiled(function: Callable[..., None]) -> Any:
    """Numba is imported only now, since every command's flags come from the table reader."""
    from saddlenet._kernels.compiler.cache import compiled

    return compiled(function)


def _kinds(values: Floats) -> NDArray[np.int8]:
    kinds = np.empty(values.size, np.int8)
    _compiled(_classify)(np.array(values, np.float64).ravel(), kinds)
    return kinds.reshape(values.shape)


def _classify(values: Floats, kinds: NDArray[np.int8]) -> None:
    for k in range(len(values)):
        kinds[k] = _kind(values[k])


def _kind(value: float) -> int:
    """Whether it is written as a code is, to the digits that single precision keeps."""
    size = abs(value)
    if size >= UNSQUARABLE:
        return _SURE
    if not size >= _CODES[0] or value == 99.0:
        return _READING
    for code in _CODES:
        if abs(size - code) <= 6e-8 * code and (size == code or np.float32(code) == size):
            return _SURE if value < 0.0 or size >= _SURE_FROM else _DOUBTFUL
        if size < code:
            break
    return _SURE if 3.4e38 <= size <= 3.403e38 else _READING


def _clean(
    arrays: tuple[Floats, ...], bounds: Floats, beyond: float, values: Floats, sites: Ints
) -> None:
    seen = Ranges(*arrays)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, at = values[row, column], (sites[row], column)
            if math.isnan(value):
                continue
            first = seen.accepted[at] == 0.0
            if first or not seen.low[at] <= value <= seen.high[at]:
                below = value < (0.0 if first else seen.low[at])
                vouched = value >= bounds[column, 0] if below else value <= bounds[column, 1]
                kind = _READING if vouched else _kind(value)
                if not vouched and (
                    _is_far_code(seen, at, value, kind) or _is_spike(seen, at, value, beyond)
                ):
                    values[row, column] = math.nan
                    seen.wild[at] += 1.0
                    continue
                if kind != _READING and seen.low[at] == seen.high[at] == 0.0:
                    continue  # there is nothing to judge it by, so it must not vouch for others
                seen.low[at] = value if first else min(seen.low[at], value)
                seen.high[at] = value if first else max(seen.high[at], value)
            seen.accepted[at] += 1.0
            seen.zeros[at] += value == 0.0
            seen.fractions[at] += value != np.floor(value)
            seen.repeats[at] = 0.0


def _is_far_code(seen: Ranges, at: tuple[int, int], value: float, kind: int) -> bool:
    low, high = seen.low[at], seen.high[at]
    size, distance = max(abs(low), abs(high)), max(value - high, low - value)
    if kind == _READING or (kind == _DOUBTFUL and size == 0.0):
        return False
    on_its_side = max(-low if value < 0.0 else high, 0.0)
    if abs(value) >= UNSQUARABLE or abs(value) > (3.0 if kind == _SURE else 10.0) * on_its_side:
        return True
    known = kind == _SURE or seen.accepted[at] >= STEADY_AFTER
    return bool(known and abs(value) >= 999.0 and distance > max(2.0 * (high - low), 0.5 * size))


def _is_spike(seen: Ranges, at: tuple[int, int], value: float, beyond: float) -> bool:
    low, high, count = seen.low[at], seen.high[at], seen.accepted[at]
    size, distance = max(abs(low), abs(high)), max(value - high, low - value)
    if size == 0.0:
        return bool(count >= STEADY_AFTER and abs(value) >= VAST)
    lumpy = seen.fractions[at] == 0.0 or seen.zeros[at] >= 0.1 * count
    room = beyond * max(size, 10.0 * (high - low))
    if distance <= room * (UNSTEADY_ROOM if lumpy or count < STEADY_AFTER else 1.0):
        return False
    if abs(value) >= VAST:
        return True
    last = seen.spike[at]
    seen.spike[at], seen.repeats[at] = value, (seen.repeats[at] if value == last else 0.0) + 1.0
    if value == last:
        return bool(seen.repeats[at] < STUCK_UNTIL)
    return bool(abs(value - last) > 0.9 * max(abs(value), abs(last)))
