"""A folder keeps its readings, so a resumed forecast is one run on all the rows."""

import errno
import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import saddlenet, summary
from hypothesis import given, settings
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._forecast.backtest import Backtest

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::saddlenet.SaddlenetWarning"),
]
COLUMNS = {"site": "site", "time": "time", "target": "y"}
FLAGS = "--site site --time time --target y"


def assert_same(found, expected):
    for table in "forecast", "backtest":
        pd.testing.assert_frame_equal(
            *(pd.DataFrame(getattr(each, table)) for each in (found, expected)), check_exact=True
        )
    assert found.to_dict()["ahead"] == expected.to_dict()["ahead"]


@pytest.fixture
def steps_run(monkeypatch):
    """How many steps each forecast from now on has run."""
    counts, start, follow = [], Backtest.__init__, Backtest.follow

    def started(self, *given):
        counts.append(0)
        start(self, *given)

    def followed(self, batch, played):
        counts[-1] += batch.rows.rounds
        return follow(self, batch, played)

    monkeypatch.setattr(Backtest, "__init__", started)
    monkeypatch.setattr(Backtest, "follow", followed)
    return counts


KINDS = {
    "hours": (pd.date_range("2027-01-01", periods=120, freq="h"), {}),
    "weekdays": (pd.bdate_range("2027-01-04", periods=120), {"known": "x"}),
    "days' sums": (
        pd.date_range("2027-01-01", periods=118, freq="6h"),
        {"every": "1d", "aggregate": "sum", "absent": "zero"},
    ),
    "local months": (pd.date_range("2017-11-01", periods=120, freq="MS", tz="Europe/Paris"), {}),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=2, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32))
def test_any_pieces_in_any_order_give_one_run_on_all_the_rows(kind, seed):
    """Sites lag, join late and are corrected, and one row is dated years ahead."""
    rng, (times, options) = np.random.default_rng(seed), KINDS[kind]
    frame = pd.MultiIndex.from_product([times, [*"bcda"]], names=["time", "site"]).to_frame(False)
    frame["y"], frame["x"] = (
        rng.normal(50, 5, len(frame)).round(1),
        rng.integers(2, size=len(frame)),
    )
    frame = frame[rng.random(len(frame)) > 0.05]
    piece = np.digitize(np.arange(len(frame)), np.sort(rng.integers(8, len(frame), 3)))
    piece = np.where(rng.random(len(frame)) < 0.05, rng.integers(4, size=len(frame)), piece)
    piece = np.where(frame["site"] == "a", np.maximum(piece, rng.integers(4)), piece)
    pieces = [frame[piece == k] for k in np.argsort(rng.random(4) + np.arange(4) / 3)]
    pieces = sorted(pieces, key=lambda rows: rows["time"].nunique() < 8)  # the first shows the step
    stray = frame[-1:].assign(time=times[-1] + pd.DateOffset(years=3))
    pieces[1] = pd.concat([pieces[1], stray])
    restated = frame.sample(3, random_state=rng).assign(y=lambda rows: 2 * rows["y"], x=7)
    pieces += [restated, frame.drop(index=restated.index).sample(20, random_state=rng)]
    frame.loc[restated.index] = restated

    def written(rows):  # as text, in which only the offsets tell of the zone
        return rows.assign(time=rows["time"].map(pd.Timestamp.isoformat))

    options = COLUMNS | options | {"ahead": (1, 3)}
    with tempfile.TemporaryDirectory() as out, pytest.MonkeyPatch.context() as patch:
        patch.setattr("saddlenet._data.files.store.BLOCK_NUMBERS", 300)
        sn.forecast(written(pieces[0]), **options, out=out)
        for rows in pieces[1:]:
            resumed = sn.forecast(written(rows), out=out, resume=True)
    assert_same(resumed, sn.forecast(written(frame), **options))
    assert resumed.to_dict()["corrections"] == 3


def test_new_rows_cost_their_own_steps_and_a_late_row_a_few_times_its_age(hourly, steps_run):
    frame = hourly(1200)
    late = frame.index == 4 * 1100
    sn.forecast(frame[:-96][~late[:-96]], **COLUMNS, out="out")
    sn.forecast(frame[-96:], out="out", resume=True)
    sn.forecast(frame, out="out", resume=True)
    resumed = sn.forecast(frame[:400], out="out", resume=True)
    assert steps_run[:2] == [1176, 25] and 100 <= steps_run[2] <= 400 and steps_run[3] == 1
    assert_same(resumed, sn.forecast(frame, **COLUMNS))


