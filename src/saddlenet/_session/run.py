"""`saddlenet.run`."""

from typing import Any

from saddlenet._algorithms import Algorithm
from saddlenet._base.errors import require_count, warn
from saddlenet._domains import Domain
from saddlenet._engine.faults import Faults
from saddlenet._losses import Objective
from saddlenet._measures.comparator import NOT_FOUND
from saddlenet._session.problem import pose
from saddlenet._session.result import Result
from saddlenet._session.session import Session
from saddlenet._streams.base import Stream


def run(
    stream: Stream,
    graph: Any = "cycle",
    algorithm: str | Algorithm | None = None,
    loss: str | Objective | None = None,
    domain: str | Domain | None = None,
    *,
    faults: str | Faults | None = None,
    compress: str | None = None,
    privacy: str | None = None,
    public_sample: Any = None,
    personal: bool = False,
    horizon: int | None = None,
    seed: int = 0,
    start: Any = None,
    weights: Any = None,
    path: Any = None,
    test: Any = None,
    constraints: Any = None,
    regret: bool = True,
    stop_on_divergence: bool = True,
    keep_plays: bool = False,
    threads: int | None = None,
) -> Result:
    """Run an algorithm on a stream over a network, and measure its regret.

    In round t each agent i plays a model x_it, is shown its own loss f_it, and trades one message
    with each neighbour. With F_t = Σ_j f_jt, and x* the best single model in hindsight:

        networked regret = (1/N) Σ_i Σ_t [ F_t(x_it) − F_t(x*) ]

    Args:
        stream: the samples, as a `Stream`.
        graph: a `Network`, or anything that `Network.from_graph` takes.
        algorithm: by default `adaptive-saddle-point`.
        loss: a spec such as "huber:delta=2", "softmax" or "logistic:l1=0.01", or your own
            `Objective` or `Loss`. By default squared; for a table of classes, logistic or softmax.
        domain: X, by default all of R^p.
        faults: impairs the links, as in "drop=0.3,delay=3".
        compress: shortens the messages: "top-k:k=2", "random-k:k=2" or "quantise:bits=4".
        privacy: "off", the default; "on", which is "epsilon=4,delta=1e-6"; or another budget for
            each row. The algorithm then learns from noisy sums only. This shows what privacy
            costs, but protects nothing, since the noise follows from `seed`.
        public_sample: optional public rows that fix a private run's units: a file or a frame
            for a table, or a `Stream` for arrays.
        personal: each site predicts with its own mix of the shared model and predictors of its
            own, and `mean_loss.personal` scores that. Such a run goes on if the shared model
            diverges.
        horizon: the T that default steps use, by default the stream's length.
        seed: of a random network, the faults, the privacy noise and any sample of agents.
        start: the first play, (p,) or (N, p), projected onto X. By default 0.
        weights: a doubly stochastic mixing matrix, in place of Metropolis weights.
        path: a model for each round, to measure `regret.dynamic` against: an array (T, p), a
            function of the round (from 1), a file, or "minimisers" for each round's own best.
        test: rows that no agent learns from, as (features, targets), or for a table as a file
            or a frame. `result.test` then has the models' loss and accuracy on them.
        constraints: long-term ones, which need hold only on average: an inequality such as
            "x1 + x2 <= 1", a file, a `Linear`, your own `Constraint`, or a list of those. The
            default algorithm is then `constrained-saddle-point`.
        regret: False skips the measures.
        stop_on_divergence: False goes on, however large the plays grow.
        keep_plays: keep every play, in `result.plays`.
        threads: by default, all cores where the network is large enough. It changes no result.

    Example:
        >>> stream = sn.Stream.scenario("sensors", agents=20, rounds=500)
        >>> result = sn.run(stream, "grid", "damped-saddle-point")
        >>> result.status, result.models.shape, round(result.regret.networked)
        ('ok', (20, 10), 1420)

    Source:
        Koppel, Jakubiec and Ribeiro, "Regret Bounds of a Distributed Saddle Point Algorithm", 2015.
    """
    if threads is not None:
        require_count("threads", threads)
    problem = pose(
        stream,
        graph,
        algorithm,
        loss,
        domain,
        faults=faults,
        compress=compress,
        privacy=privacy,
        public_sample=public_sample,
        personal=personal,
        horizon=horizon,
        seed=seed,
        start=start,
        weights=weights,
        path=path,
        test=test,
        constraints=constraints,
        regret=regret,
        stop_on_divergence=stop_on_divergence,
    )
    if flattery := stream.description.flattery:
        warn(flattery)
    session = Session(problem, threads=threads, keep_plays=keep_plays)
    session.learn()
    result = session.result()
    if result._measures and result.status != "diverged":  # or a NaN would come with no reason
        for note in result._measures.comparator.notes:
            if NOT_FOUND in note:
                warn(note)
    return result
