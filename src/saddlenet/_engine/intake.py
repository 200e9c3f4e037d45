"""The intake seam: what an algorithm is given of its site's samples.

An engine passes each round's samples through `admit`. At a live site rows also come late, twice, or
as a backlog, so the site says besides where each belongs, with `note` and `hold`. A row's *place*
is the round of its own time, or with no times its number among the site's rows. Both count from 1.
"""

from typing import Any

from saddlenet._base.storage import Arrays
from saddlenet._base.types import Floats
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._streams.chunk import Chunk


class Intake:
    """The samples as they are. Predictors and measures see those, whatever the intake."""

    scale: float | None = None  # by which to judge divergence, where the samples' own must not be
    unscaled = False  # the columns come as they are in the file, since no scale may be shared
    blind = False  # no row's values may decide when a round is run, or another row's fate

    def learner(self, program: Program) -> Program:
        """What the engine runs on the admitted samples. Its messages are laid out as before."""
        return program

    def note(self, place: int) -> None:
        """A row has come, whatever it holds."""

    def hold(self, place: int, features: Floats, targets: Floats) -> None:
        """The samples of the row, or of the forecast's step, whose place was last noted."""

    def admit(self, chunk: Chunk, models: Floats) -> Chunk:
        """The algorithm's samples for the same rounds, before which it has these `models`."""
        return chunk

    def pause(self, rounds: int) -> int | None:
        """The next round after which a chunk must end, so that `admit` sees the models then."""
        return None

    def admitted(self, rounds: int, samples: int) -> int:
        """How many samples the algorithm was given, in rounds that had `samples`."""
        return samples

    def begin_again(self) -> None:
        """The algorithm has lost its memory."""

    def facts(self, team: Team, rounds: int) -> dict[str, Any] | None:
        """For a summary or a status: `said` is a sentence, and `warnings` a list of them."""
        return None

    def snapshot(self) -> Arrays:
        """Arrays with a row for each agent. They are restored in place."""
        return {}
