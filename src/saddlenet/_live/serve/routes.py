"""What an agent answers over HTTP, and to whom.

`guard` turns strangers and web pages away. Questions are answered from the site's last view, so
they never wait for a round. Posted rows are checked and stored by one worker, so that neither a
large batch nor the disk holds up the other routes.
"""

import asyncio
import hmac
import json
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from saddlenet._base.errors import InputError, RunError, listed
from saddlenet._base.limits import in_bytes
from saddlenet._live.config import is_loopback
from saddlenet._live.health import own_troubles, troubles
from saddlenet._live.input.posted import Cells, Inbox
from saddlenet._live.keys import TOKEN_VARIABLE
from saddlenet._live.serve.metrics import Metrics
from saddlenet._live.site.site import SiteView

MAX_BODY_BYTES = 2**20
MAX_CELL = 10_000  # characters
BODY_SECONDS = 10.0
_MOST_NAMED = 20  # bad rows of one request
_MOST_UNANSWERED = 1000
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ROUTES = (
    "POST /rows",
    "POST /predict",
    "GET /forecast",
    "GET /status",
    "GET /health",
    "GET /metrics",
)


def _answer(body: object, status: int = 200) -> web.Response:
    text = json.dumps(body, ensure_ascii=False).encode(errors="replace") + b"\n"
    return web.Response(body=text, status=status, content_type="application/json")


class _Refusal(Exception):
    def __init__(
        self, status: int, why: str, headers: dict[str, str] | None = None, **facts: object
    ) -> None:
        self.answer = _answer({"error": why, **facts}, status)
        self.answer.headers.update(headers or {})


