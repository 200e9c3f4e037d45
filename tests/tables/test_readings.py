"""Raw readings on a regular grid, as a forecaster takes them."""

import numpy as np
import pytest

from saddlenet._data.files import TableOptions, load_readings

NAN = np.nan


def test_gaps_stay_and_each_column_stands_alone(save):
    text = "s,t,x,k,y\na,10,1,0,2\na,20,,1,4\nb,20,5,1,\na,40,6,0,7\na,40,8,0,\na,50,1,1,1\n"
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
        (["2025-03-28", "2025-03-29", "2025-03-30"], "Europe/Oslo", "2025-03-30T22:00:00Z"),
    ],
)
def test_the_grid_goes_on_by_the_calendar(save, times, zone, following):
    text = "t,a\n" + "".join(f"{time},1\n" for time in times)
    readings = load_readings(save(text), TableOptions(time="t", wide=True, timezone=zone))
    assert (readings.steps, readings.clock.labels(3, 4)) == (3, [following])
    assert readings.clock.local_seconds(3, 4) % 86_400 == 0
