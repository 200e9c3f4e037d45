"""The default algorithm on awkward columns, every loss and domain, and faulty links."""

from types import SimpleNamespace

import numpy as np
import pytest
from comparator_problems import RowStream
from default_in_matrices import default_plays
from hypothesis import given
from hypothesis import strategies as st
from marks import long
from scipy.sparse import csr_array

import saddlenet as sn
from saddlenet._algorithms import adaptive_saddle_point
from saddlenet._algorithms.regularisers import nearest
from saddlenet._session.problem import pose
from saddlenet._session.session import Session

TRUTH = np.array([2.0, -1.0, 1.0])
DOMAINS = ["ball:radius=0.5", "box:lower=-0.2,upper=0.3", "simplex", "l1-ball:radius=0.7"]


class Uncompiled(sn.AdaptiveSaddlePoint):
    compiled = False


class Cube(sn.Domain):
    def project(self, v):
        return np.clip(v, -0.2, 0.3)


def columns(rounds=2000, agents=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rounds, agents, 3)) + 0.5 * rng.normal(size=(agents, 3))


def targets_for(features, spread=0.0, classes=False):
    """`spread` is how far each agent's true model is from the others'."""
    rng = np.random.default_rng(1)
    models = TRUTH + spread * rng.normal(size=features.shape[1:])
    exact, noise = np.einsum("tnp,np->tn", features, models), rng.normal(size=features.shape[:2])
    return np.sign(exact + noise) if classes else exact + 0.5 * noise


def run(features, targets, graph="cycle", **options):
    result = sn.run(sn.Stream.from_arrays(features, targets), graph, keep_plays=True, **options)
    assert result.status == "ok"
    return result


def excess(result):
    """How far the worst final model's loss on all samples is above the least, as a share."""
    return result.site_losses.final.max() / result.mean_loss.comparator - 1


def errors_by_round(result, features):
    """The mean square error that the plays add to the noise, on everyone's samples."""
    return np.mean(np.einsum("tip,tjp->tij", result.plays - TRUTH, features) ** 2, axis=(1, 2))


def fit(features, targets):
    return np.linalg.lstsq(features.reshape(-1, 3), targets.ravel())[0]


@pytest.mark.parametrize("graph", ["cycle", "star", "path", "complete"])
def test_agents_whose_models_differ_reach_the_pooled_fit(graph):
    features = columns(agents=12)
    targets = targets_for(features, spread=1)
    assert np.abs(run(features, targets, graph).models - fit(features, targets)).max() < 0.01


@pytest.mark.parametrize(
    ("loss", "domain"),
    [
        ("squared", "simplex"),
        ("huber:l2=0.1", "reals"),
        ("huber:l2=0.1", DOMAINS[1]),
        ("logistic", DOMAINS[3]),
        ("hinge", DOMAINS[0]),
    ],
)
def test_every_loss_and_domain_reaches_the_optimum(loss, domain):
    features = columns(400, 3)
    targets = targets_for(features, spread=1, classes=loss in ("logistic", "hinge"))
    result = run(features, targets, algorithm=Uncompiled(), loss=loss, domain=domain)
    assert excess(result) < 0.03  # 400 rounds only, since it runs uncompiled


@pytest.mark.parametrize("domain", [DOMAINS[0], Cube(), *long(DOMAINS[1], DOMAINS[3])], ids=str)
def test_a_domain_that_binds(domain):
    features = columns()
    targets = targets_for(features, spread=1)
    # A user's domain has only its Euclidean projection, which cannot follow the columns' sizes.
    sizes = [1, 1, 1] if isinstance(domain, Cube) else [1e-3, 1, 1e3]
    result = run(features * sizes, targets, domain=domain)
    assert not np.allclose(result.comparator, fit(features * sizes, targets), atol=0.1)
    assert -1e-9 < excess(result) < 1e-3
    short = features[:30] * sizes, targets[:30]
    plain = run(*short, algorithm=Uncompiled(), domain=domain)
    np.testing.assert_allclose(plain.plays, result.plays[:30], atol=1e-7)


