"""What a table holds: its columns, sites and rounds, and the rows that were skipped."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from saddlenet._data.rules.layout import LATE, NOT_ROWS

LEFT_OUT = "site not in the network"


@dataclass(frozen=True)
class SiteCount:
    used: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by reason


@dataclass(frozen=True)
class ColumnFacts:
    name: str
    role: str  # target, feature, site, time or unused
    type: str | None = None  # number, text, class or date; None where it was not read
    mean: float | None = None
    scale: float | None = None
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Census:
    rounds: int
    warmup: int
    first_time: str | None
    last_time: str | None
    columns: tuple[ColumnFacts, ...]
    sites: dict[str, SiteCount]
    skipped_elsewhere: dict[str, int]  # by reason: lines that belong to none of `sites`
    filled: dict[str, int] = field(default_factory=dict)  # by feature: cells in the rows used
    changed: dict[str, int] = field(default_factory=dict)  # wild cells, and rows joined or added

    @property
    def rows_used(self) -> int:
        return sum(site.used for site in self.sites.values())

    @property
    def skipped(self) -> dict[str, int]:
        """All that was skipped, by reason, the commonest first."""
        total = Counter(self.skipped_elsewhere)
        for site in self.sites.values():
            total.update(site.skipped)
        return dict(total.most_common())

    @property
    def rows_skipped(self) -> int:
        return sum(self.skipped.values())

    @property
    def rows_late(self) -> int:
        return self.skipped.get(LATE, 0)

    @property
    def rows(self) -> int:
        """Rows of data, used or not. Blank and closing lines are skipped too, but are no rows."""
        return self.rows_used + sum(n for why, n in self.skipped.items() if why not in NOT_ROWS)

    def with_sites(self, names: Sequence[str]) -> "Census":
        sites = {name: self.sites.get(name) or SiteCount() for name in names}
        elsewhere = Counter(self.skipped_elsewhere)
        for name, site in self.sites.items():
            if name not in sites:
                elsewhere += Counter(site.skipped) + Counter({LEFT_OUT: site.used})
        return dataclasses.replace(self, sites=sites, skipped_elsewhere=dict(elsewhere))

    def to_json(self) -> dict[str, Any]:
        totals = ("rows", "rows_used", "rows_skipped", "rows_late", "skipped")
        values = {name: getattr(self, name) for name in totals} | dataclasses.asdict(self)
        values["columns"] = [
            {**column, "categories": None if (c := column["categories"]) is None else list(c)}
            for column in values["columns"]
        ]
        return values
