"""What `me` offers in compiled code. `_engine/plain.py` is the same seat in plain Python."""

import functools
from collections.abc import Callable

from numba.core import cgutils, types

from saddlenet._kernels.compiler.emit import (
    DOUBLE,
    INT32,
    INT64,
    Value,
    prefetch,
)
from saddlenet._kernels.compiler.fingerprint import digest
from saddlenet._kernels.compiler.layout import Blueprint, Slot
from saddlenet._kernels.compiler.operations import Matrix
from saddlenet._kernels.compiler.pool import want
from saddlenet._kernels.compiler.vectors import Formula, InRegisters, Vector, same
from saddlenet._kernels.compiler.views import Frame, Member, Members, View, each, nested, view
from saddlenet._kernels.linalg.ranking import Ranking
from saddlenet._kernels.seat import methods, places
from saddlenet._kernels.seat.constraints import each_constraint
from saddlenet._kernels.seat.places import (
    Locate,
    component_view,
    deliver,
    fields_of,
    flag,
    mixed_member,
)

AHEAD = 512  # numbers: samples come from main memory, and are asked for this early


@functools.cache
def seat_view(plan: Blueprint) -> View:
    steps: Members = {
        f"_{name}": getattr(plan.algorithm_class, name) for name in ("start", "send", "combine")
    }
    loss = component_view("loss", Slot.LOSS, plan.loss_class, plan.loss)
    domain = component_view("domain", Slot.DOMAIN, plan.domain_class, plan.domain)
    hidden = methods.BEYOND_VALUES if plan.algorithm_class.values_only else ()
    constraints = _constraints(plan)
    named = loss.name, domain.name, constraints.kind.name
    key = digest(list(steps.values()), list(methods.ON_ME.values()), *named, repr(plan), hidden)
    sent = fields_of(plan.message, lambda f: places.outbox(f, plan, f.agent), writable=True)
    parts = plan.message.parts + plan.message.absent
    mixed: Members = {part.name: mixed_member(plan, part) for part in parts if len(part.shape) < 2}
    awake = Member(types.boolean, places.awake) if plan.lossy else flag(True)
    declared = fields_of(plan.constants, lambda f: f.pointer(Slot.CONSTANTS, INT64(0)))
    step, power = declared.get("step"), declared.get("_step_power")
    if isinstance(step, Member) and isinstance(power, Member):
        declared["step"] = _slowed(step, power)
    declared |= fields_of(plan.state, lambda f: f.row(Slot.STATE, f.agent, plan.state.stride), True)
    members: Members = {
        "agent": Member(types.int64, places.agent_number),
        "round": Member(types.int64, lambda f: f.round),
        "degree": _length(places.links),
        "count": _length(places.samples),
        "own_weight": Member(types.float64, lambda f: f.read(Slot.OWN_WEIGHT, f.agent, DOUBLE)),
        "links": each(_link_view(plan, key), places.links),
        "samples": each(_sample_view(plan, key), places.samples),
        "sent": nested(view("me.sent", key, sent)),
        "mixed": nested(view("me.mixed", key, mixed)),
        "loss": nested(loss),
        "domain": nested(domain),
        "constraints": constraints,
        **methods.ON_ME,
        "random": nested(_random_view(plan, key, declared)),
        "ranking": lambda me: me._ranking,
        "number_ranking": lambda me: me._number_ranking,
        "_ranking": _ranking(plan.dimension),
        "_number_ranking": _ranking(None),
        "_drawn": _DRAWN,
        "_awake": awake,
        "_listens": Member(types.boolean, lambda f: deliver(f, plan)) if plan.delivers else awake,
        "_record": Member(Vector(plan.dimension), _play_place(plan), _play_place(plan)),
    }
    members |= {"_samples": members["samples"], "_loss": members["loss"]}
    shown = {name: member for name, member in members.items() if name not in hidden}
    return view("me", key, shown | declared | steps)


def _slowed(step: Member, power: Member) -> Member:
    """A user's step over √t or t."""

    def get(frame: Frame) -> Value:
        builder = frame.builder
        starting = builder.icmp_signed("<", frame.round, INT64(1))
        t = builder.sitofp(builder.select(starting, INT64(1), frame.round), DOUBLE)
        root = builder.call(builder.module.declare_intrinsic("llvm.sqrt", [DOUBLE]), [t])
        gentle = builder.fcmp_ordered("<", power.get(frame), DOUBLE(1))
        return builder.fdiv(step.get(frame), builder.select(gentle, root, t))

    return Member(types.float64, get)


