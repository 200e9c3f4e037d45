"""Ways to shorten messages, as users describe them. `coding.py` does the work."""

from typing import ClassVar

from saddlenet._base.errors import require_count
from saddlenet._base.specs import Component, parse

LARGEST, RANDOM, ROUNDED = range(3)


class Compression(Component):
    """`gain` is the share of a difference between neighbours that is acted on in one round.

    Every `refresh`th message is sent whole, which repairs a copy after a loss. 0 means never.
    """

    method: ClassVar[int]

    gain: float | None = None
    refresh: int | None = None

    def validate(self) -> None:
        self.require("gain", self.gain is None or 0 < self.gain <= 1, "above 0 and at most 1")
        if self.refresh is not None:
            require_count(f"{self.name}: refresh", self.refresh, 0)

    def floats_and_bits(self, length: int) -> tuple[int, int]:
        """What a vector of this length takes in a message."""
        raise NotImplementedError

    def safe_gain(self, length: int) -> float:
        raise NotImplementedError

    def lag(self, length: int) -> float:
        """How many rounds old an entry of the neighbour's copy is, on average."""
        raise NotImplementedError


class TopK(Compression):
    """The k entries that are furthest from the neighbour's copy, with their places."""

    name = "top-k"
    method = LARGEST

    k: int = 1

    def validate(self) -> None:
        super().validate()
        require_count(f"{self.name}: k", self.k)

    def floats_and_bits(self, length: int) -> tuple[int, int]:
        return self.k, self.k * (length - 1).bit_length()

    def safe_gain(self, length: int) -> float:
        return min(1.0, 2.0 * self.k / length)

    def lag(self, length: int) -> float:
        return max(0.0, length / self.k - 1.0)


class RandomK(TopK):
    """k entries drawn at random, with their places. In a round all agents draw the same ones."""

    name = "random-k"
    method = RANDOM

    def safe_gain(self, length: int) -> float:
        return min(1.0, self.k / length)


class Quantise(Compression):
    """Each entry's difference from the neighbour's copy in `bits` bits, and the largest in full."""

    name = "quantise"
    method = ROUNDED

    bits: int = 4

    def validate(self) -> None:
        super().validate()
        self.require("bits", self.bits in range(1, 33), "a whole number from 1 to 32")

    def floats_and_bits(self, length: int) -> tuple[int, int]:
        return 1, self.bits * length

    def safe_gain(self, length: int) -> float:
        return 1.0 if self.bits > 1 else 0.5

    def lag(self, length: int) -> float:
        return float(self.bits == 1)


COMPRESSIONS: dict[str, type[Compression]] = {kind.name: kind for kind in (TopK, RandomK, Quantise)}


def as_compression(spec: str | Compression | None) -> Compression | None:
    if spec is None or spec in ("", "none"):
        return None
    if isinstance(spec, str):
        spec = spec.replace("quantize", "quantise")
    return parse(spec, Compression, COMPRESSIONS)
