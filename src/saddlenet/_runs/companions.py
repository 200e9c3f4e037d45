"""The runs that a table's report sets beside the user's: did cooperating help?"""

import threading
from concurrent.futures import ThreadPoolExecutor

from saddlenet._algorithms import Algorithm
from saddlenet._algorithms.adaptive_saddle_point import SUGGESTED_FORGETTING, AdaptiveSaddlePoint
from saddlenet._algorithms.gradient_descent import Alone, Central
from saddlenet._algorithms.least_squares import CentralRls
from saddlenet._engine.threads import cores
from saddlenet._losses import Squared
from saddlenet._session.problem import pose
from saddlenet._session.result import Result
from saddlenet._session.session import Session

RLS_FEATURES = 64  # its solve costs p³ a round
SMALL = 1_000_000  # agents × p². Runs up to that size go side by side, and larger ones in turn


def companions_of(result: Result, same_comparator: bool = True) -> dict[str, Result]:
    """`same_comparator` is False after MPI, where the run's own needs every rank to evaluate."""
    problem, program = result._problem, result._problem.program
    if (
        not problem.stream.description.tabular
        or result.status == "diverged"
        or not result._measures
    ):
        return {}
    squares = type(program.loss) is Squared and not program.loss.l1
    exact = squares and program.dimension <= RLS_FEATURES
    algorithms: dict[str, Algorithm] = {
        "alone": Alone(),
        "central": CentralRls() if exact else Central(),
    }
    if program.algorithm == AdaptiveSaddlePoint() and not problem.privacy:
        algorithms["forgetting"] = AdaptiveSaddlePoint(forgetting=SUGGESTED_FORGETTING)
    if program.message_numbers and problem.network.links:
        # `alone` takes other steps, so only the same algorithm can show what the links add.
        algorithms["unlinked"] = program.algorithm
    comparator = result._measures.comparator if same_comparator else None
    shared = {key: getattr(problem, key) for key in ("faults", "horizon", "seed", "start")}
    shared |= {"loss": program.loss, "domain": program.domain, "compress": problem.compress}
    shared["constraints"] = problem.constraints or []
    small = problem.stream.agents * program.dimension**2 <= SMALL
    seating, unwanted = threading.Lock(), threading.Event()

    def run(name: str) -> Result | None:
        network = problem.network.without_links() if name == "unlinked" else problem.network
        with seating:  # so that no kernel is compiled twice
            posed = pose(problem.stream, network, algorithms[name], **shared)
            session = Session(posed, threads=1 if small else None)
        stopped = any(unwanted.is_set() for _ in session.steps(result.rounds))
        return None if stopped else session.result(comparator)

    pool = ThreadPoolExecutor(cores() if small else 1)
    try:
        runs = zip(algorithms, pool.map(run, algorithms), strict=True)
        return {name: finished for name, finished in runs if finished}
    finally:  # as after Ctrl-C
        unwanted.set()
        pool.shutdown(cancel_futures=True)
