"""What `deploy` does when it is told nothing of privacy or links, and what it says."""

import shutil
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from commands import saddlenet
from stored_files import RELEASE_1

import saddlenet as sn
from saddlenet._live.config import read_config

TABLE = "--site site --time time --target y"
HEADER = "site,time,u,y"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hour(t):
    return (datetime(2024, 1, 1) + timedelta(hours=t)).isoformat()


def write(names="abc", steps=60, time=hour, seed=0, header=HEADER, cells=None):
    rng = np.random.default_rng(seed)
    cells = cells or (lambda _: "{:.3f},{:.3f}".format(*rng.normal(10**seed, 1, 2)))
    lines = [f"{name},{time(t)},{cells(t)}" for t in range(steps) for name in names]
    Path("rows.csv").write_text("\n".join([header, *lines, ""]))


def deploy(flags="", table=TABLE):
    """What it printed, on one line."""
    done = saddlenet(f"deploy rows.csv {table} --out sites --force {flags}")
    assert done.status == 0, done.err
    return " ".join(done.out.split())


def refusal(flags="", table=TABLE):
    before = {path: path.read_bytes() for path in Path().glob("sites/*/agent.toml")}
    done = saddlenet(f"deploy rows.csv {table} --out sites --force {flags}")
    assert done.status == 2, done.out
    assert {path: path.read_bytes() for path in Path().glob("sites/*/agent.toml")} == before
    return done.err


def config(name="a"):
    return read_config(Path("sites", name, "agent.toml"))


def edit(name, change):
    path = Path("sites", name, "agent.toml")
    change(values := tomllib.loads(path.read_text()))
    path.write_text(tomli_w.dumps(values))


def links(names):
    return {frozenset((name, to.site)) for name in names for to in config(name).neighbours}


@pytest.mark.parametrize("flags", ["", "--ahead 1,3", "--loss huber", "--positive 1"])
def test_sites_are_private_and_personal_and_no_value_reaches_a_config(flags):
    written = []
    odd = ["<5,1", ",", "1e30,<5", "7,", "3,4", "1,2", "5,6", "2,9"]
    for seed, cells in enumerate([None, None, lambda t: odd[(t + 1) % 8]]):
        write(seed=seed, cells=cells)
        said = deploy(flags)
        written.append((said, Path("sites/a/agent.toml").read_text()))
        for name in "abc":  # the keys stay
            Path("sites", name, "agent.toml").unlink()
    assert written[0] == written[1] == written[2]
    stored = tomllib.loads(written[0][1])
    assert stored["personal"] and stored["privacy"][0]["spec"].startswith("epsilon=4,delta=1e-06")


def test_it_says_what_leaves_a_site_and_when():
    write()
    said = deploy()
    assert "ε = 4 and δ = 1e-06. No row leaves its site" in said and "work alone" not in said
    first = config().privacy[0].outlook(3).first_release
    assert f"on {hour(first)}, if its rows begin at round 1, or on {hour(first + 60)}" in said
    assert "No row leaves its site" in Path("sites/b/agent.toml").read_text()
    said = deploy("--privacy off --ahead 1 --share-readings")
    assert "open, not private. Each sends its neighbours its latest readings" in said


def test_a_mistyped_year_in_the_sample_is_not_round_1_and_gaps_count_as_rounds():
    write(time=lambda t: hour(t + 10 * (t > 40)).replace("2024", "2014" if t == 7 else "2024"))
    assert "Round 1 is at 2024-01-01T00:00:00" in deploy()
    assert read_config(Path("sites/a/agent.toml")).sample_rounds == 70


def test_a_dozen_monthly_series_are_told_that_they_will_work_alone():
    write("abcdefghijkl", 84, lambda t: f"{2015 + t // 12}-{t % 12 + 1:02}-01")
    said = deploy("--ahead 1-12")
    assert "in effect work alone" in said and "with --privacy off" in said
    with pytest.warns(sn.SaddlenetWarning, match="in effect work alone"):
        sn.deploy("rows.csv", "again", site="site", time="time", target="y", ahead=range(1, 13))


def test_monthly_forecasters_that_were_deployed_to_keep_silent_stay_so():
    write(time=lambda t: f"{2019 + t // 12}-{t % 12 + 1:02}-01")
    assert "Algorithm: adaptive-saddle-point." in deploy("--ahead 1")
    deploy("--ahead 1 --algorithm adaptive-saddle-point:news=0.02")
    assert "Unchanged: a, b, c" in deploy("--ahead 1")


def test_the_command_and_python_opt_out_alike():
    write()
    deploy("--privacy off --no-personal")
    flags = {"site": "site", "time": "time", "target": "y", "privacy": "off", "personal": False}
    other = read_config(sn.deploy("rows.csv", "again", **flags)["a"])
    assert (config().privacy, config().personal) == (other.privacy, other.personal) == ((), False)
    assert config().columns == other.columns and config().columns["target"]["mean"] != 0


