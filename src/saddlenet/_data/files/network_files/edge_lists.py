"""Networks written as rows: edge lists, and tables or frames of links or of a matrix."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._data.files.network_files.matrices import Cells, as_matrix
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.reading import PARQUET_INDEX, read_small_table
from saddlenet._data.rules.cells import find_column, to_text, warn_of_lookalikes
from saddlenet._networks.graphs import linked
from saddlenet._networks.links import Numbered, by_number_or_text, require_size
from saddlenet._networks.network import Network

COMMENTS = ("#", "%")
_FRAME = "the frame"
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_INDEX_TITLES = ("", "Unnamed: 0", PARQUET_INDEX)
_NOUN = "(?:node|site|station|agent|bus|vertex|id)"
_END_TITLES = (
    re.compile(rf"{_NOUN}?(?:source|src|from|start|origin){_NOUN}*|{_NOUN}[1au]"),
    re.compile(rf"{_NOUN}?(?:target|dst|to|end|dest|destination){_NOUN}*|{_NOUN}[2bv]"),
)
_NAME_THE_ENDS = "with --link-ends COLUMN,COLUMN (link_ends= in Network.from_graph)"


@dataclass(frozen=True)
class LinkReading:
    """What the user has said of a network's source."""

    sites: Sequence[str] | None = None
    ends: tuple[str, ...] = ()  # two columns, by name or by number from 1
    directed: bool = False

    def __post_init__(self) -> None:
        if self.ends and (len(set(self.ends)) != 2 or len(self.ends) != 2 or "" in self.ends):
            raise InputError(
                f"--link-ends is {','.join(self.ends)!r}, but it must be two different columns, "
                "as in --link-ends A,B."
            )

    @property
    def by_number(self) -> bool:
        return bool(self.ends) and all(end.isdecimal() and int(end) for end in self.ends)

    def require_no_ends(self, source: str) -> None:
        if self.ends:
            raise InputError(
                f"--link-ends names columns of a table of links, but the network is {source}. "
                "Leave it out."
            )


def from_lines(lines: Iterable[str], path: Path, reading: LinkReading) -> Network:
    """Two names on each line, apart by spaces or a tab, and any weights. Or else a matrix."""
    split = _split(lines)
    head = list(islice(split, 1))
    if not head:
        raise InputError(f"{path} has no links. Write two node names on each line.")
    head += islice(split, len(head[0][2]) + 1)  # a matrix has no more rows than this
    if matrix := _as_matrix([cells for _, _, cells in head], str(path), reading):
        return matrix

    def rows() -> Iterator[list[str]]:
        for number, line, cells in chain(head, split):
            parted = "\t" in line or line.count('"') == 2 * len(cells)
            plain = parted or all(map(_NUMBER.fullmatch, cells[2:])) or _titled_ends(cells)
            if len(cells) < 2 or not (plain or reading.ends):
                raise InputError(
                    f"{path}, line {number}: {line!r:.80} is not a link. Write two node names on "
                    "each line, with a tab or a comma between them if the names hold spaces."
                )
            yield cells

    checked = rows()
    return _from_rows(next(checked), checked, str(path), reading)


def from_table(path: Path, reading: LinkReading) -> Network:
    header, rows = read_small_table(path, from_top=True)
    if all(";" in "".join(row) for row in (header, *rows)):  # the commas were decimal marks
        header, rows = read_small_table(path, TableOptions(delimiter=";"), from_top=True)
    if header[-1] == PARQUET_INDEX:
        header, rows = ["", *header[:-1]], [[row[-1], *row[:-1]] for row in rows]
    # A column named # holds the rows' numbers, and is no comment.
    table = [header] * (header[0] == "#" and len(header) > 2)
    table += [row for row in (header, *rows) if not row[0].startswith(COMMENTS)]
    if all(not any(row[1:]) for row in table):  # no commas after all
        return from_lines((row[0] for row in table), path, reading)
    below_titles = list(dropwhile(lambda row: not any(row[1:]), table))
    return _from_cells(below_titles, str(path), reading, headed=".parquet" in path.name.lower())


def from_frame(frame: Any, reading: LinkReading) -> Network:
    """A pandas or Polars frame, as from its CSV."""
    header = list(map(to_text, frame.columns))
    if hasattr(frame, "index"):
        header = [*map(to_text, frame.index.names), *header]
        cells = frame.reset_index(allow_duplicates=True).astype(object)
        rows = cells.where(cells.notna(), None).to_numpy().tolist()
    else:
        rows = frame.rows()
    table = [header, *([to_text(cell) for cell in row] for row in rows)]
    if not (rows and any(header)):
        raise InputError("The frame has no links. Give it a row for each link.")
    return _from_cells(table, _FRAME, reading, headed=True)


