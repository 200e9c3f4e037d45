"""The description seam: what a stream's columns, sites and times are."""

from collections.abc import Mapping
from typing import Any

from saddlenet._data.rules.schema import Schema


class Description:
    """Of a stream with numbered features, whose times are its rounds. A table has its own kind."""

    schema: Schema | None = None  # a table's columns' names, scales and classes
    options: Any = None  # the TableOptions with which it was read

    @property
    def tabular(self) -> bool:
        return self.schema is not None

    @property
    def skipped(self) -> Mapping[str, int]:
        """The rows that became no sample, by reason."""
        return {}

    @property
    def filled(self) -> Mapping[str, int]:
        """The samples' cells that were carried forward, by feature."""
        return {}

    @property
    def flattery(self) -> str:
        """Why scores on these rows look better than a forecast's would, where they do."""
        return ""

    def site_rows(self) -> dict[str, dict[str, Any]]:
        """Each site's `rows_used`, and its `skipped` by reason."""
        return {}

    def stored(self) -> dict[str, Any] | None:
        """What a checkpoint needs to read the same rounds again, as plain values."""
        return None
