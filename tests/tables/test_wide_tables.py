"""One column for each site."""

import json

import numpy as np
import pandas as pd
import pytest

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import paging, predict_table, reopen_table

WIDE = {"wide": True, "target": None, "time": "t"}
pytestmark = pytest.mark.filterwarnings("error::saddlenet._base.errors.SaddlenetWarning")


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    loads = rng.normal(50, 5, (40, 4)).round(2)
    loads[rng.random(loads.shape) < 0.1] = np.nan
    hours = pd.date_range("2025-05-01", periods=40, freq="h", name="t")
    return pd.DataFrame(loads, hours, ["west", "10", "9", "heat"]).drop(hours[17])


@pytest.mark.parametrize(
    "options",
    [
        {"lags": "1h,3h", "ignore": "heat"},
        {"lags": "1h,heat:2h", "features": "heat", "fill": "2h", "valid": "value=42.."},
        {"every": "4h", "features": "heat", "lags": "4h"},
    ],
)
def test_a_wide_table_is_its_long_layout(load, contents, frame, options, monkeypatch):
    long = frame.reset_index().melt(["t", "heat"], var_name="s")
    shared = {"features": "none", "warmup": 8} | options
    expected = load(long, site="s", time="t", target="value", **shared)
    monkeypatch.setattr(paging, "PAGE_NUMBERS", 200)
    for source in frame, frame.sample(frac=1, random_state=0).to_csv(sep=";", decimal=","):
        stream = load(source, **WIDE, **options, warmup=8)
        assert stream.sites == expected.sites == ["10", "9", "west"]
        found, wanted = contents(stream), contents(expected)
        assert (found.rounds, found.sites) == (wanted.rounds, wanted.sites)
        np.testing.assert_allclose(found.features, wanted.features, atol=1e-12)
        np.testing.assert_allclose(found.targets, wanted.targets, atol=1e-12)
        assert stream.census.sites == expected.census.sites
        assert stream.census.filled == expected.census.filled


def test_untidy_lines_and_several_files(load, save, contents):
    first = save("Loads\n\nt,b,a\n1,1,mq\n\nt,b,a\n2,3\n3,4,5,6\nTotal,4,x\nEOF\n", "one.csv")
    with pytest.warns(SaddlenetWarning, match="more cells than the header, first at .*line 8"):
        stream = load([first, save("c,T,a\n7,2,8\n", "two.csv")], **WIDE, missing="mq")
    found = contents(stream)
    assert list(zip(found.rounds, found.sites, found.targets, strict=True)) == [
        (0, "b", 1),
        (1, "a", 8),
        (1, "b", 3),
        (1, "c", 7),
    ]
    assert stream.census.skipped["too many cells"] == 1


def test_no_times_classes_and_an_unnamed_index(load, contents):
    found = contents(load("a,b\non,off\noff,\n", wide=True, target=None, positive="on"))
    assert (found.rounds, found.targets) == ([0, 0, 1], [1, -1, -1])
    stream = load(",a,b\n2025-01-02,1,2\n2025-01-01,3,4\n", **WIDE | {"time": "index"})
    assert contents(stream).targets == [3, 4, 1, 2]


def test_a_range_for_one_site(load, contents):
    assert contents(load("t,a,b\n1,5,5\n2,1,9\n", **WIDE, valid="a=0..2")).targets == [5, 1, 9]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("t,a,b\n1,2,3\n", {"time": "t", "site": "site"}, "give --wide"),
        ("t,a,b\n1,2,3\n", {"time": "t", "target": None}, "give --wide"),
        ("t,a,b\n1,2,3\n2,4,off\n", WIDE, "line 3, column 'b': 'off'.*--ignore"),
        ("t,a,a\n1,2,3\n", WIDE, "2 columns named 'a'"),
        ("t\n1\n", WIDE, "no column left"),
        ("t,a\n1,2\n", WIDE | {"ignore": "aa"}, "Did you mean 'a'"),
        ("t,a\n1,2\n", WIDE | {"target": "a"}, "leave out --target"),
        ("t,a\n1,2\n", WIDE | {"agents": 2}, "Give only one"),
        ('t,a\n1,"2\n3,4\n', WIDE, "line 2: a quote"),
    ],
)
def test_bad_input(load, text, options, words):
    with pytest.raises(InputError, match=words):
        load(text, **options)


def test_a_wide_run_is_resumed_and_predicts(load, save, contents):
    text = "t,b,a\n1,1,2\n2,3,4\n"
    stream = load(text, **WIDE, lags=1)
    save(text + "3,5,6\n")
    again = reopen_table(json.loads(json.dumps(stream.description.stored())), 2)
    assert (contents(again).features, contents(again).targets) == (
        [[2], [1], [4], [3]],
        [4, 3, 6, 5],
    )

    def predict(features, agents):
        return features[:, 0] + 100 * agents

    new = save("t,a,b\n8,10,20\n9,,\n", "new.csv")
    found = predict_table(stream.schema, stream.options, stream.sites, predict, new)
    np.testing.assert_array_equal(found.values, [np.nan, np.nan, 10, 120])
    assert (found.sites.tolist(), found.times.tolist()) == (list("abab"), list("8899"))


def test_columns_that_are_hardly_sites_are_pointed_out(load):
    with pytest.warns(SaddlenetWarning, match=r"as sites: Hour, Total. .*--time or --ignore"):
        load("t,Hour,Daytona,Troy,Total\n2024-05-01,1,2,3,5\n", **WIDE)


def test_an_ignored_column_may_be_lagged_or_screened(load, contents):
    text = "t,a,temp,qc\n1,10,5,0\n2,20,6,0\n3,30,7,9\n"
    with pytest.warns(SaddlenetWarning, match="Only 1 of 3"):
        found = contents(load(text, **WIDE, ignore="temp,qc", lags="temp:1", valid="qc=..1"))
    assert (found.sites, found.features, found.targets) == (["a"], [[5]], [20])
    with pytest.raises(InputError, match=r"reads column 'temp' as a site.*--features or --ignore"):
        load(text, **WIDE, lags="temp:1")