def test_the_backtests_file_is_spelled_again_only_where_it_changed(hourly, monkeypatch):
    from saddlenet._forecast import log

    monkeypatch.setattr(log, "PAGE_ROWS", 200)
    frame, pages, spell = hourly(), [], log.as_lines
    sn.forecast(frame, **COLUMNS, out="whole")
    sn.forecast(frame[:-8], **COLUMNS, out="parts")
    path = Path("parts/backtest.csv")
    monkeypatch.setattr(log, "as_lines", lambda *a, **k: pages.append(a) or spell(*a, **k))
    sn.forecast(frame[-8:], out="parts", resume=True)
    assert len(pages) == 1  # of eight
    whole = Path("whole/backtest.csv").read_bytes()
    assert path.read_bytes() == whole
    for damaged in whole[: len(whole) // 2], whole.replace(b"b,", b"B,", 1):
        path.write_bytes(damaged)
        sn.forecast(out="parts", resume=True)
        assert path.read_bytes() == whole


def test_an_evening_completes_its_day(hourly):
    frame = hourly(480)
    sn.forecast(frame[:-48], **COLUMNS, every="1d", out="out")
    resumed = sn.forecast(frame[-48:], out="out", resume=True)
    assert resumed.backtest["actual"][-1] == pytest.approx(frame["y"][-93::4].mean())
    assert_same(resumed, sn.forecast(frame, **COLUMNS, every="1d"))


def test_a_plan_that_is_withdrawn_no_longer_counts():
    rng, days = np.random.default_rng(0), pd.date_range("2027-01-01", periods=202)
    promo = np.append(rng.random(200) < 0.3, [False, True]).astype(int)
    frame = pd.DataFrame({"time": days, "y": 100 + 50 * promo + rng.normal(size=202), "x": promo})
    frame.loc[200:, "y"] = np.nan
    options = {"time": "time", "target": "y", "known": "x", "ahead": 2, "out": "out"}
    assert sn.forecast(frame, **options).forecast["forecast"] == pytest.approx([150], abs=8)
    resumed = sn.forecast(frame[201:].assign(x=0), **options, resume=True)
    assert resumed.forecast["forecast"] == pytest.approx([100], abs=8)


def test_lines_added_to_a_file_do_not_undo_a_correction_from_another(hourly):
    frame = hourly(60)
    frame[:200].to_csv("rows.csv", index=False)
    summary(f"forecast rows.csv {FLAGS} --out out")
    frame.loc[100, "y"] = 74.0
    frame[100:101].to_csv("restated.csv", index=False)
    assert summary("resume out restated.csv")["corrections"] == 1
    frame[200:].to_csv("rows.csv", index=False, header=False, mode="a")
    found = summary("resume out rows.csv")
    assert (found["steps"], found["corrections"]) == (60, 1)
    frame[:0].to_csv("quiet-night.csv", index=False)
    assert summary("resume out quiet-night.csv") == found
    frame[:1].assign(site="A").to_csv("misspelt.csv", index=False)
    shutil.copytree("out", "copy")
    assert "kept apart: 'a' and 'A'" in saddlenet("resume copy misspelt.csv").err
    assert 74 in set(pd.read_csv("out/backtest.csv")["actual"])
    frame.assign(time=frame["time"] + pd.Timedelta("60h")).to_csv("rows.csv", index=False)
    assert summary("resume out")["readings"] == 480  # it was overwritten


def test_sales_that_are_added_to_a_log_count_with_their_day():
    Path("log.csv").write_text(
        "time,y\n" + "".join(f"2027-01-{d:02},1\n" * 2 for d in range(1, 20))
    )
    summary("forecast log.csv --time time --target y --aggregate sum --out out")
    with open("log.csv", "a") as file:
        file.write("2027-01-19,1\n2027-01-20,1\n")
    summary("resume out")
    assert list(pd.read_csv("out/backtest.csv")["actual"][-3:]) == [2, 3, 1]


def test_keywords_apply_or_are_refused_and_a_refusal_changes_nothing(hourly):
    frame = hourly(120).assign(x=1)
    sn.forecast(frame[:400], **COLUMNS, out="out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    for keywords, message in [
        ({"no_such_keyword": 1}, "no_such_keyword"),
        ({"valid": "y=0..9"}, "valid is 'y=0..9'"),
        ({"known": "x"}, "known is 'x'"),
        ({"interval": 90.0}, "--interval"),
        ({"algorithm": "alone:what=1"}, "what"),
        ({"force": True}, "only one"),
    ]:
        with pytest.raises(sn.InputError, match=message):
            sn.forecast(frame[400:], out="out", resume=True, **keywords)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before
    changes = {"ahead": 2, "every": "2h", "network": "path", "score_from": "2027-01-03"}
    sn.forecast(frame[400:], out="out", resume=True, **COLUMNS, **changes)
    whole = sn.forecast(frame, **COLUMNS, **changes)
    assert_same(sn.forecast(out="out", resume=True), whole)
    assert whole.ahead[2]["forecasts"] == 4 * 36
    assert summary("resume out --every 4h")["steps"] == 30


def test_resume_takes_the_flags_that_its_refusals_name(hourly):
    hourly(24).to_csv("old.csv", index=False)
    summary(f"forecast old.csv {FLAGS} --missing=-1 --out out")
    rows = "".join(
        f"{site},02/01/2027,{y}\n" for site, y in zip("abc", (20, "mq", -1), strict=True)
    )
    Path("new.csv").write_text(f"site,time,y\n{rows}")
    assert "--missing" in saddlenet("resume out new.csv").err
    assert "read with" in saddlenet("resume out new.csv --missing 20").err
    found = summary("resume out new.csv --missing mq --date-format day-first")
    assert (found["steps"], found["readings"]) == (25, 97)


def test_a_new_site_joins_the_folders_network_or_forecasts_alone(hourly):
    frame, links = hourly(60, "abcde"), [("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")]
    old, new = frame[frame["site"] != "b"], frame[frame["site"] == "b"]
    sn.forecast(old, **COLUMNS, network=links, out="out")  # b only relays
    assert_same(
        sn.forecast(new, out="out", resume=True), sn.forecast(frame, **COLUMNS, network=links)
    )
    with pytest.warns(sn.SaddlenetWarning, match="forecasts alone: aa"):
        joined = sn.forecast(new.assign(site="aa"), out="out", resume=True)
    with pytest.warns(sn.SaddlenetWarning, match="forecasts alone: aa"):
        whole = sn.forecast(pd.concat([frame, new.assign(site="aa")]), **COLUMNS, network=links)
    assert_same(joined, whole)
    rmse = whole.at("aa")[1]["rmse"]
    assert rmse["forecast"] == pytest.approx(rmse["alone"], rel=0.05)


@pytest.mark.parametrize("lost", ["checkpoint.npz", "predictions.bin", "checkpoints"])
def test_all_but_the_readings_is_a_cache(hourly, lost):
    frame = hourly(100)
    sn.forecast(frame[:-8], **COLUMNS, out="out")
    shutil.rmtree("out/checkpoints") if lost == "checkpoints" else Path("out", lost).write_text("?")
    frame[-8:].to_csv("new.csv", index=False)
    assert summary("resume out new.csv") == sn.forecast(frame, **COLUMNS).to_dict()


def test_with_no_folder_a_network_need_not_be_one_that_can_be_stored(hourly):
    result = sn.forecast(hourly(30, "ab"), **COLUMNS, network=lambda _: [("a", "b")])
    assert result.messages_sent > 0


def test_damaged_readings_are_refused(hourly):
    sn.forecast(hourly(30), **COLUMNS, out="out")
    (block,) = Path("out/readings").glob("*.block")
    block.write_bytes(block.read_bytes()[:-9])
    assert f"{block.name} holds some of the forecast's readings" in saddlenet("resume out").err


def test_a_short_panel_keeps_no_state_that_is_larger_than_it_is_worth(hourly, steps_run):
    frame = hourly(30, [f"s{k}" for k in range(300)])
    sn.forecast(frame[:-300], **COLUMNS, out="out")
    kept = [path for path in Path("out").rglob("*.*") if path.suffix not in (".csv", ".json")]
    assert sum(path.stat().st_size for path in kept) < 10 * len(frame) + 50_000
    assert_same(sn.forecast(frame[-300:], out="out", resume=True), sn.forecast(frame, **COLUMNS))
    assert steps_run == [29, 30, 30]


def test_a_full_disk_or_a_kill_at_any_write_loses_nothing(hourly, monkeypatch):
    """Each write in turn is the last. What a kill would leave then is copied, and resumed too."""
    frame, fsync = hourly(40), os.fsync
    late = (frame.index == 90) | (frame.index >= 140)
    whole = sn.forecast(frame, **COLUMNS, out="whole").to_dict()
    sn.forecast(frame[~late], **COLUMNS, out="first")
    frame[late].to_csv("new.csv", index=False)
    for failing in range(99):
        shutil.copytree("first", out := f"out{failing}")
        writes = iter(range(failing))

        def failing_fsync(file, writes=writes, out=out):
            if next(writes, None) is None:
                shutil.copytree(out, f"killed-{out}")
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", failing_fsync)
        done = saddlenet(f"resume {out} new.csv")
        monkeypatch.setattr(os, "fsync", fsync)
        if not done.status:
            break
        advice = shlex.split(done.err.partition("To go on: saddlenet ")[2])
        assert "No space left" in done.err and advice == ["resume", out, "new.csv"]
        for folder in (out, f"killed-{out}")[failing % 2 :][:1]:
            assert summary(f"resume {folder} new.csv") == whole
            assert (
                Path(folder, "backtest.csv").read_text() == Path("whole/backtest.csv").read_text()
            )
    assert failing > 6 and json.loads(Path(out, "summary.json").read_text()) == whole


def test_a_site_whose_every_reading_is_a_code_is_named_with_the_remedy(hourly):
    frame = hourly(30)
    frame.loc[frame["site"] == "b", "y"] = 9999
    with pytest.warns(sn.SaddlenetWarning, match="Every reading at b .* --valid 'y="):
        assert "b" not in sn.forecast(frame, **COLUMNS).forecast["site"]
