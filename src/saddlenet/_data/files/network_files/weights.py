"""Users' mixing weights, from a table with the columns site, neighbour and weight."""

from collections.abc import Sequence
from typing import Any

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._data.files.reading import read_small_table

COLUMNS = ("site", "neighbour", "weight")


def read_weights(path: str, names: Sequence[str]) -> Any:
    """W, as a sparse matrix. A site with no row for itself keeps what its neighbours leave of 1."""
    from scipy.sparse import diags_array, dok_array

    header, rows = read_small_table(path)
    found = [name.casefold().replace("neighbor", "neighbour") for name in header]
    if not set(COLUMNS) <= set(found):
        raise InputError(
            f"{path} has the columns {listed(header, 5)}, but weights need {listed(COLUMNS)}: "
            "one row for each direction of each link."
        )
    if not rows:
        raise InputError(f"{path} has a header but no weights. Give a row for each link.")
    numbers = {name: agent for agent, name in enumerate(names)}
    given: dict[tuple[int, int], float] = {}
    for row in rows:
        site, neighbour, weight = (row[found.index(name)] for name in COLUMNS)
        for name in (site, neighbour):
            if name not in numbers:
                raise InputError(f"{path}: {unknown('site', name, names)}")
        pair, where = (numbers[site], numbers[neighbour]), f"{path}: {site}'s weight on {neighbour}"
        if pair in given:
            raise InputError(f"{where} is given twice. Give it once.")
        try:
            given[pair] = float(weight.replace(",", "."))  # at most 1, so no comma groups thousands
        except ValueError:
            raise InputError(f"{where} is {weight!r}, but it must be a number.") from None
    matrix = dok_array((len(names), len(names)))
    for pair, value in given.items():
        matrix[pair] = value
    unset = [(agent, agent) not in given for agent in range(len(names))]
    return matrix.tocsr() + diags_array((1.0 - matrix.sum(axis=1)) * unset)
