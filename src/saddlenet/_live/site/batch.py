"""The samples of the coming round, and whether it is time to run it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._streams.chunk import Chunk

MOST_LATE_ROWS = 10_000
Samples = tuple[Any, Floats]  # features and targets


class ComingRound:
    """It has samples for each of the site's engines."""

    def __init__(self, dimension: int, engines: int) -> None:
        self._dimension, self._engines = dimension, engines
        self.clear()

    def clear(self) -> None:
        self._parts: list[Sequence[Samples]] = []
        self.rows = 0  # to be learned from
        self.placed = False  # whether it has any row, even a skipped one
        self.due = False  # whether its rows call for a round
        self.closed = False  # whether it can take no more
        self.asked = False  # whether a row of its time has come without a target
        self.due_at = self.called_at = math.inf
        self._late_round: int | None = None
        self._late_rows = 0  # skipped ones too, so that no value has a say in the timing

    def put(self, samples: Sequence[Samples], rows: int = 1) -> None:
        self._parts.append(samples)
        self.rows += rows

    def place(self, own_round: int | None, round_: int, waits: bool) -> None:
        """A row has come. One that `waits`, as a question does for its answer, begins no round."""
        self.placed = True
        if own_round is None:
            self.due = self.closed = True
        elif own_round == round_:
            self.due, self.asked = self.due or not waits, self.asked or waits
        else:
            self._late_rows += 1
            self.closed = self._late_rows >= MOST_LATE_ROWS
            if not waits:
                # One late time waits for the next round: if it began a round, it would make the
                # neighbours' next rows late. Two show that no punctual row is coming to begin one.
                self.due |= self._late_round not in (None, own_round)
                self._late_round = own_round

    def chunks(self, round_: int) -> list[Chunk]:
        return [Chunk(round_ - 1, 1, np.array([0, len(y)]), h, y) for h, y in self._joined()]

    def _joined(self) -> Sequence[Samples]:
        if len(self._parts) == 1:
            return self._parts[0]
        none = [(np.zeros((0, self._dimension)), np.zeros(0))] * self._engines
        return [
            (np.concatenate([h for h, _ in parts]), np.concatenate([y for _, y in parts]))
            for parts in zip(none, *self._parts, strict=True)
        ]

    def snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON values, and arrays."""
        arrays: dict[str, Any] = {}
        for k, (features, targets) in enumerate(self._joined()):
            arrays |= {f"features{k or ''}": features, f"targets{k or ''}": targets}
        flags = [self.placed, self.due, self.closed, self.asked]
        return {"flags": flags, "late_round": self._late_round, "rows": self.rows}, arrays

    def restore(self, values: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        names = (k or "" for k in range(self._engines))
        self.put([(arrays[f"features{k}"], arrays[f"targets{k}"]) for k in names], values["rows"])
        self.placed, self.due, self.closed, self.asked = values["flags"]
        self._late_round = values["late_round"]
