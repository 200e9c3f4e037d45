"""What a table's columns, sites and times are, for those who see it only as a stream."""

from collections.abc import Callable, Mapping
from typing import Any

from saddlenet._data.files.census import Census
from saddlenet._data.files.manifest import Manifest
from saddlenet._data.rules.clock import Clock
from saddlenet._streams.base import Description


class TableDescription(Description):
    def __init__(self, manifest: Manifest, census: Census, clock: Callable[[], Clock]) -> None:
        self._manifest, self._census, self._clock = manifest, census, clock
        self.schema, self.options = manifest.schema, manifest.options

    @property
    def skipped(self) -> Mapping[str, int]:
        return self._census.skipped

    @property
    def filled(self) -> Mapping[str, int]:
        return self._census.filled

    @property
    def flattery(self) -> str:
        lagged = [feature for feature in self._manifest.schema.features if feature.lagged]
        spans = [length.micros for feature in lagged if (length := feature.span_length)]
        step = self._clock().length.micros if spans else 1.0
        lags = [*(f.lag for f in lagged if f.lag), *(round(span / step) for span in spans)]
        if (steps := min(lags, default=1)) <= 1:
            return ""
        return (
            f"The shortest lag is {steps:,} steps, but each row is predicted by a model that has "
            f"learned the targets up to one step before it. So these scores flatter a forecast "
            f"{steps:,} steps ahead, and cannot rank methods for one. For that, use saddlenet "
            f"forecast --ahead {steps}."
        )

    def site_rows(self) -> dict[str, dict[str, Any]]:
        counts = self._census.sites.items()
        return {site: {"rows_used": n.used, "skipped": n.skipped} for site, n in counts}

    def stored(self) -> dict[str, Any]:
        return self._manifest.to_json(list(self._census.sites))
