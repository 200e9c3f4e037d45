"""A neighbour that hears every message of a run, knows the method, and tries to read the rows."""

import dp_accounting
import numpy as np
import pytest
from private_rows import BUDGET, fix_releases, flat, program, rows, write
from scipy.stats import beta

import saddlenet as sn
from saddlenet._privacy import releases
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._session.problem import pose
from saddlenet._session.session import Session
from saddlenet._streams.chunk import Chunk
from saddlenet._tasks.forecasting.private_samples import Windows

SITES = 3000  # each is one trial of the test


def overheard(stream, algorithm="gossiped-least-squares", **options):
    """The problem, and for each round every site's outboxes."""
    problem = pose(stream, "cycle", algorithm, regret=False, **options)
    session, heard = Session(problem), []
    for round_ in session.steps(every=1):
        block = session.engine.block
        heard.append((block.outbox[round_ % 2].copy(), block.link_outbox[round_ % 2].copy()))
    return session, heard


def added_in(round_, session, heard):
    """What each site added to its Σ yh: its message, less the mix of the messages before."""
    span = session.problem.program.blueprint.message.spans["moment"]
    before, now = heard[round_ - 2][0][:, span], heard[round_ - 1][0][:, span]
    return now - (before + np.roll(before, 1, axis=0) + np.roll(before, -1, axis=0)) / 3


def test_a_plain_runs_messages_give_away_every_row():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(20, 4, 10)), rng.normal(size=(20, 4))
    features[..., -1] = 1
    session, heard = overheard(sn.Stream.from_arrays(features, targets))
    for round_ in range(2, 21):
        added = added_in(round_, session, heard)
        assert added[:, -1] == pytest.approx(targets[round_ - 1])
        assert added / added[:, -1:] == pytest.approx(features[round_ - 1])


def test_the_defaults_first_message_is_its_sites_first_row():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(1, 4, 10)), rng.normal(size=(1, 4))
    session, ((sent, _),) = overheard(sn.Stream.from_arrays(features, targets), None)
    spans = session.problem.program.blueprint.message.spans
    moment = sent[:, spans["moment"]] / sent[:, spans["mass"]]
    assert moment == pytest.approx(targets[0, :, None] * features[0])


def scores_of_the_best_test():
    """Half the sites have the planted row, and half its twin with the other sign of y.

    The two are as far apart as any can be, and the neighbour knows all other rows. They differ in
    one entry of Σ yh, under Gaussian noise, so a threshold on that entry is the most powerful test.
    """
    rng = np.random.default_rng(1)
    public = np.vstack([np.eye(11), -np.eye(11)] * 100) * np.sqrt(11)
    known = rng.normal(size=(120, 11)) * 100  # enough for the release to be used
    known = np.repeat(known[None, None], SITES, axis=1)
    known[0, :, 0] = 0
    known[0, :, 0, 0], known[0, :, 0, -1] = 1e3, np.resize([1e3, -1e3], SITES)
    known = np.concatenate([known, np.full_like(known, np.nan)])
    stream = sn.Stream.from_arrays(np.nan_to_num(known[..., :-1]), known[..., -1])
    sample = sn.Stream.from_arrays(public[:, None, :-1], public[:, None, -1])
    session, heard = overheard(stream, privacy=f"{BUDGET},first=1", public_sample=sample)
    scores = added_in(2, session, heard)[:, 0]
    return scores[0::2], scores[1::2]


def epsilon_shown(planted, absent, delta=1e-6):
    """A lower bound on ε that holds with 99% confidence, over all these thresholds."""
    thresholds, n = np.quantile(absent, [0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]), len(absent)
    hits, false = ((scores > thresholds[:, None]).sum(axis=1) for scores in (planted, absent))
    risk = 0.01 / (2 * len(thresholds))
    least, most = beta.ppf(risk, hits, n - hits + 1), beta.ppf(1 - risk, false + 1, n - false)
    return float(np.log((least - delta) / most).max())


def test_a_private_runs_messages_hide_a_planted_row_as_well_as_epsilon_says():
    planted, absent = scores_of_the_best_test()
    assert epsilon_shown(planted, absent) < 1
    spread = np.sqrt((planted.var() + absent.var()) / 2)
    allowed = 1 / dp_accounting.get_sigma_gaussian(1, 1e-6)
    assert (planted.mean() - absent.mean()) / spread == pytest.approx(allowed, abs=0.1)


def test_the_same_test_catches_a_tenth_of_the_noise(monkeypatch):
    real = releases.seeded_noise
    monkeypatch.setattr(releases, "seeded_noise", lambda sums, sd, *key: real(sums, sd / 10, *key))
    assert epsilon_shown(*scores_of_the_best_test()) > 2.5


