"""Links as CSR arrays: building them, and finding their connected parts."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saddlenet._base.limits import MAX_AGENTS, MAX_LINKS, require_within
from saddlenet._base.types import Ints

Agents = NDArray[np.int32]


class Adjacency(NamedTuple):
    """Agent i's neighbours are `neighbours[indptr[i]:indptr[i + 1]]`, in order."""

    indptr: Ints
    neighbours: Agents

    @property
    def agents(self) -> int:
        return len(self.indptr) - 1

    def owners(self) -> Agents:
        """The agent that each link starts from."""
        return np.repeat(np.arange(self.agents, dtype=np.int32), np.diff(self.indptr))

    def among(self, kept: Any) -> "Adjacency":
        """Only the links where `kept` is true."""
        return Adjacency(np.append(0, np.cumsum(kept))[self.indptr], self.neighbours[kept])

    def matrix(self, values: Any = None) -> Any:
        """A SciPy CSR array with a value on each link, 1 by default."""
        from scipy.sparse import csr_array

        values = np.ones(len(self.neighbours)) if values is None else values
        arrays = (values, self.neighbours, self.indptr.astype(np.int32))
        return csr_array(arrays, shape=(self.agents, self.agents))


class Numbered(Sequence[str]):
    """The names "0" to "N-1", made when they are asked for."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        picked = self._numbers[index]
        return list(map(str, picked)) if isinstance(picked, range) else str(picked)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Numbered):
            return len(self) == len(other)
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Numbered({len(self)})"


class TableSites(list[str]):
    """A table's sites, sorted by name. `columns` are a wide table's, in its own order."""

    def __init__(self, names: Sequence[str], columns: Sequence[str]) -> None:
        super().__init__(names)
        self.columns = tuple(columns)


def by_number_or_text(name: str) -> tuple[int, str]:
    """A sort key that puts whole numbers first, in their order."""
    return (len(name) if name.isdecimal() else 2**31), name


def require_size(agents: int, links: float = 0) -> None:
    require_within("agents", agents, MAX_AGENTS, 400.0 * agents, "Use fewer agents.")
    remedy = "Use fewer agents, or a sparser network such as grid or small-world."
    require_within("links", int(links), MAX_LINKS, 40.0 * links, remedy)


def from_pairs(agents: int, first: Any, second: Any) -> Adjacency:
    """Link each pair both ways. Self-loops are dropped and parallel links merged."""
    first, second = np.asarray(first, np.int64), np.asarray(second, np.int64)
    apart = first != second
    first, second = first[apart], second[apart]
    keys = np.concatenate([first * agents + second, second * agents + first])
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) != 0]
    require_size(agents, len(keys))
    indptr = np.searchsorted(keys, np.arange(agents + 1) * agents).astype(np.int64)
    return Adjacency(indptr, (keys % agents).astype(np.int32))


def part_labels(links: Adjacency) -> Agents:
    """For each agent, the lowest agent that it can reach."""
    label = np.arange(links.agents, dtype=np.int32)
    high, low = links.owners(), links.neighbours
    while (apart := high > low).any():
        high, low = high[apart], low[apart]
        np.minimum.at(label, high, low)
        while not np.array_equal(root := label[label], label):
            label = root
        high, low = label[high], label[low]
        high, low = np.maximum(high, low), np.minimum(high, low)
    return label
