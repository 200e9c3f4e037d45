"""The best single model in hindsight, found by passes over the stream whose results add.

Squared loss needs only the rows' `moments`. Other losses of h·x take `newton` steps, each a small
`quadratic` problem, with their kinks rounded by `smoothing`. Any other objective, a wide stream,
and whatever those two cannot prove go to `descent`. Every solver ends with a `proof`, and a
comparator that has none is not `found`. Long-term constraints narrow X to its `feasible` part.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Domain
from saddlenet._losses import Loss, Objective, Squared
from saddlenet._measures.comparator import proof
from saddlenet._measures.comparator.moments import SquaredTotal, gather_moments
from saddlenet._measures.comparator.proof import Solution
from saddlenet._measures.comparator.quadratic import Averages, project, prox
from saddlenet._measures.comparator.rows import Pool, Rows
from saddlenet._streams.base import Stream

# The most features for which p × p matrices are formed.
DENSE_FEATURES = 2_000
SPARSE_FEATURES = 500

_NO_SAMPLES = "No sample was scored, so the best model in hindsight is just the starting point."
_NOT_FOUND = "was not found"
_REMEDY = "Bound the model (--domain ball:radius=10), or add an L2 term to the loss (l2=0.01)."


@dataclass(frozen=True)
class Comparator:
    """x*, which minimises the total loss F of the scored samples over the domain."""

    x: Floats  # the best point reached, where it was not found
    total: float  # F(x)
    gap: float  # F(x) − min F is at most this, up to rounding
    samples: int
    unique: bool  # False where another minimiser was found, or none exists
    exists: bool
    notes: tuple[str, ...]
    certified: bool  # False: `gap` rests on a residual, and holds around x only
    # Each model's total loss: (K, p) to (K,). Under MPI every rank must call it alike.
    totals: Callable[[Floats], Floats] = field(repr=False, compare=False)
    failure: str = ""  # why it was not found
    by_round: Floats | None = field(default=None, repr=False)  # each round's own least total

    @property
    def found(self) -> bool:
        return not self.failure

    @property
    def failures(self) -> list[str]:
        """The notes that say why a regret is missing."""
        return [note for note in self.notes if _NOT_FOUND in note]

    @property
    def model(self) -> Floats:
        """What users are shown: x, or NaN where it was not found."""
        return self.x if self.found else np.full(len(self.x), np.nan)


def solve_comparator(
    stream: Stream,
    loss: Objective,
    domain: Domain,
    stop: int,
    *,
    agents: range | None = None,
    pool: Pool | None = None,
    averages: Averages | None = None,
) -> Comparator:
    """The model in `domain` with the least total loss on rounds `stream.warmup` up to `stop`.

    Under MPI each rank gives its block of `agents`, and `pool` sums an array over the ranks.
    `averages` are those of long-term constraints, which the model then keeps.
    """
    chunks = partial(stream.chunks, stream.warmup, stop, agents)
    return _best_of(Rows(stream, loss, chunks, pool), domain, averages)


def with_each_rounds_least(
    best: Comparator,
    stream: Stream,
    loss: Objective,
    domain: Domain,
    stop: int,
    *,
    agents: range | None,
    pool: Pool | None,
    averages: Callable[[int, int], Averages] | None,
) -> Comparator:
    """With `by_round`, which is NaN from the first round whose minimiser is not found."""
    least, guess = np.zeros(stop), best.x if best.found else np.zeros(len(best.x))
    for chunk in stream.chunks(stream.warmup, stop, agents):
        for t in range(chunk.first, chunk.stop):
            rows = Rows(stream, loss, [chunk.between(t, t + 1)].copy, pool)
            own = _best_of(rows, domain, averages(t, t + 1) if averages else None, guess)
            least[t] = own.total
            if not own.found:
                least[t:] = np.nan
                note = (
                    f"The minimiser of round {t + 1:,} {_NOT_FOUND}: {own.failure}. So no dynamic "
                    f"regret is reported. {_REMEDY}"
                )
                return dataclasses.replace(best, by_round=least, notes=(*best.notes, note))
    return dataclasses.replace(best, by_round=least)


def _best_of(
    rows: Rows, domain: Domain, averages: Averages | None, guess: Floats | None = None
) -> Comparator:
    """A `guess` says that the total alone is wanted, and quickly."""
    free = _solve(rows, domain, guess)
    if averages is None:
        return free
    from saddlenet._measures.comparator.feasible import INFEASIBLE, Feasible, NoFeasiblePoint

    feasible = Feasible(domain, averages)
    try:
        if free.found and feasible.contains(free.x):
            return free
        best = _solve(rows, feasible, guess)
        kept = feasible.contains(best.x) or not best.found
    except NoFeasiblePoint:  # a run that stopped early has other averages than the whole
        note = f"{INFEASIBLE} over the rounds played, so the comparator ignores them."
        return dataclasses.replace(free, notes=(*free.notes, note))
    note = "The comparator breaks a constraint a little, so each regret may be a little too high."
    price = abs(best.total - free.total) if free.found else 0.0
    gap = best.gap + 1e-8 * (abs(best.total) + price)  # the solver's own
    return dataclasses.replace(best, gap=gap, notes=best.notes if kept else (*best.notes, note))


def _solve(rows: Rows, domain: Domain, guess: Floats | None) -> Comparator:
    loss, totals = rows.loss, rows.totals
    found: Solution | None = None
    narrow = rows.columns <= (SPARSE_FEATURES if rows.sparse else DENSE_FEATURES)
    moments = gather_moments(rows) if narrow and isinstance(loss, Loss) else None
    if moments and moments.samples and type(loss) is Squared and not loss.l1:
        squares = SquaredTotal(moments, rows.ridge)
        found, totals = squares.solve(domain, twins=guess is None), squares.totals
    elif moments and moments.samples and isinstance(loss, Loss):
        from saddlenet._measures.comparator.newton import Newton

        found = Newton(rows, loss, domain, moments).solve(twins=guess is None)
    samples = moments.samples if moments else 0
    if found is None or found.failure == proof.STALLED:
        from saddlenet._measures.comparator.descent import Descent

        descent = Descent(rows, domain)
        samples = descent.samples
        found = descent.solve(found.x if found else guess) if samples else None
    if found is None:
        start = project(domain, np.zeros(rows.dimension))
        return Comparator(start, 0.0, 0.0, 0, False, True, (_NO_SAMPLES,), True, totals)
    if loss.l1 and not found.failure:
        found = _with_exact_zeros(found, rows, domain)
    x, total, gap, certified, unique, exists, failure = found
    notes = _notes_on(found, samples)
    return Comparator(
        x, total, float(gap), samples, unique, exists, notes, certified, totals, failure
    )


def _with_exact_zeros(found: Solution, rows: Rows, domain: Domain) -> Solution:
    """A step that stops short leaves crumbs where the L1 term has zeros."""
    crumbs = (rows.lasso > 0) & (np.abs(found.x) < 1e-5 * max(np.abs(found.x).max(), 1e-3))
    if not found.x[crumbs].any():
        return found
    x = np.where(crumbs, 0.0, prox(domain, found.x, crumbs * max(np.abs(found.x).max(), 1.0)))
    rise = float(rows.totals(x)[0]) - found.total
    if not rise <= found.gap or np.linalg.norm(project(domain, x) - x) > 1e-9:
        return found
    return found._replace(x=x, total=found.total + rise, gap=max(found.gap + rise, 0.0))


def _notes_on(found: Solution, samples: int) -> tuple[str, ...]:
    if found.failure:
        remedy = f" {_REMEDY}" * (found.failure in (proof.STALLED, proof.UNBOUNDED))
        cause = f"The best fixed model {_NOT_FOUND}: {found.failure}."
        return (f"{cause} So no regret is reported against it.{remedy}",)
    notes = []
    if not found.exists:
        notes.append(
            "No minimiser exists: the classes are separable, wholly or in part, so a larger model "
            f"always fits better. The comparator is a point within its gap of the least. {_REMEDY}"
        )
    elif not found.unique:
        notes.append(
            "The best model in hindsight, x*, is not unique: others have the same total loss, as "
            "when a feature is constant or repeats others. Regret is not affected, but single "
            "coefficients mean little. An L2 term in the loss (l2=0.001) picks one."
        )
    if found.gap > 1e-4 * abs(found.total) + 1e-9 * samples:
        notes.append(
            f"The comparator's total loss may be up to {found.gap:.2g} above the least, so each "
            "regret may be too low by as much."
        )
    return tuple(notes)
