"""`saddlenet.Agent`: runs one site of a deployment, and lets other threads reach it.

One loop advances the site and sleeps on its sockets. A bell wakes it for a row from `learn` or over
HTTP, or to stop. The HTTP server never touches the site: the loop hands it a fresh view.
"""

import contextlib
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from saddlenet._base.errors import InputError, RunError, require_count
from saddlenet._base.locks import file_locks
from saddlenet._base.storage import Header
from saddlenet._live.config import read_config
from saddlenet._live.input.rows import Prediction, Record, RowSource
from saddlenet._live.keys import import_zmq
from saddlenet._live.log import log
from saddlenet._live.site.site import Site

if TYPE_CHECKING:
    from saddlenet._live.serve.server import Endpoint

_VIEW_EVERY = 0.05  # seconds by which an answer over HTTP may lag
_OPEN = (
    "%s is open, not private: its neighbours can work out its rows from its messages. To change "
    "that, run `saddlenet deploy --force` with --privacy on."
)


class _Offered(RowSource):
    """Rows from `Agent.learn`, one at a time."""

    def __init__(self) -> None:
        self.ended = False
        self.record: Record | None = None  # until it is answered
        self.unread = False
        self.prediction: Prediction = None

    def next(self) -> Record | None:
        unread, self.unread = self.unread, False
        return self.record if unread else None

    def awaits(self, record: Record) -> bool:
        return record is self.record

    def answer(self, record: Record, prediction: Prediction) -> None:
        if self.awaits(record):
            self.record, self.prediction = None, prediction


