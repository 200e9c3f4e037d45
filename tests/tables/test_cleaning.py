"""Wild values, joined rows and absent rows, as a run, a resume and a prediction see them."""

import numpy as np
import pandas as pd
import pytest

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import encode_table, paging, predict_table, reopen_table


def line(rows=300):
    x = np.random.default_rng(0).normal(size=rows)
    return pd.DataFrame({"t": range(rows), "x": x, "y": 2 * x})


@pytest.mark.parametrize("code", [-999, 999, 999_999, 3.4e38])
@pytest.mark.parametrize("rows", [[0], [5, 6], [200, 201]])
def test_a_loggers_code_is_as_a_blank(load, contents, code, rows):
    coded, blank = line(), line()
    coded.loc[rows, "x"], blank.loc[rows, "x"] = code, None
    options = {"time": "t", "lags": "x:1", "warmup": 24}
    with pytest.warns(SaddlenetWarning, match=f"{len(rows)} in x.*row {rows[0] + 1}, column 'x'"):
        stream = load(coded, **options)
    expected = load(blank, **options)
    assert (stream.schema, contents(stream)) == (expected.schema, contents(expected))
    assert stream.census.skipped["absurd x"] == stream.census.changed["absurd x"] == len(rows)


@pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning")
def test_codes_under_valid_fill_resume_and_predict(load, save, contents):
    frame = line()
    frame.loc[[0, 100], "x"], frame.loc[200:, "y"] = -999, frame.y + 500
    path = save(frame.to_csv(index=False))
    assert load(path, time="t", valid="x=-1000..").census.rows_used == 300
    assert load(path, time="t", fill=1).census.skipped == {"absurd x": 1}
    stream = load(path, time="t", warmup=24)
    stored = stream.description.stored()
    assert contents(reopen_table(stored, 150)) == contents(stream)
    assert reopen_table(stored | {"release": 2}, 150).census.rows_used == 300
    new = save("x\n999\n0.5\n", "new.csv")
    found = predict_table(stream.schema, stream.options, ["table"], lambda h, _: h[:, 0], new)
    assert found.reasons.tolist() == ["absurd x", ""]
    features, targets = encode_table(stream.schema, stream.options, path)
    assert (features[:, :1].tolist(), targets.tolist()) == (
        contents(stream).features,
        contents(stream).targets,
    )


def sales():
    rng = np.random.default_rng(1)
    times = pd.Timestamp("2024-03-20") + pd.to_timedelta(rng.choice(480, 40, False), "h")
    return pd.DataFrame(
        {
            "s": rng.choice([*"abc"], 40),
            "t": times,
            "x": rng.random(40),
            "y": rng.integers(1, 9, 40),
        }
    )


@pytest.mark.parametrize("how", ["mean", "sum", "last"])
def test_aggregate_is_a_group_by(load, contents, how):
    frame = sales()
    stream = load(frame, site="s", time="t", every="2d", aggregate=how)
    bins = pd.Grouper(key="t", freq="2D", origin="2000-01-03")
    groups = frame.sort_values("t").groupby([bins, "s"])
    expected = groups.agg({"x": how.replace("sum", "mean"), "y": how}).dropna()
    found = contents(stream)
    assert found.targets == pytest.approx(expected.y.tolist())
    assert np.ravel(found.features) == pytest.approx(expected.x.tolist())
    assert stream.census.changed == {"rows joined": 40 - len(expected)}


@pytest.mark.parametrize("every", ["1d", None])
def test_absent_steps_are_zeros_from_a_sites_first_row(load, contents, monkeypatch, every):
    monkeypatch.setattr(paging, "PAGE_NUMBERS", 60)
    frame = sales().drop(columns="x").assign(day=lambda rows: rows.t.dt.floor("D"))
    options = {"time": "t" if every else "day", "every": every, "timezone": "Europe/Paris"}
    stream = load(frame, site="s", features="none", aggregate="sum", absent="zero", **options)
    sums = frame.pivot_table("y", "day", "s", "sum").asfreq("D")
    expected = sums.fillna(0).where(sums.ffill().notna()).stack().dropna()
    assert contents(stream).targets == expected.tolist()
    assert stream.census.changed["absent rows read as 0"] == (expected == 0).sum()


def test_absent_steps_in_lags_at_a_resume_and_in_predictions(load, save, contents):
    text = "t,y\n2024-01-01,5\n2024-02-01,6\n2024-04-01,7\n2024-05-01,\n2024-06-01,8\n"
    stream = load(path := save(text), time="t", lags=1, absent="zero")
    assert (contents(stream).features, contents(stream).targets) == ([[5], [6], [0]], [6, 0, 7])
    found = predict_table(stream.schema, stream.options, ["table"], lambda h, _: h[:, 0], path)
    assert found.values[:4].tolist() == pytest.approx([np.nan, 5, 0, 7], nan_ok=True)
    save(text + "2024-03-01,9\n2024-08-01,4\n")
    later = reopen_table(stream.description.stored(), 6)
    assert (contents(later).targets, later.census.rows_late) == ([6, 0, 7, 0, 4], 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"absent": "zero"}, "needs the rows' step.*--every"),
        ({"aggregate": "max"}, "mean or sum or last"),
        ({"aggregate": "sum", "classify": True}, "Classes have no"),
        ({"aggregate": "sum", "agents": 2}, "Leave out --agents"),
    ],
)
def test_what_cannot_be_joined_or_added(load, options, words):
    with pytest.raises(InputError, match=words):
        load("t,y\n1,1\n3,2\n6,3\n", time="t", **options)
