"""Reading a run's table again, with whatever rows have arrived since."""

import json

import pandas as pd
import pytest

from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import reopen_table

TEXT = "s,t,x,y\n" + "".join(
    f"{s},{t},{t + k},{t}\n" for t in (1, 2, 4) for k, s in enumerate("ab")
)
OPTIONS = {"site": "s", "time": "t"}


def reopened(stream, rounds_done, new=()):
    return reopen_table(json.loads(json.dumps(stream.description.stored())), rounds_done, new)


def test_the_same_input_gives_the_same_stream(load, contents):
    stream = load(TEXT, warmup=2, lags=1, **OPTIONS).with_sites(["b", "relay", "a"])
    again = reopened(stream, 2)
    assert (contents(again), again.census) == (contents(stream), stream.census)
    assert again.description.stored() == stream.description.stored()


def test_appended_rows_are_taken_unless_they_are_late(load, save, contents):
    stream = load(TEXT, **OPTIONS)
    save(TEXT + "a,2,0,-1\nb,1.5,0,-1\nb,3,0,3\na,5,0,5\n")
    later = reopened(stream, 2)
    assert contents(later, 2) == contents(stream, 2)
    assert contents(later).targets == [1, 1, 2, 2, 3, 4, 4, 5]
    assert [site.skipped for site in later.census.sites.values()] == [{"late": 1}] * 2
    # What was on time at the first resume is not late at the second.
    assert contents(reopened(later, 5)) == contents(later)
    last = reopened(later, 4, save("s,t,x,y\na,4,0,-1\nb,6,0,6\n", "new.csv"))
    assert contents(last).targets == [1, 1, 2, 2, 3, 4, 4, 5, 6]
    assert last.census.rows_late == 3
    assert contents(reopened(last, 6)) == contents(last)


def test_new_rows_keep_the_frozen_scales_and_continue_the_lags(load, save, contents):
    stream = load(TEXT, warmup=2, lags=1, **OPTIONS)
    later = reopened(stream, 3, save("Y;X;T;S\n9;0,5;5;a\n", "new.csv"))
    whole = load(TEXT + "a,5,0.5,9\n", warmup=2, lags=1, **OPTIONS)
    assert (later.schema, contents(later)) == (stream.schema, contents(whole))


def test_new_rows_of_an_unknown_site_are_pointed_out(load, save, contents):
    with pytest.warns(SaddlenetWarning, match="not in the run: c"):
        later = reopened(load(TEXT, **OPTIONS), 3, save("s,t,x,y\nc,5,0,5\nb,5,0,6", "new.csv"))
    assert (later.sites, contents(later).targets[-2:]) == (["a", "b"], [4, 6])


def test_without_times_a_row_for_a_round_that_is_done_is_late(load, save, contents):
    stream = load("s,y\na,1\na,2\nb,3\n", site="s")
    save("s,y\na,1\na,2\nb,3\nb,4\nb,5\n")
    later = reopened(stream, 2)
    assert (contents(later).targets, later.census.rows_late) == ([1, 3, 2, 5], 1)


def test_new_rows_never_move_those_already_dealt(load, save, contents):
    text = "".join(f"{k} 1:{k}\n" for k in range(7))
    stream = load(text, agents=3, deal="label")
    save(text + "7 1:7 2:1\n8 1:8\n")
    later = reopened(stream, 3)
    assert contents(later, 3) == contents(stream)
    assert sorted(contents(later).features[7:]) == [[7], [8]]


def test_dates_keep_the_order_that_the_first_rows_settled(load, save):
    stream = load("t,y\n31/01/2024,1\n", time="t")
    later = reopened(stream, 1, save("t,y\n01/02/2024,2\n", "new.csv"))
    assert later.census.last_time == "2024-02-01T00:00:00"


def test_a_new_file_continues_the_only_site_unless_files_name_sites(load, save, contents):
    new = save("y\n2\n", "new.csv")
    assert contents(reopened(load("y\n1\n"), 1, new)).sites == ["table", "table"]
    with pytest.warns(SaddlenetWarning, match="not in the run: new"):
        reopened(load("y\n1\n", site_from_file=True), 1, new)


@pytest.mark.parametrize("changed", [TEXT.replace("a,2,2", "a,2,3"), TEXT[:-8], TEXT[:-1] + "0\n"])
def test_changed_input_is_refused_by_name(load, save, changed):
    stream = load(TEXT, **OPTIONS)
    path = save(changed)
    with pytest.raises(InputError, match=r"table\.csv has changed"):
        reopened(stream, 1)
    path.unlink()
    with pytest.raises(InputError, match=r"table\.csv, which is gone"):
        reopened(stream, 1)


def test_a_frame_must_be_given_again(load, contents):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [4, 5, 6]})
    stream = load(frame[:2])
    with pytest.raises(InputError, match="Pass the frame again"):
        reopened(stream, 2)
    assert contents(reopened(stream, 2, frame)).targets == [4, 5, 6]


def test_a_damaged_or_newer_record_is_refused(load):
    manifest = load(TEXT, **OPTIONS).description.stored()
    for change, words in [
        ({"version": 99}, "version = 99"),
        ({"inputs": [{}]}, "damaged"),
        ({"schema": {"version": 1}}, "damaged"),
        ({"rounds": 0}, "round 1 of a table of 0"),
    ]:
        with pytest.raises(InputError, match=words):
            reopen_table(manifest | change, 1)
