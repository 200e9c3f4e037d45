"""The usable rows, encoded once and kept on disk in the stream's order."""

from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from saddlenet._data.files.array_file import ArrayFile
from saddlenet._data.rules.schema import Schema

ORIGIN = np.dtype([("instant", "f8"), ("y", "f8"), ("line", "i8"), ("file", "i4")])


class Spool:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.rounds, self.agents = ArrayFile(np.int64), ArrayFile(np.int32)
        self.targets, self.origins = ArrayFile(np.float64), ArrayFile(ORIGIN)
        self._values = ArrayFile(np.float64, () if schema.sparse else (schema.dimension,))
        self._indices, self._row_starts = ArrayFile(np.int32), ArrayFile(np.int64)
        self._row_starts.append(np.zeros(1))
        self.largest_target = 0.0

    def append(self, places: dict[str, Any], features: Any) -> None:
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
        if self._schema.sparse:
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

    def features(self, start: int, stop: int) -> Any:
        if not self._schema.sparse:
            return self._values.read(start, stop)
        from scipy.sparse import csr_array

        starts = self._row_starts.read(start, stop + 1)
        span = int(starts[0]), int(starts[-1])
        parts = self._values.read(*span), self._indices.read(*span), starts - starts[0]
        return csr_array(parts, shape=(stop - start, self._schema.dimension))
