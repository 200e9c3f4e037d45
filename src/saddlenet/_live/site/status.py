"""What a site can say of itself. It sees no other site's rows, so it cannot know regret."""

import socket
import time
from typing import Any

import numpy as np

from saddlenet._live.config import Config
from saddlenet._live.health import FORMAT, stamp
from saddlenet._live.input.arrivals import Arrivals
from saddlenet._live.site.exchange import Exchange
from saddlenet._live.site.rounds import Rounds
from saddlenet._live.site.task import Task
from saddlenet._privacy.facts import joined
from saddlenet._session.summary import jsonable

_STALE_ROUNDS, _STALE_LEAST, _STALE_UNDATED = 3, 60.0, 600.0  # the last two in seconds


def status_of(
    config: Config, rounds: Rounds, exchange: Exchange, arrivals: Arrivals, task: Task
) -> dict[str, Any]:
    engine, neighbours = exchange.engines.first, exchange.neighbours
    diverged = rounds.state == "diverged"
    status = {
        "site": config.site,
        "status": rounds.state,
        "written": stamp(time.time()),
        "written_every": config.report_every,
        "host": socket.gethostname(),
        "rounds": engine.rounds,
        "joining": neighbours.joining,
        "ahead_of_network": rounds.is_ahead,
        "rows": {
            **{name: task.counts[name] for name in ("read", "learned", "late")},
            "waiting": 0 if exchange.open else rounds.batch.rows,
            "skipped": dict(task.skipped),
            "filled": task.filled,
            "held": len(arrivals.held),
            "repeated": arrivals.repeats.count,
            "late_in_a_row": rounds.late_in_a_row,
            "last_time": _spelled(task.last_instant, config),
            "last_usable": stamp(task.last_usable),
            "stale_after": None if arrivals.source.ended else _stale_after(config),
        },
        **task.facts(),
        "privacy": joined([each.facts() for each in exchange.engines.releases]),
        "neighbours": {
            neighbour.link.site: {
                "health": neighbours.health(k),
                "round": neighbour.latest,
                "missed": engine.links.counts[k, 1],
                "at_cap": exchange.engines.at_cap(k),
                "disagreement": None if diverged else engine.disagreement(k),
            }
            for k, neighbour in enumerate(neighbours.all)
        },
        "sent": {name: neighbours.sent[name] for name in ("messages", "bytes")},
        "dropped": dict(neighbours.dropped),
        "closed_connections": neighbours.sockets.hang_ups,
    }
    return FORMAT.stamped(jsonable(status | ({"model": None} if diverged else {})))


def _spelled(instant: float | None, config: Config) -> str | None:
    return None if instant is None else config.clock.rules.spell(np.array([instant]))[0]


def _stale_after(config: Config) -> float:
    step = config.clock.length.micros / 1e6 if config.clock.columns else 0
    return config.stale_after or (
        max(_STALE_ROUNDS * step, _STALE_LEAST) if step else _STALE_UNDATED
    )


def describe(status: dict[str, Any]) -> str:
    """One line for the log."""
    rows, loss = status["rows"], status["mean_loss"]
    line = f"Round {status['rounds']}: {rows['learned']} rows learned"
    line += f", {sum(rows['skipped'].values())} skipped"
    if loss["all"] is not None:
        line += f", mean loss {loss['all']:.4g}"
    if loss["recent"] not in (None, loss["all"]):
        line += f" (lately {loss['recent']:.4g})"
    for site, facts in status["neighbours"].items():
        apart = facts["disagreement"]
        line += f"; {site} {facts['health']}" + ("" if apart is None else f", {apart:.2%} apart")
        line += ", at its cap" * facts["at_cap"]
        line += f", {facts['missed']} rounds missed" if facts["missed"] else ""
    for reason, count in status["dropped"].items():
        line += f"; dropped {count} ({reason})"
    return " ".join([line + ".", *(status["privacy"] or {}).get("warnings", ())])
