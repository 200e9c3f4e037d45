"""`saddlenet.compare`, and the `Comparison` that it returns.

A sweep gives settings, each setting becomes a `Case`, and a case gives a row for each algorithm.
"""

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from saddlenet._algorithms import Algorithm, as_algorithm
from saddlenet._base.errors import InputError, SaddlenetWarning, require_count, unknown, warn
from saddlenet._base.storage import claim_folder
from saddlenet._domains import Domain
from saddlenet._engine.faults import Faults
from saddlenet._experiments import sweeps, tables
from saddlenet._experiments.case import Case, Procedure
from saddlenet._experiments.criteria import Estimate, as_criteria
from saddlenet._experiments.standings import Entry, Standings, growth
from saddlenet._experiments.trials import Runner, Streams, Supply
from saddlenet._experiments.tuning import Tune, as_grid
from saddlenet._losses import Objective, as_loss
from saddlenet._privacy import require_budget
from saddlenet._privacy.public import in_public_units
from saddlenet._streams.base import Stream

LATEX = "summary.tex"


class Comparison(Standings):
    """What `compare` returns. Print it for a table, or `save` it for figures and a report.

    A mean over trials comes as a pair `(mean, margin)`, whose `band` is the 95% Student interval.

    Attributes:
        rows: one for each setting and algorithm, in the order given. A row has `algorithm`,
            `spec`, `setting`, `status`, `trials`, `regret`, `measure(name)` and
            `minus(other, measure)`. A tuned row also has `search.chosen` and `search.tried`.
        notes: what a reader of the numbers should know.
        settings: those that all rows share.

    Example:
        >>> sweep = {"rounds": [1000, 4000]}
        >>> found = sn.compare("sensors", "cycle", ["daol:step=0.03"], agents=10, sweep=sweep)
        >>> round(found.row("daol:step=0.03", rounds=1000).regret.mean)
        1046
        >>> round(found.slope("daol:step=0.03").mean, 2)
        0.12
    """

    def row(self, algorithm: str, **setting: object) -> Entry:
        """The row with this label, at these values of the sweep."""
        if algorithm not in (labels := {row.algorithm: None for row in self.rows}):
            raise unknown("algorithm in this comparison named", algorithm, labels)
        found = [
            row
            for row in self.rows
            if row.algorithm == algorithm and setting.items() <= row.setting.items()
        ]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} rows of {algorithm} match {setting}. Name one setting, as in "
                f"{self.rows[0].setting}."
            )
        return found[0]

    def slope(self, algorithm: str, measure: str | None = None, **setting: object) -> Estimate:
        """The fitted slope of log measure on log T, in a sweep over `rounds`. √T has 0.5.

        It is NaN unless the measure's mean is above 0 at every T.
        """
        if not self._grows:
            raise InputError("A slope needs several lengths. Give sweep={'rounds': [1000, 4000]}.")
        rows = [self.row(algorithm, **setting | {"rounds": t}) for t in self._factors["rounds"]]
        return growth(rows, as_criteria([measure])[0] if measure else self._criteria[0])

    def __repr__(self) -> str:
        return tables.as_text(self)

    def to_latex(self) -> str:
        """The printed tables as LaTeX, with the best in bold. They need the booktabs package."""
        return tables.as_latex(self)

    def to_dict(self) -> dict[str, Any]:
        """What `saddlenet compare --json` prints. Its `summary` and `trials` are tidy records."""
        return tables.as_json(self)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> list[str]:
        """Write the tables, the figures and report.html, and return their names."""
        from saddlenet._experiments.report import write_comparison_report

        claim_folder(path := Path(folder), force)
        (path / LATEX).write_text(self.to_latex(), encoding="utf-8")
        return [*tables.write_tables(self, path), LATEX, *write_comparison_report(self, path)]


Algorithms = Sequence[str | Algorithm] | Mapping[str, str | Algorithm]
Progress = Callable[[int], AbstractContextManager[Callable[[int], None] | None]]
DEFAULT_ALGORITHMS = ("adaptive-saddle-point", "damped-saddle-point", "alone", "central")


