"""A round's two halves, and the wait between them: in lockstep, or up to a deadline."""

import math
import time

from saddlenet._base.errors import RunError, listed
from saddlenet._base.types import Floats
from saddlenet._live.config import Config
from saddlenet._live.log import log
from saddlenet._live.site.engines import Engines
from saddlenet._live.site.neighbours import HEARTBEAT, SILENCE, Neighbour, Neighbours


class Exchange:
    def __init__(self, config: Config, engines: Engines, neighbours: Neighbours) -> None:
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

    def welcome(self) -> tuple[str, int, Floats] | None:
        """For a site that joins: once it has come, a neighbour's name, round and models."""
        neighbours = self.neighbours
        welcome, neighbours.welcome = neighbours.welcome, None
        neighbours.joining = welcome is None
        if welcome is None:
            self._complain("Waiting for the network's model from", neighbours.all)
        return welcome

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
                self._complain(f"Round {round_} is waiting for", missing)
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
            counted = [n for n in counted if n.latest <= self._last_followed()]
        if self.neighbours.settle(idle, counted):
            return True
        if busy := [neighbour for neighbour in counted if not neighbour.calm]:
            self._require_met()
            self._complain("The rows have ended. Relaying until they also end at", busy)
        return False

    def _last_followed(self) -> float:
        return max(self.neighbours.pace.limit, self.engines.last_sent)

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

    def _complain(self, what: str, neighbours: list[Neighbour]) -> None:
        if (now := time.monotonic()) >= self._complain_at:
            self._complain_at = now + self._config.report_every
            log.warning("%s %s.", what, _named(neighbours))


def _named(neighbours: list[Neighbour]) -> str:
    def state(neighbour: Neighbour) -> str:
        if neighbour.health == "absent":
            return f"absent: no word from {neighbour.link.address}"
        return f"running, at round {neighbour.done}" if neighbour.alive else neighbour.health

    return listed(f"{neighbour.link.site} ({state(neighbour)})" for neighbour in neighbours)
