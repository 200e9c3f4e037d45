"""Streams by name: a user's function of a seed and a size, or one of the built-in scenarios."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from saddlenet._base.errors import InputError, require_count, unknown
from saddlenet._base.limits import MAX_AGENTS, MAX_FEATURES, require_within
from saddlenet._base.specs import Component, import_module, number_or_text, parse
from saddlenet._domains.constraints import Linear
from saddlenet._streams.adversaries import AdversaryStream, Oscillation
from saddlenet._streams.base import Stream

DEFAULT_AGENTS, DEFAULT_ROUNDS = 50, 1000


def needs(function: Callable[..., Any], name: str) -> bool:
    """Whether it has this parameter, with no default."""
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty


def generate(function: Callable[..., Any], seed: int, **size: int | None) -> Stream:
    """`size` has agents and rounds. The function gets those that are set, or that it needs."""
    usual = {"agents": DEFAULT_AGENTS, "rounds": DEFAULT_ROUNDS}
    given = {k: usual[k] for k in size if needs(function, k)}
    given |= {name: count for name, count in size.items() if count is not None}
    for name, count in given.items():
        require_count(name, count)
    try:
        signature = inspect.signature(function)
        place = signature.parameters.get("seed")
        by_name = place is not None and place.kind is not place.POSITIONAL_ONLY
        call = signature.bind(seed=seed, **given) if by_name else signature.bind(seed, **given)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The generator cannot be called with {', '.join(['seed', *given])}: {error}. Write "
            "it as def generate(seed, agents, rounds), with any swept parameter after those."
        ) from None
    stream = function(*call.args, **call.kwargs)
    if not isinstance(stream, Stream):
        raise InputError(f"A {type(stream).__name__} is no stream. The generator must return one.")
    for name, made in (("agents", stream.agents), ("rounds", stream.rounds)):
        if size[name] not in (None, made):
            raise InputError(
                f"The generator was asked for {name}={size[name]}, but its stream has {made}. "
                "Make the stream as large as it is asked to be."
            )
    return stream


def find_generator(spec: str) -> Callable[..., Any] | None:
    """The function that `module:function[:key=value,...]` names, if it has that form."""
    module, name, options = (part.strip() for part in [*spec.split(":", 2), "", ""][:3])
    if not name.isidentifier():
        return None
    own = vars(import_module(module))
    if isinstance(own.get(name), type):
        return None
    if not callable(own.get(name)):
        functions = [key for key in own if inspect.isfunction(own[key])]
        raise unknown(f"function in {module} named", name, functions)
    pairs = (option.partition("=") for option in options.split(",") if option.strip())
    values = {key.strip(): number_or_text(text.strip()) for key, _, text in pairs}
    return functools.partial(own[name], **values)


_COSTS = 3  # sensors.py draws with 1 and 2


class Scenario(Component):
    def open(self, agents: int | None, rounds: int, seed: int) -> Stream:
        raise NotImplementedError


class Sensors(Scenario):
    """The published experiment: y = h·x + noise, with x all ones and each agent's h fixed.

    The entries of h are uniform on {1/p, 2/p, …, 1}, and `noise` is a variance.
    """

    name = "sensors"
    redrawn: ClassVar[bool] = False

    dimension: int = 10
    noise: float = 0.1

    def validate(self) -> None:
        require_count("dimension", self.dimension)
        self.require_positive("noise", or_zero=True)

    def open(self, agents: int | None, rounds: int, seed: int) -> Stream:
        from saddlenet._streams.sensors import SensorStream

        agents = DEFAULT_AGENTS if agents is None else agents
        require_count("agents", agents)
        require_count("rounds", rounds)
        require_count("seed", seed, 0)
        needed = 48 * agents * self.dimension
        require_within("agents", agents, MAX_AGENTS, needed, "Use fewer.")
        require_within("features", self.dimension, MAX_FEATURES, needed, "Use fewer.")
        extras = {k: v for k, v in self.parameters.items() if k in ("spread", "period")}
        return SensorStream(
            agents, rounds, seed, self.dimension, self.noise, self.redrawn, **extras
        )


class SensorsRedrawn(Sensors):
    """`sensors`, with h drawn anew each round."""

    name = "sensors-redrawn"
    redrawn = True


class SensorsMixed(SensorsRedrawn):
    """Each agent's true model is ones plus Gaussian noise of deviation `spread`."""

    name = "sensors-mixed"

    spread: float = 1.0

    def validate(self) -> None:
        super().validate()
        self.require_positive("spread", or_zero=True)


class Drift(SensorsRedrawn):
    """Entry k of the true model is 1 + sin(2πt/period + φ_k), with seeded phases φ."""

    name = "drift"

    period: float = 1000.0

    def validate(self) -> None:
        super().validate()
        self.require_positive("period")


class BudgetScenario(SensorsRedrawn):
    """Entry k of a model costs k/p, and each agent may spend `share` of what the truth costs.

    `uneven` scales each agent's costs by seeded factors within 1 ± uneven, and `swing` makes the
    budget rise and fall by that share, every `cycle` rounds.
    """

    name = "budget"

    share: float = 0.6
    uneven: float = 0.0
    swing: float = 0.0
    cycle: float = 50.0

    def validate(self) -> None:
        super().validate()
        self.require_positive("share", "uneven", "swing", or_zero=True)
        self.require_positive("cycle")

    def open(self, agents: int | None, rounds: int, seed: int) -> Stream:
        stream, p = super().open(agents, rounds, seed), self.dimension
        costs = np.arange(1, p + 1) / p
        shape = stream.agents if self.uneven else 1, p
        factors = 1 + self.uneven * np.random.default_rng([seed, _COSTS]).uniform(-1, 1, shape)
        turns = np.arange(1, rounds + 1 if self.swing else 2)[:, None] / self.cycle
        limit = self.share * costs.sum() * (1 + self.swing * np.sin(2 * np.pi * turns))
        stream.constraints = Linear(costs * factors, limit)
        return stream


class OscillationScenario(Scenario):
    name = "oscillation"

    def open(self, agents: int | None, rounds: int, seed: int) -> Stream:
        if agents not in (None, 2):
            raise InputError(f"oscillation has 2 agents, not {agents}. Leave the number out.")
        return AdversaryStream(Oscillation(), rounds)


class Generated(Scenario):
    """A user's function, named as `module:function` or `file.py:function:key=value`."""

    function: Any

    def open(self, agents: int | None, rounds: int, seed: int) -> Stream:
        return generate(self.function, seed, agents=agents, rounds=rounds)


SCENARIOS: dict[str, type[Scenario]] = {
    kind.name: kind
    for kind in (Sensors, SensorsRedrawn, SensorsMixed, Drift, BudgetScenario, OscillationScenario)
}


def as_scenario(spec: str | Scenario) -> Scenario:
    known = not isinstance(spec, str) or spec.partition(":")[0].strip().lower() in SCENARIOS
    if not known and (function := find_generator(str(spec))):
        return Generated(function)
    return parse(spec, Scenario, SCENARIOS)
