"""Hands a job from rank 0 to the others. Each is sent its own sites' rows, and no others."""

import bisect
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from saddlenet._base.storage import Arrays, Header, pack, unpack
from saddlenet._losses import Objective
from saddlenet._mpi.ranks import Ranks
from saddlenet._mpi.team import MpiTeam
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk

_FACTS = ("agents", "rounds", "dimension", "warmup", "intercept", "sparse", "target_scale", "scale")


@contextmanager
def joined() -> Iterator[MpiTeam]:
    """This rank's team. An error on any rank ends them all."""
    ranks = Ranks()
    with ranks.together():
        yield MpiTeam(ranks)


def hand_out(team: MpiTeam, header: Header, arrays: Arrays, stream: Stream | None) -> None:
    """The sites' own state follows when the simulation is restored, to each rank its share."""
    others = range(1, team.size)
    facts = {name: getattr(stream, name) for name in _FACTS} if stream else None
    blocks = team.blocks(stream.agents) if stream else []
    team.ranks.send(others, header | {"stream": facts}, arrays)
    for chunk in stream.chunks() if stream else ():
        for rank in others:
            span = {"first": chunk.first, "stop": chunk.stop}
            team.ranks.send([rank], span, chunk.of_agents(blocks[rank]).to_arrays())


def take_share(team: MpiTeam) -> tuple[Header, Arrays, Stream | None]:
    header, arrays = team.ranks.receive(0)
    if not header["stream"]:
        return header, arrays, None
    share = Share(header, team.agents(header["stream"]["agents"]))
    while share.stops[-1] < share.rounds:
        share.add(*team.ranks.receive(0))
    return header, arrays, share


class Share(Stream):
    """One block's rows, kept on this rank's disk in the chunks that they came in."""

    def __init__(self, header: Header, block: range) -> None:
        vars(self).update(header["stream"])
        self._block = block
        self.stops, self._offsets = [0], [0]
        self._file = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, header: Header, arrays: Arrays) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(pack(header, arrays)))
        self.stops.append(header["stop"])

    def require_classes(self, loss: Objective) -> None:
        """Rank 0 has checked."""

    def numbered(self) -> tuple[Stream, int]:
        """Rank 0 has numbered the classes, and its loss says how many there are."""
        return self, 0

    def chunk_stop(self, start: int) -> int:
        return self.stops[bisect.bisect_right(self.stops, start)]

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        assert agents == self._block and stop <= self.chunk_stop(start)
        place = bisect.bisect_right(self.stops, start)
        self._file.seek(self._offsets[place - 1])
        header, arrays = unpack(self._file.read(self._offsets[place] - self._offsets[place - 1]))
        return Chunk.from_arrays(header["first"], len(self._block), arrays).between(start, stop)
