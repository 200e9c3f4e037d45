"""What two sites must agree on before they listen to each other, or a site and its checkpoint."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping

from saddlenet._base.errors import listed
from saddlenet._base.specs import Component
from saddlenet._base.storage import Header
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Schema
from saddlenet._engine.program import Program
from saddlenet._live.config import Config
from saddlenet._live.transport.wire import printable

_SPELLED_OUT = 200  # characters of a term; a longer one travels as a digest


def shared_terms(config: Config, program: Program) -> Header:
    """By the names that a refusal gives them, the most telling first."""
    terms: Header = {"privacy budget": config.privacy[0].spec if config.privacy else None}
    if config.columns:
        schema = Schema.from_json(config.columns)
        columns = (schema.target, *schema.features)
        terms |= {
            "target": schema.target.name,
            "columns": [feature.title for feature in schema.features] or str(schema.indices),
            "classes": _short(
                schema.classes and (schema.classes.negative, schema.classes.positive)
            ),
            "categories": _short([c.categories for c in columns if c.categories is not None]),
            "scales": _short([(column.mean, column.scale) for column in columns]),
        }
    clock, plan = config.clock, program.blueprint
    return terms | {
        "public units": _short([m.to_json() for m in config.privacy]) if config.privacy else None,
        "algorithm": _spelled(program.algorithm),
        "loss": _spelled(program.loss),
        "domain": _spelled(program.domain),
        "dimension": program.dimension,
        "forecasts": config.forecast and _short(dataclasses.asdict(config.forecast)),
        "compression": config.method.compress or None,
        "clock": _short(clock_terms(clock)),
        "constants": _short(config.method.constants),
        "message fields": _short([plan.message.shapes, plan.link_message.shapes]),
    }


def clock_terms(clock: Clock) -> list[object]:
    """What says when each round is. Closed times are on the wall clock of a zone."""
    closing = [list(clock.open), clock.timezone] if clock.open else []
    return [clock.start, clock.every, clock.binned, *closing]


def link_terms(sender: str, receiver: str) -> Header:
    return {"sender's id": sender, "receiver's id": receiver}


def difference(
    ours: Mapping[str, object], theirs: Mapping[str, object], we: str, they: str
) -> str | None:
    for name, own in ours.items():
        if (other := theirs.get(name)) == own:
            continue
        if isinstance(own, list) and isinstance(other, list):
            only = [
                f"only {who} has {listed(extra, 8)}"
                for who, has, lacks in ((we, own, other), (they, other, own))
                if (extra := [item for item in has if item not in lacks])
            ]
            detail = ", and ".join(only) or "they are in another order"
        else:
            detail = f"{we} has {own!s:.200}, and {they} has {other!s:.200}"
        return printable(f"{we} and {they} differ in the {name}: {detail}.")
    return None


def _spelled(part: Component) -> str:
    """Its spec without the path of a user's file, which may differ between machines."""
    options = part.spec.rpartition(":")[2]
    return _digested(f"{part.name}:{options}" if "=" in options else part.name)


def _short(value: object) -> str:
    return _digested(json.dumps(value, sort_keys=True, ensure_ascii=False))


def _digested(text: str) -> str:
    if len(text) <= _SPELLED_OUT:
        return text
    return f"{text[:60]}... (SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:16]})"
