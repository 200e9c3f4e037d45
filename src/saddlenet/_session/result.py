"""What a run returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from saddlenet._base.errors import InputError, listed
from saddlenet._base.types import Floats
from saddlenet._engine.links import central_traffic
from saddlenet._engine.predictor import Predictor
from saddlenet._networks import Network
from saddlenet._session.diagnosis import poor_run_notes, why_diverged, why_wrecked
from saddlenet._session.models import Models
from saddlenet._session.problem import Problem

if TYPE_CHECKING:
    from saddlenet._measures.held_out import HeldOut
    from saddlenet._measures.regret import Curves, MeanLoss, Measures, Regret, SiteLosses
    from saddlenet._measures.scorer import Violation


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What `run` returns: the agents' models, and how near they came to the best single one.

    Model arrays are in the units that the agents learn in, which for a table are scaled units.
    `to_dict` gives them in the table's own.

    Attributes:
        status: "ok", "diverged", or "stopped" where the command ended a run early.
        rounds: how many were played.
        models: (N, p), each agent's model after the last round.
        messages_sent, messages_lost, bytes_sent: the traffic over all links.
        accuracy: for classes, the share of its own scored samples that an agent predicted right.
        plays: (rounds, N, p), every model played, if the run had `keep_plays=True`.
        test: if the run had a test set, the last models' mean `loss` and `accuracy` on it. It also
            has `site_loss` and `site_accuracy`; `comparator_loss` and `comparator_accuracy`; and
            `loss_curve` and `accuracy_curve`, at some `rounds`, with the `bytes_sent` by then.

    Example:
        >>> result = sn.run(sn.Stream.scenario("sensors", agents=20), "grid", "damped-saddle-point")
        >>> result
        <Result ok: damped-saddle-point, 20 agents, 1000 rounds, networked regret 1...>
        >>> round(result.mean_loss.comparator, 1)  # the noise's variance
        0.1
    """

    status: Literal["ok", "stopped", "diverged"]
    rounds: int
    models: Floats  # (N, p), after the last round
    messages_sent: int
    messages_lost: int
    bytes_sent: int
    accuracy: float | None  # of each agent on its own scored samples, for a loss that classifies
    plays: Floats | None  # (rounds, N, p), with keep_plays=True
    test: "HeldOut | None" = field(default=None, kw_only=True)
    _problem: Problem = field(kw_only=True)
    _measures: "Measures | None" = field(kw_only=True)
    _samples: int = field(kw_only=True)
    _predictor: Predictor = field(default_factory=Predictor, kw_only=True)
    _intake: dict[str, Any] | None = field(default=None, kw_only=True)
    # Whether the personal predictions went on past a shared model that diverged.
    _wrecked: bool = field(default=False, kw_only=True)

    def __repr__(self) -> str:
        regret = f", networked regret {self.regret.networked:.6g}" if self._measures else ""
        size = f"{len(self.models)} agents, {self.rounds} rounds"
        return f"<Result {self.status}: {self.algorithm}, {size}{regret}>"

    @property
    def algorithm(self) -> str:
        """The algorithm's spec string."""
        return self._problem.program.algorithm.spec

    @property
    def network(self) -> Network:
        """The `Network` that the run used."""
        return self._problem.network

    @property
    def sites(self) -> Sequence[str]:
        """The agents' names, in the order of `models`."""
        return self.network.names

    @property
    def central_bytes(self) -> int:
        """What a central learner would need, to take in every row and send out every model."""
        agents, dimension = self.models.shape
        columns = self._problem.program.columns
        return int(central_traffic(self._samples, self.rounds * agents, dimension, columns).bytes)

    @property
    def _measured(self) -> "Measures":
        if self._measures is None:
            raise InputError("This run skipped the measures. Run it without regret=False.")
        return self._measures

    @property
    def comparator(self) -> Floats:
        """x*, the best single model in hindsight. NaN where it was not found: `notes` say why."""
        return self._measured.comparator.model

    @property
    def comparator_gap(self) -> float:
        """How far x*'s total loss may be above the least. Infinite where it was not found."""
        return self._measured.comparator_gap

    @property
    def regret(self) -> "Regret":
        """Total loss above the comparator's, or NaN where that was not found.

        `networked` is the mean of `local`, each agent's plays judged on everyone's samples.
        `uncoordinated` judges each on its own, and `coordinated` judges the mean of the plays.
        `dynamic` is against the `path`, or against a moving truth where the stream knows one.
        """
        return self._measured.regret

    @property
    def violation(self) -> "Violation":
        """How far the plays broke the constraints, added over agents and constraints.

        `long_term` adds each max(0, Σ_t c), and `clipped` each Σ_t max(0, c). `sums` and
        `clipped_sums` give Σ_t c and Σ_t max(0, c) by agent and constraint.
        """
        if (found := self._measured.violation) is None:
            raise InputError("This run has no constraints. Give some, with constraints=.")
        return found

    @property
    def mean_loss(self) -> "MeanLoss":
        """Loss for each scored sample: `networked`, `own`, `personal` and the `comparator`'s."""
        return self._measured.mean_loss

    @property
    def site_losses(self) -> "SiteLosses":
        """The mean losses of each agent, with `final`, its last model's on all samples."""
        return self._measured.site_losses

    @property
    def curves(self) -> "Curves":
        """The regrets and `disagreement` so far, at each of up to 2,000 `rounds`."""
        return self._measured.curves

    def relative_variation(self, averaged: bool = False) -> Floats:
        """Σ_k ‖x_j − x_k‖ / (N ‖x*‖) for each agent j: of the last plays, or time averages."""
        return self._measured.relative_variation(averaged)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the numbers should know, in sentences."""
        if self.status == "diverged" or self._wrecked or self._cut_off or not self._measures:
            return self._remarks
        return (*self._remarks, *poor_run_notes(self._problem, self._measures))

    @property
    def _cut_off(self) -> bool:
        return 0 < self.messages_sent == self.messages_lost

    @property
    def _remarks(self) -> tuple[str, ...]:
        """The notes that a comparison repeats. Its own table shows who did badly."""
        if self.status == "diverged":
            return (why_diverged(self._problem, self.rounds),)
        notes = list(self._measures.comparator.notes) if self._measures else []
        faults = self._problem.faults
        if self._cut_off:
            notes.append("Every message was lost, so each agent learned alone.")
        if self._wrecked:
            notes.append(why_wrecked(self._problem))
        if self._problem.constraints and not self._problem.program.constraints:
            notes.append(
                f"{self._problem.program.algorithm.name} ignores the constraints, which the "
                "comparator keeps, so its regret can be negative. Read it beside its violation."
            )
        if faults and faults.liars:
            notes.append(
                "The measures cover the honest sites and their rows, and leave out those that lie: "
                f"{listed(faults.liars.split('/'))}."
            )
        if self._measures and self.regret.standard_error and self._measures.comparator.found:
            judged = np.count_nonzero(~np.isnan(self.regret.local))
            notes.append(
                f"Networked regret is estimated from {judged} of the agents, with a standard "
                f"error of {self.regret.standard_error:.3g}."
            )
        return (*notes, *(self._intake["notes"] if self._intake else ()))

    @property
    def _models(self) -> Models:
        about, loss = self._problem.stream.description, self._problem.program.loss
        reading = about.schema, about.options
        columns = self._problem.program.columns
        return Models(self.sites, self.models, *reading, loss.classifies, self._predictor, columns)

    def predict(
        self, rows: Any, site: str | int | None = None, probabilities: bool = False, **reading: Any
    ) -> Any:
        """A site's last model, or its personal mix, on new rows: as predictions or as labels.

        Args:
            rows: after a run on a table, a file or a frame, matched by column name. Otherwise
                an array: (..., p) for one site, or (N, [q,] p) for all.
            site: a name or a number. By default each row uses its own site's model.
            probabilities: give each class's, along a last axis, in place of the likeliest class.
            reading: options that replace the run's for reading a file, such as `encoding`.
        """
        return self._models.predict(rows, site, probabilities, **reading)

    def to_dict(self) -> dict[str, Any]:
        """What `saddlenet run --json` prints."""
        from saddlenet._session.summary import summarise

        return summarise(self)
