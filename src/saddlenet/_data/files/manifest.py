"""What a run stores about its table, so that it can read the same rounds again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from saddlenet._base.formats import Format, typed
from saddlenet._base.storage import Arrays, Header
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.sources import RELEASE, TableSource
from saddlenet._data.rules.schema import Schema, plain


def _read_as_before(values: Header, _: Arrays) -> None:
    values["as_release_1"] = True
    zone = values["options"].get("timezone") or ""
    if meant := _ZONES_OF_RELEASE_1.get(zone.upper()):
        values["options"] = values["options"] | {"timezone": meant}


def _keep_the_release(values: Header, _: Arrays) -> None:
    values["release"] = 1 if values.pop("as_release_1", False) else 2
    site = values["options"].get("site")
    values["options"] = values["options"] | {"site": [site] if site else []}


_ZONES_OF_RELEASE_1 = {"AST": "America/Anchorage", "BST": "Asia/Dhaka", "CST": "America/Chicago"}
_ZONES_OF_RELEASE_1 |= {"IST": "Asia/Kolkata", "SST": "Pacific/Guadalcanal"}
FORMAT = Format("table", {2: [_read_as_before], 3: [_keep_the_release]})
_WHERE = "The run's record of its table"
_DAMAGED = f"{_WHERE} is damaged"


@dataclass(frozen=True)
class TableInput:
    """A file or a frame, and what is known of it from the last time that it was read."""

    path: str | None
    site: str  # its rows' site, where no column names it
    size: int = 0
    sha256: str = ""
    ends: tuple[int, ...] = ()  # its last line at each arrival
    frame: Any = None  # never stored

    @property
    def source(self) -> TableSource:
        return TableSource(Path(self.path) if self.path else None, self.frame)


@dataclass(frozen=True)
class Manifest:
    options: TableOptions
    schema: Schema
    inputs: tuple[TableInput, ...]
    rounds: int
    cutoffs: tuple[float | None, ...]  # for each later arrival, the moment up to which it is late
    # A run's rounds must stay as they were, so it reads by the rules of the release that began it.
    # Release 1 knew the parts of a time by their names only, took a repeated hour as its second,
    # counted every row in a lag, and made nothing of the types that a file declares. Releases 1
    # and 2 kept wild values, and let a private line's values decide whether it is a row.
    release: int = RELEASE

    def to_json(self, sites: Sequence[str]) -> Header:
        needs_frame = any(given.path is None for given in self.inputs)
        values = {"schema": self.schema.to_json(), "sites": sites, "needs_frame": needs_frame}
        return FORMAT.stamped(plain(vars(self) | values))

    @classmethod
    def from_json(cls, stored: Header) -> tuple["Manifest", list[str]]:
        """The manifest and its sites."""
        values = FORMAT.upgraded(stored, _WHERE)
        values.pop("needs_frame", None)
        sites = typed(values.pop("sites", None), list[str], _DAMAGED)
        schema = Schema.from_json(values.get("schema", {}))
        return typed(values | {"schema": schema}, cls, _DAMAGED), sites
