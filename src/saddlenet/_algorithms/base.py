"""An algorithm is written once, from one agent's seat. Every runtime runs that code."""

import inspect
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from saddlenet._base.errors import unknown
from saddlenet._base.specs import Component

if TYPE_CHECKING:
    from saddlenet._algorithms.setting import Setting

# What a kernel receives as `me`. Its attributes follow from the algorithm's own declarations,
# so no static type describes it. docs/extending.md lists them.
Seat = Any
Constants = dict[str, Any]  # numbers, flags and arrays, which the compiler lays out by their types
Packing = Literal["compressed", "in full", "left out"]
POWERS = {"constant": 0.0, "sqrt": 0.5, "inverse": 1.0}  # round t's step is step / t**power


@dataclass(frozen=True)
class Field:
    """A named part of an agent's memory or message. All start at zero."""

    kind: Literal["scalar", "vector", "matrix", "symmetric", "silence"]
    rows: int | None = None  # of a matrix with p columns; None means p
    only_if: str | None = None
    whole_if: str | None = None
    packing: Packing = "compressed"
    shared_if: str | None = None

    def when(self, flag: str) -> "Field":
        """This field, taking room only where the constant `flag` is True."""
        return replace(self, only_if=flag)

    def diagonal_unless(self, flag: str) -> "Field":
        """This symmetric matrix, kept as its diagonal alone where the constant `flag` is False."""
        return replace(self, whole_if=flag)

    def shared_by_rows(self, flag: str) -> "Field":
        """This symmetric matrix, of a sample's size and for each row of x, where `flag` is True."""
        return replace(self, shared_if=flag)

    def in_packets(self, packing: Packing) -> "Field":
        """How it travels under `compress`. What is "left out" goes in whole messages only."""
        return replace(self, packing=packing)


SCALAR = Field("scalar")
VECTOR = Field("vector")
MATRIX = Field("matrix")
# A packed triangle. Old and new entries together need not be positive definite, so it is never
# compressed.
SYMMETRIC = Field("symmetric", packing="left out")
SILENCE = Field("silence")  # in a message: where `send` sets it to True, nothing is sent


class Algorithm(Component):
    """The base of every algorithm. A subclass is written from one agent's seat, `me`.

    Each round the runtime records the play `me.x`, reveals the samples, calls `send`, carries the
    messages and calls `combine`. The same code runs compiled, over faulty links, under MPI and as
    a live agent. Annotated attributes are its parameters. docs/extending.md lists what `me` offers.
    A subclass with a parameter `step` also gets `schedule`: "sqrt" makes `me.step` step/√t in
    round t, and "inverse" step/t.

    Attributes:
        state: The agent's memory beside `me.x`, by name. A field is `SCALAR`, `VECTOR`, `MATRIX`
            or `SYMMETRIC`, and starts at zero.
        message: What it sends to all neighbours. A `SILENCE` field, set to True, sends nothing.
        link_state, link_message: Its memory for each link, and what it sends on that link alone.
        compiled: False runs it as plain Python.

    Example:
        >>> class Gossip(sn.Algorithm):
        ...     step: float = 0.03
        ...     message = {"x": sn.VECTOR}
        ...     @staticmethod
        ...     def send(me):
        ...         me.sent.x = me.x - me.step * me.gradient(me.x)
        ...     @staticmethod
        ...     def combine(me):
        ...         me.x = me.project(me.mixed.x)
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "cycle", Gossip()).regret.networked)
        977
    """

    state: ClassVar[dict[str, Field]] = {}  # me.NAME, beside the play me.x
    message: ClassVar[dict[str, Field]] = {}  # me.sent.NAME, read as link.heard.NAME
    link_state: ClassVar[dict[str, Field]] = {}  # link.NAME
    link_message: ClassVar[dict[str, Field]] = {}  # link.sent.NAME, read as link.heard.NAME
    # Declare it, even as {}, to see `me.constraints`. Each then has these fields of its own.
    constraint_state: ClassVar[dict[str, Field] | None] = None

    compiled: ClassVar[bool] = True  # False: run as plain Python
    pooled: ClassVar[bool] = False  # a reference that sees all the data, and is no agent
    values_only: ClassVar[bool] = False  # bandit feedback: `me.loss_at` is all it sees of the data
    # True: it works over one-way links. Its weights are then each sender's even shares, so that
    # the columns of W sum to 1, and not its rows.
    one_way: ClassVar[bool] = False
    # Constants that hold unless `constants` gives them, so that older stored runs go on.
    implied: ClassVar[Constants] = {}
    _stored_as: ClassVar[dict[str, str]] = {}  # fields whose name in a checkpoint is another
    schedules: ClassVar[tuple[str, ...]] = ()  # the values of `schedule`, which tuning tries

    def __init_subclass__(cls) -> None:
        declared = inspect.get_annotations(cls)
        taken = hasattr(cls, "schedule") or "schedule" in declared
        users = not cls.__module__.startswith("saddlenet.")
        if users and "float" in str(declared.get("step")) and not taken:
            cls.__annotations__ = declared | {"schedule": str | None}
            added = field(default=None, kw_only=True, metadata={"on the seat": True})
            setattr(cls, "schedule", added)  # noqa: B010
            cls.schedules = cls.schedules or tuple(POWERS)
        super().__init_subclass__()

    def __new__(cls, *values: object, **named: object) -> Self:
        made = super().__new__(cls)
        by_place = (each.name for each in fields(cls) if not each.kw_only)
        vars(made)["_stated"] = dict(zip(by_place, values, strict=False)) | named
        return made

    def __post_init__(self) -> None:
        schedule = getattr(self, "schedule", None)
        if self.schedules and schedule is not None and schedule not in self.schedules:
            raise unknown(f"schedule of {self.name} named", str(schedule), self.schedules)
        super().__post_init__()

    @property
    def _fixed(self) -> Constants:
        """The parameters that were given a value, even their default. Tuning leaves them alone."""
        stated = vars(self)["_stated"]
        return {name: v for name, v in self.parameters.items() if stated.get(name) is not None}

    def _fixing(self, changes: Constants) -> Self:
        return type(self)(**vars(self)["_stated"] | changes)

    @property
    def _slowing(self) -> dict[str, float]:
        """The constant by which the seat divides a user's `me.step` under a schedule."""
        ours = any(each.metadata.get("on the seat") for each in fields(self))
        power = ours and POWERS.get(self.parameters["schedule"])
        return {"_step_power": power} if power else {}

    @property
    def exchanges_per_round(self) -> int:
        """Override it to `send` and `combine` so often in a round. `me.exchange` counts from 0."""
        return 1

    @classmethod
    def _counts_exchanges(cls) -> bool:
        return cls.exchanges_per_round is not Algorithm.exchanges_per_round

    def constants(self, setting: "Setting") -> Constants:
        """What every agent knows beforehand, read as me.NAME: numbers, flags or vectors.

        They are worked out once and stored with the run. A flag is fixed when the code compiles,
        so a branch on it is free. Raise InputError here to refuse a setting.
        """
        return {key: value for key, value in self.parameters.items() if value is not None}

    @staticmethod
    def start(me: Seat) -> None:
        """Before round 1. `me.x` already holds the starting point."""

    @staticmethod
    def send(me: Seat) -> None:
        """Take the local step, and fill in every field of this round's message."""

    @staticmethod
    def combine(me: Seat) -> None:
        """Read the neighbours' messages, and set `me.x` to the next play."""
