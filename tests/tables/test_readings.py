"""Raw readings on a regular grid, as a forecaster takes them."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saddlenet import InputError, Network, SaddlenetWarning, Stream
from saddlenet._data.files import TableOptions, load_readings
from saddlenet._data.files.readings import Readings
from saddlenet._data.files.store import Catalogue, ReadingStore, TimedRows
from saddlenet._data.files.taking import take_in
from saddlenet._data.files.timeline import Timeline
from saddlenet._data.rules.clock import Clock, OpenWeek
from saddlenet._data.rules.times import TimeRules

pytestmark = pytest.mark.filterwarnings("error::saddlenet.SaddlenetWarning")
NAN = np.nan


def test_gaps_stay_and_each_column_stands_alone(save):
    text = "s,t,x,k,y\na,10,1,0,2\na,20,,1,4\nb,20,5,1,\na,40,6,0,7\na,40,8,0,\na,50,1,1,1\n"
    with pytest.warns(SaddlenetWarning, match="1 of 2 sites have no usable row"):
        readings = load_readings(save(text), TableOptions("y", "s", "t", "x"), known=["k"])
    assert (readings.steps, readings.columns) == (5, ["y", "x", "k"])
    np.testing.assert_array_equal(readings.read(0, 4)[:, 0, 0], [2, 4, NAN, 7])
    np.testing.assert_array_equal(readings.read(1, 2)[0], [[4, NAN, 1], [NAN, 5, 1]])
    assert readings.read(3, 9)[0, 0].tolist() == [7, 8, 0]
    assert readings.clock.labels(-1, 2) == ["0", "10", "20"]


@pytest.mark.parametrize(
    ("times", "zone", "following"),
    [
        (["2024-11-30", "2024-12-31", "2025-01-31"], None, "2025-02-28T00:00:00"),
        (["2024Q2", "2024Q3", "2024Q4"], None, "2025-01-01T00:00:00"),
        (["2025-03-28", "2025-03-29", "2025-03-30"], "Europe/Oslo", "2025-03-31T00:00:00+02:00"),
    ],
)
def test_the_grid_goes_on_by_the_calendar(save, times, zone, following):
    text = "t,a\n" + "".join(f"{time},1\n" for time in times)
    readings = load_readings(save(text), TableOptions(time="t", wide=True, timezone=zone))
    assert (readings.steps, readings.clock.labels(3, 4)) == (3, [following])
    assert readings.clock.local_seconds(3, 4) % 86_400 == 0


def panel(times, sites="ab", value=lambda time, site: 1.0):
    rows = [(site, time, value(time, site)) for time in times for site in sites]
    return pd.DataFrame(rows, columns=["s", "t", "y"])


def read(frame, **options):
    return load_readings(frame, TableOptions(**{"target": "y", "site": "s", "time": "t"} | options))


def following(readings, count=1):
    return [time[:16] for time in readings.clock.labels(readings.steps, readings.steps + count)]


def targets(readings):
    return readings.read(0, readings.steps)[..., 0]


DAYS = pd.date_range("2025-01-06", "2025-04-27")  # from a Monday to a Sunday
HOURS = pd.date_range("2025-03-03", "2025-04-13 23:00", freq="h")
SHOP = HOURS[(HOURS.hour >= 9) & (HOURS.hour < np.where(HOURS.day_of_week == 5, 13, 17))]


@pytest.mark.parametrize(
    ("times", "closed", "seasons", "then"),
    [
        (
            DAYS[DAYS.day_of_week < 5].delete([7, 31]),
            "Saturday and Sunday",
            (1, 5),
            "2025-04-28T00:00",
        ),
        (
            DAYS[~DAYS.day_of_week.isin([4, 5])][:-1],
            "Friday and Saturday",
            (1, 5),
            "2025-04-27T00:00",
        ),
        (
            DAYS[DAYS.day_of_week.isin([0, 2, 4])],
            "Tuesday, Thursday, Saturday and Sunday",
            (1, 3),
            "2025-04-28T00:00",
        ),
        (
            SHOP[SHOP.day_of_week < 6],
            "all times but Mon-Fri 09:00-17:00, Sat 09:00-13:00",
            (0, 44),
            "2025-04-14T09:00",
        ),
        (SHOP[:32], "all times but Mon-Sun 09:00-17:00", (8, 56), "2025-03-07T09:00"),
        (
            HOURS[HOURS.hour.isin([7, 14, 21])],
            "all times but Mon-Sun 07:00-08:00 14:00-15:00 21:00-22:00",
            (3, 21),
            "2025-04-14T07:00",
        ),
        (HOURS[:60][np.random.default_rng(0).random(60) < 0.5], "", (24, 168), "2025-03-05T12:00"),
        (DAYS[:12].delete([5, 6]), "", (1, 7), "2025-01-18T00:00"),  # once may be an outage
    ],
)
def test_times_of_the_week_with_no_reading_are_no_steps(times, closed, seasons, then):
    readings = read(panel(times))
    clock = readings.clock
    assert (clock.closed, following(readings)) == (closed, [then])
    assert (clock.steps_in("day"), clock.steps_in("week")) == seasons
    held = np.array(clock.labels(0, readings.steps), "datetime64[s]")[targets(readings)[:, 0] == 1]
    assert list(held) == list(times)
    assert closed in "".join(readings.notes)


def test_opening_hours_keep_to_the_wall_clock_when_it_changes():
    readings = read(panel(SHOP[SHOP.day_of_week < 5]), timezone="Europe/Paris")
    assert readings.clock.open == ("Mon-Fri 09:00-17:00",)
    assert (targets(readings) == 1).all()
    assert set(readings.clock.local_seconds(0, readings.steps + 9) % 86_400 // 3600) == {
        *range(9, 17)
    }
    twice_daily = read(panel(HOURS[6::12]), timezone="Europe/Paris").clock
    assert set(twice_daily.local_seconds(0, 99) % 86_400) == {6 * 3600, 18 * 3600}


def test_weekends_are_closed_though_the_hours_move_in_utc():
    hours = SHOP[SHOP.day_of_week < 5].tz_localize("America/New_York").tz_convert("UTC")
    assert read(panel(hours[:120])).clock.open == ("Mon-Fri 13:00-22:00",)


def test_blank_weekends_are_closed_and_sparse_sales_are_not():
    blank = panel(DAYS, value=lambda time, _: 1.0 if time.weekday() < 5 else None)
    assert read(blank).clock.open == ("Mon-Fri",)
    for seed in range(20):
        sold = DAYS[:42][np.random.default_rng(seed).random(42) < 0.3]
        store = ReadingStore(Catalogue(sites=["a"], times=TimeRules(("t",), ("date",))))
        instants = sold.to_numpy("datetime64[us]").astype(float)
        sites = np.zeros(len(sold), int)
        store.add(TimedRows(instants, sites, np.ones((len(sold), 1))), sites, several=False)
        assert Timeline(store).clock("1d").open == ()


@given(
    st.lists(st.booleans(), min_size=28, max_size=28).filter(any),
    st.integers(0, 400),
    st.booleans(),
)
def test_a_clock_numbers_just_the_open_times_in_turn(slots, start, binned):
    is_open, hours = (
        np.reshape(slots, (7, 4)),
        pd.date_range("2025-01-06 01:00", periods=999, freq="6h"),
    )
    spans = OpenWeek(is_open, (6 * np.arange(4) + (not binned)) * 3600e6).spans()
    clock = Clock(("t",), str(hours[start]), "6h", binned, parts=("date",), open=spans)
    later = hours[start:]
    instants, opened = (
        later.to_numpy("datetime64[us]").astype(float),
        is_open[later.day_of_week, later.hour // 6],
    )
    assert list(clock.is_closed(instants)) == list(~opened)
    assert list(clock.round_at(instants)) == list(np.cumsum(opened))
    rounds = np.arange(opened.sum()) + 1.0
    assert list(clock.instant_at(rounds)) == list(instants[opened] - 3600e6 * binned)


def test_open_times_that_cannot_be_read_are_refused():
    with pytest.raises(InputError, match="Mon-Fri 09:00-17:00"):
        Clock(("t",), "2025-01-06", "1h", parts=("date",), open=("weekdays 9-5",))


@pytest.mark.parametrize(
    ("times", "step", "then"),
    [
        (pd.date_range("2024-01-01", periods=20, freq="28D"), "28d", "2025-07-14T00:00"),
        (pd.date_range("2022-02-01", periods=9, freq="QS-FEB"), "3mo", "2024-05-01T00:00"),
        (pd.date_range("2020-02-01", periods=40, freq="BMS"), "1mo", "2023-06-01T00:00"),
        (HOURS[1:50].insert(0, pd.Timestamp("2025-03-03 00:10")), "1h", "2025-03-05T02:00"),
        (
            HOURS[:60] + pd.to_timedelta(np.arange(60) * 37 % 240 - 100, "s"),
            "1h",
            "2025-03-05T12:00",
        ),
    ],
)
def test_the_step_and_its_phase_are_those_of_most_readings(times, step, then):
    readings = read(panel(times))
    assert (readings.clock.every, following(readings)) == (step, [then])
    assert (targets(readings) == 1).all()


def test_rows_on_no_common_step_name_the_flag_that_gives_one():
    quarters = pd.date_range(HOURS[0], periods=400, freq="15min")
    mixed = pd.concat([panel(quarters, "a"), panel(HOURS[:100], "b")])
    with pytest.raises(InputError, match=r"b only every 1h.* --every 1h"):
        read(mixed)
    assert (targets(read(mixed, every="1h")) == 1).all()
    seconds = np.random.default_rng(0).exponential(2000, 200).cumsum().round()
    with pytest.raises(InputError, match=r"no regular step.*--every 1h"):
        read(panel(HOURS[0] + pd.to_timedelta(seconds, "s")))
    sales = DAYS[::3].repeat(2)[:-30].append(DAYS[1::3]).append(DAYS[2::3])
    with pytest.raises(InputError, match="--every 1d"):  # about daily, but some days have two
        read(panel(sales + pd.to_timedelta(600 + np.arange(len(sales)) % 90, "min")))
    with pytest.warns(SaddlenetWarning, match="--every 1h"):
        apart = read(pd.concat([panel(HOURS[:50], "a"), panel(quarters[2:200:4], "b")]))
    assert targets(apart).tolist() == [[1, 1]] * 50


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("line", "years"), [(40, 9), (40, -10), (223, 1), (0, -1)])
def test_a_mistyped_year_is_set_aside_and_named(line, years, shuffled):
    frame = panel(DAYS, value=lambda time, _: time.day)
    clean = read(frame.drop(index=line))
    frame.loc[line, "t"] += pd.DateOffset(years=years)
    with pytest.warns(SaddlenetWarning, match=f"Set aside.*{frame.t[line].date()}") as caught:
        found = read(frame.sample(frac=1, random_state=0) if shuffled else frame)
    assert ", row " in str(caught[0].message)
    assert found.clock == clean.clock
    np.testing.assert_array_equal(targets(found), targets(clean))
    assert found.census.skipped == {"time far from the others": 1}


@pytest.mark.parametrize("line", [500, 799])
def test_a_mistyped_year_replaces_no_reading_of_that_year(line):
    frame = panel(pd.date_range("2023-01-01", periods=800), "a", lambda time, _: time.year)
    frame.loc[line, "t"] -= pd.DateOffset(years=1)
    with pytest.warns(SaddlenetWarning, match="Correct its year"):
        found = targets(read(frame))[:, 0]
    assert list(found[~np.isnan(found)]) == list(frame["y"].drop(index=line))


def test_sites_that_come_back_after_an_outage_are_not_set_aside():
    assert read(panel([*DAYS[:50], DAYS[-1]])).steps == len(DAYS)
    assert read(panel([*DAYS[:50], *DAYS[:3] + pd.Timedelta("400D")], "a")).steps == 403


def test_series_that_share_a_site_and_time_are_refused_unless_aggregated():
    frame = pd.concat([panel(DAYS).assign(unit="kg"), panel(DAYS).assign(unit="crates", y=5.0)])
    for options in {}, {"every": "1w"}:
        with pytest.raises(InputError, match=r"--site s,unit.*--aggregate"):
            read(frame, **options)
    with pytest.raises(InputError, match=r"--site s\b"):
        read(panel(DAYS, value=lambda _, site: ord(site)), site=None)
    assert len(read(frame, site="s,unit").sites) == 4
    for how, value in {"mean": 3, "sum": 6, "last": 5}.items():
        assert (targets(read(frame, aggregate=how)) == value).all()


def test_a_matrix_with_no_names_follows_a_wide_tables_columns_and_says_so_for_a_long_one():
    star = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    wide = pd.DataFrame({"t": range(9), "hub": 1.0, "b": 2.0, "a": 3.0})
    options = {"time": "t", "wide": True}
    for table in load_readings(wide, TableOptions(**options)), Stream.from_table(wide, **options):
        network = Network.from_graph(star, sites=table.sites)
        assert (network.names, list(network.degrees)) == (("a", "b", "hub"), [1, 1, 2])
    with pytest.warns(SaddlenetWarning, match="in this order: a, b, hub"):
        Network.from_graph(star, sites=read(wide.melt("t", var_name="s", value_name="y")).sites)


def test_a_few_repeated_rows_are_corrections_and_copies_are_nothing():
    frame = panel(DAYS)
    assert read(pd.concat([frame, frame])).facts["corrections"] == 0
    with pytest.warns(SaddlenetWarning, match="1 of 225 rows.*a correction"):
        readings = read(pd.concat([frame, frame[4:5].assign(y=74.0)]))
    assert (targets(readings)[2, 0], readings.facts["corrections"]) == (74, 1)


@pytest.mark.parametrize(
    ("later", "total", "verb"),
    [
        ([[7, 9]], 26, "add to"),  # the evening, or another till
        ([[1, 2, 3, 4, 7, 9]], 26, "replace"),  # the whole day
        ([[1, 2, 30, 4, 7]], 44, "replace"),
        ([[5, 6, 7, 8]], 26, "replace"),
        ([[7, 9], [7, 9], [1, 2, 3, 4]], 26, "repeat"),
    ],
)
def test_a_later_files_sales_add_to_their_day_unless_they_restate_it(later, total, verb):
    store, options = ReadingStore(), TableOptions(target="y", time="t", aggregate="sum")
    take_in(store, pd.DataFrame({"t": DAYS[:9].repeat(4), "y": [1, 2, 3, 4] * 9}), options)
    for sales in later:
        with pytest.warns(SaddlenetWarning) as told:
            take_in(store, pd.DataFrame({"t": DAYS[8], "y": sales}), options)
    assert f"rows {verb} an earlier" in str(told[0].message)
    assert list(targets(Readings(store, options))[-2:, 0]) == [10, total]


def test_an_export_that_begins_amid_a_day_leaves_that_day_whole():
    store, options = ReadingStore(), TableOptions(target="y", time="t", aggregate="sum")
    log = pd.DataFrame({"t": DAYS[:9].repeat(4), "y": np.arange(36)})
    take_in(store, log[:26], options)
    with pytest.warns(SaddlenetWarning, match="replace"):
        take_in(store, log[18:], options)
    assert list(targets(Readings(store, options))[:, 0]) == list(log.groupby("t")["y"].sum())


def test_midnights_in_utc_show_their_zone_though_they_come_night_by_night():
    store, options = ReadingStore(), TableOptions(target="y", site="s", time="t")
    days = pd.date_range("2025-03-15", "2025-04-02", tz="Europe/London").tz_convert("UTC")
    for piece in days[:16], days[16:]:
        take_in(store, panel(piece), options)
    assert Readings(store, options).clock.labels(19, 20) == ["2025-04-03T00:00:00+01:00"]


def test_a_second_series_in_one_nights_rows_is_refused():
    store, options = ReadingStore(), TableOptions(target="y", site="s", time="t")
    take_in(store, panel(DAYS[:9]).assign(unit="kg"), options)
    night = [panel(DAYS[9:10]).assign(unit=unit, y=len(unit)) for unit in ("kg", "crates")]
    with pytest.raises(InputError, match="--site s,unit"):
        take_in(store, pd.concat(night), options)


def test_a_mistyped_year_among_plain_years_is_set_aside():
    with pytest.warns(SaddlenetWarning, match="Set aside.*2050"):
        assert following(read(panel([*range(1990, 2020), 2050], "a"))) == ["2020"]


def test_a_sparse_log_of_months_has_monthly_steps():
    months = pd.date_range("2021-02-01", periods=30, freq="MS")[[0, 1, *range(3, 30, 2)]]
    assert read(panel(months), absent="zero").clock.every == "1mo"


def test_another_sites_file_does_not_replace_a_folders_only_series(tmp_path):
    for name, y in {"north": 5, "south": 400}.items():
        panel(DAYS, "a").assign(y=y).to_csv(tmp_path / f"{name}.csv")
    store, options = ReadingStore(), TableOptions(target="y", time="t")
    take_in(store, tmp_path / "north.csv", options)
    with pytest.raises(InputError, match=r"south.csv would replace 112.*--site-from-file"):
        take_in(store, tmp_path / "south.csv", options)


def test_the_column_that_tells_rows_apart_is_none_of_their_times():
    rows = pd.DataFrame(np.arange(12).reshape(2, 6), columns=[f"d_{k}" for k in range(6)])
    with pytest.raises(InputError, match=r"--site s,unit\."):
        read(rows.assign(s="a", unit=["kg", "t"]), across=True, time=None, target=None)


def test_two_tills_that_grow_count_each_sale_once(tmp_path):
    store, options = ReadingStore(), TableOptions(target="y", site="s", time="t", aggregate="sum")
    tills = {tmp_path / "1.csv": (1, 2), tmp_path / "2.csv": (10, 20, 30)}
    for path, sales in tills.items():
        path.write_text("s,t,y\n" + "".join(f"a,{t},{y}\n" for t in range(9) for y in sales))
    with pytest.warns(SaddlenetWarning, match="add to"):
        take_in(store, list(tills), options)
    for path in tills:
        path.write_text(path.read_text() + "a,8,100\n")
    with pytest.warns(SaddlenetWarning, match="add to"):
        take_in(store, (), options)
    assert list(targets(Readings(store, options))[-2:, 0]) == [63, 263]


def test_absent_steps_are_zero_from_a_sites_first_row_and_blanks_stay_missing():
    text = "s,t,y,x\na,1,2,4\na,1,3,6\nb,3,1,1\na,4,,1\na,5,7,1\n"
    options = {"aggregate": "sum", "absent": "zero", "features": "x"}
    readings = read(pd.read_csv(io.StringIO(text)), every="1", **options)
    np.testing.assert_array_equal(targets(readings).T, [[5, 0, 0, NAN, 7], [NAN, NAN, 1, 0, 0]])
    assert readings.read(0, 1)[0, 0, 1] == 5  # a feature is averaged
    with pytest.warns(SaddlenetWarning, match="--absent zero"):
        read(panel(DAYS[np.arange(len(DAYS)) % 5 < 3])).warn_of_absent_steps()


@pytest.mark.parametrize(
    ("times", "every", "dropped", "then"),
    [
        (HOURS, "1d", 1, "2025-04-13T00:00"),
        (SHOP[SHOP.day_of_week < 5], "1d", 2, "2025-04-11T00:00"),
        (DAYS, "1w", 1, "2025-04-21T00:00"),
        (pd.bdate_range("2023-01-01", "2025-04-30"), "1mo", 1, "2025-04-01T00:00"),
    ],
)
def test_a_last_step_counts_only_once_it_is_whole(times, every, dropped, then):
    whole = read(panel(times), every=every, aggregate="sum")
    with pytest.warns(SaddlenetWarning, match="not yet whole"):
        cut = read(panel(times[:-dropped]), every=every, aggregate="sum")
    assert (cut.steps, following(cut)) == (whole.steps - 1, [then])
    np.testing.assert_array_equal(targets(cut), targets(whole)[:-1])


def test_one_sites_last_step_may_be_the_only_one_that_is_not_whole():
    frame = pd.concat([panel(HOURS, "a"), panel(HOURS[:-10], "b"), panel(SHOP, "c")])
    with pytest.warns(SaddlenetWarning, match="not yet whole at b:"):
        np.testing.assert_array_equal(targets(read(frame, every="1d"))[-1], [1, NAN, 1])
    spring = HOURS[HOURS < "2025-03-31"].drop(pd.Timestamp("2025-03-30 02:00"))
    assert read(panel(spring), every="1d", timezone="Europe/Paris").steps == 28


def test_hours_are_the_zones_own():
    quarters = pd.date_range("2025-01-01", periods=96, freq="15min")
    readings = read(panel(quarters), every="1h", timezone="Asia/Kolkata")
    assert readings.clock.labels(0, 1) == ["2025-01-01T00:00:00+05:30"] and readings.steps == 24


def test_a_loggers_code_does_not_hide_in_a_steps_mean():
    frame = panel(HOURS, "a", lambda time, _: 5.5 + time.hour % 2)
    frame.loc[[100, 101], "y"] = -999
    readings = read(frame, every="1d")
    assert (targets(readings) == 6).all() and readings.census.skipped == {"absurd y": 2}


def test_a_frame_with_no_row_is_told_as_that():
    with pytest.raises(InputError, match="a header but no row"):
        read(panel(DAYS)[:0])