@pytest.mark.parametrize("domain", [sn.Ball(0.5), sn.Simplex(0.5), sn.L1Ball(0.5)], ids=str)
@given(st.integers(0, 999), st.integers(1, 8))
def test_the_weighted_projection_is_a_fixed_point_of_projected_descent(domain, seed, size):
    rng = np.random.default_rng(seed)
    v, weights = rng.normal(size=size), 10 ** rng.uniform(-3, 3, size)
    flags = {f"in_{n}": domain.name == n.replace("_", "-") for n in ("ball", "simplex", "l1_ball")}
    x = nearest(SimpleNamespace(extent=0.5, project=domain.project, **flags), v, weights)
    slope = weights * (x - v)
    stepped = domain.project(x - slope / (np.linalg.norm(slope) or 1))
    np.testing.assert_allclose(stepped, x, atol=1e-6)


@pytest.mark.parametrize("graph", ["cycle", "star", "random:p=0.4"])
def test_it_follows_its_matrix_form(graph):
    features = columns(300, 7) * [0.01, 1, 30]
    targets = targets_for(features, spread=1)
    result = run(features, targets, graph)
    matrices = result.network.adjacency().toarray(), result.network.mixing().toarray()
    *expected, final = default_plays(features, targets, *matrices)
    np.testing.assert_allclose(result.plays[1:], expected, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(result.models, final, rtol=1e-7)


@given(st.lists(st.floats(-3, 3), min_size=3, max_size=3), st.floats(-6, 6))
def test_the_units_of_columns_cost_little_and_the_targets_nothing(exponents, unit):
    features = columns(500)
    targets = targets_for(features, spread=1)
    usual, scaled = run(features, targets), run(features * 10 ** np.array(exponents), targets)
    assert scaled.mean_loss.networked < 1.1 * usual.mean_loss.networked
    assert excess(scaled) < 0.01
    np.testing.assert_allclose(
        run(features, targets * 10**unit).plays / 10**unit, usual.plays, atol=1e-6
    )


def test_raw_columns():
    features = columns() * [10, 2000, 0.01] + [1010, 5000, 0.1]
    targets = features @ [0.1, 1e-3, 100] + targets_for(0 * features)
    assert excess(run(features, targets)) < 1e-4


def test_identical_and_constant_columns():
    features = columns()
    features[..., 1], features[..., 2] = features[..., 0], 7
    result = run(features, targets_for(features, spread=1))
    assert excess(result) < 1e-4
    assert "not unique" in result.notes[0]


@pytest.mark.parametrize("first_size", [1, 1e-4])
def test_a_feature_that_wakes_late_brings_no_spike(first_size):
    features = columns()
    features[:500, :, 0] = 0
    features[500:600, :, 0] *= np.geomspace(first_size, 1, 100)[:, None]
    errors = errors_by_round(run(features, targets_for(features)), features)
    if_ignored = np.mean((TRUTH[0] * features[..., 0]) ** 2, axis=1)
    assert np.all(errors[100:] < if_ignored[100:] + 0.25)  # the noise's variance
    assert errors[620:].max() < 0.05


def test_a_feature_that_is_constant_at_one_site_brings_no_spike():
    features = columns()
    features[..., 2], features[:, 0, 0] = 1, 5
    errors = errors_by_round(run(features, targets_for(features)), features)
    assert errors[1:].max() < errors[0]
    assert errors[50:].max() < 0.05


@pytest.mark.parametrize(
    "sizes",
    [[[0.01, 1, 1], [1, 0.01, 0.01]], [[0, 1, 1], [1, 0, 0]], [[10], [1]], [[100], [1]]],
    ids=["barely overlap", "no overlap", "hundredfold curvature", "hundredfold columns"],
)
def test_two_unlike_agents_both_reach_the_pooled_fit(sizes):
    features = columns(agents=2) * sizes
    targets = targets_for(features, spread=1)
    assert np.abs(run(features, targets, "path").models - fit(features, targets)).max() < 0.01


def test_a_target_a_hundred_times_too_large():
    features = columns()
    targets = targets_for(features)
    targets[500, 0] = 100 * np.abs(targets).mean()
    squared, huber = (
        errors_by_round(run(features, targets, loss=loss), features)
        for loss in ("squared", "huber")
    )
    assert squared[-100:].mean() < 0.1 * squared[501:601].mean()
    assert huber[500:].max() < 0.005


def test_a_feature_a_hundred_times_too_large():
    features = columns()
    targets, spoiled = targets_for(features), features.copy()
    spoiled[500, 0, 0] = 100
    assert excess(run(spoiled, targets)) < 1e-4  # the best squared fit is itself spoiled
    forgetful = run(spoiled, targets, algorithm="adaptive-saddle-point:forgetting=0.01")
    assert errors_by_round(forgetful, features)[-100:].max() < 0.02
    assert errors_by_round(run(spoiled, targets, loss="huber"), features)[500:].max() < 0.05


def test_under_huber_loss_a_wild_feature_does_less_than_it_does_to_the_best_fit():
    features = np.random.default_rng(0).normal(size=(2000, 6, 3))
    targets = features @ [0.5, 1, 1] + targets_for(0 * features)
    features[700, 0, 0] = -9999
    result = run(features, targets, loss="huber")
    assert result.comparator[0] == pytest.approx(0, abs=0.01)
    assert result.models[:, 0] == pytest.approx(0.4, abs=0.05)


def test_empty_rounds_and_agents_that_only_relay():
    features = columns()
    targets = targets_for(features, spread=1)
    targets[:, 1:3] = targets[300:900] = targets[::3] = np.nan
    assert excess(run(features, targets)) < 1e-4


def test_a_long_wait_for_the_first_sample_costs_nothing():
    features = columns(5500)
    targets = targets_for(features, spread=1)
    targets[:5000] = np.nan
    late, prompt = run(features, targets), run(features[5000:], targets[5000:])
    assert late.regret.networked < 1.1 * prompt.regret.networked


@pytest.mark.parametrize("alone", ["one agent", "no links", "every message lost"])
def test_an_agent_that_hears_nothing_reaches_its_own_fit(alone):
    agents = 1 if alone == "one agent" else 6
    features = columns(agents=agents)
    targets = targets_for(features, spread=1)
    network = run(features[:1], targets[:1], "complete").network
    options = {"faults": "drop=1"} if alone == "every message lost" else {}
    graph = network.without_links() if alone == "no links" else network
    own = [fit(features[:, i], targets[:, i]) for i in range(agents)]
    np.testing.assert_allclose(run(features, targets, graph, **options).models, own, atol=1e-3)


@pytest.mark.parametrize(
    "faults",
    [
        "away=0@20-220",
        "away=0/1@1-200",
        "partition=20-1500",
        "partition=1-1500",
        "sleep=0.3",
        "drop=0.3,delay=3",
        "drop=0.5,burst=30",
        "delay=20",
    ],
)
def test_after_faults_agents_agree_and_each_links_prices_are_opposite(faults):
    # Each agent has the same three samples every round, so no noise stirs the prices.
    features = np.eye(3) + 0.3 * columns(3).transpose(1, 0, 2)
    targets = targets_for(features.transpose(1, 0, 2), spread=1).T
    stream = sn.Stream.from_arrays(*(np.repeat(a[None], 3000, axis=0) for a in (features, targets)))
    session = Session(pose(stream, "cycle", None, None, None, faults=faults))
    session.learn()
    result, prices = session.result(), session.engine.snapshot()["link_state.price"]
    assert np.abs(prices).max() > 0.5
    assert np.abs(prices + prices[result.network.reverse]).max() < 0.03
    assert np.ptp(result.models, axis=0).max() < 0.02
    assert excess(result) < 1e-3


def test_an_agent_that_restarts_with_no_memory_rejoins():
    features = columns()
    stream = sn.Stream.from_arrays(features, targets_for(features))
    session = Session(pose(stream, "cycle", None, None, None), keep_plays=True)
    session.learn(1000)
    session.engine.block.state[0] = session.engine.block.link_state[:2] = 0
    session.learn()
    result = session.result()
    assert np.abs(result.plays[1000:, 3] - TRUTH).max() < 0.5  # across the cycle
    assert np.abs(result.plays[1050:] - TRUTH).max() < 0.05


def test_forgetting_outlasts_a_long_silence():
    features = columns(6000)
    targets = targets_for(features)
    targets[200:5800] = np.nan
    result = run(features, targets, algorithm=sn.AdaptiveSaddlePoint(forgetting=0.2))
    assert np.abs(result.plays[100:] - TRUTH).max() < 1


def test_a_message_holds_a_triangle_and_the_first_gives_its_sample_away():
    features = columns(1)
    targets = targets_for(features)
    problem = pose(sn.Stream.from_arrays(features, targets), "cycle", None, None, None)
    session = Session(problem)
    session.learn()
    assert problem.program.message_numbers == 3 * 4 // 2 + 3 * 3 + 4
    spans, outbox = problem.program.blueprint.message.spans, session.engine.block.outbox[1]
    np.testing.assert_allclose(
        outbox[:, spans["gram"]][:, :3], 2 * features[0, :, :1] * features[0]
    )
    np.testing.assert_allclose(outbox[:, spans["moment"]], 2 * targets.T * features[0])


def test_a_garbled_message_is_not_heard():
    features = columns(200)
    stream = sn.Stream.from_arrays(features, targets_for(features))
    session = Session(pose(stream, "cycle", None, None, None, lossy=True, faults="delay=1"))
    session.learn(100)
    session.engine.links.travelling[:] *= -100
    session.learn(110)
    assert np.abs(session.engine.models - TRUTH).max() < 0.2


@pytest.mark.parametrize(("loss", "domain"), [("squared", "reals"), ("logistic", DOMAINS[0])])
def test_diagonal_curvature_reaches_the_optimum(loss, domain, monkeypatch):
    algorithm = None if loss == "squared" else Uncompiled()
    monkeypatch.setattr(adaptive_saddle_point, "MAX_FULL_DIMENSION", 2)
    features = columns(2000 if algorithm is None else 600, 3)
    targets = targets_for(features, spread=1, classes=loss == "logistic")
    options = {"algorithm": algorithm, "loss": loss, "domain": domain}
    assert excess(run(features * [0.01, 1, 100], targets, **options)) < 0.02


@pytest.mark.long
def test_a_hundred_thousand_sparse_features():
    rng, p = np.random.default_rng(0), 100_000
    used, truth = rng.choice(p, 12, replace=False), rng.normal(size=p)
    entries = np.sort(used[np.argsort(rng.random((160, 12)))[:, :3]]).ravel()
    features = csr_array((np.ones(480), entries, 3 * np.arange(161)), (160, p))
    problem = pose(RowStream(features, features @ truth, 2), "path", None, None, None, regret=False)
    assert problem.program.blueprint.state.width < 10 * p
    session = Session(problem)
    session.learn()
    models = session.engine.models
    np.testing.assert_allclose(models[:, used], [truth[used]] * 2, atol=0.1)
    assert np.count_nonzero(models) == 24


@pytest.mark.parametrize("value", [-0.1, 0.9, float("nan")])
@pytest.mark.parametrize("name", ["forgetting", "news"])
def test_a_share_out_of_range(name, value):
    with pytest.raises(sn.InputError, match=name):
        sn.AdaptiveSaddlePoint(**{name: value})
