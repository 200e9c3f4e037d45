"""A site's config: a TOML file, which `saddlenet deploy` writes and its owner may edit.

A `Config` has the site's own settings, a `Link` for each neighbour, and what all sites must agree
on: the clock, the columns and the `Shared` method. Each checks itself, so a bad edit is named.
"""

import dataclasses
import ipaddress
import math
import re
import textwrap
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from saddlenet._algorithms import as_algorithm
from saddlenet._algorithms.migration import upgraded_constants
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format, typed
from saddlenet._base.storage import Arrays, Header, write_atomically
from saddlenet._data.rules.clock import Clock
from saddlenet._engine.compression import Compression, as_compression
from saddlenet._engine.program import Program, build_program
from saddlenet._live.keys import SECRET_KEY, is_key
from saddlenet._privacy import require_unshared
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._tasks.forecasting.outline import Outline


def _with_the_default_redesigned(values: Header, _: Arrays) -> None:
    method = values["method"]
    method["constants"] = upgraded_constants(method["constants"], method["loss"], method["agents"])


def _with_what_deploy_was_told(values: Header, _: Arrays) -> None:
    """The default network was a cycle. Any other must be named again when its sites change."""
    is_cycle = len(values.get("neighbours", ())) == min(2, values["method"]["agents"] - 1)
    time = values.get("clock", {}).get("columns", [])
    values["deployed"] = {"network": "cycle" if is_cycle else "", "time": time}


def _with_the_new_forecaster(values: Header, _: Arrays) -> None:
    """As `deploy` would write it now, so that a site can join with no fresh start for the rest."""
    if outline := values.get("forecast"):
        target, ranges = values["columns"]["target"]["name"], values["columns"].get("valid", ())
        outline["valid"] = [v | {"column": ""} if v["column"] == target else v for v in ranges]
        values["method"]["dimension"] = typed(outline, Outline, "[forecast]").dimension


_TO_VERSION_3 = _with_what_deploy_was_told, _with_the_new_forecaster
FORMAT = Format("agent config", {2: [_with_the_default_redesigned], 3: _TO_VERSION_3})
CONFIG_NAME = "agent.toml"
LOOPBACK = "127.0.0.1"
_PREAMBLE = """\
One site's agent: saddlenet agent agent.toml
Addresses, times and [input] are this site's to edit. [method], [columns] and the clock's
start, every, binned and open must be the same at all sites.
"""
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)


def require_address(what: str, address: str) -> None:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[2]) > 65535:
        raise InputError(f"{what} is {address!r}, but it must be HOST:PORT, like 10.0.0.5:7400.")


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name that must be looked up."""
    try:
        return ipaddress.ip_address(LOOPBACK if host.lower() == "localhost" else host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return bool((address := ip_address(host)) and address.is_loopback)


@dataclass(frozen=True)
class Link:
    site: str
    address: str
    public_key: str
    weight: float  # W_ij
    number: int  # the neighbour's, in the network

    def __post_init__(self) -> None:
        require_address(f"The address of {self.site}", self.address)
        if not is_key(self.public_key):
            raise InputError(f"The public_key of {self.site} is no key. A key has 40 characters.")


@dataclass(frozen=True)
class InputSettings:
    """How this site's rows are written. Sites may differ here."""

    path: str = "rows.csv"
    site_column: str = ""
    delimiter: str = ""
    decimal: str = ""
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # their names, where the file has no header


@dataclass(frozen=True)
class Deployed:
    """What `deploy` was told, for when it is run again. No agent reads it."""

    network: str = ""  # its generator, if it has one
    time: tuple[str, ...] = ()  # the sample's columns, which a site may call otherwise


@dataclass(frozen=True)
class Shared:
    """What all sites run."""

    agents: int
    algorithm: str
    loss: str
    domain: str
    dimension: int  # of a sample's features
    intercept: bool
    sparse: bool
    scale: float  # divergence is judged by it
    constants: Header
    horizon: int = 0  # the --horizon that the constants were worked out for, if any
    compress: str = ""

    @classmethod
    def of(
        cls,
        program: Program,
        agents: int,
        scale: float,
        horizon: int = 0,
        compress: str | Compression | None = None,
    ) -> "Shared":
        constants = {k: v for k, v in program.stored_constants.items() if v is not None}
        specs = program.algorithm.spec, program.loss.spec, program.domain.spec
        shape = program.columns, program.intercept, program.sparse
        coding = compression.spec if (compression := as_compression(compress)) else ""
        return cls(agents, *specs, *shape, float(scale), constants, horizon, coding)

    def program(self) -> Program:
        parts = self.algorithm, self.loss, self.domain, self.dimension
        return build_program(
            *parts,
            constants=self.constants,
            lossy=True,
            intercept=self.intercept,
            sparse=self.sparse,
        )


