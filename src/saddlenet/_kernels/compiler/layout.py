"""Where named fields lie in a row of float64, and where the arrays are in the kernel's table."""

import enum
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats


class Part(NamedTuple):
    name: str
    shape: tuple[int, ...]
    whole: bool = False  # read as an integer
    side: int = 0  # of a symmetric matrix, whose shape is one row of its packed numbers
    packing: str = "compressed"  # as in `Field.in_packets`
    repeats: int = 1  # how many rows of a stacked vector share that symmetric matrix
    constant: bool = False  # a parameter's array, and no field


@dataclass(frozen=True)
class Layout:
    parts: tuple[Part, ...] = ()
    flags: tuple[tuple[str, bool], ...] = ()  # known when compiling, so they take no room
    absent: tuple[Part, ...] = ()  # switched off by a flag: the code that names them never runs
    silent: bool = False  # whether the last part says that the message is not sent

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {part.name: part.shape for part in self.parts}

    @cached_property
    def named(self) -> dict[str, Part]:
        return {part.name: part for part in self.parts}

    @cached_property
    def spans(self) -> dict[str, slice]:
        spans, offset = {}, 0
        for part in self.parts:
            size = int(np.prod(part.shape))
            spans[part.name] = slice(offset, offset + size)
            offset += size
        return spans

    @cached_property
    def width(self) -> int:
        return max((span.stop for span in self.spans.values()), default=0)

    @cached_property
    def stride(self) -> int:
        """The width, rounded up to whole SIMD registers where that wastes little.

        Loads and stores of such rows never straddle two cache lines.
        """
        padded = -(-self.width // 4) * 4
        return padded if padded <= 1.25 * self.width else self.width

    @property
    def silence(self) -> int | None:
        """The place of that mark."""
        return self.width - 1 if self.silent else None

    def pack(self, values: Mapping[str, Any]) -> Floats:
        row = np.empty(self.width)
        for name, span in self.spans.items():
            row[span] = np.ravel(values[name])
        return row

    @classmethod
    def of_values(cls, values: Mapping[str, object], owner: str) -> "Layout":
        """The layout for a component's numbers. Kernels do not see its other parameters."""
        parts, flags = [], []
        for name, value in values.items():
            if isinstance(value, float):
                parts.append(Part(name, ()))
            elif isinstance(value, bool | np.bool_):
                flags.append((name, bool(value)))
            elif isinstance(value, numbers.Real):
                parts.append(Part(name, (), isinstance(value, numbers.Integral)))
            elif isinstance(value, tuple | list | np.ndarray):
                parts.append(Part(name, _shape_of(value, f"{owner}: {name}"), constant=True))
        return cls(tuple(parts), tuple(flags))


def _shape_of(array: Any, name: str) -> tuple[int, ...]:
    try:
        shape: tuple[int, ...] = np.asarray(array, np.float64).shape
    except (TypeError, ValueError):
        shape = (0,)
    if 0 in shape:
        raise InputError(f"{name} is {array!r}, but compiled code takes arrays of numbers only.")
    return shape


class ConstraintKind(NamedTuple):
    own_class: type
    layout: Layout
    tables: tuple[tuple[str, int], ...]  # its parameters of two axes, with their columns
    placed: bool  # whether its methods take the agent and the round


@dataclass(frozen=True)
class Blueprint:
    """Everything that is fixed when a kernel compiles."""

    loss_class: type
    loss: Layout
    dimension: int = 0  # of x
    columns: int = 0  # of a sample
    domain_class: type = object
    domain: Layout = Layout()
    algorithm_class: Any = object
    constants: Layout = Layout()
    state: Layout = Layout()
    message: Layout = Layout()
    link_state: Layout = Layout()
    link_message: Layout = Layout()
    lossy: bool = False  # each link has its own inbox, which the runtime fills
    sparse: bool = False
    constraints: int = 0  # how many the algorithm sees
    constraint_kinds: tuple[ConstraintKind, ...] = ()
    constraint_state: Layout = Layout()

    @property
    def silent(self) -> bool:
        """Whether an agent may send nothing."""
        return self.message.silent or self.link_message.silent

    @property
    def inboxes(self) -> bool:
        return self.lossy or self.silent

    @property
    def outbox_stride(self) -> int:
        """Padded where the neighbours read it themselves."""
        return self.message.width if self.inboxes else self.message.stride

    @property
    def delivers(self) -> bool:
        """Whether the kernel fills the inboxes itself."""
        return self.silent and not self.lossy


class Slot(enum.IntEnum):
    """A kernel takes one int64 table: the addresses of its arrays, and a few sizes.

    One argument keeps a call near a microsecond, which matters when rounds are run one at a time.
    """

    LOSS = 0
    DOMAIN = enum.auto()
    CONSTANTS = enum.auto()
    CONSTRAINTS = enum.auto()
    STATE = enum.auto()
    LINK_STATE = enum.auto()
    OUTBOX = enum.auto()  # two halves, for odd and even rounds
    OUTBOX_ROWS = enum.auto()
    LINK_OUTBOX = enum.auto()
    LINK_OUTBOX_ROWS = enum.auto()
    INBOX = enum.auto()  # lossy links or silence only, as are the next five
    LINK_INBOX = enum.auto()
    ARRIVED = enum.auto()
    SENT_IN = enum.auto()
    RECEIVED = enum.auto()
    AWAKE = enum.auto()
    FIRST_LINK = enum.auto()
    SENDER = enum.auto()
    SOURCE = enum.auto()  # ideal links only: the outbox row that each link hears
    LINK_SOURCE = enum.auto()
    WEIGHT = enum.auto()
    OWN_WEIGHT = enum.auto()
    AGENTS = enum.auto()
    FIRST_AGENT = enum.auto()  # the network's number for the block's agent 0
    SEED = enum.auto()
    DRAWN = enum.auto()  # in a thread's copy of the table: the step's count of random draws
    FIRST_ROUND = enum.auto()
    STARTS = enum.auto()
    FEATURES = enum.auto()
    SPARSE_ROWS = enum.auto()
    SPARSE_COLUMNS = enum.auto()
    TARGETS = enum.auto()
    PLAYS = enum.auto()
