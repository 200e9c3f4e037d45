"""How the agents' models do on rows that none of them learns from.

`as_test` checks a user's test set and puts it in the agents' units. A `HeldOutMeter` scores the
models on it at some rounds, beside the bytes sent by then, and ends with a `HeldOut`.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.engine import Engine
from saddlenet._engine.team import Team
from saddlenet._losses import Loss, Objective, Softmax, gives_classes
from saddlenet._losses.base import require_no_targets
from saddlenet._measures.comparator import Comparator
from saddlenet._measures.comparator.rows import summed_losses
from saddlenet._streams.arrays import as_floats
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

CURVE_AGENTS = 256  # the most whose models are scored before the end
_DIGITS = 5  # a point's round has so many leading bits, which gives 16 points to each doubling


@dataclass(frozen=True)
class HeldOut:
    """Scores on the test set. Losses are per row, in the target's units, with no regulariser."""

    rows: int
    loss: float  # the mean of `site_loss`
    accuracy: float | None  # likewise, for a loss that classifies
    comparator_loss: float | None  # of the best fixed model on the stream: the pooled batch fit
    comparator_accuracy: float | None
    site_loss: Floats = field(repr=False)  # (N,), of the last models; NaN for a liar
    site_accuracy: Floats | None = field(repr=False)
    rounds: Ints = field(repr=False)  # the points of the curves; the last is the run's end
    bytes_sent: Ints = field(repr=False)  # by the end of each of those rounds
    loss_curve: Floats = field(repr=False)  # the mean over the sites, after each of those rounds
    accuracy_curve: Floats | None = field(repr=False)


def as_test(test: Any, stream: Stream, loss: Objective) -> Chunk | None:
    """From (features, targets), or for a table from files or a frame with its columns."""
    if test is None or isinstance(test, Chunk):
        return test
    pair = isinstance(test, tuple | list) and not any(
        isinstance(x, str | os.PathLike) for x in test
    )
    if schema := stream.description.schema:
        from saddlenet._data.files import encode_table

        options = stream.description.options
        source = _one_frame(test, options.target) if pair else test
        return _chunk(*encode_table(schema, options, source))
    if isinstance(test, np.ndarray) and not stream.has_targets:
        return _from_arrays(test, None, stream.dimension, loss)
    if not pair or len(test) != 2:
        raise InputError(
            "test must be a pair of arrays, (features, targets), since the stream is no table."
        )
    if test[1] is None:
        require_no_targets(loss)
    return _from_arrays(test[0], test[1], stream.dimension, loss)


def _chunk(features: Any, targets: Floats) -> Chunk:
    return Chunk(0, 1, np.array([0, len(targets)]), features, targets)


def _one_frame(pair: Any, target: str) -> Any:
    if len(pair) != 2 or not hasattr(pair[0], "columns"):
        raise InputError(
            "The stream is a table, so its test set needs named columns. Give a file, a frame, or "
            "a frame of features with its targets."
        )
    features, targets = pair[0], np.ravel(pair[1])
    if len(targets) != len(features):
        raise InputError(f"test has {len(features):,} rows, but {len(targets):,} targets.")
    if hasattr(features, "assign"):
        return features.assign(**{target: targets})
    return features.hstack(type(features)({target: targets.tolist()}))  # Polars


def _from_arrays(features: Any, targets: Any, columns: int, loss: Objective) -> Chunk:
    sparse = hasattr(features, "tocsr")
    h = features if sparse else as_floats("The test features", features)
    y = np.zeros(h.shape[:-1]) if targets is None else as_floats("The test targets", targets)
    if h.shape[-1:] != (columns,) or y.size != math.prod(h.shape[:-1]):
        raise InputError(
            f"The test features have shape {h.shape} and the targets {y.shape}. Give rows of "
            f"{columns} features, as in the stream, with one target each."
        )
    if sparse:
        from scipy.sparse import csr_array

        h = csr_array(h, dtype=float)
    present = np.flatnonzero(~np.isnan(y))
    h, y = (h if sparse else h.reshape(-1, columns))[present], y.ravel()[present]
    if not (len(y) and np.isfinite(h.data if sparse else h).all() and np.isfinite(y).all()):
        raise InputError("The test set needs at least one row, and finite numbers in all of them.")
    classes = np.arange(loss.classes or 0) if isinstance(loss, Softmax) else np.array([-1, 1])
    if (
        loss.classifies
        and isinstance(loss, Loss | Softmax)
        and len(stray := y[~np.isin(y, classes)])
    ):
        raise InputError(
            f"A test target is {stray[0]:g}, but the classes of {loss.name} are "
            f"{', '.join(map(str, classes))}. Label the test rows as the stream's are."
        )
    return _chunk(h, y)


