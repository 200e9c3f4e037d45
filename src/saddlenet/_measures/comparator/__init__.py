"""The best single model in hindsight, found by passes over the stream whose results add.

Squared loss needs only the rows' `moments`. Other losses of h·x take `newton` steps, each a small
`quadratic` problem, with their kinks rounded by `smoothing`. Any other objective, a wide stream,
and whatever those two cannot prove go to `descent`. Every solver ends with a `proof`, and a
comparator that has none is not `found`. Long-term constraints narrow X to its `feasible` part.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Domain
from saddlenet._losses import Loss, Objective, Squared
from saddlenet._measures.comparator import proof
from saddlenet._measures.comparator.moments import SquaredTotal, gather_moments
from saddlenet._measures.comparator.proof import Comparator as Comparator
from saddlenet._measures.comparator.quadratic import Averages, project, prox
from saddlenet._measures.comparator.rows import Pool, Rows
from saddlenet._streams.base import Stream

# The most features for which p × p matrices are formed.
DENSE_FEATURES = 2_000
SPARSE_FEATURES = 500

_NO_SAMPLES = "No sample was scored, so the best model in hindsight is just the starting point."
NOT_FOUND = "was not found"  # in each note that says why a regret is missing
_REMEDY = "Bound the model (--domain ball:radius=10), or add an L2 term to the loss (l2=0.01)."


def solve_comparator(
    stream: Stream,
    loss: Objective,
    domain: Domain,
    stop: int,
    *,
    agents: range | None = None,
    pool: Pool | None = None,
    averages: Callable[[int, int], Averages] | None = None,
    by_round: bool = False,
) -> Comparator:
    """The model in `domain` with the least total loss on rounds `stream.warmup` up to `stop`.

    Under MPI each rank gives its block of `agents`, and `pool` sums an array over the ranks.
    `averages` gives the long-term constraints of a span of rounds. `by_round` also solves each
    round by itself, up to the first whose minimiser is not found.
    """
    chunks = partial(stream.chunks, stream.warmup, stop, agents)
    best = _best_of(
        Rows(stream, loss, chunks, pool), domain, averages(0, stop) if averages else None
    )
    if not by_round:
        return best
    least, guess = np.zeros(stop), np.nan_to_num(best.model)
    for chunk in chunks():
        for t in range(chunk.first, chunk.stop):
            rows = Rows(stream, loss, [chunk.between(t, t + 1)].copy, pool)
            own = _best_of(rows, domain, averages(t, t + 1) if averages else None, guess)
            least[t] = own.total
            if not own.found:
                note = (
                    f"The minimiser of round {t + 1:,} {NOT_FOUND}: {own.failure}. So no dynamic "
                    f"regret is reported. {_REMEDY}"
                )
                return replace(best, by_round=least, notes=(*best.notes, note))
    return replace(best, by_round=least)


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
        return replace(free, notes=(*free.notes, note))
    note = "The comparator breaks a constraint a little, so each regret may be a little too high."
    price = abs(best.total - free.total) if free.found else 0.0
    gap = best.gap + 1e-8 * (abs(best.total) + price)  # the solver's own
    return replace(best, gap=gap, notes=best.notes if kept else (*best.notes, note))


def _solve(rows: Rows, domain: Domain, guess: Floats | None) -> Comparator:
    loss = rows.loss
    found: Comparator | None = None
    narrow = rows.columns <= (SPARSE_FEATURES if rows.sparse else DENSE_FEATURES)
    moments = gather_moments(rows) if narrow and isinstance(loss, Loss) else None
    if moments and moments.samples and type(loss) is Squared and not loss.l1:
        found = SquaredTotal(moments, rows.ridge).solve(domain, twins=guess is None)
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
        return Comparator(start, 0.0, 0.0, True, rows.totals, unique=False, notes=(_NO_SAMPLES,))
    if loss.l1 and not found.failure:
        found = _with_exact_zeros(found, rows, domain)
    return replace(found, samples=samples, notes=_notes_on(found, samples))


def _with_exact_zeros(found: Comparator, rows: Rows, domain: Domain) -> Comparator:
    """A step that stops short leaves crumbs where the L1 term has zeros."""
    crumbs = (rows.lasso > 0) & (np.abs(found.x) < 1e-5 * max(np.abs(found.x).max(), 1e-3))
    if not found.x[crumbs].any():
        return found
    x = np.where(crumbs, 0.0, prox(domain, found.x, crumbs * max(np.abs(found.x).max(), 1.0)))
    rise = float(rows.totals(x)[0]) - found.total
    if not rise <= found.gap or np.linalg.norm(project(domain, x) - x) > 1e-9:
        return found
    return replace(found, x=x, total=found.total + rise, gap=max(found.gap + rise, 0.0))


def _notes_on(found: Comparator, samples: int) -> tuple[str, ...]:
    if found.failure:
        remedy = f" {_REMEDY}" * (found.failure in (proof.STALLED, proof.UNBOUNDED))
        cause = f"The best fixed model {NOT_FOUND}: {found.failure}."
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
