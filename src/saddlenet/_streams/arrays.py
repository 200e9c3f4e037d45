"""A stream held in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.limits import MAX_CATEGORIES
from saddlenet._base.types import Floats
from saddlenet._losses import Objective
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

_JOINED_ROWS = 64
_LONG_CHUNKS = 50  # a chunk is only a view, so it ends just to let Ctrl-C through


class ArrayStream(Stream):
    def __init__(
        self, features: Any, targets: Any, sites: Sequence[str] | None = None, path: Any = None
    ) -> None:
        self._whole, self.scale = scaled_chunk(0, features, targets)
        self.has_targets = targets is not None
        self.rounds, self.agents = self._whole.rounds, self._whole.agents
        self.dimension = self._whole.features.shape[1]
        self._path = None if path is None else checked_path(path, self.rounds, self.dimension)
        if sites is not None:
            self.sites = tuple(map(str, sites))
            if len(self.sites) != self.agents or len(set(self.sites)) != self.agents:
                raise InputError(
                    f"sites has {len(set(self.sites))} distinct names among {len(self.sites)}, but "
                    f"the arrays have {self.agents} agents. Give each agent a name of its own."
                )

    def optimum(self, start: int, stop: int) -> Floats | None:
        return None if self._path is None else self._path[start:stop]

    def longer_stop(self, start: int, agents: range) -> int:
        return start + _LONG_CHUNKS * (self.chunk_stop(start) - start)

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        return self._whole.between(start, stop).of_agents(agents)

    def require_classes(self, loss: Objective) -> None:
        require_signs(self._whole, loss)

    def numbered(self) -> tuple[Stream, int]:
        return self, count_classes(self._whole)


def checked_path(path: Any, rounds: int, dimension: int) -> Floats:
    models = as_floats("path", path)
    models = models[:, None] if models.ndim == dimension == 1 else models
    if models.shape[1:] != (dimension,) or len(models) < rounds:
        raise InputError(
            f"The comparator path has shape {models.shape}, but it needs a model of {dimension} "
            f"numbers for each of {rounds:,} rounds."
        )
    if not np.isfinite(models[:rounds]).all():
        raise InputError("The comparator path holds NaN or infinity. Give finite numbers.")
    return models[:rounds]


def require_signs(chunk: Chunk, loss: Objective) -> None:
    if (wrong := chunk.targets[np.abs(chunk.targets) != 1]).size:
        raise InputError(
            f"The {loss.name} loss needs targets of −1 and +1, but one is {wrong[0]:g}. "
            "For labels 0 and 1, pass 2 * targets - 1."
        )


def count_classes(chunk: Chunk) -> int:
    """One more than the largest target, once all are known to be class numbers."""
    targets = chunk.targets
    if (wrong := targets[(targets < 0) | (targets % 1 != 0) | (targets >= MAX_CATEGORIES)]).size:
        raise InputError(
            f"softmax needs targets that number the classes from 0, up to {MAX_CATEGORIES - 1}, "
            f"but one is {wrong[0]:g}. np.unique(labels, return_inverse=True) numbers any labels."
        )
    return int(targets.max(initial=1.0)) + 1


def as_floats(name: str, values: Any) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        return np.require(values, np.float64, ["W", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None


def scaled_chunk(first: int, features: Any, targets: Any) -> tuple[Chunk, float]:
    """A checked chunk, from a user's features (T, N, [q,] p) and targets (T, N, [q]).

    Its scale is the coefficient with which the smallest column could explain the largest target.
    With no targets each is 0, and a row of NaN is no sample.
    """
    features = as_floats("features", features)
    if targets is None:
        targets = np.where(np.isnan(np.atleast_1d(features)).all(axis=-1), np.nan, 0.0)
    targets = as_floats("targets", targets)
    if features.ndim not in (3, 4) or features.shape[:-1] != targets.shape or not features.size:
        raise InputError(
            f"features have shape {features.shape} and targets {targets.shape}. They must be "
            "(rounds, agents, p) and (rounds, agents), or (rounds, agents, q, p) and "
            "(rounds, agents, q) for q samples a round, with no size zero."
        )
    if features.ndim == 3:
        features, targets = features[:, :, None], targets[:, :, None]
    chunk = Chunk.from_padded(first, features, targets)
    columns, (target,) = _sizes(chunk.features), _sizes(chunk.targets[:, None])
    if not (np.isfinite(columns).all() and np.isfinite(target)):
        finite = np.isfinite(chunk.features).all(axis=1) & np.isfinite(chunk.targets)
        round_, agent = divmod(int(chunk.owners()[np.argmin(finite)]), chunk.agents)
        raise InputError(
            f"Agent {agent}'s sample in round {first + round_ + 1} holds NaN or infinity. Samples "
            "must be finite: set the target, or with no targets the whole row, to NaN to leave "
            "one out."
        )
    least = columns[columns > 0].min(initial=np.inf)
    return chunk, float(max(1.0, target / least if target else max(columns.max(), 1.0 / least)))


def _sizes(rows: Floats) -> Floats:
    """Each column's largest size, or NaN. Short rows are joined, for NumPy is slow over them."""
    width = rows.shape[1]
    whole = len(rows) - len(rows) % _JOINED_ROWS
    if whole:
        joined = rows[:whole].reshape(-1, _JOINED_ROWS * width)
        extremes = np.concatenate([joined.max(axis=0), joined.min(axis=0)]).reshape(-1, width)
        rows = np.concatenate([extremes, rows[whole:]])
    sizes: Floats = np.abs(rows).max(axis=0, initial=0.0)
    return sizes
