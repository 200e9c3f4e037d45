"""Any objective, and wide streams: methods that need only the total's value and gradient.

`Descent` runs quasi-Newton or accelerated proximal steps, which settle a smooth total, and whose
last tangent then proves it. At a kink no single tangent is level. A `Bundle` of tangents then
leads to the minimiser, and a blend of them proves it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from saddlenet._base.types import Floats
from saddlenet._domains import Box, Domain, Reals
from saddlenet._losses import Logistic, Loss, Softmax
from saddlenet._measures.comparator import proof
from saddlenet._measures.comparator.proof import Comparator, Floor, Tangent
from saddlenet._measures.comparator.quadratic import project, prox
from saddlenet._measures.comparator.rows import Blocks, Rows, gradients_at, total_at
from saddlenet._measures.comparator.smoothing import least_value, smoothing_for

_TOLERANCE = 1e-8  # of the total loss
_WORK = 4e9  # numbers touched over all passes, some ten seconds
_FIRST_PASSES = 40  # enough for an easy total, and to see one that has no least
_BUNDLE_UP_TO = 2_000  # entries of a model
_LONG = 100  # entries, from which the bundle is slow, and a loss of h·x is better rounded
_MOST_TANGENTS = 200

Total = Callable[[Floats], Tangent]


class Descent:
    def __init__(self, rows: Rows, domain: Domain) -> None:
        self.rows, self.loss, self.domain = rows, rows.loss, domain
        counts, columns = np.zeros(3), np.zeros((3, rows.columns))
        for h, y in rows:
            counts += len(y), h.size, float(y @ y)
            columns += (h * h).sum(axis=0), np.abs(y) @ abs(h), y @ h
        (samples, stored, targets), (self.squares, sizes, signed) = rows.pooled(counts, columns)
        self.samples, self.blocks = int(samples), Blocks(rows.__iter__, 1.5 * stored + samples)
        self.smoothing = smoothing_for(self.loss) if isinstance(self.loss, Loss) else None
        self.unit = math.sqrt(targets / samples) if targets and self.smoothing else 1.0
        self.ridge, self.lasso = self.samples * rows.ridge, self.samples * rows.lasso
        self.one_sided = (sizes > 0) & (np.abs(signed) == sizes)  # it only ever meets one class
        work = stored * rows.dimension / rows.columns + 20 * samples + 60 * rows.dimension
        self.passes = int(np.clip(_WORK / work, 300, 5000))
        self.floor = Floor().raised(least_value(self.loss))
        self.best = Tangent(project(domain, np.zeros(rows.dimension)), math.inf, self.ridge)
        self.least = self.first = math.inf
        self.convex, self.long = True, rows.dimension > _LONG
        self.recent = deque[Tangent](maxlen=_MOST_TANGENTS * (rows.dimension <= _BUNDLE_UP_TO))

    @np.errstate(all="ignore")  # a loss may be infinite on a part of X
    def solve(self, guess: Floats | None = None) -> Comparator:
        ones = np.ones(self.rows.dimension)
        guesses = [] if guess is None else [project(self.domain, guess)]
        for start in [self.best.x, ones / len(ones), ones, -ones, *guesses]:
            if self.tangent(project(self.domain, start)).height < math.inf:
                break
        else:
            return Comparator.lost(self.best.x, self.rows.totals, proof.NOT_FINITE)
        self.start, self.first = self.best.x, self.least
        self.scales = self._scales()
        for x in guesses:
            self.tangent(x)
        for width, descend in self._stages():
            before, origin = self.least, self.best.x
            x = descend(partial(self.tangent, width=width), x if width else self.best.x)
            self.tangent(x)
            self._prove_at(x if width else self.best.x, width)
            stalled = before - self.least <= 1e-14 * self.size and not width
            if self._is_within(proof.TIGHT if stalled else _TOLERANCE) or not self.convex:
                break
            if not self._is_within(proof.ACCEPTED) and self._keeps_falling(origin):
                return Comparator.lost(self.best.x, self.rows.totals, proof.UNBOUNDED)
        enough = (proof.ACCEPTED / 2 if self.smoothing else 1e-4) if self.long else proof.TIGHT
        if self.recent and not self._is_within(enough):
            self._close_in(enough if self.long else 10 * _TOLERANCE)
        return self._solution()

    @property
    def size(self) -> float:
        return proof.size_of(self.least, self.first, self.samples, 1e-6)

    def _is_within(self, share: float) -> bool:
        return self.least - self.floor.nearby <= share * self.size

    def _scales(self) -> Floats:
        """How much each entry of x matters: its column's length, or that of its gradients."""
        x, squares = self.best.x, np.zeros(self.rows.dimension)
        if isinstance(self.loss, Loss | Softmax):
            return np.sqrt(np.resize(self.squares, len(x)) + 4.0 * self.ridge)
        for h, y in self.blocks:
            for each in gradients_at(self.loss, x, h, y):
                squares += np.einsum("sk,sk->k", each, each)
        (squares,) = self.rows.pooled(squares)
        felt = (squares > 0) & (squares < math.inf)
        return np.sqrt(np.where(felt, squares, np.median(squares[felt]) if felt.any() else 1.0))

    def _stages(self) -> Iterator[tuple[float, Callable[[Total, Floats], Floats]]]:
        """The width over which to round the kinks, and the method."""
        kinked = self.long and self.smoothing is not None and self.smoothing.narrowest > 0
        widths = [0.0, *(self.unit * 0.2 ** np.arange(8 * kinked)), 0.0, 0.0, 0.0]
        scales = np.where(self.scales, self.scales, 1.0)
        for stage, width in enumerate(widths):
            passes = self.passes // (len(widths) - 1) if stage else _FIRST_PASSES
            if type(self.domain) not in (Reals, Box) or stage == len(widths) - 1:
                yield width, partial(self._accelerated, passes=passes)
            else:  # the gradients' lengths can mislead, so such scales come second
                plain = stage < 2 and not isinstance(self.loss, Loss | Softmax)
                yield (
                    width,
                    partial(self._quasi_newton, passes=passes, scales=scales ** (not plain)),
                )

    def tangent(self, x: Floats, width: float = 0.0, under: bool = False) -> Tangent:
        """At a point of X. With a width, it is the rounded total's, unless it must lie `under`."""
        total, gradient = 0.0, np.zeros(len(x))
        for h, y in self.blocks:
            if self.smoothing is None:
                value, slope = total_at(self.loss, x, h, y)
            else:
                values, slopes = self.smoothing.tangents(h @ x, y, width, under)
                value, slope = values.sum(), slopes @ h
            total, gradient = total + value, gradient + slope
        total, gradient = self.rows.pooled(total, gradient)
        found = Tangent(x, float(total + 0.5 * self.ridge @ x**2), gradient + self.ridge * x)
        if not math.isfinite(found.height + found.slope.sum()):
            return Tangent(x, math.inf, np.zeros(len(x)))
        if not width:
            self._remember(found)
        return found

    def _remember(self, new: Tangent) -> None:
        if self.least < math.inf:
            for one, other in ((new, self.best), (self.best, new)):
                move = other.x - one.x
                sizes = abs(one.height) + abs(other.height) + np.abs(one.slope) @ np.abs(move)
                above = one.height + one.slope @ move - other.height
                self.convex &= not above > proof.TIGHT * (sizes + self.size)
        self.recent.append(new)
        if (total := self._with_lasso(new)) <= self.least:
            self.best, self.least = new, total
        if self.least < self.floor.nearby - _TOLERANCE * self.size:  # it lay farther away
            self.floor = Floor(self.floor.everywhere, self.floor.everywhere)

    def _with_lasso(self, tangent: Tangent) -> float:
        return tangent.height + float(self.lasso @ np.abs(tangent.x))

    def _descent(self, slope: Floats) -> float:
        """Where the scales are a guess, a residual must be small both with them and without."""
        x, root = self.best.x, math.sqrt(self.samples)
        if isinstance(self.loss, Loss | Softmax):
            return proof.descent_within(x, self.scales, self.unit * root)(slope)
        moved = float(np.linalg.norm(x - self.start)) or float(not x.any())
        plain = proof.descent_within(x, np.ones(len(x)), moved)
        return max(plain(slope), proof.descent_within(x, self.scales, self.size / root)(slope))

    def _prove(self, tangent: Tangent) -> None:
        found = proof.floor_under(tangent, self.domain, self.ridge, self.lasso, self._descent)
        self.floor = self.floor.raised(*found)

    def _prove_at(self, x: Floats, width: float) -> None:
        tangent = self.tangent(x, width, under=True) if width else self.best
        self._prove(tangent)
        if not (self.smoothing and self.loss.l2 and self.rows.intercept and tangent.slope[-1]):
            return
        # L2 leaves the intercept free, so blend two tangents into one that is level along it.
        for shift in -np.sign(tangent.slope[-1]) * 10.0 ** np.arange(-8, 3):
            other = self.tangent(
                project(self.domain, np.append(x[:-1], x[-1] + shift)), width, True
            )
            if other.slope[-1] * tangent.slope[-1] <= 0 and other.height < math.inf:
                share = tangent.slope[-1] / (tangent.slope[-1] - other.slope[-1])
                _, height, slope = self._blend([tangent, other], np.array([1.0 - share, share]), x)
                return self._prove(Tangent(x, height, np.append(slope[:-1], 0.0)))

    def _blend(self, tangents: list[Tangent], shares: Floats, x: Floats) -> Tangent:
        """Their weighted mean, as a tangent at x."""
        points, heights, slopes = map(np.array, zip(*tangents, strict=True))
        bends = self.ridge * (x - points)
        heights = heights + np.einsum("kp,kp->k", slopes + 0.5 * bends, x - points)
        return Tangent(x, float(shares @ heights), shares @ (slopes + bends))

    def _quasi_newton(self, total: Total, x: Floats, passes: int, scales: Floats) -> Floats:
        """L-BFGS. Under an L1 term, x is the difference of two vectors that are at least 0."""
        from scipy.optimize import Bounds, minimize

        box = self.domain if isinstance(self.domain, Box) else Box(-math.inf, math.inf)
        signs = np.array([[1.0], [-1.0]]) if self.loss.l1 else np.ones((1, 1))
        ends = np.sort([signs * scales * box.lower, signs * scales * box.upper], axis=0)
        parts, limits = signs * scales * x, np.maximum(ends, 0.0) if self.loss.l1 else ends
        size, wall = (
            self.size,
            self.least + 1e3 * (abs(self.first) + self.size),
        )  # its search cannot take infinity

        def model(v: Floats) -> Floats:
            return project(box, signs[:, 0] @ v.reshape(parts.shape) / scales)

        def scaled(v: Floats) -> tuple[float, Floats]:
            _, height, slope = total(model(v))
            value = height + np.sum(v.reshape(parts.shape) @ (self.lasso / scales))
            gradient = (signs * slope + self.lasso) / scales
            return (value if value < math.inf else wall) / size, gradient.ravel() / size

        bounds = Bounds(*limits.reshape(2, -1)) if np.isfinite(limits).any() else None
        options = {"maxfun": passes, "maxiter": passes, "ftol": 1e-15, "gtol": 0.0}
        start = np.clip(parts, *limits).ravel()
        found = minimize(scaled, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return model(found.x)

    def _accelerated(self, total: Total, x: Floats, passes: int) -> Floats:
        """Proximal gradient steps with momentum, which restarts when the total rises."""
        here = ahead = total(x)
        run, length = 0, float(np.linalg.norm(here.slope))
        stride = (float(np.linalg.norm(x)) or 1.0) / (length or 1.0)
        for _ in range(passes // 2 * (here.height < math.inf)):
            new = total(prox(self.domain, ahead.x - stride * ahead.slope, stride * self.lasso))
            move = new.x - ahead.x
            promised = ahead.height + ahead.slope @ move + 0.5 * move @ move / stride
            if not new.height <= promised + 1e-15 * abs(ahead.height):
                stride *= 0.3
            elif self._with_lasso(new) < self._with_lasso(here):
                run, stride = run + 1, 1.2 * stride
                further = new.x + (run - 1) / (run + 2) * (new.x - here.x)
                here, ahead = new, total(project(self.domain, further)) if run > 1 else new
                if ahead.height == math.inf:
                    ahead, run = here, 0
            elif run:
                ahead, run = here, 0
            else:
                break
        return here.x

    def _close_in(self, share: float) -> None:
        """A level method: go to the nearest point that may be lower than the best by `depth`."""
        scales = np.where(self.scales, self.scales, 1.0)
        bundle, depth = Bundle(scales, self.lasso), 0.5 * proof.ACCEPTED * self.size
        for tangent in (*self.recent, self.best):
            bundle.add(tangent)
        for count in range(min(self.passes, 300 + 60 * len(scales), 250_000 // len(scales))):
            x, before = self.best.x, self.least
            depth = min(depth, 0.5 * (self.least - self.floor.nearby))
            if self._is_within(share) or depth < 1e-10 * self.size or not self.convex:
                return
            move, tangents, shares = bundle.nearest(x, self.least - depth)
            radius = float(np.linalg.norm(scales * x)) + self.size / math.sqrt(self.samples)
            far = not np.linalg.norm(scales * move) < 10.0 * proof.NEARBY * radius
            if tangents and (far or count % 10 == 0):
                self._prove(self._blend(tangents, shares, x))
            inside = x if far else project(self.domain, x + move)
            if far or (new := self.tangent(inside)).height == math.inf:
                depth *= 0.25
                continue
            bundle.add(new)
            bundle.keep_out(x + move, inside)
            depth *= 2.0 if before - self.least > 0.5 * depth else 1.0

    def _keeps_falling(self, origin: Floats) -> bool:
        """Whether it does so on the line from there, a trillion times as far as it has come."""
        move, least = self.best.x - origin, self.least
        if self.domain.reach(len(move)) < math.inf or self.domain.minimises_linear:
            return False
        for stretch in 10.0 ** np.arange(1, 13):
            total = self._with_lasso(self.tangent(project(self.domain, origin + stretch * move)))
            if not total < least - _TOLERANCE * self.size:
                return False
            least = total
        return True

    def _solution(self) -> Comparator:
        x, least = self.best.x, self.least
        if not self.convex:
            return Comparator.lost(x, self.rows.totals, proof.NOT_CONVEX)
        found = Comparator.above(
            self.floor, x, least, proof.size_of(least, self.first, self.samples), self.rows.totals
        )
        if found.failure or type(self.domain) is not Reals:
            return found
        free = self.ridge + self.lasso == 0
        # Each sample on the wrong side costs log 2 or more.
        separable = type(self.loss) in (Logistic, Softmax) and free.all() and least < math.log(2)
        separable |= type(self.loss) is Logistic and (self.one_sided & free).any()
        idle = bool(self.smoothing) and (free.sum() > self.samples or not self.scales[free].all())
        return replace(found, unique=not (separable or idle), exists=not separable)


class Bundle:
    """Tangents of the total, and planes that bound X. Each is `offset + slope·x ≤ limit`."""

    def __init__(self, scales: Floats, lasso: Floats) -> None:
        self.scales, self.lasso = scales, lasso
        self.planes: list[Floats] = []  # the slope, and then the offset
        self.sources: list[Tangent | None] = []  # None bounds X, with limit 0 and not the level

    def add(self, tangent: Tangent) -> None:
        x, height, slope = tangent
        self.planes.append(np.append(slope + self.lasso * np.sign(x), height - slope @ x))
        self.sources.append(tangent)

    def keep_out(self, outside: Floats, nearest: Floats) -> None:
        normal = outside - nearest
        if np.linalg.norm(normal) > 1e-12 * np.linalg.norm(outside):
            self.planes.append(np.append(normal, -normal @ nearest))
            self.sources.append(None)

    def nearest(self, x: Floats, level: float) -> tuple[Floats, list[Tangent], Floats]:
        """The shortest move that keeps all the planes, and the blend of tangents that demands it.

        Its dual is a least squares problem in weights of at least 0 (Lawson and Hanson).
        """
        from scipy.optimize import nnls

        planes, tangent = np.array(self.planes), np.array([s is not None for s in self.sources])
        normals = planes[:, :-1] / self.scales
        lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
        excess = (planes @ np.append(x, 1.0) - level * tangent) / lengths
        matrix = np.vstack([normals.T / lengths, excess / excess.max()])
        try:
            weights = nnls(matrix, np.append(np.zeros(len(x)), 1.0), maxiter=20 * len(excess))[0]
        except (RuntimeError, ValueError):
            return np.full(len(x), np.inf), [], np.zeros(0)
        pull, shares = matrix[:-1] @ weights, (weights / lengths)[tangent & (weights > 0)]
        used = [s for s, weight in zip(self.sources, weights, strict=True) if s and weight > 0]
        spare = len(weights) - min(_MOST_TANGENTS, 30 + 4 * len(x))
        for idlest in np.sort(np.argsort(weights, kind="stable")[: max(spare, 0)])[::-1]:
            del self.planes[idlest], self.sources[idlest]
        return -pull * (weights @ excess) / (pull @ pull) / self.scales, used, shares / shares.sum()
