"""The files that a forecast leaves."""

from pathlib import Path

from saddlenet._base.csv import as_lines
from saddlenet._base.storage import write_atomically
from saddlenet._forecast.report import write_forecast_report
from saddlenet._forecast.result import Forecast
from saddlenet._runs.outputs import write_summary


def write_forecast(result: Forecast, folder: Path) -> None:
    assert result._log
    write_atomically(folder / "forecast.csv", as_lines(result.forecast).encode())
    write_summary(result.to_dict(), folder)
    result._log.write(folder)
    write_forecast_report(result, folder)
