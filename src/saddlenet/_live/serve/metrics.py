"""A site's status as Prometheus metrics.

Prometheus takes any fall of a counter for a fresh start from 0. A status's counts fall to the
checkpoint's after a crash, so each counter here is the sum of their rises since the agent's start.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from saddlenet._base.storage import Header
from saddlenet._live.health import own_troubles, troubles


class Family(NamedTuple):
    name: str
    help: str
    values: Mapping[str, float | None] | float | None  # by the label's value, if it has a label
    label: str = ""

    def samples(self, site: str) -> Iterator[tuple[tuple[str, ...], float]]:
        """The labels' values, and the number."""
        if isinstance(self.values, Mapping):
            yield from (((site, key), v) for key, v in self.values.items() if v is not None)
        elif self.values is not None:
            yield (site,), self.values

    @property
    def about(self) -> tuple[str, str, list[str]]:
        return f"saddlenet_{self.name}", self.help, ["site", self.label] if self.label else ["site"]


def _each(group: Mapping[str, Header], fact: str) -> Header:
    return {name: facts.get(fact) for name, facts in group.items()}


def _counts(status: Header) -> Iterator[Family]:
    rows, missed = status["rows"], _each(status["neighbours"], "missed")
    for name in ("read", "learned", "late", "repeated"):
        yield Family(f"rows_{name}", f"Rows that were {name}", rows[name])
    yield Family("corrections", "Rows that replaced an earlier one", rows["corrections"])
    yield Family("rows_skipped", "Rows that were skipped", rows["skipped"], "reason")
    yield Family("neighbour_missed_rounds", "Rounds with no message", missed, "neighbour")
    yield Family("dropped", "Packets and connections refused", status["dropped"], "reason")
    yield Family("sent_bytes", "Bytes of the algorithm's messages", status["sent"]["bytes"])


def _levels(status: Header) -> Iterator[Family]:
    neighbours, horizons = status["neighbours"], status.get("ahead", {})
    yield Family("healthy", "1 if /health passes", not own_troubles(status))
    yield Family("troubles", "How many /health lists", len(troubles(status)))
    yield Family("round", "The last round done", status["rounds"])
    last = datetime.fromisoformat(status["rows"]["last_usable"]).timestamp()
    yield Family("last_usable_row_timestamp_seconds", "When a usable row last came", last)
    yield Family("mean_loss", "The mean loss on own rows", status["mean_loss"], "over")
    yield Family("recent_error", "RMSE, or the share misclassified", status["recent_error"])
    rmse, covered = _each(_each(horizons, "rmse"), "forecast"), _each(horizons, "coverage")
    yield Family("forecast_rmse", "Over all scored forecasts", rmse, "ahead")
    yield Family("forecast_coverage", "The share inside their intervals", covered, "ahead")
    shrunk = (status.get("privacy") or {}).get("share_shrunk")
    yield Family("privacy_share_shrunk", "Rows too large for the public units", shrunk)
    up = {site: health == "ok" for site, health in _each(neighbours, "health").items()}
    yield Family("neighbour_up", "1 if its health is ok", up, "neighbour")
    apart, capped = _each(neighbours, "disagreement"), _each(neighbours, "at_cap")
    yield Family("neighbour_disagreement", "Relative distance of models", apart, "neighbour")
    yield Family("neighbour_at_cap", "1 if its pull sits at the cap", capped, "neighbour")


class Metrics:
    def __init__(self, first: Header) -> None:
        """`first` is the status at the agent's start."""
        self._lasting = CollectorRegistry()
        ProcessCollector(registry=self._lasting)
        self._counters = {
            family.name: Counter(*family.about, registry=self._lasting) for family in _counts(first)
        }
        self._last = {
            (family.name, labels): value
            for family in _counts(first)
            for labels, value in family.samples(first["site"])
        }
        self.text(first)  # so that the counters are dated from now

    def text(self, status: Header) -> bytes:
        for family in _counts(status):
            for labels, value in family.samples(status["site"]):
                rise = value - self._last.get((family.name, labels), 0)
                self._counters[family.name].labels(*labels).inc(max(rise, 0))
                self._last[family.name, labels] = value
        present = CollectorRegistry()
        for family in _levels(status):
            gauge = Gauge(*family.about, registry=present)
            for labels, value in family.samples(status["site"]):
                gauge.labels(*labels).set(value)
        return generate_latest(present) + generate_latest(self._lasting)
