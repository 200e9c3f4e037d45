"""A site's rows: growing, rotated and untidy files, standard input, and times."""

import os
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet._cli.app import execute
from saddlenet._data.rules.clock import Clock
from saddlenet._live.input.lines import GrowingFile, StandardInput


def drain(lines):
    got = []
    while (line := lines.next()) is not None:
        got.append(line)
        lines.head_is_whole |= lines.number == 2
    return b"".join(got)


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1))
def test_a_file_gives_each_line_once_however_it_grows_and_restarts(tmp_path_factory, steps):
    text = b"".join(b"%d,x\r\n" % k for k in range(30))
    path, size, got = tmp_path_factory.mktemp("grow") / "rows", 0, b""
    lines = GrowingFile(path, True, {})
    for more, restarts in [*steps, (len(text), False)]:
        with open(path, "ab") as file:
            size += file.write(text[size : size + more])
        got += drain(lines)
        if restarts:
            lines.close()
            lines = GrowingFile(path, True, lines.position())
    lines.close()
    assert got == text


def test_a_file_may_be_rotated_or_saved_again_but_not_edited(tmp_path):
    path = tmp_path / "rows"
    path.write_bytes(b"h\n1\n2\n")
    lines = GrowingFile(path, True, {})
    assert drain(lines) == b"h\n1\n2\n"
    path.write_bytes(b"h\n")  # a program that writes the whole table again, caught midway
    assert drain(lines) == b""
    path.write_bytes(b"h\n1\n2\n3\n4")
    assert drain(lines) == b"3\n"
    path.rename(tmp_path / "old")
    path.write_bytes(b"h\n5\n6\n")
    assert drain(lines) == b"4h\n5\n6\n"
    path.write_bytes(b"h\n5\n66\n7\n")
    with pytest.raises(sn.InputError, match="has changed above line 4"):
        drain(lines)
    lines.close()


@pytest.mark.parametrize("restarts", [False, True])
def test_what_a_writer_adds_to_a_rotated_file_is_read_once(tmp_path, restarts):
    path = tmp_path / "rows"
    lines, got = GrowingFile(path, True, {}), []

    def read():
        nonlocal lines
        if restarts:
            position = lines.position()
            lines.close()
            lines = GrowingFile(path, True, position)
        got.extend(drain(lines).split())

    with open(path, "wb", buffering=0) as writer:
        writer.write(b"h\n1\n")
        read()
        writer.write(b"2\n")
        path.rename(tmp_path / "rows.1")
        path.write_bytes(b"h\n")
        read()
        writer.write(b"3\n")
        read()
        path.write_bytes(b"h\n6\n")
        read()
        writer.write(b"4\n5")
        read()
        writer.write(b"5\n")
        read(), read()
    lines.close()
    assert got == [b"h", b"1", b"2", b"3", b"h", b"6", b"4", b"55"]


def test_a_rotated_file_has_a_moment_to_finish_first(tmp_path):
    path = tmp_path / "rows"
    path.write_bytes(b"h\n1\n")
    lines = GrowingFile(path, True, {}, grace=600)
    assert drain(lines) == b"h\n1\n"
    path.rename(tmp_path / "old")
    path.write_bytes(b"h\n3\n")
    assert drain(lines) == b""
    (tmp_path / "old").write_bytes(b"h\n1\n2\n")
    assert drain(lines) == b"2\n"
    lines.close()


@pytest.fixture
def typed():
    """Puts bytes on this process's standard input."""
    before = os.dup(0)

    def put(data):
        read, write = os.pipe()
        os.write(write, data)
        os.dup2(read, 0)
        os.close(read), os.close(write)

    yield put
    os.dup2(before, 0)
    os.close(before)


@pytest.mark.parametrize(
    ("again", "new"), [(b"h\n1\n2\n3\n4\n", b"4\n"), (b"h\n4\n", b"h\n4\n"), (b"4\n", b"4\n")]
)
def test_standard_input_may_start_over_or_go_on_after_a_kill(tmp_path, typed, again, new):
    typed(b"h\n1\n2\n3\n")
    lines = StandardInput(tmp_path, {})
    stored = lines.position()
    lines.saved()
    assert drain(lines) == b"h\n1\n2\n3\n"
    typed(again)
    assert drain(StandardInput(tmp_path, stored)) == b"h\n1\n2\n3\n" + new


def test_an_untidy_file_teaches_the_same_as_a_clean_one(sites, caplog):
    sites.deploy(
        "A",
        "--decimal",
        ",",
        "--missing",
        "mq",
        lines=[
            line.replace(",", ";")
            .replace(".", ",")
            .replace(";", '","')
            .join('""')
            .replace('\n"', '"\n')
            for line in sites.lines("A", range(1, 101))
        ],
    )
    rows = [line.strip().split(",") for line in sites.lines("A", range(1, 101))]
    body = [f' {y};"{b}";{t};{a};{site};'.replace(".", ",") for site, t, a, b, y in rows]
    header = "Y;B;t;a;site"
    body[50:50] = ["", ";;;", header, "1;2;50;3;B", "1;oops;50;3;A", "1;mq;50;3;A", "1;2;;3;A"]
    body[60:60] = ["1;2;53;3;A;4", '1;"2;53;3;A', "1;2;soon;3;A", "1;2;9999999;3;A"]
    text = "\r\n".join(["\ufeffMeasurements", "", header, *body, "EOF"])
    (sites.folder / "A" / "rows.csv").write_bytes(text.encode())
    status = sites.run("A")["A"]
    sites.assert_same_model(status["model"], sites.local(decimal=",")["models"]["A"])
    assert status["rows"]["skipped"] == {
        "unreadable": 3,
        "missing b": 1,
        "missing time": 1,
        "too many cells": 1,
        "time too far ahead": 1,
    }
    assert "rows.csv, line 58 (1 so far). Column 'b' holds numbers" in caplog.text


