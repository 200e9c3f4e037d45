"""When a site runs its next round, and how long that round waits for the neighbours.

`Rounds` hands the coming round's rows to the stepper, and begins the round once they call for it,
or the neighbours do. `ComingRound` is what it knows of that call. The `Exchange` is the round's
two halves with the wait between them: in lockstep, or up to a deadline.
"""

import math
import time
from collections import deque
from dataclasses import dataclass

from saddlenet._base.errors import RunError, listed
from saddlenet._live.config import Config
from saddlenet._live.input.arrivals import Arrivals
from saddlenet._live.input.rows import Record
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.linked import LinkedEngines
from saddlenet._live.site.neighbours import HEARTBEAT, SILENCE, Neighbour, Neighbours
from saddlenet._live.site.stepper import AnyStepper, Call, Taken

_FILE_POLL = 0.1  # seconds between looks at a file that has no new row
_ROWS_IN_A_TURN = 200
_MOST_LATE_ROWS = 10_000


@dataclass
class ComingRound:
    placed: bool = False  # whether it has any row, even a skipped one
    due: bool = False  # whether its rows call for it
    closed: bool = False  # whether it can take no more
    asked: bool = False  # whether a row of its time has come, and more is to follow
    late_round: int | None = None  # of its last late row
    late_rows: int = 0  # skipped ones too, so that no value has a say in the timing

    def place(self, own_round: int | None, round_: int, waits: bool) -> None:
        """A row has come. One that `waits`, as a question does for its answer, begins no round."""
        self.placed = True
        if own_round is None:
            self.due = self.closed = True
        elif own_round == round_:
            self.due, self.asked = self.due or not waits, self.asked or waits
        else:
            self.late_rows += 1
            self.closed = self.late_rows >= _MOST_LATE_ROWS
            if not waits:
                # One late time waits for the next round: if it began a round, it would make the
                # neighbours' next rows late. Two show that no punctual row is coming to begin one.
                self.due |= self.late_round not in (None, own_round)
                self.late_round = own_round


class Exchange:
    def __init__(self, config: Config, engines: LinkedEngines, neighbours: Neighbours) -> None:
        self._config, self.engines, self.neighbours = config, engines, neighbours
        self._started_at = self._since = time.monotonic()
        self._first_round = engines.rounds + 1
        self._complain_at = self._since + config.deadline

    @property
    def open(self) -> bool:
        """Whether this site has sent, and has yet to combine."""
        return self.engines.last_sent > self.engines.rounds

    @property
    def called(self) -> bool:
        """Whether a neighbour has begun a round that this site has not, and should follow."""
        sent = self.engines.last_sent
        if not any(n.latest > sent for n in self.neighbours.all):
            return False
        return self._config.lockstep or sent < self.neighbours.pace.limit

    def begin(self) -> None:
        """Take the local step on the loaded samples, and send."""
        self.engines.send()
        self.neighbours.send(self.engines.last_sent)
        self._since = time.monotonic()
        self._complain_at = self._since + self._config.deadline

    def try_to_finish(self) -> float:
        """Combine and return 0, or return the seconds that the round may still wait."""
        config, round_, now = self._config, self.engines.last_sent, time.monotonic()
        everyone = self.neighbours.all
        missing = [n for n in everyone if n.latest < round_ and (config.lockstep or not n.late)]
        if missing:
            self._require_met()
            left = math.inf if config.lockstep else max(map(self._due_by, missing)) - now
            if left > 0:
                self.complain(f"Round {round_} is waiting for", missing)
                return left
            log.warning("Round %d goes on without %s.", round_, _named(missing))
            for neighbour in missing:
                neighbour.late = True
        self.engines.combine()
        return 0.0

    def _due_by(self, neighbour: Neighbour) -> float:
        config, round_ = self._config, self.engines.last_sent
        allowed = config.start_deadline if round_ == self._first_round else config.deadline
        if neighbour.latest < round_ - 1:
            return self._since + allowed
        # One that waits for a third site has longer. Or else a single failure would make every
        # site give up on the next, and run on alone.
        excused = min(neighbour.held_up_at + HEARTBEAT, self._since + config.start_deadline)
        return max(self._since + allowed, excused + config.deadline)

    def all_ended(self, idle: bool) -> bool:
        """`idle` says that this site's rows have ended, and are all learned."""
        counted = [n for n in self.neighbours.all if idle and not self._given_up(n)]
        if self.neighbours.pace.runaway and not self._config.lockstep:
            followed = max(self.neighbours.pace.limit, self.engines.last_sent)
            counted = [n for n in counted if n.latest <= followed]
        if self.neighbours.settle(idle, counted):
            return True
        if busy := [neighbour for neighbour in counted if not neighbour.calm]:
            self._require_met()
            self.complain("The rows have ended. Relaying until they also end at", busy)
        return False

    def _require_met(self) -> None:
        """Lockstep waits out any pause, but not a neighbour that was never there."""
        config = self._config
        overdue = config.lockstep and self.neighbours.is_new and not config.joins
        overdue = overdue and time.monotonic() > self._started_at + config.start_deadline
        if overdue and (unmet := [n for n in self.neighbours.all if not n.process]):
            raise RunError(
                f"Lockstep cannot go on without {_named(unmet)}. Start all sites within "
                f"start_deadline, {config.start_deadline:g} s, or set lockstep = false."
            )

    def _given_up(self, neighbour: Neighbour) -> bool:
        config, now = self._config, time.monotonic()
        if config.lockstep or neighbour.alive:
            return False
        if neighbour.process:
            return neighbour.late or now > neighbour.heard_at + SILENCE + config.deadline
        return neighbour.late or now > self._started_at + config.start_deadline

    def complain(self, what: str, neighbours: list[Neighbour]) -> None:
        if (now := time.monotonic()) >= self._complain_at:
            self._complain_at = now + self._config.report_every
            log.warning("%s %s.", what, _named(neighbours))


