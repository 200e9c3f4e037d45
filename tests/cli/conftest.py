import pytest
from commands import table_lines


@pytest.fixture(autouse=True)
def folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("".join(table_lines()))


@pytest.fixture
def no_report(monkeypatch):
    """For tests of the other files, since figures take most of a small run's time."""
    monkeypatch.setattr("saddlenet._report.write_run_report", lambda *_, **__: [])
    monkeypatch.setattr("saddlenet._runs.outputs.companions_of", lambda *_: {})
