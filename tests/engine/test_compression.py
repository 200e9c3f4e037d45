"""Compressed and event-triggered messages: their matrix forms, and the bytes that they take."""

import math

import networkx as nx
import numpy as np
import pytest
import transcriptions as paper
from numpy.testing import assert_allclose, assert_array_equal

import saddlenet as sn
from saddlenet._engine.coding import Metric, is_stale, misleads

DATA = paper.Data(0, 6, rounds=60, dimension=10)
STREAM = sn.Stream.from_arrays(DATA.features, DATA.targets)
W = (np.eye(6) + nx.to_numpy_array(nx.cycle_graph(6))) / 3
DIFFUSION = "diffusion:step=0.05"


def largest_two(gap):
    return gap * (abs(gap) >= np.sort(abs(gap), axis=1)[:, -2:-1])


def four_bits(gap):
    cell = abs(gap).max(axis=1, keepdims=True) / 8
    return cell * (np.floor(gap / (cell + 1e-300)).clip(-8, 7) + 0.5)


@pytest.mark.parametrize(
    ("spec", "compressed", "gain", "refresh", "size"),
    [
        ("top-k:k=2", largest_two, 0.4, 48, 2 * 8 + 1),
        ("top-k:k=2,gain=0.3,refresh=0", largest_two, 0.3, 1000, 17),
        ("quantise:bits=4,refresh=25", four_bits, 1.0, 25, 8 + 5),
    ],
)
def test_diffusion_becomes_choco(spec, compressed, gain, refresh, size):
    x, copies, plays = np.zeros(DATA.shape), np.zeros(DATA.shape), []
    for t in range(DATA.rounds):
        plays.append(x)
        psi = x - 0.05 * DATA.gradients(t, x)
        copies = copies + compressed(psi - copies) if t % refresh else psi
        x = psi + gain * (W - np.eye(6)) @ copies
    result = sn.run(STREAM, "cycle", DIFFUSION, compress=spec, keep_plays=True)
    assert_allclose(result.plays, plays, atol=1e-10)
    whole = math.ceil(DATA.rounds / refresh)
    assert result.bytes_sent == 12 * (80 * whole + size * (DATA.rounds - whole))


class Clock(sn.Algorithm):
    """Every entry that it sends is the round, and it plays what it hears from agent 0."""

    compiled = False
    link_message = {"time": sn.VECTOR}

    @staticmethod
    def send(me):
        for link in me.links:
            link.sent.time = me.round

    @staticmethod
    def combine(me):
        me.x = me.links[0].heard.time


def test_random_k_sends_k_entries_each_as_often_and_follows_the_seed():
    stream = sn.Stream.scenario("sensors", agents=2, rounds=1000)
    options = {"compress": "random-k:k=3,refresh=0", "keep_plays": True, "regret": False}
    plays, again, other = (
        sn.run(stream, "path", Clock, seed=s, **options).plays for s in (0, 0, 1)
    )
    fresh = plays[2:, 1] == np.arange(2, 1000)[:, None]
    assert set(fresh.sum(axis=1)) == {3}
    assert_allclose(fresh.mean(axis=0), 0.3, atol=0.05)
    assert np.array_equal(plays, again) and not np.array_equal(plays, other)


@pytest.mark.parametrize("spec", ["top-k:k=1", "random-k:k=2", "quantise:bits=1"])
@pytest.mark.parametrize("faults", [None, "drop=0.3,delay=2"])
def test_error_feedback_reaches_agreement(spec, faults):
    silent = sn.Stream.from_arrays(np.zeros((3000, 6, 10)), np.zeros((3000, 6)))
    start = np.random.default_rng(0).normal(size=(6, 10))
    options = {"compress": spec, "faults": faults, "start": start, "regret": False}
    models = sn.run(silent, "cycle", DIFFUSION, **options).models
    assert np.ptp(models, axis=0).max() < 1e-6
    assert faults or np.allclose(models, start.mean(axis=0))


def test_a_code_that_saves_nothing_changes_nothing():
    plain, kept = (sn.run(STREAM, "cycle", DIFFUSION, compress=c) for c in (None, "top-k:k=99"))
    assert_allclose(kept.models, plain.models, atol=1e-14)
    assert kept.bytes_sent == plain.bytes_sent


def test_a_learner_and_a_comparison_compress_as_a_run_does():
    result = sn.run(STREAM, "cycle", DIFFUSION, compress="random-k:k=2")
    learner = sn.Learner("cycle", 10, DIFFUSION, agents=6, compress="random-k:k=2")
    for features, targets in zip(DATA.features, DATA.targets, strict=True):
        learner.learn(features, targets)
    assert_array_equal(learner.models, result.models)
    sweep = {"compress.k": [2, 5]}
    rows = sn.compare(STREAM, "cycle", [DIFFUSION], compress="random-k", sweep=sweep).to_dict()
    assert str(result.bytes_sent) in str(rows)


