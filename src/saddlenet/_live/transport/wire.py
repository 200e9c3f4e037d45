"""What crosses a link: a fixed header, then little-endian float64 numbers, JSON or text.

The first six bytes, the mark and the protocol's version, must stay as they are in every release.
"""

import enum
import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from saddlenet._base.types import Floats
from saddlenet._live.transport.pace import Witness

PROTOCOL = 2
LAST_ROUND = 2**40
NOTE_BYTES = 2**20
_MARK = b"SNET"
_HEADER = struct.Struct("<4sHHQq")  # mark, protocol, kind, the sender's process, round


class Kind(enum.IntEnum):
    MESSAGE = 1  # the algorithm's, for one round
    NOTE = 2
    REFUSAL = 3  # of the receiver's terms
    TWIN = 4  # of the receiver itself: another process has its id
    WELCOME = 5  # the sender's models, for a site that joins


class Note(msgspec.Struct):
    """The handshake and the heartbeat. Its header has the rounds that the sender has done."""

    knows: int  # the receiver's process, once the sender has accepted it
    hears: bool  # whether it heard that process lately
    latest: int  # the newest round that it has from it
    calm: int  # see Neighbours.settle
    leaving: bool
    terms: dict[str, object]  # empty once the receiver has accepted them
    agents: int = 0  # the most sites that any config which it has heard of counts
    joining: bool = False  # whether it waits for a welcome
    leaders: list[Witness] = []


class Packet(NamedTuple):
    kind: int
    process: int
    round: int
    body: memoryview


class Dropped(Exception):
    """Its argument is the reason, by which it is counted."""


class OtherProtocol(Exception):
    """Its argument is the sender's version."""


def message_bytes(numbers: int) -> int:
    return _HEADER.size + 8 * numbers


def pack(kind: Kind, process: int, round_: int, content: bytes | Note | str) -> bytes:
    if isinstance(content, bytes):
        body = content
    else:
        body = content.encode() if isinstance(content, str) else msgspec.json.encode(content)
    return _HEADER.pack(_MARK, PROTOCOL, kind, process, round_) + body


def unpack(data: memoryview) -> Packet:
    if len(data) < 6 or data[:4] != _MARK:
        raise Dropped("malformed")
    if (protocol := int.from_bytes(data[4:6], "little")) != PROTOCOL:
        raise OtherProtocol(protocol)
    if len(data) < _HEADER.size:
        raise Dropped("malformed")
    _, _, kind, process, round_ = _HEADER.unpack_from(data)
    if not (Kind.MESSAGE <= kind <= Kind.WELCOME and process and 0 <= round_ <= LAST_ROUND):
        raise Dropped("malformed")
    return Packet(kind, process, round_, data[_HEADER.size :])


def joined(payloads: Sequence[bytes]) -> bytes:
    """Several engines' payloads as one: the lengths of all but the last, and then each."""
    return struct.pack(f"<{len(payloads) - 1}I", *map(len, payloads[:-1])) + b"".join(payloads)


def split(body: memoryview, count: int) -> list[memoryview]:
    if len(body) < (start := 4 * (count - 1)):
        raise Dropped("malformed")
    ends = list(accumulate(struct.unpack_from(f"<{count - 1}I", body), initial=start))
    if ends[-1] > len(body):
        raise Dropped("malformed")
    return [body[low:high] for low, high in pairwise([*ends, len(body)])]


def as_bytes(numbers: Floats | None) -> bytes:
    return b"" if numbers is None else numbers.astype("<f8", copy=False).tobytes()


def as_numbers(body: memoryview, count: int) -> Floats:
    if len(body) != 8 * count:
        raise Dropped("oversized" if len(body) > 8 * count else "malformed")
    numbers = np.frombuffer(body, "<f8")
    if not np.isfinite(numbers).all():
        raise Dropped("non-finite")
    return numbers


def as_note(body: memoryview) -> Note:
    if len(body) > NOTE_BYTES:
        raise Dropped("oversized")
    try:
        note = msgspec.json.decode(body, type=Note)
    except (ValueError, RecursionError):
        raise Dropped("malformed") from None
    if len(note.leaders) > 2 or not all(0 <= each.round <= LAST_ROUND for each in note.leaders):
        raise Dropped("malformed")
    return note


def as_text(body: memoryview) -> str:
    return printable(bytes(body[:1000]).decode(errors="replace"))


def printable(text: str) -> str:
    """A neighbour's words, fit for one line of a log."""
    return "".join(c if c.isprintable() else "?" for c in text[:1000])
