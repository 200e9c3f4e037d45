"""Is each site's personal model within 5% of the better of the shared model and going alone?

Usage: python benchmarks/personal.py [SEED]. A site's first 100 rows are left out.
"""

import runpy
import sys
import warnings

import numpy as np
from forecast_cases import DATA, beijing_files
from work import report

import saddlenet as sn
from saddlenet._kernels.seat.evaluate import evaluate
from saddlenet._session.problem import pose
from saddlenet._session.session import Session

UNJUDGED = 100
SCENARIOS = "sensors", "sensors-redrawn", "sensors-mixed", "drift"
GARBAGE = {
    "a flipping liar": {"faults": "liars=0,lie=flip"},
    "a huge liar": {"faults": "liars=0,lie=huge"},
    "a drifting liar": {"faults": "liars=0,lie=drift"},
}


def late_losses(stream, network, **options):
    """Each site's total loss after its first rows."""
    problem = pose(stream, network, regret=False, stop_on_divergence=False, **options)
    sites, losses = [], []

    def add(chunk, predictions):
        sites.append(chunk.owners() % chunk.agents)
        losses.append(evaluate(problem.program.loss, predictions, chunk.targets)[0])

    Session(problem, on_predictions=add).learn()
    sites, losses = np.concatenate(sites), np.concatenate(losses)
    return np.array([losses[sites == site][UNJUDGED:].sum() for site in range(stream.agents)])


def judge(name, stream, graph="cycle", faults=None, **options):
    network = sn.Network.from_graph(graph, agents=stream.agents, sites=stream.sites)
    personal = late_losses(stream, network, personal=True, faults=faults, **options)
    shared = late_losses(stream, network, faults=faults, **options)
    better = np.fmin(shared, late_losses(stream, network.without_links(), **options))
    ratios = personal[better > 0] / better[better > 0]
    worst = ratios.max(initial=0)
    over = f"{np.count_nonzero(ratios > 1.05)} of {len(ratios)} sites over; the worst"
    report(name, over, worst, most=1.05)


def real_tables():
    features = "PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
    columns = {"site": "station", "time": "year,month,day,hour", "target": "PM2.5"}
    beijing = sn.Stream.from_table(beijing_files(), **columns, features=features)
    mixed, alone = sn.run(beijing, personal=True), sn.run(beijing, algorithm="alone")
    best = mixed.mean_loss.comparator
    lone = round(alone.mean_loss.own / best, 3)
    detail = f"the shared model has {mixed.mean_loss.own / best:.3f}"
    report(
        "Beijing, own rows, over the best model", detail, mixed.mean_loss.personal / best, most=lone
    )
    yield "Beijing", beijing
    columns = {"site": "numer_sta", "time": "date", "target": "td", "features": "t,u,ff"}
    yield "Molène", sn.Stream.from_table(DATA / "molene/stations/*", **columns, missing="mq")
    columns = {"wide": True, "time": "Year,Month,Day,Period", "lags": "1,2,24"}
    yield "Load", sn.Stream.from_table(DATA / "load/*.csv", **columns)
    columns = {"target": "class", "negative": "normal", "ignore": "difficulty", "agents": 10}
    for deal in "random", "label":
        table = sn.Stream.from_table(DATA / "intrusions/connections.csv", **columns, deal=deal)
        yield f"Intrusions, dealt by {deal}", table
    yield "heart_scale", sn.Stream.from_table(DATA / "libsvm/heart_scale", agents=2, classify=True)


def main(seed=0):
    warnings.simplefilter("ignore")
    for name in SCENARIOS:
        stream = sn.Stream.scenario(name, agents=20, seed=seed)
        judge(name, stream)
        for kind, options in GARBAGE.items():
            judge(f"{name}, {kind}", stream, **options)
    for name, h, y, graph in runpy.run_path(DATA.parent / "hard_streams.py")["streams"](seed):
        judge(name, sn.Stream.from_arrays(h, y), graph)
    for name, stream in real_tables():
        judge(name, stream)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
