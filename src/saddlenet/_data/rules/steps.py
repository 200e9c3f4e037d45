"""What several rows of one step become, in a forecast's folder and at a live agent alike."""

import numpy as np

from saddlenet._base.types import Floats, Ints


class StepValues:
    """Takes rows in the order of their times, any number at a time, each into one of `size` slots.

    The first column is the target, which becomes the mean, sum or last of its values, as `how`
    says. Another column becomes its mean, or under "last" its last. Empty cells do not count.
    """

    def __init__(self, size: int, columns: int, how: str | None) -> None:
        self._how = how
        self._totals, self.counts = np.zeros((2, columns, size))

    def add(self, slots: Ints, values: Floats, weights: Floats | None = None) -> None:
        """`weights` say of how many rows each is the mean."""
        weights = np.ones(len(slots)) if weights is None or self._how == "sum" else weights
        for totals, counts, cells in zip(self._totals, self.counts, values.T, strict=True):
            known = ~np.isnan(cells)
            if self._how == "last":
                last = np.unique(slots[known][::-1], return_index=True)
                totals[last[0]], counts[last[0]] = cells[known][::-1][last[1]], 1.0
            else:
                np.add.at(totals, slots[known], (weights * cells)[known])
                np.add.at(counts, slots[known], weights[known])

    def values(self) -> Floats:
        """(size, columns), with NaN where no row had a value."""
        divisors = np.where(self.counts > 0, self.counts, np.nan)
        if self._how == "sum":
            divisors[0] = np.sign(divisors[0])
        return np.ascontiguousarray((self._totals / divisors).T)


def combine(slots: Ints, values: Floats, how: str | None, size: int) -> Floats:
    """`StepValues` for rows that are all at hand."""
    steps = StepValues(size, values.shape[1], how)
    steps.add(slots, values)
    return steps.values()
