"""Domains, by name."""

from saddlenet._base.specs import parse
from saddlenet._domains.base import Domain
from saddlenet._domains.standard import Ball, Box, L1Ball, NuclearBall, Reals, Simplex

__all__ = [
    "DOMAINS",
    "Ball",
    "Box",
    "Domain",
    "L1Ball",
    "NuclearBall",
    "Reals",
    "Simplex",
    "as_domain",
]

DOMAINS: dict[str, type[Domain]] = {
    kind.name: kind for kind in (Reals, Ball, Box, Simplex, L1Ball, NuclearBall)
}


def as_domain(spec: str | Domain | None) -> Domain:
    return parse("reals" if spec is None else spec, Domain, DOMAINS)
