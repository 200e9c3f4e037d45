"""Stored models on new rows, as a table and one row at a time."""

import csv
import io
import json
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pytest

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import Schema, cell_sql, predicting
from saddlenet._data.files.database import open_database
from saddlenet._data.rules.cells import CellRules
from saddlenet._data.rules.encoder import RowEncoder

TEXT = "s,t,x,y\n" + "".join(f"{s},{t},{t * t},{3 * t + 7}\n" for t in range(4) for s in "ab")


def predict_table(schema, options, models, source, site=None):
    def predict(features, agents):
        return (features @ np.array(list(models.values())).T)[np.arange(len(agents)), agents]

    return predicting.predict_table(schema, options, list(models), predict, source, site)


@pytest.fixture
def predict(load, save):
    """With models whose coefficients in the file's units are known."""

    def predict(new, site=None, **options):
        stream = load(TEXT, site="s", time="t", warmup=3, **options)
        (feature,), target = stream.schema.features, stream.schema.target
        models = {
            name: np.array([slope * feature.scale, slope * feature.mean + 5 - target.mean])
            / target.scale
            for name, slope in {"a": 3, "b": -1}.items()
        }
        source = save(new, "new.csv") if isinstance(new, str) else new
        return predict_table(stream.schema, stream.options, models, source, site)

    return predict


def test_each_row_gets_its_sites_model_in_the_inputs_order(predict):
    with pytest.warns(SaddlenetWarning, match="no prediction, for the sites =c"):
        found = predict("X;note;S\n1,5;;b\n\n2;;a\nNA;;a\n1;;=c\n")
    np.testing.assert_allclose(found.values, [3.5, 11, np.nan, np.nan])
    found.write_csv(out := io.StringIO())
    header, *rows = csv.reader(out.getvalue().splitlines())
    assert header == ["row", "site", "prediction", "skipped"]
    assert [row[0] for row in rows] == ["2", "4", "5", "6"]
    assert rows[2:] == [["5", "a", "", "missing x"], ["6", "'=c", "", "no model for the site"]]


def test_one_sites_model_for_all_rows(predict):
    for source in "x\n1\n2\n", "s,x\nb,1\n,2\n", pd.DataFrame({"x": [1, 2]}):
        np.testing.assert_allclose(predict(source, "a").values, [8, 11])


def test_lags_come_from_the_new_rows_in_time_order(predict):
    found = predict("s,t,y\na,3,\na,1,10\nb,1,0\na,2,20\n", features="none", lags=1)
    np.testing.assert_allclose(found.values, [65, np.nan, np.nan, 35])
    assert found.times.tolist() == ["3", "1", "1", "2"]


@pytest.mark.parametrize(
    ("new", "site", "words"),
    [
        ("x\n1\n", None, "no column 's'.*--site: a, b"),
        ("x\n1\n", "c", "no site 'c'"),
        ("s,x\nc,1\n", None, "no site 'c'"),
        ("s,z\na,1\n", None, "no column.*'x'"),
        ("s,x\na,high\n", None, "line 2, column 'x'"),
        ("s,x\n", None, "no row"),
        ("1 1:2\n", "a", "learned from a table"),
    ],
)
def test_bad_input(predict, new, site, words):
    with pytest.raises(InputError, match=words):
        predict(new, site)


def test_classes_and_categories(load, save):
    stream = load("c,y\nN,no\nS,yes\nS,yes\n", classify=True, warmup=2)
    models = {"table": np.array([-2.0, 1, 3, 0])}
    found = predict_table(stream.schema, stream.options, models, save("c\nN\nS\n7\nNA\n", "n.csv"))
    assert found.values.tolist() == ["no", "yes", "yes", None]
    assert found.z[:3].tolist() == [-2, 1, 3]


def test_libsvm_features_that_the_run_never_saw_have_no_weight(load, save):
    stream = load("1 40:1\n2 1:1\n", agents=2)
    models, new = {"0": np.arange(41.0)}, save("0 3:2 99:5\n0\n", "new")
    assert predict_table(stream.schema, stream.options, models, new, "0").values.tolist() == [
        44,
        40,
    ]


def test_rows_one_at_a_time_are_encoded_as_the_table_is(load):
    text = "x;c;y\n1,5;N;1\n2;S;2\n3;N;3\n4;S;5\nmq;N;4\n5;W;\n6;W;7\n7;W;9\n8;;1\n9;N;2\n"
    stream = load(text, missing="mq", lags=1, warmup=4)
    schema = Schema.from_json(json.loads(json.dumps(stream.schema.to_json())))
    assert schema == stream.schema
    state, encoded = None, []
    for row in csv.DictReader(io.StringIO(text.upper()), delimiter=";"):
        encoder = RowEncoder(schema, state)
        encoded.append(encoder.encode(encoder.read(row)))
        state = json.loads(json.dumps(encoder.state))
    features, targets, _ = zip(*(row for row in encoded if row[2] is None), strict=True)
    chunk = stream.read(0, stream.rounds)
    assert np.array_equal(features, chunk.features) and np.array_equal(targets, chunk.targets)
    assert sorted(why for *_, why in encoded if why) == sorted(
        why for why, rows in stream.census.skipped.items() for _ in range(rows)
    )


PIECES = ["", "1", "0", "234", ".", ",", " ", "\u00a0", "-", "−", "e", "NA", "inf", "x"]
CELLS = sorted(
    {"-999", "-999,0", "+1", "1,234.5", "1.234,5", *map("".join, product(PIECES, repeat=3))}
)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("grouped", [False, True])
def test_sql_and_python_read_a_cell_alike(decimal, grouped):
    rules = CellRules(("-999", "x"), decimal, grouped)
    parsed = cell_sql.parse("c", rules)
    number, word = cell_sql.number(parsed, rules), cell_sql.word("c", parsed, rules, True, False)

    def in_python(cell):
        with suppress(InputError):
            if not np.isnan(value := rules.number(cell, "")):
                return cell, value, rules.text(cell)
        return cell, None, rules.text(cell)

    with open_database() as database:
        query = f"SELECT c, {number}, {word} FROM (SELECT unnest(split(?, '|')) AS c)"
        assert set(database.rows(query, "|".join(CELLS))) == set(map(in_python, CELLS))
