"""The conversation with the neighbours: handshake, heartbeat, and each round's messages."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from saddlenet._base.errors import InputError
from saddlenet._base.storage import Header
from saddlenet._base.types import Floats
from saddlenet._live.config import Config, Link
from saddlenet._live.log import is_milestone, log
from saddlenet._live.site.linked import LinkedEngines
from saddlenet._live.transport import wire
from saddlenet._live.transport.pace import Pace, Witness, leap_of
from saddlenet._live.transport.sockets import Sockets
from saddlenet._live.transport.terms import difference, link_terms, shared_terms
from saddlenet._live.transport.wire import Kind, Note, Packet

HEARTBEAT = 0.5  # seconds, as are the next two
SILENCE = 3.0  # after which a process may be dead
_REDIAL = 5.0  # ZeroMQ does not retry after a refused key, nor notice a black hole
_ALL_CALM = 2**31  # sites may differ in how many they count, while configs are replaced
_SLOWEST_LINK = 10_000  # bytes a second, so that redialling cuts no long message short


class Welcome(NamedTuple):
    """What a neighbour hands to a site that joins."""

    site: str
    rounds: int
    models: Floats


@dataclass
class Neighbour:
    link: Link
    process: int = 0  # the one accepted for this site. Each start draws a new number
    heard_at: float = -math.inf
    answered_at: float = field(default_factory=time.monotonic)  # when it last said it hears us
    knows_us: bool = False
    latest: int = 0  # the newest round that it has sent
    late: bool = False  # it missed a deadline, and is not waited for until it sends again
    missed: bool = False  # the log has said that it does not answer
    left: bool = False
    done: int = 0
    held_up_at: float = -math.inf  # when it last said that it had sent a round and not finished it
    calm: int = 0
    refusal: str = ""
    leaders: Sequence[Witness] = ()
    garbled: bool = False  # its last message was dropped
    rival: int = 0  # another process with its key
    rival_since: float = 0.0

    @property
    def alive(self) -> bool:
        return not self.left and time.monotonic() - self.heard_at < SILENCE

    @property
    def health(self) -> str:
        if self.alive:
            return "late" if self.late else "ok"
        gone = "stopped" if self.left else "silent" if self.process else "absent"
        return "refused" if self.refusal else gone


class Neighbours:
    def __init__(self, config: Config, secret: str, engines: LinkedEngines, joining: bool) -> None:
        self.site, self._engines, self._agents = config.site, engines, config.method.agents
        self.all: list[Neighbour] = []
        self.dropped: Counter[str] = Counter()
        self.calm = 0
        self.sent: Counter[str] = Counter()  # the algorithm's messages, and their bytes
        self.pace = Pace(config.site, leap_of(config.clock))
        self.joining = joining
        self.welcome: Welcome | None = None
        self.is_new = not engines.rounds  # a refusal then shows a wrong config, and is fatal
        self._terms = shared_terms(config, config.method.program())
        self._process = 1 + secrets.randbits(62)
        self._accepted = False  # by any neighbour, ever
        self._beat_at = self._sent_at = -math.inf
        longest = wire.message_bytes(sum(1 + each.program.message_numbers for each in engines.all))
        self._redial_after = _REDIAL + longest / _SLOWEST_LINK
        self.sockets = Sockets(config.listen, secret, longest, self._drop)

    def meet(self, links: Sequence[Link]) -> None:
        self.all = [Neighbour(link) for link in links]
        for k, link in enumerate(links):
            self.sockets.dial(k, link)

    def send(self, round_: int) -> None:
        self._sent_at = time.monotonic()
        for k, neighbour in enumerate(self.all):
            if neighbour.knows_us:
                self._send(k, round_)

    def _send(self, k: int, round_: int) -> None:
        payload = self._engines.payload(k, round_)
        packet = wire.pack(Kind.MESSAGE, self._process, round_, payload)
        self.sockets.send(k, packet)
        self.sent.update(messages=1, bytes=len(packet))

    def _tell(self, k: int, leaving: bool = False) -> None:
        to = self.all[k]
        terms = {} if to.knows_us else link_terms(self.site, to.link.site) | self._terms
        news = self._agents, self.joining, self.pace.leaders
        note = Note(to.process, to.alive, to.latest, self.calm, leaving, terms, *news)
        self.sockets.send(k, wire.pack(Kind.NOTE, self._process, self._engines.rounds, note))

    def health(self, k: int) -> str:
        neighbour, runaway = self.all[k], self.pace.runaway
        if neighbour.alive and (neighbour.garbled or k in self._engines.set_aside):
            return "set aside"
        ahead = runaway and runaway.site == neighbour.link.site
        far = neighbour.latest > self.pace.limit + self.pace.leap
        return "ahead" if neighbour.alive and ahead and far else neighbour.health

    def tell_pace(self, ended: bool) -> None:
        """Before a round is sent, so that nobody is called to it without knowing by whose rows."""
        if ended != self.pace.own.ended:
            self.pace.own = self.pace.own._replace(ended=ended)
        if self.pace.has_news():
            self._beat()

    def rejoin(self, round_: int) -> None:
        """As a new process, whose rows have reached that round."""
        self._process, self.joining = 1 + secrets.randbits(62), True
        self.pace.own = Witness(round_, False, self.site)

    def settle(self, idle: bool, counted: Sequence[Neighbour]) -> bool:
        """Whether every site's rows have ended, found without a coordinator.

        Calm k means that all sites within k − 1 hops have ended, and have done the same rounds.
        """
        around = (n.calm if n.done == self._engines.rounds else 0 for n in counted)
        calm = 1 + min(around, default=_ALL_CALM) if idle else 0
        calm = _ALL_CALM if calm >= self._agents else calm
        if calm != self.calm:
            self.calm, self._beat_at = calm, -math.inf
        return calm == _ALL_CALM

    def listen(self, seconds: float, watch: Collection[int] = ()) -> None:
        """Take in what has come, after sleeping up to `seconds` for it or for a watched file."""
        now = time.monotonic()
        if now >= self._beat_at + HEARTBEAT:
            self._beat()
        seconds = min(seconds, self._beat_at + HEARTBEAT - now)
        for k, route, frames in self.sockets.receive(seconds, watch):
            site = self.all[k].link.site
            try:
                if len(frames) != 1:
                    raise wire.Dropped("malformed")
                self._take(k, route, wire.unpack(frames[0].buffer))
            except wire.Dropped as reason:
                self._drop(str(reason), site)
            except wire.OtherProtocol as theirs:
                versions = f"{self.site} speaks {wire.PROTOCOL}, and {site} speaks {theirs}"
                why = f"{self.site} and {site} cannot talk, as they differ in the protocol"
                self._refuse(k, route, f"{why}: {versions}. See CHANGELOG.md.")

    def _beat(self) -> None:
        now = self._beat_at = time.monotonic()
        self._gather()
        self.pace.told()
        for k, neighbour in enumerate(self.all):
            if now > neighbour.answered_at + self._redial_after:
                self._redial(k, now)
            self._tell(k)

    def _gather(self) -> None:
        heard = (each for n in self.all if n.alive or n.calm == _ALL_CALM for each in n.leaders)
        self.pace.gather(heard, self._agents)

    def _redial(self, k: int, now: float) -> None:
        neighbour, link = self.all[k], self.all[k].link
        if not (neighbour.missed or neighbour.left or neighbour.refusal):
            fact = "does not hear this site" if neighbour.alive else f"is {neighbour.health}"
            if trouble := self.sockets.name_trouble(k):
                fact = f"has a host name that gives no address: {trouble}"
            log.warning("%s, at %s, %s.", link.site, link.address, fact)
        neighbour.answered_at, neighbour.missed = now, True
        self.sockets.dial(k, link)

    def _take(self, k: int, route: bytes | None, packet: Packet) -> None:
        sender = self.all[k]
        if packet.kind == Kind.TWIN and route is None:
            why = f"Two agents have the id {self.site!r}: {sender.link.site} already hears another "
            why += "process with this site's key. Stop that one, or give this one its own config."
            if not self._accepted:
                raise InputError(why)
            self._refuse(k, None, why)
        elif packet.kind == Kind.REFUSAL and route is None:
            self._refuse(k, None, wire.as_text(packet.body))
        elif packet.kind == Kind.WELCOME and route is not None:
            models = wire.as_numbers(packet.body, self._engines.models.size)
            sound = abs(models).max() < self._engines.first.sound_size
            awaited = self.joining and packet.process == sender.process
            if awaited and sound and packet.round <= self.pace.limit:
                self.welcome = Welcome(sender.link.site, packet.round, models)
        elif packet.kind == Kind.NOTE and route is not None:
            self._read_note(k, route, packet)
        elif packet.kind != Kind.MESSAGE or route is None:
            raise wire.Dropped("malformed")
        elif packet.process == sender.process:
            sender.heard_at = time.monotonic()
            if packet.round > sender.latest:
                # Even if its numbers are unusable, the round need not wait for others.
                sender.latest, was_late, sender.late = packet.round, sender.late, False
                if was_late:
                    log.info("%s is back, at round %d.", sender.link.site, packet.round)
            sender.garbled = True
            self._engines.take(k, packet.round, packet.body)
            sender.garbled = False

    def _read_note(self, k: int, route: bytes, packet: Packet) -> None:
        note, now = wire.as_note(packet.body), time.monotonic()
        new = packet.process != self.all[k].process
        if new and not self._admit(k, route, packet.process, note.terms):
            return
        sender = self.all[k]
        knew_us, sender.knows_us = sender.knows_us, note.knows == self._process
        sender.heard_at, sender.done, sender.calm = now, packet.round, note.calm
        self._accepted |= sender.knows_us
        self._agents, sender.leaders = max(self._agents, note.agents), note.leaders
        self._gather()
        if sender.done < sender.latest:
            sender.held_up_at = now
        if note.hears and sender.knows_us:
            sender.answered_at, sender.missed = now, False
        if new or knew_us > sender.knows_us:
            self._tell(k)
        if note.joining and sender.knows_us and not self.joining:
            models = wire.as_bytes(self._engines.models)
            self.sockets.send(
                k, wire.pack(Kind.WELCOME, self._process, self._engines.rounds, models)
            )
        if note.leaving:
            sender.left = sender.late = True
            if note.calm < _ALL_CALM:
                log.warning("%s has stopped, after round %d.", sender.link.site, packet.round)
        elif sender.knows_us and (not knew_us or now > self._sent_at + HEARTBEAT):
            # In lockstep a neighbour is at most one round behind, so two rounds repair any loss.
            last = self._engines.last_sent
            for round_ in range(max(note.latest + 1, last - 1, 1), last + 1):
                self._send(k, round_)

    def _admit(self, k: int, route: bytes, process: int, terms: Header) -> bool:
        known, now = self.all[k], time.monotonic()
        site = known.link.site
        if not terms:  # it knew this site's last process, and will learn better from our notes
            return False
        ours = link_terms(site, self.site) | self._terms
        if why := difference(ours, terms, self.site, site):
            self._refuse(k, route, why)
            return False
        if known.alive:  # a restart or a twin: that depends on whether the old process goes on
            if known.rival != process:
                known.rival, known.rival_since = process, now
            elif known.heard_at > known.rival_since + SILENCE:
                self._drop("second agent with one id", site)
                self.sockets.reply(route, wire.pack(Kind.TWIN, self._process, 0, ""))
            return False
        log.info("Met %s%s.", site, " again, after its restart" if known.process else "")
        self.all[k] = Neighbour(known.link, process)
        self._engines.forget(k)
        return True

    def _refuse(self, k: int, route: bytes | None, why: str) -> None:
        if route is not None:
            self.sockets.reply(route, wire.pack(Kind.REFUSAL, self._process, 0, why))
        neighbour = self.all[k]
        if why != neighbour.refusal:
            log.warning("Refused: %s", why)
        neighbour.refusal, neighbour.late = why, neighbour.late or not neighbour.alive
        # One wrong config must not bring down the sites that agree with somebody.
        if self.is_new and all(other.refusal and not other.process for other in self.all):
            raise InputError(
                f"{why} No neighbour can work with this site. Give every site the config that "
                "one run of `saddlenet deploy` wrote for it, and the same release."
            )

    def _drop(self, reason: str, source: str) -> None:
        self.dropped[reason] += 1
        if is_milestone(count := self.dropped[reason]):
            log.warning("Dropped what came from %s: %s (%d so far).", source, reason, count)

    def leave(self) -> None:
        present = [k for k, neighbour in enumerate(self.all) if neighbour.alive]
        for k in present:
            self._tell(k, leaving=True)
        self.sockets.close([k for k in present if self.all[k].calm < _ALL_CALM])