def _classes_at(loss: Objective, x: Floats, features: Any) -> Floats:
    if isinstance(loss, Softmax):
        return loss.predicted(loss.scores(x, features))
    if isinstance(loss, Loss):
        return loss.predicted(features @ x)
    rows = features if isinstance(features, np.ndarray) else features.toarray()
    return loss.predicted(np.array([loss.predict(x, row) for row in rows]))


class HeldOutMeter:
    """`block` is this rank's agents, and `measured` the network's numbers for those that count."""

    def __init__(
        self, rows: Chunk, stream: Stream, loss: Objective, block: range, measured: Ints
    ) -> None:
        self._rows, self._loss, self._block = rows, loss, block
        self._unit = stream.target_scale**loss.power
        self._measured = measured
        self._sampled = measured[:: math.ceil(len(measured) / CURVE_AGENTS)]
        self._points: list[list[float]] = []  # the round, the bytes, the loss and the accuracy

    @staticmethod
    def next_point(after: int) -> int:
        """The rounds do not depend on the run's length, so a run that grows keeps its points."""
        stride = 1 << max(0, after.bit_length() - _DIGITS)
        return (after // stride + 1) * stride

    def add(self, engine: Engine, team: Team) -> None:
        scores = self._by_agent(engine.models, self._sampled, team)[self._sampled]
        self._points.append([engine.rounds, engine.traffic()[-1], *scores.mean(axis=0)])

    def _by_agent(self, models: Floats, agents: Ints, team: Team) -> Floats:
        """The loss and the accuracy, (N, 2), with NaN for all other agents."""
        scores, own = np.full((len(models), 2), np.nan), np.isin(self._block, agents)
        scores[own] = self._scores(models[own])
        return np.asarray(team.gather(scores))

    @np.errstate(all="ignore")  # models may have diverged
    def _scores(self, models: Floats) -> Floats:
        h, y = self._rows.features, self._rows.targets
        loss, right = self._loss, np.full(len(models), np.nan)
        for place, x in enumerate(models if gives_classes(loss) else ()):
            right[place] = np.mean(_classes_at(loss, x, h) == y)
        return np.column_stack([self._unit * summed_losses(loss, models, h, y) / len(y), right])

    def result(self, engine: Engine, team: Team, best: Comparator | None) -> HeldOut:
        rounds, (*_, bytes_sent) = engine.rounds, engine.traffic()
        scores = self._by_agent(engine.models, self._measured, team)
        loss, accuracy = scores[self._measured].mean(axis=0).tolist()
        earlier = [point for point in self._points if point[0] < rounds]
        at, sent, losses, right = np.array([*earlier, [rounds, bytes_sent, loss, accuracy]]).T
        fixed = self._scores(best.x[None])[0].tolist() if best and best.found else (None, None)
        classifies = gives_classes(self._loss)
        return HeldOut(
            rows=len(self._rows.targets),
            loss=loss,
            accuracy=accuracy if classifies else None,
            comparator_loss=fixed[0],
            comparator_accuracy=fixed[1] if classifies else None,
            site_loss=scores[:, 0],
            site_accuracy=scores[:, 1] if classifies else None,
            rounds=at.astype(np.int64),
            bytes_sent=sent.astype(np.int64),
            loss_curve=losses,
            accuracy_curve=right if classifies else None,
        )

    def snapshot(self) -> Arrays:
        return {"test_points": np.reshape(self._points, (-1, 4))}

    def restore(self, stored: Mapping[str, Floats]) -> None:
        self._points = stored["test_points"].tolist()
