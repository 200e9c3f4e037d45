"""Losses that are no function of one prediction, at agents and in a rehearsal."""

import csv

import numpy as np
import pytest
from commands import model_array, saddlenet, summary

import saddlenet as sn

OBJECTIVE = """
import saddlenet as sn

class Centre(sn.Objective):
    def dimension(self, columns):
        return 2

    def value(self, x, features, target):
        return (x[0] - features[0]) ** 2 + (x[1] - target) ** 2

    def gradient(self, x, features, target):
        slope = 2.0 * x
        slope[0] -= 2.0 * features[0]
        slope[1] -= 2.0 * target
        return slope
"""
TABLE = "--site site --time t --target y --features a,b"


def three_classes(sites, name):
    rows = (line.rsplit(",", 1) for line in sites.lines(name, range(1, 101)))
    return [
        f"{row},{'low' if float(y) < 3 else 'mid' if float(y) < 7 else 'top'}\n" for row, y in rows
    ]


def run_both(sites, lines, *flags):
    """A's last status, and the summaries of a local run and of a rehearsal."""
    sites.deploy("AB", "--lockstep", *flags, lines=lines["A"] + lines["B"])
    for name, own in lines.items():
        sites.feed(name, lines=own)
    sites.run("AB", stop_after=40)
    run = f"run {sites.sample} {TABLE} {' '.join(flags)}"
    return sites.run("AB")["A"], summary(run), summary(f"{run} --runtime live")


def test_softmax(sites):
    lines = {name: three_classes(sites, name) for name in "AB"}
    status, *summaries = run_both(sites, lines, "--loss", "softmax")
    for other in summaries:
        for label, model in other["models"]["A"]["classes"].items():
            sites.assert_same_model(status["model"]["classes"][label], model)
    assert status["mean_loss"]["all"] == pytest.approx(other["sites"]["A"]["mean_loss"]["own"])
    later = sites.predictions("A")[50:]
    assert sum(row["prediction"] == row["target"] for row in later) >= 40
    assert all(float(row[f"p({row['prediction']})"]) > 1 / 3 for row in later)
    assert 0 < status["recent_error"] < 0.3
    (rows := sites.folder / "new.csv").write_text("a,b\n1003,0\n997,0\n")
    predicted = csv.DictReader(saddlenet(f"predict {sites.folder / 'A'} {rows}").out.split())
    assert [row["prediction"] for row in predicted] == ["top", "low"]
    with sn.Agent(sites.path("A")) as agent:
        assert [agent.predict({"a": a, "b": 0}) for a in (1003, None)] == ["top", None]


def test_an_objective_with_its_own_dimension_and_no_predictions(sites):
    (sites.folder / "centre.py").write_text(OBJECTIVE)
    lines = {name: sites.lines(name, range(1, 101)) for name in "AB"}
    status, local, rehearsed = run_both(sites, lines, "--loss", f"{sites.folder}/centre.py:Centre")
    assert len(status["model"]["coefficients"]) == 2 and status["recent_error"] is None
    sites.assert_same_model(status["model"], local["models"]["A"])
    np.testing.assert_allclose(model_array(rehearsed), model_array(local), atol=1e-9)
    assert {row["prediction"] for row in sites.predictions("A")} == {""}
    assert sn.load(sites.folder / "A").coefficients("A") == status["model"]


def test_softmax_is_neither_personal_nor_private(sites):
    sites.sample.write_text(sites.header + "".join(three_classes(sites, "A")))
    deploy = f"deploy {sites.sample} {TABLE} --out {sites.folder} --force --loss softmax"
    assert "--privacy off" in saddlenet(deploy).err
    assert "--personal needs" in saddlenet(f"{deploy} --privacy off --personal").err
    assert saddlenet(f"{deploy} --privacy off").status == 0 and not sites.config("A")["personal"]
