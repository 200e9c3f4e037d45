"""The seat and the loop in plain Python, for a debugger or for code that Numba cannot compile."""

from collections.abc import Callable, Iterator, Mapping
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.types import Floats
from saddlenet._domains.constraints import plain_calls
from saddlenet._engine.memory import Memory, hear
from saddlenet._kernels.compiler.layout import Layout
from saddlenet._kernels.linalg.ranking import PlainRanking
from saddlenet._kernels.linalg.symmetric import METHODS, Packed
from saddlenet._kernels.seat import methods
from saddlenet._losses.base import PlainLoss


class _Matrix:
    """Changed in place. Its rows are values, as they are in compiled code."""

    def __init__(self, array: Floats) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value

    def __repr__(self) -> str:
        return repr(self.array)


class _Symmetric(Packed):
    def __getattr__(self, name: str) -> Any:
        return _method(self, "symmetric matrix", METHODS, name)


def _method(owner: object, role: str, known: Mapping[str, Any], name: str) -> Any:
    if name not in known:
        raise AttributeError(str(unknown(f"{role} attribute", name, known)))
    return MethodType(known[name], owner)


class _View:
    """Named fields in a row of numbers, and read-only extras."""

    def __init__(self, role: str, layout: Layout, row: Floats, extras: Mapping[str, Any]) -> None:
        vars(self).update(extras, _role=role, _layout=layout, _row=row)

    def __dir__(self) -> list[str]:
        return [*self._layout.spans, *(name for name in vars(self) if not name.startswith("_"))]

    def __getattr__(self, name: str) -> Any:
        if name not in self._layout.spans:
            raise AttributeError(str(unknown(f"{self._role} attribute", name, dir(self))))
        entries, part = self._row[self._layout.spans[name]], self._layout.named[name]
        if part.side:
            return _Symmetric(entries, part.side, part.repeats)
        if len(part.shape) == 2:
            return _Matrix(entries.reshape(part.shape))
        return entries.copy() if part.shape else entries[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._layout.spans or self._role in ("link.heard", "me.mixed"):
            getattr(self, name)
            raise InputError(f"{self._role}.{name} can be read, but not assigned.")
        self._row[self._layout.spans[name]] = value.numbers if isinstance(value, Packed) else value


class _Random(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        return _method(self, "me.random", methods.DRAWS, name)

    @property
    def _row(self) -> Floats:
        return np.empty((1, self._dimension))


class PlainLoop:
    """Takes the same arguments as the compiled loop, and works on the same arrays."""

    def __init__(self, block: Memory, mark_diverged: Callable[[int], None]) -> None:
        self.mark_diverged = mark_diverged
        self.block, self.plan = block, block.program.blueprint
        self.loss = PlainLoss(block.program.loss)
        self.heard = Layout(self.plan.message.parts + self.plan.link_message.parts)

    def __call__(
        self,
        table: int,
        first: int,
        last: int,
        low: int,
        high: int,
        record: bool,
        limit: float,
        *_: int,
    ) -> None:
        block, algorithm = self.block, self.block.program.algorithm
        for half in range(first, last):
            round_, combines = half // 2 + 1, half % 2
            step = algorithm.combine if combines else algorithm.send
            if record and not combines:
                assert block.plays is not None and block.chunk is not None
                block.plays[round_ - 1 - block.chunk.first] = block.models
            if combines and half > 0 and self.plan.delivers:
                self._deliver(round_)
            with np.errstate(all="ignore"):
                for agent in range(low, high):
                    if half < 0:
                        algorithm.start(self._seat(agent, 0, True))
                    elif not self.plan.lossy or block.awake[round_ % 2, agent]:
                        step(self._seat(agent, round_, bool(combines)))
                if combines and any(methods.escaped(play, limit) for play in block.models):
                    self.mark_diverged(round_)
                    return

    def _deliver(self, round_: int) -> None:
        block, wiring = self.block, self.block.wiring
        block.arrived[:] = False
        for k, row in enumerate(wiring.source):
            link_row = 0 if wiring.link_source is None else wiring.link_source[k]
            if (numbers := block.outgoing(row, link_row, round_)) is not None:
                hear(block.inboxes, k, round_, numbers)
                block.received[k] += 1

    def _seat(self, agent: int, round_: int, combines: bool) -> _View:
        block, plan, program = self.block, self.plan, self.block.program
        links = list(self._links(agent, round_))
        samples = list(self._samples(agent, round_)) if round_ else []
        sent = block.outbox[round_ % 2, agent, : plan.message.width]
        mixed = block.wiring.own_weights[agent] * sent
        for link in links:
            mixed += link.weight * (link.heard._row[: len(sent)] if link.arrived else sent)
        seat, p = _View("me", plan.state, block.state[agent], {}), plan.dimension
        random = _Random(
            _seed=block.wiring.seed,
            _agent=block.wiring.first_agent + agent,
            _round=round_,
            _exchange=block.exchange,
            _drawn=methods.IN_COMBINE if combines else methods.IN_SEND,
            _dimension=p,
        )
        extras = {
            "agent": block.wiring.first_agent + agent,
            "round": round_,
            "degree": len(links),
            "count": len(samples),
            "own_weight": block.wiring.own_weights[agent],
            "links": links,
            "samples": samples,
            "sent": _View("me.sent", plan.message, sent, {}),
            "mixed": _View("me.mixed", plan.message, mixed, {}),
            "loss": self.loss,
            "domain": program.domain,
            "constraints": self._constraints(agent, round_),
            **{name: MethodType(method, seat) for name, method in methods.ON_ME.items()},
            "random": random,
            "ranking": lambda: PlainRanking(len(links) + 1, (p,)),
            "number_ranking": lambda: PlainRanking(len(links) + 1, ()),
            "_samples": samples,
            "_loss": self.loss,
        }
        hidden = methods.BEYOND_VALUES if program.algorithm.values_only else ()
        for name in (*hidden, *plan.state.spans):  # a declared name comes before the seat's own
            extras.pop(name, None)
        vars(seat).update(extras, **program.seat_constants)
        if power := program.seat_constants.get("_step_power"):
            vars(seat)["step"] /= max(round_, 1) ** power
        if program.exchanges > 1:
            vars(seat).update(exchange=block.exchange)
        return seat

    def _constraints(self, agent: int, round_: int) -> list[_View]:
        block, own = self.block, self.plan.constraint_state
        calls = plain_calls(block.program.constraints, block.wiring.first_agent + agent, round_)
        rows = block.state[
            agent, self.plan.state.width - len(calls) * own.width : self.plan.state.width
        ]
        return [_View("constraint", own, rows[k * own.width :], c) for k, c in enumerate(calls)]

    def _links(self, agent: int, round_: int) -> Iterator[_View]:
        block, plan, wiring, half = self.block, self.plan, self.block.wiring, round_ % 2
        for k in range(wiring.first_link[agent], wiring.first_link[agent + 1]):
            if plan.inboxes:
                rows = [block.inbox[k], block.link_inbox[k]]
            else:
                rows = [block.outbox[half, wiring.source[k], : plan.message.width]]
                if plan.link_message.width and wiring.link_source is not None:
                    rows.append(block.link_outbox[half, wiring.link_source[k]])
            extras = {
                "sender": int(wiring.senders[k]),
                "weight": wiring.weights[k],
                "arrived": not plan.inboxes or bool(block.arrived[k]),
                "age": round_ - int(block.sent_in[k]) if plan.inboxes else 0,
                "sent": _View("link.sent", plan.link_message, block.link_outbox[half, k], {}),
                "heard": _View("link.heard", self.heard, np.concatenate(rows), {}),
            }
            yield _View("link", plan.link_state, block.link_state[k], extras)

    def _samples(self, agent: int, round_: int) -> Iterator[SimpleNamespace]:
        chunk = self.block.chunk
        assert chunk is not None
        slot = (round_ - 1 - chunk.first) * chunk.agents + agent
        for row in range(chunk.starts[slot], chunk.starts[slot + 1]):
            h = chunk.features[[row]].toarray()[0] if chunk.sparse else chunk.features[row].copy()
            yield SimpleNamespace(features=h, target=chunk.targets[row])
