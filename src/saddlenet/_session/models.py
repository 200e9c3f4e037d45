"""Each site's model, ready to apply to new rows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from saddlenet._base.errors import InputError, listed, unknown
from saddlenet._base.types import Floats
from saddlenet._engine.predictor import ClassScores, OwnPredictions, Predictor
from saddlenet._streams.arrays import as_floats

if TYPE_CHECKING:
    from saddlenet._data.files import Schema, TableOptions


@dataclass(frozen=True, repr=False, eq=False)
class Models:
    """From `saddlenet.load(folder)`. Its `predict` is what `saddlenet predict` runs."""

    sites: Sequence[str]
    _values: Floats
    _schema: "Schema | None" = None
    _options: "TableOptions | None" = None
    classifies: bool = False
    _predictor: Predictor = field(default_factory=Predictor)
    _columns: int | None = None  # a row's features, where a model has another length

    def __repr__(self) -> str:
        return f"<Models of {listed(self.sites, 5)}>"

    def coefficients(self, site: str | int) -> dict[str, Any]:
        """{"coefficients": {COLUMN: ...}, "intercept": ...}, in the file's own units."""
        return self._named(self._values[agent_number(self.sites, site)])

    def _named(self, x: Floats) -> dict[str, Any]:
        if self._schema and not isinstance(self._predictor, OwnPredictions):
            return self._schema.in_file_units(x)
        return {
            "coefficients": {f"x{k + 1}": v for k, v in enumerate(x.tolist())},
            "intercept": 0.0,
        }

    def predict(
        self, rows: Any, site: str | int | None = None, probabilities: bool = False, **reading: Any
    ) -> Any:
        """Predictions, or labels, for new rows.

        After a run on a table, `rows` is a file or a frame, matched by column name, and with no
        `site` each row uses its own site's model. Otherwise it is an array, as in `apply`.
        `probabilities` gives each class's, in place of the likeliest class.
        `reading` replaces the run's options for reading a file, such as its `encoding`.
        """
        if probabilities and not self.classifies:
            raise InputError("Only a loss that classifies, such as softmax, gives probabilities.")
        if self._schema is not None:
            table = self._on_table(rows, site, reading)
            return table.probabilities if probabilities else table.values
        columns = self._columns or self._values.shape[1]
        z = apply(self._predictor, self._values, columns, self.sites, rows, site)
        if not self.classifies:
            return z
        many = isinstance(self._predictor, ClassScores)
        scores = z if many else np.stack([np.zeros_like(z), z], axis=-1)
        if probabilities:
            odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
            return odds / odds.sum(axis=-1, keepdims=True)
        return scores.argmax(axis=-1) if many else np.where(z > 0, 1.0, -1.0)

    def _on_table(self, rows: Any, site: str | int | None, reading: Mapping[str, Any]) -> Any:
        from saddlenet._data.files import TableOptions, predict_table

        if not (self._schema and self._options):
            raise InputError(
                "These models were not learned from a table, so they have no columns to match. "
                "In Python, saddlenet.load(folder).predict takes an array."
            )
        options = TableOptions.from_json(self._options.to_json() | dict(reading))
        name = None if site is None else self.sites[agent_number(self.sites, site)]
        predict = functools.partial(self._predictor.predict, models=self._values)
        return predict_table(self._schema, options, self.sites, predict, rows, name)


def agent_number(sites: Sequence[str], site: str | int) -> int:
    """Text is a site's name, and an integer its place."""
    if isinstance(site, int | np.integer) and 0 <= site < len(sites):
        return int(site)
    if str(site) not in sites:
        raise unknown("site", str(site), sites)
    return sites.index(str(site))


def apply(
    predictor: Predictor,
    models: Floats,
    p: int,
    sites: Sequence[str],
    features: Any,
    site: str | int | None,
) -> Any:
    """With a site, features are (..., p). With none they are (N, [q,] p), by agent."""
    features, agents = as_floats("features", features), len(models)
    by_agent = features.ndim in (2, 3) and len(features) == agents
    if features.shape[-1:] != (p,) or (site is None and not by_agent):
        raise InputError(
            f"features have shape {features.shape}. Give ({agents}, {p}), one row for each agent, "
            f"or name a site and give rows of {p}."
        )
    rows = features.reshape(-1, p)
    if site is None:
        owners = np.repeat(np.arange(agents), len(rows) // agents)
    else:
        owners = np.full(len(rows), agent_number(sites, site))
    z = predictor.predict(rows, owners, models)
    return z.reshape(features.shape[:-1] + z.shape[1:])[()]