@dataclass(frozen=True, kw_only=True)
class Config:
    """Paths count from the config's folder, and times are in seconds."""

    site: str
    listen: str
    secret_key: str = SECRET_KEY
    public_key: str = ""  # where the site made its own pair
    state: str = "state"
    lockstep: bool = False
    deadline: float = 5.0
    start_deadline: float = 30.0
    checkpoint_every: float = 5.0
    report_every: float = 60.0
    stale_after: float = 0.0  # with no usable row, before it is unwell. 0: by the clock
    late_within: int = 48  # steps, up to which a forecast uses a late or corrected row
    aggregate: str = ""  # what several rows of a step become
    absent: str = ""  # what a step with no row is read as
    absurd_beyond: float = 10.0  # widths of a column's range so far
    largest_model: float = 1000.0  # that a neighbour may cause, over the data's scale
    personal: bool = False
    joins: bool = False  # with no checkpoint, it starts from a neighbour's round and model
    sample_rounds: int = 0  # times up to this round are no surprise
    seed: int = 0
    number: int = 0  # its own, in the network
    own_weight: float  # W_ii
    input: InputSettings = field(default_factory=InputSettings)
    neighbours: tuple[Link, ...] = ()
    clock: Clock = field(default_factory=Clock)
    method: Shared
    columns: Header = field(default_factory=dict)  # the table's Schema
    privacy: tuple[Mechanism, ...] = ()  # for each of its models
    forecast: Outline | None = None
    deployed: Deployed = field(default_factory=Deployed)

    def __post_init__(self) -> None:
        require_address("listen", self.listen)
        for key in ("deadline", "start_deadline", "checkpoint_every", "report_every"):
            if not 0 < (value := getattr(self, key)) < math.inf:
                raise InputError(f"{key} is {value}, but it must be a number of seconds above 0.")
        for key, least in (("stale_after", 0), ("absurd_beyond", 1), ("largest_model", 1)):
            if not (value := getattr(self, key)) >= least:
                raise InputError(f"{key} is {value}, but it must be at least {least}, or inf.")
        if self.late_within < 0 or self.aggregate not in ("", "mean", "sum", "last"):
            raise InputError("late_within must be 0 or more, and aggregate mean, sum or last.")
        if self.privacy and self.forecast:
            require_unshared(self.forecast.share_readings)
        names = [self.site, *(link.site for link in self.neighbours)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two agents have the id {twice[0]!r}. Each site needs its own name.")
        if len({link.public_key for link in self.neighbours}) < len(self.neighbours):
            raise InputError("Two neighbours have one public_key. Each site needs its own.")
        total = self.own_weight + sum(link.weight for link in self.neighbours)
        if not abs(total - 1) < 1e-6 and not as_algorithm(self.method.algorithm).one_way:
            raise InputError(
                f"own_weight and the neighbours' weights add up to {total:g}, not 1. To change "
                "the network, run `saddlenet deploy` again."
            )

    @classmethod
    def unplaced(cls, method: Shared) -> "Config":
        """Of a site that has no name, address or links yet."""
        return cls(site="", listen=f"{LOOPBACK}:0", own_weight=1.0, method=method)

    def to_json(self) -> Header:
        def given(items: list[tuple[str, object]]) -> Header:
            return {name: value for name, value in items if value is not None}

        values = dataclasses.asdict(self, dict_factory=given)
        return FORMAT.stamped({k: v for k, v in values.items() if v or k != "privacy"})


def write_config(folder: Path, config: Config, notice: str = "") -> Path:
    """`notice` is for the site's owner, who may never see what `deploy` printed."""
    import tomli_w

    lines = [*_PREAMBLE.splitlines(), *textwrap.wrap(notice, 96, break_on_hyphens=False)]
    comments = "".join(f"# {line}\n" for line in lines)
    path, settings = folder / CONFIG_NAME, tomli_w.dumps(config.to_json())
    write_atomically(path, f"{comments}\n{settings}".encode())
    return path


def read_config(path: Path) -> Config:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Could not read {path}: {error.strerror}. Give the agent.toml that `saddlenet deploy` "
            "wrote for this site."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    return typed(FORMAT.upgraded(values, path), Config, path)
