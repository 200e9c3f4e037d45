"""Telling an adjacency matrix from a list of links, in a table's cells."""

import dataclasses
import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.types import Floats
from saddlenet._networks.graphs import from_matrix, require_distinct
from saddlenet._networks.links import Numbered
from saddlenet._networks.network import Network

Cells = list[list[str]]
_WORDS = {"": 0.0, "false": 0.0, "true": 1.0}


def as_matrix(table: Cells, where: str, sites: Sequence[str] | None) -> Network | None:
    """The table's network if it is a matrix: bare, or with labels above, beside or both."""
    return _by_shape(table, where, sites) or _by_labels(table, where)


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
