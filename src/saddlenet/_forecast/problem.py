"""A forecast's inputs: what the user asked for, and the problem that this makes of the readings.

A folder keeps the `Request` and the readings. From them `pose_forecast` makes, each time anew, the
`ForecastProblem` and the `ReadingGrid` that it steps through. So a resumed forecast is one run on
all the rows.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.errors import InputError, require_count
from saddlenet._base.formats import typed
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._base.types import Floats
from saddlenet._data.files import Readings, TableOptions
from saddlenet._data.files.network_files import as_network, read_weights
from saddlenet._data.files.options import SPELLING
from saddlenet._data.files.store import ReadingStore
from saddlenet._data.files.taking import take_in
from saddlenet._data.rules.cells import is_number
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.times import DATE
from saddlenet._engine.compression import as_compression
from saddlenet._engine.faults import as_faults
from saddlenet._engine.program import Program
from saddlenet._losses import Squared
from saddlenet._networks import Network
from saddlenet._networks.graphs import with_newcomers
from saddlenet._privacy import as_budget, require_budget, require_private, require_unshared
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.public import warn_if_among
from saddlenet._privacy.releases import SimulatedReleases
from saddlenet._streams.base import Stream
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.neighbours import relay_program
from saddlenet._tasks.forecasting.outline import Outline, as_steps
from saddlenet._tasks.forecasting.private_samples import PrivateSamples, mechanisms_for
from saddlenet._tasks.forecasting.task import Forecasting

BATCH_NUMBERS = 2**20  # in the features that are made at a time


class ReadingGrid(Stream):
    """The readings as a stream: a row for each step and each of the network's sites.

    The next rows are likely to change the last steps: a site lags, a bin is half full, or a plan
    is still to come. `settled` is the steps before those, and so the place for a checkpoint.
    """

    def __init__(self, readings: Readings, sites: Sequence[str], outline: Outline) -> None:
        self.readings, self.agents, self._outline = readings, len(sites), outline
        self.dimension = len(outline.features) + len(outline.known) * (1 + len(outline.ahead))
        self.census = readings.census.with_sites(sites)
        place = {name: i for i, name in enumerate(readings.sites)}
        self._theirs = np.array([place.get(name, -1) for name in sites])
        self.last_read = np.append(readings.last_read, -1)[self._theirs]
        self.rounds = int(self.last_read.max()) + 1  # later rows hold only features or known values
        if not self.rounds:
            raise InputError("None of the network's sites has a reading. Check their names.")
        furthest = max(outline.ahead)
        patience = max(furthest, *outline.seasons, 10)
        awaited = self.last_read[self.last_read >= max(self.rounds - 1 - patience, 0)]
        self.settled = max(int(awaited.min()) - furthest * bool(outline.known), 0)
        self.pauses: set[int] = set()  # steps at which a chunk must end

    def read(self, start: int, stop: int, agents: range | None = None) -> Chunk:
        """As `Forecasting` takes them."""
        agents, outline, steps = agents or range(self.agents), self._outline, stop - start
        beyond, first_known = max(outline.ahead) * bool(outline.known), 1 + len(outline.features)
        values = self.values(start, stop + beyond)[:, agents.start : agents.stop]
        coming = [values[h : h + steps, :, first_known:] for h in outline.ahead if outline.known]
        rows = np.concatenate([values[:steps], *coming], axis=2).reshape(steps * len(agents), -1)
        starts = np.arange(len(rows) + 1)
        return Chunk(start, len(agents), starts, rows[:, 1:].copy(), rows[:, 0].copy())

    def chunk_stop(self, start: int) -> int:
        numbers = self.agents * len(self._outline.ahead) * self._outline.dimension
        return min([start + 2 + BATCH_NUMBERS // numbers, *(p for p in self.pauses if p > start)])

    def values(self, start: int, stop: int) -> Floats:
        """(steps, sites, columns), with NaN where nothing was read."""
        values = self.readings.read(start, stop)[:, self._theirs]
        values[:, self._theirs < 0] = np.nan
        return values

    def unknown_after(self, done: int) -> int:
        """How many of the forecasts made at the last of `done` steps lack a known value."""
        first, begun = 1 + len(self._outline.features), self.last_read >= 0
        coming = (self.values(done + h - 1, done + h)[0] for h in self._outline.ahead)
        return sum(int(np.isnan(values[begun, first:]).any(axis=1).sum()) for values in coming)


_PICKS = (
    *("ahead", "seasons", "lags", "calendar", "holidays", "share_readings"),
    *("interval", "quantiles", "score_from"),
)
LINKS = ("network", "positions", "largest_part", "link_ends", "directed", "weights")
# The table's options that may change later: those for the steps, and those for the new files only.
_CHANGEABLE = ("every", "aggregate", "absent", "ignore", "site_from_file", *SPELLING)


@dataclass(frozen=True)
class Request:
    """The keywords of `forecast`, by what they are for. What was not given is left to be picked."""

    table: dict[str, Any] = field(default_factory=dict)  # the TableOptions
    picks: dict[str, Any] = field(default_factory=lambda: {"ahead": 1})  # for `Outline.pick`
    links: dict[str, Any] = field(default_factory=lambda: {"network": "expander"})
    known: tuple[str, ...] = ()
    algorithm: Any = None
    faults: Any = None
    compress: Any = None
    seed: int = 0
    privacy: Any = None
    public_sample: Any = None

    def with_keywords(self, keywords: Mapping[str, Any]) -> "Request":
        """Checked, since a slip in a flag should not wait for a large file to be read."""
        rest = {name: value for name, value in keywords.items() if value is not None}

        def taken(names: Iterable[str]) -> dict[str, Any]:
            return {name: rest.pop(name) for name in names if name in rest}

        own = taken(
            ("known", "algorithm", "faults", "compress", "seed", "privacy", "public_sample")
        )
        own["known"] = TableOptions(features=own.get("known", self.known)).features
        links = taken(LINKS)
        own["links"] = links if "network" in links else self.links | links
        own["picks"] = self.picks | _plain(taken(_PICKS))
        own["table"] = TableOptions.from_json(self.table | rest).to_json()
        request = dataclasses.replace(self, **own)
        request._check()
        return request

    def _check(self) -> None:
        as_algorithm(self.algorithm), as_compression(self.compress), as_faults(self.faults)
        as_steps("--ahead", self.picks["ahead"], 1)
        require_count("--seed", self.seed, 0)
        require_budget(self.privacy, self.public_sample)
        if as_budget(self.privacy):
            require_unshared(self.picks.get("share_readings"))
            require_private(as_algorithm(self.algorithm), Squared())
        features = set(map(str.casefold, self.options.features)) - {"none"}
        if both := features.intersection(map(str.casefold, self.known)):
            raise InputError(
                f"{min(both)!r} is in both --features and --known. Keep it in --known only if its "
                "value for the time that is forecast is known beforehand."
            )

    def resumed_with(self, keywords: Mapping[str, Any]) -> "Request":
        """Refuses what would have given the stored readings another meaning."""
        words = TableOptions(missing=keywords.get("missing") or ()).missing
        request = self.with_keywords({**keywords, "missing": (*self.options.missing, *words)})
        old, new = (each.options.to_json() | {"known": each.known} for each in (self, request))
        # No stored reading was written as a word, so words may be added.
        new["missing"] = [m for m in new["missing"] if m in old["missing"] or is_number(m)]
        for name in (name for name in new if new[name] != old[name] and name not in _CHANGEABLE):
            raise InputError(
                f"{name} is {keywords.get(name)!r}, but the folder's readings were read with "
                f"{old[name] or 'none'}. Leave it out, or forecast again from all the files."
            )
        return request

    @property
    def options(self) -> TableOptions:
        return TableOptions.from_json(self.table)

    def stored(self) -> dict[str, Any]:
        """Plain values. A graph or a frame is not stored, and a file by its full path."""
        links = _plain({name: _full_path(value) for name, value in self.links.items()})
        if not all(map(_is_plain, self.links.values())):
            links = {}
        sample = _full_path(self.public_sample) if _is_plain(self.public_sample) else None
        method = ("algorithm", "faults", "compress", "privacy")
        specs = {name: getattr(each := vars(self)[name], "spec", each) for name in method}
        return dict(_plain(vars(self) | specs | {"links": links, "public_sample": sample}))

    def connect(self, sites: Sequence[str]) -> Network:
        links = dict(self.links)
        if "network" not in links:
            raise InputError(f"To change {min(links)}, give the folder's network again with it.")
        graph, weights = links.pop("network"), links.pop("weights", None)
        network = as_network(graph, sites=sites, seed=self.seed, loners=True, **links)
        if weights is None:
            return network
        return network.with_weights(read_weights(weights, network.names))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(each, str | os.PathLike) for each in value)
    return isinstance(value, str | os.PathLike | bool | None)


def _full_path(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_full_path, value))
    is_file = isinstance(value, str | os.PathLike) and Path(value).is_file()
    return str(Path(value).absolute()) if is_file else value


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, Iterable) else str(value)


@dataclass(frozen=True)
class Settings:
    """All but the network and the readings, as plain values."""

    outline: Outline
    clock: Clock
    target: str
    table: dict[str, Any]  # the TableOptions
    faults: str | None = None
    compress: str | None = None
    seed: int = 0
    privacy: tuple[Mechanism, ...] = ()  # for each horizon


@dataclass(frozen=True)
class ForecastProblem:
    settings: Settings
    network: Network
    algorithm: str | Algorithm | None = None
    horizon: int | None = None  # the T that some algorithms' steps use
    constants: Mapping[str, Any] | None = None  # as the leader has them, on another rank

    @cached_property
    def program(self) -> Program:
        """Of each horizon's shared model."""
        return self.settings.outline.program(
            self.network,
            self.algorithm,
            constants=self.constants,
            horizon=self.horizon,
            faults=as_faults(self.settings.faults),
            compress=as_compression(self.settings.compress),
        )

    def task(self, sites: range, threads: int) -> Forecasting:
        """The work of a block of its sites."""
        settings, outline, network = self.settings, self.settings.outline, self.network
        intakes = [
            SimulatedReleases(mechanism, self.program, sites, network.agents, settings.seed, h)
            for h, mechanism in zip(outline.ahead, settings.privacy, strict=False)
        ]
        return Forecasting(
            outline,
            settings.clock,
            self.program,
            network.names[sites.start : sites.stop],
            relay=relay_program(network, bool(settings.faults)) if outline.share_readings else None,
            intakes=intakes,
            private=PrivateSamples(outline, settings.privacy, len(sites)) if intakes else None,
            threads=threads,
            network_size=network.agents,
            degrees=network.degrees[sites].tolist(),
        )

    def stored(self) -> tuple[Header, Arrays]:
        header = {
            "settings": dataclasses.asdict(self.settings),
            "algorithm": self.program.algorithm.spec,
            "constants": self.program.stored_constants,
        }
        return header, prefixed("network", self.network.to_arrays())

    @classmethod
    def reopen(cls, header: Header, arrays: Arrays) -> "ForecastProblem":
        settings = typed(header["settings"], Settings, "The forecast's settings")
        network = Network.from_arrays(under("network", arrays))
        return cls(settings, network, header["algorithm"], constants=header["constants"])