class Agent:
    """One site of a live network, from the config that `saddlenet deploy` wrote for it.

    `run` does what `saddlenet agent` does. In a `with` block the agent works in a thread instead,
    and takes its rows from `learn`. It logs to the logger "saddlenet.agent".

    Args:
        config: The path of the site's agent.toml.
        http: PORT or "HOST:PORT", to serve HTTP while it works. A host other than loopback needs a
            token in the environment variable SADDLENET_TOKEN. Port 0 takes a free one.

    Example:
        >>> _ = open("sample.csv", "w").write("a,b,y\\n1,0,2\\n0,1,1\\n")
        >>> alone = {"north": "127.0.0.1:0"}
        >>> configs = sn.deploy("sample.csv", "sites", target="y", warmup=0, addresses=alone)
        >>> with sn.Agent(configs["north"]) as north:
        ...     for k in range(200):
        ...         _ = north.learn({"a": k % 7, "b": k % 3, "y": 2 * (k % 7) + k % 3})
        ...     round(north.predict({"a": 4, "b": 2}))
        10
    """

    def __init__(self, config: str | os.PathLike[str], *, http: int | str | None = None) -> None:
        import_zmq()
        if not file_locks():
            raise InputError("An agent needs fcntl, to lock its state. Run it on Linux or macOS.")
        self._endpoint = None if http is None else _endpoint(http)
        self._config, self._folder = read_config(Path(config)), Path(config).parent
        self._site: Site | None = None
        self._offered: _Offered | None = None
        self._bell: socket.socket | None = None  # the end that is rung
        self._url: str | None = None
        self._stopping = self._working = False
        self._failure: BaseException | None = None
        self._changed = threading.Condition()  # held while the site works, and not while it sleeps
        self._one_caller = threading.Lock()

    def __repr__(self) -> str:
        return f"<Agent {self._config.site} on {self._config.listen}>"

    @property
    def url(self) -> str | None:
        """Where it serves HTTP now, such as "http://127.0.0.1:8000"."""
        return self._url if self._working else None

    def run(
        self,
        input: str | os.PathLike[str] | None = None,
        *,
        follow: bool = True,
        stop_after: int | None = None,
    ) -> Header:
        """Learn from a file until `stop`, or until every site's rows have ended.

        Args:
            input: The file, or "-" for standard input. By default, the one in the config.
            follow: Whether to wait for more rows at the file's end. Then it never ends.
            stop_after: The last round to run.

        Returns:
            The last `status`.
        """
        if stop_after is not None:
            require_count("stop_after", stop_after, 0)
        named = self._config.input.path if input is None else os.fspath(input)
        path = Path(named) if input is not None else self._folder / named

        def connect(site: Site) -> None:
            if named:  # a relay has none
                site.read_from(None if named == "-" else path, follow)

        with self._opened(connect) as (site, bell):
            self._work(site, bell, math.inf if stop_after is None else stop_after)
        return self.status()

    @contextlib.contextmanager
    def _opened(self, connect: Callable[[Site], None]) -> Iterator[tuple[Site, socket.socket]]:
        """`connect` gives the site its source of rows. With the site comes the bell's far end."""
        if self._working:
            raise InputError(f"{self._config.site} is running already. Stop it first.")
        with contextlib.ExitStack() as resources:
            bell, self._bell = map(resources.enter_context, socket.socketpair())
            bell.setblocking(False)
            self._bell.setblocking(False)
            site = Site(self._config, self._folder, resources)
            site.neighbours.meet(self._config.neighbours)
            connect(site)
            if not self._config.privacy:
                log.warning(_OPEN, self._config.site)
            if endpoint := self._endpoint:
                from saddlenet._live.serve import routes, server

                self._view = site.view()
                answers = routes.Routes(endpoint.token, lambda: self._view, site.inbox, self._ring)
                self._url = resources.enter_context(server.serving(endpoint, answers))
            self._site, self._working = site, True
            try:
                yield site, bell
            finally:
                self._working = self._stopping = False

    def _work(self, site: Site, bell: socket.socket, stop_after: float) -> None:
        view_at = 0.0 if self._endpoint else math.inf
        try:
            while not self._stopping and site.rounds.state == "running":
                with self._changed:
                    seconds, now = site.advance(stop_after), time.monotonic()
                    if now >= view_at:
                        self._view = site.view()
                        view_at = now + max(_VIEW_EVERY, 20 * (time.monotonic() - now))
                    elif self._endpoint:
                        seconds = min(seconds, view_at - now)
                    self._changed.notify_all()
                site.neighbours.listen(seconds, {bell.fileno(), *site.rounds.watch})
                with contextlib.suppress(BlockingIOError):
                    bell.recv(4096)
        except Exception:
            site.fail()
            raise
        with self._changed:
            site.conclude()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # it is closed, or is ringing already
            if self._bell:
                self._bell.send(b"!")

    def stop(self) -> None:
        """Checkpoint and end soon. Another thread or a signal handler may call it."""
        self._stopping = True
        self._ring()

    def __enter__(self) -> "Agent":
        resources, offered = contextlib.ExitStack(), _Offered()
        site, bell = resources.enter_context(self._opened(lambda site: site.take_from(offered)))
        offered.watch, self._offered, self._failure = (bell.fileno(),), offered, None

        def work() -> None:
            try:
                with resources:
                    self._work(site, bell, math.inf)
            except BaseException as error:
                self._failure = error
            with self._changed:
                self._offered = None
                self._changed.notify_all()

        self._thread = threading.Thread(target=work, name=repr(self), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self.stop()
        self._thread.join()
        self._stopping = False
        if self._failure and kind is None:
            raise self._failure

    def learn(self, row: Mapping[str, object]) -> Prediction:
        """Give it a row, as cells by column name. It waits until the rounds before it are done.

        Returns:
            The row's prediction, made before it is learned from, or None if a feature is missing.
            At a site that forecasts, it is the nearest forecast that was made for the row's time.
        """
        with self._one_caller, self._changed:
            site, offered = self._running()
            if offered.ended:
                raise InputError("This agent's rows were ended with `end`. Start it again.")
            offered.record, offered.unread = site.interpreter.read(row), True
            self._ring()
            self._changed.wait_for(lambda: not (offered.record and self._offered))
            if offered.record:
                self._running()
            return offered.prediction

    def end(self) -> None:
        """Say that this site has no more rows. It relays until all sites have said so."""
        with self._one_caller, self._changed:
            self._running()[1].ended = True
        self._ring()

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for the agent's end, and return whether it came in that time."""
        with self._changed:
            over = self._changed.wait_for(lambda: not self._offered, seconds)
        if self._failure:
            raise self._failure
        return over

    def _running(self) -> tuple[Site, _Offered]:
        if self._failure:
            raise self._failure
        if not (self._site and self._offered):
            raise RunError("This agent takes no rows now. Use it in a `with Agent(...)` block.")
        return self._site, self._offered

    def predict(self, row: Mapping[str, object]) -> Prediction:
        """The present model on a row, which is not learned from. None if a feature is missing.

        With lags, or at a site that forecasts, the answer is for the row's own time. A time that
        is further ahead than they reach raises InputError.
        """
        with self._changed:
            return self._started().stepper.predicting()(row)

    def forecast(self) -> list[Header]:
        """The lines of forecast.csv: site, time, ahead, forecast, low, high and any quantiles.

        The list is empty before the first reading. The site must be deployed with --ahead.
        """
        with self._changed:
            forecasts = self._started().stepper.forecasts()
        if forecasts is None:
            raise InputError("This site does not forecast. Deploy it with --ahead.")
        return forecasts

    def status(self) -> Header:
        """What status.json holds: rows, loss, neighbours, and the model in the file's units."""
        with self._changed:
            return self._started().status()

    def _started(self) -> Site:
        if self._site is None:
            raise RunError("This agent has not started. Call `run`, or use it in a `with` block.")
        return self._site


def _endpoint(http: int | str) -> "Endpoint":
    try:
        from saddlenet._live.serve.server import Endpoint
    except ModuleNotFoundError as error:
        raise InputError(
            f"--http needs {error.name}. Install it, or saddlenet with its extra 'live'."
        ) from None
    return Endpoint.of(http)
