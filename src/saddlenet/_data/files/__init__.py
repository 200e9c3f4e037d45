"""Users' tables as streams. DuckDB is imported only once a table is read."""

from saddlenet._data.files.census import Census
from saddlenet._data.files.loading import load_table, reopen_table
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.predicting import Predictions, encode_table, predict_table
from saddlenet._data.files.reading import read_small_table
from saddlenet._data.files.readings import Readings, load_readings
from saddlenet._data.files.stream import TableStream
from saddlenet._data.rules.schema import Schema

__all__ = [
    "Census",
    "Predictions",
    "Readings",
    "Schema",
    "TableOptions",
    "TableStream",
    "encode_table",
    "load_readings",
    "load_table",
    "predict_table",
    "read_small_table",
    "reopen_table",
]
