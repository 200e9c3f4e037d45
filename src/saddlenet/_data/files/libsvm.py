"""LIBSVM files: a label, then index:value pairs.

The pairs go to a file of their own. What is left is a table of each row's label and the place of
its pairs, which is dealt and ordered like any other.
"""

import re
from pathlib import Path

import numpy as np

from saddlenet._base.errors import InputError
from saddlenet._base.limits import MAX_FEATURES, require_within
from saddlenet._base.types import Array
from saddlenet._data.files.database import ArrayFile
from saddlenet._data.files.options import TableOptions
from saddlenet._data.files.plan import ColumnPlan
from saddlenet._data.files.reading import TableLayout
from saddlenet._data.rules.cells import CellRules
from saddlenet._data.rules.schema import Column, Features, Schema

_PAIR = np.dtype([("index", np.int64), ("value", np.float64)])
_ROW = re.compile(r"[-+.\deE]+(\s+qid:\d+)?((?:\s+\d+:[^\s:]+)*)", re.ASCII)
_COLUMN_OPTIONS: tuple[str, ...] = ("site", "time", "features", "ignore", "categorical", "lags")
_COLUMN_OPTIONS += ("wide", "fill", "valid", "columns", "across", "skip_lines")
LAYOUT = TableLayout(",", ["label", "start", "count"], 0, CellRules())


def is_libsvm(copy: Path) -> bool:
    with open(copy, encoding="utf-8") as file:
        for line in filter(None, map(_content, file)):
            if not re.fullmatch(r"[-+.\deE]+", line):  # a label alone could be either
                return bool(re.match(r"[-+.,\deE]+\s+(qid|\d+):[^\s,;]+(\s|$)", line))
    return False


def libsvm_plan(options: TableOptions, where: str) -> ColumnPlan:
    given = [f"--{name.replace('_', '-')}" for name in _COLUMN_OPTIONS if getattr(options, name)]
    if options.deal not in ("random", "label"):
        given.append(f"--deal {options.deal}")
    if given:
        raise InputError(f"{where} is LIBSVM, which has no named columns. Leave out {given[0]}.")
    text = frozenset(["label"] if options.classify else [])
    places = (Column("start"), Column("count"))
    return ColumnPlan("label", places, text=text, numeric=frozenset(LAYOUT.header) - text)


class Pairs:
    """The index:value pairs of every row read so far."""

    def __init__(self) -> None:
        self._file = ArrayFile(_PAIR)
        self.indices = range(1, 1)
        self.most_in_a_row = 0

    def split_off(self, copy: Path, table: Path, where: str) -> None:
        """Keep the pairs of `copy`, and write the rest to `table`, line for line."""
        with open(copy, encoding="utf-8") as lines, open(table, "w", encoding="utf-8") as out:
            for number, line in enumerate(map(_content, lines), 1):
                if not line:
                    out.write(" \n")
                    continue
                pairs = self._parse(line, f"{where}, line {number}")
                out.write(f"{line.split(None, 1)[0]},{len(self._file)},{len(pairs)}\n")
                self._file.append(pairs)

    def _parse(self, line: str, where: str) -> Array:
        match = _ROW.fullmatch(line)
        try:
            numbers = np.array(match[2].replace(":", " ").split(), float) if match else None
        except ValueError:
            numbers = None
        if numbers is None or not np.isfinite(numbers).all():
            raise InputError(
                f"{where}: {line[:60]!r} is no LIBSVM row. Write one label, then index:value "
                "pairs of finite numbers."
            )
        pairs = np.empty(len(numbers) // 2, _PAIR)
        if len(pairs):
            order = np.argsort(numbers[::2], kind="stable")
            indices = numbers[::2][order]
            top = int(indices[-1])
            if (indices[1:] == indices[:-1]).any():
                raise InputError(f"{where}: an index is given twice. Give each once.")
            require_within("features", top, MAX_FEATURES, 80.0 * top, f"Renumber them ({where}).")
            pairs["index"], pairs["value"] = indices, numbers[1::2][order]
            first = min(self.indices.start, int(indices[0]))
            self.indices = range(first, max(self.indices.stop, top + 1))
            self.most_in_a_row = max(self.most_in_a_row, len(pairs))
        return pairs

    def features(self, starts: Array, counts: Array, schema: Schema) -> Features:
        """Those rows with an intercept. An index that the schema lacks has no weight."""
        from scipy.sparse import csr_array

        assert schema.indices is not None
        last = np.array([(-1, 1.0)], _PAIR)
        spans = zip(
            starts.astype(int).tolist(), (starts + counts).astype(int).tolist(), strict=True
        )
        pairs = np.frombuffer(
            b"".join(self._file.read(*span).tobytes() + last.tobytes() for span in spans), _PAIR
        )
        intercept = pairs["index"] < 0
        places = pairs["index"] - schema.indices.start
        kept = intercept | ((places >= 0) & (places < len(schema.indices)))
        places[intercept] = len(schema.indices)
        ends = np.concatenate([[0], np.flatnonzero(intercept[kept]) + 1])
        shape = (len(starts), schema.dimension)
        rows = csr_array((pairs["value"][kept], places[kept], ends), shape=shape)
        return rows if schema.sparse else rows.toarray()


def _content(line: str) -> str:
    return line.partition("#")[0].strip()
