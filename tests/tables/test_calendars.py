"""Numbers and names that may be times, and the zone that a table's times show."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saddlenet as sn
from saddlenet import InputError, SaddlenetWarning
from saddlenet._data.files import reopen_table
from saddlenet._data.rules.dates import read_date, week_start
from saddlenet._data.rules.lengths import as_zone, from_wall, to_wall, zone_of

MONTHS = pd.date_range("2021-10-01", periods=17, freq="MS")
DAYS = pd.date_range("2022-12-20", periods=20)
MONDAYS = pd.date_range("2020-11-02", periods=14, freq="7D")
# The CDC's 2014 has 53 weeks and its 2015 has 52. ISO's are the other way round.
EPIWEEKS = [(2014, week) for week in range(50, 54)] + [(2015, 1), (2015, 2)]


def table(cells, name="t"):
    return f"{name},y\n" + "".join(f"{cell},{k % 5}\n" for k, cell in enumerate(cells))


def span(stream):
    return stream.rounds, stream.census.first_time[:10], stream.census.last_time[:10]


@pytest.mark.parametrize(
    ("text", "day"),
    [
        *[(t, "2023-01-30") for t in ("2023 W05", "2023w5", "W05 2023", "Week 5, 2023")],
        *[(t, "2023-01-30") for t in ("KW 5/2023", "2023-S05", "2023U05", "2023-W05-1")],
        *[(t, "2023-07-01") for t in ("2023 Q3", "Q3-23", "3Q23", "2023K3", "2023-S2", "H2 2023")],
        *[(t, "2023-07-01") for t in ("2023M07", "2023-M7", "2023 JUL", "Jul-2023", "2023年7月")],
        *[(t, "2023-03-01") for t in ("März 2023", "1er mars 2023", "1 de marzo de 2023")],
        *[(t, "2023-09-21") for t in ("Sept. 21st, 2023", "21SEP2023:00:00:00", "2023M09D21")],
        *[(t, "2023-09-21") for t in ("2023-09-21T00", "2023092024", "21/Sep/2023:00:00:00")],
        *[(t, "2023-09-21") for t in ("2023-09-21 - 2023-09-27", "21.09.2023 - 00:00")],
    ],
)
def test_more_spellings(text, day):
    assert read_date(text, "", UTC) == datetime.fromisoformat(day)


@pytest.mark.parametrize("text", ["Margin 2023", "2023 Q5", "2023 W54", "2023KW01", "2023M13"])
def test_what_only_looks_like_a_period(text):
    with pytest.raises(ValueError, match=r"\w"):
        read_date(text, "", UTC)


def test_a_span_with_its_zone_and_a_text_too_long_to_look_at():
    text = "27/10/2024 02:00:00 (CET) - 27/10/2024 02:15:00 (CET)"
    assert read_date(text, "day-first", UTC) == datetime(2024, 10, 27, 1, tzinfo=UTC)
    with pytest.raises(ValueError, match="2024"):
        read_date("2024-10-27" + " " * 400_000 + "1:00", "", UTC)


@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)))
def test_weeks_of_both_calendars(day):
    year, week, weekday = day.isocalendar()
    assert week_start(year, week, "").date() == day - timedelta(weekday - 1)
    # One of the CDC's weeks belongs to the year of its Wednesday.
    sunday = day - timedelta(weekday % 7)
    middle = (sunday + timedelta(3)).timetuple()
    assert week_start(middle.tm_year, (middle.tm_yday + 6) // 7, "cdc-week").date() == sunday


@pytest.mark.parametrize(
    ("cells", "name", "times"),
    [
        (MONTHS.strftime("%Y%m"), "t", MONTHS),
        (MONTHS.strftime("%Y%m.0"), "t", MONTHS),
        (MONTHS[3:9].strftime("%Y%m"), "month", MONTHS[3:9]),
        (MONTHS.strftime("%Y.%m"), "t", MONTHS),
        (MONTHS.strftime("%b-%y"), "t", MONTHS),
        *((MONTHS.strftime(form), "t", MONTHS) for form in ("%y%m", "%m%Y", "%m.%Y", "%b%Y")),
        ([f"{t.year}.{t.quarter}" for t in MONTHS[::3]], "t", MONTHS[::3]),
        ([f"{t.year}{t.quarter}" for t in MONTHS[::3]], "t", MONTHS[::3]),
        (MONDAYS.strftime("%G%V"), "t", MONDAYS),
        (MONDAYS.strftime("%G-%V"), "t", MONDAYS),
        ([f"{t.year + (t.month - 1) / 12:.3f}" for t in MONTHS], "t", MONTHS),
        ([f"{t.year + (t.day_of_year + 14) / 365:.4f}" for t in MONTHS], "t", MONTHS),
        (["2009-10", "2010-11", "2011-12"], "t", pd.date_range("2009", periods=3, freq="YS")),
        (MONDAYS.strftime("%G,%V"), "ISO_YEAR,ISO_WEEK", MONDAYS),
        (DAYS.strftime("%Y%j"), "t", DAYS),
        (DAYS.strftime("%y%m%d"), "t", DAYS),
        (DAYS.strftime("%d%m%Y"), "t", DAYS),
        (DAYS.strftime("%Y,%m,%d,%H,%M"), "#YY,MM,DD,hh,mm", DAYS),
        (range(44_915, 44_935), "Date", DAYS),
        ([int(t.timestamp()) for t in DAYS], "t", DAYS),
        ([int(t.timestamp()) * 1000 for t in DAYS], "t", DAYS),
    ],
)
def test_numbers_that_show_themselves_as_times(load, cells, name, times):
    expected = len(times), str(times[0].date()), str(times[-1].date())
    assert span(load(table(cells, name), time=name)) == expected


def test_the_cdcs_weeks(load):
    expected = 6, "2014-12-07", "2015-01-11"
    packed = [f"{year}{week:02}" for year, week in EPIWEEKS]
    assert span(load(table(packed, "epiweek"), time="epiweek")) == expected
    apart = table([f"{year},{week}" for year, week in EPIWEEKS], "year,week")
    with pytest.warns(SaddlenetWarning, match="--date-format cdc-week"):
        assert span(load(apart, time="year,week")) == expected
    with pytest.raises(InputError, match=r"line 5.*no week 53 in ISO's.*cdc-week"):
        load(apart, time="year,week", date_format="iso-week")
    with pytest.warns(SaddlenetWarning, match="the CDC's"):
        assert span(load(table(["2015 W51", "2015 W52", "2016 W01"]), time="t"))[2] == "2016-01-03"


@pytest.mark.parametrize(
    ("cells", "form"), [(range(202301, 202310), "%Y%m"), (range(44_915, 44_935), "excel")]
)
def test_doubtful_numbers_are_in_order_for_a_run_and_asked_about_for_a_forecast(
    load, save, cells, form
):
    assert load(table(cells), time="t").census.first_time == str(cells[0])
    assert load(table(cells), time="t", date_format=form).times.dated
    with pytest.raises(InputError, match=f"--date-format {form}.*--time-parts number"):
        sn.forecast(save(table(cells)), time="t", target="y")


def test_counts_stay_numbers_and_a_slip_among_months_is_named(load):
    for cells in (
        range(200_001, 200_300),
        range(2001, 2014),
        range(1990, 2020),
        np.arange(1900, 1903, 0.1),
    ):
        assert not load(table(cells), time="t").times.dated
    months = [*MONTHS.strftime("%Y%m")]
    assert not load(table(months), time="t", time_parts="number").times.dated
    with pytest.raises(InputError, match="line 19, column 't': '202313'"):
        load(table([*months, 202313]), time="t")


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("%G W%V", "2023-01-02"),
        ("%Y W%V", "2023-01-02"),
        ("%Y W%W", "2023-01-02"),
        ("%Y W%U", "2023-01-01"),
    ],
)
def test_a_patterns_week_is_used(pattern, first):
    found = [read_date(f"2023 W{week:02}", pattern, UTC) for week in (1, 30)]
    assert found == [datetime.fromisoformat(first) + timedelta(7 * k) for k in (0, 29)]


@pytest.mark.parametrize(
    ("pattern", "text", "words"),
    [
        ("%Y-%M-%d", "2023-01-05", "%d, which needs %m"),
        ("%Y%M", "202301", "%M, which needs %H"),
        ("%F %H:%M %p", "2023-01-05 02:00 PM", "%p, which needs %I"),
        ("W%W", "W05", "%W, which needs %Y"),
        ("%G W%V", "2014 W53", "no week 53"),
    ],
)
def test_a_pattern_is_never_half_used(pattern, text, words):
    with pytest.raises(InputError, match=words):
        read_date(text, pattern, UTC)


def test_a_pattern_reads_a_zone_anywhere_and_all_the_columns(load):
    moment = read_date("Mar 13 14:30 CET 2024", "%b %d %H:%M %Z %Y", UTC)
    assert moment == datetime(2024, 3, 13, 13, 30, tzinfo=UTC)
    text = table(["2021,0", "2021,1"], "year,week")
    assert span(load(text, time="year,week", date_format="%Y %W"))[2] == "2021-01-04"


@pytest.mark.parametrize("zone", ["Europe/London", "America/Santiago", "Asia/Tokyo"])
@pytest.mark.parametrize("kind", ["text", "pandas", "polars", "parquet"])
def test_months_follow_the_datas_own_zone(load, tmp_path, zone, kind):
    frame = pd.DataFrame({"t": MONTHS.tz_localize(zone), "y": 1.0})
    frame.to_parquet(path := tmp_path / "a.parquet")
    source = {"text": frame.to_csv(), "pandas": frame, "parquet": path}.get(kind)
    stream = load(
        pl.from_pandas(frame) if source is None else source,
        time="t",
        every="month",
        features="none",
    )
    assert (stream.rounds, stream.census.last_time) == (17, frame.t.iloc[-1].isoformat())
    assert kind == "text" or stream.options.timezone == zone


def test_midnights_written_in_utc_show_their_zone(load):
    text = table(MONTHS.tz_localize("Europe/Paris").tz_convert("UTC"))
    stream = load(text, time="t", every="month")
    assert (stream.rounds, stream.census.first_time) == (17, "2021-10-01T00:00:00+02:00")
    assert load(table(DAYS.tz_localize("UTC")), time="t").census.first_time.endswith("00Z")


def test_midnights_of_two_zones_are_no_steps(save):
    text = table([*DAYS.tz_localize("Asia/Tokyo"), *DAYS.tz_localize("Europe/Paris")])
    with pytest.raises(InputError, match=r"no one zone.*--timezone"):
        sn.forecast(save(text), time="t", target="y")


def test_a_parquet_time_of_day_is_local_though_marked_as_utc(load, tmp_path):
    path = tmp_path / "a.parquet"
    row = "DATE '2024-07-01' AS day, TIMETZ '14:00:00+00' AS clock, 1 AS y"
    duckdb.sql(f"COPY (SELECT {row}) TO '{path}'")
    stream = load(path, time="day,clock", timezone="Europe/Paris")
    assert stream.census.first_time == "2024-07-01T14:00:00+02:00"


@pytest.mark.parametrize("name", ["Europe/Paris", "Australia/Lord_Howe", "America/Havana"])
def test_wall_clocks_and_the_zone_of_some_offsets(name):
    zone, seconds = ZoneInfo(name), np.arange(1.7e9, 1.735e9, 5400)
    local = [datetime.fromtimestamp(t, zone) for t in seconds]
    offsets = np.array([t.utcoffset().total_seconds() for t in local])
    walls = to_wall(seconds * 1e6, zone)
    assert (walls == (seconds + offsets) * 1e6).all()
    assert (from_wall(walls, zone) / 1e6 == [t.replace(fold=0).timestamp() for t in local]).all()
    found = as_zone(zone_of(zip(seconds * 1e6, offsets, strict=True)))
    assert (to_wall(seconds * 1e6, found) == walls).all()


def test_a_resumed_run_finds_the_zone_that_its_first_season_did_not_show(load, save):
    months = MONTHS[1:].tz_localize("Europe/Paris")
    stream = load(save(table(months[:3])), time="t", every="month")
    save(table(months))
    later = reopen_table(stream.description.stored(), 3)
    assert (later.rounds, later.census.rows_late, later.options.timezone) == (16, 0, "Europe/Paris")
