"""Every reading that a forecast was ever given, at its own time, in blocks on disk.

A `ReadingStore` knows nothing of steps. Its rows are in order of time and site, in blocks that
never change: a late row makes a new block in place of an old one. New blocks wait in scratch files
until `save` writes them to a folder. Whoever then stores the `Catalogue` has made them count, so a
kill at any moment leaves the store as it was before or as it is after.
"""

import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import write_atomically
from saddlenet._base.types import Bools, Floats, Ints
from saddlenet._data.files.database import ArrayFile
from saddlenet._data.rules.cells import ValidRange
from saddlenet._data.rules.times import TimeRules

BLOCK_NUMBERS = 2**18
BLOCK_FILE = re.compile(r"(\.partial-)?[0-9a-f]{16}\.block")
_RESTATED = 0.75  # of the earlier rows, or of their counts: a file with so many is a new version


class TimedRows(NamedTuple):
    instants: Floats
    sites: Ints  # places in `Catalogue.sites`
    values: Floats  # (rows, columns), the target first, with NaN for an empty cell

    @classmethod
    def joined(cls, *parts: "TimedRows") -> "TimedRows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Any) -> "TimedRows":
        return TimedRows(self.instants[rows], self.sites[rows], self.values[rows])

    @property
    def read(self) -> Bools:
        """Which rows have a reading of the target."""
        return ~np.isnan(self.values[:, 0])

    @property
    def repeats(self) -> Bools:
        """Which rows have the site and time of the row before."""
        same = np.zeros(len(self.sites), np.bool_)
        same[1:] = (self.instants[1:] == self.instants[:-1]) & (self.sites[1:] == self.sites[:-1])
        return same


@dataclass(frozen=True)
class StoredBlock:
    """Whole times, from `first` to `last`."""

    first: float
    last: float
    rows: int
    name: str  # a digest of its numbers


@dataclass(frozen=True)
class FileRead:
    """A file as it was when it was last read, by which lines that were added since are told."""

    path: str
    site: str  # its rows' site, where no column names it
    size: int = 0
    sha256: str = ""
    lines: int = 0


@dataclass(kw_only=True)
class Catalogue:
    """All but the rows, as plain values."""

    columns: list[str] = field(default_factory=list)
    sites: list[str] = field(default_factory=list)  # as they came, or as a wide table has them
    site_columns: tuple[str, ...] = ()
    times: TimeRules = field(default_factory=TimeRules)
    valid: tuple[ValidRange, ...] = ()
    blocks: list[StoredBlock] = field(default_factory=list)
    files: list[FileRead] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # by reason
    corrections: int = 0


