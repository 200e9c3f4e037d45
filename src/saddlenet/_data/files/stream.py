"""A table as a stream.

Its usable rows are encoded once into a `Spool` on disk, from which a `TableStream` reads any
rounds. A `TableDescription` holds what is known of the table beside its samples.
"""

import copy
import dataclasses
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.storage import Header
from saddlenet._base.types import Array, Floats, Ints
from saddlenet._data.files.census import Census
from saddlenet._data.files.database import ArrayFile
from saddlenet._data.files.manifest import Manifest
from saddlenet._data.files.sources import TableSource
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Features, Schema
from saddlenet._data.rules.times import TimeRules
from saddlenet._losses import Objective, as_loss
from saddlenet._streams.base import CHUNK_NUMBERS, Description, Stream
from saddlenet._streams.chunk import Chunk

ORIGIN = np.dtype([("instant", "f8"), ("y", "f8"), ("row", "i8"), ("file", "i4")])


class Spool:
    """The usable rows, in the stream's order."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.rounds, self.agents = ArrayFile(np.int64), ArrayFile(np.int32)
        self.targets, self.origins = ArrayFile(np.float64), ArrayFile(ORIGIN)
        self._values = ArrayFile(np.float64, () if schema.sparse else (schema.dimension,))
        self._indices, self._row_starts = ArrayFile(np.int32), ArrayFile(np.int64)
        self._row_starts.append(np.zeros(1))
        self.largest_target = 0.0

    def append(self, places: dict[str, Array], features: Features) -> None:
        """`places` are the rows' columns: those of ORIGIN, `round` and `agent`."""
        targets = self._schema.scaled_target(places["y"])
        self.largest_target = max(self.largest_target, float(np.abs(targets).max()))
        origins = np.empty(len(targets), ORIGIN)
        for name in ORIGIN.names or ():
            origins[name] = places[name]
        self.rounds.append(places["round"])
        self.agents.append(places["agent"])
        self.targets.append(targets)
        self.origins.append(origins)
        if not isinstance(features, np.ndarray):
            self._row_starts.append(features.indptr[1:].astype(np.int64) + len(self._values))
            self._indices.append(features.indices)
            features = features.data
        self._values.append(features)

    def first_row(self, round_: int) -> int:
        """The first row of that round, or of a later one."""
        return bisect_left(self.rounds, round_)

    def row_after(self, row: int, numbers: int) -> int:
        """Where a span from `row` ends if it is to hold about that many numbers."""
        if self._schema.sparse:
            return bisect_right(self._row_starts, self._row_starts[row] + numbers) - 1
        return row + numbers // self._schema.dimension

    def features(self, start: int, stop: int) -> Features:
        if not self._schema.sparse:
            return self._values.read(start, stop)
        from scipy.sparse import csr_array

        starts = self._row_starts.read(start, stop + 1)
        span = int(starts[0]), int(starts[-1])
        parts = self._values.read(*span), self._indices.read(*span), starts - starts[0]
        return csr_array(parts, shape=(stop - start, self._schema.dimension))


class TableDescription(Description):
    """For those who see the table only as a stream."""

    def __init__(self, manifest: Manifest, census: Census, clock: Callable[[], Clock]) -> None:
        self._manifest, self._census, self._clock = manifest, census, clock
        self.schema, self.options = manifest.schema, manifest.options

    @property
    def skipped(self) -> Mapping[str, int]:
        return self._census.skipped

    @property
    def filled(self) -> Mapping[str, int]:
        return self._census.filled

    @property
    def flattery(self) -> str:
        lagged = [feature for feature in self._manifest.schema.features if feature.lagged]
        spans = [length.micros for feature in lagged if (length := feature.span_length)]
        step = self._clock().length.micros if spans else 1.0
        lags = [*(f.lag for f in lagged if f.lag), *(round(span / step) for span in spans)]
        if (steps := min(lags, default=1)) <= 1:
            return ""
        return (
            f"The shortest lag is {steps:,} steps, but each row is predicted by a model that has "
            f"learned the targets up to one step before it. So these scores flatter a forecast "
            f"{steps:,} steps ahead, and cannot rank methods for one. For that, use saddlenet "
            f"forecast --ahead {steps}."
        )

    def site_rows(self) -> dict[str, Header]:
        counts = self._census.sites.items()
        return {site: {"rows_used": n.used, "skipped": n.skipped} for site, n in counts}

    def stored(self) -> Header:
        return self._manifest.to_json(list(self._census.sites))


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
        classes = self.schema.classes
        self.loss = as_loss("softmax" if classes.names else "logistic") if classes else None
        self.scale = 1.0 if classes else max(1.0, spool.largest_target)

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
        targets = self._as_numbered(targets)
        starts = np.zeros((stop - start) * len(agents) + 1, np.int64)
        np.cumsum(np.bincount(slots, minlength=len(starts) - 1), out=starts[1:])
        return Chunk(start, len(agents), starts, features, targets)

    def _as_numbered(self, targets: Floats) -> Floats:
        """The spool may hold two classes as −1 and +1."""
        classes = self.schema.classes
        return np.maximum(targets, 0.0) if classes and classes.names else targets

    def numbered(self) -> tuple[Stream, int]:
        if not (classes := self.schema.classes):
            return super().numbered()
        stream, named = copy.copy(self), dataclasses.replace(classes, names=classes.labels)
        stream.schema = dataclasses.replace(self.schema, classes=named)
        stream._manifest = dataclasses.replace(self._manifest, schema=stream.schema)
        stream.loss = as_loss("softmax")
        return stream, len(named.names)

    def require_classes(self, loss: Objective) -> None:
        if (classes := self.schema.classes) and classes.names:
            raise InputError(
                f"The {loss.name} loss needs two classes, but column {self.schema.target.name!r} "
                f"has {len(classes.names)}: {listed(classes.names)}. Use the softmax loss, or name "
                "one with --positive or --negative, to set it against the rest."
            )
        super().require_classes(loss)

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

    def logged_rows(self, sites: Sequence[str], rounds: int) -> Iterator[dict[str, Array]]:
        start, spool, schema = 0, self._spool, self.schema
        sources = [given.source for given in self._manifest.inputs]
        files = np.array([source.path and Path(source.name).name for source in sources], object)
        names, phases = np.array(self.sites, object), np.array(["scored", "warm-up"], object)
        while True:
            numbers = CHUNK_NUMBERS if self.sparse else _LOG_ROWS * self.dimension
            stop = min(rounds, self._round_after(start, numbers))
            first, last = spool.first_row(start), spool.first_row(stop)
            slots, rows = self._slots(first, last, 0, range(self.agents))
            origins = spool.origins.read(first, last)[slice(None) if rows is None else rows]
            round_, agent = np.divmod(slots, self.agents)
            columns, y = {"site": names[agent]}, self._as_numbered(origins["y"])
            if self.options.time:
                instants, places = np.unique(origins["instant"], return_inverse=True)
                columns["time"] = np.array(self.times.spell(instants), object)[places]
            yield columns | {
                "round": round_ + 1,
                "file": np.where(origins["row"] > 0, files[origins["file"]], None),
                "row": origins["row"],
                "target": schema.classes.label(y) if schema.classes else y,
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
