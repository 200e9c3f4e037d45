"""One site: its parts, put together from a config and a checkpoint, and the records it keeps."""

import math
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from saddlenet._algorithms.remedies import for_divergence
from saddlenet._base.errors import RunError
from saddlenet._base.storage import prefixed, under
from saddlenet._live.config import Config
from saddlenet._live.input.arrivals import LONGEST_GAP, Arrivals
from saddlenet._live.input.lines import GrowingFile, Lines, StandardInput
from saddlenet._live.input.posted import Inbox
from saddlenet._live.input.rows import Interpreter, PostedRows, RowSource, TextRows
from saddlenet._live.keys import read_secret, require_pair
from saddlenet._live.log import log
from saddlenet._live.site.engines import Engines
from saddlenet._live.site.exchange import Exchange
from saddlenet._live.site.forecasting import Forecasting
from saddlenet._live.site.neighbours import Neighbours
from saddlenet._live.site.predicting import Ledger
from saddlenet._live.site.rounds import Rounds
from saddlenet._live.site.status import describe, status_of
from saddlenet._live.site.store import Store
from saddlenet._live.site.task import TableTask, Task
from saddlenet._live.site.view import SiteView
from saddlenet._live.transport.terms import shared_terms

_ROTATION_GRACE = 2.0  # seconds


