"""Private agents. They draw real noise, so a budget is large where a test looks at a model."""

import shutil

import numpy as np
import pytest
from commands import saddlenet, summary
from private_rows import fixed

import saddlenet as sn
from saddlenet._live.site.linked import LinkedEngines
from saddlenet._live.site.site import Site
from saddlenet._privacy import field

AHEAD = "--ahead", "1,4", "--seasons", "3", "--lags", "1", "--features", "none"


@pytest.fixture
def deploy(sites):
    public = sites.folder / "public.csv"
    public.write_text(sites.header + "".join(sites.lines("P", range(1, 200))))

    def deploy(names="AB", *flags, budget="epsilon=1000,first=16", sampled=True, **options):
        private = "--privacy", budget, *["--public-sample", public] * sampled
        sites.deploy(names, *private, *flags, "--lockstep", **options)

    return deploy


@pytest.fixture
def draws(monkeypatch):
    """The sums that noise was drawn for."""
    made, real = [], field.secret_noise
    monkeypatch.setattr(
        field, "secret_noise", lambda sums, sd: made.append(sums.copy()) or real(sums, sd)
    )
    return made


def releases(sites, name):
    arrays = field.FORMAT.load(sites.folder / name / field.FILE)[1]
    return {name: sums.tolist() for name, sums in arrays.items() if name.endswith("sums")}


def test_private_agents_learn_and_say_what_they_spent(sites, deploy, draws):
    deploy("AB", "--personal")
    for name in "AB":
        lines = [line.rsplit(",", 1) for line in sites.lines(name, range(1, 301))]
        sites.feed(name, lines=[f"{start},{float(y) + 2}\n" for start, y in lines])
    status = sites.run("AB")["A"]
    model, facts = status["model"], status["privacy"]
    at_centre = model["intercept"] + 1000 * model["coefficients"]["a"]
    assert at_centre == pytest.approx(7, abs=0.4)  # the public rows say 5
    assert (facts["epsilon"], facts["releases"], facts["next_release"]) == (1000, 5, 513)
    assert 0 <= facts["share_shrunk"] < 0.3 and sites.status("A")["privacy"] == facts
    assert len(draws) == 10 and status["rows"]["learned"] == 300


@pytest.mark.parametrize(("timed", "sampled"), [(True, True), (False, True), (True, False)])
def test_neither_a_crash_nor_a_fresh_start_draws_noise_twice(
    sites, deploy, draws, monkeypatch, timed, sampled
):
    """With no sample a survey comes first, and each later release draws for a count too."""
    deploy("A", timed=timed, sampled=sampled, checkpoint_every=1e6)
    sites.feed("A", range(1, 71))
    sites.run("A", stop_after=20)
    real = LinkedEngines.send

    def crash(engines):  # the release of round 33 is drawn, but neither sent nor checkpointed
        if engines.rounds == 32:
            assert len(releases(sites, "A")) == (2 if sampled else 3)
            raise ZeroDivisionError
        real(engines)

    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(LinkedEngines, "send", crash)
        sites.run("A")
    first, stored = sites.run("A")["A"], releases(sites, "A")
    shutil.rmtree(sites.folder / "A" / "state")
    deploy("A", timed=timed, sampled=sampled)
    sites.edit("A", joins=False)
    again = sites.run("A")["A"]
    assert len(draws) == (3 if sampled else 7) and releases(sites, "A") == stored
    sites.assert_same_model(again["model"], first["model"])


def test_a_row_that_comes_after_its_release_is_in_no_other(sites, deploy, draws):
    for late in ([], [3, 4, 20]):
        deploy("A")
        sites.feed("A", [*range(1, 41), *late, *range(41, 70)])
        sites.run("A")
        shutil.rmtree(sites.folder / "A")
    assert len(draws) == 6 and np.array_equal(draws[:3], draws[3:])


def spoiled(lines):
    """Other values in every row, of each kind that an agent treats apart."""
    kinds = ["1000,0,", "oops,1,2", "1e30,999999,-4", ",,", "5000,70,1e4", "1000,-99,3"]
    return [",".join([*line.split(",")[:2], kinds[k % 6]]) + "\n" for k, line in enumerate(lines)]