def pose_forecast(
    source: Any,
    request: Request,
    store: ReadingStore,
    network: Network | None = None,
    earlier: Settings | None = None,
) -> tuple[ForecastProblem, ReadingGrid]:
    """Takes `source` into the store. A folder that goes on brings its network and its settings."""
    options, budget, before = request.options, as_budget(request.privacy), {*store.catalogue.sites}
    take_in(store, source, options, request.known)
    readings = Readings(store, options, private=bool(budget))
    if not before:
        readings.warn_of_absent_steps()
    clock, (target, *columns) = readings.clock, readings.columns
    features, known = np.split(np.array(columns, object), [len(columns) - len(request.known)])
    picks = dict(request.picks)
    picks["score_from"] = _step_from(readings, picks.get("score_from"))
    outline = Outline.pick(clock, features=features, known=known, schema=readings.schema, **picks)
    mechanisms: tuple[Mechanism, ...] = ()
    if budget and earlier and earlier.privacy and _samples(earlier.outline) == _samples(outline):
        mechanisms = tuple(dataclasses.replace(each, spec=budget.spec) for each in earlier.privacy)
    elif budget:
        warn_if_among(sample := request.public_sample, source)
        mechanisms = mechanisms_for(outline, clock, budget, sample, options)
    faults = as_faults(request.faults)
    links = faults.spec if faults else None, request.compress, request.seed
    settings = Settings(outline, clock, target, request.table, *links, mechanisms)
    if network is None:
        network = request.connect(readings.sites)
    elif newcomers := [site for site in readings.sites if site not in before]:
        network = _joined(network, request, readings.sites, newcomers)
    grid = ReadingGrid(readings, network.names, outline)
    return ForecastProblem(settings, network, request.algorithm, grid.rounds), grid


