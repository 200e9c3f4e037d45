"""One ROUTER that hears the listed keys, and a DEALER to each neighbour. Sending never blocks."""

import contextlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from saddlenet._base.errors import RunError
from saddlenet._live.config import Link
from saddlenet._live.keys import import_zmq
from saddlenet._live.transport.lookup import Lookup

SPARE_BYTES = 4 * 2**20  # past the longest message. ZeroMQ hangs up on more, without reading it
_QUEUED_BYTES = 32 * 2**20
_BURST = 200  # packets read before the agent's other work has its turn
_FLUSH_MS = 1000
_LOOKUP_POLL = 0.05  # seconds


class Sockets:
    def __init__(
        self, listen: str, secret: str, longest: int, drop: Callable[[str, str], None]
    ) -> None:
        """`drop` is told of each connection that is turned away: the reason, and from where."""
        self._zmq = zmq = import_zmq()
        self._secret, self._longest, self._drop = secret.encode(), longest, drop
        self._public = zmq.curve_public(self._secret)
        self._allowed: dict[bytes, int] = {}
        self._dealers: dict[int, Any] = {}
        self._lookups: dict[int, tuple[Link, Lookup]] = {}
        self._unresolved: dict[int, str] = {}
        self._watched: Collection[int] = ()
        self._context, self._poller = zmq.Context(), zmq.Poller()
        self._context.linger = 0
        self.hang_ups = 0
        # ZeroMQ asks here about each key (ZAP, its RFC 27). With no answer it lets nobody in.
        self._gate = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        self._router = router = self._socket(zmq.ROUTER, listen)
        router.curve_server, router.zap_domain = True, b"saddlenet"
        # Whichever end first sees that the other's greeting does not fit hangs up. If that is the
        # peer, this end is told no detail.
        self._failures = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL, zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        self._monitor = router.get_monitor_socket(sum(self._failures) | zmq.EVENT_DISCONNECTED)
        try:
            router.bind(f"tcp://{listen}")
        except zmq.ZMQError as error:
            self.close()
            raise RunError(
                f"Could not listen on {listen}: {zmq.strerror(error.errno)}. Stop whatever has "
                "that port, or set `listen` in the config to an IP address of this machine."
            ) from None
        for socket in (self._gate, self._monitor, router):
            self._poller.register(socket, zmq.POLLIN)

    @property
    def port(self) -> int:
        return int(self._router.last_endpoint.rpartition(b":")[2])

    def _socket(self, kind: int, address: str) -> Any:
        socket = self._context.socket(kind)
        socket.curve_secretkey, socket.curve_publickey = self._secret, self._public
        socket.ipv6, socket.tcp_keepalive = address.startswith("["), 1
        socket.maxmsgsize = self._longest + SPARE_BYTES
        socket.sndhwm = socket.rcvhwm = max(8, min(256, _QUEUED_BYTES // self._longest))
        return socket

    def dial(self, k: int, link: Link) -> None:
        """Allow neighbour k's key, and connect to it afresh."""
        from zmq.utils import z85

        self._allowed[z85.decode(link.public_key)] = k
        if k not in self._lookups:
            self._lookups[k] = link, Lookup(link.address)
        self._connect_found()

    def _connect_found(self) -> None:
        for k, (link, lookup) in list(self._lookups.items()):
            if lookup.done:
                del self._lookups[k]
                self._unresolved[k] = lookup.failure
                if not lookup.failure:
                    self._connect(k, link.public_key, lookup.address)

    def name_trouble(self, k: int) -> str:
        """Why neighbour k's host name has given no address, if it has not."""
        waiting = k in self._lookups and k not in self._dealers
        return self._unresolved.get(k) or ("the resolver has not answered" if waiting else "")

    def _connect(self, k: int, key: str, address: str) -> None:
        if k in self._dealers:
            self._poller.unregister(self._dealers[k])
            self._dealers[k].close()
        self._dealers[k] = dealer = self._socket(self._zmq.DEALER, address)
        dealer.curve_serverkey, dealer.reconnect_ivl_max = key.encode(), 1000
        dealer.connect(f"tcp://{address}")
        self._poller.register(dealer, self._zmq.POLLIN)

    def send(self, k: int, data: bytes) -> None:
        with contextlib.suppress(self._zmq.Again):  # a full queue loses it, as a bad link would
            if k in self._dealers:
                self._dealers[k].send(data, self._zmq.DONTWAIT)

    def reply(self, route: bytes, data: bytes) -> None:
        """To the very process that wrote, which need not be the one at the site's address."""
        self._router.send_multipart([route, data], self._zmq.DONTWAIT)

    def receive(
        self, seconds: float, watch: Collection[int] = ()
    ) -> Iterator[tuple[int, bytes | None, Sequence[Any]]]:
        """Sleep until a packet comes or a watched file is ready. Yields sender, route, frames."""
        if self._lookups:
            seconds = min(seconds, _LOOKUP_POLL)
            self._connect_found()
        if watch != self._watched:
            for file in self._watched:
                self._poller.unregister(file)
            for file in watch:
                self._poller.register(file, self._zmq.POLLIN)
            self._watched = watch
        for socket, _ in self._poller.poll(math.ceil(1000 * max(seconds, 0))):
            if socket is self._router:
                for route, *frames in self._waiting(socket):
                    yield int(frames[0].get("User-Id")), route.bytes, frames
            elif socket is self._gate:
                self._check_key()
            elif socket is self._monitor:
                self._count_events()
            elif not isinstance(socket, int):
                k = next(k for k, dealer in self._dealers.items() if dealer is socket)
                yield from ((k, None, frames) for frames in self._waiting(socket))

    def _waiting(self, socket: Any) -> Iterator[list[Any]]:
        with contextlib.suppress(self._zmq.Again):
            for _ in range(_BURST):
                frames = [socket.recv(self._zmq.DONTWAIT, copy=False)]
                while frames[-1].more:
                    frames.append(socket.recv(copy=False))
                yield frames

    def _check_key(self) -> None:
        version, request, _, address, _, mechanism, *credentials = self._gate.recv_multipart()
        k = self._allowed.get(credentials[0]) if mechanism == b"CURVE" else None
        verdict = [b"400", b"Unlisted key", b""] if k is None else [b"200", b"OK", b"%d" % k]
        self._gate.send_multipart([version, request, *verdict, b""])
        if k is None:
            self._drop("unlisted key", address.decode())

    def _count_events(self) -> None:
        events = Counter(
            int.from_bytes(event.bytes[:2], sys.byteorder)
            for event, _ in self._waiting(self._monitor)
        )
        self.hang_ups += events[self._zmq.EVENT_DISCONNECTED]
        for _ in range(sum(events[failure] for failure in self._failures)):
            self._drop("failed handshake", "a stranger, or a site with another deployment's keys")

    def close(self, flush: Collection[int] = ()) -> None:
        """What is queued for the neighbours in `flush` has a moment to leave."""
        for k in self._dealers.keys() & flush:
            self._dealers[k].close(_FLUSH_MS)
        self._router.disable_monitor()
        self._router.close(_FLUSH_MS // 2)
        self._context.destroy()