def _from_cells(table: Cells, where: str, reading: LinkReading, headed: bool = False) -> Network:
    while not (reading.by_number or any(row[0] for row in table)):  # a margin, in a spreadsheet
        table = [row[1:] for row in table]
    if matrix := _as_matrix(table, where, reading):
        return matrix
    if len(table[0]) > 2 and table[0][0] in _INDEX_TITLES and not reading.by_number:
        table, headed = [row[1:] for row in table], True
        if not table[0][0].isdecimal() and (matrix := _as_matrix(table, where, reading)):
            return matrix
    return _from_rows(table[0], table[1:], where, reading, headed)


def _as_matrix(table: Cells, where: str, reading: LinkReading) -> Network | None:
    titled = _titled_ends(table[0]) and not set(table[0]) & set(reading.sites or ())
    return None if reading.ends or titled else as_matrix(table, where, reading.sites)


def _split(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines, 1):
        # NetworkX adds {attributes}.
        line = to_text(line.partition(" #")[0].partition(" {")[0]).strip()
        if not line or line.startswith(COMMENTS):
            continue
        cells = line.split()
        if "\t" in line and len(cells) > 2:
            cells = [cell.strip(' "') for cell in line.split("\t") if cell.strip()]
        elif '"' in line:
            cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        yield number, line, cells


def _titled_ends(row: list[str]) -> list[int] | None:
    """The columns that hold a link's two ends, if this row is a header that says."""
    titles = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row]
    fits = [[k for k, title in enumerate(titles) if end.fullmatch(title)] for end in _END_TITLES]
    return [found[0] for found in fits] if all(fits) else None


def _named_ends(header: list[str], where: str, reading: LinkReading) -> list[int]:
    places = []
    for name in reading.ends:
        place = find_column(name, header, where)
        if place is None:
            raise InputError(f"{where}: {unknown('column', name, filter(None, header))}")
        places.append(place)
    return places


def _from_rows(
    first: list[str],
    rest: Iterable[list[str]],
    where: str,
    reading: LinkReading,
    headed: bool = False,
) -> Network:
    titled, by_number = _titled_ends(first), reading.by_number
    if by_number:
        one, other = (int(end) - 1 for end in reading.ends)
    elif reading.ends:
        (one, other), headed = _named_ends(first, where, reading), True
    else:
        one, other = titled or (0, 1)
    seen: dict[str, int] = {}
    ends = array("q")

    def add(row: list[str]) -> None:
        if max(one, other) >= len(row) or not (row[one] and row[other]):
            raise InputError(f"{where}: the row {listed(row)!r} lacks an end. A link needs two.")
        ends.append(seen.setdefault(row[one], len(seen)))
        ends.append(seen.setdefault(row[other], len(seen)))

    numbered_rows = not by_number  # as R writes them, with no cell for them in the header
    for number, row in enumerate(rest, 1):
        numbered_rows = numbered_rows and len(row) == len(first) + 1 and row[0] == str(number)
        add(row)
    # A first row that names a node is a link, whatever else it looks like.
    known = {*seen, *(reading.sites or ())}
    cells = first[one : one + 1] + first[other : other + 1]
    if not headed and (any(x in known or x.isdecimal() for x in cells) or not (titled or seen)):
        add(first)
    elif numbered_rows and seen:
        raise InputError(
            f"{where}: the header ({listed(first)}) is one cell short, and the first column counts "
            f"the rows. Name every column, or number the two ends {_NAME_THE_ENDS}, from 1."
        )
    elif not (titled or reading.ends) and sum(map(bool, first)) > 2:
        raise InputError(
            f"{where} has the columns {listed(first)}. Name the two that hold a link's ends "
            f"{_NAME_THE_ENDS}, or call them source and target."
        )
    elif not (titled or headed):
        warn(f"{where}: the first row ({listed(first)}) was taken for a header, and not a link.")
    if not seen:
        raise InputError(f"{where} has a header and no links. Add a row for each link.")
    require_size(len(seen))
    names: Sequence[str] = tuple(sorted(seen, key=by_number_or_text))
    warn_of_lookalikes(names, f"nodes in {where}")
    place = np.argsort([seen[name] for name in names])
    if where == _FRAME and Numbered(len(names)) == names:
        names = Numbered(len(names))
    senders, receivers = place[np.array(ends)].reshape(-1, 2).T
    return linked(names, senders, receivers, Path(where).name, reading.directed)