@pytest.mark.parametrize(
    ("timed", "flags", "sampled"),
    [
        (True, (), True),
        (False, (), False),
        (True, ("--personal",), False),
        (True, AHEAD, False),
        (True, (*AHEAD, "--known", "b"), False),
    ],
)
def test_with_the_releases_fixed_configs_and_messages_do_not_depend_on_the_values(
    sites, deploy, monkeypatch, timed, flags, sampled
):
    monkeypatch.setattr(field, "secret_noise", lambda sums, sd: fixed(sums))
    real, seen = LinkedEngines.send, []

    def send(engines):
        real(engines)
        if engines._sites == ["B"]:
            seen[-1].append((engines.last_sent, bytes(engines.payload(0, engines.last_sent))))

    monkeypatch.setattr(LinkedEngines, "send", send)
    for change in (list, spoiled):
        own, other = change(sites.lines("A", range(1, 41))), sites.lines("B", range(1, 41))
        if "--known" in flags:  # a row with a known value and no target is a plan, which is public
            own = [line.replace(",0,\n", ",0,oops\n") for line in own]
        options = {"lines": own + change(other), "timed": timed, "sampled": sampled}
        deploy("AB", "--valid", "b=-50..", *flags, **options)
        config = sites.config("A")
        seen.append([{key: config[key] for key in config if key != "neighbours"}])
        sites.feed("A", lines=own)
        sites.feed("B", lines=other)
        sites.run("AB")
        for name in "AB":
            shutil.rmtree(sites.folder / name)
    assert len(seen[0]) == 41 and seen[0] == seen[1]


@pytest.mark.parametrize("lags", [(), ("--lags", "1,3", "--features", "none")])
def test_one_row_decides_nothing_about_the_others(sites, deploy, draws, lags):
    """A plain agent would take the new level for absurd, unless the first such row confirms it."""
    level = [f"A,{t},1000,0,{500 + t}\n" for t in range(40, 50)]
    for row in ("A,39,1000,0,499\n", "A,39,1000,0,\n", "A,39,junk,0,3\n"):
        deploy("A", *lags, budget="epsilon=1,first=64")
        sites.feed("A", range(1, 39), [row, *["A,39,1000,0,7\n"] * 9, *level])
        sites.feed("A", range(50, 70))
        sites.run("A")
        (mechanism,) = sn.Agent(sites.path("A"))._config.privacy
        shutil.rmtree(sites.folder / "A")
    assert mechanism.feeds == (3 if lags else 1,)
    for other in draws[1:]:
        assert 0 < np.linalg.norm(other - draws[0]) <= mechanism.sensitivity


def test_a_question_leaves_its_round_to_the_answer_and_to_no_third_row(sites, deploy):
    deploy("A", "--lags", "1", "--features", "a")
    for line in sites.lines("A", range(1, 21)):
        sites.feed("A", lines=[line.rsplit(",", 1)[0] + ",\n", line, line])
    rows = sites.run("A")["A"]["rows"]
    assert (rows["learned"], rows["skipped"]["round had a row already"]) == (19, 20)


def test_a_redeployment_cannot_spend_the_budget_again(sites, deploy, capsys):
    deploy("A")
    sites.feed("A", range(1, 20))
    sites.run("A")
    before = sites.path("A").read_text()
    for flags, options, said in (
        ((), {"budget": "epsilon=5,first=16"}, "change in the privacy budget"),
        (("--features", "a"), {}, "change in the columns"),
        (("--first-time", "-100"), {}, "change in the clock"),
        (("--loss", "huber"), {}, "change in the"),
    ):
        with pytest.raises(AssertionError):
            deploy("A", *flags, **options)
        assert said in capsys.readouterr().err
    with pytest.raises(AssertionError):
        sites.deploy("A")
    assert "would now be sent unprotected" in capsys.readouterr().err
    assert sites.path("A").read_text() == before
    shutil.rmtree(sites.folder / "A" / "state")
    config = sites.config("A")
    for edit in (
        {"privacy": [config["privacy"][0] | {"spec": "epsilon=1,first=8"}]},
        {"clock": config["clock"] | {"timezone": "Asia/Tokyo"}},
        {"clock": config["clock"] | {"columns": ["a"]}},
    ):
        sites.edit("A", **config | edit)
        with pytest.raises(sn.InputError, match="spend the budget twice"):
            sites.run("A")


def test_going_private_keeps_no_scale_of_the_earlier_deployment(sites, deploy):
    sites.deploy("AB")
    plain = sites.config("A")["columns"]["target"]
    deploy("AB")
    assert sites.config("A")["columns"]["target"] != plain


def test_a_header_is_enough(tmp_path):
    (tmp_path / "header.csv").write_text("a,y\n")
    line = f"deploy {tmp_path}/header.csv --target y --address A=127.0.0.1:1 --out {tmp_path}/out"
    assert "diffusion reads raw rows" in saddlenet(f"{line} --algorithm diffusion").err
    assert "ε = 4" in saddlenet(line).out
    target = sn.Agent(tmp_path / "out/A/agent.toml")._config.columns["target"]
    assert (target["mean"], target["scale"]) == (0, 1)


