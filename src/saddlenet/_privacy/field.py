"""A live site's releases: the `Journal` that holds them, and the intake that makes them.

A sample's epoch follows from its own time, whenever it is read. So rows that are read again, after
a crash or a fresh start, fall into the same epochs, and the journal answers with the releases that
it has. A row that comes after its epoch's release is left out.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Schema
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._privacy import require_private
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.public import samples_entered
from saddlenet._privacy.releases import Releases, facts, in_place_of
from saddlenet._privacy.stand_ins import Release
from saddlenet._streams.chunk import Chunk

FILE = "releases.npz"  # beside the config, so that it outlives the state


def _with_whole_releases(header: Header, arrays: Arrays) -> None:
    """0.2 had public units only, counted epochs from round 1, and left empty terms out."""
    kept = ("site", "privacy budget", "target", "clock", "time zone", "date format", "public units")
    header["terms"] = {name: header["terms"].get(name, "") for name in kept}
    header["origins"] = {name.partition(".")[0]: 0 for name in arrays}
    for name in list(arrays):
        release = Release(arrays.pop(name), np.zeros(0), np.zeros(0))
        arrays |= {f"{name}.{part}": array for part, array in release._asdict().items()}


FORMAT = Format("record of releases", {2: [_with_whole_releases]})


def require_same_terms(folder: Path, terms: Mapping[str, Any] | None) -> tuple[Header, Arrays]:
    """The journal's contents. `terms` say which rows a release holds, and are None if open."""
    if not (path := folder / FILE).exists():
        return {"terms": terms, "origins": {}}, {}
    header, releases = FORMAT.load(path)
    if terms is None:
        change = "With --privacy off, the same rows would now be sent unprotected"
    elif name := next((name for name, was in header["terms"].items() if terms[name] != was), None):
        change = f"With a change in the {name}, the same rows would spend the budget twice"
    else:
        return header, releases
    raise InputError(
        f"{path} shows that this site has released its rows privately. {change}. Go back to the "
        "earlier settings, or give the site only rows that it has never read, and delete that file."
    )


def secret_noise(sums: Floats, deviation: float) -> Floats:
    """OpenDP samples and adds exactly, with bits from the system's secure generator.

    A matrix's entries on and above the diagonal are drawn independently, with deviation σ on it and
    σ/√2 above it. That is noise of σ in every direction, where lengths are Frobenius norms.
    """
    dp = _import_opendp()
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False)), dp.l2_distance(T=float)

    def noisy(values: Floats, scale: float) -> Floats:
        return np.array(dp.m.make_gaussian(*space, scale)(values.tolist()))

    if sums.ndim == 1:
        return noisy(sums, deviation)
    upper, above = np.diag(noisy(np.diag(sums), deviation)), np.triu_indices_from(sums, 1)
    upper[above] = noisy(sums[above], deviation / math.sqrt(2))
    return upper + np.triu(upper, 1).T


def _import_opendp() -> Any:
    try:
        import opendp.prelude as dp
    except ImportError:
        raise InputError(
            "Private agents draw their noise with OpenDP, which is not installed. Install the "
            "extra: pip install 'saddlenet[live]'."
        ) from None
    dp.enable_features("contrib")
    return dp


class Journal:
    """Every release that a site has made, so that no epoch is ever released twice."""

    def __init__(self, folder: Path, terms: Mapping[str, Any], resources: ExitStack) -> None:
        _import_opendp()
        try:
            resources.enter_context(locked(folder / "releases.lock", wait=False))
        except OSError as error:
            busy = isinstance(error, BlockingIOError)
            cause = "another agent is using it" if busy else error.strerror
            raise InputError(
                f"A private agent keeps its releases beside its config, in {folder}, but {cause}."
            ) from None
        self._folder, self._terms = folder, terms
        header, self._arrays = require_same_terms(folder, terms)
        # For each model that has a release, the place from which its epochs count.
        self.origins = {int(model): int(origin) for model, origin in header["origins"].items()}
        if header["terms"] != terms:  # an older file, with fewer of them
            self._save(self.origins, self._arrays)

    def find(self, model: int, epoch: int) -> Release | None:
        names = [f"{model}.{epoch}.{part}" for part in Release._fields]
        return Release(*(self._arrays[n] for n in names)) if names[0] in self._arrays else None

    def write(self, model: int, origin: int, epoch: int, release: Release) -> None:
        """It is on the disk when this returns, and only then may anything be made from it."""
        parts = {f"{model}.{epoch}.{part}": array for part, array in release._asdict().items()}
        self._save(self.origins | {model: origin}, self._arrays | parts)

    def _save(self, origins: dict[int, int], arrays: Arrays) -> None:
        header = {"terms": self._terms, "origins": {str(k): v for k, v in origins.items()}}
        FORMAT.save(self._folder / FILE, header, arrays)
        try:  # or a power cut could undo the file's renaming, after its release had been sent
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise RunError(f"Could not write to {self._folder}: {error.strerror}.") from None
        self.origins, self._arrays = origins, arrays