def planted(kind, sign):
    """A mechanism, and two rounds' samples. The last differ with the sign, as far as any can."""
    if kind == "forecast":  # the reading is in three samples, and dwarfs the others
        window = ((2, 1), (0, 1))
        readings = np.array([[0.0], [0.0], [1.0], [1.0 if sign > 0 else 1e9], [1.0], [1.0]])
        (chunk,) = Windows([window], 1).take(0, readings)
        mechanism = Mechanism(f"{BUDGET},first=1", "own length", entries=2, feeds=(3,))
        return mechanism, [np.column_stack([chunk.features, chunk.targets])]
    loss = "logistic" if kind == "logistic" else "squared"
    mechanism = Mechanism(f"{BUDGET},first=1", "own releases", entries=3, surveyed=(0,), loss=loss)
    usual = np.tile([1.0, 1.0, 1.0], (200, 1))
    if kind == "survey":
        return mechanism, [np.array([[1e6**sign, 1.0, 1.0]])]
    row = [1e6, 0.0, 1.0] if sign > 0 else [0.0, 1e6, 1.0]
    return mechanism, [usual, np.array([row])]


def last_releases(monkeypatch, kind, sign, sites, share_of_noise):
    """A neighbour is given more than it can hear: the release itself, and no noise before it."""
    mechanism, epochs = planted(kind, sign)
    intake = releases.SimulatedReleases(
        mechanism, program(mechanism.loss), range(sites), 1, sign + 1
    )
    real_noise, real_add, found = releases.seeded_noise, intake.stand_ins.add, []

    def noisy(sums, deviation, *key):
        return real_noise(sums, deviation * share_of_noise * (key[-1] == len(epochs) - 1), *key)

    def add(agent, epoch, release):
        found.append(flat(release)) if epoch == len(epochs) - 1 else real_add(agent, epoch, release)

    with monkeypatch.context() as patched:
        patched.setattr(releases, "seeded_noise", noisy)
        patched.setattr(intake.stand_ins, "add", add)
        for round_, samples in enumerate([*epochs, epochs[0][:0]]):
            z, starts = np.tile(samples, (sites, 1)), len(samples) * np.arange(sites + 1)
            intake.admit(Chunk(round_, sites, starts, z[:, :-1], z[:, -1]), intake.models)
    return np.array(found)


@pytest.mark.parametrize("kind", ["survey", "squared", "logistic", "forecast"])
def test_with_no_public_sample_a_release_hides_a_row_as_well_as_epsilon_says(monkeypatch, kind):
    def both(sites, share_of_noise):
        return (last_releases(monkeypatch, kind, sign, sites, share_of_noise) for sign in (1, -1))

    direction = np.subtract(*both(1, 0.0))[0]  # along which the most powerful test looks
    one, other = (found @ direction for found in both(1000, 1.0))
    assert epsilon_shown(one, other) < 1
    allowed = np.linalg.norm(direction) / planted(kind, 1)[0].deviation
    assert (one.mean() - other.mean()) / one.std() == pytest.approx(allowed, abs=0.2)
    assert 0.4 < allowed * dp_accounting.get_sigma_gaussian(1, 1e-6) <= 1
    assert epsilon_shown(*(found @ direction for found in both(300, 0.02))) > 2


@pytest.mark.parametrize(
    ("algorithm", "sampled", "loss"),
    [
        ("gossiped-least-squares", True, "squared"),
        ("adaptive-saddle-point", True, "squared"),
        ("adaptive-saddle-point", False, "squared"),
        ("adaptive-saddle-point", False, "huber"),
    ],
)
def test_with_the_releases_fixed_nothing_sent_or_shared_depends_on_the_rows(
    tmp_path, monkeypatch, algorithm, sampled, loss
):
    fix_releases(monkeypatch)
    public = write(tmp_path / "public.csv", rows(50, "p", seed=1)) if sampled else None
    wild = rows(40, seed=2, spread=1e6)
    for row in wild[:12] + wild[::3]:  # a late start, and a site with no usable row
        row[-1] = ""
    seen = []
    for name, cells in (("tame.csv", rows(40)), ("wild.csv", wild)):
        path = write(tmp_path / name, cells)
        with pytest.warns(sn.SaddlenetWarning) if cells is wild else np.errstate():
            stream = sn.Stream.from_table(path, site="site", time="hour", target="y")
            options = {"privacy": f"{BUDGET},first=4", "public_sample": public, "loss": loss}
            session, heard = overheard(stream, algorithm, **options)
        problem, engine = session.problem, session.engine
        schema = problem.stream.description.schema
        shared = problem.privacy, problem.program.stored_constants, schema.target, schema.features
        messages = [box.tobytes() for boxes in heard for box in boxes]
        seen.append((shared, engine.block.limit, engine.traffic(), messages))
    assert len(seen[0][-1]) == 80 and seen[0] == seen[1] and session.engine.models.any()