def private_algorithms(loss: str | Objective | None) -> tuple[str, ...]:
    """The default ones with privacy. Those of least squares take no other loss."""
    if as_loss(loss or "squared").name != "squared":
        return "adaptive-saddle-point", "alone"
    return "adaptive-saddle-point", "gossiped-least-squares", "alone", "central-rls"


def compare(
    streams: Streams,
    graph: object = "cycle",
    algorithms: Algorithms = DEFAULT_ALGORITHMS,
    loss: str | Objective | None = None,
    domain: str | Domain | None = None,
    *,
    trials: int | None = None,
    seed: int = 0,
    tune: Tune = False,
    measure: str | Sequence[str] = "regret",
    sweep: Mapping[str, Sequence[Any]] | None = None,
    agents: int | None = None,
    rounds: int | None = None,
    faults: str | Faults | None = None,
    compress: str | None = None,
    privacy: str | None = None,
    public_sample: object = None,
    horizon: int | None = None,
    start: object = None,
    weights: object = None,
    path: object = None,
    test: object = None,
    constraints: object = None,
    regret: bool = True,
    stop_on_divergence: bool = True,
    threads: int | None = None,
) -> Comparison:
    """Run several algorithms on the same streams and networks, over seeded trials.

    Args:
        streams: a scenario's name, a list with a Stream for each trial, one Stream for all trials,
            or your own generator: a function from a seed to a Stream. If it also takes `agents`
            or `rounds`, those can be given and swept.
        algorithms: a list, or a mapping from your own labels.
        trials: by default 10, or a list's length, or 1 where every trial has the same data.
        tune: gives each algorithm the same search, on data that is not reported. True tries 18
            steps under each schedule, and a list tries those constant steps. A mapping gives the
            values to try for any parameters, as in {"forgetting": [0, 0.01]}.
        measure: what to rank by, tune on and plot: "regret", "worst-local", "uncoordinated",
            "coordinated", "dynamic", "loss", "own-loss", "disagreement", "violation",
            "clipped-violation", "error", "test-loss" or "test-accuracy". Of a list, all are shown
            and the first leads.
        sweep: lists of values, by name. Every combination is run. A name is agents, rounds,
            horizon, network, scenario, loss, domain, faults, compress or privacy; a parameter of
            one of those, such as "privacy.epsilon"; or one of the algorithms, such as "step".
        agents, rounds: the size of a scenario's or a generator's streams.
        threads: by default, all cores. It changes no result.

    The other arguments are those of `run`.

    Example:
        >>> algorithms = {"prices": "damped-saddle-point", "averaging": "daol:step=0.03"}
        >>> print(sn.compare("sensors-mixed", "cycle", algorithms, agents=10, trials=3))
        Algorithm  Networked regret  Behind the best  Mean loss  Own loss    Sent
        prices          1,507 ± 251             best      3.094     3.093  1.6 MB
        averaging     3,124 ± 1,992    1,616 ± 1,845      3.255     2.225  1.6 MB
    """
    inputs = {"scenario": streams, "network": graph, "agents": agents, "rounds": rounds}
    inputs |= {"loss": loss, "domain": domain, "faults": faults, "horizon": horizon}
    inputs |= {"compress": compress, "privacy": privacy}
    if not sweeps.is_private(privacy, sweep):
        require_budget(None, public_sample)
    elif algorithms is DEFAULT_ALGORITHMS:
        algorithms = private_algorithms(
            loss or (streams.loss if isinstance(streams, Stream) else None)
        )
    public = functools.cache(functools.partial(in_public_units, sample=public_sample))
    inputs["constraints"] = constraints
    fixed = {"start": start, "regret": regret, "stop_on_divergence": stop_on_divergence}
    fixed |= {"path": path, "test": test}

    def prepare(values: dict[str, Any]) -> tuple[Supply, dict[str, Any]]:
        size = {name: values.pop(name) for name in ("agents", "rounds")}
        data, network = values.pop("scenario"), values.pop("network")
        private = sweeps.is_private(values["privacy"], None)
        if private and isinstance(data, Stream):
            data = public(data)  # once, since a table is read again for it
        elif private:
            values["public_sample"] = public_sample
        return Supply(data, network, seed, weights=weights, **size), values | fixed

    procedure = Procedure(trials, seed, as_grid(tune), as_criteria(measure))
    return run_comparison(inputs, prepare, algorithms, sweep, procedure, threads)