REMEMBERED = 256  # places. A sample with lags that comes later than this is left out
_PROGRESS = np.dtype(
    [
        ("origin", np.int64),  # the place before the site's first row, or −1 until that comes
        ("epoch", np.int64),  # the one that is open
        ("seen", np.int64),  # whether a row has had its time in that epoch
        ("busy", np.int64),  # whether one came in this round
        ("furthest", np.int64),  # of the places that rows had
        ("releases", np.int64),  # that the stand-ins have had
        ("given_in", np.int64),  # the round in which the algorithm last got rows
    ]
)


class FieldReleases(Releases):
    """Epochs count from the site's first row, so a site that starts late does not wait long."""

    def __init__(
        self,
        mechanism: Mechanism,
        program: Program,
        network: int,
        journal: Journal,
        model: int,
        timed: bool,
    ) -> None:
        """`model` tells this intake from the site's others. Unless `timed`, rows are counted."""
        super().__init__(mechanism, program, 1, network)
        self._journal, self._model, self._timed = journal, model, timed
        self._progress = np.zeros(1, _PROGRESS).view(np.int64)
        self._at = self._progress.view(_PROGRESS)[0]
        self._held = np.zeros(REMEMBERED, np.int64)  # the latest places that gave a sample
        self._given = np.zeros((1, mechanism.width, mechanism.size))
        self.begin_again()

    def begin_again(self) -> None:
        """The open epoch's sums go too. The journal gives the releases anew as they fall due."""
        self.empty()
        self.stand_ins.reset()
        self._progress[:] = self._held[:] = 0
        self._at["origin"] = self._journal.origins.get(self._model, -1)

    def _epoch_of(self, place: int) -> int:
        """A checkpoint that counts from another origin than the journal is of no use."""
        if self._journal.origins.get(self._model, self._at["origin"]) != self._at["origin"]:
            self.begin_again()
        origin = int(self._at["origin"])
        return 0 if origin < 0 else self.mechanism.epoch(place - origin)

    def note(self, place: int) -> None:
        """This and the rounds alone decide when releases are made."""
        at, epoch = self._at, self._epoch_of(place)
        if at["origin"] < 0:
            at["origin"] = max(place - 1, 0)
        self._close_before(epoch)
        if epoch == at["epoch"]:
            at["seen"] = at["busy"] = True
            at["furthest"] = max(at["furthest"], place)

    def hold(self, place: int, features: Floats, targets: Floats) -> None:
        """Where a reading is in several samples, their count rests on one sample for each place."""
        at, slot = self._at, place % REMEMBERED
        if self._epoch_of(place) != at["epoch"] or not (at["seen"] and len(targets)):
            return
        if max(self.mechanism.feeds) > 1:
            near = at["furthest"] - REMEMBERED < place <= at["furthest"]
            if not near or self._held[slot] == place or len(targets) > 1:
                return
            self._held[slot] = place
        self.add(features, targets, np.zeros(len(targets), np.int64))

    def _close_before(self, stop: int) -> None:
        at, journal = self._at, self._journal
        for epoch in range(at["epoch"], stop):
            release = journal.find(self._model, epoch)
            if release is None and at["seen"]:
                release = self.release(0, secret_noise)
                journal.write(self._model, int(at["origin"]), epoch, release)
            if release is not None:
                self.stand_ins.add(0, epoch, release)
                at["releases"] += 1
            self.empty()
            at["epoch"], at["seen"] = epoch + 1, False

    def admit(self, chunk: Chunk, models: Floats) -> Chunk:
        """For one round. After a restart, it may be the last one again."""
        at, round_, self.models[:] = self._at, chunk.stop, models
        ended = self._epoch_of(round_ if self._timed else int(at["furthest"]))
        for epoch in range(at["epoch"], ended):
            # An epoch whose rows are still coming, as a backlog's are, waits for the rest.
            whole = at["seen"] and not at["busy"]
            if whole or self._journal.find(self._model, epoch):
                self._close_before(epoch + 1)
        at["busy"] = False
        if self.stand_ins.due.any():
            self._given[:], at["given_in"] = self.stand_ins.rows(), round_
        given = {0: self._given} if at["given_in"] == round_ else {}
        return in_place_of(chunk, given, self.mechanism.width)

    def facts(self, team: Team, rounds: int) -> dict[str, Any]:
        origin, epoch = max(int(self._at["origin"]), 0), int(self._at["epoch"])
        return facts(self.mechanism, self.tally, int(self._at["releases"]), epoch, origin)

    def snapshot(self) -> Arrays:
        own = {"progress": self._progress, "held": self._held, "rows": self._given}
        return super().snapshot() | own


