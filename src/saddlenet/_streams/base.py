"""What every stream offers: any span of rounds, as often as it is asked for.

Its `Description` says what its columns, sites and times are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.types import Floats
from saddlenet._data.rules.schema import Schema
from saddlenet._domains import Domain
from saddlenet._losses import Objective
from saddlenet._streams.chunk import Chunk


class Description:
    """Of a stream with numbered features, whose times are its rounds. A table has its own kind."""

    schema: Schema | None = None  # a table's columns' names, scales and classes
    options: Any = None  # the TableOptions with which it was read

    @property
    def tabular(self) -> bool:
        return self.schema is not None

    @property
    def skipped(self) -> Mapping[str, int]:
        """The rows that became no sample, by reason."""
        return {}

    @property
    def filled(self) -> Mapping[str, int]:
        """The samples' cells that were carried forward, by feature."""
        return {}

    @property
    def flattery(self) -> str:
        """Why scores on these rows look better than a forecast's would, where they do."""
        return ""

    def site_rows(self) -> dict[str, dict[str, Any]]:
        """Each site's `rows_used`, and its `skipped` by reason."""
        return {}

    def stored(self) -> dict[str, Any] | None:
        """What a checkpoint needs to read the same rounds again, as plain values."""
        return None


CHUNK_NUMBERS = 1_000_000  # about how many numbers of samples or plays are in memory at once


