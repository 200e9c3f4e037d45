"""The predictors behind `--personal`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import prefixed
from saddlenet._base.types import Floats, Ints
from saddlenet._engine.engine import Engine
from saddlenet._engine.predictor import Predictor, products
from saddlenet._engine.program import Program
from saddlenet._engine.team import Team
from saddlenet._engine.wiring import Wiring
from saddlenet._kernels.compiler.cache import compiled
from saddlenet._kernels.seat.evaluate import with_loss
from saddlenet._losses import Loss, Squared
from saddlenet._personal import advice as kernels
from saddlenet._personal.advice import DRIFTS, LEVELS, PREDICTORS, SHARED
from saddlenet._personal.filters import FILTERS, blank_filters
from saddlenet._personal.mixing import EXTRAS, FINAL, LONE, RECORD, blank_record
from saddlenet._streams.chunk import Chunk

FULL_UP_TO = 48  # features; wider filters keep a diagonal covariance


class Mixes(Predictor):
    """Each site's mix as it stands. It predicts, and learns no more."""

    def __init__(self, arrays: Mapping[str, Any], classifies: bool) -> None:
        """`arrays` are from `Personal.frozen`, and each has a row for each site."""
        self.arrays, self._classifies = dict(arrays), classifies
        self._loss: Loss = Squared()  # any will do, where no row is judged

    def predict(self, features: Any, agents: Ints, models: Floats) -> Floats:
        groups = np.arange(len(agents) + 1), np.array(agents, np.int64)
        with np.errstate(all="ignore"):
            lone, shared = (products(features, x, agents) for x in (self.arrays["lone"], models))
            return self._mixed(features, groups, lone, shared, np.zeros(0))

    def _mixed(
        self, features: Any, groups: tuple[Ints, Ints], lone: Floats, shared: Floats, y: Floats
    ) -> Floats:
        advice = np.zeros((len(lone), PREDICTORS + EXTRAS))
        advice[:, LONE], advice[:, SHARED] = lone, shared
        filters, record = (tuple(self.arrays[n] for n in names) for names in (FILTERS, RECORD))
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
        self._kept = {
            **blank_filters(count, p, len(DRIFTS), diagonal),
            **blank_record(count, np.array([np.arange(PREDICTORS) < SHARED, np.ones(PREDICTORS)])),
            "levels": np.zeros((count, 2, len(LEVELS) if program.intercept else 0)),
        }
        super().__init__(self._kept | {"lone": self._lone.block.models}, program.loss.classifies)
        self._loss = program.loss

    def follow(self, chunk: Chunk, plays: Floats) -> Floats:
        self._lone.rounds = chunk.first
        lone_plays: Any = self._lone.learn(chunk, record=True)
        groups = chunk.starts.astype(np.int64), np.tile(np.arange(chunk.agents), chunk.rounds)
        with np.errstate(all="ignore"):
            lone, shared = (Predictor.follow(self, chunk, x) for x in (lone_plays, plays))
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


def _compressed(features: Any) -> Any:
    from scipy.sparse import csr_array

    rows = csr_array(features)
    return rows.data.astype(float), rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
