"""`--runtime live`: one process a site, on loopback and in lockstep, with the measures looking on.

This process hands each site its own samples, some rounds at a time, and takes back its plays and
its memory. So between two spans the session is what it would be in a local run. Each
site is a deployed one in all but its rows, and runs this module as its program.
"""

import contextlib
import dataclasses
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays, pack, prefixed, under, unpack
from saddlenet._base.types import Floats
from saddlenet._engine.engine import DIVERGENCE, Engine
from saddlenet._engine.faulty_links import CompressedLinks
from saddlenet._engine.memory import restore_arrays
from saddlenet._live.config import LOOPBACK, Config, Shared, read_config, write_config
from saddlenet._live.deploy.sites import require_live, site_configs
from saddlenet._live.input.rows import Prediction, Record, Row, RowSource
from saddlenet._live.keys import KeyPair, import_zmq, new_secret
from saddlenet._live.site.site import Site
from saddlenet._session.session import Session
from saddlenet._streams.adversaries import AdversaryStream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Played

MAX_SITES = 64
SITE_BYTES = 150e6  # Python, NumPy and Numba, before any data
_NEVER = 1e9  # seconds. This process sees a site fail
_SPAN = 500  # rounds between two reports of progress


def rehearse(session: Session, until: int | None, every: int | None) -> Generator[int, None, None]:
    """As `Session.steps`. The session's own block has compiled the kernel that the sites load."""
    stream, network, engine = session.problem.stream, session.problem.network, session.engine
    until = stream.rounds if until is None else min(until, stream.rounds)
    if engine.rounds >= until or engine.diverged_in is not None:
        return
    scale = engine.block.limit / DIVERGENCE or math.inf
    method = Shared.of(engine.program, network.agents, scale, compress=session.problem.compress)
    addresses = [f"{LOOPBACK}:0"] * method.agents  # each takes a free port, and says which
    pairs = [KeyPair.of(new_secret()) for _ in addresses]
    keys, seed = [pair.public for pair in pairs], engine.block.wiring.seed
    common = dataclasses.replace(Config.unplaced(method), seed=seed, lockstep=True)
    common = dataclasses.replace(common, largest_model=math.inf, start_deadline=_NEVER)
    sites = site_configs(common, network, addresses, keys, range(len(pairs)))
    with contextlib.ExitStack() as processes:
        folder = Path(processes.enter_context(tempfile.TemporaryDirectory(prefix="saddlenet-")))
        cast = []
        for config, pair in zip(sites, pairs, strict=True):
            (home := folder / f"site-{config.number}").mkdir()
            pair.write(home)
            cast.append(_Process(config, write_config(home, config)))
            processes.callback(cast[-1].end)
        ports = [int(answer["port"]) for answer in _answers(cast) or ()]
        for process in cast:
            theirs = [ports[link.number] for link in process.config.neighbours]
            with process.talking() as pipe:
                pipe.send_bytes(pack({"ports": theirs}, {}))
        while engine.rounds < until and engine.diverged_in is None:
            start = engine.rounds
            chunk = stream.read(start, min(session.next_stop(until, every), start + _SPAN))
            if (plays := _run_span(session, cast, chunk)) is None:
                session.learn(chunk.stop)  # the sites stand in different rounds, so find it here
                if engine.diverged_in is None:
                    raise RunError("A site diverged, although a local run does not.")
            elif session.records:
                session.follow(session.task.observe(chunk), [Played(plays, engine.models)])
            yield engine.rounds


def require_rehearsable(session: Session) -> None:
    problem, agents = session.problem, session.problem.network.agents
    algorithm = problem.program.algorithm
    if isinstance(problem.stream, AdversaryStream) or algorithm.pooled:
        who = algorithm.name if algorithm.pooled else "An adversary"
        raise InputError(f"{who} sees the whole network, so it needs --runtime local.")
    require_live(problem.network, algorithm)
    if problem.faults:
        raise InputError(
            "--faults impairs simulated links, and --runtime live has real ones. Leave out one."
        )
    if not problem.program.lossy:
        raise InputError("This run did not begin live, so it goes on under --runtime local or mpi.")
    if agents > MAX_SITES:
        raise InputError(
            f"--runtime live starts a process for each site, and {agents:,} sites are past its "
            f"limit of {MAX_SITES}. Rehearse with fewer, or use --runtime local."
        )
    require_memory(agents * SITE_BYTES, f"A process for each of {agents} sites")
    import_zmq()


