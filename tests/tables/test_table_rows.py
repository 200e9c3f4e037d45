"""Skipped rows, users' names, categories, classes, deals and the warm-up."""

import csv
import json
from collections import Counter

import numpy as np
import pytest

import saddlenet as sn
from saddlenet import InputError, SaddlenetWarning
from saddlenet._base.csv import write_csv
from saddlenet._data.rules.schema import log_lines


def test_skipped_rows_are_counted_by_site_and_reason(load):
    text = "s,t,x,y\na,1,5,4\na,2,,4\nb,1,NA,4\n\nb,2,1,2,\nb,3,1,mq\nb,,1,1\n,4,1,1\na,5,1\n"
    text += "a,6,1,2\na,7,inf,2\nb,6,-999.0,2\na,8,1,2\nb,8,1,2\na,9,1,2\nb,9,1,2\nb,10,1,2\nEOF\n"
    census = load(text, site="s", time="t", missing="mq,-999").census
    assert census.sites["a"].skipped == {"missing x": 2, "too few cells": 1}
    assert census.sites["b"].skipped == {"missing x": 2, "missing y": 1, "missing time": 1}
    assert census.skipped_elsewhere == {
        "blank line": 1,
        "line that is no row": 1,
        "missing site": 1,
    }
    assert (census.rows, census.rows_used, census.rows_skipped) == (16, 8, 10)
    assert json.loads(json.dumps(census.to_json())) == census.to_json()


def test_a_row_with_too_many_cells_is_pointed_out(load):
    with pytest.warns(SaddlenetWarning, match="more cells than the header, first at .*line 3"):
        assert load("x,y\n1,2\n1,5,2\n3,4\n").census.skipped == {"too many cells": 1}


def test_text_in_a_number_column_is_located(load, save):
    files = [save("n,x,y\n,1,2\n", "a.csv"), save('Title\n\nn,x,y\n"a\nb",1,2\n,high,3\n', "b.csv")]
    with pytest.raises(InputError, match=r"b\.csv, line 6, column 'x': 'high'.*--missing 'high'"):
        load(files, features="x")
    with pytest.raises(InputError, match="'12%' is not a number"):
        load("x,y\n12%,1\n15%,2\n")


def test_a_site_with_no_usable_row_stays_as_a_relay(load):
    with pytest.warns(SaddlenetWarning, match=r"1 of 3 sites have no usable row.*\(b\)"):
        stream = load("s,x,y\na,1,2\nb,,2\nc,3,4\n", site="s")
    assert stream.sites == ["a", "b", "c"]


def test_names_stay_text_in_queries_and_outputs(load, contents):
    names = ["'); DROP TABLE raw; --", "007", "7", "<b>x</b>", "=1+1", "NA", "Zürich"]
    text = 's,"a""b",y\n' + "".join(f"{name},{k},1\n" for k, name in enumerate(names))
    stream = load(text, site="s", features=['a"b'], missing="it's")
    assert (contents(stream).sites, stream.schema.columns) == (names, ['a"b'])
    (logged,) = stream.logged_rows(stream.sites, 1)
    rows = list(csv.DictReader(log_lines(logged, np.arange(7.0), stream.schema, True).splitlines()))
    assert [row["site"] for row in rows] == [name.replace("=", "'=") for name in names]
    assert [(row["row"], row["prediction"]) for row in rows[:2]] == [("2", "0.0"), ("3", "1.0")]


def test_written_cells_never_run_as_formulas(tmp_path):
    write_csv(tmp_path / "a.csv", ["@a"], [["=1", " +x", "-1.5", -2, np.nan, None, "a\rb"]])
    assert (tmp_path / "a.csv").read_bytes() == b"'@a\n'=1,' +x,-1.5,-2,,,\"a\nb\"\n"


def test_names_that_differ_only_in_case_are_pointed_out(load):
    with pytest.warns(SaddlenetWarning, match="kept apart: 'BREST' and 'Brest'"):
        assert load("s,y\nBrest,1\nBREST,2\n", site="s").agents == 2


def test_a_category_first_seen_late_takes_the_reserved_column(load, contents):
    stream = load("s,c,y\na,N,1\nb,S,3\na,S,1\nb,W,1\n", site="s", warmup=1)
    assert stream.schema.columns == ["c=N", "c=S", "c (other)"]
    assert contents(stream).features == [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]]


def test_numbers_as_categories(load):
    stream = load("c,y\n007,1\n7,2\n7,3\n", categorical="c", warmup=2)
    assert stream.schema.columns == ["c=007", "c=7", "c (other)"]


def test_scales_come_from_the_warm_up_alone(load):
    x = np.random.default_rng(0).normal(1010, 7, 400)
    text = "x,one,y\n" + "".join(f"{value},0.1,{3 * value + 5}\n" for value in x)
    stream = load(text, warmup=None)
    moving, constant = stream.schema.features
    assert (moving.mean, moving.scale) == pytest.approx((x[:24].mean(), x[:24].std()))
    assert (stream.warmup, constant.mean, constant.scale) == (24, 0.1, 1)
    chunk = stream.read(0, 400)
    model = stream.schema.in_file_units(np.linalg.lstsq(chunk.features, chunk.targets)[0])
    assert (model["coefficients"]["x"], model["intercept"]) == pytest.approx((3, 5))
    assert load("".join(text.splitlines(True)[:51]), warmup=None).warmup == 5


