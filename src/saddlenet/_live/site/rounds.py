"""When a site runs its next round: once its rows call for it, or its neighbours do."""

import math
from collections import deque

from saddlenet._live.config import Config
from saddlenet._live.input.arrivals import Arrivals
from saddlenet._live.input.rows import Record
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.batch import ComingRound
from saddlenet._live.site.exchange import Exchange
from saddlenet._live.site.task import Task

_FILE_POLL = 0.1  # seconds between looks at a file that has no new row
_ROWS_IN_A_TURN = 200


class Rounds:
    def __init__(self, config: Config, exchange: Exchange, arrivals: Arrivals, task: Task) -> None:
        self._config, self._exchange, self._arrivals, self._task = config, exchange, arrivals, task
        self._engines, self._neighbours = exchange.engines, exchange.neighbours
        self.batch = ComingRound(self._engines.program.dimension, len(self._engines.all))
        self.state = "running"
        self.watch: tuple[int, ...] = ()  # what `step` is waiting to read
        self.joined_at = 0  # rows from before that round are a backlog, and not late
        self.late_in_a_row = 0
        self._paused = False  # its rows missed a round, and are not waited for until one comes
        self._late_rounds: deque[int] = deque(maxlen=3)
        arrivals.on_hold = self._answer_held

    def step(self, now: float, stop_after: float) -> float:
        """Do what can be done now. Returns the seconds until there may be more, without news."""
        exchange, batch, source, self.watch = self._exchange, self.batch, self._arrivals.source, ()
        if exchange.open:
            if seconds := exchange.try_to_finish():
                return seconds
            batch.clear()
            self.state = "diverged" if self._engines.diverged else self.state
            return 0.0
        if self._engines.rounds >= stop_after:
            self.state = "stopped"
            return 0.0
        if self._neighbours.joining:
            return self._join()
        dry = self._take_rows()
        self._task.flush()
        ended = dry and source.ended
        self._neighbours.tell_pace(ended)
        if exchange.all_ended(idle=ended and not batch.placed and not exchange.called):
            self.state = "finished"
            return 0.0
        seconds = self._until_round(now, ended) if dry else 0.0
        if batch.closed or (dry and seconds <= 0):
            self._begin(paused=not (self._config.lockstep or self._arrivals.ready))
        elif dry and not ended:
            self.watch = source.watch
            return seconds if self.watch else min(seconds, _FILE_POLL)
        return seconds

    def _begin(self, paused: bool) -> None:
        round_ = self._engines.rounds + 1
        self._task.complete(round_, self.batch, paused)
        self._task.flush()
        self._task.counts["learned"] += self.batch.rows
        self._engines.load(self.batch.chunks(round_))
        self._exchange.begin()

    def _join(self) -> float:
        if not (welcome := self._exchange.welcome()):
            return math.inf
        site, rounds, models = welcome
        if rounds:
            self._task.rewind(rounds)
            self._engines.begin_at(rounds, models)
            log.info("Joined the network after round %d, with the model of %s.", rounds, site)
        self.joined_at = rounds
        return 0.0

    def _take_rows(self) -> bool:
        """Predict the coming round's rows, and late ones. Returns whether the source ran dry."""
        arrivals, batch, round_ = self._arrivals, self.batch, self._engines.rounds + 1
        for _ in range(_ROWS_IN_A_TURN):
            if batch.closed or self._neighbours.joining:
                break
            if (record := arrivals.peek(round_)) is None:
                return arrivals.dry
            if self._paused:
                self._paused = False
                log.info("Rows are coming again, in round %d.", round_)
            if (record.round or 0) > round_:
                batch.closed = True
                break
            arrivals.ready.popleft()
            arrivals.source.answer(record, self._task.take(record, round_, batch))
            if record.placed:
                backlog = record.round is not None and record.round <= self.joined_at > 0
                question = self._task.is_question(record)
                skipped = record.reason and not self._config.privacy
                batch.place(record.round, round_, backlog or question)
                if record.round is not None and not (backlog or question or skipped):
                    self._note_lateness(record, record.round, round_)
        return False

    def _answer_held(self, record: Record) -> None:
        if self._arrivals.source.awaits(record):
            self._arrivals.source.answer(record, self._task.glance(record))

    def _note_lateness(self, record: Record, own_round: int, round_: int) -> None:
        pace = self._neighbours.pace
        if own_round < round_:
            self._task.counts["late"] += 1
            if is_milestone(late := self._task.counts["late"]):
                text = "The time %r belongs to round %d, so it is learned late, in %d (%d so far)."
                log.warning(text, record.time, own_round, round_, late)
        if own_round >= round_ - pace.leap:
            self.late_in_a_row = 0
            self._late_rounds.clear()
            return
        self.late_in_a_row += 1
        self._late_rounds.append(own_round)
        if len(set(self._late_rounds)) == 3 and self.is_ahead and pace.bears_out(own_round):
            log.warning("This site's times are back with the others', so it joins them afresh.")
            self._late_rounds.clear()
            self._neighbours.rejoin(own_round)

    @property
    def is_ahead(self) -> bool:
        """Whether it has run far past the others, on the word of its own rows."""
        pace = self._neighbours.pace
        return pace.runaway is pace.own and self._engines.rounds > pace.limit + pace.leap

    def _until_round(self, now: float, ended: bool) -> float:
        """With no more rows to read: the seconds until the coming round must begin."""
        batch, called, settle = self.batch, self._exchange.called, self._arrivals.source.settle
        if ended:
            return 0.0 if batch.placed or called else math.inf
        if batch.due:
            batch.due_at = min(batch.due_at, now + settle)
            return batch.due_at - now
        if not called or (self._config.lockstep and not batch.asked):
            return math.inf
        batch.called_at = min(batch.called_at, now)
        # Half, so that the neighbours have this site's message within their own deadline.
        patience = (
            0.0 if self._paused or (batch.asked and not settle) else self._config.deadline / 2
        )
        if (seconds := batch.called_at + patience - now) <= 0 and not (self._paused or batch.asked):
            self._paused = True
            log.info("No row has come for round %d. Relaying meanwhile.", self._engines.rounds + 1)
        return seconds
