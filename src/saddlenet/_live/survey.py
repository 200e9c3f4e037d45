"""`saddlenet status`: each site's status, from its folder or its URL, with what is wrong."""

import http.client
import json
import os
import socket
import urllib.error
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError
from saddlenet._base.locks import locked
from saddlenet._live.config import CONFIG_NAME, read_config
from saddlenet._live.health import FORMAT, stamp, troubles
from saddlenet._live.keys import TOKEN_VARIABLE, given_token
from saddlenet._live.site.store import LOCK, STATUS
from saddlenet._live.transport.wire import printable

_PATIENCE = 5.0  # seconds for a URL
_MOST_BYTES = 2**26


class _Unknown(Exception):
    """Its argument says why a site's status could not be had."""


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """The token is for the host that was named."""


def status(*places: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The health of live agents, as `saddlenet status` shows it.

    Args:
        *places: Sites' folders, their state folders, a deployment's folder, or the URLs of agents
            that serve HTTP. A token is taken from the environment variable SADDLENET_TOKEN.

    Returns:
        For each site: its name `site`, the `place` that was asked, its `status` as in status.json
        or None, and its `troubles` in words. A site that is well has none.

    Example:
        >>> _ = open("sample.csv", "w").write("site,x,y\\nnorth,1,2\\nsouth,2,4\\n")
        >>> _ = sn.deploy("sample.csv", "sites", site="site", target="y", warmup=0)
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


def _report(place: str | Path) -> dict[str, Any]:
    name = place if isinstance(place, str) else place.resolve().name
    try:
        facts = _fetched(place) if isinstance(place, str) else _read(state_folder(place))
        name, found = facts["site"], troubles(facts)
    except (_Unknown, InputError) as why:
        facts, found = None, [printable(str(why).rstrip("."))]
    except (ValueError, KeyError, TypeError, AttributeError):
        facts, found = None, ["what it holds is no agent's status"]
    return {"site": name, "place": str(place), "status": facts, "troubles": found}


def _read(folder: Path) -> dict[str, Any]:
    path = folder / STATUS
    try:
        values, written = json.loads(path.read_bytes()), stamp(path.stat().st_mtime)
    except FileNotFoundError:
        raise _Unknown("it has never run here") from None
    except OSError as error:
        raise _Unknown(f"{path} could not be read: {error.strerror}") from None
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


def _fetched(url: str) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {token}"} if (token := given_token()) else {}
    route = url.rstrip("/").removesuffix("/status") + "/status"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), _NoRedirect)
    try:
        with opener.open(urllib.request.Request(route, None, headers), None, _PATIENCE) as answer:
            values = json.loads(answer.read(_MOST_BYTES))
    except urllib.error.HTTPError as error:
        hint = f"; set {TOKEN_VARIABLE} to its token" if error.code == 401 else ""
        raise _Unknown(f"it answered {error.code} {error.reason}{hint}") from None
    except (OSError, http.client.HTTPException) as error:
        why = error.reason if isinstance(error, urllib.error.URLError) else error
        raise _Unknown(f"it does not answer: {why}") from None
    return FORMAT.stamped(FORMAT.upgraded(values, url))