@pytest.mark.parametrize(
    ("flags", "leaves"),
    [
        ("--algorithm diffusion", "models or gradients"),
        ("--loss hinge --positive 1", "single rows"),
        ("--ahead 1 --share-readings", "latest readings"),
        ("--fill 2", "one reading"),
    ],
)
def test_what_cannot_be_private_is_refused_with_what_would_leave(flags, leaves):
    write()
    said = refusal(flags)
    assert leaves in said and "--privacy off" in said


def test_categories_and_classes_are_stated_or_public():
    write(cells=lambda t: f"{['rain', 'secret'][t % 2]},{['well', 'ill'][t % 2]}")
    assert "--categorical 'u=a|b|c'" in refusal("--positive ill")
    assert "--positive" in refusal("--categorical 'u=rain|sun'")
    deploy("--categorical 'u=rain|sun' --positive ill")
    text = Path("sites/a/agent.toml").read_text()
    assert "sun" in text and 'secret"' not in text and "well" not in text


def test_a_private_forecast_takes_no_column_of_text_for_missing_numbers():
    write(cells=lambda t: f"{['rain', 'sun'][t % 2]},{t}")
    assert "'u' holds text" in refusal("--ahead 1 --known u")
    done = saddlenet("deploy rows.csv --site site --time time --target u --ahead 1 --out sites")
    assert "Most of 'u' is text" in done.err


def test_a_private_site_reads_the_decimal_commas_of_its_sample(sites):
    lines = [f"a;{hour(t)};{t},5;{2 * t + 1},25" for t in range(30)]
    Path("rows.csv").write_text("\n".join([HEADER.replace(",", ";"), *lines]))
    deploy(f"--port {sites.spare_port}")
    status = sn.Agent("sites/a/agent.toml").run("rows.csv", follow=False)
    assert (status["rows"]["learned"], status["rows"]["skipped"]) == (30, {})


def test_an_open_deployment_must_be_told_which_it_is_to_be(sites, caplog):
    write("a")
    deploy(f"--privacy off --no-personal --port {sites.spare_port}")
    sn.Agent("sites/a/agent.toml").run("rows.csv", follow=False, stop_after=0)
    assert "a is open, not private" in caplog.text
    assert "With --privacy off they go on" in refusal()
    assert "Unchanged: a." in deploy("--privacy off") and not config().personal
    assert "must start afresh" in deploy("--privacy on")
    assert config().personal and config().columns["target"]["mean"] == 0


def test_a_private_deployment_keeps_its_budget():
    write()
    deploy("--privacy epsilon=0.5")
    write("abcd", seed=1)
    assert "what the sites have learned stay" in deploy()
    assert (
        config("d").privacy == config("a").privacy and config("d").privacy[0].budget.epsilon == 0.5
    )


@pytest.mark.parametrize("privacy", ["off", "on"])
def test_another_time_column_is_applied_and_a_site_keeps_its_own_name_for_it(privacy):
    write(header=f"{HEADER},due", cells=lambda t: f"{t % 7},{t % 5},{hour(24 * t + 100)}")
    flags = f"--features u --privacy {privacy}"
    deploy(flags)
    edit("b", lambda values: values["clock"].update(columns=["stamp"]))
    assert "Unchanged: a, b, c." in deploy(flags) and config("b").clock.columns == ("stamp",)
    assert "must start afresh" in deploy(flags, TABLE.replace("time time", "time due"))
    for name in "abc":
        assert (config(name).clock.columns, config(name).clock.every) == (("due",), "1d")


def test_a_site_that_has_released_takes_no_other_time_column(sites):
    write("a", header=f"{HEADER},due", cells=lambda t: f"{t % 7},{t % 5},{hour(t)}")
    flags = f"--features u --privacy first=8 --port {sites.spare_port}"
    deploy(flags)
    sn.Agent("sites/a/agent.toml").run("rows.csv", follow=False)
    assert "change in the time columns" in refusal(flags, TABLE.replace("time time", "time due"))
    edit("a", lambda values: values["clock"].update(columns=["due"]))
    with pytest.raises(sn.InputError, match="spend the budget twice"):
        sn.Agent("sites/a/agent.toml").run("rows.csv", follow=False)


def test_the_default_network_mixes_fast_and_a_join_changes_few_links():
    names = [f"s{k:02}" for k in range(40)]
    write(names, 3)
    deploy()
    before = links(names)
    assert 5 <= 2 * len(before) / len(names) <= 6
    write([*names, "new"], 3)
    deploy()
    assert len(before ^ links([*names, "new"])) <= 9


def test_a_deployment_keeps_its_network():
    write("abcdefghij", 3)
    deploy("--network cycle")
    write("abcdefghijk", 3)
    deploy()
    assert len(links("abcdefghijk")) == 11
    Path("links.csv").write_text("source,target\na,b\nb,relay\nrelay,c\n")
    shutil.rmtree("sites")
    write("abc", 3)
    deploy("--network links.csv")
    assert "Unchanged: a, b, c, relay." in deploy()
    write("abcd", 3)
    assert "give it again" in refusal()


