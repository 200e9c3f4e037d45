"""What a private forecast's shared models learn from: differences of a few real readings.

A smoother, a running scale or a filled gap would carry one reading into every later sample. So each
horizon's model has a finite *window* of its own, and a sample that lacks a reading is left out. A
reading is then in as many samples as a window has readings, which is what the noise allows for.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._data.files import TableOptions, load_readings
from saddlenet._data.rules.clock import Clock
from saddlenet._engine.program import Program
from saddlenet._privacy import Budget, public
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.outline import Outline

PHASES = 3, 2  # readings in the target's phase: for the first season, and for each other
_READINGS_AT_A_TIME = 2**16

Pair = tuple[int, int]  # one reading less another, each by its steps before the label
Window = tuple[Pair, ...]  # a sample's entries. The last is its target


def _differences(outline: Outline, h: int) -> list[Pair]:
    """With zeros and repeats, since a mechanism of 0.2 names them by their places here."""
    pairs: list[Pair] = []
    backs = [-(-h // season) * season for season in outline.seasons]
    for place, (season, back) in enumerate(zip(outline.seasons, backs, strict=True)):
        pairs += [(back + k * season, h) for k in range(PHASES[place > 0])]
        pairs += [(back + h, h), (0, 0)]
    pairs += [(back + h + 1, back + h) for back in backs[:1]]
    return pairs + [(lag - 1 + h, h) for lag in outline.lags]


def window_for(outline: Outline, h: int, steps: float = math.inf) -> Window:
    """The differences that reach back at most so many steps, or else the last change."""
    pairs = dict.fromkeys(p for p in _differences(outline, h) if p[0] != p[1] and max(p) <= steps)
    return (*(pairs or [(h + 1, h)]), (0, h))


def _feeds(windows: Sequence[Window]) -> tuple[int, ...]:
    return tuple(len(np.unique(window)) for window in windows)


class Windows:
    """Each site's latest readings, from which the windows' differences are taken."""

    def __init__(self, windows: Sequence[Window], sites: int) -> None:
        self._windows = [np.array(window) for window in windows]
        self.recent = np.full((sites, max(window.max() for window in self._windows)), np.nan)
        self._line = self.recent.T  # those readings, and then the rounds last taken

    def take(self, first: int, readings: Floats) -> list[Chunk]:
        """For each horizon, the samples whose labels are among these readings (rounds, sites).

        The readings must be raw: none may have been dropped or filled on the word of others.
        """
        self._line = np.concatenate([self.recent.T, readings])
        self.recent[:] = self._line[len(readings) :].T
        chunks = []
        for window in self._windows:
            z = self._entries(window).reshape(-1, len(window))
            whole = np.isfinite(z).all(axis=1)
            starts = np.append(0, np.cumsum(whole))
            chunks.append(Chunk(first, len(self.recent), starts, z[whole, :-1], z[whole, -1]))
        return chunks

    def _entries(self, window: Any) -> Floats:
        """(rounds, sites, entries), where the window counts back from each round last taken."""
        rounds = np.arange(self.recent.shape[1], len(self._line))[:, None]
        with np.errstate(all="ignore"):
            entries: Floats = self._line[rounds - window[:, 0]] - self._line[rounds - window[:, 1]]
        return entries.swapaxes(1, 2)


class PrivateSamples(Windows):
    """It also turns each shared model into a forecast, for the site's own mix to weigh."""

    def __init__(self, outline: Outline, mechanisms: Sequence[Mechanism], sites: int) -> None:
        self._ahead, windows = outline.ahead, []
        for h, mechanism in zip(outline.ahead, mechanisms, strict=False):
            used = itertools.compress(_differences(outline, h), mechanism.used)
            windows.append(mechanism.window or (*used, (0, h)))
        stated = [(m.size, (0, h), m.feeds) for h, m in zip(self._ahead, mechanisms, strict=False)]
        found = [(len(window), window[-1], _feeds(windows)) for window in windows]
        if len(mechanisms) != len(self._ahead) or stated != found:
            raise InputError("The privacy settings do not fit these forecasts. Put both back.")
        super().__init__(windows, sites)
        self.widths = tuple(mechanism.width for mechanism in mechanisms)

    def programs(self, program: Program) -> list[Program]:
        """Each horizon's, given one for any width."""
        return [dataclasses.replace(program, columns=width) for width in self.widths]

    def predict(self, k: int, models: Floats) -> Floats:
        """(rounds, sites): the k-th horizon's forecasts, made in the rounds last taken.

        They are NaN in a gap, and until a release has moved the model. A difference that lacks a
        reading counts as zero, so a new site need not wait for a whole window.
        """
        features = np.nan_to_num(self._entries(self._windows[k][:-1] - self._ahead[k]))
        with np.errstate(all="ignore"):
            forecasts = self._line[self.recent.shape[1] :] + (features * models).sum(axis=2)
        return np.where(models.any(axis=2) & np.isfinite(forecasts), forecasts, np.nan)

    def snapshot(self) -> Arrays:
        return {"recent": self.recent}


