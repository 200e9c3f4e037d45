import gc
from pathlib import Path

import duckdb
import pytest
from hypothesis import HealthCheck, settings
from lent_connections import LentConnection

gc.set_threshold(200_000)  # as the command does: compiling leaves a large heap to walk
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _lent_connections(monkeypatch):
    monkeypatch.setattr(duckdb, "connect", LentConnection)


@pytest.fixture
def no_report(monkeypatch):
    """For tests of the other files, since figures take most of a small run's time."""
    monkeypatch.setattr("saddlenet._report.write_run_report", lambda *_, **__: [])
    monkeypatch.setattr("saddlenet._runs.outputs.companions_of", lambda *_: {})
    monkeypatch.setattr("saddlenet._experiments.report.write_comparison_report", lambda *_: [])
    monkeypatch.setattr("saddlenet._forecast.report.write_forecast_report", lambda *_: None)


@pytest.fixture(scope="session")
def real_data():
    """The public data sets, which are kept beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder
