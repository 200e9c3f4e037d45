"""Brings the default's version 1 constants and memory to today's, with what it had learned."""

import numpy as np

from saddlenet._algorithms.adaptive_saddle_point import AdaptiveSaddlePoint, graph_constants
from saddlenet._algorithms.base import Constants
from saddlenet._base.storage import Arrays, under
from saddlenet._base.types import Ints

_GROUPS = ("state.", "link_state.", "inbox.", "link_inbox.")
_KEPT = ("x", "model", "clock", "linear", "rate", "mass")


def upgraded_constants(old: Constants, loss: str, agents: int) -> Constants:
    """Those of another algorithm come back as they are."""
    if not {"prior", "penalty", "in_l1_ball"} <= old.keys():
        return dict(old)
    degree, slowness = 12.0 / old["prior"] - 1.0, 2.0 * old["penalty"]
    flags = {"sparing": False, "coupled": old["full"], "expanded": loss.split(":")[0] != "squared"}
    kept = {name: value for name, value in old.items() if name != "prior"}
    return kept | flags | {"news": 0.0, "stride": 1.0} | graph_constants(agents, degree, slowness)


def is_version_1(arrays: Arrays, prefix: str) -> bool:
    return all(f"{prefix}state.{name}" in arrays for name in ("spread", "elapsed", "diagonal"))


def upgrade_memory(arrays: Arrays, prefix: str, owners: Ints) -> Arrays:
    """Changes an engine's arrays in place. `owners` has the agent that each link belongs to.

    Returns what each agent would now send, in the order of a message's fields.
    """
    groups = tuple(prefix + group for group in _GROUPS)
    taken = {k.removeprefix(prefix): arrays.pop(k) for k in list(arrays) if k.startswith(groups)}
    old, links = under("state", taken), under("link_state", taken)
    heard = len(taken["inbox.model"])  # none over ideal links
    state = {name: old[name] for name in old if name in _KEPT or name.startswith("wall_")}
    rounds, full = np.maximum(old["elapsed"], 1.0), "hessian" in old
    model, mass, p = old["model"], old["mass"], old["model"].shape[1]
    state |= {
        "pull": old["rate"],
        "error": old["error"],
        "peak": old["second"].max(axis=1, keepdims=True),
        "noise": mass * (old["error"] / np.maximum(old["rate"], 1e-100)) ** 2,
        "since": np.where(old["elapsed"] > 0, np.maximum(old["clock"] - rounds, 0.0) + 1.0, 0.0),
        "centre": model,
        "least": old["second"] / np.maximum(mass, 1e-100),
        "prior": mass / rounds * np.ones(p),
        "fresh": np.zeros_like(mass),
    }
    told = {name: values[owners] for name, values in state.items()} | {"model": links["anchor"]}
    if full:
        # Version 1 gossiped only a diagonal and an outer product, so add the agent's own matrix.
        own, trend, upper = old["hessian"].reshape(-1, p, p), old["trend"], np.triu_indices(p)
        gram = 0.5 * (own + trend[:, :, None] * trend[:, None] + old["spread"][:, None] * np.eye(p))
        state |= {"hessian": own[:, *upper], "gram": gram[:, *upper]}
        state["moment"] = np.einsum("ijk,ik->ij", gram, model)
        told["moment"] = np.einsum("ijk,ik->ij", gram[owners], links["anchor"])
    else:
        state |= {"hessian": old["diagonal"], "gram": old["second"]}
    told["gram"] = state["gram"][owners]
    fields = [name for name in AdaptiveSaddlePoint.message if name in state]
    new = {f"state.{name}": values for name, values in state.items()}
    new |= {f"link_state.{name}": links[name] for name in ("price", "trust")}
    new |= {f"inbox.{name}": told[name][:heard] for name in fields}
    new["link_inbox.price"] = -links["price"][:heard]
    arrays |= {prefix + name: values for name, values in new.items()}
    return {name: state[name] for name in fields}
