"""Host names, resolved aside. ZeroMQ would do it in the one thread that serves all links."""

import ipaddress
import socket
import threading


def is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


class Lookup:
    """Once `done`, it has a numeric `address` or a `failure`."""

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self.address, self.failure, self.done = address, "", is_numeric(host)
        if not self.done:  # a daemon, since nothing can cut a resolver short
            threading.Thread(target=self._resolve, args=(host, port), daemon=True).start()

    def _resolve(self, host: str, port: str) -> None:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            self.failure = str(error)
        else:
            family, *_, (number, *_) = min(found, key=lambda each: each[0] != socket.AF_INET)
            self.address = f"{number}:{port}" if family == socket.AF_INET else f"[{number}]:{port}"
        self.done = True
