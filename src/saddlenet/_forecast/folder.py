"""A forecast's folder: the record that it is made from, and checkpoints that spare it work.

The record, in `readings/`, is the request, the network and every reading. It alone counts. A
checkpoint is a cache: it names the problem and the rows that led to it by a digest, and is used
only while they still have that digest. So a correction, a late row, a new site or a new release
needs no rule of its own. The forecast goes on from the last checkpoint that still fits.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base import VERSION
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format, typed
from saddlenet._base.storage import Arrays, prefixed, under
from saddlenet._data.files.store import Catalogue, ReadingStore
from saddlenet._data.rules.schema import plain
from saddlenet._forecast.migration import Past, upgrade
from saddlenet._forecast.problem import (
    LINKS,
    ForecastProblem,
    ReadingGrid,
    Request,
    Settings,
    pose_forecast,
)
from saddlenet._networks import Network
from saddlenet._runs.folder import CHECKPOINT, EARLIER, READINGS, RECORD, Folder

FORMAT = Format("forecast", {2: []})  # of a checkpoint. Version 1 was all that a folder had
RECORD_FORMAT = Format("forecast record")
SMALL_BYTES = 2**21  # checkpoints of this size in all are always kept
BYTES_A_FORECAST = 32  # and larger ones if they spare enough: about what its log takes anyway
LONG_RUN = 2e7  # forecasts, or about a minute. The last checkpoint is then kept at any size


def holds_forecast(path: Path) -> bool:
    return (path / READINGS / RECORD).is_file() or FORMAT.peek(path / CHECKPOINT) is not None


@dataclass
class ForecastRecord:
    request: Request
    problem: ForecastProblem
    grid: ReadingGrid
    past: Past | None = None  # what an earlier release forecast

    @classmethod
    def begin(cls, source: Any, keywords: Mapping[str, Any]) -> "ForecastRecord":
        request = Request().with_keywords(keywords)
        return cls(request, *pose_forecast(source, request, ReadingStore()))

    @classmethod
    def reopen(cls, folder: Path, new: Any, keywords: Mapping[str, Any]) -> "ForecastRecord":
        """With the `new` files or frames, and whatever its own files hold by now."""
        if (path := folder / READINGS / RECORD).is_file():
            header, arrays = RECORD_FORMAT.load(path)
            request = typed(header["request"], Request, path)
            settings = typed(header["settings"], Settings, path)
            store = ReadingStore(typed(header["catalogue"], Catalogue, path), path.parent)
            past = Past.reopen(header["past"], arrays, path.parent)
        else:
            header, arrays = FORMAT.load(folder / CHECKPOINT)
            request, settings, store, past = upgrade(header, arrays, folder)
        changed = request.resumed_with(keywords)
        given = {name for name, value in keywords.items() if value is not None}
        anew = given.intersection(LINKS) or (changed.links and changed.seed != request.seed)
        network = None if anew else Network.from_arrays(under("network", arrays))
        earlier = None if "public_sample" in given else settings
        problem, grid = pose_forecast(new, changed, store, network, earlier)
        return cls(changed, problem, grid, past and past.beside(problem, grid.rounds))

    def save(self, folder: Path) -> None:
        (home := folder / READINGS).mkdir(exist_ok=True)
        (store := self.grid.readings.store).save(home)
        past, arrays = self.past.save(home) if self.past else (None, {})
        header = {"request": self.request.stored(), "catalogue": plain(store.catalogue)}
        header |= {"settings": dataclasses.asdict(self.problem.settings), "past": past}
        arrays |= prefixed("network", self.problem.network.to_arrays())
        RECORD_FORMAT.save(home / RECORD, header, arrays)
        store.prune(home)


def pauses_before(settled: int) -> list[int]:
    """Steps for checkpoints, ever further apart, so that a late row costs a few times its age."""
    return [settled + 1 - 4**k for k in range(2, 16) if 4**k <= settled]


class Checkpoints:
    """The last is `checkpoint.npz`, and earlier ones lie in a folder of their own."""

    def __init__(self, record: ForecastRecord) -> None:
        self._grid, (header, arrays) = record.grid, record.problem.stored()
        self._width = record.grid.agents * len(record.problem.settings.outline.ahead)
        given = [VERSION, header, record.past and record.past.steps]
        self._digest = hashlib.sha256(json.dumps(given).encode())
        for array in arrays.values():
            self._digest.update(np.asarray(array).tobytes())
        self._digested = self.steps = 0  # `steps` are those of the last one that fits
        self._fitting: dict[Path, int] = {}

    def _key(self, steps: int) -> str:
        """Of the problem and its first rows. Ask in order of steps."""
        while (start := self._digested) < steps:
            self._digested = min(steps, start + 1 + 2**17 // self._grid.agents)
            rows = self._grid.read(start, self._digested)
            self._digest.update(np.column_stack([rows.targets, rows.features]).data)
        return self._digest.hexdigest()

    def _files(self, folder: Folder) -> list[Path]:
        return [*(folder.path / EARLIER).glob("[0-9]*.npz"), *folder.path.glob(CHECKPOINT)]

    def load(self, folder: Folder) -> Arrays:
        """The state of the last checkpoint that fits and is whole, or none."""
        headers = {path: FORMAT.peek(path) or {} for path in self._files(folder)}
        steps = {path: header["steps"] for path, header in headers.items() if "key" in header}
        digests = {0: self._digest.copy()}
        for path in sorted(steps, key=steps.__getitem__):
            if steps[path] <= self._grid.rounds and headers[path]["key"] == self._key(steps[path]):
                self._fitting[path], digests[steps[path]] = steps[path], self._digest.copy()
        state: Arrays = {}
        for path in reversed(list(self._fitting)):
            with suppress(InputError):
                state = under("state", folder.load_checkpoint(FORMAT, path)[1])
                self.steps = steps[path]
                break
            del self._fitting[path]
        self._digest, self._digested = digests[self.steps], self.steps
        return state

    def clear_stale(self, folder: Folder) -> None:
        for path in self._files(folder):
            if path not in self._fitting:
                path.unlink()
        folder.rewind()

    def save(self, folder: Folder, steps: int, state: Arrays) -> None:
        """Unless running those steps again is the better bargain."""
        last, spared = folder.path / CHECKPOINT, steps * self._width
        room = max(SMALL_BYTES, BYTES_A_FORECAST * spared)
        size = sum(np.asarray(array).nbytes for array in state.values())
        if steps > self.steps and (size <= room or spared >= LONG_RUN):
            if before := self._fitting.pop(last, 0):
                (folder.path / EARLIER).mkdir(exist_ok=True)
                os.replace(last, moved := folder.path / EARLIER / f"{before}.npz")
                self._fitting[moved] = before
            header = {"steps": steps, "key": self._key(steps)}
            folder.save_checkpoint(FORMAT, header, prefixed("state", state))
            self._fitting[last] = self.steps = steps
            self._thin(last, room // size - 1)
        elif not last.exists():
            FORMAT.save(last, {}, {})

    def _thin(self, last: Path, most: int) -> None:
        """Of the earlier ones, keep the oldest whose age is from 4 to 15 steps, 16 to 63, ..."""
        earlier = sorted(set(self._fitting) - {last}, key=self._fitting.__getitem__, reverse=True)
        ages = {path: max(self._grid.settled - self._fitting[path], 4) for path in earlier}
        kept = list({int(math.log2(age)) // 2: path for path, age in ages.items()}.values())
        for path in set(earlier) - set(kept[: max(most, 0)]):
            path.unlink()
            del self._fitting[path]
