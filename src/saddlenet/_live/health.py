"""Whether a site is well, judged from its status. `/health` and `saddlenet status` both ask.

A site's own troubles make its answers doubtful, and a neighbour's only cost it news. `status` reads
each site's status from its folder or its URL, and lists both kinds.
"""

import http.client
import json
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header
from saddlenet._live.config import CONFIG_NAME, read_config
from saddlenet._live.keys import TOKEN_VARIABLE, given_token
from saddlenet._live.transport.wire import printable


def _with_times(status: Header, _: Arrays) -> None:
    """Version 1 wrote no times. Its reader supplies `written`, from the file."""
    unknown = dict.fromkeys(("last_time", "last_usable", "stale_after"))
    status["rows"] |= unknown | {"held": 0, "repeated": 0, "late_in_a_row": 0}
    status |= {"written_every": 60.0, "host": None, "recent_error": None}
    status |= {"joining": False, "ahead_of_network": False}
    for facts in status["neighbours"].values():
        facts["at_cap"] = False


FORMAT = Format("agent status", {2: [_with_times]})
STATUS, LOCK = "status.json", "lock"  # in a site's state folder
_PATIENCE = 5.0  # seconds for a URL
_MOST_BYTES = 2**26
_HEARD = ("ok", "late")
_SLACK = 30.0  # seconds that a status may be overdue
_OUT_OF_STEP = 10  # rows in a row that came long after their rounds


def stamp(seconds: float) -> str:
    """A time of the machine's clock, in ISO 8601."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _age(written: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(written)).total_seconds()


def _duration(seconds: float) -> str:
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
    is_fresh = _age(status["written"]) <= status["written_every"] + _SLACK
    return bool(is_fresh and status["status"] == "running")


def own_troubles(status: Header) -> list[str]:
    """Those that make its own answers doubtful."""
    if status["status"] != "running":
        return [] if status["status"] == "finished" else [f"it has {status['status']}"]
    if not _is_at_work(status):
        age = _duration(_age(status["written"]))
        return [f"its status is {age} old, so its agent is dead or stuck"]
    found, rows = [], status["rows"]
    if rows["stale_after"] and (since := _age(rows["last_usable"])) > rows["stale_after"]:
        found.append(f"no usable row has come for {_duration(since)}")
    if rows["late_in_a_row"] >= _OUT_OF_STEP:
        found.append(f"its last {rows['late_in_a_row']} rows came long after their rounds")
    if status["joining"]:
        found.append("it waits for a neighbour to hand it the network's model")
    if status["ahead_of_network"]:
        found.append("its rows' times are far ahead of every other site's")
    if status.get("stale"):
        found.append("its forecasts are for times that have passed")
    return found


def status(*places: str | os.PathLike[str]) -> list[Header]:
    """The health of live agents, as `saddlenet status` shows it.

    Args:
        *places: Sites' folders, their state folders, a deployment's folder, or the URLs of agents
            that serve HTTP. A token is taken from the environment variable SADDLENET_TOKEN.

    Returns:
        For each site: its name `site`, the `place` that was asked, its `status` as in status.json
        or None, and its `troubles` in words. A site that is well has none.

    Example:
        >>> _ = open("sample.csv", "w").write("site,x,y\\nnorth,1,2\\nsouth,2,4\\n")
        >>> _ = sn.deploy("sample.csv", "sites", site="site", target="y")
        >>> [(each["site"], each["troubles"]) for each in sn.status("sites/north")]
        [('north', ['it has never run here'])]
    """
    found = [each for place in places for each in _sites_at(os.fspath(place))]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(_report, found))


def state_folder(folder: Path) -> Path:
    """From a site's folder, or from its state folder."""
    config = folder / CONFIG_NAME
    return folder / read_config(config).state if config.is_file() else folder


def _sites_at(place: str) -> Sequence[str | Path]:
    if place.lower().startswith(("http://", "https://")):
        return [place]
    path = Path(place)
    folder = path.parent if path.is_file() and path.name in (CONFIG_NAME, STATUS) else path
    if (folder / CONFIG_NAME).is_file() or (folder / STATUS).is_file():
        return [folder]
    if sites := sorted(config.parent for config in folder.glob(f"*/{CONFIG_NAME}")):
        return sites
    raise InputError(
        f"{place} holds no {CONFIG_NAME} and no {STATUS}. Give a site's folder, the --out folder "
        "of `saddlenet deploy`, or a URL such as http://127.0.0.1:8000."
    )


def _report(place: str | Path) -> Header:
    name = place if isinstance(place, str) else place.resolve().name
    try:
        facts = _fetched(place) if isinstance(place, str) else _read(state_folder(place))
        name, found = facts["site"], troubles(facts)
    except InputError as why:
        facts, found = None, [printable(str(why).rstrip("."))]
    except (ValueError, KeyError, TypeError, AttributeError):
        facts, found = None, ["what it holds is no agent's status"]
    return {"site": name, "place": str(place), "status": facts, "troubles": found}


def _read(folder: Path) -> Header:
    path = folder / STATUS
    try:
        values, written = json.loads(path.read_bytes()), stamp(path.stat().st_mtime)
    except FileNotFoundError:
        raise InputError("it has never run here") from None
    except OSError as error:
        raise InputError(f"{path} could not be read: {error.strerror}") from None
    facts = FORMAT.stamped({"written": written} | FORMAT.upgraded(values, path))
    if facts["status"] == "running" and facts["host"] == socket.gethostname() and _is_free(folder):
        facts["status"] = "died"
    return facts


def _is_free(folder: Path) -> bool:
    """A running agent holds its folder's lock, and one that was killed does not."""
    try:
        with locked(folder / LOCK, wait=False):
            return True
    except OSError:
        return False


def _fetched(url: str) -> Header:
    """Through no proxy and no redirection, since the token is for the host that was named."""
    headers = {"Authorization": f"Bearer {token}"} if (token := given_token()) else {}
    scheme, host, path, *_ = urlsplit(url)
    kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
    try:
        with closing(kind(host, timeout=_PATIENCE)) as connection:
            route = path.rstrip("/").removesuffix("/status") + "/status"
            connection.request("GET", route, headers=headers)
            body = (answer := connection.getresponse()).read(_MOST_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"it does not answer: {error}") from None
    if answer.status != 200:
        hint = f"; set {TOKEN_VARIABLE} to its token" if answer.status == 401 else ""
        raise InputError(f"it answered {answer.status} {answer.reason}{hint}")
    return FORMAT.stamped(FORMAT.upgraded(json.loads(body), url))