def upgraded(arrays: Arrays) -> Arrays:
    """The snapshot of an intake of 0.2, which kept every epoch open, as one of today's."""
    furthest, given_in = arrays["marks"]
    waiting = np.flatnonzero(arrays["seen"] & ~arrays["used"])
    first_unused = len(np.trim_zeros(arrays["used"], "b"))
    epoch = max(int(waiting.max(initial=0)), first_unused)
    seen, busy = arrays["seen"][epoch], arrays["busy"][epoch]
    progress = (0, epoch, seen, busy, furthest, arrays["used"].sum(), given_in)
    return {name: arrays[name] for name in ("rows", "total", "given", "kept", "due")} | {
        "progress": np.array(progress, np.int64),
        "held": np.zeros(REMEMBERED, np.int64),
        "open": arrays["open"][epoch : epoch + 1],
        "tally": arrays["tally"].sum(axis=0, keepdims=True),
    }


def release_terms(
    mechanisms: Sequence[Mechanism], site: str, schema: Schema | None, clock: Clock
) -> dict[str, Any] | None:
    """What says which rows a release holds, and what it means. By the names that a refusal gives.

    The algorithm and the network are not among them, since they only learn from releases.
    """
    if not (mechanisms and schema):
        return None
    columns = schema.target, *schema.features
    return {
        "site": site,
        "privacy budget": mechanisms[0].spec,
        "target": schema.target.name,
        "columns": [feature.title for feature in schema.features],
        "clock": _digest([clock.start, clock.every, clock.binned]),
        "time columns": _digest([clock.columns, clock.parts]),
        "open times": _digest(clock.open),
        "time zone": clock.timezone,
        "date format": clock.date_format,
        "classes": _digest(schema.classes and (schema.classes.negative, schema.classes.positive)),
        "columns' units": _digest([(each.mean, each.scale, each.categories) for each in columns]),
        "public units": _digest([mechanism.to_json() for mechanism in mechanisms]),
    }


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, ensure_ascii=False)
    short = f"{text[:60]}... (SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:16]})"
    return text if len(text) <= 200 else short


def open_intakes(
    mechanisms: Sequence[Mechanism],
    programs: Sequence[Program],
    agents: int,
    folder: Path,
    site: str,
    schema: Schema | None,
    clock: Clock,
    resources: ExitStack,
) -> list[Intake]:
    """One for each of a live site's shared models. With no mechanisms they are plain."""
    if bool(schema and schema.public) != bool(mechanisms):
        raise InputError("This config's privacy settings are incomplete. Deploy again.")
    terms = release_terms(mechanisms, site, schema, clock)
    if not (terms and schema):
        require_same_terms(folder, None)
        return [Intake() for _ in programs]
    first, program = mechanisms[0], programs[0]
    require_private(program.algorithm, program.loss)
    fits = first.window or first.used or first.width == program.dimension  # a window has its own
    if not (fits and first.loss == program.loss.name and len(mechanisms) == len(programs)):
        raise InputError("This config's privacy settings do not fit its model. Deploy again.")
    # 0.2 counted too few samples for some lags. From now on their noise is what it must be.
    least = samples_entered(schema.features, clock.every * clock.binned, clock.timezone)
    if first.feeds[0] < least:
        mechanisms = [dataclasses.replace(first, feeds=(least,))]
    journal = Journal(folder, terms, resources)
    return [
        FieldReleases(mechanism, program, agents, journal, model, bool(clock.columns))
        for model, (mechanism, program) in enumerate(zip(mechanisms, programs, strict=True))
    ]
