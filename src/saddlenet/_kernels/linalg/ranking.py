"""Order statistics, entry by entry, in plain Python. `ranks.py` compiles the same."""

from typing import Any

import numpy as np

from saddlenet._base.errors import InputError

FULL = "A ranking holds at most me.degree + 1 values: one for each link, and the agent's own."
OUT_OF_RANGE = "A ranking has no such place. Places run from 0 to its len() − 1."


class PlainRanking:
    def __init__(self, capacity: int, shape: tuple[int, ...]) -> None:
        self._rows, self._count = np.empty((capacity, *shape)), 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: int) -> Any:
        if not -self._count <= place < self._count:
            raise InputError(OUT_OF_RANGE)
        return self._rows[place % self._count].copy()

    def add(self, value: Any) -> None:
        if self._count == len(self._rows):
            raise InputError(FULL)
        self._rows[self._count] = np.where(np.isnan(value), np.inf, value)
        self._count += 1
        self._rows[: self._count].sort(axis=0)

    def trimmed_mean(self, dropped: int) -> Any:
        dropped = max(0, min(dropped, (self._count - 1) // 2))
        kept = self._rows[dropped : self._count - dropped]
        return kept.sum(axis=0) / len(kept)

    def median(self) -> Any:
        return self.trimmed_mean(self._count)