class Site:
    """`resources` closes what is opened here."""

    def __init__(self, config: Config, folder: Path, resources: ExitStack) -> None:
        self.config, self._resources = config, resources
        secret = read_secret(folder / config.secret_key)
        require_pair(folder / config.secret_key, secret, config.public_key)
        self.engines = engines = Engines(config, folder, resources)
        terms = {"site": config.site} | shared_terms(config, engines.program)
        self._store = Store(folder / config.state, config, terms, resources)
        stored, arrays = self._store.load()
        if stored:
            engines.restore(arrays, stored["neighbours"], stored["scale"])
        self.neighbours = Neighbours(config, secret, engines, config.joins and not stored)
        resources.callback(self.neighbours.leave)
        self.task = self._task(stored.get("ledger", {}), under("task", arrays))
        for output in self.task.outputs:
            resources.callback(output.close)
        self.arrivals = Arrivals(config, self.neighbours.pace, stored.get("arrivals", {}))
        self.inbox = Inbox(self._store.folder, stored.get("posted", 0), bool(config.clock.columns))
        resources.callback(self.inbox.close)
        if config.columns:
            self.arrivals.posted = PostedRows(self.inbox, self.interpreter)
        self._exchange = Exchange(config, engines, self.neighbours)
        self.rounds = Rounds(config, self._exchange, self.arrivals, self.task)
        self._inputs: dict[str, Any] = stored.get("inputs", {})  # the place reached in each kind
        self._kind = ""
        if stored:
            self.rounds.joined_at = stored["joined_at"]
            self.rounds.batch.restore(stored["batch"], under("batch", arrays))
            engines.load(self.rounds.batch.chunks(engines.rounds + 1))
        self._saved: tuple[int, ...] = ()
        self._last_size = max(engine.size for engine in engines.all)
        self._published: dict[str, Any] = {}
        self._save_at, self._report_at = 0.0, time.monotonic() + config.report_every
        resumed = f", after round {engines.rounds} of its checkpoint" if stored else ""
        log.info("%s is listening on %s%s.", config.site, config.listen, resumed)

    def _task(self, stored: dict[str, Any], arrays: dict[str, Any]) -> Task:
        if not self.config.columns:
            return Task(self.engines, stored)
        if self.config.forecast:
            return Forecasting(self.config, self._store.folder, self.engines, stored, arrays)
        return Ledger(self.config, self._store.folder, self.engines, stored)

    @property
    def interpreter(self) -> Interpreter:
        assert isinstance(self.task, TableTask)
        return self.task.interpreter

    def read_from(self, path: Path | None, follow: bool) -> None:
        """A file, or standard input."""
        self._kind = "file" if path else "standard input"
        stored = self._inputs.get(self._kind, {})
        lines: Lines = (
            GrowingFile(path, follow, stored, _ROTATION_GRACE)
            if path
            else StandardInput(self._store.folder, stored)
        )

        def on_new_input() -> None:
            self.arrivals.repeats.expect()
            self.checkpoint()

        if self._inputs and not stored:  # the other kind of input may have had the same rows
            self.arrivals.repeats.expect()
        lines.on_new_input = on_new_input
        self._resources.callback(lines.close)
        self.arrivals.source = TextRows(lines, self.config, self.interpreter, stored)

    def take_from(self, source: RowSource) -> None:
        """Nothing says that such a source gives the same rows again after a crash."""
        self.arrivals.source = source
        self.arrivals.repeats.expect_no_more()
        for output in self.task.outputs:
            output.repeats = 0

    def advance(self, stop_after: float = math.inf) -> float:
        """Do what can be done now. Returns the seconds until there may be more, without news."""
        now = time.monotonic()
        if now >= self._save_at or any(output.rotated for output in self.task.outputs):
            self._keep_records(now)
        seconds = min(
            self.rounds.step(now, stop_after), self._save_at - now, self.task.publish(now)
        )
        if self.rounds.state == "diverged":
            raise RunError(
                f"Diverged at round {self.engines.rounds}, with or without its neighbours. The "
                f"checkpoint is from before. {for_divergence(self.engines.program.algorithm)}"
            )
        return max(seconds, 0.0)

    def status(self) -> dict[str, Any]:
        status = status_of(self.config, self.rounds, self._exchange, self.arrivals, self.task)
        status["rows"]["repeated"] += self.inbox.repeated
        return status

    def view(self) -> SiteView:
        check = partial(self.interpreter.check, last_round=self.engines.rounds + LONGEST_GAP)
        answers = self.task.predicting(), self.task.forecasts()
        return SiteView(self.status(), *answers, check, not self.arrivals.source.ended)

    def _keep_records(self, now: float) -> None:
        if self._progress() != self._saved or any(each.rotated for each in self.task.outputs):
            self.checkpoint()
        status = self.status()
        if (news := status | {"written": None}) != self._published or now >= self._report_at:
            self._store.publish(status)
            self._published = news
        if now >= self._report_at:
            log.info("%s", describe(status))
            self._report_at = now + self.config.report_every
        self._save_at = min(time.monotonic() + self.config.checkpoint_every, self._report_at)

    def _progress(self) -> tuple[int, ...]:
        rows = self.task.counts["read"], self.arrivals.repeats.count, len(self.arrivals.held)
        return self.engines.rounds, self.engines.last_sent, self.inbox.taken, *rows

    def _is_being_wrecked(self) -> bool:
        """A model that is huge but steady may be right. One that is huge and growing is not."""
        before, self._last_size = self._last_size, max(engine.size for engine in self.engines.all)
        return self._last_size > max(self.engines.first.sound_size, 1.1 * before)

    def checkpoint(self) -> None:
        """The model and the place in the input, in one file, so that they cannot come apart."""
        task, task_arrays = self.task.snapshot()
        if self.neighbours.joining or self._is_being_wrecked():
            return
        if self._kind:
            self._inputs[self._kind] = self.arrivals.source.position()
        batch, samples = self.rounds.batch.snapshot()
        header = {
            "inputs": self._inputs,
            "posted": self.inbox.taken,
            "arrivals": self.arrivals.position(),
            "ledger": task,
            "batch": batch,
            "scale": self.engines.scale,
            "joined_at": self.rounds.joined_at,
        }
        arrays = prefixed("batch", samples) | prefixed("task", task_arrays)
        self._store.save(header, self.engines.snapshot() | arrays)
        self.arrivals.source.saved()
        self.inbox.saved()
        self._saved = self._progress()

    def fail(self) -> None:
        """No checkpoint: an error may have left the model and the input out of step."""
        self.rounds.state = "failed" if self.rounds.state == "running" else self.rounds.state
        with suppress(RunError):
            self._store.publish(self.status())

    def conclude(self) -> None:
        state = self.rounds.state = self.rounds.state.replace("running", "stopped")
        self.checkpoint()
        self._store.publish(status := self.status())
        log.info("%s %s", state.capitalize() + ".", describe(status))