def run_comparison(
    inputs: Mapping[str, Any],
    prepare: Callable[[dict[str, Any]], tuple[Supply, dict[str, Any]]],
    algorithms: Algorithms,
    sweep: Mapping[str, Sequence[Any]] | None,
    procedure: Procedure,
    threads: int | None,
    progress: Progress = lambda total: nullcontext(),
) -> Comparison:
    """`prepare` turns one setting's inputs into its source and its keywords for `pose`."""
    if threads is not None:
        require_count("threads", threads)
    labelled = _labelled(algorithms)

    def posed() -> list[Case]:
        cases = []
        for setting in sweeps.settings_of(sweep):
            values, own = sweeps.applied(setting, inputs, labelled)
            source, keywords = prepare(values)
            shown = {name: sweeps.shown(value) for name, value in setting.items()}
            cases.append(Case(shown, source, own, keywords, procedure))
        return cases

    with _each_warning_once():
        cases = posed()
        if tuple(labelled) == DEFAULT_ALGORITHMS and any(c.problem.constraints for c in cases):
            labelled = _labelled(["constrained-saddle-point"]) | labelled
            cases = posed()
    # Each trial would repeat the warnings that the first has just given.
    with warnings.catch_warnings(), progress(sum(case.runs for case in cases)) as advance:
        warnings.simplefilter("ignore", SaddlenetWarning)
        runner = Runner(threads, advance)
        rows = [row for case in cases for row in case.rows(runner)]
    notes = [note for case in cases for note in case.notes]
    notes += [note for row in rows for note in row.notes]
    described = [case.described() for case in cases]
    shared = {k: v for k, v in described[0].items() if all(d.get(k) == v for d in described)}
    said, network = tuple(dict.fromkeys(notes)), cases[0].network
    return Comparison(tuple(rows), said, shared, _network=network, _asked=procedure.criteria)


def _labelled(algorithms: Algorithms) -> dict[str, Algorithm]:
    if isinstance(algorithms, Mapping):
        labelled = {str(label): as_algorithm(spec) for label, spec in algorithms.items()}
    else:
        several = isinstance(algorithms, list | tuple)
        given = [as_algorithm(each) for each in (algorithms if several else [algorithms])]  # type: ignore[arg-type]
        labels = [_label(algorithm) for algorithm in given]
        labelled = {}
        for label, algorithm in zip(labels, given, strict=True):
            if labels.count(label) > 1 and algorithm._fixed:  # it may state a default, to fix it
                stated = ",".join(f"{name}={value}" for name, value in algorithm._fixed.items())
                label = f"{algorithm.name}:{stated}"
            if label in labelled:
                raise InputError(f"The algorithm {label} is given twice. Give it once.")
            labelled[label] = algorithm
    if not labelled:
        raise InputError("There is no algorithm to compare. Give one or more, such as 'daol'.")
    return labelled


def _label(algorithm: Algorithm) -> str:
    """Its spec, with no module's name."""
    if type(algorithm).__module__.startswith("saddlenet."):
        return algorithm.spec
    return algorithm.name + algorithm.spec.rpartition(f":{type(algorithm).__name__}")[2]


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A sweep would give the same warning at each setting, with other numbers in it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SaddlenetWarning)
        yield
    said = set()
    for each in caught:
        kind = "".join(filter(str.isalpha, str(each.message)))
        if each.category is not SaddlenetWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        elif kind not in said:
            said.add(kind)
            warn(str(each.message))
