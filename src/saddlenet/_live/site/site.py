"""One site: its parts, put together from a config and a checkpoint, and the records it keeps.

    source ──► arrivals ──► rounds ──► stepper ──► task and engines ◄──► neighbours

It sees no other site's rows, so its status cannot tell of regret.
"""

import dataclasses
import math
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from saddlenet._algorithms.remedies import for_divergence
from saddlenet._base.errors import RunError
from saddlenet._base.storage import Header
from saddlenet._live.config import Config
from saddlenet._live.health import FORMAT, stamp
from saddlenet._live.input.arrivals import LONGEST_GAP, Arrivals
from saddlenet._live.input.lines import GrowingFile, Lines, StandardInput
from saddlenet._live.input.posted import Inbox
from saddlenet._live.input.rows import Interpreter, PostedRows, RowSource, TextRows
from saddlenet._live.keys import read_secret, require_pair
from saddlenet._live.log import log
from saddlenet._live.site.neighbours import Neighbours
from saddlenet._live.site.rounds import ComingRound, Rounds
from saddlenet._live.site.series import SeriesStepper
from saddlenet._live.site.stepper import AnyStepper, Predict, Stepper, TableStepper
from saddlenet._live.site.store import Store
from saddlenet._live.transport.terms import shared_terms
from saddlenet._privacy.field import open_intakes
from saddlenet._session.summary import jsonable
from saddlenet._tasks.forecasting.neighbours import relay_program
from saddlenet._tasks.forecasting.private_samples import PrivateSamples
from saddlenet._tasks.forecasting.task import Forecasting
from saddlenet._tasks.learning import Learning

_ROTATION_GRACE = 2.0  # seconds
_STALE_ROUNDS, _STALE_LEAST, _STALE_UNDATED = 3, 60.0, 600.0  # the last two in seconds


@dataclasses.dataclass(frozen=True)
class SiteView:
    """What a site knew at one moment. Nothing in it changes, so any thread may answer from it."""

    status: Header
    predict: Predict  # raises InputError where it cannot
    forecasts: list[Header] | None  # None at a site that does not forecast
    check: Callable[[Mapping[str, object]], None]  # a posted row, as `predict`
    takes_rows: bool
    stale: bool  # whether the forecasts' times have passed