def _named(neighbours: list[Neighbour]) -> str:
    def state(neighbour: Neighbour) -> str:
        if neighbour.health == "absent":
            return f"absent: no word from {neighbour.link.address}"
        return f"running, at round {neighbour.done}" if neighbour.alive else neighbour.health

    return listed(f"{neighbour.link.site} ({state(neighbour)})" for neighbour in neighbours)


class Rounds:
    def __init__(self, stepper: AnyStepper, neighbours: Neighbours, arrivals: Arrivals) -> None:
        self._stepper, self._neighbours, self._arrivals = stepper, neighbours, arrivals
        self._config, self._engines = stepper.config, stepper.engines
        self.exchange = Exchange(self._config, self._engines, neighbours)
        self.coming = ComingRound()
        self.state = "running"
        self.watch: tuple[int, ...] = ()  # what `step` is waiting to read
        self.joined_at = 0  # rows from before that round are a backlog, and not late
        self.late_in_a_row = 0
        self._due_at = self._called_at = math.inf
        self._paused = False  # its rows missed a round, and are not waited for until one comes
        self._late_rounds: deque[int] = deque(maxlen=3)
        arrivals.on_hold, arrivals.on_ready = self._answer_held, stepper.foresee
        arrivals.restates = stepper.restates

    def step(self, now: float, stop_after: float) -> float:
        """Do what can be done now. Returns the seconds until there may be more, without news."""
        exchange, source, self.watch = self.exchange, self._arrivals.source, ()
        if exchange.open:
            return exchange.try_to_finish() or self._finish()
        if self._engines.rounds >= stop_after:
            self.state = "stopped"
            return 0.0
        if self._neighbours.joining:
            return self._join()
        dry = self._take_rows()
        self._stepper.flush()
        ended = dry and source.ended
        self._neighbours.tell_pace(ended)
        if ended and (last := self._stepper.end()):
            self.coming.place(last, self._engines.rounds + 1, waits=False)
        if exchange.all_ended(idle=ended and not self.coming.placed and not exchange.called):
            self.state = "finished"
            return 0.0
        seconds = self._until_round(now, ended) if dry else 0.0
        if self.coming.closed or (dry and seconds <= 0):
            self._begin()
        elif dry and not ended:
            self.watch = source.watch
            return seconds if self.watch else min(seconds, _FILE_POLL)
        return seconds

    def _begin(self) -> None:
        round_, ready, tally = self._engines.rounds + 1, self._arrivals.ready, self._stepper.tally
        self._stepper.close_round(round_, later=bool(ready) and ready[0].is_after(round_))
        tally.learned, tally.waiting = tally.learned + tally.waiting, 0
        self._stepper.begin(round_)
        self.exchange.begin()

    def _finish(self) -> float:
        self._stepper.finish()
        self.coming, self._due_at, self._called_at = ComingRound(), math.inf, math.inf
        self.state = "diverged" if self._engines.diverged else self.state
        return 0.0

    def _join(self) -> float:
        neighbours = self._neighbours
        if not (welcome := neighbours.welcome):
            self.exchange.complain("Waiting for the network's model from", neighbours.all)
            return math.inf
        neighbours.welcome, neighbours.joining, self.joined_at = None, False, welcome.rounds
        if welcome.rounds:
            self._stepper.join(welcome.rounds, welcome.models)
            text = "Joined the network after round %d, with the model of %s."
            log.info(text, welcome.rounds, welcome.site)
        return 0.0

    def _take_rows(self) -> bool:
        """Predict the coming round's rows, and late ones. Returns whether the source ran dry."""
        arrivals, coming, round_ = self._arrivals, self.coming, self._engines.rounds + 1
        for _ in range(_ROWS_IN_A_TURN):
            if coming.closed or self._neighbours.joining:
                break
            if (record := arrivals.peek(round_, self._stepper.foresight)) is None:
                return arrivals.dry
            if self._paused and not record.is_blank:
                self._paused = False
                log.info("Rows are coming again, in round %d.", round_)
            if record.is_after(round_):
                coming.closed = True
                break
            taken = self._stepper.take(arrivals.ready.popleft(), round_)
            arrivals.source.answer(record, taken.prediction)
            backlog = record.round is not None and record.round <= self.joined_at > 0
            if record.is_blank:
                coming.asked |= taken.call is Call.WAIT
                continue
            if taken.call is not Call.NONE:
                coming.place(record.round, round_, backlog or taken.call is Call.WAIT)
            if not backlog:
                self._note_lateness(record, taken, round_)
        return False

    def _answer_held(self, record: Record) -> None:
        if self._arrivals.source.awaits(record):
            self._arrivals.source.answer(record, self._stepper.glance(record))

    def _note_lateness(self, record: Record, taken: Taken, round_: int) -> None:
        pace, tally = self._neighbours.pace, self._stepper.tally
        if (own_round := record.round) is None:
            return
        if own_round < round_ and taken.learned:
            tally.late += 1
            if is_milestone(tally.late):
                text = "The time %r belongs to round %d, so it is learned late, in %d (%d so far)."
                log.warning(text, record.time, own_round, round_, tally.late)
        if own_round >= round_ - pace.leap:
            self.late_in_a_row = 0
            self._late_rounds.clear()
            return
        self.late_in_a_row += taken.learned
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
        coming, called, settle = self.coming, self.exchange.called, self._arrivals.source.settle
        if ended:
            return 0.0 if coming.placed or called else math.inf
        if coming.due:
            self._due_at = min(self._due_at, now + settle)
            return self._due_at - now
        if not called or (self._config.lockstep and not coming.asked):
            return math.inf
        self._called_at = min(self._called_at, now)
        # Half, so that the neighbours have this site's message within their own deadline.
        patience = (
            0.0 if self._paused or (coming.asked and not settle) else self._config.deadline / 2
        )
        if (seconds := self._called_at + patience - now) <= 0 and not (
            self._paused or coming.asked
        ):
            self._paused = True
            log.info("No row has come for round %d. Relaying meanwhile.", self._engines.rounds + 1)
        return seconds
