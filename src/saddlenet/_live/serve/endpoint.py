"""Where an agent serves HTTP, and who may ask."""

import ipaddress
import os
import re
from dataclasses import dataclass

from saddlenet._base.errors import InputError
from saddlenet._live.config import LOOPBACK, require_address

TOKEN_VARIABLE = "SADDLENET_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def given_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"{TOKEN_VARIABLE} must be printable ASCII, with no spaces.")
    return token


@dataclass(frozen=True)
class Endpoint:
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
