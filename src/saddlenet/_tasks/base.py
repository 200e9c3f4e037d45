"""The task seam. A row takes one road, whatever the runtime:

    rows ──► task.observe ──► samples ──► engines ──► plays ──► task.issue ──► predictions

A run or a backtest gives a task many rounds at a time, an MPI rank its block of sites, and a live
agent one round of one site. None of them knows which kind of task it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._streams.chunk import Chunk


@dataclass(frozen=True)
class Channel:
    """One thing that crosses the links, on an engine of its own: a shared model, or readings."""

    name: str  # of its part of a snapshot
    program: Program
    intake: Intake = field(default_factory=Intake)
    compressible: bool = True


@dataclass(frozen=True)
class Batch:
    """Some rounds between `observe` and `issue`. A task may add what it needs to remember."""

    rows: Chunk
    samples: Sequence[Chunk]  # for each channel


@dataclass(frozen=True)
class Played:
    """One channel's models over a batch's rounds."""

    before: Floats  # (rounds, sites, p): each round's, which has not seen that round's samples
    last: Floats  # (sites, p): after the last round


B = TypeVar("B", bound=Batch)


class Task(ABC, Generic[B]):
    """The work of a block of sites. It is given every round in turn, and sends nothing itself."""

    channels: Sequence[Channel]

    @abstractmethod
    def observe(self, rows: Chunk) -> B:
        """Take in the next rounds' rows, and make each channel's samples."""

    @abstractmethod
    def issue(self, batch: B, played: Sequence[Played]) -> Floats:
        """What the sites say for each of the batch's rows, along the first axis."""

    @abstractmethod
    def snapshot(self) -> Arrays:
        """Its state between two rounds, with a row for each site. It is restored in place."""