def test_a_wrong_or_absent_file_is_named(sites):
    sites.deploy("A")
    with pytest.raises(sn.InputError, match=r"There is no file .*rows\.csv"):
        sites.run("A")
    (sites.folder / "A" / "rows.csv").write_text("t,a,bb,y\n1,2,3,4\n")
    with pytest.raises(sn.InputError, match=r"named 'b'\. Did you mean 'bb'"):
        sites.start("A")[1].result(120)


def test_an_unreadable_first_row_stops_the_agent_before_any_is_lost(sites):
    sites.deploy("A")
    (sites.folder / "A" / "rows.csv").write_text("t;a;b;y\n1;2,5;3;4\n2;3,5;3;4\n")
    with pytest.raises(sn.InputError, match="line 2: Column 'a' holds numbers"):
        sites.run("A")
    sites.edit("A", input={"decimal": ","})
    assert sites.run("A")["A"]["rows"]["learned"] == 2


def test_libsvm_rows_teach_the_same_as_in_a_local_run(sites):
    rng = np.random.default_rng(0)
    rows = [f"{1 if a > b else -1} 1:{a} 2:{b}\n" for a, b in rng.normal(size=(40, 2))]
    sites.sample.write_text("".join(rows))
    flags = ["--positive", "1", "--address", f"A=127.0.0.1:{sites.spare_port}", "--force"]
    flags += ["--privacy", "off", "--no-personal"]
    assert execute(["deploy", str(sites.sample), "--out", str(sites.folder), *flags]) == 0
    local = sn.run(sn.Stream.from_table(sites.sample, positive="1"), "cycle").to_dict()
    (expected,) = local["models"].values()
    sites.assert_same_model(sites.run("A", input=sites.sample)["A"]["model"], expected)


def test_labels_stay_text_in_the_predictions(sites):
    rows = [line.rsplit(",", 1) for line in sites.lines("A", range(1, 101))]
    lines = [f"{row},{'=up' if float(y) > 5 else 'down'}\n" for row, y in rows]
    sites.deploy("A", "--positive", "=up", lines=lines)
    sites.feed("A", lines=lines)
    sites.run("A")
    later = sites.predictions("A")[50:]
    assert {row["prediction"] for row in later} == {"'=up", "down"}
    assert sum(row["prediction"] == row["target"] for row in later) >= 45


def round_of(clock, *cells):
    return clock.round_at(clock.rules.read(cells)[0])


def stamps(pattern, step, start=datetime(2024, 3, 25, 22)):
    return [(start + k * step).strftime(pattern) for k in range(60)]


HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.mark.parametrize(
    ("columns", "times", "options"),
    [
        ("t", stamps("%Y-%m-%dT%H:%M:%S+02:00", HOUR), {}),
        ("t", stamps("%d/%m/%Y %H:%M", HOUR), {}),
        ("t", stamps("%m/%d/%y %I:%M %p", HOUR), {}),
        ("t", stamps("%Y%m%d%H", HOUR), {}),
        ("t", stamps("%d %b %Y %H:%M", HOUR), {}),
        ("t", stamps("%Y-%m-%d %H:%M", HOUR / 4), {"every": "2h"}),
        ("t", stamps("%Y-%m-%d %H:%M", 7 * HOUR), {"every": "1d", "timezone": "Europe/Paris"}),
        ("t", stamps("%Y-%m-%d", DAY), {"timezone": "Europe/Paris"}),
        ("t", stamps("%Y-%m-%d", 3 * DAY), {"every": "1w"}),
        ("t", [f"{2020 + k // 12}-{k % 12 + 1:02}" for k in range(60)], {}),
        ("t", [str(1_700_000_000 + 30 * k) for k in range(60)], {"date_format": "unix"}),
        ("t", [f"{0.1 * k:.1f}" for k in range(60)], {}),
        ("year,month,day,hour", stamps("%Y,%m,%d,%H", HOUR), {}),
        ("date,hour", stamps("%Y-%m-%d,%H", HOUR), {}),
        ("date,time", stamps("%d.%m.%Y,%H:%M", HOUR), {}),
    ],
)
def test_an_agents_rounds_are_a_tables(tmp_path, columns, times, options):
    rows = [f"{time},{k},{k or 'NA'}\n" for k, time in enumerate(times)]
    (tmp_path / "t.csv").write_text("".join([f"{columns},a,y\n", *rows]))
    stream = sn.Stream.from_table(tmp_path / "t.csv", time=columns, target="y", **options)
    clock = stream.clock()
    rounds = np.array([round_of(clock, *time.split(",")) for time in times])
    assert rounds[0] == 1
    assert rounds[1:].tolist() == (stream.read(0, stream.rounds).owners() + 1).tolist()


def test_a_time_a_little_off_is_in_the_nearest_round_and_a_doubtful_date_in_none():
    clock = Clock(("t",), "2027-01-01T00:00", "1h")
    assert round_of(clock, "2027-01-01 01:59:58") == round_of(clock, "2027-01-01 2:00:03") == 3
    for text in ("01/02/2027", "inf", "2027-13-01"):
        with pytest.raises(ValueError):
            round_of(clock, text)