def _run_span(session: Session, cast: Sequence["_Process"], chunk: Chunk) -> Floats | None:
    """The plays, or None if a site diverged."""
    engine = session.engine
    memory, first_link = engine.arrays(), engine.block.wiring.first_link

    def own(agent: int) -> Arrays:
        links = slice(first_link[agent], first_link[agent + 1])
        return {
            name: rows[agent : agent + 1] if name.startswith("state.") else rows[links]
            for name, rows in memory.items()
            if not name.startswith("intake.")
        }

    given = engine.intake.admit(chunk, engine.models)
    for agent, process in enumerate(cast):
        samples = given.of_agents(range(agent, agent + 1)).to_arrays()
        with process.talking() as pipe:
            pipe.send_bytes(pack({"first": chunk.first}, samples | prefixed("own", own(agent))))
    if (answers := _answers(cast)) is None:
        return None
    plays = np.empty((chunk.rounds, len(cast), engine.program.dimension))
    for agent, arrays in enumerate(answers):
        plays[:, agent : agent + 1] = arrays["plays"]
        for name, rows in under("own", arrays).items():
            own(agent)[name][...] = rows
    if isinstance(links := engine.links, CompressedLinks):  # which stand in for both ends
        reverse = session.problem.network.reverse
        links.far_copy[:], links.far_count[:] = (
            own[reverse] for own in (links.coder.given, links.coder.given_count)
        )
    return engine.account(chunk, plays)


class _Process:
    """It ends by itself when its pipe closes, so it cannot outlive this one."""

    def __init__(self, config: Config, path: Path) -> None:
        self.config, self._log = config, path.with_name("log")
        self.pipe, theirs = Pipe()
        found = os.pathsep.join(filter(None, sys.path))  # where a user's own algorithm may be
        with theirs, open(self._log, "wb") as log:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": found},
                start_new_session=True,  # Ctrl-C is for this process to handle
            )

    @contextlib.contextmanager
    def talking(self) -> Iterator[Connection]:
        try:
            yield self.pipe
        except (EOFError, ConnectionError):
            status = self.child.wait()
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2].rstrip(".")
            how = f"was killed by signal {-status}" if status < 0 else f"failed: {last}"
            raise RunError(f"The process of the site {self.config.site} {how}.") from None

    def end(self) -> None:
        with self.pipe, self.child:
            self.child.kill()  # it holds nothing that the session does not


def _answers(cast: Sequence[_Process]) -> list[Arrays] | None:
    """One from each, or None once a site has diverged. One that dies is noticed at once."""
    answers: dict[_Process, Arrays] = {}
    while waiting := [process for process in cast if process not in answers]:
        ready = wait([process.pipe for process in waiting])
        for process in (process for process in waiting if process.pipe in ready):
            with process.talking() as pipe:
                header, answers[process] = unpack(pipe.recv_bytes())
            if header.get("state") == "diverged":
                return None
    return [answers[process] for process in cast]


class _Span(RowSource):
    """Each round's samples as one row. When it is answered, the engine has that round's play."""

    ended = False

    def __init__(self, chunk: Chunk, engine: Engine) -> None:
        self._engine = engine
        self._rounds = (chunk.between(t, t + 1) for t in range(chunk.first, chunk.stop))
        self.plays: list[Floats] = []

    def next(self) -> Record | None:
        if (part := next(self._rounds, None)) is None:
            return None
        return Record(round=part.stop, sample=Row("", part.features, part.targets))

    def answer(self, record: Record, prediction: Prediction) -> None:
        self.plays.append(self._engine.models)


def _play_site(path: Path, pipe: Connection) -> None:
    """What each of the processes does, until its pipe closes."""
    site = Site(read_config(path), path.parent, contextlib.ExitStack())
    engine, neighbours = site.engines.first, site.neighbours
    pipe.send_bytes(pack({}, {"port": neighbours.sockets.port}))
    ends = zip(site.config.neighbours, unpack(pipe.recv_bytes())[0]["ports"], strict=True)
    neighbours.meet([dataclasses.replace(to, address=f"{LOOPBACK}:{port}") for to, port in ends])
    while True:
        while not pipe.poll():
            neighbours.listen(1.0, [pipe.fileno()])
        header, arrays = unpack(pipe.recv_bytes())
        chunk, given = Chunk.from_arrays(header["first"], 1, arrays), under("own", arrays)
        own = {name: rows for name, rows in engine.arrays().items() if name in given}
        restore_arrays(own, given)
        engine.rounds = engine.last_sent = chunk.first
        site.rounds.state = "running"
        site.take_from(span := _Span(chunk, engine))
        while site.rounds.state == "running" and not pipe.poll():
            neighbours.listen(site.rounds.step(time.monotonic(), chunk.stop), [pipe.fileno()])
        done = {"plays": np.array(span.plays)} | prefixed("own", own)
        pipe.send_bytes(pack({"state": site.rounds.state}, done))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _play_site(Path(sys.argv[1]), Connection(0))
    os._exit(0)  # the rehearsal is over, so there is nobody to take leave of