@pytest.mark.parametrize(
    ("cells", "options", "signs", "labels"),
    [
        ("yes no yes", {}, [1, -1, 1], ("no", "yes")),
        ("yes no yes", {"positive": "no"}, [-1, 1, -1], ("yes", "no")),
        ("+1 0 1.0", {}, [1, -1, 1], ("0", "1")),
        ("TRUE false true", {}, [1, -1, 1], ("false", "true")),
        ("ok dos scan", {"negative": "ok"}, [-1, 1, 1], ("ok", "not ok")),
        ("ok dos scan", {"negative": "ok", "positive": "dos"}, [-1, 1], ("ok", "dos")),
    ],
)
def test_classes(load, contents, cells, options, signs, labels):
    stream = load("y\n" + cells.replace(" ", "\n"), classify=True, **options)
    assert (contents(stream).targets, stream.schema.labels) == (signs, labels)


def dealt(load, contents, **options):
    text = "x,y\n" + "".join(f"{k * 37 % 400},{'ab'[k % 2]}\n" for k in range(400))
    found = contents(load(text, agents=4, classify=True, **options))
    assert sorted(x for (x,) in found.features) == list(range(400))
    assert set(Counter(zip(found.rounds, found.sites, strict=True)).values()) == {1}
    return np.reshape(found.features, (100, 4)), np.reshape(found.targets, (100, 4))


def test_a_random_deal_follows_the_seed(load, contents):
    first, again, other = (dealt(load, contents, seed=seed)[1] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.abs(first.mean(axis=0)).max() < 0.3


def test_skewed_deals(load, contents):
    assert dealt(load, contents, deal="label", skew=1)[1].mean(axis=0).tolist() == [-1, -1, 1, 1]
    assert -1 < dealt(load, contents, deal="label", skew=0.7)[1][:, 0].mean() < -0.5
    assert (np.diff(dealt(load, contents, deal="x", skew=1)[0]) > 0).all()


def test_blocks_of_agents_and_other_orders_of_sites(load, contents):
    stream = load("s,y\na,1\nb,2\nc,3\na,4\nc,6\n", site="s")
    assert stream.read(1, 2, range(1, 3)).targets.tolist() == [6]
    moved = stream.with_sites(["c", "relay", "a"])
    assert contents(moved).targets == [3, 1, 6, 4]
    assert moved.census.skipped == {"site not in the network": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": None}, "--target.*has: x, c, y"),
        ({"target": "c"}, "'a' is not a number. To predict classes"),
        ({"features": "x,y"}, "both the target and a feature"),
        ({"target": "c", "positive": "z"}, "Choose from: a, b"),
        ({"site": "c", "agents": 2}, "Give only one"),
        ({"deal": "label"}, "needs --agents"),
        ({"every": "1h"}, "needs --time"),
        ({"lags": "0"}, "a lag is from 1"),
        ({"warmup": 3}, "none would be scored"),
        ({"feature": "x"}, "Did you mean 'features'"),
        ({"agents": 10**9}, "past the limit of 5,000,000.*400 GB"),
        ({"lags": "1-9000"}, "9,000 features is past the limit of 5,000.*648 MB"),
    ],
)
def test_bad_options(load, options, words):
    with pytest.raises(InputError, match=words):
        load("x,c,y\n1,a,1\n2,b,2\n3,a,3\n", **options)


def test_limits(load):
    with pytest.raises(InputError, match=r"1,001 categories in column 'c'.*memory.*--ignore"):
        load("c,y\n" + "".join(f"id{k},1\n" for k in range(1001)))
    with pytest.raises(InputError, match=r"5,001 features is past the limit.*LIBSVM"):
        load(",".join(["y", *(f"x{k}" for k in range(5001))]) + "\n" + "1," * 5001 + "1\n")
    with pytest.raises(InputError, match="a line past the limit"):
        load("x,y\n" + "1" * (17 * 2**20) + ",2\n")


def test_a_run_reports_models_in_the_files_units(load):
    x = np.random.default_rng(0).normal([1010, 0.1], [7, 0.01], (600, 2))
    rows = (f"{'abc'[k % 3]},{a},{b},{3 * a - 200 * b + 5}\n" for k, (a, b) in enumerate(x))
    stream = load("s,a,b,y\n" + "".join(rows), site="s", warmup=None)
    model = stream.schema.in_file_units(sn.run(stream, "cycle").comparator)
    assert model["coefficients"] == pytest.approx({"a": 3, "b": -200})


def test_more_than_two_classes_are_for_softmax(load, save, tmp_path):
    x = np.random.default_rng(0).uniform(-3, 3, 600)
    labels = np.array(["10", "2", "rare"])[np.digitize(x, [-1, 1])]
    text = "x,y\n" + "".join(f"{value},{label}\n" for value, label in zip(x, labels, strict=True))
    stream = load(text, classify=True, agents=3, deal="label", warmup=10)
    assert stream.schema.labels == ("2", "10", "rare")
    with pytest.raises(InputError, match=r"two classes, but column 'y' has 3.*softmax"):
        sn.run(stream, "cycle", loss="logistic")
    sn.save(sn.run(stream, "cycle", regret=False), tmp_path / "out")
    models, new = sn.load(tmp_path / "out"), save("x\n-2.5\n0\n2.5\nNA\n", "n.csv")
    assert models.predict(new, site=0).tolist() == ["10", "2", "rare", None]
    chances = models.predict(new, site=0, probabilities=True)[:3]
    assert (chances.argmax(axis=1).tolist(), chances.sum()) == ([1, 0, 2], pytest.approx(3))
    assert list(models.coefficients(0)["classes"]) == ["2", "10", "rare"]
    lines = (tmp_path / "out" / "models.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("site,class,intercept,x", 1 + 3 * 3)
    two, count = load(text, positive="rare").numbered()
    assert (count, two.read(0, 600).targets.tolist()) == (2, (x >= 1).tolist())
