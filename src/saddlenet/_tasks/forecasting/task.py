"""The task of forecasting: smoothers at each site, and a shared model for each horizon.

Its rows come as a `Chunk` with exactly one for each round and site. A target is the reading, or
NaN in a gap. The features are the outline's further columns, its known columns at that step, and
then its known columns at each horizon in turn.

`observe` screens the rows, moves each site's `Series`, and has the features make each `Horizon`'s
rows. `issue` lets each horizon mix its forecasts, and adds those that fell due to the `Scores`.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from saddlenet._base.limits import require_memory
from saddlenet._base.storage import Arrays, prefixed
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._data.screen import BEYOND, Screen, without_codes
from saddlenet._engine.intake import Intake
from saddlenet._engine.program import Program
from saddlenet._engine.threads import side_by_side
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.base import Batch, Channel, Played, Task
from saddlenet._tasks.forecasting import neighbours
from saddlenet._tasks.forecasting.calendar import DAY
from saddlenet._tasks.forecasting.features import Holidays, Origins, features_for, whole_seasons
from saddlenet._tasks.forecasting.horizon import Fitted, Horizon
from saddlenet._tasks.forecasting.outline import Outline
from saddlenet._tasks.forecasting.private_samples import PrivateSamples
from saddlenet._tasks.forecasting.regression import RIDGE, with_prior
from saddlenet._tasks.forecasting.scores import Scores, issued_width, said_names
from saddlenet._tasks.forecasting.series import Series
from saddlenet._tasks.forecasting.state import Ring

LEAST_SHARE = 2000  # forecasts in a batch, for threads to be worth starting
SHARED_RIDGE = 10.0  # samples in all, times h and the season: the finer the steps, the more alike
# Against 0.5 for `alone`, the first weights of a large network's model and of a site's correction
# of it. A private model has to earn its place.
SHARED, PRIVATE = (3.0, 0.15), (0.05,)


@dataclasses.dataclass(frozen=True)
class ForecastBatch(Batch):
    readings: Floats  # (rounds, sites), screened
    origins: Origins
    horizons: Sequence[Fitted]


class Forecasting(Task[ForecastBatch]):
    def __init__(
        self,
        outline: Outline,
        clock: Clock,
        program: Program,
        names: Sequence[str],
        *,
        relay: Program | None = None,
        intakes: Sequence[Intake] = (),
        private: PrivateSamples | None = None,
        threads: int = 1,
        beyond: float = BEYOND,
        network_size: int = 1,
        degrees: Sequence[int] = (),
    ) -> None:
        """`program` is each horizon's, `relay` carries readings, and `beyond` is the screen's.

        `degrees` are these sites'. One with no links forecasts as `alone` does.
        """
        self._outline, self._clock, self._threads = outline, clock, threads
        self._features, self._private = features_for(outline), private
        self._season, ahead, sites = outline.season, outline.ahead, len(names)
        self._require_memory(sites)
        columns = 1 + len(outline.features) + len(outline.known)
        self._screen = Screen(sites, columns, outline.bounds, beyond)
        self.scores, self.readings_taken = Scores.blank(outline, sites), np.zeros((sites, columns))
        self._series = Series(sites, ahead, outline.seasons, len(outline.known))
        self._values = Ring(sites, whole_seasons(max(ahead), self._season))
        self._read = Ring(sites, self._season, 2)  # each reading, and the latest at its step
        self._kept = {type(each).__name__.lower(): each.start(sites) for each in self._features}
        self._connected = np.array(degrees or [1] * sites).clip(max=1).astype(float)
        links = PRIVATE if private else np.multiply(SHARED, network_size / (network_size + 8.0))
        limits = outline.limits(names)
        self._horizons = [Horizon(outline, limits, h, tuple(links)) for h in ahead]
        self._latest = np.full((sites, len(ahead), len(outline.columns)), np.nan)
        self._begun = np.zeros(sites, np.bool_)
        self._ridge = min(SHARED_RIDGE * max(self._season, 4) / network_size, RIDGE)
        self._said = [Ring(sites, h, len(said_names(outline))) for h in ahead]
        programs = private.programs(program) if private else [program] * len(ahead)
        each = zip(ahead, programs, intakes or [Intake()] * len(ahead), strict=True)
        self.channels = [
            *(Channel(f"ahead{h}", program, intake) for h, program, intake in each),
            *([Channel("relay", relay, compressible=False)] if relay else []),
        ]

    def _require_memory(self, sites: int) -> None:
        outline, p = self._outline, self._outline.width
        numbers = sum(h * (p + 40) + 2 * p * p + 400 for h in outline.ahead)
        numbers += sum(feature.memory for feature in self._features) + 12 * self._season
        require_memory(
            8 * sites * numbers * (1 + 3 * outline.share_readings),
            f"Forecasting {sites:,} sites",
            "Give fewer or nearer horizons, or shorter seasons.",
        )

    def observe(self, rows: Chunk) -> ForecastBatch:
        outline, first, shape = self._outline, rows.first, (rows.rounds, rows.agents)
        present, coming = np.split(rows.features, [self.readings_taken.shape[1] - 1], axis=1)
        owners = np.tile(np.arange(rows.agents), rows.rounds)
        values = self._screen.clean(np.column_stack([rows.targets, present]), owners)
        values = values.reshape(*shape, -1)
        self.readings_taken += (~np.isnan(values)).sum(axis=0)
        if outline.known:
            bounds = outline.bounds[-len(outline.known) :]
            coming = without_codes(coming.reshape(-1, len(outline.known)), bounds)
        coming = coming.reshape(*shape, len(outline.ahead), len(outline.known))

        readings, skipped = values[..., 0].copy(), np.zeros(rows.rounds)
        if outline.holidays and outline.step_seconds == DAY:
            skipped = Holidays.count(outline, self._clock, first, rows.stop)
        further, known = values[..., 1:].copy(), values[..., 1 + len(outline.features) :].copy()
        summary = self._series.follow(readings, skipped, known, self._workers(rows))
        origins = Origins(first, self._clock, summary.now, summary.season_means, further)
        for feature in self._features:
            feature.take(origins)

        @np.errstate(all="ignore")
        def observe(k: int) -> Fitted:
            given = summary.ahead[k], coming[:, :, k], self._features, self._values
            return self._horizons[k].observe(origins, *given)

        horizons = side_by_side(observe, range(len(self._horizons)), self._workers(rows))
        for feature in self._features:
            feature.keep(origins)
        self._values.keep(first, summary.now["value"])
        told = [neighbours.tellings(first, summary.now)] if outline.share_readings else []
        samples = [*self._shared_samples(rows, horizons), *told]
        return ForecastBatch(rows, samples, readings, origins, horizons)

    def _shared_samples(self, rows: Chunk, horizons: Sequence[Fitted]) -> list[Chunk]:
        if self._private:  # the screen's verdicts depend on the past, so it must not choose these
            readings = without_codes(rows.targets[:, None], self._outline.bounds[:1])
            return self._private.take(rows.first, readings.reshape(rows.rounds, rows.agents))

        def samples(k: int) -> Chunk:
            chunk = horizons[k].fits.samples(rows.first, self._outline.dimension)
            ridge = self._ridge * self._outline.ahead[k]
            return chunk if self._begun.any() else with_prior(chunk, ridge)

        chunks = side_by_side(samples, range(len(horizons)), self._workers(rows))
        self._begun[:] = True
        return chunks

    def issue(self, batch: ForecastBatch, played: Sequence[Played]) -> Floats:
        """(rows, horizons, numbers), which `Issued.of` names."""
        outline, first, readings = self._outline, batch.rows.first, batch.readings
        heard = _after(played[-1]) if outline.share_readings else None
        latest = batch.origins.now["read"]
        read = np.stack([readings, latest], axis=2)
        changes = readings - self._read.back(first, read, self._season)[..., 0]
        issued = np.empty((*readings.shape, len(outline.ahead), issued_width(outline)))

        @np.errstate(all="ignore")
        def issue(k: int) -> None:
            horizon, fitted, models = self._horizons[k], batch.horizons[k], _after(played[k])
            if self._private:
                linked = [self._private.predict(k, models) - fitted.target.ahead["shift"]]
            else:
                linked = horizon.from_model(fitted, models)
            said = horizon.issue(batch.origins, fitted, readings, linked, heard, self._connected)
            seasonal = self._read.back(first, read, -horizon.h % self._season)[..., 1]
            said |= {
                "persistence": latest,
                "seasonal": np.where(np.isnan(seasonal), latest, seasonal),
            }
            made = np.stack([said[name] for name in said_names(outline)], axis=2)
            due = self._said[k].delay(first, made)
            self.scores.add(k, first, due, readings, changes)
            made = made[..., : len(outline.columns)]
            np.concatenate([made, due, readings[..., None]], axis=2, out=issued[:, :, k])
            self._latest[:, k] = made[-1]

        side_by_side(issue, range(len(self._horizons)), self._workers(batch.rows))
        self._read.keep(first, read)
        return issued.reshape(-1, *issued.shape[2:])

    def _workers(self, rows: Chunk) -> int:
        return self._threads if len(rows.targets) >= LEAST_SHARE else 1

    @property
    def wild(self) -> Floats:
        """(sites, columns): how many values the screen set aside."""
        return self._screen.counts

    def latest(self) -> Floats:
        """(sites, horizons, the outline's columns): what was said in the last round."""
        return self._latest.copy()

    def snapshot(self) -> Arrays:
        arrays = {"taken": self.readings_taken, "totals": self.scores.totals, "begun": self._begun}
        arrays |= {"values": self._values.kept, "read": self._read.kept, "latest": self._latest}
        arrays |= {f"said{k}": ring.kept for k, ring in enumerate(self._said)}
        parts = self._kept | {"screen": self._screen.snapshot(), "series": self._series.snapshot()}
        parts |= {f"ahead{each.h}": each.snapshot() for each in self._horizons}
        parts |= {"private": self._private.snapshot()} if self._private else {}
        for name, part in parts.items():
            arrays |= prefixed(name, part)
        return arrays


def _after(played: Played) -> Floats:
    """The models once each round is over."""
    return np.concatenate([played.before[1:], played.last[None]])
