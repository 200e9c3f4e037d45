"""A table as a stream."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Ints
from saddlenet._data.files.census import Census
from saddlenet._data.files.description import TableDescription
from saddlenet._data.files.manifest import Manifest
from saddlenet._data.files.sources import TableSource
from saddlenet._data.files.spool import Spool
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.times import TimeRules
from saddlenet._losses import Logistic
from saddlenet._streams.base import CHUNK_NUMBERS, Stream
from saddlenet._streams.chunk import Chunk

_LOG_ROWS = 20_000
_TIMED_ROWS = 100_000


class TableStream(Stream):
    """Make one with `load_table` or `reopen_table`."""

    sites: Sequence[str]
    intercept = True

    def __init__(
        self,
        manifest: Manifest,
        spool: Spool,
        census: Census,
        times: TimeRules,
        sources: Sequence[TableSource],
    ) -> None:
        self.sources = [source.path or source.frame for source in sources]  # to read them again
        self._manifest, self._spool, self.times = manifest, spool, times
        self._whole = self.census = census
        self._agent_of: Ints | None = None  # for each of the spool's sites; −1 if it is left out
        self.options, self.schema = manifest.options, manifest.schema
        self.sites = list(census.sites)
        self.agents, self.rounds = len(self.sites), census.rounds
        self.dimension, self.sparse = self.schema.dimension, self.schema.sparse
        self.warmup, self.target_scale = self.schema.warmup, self.schema.target.scale
        self.loss = Logistic() if self.schema.labels else None
        self.scale = max(1.0, spool.largest_target)

    def __repr__(self) -> str:
        return (
            f"<table of {self.census.rows_used:,} rows: {self.agents:,} sites, "
            f"{self.rounds:,} rounds, {self.dimension - 1:,} features>"
        )

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        agents = range(self.agents) if agents is None else agents
        first, last = self._spool.first_row(start), self._spool.first_row(stop)
        slots, rows = self._slots(first, last, start, agents)
        features, targets = self._spool.features(first, last), self._spool.targets.read(first, last)
        if rows is not None:
            features, targets = features[rows], targets[rows]
        starts = np.zeros((stop - start) * len(agents) + 1, np.int64)
        np.cumsum(np.bincount(slots, minlength=len(starts) - 1), out=starts[1:])
        return Chunk(start, len(agents), starts, features, targets)

    def _slots(self, first: int, last: int, start: int, agents: range) -> tuple[Ints, Ints | None]:
        """A block's slots in a span of the spool, and their rows unless those are all of it."""
        owners = self._spool.agents.read(first, last)
        if self._agent_of is not None:
            owners = self._agent_of[owners]
        slots = (self._spool.rounds.read(first, last) - start) * len(agents) + (
            owners - agents.start
        )
        if self._agent_of is None and len(agents) == self.agents:
            return slots, None
        rows = np.flatnonzero((owners >= agents.start) & (owners < agents.stop))
        rows = rows[np.argsort(slots[rows], kind="stable")]
        return slots[rows], rows

    def chunk_stop(self, start: int) -> int:
        plays = self.agents * self.dimension
        return min(start + max(1, CHUNK_NUMBERS // plays), self._round_after(start, CHUNK_NUMBERS))

    def _round_after(self, start: int, numbers: int) -> int:
        spool = self._spool
        row = spool.row_after(spool.first_row(start), numbers)
        return max(start + 1, int(spool.rounds[row]) if row < len(spool.rounds) else self.rounds)

    def with_sites(self, names: Sequence[str]) -> "TableStream":
        """The same rounds for exactly these sites, in this order. A new name has no rows."""
        place = {name: i for i, name in enumerate(names)}
        if len(place) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise InputError(f"The site {twice!r} is named twice. Name each once.")
        stream = copy.copy(self)
        stream.sites, stream.agents = list(names), len(names)
        stream.census = self._whole.with_sites(names)
        if not stream.census.rows_used:
            raise InputError("None of the network's sites has a usable row. Check their names.")
        same = stream.sites == list(self._whole.sites)
        moved = [place.get(name, -1) for name in self._whole.sites]
        stream._agent_of = None if same else np.array(moved, np.int64)
        return stream

    @property
    def description(self) -> TableDescription:
        return TableDescription(self._manifest, self.census, self.clock)

    def logged_rows(self, sites: Sequence[str], rounds: int) -> Iterator[dict[str, Any]]:
        start, spool, schema = 0, self._spool, self.schema
        sources = [given.source for given in self._manifest.inputs]
        files = np.array([source.path and Path(source.name).name for source in sources], object)
        header_lines = np.array([source.typed for source in sources])
        names, phases = np.array(self.sites, object), np.array(["scored", "warm-up"], object)
        while True:
            numbers = CHUNK_NUMBERS if self.sparse else _LOG_ROWS * self.dimension
            stop = min(rounds, self._round_after(start, numbers))
            first, last = spool.first_row(start), spool.first_row(stop)
            slots, rows = self._slots(first, last, 0, range(self.agents))
            origins = spool.origins.read(first, last)[slice(None) if rows is None else rows]
            round_, agent = np.divmod(slots, self.agents)
            columns = {"site": names[agent]}
            if self.options.time:
                instants, places = np.unique(origins["instant"], return_inverse=True)
                columns["time"] = np.array(self.times.spell(instants), object)[places]
            yield columns | {
                "round": round_ + 1,
                "file": files[origins["file"]],
                "row": origins["line"] - header_lines[origins["file"]],
                "target": schema.prediction(origins["y"]) if schema.labels else origins["y"],
                "phase": phases[(round_ < schema.warmup).astype(int)],
            }
            if (start := stop) >= min(rounds, self.rounds):
                return

    def clock(self) -> Clock:
        """Rounds as long as the table's usual one, from its first time."""
        count = min(len(self._spool.rounds), _TIMED_ROWS)
        rounds, firsts = np.unique(self._spool.rounds.read(0, count), return_index=True)
        instants = self._spool.origins.read(0, count)["instant"][firsts]
        steps = np.sort(np.diff(instants) / np.diff(rounds))
        step = float(f"{steps[(len(steps) - 1) // 2]:.9g}") if len(steps) else 0.0
        start = float(instants[0] - rounds[0] * step)  # the first rounds may have no usable row
        return Clock.through(self.times, start, step, self.options.every)
