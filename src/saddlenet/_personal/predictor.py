"""The predictors behind `--personal`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.engine import Engine
from saddlenet._engine.predictor import Predictor, products
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._engine.wiring import Wiring
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.seat.evaluate import with_loss
from saddlenet._losses import Objective, Squared
from saddlenet._personal import advice as kernels
from saddlenet._personal.advice import DRIFTS, LEVELS, PREDICTORS, SHARED
from saddlenet._personal.filters import Filters
from saddlenet._personal.mixing import EXTRAS, FINAL, LONE, TrackRecord
from saddlenet._streams.chunk import Chunk

FULL_UP_TO = 48  # features; wider filters keep a diagonal covariance
FIRST_ROWS = 32  # by which a site scales raw columns
STEADY_SCALE = 0.01  # of a column's value, where those rows all have the same
FAR_FROM_ZERO = 10.0  # deviations, beyond which a column is centred
FREE_INTERCEPT = 0.03  # its scale, which widens its prior


class Mixes(Predictor):
    """Each site's mix as it stands. It predicts, and learns no more."""

    def __init__(self, arrays: Mapping[str, Any], classifies: bool) -> None:
        """`arrays` are from `Personal.frozen`, and each has a row for each site."""
        self.arrays, self._classifies = dict(arrays), classifies
        self._loss: Objective = Squared()  # any will do, where no row is judged

    def predict(self, features: Any, agents: Ints, models: Floats) -> Floats:
        groups = np.arange(len(agents) + 1), np.array(agents, np.int64)
        with np.errstate(all="ignore"):
            own, levels = self._in_own_units(features, agents)
            lone = products(own, self.arrays["lone"], agents)
            shared = products(features, models, agents) - levels
            return levels + self._mixed(own, groups, lone, shared, np.zeros(0))

    def _in_own_units(self, features: Any, agents: Ints) -> tuple[Any, Floats | float]:
        """The rows as their sites' own models take them, and what those take off the targets."""
        if "centres" not in self.arrays:
            return features, 0.0
        centres = self.arrays["centres"][agents]
        return (features - centres[:, :-1]) / self.arrays["scales"][agents], centres[:, -1]

    def _mixed(
        self, features: Any, groups: tuple[Ints, Ints], lone: Floats, shared: Floats, y: Floats
    ) -> Floats:
        advice = np.zeros((len(lone), PREDICTORS + EXTRAS))
        advice[:, LONE], advice[:, SHARED] = lone, shared
        filters = Filters(*(self.arrays[name] for name in Filters._fields))
        record = tuple(self.arrays[name] for name in TrackRecord._fields)
        if isinstance(features, np.ndarray) and features.shape[1] <= FULL_UP_TO:
            follow, rows = compiled(kernels.follow_dense), np.array(features, np.float64, order="C")
        else:
            follow, rows = compiled(kernels.follow_sparse), _compressed(features)
        follow(filters, self.arrays["levels"], groups, rows, y, self._classifies, advice)
        mix = with_loss(kernels.mix, self._loss, kernels.MIX_ARGUMENTS)
        mix(record, groups, y, self._classifies, advice)
        return advice[:, FINAL].copy()