class Routes:
    def __init__(
        self, token: str, view: Callable[[], SiteView], inbox: Inbox, wake: Callable[[], None]
    ) -> None:
        """`wake` tells the site that the inbox has rows."""
        self._token, self._view, self._inbox, self._wake = token.encode(), view, inbox, wake
        self._metrics, self._worker = Metrics(view().status), ThreadPoolExecutor(1)
        self.storing: set[asyncio.Transport | None] = set()  # whose rows the worker has
        self._unanswered = deque[int](maxlen=_MOST_UNANSWERED)  # bodies whose clients gave up

    def application(self, outermost: Middleware) -> web.Application:
        app = web.Application(
            middlewares=[outermost, self.guard], client_max_size=MAX_BODY_BYTES + 1
        )
        for method, path in map(str.split, _ROUTES):
            add = app.router.add_get if method == "GET" else app.router.add_post
            add(path, getattr(self, path[1:]))
        return app

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            return await handler(request)
        except _Refusal as refusal:
            return refusal.answer
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            why = f"There is no {request.method} {request.path:.80}. Use {listed(_ROUTES)}."
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
            return _Refusal(error.status, why, allowed).answer

    def _admit(self, request: web.Request) -> None:
        """With no token, whatever runs on this machine is trusted, but no page in its browser."""
        headers = request.headers
        if self._token:
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
            if not hmac.compare_digest(given, self._token):
                why = (
                    "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
                )
                raise _Refusal(401, why, {"WWW-Authenticate": "Bearer"})
            return
        host = headers.get("Host", "localhost")  # a page can point a name of its own at loopback
        if not (is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            raise _Refusal(403, f"Only localhost is served, unless {TOKEN_VARIABLE} is set.")
        if request.match_info.handler != self.rows:
            return
        if "Origin" in headers or "Sec-Fetch-Site" in headers:
            raise _Refusal(403, f"A web page may not write rows, unless {TOKEN_VARIABLE} is set.")
        # Old browsers send forms with neither header, and only a form of this type can spell JSON.
        if request.content_type == "text/plain":
            raise _Refusal(415, "Send rows with the header 'Content-Type: application/json'.")

    async def rows(self, request: web.Request) -> web.Response:
        body = await _body(request)
        if not self._view().takes_rows:
            raise _Refusal(
                409,
                "This site is a relay, or its rows have ended. To take rows, it needs a path "
                "under [input], where there need be no file, and must run without --no-follow.",
                accepted=0,
            )
        key = request.headers.get("Idempotency-Key", "")
        self.storing.add(transport := request.transport)
        if again := hash(body) in self._unanswered:
            self._unanswered.remove(hash(body))
        work = self._worker.submit(self._store, body, key, again)
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            if again or not work.cancel():  # the rows may be kept
                self._unanswered.append(hash(body))
            raise
        finally:
            self.storing.discard(transport)

    def _store(self, body: bytes, key: str, unanswered: bool) -> web.Response:
        """All of a request's rows are kept, or none."""
        given, check, rows, bad = _parsed(body), self._view().check, [], dict[int, str]()
        for number, row in enumerate(given if isinstance(given, list) else [given], 1):
            try:
                rows.append(_cells(row))
                check(rows[-1])
            except InputError as error:
                bad[number] = _for_a_client(error)
                if len(bad) == _MOST_NAMED:
                    break
        if bad:
            why = f"Row {min(bad)}: {bad[min(bad)]} No row of this request was kept."
            named = [{"row": number, "error": error} for number, error in bad.items()]
            raise _Refusal(422, why, accepted=0, bad_rows=named)
        try:
            new = self._inbox.put(rows, key, unanswered)
        except InputError as error:
            raise _Refusal(422, str(error), accepted=0) from None
        except RunError as error:
            raise _Refusal(503, f"{error} Send them again.", {"Retry-After": "5"}) from None
        self._wake()
        return _answer({"accepted": new, "repeated": len(rows) - new})

    async def predict(self, request: web.Request) -> web.Response:
        try:
            row = _cells(_parsed(await _body(request)))
        except InputError as error:
            raise _Refusal(400, str(error)) from None
        view = self._view()
        try:
            prediction = view.predict(row)
        except InputError as error:
            raise _Refusal(422, _for_a_client(error)) from None
        except OverflowError:
            prediction = math.inf
        if isinstance(prediction, float) and not math.isfinite(prediction):
            raise _Refusal(422, "The row's values are too large to give a finite prediction.")
        return _answer({"prediction": prediction} | ({"stale": True} if view.stale else {}))

    async def forecast(self, _: web.Request) -> web.Response:
        view = self._view()
        if view.forecasts is None:
            raise _Refusal(404, "This site does not forecast. Deploy it with --ahead.")
        about = {"site": view.status["site"], "origin": view.status["rows"]["last_time"]}
        return _answer(about | {"stale": view.stale, "forecasts": view.forecasts})

    async def status(self, _: web.Request) -> web.Response:
        return _answer(self._view().status)

    async def health(self, _: web.Request) -> web.Response:
        """A load balancer asks. A site that works stays in service, whatever its neighbours do."""
        status = self._view().status
        works = not own_troubles(status)
        return _answer({"healthy": works, "troubles": troubles(status)}, 200 if works else 503)

    async def metrics(self, _: web.Request) -> web.Response:
        text = self._metrics.text(self._view().status)
        return web.Response(body=text, headers={"Content-Type": _METRICS_TYPE})


async def _body(request: web.Request) -> bytes:
    too_large = f"The body is past the limit of {in_bytes(MAX_BODY_BYTES)}. Send fewer rows."
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _Refusal(413, too_large)
    try:
        return await asyncio.wait_for(request.read(), BODY_SECONDS)
    except web.HTTPRequestEntityTooLarge:
        raise _Refusal(413, too_large) from None
    except (TimeoutError, ConnectionError):
        raise _Refusal(408, f"The whole body did not come within {BODY_SECONDS:g} s.") from None
    except web.RequestPayloadError as error:
        raise _Refusal(400, f"The body is broken: {error!s:.200}.") from None


def _parsed(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise _Refusal(400, f"The body is not JSON: {error!s:.200}.") from None


def _cells(row: object) -> Cells:
    """A row that a file could hold too."""
    rule = 'A row must be one JSON object of cells, like {"x": 1.5}.'
    if not isinstance(row, dict):
        raise InputError(rule)
    for name, cell in row.items():
        if isinstance(cell, list | dict):
            raise InputError(f"Column {name[:80]!r} has several values. {rule}")
        if isinstance(cell, str) and len(cell) > MAX_CELL:
            raise InputError(f"Column {name[:80]!r} is past a cell's {MAX_CELL:,} characters.")
        if isinstance(cell, str) and cell.encode(errors="replace").decode() != cell:
            raise InputError(f"Column {name[:80]!r} has half a surrogate pair, which is no text.")
    return row


def _for_a_client(error: InputError) -> str:
    return str(error).replace("name it with --missing", "send null")[:1000]
