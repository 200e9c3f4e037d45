"""Which columns to read, and as what.

A new run makes its `ColumnPlan` from the options and the first header, with a `Column` for each
feature and each of `--lags`. A stored run makes it from its schema.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from saddlenet._base.errors import InputError, listed
from saddlenet._base.limits import MAX_TABLE_FEATURES, require_within
from saddlenet._data.files.options import TableOptions
from saddlenet._data.rules.cells import ValidRange, find_column, site_columns, to_text
from saddlenet._data.rules.layout import require_column
from saddlenet._data.rules.lengths import MONTHS, Length
from saddlenet._data.rules.schema import WIDE_TARGET, Column, Schema

_WIDE_HINT = " If each column is one site's readings, give --wide in place of --site and --target."


@dataclass(frozen=True)
class ColumnPlan:
    target: str | None
    features: tuple[Column, ...]
    site: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    deal: str | None = None
    text: frozenset[str] = frozenset()  # read as text, whatever they look like
    numeric: frozenset[str] = frozenset()  # must be numbers; the data decides about the rest
    needs_site: bool = True  # whether a row is skipped without one
    needs_time: bool = True
    valid: tuple[ValidRange, ...] = ()
    answer: str | None = None  # the target's column, also where it is only lagged
    staged: tuple[str, ...] = ()  # columns that keep their places, whatever else changes

    @cached_property
    def learned(self) -> list[str]:
        return list(filter(None, (self.target, *(feature.name for feature in self.features))))

    @cached_property
    def values(self) -> dict[str, int]:
        """The columns whose values are staged, each with its place."""
        names = (*self.staged, *self.learned, self.deal, *(valid.column for valid in self.valid))
        return {name: i for i, name in enumerate(dict.fromkeys(filter(None, names)))}

    @property
    def needed(self) -> list[str]:
        return [*self.values, *self.time, *self.site]


def plan_from_header(
    options: TableOptions, header: Sequence[str], where: str, declared: Collection[str] = ()
) -> ColumnPlan:
    """`declared` are the columns that the file itself calls categories."""
    sites = header if options.wide else ()
    if options.wide:  # the sites' columns are one, and the others keep their names
        shared = [*options.time, *options.features, *options.ignore]
        places = {find_column(name, header, where) for name in shared} - {None}
        for name in (*options.time, *options.ignore):
            require_column(name, header, where)
        header = [WIDE_TARGET, *(name if i in places else "" for i, name in enumerate(header))]
        options = dataclasses.replace(
            options, wide=False, target=WIDE_TARGET, features=options.features or ("none",)
        )

    def place(name: str) -> int:
        if sites and find_column(name, header) is None and find_column(name, sites) is not None:
            raise InputError(
                f"--wide reads column {name!r} as a site, and every site's target is called "
                f"{WIDE_TARGET!r}. If all sites share it, give it to --features or --ignore."
            )
        hint = _WIDE_HINT * (name in (options.target, *options.site))
        return require_column(name, header, where, hint)

    if not options.target:
        raise InputError(
            f"Name the column to predict with --target. {where} has: {listed(header)}.{_WIDE_HINT}"
        )
    # One spelling for each column, the first that the user typed.
    spelling: dict[int, str] = {}

    def spelled(name: str) -> str:
        return spelling.setdefault(place(name), name)

    target = spelled(options.target)
    site = site_columns(options.site, header)
    keys = [place(name) for name in (*options.time, *site)]
    none = options.features == ("none",) and "none" not in header
    names = [] if none else list(dict.fromkeys(map(spelled, options.features)))
    if target in names:
        raise InputError(
            f"{target!r} is both the target and a feature. For its earlier values use --lags."
        )
    if place(target) in keys:
        raise InputError(f"{target!r} is the target, so it cannot be the site or the time too.")
    if not options.features:
        taken = {place(target), *keys}
        names = [name for i, name in enumerate(header) if name and i not in taken]

    def known(name: str) -> str:
        return spelling.get(place(name), header[place(name)]) if name else target

    def valid_range(text: str) -> ValidRange:
        valid = ValidRange.parse(text)
        if valid.column and find_column(valid.column, header) is None and sites:
            site = sites[require_column(valid.column, sites, where)]
            return dataclasses.replace(valid, column=target, site=site)
        return dataclasses.replace(valid, column=known(valid.column))

    ignored = set() if sites else set(map(known, options.ignore))
    lags = [lag for item in options.lags for lag in parse_lags(item, known, options.every)]
    stated = {known(name): kinds for name, kinds in _categories(options.categorical, header)}
    plain = (Column(name, categories=stated.get(name)) for name in names if name not in ignored)
    features = with_fill((*plain, *dict.fromkeys(lags)), options.fill, known)
    require_narrow(len(features))
    valid = tuple(map(valid_range, options.valid))
    text = set(stated) - {target}
    numeric = {lag.name for lag in lags} | {each.column for each in valid}
    if clash := text & numeric:
        raise InputError(
            f"--lags and --valid take columns of numbers, but {clash.pop()!r} is categorical."
        )
    text |= (
        {name for name in names if header[place(name)] in declared} - numeric if declared else set()
    )
    (text if options.classify else numeric).add(target)
    deal = None if options.deal in ("random", "label") else known(options.deal)
    kinds = frozenset(text), frozenset(numeric)
    return ColumnPlan(
        target, features, site, options.time, deal, *kinds, valid=valid, answer=target
    )


def _categories(
    items: Sequence[str], header: Sequence[str]
) -> Iterator[tuple[str, tuple[str, ...] | None]]:
    """Each column of --categorical, with its categories where it is written COL=a|b|c."""
    for item in items:
        name, _, stated = item.partition("=")
        if find_column(item, header) is not None or not stated:
            yield item, None
        else:
            yield name.strip(), tuple(sorted(set(filter(None, map(to_text, stated.split("|"))))))


def plan_from_schema(schema: Schema, options: TableOptions, header: Sequence[str]) -> ColumnPlan:
    target = schema.target.name
    text = set(schema.learned) - schema.numeric | ({target} if schema.classes else set())
    deal = None if options.deal in ("random", "label") else options.deal
    if deal and (place := find_column(deal, schema.needed)) is not None:
        deal = schema.needed[place]
    keys = site_columns(options.site, header), options.time, deal
    return ColumnPlan(
        target,
        schema.features,
        *keys,
        frozenset(text),
        schema.numeric,
        valid=schema.valid,
        answer=target,
        staged=(target,) * schema.wide,
    )


_MAX_LAG = 1_000_000
_RANGE = re.compile(r"([0-9]{1,9}) ?([A-Za-z]*)(?:-([0-9]{1,9}) ?([A-Za-z]*))?")
Namer = Callable[[str], str]  # from a column as it was typed, or "" for the target, to its name


def parse_lags(item: str, known: Namer, every: str | None) -> list[Column]:
    """A range of times goes in steps of its unit, or of `every` if that is longer."""
    column, _, text = map(str.strip, item.rpartition(":"))
    match = _RANGE.fullmatch(text)
    low, low_unit, high, high_unit = match.groups("") if match else ("0", "", "", "")
    texts = low + (low_unit or high_unit), (high or low) + (high_unit or low_unit)
    ends = [Length.parse(end, "--lags") for end in texts if int(low) and int(high or 1)]
    if not ends or (ends[0].unit in MONTHS) != (ends[1].unit in MONTHS):
        raise _no_lag(item)
    unit = min((Length(1, end.unit) for end in ends), key=lambda length: length.micros)
    first, last = (round(end.micros / unit.micros if unit.unit else end.size) for end in ends)
    if not first <= last <= _MAX_LAG:
        raise _no_lag(item)
    step = 1
    if unit.unit and every and (bins := Length.parse(every, "--every")).unit:
        step = max(1, round(bins.micros / unit.micros))
        if ends[0].micros < 0.9 * bins.micros:
            raise InputError(f"--lags has {item!r}, which is shorter than a round of {every}.")
    require_narrow(len(counts := range(first, last + 1, step)))
    name = known(column)
    return [Column(name, span=f"{k}{unit.unit}") if unit.unit else Column(name, k) for k in counts]


def require_narrow(features: int) -> None:
    remedy = "Choose columns with --features or --ignore, or save sparse rows as LIBSVM."
    require_within("features", features, MAX_TABLE_FEATURES, 8.0 * features**2, remedy)


def _no_lag(item: str) -> InputError:
    return InputError(
        f"--lags has {item!r}, but a lag is from 1 to {_MAX_LAG:,} rows, or a time. Write 1,24 or "
        "24h,7d for the target's, and COLUMN:1-3 or COLUMN:1h-3h for another column's."
    )


def with_fill(features: Sequence[Column], items: Sequence[str], known: Namer) -> tuple[Column, ...]:
    """An item that names no column holds for all the others."""
    spans: dict[str | None, str] = {}
    for item in items:
        column, _, text = map(str.strip, item.rpartition(":"))
        if not re.fullmatch(r"0*[1-9][0-9]{0,5} ?[A-Za-z]*", text):
            raise InputError(
                f"--fill has {item!r}. Say how far a value may be carried: 3 for three rows, 3h "
                "for three hours, or COLUMN:3h."
            )
        name = known(column) if column else None
        if name and all(feature.name != name for feature in features):
            raise InputError(f"--fill has {item!r}, but only features are filled, never targets.")
        spans[name] = str(Length.parse(text, "--fill"))
    return tuple(
        dataclasses.replace(feature, fill=spans.get(feature.name, spans.get(None, "")))
        for feature in features
    )