def _constraints(plan: Blueprint) -> Member:
    """Their state follows the agent's own, one constraint after another."""
    own = plan.constraint_state

    def locate(frame: Frame) -> Value:
        builder, first = frame.builder, plan.state.width - plan.constraints * own.width
        place = builder.add(INT64(first), builder.mul(frame.item, INT64(own.width)))
        return builder.gep(frame.row(Slot.STATE, frame.agent, plan.state.stride), [place])

    state = fields_of(own, locate, writable=True)
    return each_constraint(plan.constraint_kinds, plan.constraints, state, repr(plan))


def _count_of_draws(frame: Frame) -> Value:
    cell = frame.builder.gep(frame.table, [INT64(int(Slot.DRAWN))])
    return frame.builder.bitcast(cell, DOUBLE.as_pointer())


_DRAWN = Member(types.float64, lambda f: f.builder.load(_count_of_draws(f)), _count_of_draws)


def _random_view(plan: Blueprint, key: str, declared: Members) -> View:
    row, first = Matrix(1, plan.dimension), Member(types.int64, lambda f: INT64(0))
    members: Members = {
        "_seed": Member(types.int64, lambda f: f.slot(Slot.SEED)),
        "_agent": Member(types.int64, places.agent_number),
        "_round": Member(types.int64, lambda f: f.round),
        "_exchange": declared["exchange"] if plan.algorithm_class._counts_exchanges() else first,
        "_drawn": _DRAWN,
        "_dimension": Member(types.int64, lambda f: INT64(plan.dimension)),
        "_row": Member(row, lambda f: row.taken(f.builder, INT64(plan.dimension))),
    }
    return view("me.random", key, members | methods.DRAWS)


def _ranking(dimension: int | None) -> Member:
    kind, degree = Ranking(dimension), _length(places.links).get
    return Member(kind, lambda f: kind.empty(f.builder, f.builder.add(degree(f), INT64(1))))


def _length(span: Callable[[Frame], tuple[Value, Value]]) -> Member:
    return Member(types.int64, lambda frame: frame.builder.sub(*reversed(span(frame))))


def _play_place(plan: Blueprint) -> Locate:
    return lambda frame: frame.row(Slot.PLAYS, places.in_chunk(frame), plan.dimension)


def _link_view(plan: Blueprint, key: str) -> View:
    def age(frame: Frame) -> Value:
        if not plan.inboxes:
            return INT64(0)
        sent_in = frame.builder.load(frame.pointer(Slot.SENT_IN, frame.item, INT64))
        return frame.builder.sub(frame.round, sent_in)

    sent = fields_of(
        plan.link_message, lambda f: places.link_outbox(f, plan, f.item), writable=True
    )
    heard = fields_of(plan.message, lambda f: places.heard(f, plan))
    heard |= fields_of(plan.link_message, lambda f: places.link_heard(f, plan))
    width = plan.link_state.width
    members: Members = {
        **fields_of(plan.link_state, lambda f: f.row(Slot.LINK_STATE, f.item, width), True),
        "sender": Member(types.int64, lambda f: f.read(Slot.SENDER, f.item, INT32)),
        "weight": Member(types.float64, lambda f: f.read(Slot.WEIGHT, f.item, DOUBLE)),
        "arrived": Member(types.boolean, places.arrived) if plan.inboxes else flag(True),
        "age": Member(types.int64, age),
        "sent": nested(view("link.sent", key, sent)),
        "heard": nested(view("link.heard", key, heard)),
    }
    return view("link", key, members)


def _sample_view(plan: Blueprint, key: str) -> View:
    vector = Vector(plan.columns)

    def features(frame: Frame) -> Value:
        context, builder = frame.context, frame.builder
        if not plan.sparse:
            row = frame.row(Slot.FEATURES, frame.item, plan.columns)
            if isinstance(vector, InRegisters):
                for start in range(AHEAD, AHEAD + plan.columns, 8):
                    prefetch(builder, builder.gep(row, [INT64(start)]))
            else:
                want(builder, builder.gep(row, [INT64(plan.columns)]), plan.columns)
            return vector.load(context, builder, row, copy=False)

        def scatter(dense: Value) -> None:
            Formula(same, [DOUBLE(0)]).store(builder, plan.columns, dense)
            start, stop = frame.span(Slot.SPARSE_ROWS, frame.item)
            with cgutils.for_range(builder, stop, start=start) as loop:
                column = frame.read(Slot.SPARSE_COLUMNS, loop.index)
                value = frame.read(Slot.FEATURES, loop.index, DOUBLE)
                builder.store(value, builder.gep(dense, [column]))

        return vector.written(builder, scatter)

    members: Members = {
        "features": Member(vector, features),
        "target": Member(types.float64, lambda f: f.read(Slot.TARGETS, f.item, DOUBLE)),
    }
    return view("sample", key, members)
