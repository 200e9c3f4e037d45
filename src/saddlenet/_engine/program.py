"""An algorithm with its loss, domain and constants: all that an agent needs to run."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from saddlenet._algorithms import as_algorithm
from saddlenet._algorithms.base import VECTOR, Algorithm, Constants, Field
from saddlenet._algorithms.setting import Setting
from saddlenet._base.errors import InputError, require_count
from saddlenet._base.limits import MAX_FEATURES, require_within
from saddlenet._base.types import Floats
from saddlenet._domains import Domain, as_domain
from saddlenet._domains.constraints import Constraints
from saddlenet._engine.compression import Compression
from saddlenet._engine.faults import Faults
from saddlenet._engine.wiring import require_one_way
from saddlenet._kernels.compiler.fingerprint import names_in_steps, warn_of_unseeded_draws
from saddlenet._kernels.compiler.layout import Blueprint, Layout, Part, Slot
from saddlenet._kernels.seat.constraints import pack_constraints
from saddlenet._losses import Loss, Objective, Softmax, as_loss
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
    loss: Objective
    domain: Domain
    constants: Constants  # from Algorithm.constants, frozen for the life of the run
    columns: int  # a sample's features
    intercept: bool = False
    lossy: bool = False
    sparse: bool = False
    constraints: Constraints | None = dataclasses.field(default=None, kw_only=True)

    @cached_property
    def dimension(self) -> int:
        """The length of x."""
        return int(self.loss.dimension(self.columns))

    @cached_property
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
    def stored_constants(self) -> Constants:
        """As plain values, which `build_program` takes back."""
        return {name: np.asarray(value).tolist() for name, value in self.constants.items()}

    @cached_property
    def seat_constants(self) -> Constants:
        loss, shape = self.loss, (self.columns, self.intercept)
        terms = {
            "_linear": isinstance(loss, Loss),
            "_shrinks": loss.l1 > 0,
            "_lasso": loss.lasso(*shape),
            # Otherwise the L1 term's subgradient is part of the gradient.
            "_proximal": bool({"prox", "prox_for"} & _names(self.algorithm)),
        }
        own = {**terms, **self._parameters, **self.algorithm.implied, **self.constants}
        own |= self.algorithm._slowing
        if self.algorithm._counts_exchanges():
            own["exchange"] = 0
        return own | {"ridge": loss.ridge(*shape), "regularised": loss.l2 > 0}

    @property
    def _parameters(self) -> Constants:
        """A user's parameters stay on the seat, whatever `constants` returns, if they fit there."""
        kind = type(self.algorithm)
        if kind.__module__.startswith("saddlenet."):
            return {}
        return {
            name: value
            for name, value in self.algorithm.parameters.items()
            if name not in _SEAT_NAMES and name not in kind.state
            if not isinstance(value, tuple | list | np.ndarray) or _is_numeric(value)
        }

    @cached_property
    def blueprint(self) -> Blueprint:
        name = self.algorithm.name
        if clash := _SEAT_NAMES.intersection(self.constants):
            raise InputError(f"{name}: me.{min(clash)} is taken. Give the constant another name.")
        constants = dict(sorted(self.seat_constants.items()))  # a stored order is no new kernel
        plan = Blueprint(
            loss_class=type(self.loss),
            loss=Layout.of_values(self.loss.parameters, self.loss.name),
            dimension=self.dimension,
            columns=self.columns,
            domain_class=type(self.domain),
            domain=Layout.of_values(self.domain.parameters, self.domain.name),
            algorithm_class=type(self.algorithm),
            constants=Layout.of_values(constants, name),
            lossy=self.lossy,
            sparse=self.sparse,
            constraints=len(self.constraints.each) if self.constraints else 0,
        )
        if self.constraints and self.compiled:
            plan = replace(plan, constraint_kinds=pack_constraints(self.constraints).kinds)
        return _with_fields(plan)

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
    def kernel(self) -> Callable[..., None]:
        from saddlenet._kernels.seat.loop import compiled_loop

        return cast(Callable[..., None], compiled_loop(self.blueprint))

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

    @cached_property
    def message_numbers(self) -> int:
        """How many numbers cross each link in a round, one way."""
        layouts = self.blueprint.message, self.blueprint.link_message
        return sum(layout.width - layout.silent for layout in layouts)


