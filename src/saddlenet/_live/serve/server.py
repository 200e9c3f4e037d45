"""An agent's HTTP server, in a thread of its own, so that no client can hold up the learning.

aiohttp speaks the protocol, but would accept connections until the process had no file left for a
checkpoint. So `Connections` accepts them one by one, and hangs up on those that only take room.
"""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from saddlenet._base.errors import InputError, RunError
from saddlenet._live.config import LOOPBACK, is_loopback, require_address
from saddlenet._live.keys import TOKEN_VARIABLE, given_token
from saddlenet._live.log import log
from saddlenet._live.serve.routes import Routes

MAX_CONNECTIONS = 128
IDLE_SECONDS = 30.0  # from one request's start to the next one's
_CROWDED_SECONDS = 0.2  # the same, while there is no room for another
_BACKLOG = 2048  # connections that the system holds meanwhile, at no cost in files
_PAUSE = 0.02  # seconds

# A request that is no HTTP gets its 400. It is not worth a traceback in the agent's log.
_server_log = logging.getLogger("saddlenet.agent.http")
_server_log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))


@dataclass(frozen=True)
class Endpoint:
    """Where an agent serves, and who may ask."""

    host: str
    port: int
    token: str  # empty for none

    @classmethod
    def of(cls, given: int | str) -> "Endpoint":
        """From [HOST:]PORT."""
        host, _, port = str(given).strip().rpartition(":")
        host = host or LOOPBACK
        try:
            require_address("--http", f"{host}:{port}")
        except InputError:
            raise InputError(
                f"--http is {given!r}, but it must be PORT or HOST:PORT, with a port up to 65535."
            ) from None
        if not (token := given_token()) and not is_loopback(host):
            raise InputError(
                f"--http {given} lets other machines ask, so it needs a token. Put a long random "
                f"one in the environment variable {TOKEN_VARIABLE}, or give only a port."
            )
        return cls(host, int(port), token)

    def listen(self) -> socket.socket:
        """On the host's IPv4 address or, if it has none, its IPv6 one."""
        try:
            found = socket.getaddrinfo(self.host.strip("[]"), self.port, type=socket.SOCK_STREAM)
            family, *_, address = min(found)
            return socket.create_server(address, family=family, backlog=_BACKLOG)
        except (OSError, UnicodeError) as error:
            raise RunError(
                f"Could not serve HTTP on {self.host}:{self.port}: {error}. Give --http a free "
                "port, and a host that is this machine."
            ) from None


class Connections:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._heard: dict[asyncio.Transport, float] = {}  # when its last request began or ended

    @web.middleware
    async def note(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._hear(request.transport)
        try:
            return await handler(request)
        finally:
            self._hear(request.transport)

    def _hear(self, transport: asyncio.Transport | None) -> None:
        if transport in self._heard:
            self._heard[transport] = time.monotonic()

    def _hang_up(self, seconds: float, leaving: int) -> None:
        """On the quietest ones, if they were quiet so long and do not wait for the disk."""
        self._heard = {t: at for t, at in self._heard.items() if _holds_a_file(t)}
        limit, storing = time.monotonic() - seconds, self._routes.storing
        quiet = [t for t, at in self._heard.items() if at < limit and t not in storing]
        excess = max(len(self._heard) - leaving, 0)
        for transport in sorted(quiet, key=self._heard.__getitem__)[:excess]:
            transport.abort()
            del self._heard[transport]

    async def accept(self, listener: socket.socket, server: web.Server) -> None:
        loop = asyncio.get_running_loop()
        while True:
            while len(self._heard) >= MAX_CONNECTIONS:
                self._hang_up(_CROWDED_SECONDS, leaving=MAX_CONNECTIONS - 1)
                await asyncio.sleep(_PAUSE if len(self._heard) >= MAX_CONNECTIONS else 0)
            try:
                client, _ = await loop.sock_accept(listener)
                transport, _ = await loop.connect_accepted_socket(server, client)
                self._heard[transport] = time.monotonic()
            except OSError:  # the client has gone, or the process has no file to spare
                await asyncio.sleep(_PAUSE)

    async def sweep(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            self._hang_up(IDLE_SECONDS, leaving=0)


def _holds_a_file(transport: asyncio.Transport) -> bool:
    """One that is closing still does, while its client leaves the answer unread."""
    return bool(transport.get_extra_info("socket").fileno() >= 0)


async def _serve(listener: socket.socket, routes: Routes, stop: asyncio.Event) -> None:
    connections = Connections(routes)
    runner = web.AppRunner(
        routes.application(connections.note),
        access_log=None,
        logger=_server_log,
        shutdown_timeout=1.0,
        auto_decompress=False,
        handler_cancellation=True,
    )
    await runner.setup()
    assert runner.server
    work = asyncio.gather(connections.accept(listener, runner.server), connections.sweep())
    await stop.wait()
    work.cancel()
    with suppress(asyncio.CancelledError):
        await work
    await runner.cleanup()


@contextmanager
def serving(endpoint: Endpoint, routes: Routes) -> Iterator[str]:
    """Yields the server's URL."""
    with ExitStack() as resources:
        listener = resources.enter_context(endpoint.listen())
        listener.setblocking(False)
        resources.callback(routes.close)
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        resources.callback(loop.close)
        work = [_serve(listener, routes, stop)]
        thread = threading.Thread(target=loop.run_until_complete, args=work, daemon=True)
        thread.start()
        resources.callback(thread.join)
        resources.callback(loop.call_soon_threadsafe, stop.set)
        url = f"http://{endpoint.host}:{listener.getsockname()[1]}"
        log.info("Serving %s.", url)
        yield url