@pytest.mark.parametrize(
    ("release", "name", "flags"),
    [
        ("1", "live-default", "--features u,v,kind"),
        ("2", "live-learning", "--features u,v,kind --lags 1"),
        ("2", "live-forecast", "--ahead 1,3 --features u --seasons 6 --calendar none"),
    ],
)
def test_a_stored_deployment_stays_open_and_on_its_cycle(release, name, flags):
    shutil.copytree(RELEASE_1.with_name(release) / name, "sites")
    header, *lines = (RELEASE_1 / "rows.csv").read_text().splitlines(True)
    joining = [new + line[1:] for line in lines if line[0] == "c" for new in "de"]
    Path("rows.csv").write_text("".join([header, *lines, *joining]))
    assert "are open" in refusal(flags)
    assert "what the sites have learned stay" in deploy(f"{flags} --privacy off")
    assert len(links("abcde")) == 5


@pytest.mark.parametrize("valid", ["", "--valid y=-50..50"])
def test_a_site_joins_private_forecasters_of_an_earlier_release(valid):
    shutil.copytree(RELEASE_1.with_name("2") / "live-private-forecast", "sites")
    ranges = [{"column": "y", "low": -50.0, "high": 50.0, "site": ""}] * bool(valid)
    for name in "abc":
        edit(name, lambda values: values["columns"].update(valid=ranges))
    header, *lines = (RELEASE_1 / "rows.csv").read_text().splitlines(True)
    joining = ["d" + line[1:] for line in lines if line[0] == "c"]
    Path("rows.csv").write_text("".join([header, *lines, *joining]))
    said = deploy(f"--ahead 1,3 --seasons 6 --lags 1 --calendar none {valid}")
    assert "what the sites have learned stay" in said


def test_it_takes_each_flag_of_forecast_that_describes_the_data_or_the_model():
    def flags(command):
        words = saddlenet(f"{command} --help").out.split("\n  --")[1:]
        return {word.split()[0] for word in words}

    of_a_backtest = {"json", "runtime", "stop-after", "checkpoint-every", "threads"}
    assert flags("forecast") - flags("deploy") == of_a_backtest | {"faults", "score-from"}
    weekdays = [day for day in np.arange("2024-01", "2024-04", dtype="M8[D]") if np.is_busday(day)]
    write(["x,1", "x,2"], 60, weekdays.__getitem__, header="geo,unit,time,u,y")
    table = {"site": ("geo", "unit"), "time": "time", "target": "y", "valid": "y=0..9"}
    picks = {"ahead": (1, 2), "known": "u", "quantiles": (0.1, 0.9), "holidays": "DE-BY"}
    for privacy in ("on", "off"):
        options = table | picks | {"privacy": privacy, "aggregate": "sum", "absent": "zero"}
        made = read_config(sn.deploy("rows.csv", privacy, **options)["x/2"])
        outline = made.forecast
        assert (outline.known, outline.quantiles, outline.holidays) == (("u",), (0.1, 0.9), "DE-BY")
        assert (made.aggregate, made.absent, made.clock.open) == ("sum", "zero", ("Mon-Fri",))
        assert outline.seasons == (5,) and tuple(outline.bounds[0]) == (0, 9)


@pytest.mark.parametrize("privacy", ["on", "off"])
def test_sites_deployed_from_times_across_take_a_row_for_each_reading(sites, privacy):
    months = [f"{2020 + t // 12}-{t % 12 + 1:02}" for t in range(30)]
    Path("rows.csv").write_text(f"shop,{','.join(months)}\na,{','.join(map(str, range(30)))}\n")
    flags = f"--ahead 1 --privacy {privacy} --port {sites.spare_port}"
    assert "with the columns time and value" in deploy(flags, "--across --site shop")
    with sn.Agent("sites/a/agent.toml") as agent:
        for value, month in enumerate(months):
            agent.learn({"time": month, "value": value})
        (coming,) = agent.forecast()
    assert coming["time"].startswith("2022-07") and coming["forecast"] == pytest.approx(30, abs=2)


def test_an_edit_cannot_make_a_private_site_share_its_readings():
    write()
    deploy("--ahead 1")
    edit("a", lambda values: values["forecast"].update(share_readings=True))
    with pytest.raises(sn.InputError, match="latest readings"):
        config()


@pytest.mark.parametrize("privacy", ["on", "off"])
def test_series_are_not_merged_where_a_column_tells_them_apart(privacy):
    write(["a,1", "a,2"], header="site,unit,time,u,y")
    assert "--site site,unit" in refusal(f"--ahead 1 --privacy {privacy}")


def test_stated_categories_replace_those_that_were_deployed():
    write(cells=lambda t: f"{['rain', 'sun'][t % 2]},{t}")
    deploy("--privacy off")
    assert "must start afresh" in deploy("--privacy off --categorical 'u=rain|snow|sun'")
    assert config().columns["features"][0]["categories"] == ["rain", "snow", "sun"]


def test_each_of_several_files_is_a_site():
    for name in "ab":
        write(name)
        Path("rows.csv").rename(f"{name}.csv")
    configs = sn.deploy(["a.csv", "b.csv"], "sites", time="time", target="y", features="u")
    assert sorted(configs) == ["a", "b"]
