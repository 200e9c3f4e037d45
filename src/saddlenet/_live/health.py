"""Whether a site is well, judged from its status. `/health` and `saddlenet status` both ask."""

from datetime import UTC, datetime

from saddlenet._base.formats import Format
from saddlenet._base.storage import Arrays, Header


def _with_times(status: Header, _: Arrays) -> None:
    """Version 1 wrote no times. Its reader supplies `written`, from the file."""
    unknown = dict.fromkeys(("last_time", "last_usable", "stale_after"))
    status["rows"] |= unknown | {"held": 0, "repeated": 0, "late_in_a_row": 0}
    status |= {"written_every": 60.0, "host": None, "recent_error": None}
    status |= {"joining": False, "ahead_of_network": False}
    for facts in status["neighbours"].values():
        facts["at_cap"] = False


FORMAT = Format("agent status", {2: [_with_times]})
_HEARD = ("ok", "late")
_SLACK = 30.0  # seconds that a status may be overdue
_OUT_OF_STEP = 10  # rows in a row that came long after their rounds


def stamp(seconds: float) -> str:
    """A time of the machine's clock, in ISO 8601."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def age(written: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(written)).total_seconds()


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def troubles(status: Header) -> list[str]:
    """What is wrong at a site now, in words. A well one has none."""
    links = status["neighbours"].items() if _is_at_work(status) else ()
    unheard = [(site, facts["health"]) for site, facts in links if facts["health"] not in _HEARD]
    return own_troubles(status) + [f"its neighbour {site} is {how}" for site, how in unheard]


def _is_at_work(status: Header) -> bool:
    is_fresh = age(status["written"]) <= status["written_every"] + _SLACK
    return bool(is_fresh and status["status"] == "running")


def own_troubles(status: Header) -> list[str]:
    """Those that make its own answers doubtful."""
    if status["status"] != "running":
        return [] if status["status"] == "finished" else [f"it has {status['status']}"]
    if not _is_at_work(status):
        return [
            f"its status is {duration(age(status['written']))} old, so its agent is dead or stuck"
        ]
    found, rows = [], status["rows"]
    if rows["stale_after"] and (since := age(rows["last_usable"])) > rows["stale_after"]:
        found.append(f"no usable row has come for {duration(since)}")
    if rows["late_in_a_row"] >= _OUT_OF_STEP:
        found.append(f"its last {rows['late_in_a_row']} rows came long after their rounds")
    if status["joining"]:
        found.append("it waits for a neighbour to hand it the network's model")
    if status["ahead_of_network"]:
        found.append("its rows' times are far ahead of every other site's")
    if status.get("stale"):
        found.append("its forecasts are for times that have passed")
    return found
