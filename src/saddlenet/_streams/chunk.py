"""A few rounds of samples, in the form that the kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints

_CSR = "data", "indices", "indptr"


@dataclass(frozen=True)
class Chunk:
    """Samples ordered by round, then agent. All are finite: a missing sample has no row.

    In the chunk's round r, agent i has the rows `starts[r * agents + i]` up to the next start.
    """

    first: int  # the first round, counted from 0
    agents: int
    starts: Ints  # (rounds * agents + 1,), from 0
    features: Any  # (samples, p): a C-ordered float64 array, or a SciPy CSR array
    targets: Floats  # (samples,)

    @property
    def rounds(self) -> int:
        return (len(self.starts) - 1) // self.agents

    @property
    def stop(self) -> int:
        return self.first + self.rounds

    @property
    def sparse(self) -> bool:
        return not isinstance(self.features, np.ndarray)

    @classmethod
    def from_padded(cls, first: int, features: Floats, targets: Floats) -> "Chunk":
        """From features (rounds, agents, q, p) and targets (rounds, agents, q), NaN for none."""
        present = ~np.isnan(targets)
        if present.all():
            starts = np.arange(0, targets.size + 1, targets.shape[2])
            rows, values = features.reshape(-1, features.shape[-1]), targets.reshape(-1)
        else:
            starts = np.concatenate([[0], np.cumsum(present.sum(axis=2), dtype=np.int64)])
            rows, values = features[present], targets[present]
        return cls(
            first,
            targets.shape[1],
            starts,
            np.ascontiguousarray(rows),
            np.ascontiguousarray(values),
        )

    def to_arrays(self) -> Arrays:
        """Its samples, to send to another process."""
        rows, arrays = self.features, {"starts": self.starts, "targets": self.targets}
        if not self.sparse:
            return arrays | {"features": rows}
        return arrays | {name: np.asarray(getattr(rows, name)) for name in (*_CSR, "shape")}

    @classmethod
    def from_arrays(cls, first: int, agents: int, arrays: Arrays) -> "Chunk":
        if (features := arrays.get("features")) is None:
            from scipy.sparse import csr_array

            features = csr_array(tuple(arrays[name] for name in _CSR), tuple(arrays["shape"]))
        return cls(first, agents, arrays["starts"], features, arrays["targets"])

    def owners(self) -> Ints:
        """Each sample's slot, r * agents + i."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def between(self, start: int, stop: int) -> "Chunk":
        """The rounds from `start` up to `stop`, counted as in the stream."""
        whole = self.starts[-1] - self.starts[0] == len(self.targets)  # an adversary's tape is not
        if whole and (start, stop) == (self.first, self.stop):
            return self
        slots = slice((start - self.first) * self.agents, (stop - self.first) * self.agents + 1)
        starts = self.starts[slots]
        rows = slice(starts[0], starts[-1])
        return Chunk(
            start, self.agents, starts - starts[0], self.features[rows], self.targets[rows]
        )

    def of_agents(self, agents: range | None) -> "Chunk":
        """Only a block of agents' samples."""
        if agents is None or len(agents) == self.agents:
            return self
        return self.taking(np.arange(agents.start, agents.stop))

    def taking(self, agents: Ints) -> "Chunk":
        """Only these agents' samples. They must be in order."""
        counts = np.diff(self.starts).reshape(-1, self.agents)[:, agents]
        rows = np.flatnonzero(np.isin(self.owners() % self.agents, agents, kind="table"))
        starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return Chunk(self.first, len(agents), starts, self.features[rows], self.targets[rows])

    def pooled(self) -> "Chunk":
        """The same samples, all held by one agent."""
        return Chunk(self.first, 1, self.starts[:: self.agents].copy(), self.features, self.targets)
