"""An algorithm with its loss, domain and constants: all that an agent needs to run."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from saddlenet._algorithms import as_algorithm
from saddlenet._algorithms.base import VECTOR, Algorithm, Field
from saddlenet._algorithms.setting import Setting
from saddlenet._base.errors import InputError, require_count
from saddlenet._base.types import Floats
from saddlenet._domains import Domain, as_domain
from saddlenet._domains.constraints import Constraints
from saddlenet._engine.compression import Compression
from saddlenet._engine.faults import Faults
from saddlenet._engine.wiring import require_one_way
from saddlenet._kernels.compiler.fingerprint import warn_of_unseeded_draws
from saddlenet._kernels.compiler.layout import Blueprint, ConstraintKind, Layout, Part, Slot
from saddlenet._kernels.seat.constraints import pack_constraints
from saddlenet._losses import Loss, as_loss
from saddlenet._networks import Network
from saddlenet._streams.arrays import as_floats
from saddlenet._streams.chunk import Chunk

_SEAT_NAMES = frozenset(
    "x round degree count own_weight links samples sent mixed loss domain gradient project "  # noqa: SIM905
    "ridge regularised".split()
)
_LINK_NAMES = frozenset(("sender", "weight", "arrived", "age", "sent", "heard"))


@dataclass(frozen=True)
class Program:
    algorithm: Algorithm
    loss: Loss
    domain: Domain
    constants: Mapping[str, Any]  # from Algorithm.constants, frozen for the life of the run
    dimension: int
    intercept: bool = False
    lossy: bool = False
    sparse: bool = False
    constraints: Constraints | None = dataclasses.field(default=None, kw_only=True)

    @property
    def compiled(self) -> bool:
        parts = self.algorithm, self.loss, self.domain, self.constraints
        return all(part.compiled for part in parts if part)

    def under(self, constraints: Constraints | None) -> "Program":
        """With these constraints on the seat, if the algorithm looks at any."""
        ignored = constraints is None or self.algorithm.constraint_state is None
        return self if ignored else replace(self, constraints=constraints)

    @cached_property
    def exchanges(self) -> int:
        count = self.algorithm.exchanges_per_round
        require_count(f"{self.algorithm.name}: exchanges_per_round", count)
        return count

    @property
    def stored_constants(self) -> dict[str, Any]:
        """As plain values, which `build_program` takes back."""
        return {name: np.asarray(value).tolist() for name, value in self.constants.items()}

    @cached_property
    def seat_constants(self) -> dict[str, Any]:
        ridge = self.loss.ridge(self.dimension, self.intercept)
        own = {**self._parameters, **self.algorithm.implied, **self.constants}
        own |= self.algorithm._slowing
        if self.algorithm._counts_exchanges():
            own["exchange"] = 0
        return own | {"ridge": ridge, "regularised": self.loss.l2 > 0}

    @property
    def _parameters(self) -> dict[str, Any]:
        """A user's parameters stay on the seat, whatever `constants` returns, if they fit there."""
        kind = type(self.algorithm)
        if kind.__module__.startswith("saddlenet."):
            return {}
        return {
            name: value
            for name, value in self.algorithm.parameters.items()
            if name not in _SEAT_NAMES and name not in kind.state
            if not isinstance(value, tuple | list | np.ndarray) or _is_vector(value, self.dimension)
        }

    @cached_property
    def blueprint(self) -> Blueprint:
        p, name = self.dimension, self.algorithm.name
        if clash := _SEAT_NAMES.intersection(self.constants):
            raise InputError(f"{name}: me.{min(clash)} is taken. Give the constant another name.")
        kinds: list[Any] = [type(self.algorithm), type(self.loss), type(self.domain)]
        return _blueprint(
            kinds[0],
            Layout.of_values(self.seat_constants, p, name),
            kinds[1],
            Layout.of_values(self.loss.parameters, p, self.loss.name),
            kinds[2],
            Layout.of_values(self.domain.parameters, p, self.domain.name),
            p,
            self.lossy,
            self.sparse,
            len(self.constraints.each) if self.constraints else 0,
            pack_constraints(self.constraints).kinds if self._packs_constraints else (),
        )

    @property
    def _packs_constraints(self) -> bool:
        return self.constraints is not None and self.compiled

    def projected(self, points: Floats) -> Floats:
        """P_X of a point, or of each row."""
        rows = [self.domain.project(row) for row in points.reshape(-1, self.dimension)]
        projected = as_floats("A projection", rows)
        if projected.shape[1:] != (self.dimension,):
            raise InputError(f"{self.domain.name}.project must return a vector like its input.")
        return projected

    @cached_property
    def origin(self) -> Floats:
        return self.projected(np.zeros(self.dimension))

    @cached_property
    def origin_size(self) -> float:
        """X may lie far from 0, and a play there is no divergence."""
        return float(np.abs(self.origin).max())

    @cached_property
    def kernel(self) -> Any:
        from saddlenet._kernels.seat.loop import compiled_loop

        return compiled_loop(self.blueprint)

    @cached_property
    def packed(self) -> dict[Slot, Floats]:
        """The numbers that the kernel reads."""
        plan = self.blueprint
        return {
            Slot.LOSS: plan.loss.pack(self.loss.parameters),
            Slot.DOMAIN: plan.domain.pack(self.domain.parameters),
            Slot.CONSTANTS: plan.constants.pack(self.seat_constants),
            Slot.CONSTRAINTS: (
                pack_constraints(self.constraints).numbers if self.constraints else np.zeros(0)
            ),
        }

    @property
    def message_numbers(self) -> int:
        """How many numbers cross each link in a round, one way."""
        layouts = self.blueprint.message, self.blueprint.link_message
        return sum(layout.width - layout.silent for layout in layouts)


