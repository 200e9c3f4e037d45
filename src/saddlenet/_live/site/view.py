"""What a site knew at one moment. Nothing in it changes, so any thread may answer from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Predict = Callable[[Mapping[str, object]], Any]


@dataclass(frozen=True)
class SiteView:
    status: dict[str, Any]
    predict: Predict  # raises InputError where it cannot
    forecasts: list[dict[str, Any]] | None  # None at a site that does not forecast
    check: Callable[[Mapping[str, object]], None] = lambda _: None  # a posted row, as `predict`
    takes_rows: bool = False
    stale: bool = False  # whether the forecasts' times have passed
