"""The predictor seam: from a row and its agent's state to a prediction."""

from typing import Any

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats, Ints
from saddlenet._losses import Loss, Objective, Softmax
from saddlenet._streams.chunk import Chunk


class Predictor:
    """The shared model's h·x. A kind that `learns` keeps state of its own, and sends nothing.

    Agents are numbered within the block, and predictions are in the units that they learn in.
    """

    learns = False  # whether `follow` must see every round

    def predict(self, features: Any, agents: Ints, models: Floats) -> Floats:
        """For rows (n, p), each at one of `agents`, whose next plays are `models`."""
        return products(features, models, agents)

    def follow(self, chunk: Chunk, plays: Floats) -> Floats:
        """Each sample's prediction from before its round. The plays are (rounds, agents, p)."""
        return self.predict(chunk.features, chunk.owners(), plays.reshape(-1, plays.shape[-1]))

    def snapshot(self) -> Arrays:
        """Arrays with a row for each agent. They are restored in place."""
        return {}


class ClassScores(Predictor):
    """Softmax's: a row of K scores, of which the largest names the class."""

    def predict(self, features: Any, agents: Ints, models: Floats) -> Floats:
        by_class = models.reshape(len(models), -1, features.shape[1]).swapaxes(0, 1)
        return np.column_stack([products(features, rows, agents) for rows in by_class])


class OwnPredictions(Predictor):
    """What an objective's own `predict` says. A run records NaN for one that has none."""

    def __init__(self, loss: Objective | None, name: str) -> None:
        """Stored models keep the objective's name alone, so that loading them runs no code."""
        self._loss, self.name = loss, name

    def predict(self, features: Any, agents: Ints, models: Floats) -> Floats:
        if self._loss is None:
            raise InputError(
                f"These models are of the objective {self.name}, whose code is not stored with "
                "them. Apply it yourself to a site's coefficients."
            )
        rows = features.copy() if isinstance(features, np.ndarray) else features.toarray()
        pairs = zip(agents, rows, strict=True)
        return np.array([self._loss.predict(models[k].copy(), row) for k, row in pairs], np.float64)

    def follow(self, chunk: Chunk, plays: Floats) -> Floats:
        if self._loss is None or type(self._loss).predict is Objective.predict:
            return np.full(len(chunk.targets), np.nan)
        return super().follow(chunk, plays)


def predictor_for(loss: Objective) -> Predictor:
    """The shared model's predictions under this loss."""
    if isinstance(loss, Softmax):
        return ClassScores()
    return Predictor() if isinstance(loss, Loss) else OwnPredictions(loss, loss.name)


def products(features: Any, models: Floats, owners: Ints) -> Floats:
    """h·x for each row, dense or sparse, where x is its owner's row of `models`."""
    if isinstance(features, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", features, models[owners]))
    entries = features.tocoo()
    terms = entries.data * models[owners[entries.row], entries.col]
    return np.asarray(np.bincount(entries.row, terms, len(owners)), np.float64)
