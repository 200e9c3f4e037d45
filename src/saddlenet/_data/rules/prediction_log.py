"""The lines of predictions.csv, for tables, scenarios and live agents."""

from collections.abc import Mapping
from typing import Any

from saddlenet._base.csv import as_lines
from saddlenet._base.types import Floats
from saddlenet._data.rules.schema import Schema


def log_lines(rows: Mapping[str, Any], z: Floats, schema: Schema | None, header: bool) -> str:
    """`rows` are columns. After "target" come the predictions, from z = h·x or NaN."""
    columns = {}
    for name, column in rows.items():
        columns[name] = column
        if name == "target":
            columns |= schema.outputs(z) if schema else {"prediction": z}
    return as_lines(columns, header)
