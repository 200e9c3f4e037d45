"""A result as one JSON object."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlenet._measures.held_out import HeldOut
from saddlenet._session.result import Result

VERSION = 1
LISTED_SITES = 10_000  # past this, per-site entries stay in the run's arrays
_SUMS = ("sums", "clipped_sums")


def summarise(result: Result) -> dict[str, Any]:
    problem, program = result._problem, result._problem.program
    about = problem.stream.description
    sites = result.sites if len(result.sites) <= LISTED_SITES else ()
    summary: dict[str, Any] = {
        "version": VERSION,
        "status": result.status,
        "agents": problem.network.agents,
        "rounds": result.rounds,
        "rows_used": result._samples,
        "rows_skipped": sum(about.skipped.values()),
        "skipped": dict(about.skipped),
        "filled": dict(about.filled),
        "warmup": problem.stream.warmup,
        "horizon": problem.horizon,
        "seed": problem.seed,
        "algorithm": result.algorithm,
        "constants": dict(program.constants),
        "loss": program.loss.spec,
        "domain": program.domain.spec,
        "constraints": problem.constraints.specs if problem.constraints else [],
        "faults": problem.faults.spec if problem.faults else None,
        "compress": problem.compress.spec if problem.compress else None,
        "personal": problem.personal,
        "privacy": result._intake,
        "network": problem.network.facts(),
        "messages": {
            "sent": result.messages_sent,
            "lost": result.messages_lost,
            "bytes": result.bytes_sent,
        },
        "central_bytes": result.central_bytes,
        "accuracy": result.accuracy,
        **({"test": _test(result.test, sites)} if result.test else {}),
        "notes": list(result.notes),
        **dict.fromkeys(("regret", "mean_loss", "comparator", "relative_variation", "models")),
        "sites": about.site_rows() if sites else {},
    }
    if not sites:
        summary["notes"].append(
            f"Past {LISTED_SITES:,} sites, none is listed here. A run's models.npz has them all."
        )
    if result.status != "diverged":
        named = result._models._named
        summary["models"] = {site: named(x) for site, x in zip(sites, result.models, strict=False)}
        if result._measures:
            _add_measures(summary, result, sites)
    plain: dict[str, Any] = jsonable(summary)
    return plain


def _add_measures(summary: dict[str, Any], result: Result, sites: Any) -> None:
    regret, best = result.regret, result._measured.comparator
    summary["regret"] = vars(regret) | {"local": dict(zip(sites, regret.local, strict=False))}
    if not result._measured.has_regret:
        summary["regret"] = None
    if broken := result._measured.violation:
        by_site = {name: dict(zip(sites, getattr(broken, name), strict=False)) for name in _SUMS}
        summary["violation"] = vars(broken) | by_site
    summary["mean_loss"] = _present(result.mean_loss)
    if best.found:
        summary["comparator"] = result._models._named(best.x) | {
            "gap": result.comparator_gap,
            "gap_is_bound": best.certified,
            "exists": best.exists,
            "unique": best.unique,
        }
    variation = result.relative_variation()
    honest = variation[result._measured.honest]
    summary["relative_variation"] = {"mean": honest.mean(), "largest": honest.max()}
    losses = _present(result.site_losses)
    for agent, site in enumerate(sites):
        summary["sites"].setdefault(site, {}).update(
            rows_scored=losses["samples"][agent],
            mean_loss={name: losses[name][agent] for name in losses if name != "samples"},
            relative_variation=variation[agent],
        )


def _test(test: HeldOut, sites: Sequence[str]) -> dict[str, Any]:
    values = _present(test)
    by_site = values.keys() & {"site_loss", "site_accuracy"}
    return values | {name: dict(zip(sites, values[name], strict=False)) for name in by_site}


def _present(losses: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(losses).items() if value is not None}


def jsonable(value: Any) -> Any:
    """Plain Python values, with None for what is not finite: JSON has no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
