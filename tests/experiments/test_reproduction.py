import csv
import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._cli.app import execute
from saddlenet._cli.display import progress
from saddlenet._experiments.reproduction import design, report
from saddlenet._experiments.reproduction.claims import Claim, Outcome, judge, trend
from saddlenet._experiments.reproduction.design import run_studies

pytestmark = pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")


def slope(horizons, regrets):
    return np.polyfit(np.log(horizons), np.log(regrets), 1)[0]


def test_the_published_method_has_linear_regret_on_the_adversary_and_the_damped_one_has_not():
    horizons = [1000, 4000, 16000]
    published, damped = (
        [
            sn.run(sn.Stream.scenario("oscillation", rounds=rounds), "path", name).regret.networked
            for rounds in horizons
        ]
        for name in ("saddle-point", "damped-saddle-point")
    )
    assert published[-1] / horizons[-1] == pytest.approx(1.02, abs=0.01)
    assert slope(horizons, damped) <= 0.55


@pytest.mark.parametrize(
    ("network", "agents"), [("random:p=0.2", 200), ("cycle", 50), ("grid", 50)]
)
def test_damped_regret_grows_no_faster_than_root_t_on_the_published_networks(network, agents):
    sweep = {"rounds": [1000, 4000, 16000]}
    found = sn.compare(
        "sensors", network, ["damped-saddle-point"], agents=agents, trials=1, sweep=sweep
    )
    assert slope(sweep["rounds"], [row.regret.mean for row in found.rows]) <= 0.55


def test_where_minimisers_differ_a_decaying_step_matters_more_than_prices():
    damped = "damped-saddle-point"
    specs = [f"{damped}:step=0.15,schedule=sqrt", "dogd:first_step=0.1", damped]
    decaying, dogd, constant = sn.compare("sensors-mixed", "grid", specs, trials=3, seed=5).rows
    assert decaying.minus(dogd).mean < 0
    assert dogd.minus(constant).band[1] < 0


def test_the_command_writes_everything_and_repeats_exactly(tmp_path, capsys):
    assert execute(["reproduce", "--quick", "--out", str(tmp_path)]) == 0
    assert "Verdict" in capsys.readouterr().out
    assert len([*tmp_path.glob("*.png")]) == len([*tmp_path.glob("*.pdf")]) == 8
    assert "smaller than the talk" in (tmp_path / "report.html").read_text(encoding="utf-8")
    stored = json.loads((tmp_path / "claims.json").read_text(encoding="utf-8"))
    studies = run_studies(design.QUICK, 1, lambda total: progress("", total))
    assert stored == report.as_json(studies, judge(studies))
    verdicts = {claim["claim"]: claim["verdict"] for claim in stored["claims"]}
    assert verdicts["The lemma"] == "holds"
    assert (
        verdicts["The lazy form keeps within its proved bound, against the adversary too"]
        == "holds"
    )
    assert "DOGD keeps a constant regret / t where minimisers differ" in verdicts
    assert "The default beats them there, untuned" in verdicts
    assert "DOGD, tuned" in (tmp_path / "minimisers.tex").read_text(encoding="utf-8")
    # So short a run stays within the theorems' bound: the verdict comes from the runs.
    assert verdicts["The theorem on local regret, as we read it"] == "holds"
    assert execute(["reproduce", "--quick", "--out", str(tmp_path)]) == 2

    with open(tmp_path / "runs.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len({row["study"] for row in rows}) == 6
    for row in rows[::-23]:
        size = {name: int(row[name]) for name in ("agents", "rounds", "seed")}
        again = sn.run(
            sn.Stream.scenario(row["scenario"], **size),
            row["network"],
            row["spec"],
            domain=row["domain"] or None,
            seed=size["seed"],
            stop_on_divergence=False,
        )
        assert again.regret.networked == float(row["regret_networked"])


def test_the_loose_dual_set_of_the_theorems_gives_the_same_run_as_none():
    stream = sn.Stream.scenario("sensors", agents=50)
    free = sn.run(stream, "grid", "saddle-point", domain=design.BALL)
    lipschitz = sn.bounds(free).beforehand.lipschitz
    proved = sn.run(stream, "grid", sn.SaddlePoint(lipschitz=lipschitz), domain=design.BALL)
    assert sn.bounds(proved).conditions_met
    assert proved.regret.networked == pytest.approx(free.regret.networked, rel=1e-6)


@given(st.lists(st.booleans(), min_size=12, max_size=12))
def test_a_verdict_names_exactly_the_settings_where_a_claim_holds(passes):
    settings = list(product("ab", "klm", "xy"))
    outcomes = {key: Outcome(holds, 0.0) for key, holds in zip(settings, passes, strict=True)}
    verdict = Claim("", "", outcomes).verdict
    rules = verdict.removeprefix("holds only when ").split("; or when ")
    said = [
        verdict == "holds" or any(set(rule.split(" and ")) <= set(key) for rule in rules)
        for key in settings
    ]
    assert said == passes
    assert (verdict == "fails") == (not any(passes))


def test_a_verdict_leaves_out_what_does_not_matter():
    outcomes = {key: Outcome("k" in key, 0.0) for key in product("ab", "klm")}
    assert Claim("", "", outcomes).verdict == "holds only when k"


def test_trends():
    t = np.arange(1.0, 1001)
    assert trend(np.sqrt(t) / t) == "falls"
    assert trend((50 + 5 * t) / t) == "levels off"
    assert trend((500 + t * t / 100) / t) == "diverges"
    assert trend(np.where(t > 1, 1e15, 1) / t) == "diverges"
    assert trend(np.where(t > 9, np.inf, 1)) == "diverges"
