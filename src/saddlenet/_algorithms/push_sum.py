"""Push-sum, for one-way links."""

import numpy as np

from saddlenet._algorithms.base import SCALAR, VECTOR, Constants, Seat
from saddlenet._algorithms.setting import Setting
from saddlenet._algorithms.steps import Stepped, guarded_gradient, slowing
from saddlenet._base.errors import InputError, warn
from saddlenet._networks import Network

LEAST_MASS = 0.5  # on faulty links an agent with less holds on to it, since its step is η / mass
STARVED = 0.04  # a mass below this is worth a warning
SETTLING = 200  # rounds


class PushSum(Stepped):
    """Subgradient-push: gradient descent over links that need not work both ways.

    Each agent splits a value z and a mass m evenly between itself and those that hear it, so the
    columns of A sum to 1. Agents that many send to gather more of both, and the ratio undoes that:

        z ← A(z − η g),   m ← A m,   x = P_X(z / m),   from z = x and m = 1

    An agent's own step is in effect η/m, so one that gathers little mass needs a small η. It must
    know how many hear it in each round. Under faults it sends the running totals of its shares, so
    that the next message makes up for a lost one.

    Args:
        step: η, as for `Diffusion`.
        schedule: As for `Diffusion`.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=10)
        >>> round(sn.run(stream, "directed-cycle", sn.PushSum(step=0.03)).regret.networked)
        988

    Source:
        Nedić and Olshevsky, "Distributed Optimization over Time-Varying Directed Graphs", 2015,
        with a projection added. The running totals are from Hadjicostis, Vaidya and
        Domínguez-García, 2016. Neither is checked against the paper.
    """

    name = "push-sum"
    one_way = True
    state = {
        "value": VECTOR,
        "mass": SCALAR,
        "pushed_value": VECTOR.when("repairs"),
        "pushed_mass": SCALAR.when("repairs"),
    }
    message = {"value": VECTOR, "mass": SCALAR}
    link_state = {"value": VECTOR.when("repairs"), "mass": SCALAR.when("repairs")}

    def constants(self, setting: Setting) -> Constants:
        if setting.compressed or not setting.exact:
            raise InputError(
                "push-sum loses mass unless its numbers arrive exactly, so it cannot run with "
                "--compress or the fault quantise. Leave that out, or use diffusion."
            )
        if setting.lossy and setting.network.changing:
            raise InputError(
                "push-sum cannot make up for lost messages on links that change by round. Leave "
                "out the faults, or use a fixed network."
            )
        if setting.network.one_way and not setting.network.changing:
            _warn_of_starved_agents(setting.network)
        return super().constants(setting) | {"repairs": setting.lossy}

    @staticmethod
    def start(me: Seat) -> None:
        me.value, me.mass = me.x, 1.0

    @staticmethod
    def send(me: Seat) -> None:
        step = me.step / slowing(me)
        me.value = me.value - step * guarded_gradient(me, step / me.mass)
        if not me.repairs:
            me.sent.value, me.sent.mass = me.value, me.mass
            return
        if me.mass >= LEAST_MASS:
            me.pushed_value, me.pushed_mass = me.pushed_value + me.value, me.pushed_mass + me.mass
            me.value, me.mass = me.own_weight * me.value, me.own_weight * me.mass
        me.sent.value, me.sent.mass = me.pushed_value, me.pushed_mass

    @staticmethod
    def combine(me: Seat) -> None:
        if me.repairs:
            for link in me.links:
                if link.arrived:
                    me.value = me.value + link.weight * (link.heard.value - link.value)
                    me.mass += link.weight * (link.heard.mass - link.mass)
                    link.value, link.mass = link.heard.value, link.heard.mass
        else:
            me.value, me.mass = me.mixed.value, me.mixed.mass
        me.x = me.project(me.value / me.mass)


def _warn_of_starved_agents(network: Network) -> None:
    shares, mass = network.mixing(), np.ones(network.agents)
    for _ in range(SETTLING):
        mass = shares @ mass
    if (least := mass.min()) < STARVED:
        warn(
            f"On this network push-sum leaves agent {network.names[int(mass.argmin())]} a mass of "
            f"{least:.2g}, and its step is divided by that. Use a smaller step, or add links that "
            "lead to it."
        )