def _step_from(readings: Readings, time: object) -> int:
    """The first step that is not before that time, written as the table's times are or in ISO."""
    if time is None:
        return 0
    clock, text = readings.clock, str(time)
    iso = dataclasses.replace(clock.rules, parts=(DATE,), date_format="")
    for rules in (clock.rules, iso) if clock.rules.dated else (clock.rules,):
        with suppress(ValueError):
            round_ = clock.round_at(instant := rules.read([text])[0])
            if (step := int(round_) - int(clock.instant_at(round_) >= instant)) < readings.steps:
                return max(step, 0)
    (first,), (last,) = clock.labels(0, 1), clock.labels(readings.steps - 1, readings.steps)
    raise InputError(
        f"--score-from is {text[:80]!r}, but it must be a time that the readings reach. They run "
        f"from {first} to {last}."
    )


def _samples(outline: Outline) -> tuple[object, ...]:
    """What a private forecast's samples depend on."""
    return outline.ahead, outline.seasons, outline.lags, outline.step_seconds


def _joined(
    network: Network, request: Request, sites: Sequence[str], newcomers: Sequence[str]
) -> Network:
    """As it would have been made with the new sites, if what it was made from is still at hand."""
    if not request.links and network.topology and not network.given_weights:
        request = dataclasses.replace(request, links={"network": network.topology.spec})
    if request.links:
        with suppress(InputError):
            return request.connect(sites)
    return with_newcomers(network, sites, newcomers)