class Site:
    """`resources` closes what is opened here."""

    def __init__(self, config: Config, folder: Path, resources: ExitStack) -> None:
        self.config, self._resources = config, resources
        secret = read_secret(folder / config.secret_key)
        require_pair(folder / config.secret_key, secret, config.public_key)
        terms = {"site": config.site} | shared_terms(config, config.method.program())
        self._store = Store(folder / config.state, config, terms, resources)
        stored, arrays = self._store.load()
        self._reader = Interpreter(config, stored.get("lags")) if config.columns else None
        self.stepper = stepper = self._stepper(folder, stored.get("stepper", {}))
        for output in stepper.outputs:
            resources.callback(output.close)
        self.engines = engines = stepper.engines
        if stored:
            engines.scale = stored["scale"]
            stepper.restore(arrays, stored["neighbours"])
        self.neighbours = Neighbours(config, secret, engines, config.joins and not stored)
        resources.callback(self.neighbours.leave)
        by_values = stepper.knows_corrections or not stepper.blind
        self.arrivals = Arrivals(
            config, self.neighbours.pace, stored.get("arrivals", {}), by_values
        )
        posted = stored.get("posted", 0), bool(config.clock.columns) and not config.aggregate
        self.inbox = Inbox(self._store.folder, *posted, lambda row: self.interpreter.is_plan(row))
        resources.callback(self.inbox.close)
        if self._reader:
            self.arrivals.posted = PostedRows(self.inbox, self._reader)
            self.arrivals.on_turn = self.checkpoint
        self.rounds = Rounds(stepper, self.neighbours, self.arrivals)
        self.rounds.joined_at = stored.get("joined_at", 0)
        self.rounds.coming = ComingRound(**stored.get("coming", {}))
        if self.rounds.exchange.open:
            stepper.begin(engines.last_sent)
        self._inputs: Header = stored.get("inputs", {})  # the place reached in each kind
        self._kind = ""
        self._saved: tuple[int, ...] = ()
        self._last_size = max(engine.size for engine in engines.all)
        self._published: Header = {}
        self._save_at, self._report_at = 0.0, time.monotonic() + config.report_every
        resumed = f", after round {engines.rounds} of its checkpoint" if stored else ""
        log.info("%s is listening on %s%s.", config.site, config.listen, resumed)

    def _stepper(self, folder: Path, stored: Header) -> AnyStepper:
        """The task that the config describes. Nothing after this asks of which kind it is."""
        config, reader, program = self.config, self._reader, self.config.method.program()
        outline, state = config.forecast, self._store.folder
        private = PrivateSamples(outline, config.privacy, 1) if outline and config.privacy else None
        programs = [program] * (len(outline.ahead) if outline else 1)
        own = folder, config.site, reader.schema if reader else None, config.clock
        intakes = open_intakes(
            config.privacy, programs, config.method.agents, *own, self._resources
        )
        if outline and reader:
            forecasting = Forecasting(
                outline,
                config.clock,
                program,
                [config.site],
                relay=relay_program(None, lossy=True) if outline.share_readings else None,
                intakes=intakes,
                private=private,
                beyond=config.absurd_beyond,
                network_size=config.method.agents,
                degrees=[len(config.neighbours)],
            )
            return SeriesStepper(config, forecasting, reader, state, stored)
        agents = range(config.number, config.number + 1)
        learning = Learning(program, agents, intake=intakes[0], personal=config.personal)
        if reader:
            return TableStepper(config, learning, reader, state, stored)
        return Stepper(config, learning, [program.columns], stored)

    @property
    def interpreter(self) -> Interpreter:
        assert self._reader
        return self._reader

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

    def advance(self, stop_after: float = math.inf) -> float:
        """Do what can be done now. Returns the seconds until there may be more, without news."""
        now = time.monotonic()
        if now >= self._save_at or self._rotated:
            self._keep_records(now)
        seconds = self.rounds.step(now, stop_after)
        if self.rounds.state == "diverged":
            raise RunError(
                f"Diverged at round {self.engines.rounds}, with or without its neighbours. The "
                f"checkpoint is from before. {for_divergence(self.engines.first.program.algorithm)}"
            )
        return max(min(seconds, self._save_at - now, self.stepper.publish(now)), 0.0)

    @property
    def _rotated(self) -> bool:
        return any(output.rotated for output in self.stepper.outputs)

    def view(self) -> SiteView:
        check = partial(self.interpreter.check, last_round=self.engines.rounds + LONGEST_GAP)
        status, answers = self.status(), (self.stepper.predicting(), self.stepper.forecasts())
        return SiteView(status, *answers, check, not self.arrivals.source.ended, status["stale"])

    def status(self) -> Header:
        config, rounds, neighbours = self.config, self.rounds, self.neighbours
        engine, diverged = self.engines.first, rounds.state == "diverged"
        believed = neighbours.pace.leaders[bool(neighbours.pace.runaway) :]
        status = {
            "site": config.site,
            "status": rounds.state,
            "written": stamp(time.time()),
            "written_every": config.report_every,
            "host": socket.gethostname(),
            "rounds": engine.rounds,
            "joining": neighbours.joining,
            "ahead_of_network": rounds.is_ahead,
            "stale": self.stepper.is_stale(believed[0].round if believed else 0),
            "rows": self._row_counts(),
            **self.stepper.facts(),
            "privacy": self.engines.facts(),
            "neighbours": {
                neighbour.link.site: {
                    "health": neighbours.health(k),
                    "round": neighbour.latest,
                    "missed": engine.links.counts[k, 1],
                    "at_cap": any(each.at_cap(k) for each in self.engines.all),
                    "disagreement": None if diverged else engine.disagreement(k),
                }
                for k, neighbour in enumerate(neighbours.all)
            },
            "sent": {name: neighbours.sent[name] for name in ("messages", "bytes")},
            "dropped": dict(neighbours.dropped),
            "closed_connections": neighbours.sockets.hang_ups,
        }
        return FORMAT.stamped(jsonable(status | ({"model": None} if diverged else {})))

    def _row_counts(self) -> Header:
        tally, arrivals, clock = self.stepper.tally, self.arrivals, self.config.clock
        step = (clock.columns and clock.step_seconds) or 0
        usual = max(_STALE_ROUNDS * step, _STALE_LEAST) if step else _STALE_UNDATED
        last = tally.last_instant
        counts = "read", "learned", "late", "waiting", "corrections", "skipped"
        return {name: getattr(tally, name) for name in counts} | {
            "filled": self._reader.encoder.filled if self._reader else {},
            "held": len(arrivals.held) + len(arrivals.early),
            "repeated": tally.repeated + arrivals.repeats.count + self.inbox.repeated,
            "late_in_a_row": self.rounds.late_in_a_row,
            "last_time": None if last is None else clock.rules.spell(np.array([last]))[0],
            "last_usable": stamp(tally.last_usable),
            "stale_after": None if arrivals.source.ended else self.config.stale_after or usual,
        }

    def _keep_records(self, now: float) -> None:
        if self._progress() != self._saved or self._rotated:
            self.checkpoint()
        status = self.status()
        if (news := status | {"written": None}) != self._published or now >= self._report_at:
            self._store.publish(status)
            self._published = news
        if now >= self._report_at:
            log.info("%s", _describe(status))
            self._report_at = now + self.config.report_every
        self._save_at = min(time.monotonic() + self.config.checkpoint_every, self._report_at)

    def _progress(self) -> tuple[int, ...]:
        tally, arrivals = self.stepper.tally, self.arrivals
        rows = tally.read, tally.repeated, arrivals.repeats.count, len(arrivals.held)
        return self.engines.rounds, self.engines.last_sent, self.inbox.taken, *rows

    def _is_being_wrecked(self) -> bool:
        """A model that is huge but steady may be right. One that is huge and growing is not."""
        before, self._last_size = self._last_size, max(engine.size for engine in self.engines.all)
        return self._last_size > max(self.engines.first.sound_size, 1.1 * before)

    def checkpoint(self) -> None:
        """The model and the place in the input, in one file, so that they cannot come apart."""
        stepper, arrays = self.stepper.snapshot()
        if self.neighbours.joining or self._is_being_wrecked():
            return
        if self._kind:
            self._inputs[self._kind] = self.arrivals.source.position()
        header = {
            "inputs": self._inputs,
            "posted": self.inbox.taken,
            "lags": self._reader and self._reader.encoder.state,
            "arrivals": self.arrivals.position(),
            "stepper": stepper,
            "coming": dataclasses.asdict(self.rounds.coming),
            "scale": self.engines.scale,
            "joined_at": self.rounds.joined_at,
        }
        self._store.save(header, arrays)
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
        log.info("%s %s", state.capitalize() + ".", _describe(status))


def _describe(status: Header) -> str:
    """One line for the log."""
    rows, loss = status["rows"], status["mean_loss"]
    line = f"Round {status['rounds']}: {rows['learned']} rows learned"
    line += f", {sum(rows['skipped'].values())} skipped"
    if loss["all"] is not None:
        line += f", mean loss {loss['all']:.4g}"
    if loss["recent"] not in (None, loss["all"]):
        line += f" (lately {loss['recent']:.4g})"
    for site, facts in status["neighbours"].items():
        apart = facts["disagreement"]
        line += f"; {site} {facts['health']}" + ("" if apart is None else f", {apart:.2%} apart")
        line += ", at its cap" * facts["at_cap"]
        line += f", {facts['missed']} rounds missed" if facts["missed"] else ""
    for reason, count in status["dropped"].items():
        line += f"; dropped {count} ({reason})"
    return " ".join([line + ".", *(status["privacy"] or {}).get("warnings", ())])
