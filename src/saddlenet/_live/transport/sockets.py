"""One ROUTER that hears the listed keys, and a DEALER to each neighbour. Sending never blocks.

ZeroMQ would resolve host names in the one thread that serves all links, so a `Lookup` does it
aside. It would also hold any number of connections that never greet, so `Sockets` hangs up on them.
"""

import contextlib
import math
import socket
import struct
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from saddlenet._base.errors import RunError
from saddlenet._live.config import Link, ip_address
from saddlenet._live.keys import import_zmq

if TYPE_CHECKING:
    from zmq import Frame, SyncSocket

ANY_ADDRESS = "0.0.0.0"  # of this machine, in IPv6 too
MOST_STRANGERS = 64  # connections on which no neighbour has spoken yet
SPARE_BYTES = 4 * 2**20  # past the longest message. ZeroMQ hangs up on more, without reading it
_QUEUED_BYTES = 32 * 2**20
_BURST = 200  # packets read before the agent's other work has its turn
_FLUSH_MS = 1000
_LOOKUP_POLL = 0.05  # seconds
_EVENT = struct.Struct("=HI")  # of a monitor: its kind, and the connection's file


class Lookup:
    """Once `done`, it has a numeric `address` or a `failure`."""

    def __init__(self, address: str) -> None:
        host, _, self._port = address.rpartition(":")
        self.address, self.failure, self.done = address, "", False
        if number := ip_address(host):
            self._found(str(number))
        else:  # a daemon, since nothing can cut a resolver short
            threading.Thread(target=self._resolve, args=[host], daemon=True).start()

    def _resolve(self, host: str) -> None:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            self.failure, self.done = str(error), True
        else:
            *_, (number, *_) = min(found, key=lambda each: each[0] != socket.AF_INET)
            self._found(str(number))

    def _found(self, number: str) -> None:
        self.address = f"[{number}]:{self._port}" if ":" in number else f"{number}:{self._port}"
        self.done = True


class Sockets:
    def __init__(
        self, listen: str, secret: str, longest: int, drop: Callable[[str, str], None]
    ) -> None:
        """`drop` is told of each connection that is turned away: the reason, and from where."""
        self._zmq = zmq = import_zmq()
        self._secret, self._longest, self._drop = secret.encode(), longest, drop
        self._public = zmq.curve_public(self._secret)
        self._allowed: dict[bytes, int] = {}
        self._dealers: dict[int, SyncSocket] = {}
        self._lookups: dict[int, tuple[Link, Lookup]] = {}
        self._unresolved: dict[int, str] = {}
        self._strangers: list[int] = []  # their files, the oldest first
        self._watched: Collection[int] = ()
        self._context, self._poller = zmq.Context(), zmq.Poller()
        self._context.linger = 0
        self.hang_ups = 0
        # ZeroMQ asks here about each key (ZAP, its RFC 27). With no answer it lets nobody in.
        self._gate = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        bound = listen.replace(ANY_ADDRESS, "*") if listen.startswith(ANY_ADDRESS) else listen
        self._router = router = self._socket(zmq.ROUTER, bound)
        router.curve_server, router.zap_domain = True, b"saddlenet"
        # Whichever end first sees that the other's greeting does not fit hangs up. If that is the
        # peer, this end is told no detail.
        self._failures = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL, zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
        events = sum(self._failures) | zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED
        self._monitor = router.get_monitor_socket(events)
        try:
            router.bind(f"tcp://{bound}")
        except zmq.ZMQError as error:
            self.close()
            raise RunError(
                f"Could not listen on {listen}: {zmq.strerror(error.errno)}. Stop whatever has "
                "that port, or set `listen` in the config to an IP address of this machine."
            ) from None
        self.port = int(router.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        for each in (self._gate, self._monitor, router):
            self._poller.register(each, zmq.POLLIN)

    def _socket(self, kind: int, address: str) -> "SyncSocket":
        made: SyncSocket = self._context.socket(kind)
        made.curve_secretkey, made.curve_publickey = self._secret, self._public
        made.ipv6, made.tcp_keepalive = address.startswith(("[", "*")), 1
        made.maxmsgsize = self._longest + SPARE_BYTES
        made.sndhwm = made.rcvhwm = max(8, min(256, _QUEUED_BYTES // self._longest))
        return made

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
    ) -> Iterator[tuple[int, bytes | None, Sequence["Frame"]]]:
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
        ready = dict(self._poller.poll(math.ceil(1000 * max(seconds, 0))))
        if self._gate in ready:
            self._check_key()
        if self._monitor in ready:
            self._follow_connections()
        if self._router in ready:
            for route, *frames in self._waiting(self._router, _BURST):
                if self._strangers and (file := frames[0].get(self._zmq.SRCFD)) in self._strangers:
                    self._strangers.remove(file)
                yield int(frames[0].get("User-Id")), route.bytes, frames
        for k in [k for k, dealer in self._dealers.items() if dealer in ready]:
            yield from ((k, None, frames) for frames in self._waiting(self._dealers[k], _BURST))

    def _waiting(self, source: "SyncSocket", most: int) -> Iterator[list["Frame"]]:
        with contextlib.suppress(self._zmq.Again):
            for _ in range(most):
                frames = [source.recv(self._zmq.DONTWAIT, copy=False)]
                while frames[-1].more:
                    frames.append(source.recv(copy=False))
                yield frames

    def _check_key(self) -> None:
        version, request, _, address, _, mechanism, *credentials = self._gate.recv_multipart()
        k = self._allowed.get(credentials[0]) if mechanism == b"CURVE" else None
        verdict = [b"400", b"Unlisted key", b""] if k is None else [b"200", b"OK", b"%d" % k]
        self._gate.send_multipart([version, request, *verdict, b""])
        if k is None:
            self._drop("unlisted key", address.decode())

    def _follow_connections(self) -> None:
        for frame, _ in self._waiting(self._monitor, 50 * _BURST):
            event, file = _EVENT.unpack(frame.bytes)
            if event in self._failures:
                self._drop("failed handshake", "a stranger, or a site of another deployment")
            elif event == self._zmq.EVENT_ACCEPTED:
                self._strangers.append(file)
            else:
                self.hang_ups += 1
                self._strangers = [other for other in self._strangers if other != file]
            if len(self._strangers) > MOST_STRANGERS + len(self._allowed):
                self._hang_up(self._strangers.pop(0))

    def _hang_up(self, file: int) -> None:
        """ZeroMQ owns the file. It may have closed it, and the number may be another's by now."""
        with contextlib.suppress(OSError):
            connection = socket.socket(fileno=file)
            try:
                if connection.getsockname()[1:2] == (self.port,):
                    connection.shutdown(socket.SHUT_RDWR)
            finally:
                connection.detach()

    def close(self, flush: Collection[int] = ()) -> None:
        """What is queued for the neighbours in `flush` has a moment to leave."""
        for k in self._dealers.keys() & flush:
            self._dealers[k].close(_FLUSH_MS)
        self._router.disable_monitor()
        self._router.close(_FLUSH_MS // 2)
        self._context.destroy()
