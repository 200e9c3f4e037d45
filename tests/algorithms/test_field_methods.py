"""The field's methods against matrix-form transcriptions, closed forms and real data."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn

STEP, RADIUS = 0.03, 1.2
WIDE = "ball:radius=1e9"  # it never binds, and its kernels are those that other tests compile


class Problem:
    """Squared loss on a ball that binds, with missing samples. Rows of x are agents."""

    def __init__(self, seed, agents, rounds=40):
        rng = np.random.default_rng(seed)
        self.graph = nx.random_labeled_tree(agents, seed=seed)
        self.graph.add_edges_from(nx.gnp_random_graph(agents, 0.3, seed=seed).edges)
        self.links = nx.to_numpy_array(self.graph, range(agents))
        degrees = self.links.sum(axis=1)
        self.W = self.links / (1 + np.maximum.outer(degrees, degrees))
        self.W += np.diag(1 - self.W.sum(axis=1))
        self.h = rng.normal(size=(rounds, agents, 2, 3))
        self.y = np.einsum("tnqp,np->tnq", self.h, 1 + rng.normal(size=(agents, 3)))
        absent = rng.random(self.y.shape) < 0.3
        self.stream = sn.Stream.from_arrays(self.h.copy(), np.where(absent, np.nan, self.y))
        self.h[absent], self.y[absent] = 0, 0
        self.counts = np.sum(~absent, axis=2)
        self.start = np.zeros((agents, 3))

    def gradient(self, t, x):
        residuals = np.einsum("nqp,np->nq", self.h[t], x) - self.y[t]
        return 2 * np.einsum("nq,nqp->np", residuals, self.h[t])

    def project(self, x):
        return x * RADIUS / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), RADIUS)

    def check(self, algorithm, plays, atol=1e-10, **options):
        result = sn.run(
            self.stream, self.graph, algorithm, regret=False, keep_plays=True, **options
        )
        expected = list(itertools.islice(plays, len(self.h) + 1))
        np.testing.assert_allclose([*result.plays, result.models], expected, atol=atol, rtol=0)


problems = st.builds(Problem, st.integers(0, 9999), st.integers(2, 8))


def diffusion(P):
    x = P.start
    for t in itertools.count():
        yield x
        x = P.project(P.W @ (x - STEP * P.gradient(t, x)))


def dual_averaging(P, a):
    x = z = P.start
    for t in itertools.count():
        yield x
        z = P.W @ z + P.gradient(t, x)
        x = P.project(-a(t + 1) * z)


def gradient_tracking(P):
    x = P.start
    d = g = P.gradient(0, x)
    yield x
    for t in itertools.count(1):
        x = P.project(P.W @ (x - STEP * d))
        yield x
        old, g = g, P.gradient(t, x)
        d = P.W @ d + g - old


def proximity(P, distance, decay):
    x, prices = P.start, 0 * P.links
    for t in itertools.count():
        yield x
        laplacian = np.diag(prices.sum(axis=1)) - prices
        excess = np.sum((x[:, None] - x) ** 2, axis=2) - distance**2
        x = P.project(x - STEP * (P.gradient(t, x) + 2 * laplacian @ x))
        prices = P.links * np.maximum(0, (1 - STEP**2 * decay) * prices + STEP * excess)


def coin_betting(P, bound, endowment):
    total, wealth = P.start, np.full((len(P.W), 1), endowment)
    for t in itertools.count():
        x = total / (t + 1) * wealth
        yield x
        g = P.gradient(t, x) / bound
        g /= np.maximum(1, np.linalg.norm(g, axis=1, keepdims=True))
        total, wealth = P.W @ (total - g), P.W @ (wealth - np.sum(g * x, axis=1, keepdims=True))


def least_squares(P, mixing, ridge, l2):
    """Each agent holds 1/N of the sums. Exact averaging makes it the central learner."""
    agents = len(mixing)
    A, b = np.tile(np.eye(3) * ridge / agents, (agents, 1, 1)), P.start
    for t in itertools.count():
        yield np.linalg.solve(A, b[..., None])[..., 0]
        news = np.einsum("nqp,nqr->npr", P.h[t], P.h[t])
        A = np.tensordot(mixing, A + news + 0.5 * l2 * P.counts[t, :, None, None] * np.eye(3), 1)
        b = mixing @ (b + np.einsum("nq,nqp->np", P.y[t], P.h[t]))


@pytest.mark.parametrize(
    ("algorithm", "transcription"),
    [
        (f"diffusion:step={STEP}", diffusion),
        (f"gradient-tracking:step={STEP}", gradient_tracking),
        (f"dual-averaging:step={STEP}", lambda P: dual_averaging(P, lambda t: STEP)),
        ("dual-averaging:scale=0.1", lambda P: dual_averaging(P, lambda t: 0.1 / t**0.5)),
        (f"proximity:step={STEP},distance=0.3,decay=5", lambda P: proximity(P, 0.3, 5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@given(problems)
def test_gradient_methods_match_their_matrix_form(algorithm, transcription, problem):
    problem.check(algorithm, transcription(problem), domain=sn.Ball(RADIUS))


@given(problems)
def test_coin_betting_matches_its_matrix_form(problem):
    problem.check("coin-betting:bound=20,endowment=0.5", coin_betting(problem, 20, 0.5))


@given(problems)
def test_least_squares_methods_match_their_matrix_form(problem):
    exact = np.full_like(problem.W, 1 / len(problem.W))
    for name, mixing in ("gossiped-least-squares", problem.W), ("central-rls", exact):
        plays = least_squares(problem, mixing, ridge=2, l2=0.1)
        problem.check(f"{name}:ridge=2", plays, loss="squared:l2=0.1")


@pytest.mark.parametrize("name", ["central-rls", "gossiped-least-squares", "coin-betting"])
def test_methods_with_no_step_reach_the_optimum_where_the_domain_binds(name):
    problem = Problem(0, 4, rounds=3000)
    result = sn.run(problem.stream, problem.graph, name, domain=sn.Ball(RADIUS))
    assert np.linalg.norm(result.comparator) == pytest.approx(RADIUS)
    assert result.site_losses.final.max() < 1.01 * result.mean_loss.comparator


def test_least_squares_methods_refuse_other_losses():
    with pytest.raises(sn.InputError, match="needs the squared loss, not huber"):
        sn.run(Problem(0, 3).stream, "cycle", "gossiped-least-squares", "huber")


@pytest.mark.parametrize("name", ["diffusion", "dual-averaging", "gradient-tracking", "proximity"])
def test_default_steps_survive_columns_that_grow_after_round_one(name):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 6, 3))
    features[1:] *= 100
    features[1:500] += 1000  # all agents overshoot along one direction, on an even cycle
    stream = sn.Stream.from_arrays(features, features @ [1, -2, 3])
    result = sn.run(stream, "cycle", name, domain=WIDE, regret=False)
    np.testing.assert_allclose(result.models, np.tile([1, -2, 3], (6, 1)), atol=0.05)


def test_diffusions_steady_state_error_matches_its_closed_form():
    """With h ~ N(0, s I) and μ = 2η, the errors of agents i and j have covariance c_ij I, where

    c = W (B ∘ c + diag(μ² s σ²)) Wᵀ,   B = (1 − μs)(1 − μs)ᵀ + diag(μ² s² (p + 1)).
    """
    rounds, agents, p, mu = 100_000, 5, 3, 2 * STEP
    problem, rng = Problem(1, agents), np.random.default_rng(0)
    s, noise = np.linspace(0.5, 3, agents), np.linspace(0.4, 0.05, agents)
    B = np.outer(1 - mu * s, 1 - mu * s) + np.diag(mu**2 * s**2 * (p + 1))
    mix = np.kron(problem.W, problem.W)
    forcing = mix @ np.diag(mu**2 * s * noise).ravel()
    c = np.linalg.solve(np.eye(agents**2) - mix * B.ravel(), forcing).reshape(agents, agents)

    features = rng.normal(size=(rounds, agents, p)) * np.sqrt(s)[:, None]
    targets = features @ np.full(p, 0.1) + rng.normal(size=(rounds, agents)) * np.sqrt(noise)
    stream = sn.Stream.from_arrays(features, targets)
    options = {"domain": sn.Ball(100), "regret": False, "keep_plays": True}  # it never binds
    plays = sn.run(stream, problem.graph, sn.Diffusion(step=STEP), **options).plays
    measured = np.sum((plays[500:] - 0.1) ** 2, axis=2).mean(axis=0)
    np.testing.assert_allclose(measured, p * np.diag(c), rtol=0.03)


def test_proximity_keeps_neighbours_at_the_distance():
    """Losses ‖x ∓ e‖² pull two agents 2 apart."""
    features = np.tile(np.eye(3), (5000, 2, 1, 1))
    stream = sn.Stream.from_arrays(features, np.tile([[1.0, 0, 0], [-1, 0, 0]], (5000, 1, 1)))
    for distance, half in (0.5, 0.25), (3, 1):
        algorithm = sn.Proximity(step=STEP, distance=distance, decay=0)
        models = sn.run(stream, "path", algorithm, domain=sn.Ball(RADIUS), regret=False).models
        np.testing.assert_allclose(models, [[half, 0, 0], [-half, 0, 0]], atol=1e-3)


@pytest.mark.long
def test_proximity_beats_consensus_and_learning_alone_on_beijing(real_data):
    stream = sn.Stream.from_table(
        sorted(real_data.glob("beijing/PRSA_*.csv")),
        site="station",
        time="year,month,day,hour",
        target="PM2.5",
        features="PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM",
    )
    names = "proximity:distance=0.1", "alone", "damped-saddle-point", "adaptive-saddle-point"
    ours, *others = (sn.run(stream, "cycle", name).mean_loss.own for name in names)
    assert ours < 0.95 * min(others)
