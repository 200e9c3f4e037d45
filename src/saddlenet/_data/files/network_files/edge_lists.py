"""Networks written as rows: edge lists, and tables or frames of links or of a matrix.

Each becomes rows of cells. Those are an adjacency matrix if their shape or their labels show one,
and otherwise hold a link each.
"""

import dataclasses
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown, warn
from saddlenet._base.types import Floats
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.reading import PARQUET_INDEX, read_small_table
from saddlenet._data.rules.cells import find_column, to_text, warn_of_lookalikes
from saddlenet._networks.graphs import from_matrix, linked, require_distinct
from saddlenet._networks.links import Numbered, by_number_or_text, require_size
from saddlenet._networks.network import Network

Cells = list[list[str]]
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
    if not reading.by_number:  # a spreadsheet may have a margin
        margin = min(next((k for k, cell in enumerate(row) if cell), len(row)) for row in table)
        table = [row[margin:] for row in table]
    if matrix := _as_matrix(table, where, reading):
        return matrix
    if len(table[0]) > 2 and table[0][0] in _INDEX_TITLES and not reading.by_number:
        table, headed = [row[1:] for row in table], True
        if not table[0][0].isdecimal() and (matrix := _as_matrix(table, where, reading)):
            return matrix
    return _from_rows(table[0], table[1:], where, reading, headed)


def _as_matrix(table: Cells, where: str, reading: LinkReading) -> Network | None:
    """The table's network if it is a matrix: bare, or with labels above, beside or both."""
    titled = _titled_ends(table[0]) and not set(table[0]) & set(reading.sites or ())
    if reading.ends or titled:
        return None
    return _by_shape(table, where, reading.sites) or _by_labels(table, where)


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


_WORDS = {"": 0.0, "false": 0.0, "true": 1.0}


def _by_labels(table: Cells, where: str) -> Network | None:
    """Names that head both a column and a row show an untidy matrix, and what is wrong with it."""
    for top, side in product(range(min(2, len(table))), (0, -1)):
        header = table[top]
        rows = {row[side]: row for row in table[top + 1 :]} if len(header) > 3 else {}
        names = [name for name in header if name in rows and math.isnan(_number(name))]
        if len(set(names)) < max(3, len(header) - 2, len(table) - top - 2):
            continue
        require_distinct([row[side] for row in table[top + 1 :]], "nodes")
        require_distinct(names, "nodes")
        if odd := {*(header[1:] if side == 0 else header[:-1]), *rows} - set(names):
            raise InputError(
                f"{where} is a matrix, but {min(odd)!r} does not label both a row and a column. "
                "Correct it, or delete that row or column."
            )
        cells = {name: dict(zip(header, rows[name], strict=False)) for name in names}
        values = np.array([[_number(cells[a].get(b, "")) for b in names] for a in names])
        for a, b in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"{where}: the matrix has {cells[names[a]][names[b]]!r} in row {names[a]}, column "
                f"{names[b]}. Write a number, or leave it blank where there is no link."
            )
        return _network(values, names, where)
    return None


def _by_shape(table: Cells, where: str, sites: Sequence[str] | None) -> Network | None:
    header, *rows = table
    size, width = len(rows), max(map(len, table))
    if size < 1 or not size <= width <= size + 2:
        return None
    if width == size:  # labels above
        values = _square(rows)
        counted = Numbered(size) == header  # as pandas heads a bare matrix
        named = len(header) == size > 2 and (counted or math.isnan(sum(map(_number, header))))
        if values is not None and (set(header) == set(sites or ()) or (named and _plain(values))):
            return _network(values, header, where) if size > 2 else None
        return None
    if width == size + 2:  # labels beside
        values = _square([row[1:] for row in table])
        if values is not None and _plain(values) and math.isnan(_number(header[0])):
            return _network(values, [row[0] for row in table], where)
        return None
    return _labelled(header, rows, where) or _bare(table, where)


def _labelled(header: list[str], rows: Cells, where: str) -> Network | None:
    values, beside = _square([row[1:] for row in rows]), [row[0] for row in rows]
    above = header[-len(rows) :]  # R leaves out the cell in the corner
    if values is None or len(rows) < 2:
        return None
    if sorted(above) == sorted(beside) and "" not in above:
        # A bare symmetric matrix's first row and column match too. Labels leave a corner.
        if len(header) > len(rows) and header[0] and not math.isnan(_number(header[0])):
            return None
        require_distinct(above, "nodes")
        return _network(values[[beside.index(name) for name in above]], above, where)
    if header[0] or len(set(above) - {""}) < max(3, len(rows)) or not _plain(values):
        return None
    if beside != Numbered(len(rows)):  # a frame's own index says nothing
        raise InputError(
            f"{where} is a matrix whose rows are labelled {listed(beside, 5)}, and whose columns "
            f"are labelled {listed(above, 5)}. Give both the same names."
        )
    return _network(values, above, where)


def _bare(table: Cells, where: str) -> Network | None:
    values = _square(table)
    if values is None:
        return None
    if _plain(values):
        return _network(values, None, where)
    if len(values) > 2 and np.array_equal(values, values.T):
        raise InputError(
            f"{where} could be an adjacency matrix, or hold a link on each row. If it is a matrix, "
            "put 0 on its diagonal. Otherwise name the columns of a link's ends: --link-ends 1,2."
        )
    return None


def _plain(values: Floats) -> bool:
    """Whether a square of numbers cannot well be rows that each start with two nodes."""
    hollow = not values.diagonal().any()
    if len(values) < 3:
        return hollow and np.array_equal(values, values.T)
    return hollow or bool(np.isin(values, (0, 1)).all() or (values[:, :2] % 1).any())


def _square(rows: Cells) -> Floats | None:
    """The numbers of as many columns as there are rows. A blank cell is 0."""
    values = np.zeros((len(rows), len(rows)))
    for place, row in enumerate(rows):
        values[place, : len(row)] = list(map(_number, row))
    return None if np.isnan(values).any() else values


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _WORDS.get(cell.lower(), math.nan)


def _network(values: Floats, labels: Sequence[str] | None, where: str) -> Network:
    try:
        network = from_matrix(values)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if labels is None:
        return network
    require_distinct(labels, "nodes")
    # A frame's own labels, 0 to N − 1, are matched to sites as a graph's numbered nodes are.
    names = network.names if network.names == list(labels) else tuple(labels)
    return dataclasses.replace(network, names=names, description=Path(where).name)
