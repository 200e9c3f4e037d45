"""An agent's HTTP routes. They answer from the site's last view, in a thread of their own."""

import asyncio
import hmac
import json
import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from saddlenet._base.errors import InputError, RunError, listed
from saddlenet._base.limits import in_bytes
from saddlenet._live.health import troubles
from saddlenet._live.log import log
from saddlenet._live.serve.endpoint import TOKEN_VARIABLE, Endpoint, is_loopback
from saddlenet._live.serve.metrics import StatusCollector
from saddlenet._live.site.view import SiteView

MAX_BODY_BYTES = 2**20
_BODY_SECONDS = 10.0
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ROUTES = "GET /forecast", "POST /predict", "GET /status", "GET /health", "GET /metrics"

# A request that is no HTTP gets its 400. It is not worth a traceback in the agent's log.
_server_log = logging.getLogger("saddlenet.agent.http")
_server_log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))


def _answer(body: Any, status: int = 200, **headers: str) -> web.Response:
    text = json.dumps(body, ensure_ascii=False).encode(errors="replace") + b"\n"
    return web.Response(body=text, status=status, content_type="application/json", headers=headers)


def _refusal(status: int, why: str, **headers: str) -> web.Response:
    return _answer({"error": why}, status, **headers)


class _Routes:
    def __init__(self, token: str, view: Callable[[], SiteView]) -> None:
        self._token, self._view = token.encode(), view

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        if self._token and not hmac.compare_digest(given, self._token):
            why = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
            return _refusal(401, why, **{"WWW-Authenticate": "Bearer"})
        host = request.headers.get("Host", "localhost")
        # Or a web page could point a name of its own at loopback, and read the answers.
        if not (self._token or is_loopback(host) or is_loopback(host.rpartition(":")[0])):
            return _refusal(403, f"Only localhost is served, unless {TOKEN_VARIABLE} is set.")
        try:
            return await handler(request)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            why = f"There is no {request.method} {request.path:.80}. Use {listed(_ROUTES)}."
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
            return _refusal(error.status, why, **allowed)

    async def forecast(self, _: web.Request) -> web.Response:
        view = self._view()
        if view.forecasts is None:
            return _refusal(404, "This site does not forecast. Deploy it with --ahead.")
        origin = view.status["rows"]["last_time"]
        return _answer({"site": view.status["site"], "origin": origin, "forecasts": view.forecasts})

    async def predict(self, request: web.Request) -> web.Response:
        too_large = f"The body is past the limit of {in_bytes(MAX_BODY_BYTES)}. Send one row."
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return _refusal(413, too_large)
        try:
            row = json.loads(await asyncio.wait_for(request.read(), _BODY_SECONDS))
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, too_large)
        except (TimeoutError, ConnectionError):
            return _refusal(408, f"The whole body did not come within {_BODY_SECONDS:g} s.")
        except (ValueError, RecursionError, web.RequestPayloadError) as error:
            return _refusal(400, f"The body is not JSON: {error!s:.200}.")
        if not isinstance(row, dict) or any(isinstance(v, list | dict) for v in row.values()):
            return _refusal(400, 'The body must be one JSON object of cells, like {"x": 1.5}.')
        try:
            prediction = self._view().predict(row)
        except InputError as error:
            return _refusal(422, str(error))
        except OverflowError:
            prediction = math.inf
        if isinstance(prediction, float) and not math.isfinite(prediction):
            return _refusal(422, "The row's values are too large to give a finite prediction.")
        return _answer({"prediction": prediction})

    async def status(self, _: web.Request) -> web.Response:
        return _answer(self._view().status)

    async def health(self, _: web.Request) -> web.Response:
        found = troubles(self._view().status)
        return _answer({"healthy": not found, "troubles": found}, 503 if found else 200)

    async def metrics(self, _: web.Request) -> web.Response:
        registry = CollectorRegistry()
        registry.register(StatusCollector(self._view().status))
        ProcessCollector(registry=registry)
        return web.Response(body=generate_latest(registry), headers={"Content-Type": _METRICS_TYPE})


@contextmanager
def serving(endpoint: Endpoint, view: Callable[[], SiteView]) -> Iterator[str]:
    """Yields the server's URL."""
    routes = _Routes(endpoint.token, view)
    app = web.Application(middlewares=[routes.guard], client_max_size=MAX_BODY_BYTES + 1)
    for method, path in map(str.split, _ROUTES):
        add = app.router.add_get if method == "GET" else app.router.add_post
        add(path, getattr(routes, path[1:]))
    runner = web.AppRunner(
        app, access_log=None, logger=_server_log, shutdown_timeout=1.0, auto_decompress=False
    )

    async def start() -> int:
        await runner.setup()
        await web.TCPSite(runner, endpoint.host.strip("[]"), endpoint.port).start()
        return int(runner.addresses[0][1])

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="saddlenet http", daemon=True)
    thread.start()
    try:
        try:
            port = asyncio.run_coroutine_threadsafe(start(), loop).result()
        except OSError as error:
            raise RunError(
                f"Could not serve HTTP on {endpoint.host}:{endpoint.port}: {error.strerror}. "
                "Give --http a free port, and a host that is this machine."
            ) from None
        log.info("Serving http://%s:%d.", endpoint.host, port)
        yield f"http://{endpoint.host}:{port}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
