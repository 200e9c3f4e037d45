"""Opening a forecast's folder of version 1, which had a checkpoint and a log but no readings.

Its readings are gathered from the log's actual values, the checkpoint's last steps and its files,
and today's forecaster runs through them. The forecasts that it had made, and their scores, are
its `Past`, which stands in for that run's own up to the step where it had stopped.
"""

import copy
import dataclasses
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, warn
from saddlenet._base.formats import typed
from saddlenet._base.storage import Arrays, Header, replacing
from saddlenet._base.types import Floats
from saddlenet._data.files.store import Catalogue, ReadingStore, TimedRows
from saddlenet._data.files.taking import take_in
from saddlenet._data.files.timeline import Timeline, steps_at
from saddlenet._data.rules.cells import ValidRange
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import plain
from saddlenet._forecast.problem import ForecastProblem, Request, Settings
from saddlenet._runs.folder import PAST, PREDICTIONS, Folder
from saddlenet._tasks.forecasting.outline import Outline

LOGGED = ("forecast", "low", "high", "actual")  # for each step, site and horizon
# A site's totals were its forecasts' squared errors, how many readings their intervals held, those
# intervals' widths, their count, and then these methods' squared errors.
_COUNT, _OTHER_METHODS = 3, ("alone", "shared", "persistence", "seasonal")
_DEFAULT_ALGORITHM = "adaptive-saddle-point:news=0.02"
_PAGE_NUMBERS = 2**18


@dataclass(frozen=True)
class OldLog:
    clock: Clock
    sites: tuple[str, ...]
    ahead: tuple[int, ...]
    steps: int

    def read(self, path: Path, start: int, stop: int) -> Floats:
        """(steps, sites, horizons, LOGGED)."""
        shape = len(self.sites), len(self.ahead), len(LOGGED)
        size = int(np.prod(shape))
        values = np.fromfile(path, "<f8", (stop - start) * size, offset=8 * start * size)
        return values.reshape(-1, *shape)

    def pages(self, path: Path, start: int = 0) -> Iterator[tuple[int, Floats]]:
        length = 1 + _PAGE_NUMBERS // (len(self.sites) * len(self.ahead))
        for first in range(start, self.steps, length):
            yield first, self.read(path, first, min(first + length, self.steps))


@dataclass
class Past:
    log: OldLog
    path: Path
    totals: Floats  # (sites, horizons, 8), of the old log's sites
    problem: ForecastProblem | None = None  # today's
    steps: int = 0  # of today's clock, for which it stands in

    @classmethod
    def reopen(cls, stored: Header | None, arrays: Arrays, home: Path) -> "Past | None":
        return cls(typed(stored, OldLog, home), home / PAST, arrays["past"]) if stored else None

    def save(self, home: Path) -> tuple[Header, Arrays]:
        """The old log moves out of the way of the new."""
        if self.path != home / PAST:
            with replacing(home / PAST) as partial:
                partial.touch()
                if self.log.steps:
                    shutil.copyfile(self.path, partial)
            self.path = home / PAST
        return plain(self.log), {"past": self.totals}

    def beside(self, problem: ForecastProblem, steps: int) -> "Past":
        """With other horizons or another step, it stands in for nothing."""
        clock, old = problem.settings.clock, self.log.clock
        same = (clock.length, problem.settings.outline.ahead) == (old.length, self.log.ahead)
        done = int(clock.round_at(old.instant_at(float(self.log.steps)))) if same else 0
        return dataclasses.replace(self, problem=problem, steps=min(done, steps))

    def _placed(self, values: Floats, blank: float) -> Floats:
        """From the old sites to today's, along the first axis."""
        assert self.problem
        place = {name: i for i, name in enumerate(self.log.sites)}
        padded = np.concatenate([values, np.full_like(values[:1], blank)])
        return padded[[place.get(name, -1) for name in self.problem.network.names]]

    def site_totals(self) -> Floats:
        return self._placed(self.totals, 0.0)

    def over(self, logged: Floats, start: int, columns: Sequence[str]) -> Floats:
        """Today's log from step `start`, (steps, sites, horizons, columns), with its own values."""
        assert self.problem
        if (stop := min(start + len(logged), self.steps)) <= start:
            return logged
        instants = self.problem.settings.clock.instant_at(np.arange(start, stop) + 1.0)
        steps = self.log.clock.round_at(instants).astype(np.int64) - 1
        held = np.flatnonzero((steps >= 0) & (steps < self.log.steps))
        values = logged.copy()
        values[: stop - start] = np.nan
        if len(held):
            first, last = steps[held[[0, -1]]]
            old = self.log.read(self.path, first, last + 1)[steps[held] - first]
            old = self._placed(old.swapaxes(0, 1), np.nan).swapaxes(0, 1)
            for place, name in enumerate(LOGGED):
                values[held, ..., columns.index(name)] = old[..., place]
        actual = ..., columns.index("actual")  # a reading may have been corrected since
        np.copyto(values[actual], logged[actual], where=~np.isnan(logged[actual]))
        return values


