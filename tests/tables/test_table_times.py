"""Rounds from times, and lags."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saddlenet import InputError, SaddlenetWarning


def timed(*times):
    return "t,y\n" + "".join(f'"{time}",{k}\n' for k, time in enumerate(times))


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("2024-03-09T14:30:00", "2024-03-13T09:00:00"),
        ("2024/3/9 14:30", "2024/3/13 9:00"),
        ("09/03/2024 14:30", "13/03/2024 09:00"),
        ("3/9/24 2:30 PM", "3/13/24 9:00 AM"),
        ("09.03.2024 14:30", "13.03.2024 09:00"),
        ("9 Mar 2024 14:30", "13 Mar 2024 09:00"),
        ("March 9, 2024 2:30 PM", "March 13, 2024 9:00 AM"),
        ("09-Mar-24 14:30", "13-Mar-24 09:00"),
        ("20240309143000", "20240313090000"),
    ],
)
def test_date_spellings(load, contents, earlier, later):
    stream = load(timed(later, earlier), time="t")
    assert contents(stream).targets == [1, 0]
    span = stream.census.first_time, stream.census.last_time
    assert span == ("2024-03-09T14:30:00", "2024-03-13T09:00:00")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("hour,day,month,year", "14,9,3,2024"),
        ("date,clock", "2024-03-09,14:00"),
        ("date,hour", "2024-03-09,14"),
    ],
)
def test_a_time_in_several_columns(load, names, cells):
    assert load(f"{names},y\n{cells},1\n", time=names).census.first_time == "2024-03-09T14:00:00"


def test_numbers_as_times(load, contents):
    assert contents(load(timed(10, 9.5, -1, "10.0"), time="t")).rounds == [0, 1, 2, 2]
    assert contents(load("a,b,y\n2,1,0\n1,10,1\n1,9,2\n", time="a,b")).targets == [2, 1, 0]
    assert contents(load(timed(0.1, 0.29, 0.3, 0.39), time="t", every=0.1)).rounds == [0, 1, 2, 2]
    unix = load(timed(*(1709994600 * 1000**k for k in range(4))), time="t", date_format="unix")
    assert (unix.rounds, unix.census.first_time) == (1, "2024-03-09T14:30:00Z")


def test_day_or_month_first_must_be_named_where_no_date_settles_it(load, contents):
    text = timed("01/02/2024", "02/01/2024")
    with pytest.raises(InputError, match=r"'01/02/2024' could have.*--date-format day-first"):
        load(text, time="t")
    for form, order in ("day-first", [1, 0]), ("month-first", [0, 1]), ("%d/%m/%Y", [1, 0]):
        assert contents(load(text, time="t", date_format=form)).targets == order


def test_time_zones(load, contents):
    times = ["2024-03-09T12:00:00Z", "2024-03-09 13:00+01:00", "2024-03-09 06:30:00 -0500"]
    found = contents(load(timed(*times), time="t"))
    assert (found.rounds, found.targets) == ([0, 1, 1], [2, 0, 1])
    named = ["2024-03-09 14:00 CEST", "09.03.2024 07:00:00 EST", "2024-03-09 21:00 Asia/Tokyo"]
    assert load(timed(times[0], "2024-03-09 12:00 UTC", *named), time="t").rounds == 1
    mixed = timed(times[0], "2024-03-09 13:00")
    with pytest.raises(InputError, match=r"names its time zone.*--timezone"):
        load(mixed, time="t")
    assert load(mixed, time="t", timezone="Europe/Paris").rounds == 1


def test_days_are_binned_in_the_given_zone(load, contents):
    text = timed("2024-03-09T22:30Z", "2024-03-09T23:30Z", "2024-03-10T12:00Z")
    assert contents(load(text, time="t", every="1d")).rounds == [0, 0, 1]
    assert contents(load(text, time="t", every="1d", timezone="Europe/Paris")).rounds == [0, 1, 1]


def test_the_hour_that_comes_twice_in_autumn_is_two_rounds(load):
    text = timed("2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00")
    assert load(text, time="t", every="1h", timezone="Europe/Paris").rounds == 2


def test_sites_on_different_clocks_share_rounds(load, contents):
    rows = [("a", "10:00:00"), ("b", "10:03:20"), ("a", "10:09:59"), ("b", "10:10:00")]
    text = "s,t,y\n" + "".join(f"{s},2024-03-09 {t},{k}\n" for k, (s, t) in enumerate(rows))
    assert load(text, site="s", time="t").rounds == 4
    found = contents(load(text, site="s", time="t", every="10min"))
    assert (found.rounds, found.targets) == ([0, 0, 0, 1], [0, 2, 1, 3])


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        (["13/01/2024", "01/13/2024"], {}, "day first in '13/01/2024' and the month first"),
        (["2024-02-28", "2024-02-30"], {}, "line 3, column 't': '2024-02-30' is not a time"),
        ([1, 2, "soon"], {}, "line 4, column 't': 'soon'"),
        (["2024-02-28"], {"every": "fortnight"}, "such as 30s"),
        (["2024-02-28"], {"every": "1M"}, "min for minutes, or month"),
        (["2024-07-01 12:00 BST"], {}, "BST' is not a time"),
        (["2024-07-01 12:00 AEST"], {}, "full name with --timezone"),
        (["2024-07-01 00:00-01:00", "2024-07-01 13:00-14:00"], {}, "line 3.*a span of time"),
        ([1, 2], {"every": "10min"}, "--date-format unix"),
        (["2024-02-28"], {"timezone": "Paris"}, "Europe/Paris"),
        (["2024-02-28"], {"date_format": "dayfirst"}, "Did you mean 'day-first'"),
        (["2024-02-28"], {"date_format": "%Q"}, "--date-format %Q"),
    ],
)
def test_bad_times(load, times, options, words):
    with pytest.raises(InputError, match=words):
        load(timed(*times), time="t", **options)


ROWS = [f"{s},{t},{t * t + k},{10 * t + k}\n" for t in (1, 2, 3, 3) for k, s in enumerate("ab")]
ROWS[-1] = "b,3,0,-7\n"


def test_the_order_of_rows_changes_nothing(load, contents):
    options = {"site": "s", "time": "t", "warmup": 1}
    expected = contents(load("s,t,x,y\n" + "".join(ROWS), **options))
    assert expected.rounds == [0, 0, 1, 1, 2, 2, 2, 2]

    @given(st.permutations(ROWS))
    @settings(max_examples=6)
    def shuffled(rows):
        assert contents(load("s,t,x,y\n" + "".join(rows), **options)) == expected

    shuffled()
    assert contents(load("s,t,x,y\n" + "".join(sorted(ROWS)), **options)) == expected


def test_without_times_a_sites_kth_row_is_round_k(load, contents):
    found = contents(load("s,y\nb,1\nb,\nb,3\na,4\n", site="s"))
    assert (found.rounds, found.targets) == ([0, 0, 2], [4, 1, 3])


def test_lags_are_each_sites_own_earlier_rows(load, contents):
    rows = [f"{s},{t},{-t - k},{t + k}\n" for s, k in (("a", 0), ("b", 10)) for t in (4, 3, 2, 1)]
    stream = load("s,t,x,y\n" + "".join(rows), site="s", time="t", features="none", lags="1-2,x:1")
    assert stream.schema.columns == ["y[-1]", "y[-2]", "x[-1]"]
    found = contents(stream)
    assert found.features == [[2, 1, -2], [12, 11, -12], [3, 2, -3], [13, 12, -13]]
    assert found.targets == [3, 13, 4, 14]
    assert stream.census.skipped == {"missing y[-1]": 2, "missing y[-2]": 2}


def test_lags_over_repeated_times_are_pointed_out(load):
    with pytest.warns(SaddlenetWarning, match="same time"):
        load(timed(1, 2, 2), time="t", lags=1)


@pytest.mark.parametrize(
    ("names", "parts", "cells", "time"),
    [
        ("jour,mois,an", "day,month,year", "9,3,2024", "2024-03-09T00:00:00"),
        ("year,doy", "year,day", "2024,69", "2024-03-09T00:00:00"),
        ("date,period", "date,30min", "2024-03-09,47", "2024-03-09T23:30:00"),
        ("date,HourEnding", None, "20240309,3", "2024-03-09T03:00:00"),
        ("Year,Month,Day,Slot", None, "2024,3,9,24", "2024-03-10T00:00:00"),
        ("year,month,day", None, "2024,Mar,9", "2024-03-09T00:00:00"),
        ("a,b", "month,year", "March,2024", "2024-03-01T00:00:00"),
        ("clock,date", None, "6:30,2024-03-09", "2024-03-09T06:30:00"),
        ("year,quarter", None, "2024,2", "2024-04-01T00:00:00"),
    ],
)
def test_the_parts_of_a_time(load, names, parts, cells, time):
    assert load(f"{names},y\n{cells},1\n", time=names, time_parts=parts).census.first_time == time


def test_parts_that_would_sort_wrongly_are_pointed_out(load):
    with pytest.raises(InputError, match=r"'an' looks like the year.*--time-parts"):
        load("jour,mois,an,y\n31,12,2023,0\n1,1,2024,1\n", time="jour,mois,an")
    text = "jour,mois,y\n30,1,0\n31,1,0\n1,2,1\n"
    with pytest.raises(InputError, match=r"the day and the month.*--time-parts number,number"):
        load(text, time="jour,mois")
    assert load(text, time="jour,mois", time_parts="number,number").census.first_time == "1 2"
    with pytest.warns(SaddlenetWarning, match="in the order of lot,step"):
        load("step,lot,y\n1,1,0\n2,1,0\n1,2,1\n", time="step,lot")
    with pytest.warns(SaddlenetWarning, match="line 3, column 'HE': 25 runs past midnight"):
        load("date,HE,y\n2024-11-03,24,0\n2024-11-03,25,0\n", time="date,HE")
    with pytest.raises(InputError, match="must say what each of a,b holds"):
        load("a,b,y\n1,2,3\n", time="a,b", time_parts="day")


@pytest.mark.parametrize("minutes", [["00"], ["00", "20", "40"]])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_rows_order_tells_the_repeated_hour(load, contents, minutes, newest_first):
    times = [f"2024-11-03 0{hour}:{minute}" for hour in (0, 1, 1, 2) for minute in minutes]
    rows = [f"{site},{time},{k}\n" for k, time in enumerate(times) for site in "ab"]
    text = "s,t,y\n" + "".join(rows[::-1] if newest_first else rows)
    found = contents(load(text, site="s", time="t", timezone="America/Denver"))
    assert found.rounds == found.targets == sorted([*range(len(times))] * 2)


def test_a_repeated_hour_in_sorted_rows_is_pointed_out(load):
    times = [f"2024-11-03 {time}" for time in ("00:30", "01:00", "01:00", "01:30", "01:30")]
    with pytest.warns(SaddlenetWarning, match="line 3: America/Denver has this time twice"):
        assert load(timed(*times), time="t", timezone="America/Denver").rounds == 3


@pytest.mark.parametrize("zone", ["+05:30", "UTC+5:30", "GMT+0530"])
def test_an_offset_as_the_zone(load, zone):
    stream = load(timed("2024-07-01 12:00"), time="t", timezone=zone, every=timedelta(days=1))
    assert stream.census.last_time == "2024-07-01T12:00:00+05:30"


def test_an_abbreviation_of_several_zones_needs_the_zone(load):
    text = timed("2024-07-01 12:00 BST")
    for options in {}, {"date_format": "%Y-%m-%d %H:%M %Z"}, {"timezone": "BST"}:
        with pytest.raises(InputError, match="--timezone Europe/London or Asia/Dhaka"):
            load(text, time="t", **options)
    assert (
        load(text, time="t", timezone="Europe/London").census.last_time
        == "2024-07-01T12:00:00+01:00"
    )
