"""A site's secrets: its CURVE key pair, from pyzmq, which is an extra, and its HTTP token."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from saddlenet._base.errors import InputError, warn
from saddlenet._base.storage import write_atomically

SECRET_KEY, PUBLIC_KEY = "secret.key", "public.key"
TOKEN_VARIABLE = "SADDLENET_TOKEN"
_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")  # 32 bytes in Z85


def import_zmq() -> ModuleType:
    try:
        import zmq
    except ImportError:
        raise InputError(
            "Live agents need pyzmq. Install it, or saddlenet with its extra 'live'."
        ) from None
    return zmq


def new_secret() -> str:
    return str(import_zmq().curve_keypair()[1].decode())


def public_of(secret: str) -> str:
    return str(import_zmq().curve_public(secret.encode()).decode())


def is_key(text: str) -> bool:
    if not _KEY.fullmatch(text):
        return False
    try:
        public_of(text)
    except import_zmq().ZMQError:
        return False
    return True


def require_pair(path: Path, secret: str, public: str) -> None:
    if public and public_of(secret) != public:
        raise InputError(
            f"{path} is not the secret half of the public key that this site gave `saddlenet "
            "deploy`. Put back the right one, or deploy again with its new --public-key."
        )


def _read_key(path: Path, half: str, remedy: str) -> str:
    try:
        key = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        why = f"Could not read the {half} key {path}: {error.strerror}."
        raise InputError(f"{why} {remedy}") from None
    if not is_key(key):
        raise InputError(f"{path} holds no key. {remedy}")
    return key


def read_secret(path: Path) -> str:
    remedy = "Copy the site's whole folder, or put agent.toml in the one that `keygen` made."
    secret = _read_key(path, "secret", remedy)
    if path.stat().st_mode & 0o077:
        warn(f"Other users of this machine can open {path}. Run: chmod 600 {path}")
    return secret


def read_public(path: Path) -> str:
    if path.name == SECRET_KEY:
        raise InputError(f"{path} is the secret half, which stays at its site. Give {PUBLIC_KEY}.")
    remedy = f"Give the {PUBLIC_KEY} that `keygen` wrote, or its 40 characters in single quotes."
    return _read_key(path, "public", remedy)


@dataclass(frozen=True)
class KeyPair:
    public: str
    secret: str | None = None  # None where only the site has it

    @classmethod
    def of(cls, secret: str) -> "KeyPair":
        return cls(public_of(secret), secret)

    def write(self, folder: Path) -> None:
        path = folder / SECRET_KEY
        if self.secret is None:
            write_atomically(folder / PUBLIC_KEY, f"{self.public}\n".encode())
            if path.exists() and public_of(read_secret(path)) != self.public:
                path.replace(path.with_suffix(".key.old"))  # or a copy would replace the site's own
        elif not path.exists():
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(self.secret + "\n")


def make_pair(folder: Path) -> str:
    """For `saddlenet keygen`. A secret key that is there stays. Returns the public key."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    KeyPair.of(new_secret()).write(folder)
    KeyPair(public := public_of(read_secret(folder / SECRET_KEY))).write(folder)
    return public


def given_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"{TOKEN_VARIABLE} must be printable ASCII, with no spaces.")
    return token