def test_only_its_count_of_cells_decides_that_a_line_is_a_row(tmp_path, draws, caplog):
    (tmp_path / "header.csv").write_text("a,b,y\n")
    for k, odd in enumerate([b"1,2,3", b",,", b"1,\xff\xfe,3", b"1,b,3", b"#,EOF,<5"]):
        out = tmp_path / f"out{k}"
        saddlenet(f"deploy {tmp_path}/header.csv --target y --address A=127.0.0.1:0 --out {out}")
        (out / "A" / "rows.csv").write_bytes(b"a,b,y\n" + (odd + b"\n4,5,6\n") * 5)
        assert summary(f"agent {out}/A/agent.toml --no-follow")["rounds"] == 10
    assert "Took text in line 2 as missing" in caplog.text and "'<5'" in caplog.text


def test_classes_are_learned_with_no_public_sample(sites, deploy):
    def classed(name, times):
        cut = (line.rsplit(",", 1) for line in sites.lines(name, times))
        return [f"{start},{'up' if float(y) > 5 else 'down'}\n" for start, y in cut]

    flags = "--features", "b", "--positive", "up"
    deploy("A", *flags, sampled=False, lines=classed("A", range(1, 9)))
    sites.feed("A", lines=classed("A", range(1, 301)))
    assert -2.2 < sites.run("A")["A"]["model"]["coefficients"]["b"] < -0.5  # about −1.1


def test_epochs_count_from_a_sites_first_row_for_good(sites, deploy, draws):
    deploy("A", sample_rounds=200)
    sites.feed("A", range(101, 141))
    facts = sites.run("A")["A"]["privacy"]
    assert (facts["releases"], facts["next_release"]) == (2, 165)
    shutil.rmtree(sites.folder / "A" / "state")
    (sites.folder / "A" / "rows.csv").unlink()
    deploy("A", sample_rounds=200)
    sites.edit("A", joins=False)
    sites.feed("A", range(90, 141))
    assert sites.run("A")["A"]["privacy"]["next_release"] == 165 and len(draws) == 2


def test_live_forecasts_release_the_sums_of_a_simulation_once(sites, deploy, draws, monkeypatch):
    deploy("A", *AHEAD, lines=sites.lines("A", range(1, 71)))
    sites.feed("A", range(1, 71))
    sites.run("A", stop_after=40)
    status = sites.run("A")["A"]
    shutil.rmtree(sites.folder / "A" / "state")
    deploy("A", *AHEAD)
    sites.edit("A", joins=False)
    assert sites.run("A")["A"]["ahead"] == status["ahead"] and status["privacy"]["releases"] == 3
    simulated = []
    monkeypatch.setattr(
        "saddlenet._privacy.releases.seeded_noise", lambda s, *_: simulated.append(s.copy()) or s
    )
    sn.forecast(
        sites.folder / "A" / "rows.csv",
        **{"site": "site", "time": "t", "target": "y", "ahead": (1, 4), "seasons": 3, "lags": 1},
        privacy="epsilon=1000,first=16",
        public_sample=sites.folder / "public.csv",
    )
    assert len(draws) == 6
    assert sorted(sums.tolist() for sums in draws) == sorted(sums.tolist() for sums in simulated)
    with pytest.raises(AssertionError):
        deploy("A", *AHEAD, "--ahead", "1,2")


def post(sites, lines):
    """As the server would have, before the agent's next start."""
    agent = sn.Agent(sites.path("A"))
    with agent._opened(lambda site: None) as (site, _):
        site.inbox.put([dict(zip("_taby", line.split(","), strict=True)) for line in lines])


def test_a_crash_does_not_move_a_posted_row_behind_a_files_and_into_another_release(
    sites, deploy, monkeypatch
):
    deploy("A", timed=False, checkpoint_every=1e6)
    sites.feed("A")
    post(sites, sites.lines("A", range(1, 21)))
    real, places = field.FieldReleases.hold, {}

    def hold(intake, place, features, targets):
        assert places.setdefault(float(targets[0]), place) == place
        real(intake, place, features, targets)

    monkeypatch.setattr(field.FieldReleases, "hold", hold)
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(Site, "conclude", lambda _: 1 / 0)
        sites.run("A")
    sites.feed("A", range(21, 41))
    assert sites.run("A")["A"]["rows"]["learned"] == len(places) == 40


def test_a_posted_row_is_not_taken_for_one_that_a_new_file_repeats(sites, deploy):
    deploy("A")
    sites.feed("A", range(1, 11))
    sites.run("A")
    (sites.folder / "A" / "rows.csv").write_text(sites.header + "".join(sites.lines("A", [9])))
    post(sites, ["A,10,1000,0,5"])
    rows = sites.run("A")["A"]["rows"]
    assert (rows["learned"], rows["repeated"]) == (11, 1)


def test_a_plan_with_an_unusable_value_has_no_say_in_the_timing(sites, deploy):
    """A question would: its round need not wait for a row when a neighbour calls it."""
    deploy("A", *AHEAD, "--known", "b", sampled=False)
    with sn.Agent(sites.path("A")) as agent:
        agent.learn({"t": 1, "b": "oops"})
        assert not agent._site.rounds.coming.asked