class Stream(ABC):
    """The samples of N agents over T rounds, which can be read again as often as needed.

    Make one with `from_arrays`, `from_table`, `scenario` or `from_adversary`. Everything is in the
    units that the agents learn in, which for a table are scaled units.

    Attributes:
        agents, rounds, dimension: N, T, and p, the number of features.
        sites: the agents' names, or None if they take those of the network's nodes.
        warmup: how many of the first rounds are learned from but not scored.

    Example:
        >>> stream = sn.Stream.from_arrays(np.ones((100, 4, 3)), np.ones((100, 4)))
        >>> stream.rounds, stream.agents, stream.dimension
        (100, 4, 3)
    """

    agents: int
    rounds: int
    dimension: int  # p, with the intercept
    sites: Sequence[str] | None = None  # None: agents take the names of the network's nodes
    warmup: int = 0  # the first rounds, learned from but not scored
    intercept: bool = False  # whether the last feature is the constant 1
    has_targets: bool = True  # otherwise each is 0
    sparse: bool = False  # whether chunks hold CSR features
    target_scale: float = 1.0  # one scaled unit of the target, in the file's units
    scale: float = 1.0  # how large a sensible model's entries can be; divergence is judged by it
    lipschitz: float | None = None  # K, where it is known beforehand
    loss: Objective | None = None  # the loss and domain that belong to the stream, if any do
    domain: Domain | None = None
    constraints: Any = None  # likewise, as `run` takes them
    path: str | None = None
    # Where the columns owe nothing to the samples: what makes an intake's settings for them.
    public: Callable[..., Any] | None = None
    # Where a round's samples depend on its plays: shown those, it fills in the `coming` chunk.
    reveal: Callable[[Floats], None] | None = None

    @property
    def description(self) -> Description:
        return Description()

    @abstractmethod
    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        """The rounds from `start` up to `stop`, counted from 0, for all agents or a block."""

    def coming(self, start: int, stop: int, agents: range) -> Chunk:
        """The same, before those rounds are played."""
        return self.read(start, stop, agents)

    def chunk_stop(self, start: int) -> int:
        """Where a chunk that begins at `start` should end, to keep memory bounded."""
        return start + max(1, CHUNK_NUMBERS // (self.agents * self.dimension))

    def longer_stop(self, start: int, agents: range) -> int:
        """The same where only these agents' samples are read, and no play is kept."""
        return self.chunk_stop(start)

    def chunks(
        self, start: int = 0, stop: int | None = None, agents: range | None = None
    ) -> Iterator[Chunk]:
        stop = self.rounds if stop is None else stop
        while start < stop:
            end = min(stop, self.chunk_stop(start))
            yield self.read(start, end, agents)
            start = end

    def optimum(self, start: int, stop: int) -> Floats | None:
        """The true model of each round, (rounds, p), where the stream knows that it moves."""
        return None

    def opening(self) -> Chunk | None:
        """What a default step may use: the warm-up's samples, or round 1's."""
        return self.read(0, max(1, self.warmup))

    def logged_rows(self, sites: Sequence[str], rounds: int) -> Iterator[dict[str, Any]]:
        """What predictions.csv says of the first rounds' samples, as columns, some at a time."""
        names = np.array(list(sites), object)
        for chunk in self.chunks(0, rounds):
            round_, agent = np.divmod(chunk.owners(), chunk.agents)
            yield {"site": names[agent], "round": round_ + chunk.first + 1, "target": chunk.targets}

    def lookalike(self) -> Chunk | None:
        """Other samples of the same kind, which say nothing of this stream's own."""
        return None

    def fresh(self) -> "Stream":
        """The stream for one more run."""
        return self

    def with_sites(self, names: Sequence[str]) -> "Stream":
        """The same rounds for exactly these sites, in this order."""
        raise InputError(
            f"The network's nodes ({listed(names)}) are not the stream's sites "
            f"({listed(self.sites or ())}). Give a node with no data a column of NaN targets."
        )

    def require_classes(self, loss: Objective) -> None:
        if not (self.loss and self.loss.classifies):
            raise self._no_classes(loss.name)

    def numbered(self) -> tuple["Stream", int]:
        """The same rounds with the classes 0 to K − 1 as targets, and K."""
        raise self._no_classes("softmax")

    def _no_classes(self, loss: str) -> InputError:
        tabular = self.description.tabular
        remedy = "Read the table with classify=True" if tabular else "Use squared or huber loss"
        return InputError(f"The {loss} loss needs classes, but the targets are numbers. {remedy}.")

    @staticmethod
    def from_arrays(
        features: Any,
        targets: Any = None,
        *,
        sites: Sequence[str] | None = None,
        path: Any = None,
        constraints: Any = None,
    ) -> "Stream":
        """Features (T, N, p) and targets (T, N), or for q samples (T, N, q, p) and (T, N, q).

        A NaN target means no sample. Arrays are used as given: no intercept and no scaling.
        An `Objective` may need no targets, and a row of NaN is then no sample.
        `path` and `constraints` are as in `run`, for those that belong to this data.
        """
        from saddlenet._streams.arrays import ArrayStream

        named = path if isinstance(path, str) else None
        stream = ArrayStream(features, targets, sites, None if named else path)
        stream.constraints, stream.path = constraints, named
        return stream

    @staticmethod
    def from_table(source: Any, **options: Any) -> "Stream":
        """Files, or a pandas or Polars frame. The options are those of `saddlenet run`."""
        from saddlenet._data.files import TableOptions, load_table

        return load_table(source, TableOptions.from_json(options))

    @staticmethod
    def from_adversary(adversary: Any, *, rounds: int) -> "Stream":
        """Losses that an `Adversary` picks after it has seen each round's plays."""
        from saddlenet._streams.adversaries import AdversaryStream

        return AdversaryStream(adversary, rounds)

    @staticmethod
    def scenario(
        name: str, *, agents: int | None = None, rounds: int = 1000, seed: int = 0
    ) -> "Stream":
        """A built-in stream, drawn from `seed`. Most have 50 agents unless `agents` is given.

        Args:
            name: "sensors", "sensors-redrawn", "sensors-mixed", "drift", "budget" or "oscillation",
                perhaps with parameters, as in "drift:period=500".
        """
        from saddlenet._streams.scenarios import as_scenario

        return as_scenario(name).open(agents, rounds, seed)


class StreamView(Stream):
    """Another stream, but for what a subclass changes."""

    def __init__(self, whole: Stream) -> None:
        vars(self).update({name: getattr(whole, name) for name in Stream.__annotations__})
        self._whole = whole

    @property
    def description(self) -> Description:
        return self._whole.description
