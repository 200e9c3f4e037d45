"""A site's status as Prometheus metrics."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from saddlenet._live.health import troubles


class StatusCollector(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        rows, neighbours = status["rows"], status["neighbours"]
        horizons = status.get("ahead", {})

        def each(group: Mapping[str, Any], fact: str) -> dict[str, Any]:
            return {name: facts[fact] for name, facts in group.items()}

        def counter(name: str, text: str, values: Any, label: str = "") -> Metric:
            return self._family(CounterMetricFamily, name, text, values, label)

        def gauge(name: str, text: str, values: Any, label: str = "") -> Metric:
            return self._family(GaugeMetricFamily, name, text, values, label)

        yield gauge("healthy", "1 if /health passes", not troubles(status))
        yield gauge("round", "The last round done", status["rounds"])
        for name in ("read", "learned", "late", "repeated"):
            yield counter(f"rows_{name}", f"Rows that were {name}", rows[name])
        yield counter("rows_skipped", "Rows that were skipped", rows["skipped"], "reason")
        last = datetime.fromisoformat(rows["last_usable"]).timestamp()
        yield gauge("last_usable_row_timestamp_seconds", "When a usable row last came", last)
        yield gauge("mean_loss", "The mean loss on own rows", status["mean_loss"], "over")
        yield gauge("recent_error", "RMSE, or the share misclassified", status["recent_error"])
        rmse = each(each(horizons, "rmse"), "forecast")
        yield gauge("forecast_rmse", "Over all scored forecasts", rmse, "ahead")
        covered = each(horizons, "coverage")
        yield gauge("forecast_coverage", "The share inside their intervals", covered, "ahead")
        shrunk = (status.get("privacy") or {}).get("share_shrunk")
        yield gauge("privacy_share_shrunk", "Rows too large for the public units", shrunk)
        up = {site: health == "ok" for site, health in each(neighbours, "health").items()}
        yield gauge("neighbour_up", "1 if its health is ok", up, "neighbour")
        missed, apart = each(neighbours, "missed"), each(neighbours, "disagreement")
        yield counter("neighbour_missed_rounds", "Rounds with no message", missed, "neighbour")
        yield gauge("neighbour_disagreement", "Relative distance of models", apart, "neighbour")
        capped = each(neighbours, "at_cap")
        yield gauge("neighbour_at_cap", "1 if its pull sits at the cap", capped, "neighbour")
        yield counter("dropped", "Packets and connections refused", status["dropped"], "reason")
        yield counter("sent_bytes", "Bytes of the algorithm's messages", status["sent"]["bytes"])

    def _family(self, kind: Any, name: str, text: str, values: Any, label: str) -> Metric:
        labels = ["site", label] if label else ["site"]
        family = kind(f"saddlenet_{name}", text, labels=labels)
        for key, value in (values if label else {"": values}).items():
            if value is not None:
                family.add_metric([self._status["site"], key][: len(labels)], float(value))
        return family  # type: ignore[no-any-return]