def _names(algorithm: Algorithm) -> frozenset[str]:
    kind: type = type(algorithm)
    return names_in_steps(kind)


def _is_numeric(values: object) -> bool:
    entries = np.array(values, object)
    return entries.ndim * entries.size > 0 and all(
        isinstance(v, numbers.Real) for v in entries.flat
    )


def build_program(
    algorithm: str | Algorithm | None,
    loss: str | Objective,
    domain: str | Domain | None,
    columns: int,
    *,
    network: Network | None = None,
    constants: Mapping[str, object] | None = None,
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
    algorithm, loss = as_algorithm(algorithm), as_loss(loss)
    dimension = model_length(loss, columns)
    domain = as_domain(domain).sized(dimension, loss.classes if isinstance(loss, Softmax) else None)
    warn_of_unseeded_draws(type(algorithm))
    if "linear_minimiser" in _names(algorithm) and not domain.minimises_linear:
        raise InputError(
            f"{algorithm.name} needs a bounded domain with a linear_minimiser, and {domain.spec} "
            "is none. Choose one such as ball:radius=10, l1-ball, simplex, box or nuclear-ball."
        )
    timetabled = network is not None and network.timetable is not None
    if network is not None and network.one_way:
        require_one_way(algorithm, f"The network ({network.description})")
    # A link that is shut in a round is a lost message, unless the algorithm's weights allow for it.
    lossy = lossy or faults is not None or (timetabled and not algorithm.one_way)
    carried = (lossy or timetabled or compress is not None) and not algorithm.pooled
    lossy = lossy and carried
    if horizon is not None:
        require_count("horizon", horizon)
    if constants is None:
        assert network is not None
        known = network, dimension, loss, domain, horizon, intercept, lossy, lipschitz, opening
        exact, lag = not (faults and faults.quantise), compress.lag(dimension) if compress else 0.0
        setting = Setting(*known, exact, compress is not None, lag, columns)
        setting.try_loss()
        constants = algorithm.constants(setting)
    constants = {k: np.array(v) if isinstance(v, list) else v for k, v in constants.items()}
    shape = columns, intercept, carried, sparse
    program = Program(algorithm, loss, domain, constants, *shape)
    typed = tuple((name, value, type(value)) for name, value in constants.items())
    try:
        alike = _shared(cast(Hashable, (algorithm, loss, domain, typed, *shape)))
    except TypeError:  # an array is among them
        return program
    alike[:] = alike or [program]
    return alike[0]


def model_length(loss: Objective, columns: int) -> int:
    dimension = loss.dimension(columns)
    require_count(f"{loss.name}: dimension({columns})", dimension)
    require_within("numbers in a model", dimension, MAX_FEATURES, 8 * dimension, "Use fewer.")
    return int(dimension)


@functools.lru_cache(64)
def _shared(key: Hashable) -> list[Program]:
    """Trials share a program, since laying one out takes as long as a small network's rounds."""
    return []


@functools.cache
def _with_fields(plan: Blueprint) -> Blueprint:
    """The plan, with the algorithm's declared fields laid out."""
    kind, constants, p = plan.algorithm_class, plan.constants, plan.dimension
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
            if field.kind == "symmetric":
                side = plan.columns if flags.get(field.shared_if or "") else p
                whole = field.whole_if is None or flags[field.whole_if]
                shape = 1, side * (side + 1) // 2 if whole else side
                part = Part(name, shape, side=side, packing=field.packing, repeats=p // side)
            else:
                shapes = {"vector": (p,), "matrix": (field.rows or p, p)}
                part = Part(name, shapes.get(field.kind, ()), packing=field.packing)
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
    if width := plan.constraints * each.width:
        state = replace(state, parts=(*state.parts, Part("_constraints", (width,))))
    return replace(
        plan,
        state=state,
        message=layout(kind.message),
        link_state=layout(kind.link_state),
        link_message=layout(kind.link_message),
        constraint_state=each,
    )