def upgrade(
    header: Header, arrays: Arrays, folder: Path
) -> tuple[Request, Settings, ReadingStore, Past]:
    """From a checkpoint of version 1."""
    if "settings" not in header:
        raise InputError(
            f"{folder} has lost its record of the readings. Put back a copy of the whole folder, "
            "or forecast again from all the files."
        )
    Folder(folder).require_predictions(*header["predictions"])
    old = dict(header["settings"])
    files = [path for path in old.pop("files") if Path(path).is_file()]
    settings = typed(old, Settings, "The checkpoint's settings")
    outline, clock, path = settings.outline, settings.clock, folder / PREDICTIONS
    sites, ahead = tuple(arrays["network.names"].tolist()), outline.ahead
    size = path.stat().st_size if path.exists() else 0
    logged = min(size // (32 * len(sites) * len(ahead)), arrays["tail.last_read"].max() + 1)
    log, request = OldLog(clock, sites, ahead, int(logged)), _request(settings, header["algorithm"])
    store = _from_files(files, request, settings)
    for first, values in log.pages(path):
        _add_held(store, log, first, values[:, :, 0, LOGGED.index("actual"), None])
    _add_held(store, log, int(arrays["tail.first"]), arrays["tail.values"])
    low, high = Timeline(store).span()
    try:
        Timeline(store, low, high).clock(request.options.every)
    except InputError:  # it had taken such rows, each for its nearest step
        request = request.with_keywords({"every": clock.every})
    totals = _totals(log, path, header["steps"], arrays)
    log = dataclasses.replace(log, steps=min(log.steps, int(clock.round_at(high))))
    return request, settings, store, Past(log, path, totals)


def _request(settings: Settings, algorithm: str) -> Request:
    """What was picked by default is left to today's defaults."""
    outline = settings.outline
    usual = Outline.pick(outline.step_seconds, outline.ahead)
    keywords: dict[str, Any] = {
        name: getattr(outline, name)
        for name in ("seasons", "calendar", "lags", "interval", "share_readings", "known")
        if getattr(outline, name) != getattr(usual, name)
    }
    keywords |= {"ahead": outline.ahead, "faults": settings.faults, "compress": settings.compress}
    keywords |= {"seed": settings.seed, "privacy": next((m.spec for m in settings.privacy), None)}
    keywords["algorithm"] = None if algorithm == _DEFAULT_ALGORITHM else algorithm
    table = settings.table | {"date_format": None, "time_parts": ()}  # the store remembers those
    return Request(table, links={}).with_keywords(keywords)


def _from_files(files: list[str], request: Request, settings: Settings) -> ReadingStore:
    columns = [settings.target, *settings.outline.features, *settings.outline.known]
    valid = map(ValidRange.parse, settings.table["valid"])
    ranges = tuple(dataclasses.replace(v, column=v.column or settings.target) for v in valid)
    blank = Catalogue(columns=columns, times=settings.clock.rules, valid=ranges)
    try:
        take_in(store := ReadingStore(copy.deepcopy(blank)), files, request.options, request.known)
    except InputError as error:
        warn(f"Going on from the readings in the folder alone, without its files. {error}")
        return ReadingStore(blank)
    return store


def _add_held(store: ReadingStore, log: OldLog, first: int, values: Floats) -> None:
    """The old steps' values (steps, sites, columns), but for those that the store has rows for."""
    instants = log.clock.instant_at(first + np.arange(len(values) + 2.0))  # and one on each side
    held = np.asarray(~np.isnan(values).all(axis=2))
    used = np.flatnonzero(held.any(axis=0))  # the other nodes only relayed
    places = store.places([log.sites[node] for node in used])
    nodes = np.full(len(store.catalogue.sites), -1)
    nodes[places] = used
    for rows in store.pages(instants[0], instants[-1]):
        steps = steps_at(log.clock, rows.instants) - first
        inside = (steps >= 0) & (steps < len(values)) & (nodes[rows.sites] >= 0)
        cells = steps[inside], nodes[rows.sites[inside]]
        later = rows.read[inside] | np.isnan(values[cells][:, 0])
        held[cells[0][later], cells[1][later]] = False
    order = np.argsort(places)
    steps, owners = np.nonzero(held[:, used[order]])
    numbers = np.full((len(steps), len(store.catalogue.columns)), np.nan)
    numbers[:, : values.shape[2]] = values[steps, used[order][owners]]
    rows = TimedRows(instants[steps + 1], places[order][owners], numbers)
    store.add(rows, np.zeros_like(steps), several=False)


def _totals(log: OldLog, path: Path, checkpoint: int, arrays: Arrays) -> Floats:
    """The checkpoint's, brought up to the log's end.

    The log has no other method's forecasts. Those are scored by the summary, or else in proportion.
    """
    names = (f"state.sites.ahead{h}.totals" for h in log.ahead)
    totals = np.stack([arrays[name] for name in names], axis=1)
    before = np.maximum(totals[..., _COUNT], 1.0)
    for _, values in log.pages(path, checkpoint):
        forecast, low, high, actual = np.moveaxis(values, -1, 0)
        parts = (forecast - actual) ** 2, (low <= actual) & (actual <= high), high - low, 1.0
        scored = ~np.isnan(forecast + actual)
        for place, part in enumerate(parts):
            totals[..., place] += np.where(scored, part, 0.0).sum(axis=0)
    others, counts = totals[..., _COUNT + 1 :], totals[..., _COUNT]
    others *= (counts / before)[..., None]
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads(path.with_name("summary.json").read_text(encoding="utf-8"))
        by_site = [(summary["sites"].get(name), [i]) for i, name in enumerate(log.sites)]
        for scores, rows in [(summary, list(range(len(log.sites)))), *by_site]:
            for k, h in enumerate(log.ahead if scores else ()):
                score = scores["ahead"][str(h)]
                if 0 < score["forecasts"] == counts[rows, k].sum():
                    stated = np.square([score["rmse"][method] for method in _OTHER_METHODS])
                    found = np.maximum(others[rows, k].sum(axis=0), 1e-300)
                    others[rows, k] *= stated * score["forecasts"] / found
    return totals
