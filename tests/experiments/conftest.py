import pytest


@pytest.fixture
def no_report(monkeypatch):
    """For tests of the other files, since figures take most of a small comparison's time."""
    monkeypatch.setattr("saddlenet._experiments.report.write_comparison_report", lambda *_: [])
    monkeypatch.setattr("saddlenet._report.write_run_report", lambda *_, **__: [])
    monkeypatch.setattr("saddlenet._runs.outputs.companions_of", lambda *_: {})
