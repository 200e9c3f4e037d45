"""How to read a table. Each field is a flag of the command line and a keyword in Python."""

import codecs
import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from saddlenet._base.errors import InputError, unknown
from saddlenet._base.limits import MAX_AGENTS, require_within
from saddlenet._base.storage import Header
from saddlenet._data.rules.cells import to_text
from saddlenet._data.rules.lengths import MICROS, Length
from saddlenet._data.rules.schema import WIDE_TARGET, plain

# How a file is written. A later file may be written otherwise.
SPELLING = ("encoding", "delimiter", "decimal", "date_format", "sheet", "columns", "skip_lines")
_IN_ORDER = ("columns", "time_parts")  # lists whose items may repeat, or be empty
_COUNTS = {"agents": 1, "warmup": 0, "seed": 0, "skip_lines": 0}  # with the least value of each
_CHOICES = {"aggregate": ("mean", "sum", "last"), "absent": ("zero",)}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _option(default: Any, metavar: str, text: str) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text})


@dataclass(frozen=True)
class TableOptions:
    """Lists may be given as sequences or as comma-separated text. None means the default."""

    target: str | None = _option(None, "COL", "The column to predict.")
    site: tuple[str, ...] = _option(
        (), "COL,...", "The column that names each row's site, or several that do so together."
    )
    time: tuple[str, ...] = _option(
        (), "COL,...", "The time column, or its parts. Without it, a site's k-th row is round k."
    )
    features: tuple[str, ...] = _option(
        (), "COL,...", "The columns to predict from, or 'none'. Default: all the others."
    )
    ignore: tuple[str, ...] = _option((), "COL,...", "Columns to leave out of the features.")
    categorical: tuple[str, ...] = _option(
        (), "COL,...", "Features that hold categories. COL=a|b|c also states which they are."
    )
    missing: tuple[str, ...] = _option(
        (), "TEXT,...", "More spellings of a missing value, besides empty, NA and NaN."
    )
    not_missing: tuple[str, ...] = _option(
        (), "TEXT,...", "Words such as NA to keep as categories, and not read as missing."
    )
    site_from_file: bool = _option(
        False, "", "Name each row's site after its file. This is the default."
    )
    every: str | None = _option(
        None, "LENGTH", "Bin times into rounds of this length, such as 10min or 1d."
    )
    lags: tuple[str, ...] = _option(
        (),
        "LAG,...",
        "Earlier values as features: 1,24 in rows or 24h,7d in time, or COLUMN:1h-3h.",
    )
    timezone: str | None = _option(
        None, "ZONE", "The zone of times that name none, such as Europe/Paris."
    )
    date_format: str | None = _option(
        None,
        "FORM",
        "day-first, month-first, unix, excel, iso-week, cdc-week, or a pattern such as %Y%m.",
    )
    decimal: str | None = _option(
        None, "MARK", "The decimal mark, '.' or ','. The other groups thousands."
    )
    delimiter: str | None = _option(
        None, "MARK", "What separates cells: one character, tab or space."
    )
    encoding: str | None = _option(
        None, "NAME", "The text encoding, such as cp1252. Default: UTF-8."
    )
    skip_lines: int | None = _option(
        None, "N", "Skip so many lines below the header, such as one of units."
    )
    sheet: str | None = _option(None, "NAME", "The sheet of an xlsx file.")
    positive: str | None = _option(None, "CLASS", "The target's positive class.")
    negative: str | None = _option(None, "CLASS", "The target's negative class.")
    agents: int | None = _option(
        None, "N", "Deal the rows of a table without sites to this many agents."
    )
    deal: str = _option(
        "random", "random|label|COL", "Deal at random, skewed by label, or skewed by this column."
    )
    skew: float = _option(0.9, "SHARE", "How strictly a skewed deal sorts the rows, from 0 to 1.")
    warmup: int | None = _option(
        None,
        "ROUNDS",
        "Rounds that set the scales and are not scored. Default: 24, at most a tenth.",
    )
    seed: int = _option(0, "S", "The seed of the deal.")
    classify: bool = _option(False, "", "Read the target as classes.")
    wide: bool = _option(False, "", "Read each column but the time as one site's target.")
    across: bool = _option(
        False, "", "Read each row as one site, and each header that is a time as a reading's time."
    )
    aggregate: str | None = _option(
        None, "mean|sum|last", "What several rows of one site and step become."
    )
    absent: str | None = _option(
        None, "zero", "Read a step with no row, from a site's first row on, as 0."
    )
    fill: tuple[str, ...] = _option(
        (), "SPAN,...", "Carry a feature's last value over missing ones: 3 rows, 3h, or COLUMN:3h."
    )
    valid: tuple[str, ...] = _option(
        (),
        "COL=LOW..HIGH",
        "Skip values outside this range, and keep all within it. It also bounds forecasts.",
    )
    columns: tuple[str, ...] = _option(
        (), "NAME,...", "The names of the columns of a file with no header."
    )
    time_parts: tuple[str, ...] = _option(
        (), "PART,...", "What each --time column holds, as in day,month,year or date,hour."
    )

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            value = getattr(self, option.name)
            tidy = option.default if value is None else _tidy(option.name, value, option.default)
            object.__setattr__(self, option.name, tidy)
        if self.positive is not None or self.negative is not None:
            object.__setattr__(self, "classify", True)
        if self.across:  # its long form has these columns
            names = {"time": ("time",), "target": WIDE_TARGET, "features": ("none",)}
            for name, default in names.items():
                object.__setattr__(self, name, getattr(self, name) or default)
        self._check_values()
        self._check_pairs()

    def _check_values(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}, but it must be '.' or ','.")
        for name, choices in _CHOICES.items():
            if (choice := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name} is {choice!r}, but it must be {' or '.join(choices)}.")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or mark in '"\r\n\0'):
            raise InputError(f"--delimiter is {mark!r}, but it must be one character, or tab.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"There is no encoding {self.encoding!r}. Try cp1252, latin-1 or utf-16."
            ) from None
        agents = self.agents or 0
        require_within("agents", agents, MAX_AGENTS, 400 * agents, "Give a smaller --agents.")

    def _check_pairs(self) -> None:
        ways = {"site": self.site, "site-from-file": self.site_from_file, "agents": self.agents}
        ways["wide"] = self.wide
        if len(given := [f"--{flag}" for flag, value in ways.items() if value]) > 1:
            raise InputError(f"{' and '.join(given)} each say whose a row is. Give only one.")
        if self.across and (given not in ([], ["--site"]) or len(self.time) > 1):
            raise InputError(
                "--across takes the times from the header, and each row as a site. Leave out "
                f"{next((flag for flag in given if flag != '--site'), '--time')}."
            )
        if self.agents and (self.aggregate or self.absent):
            raise InputError(
                "--aggregate and --absent are for each site's steps. Leave out --agents."
            )
        if self.classify and (self.absent or self.aggregate not in (None, "last")):
            raise InputError("Classes have no mean, sum or zero. Only --aggregate last takes them.")
        if self.deal != "random" and not self.agents:
            raise InputError(f"--deal {self.deal} needs --agents, the number to deal the rows to.")
        for name in ("every", "timezone", "date_format", "time_parts", "aggregate", "absent"):
            if getattr(self, name) and not self.time:
                raise InputError(f"{_flag(name)} needs --time, the column that holds the times.")
        if self.wide and self.target:
            raise InputError(
                "--wide reads every column as a site's target, so leave out --target. To leave "
                "columns out, use --ignore."
            )
        if self.positive is not None and self.positive == self.negative:
            raise InputError(f"--positive and --negative are both {self.positive!r}. Give one.")

    def to_json(self) -> Header:
        return dict(plain(self))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "TableOptions":
        """From keywords as users write them, or as `to_json` does."""
        known = [option.name for option in dataclasses.fields(cls)]
        for name in values:
            if name not in known:
                raise unknown("table option", name, known)
        return cls(**values)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _tidy(name: str, value: Any, default: object) -> object:
    if default == ():
        if isinstance(value, str):
            value = value.split(",")
        items = value if isinstance(value, Iterable) else [value]
        if name == "valid" and isinstance(value, Mapping):
            items = [_as_range(*item) for item in value.items()]
        if name == "categorical" and isinstance(value, Mapping):
            items = [f"{column}={'|'.join(map(to_text, each))}" for column, each in value.items()]
        if name in _IN_ORDER:
            return tuple(map(to_text, items))
        return tuple(dict.fromkeys(filter(None, map(_spelled, items))))
    if name in _COUNTS:
        if not isinstance(value, numbers.Integral) or int(value) < _COUNTS[name]:
            rule = f"a whole number from {_COUNTS[name]} up"
            raise InputError(f"{_flag(name)} is {value!r}, but it must be {rule}.")
        return int(value)
    if name == "skew":
        if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
            raise InputError(f"--skew is {value!r}, but it must be a number from 0 to 1.")
        return float(value)
    if name == "delimiter":
        return _DELIMITERS.get(str(value).lower(), str(value))
    return bool(value) if default is False else _spelled(value)


def _spelled(value: object) -> str:
    if not isinstance(value, timedelta):
        return to_text(value)
    micros = value / timedelta(microseconds=1)
    unit = next((unit for unit in ("h", "min", "s") if micros % MICROS[unit] == 0), "ms")
    return str(Length(micros / MICROS[unit], unit))


def _as_range(column: object, ends: object) -> str:
    """From {"TEMP": (-40, 50)}."""
    return f"{column}={'..'.join(map(to_text, ends)) if isinstance(ends, tuple | list) else ends}"