class Personal(Mixes):
    """Each site's mix of the shared model, its filters, and a lone copy of its own program.

    The lone copy hears nobody. So whatever the algorithm, the mix can fall back on what the site
    would have had without links. A round's rows are all predicted before any is learned.
    """

    learns = True

    def __init__(self, program: Program, agents: range, start: Floats | None = None) -> None:
        count, p = len(agents), program.dimension
        diagonal = program.sparse or p > FULL_UP_TO
        numbers = len(DRIFTS) * p * (3 if diagonal else p + 2)
        require_memory(8 * count * numbers, f"--personal on {count:,} sites with {p:,} features")
        none = np.zeros(0, np.int32)
        unlinked = np.zeros(count + 1, np.int64), none, np.zeros(0), np.ones(count), none, none
        wiring = Wiring(*unlinked, first_agent=agents.start)
        self._lone = Engine(program, wiring, start=start, threads=1)
        self._lone.pooled = False  # even a central learner's copy has only the site's own rows
        first_weights = np.array([np.arange(PREDICTORS) < SHARED, np.ones(PREDICTORS)])
        self._kept: Arrays = {
            **Filters.blank(count, p, len(DRIFTS), diagonal)._asdict(),
            **TrackRecord.blank(count, first_weights)._asdict(),
            "levels": np.zeros((count, 2, len(LEVELS) if program.intercept else 0)),
        }
        super().__init__(self._kept | {"lone": self._lone.block.models}, program.loss.classifies)
        self._loss = program.loss

    def follow(self, chunk: Chunk, plays: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._learn(chunk, Predictor().follow(chunk, plays))

    def _learn(self, chunk: Chunk, shared: Floats) -> Floats:
        self._lone.rounds = chunk.first
        lone_plays: Any = self._lone.learn(chunk, record=True)
        groups = chunk.starts.astype(np.int64), np.tile(np.arange(chunk.agents), chunk.rounds)
        lone = Predictor().follow(chunk, lone_plays)
        return self._mixed(chunk.features, groups, lone, shared, chunk.targets.astype(float))

    def snapshot(self) -> dict[str, Any]:
        lone = {k: v for k, v in self._lone.arrays().items() if k.startswith("state.")}
        return self._kept | prefixed("lone", lone)

    def frozen(self) -> dict[str, Any]:
        """A copy of what predicting needs, for `Mixes`. The covariances are left empty."""
        needed = self.arrays | {"spreads": self.arrays["spreads"][:, :0]}
        return {name: np.array(array, order="C") for name, array in needed.items()}

    def gathered(self, team: Team) -> Mixes:
        """The whole team's mixes as they stand."""
        return Mixes({k: team.gather(v) for k, v in self.frozen().items()}, self._classifies)


class ScalingPersonal(Personal):
    """For a table whose columns come unscaled. Each site scales them by its own first rows.

    Whenever their number doubles, it takes their means and deviations anew, and learns them again
    from the start. They stay at the site.
    """

    def __init__(self, program: Program, agents: range) -> None:
        super().__init__(program, agents)
        count, p = len(agents), program.dimension
        units: Arrays = {"centres": np.zeros((count, p + 1)), "scales": np.ones((count, p))}
        self.arrays |= units
        self._first = np.zeros((count, FIRST_ROWS, p + 2))  # h, y and the shared prediction
        self._count = np.zeros(count, np.int64)
        self._fresh = [(a, a[0].copy()) for a in (*self._kept.values(), self._lone.block.state)]
        self._kept.update(units, first=self._first, count=self._count)

    def _learn(self, chunk: Chunk, shared: Floats) -> Floats:
        made, start = [np.zeros(0)], chunk.first
        busy = np.diff(chunk.starts).reshape(-1, chunk.agents) > 0
        while start < chunk.stop:
            young = busy[start - chunk.first :, self._count < FIRST_ROWS].any(axis=1)
            stop = start + 1 + int(young.argmax()) if young.any() else chunk.stop
            part, start = chunk.between(start, stop), stop
            sites = part.owners() % part.agents
            said, shared = np.split(shared, [len(sites)])
            own, levels = self._in_own_units(part.features, sites)
            scaled = dataclasses.replace(part, features=own, targets=part.targets - levels)
            made.append(levels + super()._learn(scaled, said - levels))
            for site in np.unique(sites[self._count[sites] < FIRST_ROWS]):
                mine = sites == site
                rows = part.features[mine], part.targets[mine], said[mine]
                self._remember(site, np.column_stack(rows))
        return np.concatenate(made)

    def _remember(self, site: int, rows: Floats) -> None:
        before = int(self._count[site])
        self._count[site] = count = min(before + len(rows), FIRST_ROWS)
        self._first[site, before:count] = rows[: count - before]
        if count.bit_length() == before.bit_length():
            return
        rows = np.concatenate([self._first[site, :before], rows])
        h, y, shared = rows[:, :-2], rows[:, -2], rows[:, -1]
        means, deviations = h.mean(axis=0), h.std(axis=0)
        counted = np.isin(h, (0.0, 1.0)).all(axis=0)  # as a category or the intercept is
        scales = np.where(deviations > 1e-9 * abs(means), deviations, STEADY_SCALE * abs(means))
        scales[counted], centred = 1.0, ~counted
        if not self._classifies:
            # Slopes that drift turn about zero, as those of amounts do, if the intercept is free.
            scales[-1], centred = FREE_INTERCEPT, centred & (abs(means) > FAR_FROM_ZERO * scales)
        self.arrays["centres"][site] = *(means * centred), 0.0 if self._classifies else y.mean()
        self.arrays["scales"][site] = scales
        for array, fresh in self._fresh:
            array[site] = fresh
        sites = np.full(len(y), site)
        own, levels = self._in_own_units(h, sites)
        groups = np.arange(len(y) + 1), sites
        self._mixed(own, groups, np.zeros(len(y)), shared - levels, y - levels)


def _compressed(features: Any) -> Any:
    from scipy.sparse import csr_array

    rows = csr_array(features)
    return rows.data.astype(float), rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
