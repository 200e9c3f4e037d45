"""A forecast's inputs, checked: as they are posed, stored in a checkpoint and sent to a rank."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.errors import InputError, require_count
from saddlenet._base.formats import typed
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._data.files import TableOptions, load_readings
from saddlenet._data.files.sources import as_sources
from saddlenet._data.rules.clock import Clock
from saddlenet._engine.compression import as_compression
from saddlenet._engine.faults import Faults, as_faults
from saddlenet._engine.program import Program
from saddlenet._forecast.grid import ReadingGrid
from saddlenet._losses import Squared
from saddlenet._networks import Network
from saddlenet._privacy.budget import as_budget
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._privacy.public import warn_if_among
from saddlenet._privacy.refusals import require_budget, require_private, require_unshared
from saddlenet._tasks.forecasting.outline import Outline, as_steps
from saddlenet._tasks.forecasting.private_samples import mechanisms_for


@dataclass(frozen=True)
class Settings:
    """All but the network and the readings, as plain values."""

    outline: Outline
    clock: Clock
    target: str
    table: dict[str, Any]  # the TableOptions
    files: tuple[str, ...] = ()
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
    constants: Mapping[str, Any] | None = None  # as stored by the run that this one continues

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

    def stored(self) -> tuple[Header, Arrays]:
        header = {
            "settings": dataclasses.asdict(self.settings),
            "algorithm": self.program.algorithm.spec,
            "constants": self.program.stored_constants,
        }
        return header, prefixed("network", self.network.to_arrays())

    @classmethod
    def reopen(cls, header: Header, arrays: Arrays) -> "ForecastProblem":
        settings = typed(header["settings"], Settings, "The checkpoint's settings")
        network = Network.from_arrays(under("network", arrays))
        return cls(settings, network, header["algorithm"], constants=header["constants"])


def pose_forecast(
    source: Any,
    table: Mapping[str, Any],
    connect: Callable[[Sequence[str]], Network],
    *,
    ahead: Any,
    known: Any = None,
    algorithm: str | Algorithm | None = None,
    faults: str | Faults | None = None,
    compress: str | None = None,
    seed: int = 0,
    privacy: str | None = None,
    public_sample: Any = None,
    **choices: Any,
) -> tuple[ForecastProblem, ReadingGrid]:
    """`connect` makes the network of some sites, and `choices` are for `Outline.pick`."""
    # A slip in a flag should not wait for a large file to be read.
    as_algorithm(algorithm), as_compression(compress), as_steps("--ahead", ahead, 1)
    require_count("--seed", seed, 0)
    require_budget(privacy, public_sample)
    if budget := as_budget(privacy):
        require_unshared(choices.get("share_readings"))
        require_private(as_algorithm(algorithm), Squared())
    faults, options = as_faults(faults), TableOptions.from_json(table)
    features = [name for name in options.features if name != "none"]
    known = TableOptions(features=known).features
    if both := set(map(str.casefold, features)).intersection(map(str.casefold, known)):
        raise InputError(
            f"{min(both)!r} is in both --features and --known. Keep it in --known only if its "
            "value for the time that is forecast is known beforehand."
        )
    readings = load_readings(source, options, known)
    clock, (target, *columns) = readings.clock, readings.columns
    choices |= {"features": columns[: len(features)], "known": columns[len(features) :]}
    outline = Outline.pick(clock, ahead, schema=readings.schema, **choices)
    mechanisms: tuple[Mechanism, ...] = ()
    if budget:
        warn_if_among(public_sample, source)
        mechanisms = mechanisms_for(outline, clock, budget, public_sample, options)
    if clock.rules.dated:  # new rows must be read as these were
        settled = {"date_format": clock.date_format or None, "time_parts": clock.parts}
        options = dataclasses.replace(options, **settled)  # type: ignore[arg-type]
    spec = faults.spec if faults else None
    settings = Settings(
        outline,
        clock,
        target,
        options.to_json(),
        paths_of(source),
        spec,
        compress,
        seed,
        mechanisms,
    )
    network = connect(readings.sites)
    grid = ReadingGrid(readings, network.names, outline)
    return ForecastProblem(settings, network, algorithm, grid.rounds), grid


def paths_of(source: Any) -> tuple[str, ...]:
    return tuple(str(Path(each.path).absolute()) for each in as_sources(source) if each.path)
