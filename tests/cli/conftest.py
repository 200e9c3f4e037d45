import pytest
from commands import table_lines


@pytest.fixture(autouse=True)
def folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("".join(table_lines()))