def mechanisms_for(
    outline: Outline, clock: Clock, budget: Budget, sample: Any, options: TableOptions
) -> tuple[Mechanism, ...]:
    """One for each horizon. Differences need no units, once each sample is over its own length."""
    if sample is None:
        windows = [window_for(outline, h) for h in outline.ahead]
        feeds = _feeds(windows)
        return tuple(
            Mechanism(budget.spec, "own length", feeds=feeds, entries=len(window), window=window)
            for window in windows
        )
    with public.reading_sample():
        windows, moments = _public_moments(outline, clock, sample, options)
    return tuple(
        dataclasses.replace(
            public.from_moments(budget, mean, count, "public sample"),
            feeds=_feeds(windows),
            window=window,
            divisor=math.sqrt(mean[-1, -1]),
        )
        for window, (mean, count) in zip(windows, moments, strict=True)
    )


def _public_moments(
    outline: Outline, clock: Clock, sample: Any, options: TableOptions
) -> tuple[list[Window], list[tuple[Floats, int]]]:
    """The windows, with the mean of zzᵀ over each one's public samples, and their number.

    A short sample can give no scale to the readings of a long season, so they are left out.
    """
    own = public.for_sample(sample, options, timed=True)
    readings = load_readings(sample, dataclasses.replace(own, features=()))
    if readings.clock.length != clock.length:
        raise InputError(
            f"Its steps are {readings.clock.every}, and the sites' are {clock.every}. Give a "
            "sample with the same steps, or --every."
        )
    windows = [window_for(outline, h, readings.steps / 2) for h in outline.ahead]
    if (least := 2 * max(int(np.max(window)) for window in windows)) > readings.steps:
        raise InputError(
            f"It has {readings.steps:,} steps, but --ahead {outline.ahead[-1]} needs {least:,}."
        )
    samples = Windows(windows, len(readings.sites))
    totals, counts = [np.zeros((len(window),) * 2) for window in windows], [0] * len(windows)
    length = 1 + _READINGS_AT_A_TIME // len(readings.sites)
    for start in range(0, readings.steps, length):
        targets = readings.read(start, min(start + length, readings.steps))[..., 0]
        for k, chunk in enumerate(samples.take(start, targets)):
            z = np.column_stack([chunk.features, chunk.targets])
            totals[k], counts[k] = totals[k] + z.T @ z, counts[k] + len(z)
    for h, total in zip(outline.ahead, totals, strict=True):
        if not 0 < total[-1, -1] < math.inf:
            raise InputError(
                f"It shows no change over {h} steps, with the earlier readings that a forecast "
                "uses. Give a sample that varies, and has fewer gaps."
            )
    return windows, [(total / count, count) for total, count in zip(totals, counts, strict=True)]
