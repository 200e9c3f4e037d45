"""Fair columns for baselines, where a table's were left unscaled so as to be private.

A baseline that learns from raw rows, as `alone` does, would suffer from columns of unlike sizes. So
it gets the scales that an open run's warm-up gives. The rows and their losses stay the same.
"""

import dataclasses

import numpy as np

from saddlenet._data.files.loading import DEFAULT_ROUNDS
from saddlenet._domains.standard import Reals
from saddlenet._session.problem import Problem, pose
from saddlenet._streams.base import Stream, StreamView
from saddlenet._streams.chunk import Chunk


class Rescaled(StreamView):
    """The `numbers` among a stream's features are standardised, and its target may be centred."""

    def __init__(self, whole: Stream, numbers: list[bool], centres_target: bool) -> None:
        super().__init__(whole)
        self._means, self._scales = np.zeros(whole.dimension), np.ones(whole.dimension)
        first = whole.read(0, max(whole.warmup, min(DEFAULT_ROUNDS, whole.rounds // 10), 1))
        self._level = float(first.targets.mean()) if centres_target and len(first.targets) else 0.0
        for k in np.flatnonzero(numbers) if len(first.targets) else ():
            column = first.features[:, k]
            self._means[k], self._scales[k] = column.mean(), column.std() if np.ptp(column) else 1.0

    def scaled(self, chunk: Chunk) -> Chunk:
        features = (chunk.features - self._means) / self._scales
        return dataclasses.replace(chunk, features=features, targets=chunk.targets - self._level)

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        return self.scaled(self._whole.read(start, stop, agents))


def as_baseline(problem: Problem) -> Problem:
    """The same problem, unless it learns from such a table's raw rows, and has no term in units."""
    program, schema = problem.program, problem.stream.description.schema
    if problem.privacy or not (schema and schema.public):
        return problem
    loss, given = program.loss, (problem.start, problem.path, problem.constraints)
    in_units = type(program.domain) is not Reals or any(x is not None for x in given)
    if in_units or loss.l2 or loss.l1 or any(column.scale != 1 for column in schema.features):
        return problem
    numbers = [each.categories is None for each in schema.features for _ in each.encoded]
    stream = Rescaled(problem.stream, numbers, not loss.classifies)
    names = "faults", "compress", "horizon", "seed", "regret", "stop_on_divergence"
    same = {name: getattr(problem, name) for name in names}
    test = problem.test and stream.scaled(problem.test)
    return pose(stream, problem.network, program.algorithm, loss, test=test, **same)