@pytest.mark.parametrize("faults", [None, "sleep=1e-15"])
def test_event_triggered_diffusion(faults):
    x, told, plays, spoke = np.zeros(DATA.shape), np.zeros(DATA.shape), [], 0
    for t in range(DATA.rounds):
        plays.append(x)
        psi = x - 0.05 * DATA.gradients(t, x)
        speaks = (np.linalg.norm(psi - told, axis=1) > 2 / math.sqrt(t + 1)) | (t == 0)
        told, spoke = np.where(speaks[:, None], psi, told), spoke + speaks.sum()
        x = psi + (W - np.eye(6)) @ told
    result = sn.run(STREAM, "cycle", f"{DIFFUSION},trigger=2", faults=faults, keep_plays=True)
    assert_allclose(result.plays, plays, atol=1e-12)
    assert (result.messages_sent, result.bytes_sent) == (2 * spoke, 2 * spoke * 80)
    assert 6 < spoke < 0.7 * 6 * DATA.rounds


def test_silence_and_compression_together_keep_the_mean():
    silent = sn.Stream.from_arrays(np.zeros((300, 6, 10)), np.zeros((300, 6)))
    start = np.random.default_rng(0).normal(size=(6, 10))
    options = {"compress": "quantise", "start": start, "regret": False}
    result = sn.run(silent, "cycle", f"{DIFFUSION},trigger=2", **options)
    assert_allclose(result.models.mean(axis=0), start.mean(axis=0), atol=1e-12)
    assert result.messages_sent < 12 * 300 and np.ptp(result.models, axis=0).max() < 0.3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"compress": "topk"}, "Did you mean 'top-k'"),
        ({"compress": "top-k:k=0"}, "at least 1"),
        ({"compress": "quantise:bits=64"}, "1 to 32"),
        ({"compress": "random-k:gain=2"}, "at most 1"),
        ({"compress": 2}, "no compression"),
        ({"compress": "top-k", "faults": "quantise=8"}, "Keep one"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(sn.InputError, match=words):
        sn.run(STREAM, "cycle", DIFFUSION, **options)


def awkward(kind):
    rng = np.random.default_rng(7)
    features = rng.normal(size=(600, 8, 10))
    if kind == "twin columns":
        features[..., 1] = features[..., 0] + 0.01 * features[..., 1]
    elif kind == "heavy tails":
        features = np.exp(2 * features)
    else:
        features[:, 3, 0] = -5000
    return sn.Stream.from_arrays(features, features.sum(axis=2) + rng.normal(size=(600, 8)))


@pytest.mark.parametrize("spec", ["top-k:k=2", "random-k:k=1", "quantise:bits=2"])
@pytest.mark.parametrize("kind", ["twin columns", "heavy tails", "a stuck column"])
def test_the_default_stays_near_its_uncompressed_self(kind, spec):
    plain, short = (sn.run(awkward(kind), "cycle", compress=c) for c in (None, spec))
    assert short.mean_loss.networked < 1.1 * plain.mean_loss.networked
    assert short.site_losses.final.max() < 1.05 * short.mean_loss.comparator
    assert short.bytes_sent < 0.4 * plain.bytes_sent and not short.messages_lost


@pytest.mark.parametrize("full", [True, False])
def test_a_packet_is_judged_in_the_norm_of_the_messages_matrix(full):
    rng, vectors = np.random.default_rng(0), np.array([[1, 1, 0], [4, 1, 2]])
    for _ in range(50):
        root, gaps = rng.normal(size=(4, 4)), rng.normal(size=(2, 5))
        matrix = root @ root.T if full else np.diag(root[0] ** 2)
        packed = matrix[np.triu_indices(4)] if full else matrix.diagonal()
        message, metric = np.r_[rng.normal(size=5), packed], Metric(5, 4, full)
        was, now = (gap[1:] @ matrix @ gap[1:] for gap in gaps)
        assert misleads(metric, vectors, message, *(message[:5] - gaps)) == (now > was)
    grown = np.r_[message[:-1], 1.3 * message[-1]]
    assert is_stale(metric, grown, message) and not is_stale(metric, 1.2 * message, message)


@pytest.mark.parametrize("spec", ["top-k:k=2", "random-k:k=2"])
def test_the_damped_method_prices_old_entries_with_care(spec):
    stream = sn.Stream.scenario("sensors-mixed", agents=9, seed=3)
    result = sn.run(stream, "grid", "damped-saddle-point", compress=spec)
    assert result.site_losses.final.max() < 1.3 * result.mean_loss.comparator


@pytest.mark.parametrize("name", ["gossiped-least-squares", "ad-ftgl"])
def test_a_method_that_cannot_take_old_entries_refuses_by_name(name):
    with pytest.raises(sn.InputError, match=f"{name}.*Use --compress quantise"):
        sn.run(STREAM, "cycle", name, compress="top-k")
