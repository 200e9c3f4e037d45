"""One process of a rehearsal: a deployed site in all but its rows, which are handed to it."""

import dataclasses
import os
import select
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import RunError
from saddlenet._base.storage import pack, prefixed, under, unpack
from saddlenet._engine.memory import restore_arrays
from saddlenet._live.config import LOOPBACK, read_config
from saddlenet._live.input.rows import Record, Row, RowSource
from saddlenet._live.site.site import Site
from saddlenet._streams.chunk import Chunk

_ORDERS = (0,)  # standard input


class _Span(RowSource):
    """Each round's samples as one row."""

    ended = False

    def __init__(self, chunk: Chunk) -> None:
        self._rounds = (chunk.between(t, t + 1) for t in range(chunk.first, chunk.stop))
        self.plays: list[Any] = []

    def next(self) -> Record | None:
        part: Any = next(self._rounds, None)
        return part and Record(round=part.stop, sample=Row("", part.features, part.targets))

    def answer(self, record: Record, prediction: Any) -> None:
        self.plays.append(prediction)


def main(path: Path) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # a user's algorithm may print
    site = Site(read_config(path), path.parent, ExitStack())
    os.write(answers, b"%d\n" % site.neighbours.sockets.port)
    ends = zip(site.config.neighbours, _order().split(), strict=True)
    site.neighbours.meet(
        [dataclasses.replace(to, address=f"{LOOPBACK}:{port}") for to, port in ends]
    )
    while True:
        while not _listen(site, 1.0):
            pass
        try:
            _run_span(site, path.with_name("span"))
        except RunError:
            if site.rounds.state != "diverged":
                raise
        os.write(answers, site.rounds.state.encode() + b"\n")


def _order() -> str:
    with open(0, "rb", buffering=0, closefd=False) as orders:  # so that `select` sees the rest
        line = orders.readline()
    if not line:
        os._exit(0)  # the rehearsal is over, or its process is gone
    return line.decode()


def _listen(site: Site, seconds: float) -> bool:
    """Whether an order came."""
    site.neighbours.listen(seconds, _ORDERS)
    return bool(select.select(_ORDERS, [], [], 0)[0] and _order())


def _run_span(site: Site, path: Path) -> None:
    engine, (header, arrays) = site.engines.first, unpack(path.read_bytes())
    features = _features(arrays, engine.program.dimension)
    chunk = Chunk(header["first"], 1, arrays["starts"], features, arrays["targets"])
    given, own = under("own", arrays), engine.arrays()
    own = {name: rows for name, rows in own.items() if name in given}
    restore_arrays(own, given)
    engine.rounds = engine.last_sent = chunk.first
    site.rounds.state = "running"
    site.take_from(span := _Span(chunk))
    while site.rounds.state == "running":
        _listen(site, site.advance(chunk.stop))
    path.write_bytes(pack({}, {"plays": np.array(span.plays)} | prefixed("own", own)))


def _features(arrays: dict[str, Any], dimension: int) -> Any:
    if "dense" in arrays:
        return arrays["dense"]
    from scipy.sparse import csr_array

    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return csr_array(parts, shape=(len(arrays["targets"]), dimension))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