class ReadingStore:
    def __init__(self, catalogue: Catalogue | None = None, folder: Path | None = None) -> None:
        """`folder` is where the catalogue's blocks were saved."""
        self.catalogue, self._folder = catalogue or Catalogue(), folder
        self._scratch, self._unsaved = ArrayFile(np.float64), dict[str, slice]()
        self.lines: dict[float, str] = {}  # for messages: where the new rows' outermost times stand
        self.overlaps = Counter[str]()  # and how many times' rows "add to" or "repeat" earlier ones

    def places(self, names: Sequence[str]) -> Ints:
        """Those sites' places in the catalogue, which takes in the new ones."""
        sites = self.catalogue.sites = list(dict.fromkeys([*self.catalogue.sites, *names]))
        place = {name: i for i, name in enumerate(sites)}
        return np.array([place[name] for name in names], np.int64)

    def pages(self, low: float = -np.inf, high: float = np.inf) -> Iterator[TimedRows]:
        """The rows from the instant `low` to `high`."""
        for block in self.catalogue.blocks:
            if low <= block.last and block.first <= high:
                rows = self.load(block)
                first = np.searchsorted(rows.instants, low)
                yield rows.take(slice(first, np.searchsorted(rows.instants, high, "right")))

    def add(self, rows: TimedRows, inputs: Ints, several: bool, again: Bools | None = None) -> None:
        """Take in rows of whole times, in order of time, site and arrival.

        `inputs` number the files that they came from. With `several`, the rows of one file for one
        site and time are all kept, and together they replace an earlier file's or add to them.
        `again` marks the lines that were taken in before.
        """
        blocks, again = self.catalogue.blocks, inputs < 0 if again is None else again
        firsts = np.array([block.first for block in blocks[1:]])
        homes = np.searchsorted(firsts, rows.instants, "right")
        for home in np.unique(homes)[::-1]:  # from the last, so that the others keep their places
            new, old = rows.take(homes == home), [*map(self.load, blocks[home : home + 1])]
            both = TimedRows.joined(*old, new)
            stored = len(both.sites) - len(new.sites), 0
            origins, known = (np.pad(each[homes == home], stored) for each in (inputs + 1, again))
            if old and new.instants[0] <= old[0].instants[-1]:
                order = np.lexsort((both.sites, both.instants))
                both, origins, known = both.take(order), origins[order], known[order]
            if several:
                both, origins = self._with_additions(both, origins, known)
            if both.repeats.any():
                both, corrections = _latest_files(both, origins) if several else _latest_cells(both)
                self.catalogue.corrections += corrections
            blocks[home : home + 1] = self._as_blocks(both)

    def _with_additions(
        self, rows: TimedRows, origins: Ints, again: Bools
    ) -> tuple[TimedRows, Ints]:
        """A file that goes on with a log, as the evening's does, counts as one with the earlier.

        One that has most of the earlier rows, or as many, is left to replace them. One that has
        only their first or their last ones was given before, and is dropped.
        """
        keys: Ints = np.cumsum(~rows.repeats, dtype=np.int64)
        targets, standing = rows.values[:, 0], rows.read
        kept = np.ones_like(standing)
        for origin in np.unique(origins[rows.repeats & (origins != np.roll(origins, 1))]):
            sides = standing & (origins < origin), standing & (origins == origin)
            shared = np.intersect1d(*(keys[side] for side in sides))
            old, new = (np.flatnonzero(side & np.isin(keys, shared)) for side in sides)
            if not len(shared):
                continue
            first, last = (_alike(keys, targets, old, new, end) for end in ("left", "right"))
            as_many = np.equal(*(np.bincount(keys[side])[shared] for side in (old, new)))
            late, fresh = rows.instants > rows.instants[sides[1].argmax()], not again[new].any()
            again_later = first[late[new]].sum() >= _RESTATED * late[old].sum() > 0
            if len(new) < len(old) and fresh and (first.all() or last.all()):
                kept[new] = standing[new] = False
                self.overlaps["repeat"] += len(shared)
            elif fresh and again_later and last[~late[new]].all():
                # An export of the latest rows, which begins amid its first time's.
                kept[new], standing[new], standing[old] = late[new], late[new], ~late[old]
            elif max(first.sum() / len(old), as_many.mean()) >= _RESTATED:
                standing[old] = False
            else:
                origins[old], kept[new], standing[new] = origin, ~again[new], ~again[new]
                self.overlaps["add to"] += len(shared)
        return rows.take(kept), origins[kept]

    def _as_blocks(self, rows: TimedRows) -> Iterator[StoredBlock]:
        length = 1 + BLOCK_NUMBERS // (2 + rows.values.shape[1])
        cuts = np.unique(np.searchsorted(rows.instants, rows.instants[::length]))
        for start, stop in pairwise([*cuts.tolist(), len(rows.sites)]):
            part = rows.take(slice(start, stop))
            numbers = np.vstack([part.instants, part.sites, part.values.T]).astype("<f8").ravel()
            name, at = _digest(numbers.tobytes()), len(self._scratch)
            self._scratch.append(numbers)
            self._unsaved[name] = slice(at, len(self._scratch))
            yield StoredBlock(float(part.instants[0]), float(part.instants[-1]), stop - start, name)

    def load(self, block: StoredBlock) -> TimedRows:
        if span := self._unsaved.get(block.name):
            numbers = self._scratch.read(span.start, span.stop)
        else:
            assert self._folder
            path = self._folder / f"{block.name}.block"
            try:
                numbers = np.frombuffer(zlib.decompress(path.read_bytes()), "<f8")
            except (FileNotFoundError, zlib.error):
                raise InputError(
                    f"{path} holds some of the forecast's readings, and is missing or damaged. "
                    "Put back a copy of it, or forecast again from all the files."
                ) from None
        columns = numbers.reshape(-1, block.rows)
        return TimedRows(columns[0], columns[1].astype(np.int64), columns[2:].T)

    def save(self, folder: Path) -> None:
        """Write the blocks that the folder lacks: each one's columns in turn, compressed."""
        for block in self.catalogue.blocks:
            path = folder / f"{block.name}.block"
            if (span := self._unsaved.get(block.name)) and not path.exists():
                numbers = self._scratch.read(span.start, span.stop).astype("<f8")
                write_atomically(path, zlib.compress(numbers.tobytes(), 1))

    def prune(self, folder: Path) -> None:
        """Once the catalogue is stored, remove the blocks that it no longer names."""
        kept = {f"{block.name}.block" for block in self.catalogue.blocks}
        for path in folder.iterdir():
            if BLOCK_FILE.fullmatch(path.name) and path.name not in kept:
                path.unlink()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _alike(
    keys: Ints, targets: Floats, old: Ints, new: Ints, end: Literal["left", "right"]
) -> Bools:
    """Which `new` rows equal the `old` row in their place, counted from that end of their key."""
    ranks = np.arange(len(new)) - np.searchsorted(keys[new], keys[new], end)
    places = np.searchsorted(keys[old], keys[new], end) + ranks
    partners = old.take(places, mode="clip")
    found = (places >= 0) & (places < len(old)) & (keys[partners] == keys[new])
    return np.asarray(found & (targets[partners] == targets[new]))


def _latest_cells(rows: TimedRows) -> tuple[TimedRows, int]:
    """One row for each site and time, of the last cells that are not empty; and the corrections."""
    repeats, places = rows.repeats, np.arange(len(rows.sites))
    stands = ~np.isnan(rows.values) | ~repeats[:, None]
    sources = np.maximum.accumulate(np.where(stands, places[:, None], 0))
    values = np.take_along_axis(rows.values, sources, axis=0)
    changed = (np.abs(values[1:] - values[:-1]) > 0).any(axis=1) & repeats[1:]
    return rows._replace(values=values).take(~np.roll(repeats, -1)), int(changed.sum())


def _latest_files(rows: TimedRows, origins: Ints) -> tuple[TimedRows, int]:
    """For each site and time, the rows of the last file with a reading; and the corrections."""
    keys, read = np.cumsum(~rows.repeats) - 1, rows.read
    last, last_read = np.zeros((2, keys[-1] + 1), np.int64)
    np.maximum.at(last, keys, origins)
    np.maximum.at(last_read, keys[read], origins[read])
    kept = origins == np.where(read, last_read[keys], last[keys])
    targets, replaced = np.nan_to_num(rows.values[:, 0]), read & ~kept
    change = np.bincount(keys, targets * kept) - np.bincount(keys, targets * replaced)
    return rows.take(kept), int(np.count_nonzero(change[np.unique(keys[replaced])]))
