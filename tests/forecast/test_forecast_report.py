"""What the command and the report say of a forecast, and how they draw it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import saddlenet as sn
from saddlenet._forecast import findings
from saddlenet._forecast.figures import backtest_figure, fan_figure
from saddlenet._report.style import save
from saddlenet._tasks.forecasting.scores import METHODS, Scores


@pytest.fixture(scope="module")
def result():
    """Five sites in the millions."""
    values = 4e6 + 1e5 * np.random.default_rng(0).normal(size=(60, 5))
    frame = pd.DataFrame(values, columns=list("abcde"))
    frame["time"] = pd.date_range("2020-01-01", periods=60, freq="MS")
    return sn.forecast(frame, wide=True, time="time", ahead="1-6")


def verdict(result, **errors):
    """With these RMSEs by site and horizon. The naive forecasts' are 2, and the others' 1."""
    scores = Scores(result._problem.settings.outline, result._scores.totals.copy())
    for place, method in enumerate(METHODS):
        rmse = errors.get(method, 2.0 if method in findings.NAIVE else 1.0)
        scores._sums["squared"][..., place] = scores.forecasts * np.square(rmse)
    return " ".join(findings.verdicts(dataclasses.replace(result, _scores=scores)))


def test_the_verdict_tells_of_harm_as_well_as_gain(result):
    said = verdict(result, forecast=[1.02, 1.034, 1.02, 1, 1, 0.95])
    assert "The links made little difference" in said
    assert "gain 5.0% at 6 steps ahead" in said and "cost up to 3.4% at 1 to 3 steps" in said
    assert "The links did harm: the error is 10.0% above" in verdict(result, forecast=1.1)


def test_a_large_site_counts_like_any_other(result):
    sizes = np.array([1e4, 1, 1, 1, 1])[:, None]
    changes = np.array([1.1, 0.9, 0.9, 0.9, 0.9])[:, None]
    said = verdict(result, forecast=sizes * changes, alone=sizes)
    assert "The links paid: the error is 6.3% below" in said
    assert "Of 5 sites, 4 gained 1% or more, and 1 lost as much" in said


def test_the_verdict_says_where_a_naive_forecast_wins(result):
    said = verdict(result, seasonal=[2, 2, 0.99, 0.96, 0.98, 2])
    assert "At 3 to 5 steps ahead, the seasonal naive forecast is up to 4.0% better." in said
    assert "At 1, 2 and 6 steps ahead, the error is 50.0% below" in said


def test_the_fan_follows_the_history_and_millions_leave_the_titles_clear(result):
    figures = fan_figure(result, {0: "a", 3: "d"}), backtest_figure(result, 0, [0, 5])
    readings, forecasts = figures[0].axes[1].lines
    assert forecasts.get_xdata()[0] > readings.get_xdata()[-1]
    assert forecasts.get_ydata() == pytest.approx(result.forecast["forecast"][18:24])
    for figure in figures:
        save(figure, None)
        assert not any(axes.yaxis.get_offset_text().get_text() for axes in figure.axes)
