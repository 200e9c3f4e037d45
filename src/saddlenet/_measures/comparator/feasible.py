"""The part of X that keeps the constraints, known by planes that cut off what does not."""

from dataclasses import field

import clarabel
import numpy as np
from scipy import sparse

from saddlenet._base.errors import InputError
from saddlenet._base.types import Floats
from saddlenet._domains import Ball, Box, Domain, Simplex
from saddlenet._measures.comparator.quadratic import Averages, SelfSolving, project

MOST_FEATURES = 500
INFEASIBLE = "No model in X keeps all the constraints"
TOLERANCE = 1e-9  # how far outside a point may lie, as a share of 1 + ‖x‖
_MOST_SOLVES = 1500


class NoFeasiblePoint(Exception):
    """No point of X keeps all the constraints."""


class Feasible(SelfSolving):
    """A convex constraint's tangents lie under it, so cuts never lose a feasible point."""

    within: Domain
    averages: Averages
    cuts: list[Floats] = field(default_factory=list)  # a unit normal n, and b: n·x ≤ b

    def broken_at(self, x: Floats) -> list[Floats]:
        """Cuts that x fails, the deepest first."""
        values, normals = self.averages(x)
        outside = x - project(self.within, x)
        values, normals = np.append(values, outside @ outside), np.vstack([normals, outside])
        lengths = np.linalg.norm(normals, axis=1)
        if not np.isfinite(values + lengths).all() or (values[lengths == 0] > 0).any():
            raise NoFeasiblePoint
        depths = np.divide(values, lengths, out=np.zeros(len(values)), where=lengths > 0)
        depths, rows = np.unique(depths, return_index=True)  # agents often share a constraint
        rows = rows[depths > TOLERANCE * (1.0 + np.linalg.norm(x))][::-1][: len(x) + 1]
        return [np.append(normals[k], normals[k] @ x - values[k]) / lengths[k] for k in rows]

    def contains(self, x: Floats) -> bool:
        return not self.broken_at(x)

    def project(self, v: Floats) -> Floats:
        return v if self.contains(v) else self.prox(v, np.zeros(len(v)))

    def prox(self, v: Floats, thresholds: Floats) -> Floats:
        return v + self._cut_until_kept(np.eye(len(v)), np.zeros(len(v)), v, thresholds)[0]

    def best_step(self, a: Floats, b: Floats, x: Floats, lasso: Floats) -> tuple[Floats, bool]:
        try:
            return self._cut_until_kept(a, b, x, lasso)
        except NoFeasiblePoint:  # x is one, so rounding has misled the solver
            return np.zeros(len(x)), False

    def _cut_until_kept(
        self, a: Floats, b: Floats, x: Floats, lasso: Floats
    ) -> tuple[Floats, bool]:
        for _ in range(_MOST_SOLVES):
            step, exact = self._solve(a, b, x, lasso)
            end = np.append(x + step, -1.0)
            if not (broken := self.broken_at(x + step)):
                return step, exact
            if self.cuts and np.max(np.dot(self.cuts, end)) > 0.5 * broken[0] @ end:
                break  # the solver's own error is as large as what is left to cut
            if len(self.cuts) > 100 + 10 * len(x):  # keep the nearest
                self.cuts.sort(key=lambda cut: -cut @ end)
                del self.cuts[50 + 5 * len(x) :]
            self.cuts.extend(broken)
        return step, False

    def _solve(self, a: Floats, b: Floats, x: Floats, lasso: Floats) -> tuple[Floats, bool]:
        """The least ½‖r‖² − bᵀa d + lassoᵀs, with r = a d and s ≥ |x + d|.

        With r as variables of their own, the conditioning of a is not squared.
        """
        p, pull = len(x), b @ a
        size = float(np.linalg.norm(pull) + np.linalg.norm(lasso)) or float(np.abs(a).max()) ** 2
        cuts = np.reshape(self.cuts, (-1, p + 1))
        # Each block says that limits − rows @ (x + d) lies in its cone.
        blocks = [(cuts[:, :-1], cuts[:, -1], clarabel.NonnegativeConeT), *_cones(self.within, p)]
        chosen = np.eye(p)[lasso > 0]
        blocks.append((np.vstack([chosen, -chosen]), np.zeros(2 * len(chosen)), blocks[0][2]))
        rows, limits = (np.concatenate([block[k] for block in blocks]) for k in (0, 1))
        room = limits - rows @ x
        far = max(1.0, -room[: len(cuts)].min(initial=0.0))  # the step is solved in these units
        residuals = -sparse.eye_array(len(b))
        sizes = np.zeros((len(rows), len(chosen)))
        sizes[len(rows) - 2 * len(chosen) :] = -np.tile(np.eye(len(chosen)), (2, 1))
        matrix = [[sparse.coo_array(a / size**0.5), residuals, None], [rows, None, sizes]]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
        found = clarabel.DefaultSolver(
            sparse.csc_matrix(
                sparse.diags_array(np.repeat([0.0, 1.0, 0.0], [p, len(b), len(chosen)]))
            ),
            np.concatenate([-pull, np.zeros(len(b)), lasso[lasso > 0]]) / size / far,
            sparse.bmat(matrix, "csc"),
            np.concatenate([np.zeros(len(b)), room / far]),
            [clarabel.ZeroConeT(len(b)), *(cone(len(each)) for _, each, cone in blocks)],
            settings,
        ).solve()
        if str(found.status).endswith("PrimalInfeasible"):
            raise NoFeasiblePoint
        return far * np.array(found.x[:p]), str(found.status).endswith("Solved")


def require_feasible(domain: Domain, averages: Averages, dimension: int) -> None:
    if dimension > MOST_FEATURES:
        raise InputError(
            f"A model has {dimension:,} entries, past the limit of {MOST_FEATURES} for a "
            "constrained comparator. Skip the measures, with --no-regret or regret=False."
        )
    try:
        Feasible(domain, averages).project(np.zeros(dimension))
    except NoFeasiblePoint:
        raise InputError(
            f"{INFEASIBLE}, even on average. One model must serve every agent, so loosen them, "
            "or widen the domain."
        ) from None


def _cones(domain: Domain, p: int) -> list[tuple[Floats, Floats, type]]:
    """The domains that can be said exactly. Any other is cut, by its projection."""
    one = np.eye(p)
    if type(domain) is Ball:
        limits = np.append(domain.radius, np.zeros(p))
        return [(np.vstack([np.zeros(p), one]), limits, clarabel.SecondOrderConeT)]
    if type(domain) is Box:
        limits = np.append(np.zeros(p) + domain.upper, np.zeros(p) - domain.lower)
        finite = np.isfinite(limits)
        return [(np.vstack([one, -one])[finite], limits[finite], clarabel.NonnegativeConeT)]
    if type(domain) is Simplex:
        whole = np.ones((1, p)), np.array([domain.total]), clarabel.ZeroConeT
        return [whole, (-one, np.zeros(p), clarabel.NonnegativeConeT)]
    return []