def _is_vector(values: Any, dimension: int) -> bool:
    sized = len(values) == dimension if getattr(values, "ndim", 1) else False
    return sized and all(isinstance(value, numbers.Real) for value in values)


def build_program(
    algorithm: str | Algorithm | None,
    loss: str | Loss,
    domain: str | Domain | None,
    dimension: int,
    *,
    network: Network | None = None,
    constants: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    intercept: bool = False,
    lossy: bool = False,
    faults: Faults | None = None,
    compress: Compression | None = None,
    sparse: bool = False,
    lipschitz: float | None = None,
    opening: Callable[[], Chunk | None] = lambda: None,
) -> Program:
    """The constants are worked out for `network`, unless a checkpoint or a config has them."""
    parts = as_algorithm(algorithm), as_loss(loss), as_domain(domain)
    warn_of_unseeded_draws(type(parts[0]))
    timetabled = network is not None and network.timetable is not None
    if network is not None and network.one_way:
        require_one_way(parts[0], f"The network ({network.description})")
    # A link that is shut in a round is a lost message, unless the algorithm's weights allow for it.
    lossy = lossy or faults is not None or (timetabled and not parts[0].one_way)
    carried = (lossy or timetabled or compress is not None) and not parts[0].pooled
    lossy = lossy and carried
    if horizon is not None:
        require_count("horizon", horizon)
    if constants is None:
        assert network is not None
        known = network, dimension, *parts[1:], horizon, intercept, lossy, lipschitz, opening
        exact, lag = not (faults and faults.quantise), compress.lag(dimension) if compress else 0.0
        setting = Setting(*known, exact=exact, compressed=compress is not None, lag=lag)
        constants = parts[0].constants(setting)
    constants = {k: np.array(v) if isinstance(v, list) else v for k, v in constants.items()}
    typed: Any = tuple((name, value, type(value)) for name, value in constants.items())
    shape: Any = dimension, intercept, carried, sparse
    try:
        return _shared(parts, typed, shape)
    except TypeError:  # a vector is among them
        return Program(*parts, constants, *shape)


@functools.lru_cache(64)
def _shared(parts: Any, constants: Any, shape: Any) -> Program:
    """Trials share a program, since laying one out takes as long as a small network's rounds."""
    fields: Any = *parts, {name: value for name, value, _ in constants}, *shape
    return Program(*fields)


@functools.cache
def _blueprint(
    kind: type[Algorithm],
    constants: Layout,
    loss_class: type,
    loss: Layout,
    domain_class: type,
    domain: Layout,
    p: int,
    lossy: bool,
    sparse: bool,
    constraints: int,
    constraint_kinds: tuple[ConstraintKind, ...],
) -> Blueprint:
    flags = dict(constants.flags)

    def layout(fields: Mapping[str, Field]) -> Layout:
        parts: list[Part] = []
        absent: list[Part] = []
        marks: list[Part] = []
        for name, field in fields.items():
            if not isinstance(field, Field):
                raise InputError(f"{kind.name}: {name} is {field!r}, not SCALAR, VECTOR or MATRIX.")
            for flag in filter(None, (field.only_if, field.whole_if)):
                if flag not in flags:
                    raise InputError(f"{kind.name}: {name} needs a True or False constant {flag}.")
            packed = p * (p + 1) // 2 if field.whole_if is None or flags[field.whole_if] else p
            shapes = {"vector": (p,), "matrix": (field.rows or p, p), "symmetric": (1, packed)}
            side = p * (field.kind == "symmetric")
            part = Part(name, shapes.get(field.kind, ()), side=side, packing=field.packing)
            present = field.only_if is None or flags[field.only_if]
            group = absent if not present else marks if field.kind == "silence" else parts
            group.append(part)
        if marks and (len(marks) > 1 or fields not in (kind.message, kind.link_message)):
            raise InputError(f"{kind.name}: only a message can have a SILENCE, and only one.")
        return Layout((*parts, *marks), absent=tuple(absent), silent=bool(marks))

    own = {name: field for name, field in kind.state.items() if name != "x"}
    taken = _SEAT_NAMES | set(constants.spans) | set(flags)
    for names, others in (
        (own, taken),
        (kind.link_state, _LINK_NAMES),
        (kind.link_message, kind.message),
        (kind.constraint_state or {}, ("value", "gradient")),
    ):
        if clash := set(names).intersection(others):
            raise InputError(f"{kind.name}: the name {min(clash)} is taken. Rename the field.")
    state, each = layout({"x": VECTOR, **own}), layout(kind.constraint_state or {})
    if constraints * each.width:
        state = replace(
            state, parts=(*state.parts, Part("_constraints", (constraints * each.width,)))
        )
    return Blueprint(
        loss_class,
        loss,
        p,
        domain_class,
        domain,
        kind,
        constants,
        state,
        layout(kind.message),
        layout(kind.link_state),
        layout(kind.link_message),
        lossy,
        sparse,
        constraints,
        constraint_kinds,
        each,
    )
